/* Carries out the attention plan for one layer. */
#include <string.h>

#include "backend/cpu/cpu.h"
#include "backend/cpu/prefetch.h"

enum { MERGED_STATES = 24 }; /* Merging fewer costs less than waking another thread. */

typedef struct {
    const rp_cpu_layer *layer;
    const rp_attention_plan *plan;
    int32_t n_merge_tasks;
} pass;

/* One task's view: a KV head, and a thread's scratch cut into RP_ATTEND_ROWS of each kind. */
typedef struct {
    const rp_cpu_layer *layer;
    const rp_attention_plan *plan;
    int32_t head;
    size_t query_size, state_size;
    float *queries, *states, *totals;
} head_view;

/* Each of a task's whole runs has its own part of the scratch. */
static head_view view_head(const pass *p, int32_t head, int thread, int32_t part) {
    const int size = p->layer->codec.size;
    head_view v = {p->layer,
                   p->plan,
                   head,
                   rp_query_size(size),
                   rp_state_size(size),
                   .queries =
                       rp_row(&p->layer->cpu->scratch, thread) + part * rp_run_scratch(size)};
    v.states = v.queries + RP_ATTEND_ROWS * v.query_size;
    v.totals = v.states + RP_ATTEND_ROWS * v.state_size;
    return v;
}

static float *split_states(const head_view *v, const rp_query_run *run, int32_t segment) {
    const int32_t index = v->head * v->plan->n_states + run->state +
                          (segment - rp_run_first_segment(run)) * run->count;
    return v->layer->cpu->states + (size_t)index * v->state_size;
}

/* A task's rows. Each query is prepared for one shift at a time, when a span first needs it. */
typedef struct {
    rp_attention_row rows[RP_ATTEND_ROWS];
    int32_t step_rows[RP_ATTEND_ROWS];
    struct {
        int32_t head;
        int64_t shift;
    } sources[RP_ATTEND_ROWS];
    int32_t count;
} row_set;

static const int64_t UNPREPARED = INT64_MIN;

/* Adds a run's rows, with cleared states. */
static void add_rows(const head_view *v, const rp_query_run *run, float *states, row_set *set) {
    const int32_t group = v->layer->group;
    for (int32_t r = 0; r < run->count; r++) {
        const int32_t token = (run->first + r) / group, at = set->count++;
        set->step_rows[at] = run->row + token;
        set->sources[at].head = v->head * group + (run->first + r) % group;
        set->sources[at].shift = UNPREPARED;
        const rp_range seen = rp_visible_tokens(v->layer->shape, run->index + token,
                                                v->layer->cpu->step->n_ahead[run->row + token]);
        set->rows[at] = (rp_attention_row){v->queries + at * v->query_size,
                                           states + r * v->state_size, seen.begin, seen.end};
        rp_state_clear(set->rows[at].state, v->layer->codec.size);
    }
}

static void prepare_query(const head_view *v, row_set *set, int32_t at, int64_t shift) {
    if (set->sources[at].shift == shift) return;
    rp_read_query(v->layer, set->step_rows[at], set->sources[at].head, shift,
                  v->queries + at * v->query_size);
    set->sources[at].shift = shift;
}

/* Takes `n_rows` of the set through the run's spans [begin, end), which lie in one segment. */
static void attend_spans(const head_view *v, const rp_query_run *run, int32_t begin, int32_t end,
                         row_set *set, int32_t first_row, int32_t n_rows) {
    const rp_cpu_layer *layer = v->layer;
    if (end > run->n_spans) end = run->n_spans;
    for (int32_t s = begin; s < end;) {
        const int64_t shift = run->spans[s].shift;
        rp_tile tiles[RP_SEGMENT + RP_TILES_AHEAD], *tile = tiles;
        uint64_t masks[RP_SEGMENT][RP_ATTEND_ROWS];
        rp_attention attention = {
            tiles, 0, 0, set->rows + first_row, n_rows, .size = layer->codec.size};
        for (; s < end && run->spans[s].shift == shift; s++, attention.n_tiles++) {
            *tile++ = rp_span_tile(layer, &run->spans[s], v->head);
        }
        /* The next segment is most often this thread's next task. */
        while (attention.n_ahead < RP_TILES_AHEAD && s + attention.n_ahead < run->n_spans) {
            *tile++ = rp_span_tile(layer, &run->spans[s + attention.n_ahead++], v->head);
        }
        if (layer->shape->indexer.n_heads > 0)
            rp_cpu_keep_chosen(layer, set->step_rows + first_row, tiles, masks, &attention);
        if (attention.n_tiles == 0) continue;
        for (int32_t r = 0; r < n_rows; r++) prepare_query(v, set, first_row + r, shift);
        layer->codec.kernels->attend[layer->codec.format](&attention);
    }
}

