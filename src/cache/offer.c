/* Chooses a donor. The prompt's short stretches of tokens go into a hash set, and every
 * conversation of the tenant is scored by how many samples of its own are in that set. The best few
 * are then matched in full. So the cache keeps no index, and a search reads a fraction of its
 * tokens. A second search looks for what that donor lacks. */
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
    FIRST_VOTES = 64,   /* a repeated sample gets 1, or a log would outvote the true donor */
    KEPT_FINALISTS = 3, /* turns of one chat score nearly alike */
};

typedef struct {
    uint8_t *set;
    uint8_t *met;      /* those of the set that the conversation being scored has had already */
    rp_tokens history; /* their bits, in order, so that scoring can go back to a branch */
    int bits;
    int32_t size, stride;
} sampler;

/* Whether to search for the tokens of a gap. With no donor yet, a common start counts too. */
static bool is_wanted(const rp_plan *plan, int32_t gap, const rp_wish *wish) {
    return plan->n_pieces == 0 ||
           rp_plan_gap_end(plan, gap, wish) - rp_plan_gap_begin(plan, gap, wish) >= wish->least_run;
}

static void add_grams(const sampler *s, const rp_wish *wish, int32_t from, int32_t to,
                      int32_t size) {
    const int32_t begin = rp_larger(from - size, 0), last = rp_smaller(to, wish->usable) - size;
    if (begin > last) return;
    rp_gram gram = rp_gram_at(wish->tokens + begin, size);
    for (int32_t at = begin;; at++) {
        const size_t bit = rp_gram_bucket(&gram, s->bits);
        s->set[bit / 8] |= (uint8_t)(1 << bit % 8);
        if (at == last) return;
        rp_gram_roll(&gram, wish->tokens + at);
    }
}

static bool sampler_init(sampler *s, const rp_wish *wish, const rp_plan *plan) {
    /* A run of the least length holds a whole sample, unless a page's edge cuts it. */
    s->size = wish->least_run < SHORT_GRAM ? wish->least_run : SHORT_GRAM;
    s->stride =
        wish->least_run - s->size < WIDEST_STRIDE ? wish->least_run - s->size + 1 : WIDEST_STRIDE;
    s->bits = rp_bits_for((uint64_t)(wish->usable - wish->start + LONG_GRAM) * BITS_FOR_EACH_TOKEN);
    if (s->bits > MOST_SET_BITS) s->bits = MOST_SET_BITS;
    s->set = rp_alloc((size_t)1 << s->bits >> 3, 2);
    if (!s->set) return false;
    s->met = s->set + ((size_t)1 << s->bits >> 3);
    for (int32_t i = 0; i <= plan->n_pieces; i++) {
        if (!is_wanted(plan, i, wish)) continue;
        const int32_t from = rp_plan_gap_begin(plan, i, wish), to = rp_plan_gap_end(plan, i, wish);
        add_grams(s, wish, from, to, s->size);
        add_grams(s, wish, from, to, LONG_GRAM);
    }
    return true;
}

static int64_t gram_votes(sampler *s, const int32_t *tokens, int32_t size) {
    const rp_gram gram = rp_gram_at(tokens, size);
    const size_t bit = rp_gram_bucket(&gram, s->bits);
    if (!(s->set[bit / 8] >> bit % 8 & 1)) return 0;
    if (s->met[bit / 8] >> bit % 8 & 1) return 1;
    s->met[bit / 8] |= (uint8_t)(1 << bit % 8);
    rp_tokens_push(&s->history, (int32_t)bit);
    return FIRST_VOTES;
}

static void forget_after(sampler *s, size_t count) {
    while (s->history.count > count) {
        const int32_t bit = s->history.ids[--s->history.count];
        s->met[bit / 8] &= (uint8_t) ~(1 << bit % 8);
    }
}

/* Short samples find short runs. Long ones tell real matches from common phrases, and weigh more.
 */
static int64_t votes(sampler *s, const int32_t *tokens, int32_t count) {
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
} finalist;

/* The leaf whose path has most votes. A run may reach past its last sample, so a path is followed
 * to its end. */
