/* chat/parts.h: an assistant's reply as the ordered list of what it holds.
 *
 *   reasoning?  (text | call)*
 *
 * Parts only grow: bytes are appended to the last one, and nothing is ever taken back. All but the
 * last are closed. No reasoning or text part is empty, and no two texts are neighbours. */
#ifndef RP_CHAT_PARTS_H
#define RP_CHAT_PARTS_H

#include "base/buffer.h"

typedef enum { RP_PART_REASONING, RP_PART_TEXT, RP_PART_CALL } rp_part_kind;

enum { RP_CALL_ID_SIZE = 30 }; /* "call_", 24 letters and digits, and a NUL */

typedef struct {
    rp_part_kind kind;
    rp_buffer text; /* valid UTF-8. Of a call, its arguments as JSON, from `{` on */
    bool closed;    /* it will not grow */

    /* Of a call. The first three are there from its start. */
    char id[RP_CALL_ID_SIZE];
    const char *name;
    size_t call_index;   /* among the reply's calls */
    bool complete;       /* closed, and the arguments are a JSON object; a call may be cut short */
    size_t members_size; /* of the arguments up to the end of the last finished one, or 0 */

    /* For the reader to keep: what it has passed on of the part's start, its text and its end. */
    bool start_sent, end_sent;
    size_t text_sent;
} rp_part;

typedef struct {
    rp_part *items;
    size_t count, capacity;
    size_t n_calls;
} rp_parts;

/* The text that has not been sent yet. */
static inline const char *rp_part_text(const rp_part *part, size_t *size) {
    *size = part->text.size - part->text_sent;
    return rp_buffer_string(&part->text) + part->text_sent;
}

#endif
