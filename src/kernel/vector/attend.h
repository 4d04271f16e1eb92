/* kernel/vector/attend.h: attention. All the rows go through a tile together, in phases: scores,
 * levels, weights, values. */
#ifndef RP_KERNEL_VECTOR_ATTEND_H
#define RP_KERNEL_VECTOR_ATTEND_H

#include "kernel/vector/softmax.h"

enum {
    BURST = 8, /* lines to prefetch on either side of the softmax, to keep memory busy through it */
};

/* The rows go through a u8 tile in passes of ATTEND_ROWS. Up to two of those wait for memory. */
typedef enum { QUICK_PASS /* a single one, on AVX-512 */, SOME_PASSES, MORE_PASSES } passes;

INLINE passes count_passes(int n_rows) {
    if (WIDTH > 8 && n_rows <= ATTEND_ROWS) return QUICK_PASS;
    return n_rows <= 2 * ATTEND_ROWS ? SOME_PASSES : MORE_PASSES;
}

/* A tile's worth of bytes is prefetched during a tile's passes, so few must each fetch more. A
 * quick pass reads strip after strip if its rows are enough to keep the multipliers busy. */
INLINE byte_tile attention_tile(const int R, const bool signed_columns, const passes kind) {
    const int C = kind == QUICK_PASS && R > 2 ? RP_STRIP / WIDTH : tile_registers(R);
    const int lines = 4 * C * WIDTH / RP_STRIP; /* for every 16 inputs */
    return (byte_tile){R, C, signed_columns, kind == MORE_PASSES ? (5 * lines + 15) / 16 : lines,
                       0};
}

INLINE prefetcher copy_prefetcher(const workspace *w, const passes kind) {
    prefetcher ahead = w->ahead;
    ahead.takes_turns = kind == SOME_PASSES;
    return ahead;
}

INLINE void prefetch_burst(const passes kind, workspace *w) {
    if (kind == MORE_PASSES) return;
    prefetcher ahead = copy_prefetcher(w, kind);
    UNROLL (i, BURST) prefetch_next(&ahead);
    w->ahead = ahead;
}

INLINE void scores_f16(const int R, const int size, const uint8_t *tile, workspace *w, int first) {
    const int C = tile_registers(R);
    const float *queries[MAX_ROWS];
    UNROLL (r, R) queries[r] = w->queries[first + r];
    for (int slot = 0; slot < RP_TILE; slot += C * WIDTH) {
        vf sums[MAX_ROWS][MAX_REGISTERS];
        float_dots(R, C, false, tile + 2 * slot, 2 * (size_t)RP_STRIP, 2 * (size_t)RP_TILE, queries,
                   0, size, sums);
        UNROLL (r, R)
            UNROLL (c, C) vf_store(w->scores[first + r] + slot + c * WIDTH, sums[r][c]);
    }
}

/* With `weighs`, the rows' scores of the tile before are turned into weights between the products,
 * which leave idle the units that those mostly need. */
INLINE void scores_u8(const int R, const passes kind, const bool weighs, const int size,
                      const uint8_t *tile, const uint8_t *before, workspace *w, int first) {
    const byte_tile shape = attention_tile(R, false, kind);
    const uint8_t *queries[MAX_ROWS];
    const int n_parts = weighs ? R : 1;
    const size_t part = (size_t)(size / n_parts);
    prefetcher ahead = copy_prefetcher(w, kind);
    UNROLL (r, R) queries[r] = (const uint8_t *)(w->queries[first + r] + size);
    for (int slot = 0; slot < RP_TILE; slot += shape.registers * WIDTH) {
        vi sums[MAX_ROWS][MAX_REGISTERS];
        UNROLL (r, R)
            UNROLL (c, shape.registers) sums[r][c] = vi_broadcast(queries[r] + size);
        _Pragma("GCC unroll 1") for (int r = 0; r < n_parts; r++) {
            if (weighs) weigh_row(true, false, size, before, w, first + r);
            byte_dots(shape, tile + slot * size + r * part * RP_STRIP, (size_t)RP_STRIP * size,
                      queries, r * part, part, sums, &ahead);
        }
        UNROLL (r, R) store_scores(size, tile, w, first + r, slot, shape.registers, sums[r]);
    }
    w->ahead = ahead;
}

