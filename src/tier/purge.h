/* tier/purge.h: deletes one API key's pages from a store, which is the second half of a flush. */
#ifndef RP_TIER_PURGE_H
#define RP_TIER_PURGE_H

#include <stdatomic.h>

#include "tier/storage.h"

/* Deletes the pages that are tagged for this mark (names.h), which must have been removed before.
 *
 * An untagged page does not tell whose it is. So those are deleted only if no other key can own
 * them, which is when every mark that is left has a tagged generation.
 *
 * It goes through the whole store, and raises *progress all the while. */
rp_status rp_purge(rp_storage *store, const rp_digest *mark, _Atomic uint64_t *progress,
                   rp_error *err);

#endif
