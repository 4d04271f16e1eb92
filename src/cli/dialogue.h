/* cli/dialogue.h: a conversation whose replies go to standard output, for `run` and `chat`.
 * Main thread only. */
#ifndef RP_CLI_DIALOGUE_H
#define RP_CLI_DIALOGUE_H

#include "cli/attachments.h"

/* Starts as {.options = ..., .runtime = ...}; both must outlive it. */
typedef struct {
    const rp_options *options;
    const rp_runtime *runtime;
    const rp_grammar *grammar; /* for every reply, which then has no reasoning; or NULL */
    /* A line of JSON for each message but the system's, with commas between them. What has been
     * pruned is forgotten, so this never holds many more turns than the context does. */
    rp_buffer turns;
} rp_dialogue;

/* The media come before the text. */
typedef struct {
    const rp_attachments *media;
    const rp_buffer *text;
} rp_user_message;

typedef struct {
    bool kept;        /* the message and its reply are now part of the conversation */
    bool interrupted; /* by Ctrl-C. If some of the reply had come, that much is kept */
    int32_t n_pruned; /* earlier messages that were dropped to make room for it */
} rp_turn;

/* Sends the user's message and prints the reply as it comes. After a failure the conversation is
 * as it was. */
rp_status rp_dialogue_ask(rp_dialogue *dialogue, rp_user_message message, rp_turn *out,
                          rp_error *err);

/* Forgets every turn. Nothing is left to free afterwards. */
void rp_dialogue_clear(rp_dialogue *dialogue);

/* Checks the request's flags that must be text, before a model is loaded for them. */
rp_status rp_dialogue_check_flags(const rp_options *options, rp_error *err);

#endif
