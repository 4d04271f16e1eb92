#include "kernel/encode.h"

#include <math.h>
#include <string.h>

#include "base/half.h"
#include "kernel/exp2.h"

enum { MOST_RUNS = RP_MAX_BLOCK_LENGTH / RP_SCALE_RUN, CHUNK_RUNS = RP_CHUNK / RP_SCALE_RUN };

/* Smaller scales are raised to this, so that their inverses are finite. */
#define LEAST_SCALE 0x1p-100F

void rp_unpacked_copy(const rp_unpacked *from, int from_chunk, rp_unpacked *to, int to_chunk) {
    memcpy(to->codes + to_chunk * RP_CHUNK, from->codes + from_chunk * RP_CHUNK, RP_CHUNK);
    memcpy(to->indices[to_chunk], from->indices[from_chunk], sizeof to->indices[0]);
    for (int i = 0; i < CHUNK_RUNS; i++) {
        to->steps[to_chunk * CHUNK_RUNS + i] = from->steps[from_chunk * CHUNK_RUNS + i];
        to->minimums[to_chunk * CHUNK_RUNS + i] = from->minimums[from_chunk * CHUNK_RUNS + i];
    }
}

/* Finding the whole numbers. Each way returns the block's scale. */

typedef struct {
    const rp_coding_info *info;
    int count;
    float steps[MOST_RUNS], minimums[MOST_RUNS];
    /* What is stored. After those of the runs come the block's A and M, if it has them. */
    int s[MOST_RUNS + 1], m[MOST_RUNS + 1];
} run_list;

static float to_bf16(float x, uint32_t rounding) {
    return rp_bits_float((rp_float_bits(x) + rounding) & 0xFFFF0000U);
}

/* The value of the largest magnitude, which is not zero. */
static float extreme(const float *x, int n) {
    float top = LEAST_SCALE;
    for (int i = 0; i < n; i++) top = fabsf(x[i]) > fabsf(top) ? x[i] : top;
    return top;
}

/* The largest magnitude that a weight of a run can have. */
static float reach(const rp_coding_info *info, float step, float minimum) {
    return rp_max(fabsf(minimum), fabsf(minimum + (float)rp_last_code(info) * step));
}

/* The largest step becomes -128, as in Q6_K, whose steps therefore stay exact. */
static float find_scaled(run_list *runs) {
    const float top = extreme(runs->steps, runs->count), factor = -128 / top;
    for (int r = 0; r < runs->count; r++) {
        const int s = rp_round(runs->steps[r] * factor);
        runs->s[r] = s < 127 ? s : 127;
    }
    return to_bf16(top * 2 / (float)runs->info->unit, 0x8000);
}

/* Rounding s and m moves a widened code by up to 0.75, so the extremes are kept that far inside. */
static float find_shifted(run_list *runs) {
    const rp_coding_info *info = runs->info;
    const float s_unit = (float)info->unit / 256, m_unit = RP_SHIFT_UNIT / 256.0F;
    float centres[MOST_RUNS], least = LEAST_SCALE;
    for (int r = 0; r < runs->count; r++) {
        const float step = runs->steps[r];
        centres[r] = runs->minimums[r] + (float)info->zero * step;
        const float stored = rp_max(fabsf(step) / s_unit, fabsf(centres[r]) / m_unit);
        least = rp_max(rp_max(stored, reach(info, step, runs->minimums[r])), least);
    }
    const float scale = to_bf16(least / 126.5F, 0xFFFF);
    const float s_factor = -1 / (scale * s_unit), m_factor = 1 / (scale * m_unit);
    for (int r = 0; r < runs->count; r++) {
        runs->s[r] = rp_round(runs->steps[r] * s_factor);
        runs->m[r] = rp_round(centres[r] * m_factor);
    }
    return scale;
}

/* Writes each x as a unit times k, or times 2k + 1, with k from 0 to `most`. Returns the unit.
 * Values from one block of a file are such multiples, and are found exactly. */
static float find_multiples(const float *x, int n, bool are_odd, int most, int *out) {
    const float top = extreme(x, n);
    float best_unit = 0, best_error = INFINITY;
    for (; most >= !are_odd && best_error > 0; most--) {
        const float unit = top / (float)(are_odd ? 2 * most + 1 : most);
        float error = 0;
        int found[MOST_RUNS];
        for (int i = 0; i < n; i++) {
            const float ratio = x[i] / unit;
            found[i] = rp_round(rp_max(are_odd ? (ratio - 1) / 2 : ratio, 0));
            error += fabsf(x[i] - unit * (float)(are_odd ? 2 * found[i] + 1 : found[i]));
        }
        if (error >= best_error) continue;
        best_unit = unit;
        best_error = error;
        memcpy(out, found, (size_t)n * sizeof *out);
    }
    return best_unit;
}

/* Rounding A and M moves a widened code by up to 1.2. */
static float find_nibbles(run_list *runs) {
    const int n = runs->count;
    const float step = find_multiples(runs->steps, n, false, 15, runs->s);
    const float minimum = find_multiples(runs->minimums, n, false, 15, runs->m);
    const float a = -step * 256 / (float)runs->info->unit, m = minimum * 256 / RP_NIBBLE_SHIFT_UNIT;
    float least = rp_max(fabsf(a), fabsf(m));
    for (int r = 0; r < n; r++) {
        least =
            rp_max(reach(runs->info, step * (float)runs->s[r], minimum * (float)runs->m[r]), least);
    }
    const float scale = to_bf16(least / 126, 0xFFFF);
    runs->s[n] = rp_round(a / scale);
    runs->m[n] = rp_round(m / scale);
    return scale;
}

