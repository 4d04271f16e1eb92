/* backend/cpu/cpu.h: what the files of the CPU's back end share. */
#ifndef RP_BACKEND_CPU_CPU_H
#define RP_BACKEND_CPU_CPU_H

#include "backend/backend.h"
#include "backend/cpu/best_blocks.h"
#include "backend/cpu/plan.h"
#include "backend/cpu/split.h"

enum { RP_GATE_COLUMNS = 64 }; /* gate and up columns that a thread can hold for RP_TASK_ROWS */

typedef struct {
    _Alignas(64) double busy;
} rp_thread_time;

/* Choices that are sorted by expert, and that go through its matrices together. */
typedef struct {
    int32_t expert, first, count;
} rp_expert_group;

/* Each row makes as many choices as it takes experts, and they lie in the order of the rows. */
typedef struct {
    rp_rows logits; /* the router's */
    int32_t *ids;
    float *weights;
    int32_t *ranks;       /* each choice's place, once they are sorted by expert */
    int32_t *sorted_rows; /* the row of the choice in each place */
    rp_expert_group *groups;
    rp_rows gathered;         /* for each thread, room for a group's input rows */
    rp_rows inner, quantized; /* between an expert's two products */
    rp_rows results;          /* for each place */
} rp_expert_memory;

/* recur.c says how a thread uses its part of the first four. */
typedef struct {
    rp_rows blocks, steps, decays, spares;
    rp_rows log; /* RP_MAX_TENTATIVE_ROWS for each layer */
    float query_gain[RP_MAX_SCAN_KEYS], key_gain[RP_MAX_SCAN_KEYS]; /* after DeltaNet's L2 norms */
} rp_recurrence_memory;

typedef struct {
    rp_rows blocks; /* some rows for each thread */
    rp_rows log;    /* the inputs of the tentative rows */
    float *ones;    /* the taps of a plain sum */
} rp_convolution_memory;

/* Consecutive tokens of one sequence, for which the indexer chooses together. */
typedef struct {
    const rp_span *spans;
    int32_t row, index; /* of the first: in the step, and in its sequence */
    int32_t n_tokens;
} rp_index_run;

typedef struct {
    rp_index_run *runs;
    rp_rows queries;       /* of a run, for each thread */
    rp_best_blocks *lists; /* for each token of a run, for each thread or part */
    int32_t *candidates;   /* what the lists point into */
} rp_indexer_memory;

/* A runner's state. */
typedef struct {
    rp_runner *runner;
    const rp_program *program;
    const rp_step *step;
    const rp_kernels *kernels;
    int n_threads;

    uint8_t *pages;
    size_t pages_size, page_size;

    rp_carver memory;  /* holds all that follows */
    rp_rows scratch;   /* one for each thread */
    uint8_t *prepared; /* a product's input rows, normalized and quantized */
    uint8_t *panels;   /* for each thread, some widened columns of a coded matrix */
    size_t panel_size;
    float *branch; /* a product's output before a norm, or the experts' input after one */
    float *states; /* softmax states of the runs that are split by segment */
    rp_thread_time *times;
    rp_expert_memory experts;
    rp_recurrence_memory recurrence;
    rp_convolution_memory convolutions;
    rp_indexer_memory indexer;

    /* Ranges of the step's rows that go to consecutive slots within one strip of a tile. Threads
     * that take different strips write to different cache lines. */
    rp_range *strips;
    int32_t n_strips;
    rp_row_set rows; /* those that are still computed */
    rp_attention_plan plans[RP_MAX_SHAPES];
    bool is_planned[RP_MAX_SHAPES]; /* for those rows */
} rp_cpu;

/* profile.c: rp_pool_run, with the time put down to `kind`. */
void rp_run_tasks(const rp_cpu *cpu, rp_time_kind kind, rp_task *task, void *context, int n_tasks);

/* How many tasks to make of `count` things. Fewer than `least` of them cost less than waking
 * another thread does. */
static inline int32_t rp_task_count(const rp_cpu *cpu, int32_t count, int32_t least) {
    const int32_t most = 4 * cpu->n_threads;
    return count < 2 * least ? 1 : count / least < most ? count / least : most;
}

/* The same for rows that are `width` wide. */
static inline int32_t rp_row_task_count(const rp_cpu *cpu, int32_t n_rows, int32_t width) {
    return rp_task_count(cpu, n_rows, rp_divide_up(2048, width));
}

/* linear.c: the operations that take each row by itself. */
typedef struct {
    rp_rows input, output;
    int32_t n_rows;
} rp_operands;

void rp_cpu_linear(const rp_cpu *cpu, const rp_op *op, rp_operands rows);
void rp_cpu_layer_norm(const rp_cpu *cpu, const rp_op *op, rp_operands rows);

/* One row of a buffer through an RMS norm; or with an offset, through a LayerNorm. Without a
 * gain it is only copied. */
void rp_cpu_normalize(const rp_cpu *cpu, int32_t buffer, const float *gain, const float *offset,
                      const float *x, float *out);

