#include "kv/seq.h"

#include "base/alloc.h"
#include "base/assert.h"
#include "base/bounds.h"

rp_status rp_seq_reserve_spans(rp_seq *seq, int32_t count, rp_error *err) {
    return rp_grow(&seq->spans, &seq->capacity, (size_t)count, sizeof *seq->spans)
               ? RP_OK
               : rp_no_memory(err);
}

rp_status rp_seq_reserve(rp_seq *seq, int32_t length, rp_error *err) {
    const int32_t added = rp_larger(length - seq->length, 0);
    return rp_seq_reserve_spans(seq, seq->n_spans + rp_pages_for(added), err);
}

bool rp_seq_is_valid(const rp_seq *seq, const rp_pages *pool) {
    int32_t length = 0;
    for (int32_t i = 0; i < seq->n_spans; length += seq->spans[i++].count) {
        const rp_span *span = &seq->spans[i];
        const rp_page *page = &pool->pages[span->page];
        const bool is_block = span->position == i * RP_PAGE_TOKENS && !span->first && !span->shift;
        if (span->index != length || (i > 0 && span->position < rp_span_end(span - 1)) ||
            page->holders < 1 || span->first + span->count > page->filled ||
            (length < seq->exact_length && !is_block) ||
            (rp_seq_holds_window(seq, pool, i) && rp_window_holders(pool, span->page) < 1)) {
            return false;
        }
    }
    return length == seq->length && seq->exact_length <= length;
}

int32_t rp_seq_end(const rp_seq *seq) {
    return seq->n_spans > 0 ? rp_span_end(&seq->spans[seq->n_spans - 1]) : 0;
}

static void push_span(rp_seq *seq, rp_span span) {
    RP_ASSERT((size_t)seq->n_spans < seq->capacity && span.position >= rp_seq_end(seq)); /* S1 */
    span.index = seq->length;
    seq->spans[seq->n_spans++] = span;
    seq->length += span.count;
}

/* The first span from `from` on whose window pages a sequence of `length` tokens needs. */
static int32_t find_window(const rp_seq *seq, const rp_pages *pool, int32_t from, int32_t length) {
    const int32_t oldest = length - rp_window_reach(pool);
    while (from < seq->n_spans && seq->spans[from].index + seq->spans[from].count <= oldest) from++;
    return from;
}

static void release_windows_before(rp_seq *seq, rp_pages *pool, int32_t span) {
    for (; seq->first_window < span; seq->first_window++) {
        if (seq->first_window > 0) rp_window_release(pool, seq->spans[seq->first_window].page);
    }
}

void rp_seq_slide(rp_seq *seq, rp_pages *pool, int32_t length) {
    if (rp_has_windows(pool))
        release_windows_before(seq, pool, find_window(seq, pool, seq->first_window, length));
}

/* For a span that has just been appended. */
static void hold_last(rp_seq *seq, rp_pages *pool) {
    const int32_t last = seq->n_spans - 1, page = seq->spans[last].page;
    rp_pages_hold(pool, page);
    if (rp_window_exists(pool, page)) {
        rp_window_hold(pool, page);
    } else if (rp_has_windows(pool)) {
        RP_ASSERT(last > 0); /* S4 */
        release_windows_before(seq, pool, last);
        seq->first_window = seq->n_spans;
    }
}

void rp_seq_release_span(const rp_seq *seq, rp_pages *pool, int32_t span) {
    if (rp_seq_holds_window(seq, pool, span)) rp_window_release(pool, seq->spans[span].page);
    rp_pages_release(pool, seq->spans[span].page);
}

int32_t rp_seq_count_windows(const rp_seq *seq, const rp_pages *pool, int32_t holders) {
    int32_t count = 0;
    for (int32_t i = 0; rp_has_windows(pool) && i < seq->n_spans;
         i = rp_larger(i + 1, seq->first_window)) {
        count += rp_window_holders(pool, seq->spans[i].page) == holders;
    }
    return count;
}

void rp_seq_share(rp_seq *seq, rp_pages *pool, int32_t page, int32_t count) {
    rp_seq_view_block(seq, page, count);
    hold_last(seq, pool);
}

void rp_seq_view_block(rp_seq *view, int32_t page, int32_t count) {
    RP_ASSERT(view->exact_length == view->n_spans * RP_PAGE_TOKENS); /* S2 */
    push_span(view, (rp_span){.page = page, .count = (int16_t)count, .position = view->length});
    view->exact_length = view->length;
}

void rp_seq_hold(const rp_seq *view, rp_pages *pool) {
    for (int32_t i = 0; i < view->n_spans; i++) {
        rp_pages_hold(pool, view->spans[i].page);
        if (rp_seq_holds_window(view, pool, i)) rp_window_hold(pool, view->spans[i].page);
    }
}

bool rp_seq_view_window(rp_seq *view, const rp_pages *pool) {
    if (!rp_has_windows(pool)) return true;
    view->first_window = find_window(view, pool, 0, view->length);
    for (int32_t i = 0; i < view->n_spans; i = rp_larger(i + 1, view->first_window)) {
        if (!rp_window_exists(pool, view->spans[i].page)) return false;
    }
    return true;
}

