#include "kernel/tile.h"

#include <string.h>

#include "kernel/exp2.h"
#include "kernel/kernel.h"

static uint16_t saturated_f16(float x) {
    return rp_float_to_f16(-rp_max(-rp_max(x, -65504.0F), -65504.0F));
}

static void subtract_anchor(const rp_kernels *kernels, uint16_t *anchor, int size, int slot,
                            float *key) {
    for (int d = 0; slot == 0 && d < size; d++) anchor[d] = saturated_f16(key[d]);
    kernels->subtract_f16(key, anchor, size);
}

static void store_f16(const rp_kernels *kernels, uint16_t *tile, int size, int slot, float *key,
                      const float *value) {
    subtract_anchor(kernels, tile + rp_f16_tile_anchor(size) / sizeof *tile, size, slot, key);
    for (int d = 0; d < size; d++) {
        tile[d * RP_TILE + slot] = saturated_f16(key[d]);
        tile[(RP_TILE + slot) * size + d] = saturated_f16(value[d]);
    }
}

static void store_key(const rp_kernels *kernels, uint8_t *tile, int size, int slot, float *key) {
    kernels->rotate(key, size, key);
    subtract_anchor(kernels, (uint16_t *)(tile + rp_tile_anchor(size)), size, slot, key);

    const float peak = rp_max(kernels->peak(key, size), RP_LEAST_PEAK);
    uint8_t codes[RP_MAX_HEAD];
    kernels->round_bytes(key, size, 127 / peak, 128, codes);
    uint8_t *column = tile + slot / RP_STRIP * RP_STRIP * size + slot % RP_STRIP * 4;
    for (int d = 0; d < size; d += 4) memcpy(column + d * RP_STRIP, codes + d, 4);
    ((float *)(tile + rp_tile_scales(size)))[slot] = peak / 127;
}

static void store_value(const rp_kernels *kernels, uint8_t *tile, int size, int slot,
                        float *value) {
    kernels->rotate(value, size, value);
    /* Any upper bound will do for a scale. */
    const float least = rp_max(kernels->peak(value, size), RP_LEAST_PEAK) / 127;
    const float log_scale =
        (float)((int32_t)rp_float_bits(least) - 0x3F800000) * 0x1p-23F + RP_LOG_MARGIN;
    const float inverse = rp_exp2(-log_scale, &rp_exp2_fine);
    uint8_t codes[RP_MAX_HEAD];
    kernels->round_bytes(value, size, inverse, 0, codes);
    uint8_t *quad = tile + rp_tile_values(size) + slot / 4 * 4 * RP_STRIP + slot % 4;
    for (int strip = 0; strip < size; strip += RP_STRIP) {
        for (int d = 0; d < RP_STRIP; d++) quad[strip * RP_TILE + 4 * d] = codes[strip + d];
    }
    float *scales = (float *)(tile + rp_tile_scales(size));
    scales[RP_TILE + slot] = log_scale;
    scales[2 * RP_TILE + slot] = inverse;
}

void rp_tile_store(const rp_head_codec *codec, uint8_t *tile, int slot, float *key, float *value) {
    if (codec->format == RP_TILE_F16) {
        store_f16(codec->kernels, (uint16_t *)tile, codec->size, slot, key, value);
    } else {
        store_key(codec->kernels, tile, codec->size, slot, key);
        store_value(codec->kernels, tile, codec->size, slot, value);
    }
}

float rp_query_factor(rp_tile_format format, float score_scale) {
    return score_scale * RP_LOG2_E / (format == RP_TILE_U8 ? RP_BLOCK : 1);
}

void rp_query_prepare(const rp_head_codec *codec, float score_scale, float *query) {
    const int size = codec->size;
    const float scale = rp_query_factor(codec->format, score_scale);
    for (int d = 0; d < size; d++) query[d] *= scale;
    if (codec->format != RP_TILE_U8) return;
    codec->kernels->rotate(query, size, query);
    codec->kernels->quantize(query, size, size, (uint8_t *)(query + size));
}

void rp_state_clear(float *state, int size) {
    memset(state, 0, ((size_t)size + RP_LANES) * sizeof *state);
    state[size + RP_LANES] = RP_NO_LEVEL;
}

/* 2^exponent for an integer that is not positive, with the same floor as rp_exp2. */
static float power_of_two(float exponent) {
    return rp_bits_float((uint32_t)(127 + rp_round(rp_max(exponent, RP_EXP2_FLOOR))) << 23);
}

void rp_state_merge(float *total, const float *segment, int size) {
    const int n = size + RP_LANES;
    const float level = rp_max(total[n], segment[n]);
    const float old = power_of_two(total[n] - level), added = power_of_two(segment[n] - level);
    for (int i = 0; i < n; i++) total[i] = total[i] * old + segment[i] * added;
    total[n] = level;
}

rp_mass rp_sink_mass(float sink) {
    if (sink == RP_NO_SINK) return (rp_mass){0, RP_NO_LEVEL};
    const float score = sink * RP_LOG2_E, level = ceilf(score);
    return (rp_mass){rp_exp2(score - level, &rp_exp2_fine), level};
}

/* Like a merge with a segment that has one weight, in its first lane, and no values. */
void rp_state_add_sink(float *total, int size, float sink) {
    if (sink == RP_NO_SINK) return;
    const int n = size + RP_LANES;
    const rp_mass mass = rp_sink_mass(sink);
    const float level = rp_max(total[n], mass.level), old = power_of_two(total[n] - level);
    for (int i = 0; i < n; i++) total[i] *= old;
    total[size] += mass.sum * power_of_two(mass.level - level);
    total[n] = level;
}

void rp_state_finish(const rp_head_codec *codec, float *state) {
    const int size = codec->size;
    const bool rotated = codec->format == RP_TILE_U8;
    const float scale = 1 / (rp_fold_lanes(state + size) * (rotated ? RP_BLOCK : 1));
    for (int d = 0; d < size; d++) state[d] *= scale;
    if (rotated) codec->kernels->rotate(state, size, state);
}
