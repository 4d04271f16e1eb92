/* The CPU backend's life and its memory. Everything that a step needs is laid out here, once. */
#include <string.h>

#include "backend/cpu/cpu.h"
#include "base/alloc.h"
#include "base/bounds.h"

enum { DEFAULT_BATCH_TOKENS = 256, LINE = 64 };

_Static_assert((int)RP_PAGE_TOKENS == (int)RP_TILE, "a page holds one tile of each head");

/* Hands out pieces of one block. With no block yet, it only adds up their sizes. */
typedef struct {
    uint8_t *block;
    size_t used;
} carver;

static void *carve(carver *from, size_t count, size_t size) {
    void *piece = from->block ? from->block + from->used : NULL;
    from->used += (count * size + LINE - 1) / LINE * LINE;
    return piece;
}

static rp_rows carve_rows(carver *from, int32_t n_rows, int32_t width) {
    const size_t stride = rp_rows_stride(width);
    return (rp_rows){carve(from, (size_t)n_rows * stride, sizeof(float)), stride};
}

static void lay_out_kind(rp_runner *b, int kind, carver *from) {
    const rp_shape *s = &b->shape;
    const int32_t rows = b->options.max_batch_tokens;
    b->kinds[kind].rope = carve_rows(from, rows, s->head_size);
    b->kinds[kind].shifts = carve_rows(from, RP_SHIFT_ROWS, s->head_size);
    rp_attention_plan *plan = &b->kinds[kind].plan;
    plan->group = b->group;
    plan->window = s->attention[kind].window;
    plan->n_threads = rp_divide_up(b->options.n_threads, s->n_kv_heads);
    plan->max_states =
        (int32_t)(RP_STATES_SIZE / (rp_state_size(b->codec.size) * sizeof(float)) / s->n_kv_heads);
    const size_t max_runs = rp_plan_max_runs(plan, rows);
    plan->runs = carve(from, max_runs, sizeof *plan->runs);
    plan->split = carve(from, max_runs, sizeof *plan->split);
    plan->members = carve(from, max_runs + plan->max_states, sizeof *plan->members);
    plan->tasks = carve(from, max_runs + plan->max_states, sizeof *plan->tasks);
}

static size_t lay_out(rp_runner *b, uint8_t *block) {
    const rp_shape *s = &b->shape;
    const int32_t rows = b->options.max_batch_tokens, attended = s->n_heads * s->head_size;
    const int32_t widest = rp_larger(rp_larger(s->hidden_size, s->feed_forward_size), attended);
    const int size = b->codec.size;
    const int32_t for_attention =
        (int32_t)(RP_ATTEND_ROWS * (rp_query_size(size) + 2 * rp_state_size(size)));
    carver from = {block, 0};

    b->activations[RP_RESIDUAL] = carve_rows(&from, rows, s->hidden_size);
    b->activations[RP_HEADS] = carve_rows(&from, rows, attended + 2 * s->n_kv_heads * s->head_size);
    b->activations[RP_ATTENDED] = carve_rows(&from, rows, attended);
    b->activations[RP_INNER] = carve_rows(&from, rows, s->feed_forward_size);
    b->branch = carve_rows(&from, rows, s->hidden_size);
    b->scratch =
        carve_rows(&from, b->options.n_threads,
                   rp_larger(rp_larger(widest, for_attention), RP_TASK_ROWS * RP_GATE_COLUMNS));
    b->prepared = (uint8_t *)carve_rows(&from, rows, widest).data;
    b->times = carve(&from, (size_t)b->options.n_threads, sizeof *b->times);
    b->items = carve(&from, (size_t)rows, sizeof *b->items);
    b->pieces = carve(&from, (size_t)rows, sizeof *b->pieces);
    b->activations[RP_LOGITS] = carve_rows(&from, RP_LOGIT_ROWS, s->vocabulary_size);

    for (int kind = 0; kind < b->n_kinds; kind++) lay_out_kind(b, kind, &from);
    b->states = carve(&from, RP_STATES_SIZE, 1);
    return from.used;
}

