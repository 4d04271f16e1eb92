#include "grammar/mask.h"

#include <string.h>

#include "tokenizer/tokenizer.h"

/* A kept set costs the same whether it was there or not, so that the outcome is the same. */
enum { MAX_WORK = 1 << 21, SET_WORK = MAX_WORK / (2 * RP_KEPT_SETS), ANY_LENGTH = -1 };

typedef struct {
    rp_threads *threads;
    const rp_token_index *index;
    rp_kept_sets *kept;
    uint64_t *mask;
    uint64_t began_at; /* by the clock of the kept sets */
} search;

void rp_kept_sets_free(rp_kept_sets *kept) {
    for (size_t i = 0; i < RP_KEPT_SETS; i++) rp_free(kept->sets[i].tokens);
    *kept = (rp_kept_sets){0};
}

/* The set under this key. If *is_new, it is empty and the caller fills it in. NULL on failure. */
static uint64_t *kept_set(const search *s, rp_set_key key, uint64_t work, bool *is_new) {
    rp_kept_sets *kept = s->kept;
    size_t slot = 0;
    *is_new = true;
    for (size_t i = 0; i < RP_KEPT_SETS && *is_new; i++) {
        *is_new = !kept->sets[i].tokens || memcmp(&kept->sets[i].key, &key, sizeof key) != 0;
        if (!*is_new || kept->sets[i].used_at < kept->sets[slot].used_at) slot = i;
    }
    uint64_t **tokens = &kept->sets[slot].tokens;
    if (!*tokens) *tokens = rp_alloc(s->index->n_words, sizeof **tokens);
    s->threads->tally.failed |= !*tokens;
    if (*is_new || kept->sets[slot].used_at <= s->began_at) s->threads->tally.work += work;
    if (*tokens && *is_new) memset(*tokens, 0, s->index->n_words * sizeof **tokens);
    kept->sets[slot].key = key;
    kept->sets[slot].used_at = ++kept->clock;
    return *tokens;
}

static void add_those_in_both(const search *s, const uint64_t *a, const uint64_t *b) {
    const size_t n_words = s->index->n_words;
    s->threads->tally.work += n_words / 8;
    for (size_t i = 0; i < n_words; i++) s->mask[i] |= a[i] & b[i];
}

static bool may_go_on(const search *s) {
    return s->threads->tally.work <= MAX_WORK && !s->threads->tally.failed;
}

/* The highest byte that may follow a level, or -1. */
static int highest_byte(const rp_level *level) {
    for (int i = 3; i >= 0; i--) {
        if (level->bytes[i]) return 64 * i + 63 - __builtin_clzll(level->bytes[i]);
    }
    return -1;
}

/* A node's children are sorted, so those above the highest byte that may come are skipped. */
static void walk(const search *s, const rp_token_trie *trie, int base, bool deep) {
    const rp_level *levels = s->threads->levels + base;
    struct {
        size_t end;
        int highest;
    } children[RP_MAX_TEXT_TOKEN_SIZE + 1];
    children[0].end = trie->count;
    children[0].highest = highest_byte(levels);
    for (size_t i = 0; i < trie->count && (!deep || may_go_on(s));) {
        const rp_trie_node *node = &trie->nodes[i];
        if (node->byte > children[node->depth].highest) {
            i = children[node->depth].end;
            continue;
        }
        const bool go_on = deep && node->after > i + 1;
        const bool taken = rp_level_may_take(&levels[node->depth], node->byte) &&
                           rp_threads_take_byte(s->threads, base + node->depth, node->byte, go_on);
        if (taken && node->token >= 0) rp_token_set_add(s->mask, node->token);
        i = taken && go_on ? i + 1 : node->after;
        if (!taken || !go_on) continue;
        children[node->depth + 1].end = node->after;
        children[node->depth + 1].highest = highest_byte(&levels[node->depth + 1]);
    }
}

/* The plain tokens after which a string is still viable. Unless it `counts` their characters, the
 * length is one at which any living state is. */
__attribute__((always_inline)) static inline void find_plain(const search *s, const rp_automaton *a,
                                                             int32_t first_state,
                                                             int32_t first_length, bool counts,
                                                             bool is_lazy, uint64_t *out) {
    const rp_token_trie trie = s->index->plain_trie;
    enum { DEEPEST = 4 * RP_MAX_PLAIN_LENGTH + 1 };
    int32_t states[DEEPEST] = {first_state}, lengths[DEEPEST] = {first_length};
    int32_t codes[DEEPEST] = {0}, lefts[DEEPEST] = {0}; /* of an unfinished character */
    for (size_t i = 0; i < trie.count && (!is_lazy || may_go_on(s));) {
        const rp_trie_node node = trie.nodes[i];
        int32_t state = states[node.depth], length = lengths[node.depth];
        int32_t code = node.byte, left = 0;
        if (code >= 0x80) {
            const bool leads = code >= 0xC0;
            left = !leads ? lefts[node.depth] - 1 : code < 0xE0 ? 1 : code < 0xF0 ? 2 : 3;
            code = leads ? code & 0x3F >> left : codes[node.depth] << 6 | (code & 0x3F);
            codes[node.depth + 1] = code;
            lefts[node.depth + 1] = left;
        }
        bool viable;
        if (left > 0) {
            const int32_t low = code << 6 * left, high = low + (1 << 6 * left) - 1;
            viable = rp_automaton_takes_any(a, state, length, low, high);
        } else {
            const int32_t class = rp_automaton_class(a, code);
            state = is_lazy ? rp_automaton_follow(a, state, class)
                            : a->moves[state * a->n_classes + class];
            viable = counts ? rp_automaton_viable(a, state, ++length) : state != RP_AUTOMATON_DEAD;
        }
        if (viable && node.token >= 0) rp_token_set_add(out, node.token);
        states[node.depth + 1] = state;
        lengths[node.depth + 1] = length;
        i = viable ? i + 1 : node.after;
    }
}

