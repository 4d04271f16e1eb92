/* A store's reader. It removes the marks of flushed keys, looks pages up and fetches them, a batch
 * for each chain in turn, so a long fetch keeps nobody waiting. Its results decide whether the
 * store is up. */
#include <string.h>

#include "base/bounds.h"
#include "base/clock.h"
#include "base/log.h"
#include "base/wait.h"
#include "tier/mark.h"
#include "tier/record.h"
#include "tier/state.h"

static const double RETRY_SECONDS = 1, LATEST_SECONDS = 10;

/* An attempt is a few calls to the store, without the lock and under the watch's eye. */
static void begin_attempt(rp_tier *tier) {
    tier->n_attempts++;
    tier->busy_since = rp_now();
    pthread_cond_broadcast(&tier->tiers->changed);
    pthread_mutex_unlock(&tier->tiers->lock);
}

static void end_attempt(rp_tier *tier, rp_status status) {
    rp_worker_report(&tier->reader, status, "its pages are computed instead");
    pthread_mutex_lock(&tier->tiers->lock);
    tier->busy_since = 0;
    tier->down = status != RP_OK && status != RP_BUSY;
    if (status == RP_OK) return;
    tier->counts.failures++;
    tier->failure = tier->reader.err;
    tier->retry_at = rp_now() + RETRY_SECONDS;
    if (tier->down) tier->failed_attempt = tier->n_attempts;
}

static bool owes_flush(const rp_account *account, const rp_tier *tier) {
    return account->in[tier->index].n_flushes < account->n_flushes;
}

/* A read-only replica refuses to remove a mark. But if the mark has gone or changed since the first
 * refusal, the key has been flushed through the primary meanwhile. */
static bool is_flushed_elsewhere(rp_standing *in, const rp_mark *mark) {
    if (!in->has_refused_generation) in->refused_generation = mark->generation;
    in->has_refused_generation = true;
    return !mark->found || !rp_digest_equal(&in->refused_generation, &mark->generation);
}

static rp_status flush(rp_tier *tier, rp_account *account) {
    rp_storage *store = tier->reader.store;
    rp_standing *in = &account->in[tier->index];
    const uint64_t n_flushes = account->n_flushes;
    rp_mark mark;
    begin_attempt(tier);
    rp_status status =
        store->kind->remove(store, &(rp_stored){account->mark, true, 0}, &tier->reader.err);
    const bool is_read =
        status == RP_BUSY && rp_mark_read(store, &account->mark, &mark, NULL) == RP_OK;
    end_attempt(tier, status);
    if (is_read && n_flushes == account->n_flushes && is_flushed_elsewhere(in, &mark)) {
        status = RP_OK;
    }
    if (status == RP_OK) in->n_flushes = n_flushes;
    if (status != RP_OK) in->refused_attempt = tier->n_attempts;
    return status;
}

static rp_status ask_generation(rp_tier *tier, rp_chain *chain) {
    rp_lane *lane = &chain->lanes[tier->index];
    if (owes_flush(chain->account, tier)) return flush(tier, chain->account);
    const rp_stored mark = {chain->account->mark, true, chain->opened_at};
    rp_digest generation = {{0}};
    begin_attempt(tier);
    const rp_status status =
        rp_mark_find_generation(tier->reader.store, &mark, &generation, &tier->reader.err);
    end_attempt(tier, status);
    lane->generation = generation;
    /* Much later, it might be the generation after a flush that should hide this request. */
    const double age = 1e-6 * (double)(rp_stored_clock() - chain->opened_at);
    lane->has_generation = status == RP_OK && age < LATEST_SECONDS;
    return lane->has_generation ? RP_OK : RP_IO;
}

/* Asks for the pages that were not found again, under their names without a tag. */
static rp_status ask_untagged(rp_worker *w, const rp_digest *generation, int32_t count) {
    int32_t first = count;
    for (int32_t i = count - 1; i >= 0; i--) {
        w->links[i].is_untagged[w->tier->index] = !w->present[i];
        if (w->present[i]) continue;
        RP_TRY(rp_chain_untag(w, generation, i));
        first = i;
    }
    if (first == count) return RP_OK;
    return w->store->kind->touch(w->store, w->items + first, (size_t)(count - first),
                                 w->present + first, &w->err);
}

