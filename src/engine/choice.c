/* A choice's life: what happens to it as its tokens are computed, and how it ends. */
#include <string.h>

#include "base/clock.h"
#include "engine/state.h"

static const char NO_MEMORY[] = "out of memory";

rp_status rp_choice_prepare(rp_engine *engine, rp_choice *choice) {
    const rp_request *request = &choice->job->request;
    if (choice->text) return RP_OK;
    rp_tokens_append(&choice->tokens, request->prompt, (size_t)request->n_prompt);
    if (choice->tokens.failed) return RP_NO_MEMORY;
    RP_TRY(rp_eviction_init(&choice->eviction, request->kv_budget,
                            rp_spec_window(&rp_model_config(engine->model)->spec),
                            request->n_prompt, request->n_prompt + request->max_tokens, NULL));
    RP_TRY(rp_sampler_create(&request->sampling, choice->index, request->prompt, request->n_prompt,
                             &choice->sampler, NULL));
    if (request->grammar) {
        RP_TRY(rp_matcher_create(request->grammar, engine->token_index, request->ignore_end,
                                 &choice->matcher, NULL));
    }
    RP_TRY(rp_reply_text_create(engine->tokenizer, request->stops, request->n_stops,
                                request->show_control, &choice->text, NULL));
    if (request->drops_space) rp_reply_text_drop_space(choice->text);
    if (request->n_stops > 0 || request->limits_reasoning) {
        rp_reply_text_skip_reasoning(choice->text, request->reasoning);
    }
    return RP_OK;
}

int32_t rp_choice_first_output(const rp_choice *choice) {
    const rp_job *job = choice->job;
    if (job->next_logprob < job->request.n_prompt) return job->next_logprob - 1;
    return (int32_t)choice->tokens.count - (job->request.max_tokens > 0);
}

void rp_choice_suspend(rp_engine *engine, rp_choice *choice) {
    if (choice->state != RP_CHOICE_RUNNING) return;
    rp_tiering_collect(engine, choice);
    rp_reuse_publish(engine, choice, true);
    rp_cache_touch(engine->cache, &choice->seq);
    rp_reuse_release(engine, choice);
    rp_drafter_free(&choice->drafter);
    engine->epoch++;
    choice->state = RP_CHOICE_WAITING;
    rp_choice **at = engine->running, **end = engine->running + --engine->n_running;
    while (*at != choice) at++;
    memmove(at, at + 1, (size_t)(end - at) * sizeof *at);
    int32_t held[2];
    rp_admit_count_seat(engine, choice->job, -1, held);
}

static void end_choice(rp_engine *engine, rp_choice *choice) {
    if (choice->state == RP_CHOICE_ENDED) return;
    rp_choice_suspend(engine, choice);
    rp_tokens_free(&choice->tokens);
    rp_eviction_free(&choice->eviction);
    rp_sampler_free(&choice->sampler);
    rp_matcher_free(&choice->matcher);
    rp_reply_text_free(&choice->text);
    engine->epoch++; /* if it was waiting, it may have kept others from passing */
    choice->state = RP_CHOICE_ENDED;
    choice->job->current.ended = --choice->job->n_live == 0;
    if (choice->job->current.ended) rp_encoding_forget(engine, choice->job);
}

void rp_job_abort(rp_engine *engine, rp_job *job, rp_status status, const char *message) {
    for (int32_t i = 0; i < job->request.n_choices; i++) end_choice(engine, &job->choices[i]);
    job->current.status = status;
    job->current.message = message ? message : NO_MEMORY;
}

/* Sends the event with the text in engine->piece. If memory has run out, ends the job instead. */
static bool emit(rp_engine *engine, rp_choice *choice, rp_event *event) {
    event->choice = choice->index;
    event->tally = choice->tally;
    event->text = engine->piece.data;
    event->text_size = engine->piece.size;
    const bool sent = !engine->piece.failed && rp_job_emit(choice->job, event);
    rp_buffer_truncate(&engine->piece, 0);
    engine->piece.failed = false;
    if (!sent) rp_job_abort(engine, choice->job, RP_NO_MEMORY, NULL);
    return sent;
}

