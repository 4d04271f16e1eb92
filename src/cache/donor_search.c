/* Chooses a donor. The prompt's n-grams go into a hash set, and each conversation of the tenant is
 * scored by how many of its sampled n-grams are in that set. The best few are then matched in full.
 * So the cache needs no index, and a search reads a fraction of its tokens. A second search looks
 * for what the chosen donor lacks. */
#include <string.h>

#include "base/alloc.h"
#include "base/bounds.h"
#include "base/buffer.h"
#include "cache/donors.h"
#include "cache/runs.h"
#include "cache/tree.h"

enum {
    SHORT_GRAM = 8,
    LONG_GRAM = 32,
    WIDEST_STRIDE = 16,
    BITS_FOR_EACH_TOKEN = 1024, /* so that chance adds a vote for every 8,000 tokens or so */
    MOST_SET_BITS = 24,
    FIRST_VOTES = 64,       /* a repeated sample gets 1, or a log would outvote the true donor */
    SHIFTED_CANDIDATES = 3, /* turns of one chat score nearly alike */
};

typedef struct {
    const rp_reuse_query *query;
    rp_donor_match *match; /* the best so far */
    bool fills_gaps;       /* in the second search */
    uint8_t *set;
    uint8_t *met;      /* those of the set that the conversation being scored has had already */
    rp_tokens history; /* their bits, in order, so that scoring can go back to a branch */
    int bits;
    int32_t size, stride;
} search;

/* Whether to search for the tokens of a gap. With no donor yet, a common start counts too. */
static bool is_wanted(const rp_plan *plan, int32_t index, const rp_reuse_query *query) {
    const rp_token_range gap = rp_plan_gap(plan, index, query);
    return plan->n_spans == 0 || gap.end - gap.begin >= query->least_run;
}

static void add_grams(const search *s, int32_t from, int32_t to, int32_t size) {
    const int32_t begin = rp_larger(from - size, 0), last = rp_smaller(to, s->query->usable) - size;
    if (begin > last) return;
    rp_gram gram = rp_gram_at(s->query->tokens + begin, size);
    for (int32_t at = begin;; at++) {
        const size_t bit = rp_gram_bucket(&gram, s->bits);
        s->set[bit / 8] |= (uint8_t)(1 << bit % 8);
        if (at == last) return;
        rp_gram_roll(&gram, s->query->tokens + at);
    }
}

static bool index_prompt(search *s) {
    const rp_reuse_query *query = s->query;
    const rp_plan *plan = &s->match->plan;
    /* A run of the least length holds a whole sample, unless a page's edge cuts it. */
    s->size = rp_smaller(query->least_run, SHORT_GRAM);
    s->stride = rp_smaller(query->least_run - s->size + 1, WIDEST_STRIDE);
    const uint64_t n_grams = (uint64_t)(query->usable - query->start) + LONG_GRAM;
    s->bits = rp_smaller(rp_bits_for(n_grams * BITS_FOR_EACH_TOKEN), MOST_SET_BITS);
    s->set = rp_alloc((size_t)1 << s->bits >> 3, 2);
    if (!s->set) return false;
    s->met = s->set + ((size_t)1 << s->bits >> 3);
    for (int32_t i = 0; i <= plan->n_spans; i++) {
        if (!is_wanted(plan, i, query)) continue;
        const rp_token_range gap = rp_plan_gap(plan, i, query);
        add_grams(s, gap.begin, gap.end, s->size);
        add_grams(s, gap.begin, gap.end, LONG_GRAM);
    }
    return true;
}

static int64_t gram_votes(search *s, const int32_t *tokens, int32_t size) {
    const rp_gram gram = rp_gram_at(tokens, size);
    const size_t bit = rp_gram_bucket(&gram, s->bits);
    if (!(s->set[bit / 8] >> bit % 8 & 1)) return 0;
    if (s->met[bit / 8] >> bit % 8 & 1) return 1;
    s->met[bit / 8] |= (uint8_t)(1 << bit % 8);
    rp_tokens_push(&s->history, (int32_t)bit);
    return FIRST_VOTES;
}

static void forget_after(search *s, size_t count) {
    while (s->history.count > count) {
        const int32_t bit = s->history.ids[--s->history.count];
        s->met[bit / 8] &= (uint8_t) ~(1 << bit % 8);
    }
}

/* Short n-grams find short runs. Long ones weigh more, since stock phrases do not match them. */
static int64_t votes(search *s, const int32_t *tokens, int32_t count) {
    int64_t total = 0;
    int32_t next_long = 0;
    for (int32_t at = 0; at + s->size <= count; at += s->stride) {
        const int64_t found = gram_votes(s, tokens + at, s->size);
        total += found;
        if (found == 0 || at < next_long || at + LONG_GRAM > count) continue;
        next_long = at + LONG_GRAM;
        total += gram_votes(s, tokens + at, LONG_GRAM) * 8 * LONG_GRAM / s->stride;
    }
    return total;
}

typedef struct {
    rp_node *node;
    int64_t score;
} candidate;

/* The leaf whose path has most votes. A run may reach past its last sample, so a path is followed
 * to its end. */
