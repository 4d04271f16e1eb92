#include "grammar/matcher.h"

#include <string.h>

#include "grammar/endings.h"
#include "grammar/mask.h"
#include "tokenizer/tokenizer.h"

enum { MAX_FORCED_SIZE = 32 };

/* That the longest token which fits forced text is the one that the model takes: where more is
 * forced after it, and where the model's token may well reach beyond. */
static const float FORCED_CHANCE = 0.85F, LAST_FORCED_CHANCE = 0.5F;

/* That the model goes on with the member that the schema lists next. */
static const float NEXT_MEMBER_CHANCE = 0.7F;

struct rp_matcher {
    const rp_token_index *index;
    bool ignore_end;
    rp_threads threads;
    rp_kept_sets kept;
    uint8_t last_byte; /* of the reply */
    /* In a string of any length, or in free text, a token leaves the threads as they were. */
    bool has_mask;
    uint64_t mask[]; /* and after it a second set, for rp_matcher_pick */
};

rp_status rp_matcher_create(const rp_grammar *grammar, const rp_token_index *index, bool ignore_end,
                            rp_matcher **out, rp_error *err) {
    rp_matcher *m = *out = rp_alloc(1, sizeof *m + 2 * index->n_words * sizeof *m->mask);
    if (!m) return rp_no_memory(err);
    m->index = index;
    m->ignore_end = ignore_end;
    if (rp_threads_start(&m->threads, grammar, grammar->start)) return RP_OK;
    rp_matcher_free(out);
    return rp_no_memory(err);
}

void rp_matcher_free(rp_matcher **matcher) {
    if (!*matcher) return;
    rp_threads_free(&(*matcher)->threads);
    rp_kept_sets_free(&(*matcher)->kept);
    rp_free(*matcher);
    *matcher = NULL;
}

size_t rp_matcher_bytes(const rp_grammar *grammar, const rp_token_index *index) {
    enum { USUAL_LISTS = 128 << 10 }; /* threads, frames and callers between two sweeps */
    return sizeof(rp_matcher) + (2 + RP_KEPT_SETS) * index->n_words * sizeof(uint64_t) +
           grammar->states.count * sizeof(int32_t) + USUAL_LISTS;
}

static const rp_state *state_at(const rp_threads *t, size_t thread) {
    return rp_thread_state(t, &t->threads.items[thread]);
}

const uint64_t *rp_matcher_mask(rp_matcher *m) {
    if (m->has_mask) return m->mask;
    rp_threads *t = &m->threads;
    t->tally.failed = false;
    rp_mask_find(t, m->index, &m->kept, m->mask);
    if (t->tally.failed) return NULL;
    for (size_t i = 0; i < t->levels[0].end; i++) {
        if (state_at(t, i)->kind == RP_STATE_TOKEN) rp_token_set_add(m->mask, state_at(t, i)->a);
    }
    if (t->levels[0].complete && !m->ignore_end) {
        for (size_t i = 0; i < m->index->n_words; i++) m->mask[i] |= m->index->ends[i];
    }
    m->has_mask = true;
    return m->mask;
}

int32_t rp_matcher_pick(rp_matcher *m, const rp_sampler *sampler, rp_sampler_space *space,
                        const float *logits) {
    const uint64_t *mask = rp_matcher_mask(m);
    if (!mask) return -1;
    const rp_open_value value = rp_endings_find_value(&m->threads, m->last_byte);
    if (value == RP_IN_NO_VALUE) return rp_sampler_pick_among(sampler, space, logits, mask);
    uint64_t *set = m->mask + m->index->n_words;
    rp_endings_widen(m->index, value, mask, set);
    const int32_t wanted = rp_sampler_pick_among(sampler, space, logits, set);
    if (rp_token_set_has(mask, wanted)) return wanted;
    const bool narrowed = rp_endings_narrow(m->index, value, wanted, mask, set);
    return rp_sampler_pick_again(sampler, space, logits, narrowed ? set : mask);
}

/* Makes level `from` + 1 the one after the token, if that is allowed. */
static bool take(rp_matcher *m, int from, int32_t token) {
    rp_threads *t = &m->threads;
    size_t size = 0, at = 0;
    const char *bytes = rp_tokenizer_bytes(m->index->tokenizer, token, &size);
    if (!rp_token_set_has(m->index->text, token) || from + size > RP_MAX_TEXT_TOKEN_SIZE) size = 0;
    while (at < size && rp_threads_take_byte(t, from + (int)at, (uint8_t)bytes[at], true)) at++;
    const int text = size > 0 && at == size ? from + (int)size : -1;
    return rp_threads_take_token(t, from, token, text, from + 1) && !t->tally.failed;
}