void rp_cpu_lay_out_panels(rp_cpu *cpu, rp_carver *from);

/* A product with the layer's bias and activation. Here `product.out` is where column 0 would go,
 * and with RP_LINEAR_GATE it gets one value for each two columns. */
void rp_cpu_multiply(const rp_cpu *cpu, const rp_linear *linear, rp_product product, int thread);

/* The bytes from one of a product's prepared rows to the next. */
static inline size_t rp_prepared_size(const rp_matrix *matrix) {
    if (!rp_is_quantized(matrix->format)) return rp_rows_stride(matrix->n_inputs) * sizeof(float);
    return (size_t)rp_round_up((int32_t)rp_quantized_size(matrix->n_inputs, matrix->group), 64);
}

static inline void rp_count_product(rp_profile *profile, const rp_matrix *matrix, int32_t n_rows) {
    profile->multiply_adds += (uint64_t)n_rows * matrix->n_inputs * matrix->n_columns;
    profile->bytes_read += rp_matrix_size(matrix);
}

/* experts.c */
void rp_cpu_lay_out_experts(rp_cpu *cpu, rp_carver *from);
void rp_cpu_experts(const rp_cpu *cpu, const rp_op *op, rp_operands rows);

/* state.c: floats of the recurrent state in these pages. A read from NULL gives zeros. */
float *rp_cpu_state_at(const rp_cpu *cpu, const int32_t *pages, size_t at);
void rp_cpu_read_state(const rp_cpu *cpu, const int32_t *pages, size_t at, size_t n, float *out);
void rp_cpu_write_state(const rp_cpu *cpu, const int32_t *pages, size_t at, size_t n,
                        const float *x);
void rp_cpu_clear_state_padding(const rp_cpu *cpu); /* of the step's new states */

/* recur.c */
void rp_cpu_lay_out_recurrence(rp_cpu *cpu, rp_carver *from);
void rp_cpu_recur(const rp_cpu *cpu, const rp_op *op, rp_operands rows);
void rp_cpu_replay(const rp_cpu *cpu);

/* convolve.c */
void rp_cpu_lay_out_convolutions(rp_cpu *cpu, rp_carver *from);
void rp_cpu_convolve(const rp_cpu *cpu, const rp_op *op, rp_operands rows);
void rp_cpu_replay_convolutions(const rp_cpu *cpu);

/* streams.c */
void rp_cpu_streams(const rp_cpu *cpu, const rp_op *op, rp_operands rows);

/* rowwise.c */
void rp_cpu_rowwise(const rp_cpu *cpu, const rp_op *op, rp_operands rows);

/* One layer's attention, with all that its tasks look up. */
typedef struct {
    const rp_cpu *cpu;
    const rp_attention_shape *shape;
    rp_attention_layer gains;
    rp_head_codec codec;
    int32_t group;
    size_t offset, tile_size; /* of its first tile in a block, and of each */
    rp_rows heads, output, angles, shifts, choices;
} rp_cpu_layer;

static inline uint8_t *rp_layer_tile(const rp_cpu_layer *layer, int32_t page, int32_t head) {
    const rp_cpu *cpu = layer->cpu;
    size_t at = layer->offset + (size_t)head * layer->tile_size;
    if (at >= cpu->page_size) {
        page = rp_block_page(cpu->runner, page, (int32_t)(at / cpu->page_size));
        at %= cpu->page_size;
    }
    return cpu->pages + (size_t)page * cpu->page_size + at;
}

static inline rp_tile rp_span_tile(const rp_cpu_layer *layer, const rp_span *span, int32_t head) {
    return (rp_tile){rp_layer_tile(layer, span->page, head), span->first, span->count, span->index};
}

/* heads.c */
rp_cpu_layer rp_cpu_find_layer(const rp_cpu *cpu, const rp_op *op);
void rp_cpu_find_strips(rp_cpu *cpu);
void rp_cpu_store(const rp_cpu *cpu, const rp_op *op);

/* A query head after its norm and RoPE for the row's position less `shift`, as the kernels take it.
 */
void rp_read_query(const rp_cpu_layer *layer, int32_t row, int32_t head, int64_t shift, float *out);

void rp_cpu_observe(const rp_cpu *cpu, const rp_op *op);
void rp_cpu_attend(rp_cpu *cpu, const rp_op *op);

/* indexer.c */
void rp_cpu_lay_out_indexer(rp_cpu *cpu, rp_carver *from);
void rp_cpu_store_index(const rp_cpu *cpu, const rp_op *op);
void rp_cpu_choose(const rp_cpu *cpu, const rp_op *op);

/* Gives `attention` the masks of what its rows chose, and takes out of its `tiles` those in which
 * no row sees anything. For each of its rows, step_rows has the token's row in the step. */
void rp_cpu_keep_chosen(const rp_cpu_layer *layer, const int32_t *step_rows, rp_tile *tiles,
                        uint64_t (*masks)[RP_ATTEND_ROWS], rp_attention *attention);

#endif
