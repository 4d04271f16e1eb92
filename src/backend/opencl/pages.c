/* Pages on the device. Each layer has a buffer of its own, which keeps below a device's limit. */
#include "backend/opencl/state.h"

/* The bytes that one layer has of a page. */
static size_t slice_size(const rp_runner *runner, int32_t layer) {
    return runner->layer_offsets[layer + 1] - runner->layer_offsets[layer];
}

uint64_t rp_cl_room_for_pages(const rp_runner *runner) {
    const rp_opencl *cl = runner->state;
    const rp_cl_device *device = cl->queue.device;
    const uint64_t left = device->free_memory, spare = rp_cl_attention_room(cl);
    uint64_t room = left > spare ? left - spare : 0;
    for (int32_t layer = 0; layer < cl->program->n_kv_layers; layer++) {
        const uint64_t most_pages = device->info.largest_buffer / slice_size(runner, layer);
        const uint64_t most = most_pages * rp_runner_page_size(runner);
        if (most < room) room = most;
    }
    return room;
}

/* A size that cannot fit is refused without a fault, so a smaller one may follow. */
rp_status rp_cl_reserve_pages(rp_runner *runner, int32_t n_pages, rp_error *err) {
    rp_opencl *cl = runner->state;
    const int32_t n_layers = cl->program->n_kv_layers;
    rp_cl_release(cl->queue.device, cl->pages, (size_t)n_layers);
    const uint64_t room = rp_cl_room_for_pages(runner);
    const uint64_t size = rp_runner_page_size(runner) * (uint64_t)n_pages;
    if (size > room) {
        return rp_fail(err, RP_NO_MEMORY,
                       "%s has room for %.0f MiB of KV, not %.0f; use a smaller --cache-size or "
                       "--weight-format int4, " RP_CL_USE_THE_CPU,
                       cl->queue.device->info.name, (double)(room >> 20), (double)size / (1 << 20));
    }
    /* A driver finds the memory for a buffer, or fails to, only when it is first used. */
    for (int32_t layer = 0; layer < n_layers && size > 0; layer++) {
        if (rp_cl_reserve(&cl->queue, &cl->pages[layer], slice_size(runner, layer) * n_pages))
            rp_cl_clear(&cl->queue, &cl->pages[layer], sizeof(cl_uint));
    }
    rp_cl_finish(&cl->queue);
    return rp_cl_status(&cl->queue, "the cache", RP_CL_SAVE_MEMORY, err);
}

void rp_cl_copy_page(rp_runner *runner, int32_t to, int32_t from) {
    rp_opencl *cl = runner->state;
    for (int32_t layer = 0; layer < cl->program->n_kv_layers; layer++) {
        const size_t size = slice_size(runner, layer);
        rp_cl_copy(&cl->queue, &cl->pages[layer], to * size, &cl->pages[layer], from * size, size);
    }
}

bool rp_cl_read_page(const rp_runner *runner, int32_t page, void *bytes) {
    rp_opencl *cl = runner->state;
    for (int32_t layer = 0; layer < cl->program->n_kv_layers; layer++) {
        const size_t size = slice_size(runner, layer);
        rp_cl_read(&cl->queue, &cl->pages[layer], page * size,
                   (uint8_t *)bytes + runner->layer_offsets[layer], size);
    }
    return rp_cl_finish(&cl->queue);
}

void rp_cl_write_page(rp_runner *runner, int32_t page, const void *bytes) {
    rp_opencl *cl = runner->state;
    for (int32_t layer = 0; layer < cl->program->n_kv_layers; layer++) {
        const size_t size = slice_size(runner, layer);
        rp_cl_write(&cl->queue, &cl->pages[layer], page * size,
                    (const uint8_t *)bytes + runner->layer_offsets[layer], size);
    }
    rp_cl_finish(&cl->queue);
}
