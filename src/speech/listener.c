#include "speech/listener.h"

#include <math.h>

#include "base/alloc.h"
#include "base/bounds.h"
#include "base/math.h"
#include "sample/sampler.h"
#include "speech/speech_rules.h"

enum {
    SLICE_TOKENS = 16, /* of a prompt */
    MAX_ESCAPES = 1,   /* from a loop, in one window */
};

typedef enum { ENCODING, DETECTING, PROMPTING, WRITING, HEARD } phase;

struct rp_listener {
    rp_whisper *whisper;
    const rp_speech_tokens *tokens;
    int32_t n_positions;
    rp_sampler_space *space;
    int32_t *sequence; /* [n_positions] */
    float *logprobs;   /* likewise */

    rp_listening task;
    rp_sampler *sampler;
    phase phase;
    int32_t start_at, n_given; /* in the sequence: the start token, and the first that is chosen */
    int32_t count, n_fed;
    int32_t n_escapes, banned; /* the token that would enter a loop again, or -1 */
    rp_heard heard;
};

rp_listener *rp_listener_create(rp_whisper *whisper, const rp_speech_tokens *tokens,
                                rp_model *host) {
    rp_listener *l = rp_alloc(1, sizeof *l);
    if (!l) return NULL;
    l->whisper = whisper;
    l->tokens = tokens;
    l->n_positions = rp_whisper_get_config(whisper)->decoder.n_positions;
    l->sequence = rp_alloc((size_t)l->n_positions, sizeof *l->sequence);
    l->logprobs = rp_alloc((size_t)l->n_positions, sizeof *l->logprobs);
    const rp_kernels *kernels = rp_runner_kernels(rp_model_runner(host));
    if (!l->sequence || !l->logprobs ||
        rp_sampler_space_create(kernels, tokens->vocabulary_size, &l->space, NULL) != RP_OK) {
        rp_listener_free(&l);
    }
    return l;
}

void rp_listener_free(rp_listener **listener) {
    rp_listener *l = *listener;
    if (!l) return;
    rp_sampler_free(&l->sampler);
    rp_sampler_space_free(&l->space);
    rp_free(l->sequence);
    rp_free(l->logprobs);
    rp_free(l);
    *listener = NULL;
}

rp_status rp_listener_begin(rp_listener *l, const rp_listening *listening, rp_error *err) {
    const rp_sampling sampling = {.repetition_penalty = 1,
                                  .temperature = listening->temperature,
                                  .top_p = 1,
                                  .seed = listening->seed};
    rp_sampler_free(&l->sampler);
    RP_TRY(rp_sampler_create(&sampling, 0, NULL, 0, &l->sampler, err));
    l->task = *listening;
    l->phase = ENCODING;
    l->count = l->n_fed = l->n_escapes = 0;
    l->banned = -1;
    l->heard = (rp_heard){.language = listening->language};
    rp_whisper_begin(l->whisper, listening->frames);
    return RP_OK;
}

static void give(rp_listener *l, int32_t token) {
    l->sequence[l->count++] = token;
}

static void give_opening(rp_listener *l) {
    const rp_speech_tokens *tokens = l->tokens;
    const rp_tokens *prompt = l->task.prompt;
    const size_t most = (size_t)rp_smaller(l->n_positions / 2 - 1, l->n_positions - 6);
    if (prompt->count > 0) give(l, tokens->previous);
    for (size_t i = prompt->count > most ? prompt->count - most : 0; i < prompt->count; i++) {
        give(l, prompt->ids[i]);
    }
    l->start_at = l->count;
    give(l, tokens->start);
    if (l->heard.language) {
        give(l, l->heard.language->token);
        give(l, l->task.translates ? tokens->translate : tokens->transcribe);
    }
    if (!l->task.has_times) give(l, tokens->no_times);
    l->n_given = l->count;
    l->phase = PROMPTING;
}

static float logprob(rp_listener *l, const float *logits, int32_t token) {
    rp_logprobs found;
    rp_logprobs_compute(l->space, logits, token, 0, &found);
    return found.chosen;
}

/* What follows the start token alone tells both the language and whether anyone speaks. */
static void detect(rp_listener *l) {
    const rp_speech_tokens *tokens = l->tokens;
    const float *logits = rp_whisper_decode(l->whisper, &tokens->start, 1, 0);
    const float no_speech = logprob(l, logits, tokens->no_times - 1);
    l->heard.no_speech_chance = no_speech > -100 ? (float)rp_math_exp(no_speech) : 0;
    for (int32_t i = 0; !l->task.language && i < tokens->n_languages; i++) {
        const rp_language *language = &tokens->languages[i];
        if (i == 0 || logits[language->token] > logits[l->heard.language->token]) {
            l->heard.language = language;
        }
    }
    give_opening(l);
    if (l->start_at == 0 && l->count > 1) l->n_fed = 1;
}

static float *feed(rp_listener *l, int32_t end) {
    const int32_t first = l->n_fed;
    l->n_fed = end;
    return rp_whisper_decode(l->whisper, l->sequence + first, end - first, first);
}

static void finish(rp_listener *l, float end_logprob) {
    double sum = end_logprob;
    for (int32_t i = l->n_given; i < l->count; i++) sum += l->logprobs[i];
    l->heard.tokens = l->sequence + l->n_given;
    l->heard.count = l->count - l->n_given;
    l->heard.mean_logprob = (float)(sum / (l->heard.count + 1));
    l->phase = HEARD;
}

/* People repeat themselves too, so only what fills every position counts as a loop. It is cut to
 * one round, and the model goes on from there with its second choice. */
static void run_out(rp_listener *l) {
    const int32_t loop = l->n_given + rp_speech_find_loop(l->tokens, l->sequence + l->n_given,
                                                          l->count - l->n_given);
    const bool escapes = loop < l->count && l->n_escapes++ < MAX_ESCAPES;
    l->count = loop;
    if (escapes) {
        l->banned = l->sequence[loop];
        l->n_fed = loop - 1;
    } else {
        l->heard.has_run_out = true;
        finish(l, 0);
    }
}

static void write_token(rp_listener *l) {
    float *logits = feed(l, l->count);
    if (l->banned >= 0) logits[l->banned] = -INFINITY;
    l->banned = -1;
    rp_speech_forbid(l->tokens, l->task.has_times, l->sequence + l->n_given, l->count - l->n_given,
                     logits);
    const int32_t token = rp_sampler_pick(l->sampler, l->space, logits);
    rp_sampler_accept(l->sampler, token, NULL); /* with no penalty it cannot fail */
    if (token == l->tokens->end) {
        finish(l, logprob(l, logits, token));
        return;
    }
    l->logprobs[l->count] = logprob(l, logits, token);
    give(l, token);
    if (l->count == l->n_positions) run_out(l);
}

bool rp_listener_work(void *listener) {
    rp_listener *l = listener;
    if (l->phase == PROMPTING && l->count - l->n_fed <= SLICE_TOKENS) l->phase = WRITING;
    switch (l->phase) {
    case ENCODING:
        if (rp_whisper_encode(l->whisper)) l->phase = DETECTING;
        break;
    case DETECTING: detect(l); break;
    case PROMPTING: feed(l, l->n_fed + SLICE_TOKENS); break;
    case WRITING: write_token(l); break;
    case HEARD: break;
    }
    return l->phase != HEARD;
}

const rp_heard *rp_listener_result(const rp_listener *listener) {
    return listener->phase == HEARD ? &listener->heard : NULL;
}
