/* kernel/vector/attend.h: attention. All the rows go through a tile together, in phases: scores,
 * levels, weights, values. What is one number for a row in the reference is a lane here. */
#ifndef RP_KERNEL_VECTOR_ATTEND_H
#define RP_KERNEL_VECTOR_ATTEND_H

#include "kernel/vector/dots.h"

enum {
    TILE_REGISTERS = RP_TILE / WIDTH,
    BURST = 8, /* lines to prefetch on either side of the softmax, to keep memory busy through it */
};

typedef struct {
    _Alignas(LINE) float scores[RP_ATTEND_ROWS][RP_TILE]; /* for f16, later the weights */
    uint8_t weights[RP_ATTEND_ROWS][RP_TILE];
    vf maxima[RP_ATTEND_ROWS], anchor_sums[RP_ATTEND_ROWS];
    float tops[RP_ATTEND_ROWS], factors[RP_ATTEND_ROWS], levels[RP_ATTEND_ROWS];
    /* From find_levels to raise_levels. A bit is set for each row whose level rises. */
    float next_factors[RP_ATTEND_ROWS], shrinks[RP_ATTEND_ROWS];
    uint32_t risen;
    uint64_t masks[RP_ATTEND_ROWS];
    const float *queries[RP_ATTEND_ROWS];
    float *states[RP_ATTEND_ROWS];
    int n_rows;
    int32_t greatest_start, least_limit; /* of the rows */
    prefetcher ahead;
} workspace;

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

INLINE void find_maxima(const bool masked, workspace *w) {
    for (int r = 0; r < w->n_rows; r++) {
        vf x[TILE_REGISTERS];
        UNROLL (c, TILE_REGISTERS) {
            x[c] = vf_load(w->scores[r] + c * WIDTH);
            if (masked)
                x[c] = vf_select((uint32_t)(w->masks[r] >> c * WIDTH), x[c], vf_set(-INFINITY));
        }
        UNROLL (c, TILE_REGISTERS - 1)
            x[c] = vf_max(x[2 * c % TILE_REGISTERS], x[(2 * c + 1) % TILE_REGISTERS]);
        w->maxima[r] = x[TILE_REGISTERS - 2];
    }
}

/* Several rows at a time, since each is a chain. Those past the last repeat it. */
INLINE void multiply_anchor(const int size, const uint8_t *anchor, workspace *w) {
    enum { R = 4 };
    for (int first = 0; first < w->n_rows; first += R) {
        vf lanes[R][LANE_REGISTERS];
        UNROLL (r, R)
            UNROLL (c, LANE_REGISTERS) lanes[r][c] = vf_set(0);
        for (int block = 0; block < size; block += RP_BLOCK) {
            UNROLL (c, RP_BLOCK / WIDTH) {
                const int d = block + c * WIDTH;
                const vf values = vf_load_f16(anchor + 2 * d);
                UNROLL (r, R) {
                    vf *lane = &lanes[r][c % LANE_REGISTERS];
                    *lane = vf_fma(vf_load(w->queries[first + r] + d), values, *lane);
                }
            }
        }
        UNROLL (r, R) w->anchor_sums[first + r] = vf_join_lanes(lanes[r]);
    }
}

/* Leaves the states and `factors` as they are, for the tile before. */
INLINE void find_levels(const bool is_u8, workspace *w) {
    uint32_t risen = 0;
    for (int first = 0; first < w->n_rows; first += WIDTH) {
        const vf top = vf_fold_rows(w->maxima + first, MAXIMUM), old = vf_load(w->levels + first);
        const vf level =
            top - vf_set(is_u8 ? RP_WEIGHT_BITS : 0) + vf_fold_rows(w->anchor_sums + first, SUM);
        const vf raised = vf_max(vf_ceil(level), old);
        vf_store(w->tops + first, top);
        vf_store(w->levels + first, raised);
        vf_store(w->next_factors + first, vf_exp2(level - raised, &rp_exp2_fine));
        vf_store(w->shrinks + first, vf_exp2(old - raised, &rp_exp2_fine));
        risen |= vf_greater(raised, old) << first; /* never an unused row: its top is -infinity */
    }
    w->risen = risen;
}

/* Rescales the few states whose level rises. */
INLINE void raise_levels(const int size, workspace *w) {
    memcpy(w->factors, w->next_factors, sizeof w->factors);
    for (uint32_t risen = w->risen; risen; risen &= risen - 1) {
        const int r = __builtin_ctz(risen);
        const vf shrink = vf_set(w->shrinks[r]);
        float *state = w->states[r];
        for (int i = 0; i < size + RP_LANES; i += WIDTH)
            vf_store(state + i, vf_load(state + i) * shrink);
    }
}

