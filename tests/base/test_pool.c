#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <string.h>
#include <time.h>

#include "base/pool.h"
#include "base/topology.h"
#include "support/check.h"

enum { MAX_TASKS = 60, MAX_THREADS = 19 };

typedef struct {
    int runs[MAX_TASKS]; /* plain ints: the pool must order them with the caller */
    atomic_int inside[MAX_THREADS];
    atomic_bool overlapped;
    int slow_task;
} tally;

static void count_task(void *context, int task, int thread) {
    tally *t = context;
    if (atomic_fetch_add(&t->inside[thread], 1) != 0) atomic_store(&t->overlapped, true);
    t->runs[task]++;
    if (task == t->slow_task) sched_yield(); /* so that few CPUs still let many threads meet */
    atomic_fetch_sub(&t->inside[thread], 1);
}

TEST(each_task_runs_once_and_scratch_is_never_shared) {
    uint64_t seed = 1;
    static const int sizes[] = {1, 2, 3, 8, 9, MAX_THREADS};
    for (size_t s = 0; s < RP_COUNT(sizes); s++) {
        rp_pool *pool;
        check_ok(rp_pool_create(sizes[s], &pool, &check_error));
        for (int round = 0; round < 3000; round++) {
            tally t = {.slow_task = round % 50 == 0 ? random_below(&seed, 8) : -1};
            const int n_tasks = random_below(&seed, MAX_TASKS);
            rp_pool_prefetch_later(pool, round % 3 ? &t : NULL, sizeof t);
            rp_pool_run(pool, count_task, &t, n_tasks);
            for (int i = 0; i < MAX_TASKS; i++) assert_int_equal(t.runs[i], i < n_tasks);
            assert_false(atomic_load(&t.overlapped));
        }
        rp_pool_free(&pool);
    }
}

static void nap(long microseconds) {
    nanosleep(&(struct timespec){0, 1000 * microseconds}, NULL);
}

typedef struct {
    atomic_int arrived;
    pthread_t handles[MAX_THREADS];
} meeting;

/* Ends only once all threads are in it together. The workers stay until the caller has slept. */
static void meet(void *context, int task, int thread) {
    (void)task;
    meeting *m = context;
    m->handles[thread] = pthread_self();
    atomic_fetch_add(&m->arrived, 1);
    while (atomic_load(&m->arrived) < MAX_THREADS) nap(100);
    if (thread > 0) nap(5000);
}

TEST(threads_that_fell_asleep_come_back_and_the_callers_affinity_stays) {
    const rp_cpu_set before = rp_allowed_cpus();
    rp_pool *pool;
    check_ok(rp_pool_create(MAX_THREADS, &pool, &check_error));
    for (int round = 0; round < 3; round++) {
        nap(20000);
        meeting m = {0};
        rp_pool_run(pool, meet, &m, MAX_THREADS);
        assert_int_equal(atomic_load(&m.arrived), MAX_THREADS);
        assert_memory_equal(rp_allowed_cpus().has, before.has, sizeof before.has);
    }
    rp_pool_free(&pool);
}

static atomic_int n_frozen;
static atomic_bool is_thawed;

static void freeze(int signal) {
    (void)signal;
    atomic_fetch_add(&n_frozen, 1);
    while (!atomic_load(&is_thawed)) nap(1000);
}

/* A signal handler stops the workers wherever they are, as a scheduler may. */
TEST(a_loop_does_not_wait_for_threads_that_hold_no_task) {
    rp_pool *pool;
    check_ok(rp_pool_create(MAX_THREADS, &pool, &check_error));
    meeting m = {0};
    rp_pool_run(pool, meet, &m, MAX_THREADS);
    assert_int_equal(sigaction(SIGUSR1, &(struct sigaction){.sa_handler = freeze}, NULL), 0);
    for (int i = 1; i < MAX_THREADS; i++) assert_int_equal(pthread_kill(m.handles[i], SIGUSR1), 0);
    while (atomic_load(&n_frozen) < MAX_THREADS - 1) nap(100);
    for (int n_tasks = 0; n_tasks <= MAX_TASKS; n_tasks++) {
        tally t = {.slow_task = -1};
        rp_pool_run(pool, count_task, &t, n_tasks);
        for (int i = 0; i < MAX_TASKS; i++) assert_int_equal(t.runs[i], i < n_tasks);
    }
    atomic_store(&is_thawed, true);
    rp_pool_free(&pool);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_task_runs_once_and_scratch_is_never_shared),
        cmocka_unit_test(threads_that_fell_asleep_come_back_and_the_callers_affinity_stays),
        cmocka_unit_test(a_loop_does_not_wait_for_threads_that_hold_no_task),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