static rp_status ask_pages(rp_tier *tier, rp_chain *chain) {
    rp_worker *w = &tier->reader;
    rp_lane *lane = &chain->lanes[tier->index];
    const int32_t begin = lane->n_asked,
                  count = rp_smaller(chain->n_prompt_links - begin, RP_BATCH_ITEMS);
    memcpy(w->links, chain->links + begin, (size_t)count * sizeof(rp_chain_link));
    begin_attempt(tier);
    rp_status status = rp_chain_name(chain, w, &lane->generation, begin, count);
    if (status == RP_OK) {
        status = w->store->kind->touch(w->store, w->items, (size_t)count, w->present, &w->err);
    }
    if (status == RP_OK) status = ask_untagged(w, &lane->generation, count);
    end_attempt(tier, status);
    for (int32_t i = 0; status == RP_OK && i < count; i++) {
        rp_chain_link *link = &chain->links[lane->n_asked++];
        link->presence[tier->index] = w->present[i] ? RP_PRESENT : RP_ABSENT;
        link->is_untagged[tier->index] = w->present[i] && w->links[i].is_untagged[tier->index];
    }
    return status;
}

/* Goes backwards from the end of the store's unbroken run of pages. */
static rp_status ask_checkpoint(rp_tier *tier, rp_chain *chain) {
    rp_worker *w = &tier->reader;
    rp_lane *lane = &chain->lanes[tier->index];
    int32_t end = 0;
    while (end < lane->n_unprobed && chain->links[end].presence[tier->index] == RP_PRESENT) end++;
    lane->n_unprobed = end;
    if (end == 0) return RP_OK;
    const int32_t count = rp_smaller(end, RP_BATCH_ITEMS), begin = end - count;
    memcpy(w->links, chain->links + begin, (size_t)count * sizeof(rp_chain_link));
    begin_attempt(tier);
    rp_probe probe;
    const rp_status status = rp_chain_probe_checkpoints(chain, w, begin, count, &probe);
    end_attempt(tier, status);
    RP_TRY(status);
    if (probe.is_whole) lane->checkpoint = rp_larger(lane->checkpoint, probe.n_pages);
    lane->n_unprobed = probe.is_whole ? 0 : probe.n_pages - 1;
    return RP_OK;
}

static rp_status ask_next(rp_tier *tier, rp_chain *chain) {
    const rp_lane *lane = &chain->lanes[tier->index];
    if (!lane->has_generation) return ask_generation(tier, chain);
    return (lane->n_asked < chain->n_prompt_links ? ask_pages : ask_checkpoint)(tier, chain);
}

static void ask(rp_tier *tier, rp_chain *chain) {
    rp_lane *lane = &chain->lanes[tier->index];
    if (ask_next(tier, chain) != RP_OK) {
        rp_chain_shut(chain, tier->index);
    } else if (lane->state == RP_LANE_ASKING && lane->has_generation &&
               lane->n_asked == chain->n_prompt_links && lane->n_unprobed == 0) {
        lane->state = RP_LANE_OPEN;
    }
}

typedef struct {
    rp_worker *worker;
    const rp_chain *chain;
    int32_t n_filled;
    rp_presence rest; /* what is known of the pages after those */
} fetching;

static bool take_page(void *context, size_t index, const void *bytes, size_t size) {
    fetching *f = context;
    const rp_worker *w = f->worker;
    rp_tiers *tiers = w->tier->tiers;
    const void *page =
        bytes ? rp_record_open(bytes, size, &w->items[index].name, rp_chain_record_size(f->chain))
              : NULL;
    if (!page) f->rest = bytes ? RP_SUSPECT : RP_ABSENT;
    if (!page || !rp_tiers_visit_owner(tiers)) return false;
    const bool filled =
        tiers->options.write(tiers->options.owner, w->links[index].target, f->chain->kind, page);
    rp_tiers_leave_owner(tiers);
    f->n_filled += filled;
    return filled;
}

