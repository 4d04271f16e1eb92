/* engine/engine.h: runs requests over a model and its cache, on a thread of its own.
 * Any thread may call. A job has one reader at a time. */
#ifndef RP_ENGINE_ENGINE_H
#define RP_ENGINE_ENGINE_H

#include "base/buffer.h"
#include "base/json_write.h"
#include "engine/request.h"
#include "tier/tiers.h"

struct rp_draft_model;
struct rp_model;
struct rp_tokenizer;
typedef struct rp_engine rp_engine;
typedef struct rp_job rp_job;

/* A full queue still takes requests from a key that then has no more than RP_KEY_WAITING in it. */
enum { RP_MAX_WAITING = 256, RP_KEY_WAITING = 16 };

typedef struct {
    uint64_t cache_bytes;              /* a hard bound on all KV, states and cached media */
    int32_t context_size;              /* 0: the model's. Lowered to what the cache can hold */
    int32_t max_sequences;             /* in one step; 0: the default. Lowered for large states */
    rp_reuse reuse;                    /* the default for requests */
    int32_t least_run;                 /* likewise; 0: RP_DEFAULT_LEAST_RUN */
    int32_t draft_tokens, draft_ngram; /* likewise; see rp_request */
    int32_t kv_budget;                 /* likewise; 0: no token eviction */
    bool transcribes;        /* a speech model runs beside it, whose transcripts need room */
    int32_t extra_end_token; /* ends a reply, like those in the model's configuration; or -1 */
    struct rp_draft_model *draft_model; /* with its seats, or NULL; it must outlive the engine */
    const rp_storage *near_storage, *far_storage; /* tiers below RAM, or NULL; only for the start */
} rp_engine_options;

/* The pages that a cache needs besides those of a context's tokens: one to copy the last page into,
 * and for recurrent layers a sequence's own state and the checkpoint that it resumes at. */
int32_t rp_engine_spare_pages(const struct rp_model *model);

/* The smallest `cache_bytes` with which it starts. */
uint64_t rp_engine_least_cache(const struct rp_model *model, const rp_engine_options *options);

/* The model and the tokenizer must outlive the engine, which is the model's only user. */
rp_status rp_engine_start(struct rp_model *model, const struct rp_tokenizer *tokenizer,
                          const rp_engine_options *options, rp_engine **out, rp_error *err);

/* Ends every job with an RP_CANCELLED event and refuses new ones. Returns within a step. */
void rp_engine_shutdown(rp_engine *engine);

/* Shuts down first, and gives the tiers a few seconds to write what is pending. Every job must have
 * been freed. */
void rp_engine_free(rp_engine **engine);

typedef struct {
    int32_t context_size, vocabulary_size;
    char fingerprint[RP_DIGEST_HEX_SIZE];
    rp_encoders encoders;
    bool is_recurrent;    /* some layers are, so it can neither shift nor evict tokens */
    bool has_checkpoints; /* for those or for windows, so a request's `forks` matter */
} rp_engine_info;

const rp_engine_info *rp_engine_describe(const rp_engine *engine);

/* NULL, or why every job fails from now on: the model's device has. */
const char *rp_engine_fault(const rp_engine *engine);

/* One choice, no limit, no logprobs, seed 0, and the model's sampling defaults. */
rp_request rp_engine_default_request(const rp_engine *engine);

/* Queues all of the requests or none, so that they can share their common prefixes. Fails with
 * RP_INVALID, RP_TOO_LONG (in the wording that clients look for), RP_BUSY when the queue is full,
 * or RP_CANCELLED after a shutdown. They have one key. The caller frees each of jobs[0, count). */
rp_status rp_engine_submit(rp_engine *engine, const rp_request *requests, size_t count,
                           rp_job **jobs, rp_error *err);

/* Returns RP_TOO_LONG, in the wording that clients look for. `n_tokens` is the prompt's length, or
 * with `is_least` a lower bound on it. */
rp_status rp_refuse_long_prompt(int32_t context_size, size_t n_tokens, bool is_least,
                                rp_error *err);

/* Returns RP_UNSUPPORTED, for a request that asks a recurrent model for shifted reuse. */
rp_status rp_refuse_shift(rp_error *err);

/* About the most memory that the engine takes for a request outside the KV cache, while its replies
 * are short. Each further token of a reply adds RP_ENGINE_BYTES_PER_TOKEN. Media and the grammar,
 * which the engine shares with the caller, are not included. */
enum { RP_ENGINE_BYTES_PER_TOKEN = 16 };
size_t rp_engine_request_bytes(const rp_engine *engine, const rp_request *request);

/* Before slow work on a request: fails as submitting it now would for a full queue or a shutdown,
 * and then counts it as refused. It reserves nothing. */
