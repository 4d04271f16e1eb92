#include "tokenizer/stages.h"

#include "base/alloc.h"

rp_status rp_stages_begin(rp_tokenizer *tokenizer, const rp_json *definition, rp_error *err) {
    rp_tokenizer *t = tokenizer;
    RP_TRY(rp_normalizer_load(&t->normalizer, rp_json_get(definition, "normalizer"), err));
    RP_TRY(rp_splitter_load(&t->splitter, rp_json_get(definition, "pre_tokenizer"), err));
    const bool is_byte_level = t->splitter.is_byte_level;
    t->vocabulary.of_characters = !is_byte_level;
    return rp_decoder_load(&t->decoder, rp_json_get(definition, "decoder"), is_byte_level, err);
}

rp_status rp_stages_finish(rp_tokenizer *tokenizer, rp_error *err) {
    rp_tokenizer *t = tokenizer;
    t->texts = t->vocabulary.of_characters ? &t->decoded : &t->vocabulary;
    if (t->vocabulary.of_characters) {
        RP_TRY(rp_decoder_apply(&t->decoder, &t->vocabulary, &t->decoded, err));
    }
    RP_TRY(rp_cuts_load(&t->cuts, &t->bpe, &t->vocabulary, err));
    rp_bound_for_words(&t->word_bound, &t->bpe, &t->vocabulary);
    t->text_bound = t->word_bound;
    rp_bound_for_text(&t->text_bound, &t->bpe, &t->added, &t->normalizer, &t->splitter);
    return rp_memo_create(&t->memo, err);
}

void rp_tokenizer_free(rp_tokenizer **tokenizer) {
    rp_tokenizer *t = *tokenizer;
    if (!t) return;
    rp_vocabulary_free(&t->vocabulary);
    rp_added_free(&t->added);
    rp_splitter_free(&t->splitter);
    rp_cuts_free(&t->cuts);
    rp_bpe_free(&t->bpe);
    rp_framing_free(&t->framing);
    rp_vocabulary_free(&t->decoded);
    rp_memo_free(&t->memo);
    rp_free(t);
    *tokenizer = NULL;
}
