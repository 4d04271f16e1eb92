/* service/service.h: a model that answers requests, for the server, the command line and the
 * library alike.
 *
 *   rp_service_open, perhaps rp_service_add_speech and _add_draft_model, rp_service_start
 *   for each chat: rp_service_prepare, rp_request_set_prompt, rp_engine_submit
 *
 * A service never changes once it has started, so any thread may then use it. */
#ifndef RP_SERVICE_SERVICE_H
#define RP_SERVICE_SERVICE_H

#include "model/draft_model.h"
#include "service/bundle.h"
#include "service/intake.h"

typedef struct {
    rp_bundle *bundle;
    const rp_tokenizer *tokenizer; /* the bundle's, */
    const rp_chat *chat;           /* as is this */
    rp_model *model;               /* for the engine alone, once that runs */
    rp_speech *speech;             /* or NULL */
    rp_draft_model *draft;         /* or NULL */

    /* From the start on. A chat can be prepared without an engine, if it has no recording to
     * transcribe. */
    rp_engine *engine;
    rp_engine_info info;
    rp_request defaults;
    uint64_t cache_bytes;
    bool has_named_draft; /* not the model's own MTP head */

    /* The owner sets these before anyone uses the service. */
    const char *ways_out[2]; /* as in rp_intake */
    const char *model_name;
    bool allow_shift; /* requests may have RP_REUSE_SHIFT */
    bool prune;       /* the default for conversations that outgrow the context */
} rp_service;

/* The bundle must outlive *out, which the caller closes, on failure too. */
rp_status rp_service_open(rp_bundle *bundle, rp_service *out, rp_error *err);

/* Loads a Whisper folder, which then transcribes on the model's threads. */
rp_status rp_service_add_speech(rp_service *service, const char *folder, rp_error *err);

/* Loads the model at `path` for drafts; or with NULL the model's own MTP head, if it has one that
 * can be used. */
rp_status rp_service_add_draft_model(rp_service *service, const char *path, rp_error *err);

/* Starts the engine. The bundle must have its chat. With a `cache_bytes` of 0, the cache gets
 * half of the memory that the weights leave. `transcribes`, `draft_model` and `extra_end_token` are
 * set here. For a model with recurrent layers, shifted reuse is turned off, with a line in the log.
 */
rp_status rp_service_start(rp_service *service, rp_engine_options options, rp_error *err);

/* Accepts {0}, and leaves it so. Every job must have been freed. */
void rp_service_close(rp_service *service);

/* With {0}, the whole conversation must fit the engine's context. */
typedef struct {
    bool prune;           /* the oldest turns may be left out */
    bool only_count;      /* the prompt will not be run, so it may be of any length */
    int32_t context_size; /* 0: the engine's */
    /* Each may be NULL. See rp_asker for the first, and rp_intake for the second. */
    bool (*is_wanted)(void *context);
    rp_status (*before_slow_work)(void *context, const rp_prompt *draft, rp_error *err);
    void *context;
} rp_preparation;

/* Adapts the conversation to the template, takes in its media, prunes and tokenizes it. Of the
 * request it reads the reply's limit, the tenant and the mode of reuse. Errors are as for
 * rp_intake_render. The caller frees *out, on failure too. */
rp_status rp_service_prepare(const rp_service *service, rp_conversation conversation,
                             const rp_request *request, const rp_preparation *how, rp_prompt *out,
                             rp_error *err);

/* The request then points into the prompt. That of a chat also tells how its reply starts. */
void rp_request_set_prompt(rp_request *request, const rp_prompt *prompt);

/* What the service can see and hear, for checking a file before it goes into a conversation. */
rp_intake rp_service_intake(const rp_service *service);

#endif
