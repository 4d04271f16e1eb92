/* What all the kernels share. kernel/ref/ defines their results, and they keep its order of float
 * operations. Names in capitals that are not defined here come from options.c.
 *
 * A work group has ITEMS items. Where it works along rows it takes ROWS of them, PARTS items each. */
#pragma OPENCL FP_CONTRACT OFF

#define PARTS (ITEMS / ROWS)
#define GROUP_OF(n) __kernel __attribute__((reqd_work_group_size(n, 1, 1))) void
#define MEET() barrier(CLK_LOCAL_MEM_FENCE)
#define ITEM ((int)get_local_id(0))
#define ROW (ITEM / PARTS)
#define PART (ITEM % PARTS)
#define EACH(i, n) _Pragma("unroll") for (int i = 0; i < (n); i++)

/* Four products of bytes: unsigned ones, or nibbles, by signed ones; and signed by signed. */
#if HAS_DOT_PRODUCT && defined(__opencl_c_integer_dot_product_input_4x8bit_packed)
#define mixed_dot dot_4x8packed_us_int
#define signed_dot dot_4x8packed_ss_int
#else
int sum_of(int4 x) {
    return x.s0 + x.s1 + x.s2 + x.s3;
}

int mixed_dot(uint a, uint b) {
    return sum_of(convert_int4(as_uchar4(a)) * convert_int4(as_char4(b)));
}

int signed_dot(uint a, uint b) {
    return sum_of(convert_int4(as_char4(a)) * convert_int4(as_char4(b)));
}
#endif

/* Bytes that are stored plus 128. */
uint without_offset(uint bytes) {
    return bytes ^ 0x80808080U;
}

float larger(float a, float b) {
    return a > b ? a : b;
}

int rounded(float x) {
    return as_int(x + ROUNDER) - as_int(ROUNDER);
}

/* Four values times a factor, as signed bytes. */
uint round_four(__local const float *x, float factor) {
    uint word = 0;
    EACH (i, 4) word |= (uint)(rounded(x[i] * factor) & 255) << 8 * i;
    return word;
}

float exp2_by(float x, bool is_fine) {
    x = larger(x, EXP2_FLOOR);
    const float shifted = x + ROUNDER, f = x - (shifted - ROUNDER);
    const float p = is_fine ? EXP2_FINE(f) : EXP2_WEIGHT(f);
    return as_float(as_uint(p) + (as_uint(shifted) << 23));
}

float fold_lanes(__local const float *lanes) {
    const float8 eight = vload8(0, lanes) + vload8(1, lanes);
    const float4 four = eight.lo + eight.hi;
    const float2 two = four.lo + four.hi;
    return two.s0 + two.s1;
}

float norm_scale(__local const float *squares, int size) {
    return 1 / sqrt(fold_lanes(squares) / (float)size + NORM_EPSILON);
}

float largest_of(__local const float *x, int n, float least) {
    for (int i = 0; i < n; i++) least = larger(x[i], least);
    return least;
}

void rotate_eight(__local float *x, int apart) {
    float v[8];
    EACH (i, 8) v[i] = x[i * apart];
    EACH (step, 3) {
        EACH (i, 8) {
            if (i & 1 << step) continue;
            const float a = v[i], b = v[i + (1 << step)];
            v[i] = a + b;
            v[i + (1 << step)] = a - b;
        }
    }
    EACH (i, 8) x[i * apart] = v[i];
}

/* The Hadamard transform of each block of 64, as two rounds of eight. All items must call. */
void rotate_blocks(__local float *x, int n_blocks) {
    MEET();
    for (int block = ROW; block < n_blocks; block += ROWS) rotate_eight(x + 64 * block + 8 * PART, 1);
    MEET();
    for (int block = ROW; block < n_blocks; block += ROWS) rotate_eight(x + 64 * block + PART, 8);
    MEET();
}

/* Each item's largest magnitude among its part of a row of n. With `pairs`, the sums of neighbours
 * count too. Returns the row's. All items must call, and meet before the next call. */
float row_peak(__local const float *row, int n, bool pairs, __local float *peaks) {
    float peak = LEAST_PEAK;
    for (int i = 2 * PART; i < n; i += 2 * PARTS) {
        peak = larger(fabs(row[i + 1]), larger(fabs(row[i]), peak));
        if (pairs) peak = larger(fabs(row[i] + row[i + 1]), peak);
    }
    peaks[ITEM] = peak;
    MEET();
    return largest_of(peaks + ROW * PARTS, PARTS, LEAST_PEAK);
}

/* For program.c: the operations in which devices differ. */
GROUP_OF(ITEMS) probe(__global float4 *values) {
    const float4 x = values[get_global_id(0)];
    values[get_global_id(0)] =
        (float4)(x.s0 / x.s1, sqrt(x.s0), x.s0 * x.s1 - x.s2, fma(x.s0, x.s1, -x.s2) * x.s3);
}
