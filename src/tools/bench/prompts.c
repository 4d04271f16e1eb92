#include "tools/bench/prompts.h"

/* Past the control tokens and the single bytes that vocabularies start with. */
enum { COMMON_FIRST = 260, COMMON_END = 512 };

/* SplitMix64. */
static size_t draw_below(rp_prompts *prompts, size_t bound) {
    uint64_t bits = prompts->random += 0x9E3779B97F4A7C15U;
    bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9U;
    bits = (bits ^ bits >> 27) * 0x94D049BB133111EBU;
    return (size_t)((bits ^ bits >> 31) % bound);
}

/* Only ASCII: after stray bytes a model writes stray bytes, which servers hold back or refuse. */
static bool is_ordinary(const rp_tokenizer *tokenizer, int32_t id) {
    size_t size;
    const char *bytes = rp_tokenizer_bytes(tokenizer, id, &size);
    for (size_t i = 0; i < size; i++) {
        if (bytes[i] < ' ' || bytes[i] > '~') return false;
    }
    return size > 0 && !rp_tokenizer_is_control(tokenizer, id);
}

rp_status rp_prompts_open(const rp_tokenizer *tokenizer, const rp_buffer *text, uint64_t seed,
                          rp_prompts *out, rp_error *err) {
    *out = (rp_prompts){.random = seed};
    rp_tokens *ordinary = &out->ordinary;
    const int32_t end = tokenizer ? rp_tokenizer_size(tokenizer) : COMMON_END;
    for (int32_t id = tokenizer ? 0 : COMMON_FIRST; id < end; id++) {
        if (!tokenizer || is_ordinary(tokenizer, id)) rp_tokens_push(ordinary, id);
    }
    if (ordinary->failed) return rp_no_memory(err);
    if (ordinary->count == 0) return rp_fail(err, RP_INVALID, "the tokenizer has no plain tokens");
    for (size_t i = ordinary->count - 1; i > 0; i--) {
        const size_t other = draw_below(out, i + 1);
        const int32_t id = ordinary->ids[i];
        ordinary->ids[i] = ordinary->ids[other];
        ordinary->ids[other] = id;
    }
    if (text->size == 0) return RP_OK;
    return rp_tokenizer_encode(tokenizer, text->data, text->size, NULL, false, &out->text, err);
}

void rp_prompts_free(rp_prompts *prompts) {
    rp_tokens_free(&prompts->ordinary);
    rp_tokens_free(&prompts->text);
}

void rp_prompts_extend(rp_prompts *prompts, int32_t count, rp_tokens *out) {
    const rp_tokens *ordinary = &prompts->ordinary, *text = &prompts->text;
    rp_tokens_push(out, ordinary->ids[prompts->n_runs++ % ordinary->count]);
    for (int32_t i = 1; i < count; i++) {
        if (i >= 2 && text->count) {
            rp_tokens_push(out, text->ids[(out->count - 2) % text->count]);
        } else {
            rp_tokens_push(out, ordinary->ids[draw_below(prompts, ordinary->count)]);
        }
    }
}