/* A pattern that counts is in a new state at every token, but far from its bounds no token can tell
 * those states apart. Copies the set of such a state, if one is kept. */
static bool copy_from_alike(const search *s, const rp_automaton *a, rp_set_key key, uint64_t *out) {
    for (size_t i = 0; i < RP_KEPT_SETS && key.length == ANY_LENGTH; i++) {
        const rp_set_key other = s->kept->sets[i].key;
        const uint64_t *tokens = s->kept->sets[i].tokens;
        if (!tokens || tokens == out || other.kind != key.kind || other.rule != key.rule ||
            other.length != ANY_LENGTH ||
            !rp_automaton_alike(a, key.state, other.state, RP_MAX_PLAIN_LENGTH)) {
            continue;
        }
        memcpy(out, tokens, s->index->n_words * sizeof *out);
        return true;
    }
    return false;
}

/* A walk of the plain tokens costs less if few characters can start one. */
static uint64_t work_of_walk(const rp_automaton *a, rp_string_scan scan) {
    const int32_t state = scan.state;
    uint64_t n_open = 1;
    for (int32_t code = ' '; code < 0x7F; code++) {
        n_open += rp_automaton_move(a, state, code) != RP_AUTOMATON_DEAD;
    }
    const bool is_wide = rp_automaton_takes_any(a, state, scan.length, 0x80, RP_LAST_CODE);
    return is_wide ? SET_WORK : SET_WORK * n_open / 96;
}

static void add_plain(const search *s, int32_t rule, rp_string_scan scan) {
    const rp_automaton *a = rp_threads_automaton(s->threads, rule);
    const int32_t room = a->most - scan.length;
    const uint64_t *fitting =
        s->index->plain + (size_t)rp_smaller(room, RP_MAX_PLAIN_LENGTH) * s->index->n_words;
    /* Where every character leads back here or nowhere, the length is a matter of its own. */
    bool steady = true, open = true;
    for (int32_t i = 1; i < a->n_classes; i++) {
        const int32_t next = rp_automaton_follow(a, scan.state, i);
        open &= next == scan.state;
        steady &= next == scan.state || next == RP_AUTOMATON_DEAD;
    }
    if (open) {
        add_those_in_both(s, fitting, fitting);
        return;
    }
    const uint64_t work = work_of_walk(a, scan);
    if (a->lazy) { /* its states get new numbers at each mask, so no set is kept */
        s->threads->tally.work += work;
        find_plain(s, a, scan.state, scan.length, true, true, s->mask);
        return;
    }
    const bool is_far = scan.length >= a->least && room >= RP_MAX_PLAIN_LENGTH + a->farthest;
    const bool counts = !steady && !is_far;
    const int32_t length = steady ? 0 : is_far ? a->least : scan.length;
    bool is_new;
    const rp_set_key key = {RP_STATE_STRING, rule, scan.state, counts ? length : ANY_LENGTH};
    uint64_t *set = kept_set(s, key, work, &is_new);
    if (!set) return;
    if (is_new && !copy_from_alike(s, a, key, set)) {
        find_plain(s, a, scan.state, length, counts, false, set);
    }
    add_those_in_both(s, set, fitting);
}

/* The tokens that are not plain but have no quote either, and so stay within the string. */
static void add_others_within(const search *s, int32_t rule, rp_string_scan first) {
    const rp_automaton *a = rp_threads_automaton(s->threads, rule);
    const rp_token_trie *trie = &s->index->other_trie;
    rp_string_scan scans[RP_MAX_TEXT_TOKEN_SIZE + 1];
    scans[0] = first;
    for (size_t i = 0; i < trie->count && may_go_on(s); s->threads->tally.work++) {
        const rp_trie_node *node = &trie->nodes[i];
        rp_string_scan *scan = &scans[node->depth + 1];
        *scan = scans[node->depth];
        const bool taken = rp_string_scan_byte(scan, a, node->byte) == RP_SCAN_INSIDE;
        if (taken && node->token >= 0) rp_token_set_add(s->mask, node->token);
        i = taken ? i + 1 : node->after;
    }
}

