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

void rp_run_tasks(const rp_cpu *cpu, rp_time_kind kind, rp_task *task, void *context, int n_tasks) {
    rp_runner *runner = cpu->runner;
    if (!runner->is_timed) {
        rp_pool_run(runner->workers->pool, task, context, n_tasks);
        return;
    }
    const int n_threads = cpu->n_threads;
    timing t = {task, context, cpu->times};
    const double start = rp_now();
    rp_pool_run(runner->workers->pool, timed_task, &t, n_tasks);
    double busy = 0;
    for (int i = 0; i < n_threads; i++) {
        busy += t.times[i].busy / n_threads;
        t.times[i].busy = 0;
    }
    runner->profile.seconds[kind] += busy;
    runner->profile.seconds[RP_TIME_WAITING] += rp_now() - start - busy;
}
