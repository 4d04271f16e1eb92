#include "kv/seq.h"

#include "base/alloc.h"

rp_status rp_seq_reserve_spans(rp_seq *seq, int32_t count, rp_error *err) {
    return rp_grow(&seq->spans, &seq->capacity, (size_t)count, sizeof *seq->spans)
               ? RP_OK
               : rp_no_memory(err);
}

rp_status rp_seq_reserve(rp_seq *seq, int32_t length, rp_error *err) {
    const int32_t added = length > seq->length ? length - seq->length : 0;
    return rp_seq_reserve_spans(seq, seq->n_spans + rp_pages_for(added), err);
}

int32_t rp_seq_end(const rp_seq *seq) {
    if (seq->n_spans == 0) return 0;
    const rp_span *last = &seq->spans[seq->n_spans - 1];
    return last->position + last->count;
}

static void push_span(rp_seq *seq, rp_span span) {
    span.index = seq->length;
    seq->spans[seq->n_spans++] = span;
    seq->length += span.count;
}

void rp_seq_share(rp_seq *seq, rp_pages *pool, int32_t page, int32_t count) {
    rp_pages_hold(pool, page);
    push_span(seq, (rp_span){.page = page, .count = (int16_t)count, .position = seq->length});
    seq->exact_length = seq->length;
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
    rp_pages_hold(pool, span.page);
    push_span(seq, span);
}

static int32_t room(const rp_seq *seq) {
    return seq->n_spans > 0 ? rp_span_room(&seq->spans[seq->n_spans - 1]) : 0;
}

/* Whether the next slot of the last page has gone to other tokens. */
static bool must_copy(const rp_seq *seq, const rp_pages *pool) {
    if (room(seq) == 0) return false;
    return pool->pages[seq->spans[seq->n_spans - 1].page].filled != RP_PAGE_TOKENS - room(seq);
}

int32_t rp_seq_pages_needed(const rp_seq *seq, const rp_pages *pool, int32_t count) {
    if (count == 0) return 0;
    return must_copy(seq, pool) + (count > room(seq) ? rp_pages_for(count - room(seq)) : 0);
}

void rp_seq_extend(rp_seq *seq, rp_pages *pool, int32_t count) {
    if (count > 0 && must_copy(seq, pool)) {
        rp_span *last = &seq->spans[seq->n_spans - 1];
        const int32_t copy = rp_pages_take(pool);
        pool->copy(pool->context, copy, last->page);
        rp_pages_release(pool, last->page);
        last->page = copy;
    }
    if (seq->exact_length == seq->length) seq->exact_length += count;
    while (count > 0) {
        if (room(seq) == 0) {
            const int64_t shift = seq->n_spans > 0 ? seq->spans[seq->n_spans - 1].shift : 0;
            push_span(seq, (rp_span){.page = rp_pages_take(pool),
                                     .position = rp_seq_end(seq),
                                     .shift = shift});
        }
        rp_span *last = &seq->spans[seq->n_spans - 1];
        const int32_t added = count < room(seq) ? count : room(seq);
        last->count = (int16_t)(last->count + added);
        pool->pages[last->page].filled = last->first + last->count;
        seq->length += added;
        count -= added;
    }
}

void rp_seq_retract(rp_seq *seq, rp_pages *pool, int32_t count) {
    rp_span *last = &seq->spans[seq->n_spans - 1];
    last->count = (int16_t)(last->count - count);
    pool->pages[last->page].filled -= count;
    seq->length -= count;
    if (seq->exact_length > seq->length) seq->exact_length = seq->length;
}

void rp_seq_replace(rp_seq *seq, rp_pages *pool, int32_t block, int32_t page) {
    rp_pages_hold(pool, page);
    rp_pages_release(pool, seq->spans[block].page);
    seq->spans[block].page = page;
}

void rp_seq_keep_blocks(rp_seq *seq, rp_pages *pool, int32_t count) {
    while (seq->n_spans > count) rp_pages_release(pool, seq->spans[--seq->n_spans].page);
    seq->exact_length = seq->length = count * RP_PAGE_TOKENS;
}

void rp_seq_clear(rp_seq *seq, rp_pages *pool) {
    rp_seq_keep_blocks(seq, pool, 0);
    rp_free(seq->spans);
    *seq = (rp_seq){0};
}
