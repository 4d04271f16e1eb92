/* cli/prompt_words.h: the words after `reprise run`, which are its prompt. */
#ifndef RP_CLI_PROMPT_WORDS_H
#define RP_CLI_PROMPT_WORDS_H

#include "base/buffer.h"
#include "cli/options.h"

/* Other programs take a model or a file as a bare argument. Here the model would be asked about the
 * name, and would invent an answer, so these fail instead. Words after `--` are never refused. */

/* Fails if the first word names a model, and no --model does. */
rp_status rp_prompt_words_refuse_model(const rp_options *options, rp_error *err);

/* Fails if the first or the last word names a file that no flag sends. */
rp_status rp_prompt_words_refuse_file(const rp_options *options, rp_error *err);

/* Appends the words with spaces between them. They must be UTF-8. */
rp_status rp_prompt_words_join(const rp_options *options, rp_buffer *out, rp_error *err);

#endif
