/* tier/record.h: how all that a store keeps is laid out.
 *
 *     "repriset"   version (u64)   XXH3-128 of the rest (16 bytes)   name (32 bytes)   contents
 *
 * The checksum finds damage, and a record that stands under another's name. It is no signature:
 * whoever can write to a store is trusted. Any thread may call. */
#ifndef RP_TIER_RECORD_H
#define RP_TIER_RECORD_H

#include "base/hash.h"

enum { RP_RECORD_VERSION = 1, RP_RECORD_HEADER = 64 };

/* Writes the header before the `size` bytes of contents at record + RP_RECORD_HEADER. */
void rp_record_seal(void *record, const rp_digest *name, size_t size);

/* The contents, or NULL unless the record is whole, has this name and holds `size` bytes. */
const void *rp_record_open(const void *record, size_t record_size, const rp_digest *name,
                           size_t size);

#endif
