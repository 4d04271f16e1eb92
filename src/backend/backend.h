/* backend/backend.h: the table that each back end fills in. Only backend/ includes this.
 *
 * runner.c does what is the same for all: it builds the step, lays out pages, and keeps the host's
 * copy of each buffer. A back end keeps what is its own behind the `state` pointers. Each function
 * does what the one of its name in runner.h describes. */
#ifndef RP_BACKEND_BACKEND_H
#define RP_BACKEND_BACKEND_H

#include "backend/profile.h"
#include "backend/rope.h"
#include "backend/runner.h"
#include "backend/step.h"

/* If a function that opens or loads fails after it has set `state`, its counterpart is called. */
typedef struct {
    /* These may be NULL in a back end that computes in the host's memory. */
    rp_status (*open_device)(rp_device *device, const rp_backend_options *options, rp_error *err);
    void (*close_device)(rp_device *device);
    rp_status (*load)(rp_loaded *loaded, bool is_mapped, rp_error *err);
    void (*unload)(rp_loaded *loaded);
    const char *(*fault)(const rp_runner *runner);
    uint64_t (*room_for_pages)(const rp_runner *runner);
    void (*write)(rp_runner *runner, int32_t buffer, int32_t n_rows);
    void (*read)(rp_runner *runner, int32_t buffer, int32_t n_rows); /* a wait follows */
    void (*wait)(rp_runner *runner);
    void (*set_window)(rp_runner *runner, int32_t page); /* its row of window_table has changed */

    rp_status (*open)(rp_runner *runner, rp_error *err);
    void (*close)(rp_runner *runner);
    rp_status (*reserve_pages)(rp_runner *runner, int32_t n_pages, rp_error *err);
    void (*copy_page)(rp_runner *runner, int32_t to, int32_t from);
    bool (*read_page)(const rp_runner *runner, int32_t page, void *bytes);
    void (*write_page)(rp_runner *runner, int32_t page, const void *bytes);
    void (*begin)(rp_runner *runner); /* runner->step has been built */
    void (*run)(rp_runner *runner, rp_stage stage, int32_t first_row, int32_t n_rows);
    void (*accept)(rp_runner *runner); /* runner->step.replay has been built, and is not empty */
} rp_backend;

extern const rp_backend rp_cpu_backend, rp_opencl_backend;

struct rp_device {
    const rp_backend *backend;
    const char *name;
    void *state;
};

struct rp_loaded {
    rp_device *device;
    const rp_program *program;
    rp_rows shifts[RP_MAX_SHAPES]; /* see rp_rope_fill_shifts */
    const rp_digest *own_rounding;
    void *state;
};

struct rp_runner {
    const rp_backend *backend;
    const rp_loaded *loaded;
    const rp_program *program;
    const rp_workers *workers;
    rp_tile_format tile_format;
    int32_t max_rows;
    size_t page_size;
    rp_state_layout state_layout;
    rp_window_shape windows;
    int32_t *window_table; /* [page][windows.n_pages] */
    /* A KV layer has a tile for each KV head, and any keys of its indexer. The first has where each
     * layer begins in a whole page, and then their end. The second has where each begins now, as if
     * a page's window pages followed it: see rp_block_page. */
    size_t *whole_offsets, *layer_offsets;
    rp_rows *buffers; /* the host's copies, which take memory only once they are written */
    rp_step step;
    rp_carver memory; /* holds the four fields above */
    rp_profile profile;
    bool is_timed;
    void *state;
};

/* The page that has a block's bytes from part * page_size on. No tile lies across two pages. For a
 * page that has no window pages now, the result is still some page of the pool. */
static inline int32_t rp_block_page(const rp_runner *runner, int32_t page, int32_t part) {
    return part == 0 ? page
                     : runner->window_table[(size_t)page * runner->windows.n_pages + part - 1];
}

static inline int32_t rp_buffer_rows(const rp_runner *runner, int32_t buffer) {
    const int32_t own = runner->program->buffers[buffer].n_rows;
    return own > 0 ? own : runner->max_rows;
}

/* Where a buffer has the rows of a stage that is run from `first_row` on. */
static inline int32_t rp_buffer_first_row(const rp_program *program, int32_t buffer,
                                          int32_t first_row) {
    return program->buffers[buffer].n_rows > 0 ? 0 : first_row;
}

#endif
