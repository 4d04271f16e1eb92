/* A chain: as its owner sees it, and its life among the workers. */
#include <string.h>

#include "base/alloc.h"
#include "base/bounds.h"
#include "tier/names.h"
#include "tier/state.h"

void rp_chain_destroy(rp_chain *chain) {
    rp_free(chain->links);
    rp_free(chain);
}

void rp_chain_enlist(rp_chain *chain) {
    rp_tiers *tiers = chain->tiers;
    chain->number = ++tiers->n_chains;
    chain->next = tiers->chains;
    tiers->chains = chain;
    pthread_cond_broadcast(&tiers->changed);
}

/* A run of tokens below zero spells a hash, so a page that cuts one is named by its rest too. */
static int32_t count_naming(const int32_t *page, int32_t size, int32_t n_known) {
    const int32_t most = rp_smaller(2 * size, n_known);
    int32_t count = size;
    while (count < most && page[count - 1] < 0 && page[count] < 0) count++;
    return count;
}

static bool add_links(rp_chain *chain, const int32_t *tokens, int32_t n_tokens) {
    const int32_t size = chain->tiers->options.page_tokens, count = n_tokens / size;
    if (!rp_grow(&chain->links, &chain->capacity, (size_t)count, sizeof(rp_chain_link)))
        return false;
    for (; chain->n_links < count; chain->n_links++) {
        rp_chain_link *link = &chain->links[chain->n_links];
        *link = (rp_chain_link){0};
        const int32_t at = chain->n_links * size;
        if (rp_name_link(chain->n_links ? &link[-1].key : &chain->root, tokens + at,
                         count_naming(tokens + at, size, n_tokens - at), &link->key) != RP_OK) {
            return false;
        }
    }
    return true;
}

rp_chain *rp_chain_open(rp_tiers *tiers, const rp_digest *key, const rp_digest *salt,
                        const int32_t *prompt, int32_t n_prompt) {
    rp_account *account = rp_tiers_account(tiers, key);
    rp_chain *chain = account ? rp_alloc(1, sizeof *chain) : NULL;
    if (!chain) return NULL;
    *chain = (rp_chain){.tiers = tiers,
                        .account = account,
                        .opened_at = rp_stored_clock(),
                        .n_prompt_links = n_prompt / tiers->options.page_tokens,
                        .reading_from = -1};
    if (rp_name_root(&tiers->options.fingerprint, &account->secret, salt, &chain->root) != RP_OK ||
        !add_links(chain, prompt, n_prompt)) {
        rp_chain_destroy(chain);
        return NULL;
    }
    for (int t = 0; t < tiers->count && tiers->options.state_pages > 0; t++) {
        chain->lanes[t].n_unprobed = chain->n_prompt_links;
    }
    pthread_mutex_lock(&tiers->lock);
    rp_chain_enlist(chain);
    pthread_mutex_unlock(&tiers->lock);
    return chain;
}

void rp_chain_drop_writes(rp_chain *chain, int tier) {
    rp_lane *lane = &chain->lanes[tier];
    chain->tiers->tiers[tier].counts.dropped_pages +=
        (uint64_t)(chain->n_offered - lane->n_handled);
    lane->n_handled = chain->n_offered;
    lane->drops_writes = true;
}

void rp_chain_shut(rp_chain *chain, int tier) {
    chain->lanes[tier].state = RP_LANE_SHUT;
    rp_chain_drop_writes(chain, tier);
}

/* Frees the closed chains that have nothing left to write, and the oldest of too many. */
static void sweep(rp_tiers *tiers) {
    int n_kept = 0;
    for (rp_chain **link = &tiers->chains, *chain; (chain = *link);) {
        bool is_pending = false;
        for (int t = 0; chain->closed && t < tiers->count; t++) {
            if (n_kept == RP_MAX_BACKLOG) rp_chain_shut(chain, t);
            is_pending |= chain->lanes[t].n_handled < chain->n_offered;
        }
        n_kept += is_pending;
        if (!chain->closed || is_pending || chain->n_workers > 0) {
            link = &chain->next;
        } else {
            *link = chain->next;
            rp_chain_destroy(chain);
        }
    }
}

void rp_chain_close(rp_chain **chain) {
    if (!*chain) return;
    rp_tiers *tiers = (*chain)->tiers;
    pthread_mutex_lock(&tiers->lock);
    (*chain)->closed = true;
    (*chain)->read_end = 0;
    sweep(tiers);
    pthread_mutex_unlock(&tiers->lock);
    *chain = NULL;
}

rp_chain *rp_chain_next(rp_worker *worker, bool (*wants)(const rp_chain *chain, int tier)) {
    const int t = worker->tier->index, role = worker == &worker->tier->writer;
    rp_chain *best = NULL;
    for (rp_chain *chain = worker->tier->tiers->chains; chain; chain = chain->next) {
        if (best && chain->lanes[t].turns[role] > best->lanes[t].turns[role]) continue;
        if (wants(chain, t)) best = chain;
    }
    if (!best) return NULL;
    best->lanes[t].turns[role] = ++worker->turn;
    best->n_workers++;
    return best;
}

