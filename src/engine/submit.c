/* A request is checked, copied into a job, and queued for the engine thread. Any thread. */
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/bounds.h"
#include "base/clock.h"
#include "base/file.h"
#include "engine/state.h"

enum { CHOICE_PARTS_BYTES = 512 }; /* an empty sampler, and the state of the reply's text */

static rp_status check_token(const rp_engine *engine, int32_t token, const char *where,
                             rp_error *err) {
    if (token >= 0 && token < engine->info.vocabulary_size) return RP_OK;
    return rp_fail_field(err, RP_INVALID, where,
                         "holds the token id %d, but the model's are from 0 to %d", token,
                         engine->info.vocabulary_size - 1);
}

rp_status rp_refuse_long_prompt(int32_t context_size, size_t n_tokens, bool is_least,
                                rp_error *err) {
    return rp_fail(err, RP_TOO_LONG,
                   "This model's maximum context length is %d tokens; the prompt is too long "
                   "(%s%zu).",
                   context_size, is_least ? "at least " : "", n_tokens);
}

rp_status rp_refuse_shift(rp_error *err) {
    return rp_fail_field(err, RP_UNSUPPORTED, "reuse",
                         "is refused: shifted reuse cannot work on a model with recurrent layers; "
                         "ask for exact reuse");
}

static rp_status check(const rp_engine *engine, const rp_request *request, rp_error *err) {
    if (request->n_prompt < 1) return rp_fail_field(err, RP_INVALID, "prompt", "has no tokens");
    if (request->n_prompt > engine->info.context_size) {
        return rp_refuse_long_prompt(engine->info.context_size, (size_t)request->n_prompt, false,
                                     err);
    }
    if (request->n_choices < 1 || request->n_choices > RP_MAX_CHOICES) {
        return rp_fail_field(err, RP_INVALID, "n", "must be from 1 to %d", RP_MAX_CHOICES);
    }
    if (request->reuse == RP_REUSE_SHIFT && request->least_run < 1) {
        return rp_fail_field(err, RP_INVALID, "n_cache_reuse",
                             "must be at least 1 for shifted reuse");
    }
    if (engine->info.is_recurrent && request->reuse == RP_REUSE_SHIFT) return rp_refuse_shift(err);
    if (engine->info.is_recurrent && request->kv_budget > 0) {
        return rp_fail_field(err, RP_UNSUPPORTED, "kv_budget", "is refused: " RP_CANNOT_EVICT);
    }
    if (request->n_logprobs > RP_MAX_TOP_LOGPROBS) {
        return rp_fail_field(err, RP_INVALID, "top_logprobs", "must be at most %d",
                             RP_MAX_TOP_LOGPROBS);
    }
    for (int32_t i = 0; i < request->n_prompt; i++) {
        RP_TRY(check_token(engine, request->prompt[i], "prompt", err));
    }
    for (size_t i = 0; i < request->sampling.n_bias; i++) {
        RP_TRY(check_token(engine, request->sampling.bias[i].token, "logit_bias", err));
    }
    if (request->grammar) RP_TRY(rp_token_index_check(engine->token_index, request->grammar, err));
    const rp_status status = rp_eviction_check(request->kv_budget, err);
    return rp_error_in_field(err, status, "kv_budget");
}

static size_t smaller(size_t a, size_t b) {
    return a < b ? a : b;
}

/* A sequence copies the prompt, and has a sampler, a matcher for each stop string and one for the
 * grammar. */
