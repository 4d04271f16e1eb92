#include "backend/opencl/plan.h"

#include "backend/opencl/sizes.h"
#include "base/alloc.h"
#include "kernel/tile.h"

enum { ENOUGH_RUNS = 128 };

static void push(rp_cl_tasks *list, rp_cl_task task) {
    list->failed |= !rp_grow(&list->items, &list->capacity, list->count + 1, sizeof task);
    if (!list->failed) list->items[list->count++] = task;
}

static void add_runs(const rp_step *step, const rp_attention_shape *shape, rp_row_set rows,
                     rp_cl_tasks *list) {
    const int32_t group = rp_head_group(shape);
    rp_cl_task run = {0};
    for (const rp_batch_item *item = step->items; item < step->items + step->n_items; item++) {
        const int32_t n_tokens = rp_item_rows(item, rows), n_rows = n_tokens * group;
        run.row += item->n_tokens - n_tokens;
        run.index = rp_item_length(item) - n_tokens;
        for (run.first = 0; run.first < n_rows; run.first += RP_CL_ROWS) {
            run.count = rp_smaller(n_rows - run.first, RP_CL_ROWS);
            const int32_t first = run.index + run.first / group;
            const int32_t last = run.index + (run.first + run.count - 1) / group;
            const rp_range spans = rows == RP_OBSERVED_ROWS
                                       ? (rp_range){0, item->n_spans}
                                       : rp_visible_spans(shape, item, first, last);
            run.begin = spans.begin;
            run.end = spans.end;
            push(list, run);
        }
        run.row += n_tokens;
        run.out_row += n_tokens;
        run.spans += item->n_spans;
    }
}

/* `apart` is the distance between the states of one task and the next. */
static void add_segments(rp_cl_task run, int32_t apart, rp_cl_tasks *list) {
    for (rp_cl_task task = run; task.begin < run.end; task.begin = task.end, task.state += apart) {
        task.end = rp_smaller((task.begin / RP_SEGMENT + 1) * RP_SEGMENT, run.end);
        push(list, task);
    }
}

rp_cl_plan rp_cl_make_plan(const rp_step *step, const rp_attention_shape *shape, rp_row_set rows,
                           int32_t max_states, rp_cl_tasks *list) {
    rp_cl_plan plan = {.first_run = (int32_t)list->count};
    add_runs(step, shape, rows, list);
    plan.first_task = (int32_t)list->count;
    plan.n_runs = plan.first_task - plan.first_run;
    for (int32_t i = plan.first_run; i < plan.first_task; i++) {
        rp_cl_task *run = &list->items[i];
        const int32_t n_segments = rp_divide_up(run->end, RP_SEGMENT) - run->begin / RP_SEGMENT;
        const bool is_short = run->first == 0 && run->count < RP_CL_ROWS;
        const bool splits = (is_short || plan.n_runs < ENOUGH_RUNS) &&
                            (int64_t)n_segments * run->count <= max_states - plan.n_states;
        run->state = plan.n_states;
        run->n_parts = rows == RP_OBSERVED_ROWS ? run->end : splits ? n_segments : 1;
        list->failed |=
            __builtin_add_overflow(plan.n_states, run->n_parts * run->count, &plan.n_states);
        if (rows == RP_OBSERVED_ROWS || splits) {
            add_segments(*run, rows == RP_OBSERVED_ROWS ? 0 : run->count, list);
        } else {
            push(list, *run);
        }
    }
    plan.n_tasks = (int32_t)list->count - plan.first_task;
    return plan;
}
