/* kv/seq.h: one token sequence, held as spans of pages from a shared pool.
 *
 *   a: [p3][p7][p9]    After a cache hit, p3 and p7 have two holders.
 *   b: [p3][p7][p4]    A page whose next slot is taken is copied before b appends to it.
 *
 * S1. Block k, tokens [64k, 64k + 64), is span k, from slot 0 of its page. So attention meets the
 *     same tiles however the sequence came to be.
 *
 * A sequence starts as {0}. A failed call changes nothing. Engine thread only. */
#ifndef RP_KV_SEQ_H
#define RP_KV_SEQ_H

#include "kv/pages.h"

typedef struct {
    rp_span *spans;
    size_t capacity;
    int32_t n_spans;
    int32_t length; /* in tokens */
} rp_seq;

/* Makes room for the spans of `length` tokens. The calls below need it, and cannot fail. */
rp_status rp_seq_reserve(rp_seq *seq, int32_t length, rp_error *err);

/* Appends a block that is computed already: the first `count` slots of `page`. The sequence must
 * end on a whole block. */
void rp_seq_share(rp_seq *seq, rp_pages *pool, int32_t page, int32_t count);

/* How many free pages rp_seq_extend needs for `count` more tokens, as things stand. */
int32_t rp_seq_pages_needed(const rp_seq *seq, const rp_pages *pool, int32_t count);

/* Claims slots for `count` more tokens, which the next forward pass must compute. */
void rp_seq_extend(rp_seq *seq, rp_pages *pool, int32_t count);

/* Swaps a block's page for one with the same contents. */
void rp_seq_replace(rp_seq *seq, rp_pages *pool, int32_t block, int32_t page);

/* Releases the pages and leaves the sequence as {0}. */
void rp_seq_clear(rp_seq *seq, rp_pages *pool);

#endif
