/* Each comment gives a block's fields, with their sizes in bytes. `d` and `m` are f16. */
#include "format/blocks.h"

#include <math.h>
#include <string.h>

#include "base/half.h"

static unsigned short_at(const uint8_t *bytes) {
    return (unsigned)(bytes[0] | bytes[1] << 8);
}

static float half_at(const uint8_t *bytes) {
    return rp_f16_to_float((uint16_t)short_at(bytes));
}

/* For the weights from 16 * run on, which have no minimum. */
static void scale_run(rp_unpacked *out, int run, float step) {
    out->steps[run] = step;
    out->minimums[run] = 0;
}

/* For the weights from 32 * group on. */
static void scale_group(rp_unpacked *out, int group, float step, float minimum) {
    out->steps[2 * group] = out->steps[2 * group + 1] = step;
    out->minimums[2 * group] = out->minimums[2 * group + 1] = minimum;
}

/* The low halves of n bytes, and then their high halves. */
static inline void split_nibbles(const uint8_t *restrict bytes, int n, int8_t *restrict codes) {
    for (int i = 0; i < n; i++) codes[i] = (int8_t)(bytes[i] & 15);
    for (int i = 0; i < n; i++) codes[n + i] = (int8_t)(bytes[i] >> 4);
}

/* ORs a field of 32 bytes into 32 codes, at bit `place`. */
static inline void add_bits(const uint8_t *restrict bytes, int shift, int mask, int place,
                            int8_t *restrict codes) {
    for (int i = 0; i < 32; i++)
        codes[i] = (int8_t)(codes[i] | (bytes[i] >> shift & mask) << place);
}

/* [fifth bits 4][nibbles 16]. The multiplication copies a byte into eight, of which the mask leaves
 * each its own bit; the sum carries that bit to the top. */
static void read_five_bits(const uint8_t *restrict bytes, int8_t *restrict codes) {
    split_nibbles(bytes + 4, 16, codes);
    for (int i = 0; i < 4; i++) {
        const uint64_t ones = 0x0101010101010101, own = bytes[i] * ones & 0x8040201008040201;
        uint64_t eight;
        memcpy(&eight, codes + 8 * i, sizeof eight);
        eight |= (own + 0x7F * ones) >> 3 & 0x10 * ones;
        memcpy(codes + 8 * i, &eight, sizeof eight);
    }
}

/* [d][nibbles 16] */
void rp_unpack_q4_0(const uint8_t *restrict block, rp_unpacked *restrict out) {
    scale_group(out, 0, half_at(block), -8 * half_at(block));
    split_nibbles(block + 2, 16, out->codes);
}

/* [d][m][nibbles 16] */
void rp_unpack_q4_1(const uint8_t *restrict block, rp_unpacked *restrict out) {
    scale_group(out, 0, half_at(block), half_at(block + 2));
    split_nibbles(block + 4, 16, out->codes);
}

/* [d][fifth bits 4][nibbles 16] */
void rp_unpack_q5_0(const uint8_t *restrict block, rp_unpacked *restrict out) {
    scale_group(out, 0, half_at(block), -16 * half_at(block));
    read_five_bits(block + 2, out->codes);
}

/* [d][m][fifth bits 4][nibbles 16] */
void rp_unpack_q5_1(const uint8_t *restrict block, rp_unpacked *restrict out) {
    scale_group(out, 0, half_at(block), half_at(block + 2));
    read_five_bits(block + 4, out->codes);
}

/* [d][codes 32] */
void rp_unpack_q8_0(const uint8_t *restrict block, rp_unpacked *restrict out) {
    scale_group(out, 0, half_at(block), 0);
    memcpy(out->codes, block + 2, 32);
}

/* [d][nibbles 16] */
void rp_unpack_iq4_nl(const uint8_t *restrict block, rp_unpacked *restrict out) {
    scale_group(out, 0, half_at(block), 0);
    split_nibbles(block + 2, 16, out->codes);
}

