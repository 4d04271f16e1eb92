/* Attention. A work group takes up to ROWS query rows of one KV head through some spans, and reads
 * each tile once for all of them. An item stands for one slot while scores are made, and for one
 * dimension while values are added. */

#if HAS_SUBGROUPS && defined(cl_khr_subgroups)
#pragma OPENCL EXTENSION cl_khr_subgroups : enable
#endif

#define HAS_MASKS (KERNEL_SET == SPARSE_SET && h.n_chosen > 0)
#define BLOCKS (SIZE / ITEMS)
#define CHAINS (ROWS * LANES / ITEMS) /* partial sums of the weights that one item keeps */
#define CHAIN_ROW(k) ((ITEM + (k)*ITEMS) / LANES)

/* As in plan.h. */
typedef struct {
    int row, out_row, index, first, count, spans, begin, end, state, n_parts;
} task;

typedef struct {
    float queries[ROWS * SIZE], lanes[ROWS * LANES], scores[ROWS * TILE], maxima[ROWS * ITEMS];
    float query_scales[ROWS], tops[ROWS], levels[ROWS], shrinks[ROWS], factors[ROWS];
    uint codes[ROWS * SIZE / 4], weights[ROWS * TILE / 4];
    int starts[ROWS], limits[ROWS], part;
    __global uchar *banks[BANKS];
    ulong masks[ROWS]; /* in sparse attention, the slots of a tile that each row has chosen */
} workspace;

#define ATTENTION_ARGUMENTS                                                                        \
    HEAD_ARGUMENTS, __global const span *spans, __global const task *tasks, int first_task,        \
        int n_states, __global const int *choices, __global const int *n_ahead

/* The banks' addresses, at this head's tiles, are kept in the workspace, which spares registers. */
#define KEEP_BANKS(w)                                                                              \
    if (ITEM == 0) (w).part = TILE_PART;                                                           \
    if (ITEM < BANKS) (w).banks[ITEM] = FIND_TILE(ITEM)
#define KEPT_TILE(w, page) kept_tile(&(w), BLOCK_PAGE(page, (w).part), page_size)

static __global uchar *kept_tile(__local const workspace *w, uint page, long page_size) {
    return w->banks[page % BANKS] + page / BANKS * page_size;
}

/* Rows past the last see nothing. */
static void begin_task(head_shape h, task t, __global const int *n_ahead, __local workspace *w) {
    if (ITEM < ROWS) {
        const int token = (t.first + ITEM) / h.group,
                  end = ITEM < t.count ? t.index + token + 1 : 0;
        w->limits[ITEM] = h.sees_ahead && ITEM < t.count ? end + n_ahead[t.row + token] : end;
        w->starts[ITEM] = h.window > 0 ? max(end - h.window, 0) : 0;
        w->levels[ITEM] = NO_LEVEL;
    }
}

static void prepare_queries(head_shape h, task t, long shift, __global const float *heads,
                            __global const float *gain, __global const float *angles,
                            __global const float *shifts, __local workspace *w) {
    const int own = t.first + min(ROW, t.count - 1), row = t.row + own / h.group;
    heads += (size_t)row * h.heads_stride + (KV_HEAD * h.group + own % h.group) * h.head_size;
    angles += row * h.angles_stride;
    const float factor = angles[h.head_size] * LOG2_E * 0x1p-6F; /* as rp_query_factor */
    read_turned(h, heads, gain, angles, shifts, shift, factor, w->queries, w->lanes);
    const float top = row_peak(w->queries + ROW * SIZE, SIZE, true, w->maxima);
    for (int q = ROW * SIZE / 4 + PART; q < (ROW + 1) * SIZE / 4; q += PARTS)
        w->codes[q] = round_four(w->queries + 4 * q, 127 / top);
    if (PART == 0) w->query_scales[ROW] = top / 127;
    MEET();
}

/* The slots that one of a task's rows has chosen in the tile from index `begin` on, with those
 * after its last whole block. */
static ulong chosen_slots(head_shape h, task t, int r, __global const int *choices, int begin) {
    const int token = (t.first + r) / h.group, index = t.index + token;
    if (r >= t.count) return 0;
    if (!is_sparse(index, h.block_size, h.n_chosen)) return ULONG_MAX;
    const int tail = (index + 1) / h.block_size * h.block_size - begin;
    ulong slots = tail < TILE ? ULONG_MAX << max(tail, 0) : 0;
    choices += (size_t)(t.row + token) * h.choices_stride;
    int low = 0;
    for (int high = h.n_chosen; low < high;) {
        const int middle = (low + high) / 2;
        const bool is_before = choices[middle] * h.block_size < begin;
        low = is_before ? middle + 1 : low;
        high = is_before ? high : middle;
    }
    for (; low < h.n_chosen && choices[low] * h.block_size < begin + TILE; low++)
        slots |= ((1UL << h.block_size) - 1) << (choices[low] * h.block_size - begin);
    return slots;
}

