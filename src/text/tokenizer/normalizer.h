/* text/tokenizer/normalizer.h: the "normalizer" of tokenizer.json, which is none or NFC. */
#ifndef RP_TEXT_NORMALIZER_H
#define RP_TEXT_NORMALIZER_H

#include "base/buffer.h"
#include "base/json.h"

/* Valid UTF-8, with NULL or the `plain` mark of each byte, as for rp_tokenizer_encode. */
typedef struct {
    const char *text;
    const uint8_t *plain;
    size_t size;
} rp_marked_text;

typedef struct {
    bool nfc;
} rp_normalizer;

/* Starts as {0}, and holds the result where normalizing changes a text. */
typedef struct {
    rp_buffer text, plain;
    int32_t *codes;
    size_t codes_capacity;
} rp_normalizer_scratch;

/* `normalizer` starts as {0}. */
rp_status rp_normalizer_load(rp_normalizer *normalizer, const rp_json *definition, rp_error *err);

/* Points *text at its normal form, which lasts until `scratch` is used again. Characters that
 * change are marked plain if any that they came from was. Takes linear time. */
rp_status rp_normalizer_apply(const rp_normalizer *normalizer, rp_marked_text *text,
                              rp_normalizer_scratch *scratch, rp_error *err);

void rp_normalizer_scratch_free(rp_normalizer_scratch *scratch);

#endif