static int32_t reply_length(const rp_choice *choice) {
    return (int32_t)choice->tokens.count - choice->job->request.n_prompt;
}

/* The reason gives way to a stop string: `stop`, or else one in the text that was held back. */
static void finish(rp_engine *engine, rp_choice *choice, rp_finish reason, int32_t stop) {
    const rp_job *job = choice->job;
    const double now = rp_now(), first = reply_length(choice) ? choice->first_token_at : now;
    if (stop < 0) stop = rp_reply_text_finish(choice->text, &engine->piece);
    rp_event event = {.type = RP_EVENT_FINISH,
                      .summary = {.finish = stop < 0 ? reason : RP_FINISH_STOP_STRING,
                                  .stop = stop,
                                  .n_tokens = reply_length(choice),
                                  .cache = job->current.progress.cache,
                                  .queue_seconds = job->started_at - job->submitted_at,
                                  .prompt_seconds = first - job->started_at,
                                  .reply_seconds = now - first}};
    if (emit(engine, choice, &event)) end_choice(engine, choice);
}

void rp_choice_trim(rp_engine *engine, rp_choice *choice) {
    rp_seq *seq = &choice->seq;
    if (rp_eviction_room(&choice->eviction, seq) > 0) return;
    rp_reuse_publish(engine, choice, true);
    rp_cache_touch(engine->cache, seq);
    rp_eviction_apply(&choice->eviction, seq, &engine->pages);
    engine->epoch++;
    /* After a preemption it evicts the same tokens again, and they count once. */
    const int32_t more = rp_seq_end(seq) - seq->length - choice->tally.evicted;
    if (more <= 0) return;
    choice->tally.evicted += more;
    engine->counts.evicted_tokens += (uint64_t)more;
}

void rp_choice_advance(rp_engine *engine, rp_choice *choice, int32_t count) {
    rp_job *job = choice->job;
    const int32_t n_prompt = job->request.n_prompt, end = rp_seq_end(&choice->seq),
                  begin = end - count;
    const int32_t known = choice->furthest < end ? choice->furthest : end;
    const int32_t again = known > begin ? known - begin : 0;
    const int32_t in_prompt = (end < n_prompt ? end : n_prompt) - (begin + again);
    engine->counts.recomputed_tokens += (uint64_t)again;
    if (in_prompt > 0) engine->counts.computed_tokens += (uint64_t)in_prompt;

    rp_reuse_graft(engine, choice);
    const int32_t reached = rp_seq_end(&choice->seq);
    if (reached > choice->furthest) choice->furthest = reached;
    const bool prompt_ends = begin < n_prompt && reached >= n_prompt;
    rp_reuse_publish(engine, choice, prompt_ends);
    engine->epoch += prompt_ends;
    if (choice->index > 0) return;
    job->current.progress.done = choice->furthest < n_prompt ? choice->furthest : n_prompt;
    job->prompt_done = choice->furthest >= n_prompt;
}

static void count_first_token(rp_engine_stats *counts, double seconds) {
    counts->first_tokens++;
    counts->first_token_seconds += seconds;
    for (int i = 0; i < RP_LATENCY_BUCKETS; i++) {
        counts->first_token_buckets[i] += seconds <= rp_latency_bounds[i];
    }
}

/* The token that must close the reasoning because its budget is spent, or -1. */
static int32_t closing_token(const rp_choice *choice) {
    const rp_request *request = &choice->job->request;
    if (!request->limits_reasoning || reply_length(choice) < request->reasoning_budget) return -1;
    return rp_reply_text_closing_token(choice->text);
}

