/* Checkpoints of recurrent state in the stores. The pages of one form a chain of their own, a
 * *branch*, which the workers read and write as they do any other. */
#include "base/alloc.h"
#include "base/bounds.h"
#include "tier/names.h"
#include "tier/state.h"

/* A branch that no worker knows yet, with all of its lanes shut. NULL if memory runs out. */
static rp_chain *create_branch(const rp_chain *chain, int32_t n_pages) {
    const int32_t n_parts = chain->tiers->options.state_pages;
    rp_chain *branch = rp_alloc(1, sizeof *branch);
    if (!branch) return NULL;
    *branch = (rp_chain){.tiers = chain->tiers,
                         .account = chain->account,
                         .opened_at = chain->opened_at - n_pages,
                         .links = rp_alloc((size_t)n_parts, sizeof *branch->links),
                         .n_prompt_links = n_parts,
                         .n_links = n_parts,
                         .reading_from = -1,
                         .kind = RP_RECORD_STATE};
    for (int t = 0; t < RP_MAX_TIERS; t++) branch->lanes[t].state = RP_LANE_SHUT;
    bool is_named = branch->links != NULL;
    for (int32_t i = 0; is_named && i < n_parts; i++) {
        is_named = rp_name_state(&chain->links[n_pages - 1].key, i, &branch->links[i].key) == RP_OK;
    }
    if (is_named) return branch;
    rp_chain_destroy(branch);
    return NULL;
}

static bool is_usable(const rp_lane *lane) {
    return lane->state != RP_LANE_SHUT && lane->has_generation;
}

/* A branch keeps its chain's generation, for T4. */
static rp_lane open_lane(const rp_lane *lane) {
    return (rp_lane){.state = RP_LANE_OPEN, .has_generation = true, .generation = lane->generation};
}

int32_t rp_chain_find_checkpoint(rp_chain *chain) {
    if (chain->blocks && rp_chain_is_asking(chain->blocks)) return -1;
    int32_t last = 0;
    pthread_mutex_lock(&chain->tiers->lock);
    for (int t = 0; t < chain->tiers->count && last >= 0; t++) {
        const rp_lane *lane = &chain->lanes[t];
        if (lane->state == RP_LANE_SHUT || chain->tiers->tiers[t].down) continue;
        last = lane->state == RP_LANE_ASKING ? -1 : rp_larger(last, lane->checkpoint);
    }
    pthread_mutex_unlock(&chain->tiers->lock);
    return last;
}

rp_chain *rp_chain_open_checkpoint(rp_chain *chain, int32_t n_pages) {
    rp_chain *branch = create_branch(chain, n_pages);
    if (!branch) return NULL;
    pthread_mutex_lock(&chain->tiers->lock);
    for (int t = 0; t < chain->tiers->count; t++) {
        const rp_lane *lane = &chain->lanes[t];
        if (!is_usable(lane) || lane->checkpoint != n_pages) continue;
        branch->lanes[t] = open_lane(lane);
        for (int32_t i = 0; i < branch->n_links; i++) branch->links[i].presence[t] = RP_PRESENT;
    }
    rp_chain_enlist(branch);
    pthread_mutex_unlock(&chain->tiers->lock);
    return branch;
}

void rp_chain_skip_checkpoint(rp_chain *chain, int32_t n_pages) {
    pthread_mutex_lock(&chain->tiers->lock);
    for (rp_lane *lane = chain->lanes; lane < chain->lanes + chain->tiers->count; lane++) {
        if (lane->state != RP_LANE_OPEN || lane->checkpoint != n_pages) continue;
        lane->state = RP_LANE_ASKING;
        lane->checkpoint = 0;
        lane->n_unprobed = n_pages - 1;
    }
    pthread_cond_broadcast(&chain->tiers->changed);
    pthread_mutex_unlock(&chain->tiers->lock);
}

static bool lacks(const rp_lane *lane, int32_t n_pages) {
    return is_usable(lane) && !lane->drops_writes && lane->checkpoint < n_pages;
}

