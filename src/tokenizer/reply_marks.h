/* tokenizer/reply_marks.h: the strings and tokens that divide a reply. The engine needs them to
 * know where a reply stops (sample/reply_text.h), and a chat to sort it into parts
 * (chat/reply_parser.h). Grammars and that parser also share what is here on calls. */
#ifndef RP_TOKENIZER_REPLY_MARKS_H
#define RP_TOKENIZER_REPLY_MARKS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include "base/slice.h"

/* A stop string. */
typedef struct {
    const char *text; /* valid UTF-8, not empty */
    size_t size;
} rp_stop;

typedef struct {
    const char *text; /* a string constant, or NULL if the format has no such marker */
    int32_t control;  /* the control token with that text, which alone counts as it; or -1 */
} rp_marker;

/* What encloses the reasoning with which a reply may start. {0} if there can be none. */
typedef struct {
    rp_marker open, close;
    bool starts_open; /* the prompt has opened the block */
    rp_marker answer; /* text that may follow the block, and is no part of the answer it opens */
    /* If it has a text, the reply is a series of messages, as in gpt-oss's harmony format. Their
     * headers run from `open` or `close` up to this, and all three are control tokens. */
    rp_marker header_end;
} rp_reasoning_marks;

/* The channel that the header of such a message names, if the message is reasoning. */
#define RP_REASONING_CHANNEL "analysis"

static inline bool rp_is_json_space(char byte) {
    return byte == ' ' || byte == '\n' || byte == '\t' || byte == '\r';
}

/* Follows JSON's strings. Starts as {0}. */
typedef struct {
    bool in_string, escaped;
} rp_quote_state;

/* Returns whether the byte belongs to a string, as its quotes do. */
static inline bool rp_follow_quotes(rp_quote_state *state, char byte) {
    const bool was_in_string = state->in_string;
    if (byte == '"' && !state->escaped) state->in_string = !was_in_string;
    state->escaped = was_in_string && !state->escaped && byte == '\\';
    return was_in_string || state->in_string;
}

typedef struct {
    const char *json, *python;
} rp_json_word;

/* True, false or null, by either spelling; NULL for any other text. */
static inline const rp_json_word *rp_json_word_find(rp_slice text) {
    static const rp_json_word words[] = {{"true", "True"}, {"false", "False"}, {"null", "None"}};
    for (const rp_json_word *word = words; word < words + 3; word++) {
        if (text.size == strlen(word->json) && (memcmp(text.data, word->json, text.size) == 0 ||
                                                memcmp(text.data, word->python, text.size) == 0)) {
            return word;
        }
    }
    return NULL;
}

/* The tags of an XML call. Each has a line of its own; the first two go on with a name and `>`. */
#define RP_XML_FUNCTION "<function="
#define RP_XML_PARAMETER "<parameter="
#define RP_XML_PARAMETER_END "</parameter>"
#define RP_XML_FUNCTION_END "</function>"

/* A function's schema may be a union of objects, its branches. Those have numbers above 0. */
enum { RP_BRANCH_UNKNOWN = 0, RP_NO_BRANCH = -1 };

/* A parameter of such a call, with as much of its value as has come. */
typedef struct {
    rp_slice name, text;
    bool is_whole;
    int32_t branch; /* that the call follows */
} rp_parameter;

typedef enum {
    RP_READ_AS_STRING,
    RP_READ_AS_JSON,
    RP_READ_UNDECIDED, /* until more of the value has come */
    RP_READ_BY_BRANCH, /* the value is whole, but the branch is unknown and they differ on it */
} rp_value_reading;

#endif
