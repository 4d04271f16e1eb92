/* Loads a program: builds its kernels, and copies its weights to the device. */
#include "backend/opencl/state.h"
#include "base/alloc.h"
#include "base/file.h"

typedef struct {
    rp_cl_queue queue;
    const rp_program *program;
    bool is_mapped;
} loading;

/* The kernels have what a decoder needs, and none of what only the encoders do. */
static bool has_kernels(const rp_program *program, const rp_op *op) {
    switch (op->kind) {
    case RP_OP_LINEAR:
        return rp_is_quantized(op->linear.matrix.format) && !op->linear.offset &&
               op->linear.mode != RP_LINEAR_GELU_TANH && op->linear.mode != RP_LINEAR_GELU_ERF;
    case RP_OP_ATTEND: {
        const rp_attention_shape *shape = &program->shapes[op->attention.shape];
        return shape->mask == RP_CAUSAL && !shape->is_one_segment;
    }
    default: return op->kind != RP_OP_ADD_POSITIONS && op->kind != RP_OP_LAYER_NORM;
    }
}

static void upload_floats(loading *l, rp_cl_buffer *buffer, const float *values, size_t count) {
    if (values && rp_cl_reserve(&l->queue, buffer, count * sizeof *values))
        rp_cl_write(&l->queue, buffer, 0, values, count * sizeof *values);
}

static void upload_matrix(loading *l, const rp_matrix *matrix, rp_cl_matrix *out) {
    const size_t strip_size = rp_strip_size(matrix),
                 n_strips = (size_t)matrix->n_columns / RP_STRIP;
    const size_t fitting = l->queue.device->info.largest_buffer / strip_size;
    const size_t most = fitting < 1 ? 1 : fitting < n_strips ? fitting : n_strips;
    out->n_parts = rp_divide_up((int64_t)n_strips, (int64_t)most);
    out->part_columns = (int32_t)most * RP_STRIP;
    out->parts = rp_alloc((size_t)out->n_parts, sizeof *out->parts);
    if (!rp_cl_check(&l->queue, out->parts ? CL_SUCCESS : CL_OUT_OF_HOST_MEMORY)) return;
    for (size_t i = 0, first = 0; first < n_strips; i++, first += most) {
        const size_t size = (n_strips - first < most ? n_strips - first : most) * strip_size;
        rp_cl_reserve(&l->queue, &out->parts[i], size);
        rp_cl_write(&l->queue, &out->parts[i], 0, matrix->data + first * strip_size, size);
    }
    rp_cl_finish(&l->queue);
    if (l->is_mapped) rp_map_drop(matrix->data, rp_matrix_size(matrix));
}

static void upload(loading *l, const rp_op *op, rp_cl_weights *out) {
    if (op->kind == RP_OP_LINEAR) {
        const rp_linear *linear = &op->linear;
        const size_t n_columns = (size_t)linear->matrix.n_columns;
        upload_floats(l, &out->gain, linear->gain, (size_t)linear->matrix.n_inputs);
        upload_floats(l, &out->bias, linear->bias, n_columns);
        upload_floats(l, &out->output_gain, linear->output_gain, n_columns);
        upload_matrix(l, &linear->matrix, &out->matrix);
    } else if (op->kind == RP_OP_STORE || op->kind == RP_OP_OBSERVE || op->kind == RP_OP_ATTEND) {
        const rp_attention_layer *gains = &op->attention.gains;
        upload_floats(l, &out->gain, op->kind == RP_OP_STORE ? gains->key_gain : gains->query_gain,
                      (size_t)rp_padded_head_size(&l->program->shapes[op->attention.shape]));
    }
}

static rp_status upload_all(loading *l, const rp_loaded *loaded, rp_error *err) {
    rp_cl_loaded *own = loaded->state;
    for (int32_t s = 0; s < l->program->n_shapes; s++) {
        const rp_rows *shifts = &loaded->shifts[s];
        upload_floats(l, &own->shifts[s], shifts->data, RP_SHIFT_ROWS * shifts->stride);
    }
    for (int32_t i = 0; i < l->program->n_ops; i++)
        upload(l, &l->program->ops[i], &own->weights[i]);
    rp_cl_finish(&l->queue);
    return rp_cl_status(&l->queue, "the weights", RP_CL_SAVE_MEMORY, err);
}

rp_status rp_cl_load(rp_loaded *loaded, bool is_mapped, rp_error *err) {
    const rp_program *program = loaded->program;
    for (int32_t i = 0; i < program->n_ops; i++) {
        if (has_kernels(program, &program->ops[i])) continue;
        return rp_fail(err, RP_UNSUPPORTED,
                       "an OpenCL device runs only decoders with int8 or int4 weights; use one of "
                       "those, " RP_CL_USE_THE_CPU);
    }
    loaded->state =
        rp_alloc(1, sizeof(rp_cl_loaded) + (size_t)program->n_ops * sizeof(rp_cl_weights));
    if (!loaded->state) return rp_no_memory(err);
    loading l = {.program = program, .is_mapped = is_mapped};
    rp_status status = rp_cl_open_queue(loaded->device->state, &l.queue, err);
    if (status == RP_OK) status = rp_cl_build(&l.queue, loaded, err);
    if (status == RP_OK) status = upload_all(&l, loaded, err);
    rp_cl_close_queue(&l.queue);
    return status;
}

static void release_matrix(rp_cl_device *device, rp_cl_matrix *matrix) {
    rp_cl_release(device, matrix->parts, (size_t)matrix->n_parts);
    rp_free(matrix->parts);
}

void rp_cl_unload(rp_loaded *loaded) {
    rp_cl_device *device = loaded->device->state;
    rp_cl_loaded *own = loaded->state;
    for (rp_cl_weights *w = own->weights; w < own->weights + loaded->program->n_ops; w++) {
        rp_cl_buffer vectors[] = {w->gain, w->bias, w->output_gain};
        rp_cl_release(device, vectors, RP_COUNT(vectors));
        release_matrix(device, &w->matrix);
    }
    rp_cl_release(device, own->shifts, RP_MAX_SHAPES);
    for (int v = 0; v < RP_CL_VARIANTS; v++) {
        if (own->variants[v]) rp_cl.ReleaseProgram(own->variants[v]);
    }
    rp_free(own);
}
