/* cache/runs.h: finds the runs of tokens that a prompt has in common with a donor. */
#ifndef RP_CACHE_RUNS_H
#define RP_CACHE_RUNS_H

#include "cache/plan.h"

/* Runs of at least query->least_run tokens within the prompt's [begin, usable), in order and
 * without overlap. None has the donor's token 0. The caller frees *out, on failure too. */
rp_status rp_find_runs(const rp_reuse_query *query, const rp_donor *donor, int32_t begin,
                       rp_shared_run **out, int32_t *count, rp_error *err);

/* A hash of `size` tokens that can be moved along them. */
typedef struct {
    uint64_t value, outgoing;
    int32_t size;
} rp_gram;

#define RP_GRAM_FACTOR 0x9E3779B97F4A7C15U

static inline rp_gram rp_gram_at(const int32_t *tokens, int32_t size) {
    rp_gram gram = {0, 1, size};
    for (int32_t i = 0; i < size; i++) {
        gram.value = gram.value * RP_GRAM_FACTOR + (uint32_t)tokens[i];
        gram.outgoing *= RP_GRAM_FACTOR;
    }
    return gram;
}

/* From `tokens` to the next token, which must have `size` tokens too. */
static inline void rp_gram_roll(rp_gram *gram, const int32_t *tokens) {
    gram->value = gram->value * RP_GRAM_FACTOR + (uint32_t)tokens[gram->size] -
                  gram->outgoing * (uint32_t)tokens[0];
}

static inline size_t rp_gram_bucket(const rp_gram *gram, int bits) {
    return (size_t)((gram->value ^ gram->value >> 32) * 0xD6E8FEB86659FD93U >> (64 - bits));
}

/* Enough bits to number `count` buckets. */
static inline int rp_bits_for(uint64_t count) {
    return count < 2 ? 1 : 64 - __builtin_clzll(count - 1);
}

#endif
