/* A job: the engine's copy of a request, and the queue through which its events go back. */
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/file.h"
#include "engine/state.h"

enum { FULL_QUEUE = 512 };         /* events; one step may add more */
enum { CHOICE_PARTS_BYTES = 512 }; /* an empty sampler, and the state of the reply's text */

static rp_status check_token(const rp_engine *engine, int32_t token, const char *where,
                             rp_error *err) {
    if (token >= 0 && token < engine->info.vocabulary_size) return RP_OK;
    return rp_fail(err, RP_INVALID, "'%s' holds the token id %d, but the model's are from 0 to %d",
                   where, token, engine->info.vocabulary_size - 1);
}

rp_status rp_refuse_long_prompt(int32_t context_size, size_t n_tokens, bool is_least,
                                rp_error *err) {
    return rp_fail(err, RP_TOO_LONG,
                   "This model's maximum context length is %d tokens; the prompt is too long "
                   "(%s%zu).",
                   context_size, is_least ? "at least " : "", n_tokens);
}

static rp_status check(const rp_engine *engine, const rp_request *request, rp_error *err) {
    if (request->n_prompt < 1) return rp_fail(err, RP_INVALID, "'prompt' has no tokens");
    if (request->n_prompt > engine->info.context_size) {
        return rp_refuse_long_prompt(engine->info.context_size, (size_t)request->n_prompt, false,
                                     err);
    }
    if (request->n_choices < 1 || request->n_choices > RP_MAX_CHOICES) {
        return rp_fail(err, RP_INVALID, "'n' must be from 1 to %d", RP_MAX_CHOICES);
    }
    if (request->reuse == RP_REUSE_SHIFT && request->least_run < 1) {
        return rp_fail(err, RP_INVALID, "'n_cache_reuse' must be at least 1 for shifted reuse");
    }
    if (request->n_logprobs > RP_MAX_TOP_LOGPROBS) {
        return rp_fail(err, RP_INVALID, "'top_logprobs' must be at most %d", RP_MAX_TOP_LOGPROBS);
    }
    for (int32_t i = 0; i < request->n_prompt; i++) {
        RP_TRY(check_token(engine, request->prompt[i], "prompt", err));
    }
    for (size_t i = 0; i < request->sampling.n_bias; i++) {
        RP_TRY(check_token(engine, request->sampling.bias[i].token, "logit_bias", err));
    }
    if (request->grammar) RP_TRY(rp_token_index_check(engine->token_index, request->grammar, err));
    const rp_status status = rp_eviction_check(request->kv_budget, err);
    return rp_error_context(err, status, "'kv_budget'");
}

static size_t smaller(size_t a, size_t b) {
    return a < b ? a : b;
}

/* A choice copies the prompt, and has a sampler, a matcher for each stop string and one for the
 * grammar. */
static size_t choice_bytes(const rp_engine *engine, const rp_request *request) {
    const size_t n_prompt = (size_t)request->n_prompt;
    size_t bytes = sizeof(rp_choice) + CHOICE_PARTS_BYTES + n_prompt * sizeof(int32_t) +
                   request->sampling.n_bias * sizeof(rp_token_value);
    if (request->sampling.repetition_penalty != 1) {
        bytes += smaller(n_prompt, (size_t)engine->info.vocabulary_size) * sizeof(rp_token_value);
    }
    if (request->grammar) bytes += rp_matcher_bytes(request->grammar, engine->token_index);
    for (size_t i = 0; i < request->n_stops; i++) {
        bytes += (request->stops[i].size + 1) * (sizeof(size_t) + 1);
    }
    return bytes;
}

