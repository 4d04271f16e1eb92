/* cli/commands.h: the subcommands. Each runs once, on the main thread, and returns the program's
 * exit status, with a message in `err` unless that is RP_EXIT_OK or RP_EXIT_INTERRUPTED. */
#ifndef RP_CLI_COMMANDS_H
#define RP_CLI_COMMANDS_H

#include "base/error.h"
#include "cli/options.h"

typedef enum {
    RP_EXIT_OK = 0,
    RP_EXIT_FAILURE = 1,
    RP_EXIT_USAGE = 2, /* a mistake on the command line */
    RP_EXIT_INTERRUPTED = 130,
} rp_exit;

static inline rp_exit rp_exit_for(rp_status status) {
    return status == RP_OK ? RP_EXIT_OK : RP_EXIT_FAILURE;
}

rp_exit rp_command_serve(const rp_options *options, rp_error *err);
rp_exit rp_command_chat(const rp_options *options, rp_error *err);
rp_exit rp_command_run(const rp_options *options, rp_error *err);
rp_exit rp_command_pull(const rp_options *options, rp_error *err);
rp_exit rp_command_cache(const rp_options *options, rp_error *err); /* and `cache clear` */
rp_exit rp_command_devices(const rp_options *options, rp_error *err);

#endif
