/* speech/speech.h: recordings into text, with Whisper. Any threads may transcribe at once. */
#ifndef RP_SPEECH_SPEECH_H
#define RP_SPEECH_SPEECH_H

#include "base/buffer.h"
#include "engine/engine.h"
#include "media/media.h"
#include "model/model.h"
#include "speech/transcript.h"

typedef struct rp_speech rp_speech;

/* Loads a Whisper folder, before the engine of `host` starts. `host` must outlive it. */
rp_status rp_speech_open(const char *folder, const rp_model_options *options, rp_model *host,
                         rp_speech **out, rp_error *err);
void rp_speech_free(rp_speech **speech);

uint64_t rp_speech_weight_bytes(const rp_speech *speech);

/* NULL, or why it transcribes no more: its packed weights were found damaged. */
const char *rp_speech_fault(const rp_speech *speech);

/* On whose behalf media are read. */
typedef struct {
    rp_engine *engine;
    const rp_tenant *tenant; /* NULL: nothing is recalled, and nothing kept */
    /* Asked now and then; false ends the work with RP_CANCELLED. May be NULL. */
    bool (*is_wanted)(void *context);
    void *context;
    const rp_digest *key; /* without a tenant, whose share of the limits it takes; or NULL */
} rp_asker;

/* RP_CANCELLED if the asker no longer wants the work. */
rp_status rp_check_wanted(const rp_asker *asker, rp_error *err);

/* {0} is what a chat's recordings get. */
typedef struct {
    const char *language; /* a code such as "en" or "en-GB", or NULL to detect it */
    const char *prompt;   /* valid UTF-8 that the recording follows, or NULL */
    bool translates;      /* into English */
    bool wants_times;     /* without them, up to 30 s are one segment */
    float temperature;    /* its draws have a fixed seed */
} rp_speech_options;

/* Beyond either, a key that has a recording under way gets RP_BUSY for another. */
enum { RP_MAX_TRANSCRIPTIONS = 64, RP_MAX_TRANSCRIBED_HOURS = 2 };

/* A function of the model, the samples and the options alone. It takes turns with the engine's
 * requests, and the tenant's cache keeps the result. The caller frees *out, on failure too. */
rp_status rp_transcribe(rp_speech *speech, const rp_asker *asker, const rp_media *recording,
                        const rp_speech_options *options, rp_transcript *out, rp_error *err);

/* The same, a window at a time, on one thread. Between calls it holds up nobody. */
typedef struct rp_transcription rp_transcription;

/* Does nothing slow. The recording, and what the asker points to, must outlive *out. */
rp_status rp_transcription_begin(rp_speech *speech, const rp_asker *asker,
                                 const rp_media *recording, const rp_speech_options *options,
                                 rp_transcription **out, rp_error *err);
void rp_transcription_free(rp_transcription **transcription);

/* Only until it is done. After a failure it can only be freed. */
rp_status rp_transcription_advance(rp_transcription *transcription, rp_error *err);

typedef struct {
    rp_transcript transcript; /* so far */
    bool is_done;
    int32_t n_computed; /* windows; the others came from the cache or from another caller */
} rp_transcription_state;

const rp_transcription_state *rp_transcription_read(const rp_transcription *transcription);

#endif