void rp_chain_leave(rp_chain *chain) {
    chain->n_workers--;
    if (chain->closed) sweep(chain->tiers);
}

/* Each page counts as used a moment before the one that it follows, and the mark after them all. So
 * a store that needs room drops a chain from its end. */
rp_status rp_chain_name(const rp_chain *chain, rp_worker *worker, const rp_digest *generation,
                        int32_t begin, int32_t count) {
    for (int32_t i = 0; i < count; i++) {
        rp_stored *item = &worker->items[i];
        *item = (rp_stored){.used_at = chain->opened_at - 1 - begin - i};
        if (rp_name_page(&chain->account->mark, generation, &worker->links[i].key, &item->name) !=
            RP_OK) {
            return rp_no_memory(&worker->err);
        }
    }
    return RP_OK;
}

rp_status rp_chain_untag(rp_worker *worker, const rp_digest *generation, int32_t index) {
    const rp_status status =
        rp_name_page(NULL, generation, &worker->links[index].key, &worker->items[index].name);
    return status == RP_OK ? RP_OK : rp_no_memory(&worker->err);
}

int rp_chain_source(const rp_chain *chain, int32_t page) {
    for (int t = 0; t < chain->tiers->count; t++) {
        const rp_lane *lane = &chain->lanes[t];
        if (lane->state == RP_LANE_SHUT || chain->tiers->tiers[t].down) continue;
        if (lane->state == RP_LANE_ASKING && page >= lane->n_asked) return RP_UNKNOWN;
        if (chain->links[page].presence[t] == RP_PRESENT) return t;
    }
    return RP_NOWHERE;
}

bool rp_chain_is_asking(rp_chain *chain) {
    bool is_asking = false;
    pthread_mutex_lock(&chain->tiers->lock);
    for (int t = 0; t < chain->tiers->count; t++) {
        is_asking |= chain->lanes[t].state == RP_LANE_ASKING && !chain->tiers->tiers[t].down;
    }
    pthread_mutex_unlock(&chain->tiers->lock);
    return is_asking;
}

int32_t rp_chain_find(rp_chain *chain, int32_t begin, int32_t end) {
    int source = RP_NOWHERE;
    end = rp_smaller(end, chain->n_prompt_links);
    pthread_mutex_lock(&chain->tiers->lock);
    while (begin < end && (source = rp_chain_source(chain, begin)) >= 0) begin++;
    pthread_mutex_unlock(&chain->tiers->lock);
    return source == RP_UNKNOWN ? -1 : begin;
}

void rp_chain_read(rp_chain *chain, int32_t begin, const uint64_t *loans, int32_t count) {
    pthread_mutex_lock(&chain->tiers->lock);
    for (int32_t i = 0; i < count; i++) chain->links[begin + i].target = loans[i];
    chain->read_next = begin;
    chain->read_end = begin + count;
    pthread_cond_broadcast(&chain->tiers->changed);
    pthread_mutex_unlock(&chain->tiers->lock);
}

bool rp_chain_batch_is_out(const rp_chain *chain) {
    return chain->reading_from >= 0 && !chain->tiers->tiers[chain->reading_from].down;
}

bool rp_chain_is_reading(rp_chain *chain) {
    pthread_mutex_lock(&chain->tiers->lock);
    const bool is_reading =
        chain->read_next < chain->read_end &&
        (rp_chain_batch_is_out(chain) || rp_chain_source(chain, chain->read_next) != RP_NOWHERE);
    pthread_mutex_unlock(&chain->tiers->lock);
    return is_reading;
}

int32_t rp_chain_stop(rp_chain *chain) {
    pthread_mutex_lock(&chain->tiers->lock);
    const int32_t end = chain->read_end = chain->read_next;
    chain->reading_from = -1;
    chain->read_batch++;
    pthread_mutex_unlock(&chain->tiers->lock);
    return end;
}

bool rp_chain_offer(rp_chain *chain, const int32_t *tokens, const uint64_t *loans, int32_t count) {
    rp_tiers *tiers = chain->tiers;
    pthread_mutex_lock(&tiers->lock);
    const bool fits =
        add_links(chain, tokens, (chain->n_offered + count) * tiers->options.page_tokens);
    for (int32_t i = 0; fits && i < count; i++) chain->links[chain->n_offered++].source = loans[i];
    for (int t = 0; t < tiers->count; t++) {
        if (chain->lanes[t].drops_writes) rp_chain_drop_writes(chain, t);
    }
    pthread_cond_broadcast(&tiers->changed);
    pthread_mutex_unlock(&tiers->lock);
    return fits;
}
