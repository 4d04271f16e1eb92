#include "backend/cpu/best_blocks.h"

static int32_t count_above(const rp_best_blocks *best, int32_t bar) {
    int32_t n = 0;
    for (int32_t i = 0; i < best->count; i++) n += best->scores[i] > bar;
    return n;
}

/* The lowest score that is kept is found bit by bit, which takes the same time for any scores. */
void rp_best_blocks_trim(rp_best_blocks *best) {
    if (best->count <= best->n_wanted) return;
    int32_t lowest = 0;
    for (int32_t bit = 1 << 30; bit > 0; bit /= 2) {
        if (count_above(best, (lowest | bit) - 1) >= best->n_wanted) lowest |= bit;
    }
    int32_t n_ties = best->n_wanted - count_above(best, lowest), n_kept = 0;
    for (int32_t i = 0; i < best->count; i++) {
        const int32_t score = best->scores[i];
        if (score < lowest || (score == lowest && n_ties-- <= 0)) continue;
        best->blocks[n_kept] = best->blocks[i];
        best->scores[n_kept++] = score;
    }
    best->count = n_kept;
    best->bar = lowest;
}
