#include "engine/generate.h"

#include "base/bounds.h"
#include "base/clock.h"
#include "engine/lifecycle.h"

/* Sends the event with the text in engine->text. If memory has run out, ends the job instead. */
static bool emit(rp_engine *engine, rp_sequence *sequence, rp_event *event) {
    event->choice = sequence->index;
    event->tally = sequence->tally;
    event->text = engine->text.data;
    event->text_size = engine->text.size;
    const bool sent = !engine->text.failed && rp_job_emit(sequence->job, event);
    rp_buffer_truncate(&engine->text, 0);
    engine->text.failed = false;
    if (!sent) rp_lifecycle_abort(engine, sequence->job, RP_NO_MEMORY, NULL);
    return sent;
}

static int32_t reply_length(const rp_sequence *sequence) {
    return (int32_t)sequence->tokens.count - sequence->job->request.n_prompt;
}

/* A stop string overrides `reason`: number `stop`, or if that is -1, one in the text held back. */
static void finish(rp_engine *engine, rp_sequence *sequence, rp_finish reason, int32_t stop) {
    const rp_job *job = sequence->job;
    const double now = rp_now(), first = reply_length(sequence) ? sequence->first_token_at : now;
    if (stop < 0) stop = rp_reply_text_finish(sequence->text, &engine->text);
    rp_event event = {.type = RP_EVENT_FINISH,
                      .summary = {.finish = stop < 0 ? reason : RP_FINISH_STOP_STRING,
                                  .stop = stop,
                                  .n_tokens = reply_length(sequence),
                                  .cache = job->current.progress.cache,
                                  .queue_seconds = job->started_at - job->submitted_at,
                                  .prompt_seconds = first - job->started_at,
                                  .reply_seconds = now - first}};
    if (emit(engine, sequence, &event)) rp_lifecycle_end(engine, sequence);
}

static void count_first_token(rp_engine_stats *counts, double seconds) {
    counts->first_tokens++;
    counts->first_token_seconds += seconds;
    for (int i = 0; i < RP_LATENCY_BUCKETS; i++) {
        counts->first_token_buckets[i] += seconds <= rp_latency_bounds[i];
    }
}

/* The token that must close the reasoning because its budget is spent, or -1. */
static int32_t closing_token(const rp_sequence *sequence) {
    const rp_request *request = &sequence->job->request;
    if (!request->limits_reasoning || reply_length(sequence) < request->reasoning_budget) return -1;
    return rp_reply_text_closing_token(sequence->text);
}

/* The next token where the sampler alone does not decide it, or -1 if memory runs out. */
static int32_t pick_constrained(rp_engine *engine, rp_sequence *sequence, const float *logits) {
    const rp_request *request = &sequence->job->request;
    if (request->choose_token)
        return request->choose_token(request->choose_context, reply_length(sequence), logits);
    rp_matcher *matcher = sequence->matcher;
    int32_t token = closing_token(sequence);
    if (!matcher) return token;
    const uint64_t *allowed = rp_matcher_mask(matcher);
    if (!allowed) return -1;
    if (token < 0 || !rp_token_set_has(allowed, token)) {
        token = rp_matcher_pick(matcher, sequence->sampler, engine->picker.spaces[0], logits);
        if (token < 0) return -1;
    }
    const bool was_free = rp_matcher_is_free(matcher);
    if (rp_matcher_accept(matcher, token, NULL) != RP_OK) return -1;
    rp_reply_text_heed_stops(sequence->text, was_free && rp_matcher_is_free(matcher));
    return token;
}

static bool is_finished(const rp_sequence *sequence) {
    return sequence->matcher && rp_matcher_is_finished(sequence->matcher);
}