INLINE void values_u8(const int R, const passes kind, const int size, const uint8_t *tile,
                      workspace *w, int first) {
    const byte_tile shape = attention_tile(R, true, kind);
    const uint8_t *values = tile + rp_tile_values(size), *weights[MAX_ROWS];
    prefetcher ahead = copy_prefetcher(w, kind);
    UNROLL (r, R) weights[r] = w->weights[first + r];
    for (int d = 0; d < size; d += shape.registers * WIDTH) {
        vi sums[MAX_ROWS][MAX_REGISTERS];
        UNROLL (r, R)
            UNROLL (c, shape.registers) sums[r][c] = vi_set(0);
        byte_dots(shape, values + d * RP_TILE, (size_t)RP_STRIP * RP_TILE, weights, 0, RP_TILE,
                  sums, &ahead);
        __asm__ volatile("" : : "r"(w) : "memory"); /* or the factors take the sums' registers */
        UNROLL (r, R) {
            vf floats[MAX_REGISTERS];
            UNROLL (c, shape.registers) floats[c] = vf_from_int(sums[r][c]);
            add_to_state(w, first + r, d, shape.registers, floats);
        }
    }
    w->ahead = ahead;
}

/* The rows must see the same slots. No other slot is read, since it might hold a NaN. */
INLINE void values_f16(const int R, const int size, const uint8_t *tile, workspace *w, int first,
                       uint64_t mask) {
    if (!mask) return;
    const int C = tile_registers(R);
    const size_t slot_size = 2 * (size_t)size;
    const float *weights[MAX_ROWS];
    UNROLL (r, R) weights[r] = w->scores[first + r];
    for (int d = 0; d < size; d += C * WIDTH) {
        vf sums[MAX_ROWS][MAX_REGISTERS];
        float_dots(R, C, false, tile + RP_TILE * slot_size + 2 * d, 2 * (size_t)RP_STRIP, slot_size,
                   weights, __builtin_ctzll(mask), RP_TILE - __builtin_clzll(mask), sums);
        UNROLL (r, R) add_to_state(w, first + r, d, C, sums[r]);
    }
}

INLINE void softmax(const bool is_u8, bool masked, const int size, const uint8_t *tile,
                    workspace *w) {
    measure_tile(is_u8, masked, size, tile, w);
    raise_levels(size, w);
    find_weights(is_u8, masked, size, tile, w);
}

INLINE int pass_rows(const workspace *w, int first) {
    return w->n_rows - first < ATTEND_ROWS ? w->n_rows - first : ATTEND_ROWS;
}

INLINE void score_tile_u8(const passes kind, const int size, const uint8_t *tile, workspace *w) {
    for (int first = 0; first < w->n_rows; first += ATTEND_ROWS) {
        WITH_ROWS(pass_rows(w, first), ATTEND_ROWS,
                  scores_u8(R, kind, false, size, tile, NULL, w, first));
    }
    prefetch_burst(kind, w);
}

INLINE void add_values_u8(const passes kind, const int size, const uint8_t *tile, workspace *w) {
    prefetch_burst(kind, w);
    for (int first = 0; first < w->n_rows; first += ATTEND_ROWS) {
        WITH_ROWS(pass_rows(w, first), ATTEND_ROWS, values_u8(R, kind, size, tile, w, first));
    }
}

INLINE void attend_tile_f16(bool masked, const int size, const uint8_t *tile, workspace *w) {
    for (int first = 0; first < w->n_rows; first += ATTEND_ROWS) {
        WITH_ROWS(pass_rows(w, first), ATTEND_ROWS, scores_f16(R, size, tile, w, first));
    }
    softmax(false, masked, size, tile, w);
    for (int row = 0; masked && row < w->n_rows; row++)
        values_f16(1, size, tile, w, row, w->masks[row]);
    for (int first = 0; !masked && first < w->n_rows; first += ATTEND_ROWS) {
        WITH_ROWS(pass_rows(w, first), ATTEND_ROWS,
                  values_f16(R, size, tile, w, first, UINT64_MAX));
    }
}

