/* cli/runtime.h: the flags into a loaded model with a running engine. Main thread only. */
#ifndef RP_CLI_RUNTIME_H
#define RP_CLI_RUNTIME_H

#include <signal.h>

#include "cli/options.h"
#include "service/service.h"

typedef struct {
    rp_bundle *bundle;
    rp_service service;
    rp_storage *disk, *valkey;  /* or NULL */
    rp_backend_options backend; /* with the defaults filled in */
} rp_runtime;

/* Downloads and packs what is missing. The threads that it starts have the stop signals blocked,
 * so those reach the caller alone. The caller closes *out, on failure too. */
rp_status rp_runtime_open(const rp_options *options, rp_runtime *out, rp_error *err);

/* The same, but with only the model and the tokenizer: no chat template and no engine. */
rp_status rp_runtime_open_model(const rp_options *options, rp_runtime *out, rp_error *err);

/* Accepts {0}, and leaves it so. */
void rp_runtime_close(rp_runtime *runtime);

/* What computes the model: the device's name, or on the CPU the instruction set's. */
const char *rp_runtime_processor(const rp_runtime *runtime);

/* Warns if the context is longer than the model was trained for. */
void rp_runtime_check_context(const rp_runtime *runtime);

/* SIGINT and SIGTERM. */
sigset_t rp_stop_signals(void);

#endif
