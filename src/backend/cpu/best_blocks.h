/* backend/cpu/best_blocks.h: keeps the best few of any number of scored blocks, in bounded memory.
 *
 * Blocks are offered in ascending order, and stay in it. Of equal scores the earlier block wins, so
 * the result is the same if parts of the list are first thinned out by themselves. */
#ifndef RP_BACKEND_CPU_BEST_BLOCKS_H
#define RP_BACKEND_CPU_BEST_BLOCKS_H

#include <stdint.h>

/* A score is the bits of a float that is neither negative nor NaN, which sort as it does. */
typedef struct {
    int32_t *blocks, *scores; /* room for 2 * n_wanted each */
    int32_t count, n_wanted;
    int32_t bar; /* a later block must score more than this to be among the best; at first -1 */
} rp_best_blocks;

/* Drops all but the best n_wanted. */
void rp_best_blocks_trim(rp_best_blocks *best);

static inline void rp_best_blocks_offer(rp_best_blocks *best, int32_t block, int32_t score) {
    if (score <= best->bar) return;
    best->blocks[best->count] = block;
    best->scores[best->count++] = score;
    if (best->count == 2 * best->n_wanted) rp_best_blocks_trim(best);
}

#endif