static size_t choice_bytes(const rp_engine *engine, const rp_request *request) {
    const size_t n_prompt = (size_t)request->n_prompt;
    size_t bytes = sizeof(rp_sequence) + CHOICE_PARTS_BYTES + n_prompt * sizeof(int32_t) +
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
    /* Only a running sequence has a table for prompt lookup, of up to four slots a token. */
    const size_t n_tables =
        request->draft_tokens > 0 ? smaller(n_choices, (size_t)engine->options.max_sequences) : 0;
    return sizeof(rp_job) + n_prompt * sizeof(int32_t) * (1 + 4 * n_tables) +
           n_choices * choice_bytes(engine, request) +
           smaller(n_events, 2 * (size_t)RP_FULL_QUEUE) * sizeof(rp_event_node);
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

static uint64_t key_number_of(const rp_digest *key) {
    uint64_t number;
    memcpy(&number, key, sizeof number);
    return number;
}

static rp_status create_job(rp_engine *engine, const rp_request *request, rp_job **out,
                            rp_error *err) {
    *out = NULL;
    RP_TRY(check(engine, request, err));
    rp_job *job = rp_alloc(1, sizeof *job);
    if (!job) return rp_no_memory(err);
    const int32_t n_prompt = request->n_prompt, from = request->prompt_logprobs_from;
    *job = (rp_job){
        .monitor = &engine->monitor,
        .request = *request,
        .grammar = rp_grammar_hold(request->grammar),
        .submitted_at = rp_now(),
        .key_number = key_number_of(&request->tenant.key),
        .pipe = {-1, -1},
        .sequences = rp_alloc((size_t)request->n_choices, sizeof *job->sequences),
        .n_live = request->n_choices,
        .feeds_cache = request->reuse != RP_REUSE_OFF && !request->only_reads_cache,
        .next_logprob = from < 0 ? n_prompt : rp_smaller(rp_larger(from, 1), n_prompt),
        .current.progress.total = n_prompt,
        .published.progress.total = n_prompt,
    };
    rp_request *own = &job->request;
    const int32_t room = engine->info.context_size - n_prompt;
    if (own->max_tokens < 0 || own->max_tokens > room) own->max_tokens = room;
    own->draft_tokens = rp_smaller(own->draft_tokens, RP_MAX_DRAFT_TOKENS);
    own->draft_ngram = rp_smaller(own->draft_ngram, RP_MAX_DRAFT_NGRAM);
    own->prompt = copy_array(own->prompt, (size_t)n_prompt, sizeof *own->prompt);
    own->sampling.bias =
        copy_array(own->sampling.bias, own->sampling.n_bias, sizeof(rp_token_value));
    const rp_config *config = rp_model_config(engine->model);
    own->sampling.suppressed = config->suppressed;
    own->sampling.n_suppressed = (size_t)config->n_suppressed;
    own->stops = copy_stops(own->stops, own->n_stops);
    rp_status status = job->sequences && own->prompt && own->sampling.bias && own->stops
                           ? open_pipe(job->pipe, err)
                           : rp_no_memory(err);
    if (status == RP_OK) status = rp_job_media_init(&job->media, &engine->info.encoders, own, err);
    if (status != RP_OK) {
        rp_job_destroy(job);
        return status;
    }
    for (int32_t i = 0; i < own->n_choices; i++)
        job->sequences[i] = (rp_sequence){.job = job, .index = i};
    if (engine->tiers && job->feeds_cache) { /* ask the tiers now, not after the current step */
        /* A checkpoint cannot be rewound, so one after the first logits would be of no use. */
        const int32_t n_sought =
            engine->info.is_recurrent ? rp_job_first_output(job, n_prompt) : n_prompt;
        job->tiering.chain = rp_chain_open(engine->tiers, &own->tenant.key, &own->tenant.salt,
                                           own->prompt, n_sought);
    }
    *out = job;
    return RP_OK;
}

static size_t count_waiting(const rp_job *list, uint64_t key_number) {
    size_t count = 0;
    for (const rp_job *job = list; job; job = job->next) {
        count += job->key_number == key_number && !job->published.progress.started;
    }
    return count;
}

/* Under the lock. One key may fill the queue, but cannot shut the others out. */
static bool has_room(const rp_engine *engine, const rp_digest *key, size_t count) {
    if (count == 0 || engine->n_waiting + count <= RP_MAX_WAITING) return true;
    const uint64_t number = key_number_of(key);
    return count_waiting(engine->inbox, number) + count_waiting(engine->jobs, number) + count <=
           RP_KEY_WAITING;
}

/* Under the lock. */
static rp_status check_room(rp_engine *engine, const rp_digest *key, size_t count, rp_error *err) {
    if (engine->stopping) return rp_fail(err, RP_CANCELLED, RP_SHUTTING_DOWN);
    if (has_room(engine, key, count)) return RP_OK;
    engine->n_refused += count;
    return rp_fail(err, RP_BUSY,
                   "the queue is full: at most %d requests may wait; try again shortly",
                   RP_MAX_WAITING);
}

rp_status rp_engine_check_room(rp_engine *engine, const rp_digest *key, rp_error *err) {
    pthread_mutex_lock(&engine->monitor.lock);
    const rp_status status = check_room(engine, key, 1, err);
    pthread_mutex_unlock(&engine->monitor.lock);
    return status;
}

/* Under the lock. */
static rp_status enqueue(rp_engine *engine, const rp_digest *key, rp_job **jobs, size_t count,
                         rp_error *err) {
    RP_TRY(check_room(engine, key, count, err));
    for (size_t i = 0; i < count; i++) {
        jobs[i]->call = engine->n_calls;
        jobs[i]->next = engine->inbox;
        engine->inbox = jobs[i];
    }
    engine->n_waiting += count;
    engine->n_calls++;
    rp_monitor_wake(&engine->monitor);
    return RP_OK;
}

rp_status rp_engine_submit(rp_engine *engine, const rp_request *requests, size_t count,
                           rp_job **jobs, rp_error *err) {
    memset(jobs, 0, count * sizeof *jobs);
    if (count > RP_MAX_WAITING) {
        return rp_fail(err, RP_INVALID, "a batch may have %d prompts, not %zu", RP_MAX_WAITING,
                       count);
    }
    rp_status status = RP_OK;
    for (size_t i = 0; i < count && status == RP_OK; i++) {
        status = create_job(engine, &requests[i], &jobs[i], err);
    }
    if (status == RP_OK) {
        pthread_mutex_lock(&engine->monitor.lock);
        status = enqueue(engine, count ? &requests[0].tenant.key : NULL, jobs, count, err);
        pthread_mutex_unlock(&engine->monitor.lock);
    }
    for (size_t i = 0; status != RP_OK && i < count && jobs[i]; i++) {
        rp_job_destroy(jobs[i]);
        jobs[i] = NULL;
    }
    return status;
}
