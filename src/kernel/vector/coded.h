/* kernel/vector/coded.h: the product with a coded matrix, which widens in registers, and the
 * widening of whole strips for the int8 product.
 *
 * A tile is one register of columns by some rows, so each widened quad serves all of its rows. The
 * strips are read in order, as one stream. */
#ifndef RP_KERNEL_VECTOR_CODED_H
#define RP_KERNEL_VECTOR_CODED_H

#include "kernel/vector/widen.h"
#if defined(RP_HAS_PAIRS)
#include "kernel/vector/remainders.h"
#endif

/* A layer may have a product of its own for widened codes and four bytes of a row. */
#if !defined(vi_dot_codes)
#define vi_dot_codes(sum, codes, four_bytes) vi_dot(sum, codes, vi_broadcast(four_bytes))
#endif
#if !defined(RP_CODE_OFFSET)
#define RP_CODE_OFFSET 128
#endif

enum {
    CODED_TILE_ROWS = WIDTH > 8 ? 12 : 4,
    CODED_ROWS = CODED_TILE_ROWS,
    CODED_DISTANCE = 8192, /* bytes by which the stream is prefetched */
    SHARED_STRIPS = 4,     /* that stay in the cache while several tiles of rows go past */
};

typedef struct {
    const rp_coding_info *info;
    rp_block_layout layout;
    size_t block, group, n_inputs;
    size_t chunk_size; /* a chunk's share of a block's bytes */
    const uint8_t *strips;
    int n_strips, n_rows;
    const uint8_t *rows[CODED_TILE_ROWS]; /* the last is repeated, to fill a tile */
    float *out;
    size_t out_stride, strip_step; /* in floats, to the next row and the next strip's columns */
    bool add;
    uint8_t *widened; /* without rows: where the one strip goes */
} coded_tile;

/* A chunk's quads prefetch as many lines as its share of the block can touch. */
INLINE void prefetch_quad(const rp_coding K, const int quad, uintptr_t *ahead, size_t chunk_size) {
    const int n_lines = rp_codings[K].low_bits + rp_codings[K].high_bits + 1;
    UNROLL (i, (n_lines + 7 - quad) / 8) prefetch(*ahead + (uintptr_t)(quad + 8 * i) * LINE);
    if (quad == 7) *ahead += chunk_size;
}

/* Takes R rows from byte `at` on through one register of a block. A few rows have two sums each, so
 * that no dot product waits for the one before it. */
INLINE void multiply_block(const rp_coding K, const int R, const coded_tile *t,
                           const uint8_t *block, int column, size_t at, size_t end,
                           vf y[CODED_TILE_ROWS]) {
    const int chains = R <= 2 ? 2 : 1;
    vwords entries[MOST_ENTRIES];
    widener w = begin_block(K, t->info, block, t->layout, t->block, column, entries);
    uintptr_t ahead = (uintptr_t)block + CODED_DISTANCE;
    const vf scale = vf_load_bf16(block + t->layout.scales + 2 * column);
    for (; at < end; at += RP_ROW_TRAILER) {
        const size_t last = at + t->group;
        vi sums[CODED_TILE_ROWS];
        UNROLL (r, R * chains)
            sums[r] = RP_CODE_OFFSET != 0 && r < R ? vi_broadcast(t->rows[r] + last) : vi_set(0);
        _Pragma("GCC unroll 1") for (; at < last; at += RP_CHUNK) {
            UNROLL (quad, 8) {
                if (column == 0) prefetch_quad(K, quad, &ahead, t->chunk_size);
                const vi codes = widen_quad(K, &w, quad, RP_CODE_OFFSET);
                UNROLL (r, R) {
                    vi *sum = &sums[r + quad % chains * R];
                    *sum = vi_dot_codes(*sum, codes, t->rows[r] + at + 4 * quad);
                }
            }
        }
        UNROLL (r, R) {
            const vi sum = chains > 1 ? vi_add(sums[r], sums[r + R]) : sums[r];
            const vf row_scale = vf_broadcast(t->rows[r] + at + sizeof(int32_t));
            y[r] = vf_fma(vf_from_int(sum) * scale, row_scale, y[r]);
        }
    }
}

INLINE void write_register(const coded_tile *t, int row, int strip, int c, vf y) {
    float *out = t->out + row * t->out_stride + strip * t->strip_step + c * WIDTH;
    vf_store(out, t->add ? vf_load(out) + y : y);
}

