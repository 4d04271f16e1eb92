/* Queries and keys with their norm and RoPE, and keys and values into their tiles (kernel/tile.h).
 * SIZE is a head's size with its padding. */

/* As in attend.c. */
typedef struct {
    int group, head_size, window, sees_ahead, has_rope, norms_values;
    int key_column, value_column, gate_column, gate_size;
    int heads_stride, angles_stride, out_stride;
    int n_chosen, block_size, choices_stride;
    float norm_epsilon;
} head_shape;

#define KV_HEAD ((int)get_group_id(1))
#define SHIFT_DIGITS (1 << SHIFT_DIGIT_BITS)

/* This head's tile lies in one of a block's pages, as in rp_block_page. */
#define TILE_OFFSET (layer_offset + KV_HEAD * TILE_SIZE)
#define TILE_PART ((int)(TILE_OFFSET / page_size))
#define BLOCK_PAGE(page, part)                                                                     \
    ((part) == 0 ? (page) : window_table[(size_t)(page)*window_pages + (part)-1])
#define FIND_TILE(page) (find_page(PAGES, page) + TILE_OFFSET % page_size)

/* Copies and pads a head. Returns the scale of its RMS norm, which means nothing unless it is
 * wanted. All items must call. */
static float read_head(head_shape h, __global const float *head, bool wants_scale,
                       __local float *own, __local float *squares) {
    MEET();
    for (int i = PART; i < SIZE; i += PARTS) own[i] = i < h.head_size ? head[i] : 0;
    MEET();
    for (int lane = PART; lane < LANES; lane += PARTS) {
        float sum = 0;
        for (int i = lane; wants_scale && i < SIZE; i += LANES) sum = fma(own[i], own[i], sum);
        squares[ROW * LANES + lane] = sum;
    }
    MEET();
    return norm_scale(squares + ROW * LANES, h.head_size, h.norm_epsilon);
}

/* Each row's items name their own head, angles and shift. x gets the heads after the norm, RoPE,
 * the factor and the rotation. All items must call. */
static void read_turned(head_shape h, __global const float *head, __global const float *gain,
                        __global const float *angles, __global const float *shifts, long shift,
                        float factor, __local float *x, __local float *squares) {
    __local float *own = x + ROW * SIZE;
    const float scale = read_head(h, head, gain != 0, own, squares);
    const int n_pairs = h.head_size / 2;
    for (int i = PART; i < n_pairs; i += PARTS) {
        float2 pair = (float2)(own[i], own[n_pairs + i]);
        if (gain) pair = pair * scale * (float2)(gain[i], gain[n_pairs + i]);
        if (h.has_rope) pair = turn(pair, angles, n_pairs, i, 1);
        ulong rest = h.has_rope ? abs(shift) : 0;
        for (int first = 0; rest != 0; first += SHIFT_DIGITS, rest /= SHIFT_DIGITS) {
            const int digit = rest % SHIFT_DIGITS;
            if (digit)
                pair = turn(pair, shifts + (first + digit) * h.angles_stride, n_pairs, i,
                            shift < 0 ? 1 : -1);
        }
        own[i] = pair.s0 * factor;
        own[n_pairs + i] = pair.s1 * factor;
    }
    rotate_blocks(x, ROWS * SIZE / 64);
}

/* Both kernels take ROWS rows of one head. Those past the last repeat it, and write nothing. */
#define READ_KEY()                                                                                 \
    __local float x[ROWS * SIZE], squares[ROWS * LANES];                                           \
    __local float *own = x + ROW * SIZE;                                                           \
    const int wanted = get_group_id(0) * ROWS + ROW, row = min(wanted, n_rows - 1);                \
    const kv_slot at = slots[row];                                                                 \
    __global uchar *tile = FIND_TILE(BLOCK_PAGE(at.page, TILE_PART));                              \
    __global half *anchor = (__global half *)(tile + TILE_ANCHOR);                                 \
    heads += (size_t)row * h.heads_stride + KV_HEAD * h.head_size;                                 \
    read_turned(h, heads + h.key_column, gain, angles + row * h.angles_stride, shifts, at.shift,   \
                1, x, squares)

#define HEAD_ARGUMENTS                                                                             \
    head_shape h, __global const float *heads, __global const float *gain,                         \
        __global const float *angles, __global const float *shifts, PAGE_ARGUMENTS,                \
        long layer_offset, __global const int *window_table, int window_pages

GROUP_OF(ITEMS)
store_anchors(HEAD_ARGUMENTS, __global const kv_slot *slots, int n_rows) {
    READ_KEY();
    for (int d = PART; d < SIZE && at.slot == 0 && wanted == row; d += PARTS)
        vstore_half_rte(-larger(-larger(own[d], -65504.0F), -65504.0F), d, anchor);
}

GROUP_OF(ITEMS)
store_slots(HEAD_ARGUMENTS, __global const kv_slot *slots, int n_rows) {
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

    const float scale = read_head(h, heads + h.value_column, h.norms_values, own, squares);
    for (int d = PART; d < h.head_size && h.norms_values; d += PARTS) own[d] *= scale;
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
