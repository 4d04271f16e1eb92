/* media/pieces.h: a picture or recording as the pieces that a model's encoder takes one at a time:
 * tiles, or windows of 30 s. Each piece becomes a run of tokens. The encoder must have the modality
 * for the item. Any thread may call. */
#ifndef RP_MEDIA_PIECES_H
#define RP_MEDIA_PIECES_H

#include "media/media.h"
#include "media/tiles.h"

/* A shorter recording gives an encoder too few tokens. */
enum { RP_LEAST_HEARD_SAMPLES = 1600 };

/* Where a piece's tokens stand in a prompt. An item's pieces come in order, and all of them. */
typedef struct {
    rp_media *media;
    int32_t piece;
    int32_t begin, count;
} rp_media_span;

rp_grid rp_media_grid(const rp_encoder_config *encoder, const rp_media *picture);

/* At least 1. A recording's last 0.1 s is left out if it would be a piece of its own. */
int32_t rp_media_count_pieces(const rp_encoder_config *encoder, const rp_media *media);
int32_t rp_media_piece_tokens(const rp_encoder_config *encoder, const rp_media *media,
                              int32_t piece);

/* Stands for all that the encoder is given of the item. */
rp_status rp_media_identify(const rp_encoder_config *encoder, const rp_media *media, rp_digest *out,
                            rp_error *err);

/* The encoder's input for each piece: a tile's bytes, or a window's mel frames. */
typedef struct {
    uint8_t *data; /* the caller frees it */
    size_t piece_size;
} rp_pieces;

/* Decodes the file again, which may take a second. */
rp_status rp_media_load(const rp_encoder_config *encoder, const rp_media *media, rp_pieces *out,
                        rp_error *err);

/* The mel frames of a recording's piece that are not padding. */
int32_t rp_media_piece_frames(const rp_media *recording, int32_t piece);

#endif
