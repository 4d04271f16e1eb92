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
    uint64_t masks[RP_ATTEND_ROWS];
    const rp_attention_row *rows;
    const uint8_t *tile;
    int n_rows;
    prefetcher ahead;
} workspace;

/* The lines that a pass of R rows reads for every 16 inputs. */
INLINE int pass_lines(const int R) {
    return 4 * tile_registers(R) * WIDTH / RP_STRIP;
}

/* A tile's worth of bytes is prefetched during a tile's passes, so few must each fetch more. */
INLINE byte_tile attention_tile(const int R, const bool signed_columns, const bool few_rows) {
    const int lines = pass_lines(R), prefetches = few_rows ? lines : (5 * lines + 15) / 16;
    return (byte_tile){R, tile_registers(R), signed_columns, prefetches, 0};
}

INLINE prefetcher copy_prefetcher(const workspace *w, const bool few_rows) {
    prefetcher ahead = w->ahead;
    ahead.takes_turns = few_rows;
    return ahead;
}

INLINE void prefetch_burst(workspace *w) {
    prefetcher ahead = copy_prefetcher(w, true);
    UNROLL (i, BURST) prefetch_next(&ahead);
    w->ahead = ahead;
}

INLINE void scores_u8(const int R, const bool few_rows, const int size, workspace *w, int first) {
    const byte_tile shape = attention_tile(R, false, few_rows);
    const uint8_t *tile = w->tile, *queries[MAX_ROWS];
    const float *scales = (const float *)(tile + rp_tile_scales(size));
    prefetcher ahead = copy_prefetcher(w, few_rows);
    UNROLL (r, R) queries[r] = (const uint8_t *)(w->rows[first + r].query + size);
    for (int slot = 0; slot < RP_TILE; slot += shape.registers * WIDTH) {
        vi sums[MAX_ROWS][MAX_REGISTERS];
        UNROLL (r, R)
            UNROLL (c, shape.registers) sums[r][c] = vi_broadcast(queries[r] + size);
        byte_dots(shape, tile + slot * size, (size_t)RP_STRIP * size, queries, 0, (size_t)size,
                  sums, &ahead);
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

INLINE void scores_f16(const int R, const int size, workspace *w, int first) {
    const int C = tile_registers(R);
    const float *queries[MAX_ROWS];
    UNROLL (r, R) queries[r] = w->rows[first + r].query;
    for (int slot = 0; slot < RP_TILE; slot += C * WIDTH) {
        vf sums[MAX_ROWS][MAX_REGISTERS];
        float_dots(R, C, false, w->tile + 2 * slot, 2 * (size_t)RP_STRIP, 2 * (size_t)RP_TILE,
                   queries, 0, size, sums);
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

INLINE void multiply_anchor(const int size, workspace *w, size_t offset) {
    const uint8_t *halves = w->tile + offset;
    vf anchor[RP_MAX_HEAD / WIDTH];
    for (int d = 0; d < size; d += WIDTH) anchor[d / WIDTH] = vf_load_f16(halves + 2 * d);
    for (int r = 0; r < w->n_rows; r++) {
        const float *query = w->rows[r].query;
        vf lanes[LANE_REGISTERS];
        UNROLL (c, LANE_REGISTERS) lanes[c] = vf_set(0);
        for (int d = 0; d < size; d += RP_BLOCK) {
            UNROLL (c, RP_BLOCK / WIDTH) {
                vf *lane = &lanes[c % LANE_REGISTERS];
                *lane = vf_fma(vf_load(query + d + c * WIDTH), anchor[d / WIDTH + c], *lane);
            }
        }
        w->anchor_sums[r] = vf_join_lanes(lanes);
    }
}

/* Fills in `tops` and `factors`, and rescales the few states whose level rises. */
INLINE void raise_levels(const bool is_u8, const int size, workspace *w) {
    for (int first = 0; first < w->n_rows; first += WIDTH) {
        const vf top = vf_fold_rows(w->maxima + first, MAXIMUM), old = vf_load(w->levels + first);
        const vf level =
            top - vf_set(is_u8 ? RP_WEIGHT_BITS : 0) + vf_fold_rows(w->anchor_sums + first, SUM);
        const vf raised = vf_max(vf_ceil(level), old);
        vf_store(w->tops + first, top);
        vf_store(w->levels + first, raised);
        vf_store(w->factors + first, vf_exp2(level - raised, &rp_exp2_fine));

        uint32_t risen = vf_greater(raised, old); /* never an unused row: its top is -infinity */
        if (!risen) continue;
        float shrink[WIDTH];
        vf_store(shrink, vf_exp2(old - raised, &rp_exp2_fine));
        for (; risen; risen &= risen - 1) {
            const int r = __builtin_ctz(risen);
            float *state = w->rows[first + r].state;
            for (int i = 0; i < size + RP_LANES; i += WIDTH) {
                vf_store(state + i, vf_load(state + i) * vf_set(shrink[r]));
            }
        }
    }
}

INLINE void find_weights(const bool is_u8, const bool masked, const int size, workspace *w) {
    const float *inverses = (const float *)(w->tile + rp_tile_scales(size)) + 2 * RP_TILE;
    for (int r = 0; r < w->n_rows; r++) {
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
        float *total = w->rows[r].state + size;
        UNROLL (c, LANE_REGISTERS) {
            vf_store(total + c * WIDTH,
                     vf_fma(lanes[c], vf_set(w->factors[r]), vf_load(total + c * WIDTH)));
        }
    }
}

INLINE void add_to_state(const workspace *w, int row, int d, const int C, const vf *sums) {
    float *state = w->rows[row].state + d;
    const vf factor = vf_set(w->factors[row]);
    UNROLL (c, C) vf_store(state + c * WIDTH, vf_fma(sums[c], factor, vf_load(state + c * WIDTH)));
}

INLINE void values_u8(const int R, const bool few_rows, const int size, workspace *w, int first) {
    const byte_tile shape = attention_tile(R, true, few_rows);
    const uint8_t *values = w->tile + rp_tile_values(size), *weights[MAX_ROWS];
    prefetcher ahead = copy_prefetcher(w, few_rows);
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
INLINE void values_f16(const int R, const int size, workspace *w, int first, uint64_t mask) {
    if (!mask) return;
    const int C = tile_registers(R);
    const size_t slot_size = 2 * (size_t)size;
    const float *weights[MAX_ROWS];
    UNROLL (r, R) weights[r] = w->scores[first + r];
    for (int d = 0; d < size; d += C * WIDTH) {
        vf sums[MAX_ROWS][MAX_REGISTERS];
        float_dots(R, C, false, w->tile + RP_TILE * slot_size + 2 * d, 2 * (size_t)RP_STRIP,
                   slot_size, weights, __builtin_ctzll(mask), RP_TILE - __builtin_clzll(mask),
                   sums);
        UNROLL (r, R) add_to_state(w, first + r, d, C, sums[r]);
    }
}

INLINE void softmax(const bool is_u8, bool masked, const int size, workspace *w) {
    if (masked) {
        find_maxima(true, w);
        raise_levels(is_u8, size, w);
        find_weights(is_u8, true, size, w);
    } else {
        find_maxima(false, w);
        raise_levels(is_u8, size, w);
        find_weights(is_u8, false, size, w);
    }
}

INLINE int pass_rows(const workspace *w, int first) {
    return w->n_rows - first < ATTEND_ROWS ? w->n_rows - first : ATTEND_ROWS;
}

INLINE void attend_tile_u8(const bool few_rows, bool masked, const int size, workspace *w) {
    multiply_anchor(size, w, rp_tile_anchor(size));
    for (int first = 0; first < w->n_rows; first += ATTEND_ROWS) {
        WITH_ROWS(pass_rows(w, first), ATTEND_ROWS, scores_u8(R, few_rows, size, w, first));
    }
    if (few_rows) prefetch_burst(w);
    softmax(true, masked, size, w);
    if (few_rows) prefetch_burst(w);
    for (int first = 0; first < w->n_rows; first += ATTEND_ROWS) {
        WITH_ROWS(pass_rows(w, first), ATTEND_ROWS, values_u8(R, few_rows, size, w, first));
    }
}

INLINE void attend_tile_f16(bool masked, const int size, workspace *w) {
    for (int first = 0; first < w->n_rows; first += ATTEND_ROWS) {
        WITH_ROWS(pass_rows(w, first), ATTEND_ROWS, scores_f16(R, size, w, first));
    }
    multiply_anchor(size, w, rp_f16_tile_anchor(size));
    softmax(false, masked, size, w);
    for (int row = 0; masked && row < w->n_rows; row++) values_f16(1, size, w, row, w->masks[row]);
    for (int first = 0; !masked && first < w->n_rows; first += ATTEND_ROWS) {
        WITH_ROWS(pass_rows(w, first), ATTEND_ROWS, values_f16(R, size, w, first, UINT64_MAX));
    }
}

/* The distance between prefetches that spreads one tile's bytes over one tile's work. */
INLINE size_t prefetch_step(const int size, const workspace *w, bool few_rows) {
    const size_t passes = (size_t)(w->n_rows + ATTEND_ROWS - 1) / ATTEND_ROWS;
    const size_t lines = (size_t)2 * RP_TILE * size / LINE;
    const size_t each = (size_t)attention_tile(ATTEND_ROWS, false, few_rows).prefetches;
    const size_t count =
        passes * lines * each / (size_t)pass_lines(ATTEND_ROWS) + (few_rows ? 2 * BURST : 0);
    return rp_tile_size(RP_TILE_U8, size) / count + 1;
}

/* Tiles lie scattered, and memory delivers several of them at once faster than one. So for
 * few rows each is fetched in quarters, during the four tiles before it. */
INLINE void aim_prefetcher(const int size, const rp_attention *a, int t, bool few_rows,
                           workspace *w) {
    const size_t part = rp_tile_size(RP_TILE_U8, size) / RP_TILES_AHEAD;
    UNROLL (i, RP_TILES_AHEAD) {
        const int later = t + (few_rows ? RP_TILES_AHEAD - i : 1);
        w->ahead.at[i] =
            (uintptr_t)a->tiles[later < a->n_tiles + a->n_ahead ? later : t].data + i * part;
    }
}

INLINE void attend(const bool is_u8, const int size, const rp_attention *a) {
    workspace w;
    w.rows = a->rows;
    w.n_rows = a->n_rows;
    int32_t greatest_start = 0, least_limit = INT32_MAX;
    for (int r = 0; r < RP_ATTEND_ROWS; r++) {
        w.maxima[r] = vf_set(-INFINITY);
        w.anchor_sums[r] = vf_set(0);
        w.levels[r] = r < a->n_rows ? a->rows[r].state[size + RP_LANES] : 0;
    }
    for (int r = 0; r < a->n_rows; r++) {
        greatest_start = rp_larger(greatest_start, a->rows[r].start);
        least_limit = rp_smaller(least_limit, a->rows[r].limit);
    }
    const bool few_rows = a->n_rows <= 2 * ATTEND_ROWS;
    w.ahead.step = prefetch_step(size, &w, few_rows);
    for (int t = 0; t < a->n_tiles; t++) {
        const rp_tile *tile = &a->tiles[t];
        uint64_t common = a->masks ? UINT64_MAX : rp_tile_mask(tile, greatest_start, least_limit);
        for (int r = 0; (a->masks || common != UINT64_MAX) && r < a->n_rows; r++)
            common &= w.masks[r] = rp_attention_slots(a, t, r);
        const bool masked = common != UINT64_MAX;
        w.tile = tile->data;
        if (is_u8) aim_prefetcher(size, a, t, few_rows, &w);
        if (!is_u8) {
            attend_tile_f16(masked, size, &w);
        } else if (few_rows) {
            attend_tile_u8(true, masked, size, &w);
        } else {
            attend_tile_u8(false, masked, size, &w);
        }
    }
    for (int r = 0; r < a->n_rows; r++) a->rows[r].state[size + RP_LANES] = w.levels[r];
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
