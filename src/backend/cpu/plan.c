#include "backend/cpu/plan.h"

#include <stdbool.h>

#include "backend/cpu/split.h"

enum {
    TASKS_PER_THREAD = 4, /* with fewer runs than this, long ones are split too */
    TASK_TILES = 16,      /* passes of one row over one tile that are worth a hand-over */
    CACHED_TILES =
        32, /* up to here a head's tiles stay in a core's cache from one run to the next */
};

static int32_t choose_run_rows(const rp_attention_plan *plan, const rp_batch_item *items,
                               int32_t n_items, rp_row_set rows) {
    int32_t run_rows = RP_ATTEND_ROWS;
    for (; run_rows > 1; run_rows /= 2) {
        int64_t n_tasks = 0, n_tiles = 0;
        for (const rp_batch_item *item = items; item < items + n_items; item++) {
            const int32_t n_tokens = rp_item_rows(item, rows), length = rp_item_length(item);
            const int64_t n_rows = (int64_t)n_tokens * rp_head_group(plan->shape);
            const rp_range seen =
                rp_visible_spans(plan->shape, item, length - n_tokens, length - 1);
            const int32_t n_spans = seen.end - seen.begin;
            n_tasks += (int64_t)rp_divide_up(n_rows, run_rows) * rp_divide_up(n_spans, RP_SEGMENT);
            n_tiles += n_rows * n_spans;
        }
        if (n_tasks >= plan->n_threads || n_tiles <= n_tasks * TASK_TILES) break;
    }
    return run_rows;
}

/* The last rows see the most, so they come first and the smallest tasks are left for the end. */
static void add_runs(rp_attention_plan *plan, const rp_batch_item *item, int32_t n_tokens,
                     int32_t row, int32_t out_row) {
    const int32_t group = rp_head_group(plan->shape);
    rp_query_run run = {.spans = item->spans,
                        .row = row,
                        .out_row = out_row,
                        .index = rp_item_length(item) - n_tokens,
                        .state = -1};
    for (int32_t end = n_tokens * group; end > 0; end = run.first) {
        run.count = end < plan->run_rows ? end : plan->run_rows;
        run.first = end - run.count;
        const rp_range seen = rp_visible_spans(plan->shape, item, run.index + run.first / group,
                                               run.index + (end - 1) / group);
        run.first_span = seen.begin;
        run.n_spans = seen.end;
        run.planned_until = rp_run_first_segment(&run);
        plan->runs[plan->n_runs++] = run;
    }
}

/* Whether a whole run goes into the last task. That must leave tasks enough for all threads, and
 * small ones to end on. */
static bool joins_last_task(const rp_attention_plan *plan, const rp_query_run *run) {
    if (plan->n_tasks == 0 || run->n_spans - run->first_span <= CACHED_TILES) return false;
    if (plan->runs + plan->n_runs - run <= RP_MOST_WHOLE_RUNS) return false;
    const rp_attention_task *task = &plan->tasks[plan->n_tasks - 1];
    const int32_t most =
        rp_smaller(RP_MOST_WHOLE_RUNS, plan->n_runs / (TASKS_PER_THREAD * plan->n_threads));
    return task->n_members < most && plan->runs[plan->members[task->member]].row == run->row;
}

static void place_run(rp_attention_plan *plan, int32_t index) {
    rp_query_run *run = &plan->runs[index];
    const int64_t n_states =
        (int64_t)(rp_run_end_segment(run) - rp_run_first_segment(run)) * run->count;
    const bool is_short = run->first == 0 && run->count < RP_ATTEND_ROWS;
    if ((is_short || plan->n_runs < TASKS_PER_THREAD * plan->n_threads) &&
        n_states <= plan->max_states - plan->n_states) {
        run->state = plan->n_states;
        plan->n_states += (int32_t)n_states;
        plan->split[plan->n_split++] = index;
        return;
    }
    if (!joins_last_task(plan, run))
        plan->tasks[plan->n_tasks++] = (rp_attention_task){-1, plan->n_members, 0, 0};
    plan->tasks[plan->n_tasks - 1].n_members++;
    plan->members[plan->n_members++] = index;
}

/* How many spans, from `first` on and at most `most`, both runs hold. */
static int32_t common_spans(const rp_query_run *a, const rp_query_run *b, int32_t first,
                            int32_t most) {
    int32_t s = first;
    for (; s < first + most && s < a->n_spans && s < b->n_spans; s++) {
        const rp_span *x = &a->spans[s], *y = &b->spans[s];
        if (x->page != y->page || x->first != y->first || x->count != y->count ||
            x->index != y->index || x->shift != y->shift) {
            break;
        }
    }
    return s - first;
}

/* Makes the task of split run `leader` for one segment, with the later runs that can join it. */
static void gather(rp_attention_plan *plan, int32_t leader, int32_t segment) {
    const rp_query_run *lead = &plan->runs[plan->split[leader]];
    rp_attention_task task = {segment, plan->n_members, 0, RP_SEGMENT};
    int32_t room = plan->run_rows;
    for (int32_t i = leader; i < plan->n_split && room > 0; i++) {
        rp_query_run *run = &plan->runs[plan->split[i]];
        if (run->planned_until > segment || run->count > room) continue;
        const int32_t common = common_spans(lead, run, segment * RP_SEGMENT, task.n_shared);
        /* One that leaves early would make all the others read the rest apart. */
        if (common == 0 || (task.n_members > 1 && 2 * common < task.n_shared)) continue;
        task.n_shared = common;
        task.n_members++;
        plan->members[plan->n_members++] = plan->split[i];
        run->planned_until = segment + 1;
        room -= run->count;
    }
    plan->tasks[plan->n_tasks++] = task;
}

void rp_plan_attention(rp_attention_plan *plan, const rp_batch_item *items, int32_t n_items,
                       rp_row_set rows) {
    plan->n_runs = plan->n_split = plan->n_members = plan->n_tasks = plan->n_states = 0;
    plan->run_rows = choose_run_rows(plan, items, n_items, rows);
    for (int32_t i = 0, end = 0, out_row = 0; i < n_items; i++) {
        const int32_t n_tokens = rp_item_rows(&items[i], rows);
        end += items[i].n_tokens;
        add_runs(plan, &items[i], n_tokens, end - n_tokens, out_row);
        out_row += n_tokens;
    }
    for (int32_t i = 0; i < plan->n_runs; i++) place_run(plan, i);

    /* Segment by segment, so that tasks over the same pages follow each other through the cache. */
    bool more = true;
    for (int32_t segment = 0; more; segment++) {
        more = false;
        for (int32_t i = 0; i < plan->n_split; i++) {
            const rp_query_run *run = &plan->runs[plan->split[i]];
            if (segment >= rp_run_end_segment(run)) continue;
            if (run->planned_until <= segment) gather(plan, i, segment);
            more = true;
        }
    }
}
