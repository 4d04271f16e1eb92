/* Loads a program: builds its kernels, and copies its weights to the device. */
#include "backend/opencl/state.h"
#include "base/alloc.h"
#include "base/file.h"

typedef struct {
    rp_cl_queue queue;
    const rp_program *program;
    rp_cl_loaded *own;
    bool is_mapped;
} loading;

/* The kernels have what a decoder needs, and none of what only the encoders do. */
static bool has_kernels(const rp_program *program, const rp_op *op) {
    switch (op->kind) {
    case RP_OP_LINEAR: {
        const rp_linear *linear = &op->linear;
        if (linear->offset) return false;
        if (!rp_is_quantized(linear->matrix.format)) return linear->mode == RP_LINEAR_STORE;
        return linear->mode != RP_LINEAR_GELU_TANH && linear->mode != RP_LINEAR_GELU_ERF;
    }
    case RP_OP_EXPERTS: return rp_is_quantized(op->experts.downs[0].matrix.format);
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

static void upload_tables(loading *l, rp_coding coding) {
    enum { N_LEVELS = 16 };
    const rp_coding_info *info = &rp_codings[coding];
    rp_cl_buffer *tables = &l->own->tables[coding];
    if (!info->levels || tables->memory) return;
    cl_uint levels[N_LEVELS];
    for (int i = 0; i < N_LEVELS; i++) levels[i] = info->levels[i];
    const size_t size = info->codebook.entries ? sizeof(cl_uint) << info->codebook.index_bits : 0;
    rp_cl_reserve(&l->queue, tables, sizeof levels + size);
    rp_cl_write(&l->queue, tables, 0, levels, sizeof levels);
    rp_cl_write(&l->queue, tables, sizeof levels, info->codebook.entries, size);
    rp_cl_finish(&l->queue);
}

static void upload_part(loading *l, const rp_linear *linears, rp_cl_part *part) {
    const size_t size = (size_t)part->strips.count * part->strips.size;
    rp_cl_reserve(&l->queue, &part->buffer, part->n_experts * size);
    for (int32_t i = 0; i < part->n_experts; i++) {
        rp_cl_write(&l->queue, &part->buffer, i * size,
                    linears[part->first_expert + i].matrix.data + part->strips.offset, size);
    }
}

/* How many of `count` things fit one buffer; at least one. */
static int32_t most_in_buffer(const loading *l, size_t size, int32_t count) {
    const uint64_t fitting = l->queue.device->info.largest_buffer / size;
    return fitting < 1 ? 1 : fitting < (uint64_t)count ? (int32_t)fitting : count;
}

static void upload_biases(loading *l, const rp_linear *linears, int32_t count, rp_cl_buffer *out) {
    const size_t size = (size_t)linears->matrix.n_columns * sizeof(float);
    if (!linears->bias || !rp_cl_reserve(&l->queue, out, count * size)) return;
    for (int32_t e = 0; e < count; e++)
        rp_cl_write(&l->queue, out, e * size, linears[e].bias, size);
}

/* Adds these strips of `count` experts, in as many parts as they need. */
static void upload_strips(loading *l, const rp_linear *linears, int32_t count, rp_strips all,
                          rp_cl_matrix *out) {
    const int32_t n_experts = most_in_buffer(l, all.size * (size_t)all.count, count);
    const int32_t n_strips = most_in_buffer(l, all.size, all.count);
    const size_t n_new = (size_t)rp_divide_up(count, n_experts) * rp_divide_up(all.count, n_strips);
    rp_cl_part *parts = rp_realloc(out->parts, out->n_parts + n_new, sizeof *parts);
    if (!parts) {
        rp_cl_check(&l->queue, CL_OUT_OF_HOST_MEMORY);
        return;
    }
    out->parts = parts;
    for (int32_t e = 0; e < count; e += n_experts) {
        for (int32_t done = 0; done < all.count; done += n_strips) {
            rp_cl_part *part = &parts[out->n_parts++];
            *part = (rp_cl_part){
                .strips = all, .first_expert = e, .n_experts = rp_smaller(count - e, n_experts)};
            part->strips.offset += (size_t)done * all.size;
            part->strips.first += done * all.step;
            part->strips.count = rp_smaller(all.count - done, n_strips);
            upload_part(l, linears, part);
        }
    }
    upload_tables(l, all.coding);
}

static void upload_matrices(loading *l, const rp_linear *linears, int32_t count,
                            rp_cl_matrix *out) {
    const rp_matrix *layout = &linears->matrix;
    out->layout = *layout;
    upload_biases(l, linears, count, &out->bias);
    for (int part = 0; part < RP_MAX_PARTS; part++) {
        const rp_strips strips = rp_part_strips(layout, part, 0, layout->n_columns);
        if (strips.count > 0) upload_strips(l, linears, count, strips, out);
    }
    rp_cl_finish(&l->queue);
    for (int32_t e = 0; l->is_mapped && e < count; e++)
        rp_map_drop(linears[e].matrix.data, rp_matrix_size(layout));
}

static void upload_networks(loading *l, const rp_experts *experts, int32_t first, int32_t count,
                            rp_cl_networks *out) {
    upload_matrices(l, experts->gate_ups + first, count, &out->ups);
    upload_matrices(l, experts->downs + first, count, &out->downs);
}

static void upload_experts(loading *l, const rp_experts *experts, rp_cl_weights *out) {
    const size_t n_inputs = (size_t)experts->router.matrix.n_inputs;
    upload_floats(l, &out->gain, experts->router.gain, n_inputs);
    upload_floats(l, &out->expert_gain, experts->gate_ups[0].gain, n_inputs);
    upload_floats(l, &out->expert_scales, experts->routing.expert_scales,
                  (size_t)experts->n_experts);
    upload_floats(l, &out->bias, experts->routing.bias, (size_t)experts->n_experts);
    upload_matrices(l, &experts->router, 1, &out->matrix);
    upload_networks(l, experts, 0, experts->n_experts, &out->routed);
    if (experts->routing.shared != RP_NO_SHARED_EXPERT)
        upload_networks(l, experts, experts->n_experts, 1, &out->shared);
}

static void upload_recurrent(loading *l, const rp_recurrent_layer *layer, rp_cl_weights *out) {
    const rp_recurrence_shape *shape = &l->program->recurrence;
    const size_t n_channels = (size_t)rp_recurrence_channels(shape);
    const int32_t n_gains =
        shape->kind == RP_MAMBA2 ? rp_recurrence_output_width(shape) : shape->norm_size;
    upload_floats(l, &out->taps, layer->taps, shape->n_taps * n_channels);
    upload_floats(l, &out->bias, layer->bias, n_channels);
    upload_floats(l, &out->step_bias, layer->step_bias, (size_t)shape->n_heads);
    upload_floats(l, &out->rates, layer->rates, (size_t)shape->n_heads);
    upload_floats(l, &out->skips, layer->skips, (size_t)shape->n_heads);
    upload_floats(l, &out->gain, layer->gain, (size_t)n_gains);
}

static void upload_linear(loading *l, const rp_linear *linear, rp_cl_weights *out) {
    upload_floats(l, &out->gain, linear->gain, (size_t)linear->matrix.n_inputs);
    upload_floats(l, &out->output_gain, linear->output_gain, (size_t)linear->matrix.n_columns);
    upload_matrices(l, linear, 1, &out->matrix);
}

/* The gain of the keys that it stores, or of the queries that it reads; and any sinks. */
static void upload_heads(loading *l, const rp_op *op, rp_cl_weights *out) {
    const rp_attention_shape *shape = &l->program->shapes[op->attention.shape];
    const rp_attention_layer *gains = &op->attention.gains;
    const bool stores = op->kind == RP_OP_STORE || op->kind == RP_OP_STORE_INDEX;
    const bool indexes = op->kind == RP_OP_STORE_INDEX || op->kind == RP_OP_CHOOSE;
    const int32_t size = indexes ? shape->indexer.head_size : shape->head_size;
    upload_floats(l, &out->gain, stores ? gains->key_gain : gains->query_gain,
                  (size_t)rp_round_up(size, RP_BLOCK));
    if (op->kind == RP_OP_ATTEND)
        upload_floats(l, &out->sinks, gains->sinks, (size_t)shape->n_heads);
}

static void upload_streams(loading *l, const rp_stream_op *streams, rp_cl_weights *out) {
    const size_t count = (size_t)streams->n_streams * streams->width;
    upload_floats(l, &out->gain, streams->gain, count);
    upload_floats(l, &out->key_gain, streams->key_gain, count);
    upload_floats(l, &out->query_gain, streams->query_gain, count);
}

static void upload(loading *l, const rp_op *op, rp_cl_weights *out) {
    switch (op->kind) {
    case RP_OP_LINEAR: upload_linear(l, &op->linear, out); break;
    case RP_OP_EXPERTS: upload_experts(l, &op->experts, out); break;
    case RP_OP_RECUR: upload_recurrent(l, &op->recurrent.weights, out); break;
    case RP_OP_STREAMS: upload_streams(l, &op->streams, out); break;
    case RP_OP_ROWWISE:
        upload_floats(l, &out->gain, op->rowwise.gain, (size_t)op->rowwise.size);
        break;
    case RP_OP_CONVOLVE:
        upload_floats(l, &out->taps, op->convolution.taps,
                      (size_t)op->convolution.n_taps * op->convolution.n_channels);
        break;
    case RP_OP_STORE:
    case RP_OP_OBSERVE:
    case RP_OP_ATTEND:
    case RP_OP_STORE_INDEX:
    case RP_OP_CHOOSE: upload_heads(l, op, out); break;
    default: break;
    }
}

static rp_status upload_all(loading *l, const rp_loaded *loaded, rp_error *err) {
    rp_cl_loaded *own = l->own;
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
    loading l = {.program = program, .own = loaded->state, .is_mapped = is_mapped};
    rp_status status = rp_cl_open_queue(loaded->device->state, &l.queue, err);
    if (status == RP_OK) status = rp_cl_build(&l.queue, loaded, err);
    if (status == RP_OK) status = upload_all(&l, loaded, err);
    rp_cl_close_queue(&l.queue);
    return status;
}

static void release_matrix(rp_cl_device *device, rp_cl_matrix *matrix) {
    for (int32_t i = 0; i < matrix->n_parts; i++)
        rp_cl_release(device, &matrix->parts[i].buffer, 1);
    rp_cl_release(device, &matrix->bias, 1);
    rp_free(matrix->parts);
}

void rp_cl_unload(rp_loaded *loaded) {
    rp_cl_device *device = loaded->device->state;
    rp_cl_loaded *own = loaded->state;
    for (rp_cl_weights *w = own->weights; w < own->weights + loaded->program->n_ops; w++) {
        rp_cl_buffer vectors[] = {w->gain,       w->bias,  w->output_gain, w->taps,
                                  w->step_bias,  w->rates, w->skips,       w->key_gain,
                                  w->query_gain, w->sinks, w->expert_gain, w->expert_scales};
        rp_cl_release(device, vectors, RP_COUNT(vectors));
        rp_cl_matrix matrices[] = {w->matrix, w->routed.ups, w->routed.downs, w->shared.ups,
                                   w->shared.downs};
        for (size_t i = 0; i < RP_COUNT(matrices); i++) release_matrix(device, &matrices[i]);
    }
    rp_cl_release(device, own->shifts, RP_MAX_SHAPES);
    rp_cl_release(device, own->tables, RP_CODINGS);
    for (int v = 0; v < RP_CL_VARIANTS; v++) {
        if (own->variants[v]) rp_cl.ReleaseProgram(own->variants[v]);
    }
    rp_free(own);
}
