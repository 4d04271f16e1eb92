#include "tokenizer/merges.h"

#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"

enum {
    RANK_BITS = 64 - 2 * RP_ID_BITS,
    MAX_MERGES = (1 << RANK_BITS) - 1,
    SHORT_WORD = 64,        /* up to here, a scan for the best pair beats a tree */
    MAX_SCORED_SIZE = 1024, /* trying each way to cut a token takes quadratic time */
};

static const uint32_t NO_RANK = UINT32_MAX;

static uint64_t pair_of(int32_t left, int32_t right) {
    return (uint64_t)left << RP_ID_BITS | (uint64_t)right;
}

/* The slot that holds this pair, or the empty one where it belongs. */
static uint64_t *slot_of(uint64_t *slots, size_t mask, uint64_t pair) {
    for (size_t at = pair * 0x9E3779B97F4A7C15U >> 40;; at++) {
        uint64_t *slot = &slots[at & mask];
        if (*slot == 0 || *slot >> RANK_BITS == pair) return slot;
    }
}

static uint64_t *table_create(size_t count, size_t *mask) {
    size_t n_slots = 16;
    while (n_slots < count + count * 3 / 4) n_slots *= 2;
    *mask = n_slots - 1;
    return rp_alloc(n_slots, sizeof(uint64_t));
}

static void table_set(uint64_t *slots, size_t mask, int32_t left, int32_t right, size_t value) {
    const uint64_t pair = pair_of(left, right);
    *slot_of(slots, mask, pair) = pair << RANK_BITS | (value + 1);
}

/* NO_RANK for a pair that is not there. */
static uint32_t table_get(uint64_t *slots, size_t mask, int32_t left, int32_t right) {
    return (uint32_t)(*slot_of(slots, mask, pair_of(left, right)) & MAX_MERGES) - 1;
}

static uint32_t rank_of(const rp_merges *merges, int32_t left, int32_t right) {
    return table_get(merges->slots, merges->slot_mask, left, right);
}

static int32_t result_of(const rp_merges *merges, uint32_t rank, int32_t left, int32_t right) {
    const int32_t result = merges->results[rank];
    if (result >= 0) return result;
    return (int32_t)table_get(merges->shared, merges->shared_mask, left, right);
}

static rp_status create(rp_merges *merges, size_t count, size_t n_ranks, rp_error *err) {
    if (count > MAX_MERGES) {
        return rp_fail(err, RP_UNSUPPORTED, "there are over %d merges", MAX_MERGES);
    }
    merges->slots = table_create(count, &merges->slot_mask);
    merges->results = rp_alloc(n_ranks, sizeof *merges->results);
    return merges->slots && merges->results ? RP_OK : rp_no_memory(err);
}

static rp_status add_merge(rp_merges *merges, size_t rank, const char *first, const char *second,
                           const rp_vocabulary *vocabulary, rp_buffer *bytes, rp_error *err) {
    rp_buffer_truncate(bytes, 0);
    const int32_t left = rp_vocabulary_find_spelled(vocabulary, first, strlen(first), bytes);
    const int32_t right = rp_vocabulary_find_spelled(vocabulary, second, strlen(second), bytes);
    if (bytes->failed) return rp_no_memory(err);
    int32_t result = -1;
    if (left >= 0 && right >= 0) {
        if (vocabulary->entries[left].literal || vocabulary->entries[right].literal) return RP_OK;
        result = rp_vocabulary_find(vocabulary, bytes->data, bytes->size, false);
    }
    if (result < 0) {
        return rp_fail(err, RP_INVALID,
                       "the merge of '%s' and '%s' needs a token that the vocabulary lacks", first,
                       second);
    }
    if (vocabulary->entries[result].control) return RP_OK;
    table_set(merges->slots, merges->slot_mask, left, right, rank);
    merges->results[rank] = result;
    return RP_OK;
}

rp_status rp_merges_load(rp_merges *merges, const rp_lists *lists, const rp_vocabulary *vocabulary,
                         rp_error *err) {
    const size_t count = lists->n_merges;
    RP_TRY(create(merges, count, count, err));
    rp_buffer bytes = {0};
    rp_status status = RP_OK;
    const char *first = lists->merges.data;
    for (size_t rank = 0; rank < count && status == RP_OK; rank++) {
        const char *second = first + strlen(first) + 1;
        status = add_merge(merges, rank, first, second, vocabulary, &bytes, err);
        first = second + strlen(second) + 1;
    }
    rp_buffer_free(&bytes);
    return status;
}

