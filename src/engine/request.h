/* engine/request.h: what goes into the engine, and the events that come back. */
#ifndef RP_ENGINE_REQUEST_H
#define RP_ENGINE_REQUEST_H

#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"
#include "base/hash.h"
#include "cache/cache.h"
#include "grammar/grammar.h"
#include "media/pieces.h"
#include "sample/prompt_lookup.h"
#include "sample/reply_text.h"
#include "sample/sampling.h"

enum { RP_MAX_CHOICES = 128, RP_DEFAULT_LEAST_RUN = 32 };
enum { RP_DEFAULT_DRAFT_TOKENS = 15, RP_DEFAULT_DRAFT_NGRAM = 3 };

typedef enum {
    RP_REUSE_OFF, /* neither reads the cache nor adds to it */
    RP_REUSE_EXACT,
    RP_REUSE_SHIFT, /* also reuses tokens that have moved, which is approximate */
} rp_reuse;

/* The places at which later requests of a chat tend to leave its prompt. */
typedef enum {
    RP_FORK_SYSTEM, /* after the system prompt and the tools, where another chat does */
    RP_FORK_USER,   /* before the last user message, which may be edited */
    RP_FORK_TURN,   /* before the reasoning of the first reply to that, which templates drop */
    RP_FORK_REPLY,  /* before the reasoning of the reply that is asked for */
    RP_MAX_FORKS,
} rp_fork;

/* Start from rp_engine_default_request. Submitting copies or holds all that it points to. */
typedef struct {
    const int32_t *prompt;
    int32_t n_prompt;
    int32_t max_tokens; /* negative: no limit; 0 only fills the cache; lowered to what fits */
    /* In order. The prompt has the encoder's placeholder at each of their tokens. */
    const rp_media_span *media;
    int32_t n_media;
    /* For each rp_fork, the tokens before it, or 0. They place checkpoints, and change no reply. */
    int32_t forks[RP_MAX_FORKS];
    int32_t n_choices;
    rp_sampling sampling;
    /* NULL, or what the reply must keep to. Where nothing more can follow, it finishes with
     * RP_FINISH_END_TOKEN, though it has no such token. */
    const rp_grammar *grammar;
    const rp_stop *stops;
    size_t n_stops;
    rp_reasoning_marks reasoning; /* stop strings count only after it */
    bool limits_reasoning;        /* the block is closed once the reply has this many tokens: */
    int32_t reasoning_budget;
    bool ignore_end;       /* the model's end tokens do not end the reply */
    bool show_control;     /* control tokens appear in the text */
    bool drops_space;      /* the reply's text loses a space at its start */
    bool only_reads_cache; /* it adds nothing, whatever the mode of reuse */
    int32_t n_logprobs;    /* negative: no logprobs; else this many alternatives for each token */
    /* Negative: none. Else logprobs for the prompt's tokens from this index on (never for token 0),
     * and a cache hit ends before the token that predicts the first of them. */
    int32_t prompt_logprobs_from;
    rp_reuse reuse;
    int32_t least_run; /* with RP_REUSE_SHIFT: the fewest tokens worth moving; at least 1 */
    rp_tenant tenant;
    /* The most drafts in a step, and the longest run that prompt lookup searches for; 0 is none.
     * Both are lowered to their limits. */
    int32_t draft_tokens, draft_ngram;
    /* Token eviction: the tokens that each choice may hold after the prompt; 0 for all. */
    int32_t kv_budget;
    /* For measuring a model. Unless NULL, it takes the sampler's place: the engine's thread calls
     * it with the logits for each of the reply's tokens in turn, and it returns that token. It may
     * be called until the job is done, so do not free the job sooner. */
    int32_t (*choose_token)(void *context, int32_t index, const float *logits);
    void *choose_context;
} rp_request;

typedef enum {
    RP_MISS_NONE,     /* the prompt repeats or extends what was cached */
    RP_MISS_COLD,     /* nothing cached starts with its first token */
    RP_MISS_DIVERGED, /* at `miss_token` the cache goes on with other tokens */
    RP_MISS_OFF,
} rp_miss;

/* How the prompt's KV was obtained. The three counts add up to the prompt's length. A
 * shifted token makes the reply approximate. With recurrent layers the prefix ends at a checkpoint,
 * which may lie before `miss_token`. */
typedef struct {
    int32_t prefix_tokens, shifted_tokens, computed_tokens;
    rp_miss miss;
    int32_t miss_token;
} rp_cache_report;

typedef enum { RP_FINISH_END_TOKEN, RP_FINISH_STOP_STRING, RP_FINISH_LENGTH } rp_finish;

typedef enum {
    RP_EVENT_PROMPT_TOKEN, /* token, index, logprobs; once for a request, before any choice's own */
    RP_EVENT_TOKEN,        /* token, index, text, tally, logprobs if asked for; the end token too */
    RP_EVENT_FINISH,       /* text (what was held back), tally, summary; a choice's last event */
    RP_EVENT_ERROR,        /* status and text; the request's last event */
} rp_event_type;

typedef struct {
    rp_finish finish;
    int32_t stop;          /* the stop string's index, or -1 */
    int32_t n_tokens;      /* in this choice's reply, the end token included */
    rp_cache_report cache; /* the same for all choices: that of the first */
    double queue_seconds;  /* from submission until work began */
    double prompt_seconds; /* from then until the first token */
    double reply_seconds;  /* from the first token to the last */
} rp_summary;

/* Tokens of one choice, so far. */
typedef struct {
    int32_t drafted, accepted;
    int32_t evicted; /* once it is above 0, the reply is approximate */
} rp_tally;

typedef struct {
    rp_event_type type;
    int32_t choice;
    int32_t token, index; /* the index is within the prompt, or within the reply */
    const char *text;     /* valid UTF-8 with a NUL after it; lasts until the job's next call */
    size_t text_size;
    size_t held_size; /* of the text up to this token, what may still be part of a stop string */
    rp_logprobs logprobs;
    rp_tally tally;
    rp_summary summary;
    rp_status status;
} rp_event;

#endif
