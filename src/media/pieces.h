/* media/pieces.h: a picture or recording as the pieces that a model's encoder takes one at a time:
 * tiles, whole pictures, or windows of sound. Each piece becomes a run of tokens. How an item is
 * cut is up to the encoder's family. Any thread may call. */
#ifndef RP_MEDIA_PIECES_H
#define RP_MEDIA_PIECES_H

#include "base/buffer.h"
#include "media/media.h"

/* A shorter recording gives an encoder too few tokens. */
enum { RP_LEAST_HEARD_SAMPLES = 1600 };

/* Where a piece's tokens stand in a prompt. An item's pieces come in order, and all of them. */
typedef struct {
    rp_media *media;
    int32_t piece;
    int32_t begin, count;
} rp_media_span;

typedef struct {
    int32_t n_tokens; /* from 1 to the encoder's most_tokens */
    int32_t columns;  /* of a picture's tokens, which come row by row */
    int32_t n_frames; /* of sound, without padding */
    int32_t variant;  /* tells apart the inputs that one piece of one item may have */
} rp_piece_shape;

/* The encoder's input for each piece: [height][width][3] bytes, or frames of floats. */
typedef struct {
    uint8_t *data; /* the caller frees it, after a failure too */
    size_t piece_size;
} rp_pieces;

enum { RP_MOST_MARKS = 4 };

typedef struct rp_piece_rules {
    const char *tag;       /* what the chat template writes for an item */
    const char *around[2]; /* NULL, or what the template writes before and after the tag */
    /* The placeholder; and another token to use in a GGUF whose vocabulary lacks it, or NULL. */
    const char *placeholders[2];
    const char *marks[RP_MOST_MARKS]; /* how the markup's other tokens start */

    /* These three see only an item's facts and detail. There is at least one piece. */
    int32_t (*count)(const rp_encoder_config *encoder, const rp_media *media);
    rp_piece_shape (*measure)(const rp_encoder_config *encoder, const rp_media *media,
                              int32_t piece);
    /* The text that takes the place of the tag. It has the placeholder once for each piece. */
    void (*write_markup)(const rp_encoder_config *encoder, const rp_media *media, rp_buffer *out);

    /* Decodes the file again, which may take a second. *out starts as {0}. */
    rp_status (*load)(const rp_encoder_config *encoder, const rp_media *media, rp_pieces *out,
                      rp_error *err);
} rp_piece_rules;

/* A model's encoders, by the kind of media. */
typedef struct {
    rp_encoder_config of[RP_MEDIA_KINDS];
    /* NULL, or why a model that could have an encoder has none. It is a static clause. */
    const char *why_absent[RP_MEDIA_KINDS];
} rp_encoders;

static inline bool rp_encoders_take(const rp_encoders *encoders, rp_media_kind kind) {
    return encoders->of[kind].rules != NULL;
}

/* In all of these, the model must take the item's kind. */
int32_t rp_media_count_pieces(const rp_encoders *encoders, const rp_media *media);
rp_piece_shape rp_media_measure(const rp_encoders *encoders, const rp_media *media, int32_t piece);
int64_t rp_media_count_tokens(const rp_encoders *encoders, const rp_media *media);

/* Stands for all that decides a piece's rows, as far as the model's fingerprint does not. */
rp_status rp_media_name_piece(const rp_encoders *encoders, const rp_media *media, int32_t piece,
                              rp_digest *out, rp_error *err);

rp_status rp_media_load(const rp_encoders *encoders, const rp_media *media, rp_pieces *out,
                        rp_error *err);

#endif
