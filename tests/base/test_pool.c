#include <stdatomic.h>
#include <string.h>
#include <time.h>

#include "base/pool.h"
#include "support/check.h"

enum { MAX_TASKS = 40, MAX_THREADS = 9 };

typedef struct {
    int runs[MAX_TASKS]; /* plain ints: the pool must order them with the caller */
    atomic_int inside[MAX_THREADS];
    atomic_bool overlapped;
} tally;

static void count_task(void *context, int task, int thread) {
    tally *t = context;
    if (atomic_fetch_add(&t->inside[thread], 1) != 0) atomic_store(&t->overlapped, true);
    t->runs[task]++;
    atomic_fetch_sub(&t->inside[thread], 1);
}

TEST(each_task_runs_once_and_scratch_is_never_shared) {
    uint64_t seed = 1;
    for (int n_threads = 1; n_threads <= MAX_THREADS; n_threads += 2) {
        rp_pool *pool;
        check_ok(rp_pool_create(n_threads, &pool, &check_error));
        for (int round = 0; round < 3000; round++) {
            tally t = {0};
            const int n_tasks = random_below(&seed, MAX_TASKS);
            rp_pool_run(pool, count_task, &t, n_tasks);
            for (int i = 0; i < MAX_TASKS; i++) assert_int_equal(t.runs[i], i < n_tasks);
            assert_false(atomic_load(&t.overlapped));
        }
        rp_pool_free(&pool);
    }
}

/* Ends only once three threads are in it together. */
static void meet(void *context, int task, int thread) {
    (void)task, (void)thread;
    atomic_int *arrived = context;
    atomic_fetch_add(arrived, 1);
    while (atomic_load(arrived) < 3) nanosleep(&(struct timespec){0, 100000}, NULL);
}

TEST(workers_that_fell_asleep_come_back) {
    rp_pool *pool;
    check_ok(rp_pool_create(3, &pool, &check_error));
    for (int round = 0; round < 3; round++) {
        nanosleep(&(struct timespec){0, 20000000}, NULL);
        atomic_int arrived = 0;
        rp_pool_run(pool, meet, &arrived, 3);
        assert_int_equal(atomic_load(&arrived), 3);
    }
    rp_pool_free(&pool);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_task_runs_once_and_scratch_is_never_shared),
        cmocka_unit_test(workers_that_fell_asleep_come_back),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
