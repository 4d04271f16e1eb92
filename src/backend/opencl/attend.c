/* Storing KV, attending and observing on the device, from tables that are sent once for each step.
 */
#include "backend/opencl/state.h"
#include "base/alloc.h"
#include "kernel/exp2.h"

enum {
    TABLES_SIZE = 32 << 20,                         /* set aside for places, spans and tasks */
    HELD_MASSES = RP_STATES_SIZE / sizeof(rp_mass), /* on the host, before a step waits for them */
};

/* Where a row's key and value go. The kernels have the same. */
typedef struct {
    cl_int page, slot;
    cl_long shift;
} place;

static void list_places(const rp_batch_item *item, rp_buffer *out) {
    const int32_t first = rp_item_length(item) - item->n_tokens;
    for (int32_t s = rp_item_span_at(item, first); s < item->n_spans; s++) {
        const rp_span *span = &item->spans[s];
        for (int32_t i = rp_larger(first - span->index, 0); i < span->count; i++) {
            const place at = {span->page, span->first + i, span->shift};
            rp_buffer_append(out, (const char *)&at, sizeof at);
        }
    }
}

/* Of one query row of each KV head. */
static size_t state_size(const rp_runner *host) {
    return rp_state_size(host->codec.size) * sizeof(float) * (size_t)host->shape.n_kv_heads;
}

/* Every query row has a state, and the runs that are split have RP_STATES_SIZE more. */
static size_t most_for_states(const rp_runner *host) {
    return (size_t)host->options.max_batch_tokens * (size_t)host->group * state_size(host) +
           RP_STATES_SIZE;
}

uint64_t rp_cl_attention_room(const rp_opencl *d) {
    const size_t most = most_for_states(d->host);
    return TABLES_SIZE + (most > d->states.size ? most - d->states.size : 0);
}

/* With room to spare, up to `most`, since sequences grow by a little in each step. */
static void make_room(rp_opencl *d, rp_cl_buffer *buffer, size_t size, size_t most) {
    if (size <= buffer->size) return;
    if (most > d->info.largest_buffer) most = d->info.largest_buffer;
    const size_t ample = size + size / 4 < most ? size + size / 4 : most;
    rp_cl_reserve(d, buffer, ample > size ? ample : size);
}

static void send(rp_opencl *d, rp_cl_buffer *to, const void *bytes, size_t size) {
    make_room(d, to, size, TABLES_SIZE);
    rp_cl_write(d, to, 0, bytes, size);
}

static size_t masses_in_layer(const rp_opencl *d) {
    return (size_t)d->plans[RP_FULL][RP_CL_OBSERVED].n_states * (size_t)d->host->shape.n_kv_heads;
}

static int32_t layers_held(const rp_opencl *d) {
    const size_t count = masses_in_layer(d);
    return count == 0 || count > HELD_MASSES
               ? 1
               : rp_smaller((int32_t)(HELD_MASSES / count), d->host->shape.n_layers);
}

void rp_cl_plan_attention(rp_opencl *d) {
    const rp_runner *host = d->host;
    rp_buffer_truncate(&d->host_places, 0);
    rp_buffer_truncate(&d->host_spans, 0);
    for (const rp_batch_item *item = host->items; item < host->items + host->n_items; item++) {
        list_places(item, &d->host_places);
        rp_buffer_append(&d->host_spans, (const char *)item->spans,
                         (size_t)item->n_spans * sizeof(rp_span));
    }
    int32_t n_states = 0;
    d->host_tasks.count = 0;
    for (int kind = 0; kind < host->n_kinds; kind++) {
        const rp_cl_batch batch = {host->items, host->n_items, host->group,
                                   host->shape.attention[kind].window,
                                   (int32_t)(RP_STATES_SIZE / state_size(host))};
        rp_cl_plan *plans = d->plans[kind];
        for (int tokens = 0; tokens < RP_CL_PLANS; tokens++)
            plans[tokens] = rp_cl_make_plan(&batch, (rp_cl_tokens)tokens, &d->host_tasks);
        n_states = rp_larger(n_states,
                             rp_larger(plans[RP_CL_ALL].n_states, plans[RP_CL_OUTPUTS].n_states));
    }
    const size_t n_masses = masses_in_layer(d) * (size_t)layers_held(d);
    if (d->host_places.failed || d->host_spans.failed || d->host_tasks.failed ||
        !rp_grow(&d->host_masses, &d->masses_capacity, n_masses, sizeof(rp_mass))) {
        rp_cl_check(d, CL_OUT_OF_HOST_MEMORY);
    }
    send(d, &d->places, d->host_places.data, d->host_places.size);
    send(d, &d->spans, d->host_spans.data, d->host_spans.size);
    send(d, &d->tasks, d->host_tasks.items, d->host_tasks.count * sizeof(rp_cl_task));
    make_room(d, &d->states, (size_t)n_states * state_size(host), most_for_states(host));
    make_room(d, &d->states, masses_in_layer(d) * sizeof(rp_mass), most_for_states(host));
}

