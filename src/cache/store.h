/* cache/store.h: bytes under a tenant and a name, within a bound. The least recently used go first.
 *
 * One thread at a time. A NULL store is empty and keeps nothing. */
#ifndef RP_CACHE_STORE_H
#define RP_CACHE_STORE_H

#include "cache/cache.h"

typedef struct rp_store rp_store;

enum { RP_STORE_OVERHEAD = 192 }; /* bytes that each entry counts for, beyond its own */

rp_status rp_store_create(uint64_t limit, rp_store **out, rp_error *err);
void rp_store_free(rp_store **store);

uint64_t rp_store_used(const rp_store *store);

/* Marks the entry as just used. Its bytes last until the next put or drop. NULL if there is none.
 */
const void *rp_store_get(rp_store *store, const rp_tenant *tenant, const rp_digest *name,
                         size_t *size /* may be NULL */);

/* Makes or replaces an entry, whose bytes the caller then writes. They are aligned for any type.
 * NULL if it could never fit, or memory runs out. */
void *rp_store_put(rp_store *store, const rp_tenant *tenant, const rp_digest *name, size_t size);

/* Drops a tenant's entries; with a NULL salt, those of all the tenants with this key. */
void rp_store_drop(rp_store *store, const rp_digest *key, const rp_digest *salt);

#endif
