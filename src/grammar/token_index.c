#include "grammar/token_index.h"

#include <string.h>

#include "base/utf8.h"
#include "grammar/network.h"
#include "tokenizer/tokenizer.h"

enum { FEW = 24 }; /* tokens, which are sorted by insertion */

typedef struct {
    const uint8_t *bytes;
    int32_t token;
    uint8_t size;
    uint8_t key; /* its byte at the depth at hand */
} entry;

static void sort_by_key(entry *entries, entry *spare, size_t count) {
    if (count <= FEW) {
        for (size_t i = 1; i < count; i++) {
            const entry moved = entries[i];
            size_t at = i;
            for (; at > 0 && entries[at - 1].key > moved.key; at--) entries[at] = entries[at - 1];
            entries[at] = moved;
        }
        return;
    }
    uint32_t starts[257] = {0};
    for (size_t i = 0; i < count; i++) starts[entries[i].key + 1]++;
    for (size_t i = 1; i < 256; i++) starts[i] += starts[i - 1];
    for (size_t i = 0; i < count; i++) spare[starts[entries[i].key]++] = entries[i];
    memcpy(entries, spare, count * sizeof *entries);
}

/* The entries agree in their first `depth` bytes, and have more. */
static void add_nodes(rp_token_trie *trie, entry *entries, entry *spare, size_t count, int depth) {
    for (size_t i = 0; i < count; i++) entries[i].key = entries[i].bytes[depth];
    sort_by_key(entries, spare, count);
    for (size_t begin = 0, end = 0; begin < count; begin = end) {
        rp_trie_node node = {.token = -1, .depth = (uint8_t)depth, .byte = entries[begin].key};
        size_t n_longer = 0;
        for (; end < count && entries[end].key == node.byte; end++) {
            if (entries[end].size > depth + 1) {
                entries[begin + n_longer++] = entries[end];
                continue;
            }
            node.after = (uint32_t)trie->count + 1;
            if (node.token >= 0) trie->nodes[trie->count++] = node;
            node.token = entries[end].token;
        }
        const size_t at = trie->count++;
        add_nodes(trie, entries + begin, spare, n_longer, depth + 1);
        node.after = (uint32_t)trie->count;
        trie->nodes[at] = node;
    }
}

static bool build_trie(rp_token_trie *trie, entry *entries, entry *spare, size_t count) {
    size_t n_bytes = 1;
    for (size_t i = 0; i < count; i++) n_bytes += entries[i].size;
    trie->nodes = rp_alloc(n_bytes, sizeof *trie->nodes);
    if (!trie->nodes) return false;
    add_nodes(trie, entries, spare, count, 0);
    rp_trie_node *fitted = rp_realloc(trie->nodes, trie->count + 1, sizeof *trie->nodes);
    if (fitted) trie->nodes = fitted;
    return fitted != NULL;
}

/* Its characters, or 0 if it is not plain. */
static size_t plain_length(const char *bytes, size_t size) {
    size_t length = 0;
    for (size_t at = 0; at < size; length++) {
        int32_t code = (uint8_t)bytes[at];
        at += code < 0x80 ? 1 : rp_utf8_decode(bytes + at, size - at, &code);
        if (code < ' ' || code == '"' || code == '\\') return 0;
    }
    return length <= RP_MAX_PLAIN_LENGTH ? length : 0;
}

static bool holds_closer(const char *bytes, size_t size) {
    for (const char *closer = RP_PLAIN_CLOSERS; *closer; closer++) {
        if (memchr(bytes, *closer, size)) return true;
    }
    return false;
}

/* Here and below, `entries` has room for twice the vocabulary. */
static bool build_closing_trie(rp_token_index *index, entry *entries) {
    size_t count = 0, size;
    for (int32_t token = 0; token < index->size; token++) {
        if (!rp_token_set_has(index->closing, token)) continue;
        const char *bytes = rp_tokenizer_bytes(index->tokenizer, token, &size);
        entries[count++] = (entry){(const uint8_t *)bytes, token, (uint8_t)size, 0};
    }
    return build_trie(&index->closing_trie, entries, entries + index->size, count);
}

static bool arrange(rp_token_index *index, entry *entries) {
    entry *const spare = entries + index->size, *plain_end = entries, *others = spare;
    for (int32_t token = 0; token < index->size; token++) {
        size_t size;
        const char *bytes = rp_tokenizer_bytes(index->tokenizer, token, &size);
        if (size == 0 || size > RP_MAX_TEXT_TOKEN_SIZE || rp_token_set_has(index->ends, token) ||
            rp_tokenizer_is_control(index->tokenizer, token)) {
            continue;
        }
        const size_t length = plain_length(bytes, size);
        *(length ? plain_end++ : --others) =
            (entry){(const uint8_t *)bytes, token, (uint8_t)size, 0};
        rp_token_set_add(index->text, token);
        const bool is_digit = bytes[0] >= '0' && bytes[0] <= '9';
        if (!is_digit) rp_token_set_add(index->after_number, token);
        if (is_digit || bytes[0] == '.' || bytes[0] == 'e' || bytes[0] == 'E') {
            rp_token_set_add(index->numeric, token);
        }
        if (!length && memchr(bytes, '"', size)) rp_token_set_add(index->quoted, token);
        if (length) rp_token_set_add(index->plain + length * index->n_words, token);
        if (length && holds_closer(bytes, size)) rp_token_set_add(index->closing, token);
        if (size == 1) index->has_byte[(uint8_t)bytes[0]] = true;
    }
    for (size_t i = 0; i < RP_MAX_PLAIN_LENGTH * index->n_words; i++) {
        index->plain[index->n_words + i] |= index->plain[i];
    }
    entry *unquoted = others; /* the quoted ones move before it */
    for (entry *at = others; at < spare; at++) {
        if (!rp_token_set_has(index->quoted, at->token)) continue;
        const entry moved = *at;
        *at = *unquoted;
        *unquoted++ = moved;
    }
    return build_trie(&index->plain_trie, entries, spare, (size_t)(plain_end - entries)) &&
           build_trie(&index->quoted_trie, others, spare, (size_t)(unquoted - others)) &&
           build_trie(&index->other_trie, unquoted, spare, (size_t)(spare - unquoted));
}

