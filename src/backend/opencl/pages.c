/* Pages on the device, with the bytes that they have on the CPU. A device limits the size of a
 * buffer, so they are dealt out to several: page p is number p / RP_CL_BANKS in bank
 * p % RP_CL_BANKS. */
#include "backend/opencl/state.h"

static const rp_cl_buffer *bank_of(const rp_opencl *cl, int32_t page) {
    return &cl->banks[page % RP_CL_BANKS];
}

static size_t offset_of(const rp_runner *runner, int32_t page) {
    return (size_t)(page / RP_CL_BANKS) * rp_runner_page_size(runner);
}

/* Of the table of window pages. */
static size_t row_size(const rp_runner *runner) {
    return (size_t)runner->windows.n_pages * sizeof *runner->window_table;
}

uint64_t rp_cl_room_for_pages(const rp_runner *runner) {
    const rp_opencl *cl = runner->state;
    const rp_cl_device *device = cl->queue.device;
    const uint64_t left = device->free_memory, spare = rp_cl_attention_room(cl);
    const uint64_t room = left > spare ? left - spare : 0, size = rp_runner_page_size(runner);
    const uint64_t in_bank = size > 0 ? device->info.largest_buffer / size * size : 0;
    return in_bank < room / RP_CL_BANKS ? in_bank * RP_CL_BANKS : room;
}

/* A size that cannot fit is refused without a fault, so a smaller one may follow. */
rp_status rp_cl_reserve_pages(rp_runner *runner, int32_t n_pages, rp_error *err) {
    rp_opencl *cl = runner->state;
    rp_cl_release(cl->queue.device, cl->banks, RP_CL_BANKS);
    const uint64_t room = rp_cl_room_for_pages(runner);
    const uint64_t size = rp_runner_page_size(runner) * (uint64_t)n_pages;
    if (size > room) {
        return rp_fail(err, RP_NO_MEMORY,
                       "%s has room for %.0f MiB of KV, not %.0f; use a smaller --cache-size or "
                       "--weight-format int4, " RP_CL_USE_THE_CPU,
                       cl->queue.device->info.name, (double)(room >> 20), (double)size / (1 << 20));
    }
    /* A driver finds the memory for a buffer, or fails to, only when it is first used. */
    for (int32_t bank = 0; bank < rp_smaller(n_pages, RP_CL_BANKS) && size > 0; bank++) {
        const size_t count = (size_t)rp_divide_up(n_pages - bank, RP_CL_BANKS);
        if (rp_cl_reserve(&cl->queue, &cl->banks[bank], count * rp_runner_page_size(runner)))
            rp_cl_clear(&cl->queue, &cl->banks[bank], sizeof(cl_uint));
    }
    rp_cl_release(cl->queue.device, &cl->window_table, 1);
    if (runner->windows.n_pages > 0)
        rp_cl_reserve_zeros(&cl->queue, &cl->window_table, (size_t)n_pages * row_size(runner));
    rp_cl_finish(&cl->queue);
    return rp_cl_status(&cl->queue, "the cache", RP_CL_SAVE_MEMORY, err);
}

void rp_cl_set_window(rp_runner *runner, int32_t page) {
    rp_opencl *cl = runner->state;
    const size_t at = (size_t)page * row_size(runner);
    rp_cl_write(&cl->queue, &cl->window_table, at, (const uint8_t *)runner->window_table + at,
                row_size(runner));
}

void rp_cl_copy_page(rp_runner *runner, int32_t to, int32_t from) {
    rp_opencl *cl = runner->state;
    rp_cl_copy(&cl->queue, bank_of(cl, to), offset_of(runner, to), bank_of(cl, from),
               offset_of(runner, from), rp_runner_page_size(runner));
}

bool rp_cl_read_page(const rp_runner *runner, int32_t page, void *bytes) {
    rp_opencl *cl = runner->state;
    rp_cl_read(&cl->queue, bank_of(cl, page), offset_of(runner, page), bytes,
               rp_runner_page_size(runner));
    return rp_cl_finish(&cl->queue);
}

void rp_cl_write_page(rp_runner *runner, int32_t page, const void *bytes) {
    rp_opencl *cl = runner->state;
    rp_cl_write(&cl->queue, bank_of(cl, page), offset_of(runner, page), bytes,
                rp_runner_page_size(runner));
    rp_cl_finish(&cl->queue);
}
