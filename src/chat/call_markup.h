/* chat/call_markup.h: matches what stands around a call's arguments, in text that may be partial.
 *
 * In that text a marker that is a control token is one byte that UTF-8 never has, so that no
 * spelling can pass for it. */
#ifndef RP_CHAT_CALL_MARKUP_H
#define RP_CHAT_CALL_MARKUP_H

#include "chat/reply_parser.h"

enum { RP_CONTROL_BYTE = 0xF6 }; /* plus the marker's kind */
_Static_assert(RP_CONTROL_BYTE + RP_MARKER_COUNT <= 256, "each marker needs a byte");

static inline char rp_control_byte(rp_marker_kind kind) {
    return (char)(RP_CONTROL_BYTE + kind);
}

typedef enum { RP_MATCH_YES, RP_MATCH_NO, RP_MATCH_UNDECIDED } rp_match;

/* A match moves `at` past what it took. Once the state is not YES, nothing changes. */
typedef struct {
    const rp_reply_form *form;
    const char *at, *end;
    bool ended; /* no more will come, so nothing is undecided */
    rp_match state;
} rp_markup;

/* Sees only so far into the text, which bounds both the work and what is held back. */
rp_markup rp_markup_begin(const rp_reply_form *form, const char *text, size_t size, bool ended);

/* Exactly the marker. */
void rp_markup_marker(rp_markup *markup, rp_marker_kind kind);

/* Exactly this text. */
void rp_markup_text(rp_markup *markup, const char *text);

/* The marker that opens the reasoning, and the format's label if that follows. */
void rp_markup_think_open(rp_markup *markup);

/* The marker that closes the answer, if only white space follows it up to the reply's end. */
void rp_markup_answer_end(rp_markup *markup);

typedef struct {
    size_t function;      /* among the form's names */
    const char *short_id; /* in the text, if the model wrote RP_SHORT_ID_SIZE characters; or NULL */
} rp_call_head;

/* From a call's first byte up to the brace that opens its arguments; or if those are not JSON,
 * through the sign that follows its name. `fresh` means that only white
 * space has come since the answer's start or, with `after_call`, since a call. */
rp_call_head rp_markup_head(rp_markup *markup, bool fresh, bool after_call);

typedef struct {
    rp_part_kind kind; /* of the message's body */
    size_t function;   /* of a call, among the form's names */
} rp_header;

/* The header of a harmony message, up to its body. If the reply ends within it, all that is left.
 * NO only if it is too long for one. A recipient counts only if `may_call` is set. */
rp_header rp_markup_header(rp_markup *markup, bool may_call);

/* The marker and an empty list, which is how Granite says that no function fits. */
void rp_markup_no_calls(rp_markup *markup);

/* As much as there is of what closes a call after its arguments. Never NO. */
void rp_markup_tail(rp_markup *markup);

#endif
