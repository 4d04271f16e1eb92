/* server/call.h: the one request type that every dialect is parsed into.
 *
 * A call holds one item for each prompt. It points nowhere into the JSON that it came from, and
 * making one needs neither the engine nor a socket. */
#ifndef RP_SERVER_CALL_H
#define RP_SERVER_CALL_H

#include "chat/reply_parser.h"
#include "server/client.h"
#include "service/service.h"

/* What a request's fields set. */
typedef struct {
    rp_request request; /* all but the prompt and the tenant's key */
    bool seed_given, seed_negative;
    bool add_special, add_generation_prompt;
    bool prefill;     /* the reply goes on from the last message */
    bool never_shift; /* n_cache_reuse is 0 */
    bool prune;       /* the oldest turns may be left out */
    bool only_count;  /* the prompt will not be run, so it may be of any length */
    bool stream, stream_usage, running_usage;
    bool stream_progress; /* a comment for each step of prefill, with the cache's report */
    bool echo;            /* the reply's text starts with the prompt */
    bool show_ids;        /* the reply lists its token ids */
    bool logprob_text;    /* SGLang's logprobs come with each token's text */
    rp_reasoning_effort effort;
    rp_reasoning_degree degree;
    /* Each is NULL or a field's name: one that asks to leave the reasoning out of the reply, and
     * one that cannot be honoured if the model may reason. */
    const char *hides_reasoning, *unmet_by_reasoning;
} rp_settings;

typedef struct {
    rp_settings settings;
    /* Its text is kept only for an echo. Once it is submitted, its tokens are only counted. */
    rp_prompt prompt;
    /* If its messages are a translation, the index that the client knows each by, or -1. */
    const int32_t *origins;
} rp_item;

/* What a dialect's tool asks for that its translation into a function leaves out. */
typedef struct rp_tool_note {
    struct rp_tool_note *next;
    rp_unenforced note;
} rp_tool_note;

typedef struct {
    const rp_service *service;
    /* While it is parsed. With no key, nothing is kept of its text or its media. */
    const rp_digest *key;
    rp_client client;
    rp_settings settings; /* each item starts with a copy */
    void *dialect_state;  /* from rp_call_alloc, or NULL */
    rp_item *items;
    size_t n_items;
    bool is_batch;      /* the prompts came as a list, even if of one */
    rp_reply_form form; /* of a chat's reply; {0} for a plain prompt */
    void **owned;       /* what the settings point to */
    size_t n_owned, owned_capacity;
    rp_grammar **grammars; /* likewise */
    size_t n_grammars;
    rp_tool_note *tool_notes; /* from rp_call_alloc, or NULL */
} rp_call;

/* A call with the model's defaults and a seed drawn at random. */
rp_call rp_call_begin(const rp_service *service);
void rp_call_free(rp_call *call);

/* Zeroed memory that lasts as long as the call, or NULL. */
void *rp_call_alloc(rp_call *call, size_t count, size_t size);

typedef enum {
    RP_PROMPT_TEXT = 1,
    RP_PROMPT_IDS = 2,
    RP_PROMPT_MIXED = 4, /* strings among the ids */
} rp_prompt_form;

/* Both make the call's items, so the settings come first. */

/* From the member `key`: one prompt in any of the `forms`, or a list of them. */
rp_status rp_call_read_prompts(rp_call *call, const rp_json *body, const char *key, unsigned forms,
                               rp_error *err);

/* From a body in the form of OpenAI's chat, of which it reads "tools", "tool_choice",
 * "parallel_tool_calls", "response_format" and "chat_template_kwargs"; and "messages", if
 * `messages` is NULL. Errors name those fields. Each choice of the reply then has `parts`. After
 * RP_TOO_LONG, the item's prompt has as many tokens as it would at least. */
rp_status rp_call_read_chat(rp_call *call, const rp_json *body, const rp_message_list *messages,
                            rp_error *err);

/* Whose text the tokenizer is given, while the call is parsed. Returns `room`, or NULL. */
const rp_text_owner *rp_call_owner(const rp_call *call, rp_text_owner *room);

/* Gives the call `count` items, each with a copy of its settings. */
rp_status rp_call_make_items(rp_call *call, size_t count, rp_error *err);

/* For dialects that report a seed for each prompt: equal prompts then get different samples. */
void rp_call_draw_seeds(rp_call *call);

/* Checks that `value`, found under `key`, is an id within the model's vocabulary. */
rp_status rp_read_token_id(const rp_service *service, const rp_json *value, const char *key,
                           int32_t *out, rp_error *err);

#endif
