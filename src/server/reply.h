/* server/reply.h: a call's events, gathered into the state that dialects render.
 *
 *   reply -> a result for each prompt -> a choice for each sample -> tokens, text and parts
 *
 * A stream renders what a choice has gained since it was last sent; a plain reply is the same
 * rendering with nothing sent yet, so the two cannot disagree. */
#ifndef RP_SERVER_REPLY_H
#define RP_SERVER_REPLY_H

#include "server/call.h"

typedef struct {
    int32_t token;
    float logprob; /* NaN for a prompt's first token, which JSON shows as null */
    int32_t n_top;
    size_t first_top; /* in the list's `top` */
    size_t offset;    /* characters that come before it in the list's text */
} rp_scored_token;

typedef struct {
    rp_scored_token *items;
    size_t count, capacity;
    rp_token_value *top;
    size_t n_top, top_capacity;
    size_t characters, bytes;
    const rp_buffer *text; /* the echo, for a prompt's tokens; otherwise NULL */
    int bytes_due;         /* to complete the last character */
} rp_token_list;

typedef struct {
    const struct rp_result *result;
    size_t index; /* over all of the call's prompts */
    rp_buffer text;
    rp_token_list tokens;
    size_t text_sent, tokens_sent;
    /* A chat's dialects render these, not the text. All are closed once the choice has finished. */
    rp_parts parts;
    size_t parts_sent; /* those before this index have been sent to their end */
    rp_reply_parser *parser;
    int64_t reasoning_tokens; /* those up to the end of the reasoning block */
    bool opened;              /* a chunk has been sent */
    bool finished;
    rp_tally tally;
    rp_summary summary;
} rp_choice;

typedef struct rp_result {
    const rp_item *item;
    rp_choice *choices;
    rp_token_list prompt_tokens; /* those whose logprobs were asked for */
    rp_cache_report cache;       /* until a choice finishes, all reuse counts as prefix_tokens */
    int64_t n_generated, n_drafted, n_accepted;
    int32_t n_evicted; /* the most of any choice */
    double queue_seconds, prompt_seconds, reply_seconds;
} rp_result;

typedef struct {
    const rp_call *call;
    char id[33];
    int64_t created; /* Unix time */
    rp_result *results;
    size_t n_results;
    rp_choice *choices;
    size_t n_choices;
} rp_reply;

/* The call must outlive the reply. The caller frees *reply, on failure too. */
rp_status rp_reply_begin(rp_reply *reply, const rp_call *call, rp_error *err);
void rp_reply_free(rp_reply *reply);

/* Takes any event but an error, from the job of prompt `index`. */
rp_status rp_reply_add(rp_reply *reply, size_t index, const rp_event *event, rp_error *err);

/* The text that has not been sent yet. */
const char *rp_choice_text(const rp_choice *choice, size_t *size);

/* Whether any text, or a part's start, has not been sent yet. A part's end alone is no news. */
bool rp_choice_has_text(const rp_choice *choice);

/* Why a finished choice ended. Calls count only if each is complete and no limit was reached. */
typedef enum { RP_END_TURN, RP_END_STOP_STRING, RP_END_LENGTH, RP_END_CALLS } rp_ending;
rp_ending rp_choice_ending(const rp_choice *choice);

/* Whether a stream has reason to send a chunk for it; and a note that it has done so. */
bool rp_choice_has_news(const rp_choice *choice);
void rp_choice_mark_sent(rp_choice *choice);

/* Counts are summed over some results, and times are the longest among them. */
typedef struct {
    int64_t prompt_tokens, generated_tokens;
    int64_t cached_tokens, shifted_tokens; /* all that were reused, and those of them that moved */
    int64_t pruned_messages, pruned_documents, evicted_tokens;
    int64_t drafted_tokens, accepted_tokens;
    double queue_seconds, prompt_seconds, reply_seconds;
    rp_miss miss; /* of the first prompt that has one */
    int32_t miss_token;
    int32_t miss_message; /* -1 where there are no messages */
} rp_totals;

rp_totals rp_results_total(const rp_result *results, size_t count);

/* Its prompt's figures, with its own reply's. */
rp_totals rp_choice_total(const rp_choice *choice);

#endif