void rp_opencl_store(rp_opencl *d, const rp_attention_layer *layer) {
    for (int pass = !d->host->opens_page; pass < 2; pass++) {
        RP_CL_LAUNCH(d, pass == 0 ? RP_CL_STORE_ANCHORS : RP_CL_STORE_SLOTS,
                     rp_divide_up(d->n_rows, RP_CL_ROWS), d->host->shape.n_kv_heads,
                     RP_CL_BUFFER(d->activations[RP_HEADS]),
                     RP_CL_BUFFER(layer->uploaded->key_gain), RP_CL_BUFFER(d->angles[layer->kind]),
                     RP_CL_BUFFER(d->shifts[layer->kind]), RP_CL_BUFFER(d->pages[layer->index]),
                     RP_CL_BUFFER(d->places), RP_CL_INT(d->n_rows));
    }
}

static void run_tasks(rp_opencl *d, rp_cl_kernel kernel, const rp_attention_layer *layer,
                      const rp_cl_plan *plan) {
    const rp_attention_shape *shape = &d->host->shape.attention[layer->kind];
    const cl_float factor = rp_query_factor(RP_TILE_U8, shape->score_scale);
    RP_CL_LAUNCH(d, kernel, plan->n_tasks, d->host->shape.n_kv_heads,
                 RP_CL_BUFFER(d->activations[RP_HEADS]), RP_CL_BUFFER(layer->uploaded->query_gain),
                 RP_CL_BUFFER(d->angles[layer->kind]), RP_CL_BUFFER(d->shifts[layer->kind]),
                 RP_CL_BUFFER(d->pages[layer->index]), RP_CL_BUFFER(d->spans),
                 RP_CL_BUFFER(d->tasks), RP_CL_INT(plan->first_task), RP_CL_INT(shape->window),
                 RP_CL_VALUE(factor), RP_CL_INT(plan->n_states), RP_CL_BUFFER(d->states));
}

/* The flush lets the device start on this layer while the next is being queued. */
void rp_opencl_attend(rp_opencl *d, const rp_attention_layer *layer) {
    const rp_cl_plan *plan = &d->plans[layer->kind][d->tokens];
    run_tasks(d, RP_CL_ATTEND, layer, plan);
    RP_CL_LAUNCH(d, RP_CL_GATHER, plan->n_runs, d->host->shape.n_kv_heads, RP_CL_BUFFER(d->tasks),
                 RP_CL_INT(plan->first_run), RP_CL_INT(plan->n_states), RP_CL_BUFFER(d->states),
                 RP_CL_BUFFER(d->activations[RP_ATTENDED]));
    rp_cl_check(d, rp_cl.Flush(d->queue));
}

void rp_opencl_observe(rp_opencl *d, const rp_attention_layer *layer) {
    const size_t count = masses_in_layer(d);
    if (count == 0 || rp_opencl_fault(d)) return;
    if (d->n_observed_layers == layers_held(d)) rp_cl_add_shares(d);
    run_tasks(d, RP_CL_OBSERVE, layer, &d->plans[layer->kind][RP_CL_OBSERVED]);
    rp_cl_read(d, &d->states, 0, d->host_masses + d->n_observed_layers++ * count,
               count * sizeof(rp_mass));
}

/* Shares are sums of doubles, which a device may lack. */
void rp_cl_add_shares(rp_opencl *d) {
    const rp_runner *host = d->host;
    const int32_t n_heads = rp_cl_finish(d) ? d->n_observed_layers * host->shape.n_kv_heads : 0;
    rp_mass *masses = d->host_masses;
    d->n_observed_layers = 0;
    for (int32_t head = 0; head < n_heads; head++) {
        for (const rp_batch_item *item = host->items; item < host->items + host->n_items; item++) {
            for (int32_t r = 0; r < item->n_observed * host->group; r++, masses += item->n_spans) {
                rp_add_shares(masses, item->n_spans,
                              item->shares + (size_t)(r / host->group) * item->shares_stride);
            }
        }
    }
}