static void fetch(rp_tier *tier, rp_chain *chain) {
    rp_worker *w = &tier->reader;
    const int t = tier->index;
    const size_t size = RP_RECORD_HEADER + rp_chain_record_size(chain);
    const int32_t begin = chain->read_next;
    const int32_t most = rp_smaller(
        chain->read_end - begin, rp_smaller(RP_BATCH_ITEMS, (int32_t)(RP_BATCH_BYTES / size) + 1));
    int32_t count = 0;
    for (; count < most && rp_chain_source(chain, begin + count) == t; count++) {
        if (chain->links[begin + count].target == RP_NO_LOAN) break;
        w->links[count] = chain->links[begin + count];
    }
    const uint64_t batch = ++chain->read_batch;
    chain->reading_from = t;

    begin_attempt(tier);
    fetching f = {w, chain, 0, RP_PRESENT};
    rp_status status = rp_chain_name(chain, w, &chain->lanes[t].generation, begin, count);
    for (int32_t i = 0; status == RP_OK && i < count; i++) {
        if (w->links[i].is_untagged[t]) status = rp_chain_untag(w, &chain->lanes[t].generation, i);
    }
    if (status == RP_OK) {
        status =
            w->store->kind->get(w->store, w->items, (size_t)count, size, take_page, &f, &w->err);
    }
    if (f.rest == RP_SUSPECT) {
        rp_log(RP_LOG_WARNING, "a page in %s is damaged; it is replaced, with those that follow it",
               w->store->place);
        if (chain->kind == RP_RECORD_STATE) rp_chain_discard_checkpoint(chain, w);
    }
    end_attempt(tier, status);

    if (status != RP_OK && f.rest == RP_PRESENT) f.rest = RP_ABSENT;
    for (int32_t i = begin + f.n_filled; f.rest != RP_PRESENT && i < chain->n_links; i++) {
        if (chain->links[i].presence[t] == RP_PRESENT)
            chain->links[i].presence[t] = (uint8_t)f.rest;
    }
    tier->counts.damaged_pages += f.rest == RP_SUSPECT;
    tier->counts.read_pages += (uint64_t)f.n_filled;
    chain->account->in[t].read_pages += (uint64_t)f.n_filled;
    if (chain->read_batch != batch) return;
    chain->reading_from = -1;
    chain->read_next += f.n_filled;
    if (f.n_filled < count && f.rest == RP_PRESENT) chain->read_end = 0; /* a loan has lapsed */
    rp_chain_skip_unwanted(chain);
}

static bool wants_reader(const rp_chain *chain, int t) {
    return chain->lanes[t].state == RP_LANE_ASKING ||
           (chain->read_next < chain->read_end && !rp_chain_batch_is_out(chain) &&
            rp_chain_source(chain, chain->read_next) == t);
}

static bool serve_chain(rp_tier *tier) {
    rp_chain *chain = rp_chain_next(&tier->reader, wants_reader);
    if (!chain) return false;
    (chain->lanes[tier->index].state == RP_LANE_ASKING ? ask : fetch)(tier, chain);
    rp_chain_leave(chain);
    return true;
}

static bool has_debts(const rp_tier *tier) {
    const rp_account *account = tier->tiers->accounts;
    while (account && !owes_flush(account, tier)) account = account->next;
    return account != NULL;
}

/* Probes a store that is down, and brings it the flushes that it has missed. */
static void catch_up(rp_tier *tier) {
    rp_storage *store = tier->reader.store;
    tier->urged = false;
    if (tier->down || tier->n_attempts == 0) {
        begin_attempt(tier);
        end_attempt(tier, store->kind->probe(store, &tier->reader.err));
    }
    for (rp_account *a = tier->tiers->accounts; a && !tier->down; a = a->next) {
        if (owes_flush(a, tier)) flush(tier, a);
    }
}

/* While a store is down, requests go on without it. It is still asked for each, so that their pages
 * are written as soon as it is back. One failure answers for all that came before the attempt. */
static void give_up_asking(rp_tier *tier, uint64_t newest) {
    for (rp_chain *chain = tier->tiers->chains; chain; chain = chain->next) {
        if (chain->number <= newest && chain->lanes[tier->index].state == RP_LANE_ASKING) {
            rp_chain_shut(chain, tier->index);
        }
    }
}

void rp_reader_work(rp_worker *worker) {
    rp_tier *tier = worker->tier;
    rp_tiers *tiers = tier->tiers;
    while (!tiers->stopping) {
        const uint64_t newest = tiers->n_chains;
        const bool is_behind = tier->down || tier->n_attempts == 0 || has_debts(tier);
        if (is_behind && (tier->urged || rp_now() >= tier->retry_at)) {
            catch_up(tier);
        } else if (!serve_chain(tier)) {
            if (is_behind) rp_cond_wait_until(&tiers->changed, &tiers->lock, tier->retry_at);
            if (!is_behind) pthread_cond_wait(&tiers->changed, &tiers->lock);
            continue;
        }
        if (tier->down) give_up_asking(tier, newest);
        rp_tiers_announce(tiers);
    }
}
