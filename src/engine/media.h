/* engine/media.h: pictures and sound in a prompt.
 *
 * A *piece* is a picture, a tile of one, or a window of a recording. In a job's prompt each of its
 * tokens is a number below zero that comes from the piece's name, a hash of the content. So the
 * cache tells media apart as it does any tokens, and a hit needs no encoder. */
#ifndef RP_ENGINE_MEDIA_H
#define RP_ENGINE_MEDIA_H

#include "cache/plan.h"
#include "engine/request.h"

typedef struct {
    rp_media_span span; /* it holds the item */
    rp_digest name;
} rp_named_piece;

typedef struct {
    rp_named_piece *pieces;
    rp_token_range *ranges; /* each piece's tokens */
    int32_t n_pieces;
    rp_token_range *items; /* from each one's first token to its last */
    int32_t n_items;
    rp_picture *pictures; /* the pieces that are, for each step */
    int32_t n_pictures;
    bool keeps_pictures_whole; /* since the tokens of each see each other */
    rp_tenant own_tenant;      /* for the encoder's outputs, while the job keeps out of the cache */
} rp_job_media;

/* Checks the request's media, holds them, and writes their tokens into its prompt, which must be
 * the job's own copy. `own` starts as {0}, and must be freed on failure too. */
rp_status rp_job_media_init(rp_job_media *own, const rp_encoders *encoders, rp_request *request,
                            rp_error *err);
void rp_job_media_free(rp_job_media *own);

/* The index of the first piece that ends after token `at`, or n_pieces. */
int32_t rp_media_first_piece(const rp_job_media *media, int32_t at);

/* How many tokens from `begin` on a step computes in the place of `count`, so that it does not stop
 * inside a picture that is kept whole. It goes on to the picture's end if *n_spare has the rows for
 * that, and takes them from there. Otherwise it stops before the picture.
 *
 * A hit may end inside a picture all the same. Its tokens were computed along with the rest of the
 * picture that they name, so going on from them gives the same bits. */
int32_t rp_media_round_chunk(const rp_job_media *media, int32_t begin, int32_t count,
                             int32_t *n_spare);

/* How much to take of a hit: one that ends within a piece must have shown all of its name. */
int32_t rp_media_trusted(const rp_job_media *media, int32_t length);

/* Whether the first `length` tokens end within a name. If so, *tag is more of that name. */
bool rp_media_tag(const rp_job_media *media, int32_t length, uint64_t *tag);

#endif