size_t rp_engine_request_bytes(const rp_engine *engine, const rp_request *request) {
    const size_t n_prompt = (size_t)request->n_prompt, n_choices = (size_t)request->n_choices;
    const size_t n_scored = request->prompt_logprobs_from < 0 ? 0 : n_prompt;
    const size_t n_events = request->max_tokens < 0
                                ? SIZE_MAX
                                : n_scored + n_choices * ((size_t)request->max_tokens + 1);
    /* Only a running choice has a table for prompt lookup, with up to four slots for each token. */
    const size_t n_tables =
        request->draft_tokens > 0 ? smaller(n_choices, (size_t)engine->options.max_sequences) : 0;
    return sizeof(rp_job) + n_prompt * sizeof(int32_t) * (1 + 4 * n_tables) +
           n_choices * choice_bytes(engine, request) +
           smaller(n_events, 2 * (size_t)FULL_QUEUE) * sizeof(rp_event_node);
}

static void *copy_array(const void *items, size_t count, size_t size) {
    void *copy = rp_alloc(count, size);
    if (copy && count) memcpy(copy, items, count * size);
    return copy;
}

/* The stops and their texts in one block. */
static rp_stop *copy_stops(const rp_stop *stops, size_t count) {
    size_t size = count * sizeof *stops;
    for (size_t i = 0; i < count; i++) size += stops[i].size;
    rp_stop *copy = rp_alloc(size, 1);
    if (!copy) return NULL;
    char *text = (char *)(copy + count);
    for (size_t i = 0; i < count; text += stops[i++].size) {
        copy[i] = (rp_stop){memcpy(text, stops[i].text, stops[i].size), stops[i].size};
    }
    return copy;
}

static rp_status open_pipe(int ends[2], rp_error *err) {
    if (pipe(ends) != 0) {
        rp_fail_errno(err, "cannot take the request now, for lack of", "a pipe");
        return RP_BUSY;
    }
    for (int i = 0; i < 2; i++) fcntl(ends[i], F_SETFD, FD_CLOEXEC);
    return RP_OK;
}

rp_status rp_job_create(rp_engine *engine, const rp_request *request, rp_job **out, rp_error *err) {
    *out = NULL;
    RP_TRY(check(engine, request, err));
    rp_job *job = rp_alloc(1, sizeof *job);
    if (!job) return rp_no_memory(err);
    const int32_t n_prompt = request->n_prompt, from = request->prompt_logprobs_from;
    *job = (rp_job){
        .engine = engine,
        .request = *request,
        .grammar = rp_grammar_hold(request->grammar),
        .submitted_at = rp_now(),
        .pipe = {-1, -1},
        .choices = rp_alloc((size_t)request->n_choices, sizeof *job->choices),
        .n_live = request->n_choices,
        .feeds_cache = request->reuse != RP_REUSE_OFF,
        .next_logprob = from < 0 || from > n_prompt ? n_prompt
                        : from > 1                  ? from
                                                    : 1,
        .current.progress.total = n_prompt,
        .published.progress.total = n_prompt,
    };
    job->key_number = rp_key_number(&request->tenant.key);
    rp_request *own = &job->request;
    const int32_t room = engine->info.context_size - n_prompt;
    if (own->max_tokens < 0 || own->max_tokens > room) own->max_tokens = room;
    if (own->draft_tokens > RP_MAX_DRAFT_TOKENS) own->draft_tokens = RP_MAX_DRAFT_TOKENS;
    if (own->draft_ngram > RP_MAX_DRAFT_NGRAM) own->draft_ngram = RP_MAX_DRAFT_NGRAM;
    own->prompt = copy_array(own->prompt, (size_t)n_prompt, sizeof *own->prompt);
    own->sampling.bias =
        copy_array(own->sampling.bias, own->sampling.n_bias, sizeof(rp_token_value));
    own->stops = copy_stops(own->stops, own->n_stops);
    rp_status status = job->choices && own->prompt && own->sampling.bias && own->stops
                           ? open_pipe(job->pipe, err)
                           : rp_no_memory(err);
    if (status == RP_OK) status = rp_job_take_media(job, err);
    if (status != RP_OK) {
        rp_job_destroy(job);
        return status;
    }
    for (int32_t i = 0; i < own->n_choices; i++)
        job->choices[i] = (rp_choice){.job = job, .index = i};
    if (engine->tiers && job->feeds_cache) { /* from here, so the answer need not wait for a step */
        job->tiering.chain = rp_chain_open(engine->tiers, &own->tenant.key, &own->tenant.salt,
                                           own->prompt, n_prompt);
    }
    *out = job;
    return RP_OK;
}

