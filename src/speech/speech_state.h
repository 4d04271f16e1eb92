/* speech/speech_state.h: what the files behind speech.h share.
 *
 *   speech.c          loads the model, and checks a caller's options
 *   speech_sharing.c  gives callers with the same question one job, and jobs their turns
 *   speech_window.c   moves a job on by one window */
#ifndef RP_SPEECH_SPEECH_STATE_H
#define RP_SPEECH_SPEECH_STATE_H

#include <pthread.h>

#include "media/sound.h"
#include "speech/listener.h"
#include "speech/speech.h"

/* The options, checked. */
typedef struct {
    const rp_language *language;
    rp_tokens prompt;
    bool translates, has_times;
    float temperature;
} rp_speech_task;

/* How far a job has come. */
typedef struct {
    int32_t seek; /* in samples */
    int32_t n_windows;
    int32_t short_length, short_until; /* windows that start before the latter have that length */
    bool is_done;
} rp_speech_place;

/* One recording under way. Any of its callers may take it on for a window, so none depends on
 * another's staying. */
typedef struct rp_speech_job {
    struct rp_speech_job *next;
    bool is_shared;
    rp_tenant tenant;
    rp_digest name;
    int32_t n_samples, n_callers;
    rp_speech_place place;
    rp_buffer saved; /* the transcript up to there */
    bool is_taken;
    uint64_t ticket; /* not 0 while it waits for the listener or has it; the lowest has it */
    rp_sound sound;  /* its taker's */
} rp_speech_job;

struct rp_speech {
    rp_whisper *whisper;
    rp_tokenizer *tokenizer;
    rp_speech_tokens tokens;
    rp_listener *listener;

    pthread_mutex_t lock; /* for what follows, and the jobs */
    pthread_cond_t changed;
    rp_speech_job *jobs;
    uint64_t last_ticket;
};

struct rp_transcription {
    rp_speech *speech;
    rp_asker asker;
    const rp_media *recording;
    rp_speech_task task;
    rp_speech_job *job;    /* NULL once it is done */
    rp_speech_place place; /* of its own transcript */
    rp_transcription_state state;
};

/* The caller frees out->prompt, on failure too. */
rp_status rp_speech_task_read(const rp_speech *speech, const rp_speech_options *options,
                              int32_t n_samples, rp_speech_task *out, rp_error *err);

/* Waits until the listener is free. It is the caller's until it lets go of its job. */
rp_status rp_speech_await_listener(rp_transcription *transcription, rp_error *err);

/* For the job's taker: adds a window to its own transcript and place. */
rp_status rp_speech_hear_window(rp_transcription *transcription, rp_error *err);

#endif
