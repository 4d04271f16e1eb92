#include "engine/budget.h"

#include <stddef.h>

/* With fewer tokens a step mostly waits for the weights, and its kernels' tiles are not full. */
enum { LEAST_CHUNK = 16 };

typedef struct {
    double work; /* in tokens at depth 0 */
    int32_t rows;
} room;

static int32_t smaller(int32_t a, int32_t b) {
    return a < b ? a : b;
}

static void grant(const rp_budget *budget, rp_demand *demand, room share, room *left) {
    const double cost = 1 + (double)demand->depth / budget->break_even;
    const int32_t affordable = (int32_t)(share.work / cost) / LEAST_CHUNK * LEAST_CHUNK;
    const int32_t most = smaller(affordable > LEAST_CHUNK ? affordable : LEAST_CHUNK, share.rows);
    const int32_t count = smaller(most, demand->remaining - demand->granted);
    demand->granted += count;
    left->work -= count * cost;
    left->rows -= count;
}

/* The unfinished demand of the lowest rank, the oldest of equals. */
static rp_demand *shortest(rp_demand *demands, int32_t count) {
    rp_demand *best = NULL;
    for (rp_demand *d = demands; d < demands + count; d++) {
        if (d->granted < d->remaining && (!best || d->rank < best->rank)) best = d;
    }
    return best;
}

void rp_budget_share(const rp_budget *budget, rp_demand *demands, int32_t count) {
    room left = {.rows = budget->max_tokens};
    rp_demand *oldest = NULL;
    for (rp_demand *d = demands; d < demands + count; d++) {
        d->granted = d->remaining == 1;
        left.rows -= d->granted;
        if (d->remaining > 1 && !oldest) oldest = d;
    }
    if (!oldest) return;
    left.work = budget->max_tokens * (left.rows < budget->max_tokens ? 0.25 : 2);

    rp_demand *next = shortest(demands, count);
    if (next != oldest) grant(budget, oldest, (room){left.work / 4, (left.rows + 3) / 4}, &left);
    /* The shortest moves too, even if the oldest one's least chunk has used up the work. */
    if (left.work < 1) left.work = 1;
    while (next && left.rows > 0 && left.work > 0) {
        grant(budget, next, left, &left);
        if (next->granted < next->remaining) break;
        next = shortest(demands, count);
    }
}
