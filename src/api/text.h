/* api/text.h: a caller's messages and chat options into a prompt. */
#ifndef RP_API_TEXT_H
#define RP_API_TEXT_H

#include "api/model.h"
#include "senses/intake.h"

/* The options decide the intake's pruning. Without an intake, media are refused. The caller frees
 * *prompt, on failure too. */
rp_status rp_api_render(const reprise_model *model, const rp_intake *intake, const char *text,
                        const reprise_chat_options *options, rp_prompt *prompt, rp_error *err);

#endif
