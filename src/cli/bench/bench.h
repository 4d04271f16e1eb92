/* cli/bench/bench.h: one run of the benchmark: what is measured, and what came of it.
 *
 *   command.c   flags into targets and rows       measure.c   which requests are sent, and when
 *   prompts.c   the token ids                     client.c    HTTP
 *   trace.c     events into counts and times      sample.c    those into a figure or a fault
 *   report.c    the table and the JSON */
#ifndef RP_CLI_BENCH_BENCH_H
#define RP_CLI_BENCH_BENCH_H

#include "cli/bench/client.h"
#include "cli/bench/prompts.h"
#include "cli/bench/sample.h"
#include "cli/runtime.h"

typedef struct {
    rp_bench_test test;
    int32_t depth;
    int32_t n_requests; /* sent together */
} rp_bench_row;

typedef struct {
    const rp_options *options;
    const rp_runtime *local; /* NULL, or what the first target runs on */
    uint64_t seed;
    char cpu[128];
    rp_target *targets;
    size_t n_targets;
    rp_bench_row *rows; /* by test, then depth; each depth's streams start with one alone */
    size_t n_rows;
    rp_sample *samples; /* [row][target][round] */
} rp_bench;

/* One sample for each round. */
static inline rp_sample *rp_bench_cell(const rp_bench *bench, size_t row, size_t target) {
    return bench->samples + (row * bench->n_targets + target) * (size_t)bench->options->n_repeats;
}

/* Fills in every sample. */
rp_status rp_bench_measure(rp_bench *bench, rp_prompts *prompts, rp_error *err);

void rp_bench_write_table(const rp_bench *bench, rp_buffer *out);
void rp_bench_write_json(const rp_bench *bench, rp_buffer *out);

#endif