INLINE void weigh_row(const bool is_u8, const bool masked, const int size, const uint8_t *tile,
                      workspace *w, int r) {
    const float *inverses = (const float *)(tile + rp_tile_scales(size)) + 2 * RP_TILE;
    const vf top = vf_set(w->tops[r]);
    vf lanes[LANE_REGISTERS];
    vi codes[4];
    UNROLL (c, LANE_REGISTERS) lanes[c] = vf_set(0);
    UNROLL (c, TILE_REGISTERS) {
        float *scores = w->scores[r] + c * WIDTH;
        vf weight = vf_exp2(vf_load(scores) - top, is_u8 ? &rp_exp2_weight : &rp_exp2_fine);
        vf *lane = &lanes[c % LANE_REGISTERS];
        vf sum = is_u8 ? vf_fma(weight, vf_load(inverses + c * WIDTH), *lane) : *lane + weight;
        if (masked) {
            const uint32_t bits = (uint32_t)(w->masks[r] >> c * WIDTH);
            weight = vf_select(bits, weight, vf_set(0));
            sum = vf_select(bits, sum, *lane);
        }
        *lane = sum;
        codes[c % 4] = vi_round(weight);
        if (!is_u8) vf_store(scores, weight);
        if (is_u8 && c % 4 == 3) vi_store_bytes(w->weights[r] + (c - 3) * WIDTH, codes, false);
    }
    float *total = w->states[r] + size;
    UNROLL (c, LANE_REGISTERS) {
        vf_store(total + c * WIDTH,
                 vf_fma(lanes[c], vf_set(w->factors[r]), vf_load(total + c * WIDTH)));
    }
}

INLINE void find_weights(const bool is_u8, bool masked, const int size, const uint8_t *tile,
                         workspace *w) {
    for (int r = 0; masked && r < w->n_rows; r++) weigh_row(is_u8, true, size, tile, w, r);
    for (int r = 0; !masked && r < w->n_rows; r++) weigh_row(is_u8, false, size, tile, w, r);
}

/* With `weighs`, the rows' scores of the tile before are turned into weights between the products,
 * which leave idle the units that those mostly need. */
INLINE void scores_u8(const int R, const passes kind, const bool weighs, const int size,
                      const uint8_t *tile, const uint8_t *before, workspace *w, int first) {
    const byte_tile shape = attention_tile(R, false, kind);
    const uint8_t *queries[MAX_ROWS];
    const float *scales = (const float *)(tile + rp_tile_scales(size));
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
        UNROLL (r, R) {
            const vf query_scale = vf_broadcast(queries[r] + size + sizeof(int32_t));
            UNROLL (c, shape.registers) {
                const int j = slot + c * WIDTH;
                const vf dot = vf_from_int(sums[r][c]) * vf_load(scales + j);
                vf_store(w->scores[first + r] + j,
                         vf_fma(dot, query_scale, vf_load(scales + RP_TILE + j)));
            }
        }
    }
    w->ahead = ahead;
}

INLINE void add_to_state(const workspace *w, int row, int d, const int C, const vf *sums) {
    float *state = w->states[row] + d;
    const vf factor = vf_set(w->factors[row]);
    UNROLL (c, C) vf_store(state + c * WIDTH, vf_fma(sums[c], factor, vf_load(state + c * WIDTH)));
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

/* From a tile's scores to what raise_levels needs. */
INLINE void measure_tile(const bool is_u8, bool masked, const int size, const uint8_t *tile,
                         workspace *w) {
    multiply_anchor(size, tile + (is_u8 ? rp_tile_anchor(size) : rp_f16_tile_anchor(size)), w);
    if (masked) {
        find_maxima(true, w);
    } else {
        find_maxima(false, w);
    }
    find_levels(is_u8, w);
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

INLINE void open_workspace(const int size, const rp_attention *a, workspace *w) {
    w->n_rows = a->n_rows;
    w->greatest_start = 0;
    w->least_limit = INT32_MAX;
    for (int r = 0; r < RP_ATTEND_ROWS; r++) {
        const rp_attention_row *row = &a->rows[rp_smaller(r, a->n_rows - 1)];
        w->queries[r] = row->query;
        w->states[r] = row->state;
        w->maxima[r] = vf_set(-INFINITY);
        w->anchor_sums[r] = vf_set(0);
        w->levels[r] = r < a->n_rows ? row->state[size + RP_LANES] : 0;
        w->greatest_start = rp_larger(w->greatest_start, row->start);
        w->least_limit = rp_smaller(w->least_limit, row->limit);
    }
}

INLINE void close_workspace(const int size, const workspace *w) {
    for (int r = 0; r < w->n_rows; r++) w->states[r][size + RP_LANES] = w->levels[r];
}

/* Returns whether some row does not see all of tile t. Only then are the masks filled in. */
INLINE bool find_masks(const rp_attention *a, int t, workspace *w) {
    uint64_t common =
        a->masks ? UINT64_MAX : rp_tile_mask(&a->tiles[t], w->greatest_start, w->least_limit);
    for (int r = 0; (a->masks || common != UINT64_MAX) && r < a->n_rows; r++)
        common &= w->masks[r] = rp_attention_slots(a, t, r);
    return common != UINT64_MAX;
}

/* Whole passes of many rows. Each turn scores one tile and finishes the one before, so that
 * nothing waits for the long chain of operations that leads to a tile's levels. */
INLINE void attend_overlapped(const int size, const rp_attention *a, workspace *w) {
    bool masked = false;
    for (int t = 0; t <= a->n_tiles; t++) {
        const bool scores = t<a->n_tiles, weighs = t> 0 && scores && !masked;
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

/* With a constant size, the short loops unroll and the anchor stays in registers. */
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