static float find_odd(run_list *runs) {
    const int most = (1 << runs->info->codebook.scale_bits) - 1;
    const float step = find_multiples(runs->steps, runs->count, true, most, runs->s);
    return to_bf16(-step * 256 / (float)runs->info->unit, 0x8000);
}

/* Writing. `words` and `bytes` point to a column's value in the first row. */

static void write_runs(const run_list *runs, uint8_t *bytes) {
    const rp_run_form form = runs->info->runs;
    for (int r = 0; r < runs->count; r++, bytes += RP_STRIP) {
        *bytes = (uint8_t)(form == RP_RUNS_NIBBLES ? runs->s[r] | runs->m[r] << 4 : runs->s[r]);
        if (form != RP_RUNS_SHIFTED) continue;
        bytes += RP_STRIP;
        *bytes = (uint8_t)runs->m[r];
    }
    if (form != RP_RUNS_NIBBLES) return;
    bytes[0] = (uint8_t)runs->s[runs->count];
    bytes[RP_STRIP] = (uint8_t)runs->m[runs->count];
}

/* The plane of a chunk's codes that has `bits` of them, from bit `first` on. */
static inline void make_plane(const int8_t *codes, int first, int bits, uint32_t *plane) {
    for (int q = 0; q < 8; q++) {
        uint32_t quad;
        memcpy(&quad, codes + 4 * q, sizeof quad);
        plane[q * bits / 8] |= (quad >> first & 0x01010101U * ((1U << bits) - 1)) << q * bits % 8;
    }
}

/* The widths are constants here, so that the loops above are unrolled. */
static void make_planes(const rp_coding_info *info, const int8_t *codes, uint32_t *planes) {
    const int low = info->low_bits;
    if (low == 4) make_plane(codes, 0, 4, planes);
    if (low == 2) make_plane(codes, 0, 2, planes);
    if (info->high_bits == 2) make_plane(codes, low, 2, planes + low);
    if (info->high_bits == 1) make_plane(codes, low, 1, planes + low);
}

static void append_field(uint32_t *words, int *at, int bits, uint32_t value) {
    const uint64_t field = (value & ((1ULL << bits) - 1)) << *at % 32;
    words[*at / 32] |= (uint32_t)field;
    words[*at / 32 + 1] |= (uint32_t)(field >> 32);
    *at += bits;
}

static void make_fields(const run_list *runs, const rp_unpacked *weights, int chunk,
                        uint32_t *words) {
    const rp_codebook *book = &runs->info->codebook;
    const int n_runs = RP_CHUNK / runs->info->run;
    int at = chunk * rp_codebook_chunk_bits(runs->info);
    for (int i = 0; i < book->n_indices; i++)
        append_field(words, &at, book->index_bits, weights->indices[chunk][i]);
    uint32_t plane[4] = {0}, signs = 0;
    make_plane(weights->codes + chunk * RP_CHUNK, 0, 4, plane);
    for (int k = 0; k < 4; k++) signs |= (plane[k] & 0x88888888) >> (3 - k);
    append_field(words, &at, book->sign_bits, signs);
    for (int r = 0; r < n_runs; r++)
        append_field(words, &at, book->scale_bits, (uint32_t)runs->s[chunk * n_runs + r]);
}

bool rp_encode_block(rp_coding coding, int32_t length, const rp_unpacked *weights, int column,
                     uint8_t *block) {
    static float (*const finders[])(run_list *) = {[RP_RUNS_SCALED] = find_scaled,
                                                   [RP_RUNS_SHIFTED] = find_shifted,
                                                   [RP_RUNS_NIBBLES] = find_nibbles,
                                                   [RP_RUNS_ODD] = find_odd};
    const rp_coding_info *info = &rp_codings[coding];
    const rp_block_layout layout = rp_coded_layout(coding, length);
    run_list runs;
    runs.info = info;
    runs.count = length / info->run;
    for (int r = 0; r < runs.count; r++) {
        runs.steps[r] = weights->steps[r * info->run / RP_SCALE_RUN];
        runs.minimums[r] = weights->minimums[r * info->run / RP_SCALE_RUN];
        if (!(fabsf(runs.steps[r]) + fabsf(runs.minimums[r]) < 0x1p90F)) return false;
    }
    const uint16_t scale = (uint16_t)(rp_float_bits(finders[info->runs](&runs)) >> 16);
    memcpy(block + layout.scales + 2 * column, &scale, sizeof scale);

    uint32_t words[RP_MAX_BLOCK_LENGTH / 4] = {0};
    for (int chunk = 0; chunk < length / RP_CHUNK; chunk++) {
        if (info->runs == RP_RUNS_ODD) {
            make_fields(&runs, weights, chunk, words);
        } else {
            make_planes(info, weights->codes + chunk * RP_CHUNK,
                        words + chunk * (info->low_bits + info->high_bits));
        }
    }
    for (size_t row = 0; row < layout.runs / RP_WORD_ROW; row++)
        memcpy(block + row * RP_WORD_ROW + 4 * column, &words[row], sizeof *words);
    if (info->runs != RP_RUNS_ODD) write_runs(&runs, block + layout.runs + column);
    return true;
}
