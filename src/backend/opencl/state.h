/* backend/opencl/state.h: what the files of the OpenCL back end share. */
#ifndef RP_BACKEND_OPENCL_STATE_H
#define RP_BACKEND_OPENCL_STATE_H

#include "backend/backend.h"
#include "backend/opencl/plan.h"
#include "backend/opencl/queue.h"
#include "backend/opencl/sizes.h"
#include "base/buffer.h"

/* Each set of kernels is compiled by itself, so that no model waits for those that it lacks. The
 * first three are compiled once for each padded size of head that a program has; all other sizes
 * are arguments. Variant v has set v / RP_CL_SIZES, for heads of (v % RP_CL_SIZES + 1) * RP_BLOCK
 * values. */
typedef enum {
    RP_CL_ATTENTION_SET,
    RP_CL_SPARSE_SET, /* the same, but attention has masks, which take registers */
    RP_CL_RECURRENT_SET,
    RP_CL_MAIN_SET,  /* products and what lies between them, which every program has */
    RP_CL_CODED_SET, /* the two integer products again, for weights that must be widened */
    RP_CL_RARE_SET,  /* residual streams and the indexer */
} rp_cl_kernel_set;

enum {
    RP_CL_SIZES = RP_MAX_HEAD / RP_BLOCK,
    RP_CL_MAIN_VARIANT = RP_CL_MAIN_SET * RP_CL_SIZES,
    RP_CL_CODED_VARIANT = RP_CL_CODED_SET * RP_CL_SIZES,
    RP_CL_RARE_VARIANT = RP_CL_RARE_SET * RP_CL_SIZES,
    RP_CL_VARIANTS,
};

static inline int rp_cl_variant(const rp_attention_shape *shape) {
    const int set = shape->indexer.n_heads > 0 ? RP_CL_SPARSE_SET : RP_CL_ATTENTION_SET;
    return set * RP_CL_SIZES + rp_padded_head_size(shape) / RP_BLOCK - 1;
}

static inline int rp_cl_recurrent_variant(const rp_program *program) {
    return RP_CL_RECURRENT_SET * RP_CL_SIZES +
           rp_larger(program->recurrence.key_size - 1, 0) / RP_BLOCK;
}

/* What one buffer holds: some strips of a matrix that have one coding, for one or more experts. */
typedef struct {
    rp_cl_buffer buffer;
    rp_strips strips;
    int32_t first_expert, n_experts;
} rp_cl_part;

/* A matrix, or one for each expert, cut into parts that each fit a buffer. */
typedef struct {
    rp_matrix layout;
    rp_cl_part *parts;
    int32_t n_parts;
    rp_cl_buffer bias; /* for each expert and column, or {0} */
} rp_cl_matrix;

/* The feed-forward networks of some experts. */
typedef struct {
    rp_cl_matrix ups, downs;
} rp_cl_networks;

/* One operation's weights on the device. */
typedef struct {
    rp_cl_buffer gain; /* of its input rows, keys or queries, or of a recurrent layer's norm */
    rp_cl_buffer bias; /* of its convolution, or of the scores by which it chooses experts */
    rp_cl_buffer output_gain, taps, step_bias, rates, skips, key_gain, query_gain, sinks;
    rp_cl_buffer expert_gain, expert_scales;
    rp_cl_matrix matrix; /* of experts, their router */
    rp_cl_networks routed, shared;
} rp_cl_weights;

/* A product's input. */
typedef struct {
    rp_cl_buffer codes, scales;
} rp_cl_quantized;

/* See kernels/experts.cl. */
typedef struct {
    rp_cl_buffer ids, weights, places; /* for each choice */
    rp_cl_buffer tile_experts, inner, shared_results;
    rp_cl_quantized sorted;
} rp_cl_expert_buffers;

/* The state of an rp_loaded. */
typedef struct {
    cl_program variants[RP_CL_VARIANTS];
    rp_digest key; /* of the main variant: the device, its driver and the kernels */
    rp_cl_buffer shifts[RP_MAX_SHAPES];
    rp_cl_buffer tables[RP_CODINGS]; /* see kernels/coding.cl; {0} for those that it lacks */
    rp_cl_weights weights[];         /* for each operation */
} rp_cl_loaded;

/* The state of an rp_runner. */
typedef struct {
    rp_runner *runner;
    const rp_program *program;
    const rp_cl_loaded *loaded;
    rp_cl_queue queue;
    rp_cl_kernels variants[RP_CL_VARIANTS];
    const rp_cl_kernels *kernels; /* the main variant */

    rp_cl_buffer banks[RP_CL_BANKS]; /* see pages.c */
    rp_cl_buffer window_table;       /* the runner's */
    rp_cl_buffer *buffers;           /* the program's, with the host's strides */
    rp_cl_buffer kept;   /* the rows that go on, on their way to the front of their buffer */
    rp_cl_buffer branch; /* what lies between two kernels of one operation */
    rp_cl_quantized quantized;
    rp_cl_expert_buffers experts;
    rp_cl_buffer *logs; /* for each operation: if it has state, the tentative rows' input */
    rp_cl_buffer angles[RP_MAX_SHAPES];

    /* These grow with the sequences. The host's copies hold still until the step ends. */
    rp_cl_buffer slots, n_ahead, spans, tasks, legs, index_rows;
    rp_cl_buffer states; /* and before them, a layer's masses or its blocks' scores */
    rp_buffer host_spans, host_legs, host_index_rows;
    rp_cl_tasks host_tasks;
    rp_cl_plan plans[RP_MAX_SHAPES][RP_ROW_SETS];
    rp_row_set rows; /* those that are still computed */

    /* Masses that are not in the shares yet: [layer][KV head][mass], and each layer's operation. */
    rp_mass *masses;
    size_t n_masses, masses_capacity;
    int32_t *observed_ops, n_observed;
} rp_opencl;

