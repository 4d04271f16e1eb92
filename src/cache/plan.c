#include "cache/plan.h"

#include "base/alloc.h"
#include "base/bounds.h"
#include "cache/cache.h"
#include "cache/runs.h"
#include "cache/wholes.h"

static const rp_span *span_with(const rp_donor *donor, int32_t index) {
    int32_t low = 0, high = donor->n_spans - 1;
    while (low < high) {
        const int32_t middle = high - (high - low) / 2;
        if (donor->spans[middle].index <= index) {
            low = middle;
        } else {
            high = middle - 1;
        }
    }
    return &donor->spans[low];
}

static int32_t end_of(const rp_span *piece) {
    return piece->position + piece->count;
}

static bool push_piece(rp_plan *plan, rp_span piece) {
    if (!rp_grow(&plan->pieces, &plan->capacity, (size_t)plan->n_pieces + 1, sizeof piece))
        return false;
    plan->pieces[plan->n_pieces++] = piece;
    return true;
}

/* Cuts a run where the donor's spans end. */
static bool add_pieces(rp_plan *plan, const rp_donor *donor, rp_shared_run run) {
    const int32_t end = run.source + run.count;
    const rp_span *span = span_with(donor, run.source);
    for (int32_t at = run.source; at < end; span++) {
        const int32_t span_end = span->index + span->count,
                      count = (span_end < end ? span_end : end) - at;
        const rp_span part = rp_span_part(*span, at - span->index, count);
        if (!push_piece(plan, rp_span_moved(part, run.target - run.source))) return false;
        at += count;
    }
    return true;
}

/* The spans that `piece` and the tokens computed after it take, up to position `end`. */
static int32_t spans_until(const rp_span *piece, int32_t end) {
    const int32_t beyond = end - (end_of(piece) + rp_span_room(piece));
    return 1 + (beyond > 0 ? rp_pages_for(beyond) : 0);
}

int32_t rp_plan_gap_begin(const rp_plan *plan, int32_t index, const rp_wish *wish) {
    return index > 0 ? end_of(&plan->pieces[index - 1]) : wish->start;
}

int32_t rp_plan_gap_end(const rp_plan *plan, int32_t index, const rp_wish *wish) {
    return index < plan->n_pieces ? plan->pieces[index].position : wish->n_tokens;
}

/* The exact block that the first computed tokens go into. Those before it are full. */
static rp_span first_block(const rp_plan *plan, const rp_wish *wish) {
    const int32_t last = rp_plan_gap_end(plan, 0, wish) - 1;
    return (rp_span){.position = last < 0 ? -RP_PAGE_TOKENS : last - last % RP_PAGE_TOKENS};
}

static int32_t count_spans(const rp_plan *plan, const rp_wish *wish) {
    int32_t total = rp_pages_for(rp_plan_gap_end(plan, 0, wish));
    for (int32_t i = 0; i < plan->n_pieces; i++) {
        total += spans_until(&plan->pieces[i], rp_plan_gap_end(plan, i + 1, wish));
    }
    return total;
}

/* How many pieces from `next` on to compute, for at most `budget` tokens, so that they and `before`
 * take fewer spans; 0 if there is no such number. */
static int32_t worth_merging(const rp_plan *plan, const rp_wish *wish, const rp_span *before,
                             int32_t next, int32_t budget, int32_t *saved) {
    int32_t apart = spans_until(before, rp_plan_gap_end(plan, next, wish));
    for (int32_t i = next; i < plan->n_pieces && (budget -= plan->pieces[i].count) >= 0; i++) {
        const int32_t end = rp_plan_gap_end(plan, i + 1, wish);
        apart += spans_until(&plan->pieces[i], end);
        *saved = apart - spans_until(before, end);
        if (*saved > 0) return i + 1 - next;
    }
    return 0;
}

/* Cheap merges first: each pass may spend twice as much on one as the pass before. */
static void merge_spans(rp_plan *plan, const rp_wish *wish) {
    const int32_t most = rp_plan_max_spans(wish->n_tokens);
    plan->n_spans = count_spans(plan, wish);
    for (int64_t budget = 4; plan->n_spans > most; budget *= 2) {
        rp_span before = first_block(plan, wish);
        int32_t n_kept = 0;
        for (int32_t next = 0; next < plan->n_pieces;) {
            int32_t saved = 0;
            const int32_t limit = budget < wish->n_tokens ? (int32_t)budget : wish->n_tokens;
            const int32_t merged =
                plan->n_spans > most ? worth_merging(plan, wish, &before, next, limit, &saved) : 0;
            if (merged == 0) before = plan->pieces[n_kept++] = plan->pieces[next++];
            if (merged > 0) plan->n_spans -= saved;
            next += merged;
        }
        plan->n_pieces = n_kept;
    }
}

