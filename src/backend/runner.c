/* What devices, loaded programs and runners do in the same way for every back end. */
#include <string.h>

#include "backend/backend.h"
#include "base/alloc.h"
#include "base/assert.h"

static const rp_backend *const backends[] = {[RP_DEVICE_CPU] = &rp_cpu_backend,
                                             [RP_DEVICE_GPU] = &rp_opencl_backend,
                                             [RP_DEVICE_OPENCL] = &rp_opencl_backend};

rp_status rp_device_open(const rp_backend_options *options, rp_device **out, rp_error *err) {
    rp_device *device = *out = rp_alloc(1, sizeof *device);
    if (!device) return rp_no_memory(err);
    const rp_backend *backend = device->backend = backends[options->device.kind];
    const rp_status status =
        backend->open_device ? backend->open_device(device, options, err) : RP_OK;
    if (status != RP_OK) rp_device_close(out);
    return status;
}

void rp_device_close(rp_device **device) {
    if (*device && (*device)->state) (*device)->backend->close_device(*device);
    rp_free(*device);
    *device = NULL;
}

const char *rp_device_name(const rp_device *device) {
    return device->name;
}

static rp_status load(rp_loaded *loaded, bool is_mapped, rp_error *err) {
    const rp_program *program = loaded->program;
    if (program->failed) return rp_no_memory(err);
    if (program->n_state_layers > 0) RP_TRY(rp_recurrence_check(&program->recurrence, err));
    for (int32_t s = 0; s < program->n_shapes; s++) {
        const rp_attention_shape *shape = &program->shapes[s];
        if (shape->head_size > RP_MAX_HEAD || shape->n_heads > 4096) {
            return rp_fail(err, RP_UNSUPPORTED, "%d heads of size %d: the most is 4096 of size %d",
                           shape->n_heads, shape->head_size, RP_MAX_HEAD);
        }
        if (!shape->rope_turns) continue;
        rp_rows *shifts = &loaded->shifts[s];
        shifts->stride = rp_rows_stride(shape->head_size);
        shifts->data = rp_alloc(RP_SHIFT_ROWS * shifts->stride, sizeof(float));
        if (!shifts->data) return rp_no_memory(err);
        rp_rope_fill_shifts(shape, shifts);
    }
    const rp_backend *backend = loaded->device->backend;
    return backend->load ? backend->load(loaded, is_mapped, err) : RP_OK;
}

rp_status rp_device_load(rp_device *device, const rp_program *program, bool is_mapped,
                         rp_loaded **out, rp_error *err) {
    *out = rp_alloc(1, sizeof **out);
    if (!*out) return rp_no_memory(err);
    **out = (rp_loaded){.device = device, .program = program};
    const rp_status status = load(*out, is_mapped, err);
    if (status != RP_OK) rp_loaded_free(out);
    return status;
}

void rp_loaded_free(rp_loaded **loaded) {
    if (!*loaded) return;
    if ((*loaded)->state) (*loaded)->device->backend->unload(*loaded);
    for (int s = 0; s < RP_MAX_SHAPES; s++) rp_free((*loaded)->shifts[s].data);
    rp_free(*loaded);
    *loaded = NULL;
}

const rp_digest *rp_loaded_own_rounding(const rp_loaded *loaded) {
    return loaded->own_rounding;
}

static rp_carver lay_out(rp_runner *runner, uint8_t *block) {
    const rp_program *program = runner->program;
    rp_carver from = {block, 0};
    runner->layer_offsets = rp_carve(&from, (size_t)program->n_kv_layers + 1, sizeof(size_t));
    runner->whole_offsets = rp_carve(&from, (size_t)program->n_kv_layers + 1, sizeof(size_t));
    runner->buffers = rp_carve(&from, (size_t)program->n_buffers, sizeof(rp_rows));
    rp_step_lay_out(&runner->step, program, runner->max_rows, &from);
    for (int32_t i = 0; i < program->n_buffers; i++) {
        const rp_rows rows =
            rp_carve_rows(&from, rp_buffer_rows(runner, i), program->buffers[i].width);
        if (block) runner->buffers[i] = rows;
    }
    return from;
}

static rp_status start(rp_runner *runner, rp_error *err) {
    uint8_t *block = rp_reserve(lay_out(runner, NULL).size);
    if (!block) return rp_no_memory(err);
    runner->memory = lay_out(runner, block);
    rp_runner_join_windows(runner);
    return runner->backend->open(runner, err);
}

rp_status rp_runner_open(const rp_loaded *loaded, const rp_workers *workers, rp_kv_format kv_format,
                         int32_t max_rows, rp_runner **out, rp_error *err) {
    *out = rp_alloc(1, sizeof **out);
    if (!*out) return rp_no_memory(err);
    **out = (rp_runner){.backend = loaded->device->backend,
                        .loaded = loaded,
                        .program = loaded->program,
                        .workers = workers,
                        .tile_format = kv_format == RP_KV_U8 ? RP_TILE_U8 : RP_TILE_F16,
                        .max_rows = max_rows};
    const rp_status status = start(*out, err);
    if (status != RP_OK) rp_runner_close(out);
    return status;
}