/* For span i, which in sparse attention is tile i. All items must meet before they read them. */
static void find_masks(head_shape h, task t, __global const int *choices, int i,
                       __local workspace *w) {
    if (HAS_MASKS && ITEM < ROWS) w->masks[ITEM] = chosen_slots(h, t, ITEM, choices, i * TILE);
}

/* A tile of which no row has chosen anything is not read. */
static span empty_if_unchosen(head_shape h, span s, __local const workspace *w) {
    if (!HAS_MASKS) return s;
    ulong slots = 0;
    EACH (r, ROWS) slots |= w->masks[r];
    if (slots == 0) s.count = 0;
    return s;
}

/* A slot that a row does not see scores -infinity. */
static void find_scores(head_shape h, span s, __global const uchar *tile, __local workspace *w,
                        float scores[ROWS]) {
    __global const uint *keys =
        (__global const uint *)(tile + ITEM / STRIP * STRIP * SIZE) + ITEM % STRIP;
    __global const float *scales = (__global const float *)(tile + TILE_SCALES) + ITEM;
    const int index = s.index + ITEM - s.first;
    const bool is_used = ITEM >= s.first && ITEM < s.first + s.count;
    int dots[ROWS];
    EACH (r, ROWS) dots[r] = 0;
    for (int q = 0; q < SIZE / 4 && is_used; q++) {
        const uint word = without_offset(keys[q * STRIP]);
        EACH (r, ROWS) dots[r] = signed_dot(dots[r], word, w->codes[r * SIZE / 4 + q]);
    }
    EACH (r, ROWS) {
        const bool is_seen = is_used && index >= w->starts[r] && index < w->limits[r] &&
                             (!HAS_MASKS || (w->masks[r] >> ITEM & 1));
        scores[r] =
            is_seen ? fma((float)dots[r] * scales[0], w->query_scales[r], scales[TILE]) : -INFINITY;
    }
}

static void multiply_anchor(__global const uchar *tile, __local workspace *w) {
    __global const half *anchor = (__global const half *)(tile + TILE_ANCHOR);
    EACH (k, CHAINS) {
        float sum = 0;
        for (int d = ITEM % LANES; d < SIZE; d += LANES)
            sum = fma(w->queries[CHAIN_ROW(k) * SIZE + d], vload_half(d, anchor), sum);
        w->lanes[ITEM + k * ITEMS] = sum;
    }
}

/* Leaves some maxima for each row, and returns how many. */
static int find_maxima(const float scores[ROWS], __local workspace *w) {
#if HAS_SUBGROUPS
    EACH (r, ROWS) {
        const float top = sub_group_reduce_max(scores[r]);
        if (get_sub_group_local_id() == 0) w->maxima[r * ITEMS + get_sub_group_id()] = top;
    }
    return get_num_sub_groups();
#else
    EACH (r, ROWS) w->scores[r * TILE + ITEM] = scores[r];
    MEET();
    w->maxima[ROW * ITEMS + PART] = largest_of(w->scores + ITEM * ROWS, ROWS, -INFINITY);
    return PARTS;
#endif
}

/* A row that sees nothing of the tile keeps its state. */
static void raise_level(int r, int n_maxima, __local workspace *w) {
    const float top = largest_of(w->maxima + r * ITEMS, n_maxima, -INFINITY), old = w->levels[r];
    const float level = top - WEIGHT_BITS + fold_lanes(w->lanes + r * LANES);
    const bool sees = top > -INFINITY;
    const float raised = sees ? larger(ceil(level), old) : old;
    w->tops[r] = top;
    w->levels[r] = raised;
    w->shrinks[r] = exp2_by(old - raised, true);
    w->factors[r] = sees ? exp2_by(level - raised, true) : 0;
}

/* Leaves the tile's weights in the workspace, and adds them to the item's partial sums. All
 * items must call, and meet before the next call. */
