/* backend/program.h: a model as a flat list of operations on numbered buffers of rows.
 *
 * A program is made once, and then never changes. It is not a general graph: each fusion, such as a
 * norm before a product, is written out in its operation. It owns its lists, and only points to the
 * weights, which must outlive it. */
#ifndef RP_BACKEND_PROGRAM_H
#define RP_BACKEND_PROGRAM_H

#include "backend/convolution.h"
#include "backend/embeddings.h"
#include "backend/indexer.h"
#include "backend/recurrence.h"
#include "backend/rowwise.h"
#include "backend/streams.h"
#include "kernel/route.h"

/* Weights. */

/* What a linear layer computes, which decides how finely its weights are quantized. */
typedef enum {
    RP_RESIDUAL,
    RP_HEADS, /* queries, keys and values */
    RP_INNER, /* of a feed-forward network */
    RP_LOGITS,
} rp_activation;

typedef enum {
    RP_LINEAR_STORE,
    RP_LINEAR_ADD,
    RP_LINEAR_GATE,      /* gate and up columns alternate in runs of RP_GATE_RUN */
    RP_LINEAR_GELU_TANH, /* these two need a bias */
    RP_LINEAR_GELU_ERF,
    RP_LINEAR_RELU_SQUARED,
} rp_linear_mode;

typedef struct {
    rp_activation output;
    const float *gain; /* if not NULL, the input goes through an RMS norm; matrix.n_inputs values */
    const float *offset; /* if not NULL, through a LayerNorm instead; as many values */
    rp_matrix matrix;
    const float *bias; /* NULL, or matrix.n_columns values */
    rp_linear_mode mode;
    const float *output_gain; /* if not NULL, what RP_LINEAR_ADD adds goes through an RMS norm */
    /* With RP_LINEAR_STORE, where in `out` its columns begin: a multiple of RP_STRIP. So matrices
     * of different formats can fill one row. */
    int32_t first_column;
} rp_linear;

typedef struct {
    /* If not NULL, heads go through an RMS norm before RoPE. Each gain is padded to RP_BLOCK. */
    const float *query_gain, *key_gain;
    const float
        *sinks; /* NULL, or one for each query head (kernel/tile.h); not scaled as scores are */
} rp_attention_layer;

static inline float rp_head_sink(const rp_attention_layer *layer, int32_t head) {
    return layer->sinks ? layer->sinks[head] : RP_NO_SINK;
}

/* Each expert is a feed-forward network. The mode of its gate_up is RP_LINEAR_GATE or
 * RP_LINEAR_RELU_SQUARED. All of a layer's have one layout, but that a shared expert may have
 * another inner size, and another quantized format.
 *
 * The router may have a bias, and so may both products of all routed experts. If gate_ups[0] has a
 * gain, all experts read the input through a norm with that gain in the place of the router's. */
typedef struct {
    rp_linear
        router; /* has the gain of any RMS norm on the input, and a 16-bit column for each expert */
    const rp_linear *gate_ups, *downs; /* a shared expert comes after the n_experts others */
    int32_t n_experts, n_used;
    rp_routing routing;
} rp_experts;

/* Attention. */

typedef enum {
    RP_CAUSAL,        /* a token sees itself and those before it */
    RP_BIDIRECTIONAL, /* it sees its whole sequence */
    RP_CROSS,         /* it sees all of its item's cross_spans instead */
} rp_attention_mask;

/* What some layers' attention has in common. A step is planned once for each shape. */
typedef struct {
    int32_t n_heads, n_kv_heads, head_size;
    /* In a row of heads, where the queries come first. The two may be the same. */
    int32_t key_column, value_column;
    bool norms_values; /* each goes through an RMS norm with a gain of ones */
    /* If gate_size is not 0, each head has that many values from gate_column on, whose sigmoids
     * multiply its output. It is head_size, or 1 for one gate on the whole head. */
    int32_t gate_column, gate_size;
    rp_attention_mask mask;
    int32_t window;  /* how many tokens a causal query sees, its own included; or 0 for all */
    bool sees_ahead; /* a causal query within a picture also sees the rest of that picture */
    /* One softmax state goes through all of the tiles, however many they are. That rounds otherwise
     * than merging segments does. */
    bool is_one_segment;
    float score_scale;
    /* If not 0, scores grow by the factor 1 + query_growth * ln(1 + position / query_period), with
     * the quotient rounded down. */
    float query_growth;
    int32_t query_period;
    /* Whole turns for one position, for each of a head's pairs; or NULL for no RoPE. */
    const double *rope_turns;
    /* If not 0, pictures have positions on three axes (batch.h). So many of the pairs 1, 4, 7, ...
     * turn by a token's row, and so many of the pairs 2, 5, 8, ... by its column. */
    int32_t row_pairs, column_pairs;
    float rope_gain;          /* if not 0, it multiplies the pairs that turn */
    rp_indexer_shape indexer; /* of sparse attention, which is causal and has no window */
} rp_attention_shape;

enum { RP_MAX_SHAPES = 4 };

typedef struct {
    int32_t shape;    /* an index into the program's */
    int32_t kv_layer; /* whose part of each page it uses; several layers may read one */
    rp_attention_layer gains;
    int32_t choices; /* for RP_OP_ATTEND with an indexer: the buffer that RP_OP_CHOOSE wrote */
} rp_attention_op;

typedef struct {
    int32_t state_layer; /* whose part of the state it uses */
    rp_recurrent_layer weights;
} rp_recurrent_op;

/* Operations. */