rp_status rp_token_index_create(const rp_tokenizer *tokenizer, int32_t size, const int32_t *ends,
                                size_t n_ends, rp_token_index **out, rp_error *err) {
    rp_token_index *index = *out = rp_alloc(1, sizeof *index);
    if (!index) return rp_no_memory(err);
    const size_t n_words = ((size_t)size + 63) / 64;
    *index = (rp_token_index){.tokenizer = tokenizer, .size = size, .n_words = n_words};
    index->ends = rp_alloc((RP_MAX_PLAIN_LENGTH + 7) * n_words, sizeof *index->ends);
    entry *entries = rp_alloc(2 * (size_t)size, sizeof *entries);
    bool built = index->ends && entries;
    if (built) {
        index->text = index->ends + n_words;
        index->quoted = index->text + n_words;
        index->closing = index->quoted + n_words;
        index->numeric = index->closing + n_words;
        index->after_number = index->numeric + n_words;
        index->plain = index->after_number + n_words;
        for (size_t i = 0; i < n_ends; i++) {
            if (ends[i] >= 0 && ends[i] < size) rp_token_set_add(index->ends, ends[i]);
        }
        memcpy(index->after_number, index->ends, n_words * sizeof *index->ends);
        built = arrange(index, entries) && build_closing_trie(index, entries);
    }
    rp_free(entries);
    if (!built) rp_token_index_free(out);
    return built ? RP_OK : rp_no_memory(err);
}

void rp_token_index_free(rp_token_index **index) {
    if (!*index) return;
    rp_free((*index)->ends);
    rp_free((*index)->plain_trie.nodes);
    rp_free((*index)->quoted_trie.nodes);
    rp_free((*index)->other_trie.nodes);
    rp_free((*index)->closing_trie.nodes);
    rp_free(*index);
    *index = NULL;
}

static rp_status check_byte(const rp_token_index *index, int byte, rp_error *err) {
    if (index->has_byte[byte]) return RP_OK;
    return rp_fail(err, RP_UNSUPPORTED,
                   "the reply's format needs the byte 0x%02X, for which the model has no token",
                   byte);
}

static rp_status check_text(const rp_token_index *index, const rp_grammar *grammar, int32_t at,
                            int32_t size, rp_error *err) {
    for (int32_t i = 0; i < size; i++) {
        RP_TRY(check_byte(index, (uint8_t)grammar->text.items[at + i], err));
    }
    return RP_OK;
}

static int lead_byte(int32_t code) {
    char bytes[4];
    rp_utf8_encode(code, bytes);
    return (uint8_t)bytes[0];
}

/* Whether tokens can spell any character of one of an automaton's intervals. */
static bool spells_any(const rp_token_index *index, const rp_automaton *a, int32_t interval) {
    const int32_t low = a->lows[interval];
    const int32_t high = interval + 1 < a->n_intervals ? a->lows[interval + 1] - 1 : RP_LAST_CODE;
    if (low < 0x7F || a->classes[interval] == 0) return true;
    for (int byte = lead_byte(low); byte <= lead_byte(high); byte++) {
        if ((byte == 0x7F || byte >= 0xC2) && index->has_byte[byte]) return true;
    }
    return false;
}

/* A pattern may leave only one class of characters, and those need not have an escape. */
static rp_status check_classes(const rp_token_index *index, const rp_automaton *a, rp_error *err) {
    for (int32_t i = 0; i < a->n_intervals; i++) {
        const int32_t class = a->classes[i];
        bool is_spelled = spells_any(index, a, i), is_used = false;
        for (int32_t k = 0; k < a->n_intervals && !is_spelled; k++) {
            is_spelled = a->classes[k] == class && spells_any(index, a, k);
        }
        for (int32_t state = 0; state < a->n_states && !is_spelled && !is_used; state++) {
            is_used = a->moves[state * a->n_classes + class] != RP_AUTOMATON_DEAD;
        }
        if (is_used) return check_byte(index, lead_byte(a->lows[i]), err);
    }
    return RP_OK;
}

rp_status rp_token_index_check(const rp_token_index *index, const rp_grammar *grammar,
                               rp_error *err) {
    /* These write ASCII and any escape, and finish any character. */
    for (int byte = ' '; byte < 0xC0; byte++) {
        if (byte != 0x7F) RP_TRY(check_byte(index, byte, err));
    }
    for (size_t i = 0; i < grammar->states.count; i++) {
        const rp_state *state = &grammar->states.items[i];
        if (state->kind == RP_STATE_TOKEN &&
            (state->a < 0 || state->a >= index->size || rp_token_set_has(index->ends, state->a))) {
            return rp_fail(err, RP_INVALID, "the token %d cannot be part of a reply", state->a);
        }
        if (state->kind != RP_STATE_LITERAL) continue;
        RP_TRY(check_text(index, grammar, state->a, state->b, err));
    }
    for (size_t i = 0; i < grammar->members.count; i++) {
        const rp_member *member = &grammar->members.items[i];
        RP_TRY(check_text(index, grammar, member->name, member->size, err));
    }
    for (size_t i = 0; i < grammar->strings.count; i++) {
        RP_TRY(check_classes(index, &grammar->strings.items[i].automaton, err));
    }
    return RP_OK;
}