static void weigh_tile(head_shape h, span s, __global const uchar *tile, __local workspace *w,
                       float sums[CHAINS]) {
    float scores[ROWS];
    find_scores(h, s, tile, w, scores);
    multiply_anchor(tile, w);
    const int n_maxima = find_maxima(scores, w);
    MEET();
    if (ITEM < ROWS) raise_level(ITEM, n_maxima, w);
    MEET();
    EACH (r, ROWS) {
        const float weight = scores[r] > -INFINITY ? exp2_by(scores[r] - w->tops[r], false) : 0;
        w->scores[r * TILE + ITEM] = weight;
        ((__local uchar *)w->weights)[r * TILE + ITEM] = (uchar)rounded(weight);
    }
    MEET();
    __global const float *inverses = (__global const float *)(tile + TILE_SCALES) + 2 * TILE;
    EACH (k, CHAINS) {
        const int r = CHAIN_ROW(k);
        float sum = 0;
        for (int j = ITEM % LANES; j < TILE; j += LANES) {
            const float weight = w->scores[r * TILE + j];
            if (weight != 0) sum = fma(weight, inverses[j], sum);
        }
        sums[k] = fma(sum, w->factors[r], sums[k] * w->shrinks[r]);
    }
}

/* Quads of slots that the span does not reach are never read. */
static void add_values(span s, __global const uchar *tile, __local const workspace *w,
                       float values[BLOCKS][ROWS]) {
    EACH (b, BLOCKS) {
        const int d = b * ITEMS + ITEM;
        __global const uint *words =
            (__global const uint *)(tile + TILE_VALUES + d / STRIP * STRIP * TILE) + d % STRIP;
        int dots[ROWS];
        EACH (r, ROWS) dots[r] = 0;
        for (int q = s.first / 4; 4 * q < s.first + s.count; q++) {
            const uint word = words[q * STRIP];
            EACH (r, ROWS) dots[r] = mixed_dot(dots[r], w->weights[r * TILE / 4 + q], word);
        }
        EACH (r, ROWS)
            values[b][r] = fma((float)dots[r], w->factors[r], values[b][r] * w->shrinks[r]);
    }
}

static float power_of_two(float exponent) {
    return as_float((uint)(127 + rounded(larger(exponent, EXP2_FLOOR))) << 23);
}

/* Adds a sum at one level to a total at another. The result is at the higher. */
static float merge(float total, float total_level, float sum, float level) {
    const float higher = larger(total_level, level);
    return total * power_of_two(total_level - higher) + sum * power_of_two(level - higher);
}

/* Merges a segment's state into the task's, which stays in global memory, and clears it. Each item
 * meets only its own sums there. */
static void end_segment(task t, bool is_first, float values[BLOCKS][ROWS], float sums[CHAINS],
                        __local workspace *w, __local float *levels, __global float *states) {
    EACH (r, ROWS) {
        EACH (b, BLOCKS) {
            __global float *total = states + r * STATE_SIZE + b * ITEMS + ITEM;
            if (r < t.count)
                *total = merge(is_first ? 0 : *total, levels[r], values[b][r], w->levels[r]);
            values[b][r] = 0;
        }
    }
    EACH (k, CHAINS) {
        const int r = CHAIN_ROW(k);
        __global float *total = states + r * STATE_SIZE + SIZE + ITEM % LANES;
        if (r < t.count) *total = merge(is_first ? 0 : *total, levels[r], sums[k], w->levels[r]);
        sums[k] = 0;
    }
    MEET();
    if (ITEM < ROWS) {
        levels[ITEM] = larger(levels[ITEM], w->levels[ITEM]);
        w->levels[ITEM] = NO_LEVEL;
        if (ITEM < t.count) states[ITEM * STATE_SIZE + SIZE + LANES] = levels[ITEM];
    }
    MEET();
}

/* The end of the spans that have the shift of span i, which one set of queries serves. The loops
 * below are nested so that no barrier stands in a branch, which PoCL would compile wrongly. */
static int end_of_shift(__global const span *spans, int i, int end) {
    const long shift = spans[i].shift;
    while (i < end && spans[i].shift == shift) i++;
    return i;
}

