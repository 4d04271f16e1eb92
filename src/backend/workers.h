/* backend/workers.h: the CPU's threads, and the kernels that they run. They compute a model that
 * runs on the CPU. Whatever the device, they pack and verify weights. One caller at a time. */
#ifndef RP_BACKEND_WORKERS_H
#define RP_BACKEND_WORKERS_H

#include "base/pool.h"
#include "kernel/kernel.h"

/* Starts as {0}. */
typedef struct {
    rp_pool *pool;
    int count; /* the caller's own thread included */
    const rp_kernels *kernels;
} rp_workers;

/* Refuses an instruction set that this CPU lacks. */
rp_status rp_workers_start(int count, rp_isa isa, rp_workers *out, rp_error *err);
void rp_workers_stop(rp_workers *workers);

#endif
