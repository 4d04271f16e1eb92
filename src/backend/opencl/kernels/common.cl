/* What all the kernels share. kernel/ref/ defines their results, and they keep its order of float
 * operations. Names in capitals that are not defined here come from options.c.
 *
 * A work group has ITEMS items. Where it works along rows it takes ROWS of them, PARTS items each.
 */
#pragma OPENCL FP_CONTRACT OFF

#define PARTS (ITEMS / ROWS)
#define GROUP_OF(n) __kernel __attribute__((reqd_work_group_size(n, 1, 1))) void
#define MEET() barrier(CLK_LOCAL_MEM_FENCE)
#define ITEM ((int)get_local_id(0))
#define ROW (ITEM / PARTS)
#define PART (ITEM % PARTS)
#define EACH(i, n) _Pragma("unroll") for (int i = 0; i < (n); i++)

/* The buffers that hold the pages (pages.c). OpenCL 1.2 has no arrays of buffers, so each is an
 * argument, and those that no page has reached are NULL. */
#define EACH_BANK(f)                                                                               \
    f(0) f(1) f(2) f(3) f(4) f(5) f(6) f(7) f(8) f(9) f(10) f(11) f(12) f(13) f(14) f(15)
#define DECLARE_BANK(i) __global uchar *bank##i,
#define NAME_BANK(i) bank##i,
#define CHOOSE_BANK(i) bank = (uint)page % BANKS == i ? bank##i : bank;
#define PAGE_ARGUMENTS EACH_BANK(DECLARE_BANK) long page_size
#define PAGES EACH_BANK(NAME_BANK) page_size

static __global uchar *find_page(PAGE_ARGUMENTS, int page) {
    __global uchar *bank = bank0;
    EACH_BANK(CHOOSE_BANK)
    return bank + (uint)page / BANKS * page_size;
}

/* A sum plus four products of bytes: unsigned ones by signed ones; and signed by
 * signed. Without the extension it is written in the form that Intel's compiler turns into dp4a. */
#if HAS_DOT_PRODUCT && defined(__opencl_c_integer_dot_product_input_4x8bit_packed)
#define mixed_dot(sum, a, b) ((sum) + dot_4x8packed_us_int(a, b))
#define signed_dot(sum, a, b) ((sum) + dot_4x8packed_ss_int(a, b))
#else
#define DEFINE_DOT(name, type)                                                                     \
    static int name(int sum, uint a, uint b) {                                                     \
        const type x = as_##type(a);                                                               \
        const char4 y = as_char4(b);                                                               \
        return sum + x.s0 * y.s0 + x.s1 * y.s1 + x.s2 * y.s2 + x.s3 * y.s3;                        \
    }
DEFINE_DOT(mixed_dot, uchar4)
DEFINE_DOT(signed_dot, char4)
#endif

/* Bytes that are stored plus 128. */
static uint without_offset(uint bytes) {
    return bytes ^ 0x80808080U;
}

static float larger(float a, float b) {
    return a > b ? a : b;
}

static int rounded(float x) {
    return as_int(x + ROUNDER) - as_int(ROUNDER);
}

/* Four values times a factor, as signed bytes. */
static uint round_four(__local const float *x, float factor) {
    uint word = 0;
    EACH (i, 4) word |= (uint)(rounded(x[i] * factor) & 255) << 8 * i;
    return word;
}

static float exp2_by(float x, bool is_fine) {
    x = larger(x, EXP2_FLOOR);
    const float shifted = x + ROUNDER, f = x - (shifted - ROUNDER);
    const float p = is_fine ? EXP2_FINE(f) : EXP2_WEIGHT(f);
    return as_float(as_uint(p) + (as_uint(shifted) << 23));
}

/* 1 + 2^-z, which a sigmoid divides by. */
static float sigmoid_divisor(float z) {
    return 1 + exp2_by(-larger(z, EXP2_FLOOR), true);
}

static float sigmoid(float x) {
    return 1 / sigmoid_divisor(x * LOG2_E);
}

static float silu(float x) {
    return x / sigmoid_divisor(x * LOG2_E);
}

/* One lane's part of the sum of n squares. */
static float sum_squares(__global const float *x, int lane, int n) {
    float sum = 0;
    for (int i = lane; i < n; i += LANES) sum = fma(x[i], x[i], sum);
    return sum;
}

static float fold_lanes(__local const float *lanes) {
    const float8 eight = vload8(0, lanes) + vload8(1, lanes);
    const float4 four = eight.lo + eight.hi;
    const float2 two = four.lo + four.hi;
    return two.s0 + two.s1;
}

static float norm_scale(__local const float *squares, int size, float epsilon) {
    return 1 / sqrt(fold_lanes(squares) / (float)size + epsilon);
}

/* Where a row has several norms, LANES items take one group of its values. Each reads and writes
 * only the values of its own lane. */
#define NORM_GROUP ((int)get_global_id(0) / LANES)
#define EACH_OF_LANE(i, n) for (int i = ITEM % LANES; i < (n); i += LANES)

/* The scale that divides the sum of n squares by `size`. All items must call. */
static float group_scale(__global const float *x, int n, int size, float epsilon,
                         __local float *squares) {
    squares[ITEM] = sum_squares(x, ITEM % LANES, n);
    MEET();
    return norm_scale(squares + ITEM / LANES * LANES, size, epsilon);
}

static float largest_of(__local const float *x, int n, float least) {
    for (int i = 0; i < n; i++) least = larger(x[i], least);
    return least;
}

static void rotate_eight(__local float *x, int apart) {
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
static void rotate_blocks(__local float *x, int n_blocks) {
    MEET();
    for (int block = ROW; block < n_blocks; block += ROWS)
        rotate_eight(x + 64 * block + 8 * PART, 1);
    MEET();
    for (int block = ROW; block < n_blocks; block += ROWS) rotate_eight(x + 64 * block + PART, 8);
    MEET();
}

/* Each item's largest magnitude among its part of a row of n. With `pairs`, the sums of neighbours
 * count too. Returns the row's. All items must call, and meet before the next call. */
static float row_peak(__local const float *row, int n, bool pairs, __local float *peaks) {
    float peak = LEAST_PEAK;
    for (int i = 2 * PART; i < n; i += 2 * PARTS) {
        peak = larger(fabs(row[i + 1]), larger(fabs(row[i]), peak));
        if (pairs) peak = larger(fabs(row[i] + row[i + 1]), peak);
    }
    peaks[ITEM] = peak;
    MEET();
    return largest_of(peaks + ROW * PARTS, PARTS, LEAST_PEAK);
}
