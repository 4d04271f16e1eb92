/* Recurrent layers (backend/recurrence.h), and convolutions by themselves (convolution.h). SIZE is
 * the key_size, rounded up to a multiple of 64.
 *
 * In `convolve` an item takes one channel of one sequence, and in `scan` one column of a head's
 * matrix. It holds its part of the state from the sequence's first row to its last, and no other
 * item touches that part in the pages. */

/* These two are as in recur.c. */
typedef struct {
    long history, page_floats;
    int n_channels, n_taps, dilation, has_silu, adds, is_gated, column, input_stride, out_stride;
} convolution;

typedef struct {
    long matrices, page_floats;
    int kind, n_heads, n_key_heads, value_size, key_size, norm_size, has_sigmoid_gate;
    int n_channels, width, input_stride, out_stride;
    float norm_epsilon;
} recurrence;

/* recur.c draws the table that holds these. */
typedef struct {
    int row, n_rows, from, to;
} leg;

#define STATE_ARGUMENTS PAGE_ARGUMENTS, __global const int *table
#define LEG_AT(index) ((__global const leg *)(table + table[index]))
#define FIRST_LEG LEG_AT(get_group_id(1))
#define EACH_LEG(l) for (__global const leg *l = FIRST_LEG; l < LEG_AT(get_group_id(1) + 1); l++)

/* Float `at` of the state whose pages are listed from table[list] on. */
static __global float *find_float(STATE_ARGUMENTS, long page_floats, int list, long at) {
    return (__global float *)find_page(PAGES, table[list + at / page_floats]) + at % page_floats;
}

/* A work group takes one page of one leg's new state. */
GROUP_OF(ITEMS) clear_padding(STATE_ARGUMENTS, long page_floats, long n_floats) {
    const leg l = LEG_AT(0)[get_group_id(1)];
    if (!l.to || l.to == l.from) return;
    const int index = get_group_id(0);
    __global float *page = (__global float *)find_page(PAGES, table[l.to + index]);
    const long used = min(n_floats - index * page_floats, page_floats);
    for (long i = used + ITEM; i < page_size / 4; i += ITEMS) page[i] = 0;
}

GROUP_OF(ITEMS)
log_rows(__global const int *table, int list, __global const float *input, int stride,
         int first_column, int width, __global float *logged) {
    const size_t column = get_global_id(0), row = table[list + get_group_id(1)];
    if (column < width)
        logged[get_group_id(1) * width + column] = input[row * stride + first_column + column];
}

/* `window` is a ring of the last inputs, and `oldest` is where the first that still counts lies.
 * `taps` and `bias` may be NULL, and so may `out` if only the history is wanted. */
GROUP_OF(ITEMS)
convolve(STATE_ARGUMENTS, convolution c, __global const float *input, __global const float *taps,
         __global const float *bias, __global float *out) {
    const int channel = get_global_id(0), depth = (c.n_taps - 1) * c.dilation;
    const int from = FIRST_LEG->from;
    if (channel >= c.n_channels) return;
    float window[WINDOW];
    uint oldest = 0;
    for (int i = 0; i < depth; i++) {
        const long at = c.history + i * c.n_channels + channel;
        window[i] = from ? *find_float(PAGES, table, c.page_floats, from, at) : 0;
    }
    EACH_LEG (l) {
        for (size_t row = l->row; row < l->row + l->n_rows; row++, oldest++) {
            __global const float *x = input + row * c.input_stride + c.column + channel;
            window[(oldest + depth) % WINDOW] = c.is_gated ? x[0] * x[2 * c.n_channels] : x[0];
            if (!out) continue;
            float sum = bias ? bias[channel] : 0;
            for (int t = 0; t < c.n_taps; t++) {
                const float tap = taps ? taps[t * c.n_channels + channel] : 1;
                sum = fma(tap, window[(oldest + t * c.dilation) % WINDOW], sum);
            }
            if (c.has_silu) sum = silu(sum);
            if (c.is_gated) sum *= x[c.n_channels];
            __global float *y = out + row * c.out_stride + channel;
            *y = c.adds ? *y + sum : sum;
        }
        for (int i = 0; i < depth && l->to; i++) {
            const long at = c.history + i * c.n_channels + channel;
            *find_float(PAGES, table, c.page_floats, l->to, at) = window[(oldest + i) % WINDOW];
        }
    }
}

/* DeltaNet's L2 norms of queries and keys, in place. */
GROUP_OF(ITEMS) normalize_keys(recurrence r, __global float *mixed) {
    __local float squares[ITEMS];
    const int n = NORM_GROUP < 2 * r.n_key_heads ? r.key_size : 0;
    __global float *x = mixed + get_group_id(1) * r.n_channels + NORM_GROUP * n;
    const float scale = group_scale(x, n, 1, L2_EPSILON, squares);
    const float gain = NORM_GROUP < r.n_key_heads ? 1 / sqrt((float)r.key_size) : 1;
    EACH_OF_LANE (i, n) x[i] = x[i] * scale * gain;
}

