#include "sample/wide.h"

#include <math.h>
#include <string.h>

#include "base/half.h"

static double least_in(uint32_t bin) {
    return rp_bits_float(bin << RP_WEIGHT_BIN_SHIFT);
}

/* Counts alone bound each bin's weight to within 1%, and are far quicker to take than sums. */
rp_weight_band rp_wide_find_band(rp_sampler_space *space, double dropped, double margin) {
    uint32_t *counts = memset(space->bin_counts, 0, RP_WEIGHT_BINS * sizeof *counts);
    const float *weights = space->weights;
#pragma GCC unroll 8
    for (size_t i = 0; i < space->size; i++) {
        counts[rp_float_bits(weights[i]) >> RP_WEIGHT_BIN_SHIFT]++;
    }
    rp_weight_band band = {0, INFINITY};
    double at_least = 0, at_most = 0; /* the weight of the bins so far */
    const uint32_t first = rp_float_bits(0x1p-61F) >> RP_WEIGHT_BIN_SHIFT; /* below it, only 0 */
    for (uint32_t bin = first; bin < RP_WEIGHT_BINS; bin++) {
        if (counts[bin] == 0) continue;
        if (at_most < dropped - margin) band.low = least_in(bin);
        at_least += counts[bin] * least_in(bin);
        at_most += counts[bin] * least_in(bin + 1);
        if (at_least > dropped + margin) {
            band.high = least_in(bin + 1);
            break;
        }
    }
    return band;
}

double rp_wide_sum_above(rp_sampler_space *space, const float *logits, float high) {
    double total = 0;
    for (size_t block = 0; block < space->n_blocks; block++) {
        const size_t begin = block * RP_SAMPLER_BLOCK, count = rp_block_size(space->size, begin);
        space->block_sums[block] =
            space->block_maxima[block] > high
                ? space->kernels->sum_above(logits + begin, space->weights + begin, count, high)
                : 0;
        total += space->block_sums[block];
    }
    return total;
}
