/* api/text.h: a caller's messages and chat options into a prompt. */
#ifndef RP_API_TEXT_H
#define RP_API_TEXT_H

#include "api/model.h"
#include "service/service.h"

/* Media are refused if the service has no engine. The caller frees *prompt, on failure too. */
rp_status rp_api_render(const rp_service *service, const char *text,
                        const reprise_chat_options *options, rp_prompt *prompt, rp_error *err);

#endif