/* [d][scales' top bits 2][scales' nibbles 4][nibbles 128] */
void rp_unpack_iq4_xs(const uint8_t *restrict block, rp_unpacked *restrict out) {
    const float d = half_at(block);
    for (int g = 0; g < 8; g++) {
        const int low = block[4 + g / 2] >> g % 2 * 4 & 15, top = block[2 + g / 4] >> g % 4 * 2 & 3;
        scale_group(out, g, d * (float)((low | top << 4) - 32), 0);
        split_nibbles(block + 8 + 16 * g, 16, out->codes + 32 * g);
    }
}

/* [exponent 1][nibbles 16] */
void rp_unpack_mxfp4(const uint8_t *restrict block, rp_unpacked *restrict out) {
    scale_group(out, 0, ldexpf(1.0F / 16, block[0] - 127), 0);
    split_nibbles(block + 1, 16, out->codes);
}

/* [scales 4][nibbles 32]. A scale is an 8-bit float without a sign. ggml reads its NaN as zero. */
void rp_unpack_nvfp4(const uint8_t *restrict block, rp_unpacked *restrict out) {
    for (int r = 0; r < 4; r++) {
        const int exponent = block[r] >> 3 & 15, fraction = block[r] & 7;
        const int units = exponent ? (8 + fraction) << (exponent - 1) : fraction;
        scale_run(out, r, block[r] == 0x7F ? 0 : (float)units * (0x1p-9F / 16));
        split_nibbles(block + 4 + 8 * r, 8, out->codes + 16 * r);
    }
}

/* Entry i of a block, which has `length` weights: 4 or 8. `signs` has a bit for each. */
static inline void read_entry(const uint32_t *codebook, int length, int i, unsigned index,
                              unsigned signs, rp_unpacked *out) {
    out->indices[i * length / 32][i % (32 / length)] = (uint16_t)index;
    for (int half = 0; half < length / 4; half++) {
        /* The multiplication moves each of four bits to a byte of its own. */
        const uint32_t tops = ((signs >> 4 * half & 15) * 0x00204081 & 0x01010101) << 3;
        const uint32_t codes = (codebook[index] >> 4 * half & 0x0F0F0F0F) | tops;
        memcpy(out->codes + i * length + 4 * half, &codes, sizeof codes);
    }
}

/* The eighth sign makes the number of negative weights even. */
static unsigned eight_signs(unsigned seven) {
    return (seven & 127) | (unsigned)__builtin_parity(seven & 127) << 7;
}

/* [d][indices 64][a word for each group 32]. A word has 7 signs for each 8 weights, and then the
 * scale. */
void rp_unpack_iq3_xxs(const uint8_t *restrict block, rp_unpacked *restrict out) {
    for (int g = 0; g < 8; g++) {
        uint32_t word;
        memcpy(&word, block + 66 + 4 * g, sizeof word);
        scale_group(out, g, half_at(block) * (float)(2 * (word >> 28) + 1) / 4, 0);
        for (int i = 0; i < 8; i++) {
            read_entry(rp_iq3_xxs_codebook, 4, 8 * g + i, block[2 + 8 * g + i],
                       eight_signs(word >> i / 2 * 7) >> i % 2 * 4, out);
        }
    }
}

/* [d][indices 64][their ninth bits 8][signs 32][scales' nibbles 4] */
void rp_unpack_iq3_s(const uint8_t *restrict block, rp_unpacked *restrict out) {
    for (int g = 0; g < 8; g++) {
        const int scale = block[106 + g / 2] >> g % 2 * 4 & 15;
        scale_group(out, g, half_at(block) * (float)(2 * scale + 1), 0);
    }
    for (int i = 0; i < 64; i++) {
        const unsigned index = block[2 + i] | (block[66 + i / 8] >> i % 8 & 1U) << 8;
        read_entry(rp_iq3_s_codebook, 4, i, index, block[74 + i / 2] >> i % 2 * 4, out);
    }
}