void rp_chain_offer_checkpoint(rp_chain *chain, int32_t n_pages, const uint64_t *loans) {
    rp_tiers *tiers = chain->tiers;
    bool is_wanted = false;
    pthread_mutex_lock(&tiers->lock);
    for (int t = 0; t < tiers->count; t++) is_wanted |= lacks(&chain->lanes[t], n_pages);
    pthread_mutex_unlock(&tiers->lock);
    rp_chain *branch =
        is_wanted && n_pages <= chain->n_links ? create_branch(chain, n_pages) : NULL;
    if (!branch) return;
    for (; branch->n_offered < branch->n_links; branch->n_offered++) {
        branch->links[branch->n_offered].source = loans[branch->n_offered];
    }
    pthread_mutex_lock(&tiers->lock);
    for (int t = 0; t < tiers->count; t++) {
        if (lacks(&chain->lanes[t], n_pages)) {
            branch->lanes[t] = open_lane(&chain->lanes[t]);
            chain->lanes[t].checkpoint = n_pages;
        } else {
            branch->lanes[t].n_handled = branch->n_offered;
        }
    }
    rp_chain_enlist(branch);
    pthread_mutex_unlock(&tiers->lock);
    rp_chain_close(&branch);
}

/* Names the worker's items for parts [begin, begin + count) of the checkpoint that follows the
 * chain's page with this key, which is number `n_pages` counted from 1. */
static rp_status name_parts(const rp_chain *chain, rp_worker *w, const rp_digest *key,
                            int32_t n_pages, int32_t begin, int32_t count) {
    for (int32_t i = 0; i < count; i++) {
        if (rp_name_state(key, begin + i, &w->links[i].key) != RP_OK) return rp_no_memory(&w->err);
    }
    return rp_chain_name(chain, w, &chain->lanes[w->tier->index].generation, n_pages + begin,
                         count);
}

static rp_status has_all_parts(const rp_chain *chain, rp_worker *w, const rp_digest *key,
                               int32_t n_pages, bool *is_whole) {
    const int32_t n_parts = chain->tiers->options.state_pages;
    *is_whole = true;
    for (int32_t begin = 0; *is_whole && begin < n_parts; begin += RP_BATCH_ITEMS) {
        const int32_t count = rp_smaller(n_parts - begin, RP_BATCH_ITEMS);
        RP_TRY(name_parts(chain, w, key, n_pages, begin, count));
        RP_TRY(w->store->kind->touch(w->store, w->items, (size_t)count, w->present, &w->err));
        for (int32_t i = 0; i < count; i++) *is_whole &= w->present[i];
    }
    return RP_OK;
}

/* A checkpoint's last part is written last and is the first to be evicted, so it stands for the
 * whole in a search. Only the last checkpoint is asked for in full, and so counts as used. */
rp_status rp_chain_probe_checkpoints(const rp_chain *chain, rp_worker *w, int32_t begin,
                                     int32_t count, rp_probe *out) {
    const int32_t last_part = chain->tiers->options.state_pages - 1;
    rp_digest keys[RP_BATCH_ITEMS];
    *out = (rp_probe){.n_pages = begin + 1};
    for (int32_t i = 0; i < count; i++) {
        keys[i] = w->links[i].key;
        if (rp_name_state(&keys[i], last_part, &w->links[i].key) != RP_OK) {
            return rp_no_memory(&w->err);
        }
    }
    RP_TRY(rp_chain_name(chain, w, &chain->lanes[w->tier->index].generation, begin, count));
    RP_TRY(w->store->kind->touch(w->store, w->items, (size_t)count, w->present, &w->err));
    while (count > 0 && !w->present[count - 1]) count--;
    if (count == 0) return RP_OK;
    out->n_pages = begin + count;
    return has_all_parts(chain, w, &keys[count - 1], out->n_pages, &out->is_whole);
}

/* A store that refuses keeps the damage, and each later read finds it again. */
void rp_chain_discard_checkpoint(const rp_chain *branch, rp_worker *w) {
    for (int32_t i = branch->n_links - 1; i >= 0; i--) {
        w->links[0].key = branch->links[i].key;
        if (rp_chain_name(branch, w, &branch->lanes[w->tier->index].generation, i, 1) != RP_OK ||
            w->store->kind->remove(w->store, &w->items[0], NULL) != RP_OK) {
            return;
        }
    }
}