static int compare_scores(const void *first, const void *second) {
    const rp_scored_id *a = first, *b = second;
    return (a->score < b->score) - (a->score > b->score);
}

/* Appends the left id, the right id and `index` for each pair that spells the token. */
static rp_status find_pairs(const rp_vocabulary *vocabulary, int32_t id, int32_t index,
                            rp_tokens *out, rp_error *err) {
    const size_t size = vocabulary->entries[id].size;
    const char *text = vocabulary->bytes.data + vocabulary->entries[id].offset;
    if (size > MAX_SCORED_SIZE) {
        return rp_fail(err, RP_UNSUPPORTED, "token %d is longer than %d bytes", id,
                       MAX_SCORED_SIZE);
    }
    for (size_t cut = 1; cut < size; cut++) {
        if ((text[cut] & 0xC0) == 0x80) continue;
        const int32_t left = rp_vocabulary_find(vocabulary, text, cut, false);
        if (left < 0) continue;
        const int32_t right = rp_vocabulary_find(vocabulary, text + cut, size - cut, false);
        if (right >= 0) rp_tokens_append(out, (const int32_t[]){left, right, index}, 3);
    }
    return out->failed ? rp_no_memory(err) : RP_OK;
}

static bool shares_score(const rp_scored_id *tokens, size_t count, size_t index) {
    return (index > 0 && tokens[index - 1].score == tokens[index].score) ||
           (index + 1 < count && tokens[index + 1].score == tokens[index].score);
}

static rp_status enter_pairs(rp_merges *merges, const rp_scored_id *tokens, size_t count,
                             const rp_tokens *pairs, rp_error *err) {
    RP_TRY(create(merges, pairs->count / 3, count, err));
    size_t n_shared = 0;
    for (size_t at = 0; at < pairs->count; at += 3) {
        n_shared += shares_score(tokens, count, (size_t)pairs->ids[at + 2]);
    }
    merges->shared = table_create(n_shared, &merges->shared_mask);
    if (!merges->shared) return rp_no_memory(err);

    for (size_t at = 0, rank = 0; at < pairs->count; at += 3) {
        const int32_t left = pairs->ids[at], right = pairs->ids[at + 1];
        const size_t index = (size_t)pairs->ids[at + 2];
        const bool is_shared = shares_score(tokens, count, index);
        if (tokens[index].score != tokens[rank].score) rank = index;
        table_set(merges->slots, merges->slot_mask, left, right, rank);
        merges->results[rank] = is_shared ? -1 : tokens[index].id;
        if (is_shared) {
            table_set(merges->shared, merges->shared_mask, left, right, (size_t)tokens[index].id);
        }
    }
    return RP_OK;
}

rp_status rp_merges_from_scores(rp_merges *merges, rp_scored_id *tokens, size_t count,
                                const rp_vocabulary *vocabulary, rp_error *err) {
    qsort(tokens, count, sizeof *tokens, compare_scores);
    rp_tokens pairs = {0};
    rp_status status = RP_OK;
    for (size_t i = 0; i < count && status == RP_OK; i++) {
        status = find_pairs(vocabulary, tokens[i].id, (int32_t)i, &pairs, err);
    }
    if (status == RP_OK) status = enter_pairs(merges, tokens, count, &pairs, err);
    rp_tokens_free(&pairs);
    return status;
}

void rp_merges_free(rp_merges *merges) {
    rp_free(merges->shared);
    rp_free(merges->slots);
    rp_free(merges->results);
    *merges = (rp_merges){0};
}

/* Of two keys, the lower has the lower rank, or else lies further left. */
static uint32_t key_at(const rp_merges *merges, const int32_t *ids, size_t at, size_t next) {
    return rank_of(merges, ids[at], ids[next]) * SHORT_WORD + (uint32_t)at;
}

/* Symbols stay where they start, and a bit marks each. Moving them up would take loops whose
 * lengths the processor cannot predict. */
