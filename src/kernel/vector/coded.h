/* kernel/vector/coded.h: the product with a coded matrix, which widens in registers, and the
 * widening of whole strips for the int8 product.
 *
 * A tile is one register of columns by some rows, so each widened quad serves all of its rows. A
 * few strips that lie far apart take turns, block by block, since memory delivers several streams
 * faster than one. */
#ifndef RP_KERNEL_VECTOR_CODED_H
#define RP_KERNEL_VECTOR_CODED_H

#include "kernel/vector/widen.h"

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
    CODED_STREAMS = 4,
    CODED_DISTANCE = 2048, /* bytes by which each stream is prefetched */
};

typedef struct {
    const rp_coding_info *info;
    rp_block_layout layout;
    size_t block, group, n_inputs;
    const uint8_t *strips[CODED_STREAMS];
    int n_strips, n_rows;
    const uint8_t *rows[CODED_TILE_ROWS];     /* the last is repeated, to fill a tile */
    float (*sums)[CODED_TILE_ROWS][RP_STRIP]; /* for each strip; they start as zeros */
    uint8_t *widened;                         /* without rows: where the one strip goes */
} coded_tile;

/* Each chunk prefetches as many lines as its share of the block can touch. */
INLINE void prefetch_chunk(const rp_coding K, uintptr_t *ahead, size_t step) {
    UNROLL (i, rp_codings[K].low_bits + rp_codings[K].high_bits + 1) prefetch(*ahead + i * LINE);
    *ahead += step;
}

/* Takes R rows from byte `at` on through one register of a block. A few rows have several sums
 * each, so that no dot product waits for the one before it. */
