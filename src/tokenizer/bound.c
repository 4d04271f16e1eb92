#include "tokenizer/bound.h"

#include <string.h>

/* The weight of a byte that reaches a token as it is. NFC leaves at least a quarter of any text's
 * bytes (U+1FBE U+0308 U+0301, of seven bytes, become two), so a weight of 1 is safe under it. */
enum { WHOLE_BYTE = 4 };

void rp_bound_for_words(rp_token_bound *bound, const rp_bpe *bpe, const rp_vocabulary *vocabulary) {
    size_t longest = 1;
    for (int32_t id = 0; id < vocabulary->size; id++) {
        if (vocabulary->entries[id].size > longest) longest = vocabulary->entries[id].size;
    }
    bound->token_weight = WHOLE_BYTE * longest;
    for (size_t byte = 0; byte < 256; byte++) {
        bool has_token = bpe->byte_ids[byte] >= 0;
        if (vocabulary->of_characters) {
            has_token = byte < 128 ? has_token || bpe->ascii_ids[byte] >= 0 : bpe->covers_all;
        }
        bound->weights[byte] = has_token ? WHOLE_BYTE : 0;
    }
}

static void ignore_bytes(rp_token_bound *bound, const char *bytes, size_t size) {
    for (size_t i = 0; i < size; i++) bound->weights[(uint8_t)bytes[i]] = 0;
}

static void allow_for_added(rp_token_bound *bound, const rp_added_set *set) {
    /* ASCII's spaces, and the first bytes of all of Unicode's others. */
    static const char spaces[] = " \t\n\v\f\r\xC2\xE1\xE2\xE3";
    if (WHOLE_BYTE * set->longest > bound->token_weight) {
        bound->token_weight = WHOLE_BYTE * set->longest;
    }
    if (!set->strips_spaces) return;
    ignore_bytes(bound, spaces, strlen(spaces));
    memset(bound->weights + 0x80, 0, 0x40); /* the bytes that continue a character */
}

void rp_bound_for_text(rp_token_bound *bound, const rp_bpe *bpe, const rp_added *added,
                       const rp_normalizer *normalizer, const rp_splitter *splitter) {
    allow_for_added(bound, &added->raw);
    allow_for_added(bound, &added->normalized);

    bool composes = false, loses_characters = !bpe->covers_all;
    for (size_t i = 0; i < normalizer->n_steps; i++) {
        const rp_normalizer_step *step = &normalizer->steps[i];
        composes |= step->kind == RP_NORMALIZE_NFC;
        if (step->kind != RP_NORMALIZE_REPLACE) continue;
        ignore_bytes(bound, step->replacement.from.text, step->replacement.from.size);
        loses_characters = true;
    }
    for (size_t byte = 128; composes && byte < 256; byte++) {
        bound->weights[byte] /= WHOLE_BYTE;
    }

    /* NFC may turn any letter into a character that is then lost. */
    bool may_lose_anything = composes && loses_characters;
    for (size_t i = 0; i < splitter->n_steps; i++) {
        const rp_split_step *step = &splitter->steps[i];
        may_lose_anything |= step->drops_matches || step->drops_gaps;
        if (step->kind == RP_SPLIT_METASPACE && !bpe->covers_all) ignore_bytes(bound, " ", 1);
    }
    if (may_lose_anything) memset(bound->weights, 0, sizeof bound->weights);
}

size_t rp_bound_apply(const rp_token_bound *bound, const char *text, size_t size) {
    uint64_t weight = 0;
    for (size_t i = 0; i < size; i++) weight += bound->weights[(uint8_t)text[i]];
    return (size_t)((weight + bound->token_weight - 1) / bound->token_weight);
}
