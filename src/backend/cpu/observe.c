/* Measures how the observed tokens' attention is shared among their spans.
 *
 * The threads find each query row's mass in each tile, which depends on nothing else. One thread
 * then divides by the row's total, and adds integers, so no order of work shows in the result. */
#include "backend/cpu/cpu.h"
#include "base/bounds.h"
#include "kernel/exp2.h"

enum { TASK_TILES = 8 }; /* worth preparing the queries and a hand-over */

/* One item in one layer. Each KV head's query rows are cut into runs, and as many runs as have room
 * for their masses make a round. */
typedef struct {
    const rp_batch_item *item;
    const rp_cpu_layer *layer;
    int32_t row, index; /* of the first observed token: in the step, and in its sequence */
    int32_t run_rows, runs_per_head;
    int32_t first_run; /* of the round */
    int32_t n_parts;   /* tasks for each run, over its spans */
    rp_mass *masses;   /* [run of the round][run_rows][span] */
} pass;

typedef struct {
    int32_t head, first, count; /* rows count through the tokens, and within each the group */
    rp_mass *masses;
} run;

static run find_run(const pass *p, int32_t in_round) {
    const int32_t number = p->first_run + in_round, first = number % p->runs_per_head * p->run_rows;
    return (run){number / p->runs_per_head, first,
                 rp_smaller(p->run_rows, p->item->n_observed * p->layer->group - first),
                 p->masses + (size_t)in_round * p->run_rows * p->item->n_spans};
}

static void prepare_rows(const pass *p, const run *r, int64_t shift, int thread,
                         rp_attention_row *rows) {
    const rp_cpu_layer *layer = p->layer;
    const int32_t group = layer->group;
    const size_t query_size = rp_query_size(layer->codec.size);
    for (int32_t i = 0; i < r->count; i++) {
        const int32_t token = (r->first + i) / group, member = (r->first + i) % group;
        float *query = rp_row(&layer->cpu->scratch, thread) +
                       i * (query_size + rp_state_size(layer->codec.size));
        rp_read_query(layer, p->row + token, r->head * group + member, shift, query);
        const rp_range seen = rp_visible_tokens(layer->shape, p->index + token,
                                                layer->cpu->step->n_ahead[p->row + token]);
        rows[i] = (rp_attention_row){query, query + query_size, seen.begin, seen.end};
    }
}

static void weigh_tiles(void *context, int task, int thread) {
    const pass *p = context;
    const rp_cpu_layer *layer = p->layer;
    const int size = layer->codec.size;
    const run r = find_run(p, task / p->n_parts);
    const int32_t n_spans = p->item->n_spans, part = task % p->n_parts;
    const int32_t begin = rp_cut(n_spans, p->n_parts, part);
    const int32_t end = rp_cut(n_spans, p->n_parts, part + 1);
    rp_attention_row rows[RP_ATTEND_ROWS];
    for (int32_t s = begin; s < end; s++) {
        const rp_span *span = &p->item->spans[s];
        if (s == begin || span->shift != span[-1].shift) {
            prepare_rows(p, &r, span->shift, thread, rows);
        }
        rp_tile tiles[1 + RP_TILES_AHEAD];
        const int32_t n_ahead = rp_smaller(RP_TILES_AHEAD, end - s - 1);
        for (int32_t i = 0; i <= n_ahead; i++) tiles[i] = rp_span_tile(layer, span + i, r.head);
        for (int32_t i = 0; i < r.count; i++) rp_state_clear(rows[i].state, size);
        const rp_attention attention = {tiles, 1, n_ahead, rows, r.count, .size = size};
        /* A span before the first row's window may have no window pages. */
        if (r.count > 0 && span->index + span->count > rows[0].start)
            layer->codec.kernels->attend[layer->codec.format](&attention);
        for (int32_t i = 0; i < r.count; i++) {
            float *lanes = rows[i].state + size;
            r.masses[(size_t)i * n_spans + s] = (rp_mass){rp_fold_lanes(lanes), lanes[RP_LANES]};
        }
    }
}

static void observe_item(const rp_cpu_layer *layer, const rp_batch_item *item, int32_t end_row) {
    const rp_cpu *cpu = layer->cpu;
    const int32_t group = layer->group, n_rows = item->n_observed * group;
    const int32_t most_rows = (int32_t)(RP_STATES_SIZE / sizeof(rp_mass) / item->n_spans);
    if (most_rows == 0) return;
    pass p = {
        .item = item,
        .layer = layer,
        .row = end_row - item->n_observed,
        .index = rp_item_length(item) - item->n_observed,
        .run_rows = rp_smaller(rp_smaller(RP_ATTEND_ROWS, n_rows), most_rows),
        .masses = (rp_mass *)cpu->states,
    };
    p.runs_per_head = rp_divide_up(n_rows, p.run_rows);
    const int32_t n_runs = p.runs_per_head * layer->shape->n_kv_heads;
    while (p.first_run < n_runs) {
        const int32_t count = rp_smaller(n_runs - p.first_run, most_rows / p.run_rows);
        p.n_parts = rp_smaller(rp_task_count(cpu, item->n_spans, TASK_TILES),
                               rp_divide_up(4 * (int64_t)cpu->n_threads, count));
        rp_run_tasks(cpu, RP_TIME_ATTENTION, weigh_tiles, &p, count * p.n_parts);
        for (int32_t k = 0; k < count; k++) {
            const run r = find_run(&p, k);
            for (int32_t i = 0; i < r.count; i++) {
                const int32_t head = r.head * group + (r.first + i) % group;
                rp_add_shares(r.masses + (size_t)i * item->n_spans, item->n_spans,
                              rp_head_sink(&layer->gains, head),
                              item->shares + (size_t)((r.first + i) / group) * item->shares_stride);
            }
        }
        p.first_run += count;
    }
}

void rp_cpu_observe(const rp_cpu *cpu, const rp_op *op) {
    int32_t end_row = 0;
    for (int32_t i = 0; i < cpu->step->n_items; i++) {
        const rp_batch_item *item = &cpu->step->items[i];
        end_row += item->n_tokens;
        if (item->n_observed == 0) continue;
        const rp_cpu_layer layer = rp_cpu_find_layer(cpu, op);
        observe_item(&layer, item, end_row);
    }
}
