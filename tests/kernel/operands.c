#include "kernel/operands.h"

#include <math.h>
#include <string.h>

#include "base/alloc.h"

float *random_floats(uint64_t *seed, size_t count, pattern kind) {
    float *x = rp_alloc(count, sizeof *x);
    for (size_t i = 0; i < count; i++) {
        const float value = random_normal(seed);
        switch (kind) {
        case OUTLIERS: x[i] = random_below(seed, 100) ? value : 1000 * value; break;
        case SPIKES: x[i] = i % RP_BLOCK ? 0 : copysignf(1, value); break;
        case ZEROS: break;
        case TINY: x[i] = value * 1e-38F; break;
        default: x[i] = value;
        }
    }
    return x;
}

rp_matrix pack_matrix(const rp_kernels *kernels, rp_matrix layout, const float *weights) {
    if (layout.format == RP_MATRIX_CODED && layout.parts[0].n_strips == 0) {
        layout.parts[0] =
            (rp_matrix_part){RP_CODING_Q4, (int16_t)layout.group, layout.n_columns / RP_STRIP};
        layout.is_rotated = true;
    }
    const size_t n = (size_t)layout.n_inputs;
    uint8_t *data = rp_alloc(rp_matrix_size(&layout), 1);
    float *column = rp_alloc(n, sizeof *column);
    for (int c = 0; c < layout.n_columns; c++) {
        memcpy(column, weights + c * n, n * sizeof *column);
        assert_true(
            rp_pack_column(kernels, &layout, column, c, data + rp_find_strip(&layout, c).offset));
    }
    rp_free(column);
    layout.data = data;
    return layout;
}

void run_product(const rp_kernels *kernels, const rp_matrix *matrix, const float *rows, int n_rows,
                 int first, int n_columns, bool add, float *out) {
    const int n = matrix->n_inputs;
    rp_product product = {matrix,
                          first,
                          n_columns,
                          (const uint8_t *)rows,
                          n * sizeof(float),
                          n_rows,
                          out,
                          (size_t)n_columns,
                          .add = add};
    const size_t row_size = rp_quantized_size(n, matrix->group);
    uint8_t *quantized = rp_alloc((size_t)n_rows, row_size);
    float *scratch = rp_alloc((size_t)n, sizeof *scratch);
    for (int r = 0; rp_is_quantized(matrix->format) && r < n_rows; r++) {
        rp_quantize_row(kernels, matrix, rows + r * n, scratch, quantized + r * row_size);
        product.rows = quantized;
        product.row_size = row_size;
    }
    kernels->multiply[matrix->format](&product);
    rp_free(scratch);
    rp_free(quantized);
}

attention_problem random_attention(uint64_t *seed, rp_tile_format format, int size, int n_tokens,
                                   int n_rows, pattern kind) {
    attention_problem p = {format, size, n_tokens, n_rows, 0,         NULL,
                           NULL,   NULL, {0},      {0},    RP_NO_SINK};
    if (random_below(seed, 3) == 0) p.skipped = random_below(seed, RP_TILE);
    const size_t count = (size_t)(p.skipped + n_tokens) * size;
    p.queries = random_floats(seed, (size_t)n_rows * size, kind == OUTLIERS ? NORMAL : kind);
    p.keys = random_floats(seed, count, kind);
    p.values = random_floats(seed, count, kind);
    const int spread = random_below(seed, 2) ? n_tokens : (n_tokens + 15) / 16;
    for (int r = 0; r < n_rows; r++) p.limits[r] = n_tokens - random_below(seed, spread);
    const int window = random_below(seed, 2) ? n_tokens : 1 + random_below(seed, n_tokens);
    for (int r = 0; r < n_rows; r++) p.starts[r] = rp_larger(p.limits[r] - window, 0);
    return p;
}

void free_attention(attention_problem *problem) {
    rp_free(problem->queries);
    rp_free(problem->keys);
    rp_free(problem->values);
}

static uint8_t *store_tiles(const rp_head_codec *codec, const attention_problem *p, int filler,
                            rp_tile *tiles) {
    const int n_slots = p->skipped + p->n_tokens, n_tiles = (n_slots + RP_TILE - 1) / RP_TILE;
    const size_t tile_size = rp_tile_size(p->format, p->size), bytes = p->size * sizeof(float);
    uint8_t *data = memset(rp_alloc((size_t)n_tiles, tile_size), filler, n_tiles * tile_size);
    for (int j = 0; j < n_slots; j++) {
        float key[RP_MAX_HEAD], value[RP_MAX_HEAD];
        memcpy(key, p->keys + j * p->size, bytes);
        memcpy(value, p->values + j * p->size, bytes);
        uint8_t *tile = data + j / RP_TILE * tile_size;
        rp_tile_store(codec, tile, j % RP_TILE, key, value);
        const int first = j < RP_TILE ? p->skipped : 0;
        tiles[j / RP_TILE] =
            (rp_tile){tile, first, j % RP_TILE + 1 - first, j - j % RP_TILE + first - p->skipped};
    }
    return data;
}

void run_attention(const rp_kernels *kernels, const attention_problem *p, int filler, float *out) {
    const int size = p->size, n_tiles = (p->skipped + p->n_tokens + RP_TILE - 1) / RP_TILE;
    const rp_head_codec codec = {kernels, p->format, size};
    rp_tile *tiles = rp_alloc((size_t)n_tiles, sizeof *tiles);
    uint8_t *data = store_tiles(&codec, p, filler, tiles);
    const size_t query_size = rp_query_size(size), state_size = rp_state_size(size);
    float *queries = rp_alloc(RP_ATTEND_ROWS * query_size, sizeof(float));
    float *states = rp_alloc(RP_ATTEND_ROWS * state_size, sizeof(float));
    float *totals = rp_alloc(RP_ATTEND_ROWS * state_size, sizeof(float));
    rp_attention_row rows[RP_ATTEND_ROWS] = {0};
    for (int r = 0; r < p->n_rows; r++) {
        rows[r] = (rp_attention_row){queries + r * query_size, states + r * state_size,
                                     p->starts[r], p->limits[r]};
        memcpy(queries + r * query_size, p->queries + r * size, size * sizeof(float));
        rp_query_prepare(&codec, 1 / sqrtf((float)size), queries + r * query_size);
        rp_state_clear(totals + r * state_size, size);
    }
    for (int t = 0; t < n_tiles; t += RP_SEGMENT) {
        const int count = n_tiles - t < RP_SEGMENT ? n_tiles - t : RP_SEGMENT;
        for (int r = 0; r < p->n_rows; r++) rp_state_clear(rows[r].state, size);
        kernels->attend[p->format](
            &(rp_attention){tiles + t, count, n_tiles - t - count, rows, p->n_rows, size, NULL});
        for (int r = 0; r < p->n_rows; r++)
            rp_state_merge(totals + r * state_size, rows[r].state, size);
    }
    for (int r = 0; r < p->n_rows; r++) {
        rp_state_add_sink(totals + r * state_size, size, p->sink);
        rp_state_finish(&codec, totals + r * state_size);
        memcpy(out + r * size, totals + r * state_size, size * sizeof(float));
    }
    rp_free(totals);
    rp_free(states);
    rp_free(queries);
    rp_free(data);
    rp_free(tiles);
}