static bool same_levels(const rp_threads *t, const rp_level *a, const rp_level *b) {
    const size_t count = a->end - a->begin;
    return count == b->end - b->begin && count > 0 && a->complete == b->complete &&
           memcmp(t->threads.items + a->begin, t->threads.items + b->begin,
                  count * sizeof(rp_thread)) == 0;
}

rp_status rp_matcher_accept(rp_matcher *m, int32_t token, rp_error *err) {
    rp_threads *t = &m->threads;
    if (rp_token_set_has(m->index->ends, token) && t->levels[0].complete && !m->ignore_end) {
        return RP_OK;
    }
    t->tally.failed = false;
    if (!take(m, 0, token)) {
        if (t->tally.failed) return rp_no_memory(err);
        return rp_fail(err, RP_INVALID, "the grammar does not allow the token %d here", token);
    }
    m->has_mask &= same_levels(t, &t->levels[0], &t->levels[1]);
    rp_threads_commit(t, 1);
    size_t size = 0;
    const char *bytes = rp_tokenizer_bytes(m->index->tokenizer, token, &size);
    m->last_byte = size > 0 ? (uint8_t)bytes[size - 1] : 0;
    return RP_OK;
}

bool rp_matcher_is_complete(const rp_matcher *m) {
    return m->threads.levels[0].complete;
}

bool rp_matcher_is_finished(const rp_matcher *m) {
    return m->threads.levels[0].end == 0;
}

bool rp_matcher_is_free(const rp_matcher *m) {
    for (size_t i = 0; i < m->threads.levels[0].end && rp_matcher_is_complete(m); i++) {
        if (state_at(&m->threads, i)->kind == RP_STATE_WITHOUT) return true;
    }
    return false;
}

/* The one byte that can follow a level, or -1. */
static int forced_byte(const rp_level *level) {
    int byte = -1, count = level->complete;
    for (int i = 0; i < 4; i++) {
        count += __builtin_popcountll(level->bytes[i]);
        if (level->bytes[i]) byte = 64 * i + __builtin_ctzll(level->bytes[i]);
    }
    return count == 1 ? byte : -1;
}

/* The longest token that starts the text which must follow a level, or -1. Where several members
 * may come, the text is that of the first in the schema. */
static int32_t guess_forced(rp_matcher *m, int level, float *chance) {
    char text[MAX_FORCED_SIZE];
    int size = 0, n_certain = MAX_FORCED_SIZE;
    for (int byte; size < MAX_FORCED_SIZE; text[size++] = (char)byte) {
        byte = forced_byte(&m->threads.levels[level + size]);
        if (byte < 0) {
            byte = rp_threads_guess_name_byte(&m->threads, level + size);
            n_certain = rp_smaller(n_certain, size);
        }
        if (byte < 0 || !rp_threads_take_byte(&m->threads, level + size, (uint8_t)byte, true))
            break;
    }
    for (int n = size; n > 0; n--) {
        const int32_t token = rp_tokenizer_find(m->index->tokenizer, text, (size_t)n);
        *chance = n < size ? FORCED_CHANCE : LAST_FORCED_CHANCE;
        if (n > n_certain) *chance *= NEXT_MEMBER_CHANCE;
        if (token >= 0 && token < m->index->size) return token;
    }
    return -1;
}

static bool leads_on(rp_matcher *m, int level, int32_t token) {
    const rp_level *after = &m->threads.levels[level + 1];
    return take(m, level, token) && after->end > after->begin;
}

void rp_matcher_shape_draft(rp_matcher *m, int32_t most, rp_draft *draft) {
    m->threads.tally.failed = false;
    int32_t count = 0;
    while (count < draft->count && leads_on(m, count, draft->tokens[1 + count])) count++;
    for (; count < most; count++) {
        float chance = 0;
        const int32_t token = guess_forced(m, count, &chance);
        if (token < 0 || !leads_on(m, count, token)) break;
        draft->tokens[1 + count] = token;
        draft->chances[count] = chance * (count ? draft->chances[count - 1] : 1);
    }
    draft->count = count;
}
