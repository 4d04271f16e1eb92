/* backend/cpu/cpu.h: a backend's state, and its operations on the CPU. */
#ifndef RP_BACKEND_CPU_CPU_H
#define RP_BACKEND_CPU_CPU_H

#include "backend/backend.h"
#include "backend/cpu/plan.h"
#include "backend/cpu/split.h"
#include "backend/dense.h"
#include "backend/profile.h"
#include "base/pool.h"

enum { RP_GATE_COLUMNS = 64 }; /* gate and up columns that a thread can hold for RP_TASK_ROWS */

/* Rows of the step that go to consecutive slots of one page, within one strip of its tiles. */
typedef struct {
    int32_t row, count;
    int32_t page, slot;
    int64_t shift;
} rp_piece;

typedef struct {
    _Alignas(64) double busy;
} rp_thread_time;

/* What the layers with one kind of attention have in common. */
typedef struct {
    rp_rows rope;   /* for each row: head_size / 2 cosines, then the sines */
    rp_rows shifts; /* the same for every digit of a shift at every place: see rope.c */
    rp_attention_plan plan;
} rp_kind_state;

/* Beyond this many bytes of states, a long sequence's segments are no longer spread over threads.
 */
enum { RP_STATES_SIZE = 32 << 20 };

struct rp_runner {
    rp_backend_options options;
    rp_shape shape;
    const rp_kernels *kernels;
    rp_head_codec codec;
    rp_workers workers;
    struct rp_opencl *device; /* or NULL; it has the pages, and runs the steps */
    bool is_guest;            /* the pool is another backend's */
    int32_t group;            /* query heads for each KV head */
    int32_t n_kinds;          /* 1 if no layer has a window */

    uint8_t *pages; /* [page][layer][KV head] tiles */
    size_t pages_size, tile_size, page_size;

    uint8_t *memory; /* holds all that follows */
    size_t memory_size;
    rp_rows activations[RP_ACTIVATIONS];
    rp_rows branch;    /* a product's output, where that is normalized before it is added */
    rp_rows scratch;   /* one for each thread */
    uint8_t *prepared; /* a product's input rows, normalized and quantized */
    float *states;     /* softmax states of the runs that are split by segment */
    rp_batch_item *items;
    rp_piece *pieces;
    rp_kind_state kinds[RP_ATTENTION_KINDS];
    rp_thread_time *times;

    int32_t n_items, n_pieces, n_rows;
    bool opens_page; /* some piece starts at slot 0 */
    rp_profile profile;
    bool timed;
};

static inline uint8_t *rp_backend_tile(const rp_runner *backend, int32_t page, int32_t layer,
                                       int32_t head) {
    return backend->pages + (size_t)page * backend->page_size +
           ((size_t)layer * backend->shape.n_kv_heads + head) * backend->tile_size;
}

static inline rp_tile rp_span_tile(const rp_runner *backend, const rp_span *span, int32_t layer,
                                   int32_t head) {
    return (rp_tile){rp_backend_tile(backend, span->page, layer, head), span->first, span->count,
                     span->index};
}

/* How many tasks to make of `count` things, if `least` of them are worth a hand-over. */
static inline int32_t rp_task_count(const rp_runner *backend, int32_t count, int32_t least) {
    const int32_t most = 4 * backend->options.n_threads;
    return count < 2 * least ? 1 : count / least < most ? count / least : most;
}

/* These are the operations of backend.h. With no threads a backend makes its own. */
rp_status rp_cpu_create(const rp_backend_options *options, const rp_shape *shape,
                        const rp_workers *workers, rp_runner **out, rp_error *err);
void rp_cpu_free(rp_runner **backend);
rp_status rp_cpu_reserve_pages(rp_runner *backend, int32_t n_pages, rp_error *err);
void rp_cpu_linear(rp_runner *backend, const rp_linear *linear);
void rp_cpu_store(rp_runner *backend, const rp_attention_layer *layer);
void rp_cpu_observe(rp_runner *backend, const rp_attention_layer *layer);
void rp_cpu_attend(rp_runner *backend, const rp_attention_layer *layer);
int32_t rp_cpu_keep_outputs(rp_runner *backend);
void rp_cpu_logits(rp_runner *backend, const rp_linear *head, int32_t first, int32_t count);

/* A step's rows and angles, which a device takes over; and then the CPU's plan of attention. */
void rp_cpu_begin(rp_runner *backend, const rp_batch_item *items, int32_t n_items,
                  const rp_embeddings *embeddings);
void rp_cpu_plan(rp_runner *backend);

/* observe.c: one query row's weights in one span come to sum * 2^level. */
typedef struct {
    float sum, level;
} rp_mass;

/* Adds to each span's share its part of the row's total. Overwrites the masses. */
void rp_add_shares(rp_mass *masses, int32_t n_spans, uint64_t *shares);

/* profile.c: rp_pool_run, with the time put down to `kind`. */
void rp_run_tasks(rp_runner *backend, rp_time_kind kind, rp_task *task, void *context, int n_tasks);

/* rope.c */

enum { RP_SHIFT_DIGIT_BITS = 6, RP_SHIFT_ROWS = 11 << RP_SHIFT_DIGIT_BITS };

/* Writes one row of cosines and sines. */
void rp_rope_angles(const rp_shape *shape, rp_attention_kind kind, double position, float *out);
void rp_rope_fill_shifts(const rp_runner *backend);

/* Copies head `head` of a row, padded to codec.size. */
void rp_copy_head(const rp_runner *backend, const float *row, int32_t head, float *out);

/* The same for a query or a key in RP_HEADS, with its norm, and RoPE for the row's position less
 * `shift`. */
void rp_read_turned_head(const rp_runner *backend, const rp_attention_layer *layer, int32_t row,
                         int32_t head, int64_t shift, float *out);

/* The same, made into a query for the kernels. */
void rp_read_query(const rp_runner *backend, const rp_attention_layer *layer, int32_t row,
                   int32_t head, int64_t shift, float *out);

#endif
