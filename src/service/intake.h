/* service/intake.h: a conversation that may hold pictures and recordings, into a prompt.
 * Any thread may call. */
#ifndef RP_SERVICE_INTAKE_H
#define RP_SERVICE_INTAKE_H

#include "chat/chat.h"
#include "speech/speech.h"

/* Of one conversation. A file that it repeats counts once towards the last two. */
enum { RP_MAX_MEDIA_PARTS = 4000, RP_MAX_MEDIA_MEGAPIXELS = 2000, RP_MAX_MEDIA_HOURS = 3 };

typedef struct {
    const rp_chat *chat;
    const rp_encoders *encoders; /* the model's */
    rp_speech *speech;           /* or NULL */
    /* By kind: a sentence for a model that lacks the modality. NULL: one for a server's client. */
    const char *ways_out[2];
    rp_asker asker; /* it needs an engine only if it has a tenant, or for speech */

    int32_t context_size, max_tokens; /* as in rp_chat_render_pruned */
    bool prune;
    /* No slow work is done for a prompt that is sure to be longer than the context. That is
     * RP_TOO_LONG, and *out has as many tokens as it would at least. Others are not checked. */
    bool must_fit;

    /* May be NULL. Called at most once, with the asker's context, before a file is decoded or
     * transcribed. `draft` has the prompt's format, but not its tokens. */
    rp_status (*before_slow_work)(void *context, const rp_prompt *draft, rp_error *err);
} rp_intake;

/* As rp_chat_render or rp_chat_render_pruned. The conversation needs no attachments or encoders.
 * out->media is for rp_request.media. The caller frees *out, on failure too. */
rp_status rp_intake_render(const rp_intake *intake, const rp_conversation *conversation,
                           rp_prompt *out, rp_error *err);

/* Refuses what the model cannot take, with the way out. The message starts "a picture" or "a
 * recording". Of the intake it reads only the first four members. */
rp_status rp_intake_check_kind(const rp_intake *intake, rp_media_kind kind, rp_error *err);

/* Refuses a recording that is too short for the model's encoder. The message starts with its
 * length. */
rp_status rp_intake_check_length(const rp_intake *intake, const rp_media_facts *facts,
                                 rp_error *err);

#endif
