/* media/windows.h: a recording as pieces of 30 s, for the encoders that take mel frames. Its last
 * 0.1 s is left out if that would be a piece of its own. */
#ifndef RP_MEDIA_WINDOWS_H
#define RP_MEDIA_WINDOWS_H

#include "media/mel.h"
#include "media/pieces.h"

int32_t rp_windows_count(const rp_encoder_config *encoder, const rp_media *recording);
int32_t rp_window_samples(const rp_media *recording, int32_t piece);

/* One of the functions in media/mel.h. */
typedef rp_status rp_mel_function(const float *samples, int32_t n_samples, int32_t n_mels,
                                  float *out, rp_error *err);

/* As the `load` of rp_piece_rules. Each piece has room for RP_WINDOW_FRAMES frames. */
rp_status rp_windows_load(const rp_encoder_config *encoder, const rp_media *recording,
                          rp_mel_function *find_frames, rp_pieces *out, rp_error *err);

#endif
