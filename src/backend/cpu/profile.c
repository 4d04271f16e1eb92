/* Hands tasks to the threads, and times them if a profile asks for that. */
#include "backend/cpu/cpu.h"
#include "base/clock.h"

typedef struct {
    rp_task *task;
    void *context;
    rp_thread_time *times;
} timing;

static void timed_task(void *context, int index, int thread) {
    const timing *t = context;
    const double start = rp_now();
    t->task(t->context, index, thread);
    t->times[thread].busy += rp_now() - start;
}

void rp_run_tasks(rp_runner *backend, rp_time_kind kind, rp_task *task, void *context,
                  int n_tasks) {
    if (!backend->timed) {
        rp_pool_run(backend->workers.pool, task, context, n_tasks);
        return;
    }
    const int n_threads = backend->options.n_threads;
    timing t = {task, context, backend->times};
    const double start = rp_now();
    rp_pool_run(backend->workers.pool, timed_task, &t, n_tasks);
    double busy = 0;
    for (int i = 0; i < n_threads; i++) {
        busy += t.times[i].busy / n_threads;
        t.times[i].busy = 0;
    }
    backend->profile.seconds[kind] += busy;
    backend->profile.seconds[RP_TIME_WAITING] += rp_now() - start - busy;
}

void rp_runner_start_profile(rp_runner *backend, bool timed) {
    backend->profile = (rp_profile){0};
    backend->timed = timed;
}

rp_profile rp_runner_read_profile(const rp_runner *backend) {
    return backend->profile;
}
