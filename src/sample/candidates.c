#include "sample/candidates.h"

#include <math.h>
#include <string.h>

#include "base/alloc.h"
#include "base/half.h"
#include "kernel/exp2.h"

enum { DIGIT_BITS = 11, N_DIGITS = 1 << DIGIT_BITS, GROUP = 16 };

/* A weight is at most 1, so 2^31 tokens cannot overflow a sum of these units. */
static const float WEIGHT_UNITS = 0x1p32F;

rp_status rp_sampler_space_create(const rp_kernels *kernels, int32_t vocabulary_size,
                                  rp_sampler_space **out, rp_error *err) {
    *out = NULL;
    if (vocabulary_size < 1) return rp_fail(err, RP_INVALID, "the vocabulary is empty");
    rp_sampler_space *space = rp_alloc(1, sizeof *space);
    if (!space) return rp_no_memory(err);
    space->kernels = kernels;
    space->size = (size_t)vocabulary_size;
    space->n_blocks = (space->size + RP_SAMPLER_BLOCK - 1) / RP_SAMPLER_BLOCK;
    space->adjusted = rp_alloc(space->size, sizeof(float));
    space->weights = rp_alloc(space->size, sizeof(float));
    space->block_maxima = rp_alloc(space->n_blocks, sizeof(float));
    space->block_sums = rp_alloc(space->n_blocks, sizeof(float));
    space->candidates = rp_alloc(space->size, sizeof(int32_t));
    space->undecided = rp_alloc(space->size, sizeof(int32_t));
    if (!space->adjusted || !space->weights || !space->block_maxima || !space->block_sums ||
        !space->candidates || !space->undecided) {
        rp_sampler_space_free(&space);
        return rp_no_memory(err);
    }
    *out = space;
    return RP_OK;
}

void rp_sampler_space_free(rp_sampler_space **space) {
    if (!*space) return;
    rp_free((*space)->adjusted);
    rp_free((*space)->weights);
    rp_free((*space)->block_maxima);
    rp_free((*space)->block_sums);
    rp_free((*space)->candidates);
    rp_free((*space)->undecided);
    rp_free(*space);
    *space = NULL;
}

int32_t rp_candidates_scan(rp_sampler_space *space, const float *logits) {
    float top = -INFINITY;
    size_t best = 0;
    for (size_t block = 0; block < space->n_blocks; block++) {
        const size_t begin = block * RP_SAMPLER_BLOCK;
        const float most =
            space->kernels->maximum(logits + begin, rp_block_size(space->size, begin));
        space->block_maxima[block] = most;
        if (most > top) {
            top = most;
            best = begin;
        }
    }
    if (top == -INFINITY) return -1;
    while (logits[best] != top) best++;
    return (int32_t)best;
}

double rp_candidates_weigh_all(rp_sampler_space *space, const float *logits, float top,
                               float scale) {
    double total = 0;
    for (size_t block = 0; block < space->n_blocks; block++) {
        const size_t begin = block * RP_SAMPLER_BLOCK;
        space->block_sums[block] = space->kernels->exponentials(
            logits + begin, rp_block_size(space->size, begin), top, scale, space->weights + begin);
        total += space->block_sums[block];
    }
    return total;
}

double rp_candidates_weigh(rp_sampler_space *space, const float *logits, float top, float scale) {
    double total = 0;
    for (size_t begin = 0; begin < space->n_candidates; begin += RP_SAMPLER_BLOCK) {
        const int32_t *tokens = space->candidates + begin;
        const size_t count = rp_block_size(space->n_candidates, begin);
        float values[RP_SAMPLER_BLOCK];
        for (size_t i = 0; i < count; i++) values[i] = logits[tokens[i]];
        total += space->kernels->exponentials(values, count, top, scale, values);
        for (size_t i = 0; i < count; i++) space->weights[tokens[i]] = values[i];
    }
    return total;
}

bool rp_candidates_gather(rp_sampler_space *space, const float *logits, float low, float high,
                          size_t most) {
    const float below = nextafterf(low, -INFINITY);
    size_t count = 0;
    for (size_t block = 0; block < space->n_blocks && count <= most; block++) {
        if (space->block_maxima[block] < low) continue;
        const size_t begin = block * RP_SAMPLER_BLOCK;
        const size_t end = begin + rp_block_size(space->size, begin);
        count += space->kernels->find_between(logits, begin, end, below, high,
                                              space->candidates + count);
    }
    space->n_candidates = count;
    return count <= most;
}