static float softplus(float x) {
    const float small = exp2_by(fabs(x) * -LOG2_E, true), z = small / (2 + small), square = z * z;
    return fma(z, LOG_SERIES(square), larger(x, 0));
}

static float decay_of(float step, float rate) {
    const float halvings = larger(step * rate * -LOG2_E, 0);
    return halvings < MOST_HALVINGS ? exp2_by(-halvings, true) : 0;
}

static float output_gate(recurrence r, float x) {
    return r.has_sigmoid_gate ? sigmoid(x) : silu(x);
}

/* A column is held in parts of 16 values, which lie STRIP apart in a page. */
#define EACH_PART(p)                                                                               \
    EACH (p, SIZE / 16)                                                                            \
        if (16 * p < r.key_size)

static float16 read_part(__global const float *column) {
    float values[16];
    EACH (i, 16) values[i] = column[i * STRIP];
    return vload16(0, values);
}

static void write_part(float16 part, __global float *column) {
    float values[16];
    vstore16(part, 0, values);
    EACH (i, 16) column[i * STRIP] = values[i];
}

static float chain_four(float4 a, float4 b, float sum) {
    return fma(a.s3, b.s3, fma(a.s2, b.s2, fma(a.s1, b.s1, fma(a.s0, b.s0, sum))));
}

/* Adds the products to the sum one after another. */
static float chain(float16 a, float16 b, float sum) {
    sum = chain_four(a.lo.hi, b.lo.hi, chain_four(a.lo.lo, b.lo.lo, sum));
    return chain_four(a.hi.hi, b.hi.hi, chain_four(a.hi.lo, b.hi.lo, sum));
}

/* Mamba-2's results get their gate here. `out` is NULL in a replay. */
GROUP_OF(ITEMS)
scan(STATE_ARGUMENTS, recurrence r, __global const float *input, __global const float *mixed,
     __global const float *step_bias, __global const float *rates, __global const float *skips,
     __global float *out) {
    const int column = get_global_id(0), head = column / r.value_size, from = FIRST_LEG->from;
    if (column >= r.width) return;
    const bool is_delta = r.kind == DELTA_NET;
    const int key_width = r.n_key_heads * r.key_size;
    const int query_column = head / (r.n_heads / r.n_key_heads) * r.key_size;
    const long at = r.matrices + (long)(column / STRIP) * r.key_size * STRIP + column % STRIP;
    float16 s[SIZE / 16];
    EACH (p, SIZE / 16) s[p] = 0;
    if (from) {
        __global const float *old = find_float(PAGES, table, r.page_floats, from, at);
        EACH_PART (p) s[p] = read_part(old + 16 * p * STRIP);
    }
    EACH_LEG (l) {
        for (size_t row = l->row; row < l->row + l->n_rows; row++) {
            __global const float *x = mixed + row * r.n_channels;
            __global const float16 *query = (__global const float16 *)(x + query_column);
            __global const float16 *key = query + key_width / 16;
            __global const float *gates = input + row * r.input_stride + r.n_channels;
            const float value = x[2 * key_width + column];
            const float step = softplus(gates[r.width + head] + step_bias[head]);
            const float decay = decay_of(step, rates[head]);
            float change = step * value, result = 0;
            if (is_delta) {
                float recalled = 0;
                EACH_PART (p) recalled = chain(s[p], key[p], recalled);
                change = sigmoid(gates[r.width + r.n_heads + head]) * (value - decay * recalled);
            }
            EACH_PART (p) {
                s[p] = fma(key[p], (float16)change, decay * s[p]);
                result = chain(s[p], query[p], result);
            }
            if (!is_delta) result = fma(skips[head], value, result) * output_gate(r, gates[column]);
            if (out) out[row * r.out_stride + column] = result;
        }
        if (!l->to) continue;
        __global float *kept = find_float(PAGES, table, r.page_floats, l->to, at);
        EACH_PART (p) write_part(s[p], kept + 16 * p * STRIP);
    }
}

/* The RMS norm of the scan's results, in place, and then DeltaNet's gate. */
GROUP_OF(ITEMS)
normalize_results(recurrence r, __global const float *input, __global const float *gain,
                  __global float *out) {
    __local float squares[ITEMS];
    const int n = NORM_GROUP < r.width / r.norm_size ? r.norm_size : 0, first = NORM_GROUP * n;
    __global float *x = out + get_group_id(1) * r.out_stride + first;
    __global const float *gates = input + get_group_id(1) * r.input_stride + r.n_channels + first;
    const float scale = group_scale(x, n, r.norm_size, r.norm_epsilon, squares);
    EACH_OF_LANE (i, n) {
        x[i] = r.kind == DELTA_NET ? x[i] * scale * gain[i] * output_gate(r, gates[i])
                                   : x[i] * scale * gain[first + i];
    }
}
