/* cache/wholes.h: keeps a plan from taking a part of a picture or a recording. */
#ifndef RP_CACHE_WHOLES_H
#define RP_CACHE_WHOLES_H

#include "cache/plan.h"

/* The whole that a cut before token `at` would break; if there is none, the empty range there. */
rp_token_range rp_whole_around(const rp_wish *wish, int32_t at);

/* Takes from the plan's pieces each whole that they have only a part of. True if there was one. */
bool rp_drop_broken_wholes(rp_plan *plan, const rp_wish *wish);

#endif
