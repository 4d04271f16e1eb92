/* How other threads reach the engine's: with requests, with commands, and for its statistics. */
#include <string.h>

#include "engine/state.h"

void rp_engine_wake(rp_engine *engine) {
    engine->has_news = true;
    pthread_cond_signal(&engine->news_came);
}

static rp_status shutting_down(rp_error *err) {
    return rp_fail(err, RP_CANCELLED, "the server is shutting down");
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
    const uint64_t number = rp_key_number(key);
    return count_waiting(engine->inbox, number) + count_waiting(engine->jobs, number) + count <=
           RP_KEY_WAITING;
}

/* Under the lock. */
static rp_status check_room(rp_engine *engine, const rp_digest *key, size_t count, rp_error *err) {
    if (engine->stopping) return shutting_down(err);
    if (has_room(engine, key, count)) return RP_OK;
    engine->n_refused += count;
    return rp_fail(err, RP_BUSY,
                   "the queue is full: at most %d requests may wait; try again shortly",
                   RP_MAX_WAITING);
}

rp_status rp_engine_check_room(rp_engine *engine, const rp_digest *key, rp_error *err) {
    pthread_mutex_lock(&engine->lock);
    const rp_status status = check_room(engine, key, 1, err);
    pthread_mutex_unlock(&engine->lock);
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
    rp_engine_wake(engine);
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
        status = rp_job_create(engine, &requests[i], &jobs[i], err);
    }
    if (status == RP_OK) {
        pthread_mutex_lock(&engine->lock);
        status = enqueue(engine, count ? &requests[0].tenant.key : NULL, jobs, count, err);
        pthread_mutex_unlock(&engine->lock);
    }
    for (size_t i = 0; status != RP_OK && i < count && jobs[i]; i++) {
        rp_job_destroy(jobs[i]);
        jobs[i] = NULL;
    }
    return status;
}

rp_engine_stats rp_engine_read_stats(rp_engine *engine) {
    pthread_mutex_lock(&engine->lock);
    rp_engine_stats stats = engine->published;
    stats.waiting = engine->n_waiting;
    stats.refused = engine->n_refused;
    stats.transcripts = engine->n_transcripts;
    stats.media_bytes_used += rp_store_used(engine->notes);
    pthread_mutex_unlock(&engine->lock);
    return stats;
}

rp_status rp_engine_call(rp_engine *engine, void (*run)(rp_engine *, void *), void *context,
                         rp_error *err) {
    pthread_mutex_lock(&engine->lock);
    rp_command command = {engine->commands, run, context, false};
    if (!engine->stopping) {
        engine->commands = &command;
        rp_engine_wake(engine);
        while (!command.done) pthread_cond_wait(&engine->news_taken, &engine->lock);
    }
    pthread_mutex_unlock(&engine->lock);
    return command.done ? RP_OK : shutting_down(err);
}
