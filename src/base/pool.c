/* A loop's tasks are dealt out as one range for each thread. Threads come in teams of eight, and a
 * team has one cache line that says which of its ranges have tasks left, and how many tasks are
 * unfinished. So no more than eight threads write one line, and an idle thread reads one line for
 * each team to learn that there is nothing to steal.
 *
 * I1. A team's `task` and `context` hold still while any of its tasks is unfinished.
 * I2. A worker gives up its CPU, to sleep, yield or move, only while it holds no task. */
#include "base/pool.h"

#include <fenv.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <string.h>

#include "base/alloc.h"
#include "base/bounds.h"
#include "base/clock.h"
#include "base/placement.h"
#include "base/wait.h"

/* If another program wants a worker's CPU, the system takes it away when the worker's time slice
 * ends. That is nearly always in the middle of a task, for which all threads then wait. So a worker
 * offers its CPU between two tasks, after a turn that is shorter than any slice. */
static const double TURN_SECONDS = 1e-3;

/* A thread spins through the gaps within a step. After a longer wait it offers its CPU, and in the
 * end it sleeps. The system can then give that CPU to the thread that the others wait for. */
static const double YIELD_AFTER_SECONDS = 2e-4, SLEEP_AFTER_SECONDS = 1e-3;

/* The system may have had a reason for a worker's place, such as another program on the better
 * core. So a worker rarely tries to move, unless it shares one CPU with another of the pool. */
static const double MOVE_SECONDS = 0.25;

enum { TEAM_SIZE = 8, SPINS_BETWEEN_CHECKS = 128 };
enum { LINE = 64, LINES_BETWEEN_CHECKS = 8 };
enum { MOST_PREFETCHED = 256 << 10 }; /* by one thread; this fits any core's L2 cache */
enum { APART = 128 };                 /* bytes that keep two fields off one cache line */

typedef struct {
    _Alignas(LINE) rp_task *task;
    void *context;
    atomic_uint stocked; /* a bit for each member whose range has tasks left */
    atomic_int unfinished;
    _Atomic(const char *) ahead; /* copies of the pool's */
    atomic_size_t ahead_share;
    char apart[APART];
} team;

typedef struct {
    /* Its unclaimed tasks: the first in the low half, and their end in the high half. */
    _Atomic uint64_t range;
    char apart[APART];
    atomic_bool is_asleep; /* whoever clears this for another thread posts `alarm` */
    rp_semaphore alarm;
    rp_pool *pool;
    pthread_t handle;
    int index;
    double turn_end, last_try; /* the second, to find a better CPU */
    const char *ahead;         /* what it has begun to prefetch, and how far it has come */
    size_t n_fetched;
    char also_apart[APART];
} member;

struct rp_pool {
    int n_threads, n_teams, n_started;
    team *teams;
    atomic_bool stopping;
    rp_placement placement;
    char apart[APART];
    atomic_int n_sleeping;
    const char *ahead; /* see rp_pool_prefetch_later */
    size_t ahead_share;
    char also_apart[APART];
    member members[]; /* the first is the caller */
};

static void relax(void) {
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("isb"); /* on most cores, `yield` takes no time at all */
#endif
}

static bool is_empty(uint64_t range) {
    return (uint32_t)range == range >> 32;
}

static bool is_worker(const member *self) {
    return self->index > 0;
}

static void begin_turn(member *self) {
    rp_placement *placement = &self->pool->placement;
    rp_placement_note(placement, self->index);
    if (!is_worker(self)) return;
    const double now = rp_now();
    const bool is_shared = rp_placement_is_shared(placement, self->index);
    if (now - self->last_try >= (is_shared ? TURN_SECONDS : MOVE_SECONDS)) {
        self->last_try = now;
        rp_cpu_set better;
        if (rp_placement_find_better(placement, self->index, &better)) {
            rp_move_thread(&better);
            rp_placement_note(placement, self->index);
        }
    }
    self->turn_end = rp_now() + TURN_SECONDS;
}

static void yield(member *self) {
    sched_yield();
    begin_turn(self);
}

static void wake(member *sleeper) {
    if (atomic_load(&sleeper->is_asleep) && atomic_exchange(&sleeper->is_asleep, false))
        rp_semaphore_post(&sleeper->alarm);
}

/* A worker waits for tasks, and the caller for their end. */
static bool is_wait_over(const member *self) {
    const rp_pool *pool = self->pool;
    if (is_worker(self))
        return !is_empty(atomic_load(&self->range)) || atomic_load(&pool->stopping);
    for (int t = 0; t < pool->n_teams; t++) {
        if (atomic_load(&pool->teams[t].unfinished) > 0) return false;
    }
    return true;
}

