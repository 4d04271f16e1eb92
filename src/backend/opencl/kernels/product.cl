/* The matrix products, on the CPU's layout (kernel/matrix.h): the 16 items that take a strip's
 * columns read 64 consecutive bytes together. */

#define STAGE                                                                                      \
    768 /* inputs of a tile's rows that are in local memory at once; any group divides it */
#define ROUND 32 /* groups whose integer sums are made side by side */

typedef struct {
    int n_inputs, group;
    int first_column, n_columns, first_expert, n_experts; /* of this part of the matrix */
    int all_columns;                                      /* of the whole */
    int n_rows, first_out_row, first_out_column, out_stride, adds, squares;
    uint low_halves; /* 0x0F0F0F0F: as a constant, it would keep Intel's compiler from using dp4a */
} product;

static int group_size(int group) {
    return group == INT4_GROUP ? INT4_SIZE : STRIP * (group + 2);
}

/* Where a column's first codes are. */
static __global const uchar *find_column(__global const uchar *matrix, product p, int column) {
    const size_t strip_size = (size_t)(p.n_inputs / p.group) * group_size(p.group);
    return matrix + column / STRIP * strip_size + 4 * (column % STRIP);
}

/* The matrix for this work group's tile of rows. Without experts, `tile_experts` is NULL. If the
 * tile's expert is not in this part, the product becomes an empty one, which reads nothing. */
static __global const uchar *find_expert(__global const uchar *part,
                                         __global const int *tile_experts, product *p) {
    const int expert = tile_experts ? tile_experts[get_group_id(1)] - p->first_expert : 0;
    if (expert >= 0 && expert < p->n_experts) return find_column(part, *p, expert * p->n_columns);
    p->n_inputs = p->n_rows = 0;
    return part;
}

/* NULL if there is none. An empty product must not read it. */
static __global const float *find_bias(__global const float *biases,
                                       __global const int *tile_experts, product p) {
    return biases && tile_experts ? biases + tile_experts[get_group_id(1)] * p.all_columns : biases;
}

/* A group's step, and for int4 its minimum. */
static float2 read_step(__global const uchar *codes, int group, int column) {
    codes -= 2 * (column % STRIP);
    if (group != INT4_GROUP) {
        return (float2)(as_float((uint)((__global const ushort *)(codes + group * STRIP))[0] << 16),
                        0);
    }
    __global const half *steps = (__global const half *)(codes + INT4_CODES);
    return (float2)(vload_half(0, steps), vload_half(STRIP, steps));
}

/* sums[r] = one group of a column . that of row r, whose words are inputs[r * stride] and on. */
#define GROUP_DOTS(sums, n_rows, codes, group, inputs, stride)                                     \
    do {                                                                                           \
        __global const uint *words = (__global const uint *)(codes);                               \
        EACH (r, n_rows) (sums)[r] = 0;                                                            \
        if ((group) == INT4_GROUP) {                                                               \
            EACH (q, 4) {                                                                          \
                const uint word = words[q * STRIP];                                                \
                const uint low = word & p.low_halves, high = word >> 4 & p.low_halves;             \
                EACH (r, n_rows) {                                                                 \
                    (sums)[r] = mixed_dot((sums)[r], low, (inputs)[r * (stride) + q]);             \
                    (sums)[r] = mixed_dot((sums)[r], high, (inputs)[r * (stride) + q + 4]);        \
                }                                                                                  \
            }                                                                                      \
        } else {                                                                                   \
            for (int q = 0; q < (group) / 4; q++) {                                                \
                const uint word = without_offset(words[q * STRIP]);                                \
                EACH (r, n_rows)                                                                   \
                    (sums)[r] = signed_dot((sums)[r], word, (inputs)[r * (stride) + q]);           \
            }                                                                                      \
        }                                                                                          \
    } while (0)

static float add_group(float y, int dot, float2 step, float2 scale, int group) {
    y = fma((float)dot * step.s0, scale.s0, y);
    return group == INT4_GROUP ? fma(step.s1, scale.s1, y) : y;
}

static void write_output(product p, __global const float *bias, __global float *out, int row,
                         int column, float y) {
    if (row >= p.n_rows || column >= p.n_columns) return;
    out += (size_t)(p.first_out_row + row) * p.out_stride + p.first_out_column;
    column += p.first_column;
    if (p.adds) y = out[column] + y;
    if (bias) y += bias[column];
    out[column] = p.squares ? larger(y, 0) * larger(y, 0) : y;
}

