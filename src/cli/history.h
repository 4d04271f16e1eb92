/* cli/history.h: the turns of a conversation in the terminal, and the messages that they make.
 *
 * What has been pruned is forgotten, so a history never holds much more than the context does.
 * Main thread only. */
#ifndef RP_CLI_HISTORY_H
#define RP_CLI_HISTORY_H

#include "cli/attachments.h"
#include "cli/documents.h"

/* Starts as {0}. The model sees its members in this order. */
typedef struct {
    rp_attachments media;
    rp_documents documents;
    rp_buffer text;
} rp_user_message;

/* Leaves the message as {0}. */
void rp_user_message_free(rp_user_message *message);

typedef struct {
    rp_user_message message;
    rp_buffer reply;
} rp_past_turn;

/* Starts as {0}. */
typedef struct {
    rp_documents carried; /* those of forgotten turns, which start the first message */
    rp_past_turn *turns;
    size_t count, capacity;
} rp_history;

/* The system message, the turns and then `next`. The caller frees the list, which points into all
 * three. */
rp_message_list rp_history_messages(const rp_history *history, const rp_options *options,
                                    const rp_user_message *next);

/* Warns of each file that the model no longer sees once those messages have been cut. */
void rp_history_name_losses(const rp_history *history, rp_cut cut);

/* Forgets what was cut, and adds a turn. It takes what *message holds, and leaves it as {0}. A
 * failure changes nothing. */
rp_status rp_history_add(rp_history *history, rp_cut cut, rp_user_message *message,
                         const rp_buffer *reply, rp_error *err);

/* Leaves the history as {0}. */
void rp_history_free(rp_history *history);

#endif
