/* cli/piped_input.h: whether standard input holds a document that no flag has named.
 *
 * A program always inherits some standard input, and often nobody meant anything by it. */
#ifndef RP_CLI_PIPED_INPUT_H
#define RP_CLI_PIPED_INPUT_H

#include "cli/options.h"

/* True if the caller should now read standard input to its end. It may wait for the first byte, and
 * says so on standard error if that takes long. Call before anything else reads standard input. */
bool rp_piped_input_await(const rp_options *options);

#endif
