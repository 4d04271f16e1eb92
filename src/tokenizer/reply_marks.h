/* tokenizer/reply_marks.h: the strings and tokens that divide a reply. The engine needs them to
 * know where a reply stops (sample/reply_text.h), and a chat to sort it into parts
 * (chat/reply_parser.h). */
#ifndef RP_TOKENIZER_REPLY_MARKS_H
#define RP_TOKENIZER_REPLY_MARKS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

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
} rp_reasoning_marks;

static inline bool rp_is_json_space(char byte) {
    return byte == ' ' || byte == '\n' || byte == '\t' || byte == '\r';
}

#endif
