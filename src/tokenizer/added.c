#include "tokenizer/added.h"

#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/utf8.h"
#include "tokenizer/tokenizer.h"
#include "tokenizer/unicode.h"

typedef struct rp_added_token {
    char *text;
    size_t size;
    size_t order; /* in the file; of two with one text, the later counts */
    int32_t id;
    bool control, single_word, lstrip, rstrip;
} added_token;

static rp_status put(rp_added_set *set, added_token token, rp_marked_text content, rp_error *err) {
    if (content.size > RP_MAX_ADDED_SIZE) {
        return rp_fail(err, RP_UNSUPPORTED, "it is longer than %d bytes", RP_MAX_ADDED_SIZE);
    }
    token.text = rp_copy_text(content.text, content.size);
    token.size = content.size;
    if (!token.text) return rp_no_memory(err);
    set->tokens[set->count++] = token;
    set->starts[(uint8_t)token.text[0]] = true;
    if (token.size > set->longest) set->longest = token.size;
    set->strips_spaces |= token.lstrip || token.rstrip;
    return RP_OK;
}

static rp_status load_token(rp_added *added, const rp_json *entry, size_t order,
                            const rp_normalizer *normalizer, rp_normalizer_scratch *scratch,
                            rp_vocabulary *vocabulary, rp_error *err) {
    added_token token = {.order = order};
    rp_marked_text content = {0};
    content.text = rp_json_string(rp_json_get(entry, "content"), &content.size);
    if (!content.text) return rp_fail(err, RP_INVALID, "'content' must be a string");
    if (content.size == 0) return RP_OK;
    RP_TRY(rp_json_field_bool(entry, "special", &token.control, err));
    RP_TRY(rp_json_field_bool(entry, "single_word", &token.single_word, err));
    RP_TRY(rp_json_field_bool(entry, "lstrip", &token.lstrip, err));
    RP_TRY(rp_json_field_bool(entry, "rstrip", &token.rstrip, err));
    bool normalized = !token.control;
    RP_TRY(rp_json_field_bool(entry, "normalized", &normalized, err));

    RP_TRY(rp_vocabulary_add(vocabulary, content.text, content.size, &token.id, err));
    vocabulary->entries[token.id].control |= token.control;
    if (normalized) RP_TRY(rp_normalizer_apply(normalizer, &content, scratch, err));
    return put(normalized ? &added->normalized : &added->raw, token, content, err);
}

static int compare_tokens(const void *first, const void *second) {
    const added_token *a = first, *b = second;
    const int order = memcmp(a->text, b->text, a->size < b->size ? a->size : b->size);
    if (order != 0) return order;
    if (a->size != b->size) return a->size < b->size ? -1 : 1;
    return (a->order < b->order) - (a->order > b->order);
}

static void finish_set(rp_added_set *set, const rp_vocabulary *vocabulary) {
    for (size_t i = 0; i < set->count; i++) { /* a token may be listed twice, once as special */
        set->tokens[i].control = vocabulary->entries[set->tokens[i].id].control;
    }
    qsort(set->tokens, set->count, sizeof *set->tokens, compare_tokens);
}

rp_status rp_added_load(rp_added *added, const rp_json *list, const rp_normalizer *normalizer,
                        rp_vocabulary *vocabulary, rp_error *err) {
    const size_t count = rp_json_count(list);
    added->raw.tokens = rp_alloc(count, sizeof(added_token));
    added->normalized.tokens = rp_alloc(count, sizeof(added_token));
    if (!added->raw.tokens || !added->normalized.tokens) return rp_no_memory(err);
    rp_normalizer_scratch scratch = {0};
    rp_status status = RP_OK;
    for (size_t i = 0; i < count && status == RP_OK; i++) {
        status = load_token(added, rp_json_at(list, i), i, normalizer, &scratch, vocabulary, err);
        rp_error_prefix(err, status, "added token %zu", i);
    }
    rp_normalizer_scratch_free(&scratch);
    finish_set(&added->raw, vocabulary);
    finish_set(&added->normalized, vocabulary);
    return status;
}

rp_status rp_added_from_ids(rp_added *added, const rp_tokens *ids, const rp_vocabulary *vocabulary,
                            rp_error *err) {
    added->raw.tokens = rp_alloc(ids->count, sizeof(added_token));
    if (!added->raw.tokens) return rp_no_memory(err);
    for (size_t i = 0; i < ids->count; i++) {
        const added_token token = {.order = i, .id = ids->ids[i]};
        const rp_token_entry entry = vocabulary->entries[token.id];
        const rp_marked_text content = {vocabulary->bytes.data + entry.offset, NULL, entry.size};
        const rp_status status = put(&added->raw, token, content, err);
        RP_TRY(rp_error_context(err, status, "token %d", token.id));
    }
    finish_set(&added->raw, vocabulary);
    return RP_OK;
}

