#include "tokenizer/cuts.h"

#include <string.h>

#include "base/alloc.h"
#include "base/utf8.h"

enum { BITS_FOR_EACH_TOKEN = 16 };

static inline size_t read_character(const char *text, size_t size, int32_t *code) {
    *code = (uint8_t)text[0];
    return *code < 0x80 ? 1 : rp_utf8_decode(text, size, code);
}

static size_t bit_of(const rp_cuts *cuts, int32_t left, int32_t right) {
    return ((uint64_t)left << 21 | (uint64_t)right) * 0x9E3779B97F4A7C15U >> 32 & cuts->mask;
}

static void add_pairs(rp_cuts *cuts, const char *text, size_t size) {
    int32_t left, right;
    for (size_t at = read_character(text, size, &left); at < size; left = right) {
        at += read_character(text + at, size - at, &right);
        const size_t bit = bit_of(cuts, left, right);
        cuts->pairs[bit / 64] |= UINT64_C(1) << bit % 64;
    }
}

rp_status rp_cuts_load(rp_cuts *cuts, const rp_bpe *bpe, const rp_vocabulary *vocabulary,
                       rp_error *err) {
    if (!vocabulary->of_characters || bpe->ignore_merges) return RP_OK;
    size_t n_bits = 1 << 16;
    while (n_bits < BITS_FOR_EACH_TOKEN * (size_t)vocabulary->size) n_bits *= 2;
    cuts->pairs = rp_alloc(n_bits / 64, sizeof *cuts->pairs);
    if (!cuts->pairs) return rp_no_memory(err);
    cuts->mask = n_bits - 1;

    /* A character that is no token may be dropped, fused with the next, or merged under the name
     * of one of its bytes. Pairs of characters say nothing about that. */
    if (!bpe->covers_all) cuts->needs_known = vocabulary;
    for (int32_t id = 0; id < vocabulary->size; id++) {
        const rp_token_entry entry = vocabulary->entries[id];
        if (entry.size == 0 || entry.literal || entry.control) continue;
        const char *text = vocabulary->bytes.data + entry.offset;
        add_pairs(cuts, text, entry.size);
        if (entry.size > strlen("<0x0A>") && memmem(text, entry.size, "<0x", 3)) {
            cuts->needs_known = vocabulary;
        }
    }
    return RP_OK;
}

void rp_cuts_free(rp_cuts *cuts) {
    rp_free(cuts->pairs);
    *cuts = (rp_cuts){0};
}

static bool is_known(const rp_vocabulary *vocabulary, int32_t code) {
    char text[4];
    return rp_vocabulary_find_ordinary(vocabulary, text, rp_utf8_encode(code, text)) >= 0;
}

static bool may_cut(const rp_cuts *cuts, int32_t left, int32_t right) {
    const size_t bit = bit_of(cuts, left, right);
    if (cuts->pairs[bit / 64] >> bit % 64 & 1) return false;
    const rp_vocabulary *vocabulary = cuts->needs_known;
    return !vocabulary || (is_known(vocabulary, left) && is_known(vocabulary, right));
}

void rp_cuts_apply(const rp_cuts *cuts, const char *word, size_t size, rp_word_sink *sink,
                   void *context) {
    int32_t left, right;
    size_t begin = 0;
    for (size_t at = read_character(word, size, &left); at < size; left = right) {
        const size_t right_size = read_character(word + at, size - at, &right);
        if (may_cut(cuts, left, right)) {
            sink(context, word + begin, at - begin);
            begin = at;
        }
        at += right_size;
    }
    sink(context, word + begin, size - begin);
}
