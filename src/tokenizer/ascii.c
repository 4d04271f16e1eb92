#include "tokenizer/ascii.h"

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#include "base/error.h"

struct rp_ascii_rules {
    const char *pattern;
    size_t most_digits;
    bool is_gpt2;
    /* A capital after a small letter starts a word, contractions are not words of their own, and
     * signs take slashes after their line breaks. */
    bool is_tekken;
};

static const rp_ascii_rules KNOWN[] = {
    {rp_gpt2_pattern, .most_digits = SIZE_MAX, .is_gpt2 = true},
    {rp_llama3_pattern, .most_digits = 3},
    {rp_qwen2_pattern, .most_digits = 1},
    {rp_qwen35_pattern, .most_digits = 1},
    {rp_tekken_pattern, .most_digits = 1, .is_tekken = true},
};

const rp_ascii_rules *rp_ascii_rules_for(const char *pattern) {
    for (size_t i = 0; i < RP_COUNT(KNOWN); i++) {
        if (strcmp(pattern, KNOWN[i].pattern) == 0) return &KNOWN[i];
    }
    return NULL;
}

typedef enum { LETTER, DIGIT, SPACE, SIGN, FOREIGN, END } kind;

typedef struct {
    const char *text;
    size_t size;
} subject;

static bool is_newline(char c) {
    return c == '\n' || c == '\r';
}

static inline kind kind_at(subject s, size_t at) {
    if (at >= s.size) return END;
    const uint8_t c = (uint8_t)s.text[at];
    if ((c | 0x20) >= 'a' && (c | 0x20) <= 'z') return LETTER;
    if (c == ' ' || (c >= '\t' && c <= '\r')) return SPACE;
    if (c >= '0' && c <= '9') return DIGIT;
    return c < 0x80 ? SIGN : FOREIGN;
}

/* The end of the run that starts at `at`, or 0 if it may go on beyond ASCII. */
static inline size_t end_of(subject s, size_t at, kind wanted) {
    while (kind_at(s, at) == wanted) at++;
    return at < s.size && (uint8_t)s.text[at] >= 0x80 ? 0 : at;
}

/* Eight bytes at a time, since the end of a loop over a word's letters cannot be predicted. */
static size_t end_of_letters(subject s, size_t at) {
#if __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__
    const uint64_t each = 0x0101010101010101U;
    for (uint64_t bytes; at + sizeof bytes <= s.size; at += sizeof bytes) {
        memcpy(&bytes, s.text + at, sizeof bytes);
        const uint64_t lower = (bytes | 0x20 * each) & 0x7F * each;
        const uint64_t from_a = lower + (0x80 - 'a') * each, past_z = lower + (0x7F - 'z') * each;
        const uint64_t others = (bytes | ~from_a | past_z) & 0x80 * each;
        if (others) {
            at += (size_t)__builtin_ctzll(others) / 8;
            return (uint8_t)s.text[at] < 0x80 ? at : 0;
        }
    }
#endif
    return end_of(s, at, LETTER);
}

static size_t match_word(const rp_ascii_rules *rules, subject s, size_t at) {
    if (!rules->is_tekken) return end_of_letters(s, at);
    while (at < s.size && s.text[at] >= 'A' && s.text[at] <= 'Z') at++;
    while (at < s.size && s.text[at] >= 'a' && s.text[at] <= 'z') at++;
    return kind_at(s, at) == FOREIGN ? 0 : at;
}

/* The size of "'s", "'ll" and their like at the start, or 0. */
static size_t contraction_size(const rp_ascii_rules *rules, subject s) {
    if (s.text[0] != '\'' || kind_at(s, 1) != LETTER || rules->is_tekken) return 0;
    const int fold = rules->is_gpt2 ? 0 : 0x20;
    const int a = s.text[1] | fold, b = kind_at(s, 2) == LETTER ? s.text[2] | fold : 0;
    if (a == 's' || a == 't' || a == 'm' || a == 'd') return 2;
    return ((a == 'r' || a == 'v') && b == 'e') || (a == 'l' && b == 'l') ? 3 : 0;
}

static size_t match_digits(const rp_ascii_rules *rules, subject s, size_t at) {
    if (s.size > rules->most_digits) s.size = rules->most_digits;
    return end_of(s, at, DIGIT);
}

static size_t match_signs(const rp_ascii_rules *rules, subject s, size_t at) {
    size_t end = end_of(s, at, SIGN);
    if (rules->is_gpt2 || end == 0) return end;
    while (end < s.size && (is_newline(s.text[end]) || (rules->is_tekken && s.text[end] == '/'))) {
        end++;
    }
    return end;
}

static size_t match_spaces(const rp_ascii_rules *rules, subject s) {
    const size_t end = end_of(s, 0, SPACE);
    for (size_t at = end; !rules->is_gpt2 && at > 0; at--) {
        if (is_newline(s.text[at - 1])) return at;
    }
    return end > 1 && end < s.size ? end - 1 : end; /* the last goes with what follows */
}

size_t rp_ascii_match(const rp_ascii_rules *rules, const char *text, size_t size) {
    const subject s = {text, size};
    const size_t lead = text[0] == ' ';
    const kind first = kind_at(s, lead);
    if (first == LETTER) return match_word(rules, s, lead);
    if (first == FOREIGN) return 0;
    if (first == DIGIT && (rules->is_gpt2 || !lead)) return match_digits(rules, s, lead);

    const size_t contraction = contraction_size(rules, s);
    if (contraction > 0) return contraction;
    if (!rules->is_gpt2 && !lead && !is_newline(text[0]) && kind_at(s, 1) == LETTER) {
        return match_word(rules, s, 1);
    }
    return first == SIGN ? match_signs(rules, s, lead) : match_spaces(rules, s);
}
