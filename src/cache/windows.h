/* cache/windows.h: which idle window pages (kv/windows.h) the cache keeps.
 *
 * A checkpoint keeps those of the window before it, and a donor those of its last turn. Both keep
 * the first block's too, which every sequence holds (S4). All others are dropped before anything
 * else is evicted. */
#ifndef RP_CACHE_WINDOWS_H
#define RP_CACHE_WINDOWS_H

#include "cache/tree.h"

/* Drops the window pages that have been idle for longest, of those that nothing keeps. False if
 * there are none. */
bool rp_drop_loose_window(rp_cache *cache);

#endif
