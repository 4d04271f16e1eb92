/* tokenizer/replacement.h: one character in place of a short string, as SentencePiece's
 * tokenizers write U+2581 for a space. The normalizer, the splitter and the decoder all do it. */
#ifndef RP_TOKENIZER_REPLACEMENT_H
#define RP_TOKENIZER_REPLACEMENT_H

#include "base/buffer.h"
#include "base/json.h"

/* Valid UTF-8, with NULL or the `plain` mark of each byte, as for rp_tokenizer_encode. */
typedef struct {
    const char *text;
    const uint8_t *plain;
    size_t size;
} rp_marked_text;

/* Not empty. */
typedef struct {
    char text[16];
    size_t size;
} rp_short_text;

typedef struct {
    rp_short_text from, to;
} rp_replacement;

/* Reads a member that must be a string of one character. */
rp_status rp_character_load(rp_short_text *out, const rp_json *part, const char *key,
                            rp_error *err);

/* Reads a "Replace". */
rp_status rp_replacement_load(rp_replacement *out, const rp_json *part, rp_error *err);

/* Appends the text to `out`, and its marks, if it has any, to `plain`. */
void rp_replacement_apply(const rp_replacement *replacement, rp_marked_text text, rp_buffer *out,
                          rp_buffer *plain);

/* Appends `count` marks, which are plain if any of the `size` old ones is. */
void rp_marks_carry(const uint8_t *old, size_t size, size_t count, rp_buffer *out);

/* Which fragments of a text get a space in front. Added tokens cut a text into fragments. */
typedef enum {
    RP_PREPEND_NEVER,
    RP_PREPEND_FIRST,  /* the one at the text's start, unless it starts with a space */
    RP_PREPEND_ALWAYS, /* each that does not start with a space */
    RP_PREPEND_GGUF,   /* those, and the one at the text's start in any case */
} rp_prepend;

typedef struct {
    rp_replacement spaces; /* from a space to its mark */
    rp_prepend prepend;
    bool split;
} rp_metaspace;

/* Reads a "Metaspace". */
rp_status rp_metaspace_load(rp_metaspace *out, const rp_json *part, rp_error *err);

#endif
