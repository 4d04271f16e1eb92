/* kernel/vector/product.h: the matrix products.
 *
 * A panel of one or more strips stays in the cache while all the rows go past it, and meanwhile the
 * next panel is fetched. With only one or two tiles of rows there is little to reuse: speed is then
 * a matter of reading memory, which on most CPUs several streams do better than one. The strips of
 * such a tile lie far apart, so that each stream runs on from one tile into the next. */
#ifndef RP_KERNEL_VECTOR_PRODUCT_H
#define RP_KERNEL_VECTOR_PRODUCT_H

#include "kernel/vector/dots.h"

enum {
    STRIP_REGISTERS = RP_STRIP / WIDTH,
    BYTES_IN_FLIGHT =
        8192,             /* in all of a tile's streams: what memory delivers during its latency */
    TWIN_DISTANCE = 3072, /* in each of the streams of twin tiles */
};

typedef enum {
    STREAM,      /* one tile of rows: prefetch within the panel's own strips */
    FEW_PASSES,  /* each pass prefetches up to half of the next panel */
    MANY_PASSES, /* each prefetches a little of it */
} fetching;

INLINE byte_tile product_shape(const int R, const int C, const fetching mode) {
    const int lines = 4 * C / STRIP_REGISTERS; /* of the panel, for every 16 inputs */
    if (mode == STREAM) return (byte_tile){R, C, false, 0, BYTES_IN_FLIGHT * STRIP_REGISTERS / C};
    return (byte_tile){R, C, false, mode == FEW_PASSES ? lines / 2 : 1, 0};
}

/* The width of a panel that several tiles of rows pass. For int8 it is narrow enough that AVX-512
 * holds the float sums in registers too, which nearly halves the cost of a group's end. */
INLINE int panel_registers(const rp_matrix_format format) {
    return format == RP_MATRIX_INT8 ? 2 : PRODUCT_COLUMNS / WIDTH;
}

typedef struct {
    const rp_product *product;
    const uint8_t *strips;
    size_t strip_size;
    size_t spread; /* from one of its strips to the next, in strips */
    const uint8_t *rows;
    float *out;
    uintptr_t ahead, ahead_size, ahead_step; /* what to prefetch, unless it streams */
} product_tile;

INLINE float *tile_output(const product_tile *t, int r, int c) {
    return t->out + r * t->product->out_stride + register_offset(c, t->spread * RP_STRIP, 1);
}

INLINE void write_tile(const int R, const int C, const product_tile *t,
                       vf y[MAX_ROWS][MAX_REGISTERS]) {
    float *out[MAX_ROWS][MAX_REGISTERS];
    UNROLL (r, R)
        UNROLL (c, C) out[r][c] = tile_output(t, r, c);
    if (t->product->add) {
        UNROLL (r, R)
            UNROLL (c, C) y[r][c] = vf_load(out[r][c]) + y[r][c];
    }
    UNROLL (r, R)
        UNROLL (c, C) vf_store(out[r][c], y[r][c]);
}

INLINE void start_tile(const int R, const int C, const product_tile *t, const uint8_t **rows,
                       vf y[MAX_ROWS][MAX_REGISTERS]) {
    const rp_product *p = t->product;
    UNROLL (r, R) {
        rows[r] = t->rows + r * p->row_size;
        UNROLL (c, C) y[r][c] = vf_set(0);
        UNROLL (s, C / STRIP_REGISTERS)
            __builtin_prefetch(tile_output(t, r, s * STRIP_REGISTERS), 1);
    }
}

/* Adds one group to y. Its codes start at `strips`, and at `at` in the rows. */
INLINE void add_group(const byte_tile shape, const product_tile *t, const uint8_t *strips,
                      size_t group, const uint8_t *const *rows, size_t at, prefetcher *ahead,
                      vf y[MAX_ROWS][MAX_REGISTERS]) {
    const int R = shape.rows, C = shape.registers;
    const size_t gap = t->spread * t->strip_size;
    vi sums[MAX_ROWS][MAX_REGISTERS];
    UNROLL (r, R)
        UNROLL (c, C) sums[r][c] = vi_broadcast(rows[r] + at + group);
    byte_dots(shape, strips, gap, rows, at, group, sums, ahead);
    UNROLL (c, C) {
        const uint8_t *scales = strips + group * RP_STRIP + register_offset(c, gap, 2);
        prefetch_stream(shape, c, scales);
        const vf scale = vf_load_bf16(scales);
        UNROLL (r, R) {
            const vf row_scale = vf_broadcast(rows[r] + at + group + sizeof(int32_t));
            y[r][c] = vf_fma(vf_from_int(sums[r][c]) * scale, row_scale, y[r][c]);
        }
    }
    /* Unless there is room for both, the registers are for the integer sums. */
    if (WIDTH == 8 || R * C > 12) __asm__ volatile("" : : "r"(y) : "memory");
}

