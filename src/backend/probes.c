/* Probes of the integer peak and of the memory's bandwidth. A busy host only ever slows a probe,
 * so the best of many short ones counts. */
#include <string.h>

#include "backend/profile.h"
#include "base/alloc.h"
#include "base/clock.h"

enum { BLOCK_SIZE = 512 << 20, SLICE_SIZE = 2 << 20, SLICES = BLOCK_SIZE / SLICE_SIZE };
enum { PEAK_TRIES = 40, PEAK_ROUNDS = 20000, PEAK_TASKS = 32, READ_TRIES = 3, MOST_STREAMS = 8 };

typedef struct {
    const rp_kernels *kernels;
    uint8_t *block;
    int n_streams;
} probe;

static void multiply(void *context, int task, int thread) {
    (void)task, (void)thread;
    ((const probe *)context)->kernels->peak_probe(PEAK_ROUNDS);
}

static void fill_slice(void *context, int task, int thread) {
    (void)thread;
    memset(((const probe *)context)->block + (size_t)task * SLICE_SIZE, 1, SLICE_SIZE);
}

static void read_slice(void *context, int task, int thread) {
    const probe *p = context;
    (void)thread;
    p->kernels->read_probe(p->block + (size_t)task * SLICE_SIZE, SLICE_SIZE, p->n_streams);
}

/* Raises *best to the rate of one run whose tasks each do `amount`. */
static void time_run(const rp_workers *workers, rp_task *task, probe *p, int n_tasks, double amount,
                     double *best) {
    const double start = rp_now();
    rp_pool_run(workers->pool, task, p, n_tasks);
    const double rate = amount * n_tasks / (rp_now() - start);
    if (rate > *best) *best = rate;
}

double rp_runner_probe_peak(rp_runner *runner) {
    const rp_workers *workers = rp_runner_workers(runner);
    probe p = {.kernels = workers->kernels};
    const double each = (double)p.kernels->peak_probe(1) * PEAK_ROUNDS;
    const int n_tasks = PEAK_TASKS * workers->count;
    const double deadline = rp_now() + 0.25;
    double best = 0;
    for (int i = 0; i == 0 || (i < PEAK_TRIES && rp_now() < deadline); i++) {
        time_run(workers, multiply, &p, n_tasks, each, &best);
    }
    return best;
}

rp_status rp_runner_probe_bandwidth(rp_runner *runner, double *bytes, rp_error *err) {
    const rp_workers *workers = rp_runner_workers(runner);
    probe p = {workers->kernels, rp_reserve(BLOCK_SIZE), 1};
    if (!p.block) return rp_no_memory(err);
    *bytes = 0;
    rp_pool_run(workers->pool, fill_slice, &p, SLICES);
    for (int i = 0; i < READ_TRIES; i++) {
        for (p.n_streams = 1; p.n_streams <= MOST_STREAMS; p.n_streams *= 2) {
            time_run(workers, read_slice, &p, SLICES, SLICE_SIZE, bytes);
        }
    }
    rp_unreserve(p.block, BLOCK_SIZE);
    return RP_OK;
}
