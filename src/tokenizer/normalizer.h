/* tokenizer/normalizer.h: the "normalizer" of tokenizer.json. */
#ifndef RP_TOKENIZER_NORMALIZER_H
#define RP_TOKENIZER_NORMALIZER_H

#include "tokenizer/replacement.h"

enum { RP_MAX_NORMALIZER_STEPS = 8 };

typedef struct {
    enum { RP_NORMALIZE_NFC, RP_NORMALIZE_PREPEND, RP_NORMALIZE_REPLACE } kind;
    rp_replacement replacement; /* `to` is also what is prepended */
} rp_normalizer_step;

typedef struct {
    rp_normalizer_step steps[RP_MAX_NORMALIZER_STEPS];
    size_t n_steps;
} rp_normalizer;

/* Starts as {0}, and holds the result where normalizing changes a text. */
typedef struct {
    rp_buffer text, plain;           /* what a step writes */
    rp_buffer last_text, last_plain; /* what the one before it wrote */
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
