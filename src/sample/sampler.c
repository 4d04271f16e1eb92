/* One uniform number for each output position picks a token from the cumulative weights of those
 * that the filters leave, taken in the order of their ids.
 *
 * A NaN logit counts as -infinity, and the first logit of +infinity is always taken. If bias and
 * penalties leave no token at all, the model's own likeliest is taken, or failing that the first.
 */
#include "sample/sampler.h"

#include <float.h>
#include <math.h>
#include <stdbool.h>
#include <string.h>

#include "base/alloc.h"
#include "base/math.h"
#include "sample/candidates.h"
#include "sample/wide.h"

/* Beyond this many tokens, a list of all that may pass the filters is slower than wide.h. */
enum { MAX_LISTED = 4096 };

typedef struct {
    int32_t token;
    int32_t count; /* in the reply; 0 for a token of the prompt only */
} seen_token;

struct rp_sampler {
    rp_sampling sampling; /* its bias is `bias` */
    rp_token_value *bias;
    uint64_t key, position;
    seen_token *seen; /* sorted by token; empty unless there is a penalty */
    size_t n_seen, seen_capacity;
};

/* SplitMix64's step and output function. */
static uint64_t mix(uint64_t state, uint64_t counter) {
    uint64_t x = state + (counter + 1) * 0x9E3779B97F4A7C15U;
    x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9U;
    x = (x ^ x >> 27) * 0x94D049BB133111EBU;
    return x ^ x >> 31;
}

/* In [0, 1). */
static double uniform(const rp_sampler *sampler) {
    return (double)(mix(sampler->key, sampler->position) >> 11) * 0x1p-53;
}

static bool has_penalty(const rp_sampling *sampling) {
    return sampling->repetition_penalty != 1 || sampling->presence_penalty != 0 ||
           sampling->frequency_penalty != 0;
}

/* Through a bitmap, which sorts the prompt's tokens and drops repeats in linear time. */
static bool see_prompt(rp_sampler *sampler, const int32_t *prompt, int32_t n_prompt) {
    int32_t highest = 0;
    for (int32_t i = 0; i < n_prompt; i++) highest = prompt[i] > highest ? prompt[i] : highest;
    const size_t n_words = (size_t)highest / 64 + 1;
    uint64_t *present = rp_alloc(n_words, sizeof *present);
    if (!present) return false;
    size_t distinct = 0;
    for (int32_t i = 0; i < n_prompt; i++) {
        if (prompt[i] < 0) continue;
        const uint64_t bit = UINT64_C(1) << prompt[i] % 64;
        distinct += !(present[prompt[i] / 64] & bit);
        present[prompt[i] / 64] |= bit;
    }
    sampler->seen = rp_alloc(distinct, sizeof *sampler->seen);
    sampler->seen_capacity = distinct;
    for (size_t word = 0; sampler->seen && word < n_words; word++) {
        for (uint64_t bits = present[word]; bits; bits &= bits - 1) {
            sampler->seen[sampler->n_seen++].token = (int32_t)word * 64 + __builtin_ctzll(bits);
        }
    }
    rp_free(present);
    return sampler->seen != NULL;
}

rp_status rp_sampler_create(const rp_sampling *sampling, int32_t choice, const int32_t *prompt,
                            int32_t n_prompt, rp_sampler **out, rp_error *err) {
    *out = NULL;
    rp_sampler *sampler = rp_alloc(1, sizeof *sampler);
    if (!sampler) return rp_no_memory(err);
    sampler->bias = rp_alloc(sampling->n_bias + sampling->n_suppressed, sizeof *sampler->bias);
    if (!sampler->bias ||
        (sampling->repetition_penalty != 1 && !see_prompt(sampler, prompt, n_prompt))) {
        rp_sampler_free(&sampler);
        return rp_no_memory(err);
    }
    for (size_t i = 0; i < sampling->n_bias; i++) sampler->bias[i] = sampling->bias[i];
    sampler->sampling = *sampling;
    sampler->sampling.bias = sampler->bias;
    for (size_t i = 0; i < sampling->n_suppressed; i++) {
        sampler->bias[sampler->sampling.n_bias++] =
            (rp_token_value){sampling->suppressed[i], -INFINITY};
    }
    sampler->key = mix(mix(sampling->seed, 0), (uint64_t)choice);
    *out = sampler;
    return RP_OK;
}

