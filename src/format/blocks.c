/* Each comment gives a block's fields, with their sizes in bytes. `d` and `m` are f16. */
#include "format/blocks.h"

#include <math.h>
#include <string.h>

#include "base/half.h"
#include "format/codebooks.h"

static float half_at(const uint8_t *bytes) {
    return rp_f16_to_float((uint16_t)(bytes[0] | bytes[1] << 8));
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

static const int8_t IQ4_LEVELS[16] = {-127, -104, -83, -65, -49, -35, -22, -10,
                                      1,    13,   25,  38,  53,  69,  89,  113};

/* 16 bytes of indices into 16 unevenly spaced levels. */
static void read_levels(const uint8_t *restrict bytes, const int8_t *levels,
                        int8_t *restrict codes) {
    for (int i = 0; i < 16; i++) {
        codes[i] = levels[bytes[i] & 15];
        codes[16 + i] = levels[bytes[i] >> 4];
    }
}

/* [d][indices 16] */
void rp_unpack_iq4_nl(const uint8_t *restrict block, rp_unpacked *restrict out) {
    scale_group(out, 0, half_at(block), 0);
    read_levels(block + 2, IQ4_LEVELS, out->codes);
}

/* [d][scales' top bits 2][scales' nibbles 4][indices 128] */
void rp_unpack_iq4_xs(const uint8_t *restrict block, rp_unpacked *restrict out) {
    const float d = half_at(block);
    for (int g = 0; g < 8; g++) {
        const int low = block[4 + g / 2] >> g % 2 * 4 & 15, top = block[2 + g / 4] >> g % 4 * 2 & 3;
        scale_group(out, g, d * (float)((low | top << 4) - 32), 0);
        read_levels(block + 8 + 16 * g, IQ4_LEVELS, out->codes + 32 * g);
    }
}

/* [exponent 1][indices 16]. The levels are those of a 4-bit float, doubled to make them whole. */
void rp_unpack_mxfp4(const uint8_t *restrict block, rp_unpacked *restrict out) {
    static const int8_t levels[16] = {0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12};
    scale_group(out, 0, ldexpf(1, block[0] - 128), 0);
    read_levels(block + 1, levels, out->codes);
}

/* Four weights, from a codebook's entry and a bit for each that is negative. */
static void read_entry(unsigned entry, unsigned signs, const int8_t *levels,
                       int8_t *restrict codes) {
    for (int i = 0; i < 4; i++) {
        const int8_t level = levels[entry >> 3 * i & 7];
        codes[i] = (int8_t)(signs >> i & 1 ? -level : level);
    }
}

/* [d][indices 64][a word for each group 32]. A word has 7 signs for each 8 weights, and then the
 * scale. The eighth sign makes the number of negative weights even. */
void rp_unpack_iq3_xxs(const uint8_t *restrict block, rp_unpacked *restrict out) {
    static const int8_t levels[8] = {4, 12, 20, 28, 36, 44, 52, 62};
    for (int g = 0; g < 8; g++) {
        uint32_t word;
        memcpy(&word, block + 66 + 4 * g, sizeof word);
        scale_group(out, g, half_at(block) * (float)(2 * (word >> 28) + 1) / 4, 0);
        for (int i = 0; i < 8; i++) {
            const unsigned seven = word >> i / 2 * 7 & 127;
            const unsigned signs = seven | (unsigned)__builtin_parity(seven) << 7;
            read_entry(rp_iq3_xxs_codebook[block[2 + 8 * g + i]], signs >> i % 2 * 4, levels,
                       out->codes + 32 * g + 4 * i);
        }
    }
}

/* [d][indices 64][their ninth bits 8][signs 32][scales' nibbles 4] */
void rp_unpack_iq3_s(const uint8_t *restrict block, rp_unpacked *restrict out) {
    static const int8_t levels[8] = {1, 3, 5, 7, 9, 11, 13, 15};
    for (int g = 0; g < 8; g++) {
        const int scale = block[106 + g / 2] >> g % 2 * 4 & 15;
        scale_group(out, g, half_at(block) * (float)(2 * scale + 1), 0);
    }
    for (int i = 0; i < 64; i++) {
        const int index = block[2 + i] | (block[66 + i / 8] >> i % 8 & 1) << 8;
        read_entry(rp_iq3_s_codebook[index], block[74 + i / 2] >> i % 2 * 4, levels,
                   out->codes + 4 * i);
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
