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
 * n. Each group gets its scale, and for int4 that times the sum of its codes. */
GROUP_OF(ITEMS)
quantize(ROW_ARGUMENTS, int n, int group, __global uint *codes, __global float2 *scales) {
    __local float x[ROWS * MAX_GROUP], squares[LANES], peaks[ITEMS];
    __local int sums[ITEMS];
    const int row = get_group_id(1), begin = get_group_id(0) * ROWS * group;
    const bool is_int8 = group != INT4_GROUP;
    input += (size_t)(first_row + row) * stride;
    const float scale = row_scale(input, gain ? width : 0, epsilon, squares);
    for (int i = ITEM; i < ROWS * group; i += ITEMS) {
        const int at = begin + i;
        x[i] = at >= width ? 0 : gain ? input[at] * scale * gain[at] : input[at];
    }
    rotate_blocks(x, is_int8 ? ROWS * group / 64 : 0);

    const int start = begin + ROW * group;
    const float top = row_peak(x + ROW * group, group, is_int8, peaks);
    int sum = 0;
    for (int i = 4 * PART; i < group && start < n; i += 4 * PARTS) {
        const uint word = round_four(x + ROW * group + i, 127 / top);
        codes[((size_t)row * n + start + i) / 4] = word;
        sum = mixed_dot(sum, 0x01010101U, word);
    }
    sums[ITEM] = sum;
    MEET();
    if (PART == 0 && start < n) {
        for (int i = 1; i < PARTS; i++) sum += sums[ITEM + i];
        scales[((size_t)row * n + start) / group] = (float2)(top / 127, (float)sum * (top / 127));
    }
}

GROUP_OF(ITEMS)
gate(__global const float *input, int n, int is_gelu, __global float *out, int first_row,
     int stride) {
    const int i = get_global_id(0);
    const size_t row = get_group_id(1);
    if (i >= n) return;
    __global const float *pair = input + row * 2 * n + i / GATE_RUN * 2 * GATE_RUN + i % GATE_RUN;
    const float x = pair[0], slope = is_gelu ? fma(x * x, GELU_CUBIC, GELU_LINEAR) : LOG2_E;
    out[(first_row + row) * stride + i] = x / sigmoid_divisor(x * slope) * pair[GATE_RUN];
}

GROUP_OF(ITEMS)
add_normalized(__global const float *input, int input_stride, __global const float *gain, int width,
               float epsilon, __global float *out, int first_row, int stride) {
    __local float squares[LANES];
    input += get_group_id(1) * input_stride;
    out += (first_row + get_group_id(1)) * stride;
    const float scale = row_scale(input, width, epsilon, squares);
    for (int i = ITEM; i < width; i += ITEMS) out[i] += input[i] * scale * gain[i];
}