/* An integer in the same order as the value, with both zeros alike. */
static uint32_t rank_key(float value) {
    const uint32_t bits = rp_float_bits(value + 0.0F);
    return bits ^ ((0U - (bits >> 31)) | 0x80000000U);
}

static uint64_t mass_of(const float *weights, int32_t index) {
    return weights ? (uint64_t)(int64_t)(weights[index] * WEIGHT_UNITS) : 1;
}

/* A radix selection. Of the candidates in order of rank, returns the one at which their mass
 * reaches `goal` > 0, or -1 if it never does. With no weights, each has a mass of 1. */
static int32_t find_last_kept(rp_sampler_space *space, const float *values, const float *weights,
                              uint64_t goal) {
    const int32_t *from = space->candidates;
    size_t count = space->n_candidates;
    for (int shift = 2 * DIGIT_BITS; shift >= 0 && count > 1; shift -= DIGIT_BITS) {
        uint64_t masses[N_DIGITS] = {0};
        for (size_t i = 0; i < count; i++) {
            masses[(rank_key(values[from[i]]) >> shift) % N_DIGITS] += mass_of(weights, from[i]);
        }
        uint32_t digit = N_DIGITS - 1;
        for (; masses[digit] < goal; digit--) {
            if (digit == 0) return -1;
            goal -= masses[digit];
        }
        size_t kept = 0;
        for (size_t i = 0; i < count; i++) {
            const int32_t index = from[i];
            space->undecided[kept] = index;
            kept += (rank_key(values[index]) >> shift) % N_DIGITS == digit;
        }
        from = space->undecided;
        count = kept;
    }
    for (size_t i = 0; i < count; i++) { /* all have one value now */
        if (mass_of(weights, from[i]) >= goal) return from[i];
        goal -= mass_of(weights, from[i]);
    }
    return -1;
}

static void keep_mass(rp_sampler_space *space, const float *logits, const float *weights,
                      uint64_t goal) {
    const int32_t last = find_last_kept(space, logits, weights, goal);
    if (last < 0) return;
    const float least = logits[last];
    size_t kept = 0;
    for (size_t i = 0; i < space->n_candidates; i++) {
        const int32_t token = space->candidates[i];
        space->candidates[kept] = token;
        kept += token <= last ? logits[token] >= least : logits[token] > least;
    }
    space->n_candidates = kept;
}

/* Writes GROUP maxima for each whole block, each of every GROUP-th logit. Returns their number. */
static size_t find_finer_maxima(const float *logits, size_t size, float *out) {
    size_t count = 0;
    for (size_t end = RP_SAMPLER_BLOCK; end <= size; end += RP_SAMPLER_BLOCK, count += GROUP) {
        float most[GROUP];
        for (size_t lane = 0; lane < GROUP; lane++) most[lane] = -INFINITY;
        for (const float *x = logits + end - RP_SAMPLER_BLOCK; x < logits + end; x += GROUP) {
#pragma GCC unroll 1 /* unrolled, gcc no longer vectorizes it */
            for (size_t lane = 0; lane < GROUP; lane++) most[lane] = rp_max(x[lane], most[lane]);
        }
        memcpy(out + count, most, sizeof most);
    }
    return count;
}

void rp_candidates_gather_best(rp_sampler_space *space, const float *logits, size_t count) {
    /* Each maximum is a different token's, so the best `count` of them bound the search. */
    const float *maxima = space->block_maxima;
    space->n_candidates = space->n_blocks;
    if (count > space->n_blocks / 2) {
        maxima = space->weights;
        space->n_candidates = find_finer_maxima(logits, space->size, space->weights);
    }
    for (size_t i = 0; i < space->n_candidates; i++) space->candidates[i] = (int32_t)i;
    const int32_t last = find_last_kept(space, maxima, NULL, count);
    rp_candidates_gather(space, logits, last < 0 ? -INFINITY : maxima[last], INFINITY, SIZE_MAX);
    keep_mass(space, logits, NULL, count);
}

void rp_candidates_keep_weight(rp_sampler_space *space, const float *logits, double goal) {
    const double units = goal * WEIGHT_UNITS;
    keep_mass(space, logits, space->weights, units > 1 ? (uint64_t)units : 1);
}
