#include "tools/bench/sample.h"

#include <math.h>
#include <stdarg.h>
#include <stdio.h>

#include "base/bounds.h"

const rp_test_info rp_test_infos[RP_TEST_COUNT] = {
    [RP_TEST_COLD] = {"cold", "tokens/s", .is_time = false},
    [RP_TEST_CACHED] = {"cached", "ms", .is_time = true},
    [RP_TEST_DECODE] = {"decode", "tokens/s", .is_decode = true},
    [RP_TEST_STREAMS] = {"streams", "tokens/s", .is_decode = true},
    [RP_TEST_SHARED] = {"shared", "ms", .is_time = true},
};

/* A server that has run before may know any single token as a start. */
enum { CHANCE_TOKENS = 1 };

const char rp_cache_unchecked[] = "it does not report cached tokens, so its cache was not checked";
static const char bunched[] = "its tokens came in bursts, so the wait for the first is included";

RP_PRINTF(2, 3) static void refuse(rp_sample *sample, const char *format, ...) {
    if (sample->fault[0]) return;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(sample->fault, sizeof sample->fault, format, arguments);
    va_end(arguments);
}

static void add_count(int64_t *sum, int32_t count) {
    *sum = *sum < 0 || count < 0 ? -1 : *sum + count;
}

static void check_counts(const rp_trace *trace, rp_sample *sample) {
    add_count(&sample->prompt_tokens, trace->prompt_tokens);
    add_count(&sample->cached_tokens, trace->cached_tokens);
    add_count(&sample->completion_tokens, trace->completion_tokens);
    sample->elapsed = fmax(sample->elapsed, trace->last);
    rp_trace checked = *trace;
    rp_trace_check(&checked);
    if (checked.fault[0]) refuse(sample, "%s", checked.fault);
}

static bool hits(const rp_trace *trace, int32_t depth) {
    const int32_t slack = rp_smaller(depth / 2, RP_PEER_BLOCK);
    return trace->cached_tokens >= depth - slack;
}

static void require_hit(const rp_trace *trace, int32_t depth, rp_sample *sample) {
    if (trace->cached_tokens < 0) {
        sample->caveat = rp_cache_unchecked;
    } else if (!hits(trace, depth)) {
        refuse(sample, "not cached: it reused %d of %d tokens", trace->cached_tokens, depth);
    }
}

static void require_cold(int32_t cached_tokens, rp_sample *sample) {
    if (cached_tokens < 0) sample->caveat = rp_cache_unchecked;
    if (cached_tokens > CHANCE_TOKENS) {
        refuse(sample, "not cold: it reused %d tokens", cached_tokens);
    }
}

static void judge_cold(const rp_trace *trace, rp_sample *sample) {
    require_cold(trace->cached_tokens, sample);
    sample->seconds = trace->first;
    sample->value = (trace->asked_prompt - fmax(trace->cached_tokens, 0)) / sample->seconds;
}

static void judge_cached(const rp_trace *trace, int32_t depth, rp_sample *sample) {
    require_hit(trace, depth, sample);
    if (trace->cached_tokens > depth + CHANCE_TOKENS) {
        refuse(sample, "not new: it reused %d of the question's tokens",
               trace->cached_tokens - depth);
    }
    sample->seconds = trace->first;
    sample->value = 1000 * sample->seconds;
}

/* From the earliest chunk to the latest, counting the tokens that came after the earliest. */
static void judge_decode(const rp_trace *traces, size_t count, int32_t depth, rp_sample *sample) {
    double first = INFINITY, last = 0;
    int64_t n_tokens = 0, n_chunks = 0, n_early = 0;
    for (size_t i = 0; i < count; i++) {
        first = fmin(first, traces[i].first);
        last = fmax(last, traces[i].last);
        n_tokens += traces[i].asked_tokens;
        n_chunks += traces[i].n_chunks;
    }
    /* A stream's first token is the work of its prefill, so it never counts. */
    for (size_t i = 0; i < count; i++) {
        n_early += traces[i].first == first ? traces[i].n_first_chunks : 1;
    }
    /* A chunk is taken for one token only while that is nearly true. Otherwise the whole request
     * is timed, which cannot flatter. */
    const bool steady = 10 * (n_chunks - n_early) >= 9 * (n_tokens - (int64_t)count) &&
                        n_early < n_tokens && last > first;
    sample->seconds = steady ? last - first : last;
    sample->value = (double)(steady ? n_tokens - n_early : n_tokens) / sample->seconds;
    if (!steady) sample->caveat = bunched;
    /* Only a lone, steady stream has no prefill within its time. */
    for (size_t i = 0; i < count && (count > 1 || !steady); i++) {
        require_hit(&traces[i], depth, sample);
    }
}

/* Whichever request was served first must have found nothing. */
static void judge_shared(const rp_trace *traces, size_t count, rp_sample *sample) {
    int32_t least = INT32_MAX;
    for (size_t i = 0; i < count; i++) {
        if (traces[i].cached_tokens < least) least = traces[i].cached_tokens;
        sample->seconds = fmax(sample->seconds, traces[i].last);
    }
    require_cold(least, sample);
    sample->value = 1000 * sample->seconds;
}

rp_sample rp_sample_judge(rp_bench_test test, int32_t depth, const rp_trace *traces, size_t count) {
    rp_sample sample = {0};
    for (size_t i = 0; i < count; i++) check_counts(&traces[i], &sample);
    if (sample.fault[0]) return sample;
    switch (test) {
    case RP_TEST_COLD: judge_cold(traces, &sample); break;
    case RP_TEST_CACHED: judge_cached(traces, depth, &sample); break;
    case RP_TEST_SHARED: judge_shared(traces, count, &sample); break;
    default: judge_decode(traces, count, depth, &sample); break;
    }
    return sample;
}

double rp_sample_work_rate(rp_bench_test test, const rp_sample *sample) {
    if (!rp_test_infos[test].is_decode) return (double)sample->work.multiply_adds / sample->seconds;
    return (double)sample->work.bytes_read / (double)sample->completion_tokens * sample->value;
}

double rp_sample_share(rp_bench_test test, const rp_sample *sample) {
    if (sample->fault[0] || sample->limit == 0) return NAN;
    return rp_sample_work_rate(test, sample) / sample->limit;
}

const rp_sample *rp_sample_best(rp_bench_test test, const rp_sample *samples, size_t count) {
    const double sign = rp_test_infos[test].is_time ? -1 : 1;
    const rp_sample *best = NULL;
    for (size_t i = 0; i < count; i++) {
        if (samples[i].fault[0]) continue;
        if (!best || sign * samples[i].value > sign * best->value) best = &samples[i];
    }
    return best;
}
