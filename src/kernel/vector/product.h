/* kernel/vector/product.h: the matrix products.
 *
 * A panel of one or more strips stays in the cache while all the rows go past it, and meanwhile the
 * next panel is fetched. With only one tile of rows there is nothing to reuse: speed is then a
 * matter of reading memory, which several streams do better than one. The strips of such a tile lie
 * far apart, so that each stream runs on from one tile into the next. */
#ifndef RP_KERNEL_VECTOR_PRODUCT_H
#define RP_KERNEL_VECTOR_PRODUCT_H

#include "kernel/vector/dots.h"

enum { STRIP_REGISTERS = RP_STRIP / WIDTH };

typedef enum {
    STREAM,      /* one tile of rows: prefetch within the panel's own strips */
    FEW_PASSES,  /* each pass prefetches up to half of the next panel */
    MANY_PASSES, /* each prefetches a little of it */
} fetching;

INLINE byte_tile product_shape(const int R, const int C, const fetching mode) {
    const int lines = 4 * C / STRIP_REGISTERS; /* of the panel, for every 16 inputs */
    const int distance = C > STRIP_REGISTERS ? 512 : 3072;
    if (mode == STREAM) return (byte_tile){R, C, false, 0, distance};
    return (byte_tile){R, C, false, mode == FEW_PASSES ? lines / 2 : 1, 0};
}

typedef struct {
    const rp_product *product;
    const uint8_t *strips;
    size_t strip_size;
    size_t spread; /* from one of its strips to the next, in strips */
    const uint8_t *rows;
    float *out;
    uintptr_t ahead, ahead_step;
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

INLINE void tile_int8(const int R, const int C, const fetching mode, const product_tile *t) {
    const rp_product *p = t->product;
    const size_t group = (size_t)p->matrix->group, gap = t->spread * t->strip_size;
    const byte_tile shape = product_shape(R, C, mode);
    const uint8_t *rows[MAX_ROWS], *strips = t->strips;
    prefetcher ahead = {{t->ahead}, t->ahead_step, false};
    vf y[MAX_ROWS][MAX_REGISTERS];
    start_tile(R, C, t, rows, y);
    for (size_t at = 0; strips < t->strips + t->strip_size; at += group + RP_ROW_TRAILER) {
        vi sums[MAX_ROWS][MAX_REGISTERS];
        UNROLL (r, R)
            UNROLL (c, C) sums[r][c] = vi_broadcast(rows[r] + at + group);
        byte_dots(shape, strips, gap, rows, at, group, sums, &ahead);
        UNROLL (c, C) {
            const vf scale = vf_load_bf16(strips + group * RP_STRIP + register_offset(c, gap, 2));
            UNROLL (r, R) {
                const vf row_scale = vf_broadcast(rows[r] + at + group + sizeof(int32_t));
                y[r][c] = vf_fma(vf_from_int(sums[r][c]) * scale, row_scale, y[r][c]);
            }
        }
        __asm__ volatile("" : : "r"(y) : "memory"); /* the registers are for the integer sums */
        strips += rp_strip_group_size((int32_t)group);
    }
    write_tile(R, C, t, y);
}

INLINE void tile_int4(const int R, const int C, const fetching mode, const product_tile *t) {
    const size_t gap = t->spread * t->strip_size;
    const int held = WIDTH > 8 ? C : 1; /* columns' steps in registers: AVX2 has room for one */
    const byte_tile shape = product_shape(R, C, mode);
    const uint8_t *rows[MAX_ROWS], *strips = t->strips;
    prefetcher ahead = {{t->ahead}, t->ahead_step, false};
    vf y[MAX_ROWS][MAX_REGISTERS];
    start_tile(R, C, t, rows, y);
    for (size_t at = 0; strips < t->strips + t->strip_size; at += RP_INT4_GROUP + RP_ROW_TRAILER) {
        vi sums[MAX_ROWS][MAX_REGISTERS];
        nibble_dots(shape, strips, gap, rows, at, sums, &ahead);
        UNROLL (run, C / held) {
            vf step[MAX_REGISTERS], minimum[MAX_REGISTERS];
            UNROLL (i, held) {
                const int c = run * held + i;
                const uint8_t *steps = strips + RP_INT4_CODES + register_offset(c, gap, 2);
                prefetch_stream(shape, c, steps);
                step[i] = vf_load_f16(steps);
                minimum[i] = vf_load_f16(steps + 2 * RP_STRIP);
            }
            UNROLL (r, R) {
                const uint8_t *trailer = rows[r] + at + RP_INT4_GROUP;
                const vf total = vf_broadcast(trailer),
                         scale = vf_broadcast(trailer + sizeof(float));
                UNROLL (i, held) {
                    const int c = run * held + i;
                    const vf dot = vf_from_int(vi_widen(sums[r][c])) * step[i];
                    y[r][c] = vf_fma(minimum[i], total, vf_fma(dot, scale, y[r][c]));
                }
            }
        }
        __asm__ volatile("" : : "r"(y) : "memory");
        strips += RP_INT4_SIZE;
    }
    write_tile(R, C, t, y);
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
    } else if (format == RP_MATRIX_INT4) {
        tile_int4(R, C, mode, t);
    } else {
        tile_half(R, C, format == RP_MATRIX_BF16, t);
    }
}