/* Returns the next token, or -1 if memory runs out. */
static int32_t pick(rp_engine *engine, rp_choice *choice, const float *logits) {
    rp_matcher *matcher = choice->matcher;
    int32_t token = closing_token(choice);
    if (!matcher)
        return token >= 0 ? token : rp_sampler_pick(choice->sampler, engine->space, logits);
    const uint64_t *allowed = rp_matcher_mask(matcher);
    if (!allowed) return -1;
    if (token < 0 || !rp_token_set_has(allowed, token)) {
        token = rp_matcher_pick(matcher, choice->sampler, engine->space, logits);
        if (token < 0) return -1;
    }
    const bool was_free = rp_matcher_is_free(matcher);
    if (rp_matcher_accept(matcher, token, NULL) != RP_OK) return -1;
    rp_reply_text_heed_stops(choice->text, was_free && rp_matcher_is_free(matcher));
    return token;
}

static bool is_finished(const rp_choice *choice) {
    return choice->matcher && rp_matcher_is_finished(choice->matcher);
}

static void generate(rp_engine *engine, rp_choice *choice, const float *logits) {
    const rp_request *request = &choice->job->request;
    if (is_finished(choice)) { /* the grammar allows only the empty reply */
        finish(engine, choice, RP_FINISH_END_TOKEN, -1);
        return;
    }
    const int32_t token = pick(engine, choice, logits);
    if (token < 0) {
        rp_job_abort(engine, choice->job, RP_NO_MEMORY, NULL);
        return;
    }
    rp_event event = {.type = RP_EVENT_TOKEN, .token = token, .index = reply_length(choice)};
    if (request->n_logprobs >= 0) {
        rp_logprobs_compute(engine->space, logits, token, request->n_logprobs, &event.logprobs);
    }
    rp_tokens_push(&choice->tokens, token);
    if (choice->tokens.failed || rp_sampler_accept(choice->sampler, token, NULL) != RP_OK ||
        rp_seq_reserve(&choice->seq, choice->seq.length + 1, NULL) != RP_OK) {
        rp_job_abort(engine, choice->job, RP_NO_MEMORY, NULL);
        return;
    }
    engine->counts.generated_tokens++;
    if (event.index == 0) choice->first_token_at = rp_now();
    if (event.index == 0 && choice->index == 0) {
        count_first_token(&engine->counts, choice->first_token_at - choice->job->submitted_at);
    }

    const bool is_end = !request->ignore_end && rp_token_set_has(engine->token_index->ends, token);
    const int stop = is_end ? -1 : rp_reply_text_push(choice->text, token, &engine->piece);
    event.held_size = rp_reply_text_held(choice->text);
    if (!emit(engine, choice, &event)) return;
    if (is_end || stop >= 0 || is_finished(choice)) {
        finish(engine, choice, RP_FINISH_END_TOKEN, stop);
    } else if (reply_length(choice) == request->max_tokens) {
        finish(engine, choice, RP_FINISH_LENGTH, -1);
    }
}

void rp_choice_take_logits(rp_engine *engine, rp_choice *choice, int32_t index,
                           const float *logits) {
    rp_job *job = choice->job;
    const rp_request *request = &job->request;
    if (choice->state != RP_CHOICE_RUNNING) return; /* its job failed earlier in this step */
    if (index + 1 >= request->n_prompt) {
        if (request->max_tokens > 0) generate(engine, choice, logits);
        return;
    }
    rp_event event = {
        .type = RP_EVENT_PROMPT_TOKEN, .token = request->prompt[index + 1], .index = index + 1};
    const int32_t n_top = request->n_logprobs > 0 ? request->n_logprobs : 0;
    rp_logprobs_compute(engine->space, logits, event.token, n_top, &event.logprobs);
    job->next_logprob = index + 2;
    emit(engine, choice, &event);
}

void rp_choice_settle(rp_engine *engine, rp_choice *choice) {
    if (choice->state == RP_CHOICE_RUNNING &&
        rp_seq_end(&choice->seq) == (int32_t)choice->tokens.count) {
        finish(engine, choice, RP_FINISH_LENGTH, -1);
    }
}
