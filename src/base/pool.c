#include "base/pool.h"

#include <fenv.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <string.h>

#include "base/alloc.h"
#include "base/clock.h"

/* A worker spins through the gaps within a step, and sleeps once the engine is idle. */
enum { SPINS_BETWEEN_YIELDS = 512 };
static const double SPIN_SECONDS = 1e-3;

typedef struct {
    rp_pool *pool;
    pthread_t handle;
    int index;
} worker;

struct rp_pool {
    /* A thread reads these only after it has claimed a task, and so while they hold still. */
    rp_task *task;
    void *context;
    int n_tasks;
    atomic_int unclaimed, unfinished;

    char apart[64]; /* keeps what follows off the cache line that is fought over */
    atomic_int n_sleeping;
    atomic_bool stopping;
    pthread_mutex_t lock;
    pthread_cond_t wake;
    int n_workers;
    worker workers[];
};

/* Yielding now and then lets a thread with real work run when threads outnumber the CPUs. Returns
 * whether it did. */
static bool relax(int *spins) {
    if (++*spins < SPINS_BETWEEN_YIELDS) {
#if defined(__x86_64__)
        __builtin_ia32_pause();
#elif defined(__aarch64__)
        __asm__ volatile("isb"); /* on most cores, `yield` takes no time at all */
#endif
        return false;
    }
    *spins = 0;
    sched_yield();
    return true;
}

static void take_tasks(rp_pool *pool, int thread) {
    int left = atomic_load_explicit(&pool->unclaimed, memory_order_relaxed);
    while (left > 0) {
        if (!atomic_compare_exchange_weak(&pool->unclaimed, &left, left - 1)) continue;
        pool->task(pool->context, pool->n_tasks - left, thread);
        atomic_fetch_sub(&pool->unfinished, 1);
        left = atomic_load_explicit(&pool->unclaimed, memory_order_relaxed);
    }
}

static bool has_news(rp_pool *pool) {
    return atomic_load(&pool->unclaimed) > 0 || atomic_load(&pool->stopping);
}

static void await_news(rp_pool *pool) {
    double deadline = 0;
    for (int spins = 0; !has_news(pool);) {
        if (!relax(&spins)) continue;
        if (deadline == 0) deadline = rp_now() + SPIN_SECONDS;
        if (rp_now() < deadline) continue;
        pthread_mutex_lock(&pool->lock);
        atomic_fetch_add(&pool->n_sleeping, 1);
        if (!has_news(pool)) pthread_cond_wait(&pool->wake, &pool->lock);
        atomic_fetch_sub(&pool->n_sleeping, 1);
        pthread_mutex_unlock(&pool->lock);
        return;
    }
}

static void *work(void *argument) {
    const worker *self = argument;
    fesetenv(FE_DFL_ENV); /* one rounding and denormal mode, whatever the creator had set */
    while (!atomic_load(&self->pool->stopping)) {
        take_tasks(self->pool, self->index);
        await_news(self->pool);
    }
    return NULL;
}

static void wake_workers(rp_pool *pool) {
    pthread_mutex_lock(&pool->lock);
    pthread_cond_broadcast(&pool->wake);
    pthread_mutex_unlock(&pool->lock);
}

rp_status rp_pool_create(int n_threads, rp_pool **out, rp_error *err) {
    rp_pool *pool = rp_alloc(1, sizeof *pool + (size_t)n_threads * sizeof(worker));
    *out = pool;
    if (!pool) return rp_no_memory(err);
    pthread_mutex_init(&pool->lock, NULL);
    pthread_cond_init(&pool->wake, NULL);
    for (; pool->n_workers < n_threads - 1; pool->n_workers++) {
        worker *next = &pool->workers[pool->n_workers];
        *next = (worker){.pool = pool, .index = pool->n_workers + 1};
        const int code = pthread_create(&next->handle, NULL, work, next);
        if (code == 0) continue;
        rp_pool_free(out);
        return rp_fail(err, RP_NO_MEMORY, "cannot start %d threads: %s", n_threads, strerror(code));
    }
    return RP_OK;
}

void rp_pool_free(rp_pool **pool) {
    rp_pool *p = *pool;
    if (!p) return;
    atomic_store(&p->stopping, true);
    wake_workers(p);
    for (int i = 0; i < p->n_workers; i++) pthread_join(p->workers[i].handle, NULL);
    pthread_cond_destroy(&p->wake);
    pthread_mutex_destroy(&p->lock);
    rp_free(p);
    *pool = NULL;
}

void rp_pool_run(rp_pool *pool, rp_task *task, void *context, int n_tasks) {
    if (n_tasks <= 1 || pool->n_workers == 0) {
        for (int i = 0; i < n_tasks; i++) task(context, i, 0);
        return;
    }
    pool->task = task;
    pool->context = context;
    pool->n_tasks = n_tasks;
    atomic_store_explicit(&pool->unfinished, n_tasks, memory_order_relaxed);
    atomic_store(&pool->unclaimed, n_tasks);
    if (atomic_load(&pool->n_sleeping) > 0) wake_workers(pool);
    take_tasks(pool, 0);
    for (int spins = 0; atomic_load(&pool->unfinished) > 0;) relax(&spins);
}
