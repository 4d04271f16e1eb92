/* engine/media.h: pictures and sound in a prompt.
 *
 * A *piece* is a tile of a picture or a window of a recording. In a job's prompt each of its tokens
 * is a number below zero that comes from the piece's name, a hash of the content. So the cache
 * tells media apart as it does any tokens, and a hit needs no encoder. */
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
    rp_tenant own_tenant; /* for the encoder's outputs, while the job keeps out of the cache */
} rp_job_media;

/* Checks the request's media, holds them, and writes their tokens into its prompt, which must be
 * the job's own copy. `own` starts as {0}, and must be freed on failure too. */
rp_status rp_job_media_init(rp_job_media *own, const rp_encoder_config *encoder,
                            rp_request *request, rp_error *err);
void rp_job_media_free(rp_job_media *own);

/* The index of the first piece that ends after token `at`, or n_pieces. */
int32_t rp_media_first_piece(const rp_job_media *media, int32_t at);

/* How much to take of a hit: one that ends within a piece must have shown all of its name. */
int32_t rp_media_trusted(const rp_job_media *media, int32_t length);

/* Whether the first `length` tokens end within a name. If so, *tag is more of that name. */
bool rp_media_tag(const rp_job_media *media, int32_t length, uint64_t *tag);

#endif
