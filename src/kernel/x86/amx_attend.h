/* kernel/x86/amx_attend.h: attention of many rows over u8 tiles on AMX, whose layout their keys and
 * values already have.
 *
 * Registers 0 to 3 hold the sums of all the rows by four strips, 4 the rows, and 5 to 7 the strips.
 * As with AVX-512, each turn scores one tile and finishes the one before, so that the softmax runs
 * beside the products. */
#ifndef RP_KERNEL_X86_AMX_ATTEND_H
#define RP_KERNEL_X86_AMX_ATTEND_H

#include "kernel/tables.h"
#include "kernel/vector/softmax.h"
#include "kernel/x86/amx_shapes.h"

_Static_assert((int)RP_ATTEND_ROWS == AMX_ROWS && (int)RP_TILE == AMX_BYTES,
               "the weights fill one register");

enum { FEWEST_ATTENDING_ROWS = 9 }; /* fewer wait for memory, which AVX-512's passes fetch well */

typedef struct {
    _Alignas(LINE) uint8_t codes[RP_MAX_HEAD / AMX_BYTES][AMX_ROWS][AMX_BYTES]; /* the queries' */
    int32_t sums[AMX_ROWS][4 * RP_STRIP];
} attention_memory;

INLINE void clear_sums(void) {
    amx_zero(0);
    amx_zero(1);
    amx_zero(2);
    amx_zero(3);
}

INLINE void store_sums(attention_memory *m) {
    int32_t *sums = (int32_t *)m->sums;
    amx_store(0, sums, sizeof m->sums[0]);
    amx_store(1, sums + RP_STRIP, sizeof m->sums[0]);
    amx_store(2, sums + 2 * RP_STRIP, sizeof m->sums[0]);
    amx_store(3, sums + 3 * RP_STRIP, sizeof m->sums[0]);
}

/* Register 4 times four strips that lie `gap` bytes apart. */
#define MULTIPLY_STRIPS(dot, strips, gap)                                                          \
    do {                                                                                           \
        amx_load(5, strips, AMX_BYTES);                                                            \
        dot(0, 4, 5);                                                                              \
        amx_load(6, (strips) + (size_t)(gap), AMX_BYTES);                                          \
        dot(1, 4, 6);                                                                              \
        amx_load(7, (strips) + 2 * (size_t)(gap), AMX_BYTES);                                      \
        dot(2, 4, 7);                                                                              \
        amx_load(5, (strips) + 3 * (size_t)(gap), AMX_BYTES);                                      \
        dot(3, 4, 5);                                                                              \
    } while (0)

INLINE void multiply_keys(int size, const uint8_t *tile, const attention_memory *m) {
    clear_sums();
    for (int d = 0; d < size; d += AMX_BYTES) {
        amx_load(4, m->codes + d / AMX_BYTES, AMX_BYTES);
        MULTIPLY_STRIPS(amx_dot_su, tile + d * RP_STRIP, RP_STRIP * size);
    }
}

/* For the RP_BLOCK values from d on. Register 4 has the weights. */
INLINE void multiply_values(int size, const uint8_t *tile, int d) {
    clear_sums();
    MULTIPLY_STRIPS(amx_dot_us, tile + rp_tile_values(size) + d * RP_TILE, AMX_SIZE);
}

INLINE void scale_scores(int size, const uint8_t *tile, const attention_memory *m, workspace *w) {
    for (int r = 0; r < w->n_rows; r++) {
        const vi correction = vi_broadcast((const uint8_t *)(w->queries[r] + size) + size);
        vi sums[TILE_REGISTERS];
        UNROLL (c, TILE_REGISTERS) sums[c] = vi_add(vi_load(m->sums[r] + c * WIDTH), correction);
        store_scores(size, tile, w, r, 0, TILE_REGISTERS, sums);
    }
}

/* The first values' products are under way. Meanwhile it prefetches the tile at `later`. */
INLINE void add_values(int size, const uint8_t *tile, const uint8_t *later, attention_memory *m,
                       const workspace *w) {
    enum { LINES = 9, C = RP_BLOCK / WIDTH };
    const size_t count = (size_t)LINES * w->n_rows * (size / RP_BLOCK);
    const size_t step = rp_tile_size(RP_TILE_U8, size) / count + 1;
    uintptr_t ahead = (uintptr_t)later;
    for (int d = 0; d < size; d += RP_BLOCK) {
        store_sums(m);
        if (d + RP_BLOCK < size) multiply_values(size, tile, d + RP_BLOCK);
        for (int r = 0; r < w->n_rows; r++) {
            vf sums[C];
            UNROLL (i, LINES) prefetch_to_second_cache(ahead += step);
            UNROLL (c, C) sums[c] = vf_from_int(vi_load(m->sums[r] + c * WIDTH));
            add_to_state(w, r, d, C, sums);
        }
    }
}

static void attend_many(const rp_attention *a) {
    const int size = a->size;
    attention_memory m;
    workspace w;
    open_workspace(size, a, &w);
    memset(w.weights, 0, sizeof w.weights); /* those of unused rows are multiplied too */
    for (int r = 0; r < AMX_ROWS; r++) {
        for (int d = 0; d < size; d += AMX_BYTES)
            memcpy(m.codes[d / AMX_BYTES][r], (const uint8_t *)(w.queries[r] + size) + d,
                   AMX_BYTES);
    }
    amx_configure(&amx_shapes);
    bool masked = false;
    for (int t = 0; t <= a->n_tiles; t++) {
        const uint8_t *tile = t < a->n_tiles ? a->tiles[t].data : NULL;
        const uint8_t *before = t > 0 ? a->tiles[t - 1].data : NULL;
        if (tile) multiply_keys(size, tile, &m);
        if (before) find_weights(true, masked, size, before, &w);
        if (tile) store_sums(&m);
        if (before) {
            amx_load(4, w.weights, RP_TILE);
            multiply_values(size, before, 0);
        }
        if (tile) {
            scale_scores(size, tile, &m, &w);
            masked = find_masks(a, t, &w);
            measure_tile(true, masked, size, tile, &w);
        }
        const int later = rp_smaller(t + 2, a->n_tiles + a->n_ahead - 1);
        if (before) add_values(size, before, a->tiles[later].data, &m, &w);
        if (tile) raise_levels(size, &w);
    }
    amx_release();
    close_workspace(size, &w);
}

static void attend_u8(const rp_attention *attention) {
    if (attention->n_rows >= FEWEST_ATTENDING_ROWS) {
        attend_many(attention);
    } else {
        rp_kernels_avx512.attend[RP_TILE_U8](attention);
    }
}

#endif
