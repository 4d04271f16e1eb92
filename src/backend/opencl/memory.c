/* The OpenCL backend's life, and its memory for rows and weights. */
#include "backend/opencl/state.h"
#include "base/alloc.h"

static void reserve_zeros(rp_opencl *d, rp_cl_buffer *buffer, size_t size) {
    if (rp_cl_reserve(d, buffer, size)) rp_cl_clear(d, buffer, size);
}

static void upload(rp_opencl *d, rp_cl_buffer *buffer, const void *bytes, size_t size) {
    if (bytes && rp_cl_reserve(d, buffer, size)) rp_cl_write(d, buffer, 0, bytes, size);
}

static void reserve_rows(rp_opencl *d) {
    const rp_runner *host = d->host;
    const size_t n_rows = (size_t)host->options.max_batch_tokens;
    size_t widest = 0;
    for (int i = 0; i < RP_ACTIVATIONS; i++) {
        const size_t stride = host->activations[i].stride;
        reserve_zeros(d, &d->activations[i],
                      (i == RP_LOGITS ? RP_LOGIT_ROWS : n_rows) * stride * sizeof(float));
        if (i != RP_LOGITS && stride > widest) widest = stride;
    }
    d->branch_stride = rp_larger(2 * (int32_t)host->activations[RP_INNER].stride,
                                 (int32_t)host->activations[RP_RESIDUAL].stride);
    reserve_zeros(d, &d->kept, d->activations[RP_RESIDUAL].size);
    reserve_zeros(d, &d->branch, n_rows * (size_t)d->branch_stride * sizeof(float));
    const size_t n_inputs = (size_t)rp_round_up((int32_t)n_rows, RP_CL_TILE_ROWS) * widest;
    reserve_zeros(d, &d->codes, n_inputs);
    reserve_zeros(d, &d->scales, n_inputs / RP_INT4_GROUP * sizeof(cl_float2));
    for (int kind = 0; kind < host->n_kinds; kind++) {
        const size_t row_size = host->kinds[kind].shifts.stride * sizeof(float);
        reserve_zeros(d, &d->angles[kind], n_rows * row_size);
        upload(d, &d->shifts[kind], host->kinds[kind].shifts.data, RP_SHIFT_ROWS * row_size);
    }
}

static rp_status start(rp_opencl *d, rp_error *err) {
    const rp_backend_options *options = &d->host->options;
    if (options->weight_format == RP_WEIGHTS_F16 || options->kv_format != RP_KV_U8) {
        return rp_fail(err, RP_UNSUPPORTED,
                       "an OpenCL device has no f16 weights or KV; use int8 or int4 with "
                       "u8, " RP_CL_USE_THE_CPU);
    }
    RP_TRY(rp_cl_choose(options->device, &d->id, &d->info, err));
    d->description = (rp_backend_device){.name = d->info.name, .free_memory = d->info.memory};
    d->pages = rp_alloc((size_t)d->host->shape.n_layers, sizeof *d->pages);
    if (!d->pages) return rp_no_memory(err);
    cl_int code;
    d->context = rp_cl.CreateContext(NULL, 1, &d->id, NULL, NULL, &code);
    if (d->context) d->queue = rp_cl.CreateCommandQueue(d->context, d->id, 0, &code);
    rp_cl_check(d, code);
    RP_TRY(rp_cl_status(d, "a queue", "close other programs", err));
    RP_TRY(rp_cl_build(d, err));
    reserve_rows(d);
    rp_cl_finish(d);
    return rp_cl_status(d, "a step", "use a smaller --max-batch-tokens", err);
}

rp_status rp_opencl_create(rp_runner *host, rp_opencl **out, rp_error *err) {
    *out = rp_alloc(1, sizeof **out);
    if (!*out) return rp_no_memory(err);
    (*out)->host = host;
    pthread_mutex_init(&(*out)->events.lock, NULL);
    const rp_status status = start(*out, err);
    if (status != RP_OK) rp_opencl_free(out);
    return status;
}

static void release_all(rp_opencl *d, rp_cl_buffer *buffers, size_t count) {
    for (size_t i = 0; buffers && i < count; i++) rp_cl_release(d, &buffers[i]);
}

