/* What the tiers keep for each key: its secret, its flushes and its statistics. */
#include "base/alloc.h"
#include "base/clock.h"
#include "base/wait.h"
#include "tier/names.h"
#include "tier/state.h"

static rp_account *find_account(const rp_tiers *tiers, const rp_digest *key) {
    rp_account *account = tiers->accounts;
    while (account && !rp_digest_equal(&account->key, key)) account = account->next;
    return account;
}

rp_account *rp_tiers_account(rp_tiers *tiers, const rp_digest *key) {
    pthread_mutex_lock(&tiers->lock);
    rp_account *account = find_account(tiers, key);
    pthread_mutex_unlock(&tiers->lock);
    if (account) return account;

    rp_account *made = rp_alloc(1, sizeof *made);
    if (made && rp_name_secret(key, &made->secret) == RP_OK &&
        rp_name_mark(&made->secret, &made->mark) == RP_OK) {
        pthread_mutex_lock(&tiers->lock);
        account = find_account(tiers, key); /* another thread may have been first */
        if (!account) {
            made->key = *key;
            made->next = tiers->accounts;
            account = tiers->accounts = made;
        }
        pthread_mutex_unlock(&tiers->lock);
    }
    if (account != made) rp_free(made);
    return account;
}

rp_status rp_tiers_begin_flush(rp_tiers *tiers, const rp_digest *key, rp_error *err) {
    rp_account *account = rp_tiers_account(tiers, key);
    if (!account) return rp_no_memory(err);
    pthread_mutex_lock(&tiers->lock);
    account->n_flushes++;
    for (int t = 0; t < tiers->count; t++) {
        tiers->tiers[t].urged = true;
        for (rp_chain *chain = tiers->chains; chain; chain = chain->next) {
            if (chain->account == account) rp_chain_shut(chain, t);
        }
    }
    rp_tiers_announce(tiers);
    pthread_mutex_unlock(&tiers->lock);
    return RP_OK;
}

/* Under the lock. Only an attempt that begins from now on can tell that the store is still away. */
static rp_status await_flush(rp_tier *tier, const rp_account *account, double deadline,
                             rp_error *err) {
    const uint64_t before = tier->n_attempts, wanted = account->n_flushes;
    tier->urged = true;
    pthread_cond_broadcast(&tier->tiers->changed);
    while (account->in[tier->index].n_flushes < wanted) {
        if (tier->failed_attempt > before || account->in[tier->index].refused_attempt > before) {
            return rp_fail(err, RP_IO, "%s", tier->failure.message);
        }
        if (rp_now() >= deadline) {
            return rp_fail(err, RP_IO, "%s does not answer", tier->reader.store->place);
        }
        rp_cond_wait_until(&tier->tiers->changed, &tier->tiers->lock, deadline);
    }
    return RP_OK;
}

rp_status rp_tiers_end_flush(rp_tiers *tiers, const rp_digest *key, rp_error *err) {
    const double deadline = rp_now() + 1.5 * tiers->options.patience;
    rp_status status = RP_OK;
    pthread_mutex_lock(&tiers->lock);
    const rp_account *account = find_account(tiers, key);
    for (int t = 0; account && t < tiers->count; t++) {
        if (await_flush(&tiers->tiers[t], account, deadline, err) != RP_OK) status = RP_IO;
    }
    pthread_mutex_unlock(&tiers->lock);
    return status;
}

int rp_tiers_read_stats(rp_tiers *tiers, const rp_digest *key, rp_tier_stats out[RP_MAX_TIERS]) {
    if (!tiers) return 0;
    pthread_mutex_lock(&tiers->lock);
    const rp_account *account = key ? find_account(tiers, key) : NULL;
    for (int t = 0; t < tiers->count; t++) {
        out[t] = tiers->tiers[t].counts;
        out[t].up = !tiers->tiers[t].down;
        out[t].pending_pages = rp_tier_count_pending(&tiers->tiers[t]);
        if (!key) continue;
        out[t].read_pages = account ? account->in[t].read_pages : 0;
        out[t].written_pages = account ? account->in[t].written_pages : 0;
    }
    pthread_mutex_unlock(&tiers->lock);
    return tiers->count;
}