typedef enum {
    /* `out` gets the embedding of each of the step's tokens. */
    RP_OP_EMBED,
    /* Adds to each row of `out` the learnt embedding of its position. */
    RP_OP_ADD_POSITIONS,
    /* LayerNorm of `out`, in place. */
    RP_OP_LAYER_NORM,
    RP_OP_LINEAR,
    /* Each row of `in` takes the experts that kernel/route.h chooses. Their results are multiplied
     * by their weights and summed from zero, by ascending id, and that sum is added to `out`. */
    RP_OP_EXPERTS,
    /* Applies RoPE to the keys in `in`, and writes them and the values into their pages. */
    RP_OP_STORE,
    /* From the queries in `in` and the pages, adds to the shares of the items that are observed. An
     * item of over four million spans gets none. */
    RP_OP_OBSERVE,
    /* From here on only the rows that need logits are computed. They move to the front of `out`,
     * and of `in` if that is another buffer. No operation that writes pages may follow.
     * Queries and their gates stay where they are, and RP_OP_ATTEND finds them there. */
    RP_OP_KEEP_OUTPUTS,
    /* Moves the rows at the front of `out` back to where they stood before RP_OP_KEEP_OUTPUTS. So
     * RP_OP_ATTEND finds the queries of a later layer, which reads an earlier layer's KV. */
    RP_OP_RETURN_OUTPUTS,
    /* From the queries in `in` and the pages, into `out`. */
    RP_OP_ATTEND,
    /* A recurrent layer between its two products, from `in` into `out`: see recurrence.h. */
    RP_OP_RECUR,
    /* From `in` into `out`: see convolution.h. The program must also have an RP_OP_RECUR. */
    RP_OP_CONVOLVE,
    /* See streams.h. It runs from the step's row 0 on. */
    RP_OP_STREAMS,
    /* See rowwise.h. An action with one buffer has it as both `in` and `out`. */
    RP_OP_ROWWISE,
    /* These two are the indexer's (indexer.h), and their gains are its own. Each row of `in` has
     * the sum of the keys of the last block_size tokens. Where a row ends a block, their mean goes
     * through the norm, is turned for the block's first position, and is written into its page. */
    RP_OP_STORE_INDEX,
    /* From the indexer's queries in `in`, the row of `out` with the same number gets the chosen
     * blocks as ascending int32_t. Like queries, these rows stay where they are. */
    RP_OP_CHOOSE,
} rp_op_kind;

typedef struct {
    rp_op_kind kind;
    int32_t in, out; /* buffers */
    union {
        struct {
            rp_embeddings table;
            float scale;
        } embed;
        const float *positions; /* [position][width] */
        struct {
            const float *gain, *offset;
        } norm;
        rp_linear linear;
        rp_experts experts;
        rp_attention_op attention;
        rp_recurrent_op recurrent;
        rp_convolution_op convolution;
        rp_stream_op streams;
        rp_rowwise_op rowwise;
    };
} rp_op;

/* Operations [begin, end), which are run together. */
typedef struct {
    int32_t begin, end;
} rp_stage;

/* A buffer usually has a row for each row of a step. A short one has n_rows, and holds only the
 * rows that a stage was last run on, from its own row 0. */
typedef struct {
    int32_t width;
    int32_t n_rows; /* or 0 */
} rp_buffer_shape;

/* Starts as {0}, but for its first three fields. */
typedef struct {
    float norm_epsilon;
    rp_gate gate;
    rp_recurrence_shape recurrence; /* if it has an RP_OP_RECUR */

    rp_op *ops;
    rp_buffer_shape *buffers;
    rp_attention_shape shapes[RP_MAX_SHAPES];
    int32_t n_ops, n_buffers, n_shapes, n_kv_layers, n_state_layers;
    /* Of all RP_OP_CONVOLVE: their channels, and the floats that they keep in a state. */
    int32_t convolved_channels;
    size_t convolved_floats;

    size_t ops_capacity, buffers_capacity;
    int32_t n_staged; /* operations that are part of a stage */
    bool failed;      /* for lack of memory; rp_device_load reports it */
} rp_program;

/* These two return the new index. */
int32_t rp_program_add_buffer(rp_program *program, int32_t width, int32_t n_rows);
int32_t rp_program_add_shape(rp_program *program, const rp_attention_shape *shape);

void rp_program_add(rp_program *program, rp_op op);
void rp_program_add_linear(rp_program *program, int32_t in, int32_t out, const rp_linear *linear);

/* The operations that were added since the last call. */
rp_stage rp_program_end_stage(rp_program *program);

void rp_program_free(rp_program *program);

/* The most values in a row that goes into a product, or from one into a norm, with padding. */
int32_t rp_program_widest_row(const rp_program *program);

/* The largest of each size among its layers with experts, with padding; or zeros. Both counts
 * include a shared expert. */
typedef struct {
    int32_t n_experts, n_used, width, inner;
} rp_expert_sizes;

rp_expert_sizes rp_program_expert_sizes(const rp_program *program);

/* The multiply-adds that one row costs in a stage: in its products and recurrences, and in
 * attention for each token that it sees. */
typedef struct {
    double products, attention;
    double
        unshared; /* of `products`, those in experts that another row is not expected to choose */
} rp_row_cost;

rp_row_cost rp_program_row_cost(const rp_program *program, rp_stage stage);

/* Query heads for each KV head. */
static inline int32_t rp_head_group(const rp_attention_shape *shape) {
    return shape->n_heads / shape->n_kv_heads;
}

static inline int32_t rp_padded_head_size(const rp_attention_shape *shape) {
    return rp_round_up(shape->head_size, RP_BLOCK);
}

#endif
