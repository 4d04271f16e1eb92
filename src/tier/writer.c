/* A store's writer: it gives the store the offered pages that it lacks. While the store is down
 * they wait, and when a write fails the rest of that chain is dropped. A later request that uses
 * those pages offers them again. */
#include <string.h>

#include "base/bounds.h"
#include "tier/record.h"
#include "tier/state.h"

typedef struct {
    uint64_t written, dropped;
} tally;

static bool wants_writer(const rp_chain *chain, int t) {
    return chain->lanes[t].state == RP_LANE_OPEN && chain->lanes[t].n_handled < chain->n_offered;
}

static rp_status write_page(rp_worker *w, int32_t index, tally *done) {
    rp_tiers *tiers = w->tier->tiers;
    const rp_tiers_options *o = &tiers->options;
    uint8_t *record = w->tier->record;
    if (!rp_tiers_visit_owner(tiers)) return RP_OK;
    const bool is_lent = o->read(o->owner, w->links[index].source, record + RP_RECORD_HEADER);
    rp_tiers_leave_owner(tiers);
    done->dropped += !is_lent;
    if (!is_lent) return RP_OK;
    rp_record_seal(record, &w->items[index].name, o->page_size);
    RP_TRY(w->store->kind->add(w->store, &w->items[index], record, RP_RECORD_HEADER + o->page_size,
                               &w->err));
    done->written++;
    return RP_OK;
}

/* It asks again first: another request or process may have stored them since the lookup. */
static rp_status write_batch(rp_worker *w, int32_t count, tally *done, int32_t *n_handled) {
    const rp_storage_kind *kind = w->store->kind;
    for (int32_t i = 0; i < count; i++) {
        if (w->links[i].presence[w->tier->index] != RP_SUSPECT) continue;
        RP_TRY(kind->remove(w->store, &w->items[i], &w->err));
    }
    RP_TRY(kind->touch(w->store, w->items, (size_t)count, w->present, &w->err));
    for (; *n_handled < count; ++*n_handled) {
        if (!w->present[*n_handled]) RP_TRY(write_page(w, *n_handled, done));
    }
    return RP_OK;
}

static void serve(rp_worker *w, rp_chain *chain) {
    rp_tier *tier = w->tier;
    const int t = tier->index;
    rp_lane *lane = &chain->lanes[t];
    while (wants_writer(chain, t) && chain->links[lane->n_handled].presence[t] == RP_PRESENT) {
        lane->n_handled++;
    }
    const int32_t begin = lane->n_handled;
    const int32_t fitting = (int32_t)(RP_BATCH_BYTES / tier->tiers->options.page_size) + 1;
    const int32_t count = rp_smaller(chain->n_offered - begin, rp_smaller(fitting, RP_BATCH_ITEMS));
    if (count == 0) return;
    memcpy(w->links, chain->links + begin, (size_t)count * sizeof(rp_chain_link));

    pthread_mutex_unlock(&tier->tiers->lock);
    tally done = {0};
    int32_t n_handled = 0;
    rp_status status = rp_chain_name(chain, w, &lane->generation, begin, count);
    if (status == RP_OK) status = write_batch(w, count, &done, &n_handled);
    rp_worker_report(w, status, "some pages are not stored");
    pthread_mutex_lock(&tier->tiers->lock);

    tier->counts.written_pages += done.written;
    chain->account->in[t].written_pages += done.written;
    tier->counts.failures += status != RP_OK;
    if (lane->drops_writes) return;
    tier->counts.dropped_pages += done.dropped;
    lane->n_handled += n_handled;
    if (status != RP_OK) rp_chain_drop_writes(chain, t);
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
        rp_chain *chain = NULL;
        while (!tiers->stopping && (tier->down || !(chain = rp_chain_next(worker, wants_writer)))) {
            pthread_cond_wait(&tiers->changed, &tiers->lock);
        }
        if (!chain) break;
        serve(worker, chain);
        rp_chain_leave(chain);
    }
}
