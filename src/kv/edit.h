/* kv/edit.h: removing, copying and moving a sequence's tokens, by position.
 *
 *   before              [0 1 2 3 4 5 6 7]
 *   remove [2, 4)       [0 1]   [4 5 6 7]    a hole; the page is now held twice
 *   shift [4, 8) by -2  [0 1][2 3 4 5]       no byte of the page has changed
 *
 * Only span lists change, so an edit never shows in a sequence that shares the pages. Ranges are
 * half-open, a negative bound is open, and holes within a range are left out of it. A failed call
 * changes nothing. One thread at a time for each pool.
 *
 * An edit can bring any token into a sliding window, so the pool's pages must be whole. */
#ifndef RP_KV_EDIT_H
#define RP_KV_EDIT_H

#include "kv/seq.h"

/* From each of seqs[0, n_seqs). It allocates only to cut a hole within a span. */
rp_status rp_seq_remove(rp_seq *seqs, int32_t n_seqs, rp_pages *pool, int32_t begin, int32_t end,
                        rp_error *err);

/* Removes the whole spans whose flag is set, in one pass. This alone works in a pool with windows,
 * if the first span stays and S4 still holds. */
void rp_seq_drop_spans(rp_seq *seq, rp_pages *pool, const bool *dropped);

/* Gives `to` the range's tokens at the same positions, which must be vacant there. */
rp_status rp_seq_copy(const rp_seq *from, rp_seq *to, rp_pages *pool, int32_t begin, int32_t end,
                      rp_error *err);

/* Empties all of seqs[0, n_seqs) but seqs[kept]. */
void rp_seq_keep(rp_seq *seqs, int32_t n_seqs, rp_pages *pool, int32_t kept);

/* Adds `distance` to the positions of the range's tokens. They may pass others, but not land on
 * them or outside [0, RP_MAX_POSITION). */
rp_status rp_seq_shift(rp_seq *seq, rp_pages *pool, int32_t begin, int32_t end, int32_t distance,
                       rp_error *err);

/* -1 for an empty sequence. */
int32_t rp_seq_pos_min(const rp_seq *seq);
int32_t rp_seq_pos_max(const rp_seq *seq);

/* If nothing else holds its last page, frees the slots after its end, so that a sequence whose tail
 * was cut can grow again without a copy. */
void rp_seq_reclaim(const rp_seq *seq, rp_pages *pool);

#endif
