/* tools/bench/lineup.h: the targets of one run, and what every kind of run does with them.
 *
 * The local engine is served on a free loopback port, so that it pays for HTTP as the others do.
 * Main thread only. */
#ifndef RP_TOOLS_BENCH_LINEUP_H
#define RP_TOOLS_BENCH_LINEUP_H

#include "base/json_write.h"
#include "cli/runtime.h"
#include "server/http/server.h"
#include "tools/bench/client.h"
#include "tools/commands.h"

/* Must not move once it is planned. */
typedef struct {
    const rp_options *options;
    uint64_t seed;
    char cpu[128];
    rp_target *targets;
    size_t n_targets;
    const rp_runtime *local; /* NULL, or what the first target runs on */

    rp_runtime runtime;
    rp_server *server;
    rp_tokenizer *tokenizer; /* read only where there is no local engine */
    char key[40];            /* keeps other users of the machine out */
    const char *keys[1];
} rp_lineup;

/* Names the targets, and touches no network. A mistake in a URL is RP_INVALID. The caller closes
 * *out, on failure too. */
rp_status rp_lineup_plan(const rp_options *options, rp_lineup *out, rp_error *err);

/* Reaches the servers, and starts the local engine with a context of `n_tokens` unless the flags
 * give one. From then on Ctrl-C ends a request with RP_CANCELLED. */
rp_status rp_lineup_open(rp_lineup *lineup, int32_t n_tokens, rp_error *err);

/* The local engine's if it is open; else the model's is read. The lineup owns it. */
rp_status rp_lineup_tokenizer(rp_lineup *lineup, const rp_tokenizer **out, rp_error *err);

void rp_lineup_close(rp_lineup *lineup);

/* The largest of the depths or sizes. */
int32_t rp_lineup_deepest(const rp_lineup *lineup);

/* Appends the text of every --file. */
rp_status rp_lineup_read_text(const rp_lineup *lineup, rp_buffer *text, rp_error *err);

/* A line for each target, and an empty one. */
void rp_lineup_write_text(const rp_lineup *lineup, rp_buffer *out);

/* The members that every report starts with, into the open object. */
void rp_lineup_write_json(const rp_lineup *lineup, const char *benchmark, rp_writer *writer);

/* Fails if --save cannot be written. What the file holds stays. */
rp_status rp_lineup_check_save(const rp_lineup *lineup, rp_error *err);

/* These two free the report. The first writes it to --save, if that was given. */
rp_status rp_lineup_save(const rp_lineup *lineup, rp_buffer *report, rp_error *err);
rp_status rp_print_report(rp_buffer *report, rp_error *err);

/* Replaces the file's contents; "-" is standard output. */
rp_status rp_write_output(const char *path, const rp_buffer *text, rp_error *err);

/* `status` is that of a run, and not of its planning. */
static inline rp_exit rp_exit_for_run(rp_status status) {
    return status == RP_CANCELLED ? RP_EXIT_INTERRUPTED : rp_exit_for(status);
}

#endif