static void generate(rp_engine *engine, rp_sequence *sequence, const rp_pick *pick) {
    const rp_request *request = &sequence->job->request;
    const int32_t token = pick->token;
    rp_event event = {.type = RP_EVENT_TOKEN,
                      .token = token,
                      .index = reply_length(sequence),
                      .logprobs = pick->logprobs};
    rp_tokens_push(&sequence->tokens, token);
    if (sequence->tokens.failed || rp_sampler_accept(sequence->sampler, token, NULL) != RP_OK ||
        rp_seq_reserve(&sequence->kv, sequence->kv.length + 1, NULL) != RP_OK) {
        rp_lifecycle_abort(engine, sequence->job, RP_NO_MEMORY, NULL);
        return;
    }
    engine->counts.generated_tokens++;
    if (event.index == 0) sequence->first_token_at = rp_now();
    if (event.index == 0 && sequence->index == 0) {
        count_first_token(&engine->counts, sequence->first_token_at - sequence->job->submitted_at);
    }

    const bool is_end = !request->ignore_end && rp_token_set_has(engine->token_index->ends, token);
    const int stop = is_end ? -1 : rp_reply_text_push(sequence->text, token, &engine->text);
    event.held_size = rp_reply_text_held(sequence->text);
    if (!emit(engine, sequence, &event)) return;
    if (is_end || stop >= 0 || is_finished(sequence)) {
        finish(engine, sequence, RP_FINISH_END_TOKEN, stop);
    } else if (reply_length(sequence) == request->max_tokens) {
        finish(engine, sequence, RP_FINISH_LENGTH, -1);
    }
}

bool rp_generate_plan_pick(const rp_sequence *sequence, int32_t index, rp_pick *out) {
    const rp_request *request = &sequence->job->request;
    if (sequence->state != RP_SEQUENCE_RUNNING) return false;
    if (index + 1 < request->n_prompt) {
        *out = (rp_pick){.token = request->prompt[index + 1],
                         .n_top = rp_larger(request->n_logprobs, 0)};
        return true;
    }
    *out = (rp_pick){.sampler = sequence->sampler, .n_top = request->n_logprobs};
    return request->max_tokens > 0 && !request->choose_token && !sequence->matcher &&
           closing_token(sequence) < 0;
}

/* False if the sequence has ended instead. */
static bool pick_now(rp_engine *engine, rp_sequence *sequence, int32_t index, const float *logits,
                     rp_pick *out) {
    if (!rp_generate_plan_pick(sequence, index, out)) {
        if (is_finished(sequence)) { /* the grammar allows only the empty reply */
            finish(engine, sequence, RP_FINISH_END_TOKEN, -1);
            return false;
        }
        *out = (rp_pick){.token = pick_constrained(engine, sequence, logits),
                         .n_top = sequence->job->request.n_logprobs};
        if (out->token < 0) {
            rp_lifecycle_abort(engine, sequence->job, RP_NO_MEMORY, NULL);
            return false;
        }
    }
    out->logits = logits;
    rp_picker_run(&engine->picker, out, 1);
    return true;
}

void rp_generate_from_logits(rp_engine *engine, rp_sequence *sequence, int32_t index,
                             const float *logits, const rp_pick *ready) {
    rp_job *job = sequence->job;
    const bool is_reply = index + 1 >= job->request.n_prompt;
    if (sequence->state != RP_SEQUENCE_RUNNING) return; /* its job failed earlier in this step */
    if (is_reply && job->request.max_tokens == 0) return;
    rp_pick own;
    if (!ready && !pick_now(engine, sequence, index, logits, &own)) return;
    const rp_pick *pick = ready ? ready : &own;
    if (is_reply) {
        generate(engine, sequence, pick);
        return;
    }
    rp_event event = {.type = RP_EVENT_PROMPT_TOKEN,
                      .token = pick->token,
                      .index = index + 1,
                      .logprobs = pick->logprobs};
    job->next_logprob = index + 2;
    emit(engine, sequence, &event);
}

void rp_generate_finish_if_computed(rp_engine *engine, rp_sequence *sequence) {
    if (sequence->state == RP_SEQUENCE_RUNNING &&
        rp_seq_end(&sequence->kv) == (int32_t)sequence->tokens.count) {
        finish(engine, sequence, RP_FINISH_LENGTH, -1);
    }
}
