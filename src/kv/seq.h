/* kv/seq.h: one token sequence, held as spans of pages from a shared pool.
 *
 *   a: [p3][p7][p9]    After a cache hit, p3 and p7 have two holders.
 *   b: [p3][p7][p4]    A page whose next slot is taken is copied before b appends to it.
 *
 * S1. Spans are in order of position and do not overlap, and each holds its page once.
 * S2. Tokens [0, exact_length) have the bits that a cold prefill would give. Among them block k,
 *     tokens [64k, 64k + 64), is span k, unshifted and from slot 0 of its page. So attention meets
 *     the same tiles however the sequence came to be.
 * S3. New tokens take on the shift of the span before them. So they can fill up its page, and a
 *     chat that is shifted in every turn still has full pages and one shift.
 * S4. In a pool with windows (windows.h), it holds the window pages of its spans from
 *     `first_window` on, and of its first span, which token eviction can bring back into a window.
 *     It can be extended only if those reach back over a whole window.
 *
 * A sequence starts as {0}. A failed call changes nothing. One thread at a time for each pool. */
#ifndef RP_KV_SEQ_H
#define RP_KV_SEQ_H

#include "kv/windows.h"

typedef struct {
    rp_span *spans;
    size_t capacity;
    int32_t n_spans;
    int32_t length; /* in tokens; holes between positions do not count */
    int32_t exact_length;
    int32_t first_window;
} rp_seq;

/* Makes room to grow to `length` tokens by sharing blocks and extending; or for `count` spans in
 * all. The calls below need that room, and cannot fail. */
rp_status rp_seq_reserve(rp_seq *seq, int32_t length, rp_error *err);
rp_status rp_seq_reserve_spans(rp_seq *seq, int32_t count, rp_error *err);

/* Whether S1, S2 and S4 hold, as far as the spans show. For asserts. */
bool rp_seq_is_valid(const rp_seq *seq, const rp_pages *pool);

/* The position after its last token. */
int32_t rp_seq_end(const rp_seq *seq);

/* Appends an exact block that is computed already: the first `count` slots of `page`. The sequence
 * must be exact and end on a whole block. Here and in rp_seq_graft, a page that lacks its window
 * pages makes it let go of those before. */
void rp_seq_share(rp_seq *seq, rp_pages *pool, int32_t page, int32_t count);

/* The same, but without holding the page. This builds a *view*: a list of the blocks that a
 * sequence would have, by which its cost can be measured. A view is good until the cache next
 * changes. Either rp_seq_hold makes a sequence of it, or its owner frees `spans`. */
void rp_seq_view_block(rp_seq *view, int32_t page, int32_t count);
void rp_seq_hold(const rp_seq *view, rp_pages *pool);

/* Completes a view: sets its `first_window`. False if it lacks window pages that it needs. */
bool rp_seq_view_window(rp_seq *view, const rp_pages *pool);

static inline bool rp_seq_holds_window(const rp_seq *seq, const rp_pages *pool, int32_t span) {
    return rp_has_windows(pool) && (span == 0 || span >= seq->first_window);
}

/* Of the spans whose window pages it holds, how many have this number of holders. */
int32_t rp_seq_count_windows(const rp_seq *seq, const rp_pages *pool, int32_t holders);

/* Lets go of the window pages that it does not need once it has `length` tokens. */
void rp_seq_slide(rp_seq *seq, rp_pages *pool, int32_t length);

/* Lets go of one span's pages, and leaves the list as it is. */
void rp_seq_release_span(const rp_seq *seq, rp_pages *pool, int32_t span);

/* Appends tokens that were computed elsewhere, and so are not exact here. The span's position must
 * not be below the sequence's end; its index is ignored. */
void rp_seq_graft(rp_seq *seq, rp_pages *pool, rp_span span);

/* What rp_seq_extend needs for `count` more tokens, as things stand: how many new blocks, and how
 * many free pages for those and their window pages. */
int32_t rp_seq_blocks_needed(const rp_seq *seq, const rp_pages *pool, int32_t count);
int32_t rp_seq_pages_needed(const rp_seq *seq, const rp_pages *pool, int32_t count);

/* Claims slots for `count` more tokens at its end, which the next forward pass must compute. */
void rp_seq_extend(rp_seq *seq, rp_pages *pool, int32_t count);

/* Gives back the last `count` slots that it claimed, which lie after the first of its last span.
 * Until another sequence claims them they keep their bytes, and it may claim them again. */
void rp_seq_retract(rp_seq *seq, rp_pages *pool, int32_t count);

/* Swaps an exact block's page for one with the same contents, which gets the window pages if it has
 * none. False, with no change, if it needs them and another sequence holds them too. */
bool rp_seq_replace(rp_seq *seq, rp_pages *pool, int32_t block, int32_t page);

/* Cuts an exact sequence back to its first `count` whole blocks. */
void rp_seq_keep_blocks(rp_seq *seq, rp_pages *pool, int32_t count);

/* Releases the pages and leaves the sequence as {0}. */
void rp_seq_clear(rp_seq *seq, rp_pages *pool);

/* Tokens [offset, offset + count) of a span. */
static inline rp_span rp_span_part(rp_span span, int32_t offset, int32_t count) {
    span.first = (int16_t)(span.first + offset);
    span.count = (int16_t)count;
    span.index += offset;
    span.position += offset;
    return span;
}

static inline rp_span rp_span_moved(rp_span span, int32_t distance) {
    span.position += distance;
    span.shift += distance;
    return span;
}

/* The slots of its page that lie after it. */
static inline int32_t rp_span_room(const rp_span *span) {
    return RP_PAGE_TOKENS - span->first - span->count;
}

static inline int32_t rp_seq_room(const rp_seq *seq) {
    return seq->n_spans > 0 ? rp_span_room(&seq->spans[seq->n_spans - 1]) : 0;
}

/* The position after its last token. */
static inline int32_t rp_span_end(const rp_span *span) {
    return span->position + span->count;
}

#endif
