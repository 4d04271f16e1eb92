/* Queries and keys with their norm and RoPE, and keys and values into their tiles (kernel/tile.h).
 * SIZE is HEAD_SIZE with its padding. */

typedef struct {
    int page, slot;
    long shift;
} place;

#define HALF (HEAD_SIZE / 2)
#define SHIFT_DIGITS (1 << SHIFT_DIGIT_BITS)

static size_t tile_offset(int page, int head) {
    return ((size_t)page * N_KV_HEADS + head) * TILE_SIZE;
}

static void copy_head(__global const float *head, __local float *out) {
    for (int i = PART; i < SIZE; i += PARTS) out[i] = i < HEAD_SIZE ? head[i] : 0;
}

static float2 turn(float2 x, __global const float *angles, int pair, float sign) {
    const float cosine = angles[pair], sine = sign * angles[HALF + pair];
    return (float2)(x.s0 * cosine - x.s1 * sine, x.s1 * cosine + x.s0 * sine);
}

/* Each row's items name their own head, angles and shift. x gets the heads after the norm, RoPE,
 * the factor and the rotation. All items must call. */
static void read_turned(__global const float *head, __global const float *gain,
                        __global const float *angles, __global const float *shifts, long shift,
                        float factor, __local float *x, __local float *squares) {
    __local float *own = x + ROW * SIZE;
    MEET();
    copy_head(head, own);
    MEET();
    for (int lane = PART; lane < LANES; lane += PARTS) {
        float sum = 0;
        for (int i = lane; gain && i < SIZE; i += LANES) sum = fma(own[i], own[i], sum);
        squares[ROW * LANES + lane] = sum;
    }
    MEET();
    const float scale = norm_scale(squares + ROW * LANES, HEAD_SIZE);
    for (int i = PART; i < HALF; i += PARTS) {
        float2 pair = (float2)(own[i], own[HALF + i]);
        if (gain) pair = pair * scale * (float2)(gain[i], gain[HALF + i]);
        pair = turn(pair, angles, i, 1);
        ulong rest = abs(shift);
        for (int first = 0; rest != 0; first += SHIFT_DIGITS, rest /= SHIFT_DIGITS) {
            const int digit = rest % SHIFT_DIGITS;
            if (digit)
                pair = turn(pair, shifts + (first + digit) * ANGLES_STRIDE, i, shift < 0 ? 1 : -1);
        }
        own[i] = pair.s0 * factor;
        own[HALF + i] = pair.s1 * factor;
    }
    rotate_blocks(x, ROWS * SIZE / 64);
}

/* Both kernels take ROWS rows of one head. Those past the last repeat it, and write nothing. */
#define READ_KEY()                                                                                 \
    __local float x[ROWS * SIZE], squares[ROWS * LANES];                                           \
    __local float *own = x + ROW * SIZE;                                                           \
    const int wanted = get_group_id(0) * ROWS + ROW, row = min(wanted, n_rows - 1);                \
    const place at = places[row];                                                                  \
    __global uchar *tile = pages + tile_offset(at.page, get_group_id(1));                          \
    __global half *anchor = (__global half *)(tile + TILE_ANCHOR);                                 \
    heads += (size_t)row * HEADS_STRIDE + (N_HEADS + get_group_id(1)) * HEAD_SIZE;                 \
    read_turned(heads, gain, angles + row * ANGLES_STRIDE, shifts, at.shift, 1, x, squares)

GROUP_OF(ITEMS)
store_anchors(__global const float *heads, __global const float *gain, __global const float *angles,
              __global const float *shifts, __global uchar *pages, __global const place *places,
              int n_rows) {
    READ_KEY();
    for (int d = PART; d < SIZE && at.slot == 0 && wanted == row; d += PARTS)
        vstore_half_rte(-larger(-larger(own[d], -65504.0F), -65504.0F), d, anchor);
}

GROUP_OF(ITEMS)
store_slots(__global const float *heads, __global const float *gain, __global const float *angles,
            __global const float *shifts, __global uchar *pages, __global const place *places,
            int n_rows) {
    __local float peaks[ITEMS];
    READ_KEY();
    __global float *scales = (__global float *)(tile + TILE_SCALES) + at.slot;
    for (int d = PART; d < SIZE; d += PARTS) own[d] -= vload_half(d, anchor);
    MEET();
    const float peak = row_peak(own, SIZE, false, peaks);
    __global uint *keys =
        (__global uint *)(tile + at.slot / STRIP * STRIP * SIZE) + at.slot % STRIP;
    for (int q = PART; q < SIZE / 4 && wanted == row; q += PARTS)
        keys[q * STRIP] = without_offset(round_four(own + 4 * q, 127 / peak));
    MEET();

    copy_head(heads + N_KV_HEADS * HEAD_SIZE, own);
    rotate_blocks(x, ROWS * SIZE / 64);
    const float least = row_peak(own, SIZE, false, peaks) / 127;
    const float log_scale = (float)(as_int(least) - 0x3F800000) * 0x1p-23F + LOG_MARGIN;
    const float inverse = exp2_by(-log_scale, true);
    __global uchar *values = tile + TILE_VALUES + at.slot / 4 * 4 * STRIP + at.slot % 4;
    for (int d = PART; d < SIZE && wanted == row; d += PARTS)
        values[d / STRIP * STRIP * TILE + 4 * (d % STRIP)] = (uchar)rounded(own[d] * inverse);
    if (PART == 0 && wanted == row) {
        scales[0] = peak / 127;
        scales[TILE] = log_scale;
        scales[2 * TILE] = inverse;
    }
}
