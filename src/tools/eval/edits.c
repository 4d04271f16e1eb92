#include "tools/eval/edits.h"

enum { N_SECTIONS = 8, FIRST_ITEM = 128 };

/* SplitMix64. */
static int64_t draw_below(uint64_t *state, int64_t bound) {
    uint64_t bits = *state += 0x9E3779B97F4A7C15U;
    bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9U;
    bits = (bits ^ bits >> 27) * 0x94D049BB133111EBU;
    return (int64_t)((bits ^ bits >> 31) % (uint64_t)bound);
}

/* Each sample and edit or item draws by itself, so it does not depend on which others are run. */
static uint64_t stream_for(const rp_corpus *corpus, int32_t sample, uint32_t use) {
    uint64_t state = corpus->seed;
    return (uint64_t)draw_below(&state, INT64_MAX) + ((uint64_t)sample << 8 | use);
}

int32_t rp_corpus_draw(const rp_corpus *corpus, int32_t sample, int32_t item, int32_t bound) {
    uint64_t random = stream_for(corpus, sample, (uint32_t)(FIRST_ITEM + item));
    return (int32_t)draw_below(&random, bound);
}

static int32_t body_tokens(const rp_corpus *corpus) {
    return corpus->depth - (int32_t)corpus->clock.count;
}

static int64_t lead_tokens(const rp_corpus *corpus) {
    return (int64_t)rp_passage_tokens(corpus->depth) *
           (corpus->most_turns > 1 ? corpus->most_turns : 1);
}

int32_t rp_corpus_longest(const rp_corpus *corpus) {
    const int32_t passage = rp_passage_tokens(corpus->depth);
    const int32_t clock = (int32_t)corpus->later_clock.count - (int32_t)corpus->clock.count;
    return corpus->depth + (passage > clock ? passage : clock) + corpus->n_scored;
}

int64_t rp_corpus_tokens_needed(const rp_corpus *corpus) {
    return lead_tokens(corpus) + body_tokens(corpus) +
           (int64_t)corpus->n_samples * corpus->n_scored;
}

/* The text's spare length is split evenly, and each sample falls somewhere in its own part. */
static const int32_t *find_body(const rp_corpus *corpus, int32_t sample) {
    const int64_t spare = (int64_t)corpus->text.count - rp_corpus_tokens_needed(corpus);
    uint64_t random = stream_for(corpus, sample, RP_EDIT_NONE);
    const int64_t offset = (spare * sample + draw_below(&random, spare + 1)) / corpus->n_samples;
    return corpus->text.ids + lead_tokens(corpus) + (int64_t)sample * corpus->n_scored + offset;
}

static void append(rp_tokens *out, const int32_t *ids, int32_t begin, int32_t end) {
    rp_tokens_append(out, ids + begin, (size_t)(end - begin));
}

static void start_with(rp_tokens *out, const rp_tokens *clock) {
    out->count = 0;
    rp_tokens_append(out, clock->ids, clock->count);
}

void rp_corpus_prompt(const rp_corpus *corpus, int32_t sample, int32_t turns, rp_tokens *out) {
    const int64_t back = (int64_t)turns * rp_passage_tokens(corpus->depth);
    start_with(out, &corpus->clock);
    append(out, find_body(corpus, sample) - back, 0, body_tokens(corpus) + corpus->n_scored);
}

/* Appends all sections but the last, none in its old place (Sattolo's shuffle). Returns where the
 * last begins. */
static int32_t append_shuffled(const int32_t *body, int32_t size, uint64_t *random,
                               rp_tokens *out) {
    const int32_t section = size / N_SECTIONS;
    int32_t order[N_SECTIONS - 1] = {0};
    for (int32_t i = 1; i < N_SECTIONS - 1; i++) {
        const int64_t other = draw_below(random, i);
        order[i] = order[other];
        order[other] = i;
    }
    for (int32_t i = 0; i < N_SECTIONS - 1; i++) {
        append(out, body, order[i] * section, (order[i] + 1) * section);
    }
    return (N_SECTIONS - 1) * section;
}

void rp_corpus_edit(const rp_corpus *corpus, int32_t sample, rp_edit edit, rp_tokens *out) {
    const int32_t *body = find_body(corpus, sample);
    const int32_t size = body_tokens(corpus), passage = rp_passage_tokens(corpus->depth);
    uint64_t random = stream_for(corpus, sample, edit);
    const bool inserts = edit == RP_EDIT_INSERT || edit == RP_EDIT_REPLACE;
    const bool deletes = edit == RP_EDIT_DELETE || edit == RP_EDIT_REPLACE;

    int32_t rest = 0; /* where the body goes on unchanged */
    start_with(out, edit == RP_EDIT_CLOCK ? &corpus->later_clock : &corpus->clock);
    if (inserts || deletes) {
        rest = (int32_t)draw_below(&random, size * 3 / 4);
        append(out, body, 0, rest);
        if (inserts) append(out, body, -passage, 0);
        if (deletes) rest += passage;
    } else if (edit == RP_EDIT_HALVE) {
        rest = size / 2;
    } else if (edit == RP_EDIT_REORDER) {
        rest = append_shuffled(body, size, &random, out);
    }
    append(out, body, rest, size + corpus->n_scored);
}

void rp_corpus_free(rp_corpus *corpus) {
    rp_tokens_free(&corpus->text);
    rp_tokens_free(&corpus->clock);
    rp_tokens_free(&corpus->later_clock);
}
