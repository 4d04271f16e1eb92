#include "backend/opencl/plan.h"

#include "backend/cpu/split.h"
#include "backend/opencl/sizes.h"
#include "base/alloc.h"
#include "kernel/tile.h"

enum { ENOUGH_RUNS = 128 };

static void push(rp_cl_tasks *list, rp_cl_task task) {
    list->failed |= !rp_grow(&list->items, &list->capacity, list->count + 1, sizeof task);
    if (!list->failed) list->items[list->count++] = task;
}

static int32_t count_tokens(const rp_batch_item *item, rp_cl_tokens tokens) {
    return tokens == RP_CL_ALL       ? item->n_tokens
           : tokens == RP_CL_OUTPUTS ? item->n_outputs
                                     : item->n_observed;
}

static void add_runs(const rp_cl_batch *batch, rp_cl_tokens tokens, rp_cl_tasks *list) {
    rp_cl_task run = {0};
    for (const rp_batch_item *item = batch->items; item < batch->items + batch->n_items; item++) {
        const int32_t n_tokens = count_tokens(item, tokens), n_rows = n_tokens * batch->group;
        run.row += item->n_tokens - n_tokens;
        run.index = rp_item_length(item) - n_tokens;
        for (run.first = 0; run.first < n_rows; run.first += RP_CL_ROWS) {
            run.count = rp_smaller(n_rows - run.first, RP_CL_ROWS);
            const int32_t limit = run.index + run.first / batch->group + 1;
            const int32_t last = run.index + (run.first + run.count - 1) / batch->group;
            const bool is_windowed = batch->window > 0 && tokens != RP_CL_OBSERVED;
            run.begin = is_windowed ? rp_item_span_at(item, limit - batch->window) : 0;
            run.end = tokens == RP_CL_OBSERVED ? item->n_spans : rp_item_span_at(item, last) + 1;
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

rp_cl_plan rp_cl_make_plan(const rp_cl_batch *batch, rp_cl_tokens tokens, rp_cl_tasks *list) {
    rp_cl_plan plan = {.first_run = (int32_t)list->count};
    add_runs(batch, tokens, list);
    plan.first_task = (int32_t)list->count;
    plan.n_runs = plan.first_task - plan.first_run;
    for (int32_t i = plan.first_run; i < plan.first_task; i++) {
        rp_cl_task *run = &list->items[i];
        const int32_t n_segments = rp_divide_up(run->end, RP_SEGMENT) - run->begin / RP_SEGMENT;
        const bool is_short = run->first == 0 && run->count < RP_CL_ROWS;
        const bool splits = (is_short || plan.n_runs < ENOUGH_RUNS) &&
                            (int64_t)n_segments * run->count <= batch->max_states - plan.n_states;
        run->state = plan.n_states;
        run->n_parts = tokens == RP_CL_OBSERVED ? run->end : splits ? n_segments : 1;
        list->failed |=
            __builtin_add_overflow(plan.n_states, run->n_parts * run->count, &plan.n_states);
        if (tokens == RP_CL_OBSERVED || splits) {
            add_segments(*run, tokens == RP_CL_OBSERVED ? 0 : run->count, list);
        } else {
            push(list, *run);
        }
    }
    plan.n_tasks = (int32_t)list->count - plan.first_task;
    return plan;
}
