#include "grammar/endings.h"

#include <string.h>

#include "tokenizer/tokenizer.h"

rp_open_value rp_endings_find_value(const rp_threads *t, uint8_t last_byte) {
    const rp_level *level = &t->levels[0];
    bool in_string = false;
    for (size_t i = 0; i < level->end; i++) {
        const rp_state *state = rp_thread_state(t, &t->threads.items[i]);
        if (state->kind >= RP_STATE_THROUGH) return RP_IN_NO_VALUE;
        if (rp_state_is_string(state) && state->b != RP_QUOTING_JSON) return RP_IN_NO_VALUE;
        in_string |= rp_state_is_string(state);
    }
    /* This also holds at the end of a listed value or a name, which others may go on from. */
    if (rp_level_may_take(level, '"')) return RP_IN_STRING;
    const bool may_end = level->complete || rp_level_may_take(level, ',') ||
                         rp_level_may_take(level, '}') || rp_level_may_take(level, ']') ||
                         (!in_string && rp_level_may_take(level, ')'));
    return may_end && last_byte >= '0' && last_byte <= '9' ? RP_IN_NUMBER : RP_IN_NO_VALUE;
}

void rp_endings_widen(const rp_token_index *index, rp_open_value value, const uint64_t *mask,
                      uint64_t *out) {
    const uint64_t *endings = value == RP_IN_STRING ? index->quoted : index->after_number;
    for (size_t i = 0; i < index->n_words; i++) out[i] = mask[i] | endings[i];
}

static bool narrow_after_number(const rp_token_index *index, const uint64_t *mask, uint64_t *out) {
    uint64_t any = 0;
    for (size_t i = 0; i < index->n_words; i++) any |= out[i] = mask[i] & ~index->numeric[i];
    return any != 0;
}

static bool narrow_after_string(const rp_token_index *index, int32_t wanted, const uint64_t *mask,
                                uint64_t *out) {
    size_t size, end = 0;
    const char *text = rp_tokenizer_bytes(index->tokenizer, wanted, &size);
    while (end < size && text[end] != '"') end += text[end] == '\\' ? 2 : 1;
    if (end >= size) return false;
    bool any = false;
    for (size_t i = 0; i < index->n_words; i++) {
        out[i] = 0;
        for (uint64_t bits = mask[i] & index->quoted[i]; bits; bits &= bits - 1) {
            const int32_t token = (int32_t)i * 64 + __builtin_ctzll(bits);
            const char *other = rp_tokenizer_bytes(index->tokenizer, token, &size);
            if (size <= end || memcmp(other, text, end + 1) != 0) continue;
            rp_token_set_add(out, token);
            any = true;
        }
    }
    /* The text before the quote may be a token of its own, after which the quote comes up again. */
    const int32_t before = end > 0 ? rp_tokenizer_find(index->tokenizer, text, end) : -1;
    if (before < 0 || before >= index->size || !rp_token_set_has(mask, before)) return any;
    if (!any) rp_token_set_add(out, before);
    return true;
}

bool rp_endings_narrow(const rp_token_index *index, rp_open_value value, int32_t wanted,
                       const uint64_t *mask, uint64_t *out) {
    return value == RP_IN_STRING ? narrow_after_string(index, wanted, mask, out)
                                 : narrow_after_number(index, mask, out);
}