INLINE void multiply_strips(const rp_coding K, const int R, const coded_tile *tile) {
    const coded_tile t = *tile; /* a copy, which no store can change */
    const size_t row_step = rp_quantized_size((int32_t)t.block, (int32_t)t.group);
    const size_t row_end = t.n_inputs / t.block * row_step;
    const uint8_t *block = t.strips;
    for (int s = 0; s < t.n_strips; s++) {
        vf y[RP_STRIP / WIDTH][CODED_TILE_ROWS];
        UNROLL (c, RP_STRIP / WIDTH)
            UNROLL (r, R) y[c][r] = vf_set(0);
        for (size_t at = 0; at < row_end; at += row_step, block += t.layout.size) {
            _Pragma("GCC unroll 1") for (int c = 0; c < RP_STRIP / WIDTH; c++)
                multiply_block(K, R, &t, block, c * WIDTH, at, at + row_step, y[c]);
        }
        UNROLL (r, R) {
            UNROLL (c, RP_STRIP / WIDTH) {
                if (r < t.n_rows) write_register(&t, r, s, c, y[c][r]);
            }
        }
    }
}

#if defined(RP_HAS_PAIRS)
enum { MOST_SUMMED_INPUTS = 32768 };

/* Adds to y the product of one row, from `inputs` on, with one register of a block. */
INLINE vf add_remainders(const rp_coding K, const coded_tile *t, const uint8_t *block, int column,
                         const uint8_t *inputs, const chunk_sums *sums, vf y) {
    widener w = begin_block(K, t->info, block, t->layout, t->block, column, NULL);
    uintptr_t ahead = (uintptr_t)block + CODED_DISTANCE;
    const vf scale = vf_load_bf16(block + t->layout.scales + 2 * column);
    for (size_t done = 0; done < t->block; done += t->group, inputs += RP_ROW_TRAILER) {
        const uint8_t *last = inputs + t->group;
        vi sum = vi_set(0);
        _Pragma("GCC unroll 1") for (; inputs < last; inputs += RP_CHUNK) {
            UNROLL (quad, 8)
                if (column == 0) prefetch_quad(K, quad, &ahead, t->chunk_size);
            sum = vi_add(sum, dot_remainders(K, &w, inputs, sums++));
        }
        y = vf_fma(vf_from_int(undo_zero(K, sum)) * scale, vf_broadcast(last + sizeof(int32_t)), y);
    }
    return y;
}

INLINE void multiply_by_remainders(const rp_coding K, const coded_tile *tile) {
    const coded_tile t = *tile;
    chunk_sums sums[MOST_SUMMED_INPUTS / RP_CHUNK];
    sum_chunks(t.rows[0], t.n_inputs, t.group, sums);
    const size_t row_step = rp_quantized_size((int32_t)t.block, (int32_t)t.group);
    const uint8_t *block = t.strips;
    for (int s = 0; s < t.n_strips; s++) {
        vf y[RP_STRIP / WIDTH] = {0};
        const uint8_t *inputs = t.rows[0];
        for (size_t at = 0; at < t.n_inputs; at += t.block) {
            _Pragma("GCC unroll 1") for (int c = 0; c < RP_STRIP / WIDTH; c++) y[c] =
                add_remainders(K, &t, block, c * WIDTH, inputs, sums + at / RP_CHUNK, y[c]);
            inputs += row_step;
            block += t.layout.size;
        }
        UNROLL (c, RP_STRIP / WIDTH) write_register(&t, 0, s, c, y[c]);
    }
}
#endif

INLINE void widen_strip(const rp_coding K, const coded_tile *tile) {
    const coded_tile t = *tile;
    const size_t scales_size = RP_STRIP * sizeof(uint16_t);
    const uint8_t *block = t.strips;
    uint8_t *first = t.widened, *out = first;
    for (size_t done = 0; done < t.n_inputs; done += t.block, block += t.layout.size, first = out) {
        _Pragma("GCC unroll 1") for (int column = 0; column < RP_STRIP; column += WIDTH) {
            vwords entries[MOST_ENTRIES];
            widener w = begin_block(K, t.info, block, t.layout, t.block, column, entries);
            uintptr_t ahead = (uintptr_t)block + CODED_DISTANCE;
            out = first;
            for (size_t at = 0; at < t.block; at += t.group, out += scales_size) {
                _Pragma("GCC unroll 1") for (size_t i = 0; i < t.group; i += RP_CHUNK) {
                    UNROLL (quad, 8) {
                        if (column == 0) prefetch_quad(K, quad, &ahead, t.chunk_size);
                        const vi codes = widen_quad(K, &w, quad, 128);
                        memcpy(out + 4 * column, &codes, sizeof codes);
                        out += RP_WORD_ROW;
                    }
                }
                memcpy(out, block + t.layout.scales, scales_size);
            }
        }
    }
}

