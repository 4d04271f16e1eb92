/* Sends each operation to the CPU or to the backend's device. With a device the CPU still packs the
 * weights, looks up embeddings and works out RoPE's angles, which need doubles. */
#include <string.h>

#include "backend/cpu/cpu.h"
#include "backend/opencl/opencl.h"

rp_status rp_backend_create(const rp_backend_options *options, const rp_shape *shape,
                            rp_runner **out, rp_error *err) {
    RP_TRY(rp_cpu_create(options, shape, NULL, out, err));
    if (options->device.kind == RP_DEVICE_CPU) return RP_OK;
    const rp_status status = rp_opencl_create(*out, &(*out)->device, err);
    if (status != RP_OK) rp_backend_free(out);
    return status;
}

void rp_backend_free(rp_runner **backend) {
    if (*backend) rp_opencl_free(&(*backend)->device);
    rp_cpu_free(backend);
}

const rp_workers *rp_runner_workers(const rp_runner *backend) {
    return &backend->workers;
}

const rp_backend_device *rp_backend_get_device(const rp_runner *backend) {
    return backend->device ? rp_opencl_describe(backend->device) : NULL;
}

rp_status rp_backend_upload_linear(rp_runner *backend, rp_linear *linear, rp_error *err) {
    return backend->device ? rp_opencl_upload_linear(backend->device, linear, err) : RP_OK;
}

rp_status rp_backend_upload_attention(rp_runner *backend, rp_attention_layer *layer,
                                      rp_error *err) {
    return backend->device ? rp_opencl_upload_attention(backend->device, layer, err) : RP_OK;
}

static uint8_t *page_at(const rp_runner *backend, int32_t page) {
    return rp_backend_tile(backend, page, 0, 0);
}

uint64_t rp_runner_room_for_pages(const rp_runner *backend) {
    return backend->device ? rp_opencl_room_for_pages(backend->device) : UINT64_MAX;
}

rp_status rp_runner_reserve_pages(rp_runner *backend, int32_t n_pages, rp_error *err) {
    if (backend->device) return rp_opencl_reserve_pages(backend->device, n_pages, err);
    return rp_cpu_reserve_pages(backend, n_pages, err);
}

void rp_runner_copy_page(rp_runner *backend, int32_t to, int32_t from) {
    if (backend->device) {
        rp_opencl_copy_page(backend->device, to, from);
    } else {
        memcpy(page_at(backend, to), page_at(backend, from), backend->page_size);
    }
}

bool rp_runner_read_page(const rp_runner *backend, int32_t page, void *bytes) {
    if (backend->device) return rp_opencl_read_page(backend->device, page, bytes);
    memcpy(bytes, page_at(backend, page), backend->page_size);
    return true;
}

void rp_runner_write_page(rp_runner *backend, int32_t page, const void *bytes) {
    if (backend->device) {
        rp_opencl_write_page(backend->device, page, bytes);
    } else {
        memcpy(page_at(backend, page), bytes, backend->page_size);
    }
}

void rp_backend_begin(rp_runner *backend, const rp_batch_item *items, int32_t n_items,
                      const rp_embeddings *embeddings) {
    rp_cpu_begin(backend, items, n_items, embeddings);
    if (backend->device) {
        rp_opencl_begin(backend->device);
    } else {
        rp_cpu_plan(backend);
    }
}

void rp_backend_linear(rp_runner *backend, const rp_linear *linear) {
    if (backend->device) {
        rp_opencl_linear(backend->device, linear);
    } else {
        rp_cpu_linear(backend, linear);
    }
}

void rp_backend_store(rp_runner *backend, const rp_attention_layer *layer) {
    if (backend->device) {
        rp_opencl_store(backend->device, layer);
    } else {
        rp_cpu_store(backend, layer);
    }
}

void rp_backend_observe(rp_runner *backend, const rp_attention_layer *layer) {
    if (backend->device) {
        rp_opencl_observe(backend->device, layer);
    } else {
        rp_cpu_observe(backend, layer);
    }
}

void rp_backend_attend(rp_runner *backend, const rp_attention_layer *layer) {
    if (backend->device) {
        rp_opencl_attend(backend->device, layer);
    } else {
        rp_cpu_attend(backend, layer);
    }
}

int32_t rp_backend_keep_outputs(rp_runner *backend) {
    return backend->device ? rp_opencl_keep_outputs(backend->device) : rp_cpu_keep_outputs(backend);
}

void rp_backend_end(rp_runner *backend) {
    if (backend->device) rp_opencl_end(backend->device);
}

const float *rp_backend_logits(rp_runner *backend, const rp_linear *head, int32_t first,
                               int32_t count, size_t *stride) {
    if (count > 0 && backend->device) {
        rp_opencl_logits(backend->device, head, first, count);
    } else if (count > 0) {
        rp_cpu_logits(backend, head, first, count);
    }
    *stride = backend->activations[RP_LOGITS].stride;
    return backend->activations[RP_LOGITS].data;
}

const char *rp_runner_fault(const rp_runner *backend) {
    return backend->device ? rp_opencl_fault(backend->device) : NULL;
}