/* [d], and for each group [indices 4][a word as in IQ3_XXS] */
void rp_unpack_iq2_xxs(const uint8_t *restrict block, rp_unpacked *restrict out) {
    for (int g = 0; g < 8; g++) {
        const uint8_t *indices = block + 2 + 8 * g;
        uint32_t word;
        memcpy(&word, indices + 4, sizeof word);
        scale_group(out, g, half_at(block) * (float)(2 * (word >> 28) + 1) / 8, 0);
        for (int i = 0; i < 4; i++)
            read_entry(rp_iq2_xxs_codebook, 8, 4 * g + i, indices[i], eight_signs(word >> 7 * i),
                       out);
    }
}

static void read_iq2_scales(float d, const uint8_t *nibbles, rp_unpacked *out) {
    for (int r = 0; r < 16; r++)
        scale_run(out, r, d * (float)(2 * (nibbles[r / 2] >> r % 2 * 4 & 15) + 1) / 8);
}

/* [d][an index of 9 bits and 7 signs for each 8 weights, 64][scales' nibbles 8] */
void rp_unpack_iq2_xs(const uint8_t *restrict block, rp_unpacked *restrict out) {
    read_iq2_scales(half_at(block), block + 66, out);
    for (int i = 0; i < 32; i++) {
        const unsigned both = short_at(block + 2 + 2 * i);
        read_entry(rp_iq2_xs_codebook, 8, i, both & 511, eight_signs(both >> 9), out);
    }
}

/* [d][indices 32][signs 32][the indices' top two bits 8][scales' nibbles 8] */
void rp_unpack_iq2_s(const uint8_t *restrict block, rp_unpacked *restrict out) {
    read_iq2_scales(half_at(block), block + 74, out);
    for (int i = 0; i < 32; i++) {
        const unsigned index = block[2 + i] | (block[66 + i / 4] >> i % 4 * 2 & 3U) << 8;
        read_entry(rp_iq2_s_codebook, 8, i, index, block[34 + i], out);
    }
}

/* [d][indices 32][16 bits for each group]: the top three of its four indices, a scale of three, and
 * the sign of the offset that all of its weights have. */
void rp_unpack_iq1_s(const uint8_t *restrict block, rp_unpacked *restrict out) {
    for (int g = 0; g < 8; g++) {
        const unsigned bits = short_at(block + 34 + 2 * g);
        scale_group(out, g, half_at(block) * (float)(2 * (bits >> 12 & 7) + 1) / 8, 0);
        for (int i = 0; i < 4; i++) {
            const unsigned index = block[2 + 4 * g + i] | (bits >> 3 * i & 7) << 8;
            read_entry(rp_iq1_codebook, 8, 4 * g + i, index, bits >> 15 ? 255 : 0, out);
        }
    }
}

/* [indices 32][a nibble for each: its top three bits and the sign of its offset, 16][scales 8].
 * Each 16 bits of the last have four scales of three bits, and then a nibble of d. */
void rp_unpack_iq1_m(const uint8_t *restrict block, rp_unpacked *restrict out) {
    unsigned d = 0;
    for (int i = 0; i < 4; i++) d |= short_at(block + 48 + 2 * i) >> 12 << 4 * i;
    for (int r = 0; r < 16; r++) {
        const unsigned scale = short_at(block + 48 + r / 4 * 2) >> r % 4 * 3 & 7;
        scale_run(out, r, rp_f16_to_float((uint16_t)d) * (float)(2 * scale + 1) / 8);
    }
    for (int i = 0; i < 32; i++) {
        const unsigned nibble = block[32 + i / 2] >> i % 2 * 4 & 15U;
        read_entry(rp_iq1_codebook, 8, i, block[i] | (nibble & 7) << 8, nibble >> 3 ? 255 : 0, out);
    }
}

