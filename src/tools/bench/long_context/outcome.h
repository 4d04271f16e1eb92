/* tools/bench/long_context/outcome.h: what one target made of one size of the context.
 * These are pure functions, and the same for every target. */
#ifndef RP_TOOLS_BENCH_LONG_CONTEXT_OUTCOME_H
#define RP_TOOLS_BENCH_LONG_CONTEXT_OUTCOME_H

#include "tools/bench/trace.h"

/* Times are in seconds. */
typedef enum {
    RP_FIGURE_COLD,       /* until the first token of the load */
    RP_FIGURE_CACHED,     /* until the first token of a new question that is sent alone */
    RP_FIGURE_GAIN,       /* the one over the other */
    RP_FIGURE_TOKEN,      /* for each later token of such a question */
    RP_FIGURE_DURATION,   /* of the whole load */
    RP_FIGURE_THROUGHPUT, /* its replies' tokens in a second */
    RP_FIGURE_LOAD_FIRST, /* the median of its requests' times to a first token */
    RP_FIGURE_LOAD_TOKEN, /* the mean of their times for each later token */
    RP_FIGURE_PROMPT,     /* tokens, over all its requests */
    RP_FIGURE_COMPUTED,
    RP_FIGURE_DRAFTED,
    RP_FIGURE_KV, /* bytes */
    RP_FIGURE_MEMORY,
    RP_FIGURE_RIGHT, /* the share of the replies, of both steps, that give their planted fact */
    RP_FIGURE_COUNT,
} rp_figure;

typedef struct {
    char fault[RP_FAULT_SIZE]; /* empty unless the phase failed */
    const char *caveat;        /* NULL, or a constant text to read its figures with */
} rp_phase;

typedef struct {
    double figures[RP_FIGURE_COUNT]; /* NAN where there is none */
    int32_t n_requests;              /* in the load */
    bool no_load;                    /* one request stood in for it */
    int32_t n_answers, n_right;
    rp_phase load, cached;
} rp_outcome;

/* With nothing measured. `has_cached` says whether questions will follow the load. */
rp_outcome rp_outcome_begin(int32_t n_requests, bool no_load, bool has_cached);

/* `size` is the context's, in tokens. These may add faults to the traces and reorder them. If some
 * of a load's requests fail, only its cold figure can stand. */
void rp_outcome_add_load(rp_outcome *outcome, int32_t size, rp_trace *traces);

/* The best of several counts. */
void rp_outcome_add_cached(rp_outcome *outcome, int32_t size, rp_trace *trace);

/* A reply is right if the first number in it is `answer`. A request that failed does not count. */
void rp_outcome_add_answer(rp_outcome *outcome, int32_t answer, const rp_trace *trace);

/* From the text of /metrics before and after the load, which may be empty or another server's. */
void rp_outcome_add_metrics(rp_outcome *outcome, const char *before, const char *after);

#endif
