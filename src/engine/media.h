/* engine/media.h: pictures and sound in a prompt.
 *
 * In a job's prompt each token of a piece is a number below zero that comes from the piece's name,
 * a hash of the content. So the cache tells media apart as it does any tokens, and a hit needs no
 * encoder. Where such a token must be computed, its row is taken from a store of the encoder's
 * outputs. A choice that lacks the next piece stands still while the encoder makes it. */
#ifndef RP_ENGINE_MEDIA_H
#define RP_ENGINE_MEDIA_H

#include <pthread.h>

#include "cache/plan.h"
#include "cache/store.h"
#include "engine/engine.h"

struct rp_choice;

typedef struct {
    rp_media_span span; /* it holds the item */
    rp_digest name;
} rp_named_piece;

typedef struct {
    rp_named_piece *pieces;
    int32_t n_pieces;
    rp_token_range *items; /* from each one's first token to its last */
    int32_t n_items;
    rp_tenant own_tenant; /* for its outputs, while it keeps out of the cache */
} rp_job_media;

/* media.c */

/* Checks the request's media, holds them, and writes their tokens into the job's prompt. */
rp_status rp_job_take_media(rp_job *job, rp_error *err);
void rp_job_free_media(rp_job *job);

/* The rest is for the engine thread. */

/* How much to take of a hit: one that ends within a piece must have shown all of its name. */
int32_t rp_media_trusted(const rp_job *job, int32_t length);

/* A page that ends within a name is tagged with the rest of it. This does so for the choice's pages
 * up to `length` that it has yet to enter. False if the cache has another item's there. */
bool rp_media_tag_pages(rp_engine *engine, const struct rp_choice *choice, int32_t length);

/* Under whom the job's outputs are stored. */
const rp_tenant *rp_media_tenant(const rp_job *job);

/* Marks all of its outputs as just used, also those behind a hit: a pruned chat needs them again.
 */
void rp_media_touch(rp_engine *engine, const rp_job *job);

/* The first piece with tokens in [begin, begin + count) that has not been encoded, or NULL. */
const rp_named_piece *rp_media_missing(rp_engine *engine, const rp_job *job, int32_t begin,
                                       int32_t count);

/* How many of those tokens can be computed now. */
int32_t rp_media_ready(rp_engine *engine, const rp_job *job, int32_t begin, int32_t count);

/* Gives the step's items their rows. */
void rp_media_embed(rp_engine *engine, int32_t n_items);

/* share.c: how the cache's bound is divided. */

typedef struct {
    uint64_t kv, outputs, notes;
    uint64_t least_cache; /* a bound that would do */
} rp_media_share;

rp_media_share rp_media_share_of(const rp_engine *engine);

/* encode.c */

/* An item as the encoder takes it. */
typedef struct {
    const rp_job *job; /* NULL if the place is free, or nobody wants the item any more */
    rp_media *media;   /* held */
    rp_pieces pieces;
    rp_status status;
} rp_input;

typedef enum { RP_LOADER_IDLE, RP_LOADER_ASKED, RP_LOADER_DONE, RP_LOADER_ENDING } rp_loader_state;

enum { RP_INPUTS = 3 };

typedef struct {
    rp_store *outputs;
    float *rows; /* of a step */
    rp_input inputs[RP_INPUTS];
    uint32_t n_inputs; /* ever loaded */
    rp_job *job;       /* whose piece the encoder is working on, or NULL */
    const rp_named_piece *piece;

    /* A thread that decodes and resizes, which would hold the streams up. While it has been asked,
     * all of `loading` but the job is its own. */
    pthread_t loader;
    bool has_loader;
    rp_input loading;
    pthread_cond_t asked;
    rp_loader_state state; /* shared */
} rp_encoding;

rp_status rp_encoding_start(rp_engine *engine, uint64_t output_bytes, rp_error *err);

/* Once the engine thread has ended, or never began. */
void rp_encoding_stop(rp_engine *engine);

/* Encodes for about as long as the last step took, and at least one stage. False if it had nothing
 * to do; the loader wakes the engine. */
bool rp_encoding_work(rp_engine *engine);

/* The job has ended. */
void rp_encoding_forget(rp_engine *engine, const rp_job *job);

#endif
