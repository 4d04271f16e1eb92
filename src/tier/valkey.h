/* tier/valkey.h: a store in a Valkey or Redis server. Only the program links it, not the library.
 *
 * An item is a string under "reprise:" and its name, which expires a week after its last use. The
 * server's `maxmemory` is the bound. */
#ifndef RP_TIER_VALKEY_H
#define RP_TIER_VALKEY_H

#include "tier/storage.h"
#include "tier/url.h"

/* It connects when it is first used, and again after a failure. A thread that uses it must block or
 * ignore SIGPIPE. The caller frees *out. */
rp_status rp_valkey_storage_open(const rp_valkey_address *address, rp_storage **out, rp_error *err);

#endif