/* For the few matrices that stay in 16 bits, such as routers: an item makes one output. */
GROUP_OF(ITEMS)
multiply_halves(ROW_ARGUMENTS, product p, __global const ushort *matrix, int is_bf16,
                __global const float *bias, __global float *out) {
    __local float squares[LANES];
    const int row = get_group_id(1), column = min((int)get_global_id(0), p.n_columns - 1);
    input += (size_t)(first_row + row) * stride;
    matrix += (size_t)(column / STRIP) * p.n_inputs * STRIP + column % STRIP;
    const float scale = row_scale(input, gain ? width : 0, epsilon, squares);
    float y = 0;
    for (int i = 0; i < p.n_inputs; i++, matrix += STRIP) {
        const float weight =
            is_bf16 ? as_float((uint)*matrix << 16) : vload_half(0, (__global const half *)matrix);
        y = fma(weight, gain ? input[i] * scale * gain[i] : input[i], y);
    }
    write_output(p, bias, out, row, get_global_id(0), y);
}

/* For a prefill: an item takes one column through TILE_ROWS rows. The rows' buffers are padded to
 * that many. */
GROUP_OF(ITEMS)
multiply_many(product p, __global const uchar *matrix, __global const int *tile_experts,
              __global const float *bias, __global const uint *codes, __global const float2 *scales,
              __global float *out) {
    __local uint stage[TILE_ROWS * STAGE / 4];
    matrix = find_expert(matrix, tile_experts, &p);
    bias = find_bias(bias, tile_experts, p);
    const int column = get_global_id(0), first_row = get_group_id(1) * TILE_ROWS;
    const int n_groups = p.n_inputs / p.group;
    __global const uchar *weights = find_column(matrix, p, min(column, p.n_columns - 1));
    codes += (size_t)first_row * p.n_inputs / 4;
    scales += (size_t)first_row * n_groups;
    float y[TILE_ROWS];
    EACH (r, TILE_ROWS) y[r] = 0;
    for (int begin = 0; begin < p.n_inputs; begin += STAGE) {
        const int count = min(p.n_inputs - begin, STAGE);
        MEET();
        for (int r = 0; r < TILE_ROWS; r++) {
            for (int q = ITEM; q < count / 4; q += ITEMS)
                stage[r * STAGE / 4 + q] = codes[(r * p.n_inputs + begin) / 4 + q];
        }
        MEET();
        for (int at = 0; at < count; at += p.group, weights += group_size(p.group), scales++) {
            int sums[TILE_ROWS];
            GROUP_DOTS(sums, TILE_ROWS, weights, p.group, stage + at / 4, STAGE / 4);
            const float2 step = read_step(weights, p.group, min(column, p.n_columns - 1));
            EACH (r, TILE_ROWS)
                y[r] = add_group(y[r], sums[r], step, scales[r * n_groups], p.group);
        }
    }
    EACH (r, TILE_ROWS) write_output(p, bias, out, first_row + r, column, y[r]);
}

/* For decoding, where the columns alone are too few to keep a GPU busy. The integer sums of a
 * strip's groups are made side by side, and then one item for each output adds them up in order. */
GROUP_OF(FEW_ITEMS)
multiply_few(product p, __global const uchar *matrix, __global const int *tile_experts,
             __global const float *bias, __global const uint *codes, __global const float2 *scales,
             __global float *out) {
    __local int dots[ROUND][FEW_ROWS][STRIP];
    __local float2 steps[ROUND][STRIP];
    matrix = find_expert(matrix, tile_experts, &p);
    bias = find_bias(bias, tile_experts, p);
    const int within = ITEM % STRIP, slice = ITEM / STRIP, first_row = get_group_id(1) * FEW_ROWS;
    const int column = get_group_id(0) * STRIP + within, n_groups = p.n_inputs / p.group;
    __global const uchar *weights = find_column(matrix, p, column);
    codes += (size_t)first_row * p.n_inputs / 4;
    float y = 0;
    for (int begin = 0; begin < n_groups; begin += ROUND) {
        const int count = min(n_groups - begin, ROUND);
        MEET();
        for (int g = slice; g < count; g += FEW_ITEMS / STRIP) {
            __global const uchar *own = weights + (begin + g) * group_size(p.group);
            int sums[FEW_ROWS];
            GROUP_DOTS(sums, FEW_ROWS, own, p.group, codes + (begin + g) * p.group / 4,
                       p.n_inputs / 4);
            EACH (r, FEW_ROWS) dots[g][r][within] = sums[r];
            steps[g][within] = read_step(own, p.group, column);
        }
        MEET();
        for (int g = 0; g < count && slice < FEW_ROWS; g++) {
            y = add_group(y, dots[g][slice][within], steps[g][within],
                          scales[(first_row + slice) * n_groups + begin + g], p.group);
        }
    }
    if (slice < FEW_ROWS) write_output(p, bias, out, first_row + slice, column, y);
}
