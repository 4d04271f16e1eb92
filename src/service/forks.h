/* service/forks.h: where later requests of a chat are likely to leave its prompt. */
#ifndef RP_SERVICE_FORKS_H
#define RP_SERVICE_FORKS_H

#include "chat/chat.h"

/* Fills in prompt->forks (see rp_fork in engine/request.h), for a prompt that was rendered from
 * these messages and has its tokens. */
void rp_prompt_find_forks(rp_prompt *prompt, const rp_message_list *messages,
                          const rp_tokenizer *tokenizer);

#endif
