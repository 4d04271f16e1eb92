/* engine/state.h: what the files of the engine share.
 *
 * The engine thread owns the pages, the cache and every choice. Other threads meet it only in the
 * fields that are marked as shared, under the engine's one lock. It holds that lock only briefly:
 * to collect new jobs and cancellations, and to publish the step's events with its statistics. */
#ifndef RP_ENGINE_STATE_H
#define RP_ENGINE_STATE_H

#include <pthread.h>
#include <string.h>

#include "cache/donors.h"
#include "cache/eviction.h"
#include "decode/grammar/matcher.h"
#include "decode/sampler.h"
#include "engine/budget.h"
#include "engine/engine.h"
#include "engine/media.h"
#include "engine/tiering.h"
#include "model/model.h"

typedef enum { RP_CHOICE_WAITING, RP_CHOICE_RUNNING, RP_CHOICE_ENDED } rp_choice_state;

/* One reply of a job. While it waits it holds no pages; preemption sends it back to waiting. */
typedef struct rp_choice {
    rp_job *job;
    int32_t index;
    rp_choice_state state;
    uint64_t age; /* lower is older; never 0 */

    /* These are made when it first comes up for admission. */
    rp_tokens tokens; /* the prompt and the reply so far */
    rp_eviction eviction;
    rp_sampler *sampler;
    rp_matcher *matcher; /* if there is a grammar */
    rp_reply_text *text;

    /* While it runs. */
    rp_seq seq;   /* token i is at position i, unless it has been evicted */
    rp_plan plan; /* of shifted reuse; it holds the pages of the pieces from next_piece on */
    int32_t next_piece;
    int32_t attached,
        inserted;      /* tokens that it took from the tree; and that it has in the cache */
    int32_t seats[2];  /* held by its key, and by its call */
    int32_t lent_rank; /* from a choice that waits for it */
    bool overtook;     /* it passed an older choice that lacked pages */
    rp_drafter drafter;

    /* While it is in a step. */
    int32_t step_begin; /* the index of the first token that is computed */
    rp_draft draft;

    /* While it waits: for the choice of this age to have so many tokens in the cache; or for this
     * many pages, which it was refused in this epoch. */
    uint64_t awaited_age, refused_at;
    int32_t awaited_tokens, pages_wanted;

    int32_t furthest; /* the most tokens that it has had */
    rp_lineage lineage;
    rp_tally tally;
    double first_token_at;
} rp_choice;

typedef struct rp_event_node {
    struct rp_event_node *next;
    rp_event event;
    char text[];
} rp_event_node;

typedef struct {
    rp_event_node *first, *last;
    int32_t count;
} rp_event_list;

/* What a job's reader learns besides its events. */
typedef struct {
    rp_progress progress;
    bool ended;
    rp_status status; /* not RP_OK if it ended in an error */
    const char *message;
} rp_job_report;

struct rp_job {
    rp_engine *engine;
    rp_request request;  /* its arrays are the job's own, and max_tokens is resolved */
    rp_grammar *grammar; /* the hold on the request's */
    rp_job_media media;
    double submitted_at;
    uint64_t key_number, call; /* for sharing seats; jobs submitted together are one call */
    int pipe[2];

    /* The engine thread's. */
    rp_job *next;
    rp_choice *choices;
    int32_t n_live;
    bool paused; /* too many of its events lie unread */
    bool cancelled;
    bool feeds_cache;
    bool prompt_done;     /* by the first choice; the others start from its pages */
    int32_t next_logprob; /* the next prompt token that is owed logprobs, else n_prompt */
    double started_at;
    rp_job_tiering tiering;
    rp_event_list fresh; /* not yet published */
    rp_job_report current;

    /* Shared. The job is freed once it has ended and is abandoned. */
    rp_event_list events;
    rp_job_report published;
    bool signalled; /* the pipe holds a byte */
    bool abandoned;

    /* The reader's. */
    rp_event_node *taken;
    bool error_taken;
};

/* A function to run on the engine thread between steps, for a caller who waits. */
typedef struct rp_command {
    struct rp_command *next;
    void (*run)(rp_engine *engine, void *context);
    void *context;
    bool done;
} rp_command;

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
    rp_sampler_space *space;
    rp_buffer piece;     /* scratch for a token's text */
    rp_job *jobs;        /* oldest first; linked and unlinked under the lock, for others to count */
    rp_choice **running; /* oldest first */
    int32_t n_running;
    rp_choice **batch; /* a step's choices, beside its items */
    rp_batch_item *items;
    rp_demand *demands;
    rp_draft_demand *drafts;
    uint64_t last_age;
    uint64_t epoch; /* rises when a choice that was refused pages may fare better; never 0 */
    rp_engine_stats counts;
    double step_seconds; /* that the last step took, or 0 if there was none */
    rp_encoding encoding;

    /* Shared. */
    pthread_mutex_t lock;
    pthread_cond_t news_came, news_taken;
    bool has_news, stopping, stopped;
    rp_job *inbox; /* newest first */
    rp_command *commands;
    rp_store *notes; /* or NULL, if it takes no media */
    uint64_t n_waiting, n_refused, n_calls, n_transcripts;
    rp_engine_stats published;
};