static void release_buffers(rp_opencl *d) {
    rp_cl_buffer single[] = {d->kept,   d->branch, d->codes, d->scales,
                             d->places, d->spans,  d->tasks, d->states};
    release_all(d, single, RP_COUNT(single));
    release_all(d, d->activations, RP_ACTIVATIONS);
    release_all(d, d->angles, RP_ATTENTION_KINDS);
    release_all(d, d->shifts, RP_ATTENTION_KINDS);
    release_all(d, d->pages, (size_t)d->host->shape.n_layers);
    for (rp_uploaded *u = d->uploads, *next; u; u = next) {
        rp_cl_buffer vectors[] = {u->gain, u->bias, u->output_gain, u->query_gain, u->key_gain};
        release_all(d, vectors, RP_COUNT(vectors));
        release_all(d, u->parts, (size_t)u->n_parts);
        next = u->next;
        rp_free(u);
    }
}

void rp_opencl_free(rp_opencl **device) {
    rp_opencl *d = *device;
    if (!d) return;
    if (d->queue) rp_cl_finish(d);
    release_buffers(d);
    rp_cl_release_program(d);
    if (d->queue) rp_cl.ReleaseCommandQueue(d->queue);
    if (d->context) rp_cl.ReleaseContext(d->context);
    rp_buffer_free(&d->host_places);
    rp_buffer_free(&d->host_spans);
    rp_free(d->host_tasks.items);
    rp_free(d->host_masses);
    rp_free(d->pages);
    rp_free(d->events.items);
    pthread_mutex_destroy(&d->events.lock);
    rp_free(d);
    *device = NULL;
}

const rp_backend_device *rp_opencl_describe(const rp_opencl *device) {
    return &device->description;
}

static rp_uploaded *add_upload(rp_opencl *d, int32_t n_parts) {
    rp_uploaded *u = rp_alloc(1, sizeof *u + (size_t)n_parts * sizeof *u->parts);
    if (!u) return NULL;
    u->n_parts = n_parts;
    u->next = d->uploads;
    return d->uploads = u;
}

rp_status rp_opencl_upload_linear(rp_opencl *d, rp_linear *linear, rp_error *err) {
    const rp_matrix *matrix = &linear->matrix;
    const size_t strip_size = rp_strip_size(matrix),
                 n_strips = (size_t)matrix->n_columns / RP_STRIP;
    const size_t fitting = d->info.largest_buffer / strip_size;
    const size_t most = fitting < 1 ? 1 : fitting < n_strips ? fitting : n_strips;
    const size_t gain_size =
        (size_t)rp_round_up(d->host->shape.hidden_size, RP_BLOCK) * sizeof(float);
    rp_uploaded *u = add_upload(d, rp_divide_up((int64_t)n_strips, (int64_t)most));
    if (!u) return rp_no_memory(err);
    linear->uploaded = u;
    u->part_columns = (int32_t)most * RP_STRIP;
    upload(d, &u->gain, linear->gain, gain_size);
    upload(d, &u->output_gain, linear->output_gain, gain_size);
    upload(d, &u->bias, linear->bias, (size_t)matrix->n_columns * sizeof(float));
    for (size_t i = 0, first = 0; first < n_strips; i++, first += most) {
        const size_t count = n_strips - first < most ? n_strips - first : most;
        upload(d, &u->parts[i], matrix->data + first * strip_size, count * strip_size);
    }
    rp_cl_finish(d);
    return rp_cl_status(d, "the weights", RP_CL_SAVE_MEMORY, err);
}

rp_status rp_opencl_upload_attention(rp_opencl *d, rp_attention_layer *layer, rp_error *err) {
    const size_t size = (size_t)d->host->codec.size * sizeof(float);
    rp_uploaded *u = add_upload(d, 0);
    if (!u) return rp_no_memory(err);
    layer->uploaded = u;
    upload(d, &u->query_gain, layer->query_gain, size);
    upload(d, &u->key_gain, layer->key_gain, size);
    rp_cl_finish(d);
    return rp_cl_status(d, "the weights", RP_CL_SAVE_MEMORY, err);
}