static rp_status check(const rp_backend_options *options, const rp_shape *shape, rp_error *err) {
    if (options->max_batch_tokens < 0 || options->max_batch_tokens > RP_MAX_BATCH_TOKENS) {
        return rp_fail(err, RP_INVALID, "a step can take at most %d tokens", RP_MAX_BATCH_TOKENS);
    }
    if (shape->head_size > RP_MAX_HEAD || shape->n_heads > 4096) {
        return rp_fail(err, RP_UNSUPPORTED, "%d heads of size %d: the most is 4096 of size %d",
                       shape->n_heads, shape->head_size, RP_MAX_HEAD);
    }
    return RP_OK;
}

rp_status rp_cpu_create(const rp_backend_options *options, const rp_shape *shape,
                        const rp_workers *workers, rp_runner **out, rp_error *err) {
    *out = NULL;
    RP_TRY(check(options, shape, err));
    rp_runner *b = rp_alloc(1, sizeof *b);
    if (!b) return rp_no_memory(err);
    b->options = *options;
    if (options->max_batch_tokens == 0) b->options.max_batch_tokens = DEFAULT_BATCH_TOKENS;
    b->shape = *shape;
    b->group = shape->n_heads / shape->n_kv_heads;
    b->n_kinds = shape->attention[RP_WINDOWED].window > 0 ? RP_ATTENTION_KINDS : 1;
    b->is_guest = workers != NULL;
    if (workers) b->workers = *workers;
    rp_status status =
        workers ? RP_OK : rp_workers_start(options->n_threads, options->isa, &b->workers, err);
    b->kernels = b->workers.kernels;
    b->codec =
        (rp_head_codec){b->kernels, options->kv_format == RP_KV_U8 ? RP_TILE_U8 : RP_TILE_F16,
                        rp_round_up(shape->head_size, RP_BLOCK)};
    b->tile_size = rp_tile_size(b->codec.format, b->codec.size);
    b->page_size = b->tile_size * (size_t)shape->n_kv_heads * (size_t)shape->n_layers;
    b->memory_size = lay_out(b, NULL);
    b->memory = rp_reserve(b->memory_size);
    if (status == RP_OK && !b->memory) status = rp_no_memory(err);
    if (status != RP_OK) {
        rp_cpu_free(&b);
        return status;
    }
    lay_out(b, b->memory);
    rp_rope_fill_shifts(b);
    *out = b;
    return RP_OK;
}

rp_status rp_backend_create_guest(rp_runner *host, bool is_16_bit, const rp_shape *shape,
                                  rp_runner **out, rp_error *err) {
    const rp_backend_options options = {.weight_format =
                                            is_16_bit ? RP_WEIGHTS_F16 : RP_WEIGHTS_INT8,
                                        .kv_format = is_16_bit ? RP_KV_F16 : RP_KV_U8,
                                        .isa = host->options.isa,
                                        .n_threads = host->options.n_threads};
    return rp_cpu_create(&options, shape, &host->workers, out, err);
}

void rp_cpu_free(rp_runner **backend) {
    rp_runner *b = *backend;
    if (!b) return;
    if (!b->is_guest) rp_workers_stop(&b->workers);
    rp_unreserve(b->pages, b->pages_size);
    rp_unreserve(b->memory, b->memory_size);
    rp_free(b);
    *backend = NULL;
}

const rp_backend_options *rp_runner_get_options(const rp_runner *backend) {
    return &backend->options;
}

const rp_kernels *rp_runner_kernels(const rp_runner *backend) {
    return backend->kernels;
}

uint64_t rp_runner_page_size(const rp_runner *backend) {
    return backend->page_size;
}

rp_status rp_cpu_reserve_pages(rp_runner *backend, int32_t n_pages, rp_error *err) {
    size_t size;
    uint8_t *pages = __builtin_mul_overflow(backend->page_size, (size_t)n_pages, &size)
                         ? NULL
                         : rp_reserve(size);
    if (!pages) {
        return rp_fail(err, RP_NO_MEMORY, "cannot reserve %.1f GiB for KV; lower the cache size",
                       (double)backend->page_size * n_pages / (1 << 30));
    }
    rp_unreserve(backend->pages, backend->pages_size);
    backend->pages = pages;
    backend->pages_size = size;
    return RP_OK;
}
