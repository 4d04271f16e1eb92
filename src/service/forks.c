#include "service/forks.h"

#include <string.h>

#include "base/bounds.h"
#include "engine/request.h"

/* The most tokens between the text of one message and the reasoning of the reply to it. */
enum { LONGEST_HEADER = 16 };

_Static_assert(sizeof(((rp_prompt *)0)->forks) == sizeof(((rp_request *)0)->forks),
               "a prompt has a request's forks");

/* A message's text has no control token, so the last one before its end is in its header. That also
 * passes whatever the template wrote before it, such as the tools. */
static int32_t message_start(const rp_prompt *prompt, const rp_tokenizer *tokenizer,
                             int32_t message) {
    const int32_t least = message > 0 ? prompt->message_ends[message - 1] : 0;
    int32_t at = prompt->message_ends[message];
    while (at > least && !rp_tokenizer_is_control(tokenizer, prompt->tokens.ids[at - 1])) at--;
    return at;
}

/* Where the header of the reply to a message ends, if reasoning may follow it; else 0. */
static int32_t header_end(const rp_prompt *prompt, const rp_tokenizer *tokenizer, int32_t message) {
    const char *open = prompt->format->markers[RP_THINK_OPEN].text;
    const int32_t begin = prompt->message_ends[message];
    const int32_t end = rp_smaller(begin + LONGEST_HEADER, (int32_t)prompt->tokens.count);
    for (int32_t at = begin; open && at < end; at++) {
        size_t size;
        const char *bytes = rp_tokenizer_bytes(tokenizer, prompt->tokens.ids[at], &size);
        if (size == strlen(open) && memcmp(bytes, open, size) == 0) return at;
    }
    /* The template opens a block, but not with one token. The header's start is near enough. */
    return prompt->thinking == RP_THINKING_UNSAID ? 0 : begin;
}

void rp_prompt_find_forks(rp_prompt *prompt, const rp_message_list *messages,
                          const rp_tokenizer *tokenizer) {
    int32_t first = -1, last_user = -1, last_answered = -1;
    for (int32_t i = 0; i < prompt->n_messages; i++) {
        const rp_role role = messages->items[i].role;
        if (first < 0 && role != RP_ROLE_SYSTEM) first = i;
        if (role == RP_ROLE_USER) last_user = i;
        if (role == RP_ROLE_USER || role == RP_ROLE_TOOL) last_answered = i;
    }
    if (last_user < 0) return;
    prompt->forks[RP_FORK_SYSTEM] = message_start(prompt, tokenizer, first);
    prompt->forks[RP_FORK_USER] = message_start(prompt, tokenizer, last_user);
    prompt->forks[RP_FORK_TURN] = header_end(prompt, tokenizer, last_user);
    prompt->forks[RP_FORK_REPLY] = header_end(prompt, tokenizer, last_answered);
}
