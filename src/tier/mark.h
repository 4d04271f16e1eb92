/* tier/mark.h: reading and making the mark that holds an API key's generation (names.h).
 *
 * These call the store, so they may block. */
#ifndef RP_TIER_MARK_H
#define RP_TIER_MARK_H

#include "tier/storage.h"

typedef struct {
    bool found, is_whole;
    rp_digest generation; /* zeros unless it is whole */
} rp_mark;

rp_status rp_mark_read(rp_storage *store, const rp_digest *name, rp_mark *out, rp_error *err);

/* Draws a new generation if the mark is missing or damaged, and counts the mark as used. */
rp_status rp_mark_find_generation(rp_storage *store, const rp_stored *item, rp_digest *out,
                                  rp_error *err);

#endif
