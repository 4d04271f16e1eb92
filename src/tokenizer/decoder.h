/* tokenizer/decoder.h: the "decoder" of tokenizer.json, applied to every token at load, so
 * that a token's bytes never depend on its neighbours. */
#ifndef RP_TOKENIZER_DECODER_H
#define RP_TOKENIZER_DECODER_H

#include "tokenizer/replacement.h"
#include "tokenizer/vocabulary.h"

typedef struct {
    rp_replacement replacement; /* none if its sizes are 0 */
    bool byte_fallback;         /* "<0x0A>" is a byte */
    bool is_fused;              /* the parts that follow see the whole text */
    bool strips_space;          /* one, at the start of a whole text */
} rp_decoder;

/* `decoder` starts as {0}. */
rp_status rp_decoder_load(rp_decoder *decoder, const rp_json *definition, bool is_byte_level,
                          rp_error *err);

/* Fills `texts`, which starts as {0} and must be freed on failure too, with what each token of a
 * vocabulary of characters stands for. Control tokens stay as they are spelled. All are literal but
 * the bytes. */
rp_status rp_decoder_apply(const rp_decoder *decoder, const rp_vocabulary *vocabulary,
                           rp_vocabulary *texts, rp_error *err);

#endif
