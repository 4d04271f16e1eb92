/* senses/speech.h: recordings into text, with Whisper. Any threads may transcribe at once. */
#ifndef RP_SENSES_SPEECH_H
#define RP_SENSES_SPEECH_H

#include "base/buffer.h"
#include "engine/engine.h"
#include "media/media.h"
#include "model/model.h"

typedef struct rp_speech rp_speech;

/* Loads a Whisper folder, before the engine of `host` starts. `host` must outlive it. */
rp_status rp_speech_open(const char *folder, const rp_model_options *options, rp_model *host,
                         rp_speech **out, rp_error *err);
void rp_speech_free(rp_speech **speech);

/* On whose behalf media are read. */
typedef struct {
    rp_engine *engine;
    const rp_tenant *tenant; /* NULL: nothing is recalled, and nothing kept */
    /* Asked now and then; false ends the work with RP_CANCELLED. May be NULL. */
    bool (*is_wanted)(void *context);
    void *context;
} rp_asker;

/* {0} is what a chat's recordings get. */
typedef struct {
    const char *language; /* a code such as "en", or NULL to detect it */
    const char *prompt;   /* text that the recording follows, or NULL */
} rp_speech_options;

/* Starts as {0}. */
typedef struct {
    rp_buffer text; /* valid UTF-8, with no space at either end; it may be empty */
} rp_transcript;

/* A function of the model, the samples and the options alone. It takes turns with the engine's
 * requests, and the tenant's cache keeps the result. The caller frees *out, on failure too. */
rp_status rp_transcribe(rp_speech *speech, const rp_asker *asker, const rp_media *recording,
                        const rp_speech_options *options, rp_transcript *out, rp_error *err);
void rp_transcript_free(rp_transcript *transcript);

#endif