/* Each 32 of the 64 bytes hold two bits for four groups. */
static void read_two_bits(const uint8_t *restrict bytes, int8_t *restrict codes) {
    memset(codes, 0, RP_MAX_BLOCK_LENGTH);
    for (int g = 0; g < 8; g++) add_bits(bytes + g / 4 * 32, g % 4 * 2, 3, 0, codes + 32 * g);
}

/* [scale and minimum, a nibble each, 16][codes 64][d][m] */
void rp_unpack_q2_k(const uint8_t *restrict block, rp_unpacked *restrict out) {
    const float d = half_at(block + 80), m = half_at(block + 82);
    for (int r = 0; r < 16; r++) {
        out->steps[r] = d * (float)(block[r] & 15);
        out->minimums[r] = -m * (float)(block[r] >> 4);
    }
    read_two_bits(block + 16, out->codes);
}

/* [third bits 32][low bits 64][scales' nibbles 8][scales' top bits 4][d] */
void rp_unpack_q3_k(const uint8_t *restrict block, rp_unpacked *restrict out) {
    const float d = half_at(block + 108);
    for (int r = 0; r < 16; r++) {
        const int low = block[96 + r % 8] >> r / 8 * 4 & 15;
        const int top = block[104 + r % 4] >> r / 4 * 2 & 3;
        out->steps[r] = d * (float)((low | top << 4) - 32);
        out->minimums[r] = -4 * out->steps[r];
    }
    read_two_bits(block + 32, out->codes);
    for (int g = 0; g < 8; g++) add_bits(block, g, 1, 2, out->codes + 32 * g);
}

/* [d][m][scales 4][minimums 4][nibbles 4]. The first four groups have six bits of their own bytes.
 * The others have the nibbles, and the top bits of those bytes. */
static void read_six_bit_scales(const uint8_t *restrict block, rp_unpacked *restrict out) {
    const float d = half_at(block), m = half_at(block + 2);
    for (int g = 0; g < 4; g++) {
        const int scale = block[4 + g], minimum = block[8 + g], nibbles = block[12 + g];
        scale_group(out, g, d * (float)(scale & 63), -m * (float)(minimum & 63));
        scale_group(out, 4 + g, d * (float)((nibbles & 15) | scale >> 6 << 4),
                    -m * (float)(nibbles >> 4 | minimum >> 6 << 4));
    }
}

/* [scales 16][nibbles 128] */
void rp_unpack_q4_k(const uint8_t *restrict block, rp_unpacked *restrict out) {
    read_six_bit_scales(block, out);
    for (int i = 0; i < 4; i++) split_nibbles(block + 16 + 32 * i, 32, out->codes + 64 * i);
}

/* [scales 16][fifth bits 32][nibbles 128] */
void rp_unpack_q5_k(const uint8_t *restrict block, rp_unpacked *restrict out) {
    read_six_bit_scales(block, out);
    for (int i = 0; i < 4; i++) split_nibbles(block + 48 + 32 * i, 32, out->codes + 64 * i);
    for (int g = 0; g < 8; g++) add_bits(block + 16, g, 1, 4, out->codes + 32 * g);
}

/* [nibbles 128][top bits 64][signed scales 16][d] */
void rp_unpack_q6_k(const uint8_t *restrict block, rp_unpacked *restrict out) {
    const float d = half_at(block + 208);
    for (int r = 0; r < 16; r++) {
        out->steps[r] = d * (float)(int8_t)block[192 + r];
        out->minimums[r] = -32 * out->steps[r];
    }
    for (int i = 0; i < 2; i++) split_nibbles(block + 64 * i, 64, out->codes + 128 * i);
    for (int g = 0; g < 8; g++) {
        add_bits(block + 128 + g / 4 * 32, g % 4 * 2, 3, 4, out->codes + 32 * g);
    }
}
