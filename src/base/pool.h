/* base/pool.h: a thread pool for short, frequent parallel loops. */
#ifndef RP_BASE_POOL_H
#define RP_BASE_POOL_H

#include <stdint.h>

#include "base/error.h"

typedef struct rp_pool rp_pool;

/* `thread` is below the pool's size and names the scratch memory that the task may use. */
typedef void rp_task(void *context, int task, int thread);

/* The caller of rp_pool_run is one of the n_threads. The others may move themselves among the CPUs
 * that the creator may use (base/placement.h), but the caller is never moved. */
rp_status rp_pool_create(int n_threads, rp_pool **out, rp_error *err);
void rp_pool_free(rp_pool **pool);

/* The NUMA nodes that the threads have to spread over, for base/numa.h. */
uint64_t rp_pool_nodes(const rp_pool *pool);

/* Runs tasks 0 to n_tasks - 1, and returns when all are done. Each thread goes through an equal
 * range of them in order, so it meets the same data in loop after loop; then it takes the last
 * tasks of the others. The call waits for tasks, never for threads, so a thread that the system has
 * put aside holds nobody up unless it is in one. One caller at a time. */
void rp_pool_run(rp_pool *pool, rp_task *task, void *context, int n_tasks);

/* Names memory that a later loop will read in equal, consecutive shares; or with NULL, none. From
 * the next loop on, a thread that has to wait prefetches the start of its share meanwhile. */
void rp_pool_prefetch_later(rp_pool *pool, const void *data, size_t size);

#endif
