/* engine/job.h: the engine's copy of a request, and the queue through which its events go back. */
#ifndef RP_ENGINE_JOB_H
#define RP_ENGINE_JOB_H

#include "engine/engine.h"
#include "engine/media.h"
#include "engine/monitor.h"

enum { RP_FULL_QUEUE = 512 }; /* unread events that pause a job; one step may add more */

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

/* A job's traffic with the tiers (engine/tiering.h), which concerns its first choice alone. */
typedef struct {
    rp_chain *chain; /* or NULL */
    uint64_t *loans; /* of the pages that are being filled, else NULL */
    int32_t n_loans, n_fetches;
    int32_t n_taken; /* the pages of those loans, with their window pages */
    /* While a checkpoint is read too: its chain, and the pages of tokens that come before it. */
    rp_chain *checkpoint;
    int32_t checkpoint_pages;
    int32_t n_written; /* pages that it has handed to the tiers */
    int32_t n_blocks;  /* those of which it has handed them the window pages, or never will */
} rp_job_tiering;

struct rp_job {
    rp_monitor *monitor;
    rp_request request;  /* its arrays are the job's own, and max_tokens is resolved */
    rp_grammar *grammar; /* the hold on the request's */
    rp_job_media media;
    double submitted_at;
    uint64_t key_number, call; /* for sharing seats; jobs submitted together are one call */
    int pipe[2];

    /* The engine thread's. */
    rp_job *next;
    struct rp_sequence *sequences; /* one for each choice */
    int32_t n_live;                /* sequences that have not ended */
    bool paused;                   /* too many of its events lie unread */
    bool cancelled;
    bool feeds_cache;       /* false with reuse off, and after a flush */
    bool prompt_done;       /* by the first choice; the others start from its pages */
    int32_t next_logprob;   /* the next prompt token that is owed logprobs, else n_prompt */
    rp_status media_status; /* not RP_OK once encoding has failed */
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

void rp_job_destroy(rp_job *job);

/* Adds to the job's fresh events, with a copy of the text. False if memory runs out. */
bool rp_job_emit(rp_job *job, const rp_event *event);

/* Hands the reader the fresh events and the current report. The caller holds the lock. */
void rp_job_publish(rp_job *job);

/* The index of the first token whose logits are needed, in a sequence of `n_tokens`; n_tokens if
 * none are. The cache has no logits, so a hit may reach no further. */
static inline int32_t rp_job_first_output(const rp_job *job, int32_t n_tokens) {
    if (job->next_logprob < job->request.n_prompt) return job->next_logprob - 1;
    return n_tokens - (job->request.max_tokens > 0);
}

#endif
