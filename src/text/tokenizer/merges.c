#include "text/tokenizer/merges.h"

#include <string.h>

#include "base/alloc.h"

enum {
    RANK_BITS = 64 - 2 * RP_ID_BITS,
    MAX_MERGES = (1 << RANK_BITS) - 1,
    SHORT_WORD = 64, /* up to here, a scan for the best pair beats a tree */
};

static const uint32_t NO_RANK = UINT32_MAX;

static uint64_t pair_of(int32_t left, int32_t right) {
    return (uint64_t)left << RP_ID_BITS | (uint64_t)right;
}

/* The slot that holds this pair, or the empty one where it belongs. */
static uint64_t *slot_of(const rp_merges *merges, uint64_t pair) {
    for (size_t at = pair * 0x9E3779B97F4A7C15U >> 40;; at++) {
        uint64_t *slot = &merges->slots[at & merges->slot_mask];
        if (*slot == 0 || *slot >> RANK_BITS == pair) return slot;
    }
}

static uint32_t rank_of(const rp_merges *merges, int32_t left, int32_t right) {
    return (uint32_t)(*slot_of(merges, pair_of(left, right)) & MAX_MERGES) - 1;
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
                       "the merge of '%s' and '%s' needs a token that 'vocab' lacks", first,
                       second);
    }
    if (vocabulary->entries[result].control) return RP_OK;
    const uint64_t pair = pair_of(left, right);
    *slot_of(merges, pair) = pair << RANK_BITS | (rank + 1);
    merges->results[rank] = result;
    return RP_OK;
}

rp_status rp_merges_load(rp_merges *merges, const rp_lists *lists, const rp_vocabulary *vocabulary,
                         rp_error *err) {
    const size_t count = lists->n_merges;
    if (count > MAX_MERGES) {
        return rp_fail(err, RP_UNSUPPORTED, "there are over %d merges", MAX_MERGES);
    }
    size_t n_slots = 16;
    while (n_slots < count + count * 3 / 4) n_slots *= 2;
    merges->slots = rp_alloc(n_slots, sizeof *merges->slots);
    merges->results = rp_alloc(count, sizeof *merges->results);
    if (!merges->slots || !merges->results) return rp_no_memory(err);
    merges->slot_mask = n_slots - 1;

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

void rp_merges_free(rp_merges *merges) {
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
        ids[at] = merges->results[best / SHORT_WORD];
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
        ids[at] = merges->results[tree.nodes[1]];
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
