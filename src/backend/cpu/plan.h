/* backend/cpu/plan.h: how a step's attention is cut into tasks. One plan serves every KV head of
 * every layer with the same shape. It decides the speed only: any plan gives the same bits.
 *
 * For one KV head, an item has a query row for each head of its group, in each token. They are cut
 * into runs of at most RP_ATTEND_ROWS. A prefill has runs enough for all threads, so a task takes
 * whole runs, over all of their segments: one, or deep in a sequence several, which take each
 * segment in turn while it is in the cache. A short run, as in decoding, is split instead into a
 * task for each segment, and runs that hold the same pages there share that task, which reads the
 * pages once. Where that still leaves threads without work, the runs are made shorter. */
#ifndef RP_BACKEND_CPU_PLAN_H
#define RP_BACKEND_CPU_PLAN_H

#include <stddef.h>

#include "backend/step.h"

enum { RP_MOST_WHOLE_RUNS = 4 }; /* in a task */

typedef struct {
    const rp_span *spans;
    int32_t first_span, n_spans; /* its rows see no span outside this range */
    int32_t row, out_row;  /* of the item's first token that attends: its queries, and its output */
    int32_t index;         /* that token's index within its sequence */
    int32_t first, count;  /* its query rows, counted within the item */
    int32_t state;         /* if it is split: the first of its [segment][count] states; else -1 */
    int32_t planned_until; /* the first segment that is not yet in a task */
} rp_query_run;

typedef struct {
    int32_t segment;           /* or -1: all the segments */
    int32_t member, n_members; /* its runs, as a range of `members` */
    int32_t n_shared;          /* leading spans of the segment that all of them hold */
} rp_attention_task;

typedef struct {
    /* Set by the owner, with the arrays. */
    const rp_attention_shape *shape;
    int32_t n_threads; /* for each KV head, rounded up */
    int32_t max_states;

    rp_query_run *runs;       /* room for rp_plan_max_runs */
    int32_t *split;           /* likewise: the indices of the runs that are split */
    int32_t *members;         /* room for rp_plan_max_runs + max_states */
    rp_attention_task *tasks; /* likewise */
    int32_t run_rows;         /* the most in a run, or in a task for one segment */
    int32_t n_runs, n_split, n_members, n_tasks, n_states;
} rp_attention_plan;

static inline size_t rp_plan_max_runs(const rp_attention_plan *plan, int32_t n_tokens) {
    return (size_t)n_tokens * (size_t)(rp_head_group(plan->shape) / RP_ATTEND_ROWS + 1) +
           2 * (size_t)plan->n_threads;
}

/* The floats that a thread needs for a run's queries, its states, and their totals. */
static inline size_t rp_run_scratch(int size) {
    return RP_ATTEND_ROWS * (rp_query_size(size) + 2 * rp_state_size(size));
}

/* Segments before this one would add exactly nothing, so they are left out. */
static inline int32_t rp_run_first_segment(const rp_query_run *run) {
    return run->first_span / RP_SEGMENT;
}

static inline int32_t rp_run_end_segment(const rp_query_run *run) {
    return (run->n_spans + RP_SEGMENT - 1) / RP_SEGMENT;
}

void rp_plan_attention(rp_attention_plan *plan, const rp_batch_item *items, int32_t n_items,
                       rp_row_set rows);

#endif
