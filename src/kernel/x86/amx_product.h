/* kernel/x86/amx_product.h: the int8 product of many rows on AMX.
 *
 * Registers 0 to 3 hold the sums of a block of 32 rows by 32 columns, 4 and 5 its rows, and 6 and 7
 * its columns. A slice of those columns stays in the first cache while all the rows pass. It is a
 * copy, in which each register's bytes lie on cache lines of their own, and are signed, so that the
 * sums need no correction. AVX-512 scales one group's sums while the next group is multiplied. */
#ifndef RP_KERNEL_X86_AMX_PRODUCT_H
#define RP_KERNEL_X86_AMX_PRODUCT_H

#include "kernel/tables.h"
#include "kernel/vector/dots.h"
#include "kernel/x86/amx_shapes.h"

enum {
    BLOCK_ROWS = 2 * AMX_ROWS,
    PANEL_COLUMNS = 2 * RP_STRIP,
    PANEL_ROWS = 128,
    SLICE_INPUTS = 512,
    SLICE_STEPS = SLICE_INPUTS / AMX_BYTES,
};

typedef struct {
    _Alignas(LINE) uint8_t slice[SLICE_STEPS][2][AMX_SIZE];
    int32_t sums[2][BLOCK_ROWS][PANEL_COLUMNS]; /* groups take turns */
    float y[PANEL_ROWS][PANEL_COLUMNS];
} panel_memory;

/* A group of a block, whose sums are still to be added to y. */
typedef struct {
    vf scales[2];
    const uint8_t *row_scales[2]; /* in the first row of each half */
    const int32_t *sums;          /* or NULL, before the first group */
    float *y;
} pending_group;

typedef struct {
    const rp_product *product; /* of AMX_ROWS to PANEL_ROWS rows */
    const uint8_t *strips;
    size_t strip_size, row_size;
    uintptr_t fetched, due, ahead_step; /* each step prefetches the lines that have become due */
} panel;

/* Where one of a product's runs of AMX_ROWS rows begins. The last ones move back over rows that
 * others have too, so that nothing is read past the end. */
INLINE int32_t first_row_of(const rp_product *p, int32_t run) {
    return rp_smaller(run * AMX_ROWS, p->n_rows - AMX_ROWS);
}

/* The inputs that one multiplication takes. */
INLINE int step_inputs(int group) {
    return rp_smaller(group, AMX_BYTES);
}

/* Copies the groups [first, end). */
INLINE void copy_slice(const int GROUP, const panel *t, int first, int end, panel_memory *m) {
    const int STEPS = GROUP / step_inputs(GROUP);
    const vi offset = _mm512_set1_epi8(-128);
    for (int s = 0; s < 2; s++) {
        for (int step = 0; step < (end - first) * STEPS; step++) {
            const uint8_t *codes = t->strips + s * t->strip_size + step % STEPS * AMX_SIZE +
                                   (first + step / STEPS) * rp_strip_group_size(GROUP);
            UNROLL (line, step_inputs(GROUP) / 4) {
                _mm512_storeu_si512(m->slice[step][s] + line * LINE,
                                    _mm512_xor_si512(vi_load(codes + line * LINE), offset));
            }
        }
    }
}

/* Adds to y one of n_parts ranges of the group's rows. */
INLINE void scale_part(const pending_group *g, size_t row_size, const int part, const int n_parts) {
    const int begin = BLOCK_ROWS * part / n_parts,
              count = BLOCK_ROWS * (part + 1) / n_parts - begin;
    if (!g->sums) return;
    UNROLL (i, count) {
        const int r = begin + i;
        const vf row_scale = vf_broadcast(g->row_scales[r / AMX_ROWS] + r % AMX_ROWS * row_size);
        UNROLL (c, 2) {
            const int at = r * PANEL_COLUMNS + c * WIDTH;
            const vf dot = vf_from_int(vi_load(g->sums + at)) * g->scales[c];
            vf_store(g->y + at, vf_fma(dot, row_scale, vf_load(g->y + at)));
        }
    }
}

/* Multiplies one group of both halves of a block, and meanwhile finishes the group before. */
INLINE void multiply_group(const int STEPS, panel *t, const uint8_t *const rows[2],
                           const uint8_t *columns, const pending_group *before, int32_t *sums) {
    const size_t row_size = t->row_size, stride = PANEL_COLUMNS * sizeof *sums;
    amx_zero(0);
    amx_zero(1);
    amx_zero(2);
    amx_zero(3);
    UNROLL (step, STEPS) {
        for (t->due += t->ahead_step; t->fetched < t->due; t->fetched += LINE)
            prefetch_to_second_cache(t->fetched);
        amx_load(4, rows[0] + step * AMX_BYTES, row_size);
        amx_load(6, columns + 2 * step * AMX_SIZE, AMX_BYTES);
        amx_dot_ss(0, 4, 6);
        scale_part(before, row_size, 4 * step, 4 * STEPS);
        amx_load(7, columns + (2 * step + 1) * AMX_SIZE, AMX_BYTES);
        amx_dot_ss(1, 4, 7);
        scale_part(before, row_size, 4 * step + 1, 4 * STEPS);
        amx_load(5, rows[1] + step * AMX_BYTES, row_size);
        amx_dot_ss(2, 5, 6);
        scale_part(before, row_size, 4 * step + 2, 4 * STEPS);
        amx_dot_ss(3, 5, 7);
        scale_part(before, row_size, 4 * step + 3, 4 * STEPS);
    }
    amx_store(0, sums, stride);
    amx_store(1, sums + RP_STRIP, stride);
    amx_store(2, sums + AMX_ROWS * PANEL_COLUMNS, stride);
    amx_store(3, sums + AMX_ROWS * PANEL_COLUMNS + RP_STRIP, stride);
}

