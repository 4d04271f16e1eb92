/* The indexer of sparse attention, on the device. Rows choose their blocks in batches, whose scores
 * borrow the buffer of attention's states. */
#include "backend/opencl/state.h"

/* The kernels have the same two. */
typedef struct {
    cl_long keys;
    cl_int n_heads, head_size, padded_size, n_turned, block_size, n_chosen;
    cl_int n_pairs, in_stride, angles_stride;
    cl_float norm_epsilon;
} index_shape;

typedef struct {
    cl_int index, spans;
} index_row;

static index_shape describe(const rp_opencl *cl, const rp_op *op) {
    const rp_runner *runner = cl->runner;
    const rp_attention_shape *shape = &cl->program->shapes[op->attention.shape];
    const rp_indexer_shape *indexer = &shape->indexer;
    const size_t layer_end = runner->layer_offsets[op->attention.kv_layer + 1];
    return (index_shape){.keys = (cl_long)(layer_end - rp_index_size(indexer)),
                         .n_heads = indexer->n_heads,
                         .head_size = indexer->head_size,
                         .padded_size = rp_index_matrix(indexer).n_inputs,
                         .n_turned = shape->rope_turns ? indexer->n_turned : 0,
                         .block_size = indexer->block_size,
                         .n_chosen = indexer->n_chosen,
                         .n_pairs = shape->head_size / 2,
                         .in_stride = rp_cl_stride(cl, op->in),
                         .angles_stride = (cl_int)runner->step.angles[op->attention.shape].stride,
                         .norm_epsilon = cl->program->norm_epsilon};
}

void rp_cl_reserve_for_indexer(rp_opencl *cl) {
    for (int32_t s = 0; s < cl->program->n_shapes; s++) {
        const rp_indexer_shape *indexer = &cl->program->shapes[s].indexer;
        if (indexer->n_heads == 0) continue;
        rp_cl_reserve_floats(cl, &cl->branch, (size_t)cl->runner->max_rows,
                             indexer->n_heads * rp_index_matrix(indexer).n_inputs);
    }
}

/* The most that any row of the step chooses from, or 0 if all see every token before them. */
static int32_t most_blocks(const rp_step *step, const rp_indexer_shape *indexer) {
    int32_t last = 0;
    if (indexer->n_heads == 0) return 0;
    for (int32_t i = 0; i < step->n_items; i++)
        last = rp_larger(last, rp_item_length(&step->items[i]) - 1);
    return last < rp_first_sparse_token(indexer) ? 0 : rp_whole_blocks(indexer, last);
}

static int32_t rows_in_batch(const rp_step *step, int32_t n_blocks) {
    const int32_t fitting = (int32_t)(RP_STATES_SIZE / sizeof(cl_int)) / n_blocks;
    return rp_smaller(rp_larger(fitting, 1), step->n_rows);
}

void rp_cl_plan_choices(rp_opencl *cl) {
    const rp_step *step = &cl->runner->step;
    bool is_sparse = false;
    for (int32_t s = 0; s < cl->program->n_shapes; s++) {
        const int32_t n_blocks = most_blocks(step, &cl->program->shapes[s].indexer);
        if (n_blocks == 0) continue;
        is_sparse = true;
        rp_cl_grow_states(cl, (size_t)rows_in_batch(step, n_blocks) * n_blocks * sizeof(cl_int));
    }
    if (!is_sparse) return;
    rp_buffer *table = &cl->host_index_rows;
    rp_buffer_truncate(table, 0);
    index_row row = {0};
    for (const rp_batch_item *item = step->items; item < step->items + step->n_items; item++) {
        const int32_t length = rp_item_length(item);
        for (row.index = length - item->n_tokens; row.index < length; row.index++)
            rp_buffer_append(table, &row, sizeof row);
        row.spans += item->n_spans;
    }
    rp_cl_send_buffer(cl, &cl->index_rows, table);
}

#define LAUNCH(cl, ...) RP_CL_LAUNCH(&(cl)->queue, &(cl)->variants[RP_CL_RARE_VARIANT], __VA_ARGS__)
#define INDEX_HEAD_ARGUMENTS(cl, op, s)                                                            \
    RP_CL_VALUE(s), RP_CL_BUFFER((cl)->buffers[(op)->in]),                                         \
        RP_CL_BUFFER(rp_cl_weights_of(cl, op)->gain),                                              \
        RP_CL_BUFFER((cl)->angles[(op)->attention.shape])

void rp_cl_store_index(rp_opencl *cl, const rp_op *op) {
    const index_shape s = describe(cl, op);
    LAUNCH(cl, RP_CL_STORE_INDEX, 1, cl->runner->step.n_rows, INDEX_HEAD_ARGUMENTS(cl, op, s),
           RP_CL_BUFFER(cl->loaded->shifts[op->attention.shape]), RP_CL_PAGES(cl),
           RP_CL_BUFFER(cl->slots));
}

/* Every row of the step chooses, even in the last layer, where few go on. */
void rp_cl_choose_blocks(rp_opencl *cl, const rp_op *op) {
    const rp_step *step = &cl->runner->step;
    const int32_t n_blocks = most_blocks(step, &cl->program->shapes[op->attention.shape].indexer);
    if (n_blocks == 0) return;
    const index_shape s = describe(cl, op);
    LAUNCH(cl, RP_CL_PREPARE_INDEX_QUERIES, s.n_heads, step->n_rows,
           INDEX_HEAD_ARGUMENTS(cl, op, s), RP_CL_BUFFER(cl->branch));
    const int32_t most = rows_in_batch(step, n_blocks);
    for (int32_t first = 0; first < step->n_rows; first += most) {
        const int32_t n_rows = rp_smaller(step->n_rows - first, most);
        LAUNCH(cl, RP_CL_SCORE_BLOCKS, rp_divide_up(n_blocks, RP_CL_ITEMS), n_rows, RP_CL_VALUE(s),
               RP_CL_BUFFER(cl->index_rows), RP_CL_INT(first), RP_CL_PAGES(cl),
               RP_CL_BUFFER(cl->spans), RP_CL_BUFFER(cl->branch), RP_CL_BUFFER(cl->states),
               RP_CL_INT(n_blocks));
        LAUNCH(cl, RP_CL_CHOOSE_BLOCKS, 1, n_rows, RP_CL_VALUE(s), RP_CL_BUFFER(cl->index_rows),
               RP_CL_INT(first), RP_CL_BUFFER(cl->states), RP_CL_INT(n_blocks),
               RP_CL_BUFFER(cl->buffers[op->out]), RP_CL_INT(rp_cl_stride(cl, op->out)));
    }
}
