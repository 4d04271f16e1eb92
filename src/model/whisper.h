/* model/whisper.h: Whisper's encoder and decoder, for one window of one recording at a time.
 *
 * Nothing here allocates or fails once it is open. It computes on another model's threads, so it
 * may be called only where that model may. */
#ifndef RP_MODEL_WHISPER_H
#define RP_MODEL_WHISPER_H

#include "model/model.h"

typedef struct rp_whisper rp_whisper;

/* Of the options' formats, f16 stays f16 and any other becomes int8. `host` must outlive it, and be
 * idle meanwhile. */
rp_status rp_whisper_open(const char *folder, const rp_model_options *options, rp_model *host,
                          rp_whisper **out, rp_error *err);
void rp_whisper_free(rp_whisper **whisper);

const rp_whisper_config *rp_whisper_get_config(const rp_whisper *whisper);
uint64_t rp_whisper_weight_bytes(const rp_whisper *whisper);

/* Fails if a file of its packed weights has been damaged. To be asked before a window, and again
 * before its result is used. Unlike the rest, it does not need the other model's threads. */
rp_status rp_whisper_check(rp_whisper *whisper, rp_error *err);

/* NULL, or what such a check has found. Any thread may call. */
const char *rp_whisper_fault(const rp_whisper *whisper);

/* Starts on a window: [2 * RP_SOUND_POSITIONS][n_mels] frames, which must hold still until it has
 * been encoded. Whatever was under way is dropped. */
void rp_whisper_begin(rp_whisper *whisper, const float *frames);

/* Does about one layer's work. True once the window is encoded. */
bool rp_whisper_encode(rp_whisper *whisper);

/* The encoder's output for one position of that window: hidden_size values. */
const float *rp_whisper_heard(const rp_whisper *whisper, int32_t position);

/* Puts the tokens at `position` and on, after those that earlier calls put before it, and returns
 * the logits that follow the last. They last until the next call, and may be changed. The tokens
 * must end within the decoder's positions. */
float *rp_whisper_decode(rp_whisper *whisper, const int32_t *tokens, int32_t count,
                         int32_t position);

#endif
