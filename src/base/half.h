/* base/half.h: the two 16-bit float formats, converted as the hardware converts them. */
#ifndef RP_BASE_HALF_H
#define RP_BASE_HALF_H

#include <stdint.h>
#include <string.h>

static inline uint32_t rp_float_bits(float value) {
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

static inline float rp_bits_float(uint32_t bits) {
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static inline float rp_bf16_to_float(uint16_t half) {
    return rp_bits_float((uint32_t)half << 16);
}

/* Selects with masks, not branches, so that a loop over it is vectorized. A NaN becomes quiet. */
static inline float rp_f16_to_float(uint16_t half) {
    const int32_t rest = half & 0x7FFF;
    const uint32_t sign = (uint32_t)(half & 0x8000) << 16, is_small = -(uint32_t)(rest < 0x400);
    const uint32_t small = rp_float_bits((float)rest * 0x1p-24F);
    const uint32_t large = (((uint32_t)rest << 13) + 0x38000000) |
                           (-(uint32_t)(rest >= 0x7C00) & 0x7F800000) |
                           (-(uint32_t)(rest > 0x7C00) & 0x400000);
    return rp_bits_float(sign | (small & is_small) | (large & ~is_small));
}

/* Rounds to the nearest, ties to even. Too large a value becomes infinity. */
static inline uint16_t rp_float_to_f16(float value) {
    const uint32_t bits = rp_float_bits(value), sign = bits >> 16 & 0x8000,
                   rest = bits & 0x7FFFFFFF;
    if (rest > 0x7F800000) return (uint16_t)(sign | 0x7E00 | (rest >> 13 & 0x3FF));
    if (rest >= 0x47800000) return (uint16_t)(sign | 0x7C00);
    if (rest < 0x38800000) { /* adding a half rounds to a multiple of 2^-24 */
        return (uint16_t)(sign | (rp_float_bits(rp_bits_float(rest) + 0.5F) - 0x3F000000));
    }
    return (uint16_t)(sign | (rest - 0x38000000 + 0xFFF + (rest >> 13 & 1)) >> 13);
}

#endif
