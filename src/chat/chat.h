/* chat/chat.h: a conversation into tokens, through the model's own template.
 * An rp_chat never changes once it is open, so any thread may use it. */
#ifndef RP_CHAT_CHAT_H
#define RP_CHAT_CHAT_H

#include <stdbool.h>
#include <stdint.h>

#include "base/buffer.h"
#include "base/error.h"
#include "base/json.h"
#include "chat/format.h"
#include "chat/message_list.h"
#include "media/pieces.h"
#include "tokenizer/tokenizer.h"

typedef struct rp_chat rp_chat;

/* Reads the template and the special tokens' names from a model's folder. A model with no template
 * opens too, and rendering then says so. The tokenizer must outlive the chat. */
rp_status rp_chat_open(const char *folder, const rp_tokenizer *tokenizer, rp_chat **out,
                       rp_error *err);
void rp_chat_free(rp_chat **chat);

/* The id of the tokenizer configuration's eos_token, or -1. */
int32_t rp_chat_end_token(const rp_chat *chat);

/* What stands for a message's picture or recording. service/intake.h makes them. */
typedef struct {
    int32_t message;
    rp_media *media;  /* for the model's encoder; or NULL, */
    const char *text; /* and then this transcript */
    size_t text_size;
} rp_attachment;

/* Half-open, by index among the messages as they were sent. */
typedef struct {
    int32_t begin, end;
} rp_message_range;

/* Messages that are left out: the oldest turns, and the oldest tool calls of the last turn. */
typedef struct {
    rp_message_range turns, steps;
    /* The documents of those turns move to the first turn that
     * stays, except for this many of the oldest, which are left out too. */
    int32_t n_documents;
} rp_cut;

static inline int32_t rp_cut_count(rp_cut cut) {
    return (cut.turns.end - cut.turns.begin) + (cut.steps.end - cut.steps.begin);
}

/* All but the first set the template's enable_thinking, unless the variables do. */
typedef enum { RP_EFFORT_USUAL, RP_EFFORT_SOME, RP_EFFORT_NONE } rp_reasoning_effort;

typedef struct {
    const rp_message_list *messages; /* at least one */
    const rp_json *tools;            /* or NULL */
    const rp_json *variables;        /* chat_template_kwargs, or NULL */
    bool add_generation_prompt;
    bool prefill; /* the last message's text follows the generation prompt, as the reply's start */
    bool adapt;   /* it may be rewritten to suit the template, and so that calls can be parsed */
    rp_reasoning_effort effort;
    rp_reasoning_degree degree;
    rp_cut cut;                       /* {0}, except from the pruner */
    const rp_text_owner *owner;       /* or NULL, if the tokenizer is to keep nothing */
    const rp_attachment *attachments; /* one for each of the messages' files */
    const rp_encoders *encoders;      /* the model's, or NULL */
    /* 0, or the most tokens that are of use. A prompt that is far longer is only counted. */
    int32_t context_size;
    bool may_be_pruned; /* so even a prompt that is too long needs its `message_ends` */
} rp_conversation;

/* Starts as {0}. */
typedef struct {
    rp_buffer text; /* with one placeholder for each span of media */
    rp_tokens tokens;
    rp_media_span *media; /* each holds its item */
    int32_t n_media;
    int32_t *message_ends; /* for each message as it was sent, the token after its text */
    int32_t n_messages;
    int32_t forks[4];             /* zeros, unless service/forks.h sets them */
    rp_cut cut;                   /* these messages have no tokens */
    const rp_chat_format *format; /* of the reply; it belongs to the chat */
    rp_thinking thinking;
    bool drops_space; /* a space at the reply's start is the tokenizer's or the template's */
    /* It is longer than the context, and has no text, ids or media: `tokens.count` tells how many
     * it has at least. It has `message_ends` only if it may be pruned. */
    bool is_only_counted;
} rp_prompt;

/* A fault in the conversation is RP_INVALID or RP_UNSUPPORTED, and its message names the field.
 * Text from messages never becomes a control token. The caller frees *out, on failure too. */
rp_status rp_chat_render(const rp_chat *chat, const rp_conversation *conversation, rp_prompt *out,
                         rp_error *err);

/* The index of the message that a token belongs to. A template's markup counts towards the message
 * that follows it, and what comes after the last message towards that one. */
int32_t rp_prompt_message_at(const rp_prompt *prompt, int32_t token);

/* Lets go of the media, once the engine has them. */
void rp_prompt_drop_media(rp_prompt *prompt);

void rp_prompt_free(rp_prompt *prompt);

#endif