static bool best_path(const rp_cache *cache, sampler *s, rp_node *root, finalist *best) {
    struct visit {
        finalist at; /* with its parent's score */
        size_t n_met;
    } *stack = rp_realloc(NULL, (size_t)cache->pool->n_used + 1, sizeof *stack);
    if (!stack) return false;
    stack[0] = (struct visit){{root, 0}, 0};
    for (size_t depth = 1; depth > 0;) {
        finalist at = stack[--depth].at;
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
static void best_kept(const rp_cache *cache, sampler *s, const rp_tenant *tenant,
                      const rp_wish *wish, finalist best[KEPT_FINALISTS]) {
    for (rp_kept *kept = cache->donors; kept; kept = kept->next) {
        if (!rp_tenant_equal(&kept->tenant, tenant)) continue;
        const rp_donor *donor = &kept->donor;
        const int32_t most = donor->n_tokens < wish->usable ? donor->n_tokens : wish->usable;
        const bool goes_further = rp_common_prefix(donor->tokens, wish->tokens, most) > wish->start;
        forget_after(s, 0);
        finalist entry = {&kept->node, votes(s, donor->tokens, donor->n_tokens) + goes_further};
        for (int i = 0; i < KEPT_FINALISTS; i++) {
            if (entry.score <= best[i].score) continue;
            const finalist displaced = best[i];
            best[i] = entry;
            entry = displaced;
        }
    }
}

typedef rp_status donor_use(const rp_wish *wish, const rp_donor *donor, rp_node *source,
                            rp_offer *offer, rp_error *err);

/* Replaces the offer if this donor gives more. */
static rp_status consider(const rp_wish *wish, const rp_donor *donor, rp_node *source,
                          rp_offer *offer, rp_error *err) {
    rp_plan plan;
    RP_TRY(rp_plan_create(wish, donor, &plan, err));
    if (plan.n_reused <= offer->plan.n_reused) {
        rp_plan_free(&plan);
        return RP_OK;
    }
    rp_plan_free(&offer->plan);
    const bool diverged = plan.common < wish->n_tokens && plan.common < donor->n_tokens;
    *offer = (rp_offer){plan, source, diverged, rp_descent_from(source, wish, &plan)};
    return RP_OK;
}

/* Adds to the offer what this donor has of its gaps. */
static rp_status fill(const rp_wish *wish, const rp_donor *donor, rp_node *source, rp_offer *offer,
                      rp_error *err) {
    if (source == offer->source) return RP_OK;
    rp_plan plan;
    RP_TRY(rp_plan_create(wish, donor, &plan, err));
    const rp_status status = rp_plan_fill(&offer->plan, wish, &plan, err);
    rp_plan_free(&plan);
    return status;
}

static rp_status use_path(const rp_wish *wish, rp_node *leaf, donor_use *use, rp_offer *offer,
                          rp_error *err) {
    const int32_t n_tokens = leaf->block * RP_PAGE_TOKENS + leaf->count;
    int32_t *tokens = rp_realloc(NULL, (size_t)n_tokens, sizeof *tokens);
    rp_span *spans = rp_realloc(NULL, (size_t)leaf->block + 1, sizeof *spans);
    rp_status status = tokens && spans ? RP_OK : rp_no_memory(err);
    for (const rp_node *node = leaf; status == RP_OK && node->block >= 0; node = node->parent) {
        const int32_t index = node->block * RP_PAGE_TOKENS;
        memcpy(tokens + index, node->tokens, (size_t)node->count * sizeof *tokens);
        spans[node->block] = (rp_span){node->page, 0, (int16_t)node->count, index, index, 0};
    }
    if (status == RP_OK)
        status = use(wish, &(rp_donor){tokens, n_tokens, spans, leaf->block + 1}, leaf, offer, err);
    rp_free(tokens);
    rp_free(spans);
    return status;
}

/* Looks for what the offer leaves to compute, and puts the finalists to `use`. */
static rp_status search(const rp_cache *cache, const rp_tenant *tenant, const rp_wish *wish,
                        donor_use *use, rp_offer *offer, rp_error *err) {
    sampler s = {0};
    finalist path = {0}, kept[KEPT_FINALISTS] = {{0}};
    rp_node *root = rp_tree_root(cache, tenant);
    bool scored =
        sampler_init(&s, wish, &offer->plan) && (!root || best_path(cache, &s, root, &path));
    if (scored) best_kept(cache, &s, tenant, wish, kept);
    scored &= !s.history.failed;
    rp_tokens_free(&s.history);
    rp_free(s.set);
    if (!scored) return rp_no_memory(err);

    /* The tree goes first: of equal offers, its KV has been through the fewest edits. */
    if (path.node) RP_TRY(use_path(wish, path.node, use, offer, err));
    for (int i = 0; i < KEPT_FINALISTS && kept[i].node; i++) {
        RP_TRY(use(wish, &((const rp_kept *)kept[i].node)->donor, kept[i].node, offer, err));
    }
    return RP_OK;
}

rp_status rp_cache_offer(const rp_cache *cache, const rp_tenant *tenant, const rp_wish *wish,
                         rp_offer *out, rp_error *err) {
    *out = (rp_offer){0};
    if (wish->start >= wish->usable) return RP_OK;
    RP_TRY(search(cache, tenant, wish, consider, out, err));
    for (int32_t i = 0; out->source && i <= out->plan.n_pieces; i++) {
        if (is_wanted(&out->plan, i, wish)) return search(cache, tenant, wish, fill, out, err);
    }
    return RP_OK;
}

void rp_cache_touch_source(rp_cache *cache, const rp_offer *offer) {
    rp_node *node = offer->source;
    if (node && node->block == RP_DONOR_BLOCK) rp_node_refresh(cache, node);
    for (; node && node->block >= 0; node = node->parent) rp_node_refresh(cache, node);
}
