/* cache/thinning.h: which checkpoint goes when there are too many. See checkpoints.h for worth. */
#ifndef RP_CACHE_THINNING_H
#define RP_CACHE_THINNING_H

#include "cache/tree.h"

/* Restores C5 for a checkpoint that was just added, which stays. */
void rp_thin_path(rp_cache *cache, rp_state_entry *added);

/* Drops the checkpoint of least worth among those that no sequence holds; or else `last`, which
 * lies in a leaf that is next to go, if that is worth less for the pages that it keeps. False if
 * there is neither. */
bool rp_thin_cache(rp_cache *cache, rp_state_entry *last);

#endif
