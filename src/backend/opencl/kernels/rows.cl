/* What comes before and after a matrix product. */

/* The scale of the RMS norm of a row's first n values. All items must call. */
static float row_scale(__global const float *x, int n, float epsilon, __local float *squares) {
    if (ITEM < LANES) squares[ITEM] = sum_squares(x, ITEM, n);
    MEET();
    return norm_scale(squares, max(n, 1), epsilon);
}

/* Rows of `width` values, and the gain of their RMS norm, which may be NULL. */
#define ROW_ARGUMENTS                                                                              \
    __global const float *input, int stride, int first_row, __global const float *gain, int width, \
        float epsilon

/* Normalizes and quantizes ROWS groups of one row, whose `width` values are padded with zeros up to
 * n. Each group gets its scale. */
GROUP_OF(ITEMS)
quantize(ROW_ARGUMENTS, int n, int group, int rotates, __global uint *codes,
         __global float *scales) {
    __local float x[ROWS * MAX_GROUP], squares[LANES], peaks[ITEMS];
    const int row = get_group_id(1), begin = get_group_id(0) * ROWS * group;
    input += (size_t)(first_row + row) * stride;
    const float scale = row_scale(input, gain ? width : 0, epsilon, squares);
    for (int i = ITEM; i < ROWS * group; i += ITEMS) {
        const int at = begin + i;
        x[i] = at >= width ? 0 : gain ? input[at] * scale * gain[at] : input[at];
    }
    rotate_blocks(x, rotates ? ROWS * group / 64 : 0);

    const int start = begin + ROW * group;
    const float top = row_peak(x + ROW * group, group, true, peaks);
    for (int i = 4 * PART; i < group && start < n; i += 4 * PARTS)
        codes[((size_t)row * n + start + i) / 4] = round_four(x + ROW * group + i, 127 / top);
    if (PART == 0 && start < n) scales[((size_t)row * n + start) / group] = top / 127;
}

static float gelu(float x) {
    return x / sigmoid_divisor(x * fma(x * x, GELU_CUBIC, GELU_LINEAR));
}

static float gate_pair(int kind, float x, float up) {
    if (kind != GATE_CLAMPED) return (kind == GATE_GELU ? gelu(x) : silu(x)) * up;
    x = -larger(-x, -CLAMPED_LIMIT);
    up = larger(-larger(-up, -CLAMPED_LIMIT), -CLAMPED_LIMIT);
    return x / sigmoid_divisor(x * CLAMPED_POWER) * (up + 1);
}

GROUP_OF(ITEMS)
gate(__global const float *input, int n, int kind, __global float *out, int first_row, int stride) {
    const int i = get_global_id(0);
    const size_t row = get_group_id(1);
    if (i >= n) return;
    __global const float *pair = input + row * 2 * n + i / GATE_RUN * 2 * GATE_RUN + i % GATE_RUN;
    out[(first_row + row) * stride + i] = gate_pair(kind, pair[0], pair[GATE_RUN]);
}

/* Two buffers, each with the first of its rows and their stride. */
#define IN_AND_OUT                                                                                 \
    __global float *input, int input_row, int input_stride, __global float *out, int out_row,      \
        int out_stride

/* A work group adds the norm of one run of `size` values, and leaves zeros in its place. */
GROUP_OF(ITEMS)
add_normalized(IN_AND_OUT, __global const float *gain, int size, float epsilon) {
    __local float squares[LANES];
    input += (input_row + get_group_id(1)) * input_stride + get_group_id(0) * size;
    out += (out_row + get_group_id(1)) * out_stride + get_group_id(0) * size;
    const float scale = row_scale(input, size, epsilon, squares);
    barrier(CLK_GLOBAL_MEM_FENCE);
    for (int i = ITEM; i < size; i += ITEMS) {
        out[i] += gain ? input[i] * scale * gain[i] : input[i] * scale;
        input[i] = 0;
    }
}

/* The other actions of backend/rowwise.h. */
GROUP_OF(ITEMS) act_on_values(IN_AND_OUT, int action, int width, int column, float factor) {
    const int i = get_global_id(0);
    if (i >= width) return;
    input += (input_row + get_group_id(1)) * input_stride + column;
    out += (out_row + get_group_id(1)) * out_stride;
    const float x = out[i];
    out[i] = action == ROWWISE_GATE    ? gelu(x) * input[i]
             : action == ROWWISE_SCALE ? x * factor
                                       : sigmoid(x * (2 / factor)) * (2 * factor) - factor;
}

/* For program.c: the operations in which devices differ. */
GROUP_OF(ITEMS) probe(__global float8 *values) {
    __local ushort halves[ITEMS];
    const float8 x = values[get_global_id(0)];
    vstore_half_rte(x.s4, ITEM, (__local half *)halves);
    MEET();
    values[get_global_id(0)] =
        (float8)(x.s0 / x.s1, sqrt(x.s0), x.s0 * x.s1 - x.s2, fma(x.s0, x.s1, -x.s2) * x.s3,
                 vload_half(ITEM, (__local half *)halves), 1 / sqrt(x.s5), x.s1 / 127, 1 / x.s0);
}
