#include "media/pieces.h"

#include "base/alloc.h"
#include "base/bounds.h"
#include "media/mel.h"
#include "media/sound.h"

_Static_assert(RP_WINDOW_FRAMES == 2 * RP_SOUND_POSITIONS, "an encoder takes one window");

static rp_tiling tiling_for(const rp_encoder_config *encoder, const rp_media *picture) {
    rp_tiling tiling = encoder->tiling;
    tiling.splits &= !picture->is_coarse;
    return tiling;
}

rp_grid rp_media_grid(const rp_encoder_config *encoder, const rp_media *picture) {
    const rp_tiling tiling = tiling_for(encoder, picture);
    return rp_tiles_grid(&tiling, picture->facts.width, picture->facts.height);
}

int32_t rp_media_count_pieces(const rp_encoder_config *encoder, const rp_media *media) {
    if (media->facts.kind == RP_MEDIA_SOUND) {
        return rp_larger(media->facts.n_samples - RP_LEAST_HEARD_SAMPLES, 0) / RP_WINDOW_SAMPLES +
               1;
    }
    const rp_grid grid = rp_media_grid(encoder, media);
    return grid.rows * grid.columns + 1;
}

static int32_t piece_samples(const rp_media *recording, int32_t piece) {
    return rp_smaller(recording->facts.n_samples - piece * RP_WINDOW_SAMPLES, RP_WINDOW_SAMPLES);
}

int32_t rp_media_piece_frames(const rp_media *recording, int32_t piece) {
    return (piece_samples(recording, piece) + RP_FRAME_SAMPLES - 1) / RP_FRAME_SAMPLES;
}

/* The second convolution halves the frames, rounding up, and pooling halves them again. */
int32_t rp_media_piece_tokens(const rp_encoder_config *encoder, const rp_media *media,
                              int32_t piece) {
    if (media->facts.kind == RP_MEDIA_IMAGE) return encoder->tile_tokens;
    return (rp_media_piece_frames(media, piece) + 1) / 4;
}

rp_status rp_media_identify(const rp_encoder_config *encoder, const rp_media *media, rp_digest *out,
                            rp_error *err) {
    const bool is_image = media->facts.kind == RP_MEDIA_IMAGE;
    rp_hash hash;
    rp_hash_begin(&hash);
    rp_hash_bytes(&hash, &media->facts.content, sizeof media->facts.content);
    rp_hash_number(&hash, is_image && tiling_for(encoder, media).splits);
    return rp_hash_end(&hash, out, err);
}

static rp_status load_picture(const rp_encoder_config *encoder, const rp_media *media,
                              rp_pieces *out, rp_error *err) {
    const rp_tiling tiling = tiling_for(encoder, media);
    rp_image image;
    RP_TRY(rp_image_decode(media->bytes, media->size, &image, err));
    out->piece_size = (size_t)tiling.tile_size * (size_t)tiling.tile_size * 3;
    const rp_status status = rp_tiles_cut(&tiling, &image, &out->data, err);
    rp_image_free(&image);
    return status;
}

static rp_status load_recording(const rp_encoder_config *encoder, const rp_media *media,
                                rp_pieces *out, rp_error *err) {
    const int32_t count = rp_media_count_pieces(encoder, media);
    rp_sound sound;
    RP_TRY(rp_sound_decode(media->bytes, media->size, &sound, err));
    out->piece_size = (size_t)RP_WINDOW_FRAMES * (size_t)encoder->n_mels * sizeof(float);
    out->data = rp_realloc(NULL, (size_t)count, out->piece_size);
    rp_status status = out->data ? RP_OK : rp_no_memory(err);
    for (int32_t i = 0; i < count && status == RP_OK; i++) {
        status = rp_mel_window(sound.samples + i * RP_WINDOW_SAMPLES, piece_samples(media, i),
                               encoder->n_mels, (float *)(out->data + i * out->piece_size), err);
    }
    rp_sound_free(&sound);
    return status;
}

rp_status rp_media_load(const rp_encoder_config *encoder, const rp_media *media, rp_pieces *out,
                        rp_error *err) {
    *out = (rp_pieces){0};
    return (media->facts.kind == RP_MEDIA_IMAGE ? load_picture : load_recording)(encoder, media,
                                                                                 out, err);
}
