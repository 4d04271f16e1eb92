/* A recording that is accepted keeps the promises of sound.h. */
#include <math.h>
#include <stdlib.h>

#include "media/sound.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    rp_sound sound;
    rp_error error;
    if (rp_sound_decode(data, size, &sound, &error) != RP_OK) {
        if (sound.samples) abort();
        return 0;
    }
    if (!rp_is_sound(data, size) || sound.n_samples < 1) abort();
    if (sound.n_samples > RP_MAX_SOUND_SECONDS * RP_SAMPLE_RATE) abort();
    for (int32_t i = 0; i < sound.n_samples; i++) {
        if (!isfinite(sound.samples[i])) abort();
    }
    rp_sound_free(&sound);
    return 0;
}