/* May return before the wait is over. */
static void doze(member *self) {
    rp_pool *pool = self->pool;
    rp_placement_leave(&pool->placement, self->index);
    atomic_store(&self->is_asleep, true);
    atomic_fetch_add(&pool->n_sleeping, 1);
    if (!is_wait_over(self) || !atomic_exchange(&self->is_asleep, false))
        rp_semaphore_wait(&self->alarm);
    atomic_fetch_sub(&pool->n_sleeping, 1);
    begin_turn(self);
}

/* Goes on from where it was in an earlier wait. The team's two fields may be of different loops,
 * which is harmless, since a prefetch cannot fault. */
static void prefetch_while_idle(member *self) {
    const team *own = &self->pool->teams[self->index / TEAM_SIZE];
    const char *ahead = atomic_load_explicit(&own->ahead, memory_order_relaxed);
    const size_t share = atomic_load_explicit(&own->ahead_share, memory_order_relaxed);
    if (ahead != self->ahead) self->n_fetched = 0;
    self->ahead = ahead;
    const size_t end = share < MOST_PREFETCHED ? share : MOST_PREFETCHED;
    while (ahead && self->n_fetched < end && !is_wait_over(self)) {
        for (int i = 0; i < LINES_BETWEEN_CHECKS && self->n_fetched < end;
             i++, self->n_fetched += LINE)
            __builtin_prefetch(ahead + share * (size_t)self->index + self->n_fetched, 0, 2);
    }
}

/* May return before the wait is over. The caller yields only to the pool's own threads: all of
 * them would be idle for as long as another program had its CPU. */
static void idle(member *self) {
    prefetch_while_idle(self);
    double start = 0;
    for (int spins = 1; !is_wait_over(self); spins++) {
        relax();
        if (spins % SPINS_BETWEEN_CHECKS != 0) continue;
        const double now = rp_now();
        if (start == 0) start = now;
        if (now - start > SLEEP_AFTER_SECONDS) {
            doze(self);
            return;
        }
        if ((is_worker(self) && now - start > YIELD_AFTER_SECONDS) ||
            rp_placement_is_shared(&self->pool->placement, self->index)) {
            yield(self);
        }
    }
}

/* The owner takes from the front and the others from the back. Returns -1 if nothing is left. */
static int claim(rp_pool *pool, int owner, bool is_owner) {
    _Atomic uint64_t *tasks = &pool->members[owner].range;
    uint64_t range = atomic_load_explicit(tasks, memory_order_relaxed);
    while (!is_empty(range)) {
        const uint64_t rest = is_owner ? range + 1 : range - ((uint64_t)1 << 32);
        if (!atomic_compare_exchange_weak(tasks, &range, rest)) continue;
        if (is_empty(rest))
            atomic_fetch_and(&pool->teams[owner / TEAM_SIZE].stocked, ~(1U << owner % TEAM_SIZE));
        return (int)(is_owner ? (uint32_t)range : rest >> 32);
    }
    return -1;
}

static void drain_range(member *self, int owner) {
    rp_pool *pool = self->pool;
    team *owners = &pool->teams[owner / TEAM_SIZE];
    for (bool is_turn_over = true; is_turn_over;) {
        int n_done = 0;
        is_turn_over = false;
        for (int task; !is_turn_over && (task = claim(pool, owner, owner == self->index)) >= 0;) {
            owners->task(owners->context, task, self->index);
            n_done++;
            is_turn_over = is_worker(self) && rp_now() > self->turn_end;
        }
        if (n_done > 0 && atomic_fetch_sub(&owners->unfinished, n_done) == n_done)
            wake(&pool->members[0]);
        if (is_turn_over) yield(self);
    }
}

/* Each thread starts to steal at its own place, so that thieves seldom meet. */
static void take_tasks(member *self) {
    const rp_pool *pool = self->pool;
    drain_range(self, self->index);
    for (int i = 0; i < pool->n_teams; i++) {
        const int t = (self->index / TEAM_SIZE + i) % pool->n_teams;
        const unsigned stocked =
            atomic_load_explicit(&pool->teams[t].stocked, memory_order_relaxed);
        for (int j = 1; stocked != 0 && j <= TEAM_SIZE; j++) {
            const int place = (self->index + j) % TEAM_SIZE;
            if (stocked >> place & 1) drain_range(self, t * TEAM_SIZE + place);
        }
    }
}

static void *work(void *argument) {
    member *self = argument;
    fesetenv(FE_DFL_ENV); /* one rounding and denormal mode, whatever the creator had set */
    begin_turn(self);
    while (!atomic_load(&self->pool->stopping)) {
        take_tasks(self);
        idle(self);
    }
    return NULL;
}