static size_t merge_short(const rp_merges *merges, int32_t *ids, size_t count) {
    if (count < 2) return count;
    const uint32_t no_key = NO_RANK * SHORT_WORD;
    uint32_t keys[SHORT_WORD]; /* of each symbol with the next */
    for (size_t i = 0; i + 1 < count; i++) keys[i] = key_at(merges, ids, i, i + 1);
    uint64_t symbols = UINT64_MAX >> (SHORT_WORD - count);
    for (;;) {
        uint32_t best = no_key;
        for (size_t i = 0; i + 1 < count; i++) best = keys[i] < best ? keys[i] : best;
        if (best == no_key) break;
        const size_t at = best % SHORT_WORD;
        const uint64_t before = symbols & ((UINT64_C(1) << at) - 1);
        const uint64_t after = symbols & ~UINT64_C(1) << at, beyond = after & (after - 1);
        ids[at] = result_of(merges, best / SHORT_WORD, ids[at], ids[__builtin_ctzll(after)]);
        keys[__builtin_ctzll(after)] = no_key;
        symbols ^= after ^ beyond;
        keys[at] = beyond ? key_at(merges, ids, at, (size_t)__builtin_ctzll(beyond)) : no_key;
        if (before) {
            const size_t left = (size_t)(63 - __builtin_clzll(before));
            keys[left] = key_at(merges, ids, left, at);
        }
    }
    for (count = 0; symbols; symbols &= symbols - 1) ids[count++] = ids[__builtin_ctzll(symbols)];
    return count;
}

/* A long word keeps its ranks as the leaves of a tournament tree, whose every node is the lower of
 * its two children. A symbol stays where its first part was. In the gap that follows it, the first
 * and last entries hold minus the gap's length, so that neighbours are found at once. */
typedef struct {
    uint32_t *nodes; /* the root is [1], and leaf i is [n_leaves + i] */
    size_t n_leaves; /* a power of two */
} rank_tree;

static uint32_t lower_child(const rank_tree *tree, size_t node) {
    const uint32_t left = tree->nodes[2 * node], right = tree->nodes[2 * node + 1];
    return left < right ? left : right;
}

static void set_rank(rank_tree *tree, size_t at, uint32_t rank) {
    size_t node = tree->n_leaves + at;
    tree->nodes[node] = rank;
    for (node /= 2; node > 0 && tree->nodes[node] != lower_child(tree, node); node /= 2) {
        tree->nodes[node] = lower_child(tree, node);
    }
}

static size_t leftmost_lowest(const rank_tree *tree) {
    size_t node = 1;
    while (node < tree->n_leaves) node = 2 * node + (tree->nodes[2 * node] != tree->nodes[1]);
    return node - tree->n_leaves;
}

static size_t next_symbol(const int32_t *ids, size_t count, size_t at) {
    return at + 1 < count && ids[at + 1] < 0 ? at + 1 + (size_t)-ids[at + 1] : at + 1;
}

static bool merge_long(const rp_merges *merges, int32_t *ids, size_t *count) {
    const size_t n = *count;
    rank_tree tree = {.n_leaves = SHORT_WORD};
    while (tree.n_leaves < n) tree.n_leaves *= 2;
    tree.nodes = rp_alloc(2 * tree.n_leaves, sizeof *tree.nodes);
    if (!tree.nodes) return false;
    for (size_t i = 0; i < tree.n_leaves; i++) {
        tree.nodes[tree.n_leaves + i] = i + 1 < n ? rank_of(merges, ids[i], ids[i + 1]) : NO_RANK;
    }
    for (size_t node = tree.n_leaves - 1; node > 0; node--) {
        tree.nodes[node] = lower_child(&tree, node);
    }

    while (tree.nodes[1] != NO_RANK) {
        const size_t at = leftmost_lowest(&tree), right = next_symbol(ids, n, at);
        const size_t after = next_symbol(ids, n, right);
        ids[at] = result_of(merges, tree.nodes[1], ids[at], ids[right]);
        ids[at + 1] = ids[after - 1] = -(int32_t)(after - at - 1);
        set_rank(&tree, right, NO_RANK);
        set_rank(&tree, at, after < n ? rank_of(merges, ids[at], ids[after]) : NO_RANK);
        if (at == 0) continue;
        const size_t before = ids[at - 1] < 0 ? at - 1 - (size_t)-ids[at - 1] : at - 1;
        set_rank(&tree, before, rank_of(merges, ids[before], ids[at]));
    }
    rp_free(tree.nodes);

    *count = 0;
    for (size_t at = 0; at < n; at = next_symbol(ids, n, at)) ids[(*count)++] = ids[at];
    return true;
}

bool rp_merges_apply(const rp_merges *merges, int32_t *ids, size_t *count) {
    if (*count > SHORT_WORD) return merge_long(merges, ids, count);
    *count = merge_short(merges, ids, *count);
    return true;
}