static void bound_spans(rp_plan *plan, const rp_wish *wish) {
    do {
        merge_spans(plan, wish);
    } while (rp_drop_broken_wholes(plan, wish));
    plan->n_reused = 0;
    for (int32_t i = 0; i < plan->n_pieces; i++) plan->n_reused += plan->pieces[i].count;
}

static rp_shared_run reused_part(const rp_wish *wish, rp_shared_run run) {
    const int32_t begin = rp_larger(rp_whole_around(wish, run.target + wish->least_run / 2).begin,
                                    rp_whole_around(wish, run.target).end);
    const int32_t end = rp_whole_around(wish, run.target + run.count).begin;
    if (end <= begin) return (rp_shared_run){0};
    return (rp_shared_run){begin, run.source + begin - run.target, end - begin};
}

rp_status rp_plan_create(const rp_wish *wish, const rp_donor *donor, rp_plan *out, rp_error *err) {
    const int32_t shorter = donor->n_tokens < wish->n_tokens ? donor->n_tokens : wish->n_tokens;
    *out = (rp_plan){.common = rp_common_prefix(wish->tokens, donor->tokens, shorter)};
    const int32_t in_place = rp_whole_around(wish, rp_smaller(out->common, wish->usable)).begin;
    int32_t begin = wish->start;
    bool fits = true;
    if (in_place > begin) {
        fits = add_pieces(out, donor, (rp_shared_run){begin, begin, in_place - begin});
        begin = in_place;
    }

    fits &=
        rp_find_runs(wish, donor, begin > 1 ? begin : 1, &out->runs, &out->n_runs, NULL) == RP_OK;
    for (int32_t i = 0; fits && i < out->n_runs; i++) {
        fits = add_pieces(out, donor, reused_part(wish, out->runs[i]));
    }
    if (!fits) {
        rp_plan_free(out);
        return rp_no_memory(err);
    }
    bound_spans(out, wish);
    return RP_OK;
}

/* Adds what `other` has of [begin, end), if that is a least run or more. *next is the first of its
 * pieces that may reach there. */
static bool fill_gap(rp_plan *plan, const rp_wish *wish, const rp_plan *other, int32_t *next,
                     int32_t begin, int32_t end) {
    const int32_t n_before = plan->n_pieces;
    int32_t saved = 0;
    while (*next < other->n_pieces && end_of(&other->pieces[*next]) <= begin) ++*next;
    for (int32_t i = *next; i < other->n_pieces && other->pieces[i].position < end; i++) {
        const rp_span *piece = &other->pieces[i];
        const int32_t from = rp_larger(begin, piece->position),
                      count = rp_smaller(end, end_of(piece)) - from;
        if (!push_piece(plan, rp_span_part(*piece, from - piece->position, count))) return false;
        saved += count;
    }
    if (saved < wish->least_run) plan->n_pieces = n_before;
    return true;
}

rp_status rp_plan_fill(rp_plan *plan, const rp_wish *wish, const rp_plan *other, rp_error *err) {
    rp_plan filled = {.common = plan->common, .runs = plan->runs, .n_runs = plan->n_runs};
    bool fits = true;
    for (int32_t i = 0, next = 0; fits && i <= plan->n_pieces; i++) {
        fits = fill_gap(&filled, wish, other, &next, rp_plan_gap_begin(plan, i, wish),
                        rp_plan_gap_end(plan, i, wish)) &&
               (i == plan->n_pieces || push_piece(&filled, plan->pieces[i]));
    }
    if (fits) bound_spans(&filled, wish);
    const bool is_better = fits && filled.n_reused > plan->n_reused;
    rp_free(is_better ? plan->pieces : filled.pieces);
    if (is_better) *plan = filled;
    return fits ? RP_OK : rp_no_memory(err);
}

void rp_plan_free(rp_plan *plan) {
    rp_free(plan->pieces);
    rp_free(plan->runs);
    *plan = (rp_plan){0};
}