GROUP_OF(ITEMS) attend(ATTENTION_ARGUMENTS, __global float *states) {
    __local workspace w;
    __local float levels[ROWS];
    const task t = tasks[first_task + get_group_id(0)];
    float values[BLOCKS][ROWS], sums[CHAINS];
    EACH (b, BLOCKS)
        EACH (r, ROWS) values[b][r] = 0;
    EACH (k, CHAINS) sums[k] = 0;
    spans += t.spans;
    states += (get_group_id(1) * n_states + t.state) * STATE_SIZE;
    if (ITEM < ROWS) levels[ITEM] = NO_LEVEL;
    find_masks(h, t, choices, t.begin, &w);
    KEEP_BANKS(w);
    begin_task(h, t, n_ahead, &w);
    int i = t.begin;
    do {
        const bool is_first = i == t.begin;
        const int end = min((i / SEGMENT + 1) * SEGMENT, t.end);
        do {
            const int stop = end_of_shift(spans, i, end);
            prepare_queries(h, t, spans[i].shift, heads, gain, angles, shifts, &w);
            do {
                const span s = empty_if_unchosen(h, spans[i], &w);
                __global const uchar *tile = KEPT_TILE(w, s.page);
                weigh_tile(h, s, tile, &w, sums);
                add_values(s, tile, &w, values);
                find_masks(h, t, choices, i + 1, &w);
                MEET();
            } while (++i < stop);
        } while (i < end);
        end_segment(t, is_first, values, sums, &w, levels, states);
    } while (i < t.end);
}

/* As rp_state_add_sink, for one of a state's sums. */
static float add_sink(float total, float level, float sink, bool is_first_lane) {
    const float score = sink * LOG2_E, own = ceil(score), higher = larger(level, own);
    total *= power_of_two(level - higher);
    return is_first_lane ? total + exp2_by(score - own, true) * power_of_two(own - higher) : total;
}

/* Merges the states of a run's parts from the left, and writes its rows' gated outputs. `sinks` may
 * be NULL. */
GROUP_OF(ITEMS)
gather(head_shape h, __global const float *heads, __global const task *tasks, int first_task,
       int n_states, __global const float *states, __global const float *sinks,
       __global float *out) {
    __local float x[ROWS * SIZE], lanes[ROWS * LANES];
    const task t = tasks[first_task + get_group_id(0)];
    const int r = min(ROW, t.count - 1), own = t.first + r;
    const int token = own / h.group, head = KV_HEAD * h.group + own % h.group;
    const float sink = sinks ? sinks[head] : NO_SINK;
    states += (get_group_id(1) * n_states + t.state + r) * STATE_SIZE;
    for (int i = PART; i < SIZE + LANES; i += PARTS) {
        float total = 0, level = NO_LEVEL;
        for (int part = 0; part < t.n_parts; part++) {
            __global const float *state = states + (size_t)part * t.count * STATE_SIZE;
            total = merge(total, level, state[i], state[SIZE + LANES]);
            level = larger(level, state[SIZE + LANES]);
        }
        if (sink != NO_SINK) total = add_sink(total, level, sink, i == SIZE);
        *(i < SIZE ? x + ROW * SIZE + i : lanes + ROW * LANES + i - SIZE) = total;
    }
    MEET();
    const float scale = 1 / (fold_lanes(lanes + ROW * LANES) * 64);
    for (int d = PART; d < SIZE; d += PARTS) x[ROW * SIZE + d] *= scale;
    rotate_blocks(x, ROWS * SIZE / 64);
    out += (size_t)(t.out_row + token) * h.out_stride + head * h.head_size;
    heads += (size_t)(t.row + token) * h.heads_stride + h.gate_column + head * h.gate_size;
    for (int d = PART; d < h.head_size && ROW < t.count; d += PARTS) {
        const float result = x[ROW * SIZE + d];
        out[d] = h.gate_size > 0 ? result * sigmoid(heads[min(d, h.gate_size - 1)]) : result;
    }
}

/* For token eviction: each row's sum of weights in each tile, and its level. */
GROUP_OF(ITEMS) observe(ATTENTION_ARGUMENTS, __global float2 *masses) {
    __local workspace w;
    const task t = tasks[first_task + get_group_id(0)];
    spans += t.spans;
    masses += get_group_id(1) * n_states + t.state;
    KEEP_BANKS(w);
    begin_task(h, t, n_ahead, &w);
    int i = t.begin;
    do {
        const int stop = end_of_shift(spans, i, t.end);
        prepare_queries(h, t, spans[i].shift, heads, gain, angles, shifts, &w);
        do {
            float sums[CHAINS];
            EACH (k, CHAINS) sums[k] = 0;
            weigh_tile(h, spans[i], KEPT_TILE(w, spans[i].page), &w, sums);
            EACH (k, CHAINS) w.lanes[ITEM + k * ITEMS] = sums[k];
            MEET();
            if (ITEM < t.count) {
                masses[ITEM * t.n_parts + i] =
                    (float2)(fold_lanes(w.lanes + ITEM * LANES), w.levels[ITEM]);
                w.levels[ITEM] = NO_LEVEL;
            }
            MEET();
        } while (++i < stop);
    } while (i < t.end);
}
