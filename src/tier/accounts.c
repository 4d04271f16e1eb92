/* What the tiers keep for each key: its secret, its debts and its statistics. */
#include "base/alloc.h"
#include "tier/names.h"
#include "tier/state.h"

static rp_account *find_account(const rp_tiers *tiers, const rp_digest *key) {
    rp_account *account = tiers->accounts;
    while (account && !(account->has_key && rp_digest_equal(&account->key, key))) {
        account = account->next;
    }
    return account;
}

/* Under the lock. A new account has no key yet. NULL if memory runs out. */
static rp_account *account_of_mark(rp_tiers *tiers, const rp_digest *mark) {
    for (rp_account *account = tiers->accounts; account; account = account->next) {
        if (rp_digest_equal(&account->mark, mark)) return account;
    }
    rp_account *made = rp_alloc(1, sizeof *made);
    if (!made) return NULL;
    made->mark = *mark;
    made->next = tiers->accounts;
    return tiers->accounts = made;
}

rp_account *rp_tiers_account(rp_tiers *tiers, const rp_digest *key) {
    pthread_mutex_lock(&tiers->lock);
    rp_account *account = find_account(tiers, key);
    pthread_mutex_unlock(&tiers->lock);
    if (account) return account;

    rp_digest secret, mark;
    if (rp_name_secret(key, &secret) != RP_OK || rp_name_mark(&secret, &mark) != RP_OK) return NULL;
    pthread_mutex_lock(&tiers->lock);
    account = account_of_mark(tiers, &mark);
    if (account && !account->has_key) { /* another thread may have been first */
        account->has_key = true;
        account->key = *key;
        account->secret = secret;
    }
    pthread_mutex_unlock(&tiers->lock);
    return account;
}

/* The debt counts as the account's first flush, which every other store has had. */
static rp_status take_debt(void *context, const rp_debt *debt, rp_error *err) {
    const rp_tier *tier = context;
    rp_account *account = account_of_mark(tier->tiers, &debt->mark);
    if (!account) return rp_no_memory(err);
    for (int t = 0; t < RP_MAX_TIERS && account->n_flushes == 0; t++) {
        account->in[t] = (rp_standing){.n_flushes = 1, .n_purged = 1};
    }
    account->n_flushes = 1;
    account->in[tier->index] = (rp_standing){.has_refused_generation = debt->has_refused_generation,
                                             .refused_generation = debt->refused_generation};
    return RP_OK;
}

rp_status rp_tier_load_debts(rp_tier *tier, rp_error *err) {
    return rp_debts_visit(&tier->debts, take_debt, tier, err);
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
