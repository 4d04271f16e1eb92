#include "cache/plan.h"

#include <string.h>

#include "base/alloc.h"
#include "base/bounds.h"
#include "cache/cache.h"
#include "cache/runs.h"

int32_t rp_range_after(const rp_token_range *ranges, int32_t count, int32_t at) {
    int32_t low = 0, high = count;
    while (low < high) {
        const int32_t middle = low + (high - low) / 2;
        if (ranges[middle].end <= at) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return low;
}

static bool push_span(rp_plan *plan, rp_span span) {
    if (!rp_grow(&plan->spans, &plan->capacity, (size_t)plan->n_spans + 1, sizeof span))
        return false;
    plan->spans[plan->n_spans++] = span;
    return true;
}

/* Cuts a run where the donor's spans end. */
static bool add_spans(rp_plan *plan, const rp_donor *donor, rp_shared_run run) {
    const int32_t end = run.source + run.count;
    const rp_batch_item all = {.spans = donor->spans, .n_spans = donor->n_spans};
    const rp_span *span = &donor->spans[rp_item_span_at(&all, run.source)];
    for (int32_t at = run.source; at < end; span++) {
        const int32_t count = rp_smaller(span->index + span->count, end) - at;
        const rp_span part = rp_span_part(*span, at - span->index, count);
        if (!push_span(plan, rp_span_moved(part, run.target - run.source))) return false;
        at += count;
    }
    return true;
}

/* The spans that `span` and the tokens computed after it take, up to position `end`. */
static int32_t spans_until(const rp_span *span, int32_t end) {
    const int32_t beyond = end - (rp_span_end(span) + rp_span_room(span));
    return 1 + (beyond > 0 ? rp_pages_for(beyond) : 0);
}

rp_token_range rp_plan_gap(const rp_plan *plan, int32_t index, const rp_reuse_query *query) {
    return (rp_token_range){index > 0 ? rp_span_end(&plan->spans[index - 1]) : query->start,
                            index < plan->n_spans ? plan->spans[index].position : query->n_tokens};
}

/* The exact block that the first computed tokens go into. Those before it are full. */
static rp_span first_block(const rp_plan *plan, const rp_reuse_query *query) {
    const int32_t last = rp_plan_gap(plan, 0, query).end - 1;
    return (rp_span){.position = last < 0 ? -RP_PAGE_TOKENS : last - last % RP_PAGE_TOKENS};
}

static int32_t count_spans(const rp_plan *plan, const rp_reuse_query *query) {
    int32_t total = rp_pages_for(rp_plan_gap(plan, 0, query).end);
    for (int32_t i = 0; i < plan->n_spans; i++) {
        total += spans_until(&plan->spans[i], rp_plan_gap(plan, i + 1, query).end);
    }
    return total;
}

/* Computing the spans from `next` on, in place of reusing them, may let them share pages with
 * `before`. Returns how many must be computed to save a span, or 0 if that takes more than `budget`
 * tokens. */
static int32_t worth_merging(const rp_plan *plan, const rp_reuse_query *query,
                             const rp_span *before, int32_t next, int32_t budget, int32_t *saved) {
    int32_t apart = spans_until(before, rp_plan_gap(plan, next, query).end);
    for (int32_t i = next; i < plan->n_spans && (budget -= plan->spans[i].count) >= 0; i++) {
        const int32_t end = rp_plan_gap(plan, i + 1, query).end;
        apart += spans_until(&plan->spans[i], end);
        *saved = apart - spans_until(before, end);
        if (*saved > 0) return i + 1 - next;
    }
    return 0;
}

/* Cheap merges first: each pass may spend twice as much on one as the pass before. */
static void merge_spans(rp_plan *plan, const rp_reuse_query *query) {
    const int32_t most = rp_plan_max_spans(query->n_tokens);
    plan->total_spans = count_spans(plan, query);
    for (int64_t budget = 4; plan->total_spans > most; budget *= 2) {
        rp_span before = first_block(plan, query);
        int32_t n_left = 0;
        for (int32_t next = 0; next < plan->n_spans;) {
            int32_t saved = 0;
            const int32_t limit = budget < query->n_tokens ? (int32_t)budget : query->n_tokens;
            const int32_t merged = plan->total_spans > most
                                       ? worth_merging(plan, query, &before, next, limit, &saved)
                                       : 0;
            if (merged == 0) before = plan->spans[n_left++] = plan->spans[next++];
            if (merged > 0) plan->total_spans -= saved;
            next += merged;
        }
        plan->n_spans = n_left;
    }
}

/* The picture or recording that a cut before token `at` would break. If there is none, the empty
 * range at that token. */
static rp_token_range media_around(const rp_reuse_query *query, int32_t at) {
    const int32_t i = rp_range_after(query->media, query->n_media, at);
    const bool is_inside = i < query->n_media && query->media[i].begin < at;
    return is_inside ? query->media[i] : (rp_token_range){at, at};
}

/* Shortens each gapless stretch of spans so that it has no part of a picture or a recording without
 * the rest. True if that changed anything. */
static bool drop_partial_media(rp_plan *plan, const rp_reuse_query *query) {
    bool changed = false;
    int32_t n_left = 0;
    for (int32_t next = 0, last = 0; last < plan->n_spans; last++) {
        const rp_span *spans = plan->spans;
        if (last + 1 < plan->n_spans && spans[last + 1].position == rp_span_end(&spans[last]))
            continue;
        const int32_t begin = media_around(query, spans[next].position).end;
        const int32_t end = media_around(query, rp_span_end(&spans[last])).begin;
        for (; next <= last; next++) {
            const rp_span span = spans[next];
            const int32_t from = rp_larger(span.position, begin);
            const int32_t count = rp_smaller(rp_span_end(&span), end) - from;
            changed |= count < span.count;
            if (count > 0) plan->spans[n_left++] = rp_span_part(span, from - span.position, count);
        }
    }
    plan->n_spans = n_left;
    return changed;
}

bool rp_plan_needs_window(const rp_plan *plan, int32_t index, const rp_pages *pool) {
    if (!rp_has_windows(pool)) return false;
    const rp_span *span = &plan->spans[index], *last = &plan->spans[plan->n_spans - 1];
    if (span->position == 0) return true; /* S4 */
    const int32_t out_of_reach = rp_span_end(span) + rp_window_reach(pool);
    for (; rp_span_end(span) < out_of_reach; span++) {
        if (span == last || span[1].position != rp_span_end(span)) return true;
    }
    return false;
}

/* A span that is dropped leaves a gap, which needs the spans before it in turn. So this goes
 * backwards, and gathers those that stay at the end of the list. True if it dropped any. */
static bool drop_lacking_windows(rp_plan *plan, const rp_pages *pool) {
    int32_t first = plan->n_spans;
    for (int32_t i = plan->n_spans - 1; i >= 0; i--) {
        plan->spans[first - 1] = plan->spans[i];
        first -= rp_window_exists(pool, plan->spans[i].page) ||
                 !rp_plan_needs_window(plan, first - 1, pool);
    }
    if (first == 0) return false;
    plan->n_spans -= first;
    memmove(plan->spans, plan->spans + first, (size_t)plan->n_spans * sizeof *plan->spans);
    return true;
}

static void bound_spans(rp_plan *plan, const rp_reuse_query *query) {
    do {
        merge_spans(plan, query);
    } while (drop_partial_media(plan, query) ||
             (query->pool && drop_lacking_windows(plan, query->pool)));
    plan->n_reused = 0;
    for (int32_t i = 0; i < plan->n_spans; i++) plan->n_reused += plan->spans[i].count;
}

static rp_shared_run reused_part(const rp_reuse_query *query, rp_shared_run run) {
    const int32_t begin = rp_larger(media_around(query, run.target + query->least_run / 2).begin,
                                    media_around(query, run.target).end);
    const int32_t end = media_around(query, run.target + run.count).begin;
    if (end <= begin) return (rp_shared_run){0};
    return (rp_shared_run){begin, run.source + begin - run.target, end - begin};
}

rp_status rp_plan_create(const rp_reuse_query *query, const rp_donor *donor, rp_plan *out,
                         rp_error *err) {
    const int32_t shorter = rp_smaller(donor->n_tokens, query->n_tokens);
    *out = (rp_plan){.common = rp_common_prefix(query->tokens, donor->tokens, shorter)};
    const int32_t in_place = media_around(query, rp_smaller(out->common, query->usable)).begin;
    int32_t begin = query->start;
    bool fits = true;
    if (in_place > begin) {
        fits = add_spans(out, donor, (rp_shared_run){begin, begin, in_place - begin});
        begin = in_place;
    }

    fits &=
        rp_find_runs(query, donor, begin > 1 ? begin : 1, &out->runs, &out->n_runs, NULL) == RP_OK;
    for (int32_t i = 0; fits && i < out->n_runs; i++) {
        fits = add_spans(out, donor, reused_part(query, out->runs[i]));
    }
    if (!fits) {
        rp_plan_free(out);
        return rp_no_memory(err);
    }
    bound_spans(out, query);
    return RP_OK;
}

/* Adds what `other` has of a gap, if that is a least run or more. *next is the first of its
 * spans that may reach there. */
static bool fill_gap(rp_plan *plan, const rp_reuse_query *query, const rp_plan *other,
                     int32_t *next, rp_token_range gap) {
    const int32_t n_before = plan->n_spans;
    int32_t saved = 0;
    while (*next < other->n_spans && rp_span_end(&other->spans[*next]) <= gap.begin) ++*next;
    for (int32_t i = *next; i < other->n_spans && other->spans[i].position < gap.end; i++) {
        const rp_span *span = &other->spans[i];
        const int32_t from = rp_larger(gap.begin, span->position),
                      count = rp_smaller(gap.end, rp_span_end(span)) - from;
        if (!push_span(plan, rp_span_part(*span, from - span->position, count))) return false;
        saved += count;
    }
    if (saved < query->least_run) plan->n_spans = n_before;
    return true;
}

rp_status rp_plan_fill(rp_plan *plan, const rp_reuse_query *query, const rp_plan *other,
                       rp_error *err) {
    rp_plan filled = {.common = plan->common, .runs = plan->runs, .n_runs = plan->n_runs};
    bool fits = true;
    for (int32_t i = 0, next = 0; fits && i <= plan->n_spans; i++) {
        fits = fill_gap(&filled, query, other, &next, rp_plan_gap(plan, i, query)) &&
               (i == plan->n_spans || push_span(&filled, plan->spans[i]));
    }
    if (fits) bound_spans(&filled, query);
    const bool is_better = fits && filled.n_reused > plan->n_reused;
    rp_free(is_better ? plan->spans : filled.spans);
    if (is_better) *plan = filled;
    return fits ? RP_OK : rp_no_memory(err);
}

void rp_plan_free(rp_plan *plan) {
    rp_free(plan->spans);
    rp_free(plan->runs);
    *plan = (rp_plan){0};
}