INLINE void run_passes(const rp_matrix_format format, const int C, const fetching mode,
                       int n_passes, product_tile t) {
    const rp_product *p = t.product;
    t.spread = 1; /* as it is already, but now a constant */
    const size_t panel_size = t.strip_size * (size_t)(C / STRIP_REGISTERS);
    const size_t share = panel_size / (size_t)n_passes;
    const size_t count = (size_t)(p->matrix->n_inputs / 16) * product_shape(1, C, mode).prefetches;
    t.ahead = (uintptr_t)t.strips + panel_size;
    t.ahead_step = share / count + 1;
    for (int left = p->n_rows;; left -= MAX_ROWS) {
        WITH_ROWS(left < MAX_ROWS ? left : MAX_ROWS, MAX_ROWS, run_tile(format, R, C, mode, &t));
        if (left <= MAX_ROWS) return;
        t.rows += MAX_ROWS * p->row_size;
        t.out += MAX_ROWS * p->out_stride;
        t.ahead += share;
    }
}

/* Takes all the rows through one panel of `registers`, which is one strip or a full tile. */
INLINE void multiply_panel(const rp_matrix_format format, int registers, product_tile t) {
    const rp_product *p = t.product;
    if (p->n_rows <= MAX_ROWS && registers > STRIP_REGISTERS) {
        WITH_ROWS(p->n_rows, MAX_ROWS, run_tile(format, R, tile_registers(R), STREAM, &t));
        return;
    }
    if (p->n_rows <= MAX_ROWS) {
        WITH_ROWS(p->n_rows, MAX_ROWS, run_tile(format, R, STRIP_REGISTERS, STREAM, &t));
        return;
    }
    const int n_passes = (p->n_rows + MAX_ROWS - 1) / MAX_ROWS;
    if (PRODUCT_COLUMNS / RP_STRIP > 1 && registers == STRIP_REGISTERS) {
        run_passes(format, STRIP_REGISTERS, FEW_PASSES, n_passes, t);
    } else if (rp_is_quantized(format) && n_passes <= PRODUCT_COLUMNS / 4) {
        run_passes(format, PRODUCT_COLUMNS / WIDTH, FEW_PASSES, n_passes, t);
    } else {
        run_passes(format, PRODUCT_COLUMNS / WIDTH, MANY_PASSES, n_passes, t);
    }
}

INLINE void multiply(const rp_matrix_format format, const rp_product *p) {
    const size_t strip_size = rp_strip_size(p->matrix), n_strips = (size_t)p->n_columns / RP_STRIP;
    const uint8_t *strips = p->matrix->data + (size_t)p->first_column / RP_STRIP * strip_size;
    const int widest = tile_registers(p->n_rows);
    const size_t panel_strips = (size_t)widest / STRIP_REGISTERS,
                 n_panels = n_strips / panel_strips;
    const bool streams = p->n_rows <= MAX_ROWS;
    for (size_t i = 0; i < n_panels + n_strips % panel_strips; i++) {
        const bool is_full = i < n_panels;
        const size_t strip = !is_full  ? n_panels * (panel_strips - 1) + i
                             : streams ? i
                                       : i * panel_strips;
        const product_tile tile = {.product = p,
                                   .strips = strips + strip * strip_size,
                                   .strip_size = strip_size,
                                   .spread = streams ? n_panels : 1,
                                   .rows = p->rows,
                                   .out = p->out + strip * RP_STRIP};
        multiply_panel(format, is_full ? widest : STRIP_REGISTERS, tile);
    }
}

static void multiply_int8(const rp_product *product) {
    multiply(RP_MATRIX_INT8, product);
}

static void multiply_int4(const rp_product *product) {
    multiply(RP_MATRIX_INT4, product);
}

static void multiply_f16(const rp_product *product) {
    multiply(RP_MATRIX_F16, product);
}

static void multiply_bf16(const rp_product *product) {
    multiply(RP_MATRIX_BF16, product);
}

#endif