static bool best_path(const rp_cache *cache, search *s, rp_node *root, candidate *best) {
    struct visit {
        candidate at; /* with its parent's score */
        size_t n_met;
    } *stack = rp_realloc(NULL, (size_t)cache->pool->n_used + 1, sizeof *stack);
    if (!stack) return false;
    stack[0] = (struct visit){{root, 0}, 0};
    for (size_t depth = 1; depth > 0;) {
        candidate at = stack[--depth].at;
        forget_after(s, stack[depth].n_met);
        if (at.node != root) at.score += votes(s, at.node->tokens, at.node->count);
        if (at.node->n_children == 0 && at.score > best->score) *best = at;
        for (size_t i = 0; i < at.node->n_children; i++) {
            stack[depth++] = (struct visit){{at.node->children[i], at.score}, s->history.count};
        }
    }
    rp_free(stack);
    return true;
}

/* Best first; of equals, the newer. A common start counts too, however short. */
static void best_shifted(const rp_cache *cache, search *s, const rp_tenant *tenant,
                         candidate best[SHIFTED_CANDIDATES]) {
    for (rp_donor_entry *entry = cache->donors; entry; entry = entry->next) {
        if (!rp_tenant_equal(&entry->tenant, tenant)) continue;
        const rp_donor *donor = &entry->donor;
        const int32_t most = rp_smaller(donor->n_tokens, s->query->usable);
        const int32_t common = rp_common_prefix(donor->tokens, s->query->tokens, most);
        const bool goes_further = common > s->query->start;
        forget_after(s, 0);
        candidate next = {&entry->node, votes(s, donor->tokens, donor->n_tokens) + goes_further};
        for (int i = 0; i < SHIFTED_CANDIDATES; i++) {
            if (next.score <= best[i].score) continue;
            const candidate displaced = best[i];
            best[i] = next;
            next = displaced;
        }
    }
}

/* In the first search, a donor that gives more replaces the match. In the second, a donor adds what
 * it has of the match's gaps. */
static rp_status try_donor(search *s, const rp_donor *donor, rp_node *source, rp_error *err) {
    rp_donor_match *match = s->match;
    if (s->fills_gaps && source == match->source) return RP_OK;
    rp_plan plan;
    RP_TRY(rp_plan_create(s->query, donor, &plan, err));
    if (!s->fills_gaps && plan.n_reused > match->plan.n_reused) {
        rp_plan_free(&match->plan);
        const bool diverged = plan.common < s->query->n_tokens && plan.common < donor->n_tokens;
        *match = (rp_donor_match){plan, source, diverged, rp_lineage_from(source, s->query, &plan)};
        return RP_OK;
    }
    const rp_status status =
        s->fills_gaps ? rp_plan_fill(&match->plan, s->query, &plan, err) : RP_OK;
    rp_plan_free(&plan);
    return status;
}

static rp_status try_path(search *s, rp_node *leaf, rp_error *err) {
    const int32_t n_tokens = leaf->block * RP_PAGE_TOKENS + leaf->count, n_spans = leaf->block + 1;
    int32_t *tokens = rp_realloc(NULL, (size_t)n_tokens, sizeof *tokens);
    rp_span *spans = rp_realloc(NULL, (size_t)n_spans, sizeof *spans);
    rp_status status = tokens && spans ? RP_OK : rp_no_memory(err);
    for (const rp_node *node = leaf; status == RP_OK && node->block >= 0; node = node->parent) {
        const int32_t index = node->block * RP_PAGE_TOKENS;
        memcpy(tokens + index, node->tokens, (size_t)node->count * sizeof *tokens);
        spans[node->block] = (rp_span){node->page, 0, (int16_t)node->count, index, index, 0};
    }
    const rp_donor donor = {tokens, n_tokens, spans, n_spans};
    if (status == RP_OK) status = try_donor(s, &donor, leaf, err);
    rp_free(tokens);
    rp_free(spans);
    return status;
}

/* Looks for the tokens that the match leaves to compute, and tries the best candidates. */
static rp_status run_search(const rp_cache *cache, const rp_tenant *tenant, search s,
                            rp_error *err) {
    candidate path = {0}, shifted[SHIFTED_CANDIDATES] = {{0}};
    rp_node *root = rp_tree_root(cache, tenant);
    bool scored = index_prompt(&s) && (!root || best_path(cache, &s, root, &path));
    if (scored) best_shifted(cache, &s, tenant, shifted);
    scored &= !s.history.failed;
    rp_tokens_free(&s.history);
    rp_free(s.set);
    if (!scored) return rp_no_memory(err);

    /* The tree goes first: of equal plans, its KV has been through the fewest edits. */
    if (path.node) RP_TRY(try_path(&s, path.node, err));
    for (int i = 0; i < SHIFTED_CANDIDATES && shifted[i].node; i++)
        RP_TRY(try_donor(&s, &((rp_donor_entry *)shifted[i].node)->donor, shifted[i].node, err));
    return RP_OK;
}

rp_status rp_cache_find_donor(const rp_cache *cache, const rp_tenant *tenant,
                              const rp_reuse_query *query, rp_donor_match *out, rp_error *err) {
    *out = (rp_donor_match){0};
    if (query->start >= query->usable) return RP_OK;
    search s = {.query = query, .match = out};
    RP_TRY(run_search(cache, tenant, s, err));
    s.fills_gaps = true;
    for (int32_t i = 0; out->source && i <= out->plan.n_spans; i++) {
        if (is_wanted(&out->plan, i, query)) return run_search(cache, tenant, s, err);
    }
    return RP_OK;
}

void rp_cache_touch_donor(rp_cache *cache, const rp_donor_match *match) {
    rp_node *node = match->source;
    if (node && node->block == RP_DONOR_BLOCK) rp_node_touch(cache, node);
    for (; node && node->block >= 0; node = node->parent) rp_node_touch(cache, node);
}
