/* backend/indexer.h: sparse attention, in which an indexer chooses the tokens that a query sees.
 *
 * A sequence is cut into blocks of a few tokens from its start, and each whole block has one key.
 * A token's score for a block is the sum, from the first of the indexer's heads on, of
 * max(query . key, 0). The token sees the n_chosen best of the whole blocks that end with it or
 * before it, and the tokens after the last of those blocks. Of equal scores the earlier block wins.
 * So the choice depends on that token's row and on stored keys alone.
 *
 * A page holds its blocks' keys after the KV layer's tiles, as a matrix in f16 with a column for
 * each block (kernel/matrix.h), and each dot product is a product with that matrix. A key belongs
 * to the slot of its block's last token. Span k of a sequence must be slots 0 to 63 of a page, or
 * the first of them, without a shift. */
#ifndef RP_BACKEND_INDEXER_H
#define RP_BACKEND_INDEXER_H

#include "kernel/kernel.h"

/* All zeros for dense attention. */
typedef struct {
    int32_t n_heads;   /* of queries, which share one key */
    int32_t head_size; /* a multiple of RP_STRIP, up to RP_MAX_HEAD */
    /* After their RMS norm, queries and keys are turned by attention's first n_turned angles. Pair
     * i is values i and i + n_turned. */
    int32_t n_turned;
    int32_t block_size; /* in tokens: 2, 4 or 8 */
    int32_t n_chosen;   /* blocks */
} rp_indexer_shape;

/* The keys of one page, without their data. */
static inline rp_matrix rp_index_matrix(const rp_indexer_shape *shape) {
    return (rp_matrix){.format = RP_MATRIX_F16,
                       .n_inputs = rp_round_up(shape->head_size, RP_BLOCK),
                       .n_columns = rp_round_up(RP_TILE / shape->block_size, RP_STRIP),
                       .group = RP_BLOCK};
}

/* The bytes that a KV layer's keys take in a page. */
static inline size_t rp_index_size(const rp_indexer_shape *shape) {
    if (shape->n_heads == 0) return 0;
    const rp_matrix keys = rp_index_matrix(shape);
    return rp_matrix_size(&keys);
}

/* How many whole blocks the token with this index can choose from. */
static inline int32_t rp_whole_blocks(const rp_indexer_shape *shape, int32_t index) {
    return (index + 1) / shape->block_size;
}

/* The index of the first token that has more than n_chosen. Those before it see all earlier tokens,
 * and get no list of choices. */
static inline int32_t rp_first_sparse_token(const rp_indexer_shape *shape) {
    return (shape->n_chosen + 1) * shape->block_size - 1;
}

#endif
