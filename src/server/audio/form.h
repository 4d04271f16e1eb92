/* server/audio/form.h: the fields of a request to /v1/audio/transcriptions or translations. */
#ifndef RP_SERVER_AUDIO_FORM_H
#define RP_SERVER_AUDIO_FORM_H

#include "base/buffer.h"
#include "server/audio/multipart.h"

typedef enum {
    RP_AUDIO_JSON,
    RP_AUDIO_TEXT,
    RP_AUDIO_SRT,
    RP_AUDIO_VTT,
    RP_AUDIO_VERBOSE_JSON,
} rp_audio_format;

/* The slices point into the body. */
typedef struct {
    rp_slice file, salt, extra_key;
    rp_buffer language, prompt; /* valid UTF-8 without a NUL */
    float temperature;
    rp_audio_format format;
    bool stream;
} rp_audio_form;

/* The caller frees *out, on failure too. */
rp_status rp_audio_form_read(const char *content_type, rp_slice body, rp_audio_form *out,
                             rp_error *err);
void rp_audio_form_free(rp_audio_form *form);

static inline bool rp_audio_format_has_times(rp_audio_format format) {
    return format != RP_AUDIO_JSON && format != RP_AUDIO_TEXT;
}

#endif