static rp_status start_workers(rp_pool *pool, rp_error *err) {
    for (; pool->n_started < pool->n_threads; pool->n_started++) {
        member *next = &pool->members[pool->n_started];
        const int code = pthread_create(&next->handle, NULL, work, next);
        if (code != 0) {
            return rp_fail(err, RP_NO_MEMORY, "cannot start %d threads: %s", pool->n_threads,
                           strerror(code));
        }
    }
    return RP_OK;
}

rp_status rp_pool_create(int n_threads, rp_pool **out, rp_error *err) {
    rp_pool *pool = *out = rp_alloc(1, sizeof *pool + (size_t)n_threads * sizeof(member));
    if (!pool) return rp_no_memory(err);
    pool->n_threads = pool->placement.n_threads = n_threads;
    pool->n_teams = rp_divide_up(n_threads, TEAM_SIZE);
    pool->n_started = 1;
    pool->teams = rp_reserve((size_t)pool->n_teams * sizeof(team)); /* for its alignment */
    atomic_int *cpus = pool->placement.cpus = rp_alloc((size_t)n_threads, sizeof *cpus);
    for (int i = 0; i < n_threads; i++) {
        pool->members[i].pool = pool;
        pool->members[i].index = i;
        rp_semaphore_init(&pool->members[i].alarm);
        if (cpus) atomic_init(&cpus[i], RP_NO_CPU);
    }
    const rp_cpu_set allowed = rp_allowed_cpus();
    rp_topology_read("", &allowed, &pool->placement.topology);
    const rp_status status = pool->teams && cpus ? start_workers(pool, err) : rp_no_memory(err);
    if (status != RP_OK) rp_pool_free(out);
    return status;
}

void rp_pool_free(rp_pool **pool) {
    rp_pool *p = *pool;
    if (!p) return;
    atomic_store(&p->stopping, true);
    for (int i = 1; i < p->n_started; i++) wake(&p->members[i]);
    for (int i = 1; i < p->n_started; i++) pthread_join(p->members[i].handle, NULL);
    for (int i = 0; i < p->n_threads; i++) rp_semaphore_destroy(&p->members[i].alarm);
    rp_unreserve(p->teams, (size_t)p->n_teams * sizeof(team));
    rp_free(p->placement.cpus);
    rp_free(p);
    *pool = NULL;
}

uint64_t rp_pool_nodes(const rp_pool *pool) {
    return rp_topology_spanned_nodes(&pool->placement.topology, pool->n_threads);
}

void rp_pool_prefetch_later(rp_pool *pool, const void *data, size_t size) {
    pool->ahead = data;
    pool->ahead_share = size / (size_t)pool->n_threads;
}

static uint64_t range_begin(int index, int n_tasks, int n_ranges) {
    return (uint64_t)index * (uint64_t)n_tasks / (uint64_t)n_ranges;
}

void rp_pool_run(rp_pool *pool, rp_task *task, void *context, int n_tasks) {
    if (n_tasks <= 1 || pool->n_threads == 1) {
        for (int i = 0; i < n_tasks; i++) task(context, i, 0);
        return;
    }
    member *self = &pool->members[0];
    begin_turn(self);
    const int n_ranges = rp_smaller(n_tasks, pool->n_threads);
    for (int first = 0; first < n_ranges; first += TEAM_SIZE) {
        const int end = rp_smaller(first + TEAM_SIZE, n_ranges);
        const uint64_t count =
            range_begin(end, n_tasks, n_ranges) - range_begin(first, n_tasks, n_ranges);
        team *next = &pool->teams[first / TEAM_SIZE];
        next->task = task;
        next->context = context;
        atomic_store_explicit(&next->ahead, pool->ahead, memory_order_relaxed);
        atomic_store_explicit(&next->ahead_share, pool->ahead_share, memory_order_relaxed);
        atomic_store_explicit(&next->stocked, (1U << (end - first)) - 1, memory_order_relaxed);
        atomic_store_explicit(&next->unfinished, (int)count, memory_order_relaxed);
    }
    for (int i = 0; i < n_ranges; i++) {
        const uint64_t range =
            range_begin(i + 1, n_tasks, n_ranges) << 32 | range_begin(i, n_tasks, n_ranges);
        atomic_store_explicit(&pool->members[i].range, range, memory_order_release);
    }
    /* As a write, this makes a worker that goes to sleep later see its range first. */
    if (atomic_fetch_add(&pool->n_sleeping, 0) > 0) {
        for (int i = 1; i < n_ranges; i++) wake(&pool->members[i]);
    }
    take_tasks(self);
    while (!is_wait_over(self)) idle(self);
}
