/* engine/pace.h: what a step of decodes and a pass of the draft model cost on this machine.
 *
 * A row is nearly free where arithmetic is fast and memory slow, and a small model's pass is mostly
 * overhead on a GPU. So both are measured. They decide how many drafts there are, and never a bit
 * of a reply. Costs are in rows at depth 0, as in budget.h. */
#ifndef RP_ENGINE_PACE_H
#define RP_ENGINE_PACE_H

typedef struct {
    double shared_cost; /* of a step, apart from its rows */
    double draft_cost;  /* of a pass */

    double assumed_cost; /* the shared cost before any was measured */

    /* Means in which recent steps count for more: of the rows' cost, the seconds, the first's
     * square, and their product. */
    double rows, seconds, rows_squared, product;
    double row_seconds; /* the slope of the line through them; 0 before the first step */
    double draft_seconds;
} rp_pace;

static inline rp_pace rp_pace_assume(double shared_cost, double draft_cost) {
    return (rp_pace){shared_cost, draft_cost, .assumed_cost = shared_cost};
}

void rp_pace_add_step(rp_pace *pace, double rows, double seconds);
void rp_pace_add_draft_pass(rp_pace *pace, double seconds);

#endif
