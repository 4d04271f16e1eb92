#include "kv/seq.h"

#include "base/alloc.h"

rp_status rp_seq_reserve(rp_seq *seq, int32_t length, rp_error *err) {
    const size_t needed = (size_t)rp_pages_for(length);
    return rp_grow(&seq->spans, &seq->capacity, needed, sizeof *seq->spans) ? RP_OK
                                                                            : rp_no_memory(err);
}

static void push_span(rp_seq *seq, int32_t page, int32_t count) {
    seq->spans[seq->n_spans++] = (rp_span){page, 0, (int16_t)count, seq->length, seq->length};
    seq->length += count;
}

void rp_seq_share(rp_seq *seq, rp_pages *pool, int32_t page, int32_t count) {
    rp_pages_hold(pool, page);
    push_span(seq, page, count);
}

/* Whether the next slot of the last page has gone to another sequence. */
static bool must_copy(const rp_seq *seq, const rp_pages *pool) {
    if (seq->length % RP_PAGE_TOKENS == 0) return false;
    const rp_span *last = &seq->spans[seq->n_spans - 1];
    return pool->pages[last->page].filled != last->count;
}

int32_t rp_seq_pages_needed(const rp_seq *seq, const rp_pages *pool, int32_t count) {
    if (count == 0) return 0;
    return rp_pages_for(seq->length + count) - seq->n_spans + must_copy(seq, pool);
}

void rp_seq_extend(rp_seq *seq, rp_pages *pool, int32_t count) {
    if (count > 0 && must_copy(seq, pool)) {
        rp_span *last = &seq->spans[seq->n_spans - 1];
        const int32_t copy = rp_pages_take(pool);
        pool->copy(pool->context, copy, last->page);
        rp_pages_release(pool, last->page);
        last->page = copy;
    }
    while (count > 0) {
        if (seq->length % RP_PAGE_TOKENS == 0) push_span(seq, rp_pages_take(pool), 0);
        rp_span *last = &seq->spans[seq->n_spans - 1];
        const int32_t room = RP_PAGE_TOKENS - last->count, added = count < room ? count : room;
        last->count = (int16_t)(last->count + added);
        pool->pages[last->page].filled = last->count;
        seq->length += added;
        count -= added;
    }
}

void rp_seq_replace(rp_seq *seq, rp_pages *pool, int32_t block, int32_t page) {
    rp_pages_hold(pool, page);
    rp_pages_release(pool, seq->spans[block].page);
    seq->spans[block].page = page;
}

void rp_seq_clear(rp_seq *seq, rp_pages *pool) {
    for (int32_t i = seq->n_spans - 1; i >= 0; i--) rp_pages_release(pool, seq->spans[i].page);
    rp_free(seq->spans);
    *seq = (rp_seq){0};
}
