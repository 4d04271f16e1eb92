/* driver_sound FILE [MELS [gemma]]: prints a recording's samples, or the mel frames of its first
 * window, as float32. Before that, each allocation fails in turn if FAIL_ALLOCATIONS is set. */
#include <stdio.h>
#include <stdlib.h>

#include "base/alloc.h"
#include "base/bounds.h"
#include "base/file.h"
#include "media/mel.h"
#include "media/sound.h"

static rp_status print(const rp_map *file, int32_t n_mels, bool is_gemma, rp_error *err) {
    static float frames[RP_WINDOW_FRAMES * 128];
    rp_sound sound;
    RP_TRY(rp_sound_decode((const uint8_t *)file->data, file->size, &sound, err));
    rp_status status = RP_OK;
    if (n_mels) {
        const int32_t count = rp_smaller(sound.n_samples, RP_WINDOW_SAMPLES);
        const int32_t n_frames = is_gemma ? rp_mel_gemma_frames(count) : RP_WINDOW_FRAMES;
        status =
            (is_gemma ? rp_mel_gemma : rp_mel_window)(sound.samples, count, n_mels, frames, err);
        if (status == RP_OK) fwrite(frames, sizeof(float) * n_mels, n_frames, stdout);
    } else {
        fwrite(sound.samples, sizeof(float), (size_t)sound.n_samples, stdout);
    }
    rp_sound_free(&sound);
    return status;
}

int main(int argc, char **argv) {
    rp_map file;
    rp_error err;
    if (argc < 2 || rp_map_open(argv[1], &file, &err) != RP_OK) return 2;
    const int32_t n_mels = argc > 2 ? (int32_t)strtol(argv[2], NULL, 10) : 0;
    int64_t successes = getenv("FAIL_ALLOCATIONS") ? 0 : -1;
    rp_status status;
    do {
        rp_alloc_fail_after(successes++);
        status = print(&file, n_mels, argc > 3, &err);
    } while (status == RP_NO_MEMORY && successes > 0);
    if (status != RP_OK)
        fprintf(stderr, "%s\n", err.message);
    else if (successes > 0)
        fprintf(stderr, "%d failed\n", (int)successes - 1);
    rp_map_close(&file);
    return status != RP_OK;
}