/* Returns false for a row that is too long, which then goes through the tile of two. */
INLINE bool multiply_one_row(const rp_coding K, const coded_tile *t) {
#if defined(RP_HAS_PAIRS)
    if (rp_codings[K].runs == RP_RUNS_SHIFTED) {
        if (t->n_inputs > MOST_SUMMED_INPUTS) return false;
        multiply_by_remainders(K, t);
        return true;
    }
#endif
    multiply_strips(K, 1, t);
    return true;
}

INLINE void run_coded(const rp_coding K, const coded_tile *t) {
    if (t->n_rows == 1 && multiply_one_row(K, t)) return;
    if (t->n_rows == 0) {
        widen_strip(K, t);
    } else if (t->n_rows <= 2) {
        multiply_strips(K, 2, t);
    } else if (t->n_rows <= 4 || CODED_TILE_ROWS == 4) {
        multiply_strips(K, 4, t);
    } else if (t->n_rows <= 8) {
        multiply_strips(K, 8, t);
    } else {
        multiply_strips(K, CODED_TILE_ROWS, t);
    }
}

/* One function for each kind keeps the compiler quick. */
#define CODED_KERNEL(K)                                                                            \
    static __attribute__((noinline)) void run_##K(const coded_tile *t) {                           \
        run_coded(RP_CODING_##K, t);                                                               \
    }
CODED_KERNEL(Q8)
CODED_KERNEL(Q6)
CODED_KERNEL(Q5)
CODED_KERNEL(Q4)
CODED_KERNEL(Q3)
CODED_KERNEL(Q2)
CODED_KERNEL(IQ4)
CODED_KERNEL(NVFP4)
CODED_KERNEL(IQ2_S)

static void run_coded_tile(rp_coding coding, const coded_tile *t) {
    switch (coding) {
    case RP_CODING_Q8: run_Q8(t); break;
    case RP_CODING_Q6: run_Q6(t); break;
    case RP_CODING_Q5: run_Q5(t); break;
    case RP_CODING_Q4: run_Q4(t); break;
    case RP_CODING_Q3: run_Q3(t); break;
    case RP_CODING_Q2: run_Q2(t); break;
    case RP_CODING_IQ4:
    case RP_CODING_MXFP4: run_IQ4(t); break;
    case RP_CODING_NVFP4: run_NVFP4(t); break;
    default: run_IQ2_S(t);
    }
}

static coded_tile tile_for(const rp_matrix *coded, const rp_strips *strips) {
    const rp_block_layout layout = rp_coded_layout(strips->coding, strips->block);
    return (coded_tile){.info = &rp_codings[strips->coding],
                        .layout = layout,
                        .block = (size_t)strips->block,
                        .group = (size_t)coded->group,
                        .n_inputs = (size_t)coded->n_inputs,
                        .chunk_size = layout.size / (size_t)(strips->block / RP_CHUNK),
                        .strips = coded->data + strips->offset};
}

static void widen(const rp_matrix *coded, int32_t first_column, int32_t n_columns, uint8_t *out) {
    const rp_matrix widened = rp_widened(coded, n_columns, out);
    for (int32_t c = 0; c < n_columns; c += RP_STRIP, out += rp_strip_size(&widened)) {
        const rp_strips strip = rp_find_strip(coded, first_column + c);
        coded_tile t = tile_for(coded, &strip);
        t.widened = out;
        run_coded_tile(strip.coding, &t);
    }
}

static void multiply_part(const rp_product *p, const rp_strips *strips) {
    coded_tile t = tile_for(p->matrix, strips);
    t.out_stride = p->out_stride;
    t.strip_step = (size_t)strips->step * RP_STRIP;
    t.add = p->add;
    float *first_out = p->out + (strips->first * RP_STRIP - p->first_column);
    const int32_t most = p->n_rows > CODED_TILE_ROWS ? SHARED_STRIPS : strips->count;
    for (int32_t s = 0; s < strips->count; s += most, t.strips += t.n_strips * strips->size) {
        t.n_strips = rp_smaller(strips->count - s, most);
        for (int32_t row = 0; row < p->n_rows; row += t.n_rows) {
            t.n_rows = rp_smaller(p->n_rows - row, CODED_TILE_ROWS);
            for (int r = 0; r < CODED_TILE_ROWS; r++)
                t.rows[r] = p->rows + (size_t)(row + rp_smaller(r, t.n_rows - 1)) * p->row_size;
            t.out = first_out + row * t.out_stride + s * t.strip_step;
            run_coded_tile(strips->coding, &t);
        }
    }
}

static void multiply_coded(const rp_product *p) {
    for (int part = 0; part < RP_MAX_PARTS; part++) {
        const rp_strips strips = rp_part_strips(p->matrix, part, p->first_column, p->n_columns);
        if (strips.count > 0) multiply_part(p, &strips);
    }
}

#endif
