/* cache/checkpoints.h: places in the tree at which the cache keeps what a request needs to resume
 * there: the state of a model's recurrent layers, and the pages of its windows.
 *
 *   root -- [64] -- [64 ...*...] -- [64] -- [40 ..*]      * a checkpoint
 *                          ^ resumable   ^ matched
 *
 * A recurrent state cannot be rewound. So of the tokens that a lookup has *matched*, only those up
 * to the last checkpoint are *resumable*, and the rest are computed again, to the same bits. Where
 * checkpoints lie therefore decides the time that a prompt takes, and never its reply. A model with
 * only windows can resume wherever it still has a window's pages, which a checkpoint makes sure of.
 *
 * C4. The tree has all of the tokens before a checkpoint.
 * C5. After a checkpoint is added, the path up to it has at most RP_PATH_CHECKPOINTS.
 *
 * A checkpoint's *worth* is the tokens that it saves over the one before it, divided by its age.
 * Wherever one must go, the one of least worth does, so a long path keeps many near its end and a
 * few further back. rp_cache_evict weighs checkpoints against pages.
 *
 * Checkpoints without a state share pages with their neighbours, so the tokens between them say
 * little about their cost. Of those, guesses go first, unless a branch has been idle many times as
 * long. The others go with their tokens, least recently used first. Engine thread only. */
#ifndef RP_CACHE_CHECKPOINTS_H
#define RP_CACHE_CHECKPOINTS_H

#include "cache/cache.h"
#include "kv/states.h"

enum { RP_PATH_CHECKPOINTS = 16 };

typedef struct {
    rp_state state; /* NULL in a model without recurrent layers */
    int32_t length; /* the tokens before it; 0 for no checkpoint */
    bool is_guess;  /* a request is unlikely to resume here, so it has an eighth of the worth */
    bool is_likely; /* as guesses without a state go: it outlasts the others */
    bool is_tiered; /* it was given to the tiers, or came from them */
    bool is_shared; /* other conversations are likely to resume here too */
} rp_state_checkpoint;

/* The last checkpoint within the first `limit` tokens of a match. It changes nothing. The state is
 * good until the cache next changes, unless it is held. */
rp_state_checkpoint rp_cache_find_checkpoint(const rp_prefix_match *match, int32_t limit);

/* The same among those that are tiered. */
rp_state_checkpoint rp_cache_find_tiered_checkpoint(const rp_prefix_match *match, int32_t limit);

/* Marks that last checkpoint, if there is one, as just used. */
void rp_cache_renew_checkpoint(rp_cache *cache, const rp_prefix_match *match, int32_t limit);

/* The same for the one at which a request resumes. If its prompt is the first that goes on from
 * there, it is most likely a conversation's next turn, and the checkpoint has served: it becomes a
 * guess. Otherwise it is shared or repeated, and is no guess. */
void rp_cache_resume_at_checkpoint(rp_cache *cache, const rp_prefix_match *match, bool goes_on);

/* For a conversation that moves on, if checkpoints have no state: those on the match's path become
 * guesses, unless they are shared. Adding one again makes up for that. */
void rp_cache_leave_checkpoints(const rp_prefix_match *match);

/* Caches any state, which the caller holds, as that after the first checkpoint.length tokens. If
 * the cache has a checkpoint there, it keeps that one. It does nothing if the tree lacks some of
 * the tokens, if it would keep nothing of use, or if memory runs out. */
void rp_cache_add_checkpoint(rp_cache *cache, const rp_tenant *tenant, const int32_t *tokens,
                             rp_state_checkpoint checkpoint);

/* Of all the tenants with this key. */
int32_t rp_cache_count_checkpoints(const rp_cache *cache, const rp_digest *key);

#endif
