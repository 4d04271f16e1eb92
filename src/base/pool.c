#include "base/pool.h"

#include <fenv.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdint.h>
#include <string.h>

#include "base/alloc.h"
#include "base/clock.h"

/* A worker spins through the gaps within a step, and sleeps once the engine is idle. */
enum { SPINS_BETWEEN_YIELDS = 512 };
static const double SPIN_SECONDS = 1e-3;

enum { APART = 128 }; /* bytes that keep two fields off one cache line */

typedef struct {
    /* Its unclaimed tasks: the first in the low half, and their end in the high half. */
    _Atomic uint64_t range;
    rp_pool *pool;
    pthread_t handle;
    int index;
    char apart[APART];
} member;

struct rp_pool {
    /* A thread reads these only after it has claimed a task, and so while they hold still. */
    rp_task *task;
    void *context;
    atomic_int unfinished;
    char apart[APART];

    atomic_int n_sleeping;
    atomic_bool stopping;
    pthread_mutex_t lock;
    pthread_cond_t wake;
    int n_threads, n_started;
    char also_apart[APART];
    member members[]; /* the first is the caller */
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

static bool is_empty(uint64_t range) {
    return (uint32_t)range == range >> 32;
}

/* The owner takes from the front and the others from the back. Returns -1 if nothing is left. */
static int claim(member *from, bool is_owner) {
    uint64_t range = atomic_load_explicit(&from->range, memory_order_relaxed);
    while (!is_empty(range)) {
        const uint64_t rest = is_owner ? range + 1 : range - ((uint64_t)1 << 32);
        if (atomic_compare_exchange_weak(&from->range, &range, rest)) {
            return (int)(is_owner ? (uint32_t)range : rest >> 32);
        }
    }
    return -1;
}

static void take_tasks(rp_pool *pool, int thread) {
    for (int i = 0; i < pool->n_threads; i++) {
        member *from = &pool->members[(thread + i) % pool->n_threads];
        int n_done = 0;
        for (int task; (task = claim(from, i == 0)) >= 0; n_done++) {
            pool->task(pool->context, task, thread);
        }
        if (n_done > 0 && atomic_fetch_sub(&pool->unfinished, n_done) == n_done) return;
    }
}

static bool has_news(const member *self) {
    return !is_empty(atomic_load(&self->range)) || atomic_load(&self->pool->stopping);
}

static void await_news(const member *self) {
    rp_pool *pool = self->pool;
    double deadline = 0;
    for (int spins = 0; !has_news(self);) {
        if (!relax(&spins)) continue;
        if (deadline == 0) deadline = rp_now() + SPIN_SECONDS;
        if (rp_now() < deadline) continue;
        pthread_mutex_lock(&pool->lock);
        atomic_fetch_add(&pool->n_sleeping, 1);
        if (!has_news(self)) pthread_cond_wait(&pool->wake, &pool->lock);
        atomic_fetch_sub(&pool->n_sleeping, 1);
        pthread_mutex_unlock(&pool->lock);
        return;
    }
}

static void *work(void *argument) {
    const member *self = argument;
    fesetenv(FE_DFL_ENV); /* one rounding and denormal mode, whatever the creator had set */
    while (!atomic_load(&self->pool->stopping)) {
        take_tasks(self->pool, self->index);
        await_news(self);
    }
    return NULL;
}

static void wake_workers(rp_pool *pool) {
    pthread_mutex_lock(&pool->lock);
    pthread_cond_broadcast(&pool->wake);
    pthread_mutex_unlock(&pool->lock);
}

rp_status rp_pool_create(int n_threads, rp_pool **out, rp_error *err) {
    rp_pool *pool = rp_alloc(1, sizeof *pool + (size_t)n_threads * sizeof(member));
    *out = pool;
    if (!pool) return rp_no_memory(err);
    pthread_mutex_init(&pool->lock, NULL);
    pthread_cond_init(&pool->wake, NULL);
    pool->n_threads = n_threads;
    for (pool->n_started = 1; pool->n_started < n_threads; pool->n_started++) {
        member *next = &pool->members[pool->n_started];
        next->pool = pool;
        next->index = pool->n_started;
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
    for (int i = 1; i < p->n_started; i++) pthread_join(p->members[i].handle, NULL);
    pthread_cond_destroy(&p->wake);
    pthread_mutex_destroy(&p->lock);
    rp_free(p);
    *pool = NULL;
}

void rp_pool_run(rp_pool *pool, rp_task *task, void *context, int n_tasks) {
    if (n_tasks <= 1 || pool->n_threads == 1) {
        for (int i = 0; i < n_tasks; i++) task(context, i, 0);
        return;
    }
    pool->task = task;
    pool->context = context;
    atomic_store_explicit(&pool->unfinished, n_tasks, memory_order_relaxed);
    const uint64_t n_ranges = (uint64_t)(n_tasks < pool->n_threads ? n_tasks : pool->n_threads);
    for (uint64_t i = 0; i < n_ranges; i++) {
        const uint64_t begin = i * n_tasks / n_ranges, end = (i + 1) * n_tasks / n_ranges;
        atomic_store_explicit(&pool->members[i].range, end << 32 | begin, memory_order_release);
    }
    /* As a write, this makes a worker that goes to sleep later see its range first. */
    if (atomic_fetch_add(&pool->n_sleeping, 0) > 0) wake_workers(pool);
    take_tasks(pool, 0);
    for (int spins = 0; atomic_load(&pool->unfinished) > 0;) relax(&spins);
}