void rp_seq_graft(rp_seq *seq, rp_pages *pool, rp_span span) {
    if (seq->n_spans > 0 && span.position == rp_seq_end(seq)) {
        rp_span *last = &seq->spans[seq->n_spans - 1];
        if (last->page == span.page && last->first + last->count == span.first &&
            last->shift == span.shift) {
            last->count = (int16_t)(last->count + span.count);
            seq->length += span.count;
            return;
        }
    }
    push_span(seq, span);
    hold_last(seq, pool);
}

/* Whether the next slot of the last page has gone to other tokens. */
static bool must_copy(const rp_seq *seq, const rp_pages *pool) {
    if (rp_seq_room(seq) == 0) return false;
    return pool->pages[seq->spans[seq->n_spans - 1].page].filled !=
           RP_PAGE_TOKENS - rp_seq_room(seq);
}

int32_t rp_seq_blocks_needed(const rp_seq *seq, const rp_pages *pool, int32_t count) {
    if (count == 0) return 0;
    return must_copy(seq, pool) + rp_pages_for(rp_larger(count - rp_seq_room(seq), 0));
}

int32_t rp_seq_pages_needed(const rp_seq *seq, const rp_pages *pool, int32_t count) {
    return rp_seq_blocks_needed(seq, pool, count) * (1 + pool->windows.shape.n_pages);
}

static int32_t take_block(rp_pages *pool) {
    const int32_t page = rp_pages_take(pool);
    if (rp_has_windows(pool)) rp_window_take(pool, page);
    return page;
}

void rp_seq_extend(rp_seq *seq, rp_pages *pool, int32_t count) {
    RP_ASSERT(seq->first_window <= rp_larger(find_window(seq, pool, 0, seq->length), 1)); /* S4 */
    if (count > 0 && must_copy(seq, pool)) {
        rp_span *last = &seq->spans[seq->n_spans - 1];
        const int32_t copy = take_block(pool);
        pool->copy(pool->context, copy, last->page);
        if (rp_has_windows(pool)) rp_window_copy(pool, copy, last->page);
        rp_seq_release_span(seq, pool, seq->n_spans - 1);
        last->page = copy;
        pool->pages[copy].filled = last->first + last->count;
    }
    if (seq->exact_length == seq->length) seq->exact_length += count;
    while (count > 0) {
        if (rp_seq_room(seq) == 0) {
            const int64_t shift = seq->n_spans > 0 ? seq->spans[seq->n_spans - 1].shift : 0;
            push_span(
                seq,
                (rp_span){.page = take_block(pool), .position = rp_seq_end(seq), .shift = shift});
        }
        rp_span *last = &seq->spans[seq->n_spans - 1];
        const int32_t added = rp_smaller(count, rp_seq_room(seq));
        RP_ASSERT(pool->pages[last->page].filled == last->first + last->count); /* P2 */
        last->count = (int16_t)(last->count + added);
        pool->pages[last->page].filled += added;
        seq->length += added;
        count -= added;
    }
    RP_ASSERT(rp_seq_is_valid(seq, pool));
}

void rp_seq_retract(rp_seq *seq, rp_pages *pool, int32_t count) {
    rp_span *last = &seq->spans[seq->n_spans - 1];
    RP_ASSERT(count < last->count &&
              pool->pages[last->page].filled == last->first + last->count); /* P2 */
    last->count = (int16_t)(last->count - count);
    pool->pages[last->page].filled -= count;
    seq->length -= count;
    if (seq->exact_length > seq->length) seq->exact_length = seq->length;
}

bool rp_seq_replace(rp_seq *seq, rp_pages *pool, int32_t block, int32_t page) {
    const int32_t own = seq->spans[block].page;
    const bool holds = rp_seq_holds_window(seq, pool, block);
    const bool is_lacking = rp_window_exists(pool, own) && !rp_window_exists(pool, page);
    const bool can_move = is_lacking && rp_window_holders(pool, own) == holds;
    if (holds && is_lacking && !can_move) return false;
    rp_pages_hold(pool, page);
    if (holds) rp_window_release(pool, own);
    if (can_move) rp_window_move(pool, page, own);
    if (holds) rp_window_hold(pool, page);
    rp_pages_release(pool, own);
    seq->spans[block].page = page;
    return true;
}

void rp_seq_keep_blocks(rp_seq *seq, rp_pages *pool, int32_t count) {
    while (seq->n_spans > count) rp_seq_release_span(seq, pool, --seq->n_spans);
    seq->first_window = rp_smaller(seq->first_window, count);
    seq->exact_length = seq->length = count * RP_PAGE_TOKENS;
}

void rp_seq_clear(rp_seq *seq, rp_pages *pool) {
    rp_seq_slide(seq, pool, INT32_MAX); /* so that the newest window pages are the last to go */
    rp_seq_keep_blocks(seq, pool, 0);
    rp_free(seq->spans);
    *seq = (rp_seq){0};
}
