/* tools/bench/sample.h: traces into a figure, or into the reason why there is none.
 * These are pure functions, and the same for every target. */
#ifndef RP_TOOLS_BENCH_SAMPLE_H
#define RP_TOOLS_BENCH_SAMPLE_H

#include "backend/profile.h"
#include "cli/options.h"
#include "tools/bench/trace.h"

enum { RP_QUESTION_TOKENS = 20 };

/* Caches that keep whole blocks round a hit down; the rest is then part of their time. */
enum { RP_PEER_BLOCK = 64 };

typedef struct {
    double value;    /* in its test's unit */
    double seconds;  /* the time that it rests on */
    double elapsed;  /* until its last reply ended */
    rp_profile work; /* what the local engine did in that time; the caller's to fill in */
    double limit;    /* the machine's rate for that kind of work, just afterwards; likewise */
    /* Sums over its requests; -1 where a server gave none. */
    int64_t prompt_tokens, cached_tokens, completion_tokens;
    const char *caveat;        /* NULL, or a constant text to read the figure with */
    char fault[RP_FAULT_SIZE]; /* if not empty, there is no figure */
} rp_sample;

/* `depth` is the length of the prompts without their questions. cold, cached and decode take one
 * trace; streams and shared take all that were sent together. */
rp_sample rp_sample_judge(rp_bench_test test, int32_t depth, const rp_trace *traces, size_t count);

typedef struct {
    const char *name, *unit;
    bool is_time;   /* less is better */
    bool is_decode; /* memory bounds it, and not arithmetic */
} rp_test_info;

extern const rp_test_info rp_test_infos[RP_TEST_COUNT];

/* The caveat for a server that gives no count of cached tokens. */
extern const char rp_cache_unchecked[];

/* For a decode, the bytes that are read in a second at the figure's pace; else multiply-adds. */
double rp_sample_work_rate(rp_bench_test test, const rp_sample *sample);

/* That rate over the sample's own limit, or NAN if it lacks either. */
double rp_sample_share(rp_bench_test test, const rp_sample *sample);

/* The best of those that have a figure, or NULL. */
const rp_sample *rp_sample_best(rp_bench_test test, const rp_sample *samples, size_t count);

#endif
