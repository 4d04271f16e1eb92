/* cli/openvino.h: command lines that were written for OpenVINO Model Server. Those of its flags
 * that mean something here are aliases in the flag table. This deals with the rest. */
#ifndef RP_CLI_OPENVINO_H
#define RP_CLI_OPENVINO_H

#include "base/error.h"
#include "cli/options.h"

/* For a line that starts with a flag. That server has no commands: it serves, unless a flag says to
 * pull. */
rp_command rp_openvino_command(int n_words, const char *const *words);

/* Skips words[*at] if it is a flag that only that server has, and moves *at to its value if that is
 * the next word. One that cannot change a reply is passed over with a warning, and the rest are
 * refused. */
rp_status rp_openvino_skip_flag(rp_command command, int n_words, const char *const *words, int *at,
                                bool *skipped, rp_error *err);

#endif