static void merge_states(const head_view *v, const rp_query_run *run, int32_t segment,
                         const float *states) {
    const int size = v->layer->codec.size;
    for (int32_t r = 0; r < run->count; r++) {
        float *total = v->totals + r * v->state_size;
        if (segment == rp_run_first_segment(run)) rp_state_clear(total, size);
        rp_state_merge(total, states + r * v->state_size, size);
    }
}

/* Takes one head's result through its gates, if it has any. */
static void write_head(const rp_cpu_layer *layer, int32_t row, int32_t head, const float *result,
                       float *out) {
    const rp_attention_shape *shape = layer->shape;
    const rp_kernels *kernels = layer->codec.kernels;
    const float *gates = rp_row(&layer->heads, row) + shape->gate_column + head * shape->gate_size;
    if (shape->gate_size == 0) {
        memcpy(out, result, (size_t)shape->head_size * sizeof *out);
    } else if (shape->gate_size == 1) {
        float factor;
        kernels->gate_output[RP_OUTPUT_SIGMOID](gates, NULL, 1, &factor);
        for (int32_t i = 0; i < shape->head_size; i++) out[i] = result[i] * factor;
    } else {
        kernels->gate_output[RP_OUTPUT_SIGMOID](gates, result, shape->head_size, out);
    }
}

static void write_outputs(const head_view *v, const rp_query_run *run, float *totals) {
    const rp_cpu_layer *layer = v->layer;
    const int32_t group = layer->group, head_size = layer->shape->head_size;
    for (int32_t r = 0; r < run->count; r++) {
        const int32_t token = (run->first + r) / group,
                      head = v->head * group + (run->first + r) % group;
        float *total = totals + r * v->state_size;
        float *out = rp_row(&layer->output, run->out_row + token);
        rp_state_add_sink(total, layer->codec.size, rp_head_sink(&layer->gains, head));
        rp_state_finish(&layer->codec, total);
        write_head(layer, run->row + token, head, total, out + head * head_size);
    }
}

/* The rows' heads, and where their outputs go. */
static void prefetch_rows(const rp_cpu_layer *layer, const rp_query_run *run, const row_set *set) {
    const size_t size = (size_t)layer->shape->head_size * sizeof(float);
    for (int32_t r = 0; r < set->count; r++) {
        const int32_t row = set->step_rows[r], at = set->sources[r].head * layer->shape->head_size;
        rp_prefetch(rp_row(&layer->heads, row) + at, size);
        rp_prefetch_to_write(rp_row(&layer->output, row - run->row + run->out_row) + at, size);
    }
}

/* Takes one of a task's whole runs through a segment, if it sees any of it. */
static void advance_run(const head_view *v, const rp_query_run *run, int32_t segment,
                        row_set *set) {
    const int32_t first = rp_run_first_segment(run), end = rp_run_end_segment(run);
    const bool merges = !v->layer->shape->is_one_segment;
    if (segment < first || segment >= end) return;
    if (segment == first) prefetch_rows(v->layer, run, set);
    for (int32_t r = 0; merges && segment > first && r < run->count; r++)
        rp_state_clear(v->states + r * v->state_size, v->layer->codec.size);
    attend_spans(v, run, rp_larger(segment * RP_SEGMENT, run->first_span),
                 (segment + 1) * RP_SEGMENT, set, 0, run->count);
    if (merges) merge_states(v, run, segment, v->states);
    if (segment == end - 1) write_outputs(v, run, merges ? v->totals : v->states);
}

static void attend_whole(const pass *p, const rp_attention_task *task, int32_t head, int thread) {
    const int32_t n_runs = task->n_members;
    const rp_query_run *runs[RP_MOST_WHOLE_RUNS];
    head_view views[RP_MOST_WHOLE_RUNS];
    row_set sets[RP_MOST_WHOLE_RUNS];
    int32_t first = INT32_MAX, end = 0;
    for (int32_t m = 0; m < n_runs; m++) {
        runs[m] = &p->plan->runs[p->plan->members[task->member + m]];
        views[m] = view_head(p, head, thread, m);
        sets[m] = (row_set){.count = 0};
        add_rows(&views[m], runs[m], views[m].states, &sets[m]);
        first = rp_smaller(first, rp_run_first_segment(runs[m]));
        end = rp_larger(end, rp_run_end_segment(runs[m]));
    }
    for (int32_t segment = first; segment < end; segment++) {
        for (int32_t m = 0; m < n_runs; m++) advance_run(&views[m], runs[m], segment, &sets[m]);
    }
}

