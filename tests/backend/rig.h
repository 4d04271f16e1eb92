/* backend/rig.h: a test's own program, with all that it takes to run it. */
#ifndef RP_TESTS_BACKEND_RIG_H
#define RP_TESTS_BACKEND_RIG_H

#include "backend/runner.h"
#include "support/check.h"

typedef struct {
    rp_workers workers;
    rp_device *device;
    rp_loaded *loaded;
    rp_runner *runner;
} rig;

/* The rig must not move while it is open. */
static inline void rig_open(rig *r, const rp_program *program, rp_backend_options options,
                            int32_t n_pages) {
    check_ok(rp_workers_start(options.n_threads, options.isa, &r->workers, &check_error));
    check_ok(rp_device_open(&options, &r->device, &check_error));
    check_ok(rp_device_load(r->device, program, false, &r->loaded, &check_error));
    check_ok(rp_runner_open(r->loaded, &r->workers, options.kv_format, options.max_batch_tokens,
                            &r->runner, &check_error));
    check_ok(rp_runner_reserve_pages(r->runner, n_pages, &check_error));
}

static inline void rig_close(rig *r) {
    assert_null(rp_runner_fault(r->runner));
    rp_runner_close(&r->runner);
    rp_loaded_free(&r->loaded);
    rp_device_close(&r->device);
    rp_workers_stop(&r->workers);
}

enum { HEADS, ATTENDED }; /* the buffers of the program below */

/* One layer that stores the keys and values in HEADS, observes, and attends. The shape's columns
 * are filled in. */
static inline rp_program attention_program(rp_attention_shape shape) {
    rp_program program = {0};
    shape.key_column = shape.n_heads * shape.head_size;
    shape.value_column = shape.key_column + shape.n_kv_heads * shape.head_size;
    rp_program_add_shape(&program, &shape);
    rp_program_add_buffer(&program, shape.value_column + shape.n_kv_heads * shape.head_size, 0);
    rp_program_add_buffer(&program, shape.key_column, 0);
    rp_program_add(&program, (rp_op){.kind = RP_OP_STORE, .in = HEADS});
    rp_program_add(&program, (rp_op){.kind = RP_OP_OBSERVE, .in = HEADS});
    rp_program_add(&program, (rp_op){.kind = RP_OP_ATTEND, .in = HEADS, .out = ATTENDED});
    return program;
}

#endif
