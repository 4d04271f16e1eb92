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

/* A chain that no worker knows yet. NULL if memory runs out. */
static rp_chain *create(rp_tiers *tiers, rp_account *account, const rp_digest *root,
                        const int32_t *prompt, int32_t n_prompt) {
    rp_chain *chain = rp_alloc(1, sizeof *chain);
    if (!chain) return NULL;
    *chain = (rp_chain){.tiers = tiers,
                        .account = account,
                        .opened_at = rp_stored_clock(),
                        .root = *root,
                        .n_prompt_links = n_prompt / tiers->options.page_tokens,
                        .reading_from = -1};
    if (add_links(chain, prompt, n_prompt)) return chain;
    rp_chain_destroy(chain);
    return NULL;
}

/* Puts a chain of split pages in front of one that becomes its whole blocks, or else frees that. */
static rp_chain *split(rp_chain *blocks, const int32_t *prompt, int32_t n_prompt) {
    rp_digest root;
    rp_chain *chain = NULL;
    if (rp_name_split_root(&blocks->root, blocks->tiers->options.page_size, &root) == RP_OK)
        chain = create(blocks->tiers, blocks->account, &root, prompt, n_prompt);
    blocks->kind = RP_RECORD_BLOCK;
    if (chain) chain->blocks = blocks;
    if (!chain) rp_chain_destroy(blocks);
    return chain;
}

rp_chain *rp_chain_open(rp_tiers *tiers, const rp_digest *key, const rp_digest *salt,
                        const int32_t *prompt, int32_t n_prompt) {
    rp_account *account = rp_tiers_account(tiers, key);
    rp_digest root;
    if (!account ||
        rp_name_root(&tiers->options.fingerprint, &account->secret, salt, &root) != RP_OK)
        return NULL;
    rp_chain *chain = create(tiers, account, &root, prompt, n_prompt);
    if (chain && tiers->options.window_blocks > 0) chain = split(chain, prompt, n_prompt);
    if (!chain) return NULL;
    for (int t = 0; t < tiers->count && tiers->options.state_pages > 0; t++) {
        chain->lanes[t].n_unprobed = chain->n_prompt_links;
    }
    pthread_mutex_lock(&tiers->lock);
    for (rp_chain *each = chain; each; each = each->blocks) rp_chain_enlist(each);
    pthread_mutex_unlock(&tiers->lock);
    return chain;
}

int32_t rp_chain_count_pending(const rp_chain *chain, int tier) {
    int32_t count = 0;
    for (int32_t i = chain->lanes[tier].n_handled; i < chain->n_offered; i++)
        count += chain->links[i].source != RP_NO_LOAN;
    return count;
}

void rp_chain_drop_writes(rp_chain *chain, int tier) {
    rp_lane *lane = &chain->lanes[tier];
    chain->tiers->tiers[tier].counts.dropped_pages += (uint64_t)rp_chain_count_pending(chain, tier);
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
    for (rp_chain *each = *chain; each; each = each->blocks) {
        each->closed = true;
        each->read_end = 0;
    }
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
    for (const rp_chain *each = chain; each; each = each->blocks) {
        for (int t = 0; t < chain->tiers->count; t++)
            is_asking |= each->lanes[t].state == RP_LANE_ASKING && !chain->tiers->tiers[t].down;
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

int32_t rp_chain_find_window(rp_chain *chain, int32_t begin, int32_t end) {
    const int32_t window_blocks = chain->tiers->options.window_blocks;
    int32_t found = begin, n_blocks = window_blocks; /* those in a row that end here */
    end = rp_smaller(end, chain->n_prompt_links);
    pthread_mutex_lock(&chain->tiers->lock);
    for (int32_t i = begin; i < end; i++) {
        const int as_block = rp_chain_source(chain->blocks, i), as_page = rp_chain_source(chain, i);
        if (as_block == RP_UNKNOWN || as_page == RP_UNKNOWN) found = -1;
        if (found < 0 || (as_block < 0 && (as_page < 0 || i == 0))) break;
        n_blocks = as_block < 0 ? 0 : n_blocks + 1;
        if (n_blocks >= window_blocks) found = i + 1;
    }
    pthread_mutex_unlock(&chain->tiers->lock);
    return found;
}

void rp_chain_skip_unwanted(rp_chain *chain) {
    while (chain->read_next < chain->read_end &&
           chain->links[chain->read_next].target == RP_NO_LOAN)
        chain->read_next++;
}

void rp_chain_read(rp_chain *chain, int32_t begin, const uint64_t *loans, int32_t count) {
    const int32_t end = begin + count, window_blocks = chain->tiers->options.window_blocks;
    pthread_mutex_lock(&chain->tiers->lock);
    for (int32_t i = begin; i < end; i++) {
        const bool as_block = chain->blocks && (rp_is_in_window(i, end, window_blocks) ||
                                                rp_chain_source(chain, i) < 0);
        chain->links[i].target = as_block ? RP_NO_LOAN : loans[i - begin];
        if (chain->blocks)
            chain->blocks->links[i].target = as_block ? loans[i - begin] : RP_NO_LOAN;
    }
    for (rp_chain *each = chain; each; each = each->blocks) {
        each->read_next = begin;
        each->read_end = end;
        rp_chain_skip_unwanted(each);
    }
    pthread_cond_broadcast(&chain->tiers->changed);
    pthread_mutex_unlock(&chain->tiers->lock);
}

bool rp_chain_batch_is_out(const rp_chain *chain) {
    return chain->reading_from >= 0 && !chain->tiers->tiers[chain->reading_from].down;
}

bool rp_chain_is_reading(rp_chain *chain) {
    pthread_mutex_lock(&chain->tiers->lock);
    bool is_reading = false;
    for (const rp_chain *each = chain; each; each = each->blocks) {
        is_reading |=
            each->read_next < each->read_end &&
            (rp_chain_batch_is_out(each) || rp_chain_source(each, each->read_next) != RP_NOWHERE);
    }
    pthread_mutex_unlock(&chain->tiers->lock);
    return is_reading;
}

int32_t rp_chain_stop(rp_chain *chain) {
    pthread_mutex_lock(&chain->tiers->lock);
    int32_t end = INT32_MAX;
    for (rp_chain *each = chain; each; each = each->blocks) {
        end = rp_smaller(end, each->read_next);
        each->read_end = each->read_next;
        each->reading_from = -1;
        each->read_batch++;
    }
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

bool rp_chain_offer_blocks(rp_chain *chain, const int32_t *tokens, const uint64_t *loans,
                           int32_t count) {
    return rp_chain_offer(chain->blocks, tokens, loans, count);
}
