/* The indexer of sparse attention, which backend/indexer.h defines. */

/* As in indexer.c. */
typedef struct {
    long keys; /* where the layer's begin in a page */
    int n_heads, head_size, padded_size, n_turned, block_size, n_chosen;
    int n_pairs, in_stride, angles_stride;
    float norm_epsilon;
} index_shape;

typedef struct {
    int index, spans; /* its token's, and the first of its item's */
} index_row;

#define INDEX_HEAD_ARGUMENTS                                                                       \
    index_shape s, __global const float *in, __global const float *gain,                           \
        __global const float *angles

/* x gets one head of the work group's row times `factor`, after its norm and RoPE. If `back` is not
 * NULL, it is turned back by those angles too. All items must call. */
static void read_index_head(INDEX_HEAD_ARGUMENTS, __global const float *back, float factor,
                            __local float *x, __local float *squares) {
    in += get_group_id(1) * s.in_stride + get_group_id(0) * s.head_size;
    angles += get_group_id(1) * s.angles_stride;
    for (int i = ITEM; i < s.padded_size; i += ITEMS) x[i] = i < s.head_size ? in[i] * factor : 0;
    MEET();
    if (ITEM < LANES) {
        float sum = 0;
        EACH_OF_LANE (i, s.padded_size) sum = fma(x[i], x[i], sum);
        squares[ITEM] = sum;
    }
    MEET();
    const float scale = norm_scale(squares, s.head_size, s.norm_epsilon);
    for (int i = ITEM; i < s.padded_size; i += ITEMS) x[i] = x[i] * scale * gain[i];
    MEET();
    for (int i = ITEM; i < s.n_turned; i += ITEMS) {
        float2 pair = turn((float2)(x[i], x[s.n_turned + i]), angles, s.n_pairs, i, 1);
        if (back) pair = turn(pair, back, s.n_pairs, i, -1);
        x[i] = pair.s0;
        x[s.n_turned + i] = pair.s1;
    }
    MEET();
}

/* The first value of the key of one of a page's blocks. The others follow STRIP apart. */
static __global half *find_key(PAGE_ARGUMENTS, index_shape s, int page, int block) {
    return (__global half *)(find_page(PAGES, page) + s.keys) +
           (block / STRIP * s.padded_size * STRIP + block % STRIP);
}

/* A work group takes one row, and writes only if that ends a block. */
GROUP_OF(ITEMS)
store_index(INDEX_HEAD_ARGUMENTS, __global const float *shifts, PAGE_ARGUMENTS,
            __global const kv_slot *slots) {
    __local float x[MAX_HEAD], squares[LANES];
    const kv_slot at = slots[get_group_id(1)];
    __global const float *back = shifts ? shifts + (s.block_size - 1) * s.angles_stride : shifts;
    read_index_head(s, in, gain, angles, back, 1 / (float)s.block_size, x, squares);
    __global half *key = find_key(PAGES, s, at.page, at.slot / s.block_size);
    const int n = (at.slot + 1) % s.block_size == 0 ? s.padded_size : 0;
    for (int i = ITEM; i < n; i += ITEMS) vstore_half_rte(x[i], i * STRIP, key);
}

/* A work group takes one head of one row. */
GROUP_OF(ITEMS) prepare_index_queries(INDEX_HEAD_ARGUMENTS, __global float *queries) {
    __local float x[MAX_HEAD], squares[LANES];
    read_index_head(s, in, gain, angles, 0, 1, x, squares);
    queries += (get_group_id(1) * s.n_heads + get_group_id(0)) * s.padded_size;
    for (int i = ITEM; i < s.padded_size; i += ITEMS) queries[i] = x[i];
}

/* A token that is not sparse has none to choose from. */
static int count_blocks(index_shape s, index_row row) {
    return is_sparse(row.index, s.block_size, s.n_chosen) ? (row.index + 1) / s.block_size : 0;
}

/* An item takes one block for one row. No score is negative, so their bits are in the same order as
 * they are. */
GROUP_OF(ITEMS)
score_blocks(index_shape s, __global const index_row *rows, int first_row, PAGE_ARGUMENTS,
             __global const span *spans, __global const float *queries, __global int *scores,
             int scores_stride) {
    const size_t at = first_row + get_group_id(1);
    const int block = get_global_id(0), in_page = TILE / s.block_size;
    if (block >= count_blocks(s, rows[at])) return;
    __global const half *key =
        find_key(PAGES, s, spans[rows[at].spans + block / in_page].page, block % in_page);
    queries += at * s.n_heads * s.padded_size;
    float score = 0;
    for (int head = 0; head < s.n_heads; head++, queries += s.padded_size) {
        float sum = 0;
        for (int i = 0; i < s.padded_size; i++)
            sum = fma(vload_half(i * STRIP, key), queries[i], sum);
        score += larger(sum, 0);
    }
    scores[get_group_id(1) * scores_stride + block] = as_int(score);
}

/* Counts the scores above `least`, of which each item has [begin, end). Returns how many the items
 * before this one have, and how many all have. All items must call. */
static int2 count_above(__global const int *scores, int begin, int end, int least,
                        __local int *counts) {
    int count = 0;
    for (int i = begin; i < end; i++) count += scores[i] > least;
    MEET();
    counts[ITEM] = count;
    MEET();
    int2 sums = 0;
    for (int item = 0; item < ITEMS; item++) sums += (int2)(item < ITEM, 1) * counts[item];
    return sums;
}

/* A work group takes one row. It finds the lowest score that is chosen bit by bit, and then lists
 * the blocks above that, and the earliest of those that equal it. */
GROUP_OF(ITEMS)
choose_blocks(index_shape s, __global const index_row *rows, int first_row,
              __global const int *scores, int scores_stride, __global int *out, int out_stride) {
    __local int counts[ITEMS];
    const size_t at = first_row + get_group_id(1);
    const int n_blocks = count_blocks(s, rows[at]), share = (n_blocks + ITEMS - 1) / ITEMS;
    const int begin = min(ITEM * share, n_blocks), end = min(begin + share, n_blocks);
    scores += get_group_id(1) * scores_stride;
    int lowest = 0, bit = 1 << 30;
    do {
        const int2 reaching = count_above(scores, begin, end, (lowest | bit) - 1, counts);
        lowest |= reaching.s1 >= s.n_chosen ? bit : 0;
    } while (bit >>= 1);
    const int2 above = count_above(scores, begin, end, lowest, counts);
    const int equal_before = count_above(scores, begin, end, lowest - 1, counts).s0 - above.s0;
    int ties_left = s.n_chosen - above.s1;
    out += at * out_stride + above.s0 + min(equal_before, ties_left);
    ties_left -= equal_before;
    for (int i = begin; i < end; i++) {
        if (scores[i] > lowest || (scores[i] == lowest && ties_left-- > 0)) *out++ = i;
    }
}