/* Leaves the panel's outputs in y, run after run of rows. */
INLINE void sum_panel(const int GROUP, panel t, int n_blocks, panel_memory *m) {
    const rp_product *p = t.product;
    const int STEPS = GROUP / step_inputs(GROUP), n_groups = p->matrix->n_inputs / GROUP;
    pending_group pending = {.sums = NULL};
    int turn = 0;
    memset(m->y, 0, (size_t)n_blocks * BLOCK_ROWS * sizeof m->y[0]);
    for (int first = 0; first < n_groups; first += SLICE_STEPS / STEPS) {
        const int end = rp_smaller(first + SLICE_STEPS / STEPS, n_groups);
        copy_slice(GROUP, &t, first, end, m);
        for (int block = 0; block < n_blocks; block++) {
            for (int g = first; g < end; g++, turn ^= 1) {
                const uint8_t *rows[2];
                UNROLL (half, 2) {
                    rows[half] = p->rows + first_row_of(p, 2 * block + half) * t.row_size +
                                 (size_t)g * (GROUP + RP_ROW_TRAILER);
                }
                int32_t *sums = (int32_t *)m->sums + turn * BLOCK_ROWS * PANEL_COLUMNS;
                multiply_group(STEPS, &t, rows,
                               (const uint8_t *)m->slice + (g - first) * STEPS * sizeof m->slice[0],
                               &pending, sums);
                pending.sums = sums;
                pending.y = (float *)m->y + block * BLOCK_ROWS * PANEL_COLUMNS;
                UNROLL (i, 2) {
                    pending.row_scales[i] = rows[i] + GROUP + sizeof(int32_t);
                    pending.scales[i] =
                        vf_load_bf16(t.strips + i * t.strip_size + g * rp_strip_group_size(GROUP) +
                                     GROUP * RP_STRIP);
                }
            }
        }
    }
    UNROLL (part, 2) scale_part(&pending, t.row_size, part, 2);
}

static void write_panel(const rp_product *p, int32_t column, const panel_memory *m) {
    for (int32_t r = 0; r < p->n_rows; r++) {
        const int32_t run = r / AMX_ROWS;
        const float *y = m->y[run * AMX_ROWS + r - first_row_of(p, run)];
        float *out = p->out + r * p->out_stride + column;
        for (int c = 0; c < PANEL_COLUMNS; c += WIDTH)
            vf_store(out + c, p->add ? vf_load(out + c) + vf_load(y + c) : vf_load(y + c));
    }
}

static void multiply_panel(const rp_product *p, int32_t column, panel_memory *m) {
    _Static_assert(RP_MAX_GROUP == 4 * AMX_BYTES, "there is a case for each size of group");
    const int n_blocks = rp_divide_up(p->n_rows, BLOCK_ROWS), group = p->matrix->group;
    const size_t strip_size = rp_strip_size(p->matrix);
    const size_t n_steps = (size_t)n_blocks * (size_t)(p->matrix->n_inputs / step_inputs(group));
    const byte_range ahead = weights_ahead(p, (size_t)column / RP_STRIP, 2);
    const panel t = {p,
                     p->matrix->data + (size_t)(p->first_column + column) / RP_STRIP * strip_size,
                     strip_size,
                     p->row_size,
                     .fetched = ahead.start,
                     .due = ahead.start,
                     .ahead_step = ahead.size / n_steps + 1};
    if (group == RP_MIN_GROUP) sum_panel(RP_MIN_GROUP, t, n_blocks, m);
    UNROLL (i, 4) {
        if (group == (i + 1) * AMX_BYTES) sum_panel((i + 1) * AMX_BYTES, t, n_blocks, m);
    }
    write_panel(p, column, m);
}

/* AVX-512 takes what would not fill a register: few rows, and a last strip by itself. */
static void multiply_int8(const rp_product *p) {
    const int32_t paired = p->n_rows < AMX_ROWS ? 0 : p->n_columns / PANEL_COLUMNS * PANEL_COLUMNS;
    if (paired > 0) {
        const int32_t n_parts = rp_divide_up(p->n_rows, PANEL_ROWS);
        panel_memory memory;
        amx_configure(p->matrix->group == RP_MIN_GROUP ? &amx_half_shapes : &amx_shapes);
        for (int32_t i = 0, row = 0; i < n_parts; i++) {
            rp_product part = *p;
            part.n_rows = (p->n_rows - row) / (n_parts - i);
            part.rows += row * p->row_size;
            part.out += row * p->out_stride;
            for (int32_t column = 0; column < paired; column += PANEL_COLUMNS)
                multiply_panel(&part, column, &memory);
            row += part.n_rows;
        }
        amx_release();
    }
    rp_product rest = *p;
    rest.first_column += paired;
    rest.n_columns -= paired;
    rest.out += paired;
    if (rest.n_columns > 0) rp_kernels_avx512.multiply[RP_MATRIX_INT8](&rest);
}

#endif