void rp_runner_close(rp_runner **runner) {
    if (!*runner) return;
    if ((*runner)->state) (*runner)->backend->close(*runner);
    rp_unreserve((*runner)->memory.block, (*runner)->memory.size);
    rp_free((*runner)->window_table);
    rp_free(*runner);
    *runner = NULL;
}

int32_t rp_runner_max_rows(const rp_runner *runner) {
    return runner->max_rows;
}

const rp_workers *rp_runner_workers(const rp_runner *runner) {
    return runner->workers;
}

const rp_kernels *rp_runner_kernels(const rp_runner *runner) {
    return runner->workers->kernels;
}

const char *rp_runner_fault(const rp_runner *runner) {
    return runner->backend->fault ? runner->backend->fault(runner) : NULL;
}

uint64_t rp_runner_page_size(const rp_runner *runner) {
    return runner->page_size;
}

int32_t rp_runner_state_pages(const rp_runner *runner) {
    return runner->state_layout.n_pages;
}

uint64_t rp_runner_room_for_pages(const rp_runner *runner) {
    return runner->backend->room_for_pages ? runner->backend->room_for_pages(runner) : UINT64_MAX;
}

rp_status rp_runner_reserve_pages(rp_runner *runner, int32_t n_pages, rp_error *err) {
    const size_t row_size = (size_t)runner->windows.n_pages * sizeof *runner->window_table;
    if (row_size > 0) {
        rp_free(runner->window_table);
        runner->window_table = rp_alloc((size_t)n_pages, row_size);
        if (!runner->window_table) return rp_no_memory(err);
    }
    return runner->backend->reserve_pages(runner, n_pages, err);
}

rp_window_shape rp_runner_windows(const rp_runner *runner) {
    return runner->windows;
}

void rp_runner_set_window(rp_runner *runner, int32_t page, const int32_t *pages) {
    const size_t count = (size_t)runner->windows.n_pages;
    memcpy(runner->window_table + (size_t)page * count, pages, count * sizeof *pages);
    if (runner->backend->set_window) runner->backend->set_window(runner, page);
}

void rp_runner_copy_page(rp_runner *runner, int32_t to, int32_t from) {
    runner->backend->copy_page(runner, to, from);
}

bool rp_runner_read_page(const rp_runner *runner, int32_t page, void *bytes) {
    return runner->backend->read_page(runner, page, bytes);
}

void rp_runner_write_page(rp_runner *runner, int32_t page, const void *bytes) {
    runner->backend->write_page(runner, page, bytes);
}

int32_t rp_runner_begin(rp_runner *runner, const rp_batch_item *items, int32_t n_items) {
    rp_step_build(&runner->step, runner->program, runner->workers->pool, items, n_items);
    RP_ASSERT(runner->step.n_rows <= runner->max_rows);
    runner->backend->begin(runner);
    return runner->step.n_rows;
}

void rp_runner_share_rows(const rp_runner *runner, int32_t row_work, rp_rows_task *task,
                          void *context) {
    rp_step_share_rows(&runner->step, runner->workers->pool, row_work, task, context);
}

void rp_runner_run(rp_runner *runner, rp_stage stage, int32_t first_row, int32_t n_rows) {
    RP_ASSERT(first_row + n_rows <= runner->max_rows);
    runner->backend->run(runner, stage, first_row, n_rows);
}

void rp_runner_accept(rp_runner *runner, const int32_t *n_accepted) {
    if (runner->step.n_tentative == 0) return;
    rp_step_accept(&runner->step, n_accepted);
    if (runner->step.replay.n_sequences > 0) runner->backend->accept(runner);
}

void rp_runner_wait(rp_runner *runner) {
    if (runner->backend->wait) runner->backend->wait(runner);
}

rp_rows rp_runner_rows(const rp_runner *runner, int32_t buffer) {
    return runner->buffers[buffer];
}

void rp_runner_write(rp_runner *runner, int32_t buffer, int32_t n_rows) {
    if (runner->backend->write) runner->backend->write(runner, buffer, n_rows);
}

rp_rows rp_runner_read(rp_runner *runner, int32_t buffer, int32_t n_rows) {
    if (runner->backend->read) runner->backend->read(runner, buffer, n_rows);
    rp_runner_wait(runner);
    return runner->buffers[buffer];
}

void rp_runner_start_profile(rp_runner *runner, bool timed) {
    runner->profile = (rp_profile){0};
    runner->is_timed = timed;
}

rp_profile rp_runner_read_profile(const rp_runner *runner) {
    return runner->profile;
}
