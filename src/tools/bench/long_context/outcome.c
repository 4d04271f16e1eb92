#include "tools/bench/long_context/outcome.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/bounds.h"
#include "tools/bench/long_context/dataset.h"
#include "tools/bench/sample.h"

static const char recomputed[] = "it computed the context more than once";
static const char stood_in[] = "it got one cold request, and not the load";

rp_outcome rp_outcome_begin(int32_t n_requests, bool no_load, bool has_cached) {
    rp_outcome outcome = {
        .n_requests = no_load ? 1 : n_requests,
        .no_load = no_load,
        .load = {RP_NOT_MEASURED, NULL},
    };
    if (has_cached) outcome.cached = outcome.load;
    for (int i = 0; i < RP_FIGURE_COUNT; i++) outcome.figures[i] = NAN;
    return outcome;
}

/* Another tokenizer may count a little differently, but a prompt that was cut is another load. */
static void check(rp_trace *trace, int32_t size) {
    rp_trace_check(trace);
    if (trace->prompt_tokens < size - size / 10) {
        rp_trace_fail(trace, "it counted %d prompt tokens in a context of %d; give -m its model",
                      trace->prompt_tokens, size);
    }
}

static double token_seconds(const rp_trace *trace) {
    /* A reply that came all at once was held back, and shows nothing of its pace. */
    return trace->last > trace->first ? (trace->last - trace->first) / (trace->asked_tokens - 1)
                                      : NAN;
}

static double count_or_nan(int32_t count) {
    return count < 0 ? NAN : (double)count;
}

/* Failed requests go last. */
static int compare_first(const void *a, const void *b) {
    const rp_trace *x = a, *y = b;
    const double first_x = x->fault[0] ? INFINITY : x->first;
    const double first_y = y->fault[0] ? INFINITY : y->first;
    return (first_x > first_y) - (first_x < first_y);
}

static void add_whole_load(rp_outcome *outcome, int32_t size, const rp_trace *traces) {
    const int32_t count = outcome->n_requests;
    double *figures = outcome->figures;
    double last = 0, pace = 0, prompt = 0, cached = 0, drafted = NAN;
    for (const rp_trace *trace = traces; trace < traces + count; trace++) {
        last = fmax(last, trace->last);
        pace += token_seconds(trace);
        prompt += trace->prompt_tokens;
        cached += count_or_nan(trace->cached_tokens);
        if (trace->drafted_tokens >= 0) drafted = fmax(drafted, 0) + trace->drafted_tokens;
    }
    figures[RP_FIGURE_DURATION] = last;
    figures[RP_FIGURE_THROUGHPUT] = (double)count * traces->asked_tokens / last;
    figures[RP_FIGURE_LOAD_FIRST] = (traces[(count - 1) / 2].first + traces[count / 2].first) / 2;
    figures[RP_FIGURE_LOAD_TOKEN] = pace / count;
    figures[RP_FIGURE_PROMPT] = prompt;
    figures[RP_FIGURE_COMPUTED] = prompt - cached;
    figures[RP_FIGURE_DRAFTED] = drafted;

    int32_t n_misses = 0;
    for (int32_t i = 0; i < count; i++) n_misses += traces[i].cached_tokens < size / 2;
    if (n_misses > 1 && !isnan(cached)) outcome->load.caveat = recomputed;
}

void rp_outcome_add_load(rp_outcome *outcome, int32_t size, rp_trace *traces) {
    rp_phase *phase = &outcome->load;
    const int32_t count = outcome->n_requests;
    int32_t n_good = 0, least = INT32_MAX;
    for (rp_trace *trace = traces; trace < traces + count; trace++) {
        check(trace, size);
        if (trace->fault[0]) continue;
        n_good++;
        if (trace->cached_tokens < least) least = trace->cached_tokens;
    }
    qsort(traces, (size_t)count, sizeof *traces, compare_first);

    /* Whichever request was served first must have found nothing. */
    const bool cold = least <= RP_LABEL_TOKENS;
    *phase = (rp_phase){.caveat = least < 0 ? rp_cache_unchecked : NULL};
    if (cold) outcome->figures[RP_FIGURE_COLD] = traces[0].first;
    if (n_good < count) {
        snprintf(phase->fault, sizeof phase->fault, "%d of %d requests failed: %.150s",
                 count - n_good, count, traces[n_good].fault);
    } else if (!cold) {
        snprintf(phase->fault, sizeof phase->fault, "not cold: it reused %d tokens", least);
    } else if (outcome->no_load) {
        phase->caveat = stood_in;
    } else {
        add_whole_load(outcome, size, traces);
    }
}

void rp_outcome_add_cached(rp_outcome *outcome, int32_t size, rp_trace *trace) {
    check(trace, size);
    const int32_t slack = size / 10 + rp_smaller(size / 4, RP_PEER_BLOCK);
    if (trace->cached_tokens >= 0 && trace->cached_tokens < size - slack) {
        rp_trace_fail(trace, "not cached: it reused %d of %d tokens", trace->cached_tokens, size);
    }
    memcpy(outcome->cached.fault, trace->fault, sizeof trace->fault);
    if (trace->fault[0]) return;
    if (trace->cached_tokens < 0) outcome->cached.caveat = rp_cache_unchecked;
    double *figures = outcome->figures;
    figures[RP_FIGURE_CACHED] = fmin(figures[RP_FIGURE_CACHED], trace->first);
    figures[RP_FIGURE_GAIN] = figures[RP_FIGURE_COLD] / figures[RP_FIGURE_CACHED];
    figures[RP_FIGURE_TOKEN] = fmin(figures[RP_FIGURE_TOKEN], token_seconds(trace));
}

void rp_outcome_add_answer(rp_outcome *outcome, int32_t answer, const rp_trace *trace) {
    if (trace->fault[0]) return;
    outcome->n_answers++;
    outcome->n_right +=
        strtol(trace->text + strcspn(trace->text, "0123456789"), NULL, 10) == answer;
    outcome->figures[RP_FIGURE_RIGHT] = (double)outcome->n_right / outcome->n_answers;
}

/* The value of a series with no labels, or NAN. */
static double read_metric(const char *page, const char *name) {
    const size_t size = strlen(name);
    for (const char *at = page; (at = strstr(at, name)); at += size) {
        if ((at == page || at[-1] == '\n') && at[size] == ' ') return strtod(at + size, NULL);
    }
    return NAN;
}

static double growth(const char *before, const char *after, const char *name) {
    return read_metric(after, name) - read_metric(before, name);
}

void rp_outcome_add_metrics(rp_outcome *outcome, const char *before, const char *after) {
    /* A cache that had to make room has grown by less than the load took. */
    if (growth(before, after, "reprise_evicted_pages_total") == 0) {
        outcome->figures[RP_FIGURE_KV] = growth(before, after, "reprise_kv_used_bytes");
    }
    outcome->figures[RP_FIGURE_MEMORY] = read_metric(after, "reprise_peak_resident_bytes");
}
