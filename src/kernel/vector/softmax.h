/* kernel/vector/softmax.h: what attention does between its two products, for all the rows of a tile
 * together. What is one number for a row in the reference is a lane here. */
#ifndef RP_KERNEL_VECTOR_SOFTMAX_H
#define RP_KERNEL_VECTOR_SOFTMAX_H

#include "kernel/vector/dots.h"

enum { TILE_REGISTERS = RP_TILE / WIDTH };

typedef struct {
    _Alignas(LINE) float scores[RP_ATTEND_ROWS][RP_TILE]; /* for f16, later the weights */
    uint8_t weights[RP_ATTEND_ROWS][RP_TILE];
    vf maxima[RP_ATTEND_ROWS], anchor_sums[RP_ATTEND_ROWS];
    float tops[RP_ATTEND_ROWS], factors[RP_ATTEND_ROWS], levels[RP_ATTEND_ROWS];
    /* From find_levels to raise_levels. A bit is set for each row whose level rises. */
    float next_factors[RP_ATTEND_ROWS], shrinks[RP_ATTEND_ROWS];
    uint32_t risen;
    int n_rows;
    uint64_t masks[RP_ATTEND_ROWS];
    const float *queries[RP_ATTEND_ROWS];
    float *states[RP_ATTEND_ROWS];
    int32_t greatest_start, least_limit; /* of the rows */
    prefetcher ahead;
} workspace;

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

/* From C registers of a row's exact products with the keys of a u8 tile, from `slot` on. */
INLINE void store_scores(const int size, const uint8_t *tile, workspace *w, int row, int slot,
                         const int C, const vi *dots) {
    const float *scales = (const float *)(tile + rp_tile_scales(size));
    const uint8_t *trailer = (const uint8_t *)(w->queries[row] + size) + size;
    const vf query_scale = vf_broadcast(trailer + sizeof(int32_t));
    UNROLL (c, C) {
        const int j = slot + c * WIDTH;
        const vf dot = vf_from_int(dots[c]) * vf_load(scales + j);
        vf_store(w->scores[row] + j, vf_fma(dot, query_scale, vf_load(scales + RP_TILE + j)));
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

INLINE void add_to_state(const workspace *w, int row, int d, const int C, const vf *sums) {
    float *state = w->states[row] + d;
    const vf factor = vf_set(w->factors[row]);
    UNROLL (c, C) vf_store(state + c * WIDTH, vf_fma(sums[c], factor, vf_load(state + c * WIDTH)));
}

#endif