void rp_sampler_free(rp_sampler **sampler) {
    if (!*sampler) return;
    rp_free((*sampler)->bias);
    rp_free((*sampler)->seen);
    rp_free(*sampler);
    *sampler = NULL;
}

static bool count_token(rp_sampler *sampler, int32_t token) {
    size_t low = 0, high = sampler->n_seen;
    while (low < high) {
        const size_t middle = low + (high - low) / 2;
        if (sampler->seen[middle].token < token) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    if (low == sampler->n_seen || sampler->seen[low].token != token) {
        const size_t size = sizeof *sampler->seen;
        if (!rp_grow(&sampler->seen, &sampler->seen_capacity, sampler->n_seen + 1, size)) {
            return false;
        }
        memmove(sampler->seen + low + 1, sampler->seen + low, (sampler->n_seen++ - low) * size);
        sampler->seen[low] = (seen_token){token, 0};
    }
    sampler->seen[low].count++;
    return true;
}

rp_status rp_sampler_accept(rp_sampler *sampler, int32_t token, rp_error *err) {
    if (has_penalty(&sampler->sampling) && !count_token(sampler, token)) return rp_no_memory(err);
    sampler->position++;
    return RP_OK;
}

/* The logits, with -infinity for the tokens that are not allowed. Most words are nearly uniform. */
static const float *restrict_to(rp_sampler_space *space, const float *logits,
                                const uint64_t *allowed) {
    if (!allowed) return logits;
    size_t begin = 0;
    for (; begin + 64 <= space->size; begin += 64) {
        float *out = space->adjusted + begin;
        uint64_t bits = allowed[begin / 64];
        if (bits != 0 && (bits == UINT64_MAX || __builtin_popcountll(bits) > 32)) {
            memcpy(out, logits + begin, 64 * sizeof *out);
            for (bits = ~bits; bits; bits &= bits - 1) out[__builtin_ctzll(bits)] = -INFINITY;
        } else {
            for (size_t i = 0; i < 64; i++) out[i] = -INFINITY;
            for (; bits; bits &= bits - 1) {
                out[__builtin_ctzll(bits)] = logits[begin + (size_t)__builtin_ctzll(bits)];
            }
        }
    }
    for (size_t i = begin; i < space->size; i++) {
        space->adjusted[i] = allowed[i / 64] >> i % 64 & 1 ? logits[i] : -INFINITY;
    }
    return space->adjusted;
}

/* The logits after bias and penalties: a copy only if there are any. */
static const float *adjust(const rp_sampler *sampler, rp_sampler_space *space,
                           const float *logits) {
    const rp_sampling *s = &sampler->sampling;
    if (s->n_bias == 0 && sampler->n_seen == 0) return logits;
    float *adjusted = space->adjusted;
    if (logits != adjusted) memcpy(adjusted, logits, space->size * sizeof *logits);
    for (size_t i = 0; i < s->n_bias; i++) {
        if ((size_t)s->bias[i].token < space->size) adjusted[s->bias[i].token] += s->bias[i].value;
    }
    for (size_t i = 0; i < sampler->n_seen; i++) {
        const seen_token seen = sampler->seen[i];
        float logit = adjusted[seen.token];
        /* A branch on the sign would be mispredicted all the time. */
        const float penalized[] = {logit * s->repetition_penalty, logit / s->repetition_penalty};
        logit = penalized[logit > 0];
        if (seen.count > 0) logit -= s->presence_penalty + s->frequency_penalty * (float)seen.count;
        adjusted[seen.token] = logit;
    }
    return adjusted;
}

/* The index at which the running sum of weights passes *target, which is lowered by those before
 * it. If rounding leaves the sum short, it is the last index that has any weight. */
static size_t locate(const float *weights, size_t count, double *target) {
    size_t last = 0;
    for (size_t i = 0; i < count; i++) {
        if (weights[i] > *target) return i;
        if (weights[i] > 0) last = i;
        *target -= weights[i];
    }
    *target = INFINITY;
    return last;
}

static int32_t draw_from_all(const rp_sampler_space *space, double target) {
    const size_t begin = locate(space->block_sums, space->n_blocks, &target) * RP_SAMPLER_BLOCK;
    const size_t count = rp_block_size(space->size, begin);
    return (int32_t)(begin + locate(space->weights + begin, count, &target));
}

/* The likeliest token is a candidate and has a weight of 1, so some token is always drawn. */
static int32_t draw_from_candidates(const rp_sampler_space *space, float min_p, double fraction) {
    double total = 0;
    for (size_t i = 0; i < space->n_candidates; i++) {
        const float weight = space->weights[space->candidates[i]];
        total += weight >= min_p ? weight : 0;
    }
    const double target = fraction * total;
    double sum = 0;
    size_t i = 0;
    for (; i + 1 < space->n_candidates; i++) {
        const float weight = space->weights[space->candidates[i]];
        sum += weight >= min_p ? weight : 0;
        if (sum > target) break;
    }
    return space->candidates[i];
}

/* Draws from the tokens above `high`, whose weights are in block_sums, and the candidates. */
static int32_t draw_from_band_up(rp_sampler_space *space, const float *logits, float high,
                                 float min_p, double fraction) {
    for (size_t i = 0; i < space->n_candidates; i++) {
        const int32_t token = space->candidates[i];
        const float weight = space->weights[token];
        space->block_sums[token / RP_SAMPLER_BLOCK] += weight >= min_p ? weight : 0;
    }
    double total = 0;
    for (size_t block = 0; block < space->n_blocks; block++) total += space->block_sums[block];
    double target = fraction * total;
    const size_t begin = locate(space->block_sums, space->n_blocks, &target) * RP_SAMPLER_BLOCK;
    const size_t count = rp_block_size(space->size, begin);

    float kept[RP_SAMPLER_BLOCK];
    for (size_t i = 0; i < count; i++) {
        kept[i] = logits[begin + i] > high ? space->weights[begin + i] : 0;
    }
    for (size_t i = 0; i < space->n_candidates; i++) {
        const size_t token = (size_t)space->candidates[i];
        if (token - begin < count && space->weights[token] >= min_p) {
            kept[token - begin] = space->weights[token];
        }
    }
    return (int32_t)(begin + locate(kept, count, &target));
}

/* A token's weight is 2^((logit - top) * scale). */
typedef struct {
    const float *logits;
    float top, scale;
} distribution;

typedef enum { BELOW = -1, ABOVE = 1 } side;

/* A logit a little to one side of that of any token with this weight. */
static float logit_beside(distribution d, double weight, side which) {
    if (weight == 0 || isinf(weight)) return weight == 0 ? -INFINITY : INFINITY;
    const double logit = d.top + (rp_math_log(weight) * M_LOG2E + which * 1e-4) / d.scale;
    return fabs(logit) > FLT_MAX ? (float)which * INFINITY : (float)logit;
}

static bool list_from(rp_sampler_space *space, distribution d, double weight) {
    return rp_candidates_gather(space, d.logits, logit_beside(d, weight, BELOW), INFINITY,
                                MAX_LISTED);
}

static int32_t draw_widely(const rp_sampler *sampler, rp_sampler_space *space, distribution d,
                           float min_p, double total) {
    const double top_p = fmax(sampler->sampling.top_p, 0);
    rp_weight_band band = {0, 0};
    /* The margin covers the rounding of sums. */
    if (top_p < 1) band = rp_wide_find_band(space, (1 - top_p) * total, 1e-5 * total);
    const float low = logit_beside(d, fmax(band.low, min_p), BELOW);
    const float high = logit_beside(d, fmax(band.high, min_p), ABOVE);
    const double above = rp_wide_sum_above(space, d.logits, high);
    rp_candidates_gather(space, d.logits, low, high, SIZE_MAX);
    if (top_p < 1) rp_candidates_keep_weight(space, d.logits, top_p * total - above);
    return draw_from_band_up(space, d.logits, high, min_p, uniform(sampler));
}

static int32_t draw(const rp_sampler *sampler, rp_sampler_space *space, const float *logits,
                    float top) {
    const rp_sampling *s = &sampler->sampling;
    const float scale = (float)fmin(fmax(M_LOG2E / s->temperature, 0x1p-100), 0x1p100);
    const float min_p = fminf(s->min_p, 1);
    const distribution d = {logits, top, scale};
    double total;
    if (s->top_k > 0 && (size_t)s->top_k < space->size) {
        rp_candidates_gather_best(space, logits, (size_t)s->top_k);
        total = rp_candidates_weigh(space, logits, top, scale);
    } else if (s->top_p < 1) {
        total = rp_candidates_weigh_all(space, logits, top, scale);
        /* All the tokens below this weight together make up less than what top_p drops. */
        const double negligible = (1 - fmax(s->top_p, 0)) * total / (double)space->size;
        if (!list_from(space, d, fmax(negligible, min_p))) {
            return draw_widely(sampler, space, d, min_p, total);
        }
    } else if (min_p > 0 && list_from(space, d, min_p)) {
        total = rp_candidates_weigh(space, logits, top, scale);
    } else {
        total = rp_candidates_weigh_all(space, logits, top, scale);
        return min_p > 0 ? draw_widely(sampler, space, d, min_p, total)
                         : draw_from_all(space, uniform(sampler) * total);
    }
    if (s->top_p < 1) rp_candidates_keep_weight(space, logits, s->top_p * total);
    return draw_from_candidates(space, min_p, uniform(sampler));
}

static int32_t first_of(const uint64_t *allowed) {
    int32_t token = 0;
    while (allowed && !(allowed[token / 64] >> token % 64 & 1)) token++;
    return token;
}

int32_t rp_sampler_pick(const rp_sampler *sampler, rp_sampler_space *space, const float *logits) {
    return rp_sampler_pick_among(sampler, space, logits, NULL);
}

int32_t rp_sampler_pick_among(const rp_sampler *sampler, rp_sampler_space *space,
                              const float *logits, const uint64_t *allowed) {
    const float *adjusted = adjust(sampler, space, restrict_to(space, logits, allowed));
    int32_t best = rp_candidates_scan(space, adjusted);
    if (best < 0) {
        best = rp_candidates_scan(space, restrict_to(space, logits, allowed));
        return best < 0 ? first_of(allowed) : best;
    }
    const bool is_random = sampler->sampling.temperature > 0 && !isinf(adjusted[best]);
    return is_random ? draw(sampler, space, adjusted, adjusted[best]) : best;
}

int32_t rp_sampler_pick_again(const rp_sampler *sampler, rp_sampler_space *space,
                              const float *logits, const uint64_t *allowed) {
    rp_sampler again = *sampler;
    again.key = mix(sampler->key, UINT64_MAX); /* no position has this counter */
    return rp_sampler_pick_among(&again, space, logits, allowed);
}

int32_t rp_sampler_pick_ahead(const rp_sampler *sampler, rp_sampler_space *space,
                              const float *logits, int32_t ahead) {
    rp_sampler later = *sampler;
    later.position += (uint64_t)ahead;
    return rp_sampler_pick(&later, space, logits);
}
