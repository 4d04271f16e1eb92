/* tools/commands.h: the subcommands that measure. They run as those of cli/commands.h do. */
#ifndef RP_TOOLS_COMMANDS_H
#define RP_TOOLS_COMMANDS_H

#include "cli/commands.h"

rp_exit rp_command_bench(const rp_options *options, rp_error *err);
rp_exit rp_command_long_context(const rp_options *options, rp_error *err);
rp_exit rp_command_eval(const rp_options *options, rp_error *err);

#endif
