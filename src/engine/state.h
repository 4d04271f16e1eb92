/* engine/state.h: the engine's parts, for the files that work on several of them.
 *
 * Calls go only down this list, and scripts/check_cycles.py refuses a circle:
 *
 *   engine.c, submit.c, control.c, notes.c    what other threads call
 *   loop.c                                    the engine thread
 *   admit.c, step.c                           who runs; and one forward pass
 *   generate.c, lifecycle.c                   logits into events; starting and stopping sequences
 *   checkpointing.c                           recurrent state and windows, from and to the cache
 *   reuse.c, tiering.c                        KV from and to the cache and the tiers
 *   the rest                                  types that do not know the engine
 */
#ifndef RP_ENGINE_STATE_H
#define RP_ENGINE_STATE_H

#include "engine/drafting.h"
#include "engine/encoding.h"
#include "engine/picks.h"

#define RP_SHUTTING_DOWN "the server is shutting down"
#define RP_CANNOT_EVICT                                                                            \
    "token eviction cannot work on a model with recurrent layers; set no KV budget"

/* A function to run on the engine thread between steps, for a caller who waits. */
typedef struct rp_engine_task {
    struct rp_engine_task *next;
    void (*run)(rp_engine *engine, void *context);
    void *context;
    bool done;
} rp_engine_task;

struct rp_engine {
    rp_model *model;
    const struct rp_tokenizer *tokenizer;
    rp_engine_options options; /* with the defaults filled in */
    rp_engine_info info;
    rp_token_index *token_index;
    rp_token_budget budget;
    rp_tiers *tiers; /* or NULL */
    pthread_t thread;

    /* The engine thread's. */
    rp_pages pages;
    rp_cache *cache;
    rp_picker picker;
    rp_buffer text; /* scratch for a token's text */
    rp_job *jobs;   /* oldest first; linked and unlinked under the lock, for others to count */
    rp_running running;
    rp_sequence **batch; /* a step's sequences; the next four arrays are parallel to it */
    rp_batch_item *items;
    rp_demand *demands;
    rp_draft_demand *drafts;
    int32_t *n_accepted;        /* of its drafts */
    rp_state_save *saves;       /* a step's, of all items; there is room for one after each row */
    rp_state_checkpoint *saved; /* what each of those becomes */
    uint64_t last_age;
    uint64_t epoch; /* rises when a sequence that was refused pages may fare better; never 0 */
    rp_engine_stats counts;
    double step_seconds; /* that the last step took, or 0 if there was none */
    rp_encoding encoding;
    rp_drafting drafting;

    /* Shared, under the monitor's lock. */
    rp_monitor monitor;
    bool stopping, stopped;
    rp_job *inbox; /* newest first */
    rp_engine_task *tasks;
    rp_store *notes; /* or NULL, if it takes no media */
    uint64_t n_waiting, n_refused, n_calls, n_transcripts;
    rp_engine_stats published;
};

#endif