/* job.c */

/* Checks and copies a request. Any thread. */
rp_status rp_job_create(rp_engine *engine, const rp_request *request, rp_job **out, rp_error *err);
void rp_job_destroy(rp_job *job);

/* Adds to the job's fresh events, with a copy of the text. False if memory runs out. */
bool rp_job_emit(rp_job *job, const rp_event *event);

/* Under the lock: hands the reader the fresh events and the current report. */
void rp_job_publish(rp_job *job);
bool rp_job_is_full(const rp_job *job);

/* inbox.c */

/* Under the lock. */
void rp_engine_wake(rp_engine *engine);

/* Has the engine thread call `run`, and waits for that. Fails only after a shutdown. */
rp_status rp_engine_call(rp_engine *engine, void (*run)(rp_engine *, void *), void *context,
                         rp_error *err);

/* loop.c: the engine thread, whose argument is the engine. */
void *rp_engine_loop(void *argument);

/* admit.c */

/* Starts the waiting choices that have room. True if it has left some for the next call. */
bool rp_admit(rp_engine *engine);

/* Adds `change` to the seats of the running choices with the job's key or call, and counts them. */
void rp_admit_count_seat(rp_engine *engine, const rp_job *job, int32_t change, int32_t held[2]);

/* reuse.c */

/* Gives a waiting choice all that it can reuse. RP_BUSY if it should first wait for another choice.
 * On any result, the choice must next be started or released. */
rp_status rp_reuse_attach(rp_engine *engine, rp_choice *choice, bool exact_only,
                          rp_cache_report *report);
bool rp_reuse_still_waits(rp_engine *engine, const rp_choice *choice);
void rp_reuse_release(rp_engine *engine, rp_choice *choice);

/* Appends the plan's pieces that are due. */
void rp_reuse_graft(rp_engine *engine, rp_choice *choice);

/* Tokens to compute before the next piece, the next eviction, or the end. */
int32_t rp_reuse_gap(const rp_choice *choice);

/* Free pages that it may need to compute all of its tokens. */
int32_t rp_reuse_pages_needed(const rp_engine *engine, const rp_choice *choice);

/* Enters its full exact pages in the cache; with `all`, everything that it has. Once it has
 * evicted a token, nothing. */
void rp_reuse_publish(rp_engine *engine, rp_choice *choice, bool all);

/* schedule.c */

void rp_preempt(rp_engine *engine, rp_choice *choice);

/* False if no running choice is paused. */
bool rp_preempt_paused(rp_engine *engine);

/* Claims the next step's slots, preempting where it must, and fills in `batch` and `items`, side by
 * side. Returns their number. */
int32_t rp_schedule_batch(rp_engine *engine);

/* drafts.c */

/* Sets each choice's draft, and adds it to the item. The caller retracts its slots after the pass.
 */
void rp_drafts_add(rp_engine *engine, int32_t n_items);

/* Keeps the slot of the draft for the token at `index`, if that is the token that was just drawn.
 */
bool rp_drafts_accept(rp_engine *engine, rp_choice *choice, int32_t index);

/* choice.c */

rp_status rp_choice_prepare(rp_engine *engine, rp_choice *choice);

/* The index of the first of its tokens whose logits are needed; their count if none are. */
int32_t rp_choice_first_output(const rp_choice *choice);

/* It runs, but computes nothing for now. */
static inline bool rp_choice_stands_still(const rp_choice *choice) {
    return choice->job->paused || choice->job->tiering.loans;
}

/* Takes it out of the running set, if it is there. What it computed stays in the cache. */
void rp_choice_suspend(rp_engine *engine, rp_choice *choice);

/* Evicts tokens, if its budget is used up. What it had computed until then stays in the cache. */
void rp_choice_trim(rp_engine *engine, rp_choice *choice);

/* Its `count` newest tokens have been computed. */
void rp_choice_advance(rp_engine *engine, rp_choice *choice, int32_t count);

/* The logits after the token at `index`: a prompt's logprob, or the reply's next token. */
void rp_choice_take_logits(rp_engine *engine, rp_choice *choice, int32_t index,
                           const float *logits);

/* Ends it if it has all of its tokens and wants no more. */
void rp_choice_settle(rp_engine *engine, rp_choice *choice);

/* Ends all of a job's choices. `message` is static, or NULL for a lack of memory. */
void rp_job_abort(rp_engine *engine, rp_job *job, rp_status status, const char *message);

static inline uint64_t rp_key_number(const rp_digest *key) {
    uint64_t number;
    memcpy(&number, key, sizeof number);
    return number;
}

#endif
