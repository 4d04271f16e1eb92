#include "kv/edit.h"

#include <string.h>

#include "base/assert.h"
#include "base/bounds.h"

typedef struct {
    int32_t begin, end;
} range;

static rp_status read_range(int32_t begin, int32_t end, range *out, rp_error *err) {
    *out = (range){begin < 0 ? 0 : begin, end < 0 ? INT32_MAX : end};
    if (out->begin <= out->end) return RP_OK;
    return rp_fail(err, RP_INVALID, "the range [%d, %d) ends before it begins", begin, end);
}

/* Its count is 0 if the two do not meet. */
static rp_span part_within(rp_span span, range r) {
    const int32_t begin = rp_larger(span.position, r.begin);
    const int32_t end = rp_smaller(span.position + span.count, r.end);
    return begin < end ? rp_span_part(span, begin - span.position, end - begin) : (rp_span){0};
}

/* The first span that ends after `position`, or n_spans. */
static int32_t find_span(const rp_seq *seq, int32_t position) {
    int32_t low = 0, high = seq->n_spans;
    while (low < high) {
        const int32_t middle = low + (high - low) / 2;
        if (rp_span_end(&seq->spans[middle]) <= position) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return low;
}

static bool holds_any(const rp_seq *seq, range r) {
    const int32_t first = find_span(seq, r.begin);
    return first < seq->n_spans && part_within(seq->spans[first], r).count > 0;
}

/* Whether the range has tokens of one span on both sides. */
static bool splits_span(const rp_seq *seq, range r) {
    if (!holds_any(seq, r)) return false;
    const rp_span *span = &seq->spans[find_span(seq, r.begin)];
    return span->position < r.begin && r.end < rp_span_end(span);
}

/* The range must hold a token, and there must be room for a span that is split. */
static void cut(rp_seq *seq, rp_pages *pool, range r) {
    const int32_t first = find_span(seq, r.begin);
    int32_t end = first + 1;
    while (end < seq->n_spans && seq->spans[end].position < r.end) end++;

    const rp_span edges[] = {part_within(seq->spans[first], (range){0, r.begin}),
                             part_within(seq->spans[end - 1], (range){r.end, INT32_MAX})};
    int32_t n_edges = 0;
    for (int i = 0; i < 2; i++) {
        if (edges[i].count == 0) continue;
        rp_pages_hold(pool, edges[i].page);
        n_edges++;
    }
    for (int32_t i = end - 1; i >= first; i--) rp_pages_release(pool, seq->spans[i].page);

    seq->length = seq->spans[first].index;
    memmove(seq->spans + first + n_edges, seq->spans + end,
            (size_t)(seq->n_spans - end) * sizeof *seq->spans);
    seq->n_spans += n_edges - (end - first);
    for (int32_t i = 0, at = first; i < 2; i++) {
        if (edges[i].count > 0) seq->spans[at++] = edges[i];
    }
    for (int32_t i = first; i < seq->n_spans; i++) {
        seq->spans[i].index = seq->length;
        seq->length += seq->spans[i].count;
    }
    /* An exact token's position is its index. */
    seq->exact_length = rp_smaller(seq->exact_length, r.begin);
    RP_ASSERT(rp_seq_is_valid(seq, pool));
}

rp_status rp_seq_remove(rp_seq *seqs, int32_t n_seqs, rp_pages *pool, int32_t begin, int32_t end,
                        rp_error *err) {
    range r;
    RP_TRY(read_range(begin, end, &r, err));
    for (rp_seq *seq = seqs; seq < seqs + n_seqs; seq++) {
        if (splits_span(seq, r)) RP_TRY(rp_seq_reserve_spans(seq, seq->n_spans + 1, err));
    }
    for (rp_seq *seq = seqs; seq < seqs + n_seqs; seq++) {
        if (holds_any(seq, r)) cut(seq, pool, r);
    }
    return RP_OK;
}

void rp_seq_drop_spans(rp_seq *seq, rp_pages *pool, const bool *dropped) {
    const int32_t n_spans = seq->n_spans;
    int32_t first_window = seq->first_window;
    seq->n_spans = seq->length = 0;
    for (int32_t i = 0; i < n_spans; i++) {
        rp_span span = seq->spans[i];
        if (dropped[i]) {
            rp_seq_release_span(seq, pool, i);
            first_window -= i < seq->first_window;
            seq->exact_length = rp_smaller(seq->exact_length, span.position);
        } else {
            span.index = seq->length;
            seq->spans[seq->n_spans++] = span;
            seq->length += span.count;
        }
    }
    seq->first_window = first_window;
    RP_ASSERT(rp_seq_is_valid(seq, pool));
}

/* A sequence's tokens within a range, read span by span, and the distance that they are to move. */
typedef struct {
    const rp_seq *seq;
    range range;
    int32_t distance;
    int32_t next;
} source;

static source open_source(const rp_seq *seq, range r, int32_t distance) {
    return (source){seq, r, distance, find_span(seq, r.begin)};
}

/* Its count is 0 at the end. */
static rp_span peek(const source *s) {
    return s->next < s->seq->n_spans ? part_within(s->seq->spans[s->next], s->range) : (rp_span){0};
}

static rp_status place(rp_seq *seq, rp_pages *pool, rp_span span, int32_t distance, rp_error *err) {
    const int64_t position = (int64_t)span.position + distance;
    if (position < 0 || position + span.count > RP_MAX_POSITION) {
        return rp_fail(err, RP_INVALID, "a shift by %d takes a token out of the positions 0 to %d",
                       distance, RP_MAX_POSITION - 1);
    }
    if (position < rp_seq_end(seq)) {
        return rp_fail(err, RP_INVALID, "position %d is occupied; remove its token first",
                       (int32_t)position);
    }
    rp_seq_graft(seq, pool, rp_span_moved(span, distance));
    return RP_OK;
}

/* Replaces the sequence by the sources' tokens, merged in order of position. The new list is made
 * beside the old one, which therefore survives a failure. */
static rp_status merge(rp_seq *seq, rp_pages *pool, source *sources, size_t n_sources,
                       int32_t most_spans, int32_t exact_length, rp_error *err) {
    rp_seq merged = {.exact_length = exact_length};
    rp_status status = rp_seq_reserve_spans(&merged, most_spans, err);
    while (status == RP_OK) {
        source *lowest = NULL;
        int64_t least = INT64_MAX;
        for (source *s = sources; s < sources + n_sources; s++) {
            const rp_span span = peek(s);
            if (span.count == 0 || (int64_t)span.position + s->distance >= least) continue;
            least = (int64_t)span.position + s->distance;
            lowest = s;
        }
        if (!lowest) break;
        status = place(&merged, pool, peek(lowest), lowest->distance, err);
        lowest->next++;
    }
    rp_seq_clear(status == RP_OK ? seq : &merged, pool);
    if (status == RP_OK) *seq = merged;
    RP_ASSERT(rp_seq_is_valid(seq, pool));
    return status;
}

rp_status rp_seq_copy(const rp_seq *from, rp_seq *to, rp_pages *pool, int32_t begin, int32_t end,
                      rp_error *err) {
    range r;
    RP_TRY(read_range(begin, end, &r, err));
    if (!holds_any(from, r)) return RP_OK;
    source sources[] = {open_source(to, (range){0, INT32_MAX}, 0), open_source(from, r, 0)};
    const bool is_prefix = to->length == 0 && r.begin == 0;
    return merge(to, pool, sources, RP_COUNT(sources), to->n_spans + from->n_spans,
                 is_prefix ? rp_smaller(from->exact_length, r.end) : to->exact_length, err);
}

void rp_seq_keep(rp_seq *seqs, int32_t n_seqs, rp_pages *pool, int32_t kept) {
    for (int32_t i = 0; i < n_seqs; i++) {
        if (i != kept) rp_seq_clear(&seqs[i], pool);
    }
}

rp_status rp_seq_shift(rp_seq *seq, rp_pages *pool, int32_t begin, int32_t end, int32_t distance,
                       rp_error *err) {
    range r;
    RP_TRY(read_range(begin, end, &r, err));
    if (distance == 0 || !holds_any(seq, r)) return RP_OK;
    source sources[] = {open_source(seq, (range){0, r.begin}, 0), open_source(seq, r, distance),
                        open_source(seq, (range){r.end, INT32_MAX}, 0)};
    return merge(seq, pool, sources, RP_COUNT(sources), seq->n_spans + 2,
                 rp_smaller(seq->exact_length, r.begin), err);
}

int32_t rp_seq_pos_min(const rp_seq *seq) {
    return seq->n_spans > 0 ? seq->spans[0].position : -1;
}

int32_t rp_seq_pos_max(const rp_seq *seq) {
    return rp_seq_end(seq) - 1;
}

void rp_seq_reclaim(const rp_seq *seq, rp_pages *pool) {
    if (seq->n_spans == 0) return;
    const rp_span *last = &seq->spans[seq->n_spans - 1];
    rp_page *page = &pool->pages[last->page];
    if (page->holders == 1 && page->cache_refs == 0) page->filled = last->first + last->count;
}
