#include "media/windows.h"

#include "base/alloc.h"
#include "base/bounds.h"
#include "media/sound.h"

int32_t rp_windows_count(const rp_encoder_config *encoder, const rp_media *recording) {
    (void)encoder;
    const int32_t n_samples = recording->facts.n_samples;
    return rp_larger(n_samples - RP_LEAST_HEARD_SAMPLES, 0) / RP_WINDOW_SAMPLES + 1;
}

int32_t rp_window_samples(const rp_media *recording, int32_t piece) {
    return rp_smaller(recording->facts.n_samples - piece * RP_WINDOW_SAMPLES, RP_WINDOW_SAMPLES);
}

rp_status rp_windows_load(const rp_encoder_config *encoder, const rp_media *recording,
                          rp_mel_function *find_frames, rp_pieces *out, rp_error *err) {
    const int32_t count = rp_windows_count(encoder, recording);
    rp_sound sound;
    RP_TRY(rp_sound_decode(recording->bytes, recording->size, &sound, err));
    out->piece_size = (size_t)RP_WINDOW_FRAMES * (size_t)encoder->n_mels * sizeof(float);
    out->data = rp_realloc(NULL, (size_t)count, out->piece_size);
    rp_status status = out->data ? RP_OK : rp_no_memory(err);
    for (int32_t i = 0; i < count && status == RP_OK; i++) {
        status = find_frames(sound.samples + i * RP_WINDOW_SAMPLES, rp_window_samples(recording, i),
                             encoder->n_mels, (float *)(out->data + i * out->piece_size), err);
    }
    rp_sound_free(&sound);
    return status;
}