rp_status rp_engine_check_room(rp_engine *engine, const rp_digest *key, rp_error *err);

/* Takes the next event if there is one; never waits. A job whose events are not taken pauses. */
bool rp_job_next(rp_job *job, rp_event *event);

/* True once its last event has been taken. */
bool rp_job_done(rp_job *job);

/* For poll: after rp_job_next has returned false, this becomes readable when there is an event or
 * the progress has changed. Never read or close it. */
int rp_job_fd(const rp_job *job);

typedef struct {
    bool started;          /* false while it waits in the queue */
    rp_cache_report cache; /* once it has started */
    int32_t done, total;   /* prompt tokens that it has; and in all */
} rp_progress;

rp_progress rp_job_progress(rp_job *job);

/* Cancels it if it still runs. Work stops within a step, and what was computed stays cached. */
void rp_job_free(rp_job **job);

/* For work that needs the model's threads, such as a speech model's. Between two steps the engine's
 * thread calls `work`, and again while that returns true, for about as long as a step takes. So
 * `work` should do little at a time. Waits for that; fails only after a shutdown. */
rp_status rp_engine_run_slice(rp_engine *engine, bool (*work)(void *context), void *context,
                              rp_error *err);

/* Notes: a little that a tenant has learnt about media, such as a file's size in pixels or a
 * transcript. They lie within the cache's bound, the least recently used go first, and a flush
 * drops them. No call waits for a step. Recalling appends to `out`. A note is kept only if it was
 * expected since the last flush, so work that began before one leaves nothing behind. */
void rp_engine_expect_note(rp_engine *engine, const rp_tenant *tenant, const rp_digest *name);
bool rp_engine_recall(rp_engine *engine, const rp_tenant *tenant, const rp_digest *name,
                      rp_buffer *out);
void rp_engine_note(rp_engine *engine, const rp_tenant *tenant, const rp_digest *name,
                    const void *bytes, size_t size);

/* For the statistics. */
void rp_engine_count_transcript(rp_engine *engine);

enum { RP_LATENCY_BUCKETS = 14 };
extern const double rp_latency_bounds[RP_LATENCY_BUCKETS]; /* upper bounds, in seconds */

typedef struct {
    /* Since the start. */
    uint64_t prefix_tokens, shifted_tokens, computed_tokens; /* of prompts */
    uint64_t recomputed_tokens; /* again, after a preemption or for a further choice */
    uint64_t
        gap_tokens; /* of prompts: cached, but computed since they follow the last checkpoint */
    uint64_t saved_checkpoints;
    uint64_t generated_tokens;
    uint64_t drafted_tokens, accepted_tokens, evicted_tokens;
    uint64_t finished, cancelled, failed, refused; /* requests; refused means a full queue */
    uint64_t encoded_pieces, transcripts;          /* tiles and windows; recordings */
    uint64_t steps, preemptions, evicted_pages;
    uint64_t first_tokens, first_token_buckets[RP_LATENCY_BUCKETS]; /* each is cumulative */
    double first_token_seconds;                                     /* their sum */
    /* Now. */
    uint64_t waiting, running;                               /* requests */
    uint64_t kv_bytes_used, kv_bytes_active, kv_bytes_limit; /* active: held by running requests */
    uint64_t state_bytes_used;  /* the part of kv_bytes_used that is recurrent state */
    uint64_t window_bytes_used; /* likewise, window pages */
    uint64_t media_bytes_used, media_bytes_limit; /* encoders' outputs, and notes */
} rp_engine_stats;

rp_engine_stats rp_engine_read_stats(rp_engine *engine);

/* As rp_tiers_read_stats; `key` may be NULL. */
int rp_engine_read_tiers(rp_engine *engine, const rp_digest *key, rp_tier_stats out[RP_MAX_TIERS]);

/* Both act on all the tenants with this key, whatever their salt, and wait for the step to end. */

/* Forgets what is cached. Running requests go on, but add nothing more. Gives the tokens dropped
 * from RAM. RP_IO if a tier could not be told; the rest is done even so. */
rp_status rp_engine_flush(rp_engine *engine, const rp_digest *key, int64_t *n_tokens,
                          rp_error *err);

/* Writes the members "tokens", "pages", "bytes", "donors" and "nodes" into the open object, and for
 * a recurrent model "checkpoints" and "checkpoint_bytes". Where windows have pages of their own, it
 * writes "checkpoints" and "window_bytes", which are a part of "bytes".
 * "donors" counts the sequences that are kept for shifted reuse; the rest is the exact tree.
 * "nodes" is a flat array of runs without a branch, parents first: {"id", "parent" (or null),
 * "start", "tokens", "active"}. It holds no token ids. */
rp_status rp_engine_write_cache(rp_engine *engine, const rp_digest *key, rp_writer *writer,
                                rp_error *err);

#endif
