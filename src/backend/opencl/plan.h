/* backend/opencl/plan.h: a step's attention as tasks for work groups. One plan serves every KV head
 * of every layer with the same shape. Any plan gives the same bits.
 *
 * An item's query rows are cut into runs. A prefill has runs enough, so each is one task. Where
 * they are few, as in decoding, each segment of a run is a task of its own. */
#ifndef RP_BACKEND_OPENCL_PLAN_H
#define RP_BACKEND_OPENCL_PLAN_H

#include <stdbool.h>
#include <stddef.h>

#include "backend/step.h"

/* The kernels have the same. */
typedef struct {
    int32_t row, out_row; /* of the item's first token: its queries, and its output */
    int32_t index;        /* that token's, within its sequence */
    int32_t first, count; /* its query rows, counted within the item */
    int32_t spans;        /* where the item's spans start, among all of the step's */
    int32_t begin, end;   /* those of them that it reads */
    int32_t state;        /* the first of its rows' states, or of their masses */
    int32_t n_parts;      /* of a run, its tasks; of a task that observes, the masses in a row */
} rp_cl_task;

typedef struct {
    rp_cl_task *items;
    size_t count, capacity;
    bool failed; /* for lack of memory */
} rp_cl_tasks;

/* Ranges of the list. */
typedef struct {
    int32_t first_task, n_tasks, first_run, n_runs;
    int32_t n_states; /* for one KV head; or masses */
} rp_cl_plan;

/* Appends to the list. Masses lie in the order of the items, then of their rows, then of the spans.
 * Past max_states, runs are no longer split. */
rp_cl_plan rp_cl_make_plan(const rp_step *step, const rp_attention_shape *shape, rp_row_set rows,
                           int32_t max_states, rp_cl_tasks *list);

#endif
