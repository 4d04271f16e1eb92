/* speech/listener.h: Whisper at work on one window, in slices that are short enough to go between
 * the engine's steps. It has one user at a time. */
#ifndef RP_SPEECH_LISTENER_H
#define RP_SPEECH_LISTENER_H

#include "model/whisper.h"
#include "speech/speech_tokens.h"

typedef struct rp_listener rp_listener;

/* All three must outlive it. NULL if memory runs out. */
rp_listener *rp_listener_create(rp_whisper *whisper, const rp_speech_tokens *tokens,
                                rp_model *host);
void rp_listener_free(rp_listener **listener);

/* What it points to must hold still until the window is heard or given up. */
typedef struct {
    const float *frames;
    const rp_tokens *prompt;     /* of which it takes the end */
    const rp_language *language; /* NULL: detect it, if the model has languages */
    bool translates, has_times;
    float temperature;
    uint64_t seed;
} rp_listening;

/* Drops whatever was under way. */
rp_status rp_listener_begin(rp_listener *listener, const rp_listening *listening, rp_error *err);

/* A slice of work, for rp_engine_run_slice. False once the window is heard. */
bool rp_listener_work(void *listener);

typedef struct {
    const int32_t *tokens; /* words and times; they last until the next window */
    int32_t count;
    const rp_language *language;
    float mean_logprob, no_speech_chance;
    bool has_run_out; /* of positions, so the words may stop before the speech does */
} rp_heard;

/* NULL until the window is heard. */
const rp_heard *rp_listener_result(const rp_listener *listener);

#endif
