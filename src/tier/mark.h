/* tier/mark.h: reading and making the mark that holds an API key's generation (names.h).
 *
 * These call the store, so they may block. */
#ifndef RP_TIER_MARK_H
#define RP_TIER_MARK_H

#include "tier/record.h"
#include "tier/storage.h"

/* A mark is stored as a record that holds a generation. Opening fails for a damaged one. */
enum { RP_MARK_SIZE = RP_RECORD_HEADER + sizeof(rp_digest) };
void rp_mark_seal(const rp_digest *name, const rp_digest *generation, uint8_t out[RP_MARK_SIZE]);
bool rp_mark_open(const rp_digest *name, const void *bytes, size_t size, rp_digest *generation);

typedef struct {
    bool found, is_whole;
    rp_digest generation; /* zeros unless it is whole */
} rp_mark;

rp_status rp_mark_read(rp_storage *store, const rp_digest *name, rp_mark *out, rp_error *err);

/* Draws a new generation if the mark is missing or damaged, and counts the mark as used. */
rp_status rp_mark_find_generation(rp_storage *store, const rp_stored *item, rp_digest *out,
                                  rp_error *err);

#endif
