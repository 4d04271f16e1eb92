/* A flush has two halves in each store. The reader removes the key's mark, which hides its pages at
 * once. The writer then deletes them, before it writes anything else. */
#include "base/clock.h"
#include "base/wait.h"
#include "tier/purge.h"
#include "tier/state.h"

/* Seconds until a deletion is tried again, if the store was out of reach, and if it refused. */
static const double RETRY_UNREACHABLE = 1, RETRY_REFUSED = 600;

rp_status rp_tiers_begin_flush(rp_tiers *tiers, const rp_digest *key, rp_error *err) {
    rp_account *account = rp_tiers_account(tiers, key);
    if (!account) return rp_no_memory(err);
    pthread_mutex_lock(&tiers->lock);
    account->n_flushes++;
    for (int t = 0; t < tiers->count; t++) {
        tiers->tiers[t].urged = true;
        account->in[t].has_refused_generation = false;
        for (rp_chain *chain = tiers->chains; chain; chain = chain->next) {
            if (chain->account == account) rp_chain_shut(chain, t);
        }
    }
    rp_tiers_announce(tiers);
    pthread_mutex_unlock(&tiers->lock);
    return RP_OK;
}

/* Without the lock. Writes or removes the debt's file, by how far the key's flushes have come. A
 * deletion that the store refuses is not kept, or each start would flush the key anew. */
static void update_debt(rp_tier *tier, const rp_account *account) {
    rp_tiers *tiers = tier->tiers;
    const rp_standing *in = &account->in[tier->index];
    pthread_mutex_lock(&tiers->debts_lock);
    pthread_mutex_lock(&tiers->lock);
    const bool is_refused = in->failed_purge == account->n_flushes && in->purge_status == RP_BUSY;
    const bool is_owed = in->n_purged < account->n_flushes && !is_refused;
    const rp_debt debt = {account->mark, in->has_refused_generation, in->refused_generation};
    pthread_mutex_unlock(&tiers->lock);
    if (is_owed) {
        rp_debts_add(&tier->debts, &debt);
    } else {
        rp_debts_remove(&tier->debts, &account->mark);
    }
    pthread_mutex_unlock(&tiers->debts_lock);
}

double rp_tier_next_purge(const rp_tier *tier, rp_account **out) {
    double earliest = 0;
    *out = NULL;
    for (rp_account *account = tier->tiers->accounts; account; account = account->next) {
        const rp_standing *in = &account->in[tier->index];
        const double due = in->failed_purge == in->n_flushes ? in->purge_retry_at : 0;
        if (in->n_purged == in->n_flushes || (*out && due >= earliest)) continue;
        *out = account;
        earliest = due;
    }
    return earliest;
}

void rp_tier_purge(rp_tier *tier, rp_account *account) {
    rp_worker *w = &tier->writer;
    rp_standing *in = &account->in[tier->index];
    const uint64_t n_flushes = in->n_flushes;
    pthread_mutex_unlock(&tier->tiers->lock);
    const rp_status status = rp_purge(w->store, &account->mark, &tier->purge_progress, &w->err);
    rp_worker_report(w, status, "flushed pages are hidden, but not yet deleted");
    pthread_mutex_lock(&tier->tiers->lock);

    tier->counts.used_bytes = w->store->used_bytes;
    in->purge_status = status;
    if (status == RP_OK) {
        in->n_purged = n_flushes;
    } else {
        in->failed_purge = n_flushes;
        in->purge_retry_at = rp_now() + (status == RP_BUSY ? RETRY_REFUSED : RETRY_UNREACHABLE);
        tier->purge_failure = w->err;
        tier->counts.failures++;
    }
    pthread_mutex_unlock(&tier->tiers->lock);
    update_debt(tier, account);
    pthread_mutex_lock(&tier->tiers->lock);
}

/* Under the lock. False once the deadline has passed. */
static bool wait_for_change(rp_tier *tier, double deadline, rp_error *err) {
    if (rp_now() >= deadline) {
        rp_error_set(err, "%s does not answer", tier->reader.store->place);
        return false;
    }
    rp_cond_wait_until(&tier->tiers->changed, &tier->tiers->lock, deadline);
    return true;
}

/* Only an attempt that begins from now on can tell that the store is still away. */
static rp_status await_hiding(rp_tier *tier, const rp_standing *in, uint64_t wanted,
                              double patience, rp_error *err) {
    const uint64_t before = tier->n_attempts;
    const double deadline = rp_now() + patience;
    tier->urged = true;
    pthread_cond_broadcast(&tier->tiers->changed);
    while (in->n_flushes < wanted) {
        if (tier->failed_attempt > before || in->refused_attempt > before) {
            return rp_fail(err, RP_IO, "%s", tier->failure.message);
        }
        if (!wait_for_change(tier, deadline, err)) return RP_IO;
    }
    return RP_OK;
}

/* A large store takes a while, so this waits for as long as the writer makes progress. */
static rp_status await_purge(rp_tier *tier, const rp_standing *in, uint64_t wanted, double patience,
                             rp_error *err) {
    uint64_t seen = atomic_load(&tier->purge_progress);
    double deadline = rp_now() + patience;
    while (in->n_purged < wanted) {
        if (in->failed_purge >= wanted) {
            return rp_fail(err, RP_IO, "%s", tier->purge_failure.message);
        }
        const uint64_t progress = atomic_load(&tier->purge_progress);
        if (progress != seen) deadline = rp_now() + patience;
        seen = progress;
        if (!wait_for_change(tier, deadline, err)) return RP_IO;
    }
    return RP_OK;
}

static rp_status await_flush(rp_tier *tier, const rp_account *account, rp_error *err) {
    const rp_standing *in = &account->in[tier->index];
    const double patience = 1.5 * tier->tiers->options.patience;
    pthread_mutex_lock(&tier->tiers->lock);
    const uint64_t wanted = account->n_flushes;
    rp_status status = await_hiding(tier, in, wanted, patience, err);
    if (status == RP_OK) status = await_purge(tier, in, wanted, patience, err);
    pthread_mutex_unlock(&tier->tiers->lock);
    update_debt(tier, account);
    return status;
}

rp_status rp_tiers_end_flush(rp_tiers *tiers, const rp_digest *key, rp_error *err) {
    const rp_account *account = rp_tiers_account(tiers, key);
    if (!account) return rp_no_memory(err);
    rp_status status = RP_OK;
    for (int t = 0; t < tiers->count; t++) {
        if (await_flush(&tiers->tiers[t], account, err) != RP_OK) status = RP_IO;
    }
    return status;
}