INLINE void tile_int8(const int R, const int C, const fetching mode, const product_tile *t) {
    const size_t group = (size_t)t->product->matrix->group;
    const uint8_t *rows[MAX_ROWS], *strips = t->strips;
    prefetcher ahead = {{t->ahead}, t->ahead_step, false};
    vf y[MAX_ROWS][MAX_REGISTERS];
    start_tile(R, C, t, rows, y);
    for (size_t at = 0; strips < t->strips + t->strip_size; at += group + RP_ROW_TRAILER) {
        add_group(product_shape(R, C, mode), t, strips, group, rows, at, &ahead, y);
        strips += rp_strip_group_size((int32_t)group);
    }
    write_tile(R, C, t, y);
}

/* Two tiles of rows take each group in turn, and each prefetches half of it in every stream. */
INLINE void twin_tiles_int8(const int n_rows, const product_tile *t) {
    const int C = PRODUCT_COLUMNS / WIDTH, half = 2 * C / STRIP_REGISTERS;
    const byte_tile first = {n_rows / 2, C, false, half, 0};
    const byte_tile second = {n_rows - first.rows, C, false, half, 0};
    const rp_product *p = t->product;
    const size_t group = (size_t)p->matrix->group;
    product_tile twin = *t;
    twin.rows += first.rows * p->row_size;
    twin.out += first.rows * p->out_stride;
    const uint8_t *rows[MAX_ROWS], *twin_rows[MAX_ROWS], *strips = t->strips;
    vf y[MAX_ROWS][MAX_REGISTERS], twin_y[MAX_ROWS][MAX_REGISTERS];
    start_tile(first.rows, C, t, rows, y);
    start_tile(second.rows, C, &twin, twin_rows, twin_y);
    for (size_t at = 0; strips < t->strips + t->strip_size; at += group + RP_ROW_TRAILER) {
        prefetcher ahead = {.step = LINE + 2 /* for the scales */, .takes_turns = true};
        UNROLL (i, RP_TILES_AHEAD)
            ahead.at[i] = (uintptr_t)strips + i * t->spread * t->strip_size + TWIN_DISTANCE;
        add_group(first, t, strips, group, rows, at, &ahead, y);
        add_group(second, t, strips, group, twin_rows, at, &ahead, twin_y);
        strips += rp_strip_group_size((int32_t)group);
    }
    write_tile(first.rows, C, t, y);
    write_tile(second.rows, C, &twin, twin_y);
}

INLINE void tile_half(const int R, const int C, const bool is_bf16, const product_tile *t) {
    const float *rows[MAX_ROWS];
    UNROLL (r, R) rows[r] = (const float *)(t->rows + r * t->product->row_size);
    vf y[MAX_ROWS][MAX_REGISTERS];
    float_dots(R, C, is_bf16, t->strips, t->spread * t->strip_size, 2 * (size_t)RP_STRIP, rows, 0,
               t->product->matrix->n_inputs, y);
    write_tile(R, C, t, y);
}

INLINE void run_tile(const rp_matrix_format format, const int R, const int C, const fetching mode,
                     const product_tile *t) {
    if (format == RP_MATRIX_INT8) {
        tile_int8(R, C, mode, t);
    } else {
        tile_half(R, C, format == RP_MATRIX_BF16, t);
    }
}

INLINE void run_passes(const rp_matrix_format format, const int C, const fetching mode,
                       int n_passes, product_tile t) {
    const rp_product *p = t.product;
    t.spread = 1; /* as it is already, but now a constant */
    const size_t share = t.ahead_size / (size_t)n_passes;
    const size_t count = (size_t)(p->matrix->n_inputs / 16) * product_shape(1, C, mode).prefetches;
    t.ahead_step = share / count + 1;
    /* The rows are shared out evenly, since a tile of very few is slow. */
    const int fewest = p->n_rows / n_passes, n_larger = p->n_rows % n_passes;
    for (int pass = 0; pass < n_passes; pass++) {
        const int n_rows = fewest + (pass < n_larger);
        UNROLL (i, MAX_ROWS / 2 + 1) {
            if (n_rows == MAX_ROWS - i) run_tile(format, MAX_ROWS - i, C, mode, &t);
        }
        t.rows += n_rows * p->row_size;
        t.out += n_rows * p->out_stride;
        t.ahead += share;
    }
}

