/* engine/encoding.h: runs the media encoders between steps, a piece at a time, and stores their
 * outputs. A sequence that lacks its next piece computes nothing until that is there. As with
 * prefills, the one nearest to its answer goes first, and the oldest gets a quarter.
 *
 * It is {0} for a model without an encoder. Engine thread only, but for starting and stopping. */
#ifndef RP_ENGINE_ENCODING_H
#define RP_ENGINE_ENCODING_H

#include "cache/store.h"
#include "engine/running.h"
#include "model/model.h"

/* A picture or a recording, as the encoder takes it. */
typedef struct {
    const rp_job *job; /* NULL if the place is free, or nobody wants the item any more */
    rp_media *media;   /* held */
    rp_pieces pieces;
    rp_status status;
} rp_encoder_input;

typedef enum { RP_LOADER_IDLE, RP_LOADER_ASKED, RP_LOADER_DONE, RP_LOADER_ENDING } rp_loader_state;

enum { RP_INPUTS = 3 };

typedef struct {
    rp_model *model;
    rp_monitor *monitor;
    rp_store *outputs;
    uint64_t output_bytes; /* the most that it holds */
    float *rows;           /* of a step */
    rp_encoder_input inputs[RP_INPUTS];
    uint32_t n_inputs;  /* ever loaded */
    uint64_t n_encoded; /* pieces */
    rp_job *job;        /* whose piece the encoder is working on, or NULL */
    const rp_named_piece *piece;
    rp_encoder_input *input; /* that the piece lies in */

    /* A thread that decodes and resizes, which would hold the streams up. While it has been asked,
     * all of `loading` but the job is its own. It wakes the engine when it is done. */
    pthread_t loader;
    bool has_loader;
    rp_encoder_input loading;
    pthread_cond_t asked;
    rp_loader_state state; /* shared */
} rp_encoding;

rp_status rp_encoding_start(rp_encoding *e, rp_model *model, rp_monitor *monitor,
                            uint64_t output_bytes, rp_error *err);

/* Call it once the engine thread has ended, or if that never began. */
void rp_encoding_stop(rp_encoding *e);

/* Encodes for about that many seconds, and at least one stage. False if it had nothing to do. On a
 * failure it sets the job's media_status, and the caller must abort that job. */
bool rp_encoding_work(rp_encoding *e, const rp_running *running, double seconds);

/* Drops what it has only for the sake of a job that has ended. */
void rp_encoding_forget(rp_encoding *e, const rp_job *job);

/* Marks the job's outputs as just used, also those behind a hit: a pruned chat needs them again. */
void rp_encoding_touch(rp_encoding *e, const rp_job *job);

/* The first piece with tokens in [begin, begin + count) that has not been encoded, or NULL. */
const rp_named_piece *rp_encoding_missing(rp_encoding *e, const rp_job *job, int32_t begin,
                                          int32_t count);

/* Gives a step's items the rows of their media tokens, which must all have been encoded. */
void rp_encoding_embed(rp_encoding *e, rp_sequence *const *batch, rp_batch_item *items, int32_t n);

#endif
