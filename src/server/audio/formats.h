/* server/audio/formats.h: a transcript in each of OpenAI's response formats, and as a stream.
 * Failure shows in the buffer's `failed`. */
#ifndef RP_SERVER_AUDIO_FORMATS_H
#define RP_SERVER_AUDIO_FORMATS_H

#include "server/audio/form.h"
#include "speech/transcript.h"

typedef struct {
    const rp_transcript *transcript;
    rp_audio_format format;
    int32_t n_samples;
    bool translates;
    float temperature;
} rp_audio_reply;

const char *rp_audio_content_type(rp_audio_format format);
void rp_audio_write(const rp_audio_reply *reply, rp_buffer *out);

/* An event for each segment from `first` on; and the last event. */
void rp_audio_write_deltas(const rp_transcript *transcript, size_t first, rp_buffer *out);
void rp_audio_write_done(const rp_transcript *transcript, rp_buffer *out);

#endif
