/* The matrix products, on the CPU's layout (kernel/matrix.h): the 16 items that take a strip's
 * columns read 64 consecutive bytes together. */

#define STAGE                                                                                      \
    768 /* inputs of a tile's rows that are in local memory at once; any group divides it */
#define ROUND 32 /* groups whose integer sums are made side by side */

typedef struct {
    coding coding;
    int n_inputs, group;
    /* Of this part of the matrix, whose strips lie `step` apart in the whole. */
    int first_column, n_columns, step, first_expert, n_experts;
    int all_columns;
    int n_rows, first_out_row, first_out_column, out_stride, adds, squares;
} product;

/* Where a column's first codes are. */
static __global const uchar *find_column(__global const uchar *matrix, product p, int column) {
    const size_t strip_size = (size_t)(p.n_inputs / p.coding.length) * p.coding.size;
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

/* A column's first codes in the block that has this input. */
static __global const uint *find_block(__global const uchar *column, product p, int input) {
    return (__global const uint *)(column + input / p.coding.length * p.coding.size);
}

/* A block's scale. `within` is the column's place in its strip. */
static float read_step(__global const uint *words, product p, int within) {
    __global const uchar *steps = (__global const uchar *)(words - within) + p.coding.scales_at;
    return as_float((uint)((__global const ushort *)steps)[within] << 16);
}

/* The signed codes of quad q of the group from input `at` on. Quads are read in order, and *run is
 * kept from one to the next. */
static uint read_quad(product p, __global const uint *words, __global const uint *tables,
                      int within, int at, int q, int2 *run) {
#if KERNEL_SET == CODED_SET
    const int input = at % p.coding.length + 4 * q;
    if (q % 4 == 0 && p.coding.runs != RUNS_NONE) *run = read_run(p.coding, words, within, input);
    return widen_quad(p.coding, words, tables, *run, input);
#else
    return without_offset(words[q * STRIP]);
#endif
}

/* sums[r] = a column's group from input `at` on . that of row r, whose words are
 * inputs[r * stride] and on. `words` is the group's block. */
#define GROUP_DOTS(sums, n_rows, words, at, inputs, stride)                                        \
    do {                                                                                           \
        int2 run = 0;                                                                              \
        EACH (r, n_rows) (sums)[r] = 0;                                                            \
        for (int q = 0; q < p.group / 4; q++) {                                                    \
            const uint word = read_quad(p, words, tables, within, at, q, &run);                    \
            EACH (r, n_rows) (sums)[r] = signed_dot((sums)[r], word, (inputs)[r * (stride) + q]);  \
        }                                                                                          \
    } while (0)

static void write_output(product p, __global const float *bias, __global float *out, int row,
                         int column, float y) {
    if (row >= p.n_rows || column >= p.n_columns) return;
    out += (size_t)(p.first_out_row + row) * p.out_stride + p.first_out_column;
    column = p.first_column + column / STRIP * p.step * STRIP + column % STRIP;
    if (p.adds) y = out[column] + y;
    if (bias) y += bias[column];
    out[column] = p.squares ? larger(y, 0) * larger(y, 0) : y;
}

#if KERNEL_SET == MAIN_SET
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
#endif

/* For a prefill: an item takes one column through TILE_ROWS rows. The rows' buffers are padded to
 * that many. */
GROUP_OF(ITEMS)
multiply_many(product p, __global const uchar *matrix, __global const uint *tables,
              __global const int *tile_experts, __global const float *bias,
              __global const uint *codes, __global const float *scales, __global float *out) {
    __local uint stage[TILE_ROWS * STAGE / 4];
    matrix = find_expert(matrix, tile_experts, &p);
    bias = find_bias(bias, tile_experts, p);
    const int column = get_global_id(0), first_row = get_group_id(1) * TILE_ROWS;
    const int n_groups = p.n_inputs / p.group, own = min(column, p.n_columns - 1),
              within = own % STRIP;
    __global const uchar *weights = find_column(matrix, p, own);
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
        for (int at = 0; at < count; at += p.group, scales++) {
            __global const uint *words = find_block(weights, p, begin + at);
            int sums[TILE_ROWS];
            GROUP_DOTS(sums, TILE_ROWS, words, begin + at, stage + at / 4, STAGE / 4);
            const float step = read_step(words, p, within);
            EACH (r, TILE_ROWS) y[r] = fma((float)sums[r] * step, scales[r * n_groups], y[r]);
        }
    }
    EACH (r, TILE_ROWS) write_output(p, bias, out, first_row + r, column, y[r]);
}

/* For decoding, where the columns alone are too few to keep a GPU busy. The integer sums of a
 * strip's groups are made side by side, and then one item for each output adds them up in order. */
GROUP_OF(FEW_ITEMS)
multiply_few(product p, __global const uchar *matrix, __global const uint *tables,
             __global const int *tile_experts, __global const float *bias,
             __global const uint *codes, __global const float *scales, __global float *out) {
    __local int dots[ROUND][FEW_ROWS][STRIP];
    __local float steps[ROUND][STRIP];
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
            const int at = (begin + g) * p.group;
            __global const uint *words = find_block(weights, p, at);
            int sums[FEW_ROWS];
            GROUP_DOTS(sums, FEW_ROWS, words, at, codes + at / 4, p.n_inputs / 4);
            EACH (r, FEW_ROWS) dots[g][r][within] = sums[r];
            steps[g][within] = read_step(words, p, within);
        }
        MEET();
        for (int g = 0; g < count && slice < FEW_ROWS; g++) {
            y = fma((float)dots[g][slice][within] * steps[g][within],
                    scales[(first_row + slice) * n_groups + begin + g], y);
        }
    }
    if (slice < FEW_ROWS) write_output(p, bias, out, first_row + slice, column, y);
}
