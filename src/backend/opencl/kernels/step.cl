/* What the kernels read of a step: where tokens lie in pages, and their angles. */

/* As in backend/step.h. */
typedef struct {
    int page, slot;
    long shift;
} kv_slot;

/* As in backend/batch.h. */
typedef struct {
    int page;
    short first, count;
    int index, position;
    long shift;
} span;

static float2 turn(float2 x, __global const float *angles, int n_pairs, int pair, float sign) {
    const float cosine = angles[pair], sine = sign * angles[n_pairs + pair];
    return (float2)(x.s0 * cosine - x.s1 * sine, x.s1 * cosine + x.s0 * sine);
}

/* Whether the indexer chooses the blocks that the token with this index sees (backend/indexer.h).
 */
static bool is_sparse(int index, int block_size, int n_chosen) {
    return (index + 1) / block_size > n_chosen;
}