/* Twin tiles pay where arithmetic is so fast that their rows still wait for memory. */
INLINE int most_streamed_rows(const rp_matrix_format format) {
    const bool has_twins = format == RP_MATRIX_INT8 && PRODUCT_COLUMNS == RP_TILES_AHEAD * RP_STRIP;
    return has_twins ? 2 * MAX_ROWS : MAX_ROWS;
}

/* Takes all the rows through one panel of `registers`, which is one strip or a full tile. */
INLINE void multiply_panel(const rp_matrix_format format, int registers, product_tile t) {
    const rp_product *p = t.product;
    const int n_passes = (p->n_rows + MAX_ROWS - 1) / MAX_ROWS, C = panel_registers(format);
    const bool is_strip = registers == STRIP_REGISTERS;
    if (n_passes == 1 && is_strip) {
        WITH_ROWS(p->n_rows, MAX_ROWS, run_tile(format, R, STRIP_REGISTERS, STREAM, &t));
    } else if (n_passes == 1) {
        WITH_ROWS(p->n_rows, MAX_ROWS, run_tile(format, R, tile_registers(R), STREAM, &t));
    } else if (is_strip && C > STRIP_REGISTERS) {
        run_passes(format, STRIP_REGISTERS, FEW_PASSES, n_passes, t);
    } else if (most_streamed_rows(format) > MAX_ROWS && n_passes == 2) {
        WITH_ROWS(p->n_rows - MAX_ROWS, MAX_ROWS, twin_tiles_int8(MAX_ROWS + R, &t));
    } else if (rp_is_quantized(format) && n_passes <= 4 * C / STRIP_REGISTERS) {
        run_passes(format, C, FEW_PASSES, n_passes, t);
    } else {
        run_passes(format, C, MANY_PASSES, n_passes, t);
    }
}

INLINE int widest_panel(const rp_matrix_format format, int n_rows) {
    if (n_rows > most_streamed_rows(format)) return panel_registers(format);
#if defined(RP_MAY_PREFER_ONE_STREAM)
    if (format == RP_MATRIX_INT8 && n_rows <= MAX_ROWS && prefers_one_stream())
        return STRIP_REGISTERS;
#endif
    return tile_registers(n_rows);
}

INLINE void multiply(const rp_matrix_format format, const rp_product *p) {
    const size_t strip_size = rp_strip_size(p->matrix), n_strips = (size_t)p->n_columns / RP_STRIP;
    const uint8_t *strips = p->matrix->data + (size_t)p->first_column / RP_STRIP * strip_size;
    const bool streams = p->n_rows <= most_streamed_rows(format);
    const int widest = widest_panel(format, p->n_rows);
    const size_t panel_strips = (size_t)widest / STRIP_REGISTERS,
                 n_panels = n_strips / panel_strips;
    for (size_t i = 0; i < n_panels + n_strips % panel_strips; i++) {
        const bool is_full = i < n_panels;
        const size_t strip = !is_full  ? n_panels * (panel_strips - 1) + i
                             : streams ? i
                                       : i * panel_strips;
        const byte_range ahead = weights_ahead(p, strip, is_full ? panel_strips : 1);
        const product_tile tile = {.product = p,
                                   .strips = strips + strip * strip_size,
                                   .strip_size = strip_size,
                                   .spread = streams ? n_panels : 1,
                                   .rows = p->rows,
                                   .out = p->out + strip * RP_STRIP,
                                   .ahead = ahead.start,
                                   .ahead_size = ahead.size};
        multiply_panel(format, is_full ? widest : STRIP_REGISTERS, tile);
    }
}

static void multiply_int8(const rp_product *product) {
    multiply(RP_MATRIX_INT8, product);
}

static void multiply_f16(const rp_product *product) {
    multiply(RP_MATRIX_F16, product);
}

static void multiply_bf16(const rp_product *product) {
    multiply(RP_MATRIX_BF16, product);
}

#endif
