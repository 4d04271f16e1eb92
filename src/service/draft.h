/* service/draft.h: whether a draft model fits its target, and its share of the cache. */
#ifndef RP_SERVICE_DRAFT_H
#define RP_SERVICE_DRAFT_H

#include "chat/chat.h"
#include "model/draft_model.h"

/* Refuses the model at `path` unless its tokens are the target's, but for a few: models of one
 * family name some spare tokens differently. */
rp_status rp_draft_check_vocabulary(const rp_tokenizer *target, const char *path, rp_error *err);

/* Gives it seats out of an eighth of *cache_bytes at most, and takes them off that, of which
 * `least_left` must stay. Without room for one, an MTP head is freed. A model that was asked for
 * gets one even beyond the eighth. */
rp_status rp_draft_take_seats(rp_draft_model **draft, bool is_asked_for, uint64_t least_left,
                              uint64_t *cache_bytes, rp_error *err);

#endif
