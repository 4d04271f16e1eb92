#include "cache/thinning.h"

enum { GUESS_DISCOUNT = 8, LIKELY_DISCOUNT = 2, MOST_SEARCHES = 8 };

/* For checkpoints without a state: ages below this many times a guess's discount count much the
 * same. It is about what one request adds. */
enum { RECENT = 8 };

static double age_of(const rp_cache *cache, const rp_state_entry *entry, int32_t added_age) {
    return (double)(cache->n_added - entry->used_at + 1) + added_age;
}

static double worth(const rp_cache *cache, const rp_state_entry *entry, int32_t added_age) {
    const double age = age_of(cache, entry, added_age);
    if (!entry->checkpoint.state) { /* any guess is worth less than any fork */
        if (!entry->checkpoint.is_guess) return 1 / age;
        return -age / (entry->checkpoint.is_likely ? INT32_MAX : entry->n_saved);
    }
    return entry->n_saved / age / (entry->checkpoint.is_guess ? GUESS_DISCOUNT : 1);
}

/* Brings n_saved up to date. Returns the checkpoint before it, or NULL. */
static rp_state_entry *measure(rp_state_entry *entry) {
    rp_state_entry *before = rp_state_entry_before(entry);
    entry->n_saved = entry->checkpoint.length - (before ? before->checkpoint.length : 0);
    return before;
}

/* Requests that would have resumed at it now resume at the one before, which gets its standing.
 * Without a state it does not: the newest guesses would keep the oldest forks alive. */
static void drop(rp_cache *cache, rp_state_entry *entry) {
    rp_state_entry *heir = entry->checkpoint.state ? rp_state_entry_before(entry) : NULL;
    if (heir) {
        if (heir->used_at < entry->used_at) heir->used_at = entry->used_at;
        heir->checkpoint.is_guess &= entry->checkpoint.is_guess;
    }
    rp_state_entry_remove(cache, entry);
}

void rp_thin_path(rp_cache *cache, rp_state_entry *added) {
    for (;;) {
        rp_state_entry *least = NULL;
        int32_t count = 1;
        for (rp_state_entry *entry = measure(added), *before; entry; entry = before, count++) {
            before = measure(entry);
            if (!least || worth(cache, entry, 0) < worth(cache, least, 0)) least = entry;
        }
        if (!least || count <= RP_PATH_CHECKPOINTS) return;
        drop(cache, least);
    }
}

/* Conversations take turns, so in the whole cache one that was just served is hardly likelier to be
 * next than the others. Without this its spare checkpoints would push out their only ones. */
static double worth_in_cache(const rp_cache *cache, const rp_state_entry *entry) {
    return worth(cache, entry, rp_states_capacity(cache->pool) / 2);
}

static rp_state_entry *find_least(const rp_cache *cache) {
    rp_state_entry *least = NULL;
    for (size_t i = 0; i < cache->n_entries; i++) {
        rp_state_entry *entry = cache->entries[i];
        const rp_state state = entry->checkpoint.state;
        if (state && rp_state_holders(cache->pool, state) > 0) continue;
        if (!least || worth_in_cache(cache, entry) < worth_in_cache(cache, least)) least = entry;
    }
    return least;
}

/* Measuring every checkpoint would walk the whole tree. So only the candidate is measured, and the
 * search is repeated if it saves more than was thought, since the one before it has gone. */
static rp_state_entry *measure_least(const rp_cache *cache) {
    for (int n_searches = 1;; n_searches++) {
        rp_state_entry *least = find_least(cache);
        if (!least) return NULL;
        const int32_t thought = least->n_saved;
        measure(least);
        if (least->n_saved <= thought || n_searches == MOST_SEARCHES) return least;
    }
}

/* The last checkpoint of a branch also keeps the pages since the one before it. */
static bool is_worth_less_for_its_pages(const rp_cache *cache, rp_state_entry *last,
                                        const rp_state_entry *other) {
    if (!last->checkpoint.state) {
        const int32_t discount = other->checkpoint.is_likely ? LIKELY_DISCOUNT : GUESS_DISCOUNT;
        const int32_t recent = RECENT * discount;
        return !other->checkpoint.is_guess ||
               age_of(cache, last, recent) > discount * age_of(cache, other, recent);
    }
    measure(last);
    const int32_t state_pages = cache->pool->states.n_pages;
    return worth_in_cache(cache, last) / (state_pages + rp_pages_for(last->n_saved)) <
           worth_in_cache(cache, other) / state_pages;
}

bool rp_thin_cache(rp_cache *cache, rp_state_entry *last) {
    rp_state_entry *least = measure_least(cache);
    if (!least && !last) return false;
    drop(cache, !least || (last && is_worth_less_for_its_pages(cache, last, least)) ? last : least);
    return true;
}
