/* kernel/ref/attend.h: the definition of attention, one row and one tile at a time. */
#ifndef RP_KERNEL_REF_ATTEND_H
#define RP_KERNEL_REF_ATTEND_H

#include "kernel/ref/product.h"

/* Raises the state's level to cover weights that are scaled by 2^-level, and returns the factor
 * that brings them to the state's scale. Levels are integers, so rescaling is exact. */
static float raise_level(float *state, int size, float level) {
    const int n = size + RP_LANES;
    const float raised = rp_max(ceilf(level), state[n]);
    const float shrink = rp_exp2(state[n] - raised, &rp_exp2_fine);
    for (int i = 0; i < n; i++) state[i] *= shrink;
    state[n] = raised;
    return rp_exp2(level - raised, &rp_exp2_fine);
}

static float anchor_score(const float *query, const uint16_t *anchor, int size) {
    float lanes[RP_LANES] = {0};
    for (int d = 0; d < size; d++) {
        lanes[d % RP_LANES] = fmaf(query[d], rp_f16_to_float(anchor[d]), lanes[d % RP_LANES]);
    }
    return rp_fold_lanes(lanes);
}

static void attend_tile_u8(const uint8_t *tile, uint64_t mask, const float *query, int size,
                           float *state) {
    const uint8_t *codes = (const uint8_t *)(query + size);
    const float *key_scales = (const float *)(tile + rp_tile_scales(size));
    const float *log_scales = key_scales + RP_TILE, *inverses = log_scales + RP_TILE;

    /* The value's scale joins the score, so that a weight can multiply the value's codes. */
    int32_t dots[RP_TILE];
    float scores[RP_TILE], top = -INFINITY;
    for (int j = 0; j < RP_TILE; j += RP_STRIP) strip_dots(tile + j * size, codes, size, dots + j);
    for (int j = 0; j < RP_TILE; j++) {
        if (!(mask >> j & 1)) continue;
        scores[j] = fmaf((float)dots[j] * key_scales[j], group_scale(codes, size), log_scales[j]);
        top = rp_max(scores[j], top);
    }
    const float anchor = anchor_score(query, (const uint16_t *)(tile + rp_tile_anchor(size)), size);
    const float factor = raise_level(state, size, top - RP_WEIGHT_BITS + anchor);

    /* The denominator takes the weights before they are rounded. */
    int32_t weights[RP_TILE] = {0};
    float lanes[RP_LANES] = {0};
    for (int j = 0; j < RP_TILE; j++) {
        if (!(mask >> j & 1)) continue;
        const float weight = rp_exp2(scores[j] - top, &rp_exp2_weight);
        lanes[j % RP_LANES] = fmaf(weight, inverses[j], lanes[j % RP_LANES]);
        weights[j] = rp_round(weight);
    }
    for (int i = 0; i < RP_LANES; i++) state[size + i] = fmaf(lanes[i], factor, state[size + i]);

    const int8_t *values = (const int8_t *)(tile + rp_tile_values(size));
    for (int strip = 0; strip < size; strip += RP_STRIP) {
        int32_t sums[RP_STRIP] = {0};
        for (int j = 0; j < RP_TILE; j += 4) {
            for (int d = 0; d < RP_STRIP; d++) {
                for (int k = 0; k < 4; k++) sums[d] += weights[j + k] * *values++;
            }
        }
        for (int d = 0; d < RP_STRIP; d++) {
            state[strip + d] = fmaf((float)sums[d], factor, state[strip + d]);
        }
    }
}

static void attend_tile_f16(const uint8_t *tile, uint64_t mask, const float *query, int size,
                            float *state) {
    const uint16_t *keys = (const uint16_t *)tile, *values = keys + RP_TILE * size;
    float scores[RP_TILE] = {0}, top = -INFINITY;
    for (int j = 0; j < RP_TILE; j++) {
        if (!(mask >> j & 1)) continue;
        for (int d = 0; d < size; d++) {
            scores[j] = fmaf(rp_f16_to_float(keys[d * RP_TILE + j]), query[d], scores[j]);
        }
        top = rp_max(scores[j], top);
    }
    const uint16_t *anchor = (const uint16_t *)(tile + rp_f16_tile_anchor(size));
    const float factor = raise_level(state, size, top + anchor_score(query, anchor, size));

    float sums[RP_MAX_HEAD] = {0}, lanes[RP_LANES] = {0};
    for (int j = 0; j < RP_TILE; j++) {
        if (!(mask >> j & 1)) continue;
        const float weight = rp_exp2(scores[j] - top, &rp_exp2_fine);
        lanes[j % RP_LANES] += weight;
        for (int d = 0; d < size; d++) {
            sums[d] = fmaf(rp_f16_to_float(values[j * size + d]), weight, sums[d]);
        }
    }
    for (int i = 0; i < RP_LANES; i++) state[size + i] = fmaf(lanes[i], factor, state[size + i]);
    for (int d = 0; d < size; d++) state[d] = fmaf(sums[d], factor, state[d]);
}

static void attend(const rp_attention *a, rp_tile_format format) {
    for (int t = 0; t < a->n_tiles; t++) {
        for (const rp_attention_row *row = a->rows; row < a->rows + a->n_rows; row++) {
            const uint64_t mask = rp_attention_slots(a, t, (int)(row - a->rows));
            if (!mask) continue;
            (format == RP_TILE_U8 ? attend_tile_u8 : attend_tile_f16)(
                a->tiles[t].data, mask, row->query, a->size, row->state);
        }
    }
}

static void attend_u8(const rp_attention *attention) {
    attend(attention, RP_TILE_U8);
}

static void attend_f16(const rp_attention *attention) {
    attend(attention, RP_TILE_F16);
}

#endif
