#include "sample/prompt_lookup.h"

#include "base/alloc.h"

enum { LEAST_BITS = 10, LONG_MATCH = 24 };

/* How often a match goes on, by its length, until a reply shows otherwise. */
static const struct {
    int32_t up_to;
    float chance;
} classes[RP_MATCH_CLASSES] = {{1, 0.15F}, {2, 0.3F},   {3, 0.45F},        {5, 0.6F},
                               {9, 0.75F}, {23, 0.88F}, {INT32_MAX, 0.95F}};

static int class_of(int32_t matched) {
    int index = 0;
    while (matched > classes[index].up_to) index++;
    return index;
}

static float chance(const rp_prompt_lookup *lookup, int32_t matched) {
    const int c = class_of(matched);
    return rp_hit_rate_chance(&lookup->classes[c], classes[c].chance);
}

/* Makes `place` the source if it matches more of the tokens before `end`. */
static void consider(rp_prompt_lookup *lookup, const int32_t *tokens, int32_t end, int32_t place) {
    int32_t length = 0;
    while (length < LONG_MATCH && length < place &&
           tokens[place - 1 - length] == tokens[end - 1 - length]) {
        length++;
    }
    if (length <= lookup->matched) return;
    lookup->source = place;
    lookup->matched = length;
}

/* Enters the runs that end with the next token. With `search`, it first looks where they were. */
static inline void index_token(rp_prompt_lookup *lookup, const int32_t *tokens, int32_t ngram,
                               bool search) {
    const int32_t end = ++lookup->n_indexed;
    uint64_t hash = 1;
    for (int32_t n = 1; n <= ngram && n <= end; n++) {
        hash = (hash + (uint32_t)tokens[end - n]) * 0x9E3779B97F4A7C15U;
        if (n < ngram && (n & (n - 1))) continue;
        int32_t *place = &lookup->places[hash >> (64 - lookup->bits)];
        if (search && *place < end) consider(lookup, tokens, end, *place);
        *place = end;
    }
}

/* A run that collides takes the other's slot. That costs little: the match is found a token later.
 * The table is made again whenever the sequence has doubled. */
static bool make_room(rp_prompt_lookup *lookup, int32_t n_tokens) {
    int32_t bits = lookup->places ? lookup->bits : LEAST_BITS;
    while (n_tokens > 1 << (bits - 1)) bits++;
    if (bits == lookup->bits) return true;
    int32_t *places = rp_alloc((size_t)1 << bits, sizeof *places);
    if (!places) return false;
    rp_free(lookup->places);
    lookup->places = places;
    lookup->bits = bits;
    lookup->n_indexed = 0;
    return true;
}

static void test_guess(rp_prompt_lookup *lookup, const int32_t *tokens) {
    if (lookup->matched == 0) return;
    const bool hit = tokens[lookup->source++] == tokens[lookup->n_seen];
    rp_hit_rate_add(&lookup->classes[class_of(lookup->matched)], hit);
    lookup->matched = hit ? lookup->matched + 1 : 0;
}

static void catch_up(rp_prompt_lookup *lookup, const int32_t *tokens, int32_t n_tokens,
                     int32_t ngram) {
    /* A prompt says little about how its reply repeats, so it is only indexed. */
    if (lookup->n_seen == 0) lookup->n_seen = n_tokens - 1;
    while (lookup->n_indexed < lookup->n_seen) index_token(lookup, tokens, ngram, false);
    for (; lookup->n_seen < n_tokens; lookup->n_seen++) {
        test_guess(lookup, tokens);
        index_token(lookup, tokens, ngram, lookup->matched < LONG_MATCH);
    }
}

void rp_prompt_lookup_guess(rp_prompt_lookup *lookup, const int32_t *tokens, int32_t n_tokens,
                            int32_t ngram, int32_t most, rp_draft *out) {
    out->count = 0;
    out->tokens[0] = tokens[n_tokens - 1];
    if (!make_room(lookup, n_tokens)) return;
    catch_up(lookup, tokens, n_tokens, ngram);
    float all_right = 1;
    for (; lookup->matched > 0 && out->count < most; out->count++) {
        const int32_t at = lookup->source + out->count; /* in a loop, it runs into the draft */
        out->tokens[1 + out->count] = at < n_tokens ? tokens[at] : out->tokens[1 + at - n_tokens];
        if (out->tokens[1 + out->count] < 0) break; /* media are never drawn */
        all_right *= chance(lookup, lookup->matched + out->count);
        out->chances[out->count] = all_right;
    }
}

void rp_prompt_lookup_free(rp_prompt_lookup *lookup) {
    rp_free(lookup->places);
    *lookup = (rp_prompt_lookup){0};
}
