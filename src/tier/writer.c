/* A store's writer: it gives the store the offered pages that it lacks. While the store is down
 * they wait, and when a write fails the rest of that chain is dropped. A later request that uses
 * those pages offers them again. It also deletes the pages of keys that were flushed. */
#include <string.h>

#include "base/bounds.h"
#include "base/clock.h"
#include "base/wait.h"
#include "tier/mark.h"
#include "tier/record.h"
#include "tier/state.h"

typedef struct {
    uint64_t written, dropped;
    bool is_outdated; /* the chain's generation is gone */
} tally;

static bool wants_writer(const rp_chain *chain, int t) {
    return chain->lanes[t].state == RP_LANE_OPEN && chain->lanes[t].n_handled < chain->n_offered;
}

static rp_status write_page(rp_worker *w, const rp_chain *chain, int32_t index, tally *done) {
    rp_tiers *tiers = w->tier->tiers;
    const rp_tiers_options *o = &tiers->options;
    uint8_t *record = w->tier->record;
    if (!rp_tiers_visit_owner(tiers)) return RP_OK;
    const bool is_lent =
        o->read(o->owner, w->links[index].source, chain->kind, record + RP_RECORD_HEADER);
    rp_tiers_leave_owner(tiers);
    done->dropped += !is_lent;
    if (!is_lent) return RP_OK;
    const size_t size = rp_chain_record_size(chain);
    rp_record_seal(record, &w->items[index].name, size);
    RP_TRY(
        w->store->kind->add(w->store, &w->items[index], record, RP_RECORD_HEADER + size, &w->err));
    done->written++;
    w->present[index] = true;
    return RP_OK;
}

/* It asks again first: another request or process may have stored them since the lookup. */
static rp_status write_batch(rp_worker *w, const rp_chain *chain, int32_t count, tally *done,
                             int32_t *n_handled) {
    const rp_storage_kind *kind = w->store->kind;
    for (int32_t i = 0; i < count; i++) {
        if (w->links[i].presence[w->tier->index] != RP_SUSPECT) continue;
        RP_TRY(kind->remove(w->store, &w->items[i], &w->err));
    }
    RP_TRY(kind->touch(w->store, w->items, (size_t)count, w->present, &w->err));
    for (; *n_handled < count; ++*n_handled) {
        if (!w->present[*n_handled]) RP_TRY(write_page(w, chain, *n_handled, done));
    }
    return RP_OK;
}

/* Another process may have flushed the key, and deleted its pages, while this batch was written.
 * If the mark is still there afterwards, any deletion is yet to come, and will find the batch. */
static rp_status undo_if_flushed(rp_worker *w, const rp_chain *chain, int32_t count, tally *done) {
    rp_mark mark;
    RP_TRY(rp_mark_read(w->store, &chain->account->mark, &mark, &w->err));
    if (rp_digest_equal(&mark.generation, &chain->lanes[w->tier->index].generation)) return RP_OK;
    done->is_outdated = true;
    for (int32_t i = 0; i < count; i++) {
        RP_TRY(w->store->kind->remove(w->store, &w->items[i], &w->err));
    }
    return RP_OK;
}

/* Once a page is stored with a tag, its copy without one can go. */
static rp_status remove_untagged(rp_worker *w, const rp_digest *generation, int32_t count) {
    for (int32_t i = 0; i < count; i++) {
        if (!w->links[i].is_untagged[w->tier->index] || !w->present[i]) continue;
        RP_TRY(rp_chain_untag(w, generation, i));
        RP_TRY(w->store->kind->remove(w->store, &w->items[i], &w->err));
    }
    return RP_OK;
}

static rp_status store_batch(rp_worker *w, const rp_chain *chain, int32_t begin, int32_t count,
                             tally *done, int32_t *n_handled) {
    const rp_digest *generation = &chain->lanes[w->tier->index].generation;
    RP_TRY(rp_chain_name(chain, w, generation, begin, count));
    const rp_status status = write_batch(w, chain, count, done, n_handled);
    if (done->written > 0 && (status == RP_OK || status == RP_BUSY)) {
        RP_TRY(undo_if_flushed(w, chain, *n_handled, done));
    }
    return status == RP_OK ? remove_untagged(w, generation, count) : status;
}

static bool needs_no_write(const rp_chain_link *link, int t) {
    return link->source == RP_NO_LOAN || (link->presence[t] == RP_PRESENT && !link->is_untagged[t]);
}

static void serve(rp_worker *w, rp_chain *chain) {
    rp_tier *tier = w->tier;
    const int t = tier->index;
    rp_lane *lane = &chain->lanes[t];
    while (wants_writer(chain, t) && needs_no_write(&chain->links[lane->n_handled], t)) {
        lane->n_handled++;
    }
    const int32_t begin = lane->n_handled;
    const int32_t fitting = (int32_t)(RP_BATCH_BYTES / rp_chain_record_size(chain)) + 1;
    const int32_t most = rp_smaller(chain->n_offered - begin, rp_smaller(fitting, RP_BATCH_ITEMS));
    int32_t count = 0;
    while (count < most && chain->links[begin + count].source != RP_NO_LOAN) count++;
    if (count == 0) return;
    memcpy(w->links, chain->links + begin, (size_t)count * sizeof(rp_chain_link));

    pthread_mutex_unlock(&tier->tiers->lock);
    tally done = {0};
    int32_t n_handled = 0;
    const rp_status status = store_batch(w, chain, begin, count, &done, &n_handled);
    rp_worker_report(w, status, "some pages are not stored");
    pthread_mutex_lock(&tier->tiers->lock);

    tier->counts.written_pages += done.written;
    chain->account->in[t].written_pages += done.written;
    tier->counts.failures += status != RP_OK;
    if (lane->drops_writes) return;
    tier->counts.dropped_pages += done.dropped;
    lane->n_handled += n_handled;
    if (status != RP_OK || done.is_outdated) rp_chain_drop_writes(chain, t);
}

/* Waits until there is work, and does one piece of it. */
static void work_once(rp_worker *worker) {
    rp_tier *tier = worker->tier;
    rp_tiers *tiers = tier->tiers;
    while (!tiers->stopping) {
        rp_account *flushed = NULL;
        const double due = tier->down ? 0 : rp_tier_next_purge(tier, &flushed);
        if (flushed && rp_now() >= due) {
            rp_tier_purge(tier, flushed);
            return;
        }
        rp_chain *chain = tier->down ? NULL : rp_chain_next(worker, wants_writer);
        if (chain) {
            serve(worker, chain);
            rp_chain_leave(chain);
            return;
        }
        if (flushed) rp_cond_wait_until(&tiers->changed, &tiers->lock, due);
        if (!flushed) pthread_cond_wait(&tiers->changed, &tiers->lock);
    }
}

void rp_writer_work(rp_worker *worker) {
    rp_tier *tier = worker->tier;
    rp_tiers *tiers = tier->tiers;
    rp_storage *store = worker->store;
    pthread_mutex_unlock(&tiers->lock);
    if (store->kind->tidy) {
        rp_worker_report(worker, store->kind->tidy(store, &worker->err), "pages may not be stored");
    }
    pthread_mutex_lock(&tiers->lock);
    tier->is_tidy = true;
    while (!tiers->stopping) {
        tier->counts.used_bytes = store->used_bytes;
        pthread_cond_broadcast(&tiers->changed);
        work_once(worker);
    }
}
