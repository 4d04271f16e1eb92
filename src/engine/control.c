/* What other threads ask of the engine besides requests: its statistics, a look at the cache, a
 * flush, and time on its threads. */
#include "base/alloc.h"
#include "base/clock.h"
#include "engine/lifecycle.h"

rp_engine_stats rp_engine_read_stats(rp_engine *engine) {
    pthread_mutex_lock(&engine->monitor.lock);
    rp_engine_stats stats = engine->published;
    stats.waiting = engine->n_waiting;
    stats.refused = engine->n_refused;
    stats.transcripts = engine->n_transcripts;
    stats.media_bytes_used += rp_store_used(engine->notes);
    pthread_mutex_unlock(&engine->monitor.lock);
    return stats;
}

/* Has the engine thread call `run`, and waits for that. Fails only after a shutdown. */
static rp_status run_task(rp_engine *engine, void (*run)(rp_engine *, void *), void *context,
                          rp_error *err) {
    pthread_mutex_lock(&engine->monitor.lock);
    rp_engine_task task = {engine->tasks, run, context, false};
    if (!engine->stopping) {
        engine->tasks = &task;
        rp_monitor_wake(&engine->monitor);
        while (!task.done) pthread_cond_wait(&engine->monitor.news_taken, &engine->monitor.lock);
    }
    pthread_mutex_unlock(&engine->monitor.lock);
    return task.done ? RP_OK : rp_fail(err, RP_CANCELLED, RP_SHUTTING_DOWN);
}

/* In a shorter time slice, waking the threads would take a noticeable part. */
static const double LEAST_SLICE = 0.005;

typedef struct {
    bool (*work)(void *context);
    void *context;
} time_slice;

static void run_slice(rp_engine *engine, void *context) {
    const time_slice *slice = context;
    const double seconds = engine->step_seconds;
    const double until = rp_now() + (seconds > LEAST_SLICE ? seconds : LEAST_SLICE);
    while (slice->work(slice->context) && rp_now() < until) continue;
}

rp_status rp_engine_run_slice(rp_engine *engine, bool (*work)(void *context), void *context,
                              rp_error *err) {
    return run_task(engine, run_slice, &(time_slice){work, context}, err);
}

typedef struct {
    const rp_digest *key;
    int64_t n_tokens;
} flushing;

static void flush(rp_engine *engine, void *context) {
    flushing *f = context;
    rp_lifecycle_end_fetches(engine, f->key);
    f->n_tokens = rp_cache_flush(engine->cache, f->key);
    rp_store_drop(engine->encoding.outputs, f->key, NULL);
    pthread_mutex_lock(&engine->monitor.lock);
    rp_store_drop(engine->notes, f->key, NULL);
    pthread_mutex_unlock(&engine->monitor.lock);
    for (rp_job *job = engine->jobs; job; job = job->next) {
        if (job->current.progress.started && rp_digest_equal(&job->request.tenant.key, f->key)) {
            job->feeds_cache = false;
        }
    }
}

rp_status rp_engine_flush(rp_engine *engine, const rp_digest *key, int64_t *n_tokens,
                          rp_error *err) {
    flushing f = {key, 0};
    if (engine->tiers) RP_TRY(rp_tiers_begin_flush(engine->tiers, key, err));
    RP_TRY(run_task(engine, flush, &f, err));
    *n_tokens = f.n_tokens;
    const rp_status status = engine->tiers ? rp_tiers_end_flush(engine->tiers, key, err) : RP_OK;
    return rp_error_context(err, status, "memory is flushed, but not every tier, so flush again");
}

typedef struct {
    const rp_digest *key;
    rp_cache_run *runs;
    size_t count;
    int32_t n_donors, n_checkpoints;
    rp_status status;
    rp_error *err;
} listing;

static void list(rp_engine *engine, void *context) {
    listing *l = context;
    l->n_donors = rp_cache_count_donors(engine->cache, l->key);
    l->n_checkpoints = rp_cache_count_checkpoints(engine->cache, l->key);
    l->status = rp_cache_list(engine->cache, l->key, &l->runs, &l->count, l->err);
}

static void write_run(rp_writer *writer, const rp_cache_run *run) {
    rp_write_object(writer, NULL);
    rp_write_int(writer, "id", run->id);
    if (run->parent < 0) {
        rp_write_null(writer, "parent");
    } else {
        rp_write_int(writer, "parent", run->parent);
    }
    rp_write_int(writer, "start", run->start);
    rp_write_int(writer, "tokens", run->n_tokens);
    rp_write_bool(writer, "active", run->active);
    rp_write_object_end(writer);
}

rp_status rp_engine_write_cache(rp_engine *engine, const rp_digest *key, rp_writer *writer,
                                rp_error *err) {
    listing l = {.key = key, .err = err};
    RP_TRY(run_task(engine, list, &l, err));
    RP_TRY(l.status);
    uint64_t n_tokens = 0, n_pages = 0, n_windows = 0;
    for (size_t i = 0; i < l.count; i++) {
        n_tokens += (uint64_t)l.runs[i].n_tokens;
        n_pages += (uint64_t)l.runs[i].n_pages;
        n_windows += (uint64_t)l.runs[i].n_windows;
    }
    const rp_runner *runner = rp_model_runner(engine->model);
    const uint64_t page_size = rp_runner_page_size(runner);
    rp_write_uint(writer, "tokens", n_tokens);
    rp_write_uint(writer, "pages", n_pages);
    const uint64_t window_size = (uint64_t)rp_runner_windows(runner).n_pages * page_size;
    rp_write_uint(writer, "bytes", n_pages * page_size + n_windows * window_size);
    if (window_size > 0) rp_write_uint(writer, "window_bytes", n_windows * window_size);
    if (engine->info.has_checkpoints) rp_write_int(writer, "checkpoints", l.n_checkpoints);
    if (engine->info.is_recurrent) {
        const uint64_t state_size = (uint64_t)rp_runner_state_pages(runner) * page_size;
        rp_write_uint(writer, "checkpoint_bytes", (uint64_t)l.n_checkpoints * state_size);
    }
    rp_write_int(writer, "donors", l.n_donors);
    rp_write_array(writer, "nodes");
    for (size_t i = 0; i < l.count; i++) write_run(writer, &l.runs[i]);
    rp_write_array_end(writer);
    rp_free(l.runs);
    return RP_OK;
}
