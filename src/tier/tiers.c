/* The tiers' life and their threads. */
#include <signal.h>
#include <string.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/log.h"
#include "base/wait.h"
#include "tier/record.h"
#include "tier/state.h"

/* In seconds. */
static const double DEFAULT_PATIENCE = 3, DRAINING = 5, JOINING = 0.25, QUIET = 600;

bool rp_tiers_visit_owner(rp_tiers *tiers) {
    pthread_rwlock_rdlock(&tiers->gate);
    if (!tiers->owner_left) return true;
    pthread_rwlock_unlock(&tiers->gate);
    return false;
}

void rp_tiers_leave_owner(rp_tiers *tiers) {
    pthread_rwlock_unlock(&tiers->gate);
}

void rp_tiers_announce(rp_tiers *tiers) {
    pthread_cond_broadcast(&tiers->changed);
    pthread_mutex_unlock(&tiers->lock);
    if (rp_tiers_visit_owner(tiers)) {
        tiers->options.wake(tiers->options.owner);
        rp_tiers_leave_owner(tiers);
    }
    pthread_mutex_lock(&tiers->lock);
}

void rp_worker_report(rp_worker *worker, rp_status status, const char *consequence) {
    const bool was_unreachable = worker->is_unreachable;
    worker->is_unreachable = status != RP_OK && status != RP_BUSY;
    if (status == RP_BUSY ? rp_now() >= worker->quiet_until : status != RP_OK && !was_unreachable) {
        rp_log(RP_LOG_WARNING, "%s; %s", worker->err.message, consequence);
        if (status == RP_BUSY) worker->quiet_until = rp_now() + QUIET;
    } else if (status == RP_OK && was_unreachable && worker == &worker->tier->reader) {
        rp_log(RP_LOG_INFO, "%s is back", worker->store->place);
    }
}

/* A disk or a name server that hangs cannot be given a timeout, so the reader is timed from here.
 */
static void watch(rp_tiers *tiers) {
    while (!tiers->stopping) {
        rp_tier *oldest = NULL;
        for (rp_tier *tier = tiers->tiers; tier < tiers->tiers + tiers->count; tier++) {
            if (tier->down || tier->busy_since == 0) continue;
            if (!oldest || tier->busy_since < oldest->busy_since) oldest = tier;
        }
        const double deadline = oldest ? oldest->busy_since + tiers->options.patience : 0;
        if (!oldest) {
            pthread_cond_wait(&tiers->changed, &tiers->lock);
        } else if (rp_now() < deadline) {
            rp_cond_wait_until(&tiers->changed, &tiers->lock, deadline);
        } else {
            oldest->down = true;
            oldest->counts.failures++;
            rp_tiers_announce(tiers);
            pthread_mutex_unlock(&tiers->lock);
            rp_log(RP_LOG_WARNING, "%s is too slow; requests go on without it",
                   oldest->reader.store->place);
            pthread_mutex_lock(&tiers->lock);
        }
    }
}

static void destroy(rp_tiers *tiers) {
    for (rp_tier *tier = tiers->tiers; tier < tiers->tiers + RP_MAX_TIERS; tier++) {
        rp_storage_free(&tier->reader.store);
        rp_storage_free(&tier->writer.store);
        rp_free(tier->record);
    }
    for (rp_chain *chain; (chain = tiers->chains); rp_free(chain)) {
        tiers->chains = chain->next;
        rp_free(chain->links);
    }
    for (rp_account *account; (account = tiers->accounts); rp_free(account)) {
        tiers->accounts = account->next;
    }
    pthread_rwlock_destroy(&tiers->gate);
    pthread_cond_destroy(&tiers->changed);
    pthread_mutex_destroy(&tiers->debts_lock);
    pthread_mutex_destroy(&tiers->lock);
    rp_free(tiers);
}

/* Also lets go of the lock. */
static void release(rp_tiers *tiers) {
    const bool is_last = --tiers->n_holders == 0;
    pthread_cond_broadcast(&tiers->changed);
    pthread_mutex_unlock(&tiers->lock);
    if (is_last) destroy(tiers);
}

static void *run_worker(void *argument) {
    rp_worker *worker = argument;
    rp_tiers *tiers = worker->tier->tiers;
    pthread_mutex_lock(&tiers->lock);
    if (worker == &tiers->watch) watch(tiers);
    if (worker == &worker->tier->reader) rp_reader_work(worker);
    if (worker == &worker->tier->writer) rp_writer_work(worker);
    worker->ended = true;
    release(tiers);
    return NULL;
}