void rp_job_destroy(rp_job *job) {
    while (job->events.first) {
        rp_event_node *node = job->events.first;
        job->events.first = node->next;
        rp_free(node);
    }
    for (int i = 0; i < 2; i++) {
        if (job->pipe[i] >= 0) close(job->pipe[i]);
    }
    rp_chain_close(&job->tiering.chain);
    rp_free(job->taken);
    rp_free(job->choices);
    rp_grammar_free(&job->grammar);
    rp_job_free_media(job);
    rp_free((void *)job->request.prompt);
    rp_free((void *)job->request.sampling.bias);
    rp_free((void *)job->request.stops);
    rp_free(job);
}

static void append(rp_event_list *list, rp_event_list more) {
    if (!more.first) return;
    *(list->first ? &list->last->next : &list->first) = more.first;
    list->last = more.last;
    list->count += more.count;
}

bool rp_job_emit(rp_job *job, const rp_event *event) {
    rp_event_node *node = rp_alloc(1, sizeof *node + event->text_size + 1);
    if (!node) return false;
    node->event = *event;
    node->event.text = node->text;
    if (event->text_size) memcpy(node->text, event->text, event->text_size);
    append(&job->fresh, (rp_event_list){node, node, 1});
    return true;
}

void rp_job_publish(rp_job *job) {
    const rp_progress *old = &job->published.progress, *now = &job->current.progress;
    const bool changed = job->fresh.first || job->current.ended || now->done != old->done ||
                         now->started != old->started;
    append(&job->events, job->fresh);
    job->fresh = (rp_event_list){0};
    job->published = job->current;
    /* The pipe never holds more than this byte, so neither end can block. */
    if (changed && !job->signalled) job->signalled = write(job->pipe[1], "", 1) == 1;
}

bool rp_job_is_full(const rp_job *job) {
    return job->events.count >= FULL_QUEUE;
}

static bool take_event(rp_job *job, rp_event *event) {
    if (job->events.first) {
        if (job->events.count-- == FULL_QUEUE) rp_engine_wake(job->engine);
        job->taken = job->events.first;
        job->events.first = job->taken->next;
        *event = job->taken->event;
        return true;
    }
    /* An error takes no memory, since the lack of it may be the error. */
    if (job->published.status != RP_OK && !job->error_taken) {
        job->error_taken = true;
        *event = (rp_event){.type = RP_EVENT_ERROR,
                            .status = job->published.status,
                            .text = job->published.message,
                            .text_size = strlen(job->published.message)};
        return true;
    }
    char byte;
    if (job->signalled) job->signalled = read(job->pipe[0], &byte, 1) != 1;
    return false;
}

bool rp_job_next(rp_job *job, rp_event *event) {
    rp_free(job->taken);
    job->taken = NULL;
    pthread_mutex_lock(&job->engine->lock);
    const bool found = take_event(job, event);
    pthread_mutex_unlock(&job->engine->lock);
    return found;
}

bool rp_job_done(rp_job *job) {
    pthread_mutex_lock(&job->engine->lock);
    const bool done = job->published.ended && !job->events.first &&
                      (job->published.status == RP_OK || job->error_taken);
    pthread_mutex_unlock(&job->engine->lock);
    return done;
}

int rp_job_fd(const rp_job *job) {
    return job->pipe[0];
}

rp_progress rp_job_progress(rp_job *job) {
    pthread_mutex_lock(&job->engine->lock);
    const rp_progress progress = job->published.progress;
    pthread_mutex_unlock(&job->engine->lock);
    return progress;
}

void rp_job_free(rp_job **job) {
    rp_job *j = *job;
    if (!j) return;
    *job = NULL;
    rp_engine *engine = j->engine;
    pthread_mutex_lock(&engine->lock);
    const bool ended = j->published.ended;
    j->abandoned = true;
    if (!ended) rp_engine_wake(engine);
    pthread_mutex_unlock(&engine->lock);
    if (ended) rp_job_destroy(j);
}