/* All the members' rows go through the shared pages together; then each through its own. */
static void attend_segment(const head_view *v, const rp_attention_task *task) {
    const rp_attention_plan *plan = v->plan;
    const int32_t *members = plan->members + task->member;
    const int32_t begin = task->segment * RP_SEGMENT, apart = begin + task->n_shared;
    row_set set = {.count = 0};
    int32_t first_seen = INT32_MAX;
    for (int32_t m = 0; m < task->n_members; m++) {
        const rp_query_run *run = &plan->runs[members[m]];
        add_rows(v, run, split_states(v, run, task->segment), &set);
        first_seen = rp_smaller(first_seen, run->first_span);
    }
    attend_spans(v, &plan->runs[members[0]], rp_larger(begin, first_seen), apart, &set, 0,
                 set.count);
    for (int32_t m = 0, at = 0; m < task->n_members; m++) {
        const rp_query_run *run = &plan->runs[members[m]];
        attend_spans(v, run, rp_larger(apart, run->first_span), begin + RP_SEGMENT, &set, at,
                     run->count);
        at += run->count;
    }
}

static void attend_task(void *context, int index, int thread) {
    const pass *p = context;
    const rp_attention_plan *plan = p->plan;
    const rp_attention_task *task = &plan->tasks[index % plan->n_tasks];
    if (task->segment < 0) {
        attend_whole(p, task, index / plan->n_tasks, thread);
    } else {
        const head_view v = view_head(p, index / plan->n_tasks, thread, 0);
        attend_segment(&v, task);
    }
}

static void merge_task(void *context, int index, int thread) {
    const pass *p = context;
    const rp_attention_plan *plan = p->plan;
    const int32_t total = plan->n_split * p->layer->shape->n_kv_heads;
    const int32_t end = rp_cut(total, p->n_merge_tasks, index + 1);
    for (int32_t i = rp_cut(total, p->n_merge_tasks, index); i < end; i++) {
        const head_view v = view_head(p, i / plan->n_split, thread, 0);
        const rp_query_run *run = &plan->runs[plan->split[i % plan->n_split]];
        for (int32_t segment = rp_run_first_segment(run); segment < rp_run_end_segment(run);
             segment++) {
            merge_states(&v, run, segment, split_states(&v, run, segment));
        }
        write_outputs(&v, run, v.totals);
    }
}

/* How many slots the first n tokens of a sequence see in all. */
static uint64_t slots_seen(uint64_t n, uint64_t window) {
    const uint64_t growing = window > 0 && window < n ? window : n;
    return growing * (growing + 1) / 2 + (n - growing) * window;
}

static void count_work(const rp_cpu_layer *layer, const rp_batch_item *item, rp_profile *profile) {
    const rp_attention_shape *s = layer->shape;
    const int32_t n_tokens = rp_item_rows(item, layer->cpu->rows), length = rp_item_length(item);
    if (n_tokens == 0) return;
    const int32_t most = s->indexer.n_heads > 0 ? rp_first_sparse_token(&s->indexer) : s->window;
    const uint64_t pairs = s->mask == RP_CAUSAL
                               ? slots_seen(length, most) - slots_seen(length - n_tokens, most)
                               : (uint64_t)n_tokens * length;
    const int32_t n_read = length - rp_visible_tokens(s, length - n_tokens, 0).begin;
    profile->multiply_adds += 2 * pairs * s->n_heads * s->head_size;
    profile->bytes_read += (uint64_t)n_read * s->n_kv_heads * layer->tile_size / RP_TILE;
}

void rp_cpu_attend(rp_cpu *cpu, const rp_op *op) {
    const rp_cpu_layer layer = rp_cpu_find_layer(cpu, op);
    const rp_batch_item *items = rp_step_items(cpu->step, layer.shape);
    const int32_t n_items = cpu->step->n_items, n_kv_heads = layer.shape->n_kv_heads;
    rp_attention_plan *plan = &cpu->plans[op->attention.shape];
    if (!cpu->is_planned[op->attention.shape]) rp_plan_attention(plan, items, n_items, cpu->rows);
    cpu->is_planned[op->attention.shape] = true;

    pass p = {&layer, plan, rp_task_count(cpu, plan->n_states * n_kv_heads, MERGED_STATES)};
    rp_run_tasks(cpu, RP_TIME_ATTENTION, attend_task, &p, plan->n_tasks * n_kv_heads);
    if (plan->n_split > 0) rp_run_tasks(cpu, RP_TIME_ATTENTION, merge_task, &p, p.n_merge_tasks);
    for (int32_t i = 0; i < n_items; i++) count_work(&layer, &items[i], &cpu->runner->profile);
}
