/* Widening weights of few bits to int8 codes, which kernel/coding.h defines. `words` points to a
 * column's first word in a block. `tables` has a coding's 16 levels, and then its codebook. */

/* As in linear.c: an rp_coding_info, and the layout of its blocks. */
typedef struct {
    int low_bits, high_bits, run, runs, zero, unit, has_levels;
    int n_indices, index_bits, sign_bits, scale_bits, chunk_bits;
    int length, runs_at, scales_at, size;
} coding;

#if KERNEL_SET == CODED_SET

static uint field_at(__global const uint *words, int at, int bits) {
    const int row = at / 32, shift = at % 32;
    uint field = words[row * STRIP] >> shift;
    if (shift + bits > 32) field |= words[(row + 1) * STRIP] << (32 - shift);
    return field & UINT_MAX >> (32 - bits);
}

static uint quad_in_plane(__global const uint *words, int first_row, int bits, int quad) {
    return words[(first_row + quad * bits / 8) * STRIP] >> quad * bits % 8 &
           0x01010101U * ((1U << bits) - 1);
}

static uint quad_from_planes(coding c, __global const uint *words, int chunk, int quad) {
    const int row = chunk * (c.low_bits + c.high_bits);
    const uint low = quad_in_plane(words, row, c.low_bits, quad);
    if (c.high_bits == 0) return low;
    return low | quad_in_plane(words, row + c.low_bits, c.high_bits, quad) << c.low_bits;
}

static uint quad_from_codebook(coding c, __global const uint *words, __global const uint *entries,
                               int chunk, int quad) {
    const int at = chunk * c.chunk_bits, index = quad * c.n_indices / 8, shift = quad % 2 * 4;
    const uint entry = entries[field_at(words, at + index * c.index_bits, c.index_bits)];
    uint signs = field_at(words, at + c.n_indices * c.index_bits, c.sign_bits);
    if (c.sign_bits < 28) signs *= c.sign_bits == 1 ? UINT_MAX : 0x11111111U;
    uint parity = signs ^ signs >> 16;
    parity ^= parity >> 8;
    if (c.sign_bits == 28) signs |= (parity ^ parity >> 4) << 28;
    return (c.n_indices == 8 ? entry : entry >> shift) & 0x0F0F0F0FU |
           signs << (3 - quad / 2) >> shift & 0x08080808U;
}

/* The a and b of the run that has this input of the block. */
static int2 read_run(coding c, __global const uint *words, int within, int input) {
    __global const char *bytes = (__global const char *)(words - within) + c.runs_at + within;
    const int run = c.run == CHUNK ? input / CHUNK : input / (CHUNK / 2);
    if (c.runs == RUNS_SCALED) return (int2)(bytes[run * STRIP] * c.unit, 0);
    if (c.runs == RUNS_SHIFTED)
        return (int2)(bytes[2 * run * STRIP] * c.unit, bytes[(2 * run + 1) * STRIP] * SHIFT_UNIT);
    if (c.runs == RUNS_NIBBLES) {
        const int both = (uchar)bytes[run * STRIP], n_runs = c.length / c.run;
        return (int2)((both & 15) * bytes[n_runs * STRIP] * c.unit,
                      (both >> 4) * bytes[(n_runs + 1) * STRIP] * NIBBLE_SHIFT_UNIT);
    }
    const int at = input / CHUNK * c.chunk_bits + c.n_indices * c.index_bits + c.sign_bits +
                   input % CHUNK / c.run * c.scale_bits;
    return (int2)((2 * (int)field_at(words, at, c.scale_bits) + 1) * c.unit, 0);
}

/* The signed codes of the four inputs from this one on. Two levels are widened in each product,
 * whose halves are kept positive so that neither borrows from the other. */
static uint widen_quad(coding c, __global const uint *words, __global const uint *tables, int2 run,
                       int input) {
    const int chunk = input / CHUNK, quad = input % CHUNK / 4;
    uint levels = c.n_indices > 0 ? quad_from_codebook(c, words, tables + 16, chunk, quad)
                                  : quad_from_planes(c, words, chunk, quad);
    if (c.runs == RUNS_NONE) return without_offset(levels);
    if (c.has_levels) {
        const uchar4 x = as_uchar4(levels);
        levels = tables[x.s0] | tables[x.s1] << 8 | tables[x.s2] << 16 | tables[x.s3] << 24;
    }
    const uint start = (uint)(c.zero * run.s0 + run.s1 + 128 + 0x8000) * 0x10001U;
    const uint even = start - (levels & 0x00FF00FFU) * (uint)run.s0;
    const uint odd = start - (levels >> 8 & 0x00FF00FFU) * (uint)run.s0;
    return without_offset(even >> 8 & 0x00FF00FFU | odd & 0xFF00FF00U);
}

#endif
