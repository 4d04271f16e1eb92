/* tools/bench/bench.h: one run of the benchmark: what is measured, and what came of it.
 *
 *   command.c   flags into rows                   measure.c   which requests are sent, and when
 *   lineup.c    the targets                       client.c    HTTP
 *   prompts.c   the token ids                     trace.c     events into counts and times
 *   sample.c    those into a figure or a fault    report.c    the table (sheet.c) and the JSON
 *   work.c      the local engine's work beside the machine's limits
 *
 * long_context/ is a second benchmark on the same lineup, client and sheet. */
#ifndef RP_TOOLS_BENCH_BENCH_H
#define RP_TOOLS_BENCH_BENCH_H

#include "tools/bench/lineup.h"
#include "tools/bench/prompts.h"
#include "tools/bench/sample.h"

typedef struct {
    rp_bench_test test;
    int32_t depth;
    int32_t n_requests; /* sent together */
    int32_t n_rounds;
} rp_bench_row;

typedef struct {
    double multiply_adds, bytes; /* in a second: the best that any probe found */
} rp_limits;

typedef struct {
    const rp_options *options;
    rp_lineup lineup;
    rp_bench_row *rows; /* by test, then depth; each depth's streams start with one alone */
    size_t n_rows;
    rp_sample *samples; /* [row][target][round] */
    rp_limits limits;   /* with --limits */
} rp_bench;

/* One sample for each of the row's rounds. */
static inline rp_sample *rp_bench_cell(const rp_bench *bench, size_t row, size_t target) {
    const size_t cell = row * bench->lineup.n_targets + target;
    return bench->samples + cell * (size_t)bench->options->n_repeats;
}

/* NULL if no round gave a figure. */
static inline const rp_sample *rp_bench_best(const rp_bench *bench, size_t row, size_t target) {
    return rp_sample_best(bench->rows[row].test, rp_bench_cell(bench, row, target),
                          (size_t)bench->rows[row].n_rounds);
}

/* Fills in the samples. After a failure, those that were taken stand. */
rp_status rp_bench_measure(rp_bench *bench, rp_prompts *prompts, rp_error *err);

void rp_bench_write_table(const rp_bench *bench, rp_buffer *out);
void rp_bench_write_json(const rp_bench *bench, rp_buffer *out);

/* work.c. The first three need the local engine, and wait until it is idle. */
rp_status rp_bench_probe(rp_bench *bench, bool by_bytes, double *limit, rp_error *err);
void rp_bench_start_work(const rp_bench *bench);
rp_profile rp_bench_read_work(const rp_bench *bench);

/* What --limits and --profile add: a second table; and members for a row's open object. */
void rp_bench_write_work_table(const rp_bench *bench, rp_buffer *out);
void rp_bench_write_work_json(const rp_bench *bench, size_t row, rp_writer *writer);

/* report.c: such as "8 streams". */
void rp_bench_label_row(const rp_bench_row *row, char *out, size_t size);

#endif
