/* cli/dialogue.h: a conversation whose replies go to standard output, for `run` and `chat`.
 * Main thread only. */
#ifndef RP_CLI_DIALOGUE_H
#define RP_CLI_DIALOGUE_H

#include "cli/history.h"

/* Starts as {.options = ..., .service = ...}; both must outlive it. */
typedef struct {
    const rp_options *options;
    const rp_service *service;
    const rp_grammar *grammar; /* for every reply, which then has no reasoning; or NULL */
    rp_history history;        /* the caller frees it */
} rp_dialogue;

typedef struct {
    bool kept;        /* the message and its reply are now part of the conversation */
    bool interrupted; /* by Ctrl-C. If some of the reply had come, that much is kept */
    int32_t n_pruned; /* earlier messages that were dropped to make room for it */
} rp_turn;

/* Sends the user's message and prints the reply as it comes. If the turn is kept, the history takes
 * what *message holds. A reply that was cut before it had any answer, or before its JSON was whole,
 * is a failure. So is one that the end of the context cut, the only failure that keeps its turn. */
rp_status rp_dialogue_ask(rp_dialogue *dialogue, rp_user_message *message, rp_turn *out,
                          rp_error *err);

/* Checks the request's flags that must be text, before a model is loaded for them. */
rp_status rp_dialogue_check_flags(const rp_options *options, rp_error *err);

#endif
