#include "engine/loop.h"

#include <fenv.h>

#include "engine/admit.h"
#include "engine/lifecycle.h"
#include "engine/step.h"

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
            job->sequences[i].age = ++engine->last_age;
    }
}

/* Sleeps first if there is nothing to do. Returns the tasks that have come. */
static rp_engine_task *collect(rp_engine *engine, bool idle, bool *stopping) {
    pthread_mutex_lock(&engine->monitor.lock);
    while (idle && !engine->monitor.has_news)
        pthread_cond_wait(&engine->monitor.news_came, &engine->monitor.lock);
    engine->monitor.has_news = false;
    take_jobs(engine);
    for (rp_job *job = engine->jobs; job; job = job->next) {
        job->cancelled = job->abandoned;
        job->paused = job->events.count >= RP_FULL_QUEUE;
    }
    rp_engine_task *tasks = engine->tasks;
    engine->tasks = NULL;
    *stopping = engine->stopping;
    pthread_mutex_unlock(&engine->monitor.lock);
    return tasks;
}

static void count_ending(rp_engine_stats *counts, rp_status status) {
    counts->finished += status == RP_OK;
    counts->cancelled += status == RP_CANCELLED;
    counts->failed += status != RP_OK && status != RP_CANCELLED;
}

/* All at once, so that a client who has its reply finds it counted and its pages released. */
static void publish(rp_engine *engine, rp_engine_task *tasks, bool stopped) {
    rp_engine_stats *counts = &engine->counts;
    const uint64_t page_size = rp_runner_page_size(rp_model_runner(engine->model));
    counts->kv_bytes_used = page_size * (uint64_t)engine->pages.n_used;
    counts->kv_bytes_active = page_size * (uint64_t)engine->pages.n_active;
    const rp_state_table *states = &engine->pages.states;
    counts->state_bytes_used = page_size * (uint64_t)states->n_pages * (uint64_t)states->n_used;
    const rp_window_table *windows = &engine->pages.windows;
    counts->window_bytes_used =
        page_size * (uint64_t)windows->shape.n_pages * (uint64_t)windows->n_used;
    counts->media_bytes_used = rp_store_used(engine->encoding.outputs);
    counts->encoded_pieces = engine->encoding.n_encoded;
    counts->running = 0;

    pthread_mutex_lock(&engine->monitor.lock);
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
    for (rp_engine_task *task = tasks; task; task = task->next) task->done = true;
    engine->stopped = stopped;
    if (tasks || stopped) pthread_cond_broadcast(&engine->monitor.news_taken);
    pthread_mutex_unlock(&engine->monitor.lock);
}

/* After a fault of the device or the weights, no page can be trusted, so no job goes on. */
static void end_jobs(rp_engine *engine, bool stopping) {
    rp_model_check(engine->model);
    const char *fault = rp_model_fault(engine->model);
    for (rp_job *job = engine->jobs; job; job = job->next) {
        if (job->cancelled) {
            rp_lifecycle_abort(engine, job, RP_CANCELLED, "the request was cancelled");
        } else if (stopping) {
            rp_lifecycle_abort(engine, job, RP_CANCELLED, RP_SHUTTING_DOWN);
        } else if (fault) {
            rp_lifecycle_abort(engine, job, RP_IO, fault);
        } else if (job->media_status != RP_OK) {
            rp_lifecycle_abort(engine, job, job->media_status, "a media file cannot be read again");
        }
    }
}

void *rp_engine_loop(void *argument) {
    rp_engine *engine = argument;
    fesetenv(FE_DFL_ENV);
    for (bool idle = true, stopping = false; !stopping;) {
        rp_engine_task *tasks = collect(engine, idle, &stopping);
        end_jobs(engine, stopping);
        for (rp_engine_task *task = tasks; task; task = task->next)
            task->run(engine, task->context);
        const bool more_to_admit = rp_admit(engine);
        publish(engine, tasks, stopping);

        const uint64_t preemptions = engine->counts.preemptions;
        const bool encoded =
            rp_encoding_work(&engine->encoding, &engine->running, engine->step_seconds);
        const bool worked = rp_engine_step(engine);
        idle = !encoded && !worked && !more_to_admit && engine->counts.preemptions == preemptions;
        if (!idle) publish(engine, NULL, false);
    }
    return NULL;
}
