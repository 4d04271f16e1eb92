/* tokenizer/stages.h: what a tokenizer is made of, for the files that load and run it.
 * A text goes through the stages in this order:
 *
 *   added tokens -> normalizer -> normalized added tokens -> splitter -> cuts -> BPE -> framing */
#ifndef RP_TOKENIZER_STAGES_H
#define RP_TOKENIZER_STAGES_H

#include "tokenizer/added.h"
#include "tokenizer/bound.h"
#include "tokenizer/cuts.h"
#include "tokenizer/decoder.h"
#include "tokenizer/framing.h"
#include "tokenizer/memo.h"

/* Starts as {0}. rp_tokenizer_free takes it in any state of loading. */
struct rp_tokenizer {
    rp_vocabulary vocabulary;
    rp_added added;
    rp_normalizer normalizer;
    rp_splitter splitter;
    rp_cuts cuts;
    rp_bpe bpe;
    rp_framing framing;
    rp_decoder decoder;
    rp_vocabulary decoded;      /* empty for a byte-level model, whose vocabulary holds bytes */
    const rp_vocabulary *texts; /* the one of the two that has what the tokens stand for */
    rp_token_bound word_bound, text_bound;
    rp_memo *memo;
};

/* Loading starts with this: the normalizer, the splitter and the decoder of a tokenizer.json. */
rp_status rp_stages_begin(rp_tokenizer *tokenizer, const rp_json *definition, rp_error *err);

/* It ends with this, which makes what follows from the other stages. */
rp_status rp_stages_finish(rp_tokenizer *tokenizer, rp_error *err);

#endif