/* Workers take no signal. A closed socket or a limit on files' sizes is then a plain error. */
static rp_status start_worker(rp_tier *tier, rp_worker *worker, rp_error *err) {
    sigset_t all, old;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &old);
    worker->tier = tier;
    const int code = pthread_create(&worker->thread, NULL, run_worker, worker);
    pthread_sigmask(SIG_SETMASK, &old, NULL);
    if (code != 0) return rp_fail(err, RP_NO_MEMORY, "cannot start a thread: %s", strerror(code));
    worker->started = true;
    tier->tiers->n_holders++;
    return RP_OK;
}

static rp_status add_tier(rp_tiers *tiers, const rp_storage *store, rp_error *err) {
    rp_tier *tier = &tiers->tiers[tiers->count];
    tier->index = tiers->count;
    tier->counts = (rp_tier_stats){.name = store->kind->name, .limit_bytes = store->limit_bytes};
    const rp_tiers_options *o = &tiers->options;
    tier->record = rp_alloc(
        RP_RECORD_HEADER + (o->block_size > o->page_size ? o->block_size : o->page_size), 1);
    if (!tier->record) return rp_no_memory(err);
    RP_TRY(rp_debts_init(tiers->options.debt_folder, store, &tier->debts, err));
    RP_TRY(rp_tier_load_debts(tier, err));
    RP_TRY(store->kind->clone(store, &tier->reader.store, err));
    RP_TRY(store->kind->clone(store, &tier->writer.store, err));
    RP_TRY(start_worker(tier, &tier->reader, err));
    RP_TRY(start_worker(tier, &tier->writer, err));
    tiers->count++;
    return RP_OK;
}

rp_status rp_tiers_start(const rp_tiers_options *options, rp_tiers **out, rp_error *err) {
    rp_tiers *tiers = *out = rp_alloc(1, sizeof *tiers);
    if (!tiers) return rp_no_memory(err);
    tiers->options = *options;
    if (options->patience <= 0) tiers->options.patience = DEFAULT_PATIENCE;
    tiers->n_holders = 1;
    for (int i = 0; i < RP_MAX_TIERS; i++) tiers->tiers[i].tiers = tiers;
    pthread_mutex_init(&tiers->lock, NULL);
    pthread_mutex_init(&tiers->debts_lock, NULL);
    rp_cond_init_timed(&tiers->changed);
    pthread_rwlock_init(&tiers->gate, NULL);

    pthread_mutex_lock(&tiers->lock);
    rp_status status = start_worker(tiers->tiers, &tiers->watch, err);
    for (int i = 0; i < RP_MAX_TIERS && status == RP_OK; i++) {
        if (options->stores[i]) status = add_tier(tiers, options->stores[i], err);
    }
    tiers->stopping = status != RP_OK;
    pthread_mutex_unlock(&tiers->lock);
    if (status != RP_OK) rp_tiers_free(out);
    return status;
}

uint64_t rp_tier_count_pending(const rp_tier *tier) {
    uint64_t count = 0;
    for (const rp_chain *chain = tier->tiers->chains; chain; chain = chain->next) {
        count += (uint64_t)rp_chain_count_pending(chain, tier->index);
    }
    return count;
}

static bool is_drained(const rp_tiers *tiers) {
    for (const rp_tier *tier = tiers->tiers; tier < tiers->tiers + tiers->count; tier++) {
        rp_account *flushed;
        const bool is_purging = rp_tier_next_purge(tier, &flushed) == 0 && flushed;
        const bool is_busy = !tier->is_tidy || is_purging || rp_tier_count_pending(tier) > 0;
        if (!tier->down && is_busy) return false;
    }
    return true;
}

static void end_worker(rp_worker *worker) {
    if (worker->started && worker->ended) pthread_join(worker->thread, NULL);
    if (worker->started && !worker->ended) pthread_detach(worker->thread);
}

void rp_tiers_free(rp_tiers **tiers) {
    rp_tiers *t = *tiers;
    if (!t) return;
    *tiers = NULL;
    pthread_mutex_lock(&t->lock);
    for (const double end = rp_now() + DRAINING;
         !t->stopping && !is_drained(t) && rp_now() < end;) {
        rp_cond_wait_until(&t->changed, &t->lock, end);
    }
    t->stopping = true;
    pthread_cond_broadcast(&t->changed);
    pthread_mutex_unlock(&t->lock);

    pthread_rwlock_wrlock(&t->gate);
    t->owner_left = true;
    pthread_rwlock_unlock(&t->gate);

    pthread_mutex_lock(&t->lock);
    for (const double end = rp_now() + JOINING; t->n_holders > 1 && rp_now() < end;) {
        rp_cond_wait_until(&t->changed, &t->lock, end);
    }
    end_worker(&t->watch);
    for (int i = 0; i < RP_MAX_TIERS; i++) {
        end_worker(&t->tiers[i].reader);
        end_worker(&t->tiers[i].writer);
    }
    release(t);
}