INLINE void multiply_block(const rp_coding K, const int R, const coded_tile *t,
                           const uint8_t *block, int column, size_t at, size_t chunk_size,
                           float y[][RP_STRIP]) {
    const int chains = R <= 2 ? 2 : 1;
    const size_t group = t->group, end = at + t->block / group * (group + RP_ROW_TRAILER);
    vwords entries[MOST_ENTRIES];
    widener w = begin_block(K, t->info, block, t->layout, t->block, column, entries);
    uintptr_t ahead = (uintptr_t)block + CODED_DISTANCE;
    const vf scale = vf_load_bf16(block + t->layout.scales + 2 * column);
    for (; at < end; at += RP_ROW_TRAILER) {
        vi sums[CODED_TILE_ROWS];
        UNROLL (r, R * chains)
            sums[r] =
                RP_CODE_OFFSET != 0 && r < R ? vi_broadcast(t->rows[r] + at + group) : vi_set(0);
        _Pragma("GCC unroll 1") for (const size_t last = at + group; at < last; at += RP_CHUNK) {
            if (column == 0) prefetch_chunk(K, &ahead, chunk_size);
            UNROLL (quad, 8) {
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
            vf_store(y[r] + column,
                     vf_fma(vf_from_int(sum) * scale, row_scale, vf_load(y[r] + column)));
        }
    }
}

INLINE void multiply_strips(const rp_coding K, const int R, const coded_tile *tile) {
    const coded_tile t = *tile; /* a copy, which no store can change */
    const size_t chunk_size = t.layout.size / (t.block / RP_CHUNK);
    const size_t row_step = rp_quantized_size((int32_t)t.block, (int32_t)t.group);
    for (size_t done = 0, offset = 0, at = 0; done < t.n_inputs; done += t.block) {
        for (int s = 0; s < t.n_strips; s++) {
            _Pragma("GCC unroll 1") for (int column = 0; column < RP_STRIP; column += WIDTH)
                multiply_block(K, R, &t, tile->strips[s] + offset, column, at, chunk_size,
                               t.sums[s]);
        }
        offset += t.layout.size;
        at += row_step;
    }
}

INLINE void widen_strip(const rp_coding K, const coded_tile *tile) {
    const coded_tile t = *tile;
    const size_t chunk_size = t.layout.size / (t.block / RP_CHUNK),
                 scales_size = 2 * (size_t)RP_STRIP;
    const uint8_t *block = t.strips[0];
    uint8_t *first = t.widened, *out = first;
    for (size_t done = 0; done < t.n_inputs; done += t.block, block += t.layout.size, first = out) {
        _Pragma("GCC unroll 1") for (int column = 0; column < RP_STRIP; column += WIDTH) {
            vwords entries[MOST_ENTRIES];
            widener w = begin_block(K, t.info, block, t.layout, t.block, column, entries);
            uintptr_t ahead = (uintptr_t)block + CODED_STREAMS * (size_t)CODED_DISTANCE;
            out = first;
            for (size_t at = 0; at < t.block; at += t.group, out += scales_size) {
                _Pragma("GCC unroll 1") for (size_t i = 0; i < t.group; i += RP_CHUNK) {
                    if (column == 0) prefetch_chunk(K, &ahead, chunk_size);
                    UNROLL (quad, 8) {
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

INLINE void run_coded(const rp_coding K, const coded_tile *t) {
    if (t->n_rows == 0) {
        widen_strip(K, t);
    } else if (t->n_rows == 1) {
        multiply_strips(K, 1, t);
    } else if (t->n_rows == 2) {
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
    return (coded_tile){.info = &rp_codings[strips->coding],
                        .layout = rp_coded_layout(strips->coding, strips->block),
                        .block = (size_t)strips->block,
                        .group = (size_t)coded->group,
                        .n_inputs = (size_t)coded->n_inputs};
}

static void widen(const rp_matrix *coded, int32_t first_column, int32_t n_columns, uint8_t *out) {
    const rp_matrix widened = rp_widened(coded, n_columns, out);
    for (int32_t c = 0; c < n_columns; c += RP_STRIP, out += rp_strip_size(&widened)) {
        const rp_strips strip = rp_find_strip(coded, first_column + c);
        coded_tile t = tile_for(coded, &strip);
        t.strips[0] = coded->data + strip.offset;
        t.widened = out;
        run_coded_tile(strip.coding, &t);
    }
}

/* Takes some rows through the tile's strips, whose outputs begin `gap` columns apart. */
static void multiply_pass(const rp_product *p, rp_coding coding, coded_tile *t, int32_t first_row,
                          int32_t column, int32_t gap) {
    _Alignas(64) float sums[CODED_STREAMS][CODED_TILE_ROWS][RP_STRIP];
    const int filled = t->n_rows > 2 ? rp_round_up(t->n_rows, 4) : t->n_rows;
    for (int r = 0; r < filled; r++) {
        t->rows[r] = p->rows + (size_t)(first_row + rp_smaller(r, t->n_rows - 1)) * p->row_size;
        UNROLL (s, CODED_STREAMS) memset(sums[s][r], 0, sizeof sums[s][r]);
    }
    t->sums = sums;
    run_coded_tile(coding, t);
    for (int r = 0; r < t->n_rows; r++) {
        for (int s = 0; s < t->n_strips; s++) {
            float *out = p->out + (size_t)(first_row + r) * p->out_stride + column + s * gap;
            UNROLL (c, RP_STRIP / WIDTH) {
                const vf y = vf_load(sums[s][r] + c * WIDTH);
                vf_store(out + c * WIDTH, p->add ? vf_load(out + c * WIDTH) + y : y);
            }
        }
    }
}

static void multiply_part(const rp_product *p, const rp_strips *strips) {
    coded_tile t = tile_for(p->matrix, strips);
    const int32_t length = rp_divide_up(strips->count, CODED_STREAMS); /* of a stream, in strips */
    for (int32_t i = 0; i < length; i++) {
        t.n_strips = 0;
        for (int32_t s = i; s < strips->count; s += length)
            t.strips[t.n_strips++] = p->matrix->data + strips->offset + (size_t)s * strips->size;
        const int32_t column = (strips->first + i * strips->step) * RP_STRIP - p->first_column;
        for (int32_t row = 0; row < p->n_rows; row += t.n_rows) {
            t.n_rows = rp_smaller(p->n_rows - row, CODED_TILE_ROWS);
            multiply_pass(p, strips->coding, &t, row, column, length * strips->step * RP_STRIP);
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