/* The tokens that complete neither text of a state of free text. */
static void find_unmarked(const rp_token_trie *trie, const uint8_t *texts, int32_t sizes,
                          int32_t matched, uint64_t *out) {
    int32_t path[RP_MAX_TEXT_TOKEN_SIZE + 1] = {matched};
    for (size_t i = 0; i < trie->count;) {
        const rp_trie_node *node = &trie->nodes[i];
        matched = path[node->depth + 1] =
            rp_markers_advance(texts, sizes, path[node->depth], node->byte);
        if (matched >= 0 && node->token >= 0) rp_token_set_add(out, node->token);
        i = matched >= 0 ? i + 1 : node->after;
    }
}

static void add_unmarked(const search *s, const rp_state *state, int32_t matched) {
    const rp_token_index *index = s->index;
    if (state->b == 0) {
        add_those_in_both(s, index->text, index->text);
        return;
    }
    bool is_new;
    uint64_t *set =
        kept_set(s, (rp_set_key){RP_STATE_THROUGH, state->a, matched, 0}, SET_WORK, &is_new);
    if (!set) return;
    if (is_new) {
        const uint8_t *marker = (const uint8_t *)s->threads->grammar->text.items + state->a;
        find_unmarked(&index->plain_trie, marker, state->b, matched, set);
        find_unmarked(&index->quoted_trie, marker, state->b, matched, set);
        find_unmarked(&index->other_trie, marker, state->b, matched, set);
    }
    add_those_in_both(s, set, set);
}

static void try_the_rest(const search *s) {
    for (size_t word = 0; word < s->index->n_words && may_go_on(s); word++) {
        for (uint64_t bits = s->index->text[word] & ~s->mask[word]; bits; bits &= bits - 1) {
            const int32_t token = (int32_t)word * 64 + __builtin_ctzll(bits);
            size_t size, at = 0;
            const char *bytes = rp_tokenizer_bytes(s->index->tokenizer, token, &size);
            while (at < size &&
                   rp_threads_take_byte(s->threads, (int)at, (uint8_t)bytes[at], at + 1 < size)) {
                at++;
            }
            if (at == size) rp_token_set_add(s->mask, token);
        }
    }
}

/* Alternatives of a schema are often within equal strings at once. `other` may be NULL. */
static bool is_like(const rp_threads *t, const rp_thread *thread, const rp_thread *other) {
    return other && rp_thread_state(t, thread)->a == rp_thread_state(t, other)->a &&
           memcmp(&thread->scan, &other->scan, sizeof thread->scan) == 0;
}

void rp_mask_find(rp_threads *threads, const rp_token_index *index, rp_kept_sets *kept,
                  uint64_t *mask) {
    const search s = {threads, index, kept, mask, kept->clock};
    memset(mask, 0, index->n_words * sizeof *mask);
    rp_threads_forget_lazy_states(threads);
    threads->tally.work = 0;
    bool in_free_text = false;
    unsigned quotings = 0; /* a bit for each, of the strings that threads are within */
    const rp_thread *last_string = NULL;
    for (size_t i = 0; i < threads->levels[0].end && may_go_on(&s); i++) {
        const rp_thread *thread = &threads->threads.items[i];
        const rp_state *state = rp_thread_state(threads, thread);
        if (rp_thread_is_within_string(threads, thread) && !is_like(threads, thread, last_string)) {
            add_plain(&s, state->a, thread->scan);
            if (state->b == RP_QUOTING_JSON) add_others_within(&s, state->a, thread->scan);
            quotings |= 1U << state->b;
            last_string = thread;
        }
        if (state->kind < RP_STATE_THROUGH) continue;
        add_unmarked(&s, state, thread->matched);
        in_free_text = true;
    }
    /* Strings other than JSON's are closed by tokens without a quote, so those are tried too. */
    const bool others_close = quotings & ~(1U << RP_QUOTING_JSON);
    const bool plain_close =
        quotings & ~(1U << RP_QUOTING_JSON | 1U << RP_QUOTING_NONE | 1U << RP_QUOTING_TOKEN);
    for (size_t i = 0; plain_close && i < index->n_words; i++) mask[i] &= ~index->closing[i];
    if (in_free_text) {
        try_the_rest(&s);
    } else {
        walk(&s, &index->quoted_trie, 0, true);
        if (plain_close) walk(&s, &index->closing_trie, 0, true);
        if (others_close) walk(&s, &index->other_trie, 0, true);
        rp_threads_leave_out_strings(threads);
        if (!others_close) walk(&s, &index->other_trie, 1, true);
        walk(&s, &index->plain_trie, 1, true);
    }
    if (threads->tally.work > MAX_WORK) {
        memset(mask, 0, index->n_words * sizeof *mask);
        walk(&s, &index->plain_trie, 0, false);
        walk(&s, &index->quoted_trie, 0, false);
        walk(&s, &index->other_trie, 0, false);
    }
    rp_threads_forget_lazy_states(threads);
}