void rp_added_strip_after(rp_added *added, int32_t first) {
    for (size_t i = 0; i < added->raw.count; i++) {
        added->raw.tokens[i].rstrip = added->raw.tokens[i].id >= first;
    }
}

static void free_set(rp_added_set *set) {
    for (size_t i = 0; i < set->count; i++) rp_free(set->tokens[i].text);
    rp_free(set->tokens);
    *set = (rp_added_set){0};
}

void rp_added_free(rp_added *added) {
    free_set(&added->raw);
    free_set(&added->normalized);
}

/* Among tokens that agree up to `depth`, the first that has at least `byte` there. */
static const added_token *first_reaching(const added_token *low, const added_token *high,
                                         size_t depth, int byte) {
    while (low < high) {
        const added_token *middle = low + (high - low) / 2;
        if (middle->size > depth && (uint8_t)middle->text[depth] >= byte) {
            high = middle;
        } else {
            low = middle + 1;
        }
    }
    return low;
}

/* The sorted array serves as a trie: each byte narrows the range of tokens that may match. */
static const added_token *longest_at(const rp_added_set *set, rp_marked_text text, size_t at) {
    const added_token *low = set->tokens, *high = low + set->count, *longest = NULL;
    bool is_plain = false;
    for (size_t depth = 0; at + depth < text.size; depth++) {
        const int byte = (uint8_t)text.text[at + depth];
        low = first_reaching(low, high, depth, byte);
        high = first_reaching(low, high, depth, byte + 1);
        if (low == high) break;
        if (text.plain && text.plain[at + depth] & RP_PLAIN_NO_ADDED) break;
        is_plain |= text.plain && text.plain[at + depth];
        if (low->size == depth + 1 && !(low->control && is_plain)) longest = low;
    }
    return longest;
}

/* The size of the character that starts at `at` if it passes the test, otherwise 0. */
static size_t size_after(rp_marked_text text, size_t at, bool (*test)(int32_t)) {
    if (at == text.size) return 0;
    int32_t code;
    const size_t size = rp_utf8_decode(text.text + at, text.size - at, &code);
    return test(code) ? size : 0;
}

/* The same for the character that ends there. */
static size_t size_before(rp_marked_text text, size_t at, bool (*test)(int32_t)) {
    if (at == 0) return 0;
    do at--;
    while ((text.text[at] & 0xC0) == 0x80);
    return size_after(text, at, test);
}

static size_t strip_left(const rp_added_scan *scan, size_t at) {
    for (size_t size = 1; size > 0 && at > scan->done; at -= size) {
        size = size_before(scan->text, at, rp_unicode_is_space);
    }
    return at;
}

/* A token may itself be made of spaces, and be found again and again inside the stripped run. */
static size_t strip_right(rp_added_scan *scan, size_t at) {
    if (at < scan->spaces_end) return scan->spaces_end;
    for (size_t size = 1; size > 0; at += size) {
        size = size_after(scan->text, at, rp_unicode_is_space);
    }
    scan->spaces_end = at;
    return at;
}

static rp_marked_text text_until(const rp_added_scan *scan, size_t end) {
    const rp_marked_text text = scan->text;
    return (rp_marked_text){text.text + scan->done, text.plain ? text.plain + scan->done : NULL,
                            end > scan->done ? end - scan->done : 0};
}

/* The first byte from `at` on that some token starts with, or the end. */
static size_t next_start(const rp_added_set *set, rp_marked_text text, size_t at) {
    if (set->count == 0) return text.size;
    const char first = set->tokens[0].text[0];
    if (first == set->tokens[set->count - 1].text[0]) { /* all start alike, as a rule with '<' */
        const char *found = memchr(text.text + at, first, text.size - at);
        return found ? (size_t)(found - text.text) : text.size;
    }
    while (at < text.size && !set->starts[(uint8_t)text.text[at]]) at++;
    return at;
}

int32_t rp_added_next(rp_added_scan *scan, rp_marked_text *before) {
    const rp_marked_text text = scan->text;
    const rp_added_set *set = scan->set;
    for (size_t at = scan->at; (at = next_start(set, text, at)) < text.size;) {
        const added_token *token = longest_at(set, text, at);
        const size_t begin = at;
        at += token ? token->size : 1;
        if (!token) continue;
        if (token->single_word && (size_before(text, begin, rp_unicode_is_word) ||
                                   size_after(text, at, rp_unicode_is_word))) {
            continue;
        }
        const size_t end = token->rstrip ? strip_right(scan, at) : at;
        if (token->lstrip && end <= scan->done) continue; /* it has been stripped itself */
        *before = text_until(scan, token->lstrip ? strip_left(scan, begin) : begin);
        scan->at = at;
        scan->done = end;
        return token->id;
    }
    *before = text_until(scan, text.size);
    scan->at = scan->done = text.size;
    return -1;
}
