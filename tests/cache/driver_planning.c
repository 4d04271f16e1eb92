/* For benchmarks/reuse.py: how long it takes to choose a donor and plan, for a prompt of 100,000
 * tokens, among eight cached conversations as long. Prints the best of several runs. */
#include <stdio.h>
#include <string.h>

#include "base/clock.h"
#include "cache/donors.h"
#include "support/check.h"

enum { LENGTH = 100000, N_CONVERSATIONS = 8, N_EDITS = 20 };

static int32_t tokens[LENGTH];

static bool fill_cache(rp_cache *cache, rp_pages *pool, const rp_tenant *tenant,
                       int32_t vocabulary) {
    uint64_t seed = 1;
    for (int32_t i = 0; i < N_CONVERSATIONS; i++) {
        for (int32_t t = 0; t < LENGTH; t++) tokens[t] = t ? random_below(&seed, vocabulary) : i;
        rp_seq seq = {0};
        if (rp_seq_reserve(&seq, LENGTH, NULL) != RP_OK) return false;
        rp_seq_extend(&seq, pool, LENGTH);
        rp_cache_insert(cache, tenant, tokens, LENGTH, &seq);
        rp_seq_clear(&seq, pool);
    }
    for (int edit = 0; edit < N_EDITS; edit++) { /* 50 tokens become one new one */
        const int32_t at = edit ? random_below(&seed, LENGTH - 50) : 10;
        memmove(tokens + at, tokens + at + 49, (size_t)(LENGTH - at - 49) * sizeof *tokens);
        tokens[at] = vocabulary;
    }
    return true;
}

static bool measure(const char *name, int32_t vocabulary) {
    const rp_tenant tenant = {0};
    rp_pages pool;
    rp_cache *cache = NULL;
    bool fine =
        rp_pages_init(&pool, N_CONVERSATIONS * rp_pages_for(LENGTH), NULL, NULL, NULL) == RP_OK &&
        rp_cache_create(&pool, &cache, NULL) == RP_OK &&
        fill_cache(cache, &pool, &tenant, vocabulary);
    double best = 1e9;
    int32_t n_reused = 0;
    for (int run = 0; fine && run < 10; run++) {
        const double began = rp_now();
        const rp_reuse_query query = {tokens, LENGTH,
                                      rp_cache_match(cache, &tenant, tokens, LENGTH).length,
                                      LENGTH - 1, .least_run = 32};
        rp_donor_match match;
        fine = rp_cache_find_donor(cache, &tenant, &query, &match, NULL) == RP_OK;
        const double seconds = rp_now() - began;
        if (seconds < best) best = seconds;
        n_reused = query.start + match.plan.n_reused;
        rp_plan_free(&match.plan);
    }
    if (fine) printf("planning, %-24s %6.1f ms, %d tokens reused\n", name, 1000 * best, n_reused);
    rp_cache_free(&cache);
    rp_pages_free(&pool);
    return fine;
}

int main(void) {
    return !(measure("random tokens", 50000) && measure("two kinds of token", 2) &&
             measure("one repeated token", 1));
}