/* The distance between prefetches that spreads one tile's bytes over one tile's work. */
INLINE size_t prefetch_step(const int size, int n_rows, passes kind) {
    const byte_tile shape = attention_tile(ATTEND_ROWS, false, kind);
    const size_t n_passes = (size_t)(n_rows + ATTEND_ROWS - 1) / ATTEND_ROWS;
    const size_t turns =
        (size_t)2 * RP_TILE * size / (16 * shape.registers * WIDTH); /* of a pass */
    const size_t count =
        n_passes * turns * shape.prefetches + (kind == MORE_PASSES ? 0 : 2 * BURST);
    return rp_tile_size(RP_TILE_U8, size) / count + 1;
}

/* Tiles lie scattered. For some passes it measures fastest to fetch each in quarters, during the
 * four tiles before it. The others fetch the next tile as one stream. */
INLINE void aim_prefetcher(const int size, const rp_attention *a, int t, passes kind,
                           workspace *w) {
    const size_t part = rp_tile_size(RP_TILE_U8, size) / RP_TILES_AHEAD;
    UNROLL (i, RP_TILES_AHEAD) {
        const int later = t + (kind == SOME_PASSES ? RP_TILES_AHEAD - i : 1);
        w->ahead.at[i] =
            (uintptr_t)a->tiles[later < a->n_tiles + a->n_ahead ? later : t].data + i * part;
    }
}

/* Whole passes of many rows. Each turn scores one tile and finishes the one before, so that
 * nothing waits for the long chain of operations that leads to a tile's levels. */
INLINE void attend_overlapped(const int size, const rp_attention *a, workspace *w) {
    bool masked = false;
    for (int t = 0; t <= a->n_tiles; t++) {
        const bool scores = t < a->n_tiles;
        const bool weighs = t > 0 && scores && !masked;
        const uint8_t *tile = scores ? a->tiles[t].data : NULL;
        const uint8_t *before = t > 0 ? a->tiles[t - 1].data : NULL;
        if (scores) aim_prefetcher(size, a, t, MORE_PASSES, w);
        if (before && !weighs) find_weights(true, masked, size, before, w);
        for (int first = 0; weighs && first < w->n_rows; first += ATTEND_ROWS)
            scores_u8(ATTEND_ROWS, MORE_PASSES, true, size, tile, before, w, first);
        for (int first = 0; scores && !weighs && first < w->n_rows; first += ATTEND_ROWS)
            scores_u8(ATTEND_ROWS, MORE_PASSES, false, size, tile, NULL, w, first);
        if (scores) masked = find_masks(a, t, w);
        if (scores) measure_tile(true, masked, size, tile, w);
        for (int first = 0; before && first < w->n_rows; first += ATTEND_ROWS)
            values_u8(ATTEND_ROWS, MORE_PASSES, size, before, w, first);
        if (scores) raise_levels(size, w);
    }
}

INLINE void attend(const bool is_u8, const int size, const rp_attention *a) {
    workspace w;
    open_workspace(size, a, &w);
    const passes kind = count_passes(a->n_rows);
    const bool overlaps = is_u8 && tile_registers(ATTEND_ROWS) == TILE_REGISTERS &&
                          kind == MORE_PASSES && a->n_rows % ATTEND_ROWS == 0;
    w.ahead.step = prefetch_step(size, a->n_rows, kind);
    if (overlaps) attend_overlapped(size, a, &w);
    for (int t = 0; !overlaps && t < a->n_tiles; t++) {
        const uint8_t *tile = a->tiles[t].data;
        const bool masked = find_masks(a, t, &w);
        if (!is_u8) {
            attend_tile_f16(masked, size, tile, &w);
            continue;
        }
        aim_prefetcher(size, a, t, kind, &w);
        UNROLL (k, MORE_PASSES + 1) {
            if (kind == (passes)k) score_tile_u8((passes)k, size, tile, &w);
        }
        softmax(true, masked, size, tile, &w);
        UNROLL (k, MORE_PASSES + 1) {
            if (kind == (passes)k) add_values_u8((passes)k, size, tile, &w);
        }
    }
    close_workspace(size, &w);
}

/* With a constant size, the short loops unroll. */
static void attend_u8(const rp_attention *attention) {
    if (attention->size == 64) {
        attend(true, 64, attention);
    } else if (attention->size == 128) {
        attend(true, 128, attention);
    } else {
        attend(true, attention->size, attention);
    }
}

static void attend_f16(const rp_attention *attention) {
    attend(false, attention->size, attention);
}

#endif