static inline const rp_cl_weights *rp_cl_weights_of(const rp_opencl *cl, const rp_op *op) {
    return &cl->loaded->weights[op - cl->program->ops];
}

static inline int32_t rp_cl_stride(const rp_opencl *cl, int32_t buffer) {
    return (int32_t)cl->runner->buffers[buffer].stride;
}

static inline void rp_cl_reserve_floats(rp_opencl *cl, rp_cl_buffer *buffer, size_t n_rows,
                                        int32_t width) {
    rp_cl_reserve_zeros(&cl->queue, buffer, n_rows * (size_t)width * sizeof(float));
}

/* The work groups that take this many groups of values through a norm. */
static inline int32_t rp_cl_norm_tasks(int32_t n_groups) {
    return rp_divide_up(n_groups, RP_CL_ITEMS / RP_LANES);
}

/* weights.c */
rp_status rp_cl_load(rp_loaded *loaded, bool is_mapped, rp_error *err);
void rp_cl_unload(rp_loaded *loaded);

/* program.c: builds the variants that the program needs, or takes them from the cache, and finds
 * out whether they give the CPU's bits. */
rp_status rp_cl_build(rp_cl_queue *queue, rp_loaded *loaded, rp_error *err);
cl_int rp_cl_create_kernels(cl_program program, int variant, rp_cl_kernels *out);
void rp_cl_release_kernels(rp_cl_kernels *kernels);

/* options.c: the compiler's options, and the source with the definitions that go before it. */
void rp_cl_write_options(const rp_cl_device *device, int variant, rp_buffer *options,
                         rp_buffer *source);

/* The files of kernels/, in order. */
extern const unsigned char rp_cl_source[];
extern const size_t rp_cl_source_size;

/* pages.c. The macro gives a kernel its PAGE_ARGUMENTS. */
#define RP_CL_PAGES(cl) RP_CL_BUFFERS((cl)->banks), RP_CL_LONG(rp_runner_page_size((cl)->runner))
uint64_t rp_cl_room_for_pages(const rp_runner *runner);
rp_status rp_cl_reserve_pages(rp_runner *runner, int32_t n_pages, rp_error *err);
void rp_cl_set_window(rp_runner *runner, int32_t page);
void rp_cl_copy_page(rp_runner *runner, int32_t to, int32_t from);
bool rp_cl_read_page(const rp_runner *runner, int32_t page, void *bytes);
void rp_cl_write_page(rp_runner *runner, int32_t page, const void *bytes);

/* linear.c */
void rp_cl_reserve_for_products(rp_opencl *cl);
void rp_cl_experts(rp_opencl *cl, const rp_op *op, int32_t first_row, int32_t n_rows);
void rp_cl_linear(rp_opencl *cl, const rp_op *op, int32_t first_row, int32_t n_rows);
void rp_cl_rowwise(rp_opencl *cl, const rp_op *op, int32_t first_row, int32_t n_rows);

/* recur.c */
void rp_cl_reserve_for_recurrence(rp_opencl *cl);
void rp_cl_plan_recurrence(rp_opencl *cl);
void rp_cl_recur(rp_opencl *cl, const rp_op *op); /* or RP_OP_CONVOLVE */
void rp_cl_accept(rp_runner *runner);

/* streams.c */
void rp_cl_streams(rp_opencl *cl, const rp_op *op, int32_t n_rows);

/* indexer.c */
void rp_cl_reserve_for_indexer(rp_opencl *cl);
void rp_cl_plan_choices(rp_opencl *cl);
void rp_cl_store_index(rp_opencl *cl, const rp_op *op);
void rp_cl_choose_blocks(rp_opencl *cl, const rp_op *op);

/* attend.c */
void rp_cl_plan_attention(rp_opencl *cl);
void rp_cl_store(rp_opencl *cl, const rp_op *op);
void rp_cl_observe(rp_opencl *cl, const rp_op *op);
void rp_cl_attend(rp_opencl *cl, const rp_op *op);

/* Queues the write of one of a step's tables, whose buffer grows if it must. */
void rp_cl_send_buffer(rp_opencl *cl, rp_cl_buffer *to, const rp_buffer *table);

/* Makes `states` at least this large. */
void rp_cl_grow_states(rp_opencl *cl, size_t size);

/* What the buffers that grow with the sequences may yet take. */
uint64_t rp_cl_attention_room(const rp_opencl *cl);

/* Waits for the device, and adds the masses that have come to the items' shares. */
void rp_cl_add_shares(rp_opencl *cl);

#endif
