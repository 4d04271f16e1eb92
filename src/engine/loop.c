/* The engine thread: collect the news, admit, encode a little, run a step, publish. */
#include <fenv.h>

#include "base/bounds.h"
#include "base/clock.h"
#include "engine/state.h"

static void take_jobs(rp_engine *engine) {
    rp_job **end = &engine->jobs;
    while (*end) end = &(*end)->next;
    while (engine->inbox) { /* newest first, so each goes in before those already moved */
        rp_job *job = engine->inbox;
        engine->inbox = job->next;
        job->next = *end;
        *end = job;
    }
    for (rp_job *job = *end; job; job = job->next) {
        for (int32_t i = 0; i < job->request.n_choices; i++)
            job->choices[i].age = ++engine->last_age;
    }
}

/* Sleeps first if there is nothing to do. Returns the commands that have come. */
static rp_command *collect(rp_engine *engine, bool idle, bool *stopping) {
    pthread_mutex_lock(&engine->lock);
    while (idle && !engine->has_news) pthread_cond_wait(&engine->news_came, &engine->lock);
    engine->has_news = false;
    take_jobs(engine);
    for (rp_job *job = engine->jobs; job; job = job->next) {
        job->cancelled = job->abandoned;
        job->paused = rp_job_is_full(job);
    }
    rp_command *commands = engine->commands;
    engine->commands = NULL;
    *stopping = engine->stopping;
    pthread_mutex_unlock(&engine->lock);
    return commands;
}

static void count_ending(rp_engine_stats *counts, rp_status status) {
    counts->finished += status == RP_OK;
    counts->cancelled += status == RP_CANCELLED;
    counts->failed += status != RP_OK && status != RP_CANCELLED;
}

/* All at once, so that a client who has its reply finds it counted and its pages released. */
static void publish(rp_engine *engine, rp_command *commands, bool stopped) {
    rp_engine_stats *counts = &engine->counts;
    const uint64_t page_size = rp_runner_page_size(rp_model_runner(engine->model));
    counts->kv_bytes_used = page_size * (uint64_t)engine->pages.n_used;
    counts->kv_bytes_active = page_size * (uint64_t)engine->pages.n_active;
    counts->media_bytes_used = rp_store_used(engine->encoding.outputs);
    counts->running = 0;

    pthread_mutex_lock(&engine->lock);
    for (rp_job **link = &engine->jobs; *link;) {
        rp_job *job = *link;
        const bool started = job->current.progress.started, ended = job->current.ended;
        engine->n_waiting -= !job->published.progress.started && (started || ended);
        rp_job_publish(job);
        if (!ended) {
            counts->running += started;
            link = &job->next;
            continue;
        }
        count_ending(counts, job->current.status);
        *link = job->next;
        if (job->abandoned) rp_job_destroy(job);
    }
    engine->published = *counts;
    for (rp_command *command = commands; command; command = command->next) command->done = true;
    engine->stopped = stopped;
    if (commands || stopped) pthread_cond_broadcast(&engine->news_taken);
    pthread_mutex_unlock(&engine->lock);
}

/* Logits come a few rows at a time, so their memory does not grow with the batch. */
typedef struct {
    const float *rows;
    size_t stride;
    int32_t begin, end, total; /* of the step's outputs: those in `rows`, and all */
} logit_window;

/* Outputs are asked for in order. Some may be left out. */
static const float *logits_of(rp_model *model, logit_window *window, int32_t output) {
    if (output >= window->end) {
        const int32_t left = window->total - output;
        window->begin = output;
        window->end = output + rp_smaller(left, RP_LOGIT_ROWS);
        window->rows = rp_model_logits(model, output, window->end - output, &window->stride);
    }
    return window->rows + (size_t)(output - window->begin) * window->stride;
}

static void hand_out_logits(rp_engine *engine, int32_t n_items) {
    logit_window window = {0};
    for (int32_t i = 0; i < n_items; i++) window.total += engine->items[i].n_outputs;
    for (int32_t i = 0, output = 0; i < n_items; output += engine->items[i++].n_outputs) {
        rp_choice *choice = engine->batch[i];
        const int32_t end = choice->step_begin + engine->items[i].n_tokens;
        const int32_t begin = end - engine->items[i].n_outputs;
        for (int32_t index = begin; index < end; index++) {
            const bool is_draft = index >= end - choice->draft.count;
            if (is_draft && !rp_drafts_accept(engine, choice, index)) break;
            const float *logits = logits_of(engine->model, &window, output + index - begin);
            if (rp_model_fault(engine->model)) return;
            rp_choice_take_logits(engine, choice, index, logits);
        }
        rp_choice_settle(engine, choice);
    }
}

static bool step(rp_engine *engine) {
    const double start = rp_now();
    const int32_t n_items = rp_schedule_batch(engine);
    engine->step_seconds = 0;
    if (n_items == 0) return false;
    rp_model_forward(engine->model, engine->items, n_items);
    engine->counts.steps++;
    for (int32_t i = 0; i < n_items; i++) {
        rp_choice *choice = engine->batch[i];
        rp_seq_retract(&choice->seq, &engine->pages, choice->draft.count);
        rp_choice_advance(engine, choice, engine->items[i].n_tokens - choice->draft.count);
    }
    if (!rp_model_fault(engine->model)) hand_out_logits(engine, n_items);
    engine->step_seconds = rp_now() - start;
    return true;
}

/* After a fault of the device or the weights, no page can be trusted, so no job goes on. */
static void end_jobs(rp_engine *engine, bool stopping) {
    rp_model_check(engine->model);
    const char *fault = rp_model_fault(engine->model);
    for (rp_job *job = engine->jobs; job; job = job->next) {
        if (job->cancelled) {
            rp_job_abort(engine, job, RP_CANCELLED, "the request was cancelled");
        } else if (stopping) {
            rp_job_abort(engine, job, RP_CANCELLED, "the server is shutting down");
        } else if (fault) {
            rp_job_abort(engine, job, RP_IO, fault);
        }
    }
}

void *rp_engine_loop(void *argument) {
    rp_engine *engine = argument;
    fesetenv(FE_DFL_ENV);
    for (bool idle = true, stopping = false; !stopping;) {
        rp_command *commands = collect(engine, idle, &stopping);
        end_jobs(engine, stopping);
        for (rp_command *c = commands; c; c = c->next) c->run(engine, c->context);
        const bool more_to_admit = rp_admit(engine);
        publish(engine, commands, stopping);

        const uint64_t preemptions = engine->counts.preemptions;
        const bool encoded = rp_encoding_work(engine), worked = step(engine);
        idle = !encoded && !worked && !more_to_admit && engine->counts.preemptions == preemptions;
        if (!idle) publish(engine, NULL, false);
    }
    return NULL;
}
