/* Pages on the device. Each layer has a buffer of its own, which keeps below a device's limit. */
#include "backend/opencl/state.h"

/* The bytes that one layer has of a page. */
static size_t slice_size(const rp_opencl *d) {
    return d->host->tile_size * (size_t)d->host->shape.n_kv_heads;
}

uint64_t rp_opencl_room_for_pages(const rp_opencl *d) {
    const uint64_t n_layers = (uint64_t)d->host->shape.n_layers, left = d->description.free_memory;
    const uint64_t spare = rp_cl_attention_room(d),
                   share = left > spare ? (left - spare) / n_layers : 0;
    return n_layers * (share < d->info.largest_buffer ? share : d->info.largest_buffer);
}

/* A size that cannot fit is refused without a fault, so a smaller one may follow. */
rp_status rp_opencl_reserve_pages(rp_opencl *d, int32_t n_pages, rp_error *err) {
    const size_t n_layers = (size_t)d->host->shape.n_layers, size = slice_size(d) * (size_t)n_pages;
    for (size_t layer = 0; layer < n_layers; layer++) rp_cl_release(d, &d->pages[layer]);
    const uint64_t room = rp_opencl_room_for_pages(d);
    if (size * n_layers > room) {
        return rp_fail(err, RP_NO_MEMORY,
                       "%s has room for %.0f MiB of KV, not %.0f; use a smaller --cache-size or "
                       "--weight-format int4, " RP_CL_USE_THE_CPU,
                       d->info.name, (double)(room >> 20), (double)(size * n_layers) / (1 << 20));
    }
    /* A driver finds the memory for a buffer, or fails to, only when it is first used. */
    for (size_t layer = 0; layer < n_layers && size > 0; layer++) {
        if (rp_cl_reserve(d, &d->pages[layer], size))
            rp_cl_clear(d, &d->pages[layer], sizeof(cl_uint));
    }
    rp_cl_finish(d);
    return rp_cl_status(d, "the cache", RP_CL_SAVE_MEMORY, err);
}

void rp_opencl_copy_page(rp_opencl *d, int32_t to, int32_t from) {
    const size_t size = slice_size(d);
    for (int32_t layer = 0; layer < d->host->shape.n_layers; layer++)
        rp_cl_copy(d, &d->pages[layer], (size_t)to * size, &d->pages[layer], (size_t)from * size,
                   size);
}

bool rp_opencl_read_page(rp_opencl *d, int32_t page, void *bytes) {
    const size_t size = slice_size(d);
    for (int32_t layer = 0; layer < d->host->shape.n_layers; layer++)
        rp_cl_read(d, &d->pages[layer], (size_t)page * size, (uint8_t *)bytes + layer * size, size);
    return rp_cl_finish(d);
}

void rp_opencl_write_page(rp_opencl *d, int32_t page, const void *bytes) {
    const size_t size = slice_size(d);
    for (int32_t layer = 0; layer < d->host->shape.n_layers; layer++)
        rp_cl_write(d, &d->pages[layer], (size_t)page * size, (const uint8_t *)bytes + layer * size,
                    size);
    rp_cl_finish(d);
}
