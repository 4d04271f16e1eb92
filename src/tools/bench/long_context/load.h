/* tools/bench/long_context/load.h: one run of `reprise bench long-context`.
 *
 *   command.c   flags into a plan       measure.c   which requests are sent, and when
 *   dataset.c   the prompts             outcome.c   traces into figures or faults
 *   report.c    the table and the JSON */
#ifndef RP_TOOLS_BENCH_LONG_CONTEXT_LOAD_H
#define RP_TOOLS_BENCH_LONG_CONTEXT_LOAD_H

#include "tools/bench/lineup.h"
#include "tools/bench/long_context/dataset.h"
#include "tools/bench/long_context/outcome.h"

typedef struct {
    const rp_options *options;
    rp_lineup lineup;
    rp_dataset dataset;
    rp_ints sizes;        /* rising, so that the peak of memory after each is its own */
    rp_outcome *outcomes; /* [size][target] */
} rp_load;

static inline rp_outcome *rp_load_outcome(const rp_load *load, int32_t size_index, size_t target) {
    return &load->outcomes[(size_t)size_index * load->lineup.n_targets + target];
}

/* Fills in the outcomes. After a failure, those that were measured stand. */
rp_status rp_load_measure(rp_load *load, rp_error *err);

void rp_load_write_table(const rp_load *load, rp_buffer *out);
void rp_load_write_json(const rp_load *load, rp_buffer *out);

#endif
