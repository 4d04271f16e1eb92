/* What a client may do to its own part of the cache: look at it, and flush it. */
#include "base/alloc.h"
#include "engine/state.h"

typedef struct {
    const rp_digest *key;
    int64_t n_tokens;
} flushing;

static void flush(rp_engine *engine, void *context) {
    flushing *f = context;
    rp_tiering_settle(engine, f->key);
    f->n_tokens = rp_cache_flush(engine->cache, f->key);
    rp_store_drop(engine->encoding.outputs, f->key, NULL);
    pthread_mutex_lock(&engine->lock);
    rp_store_drop(engine->notes, f->key, NULL);
    pthread_mutex_unlock(&engine->lock);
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
    RP_TRY(rp_engine_call(engine, flush, &f, err));
    *n_tokens = f.n_tokens;
    const rp_status status = engine->tiers ? rp_tiers_end_flush(engine->tiers, key, err) : RP_OK;
    return rp_error_context(err, status, "memory is flushed, but not every tier, so flush again");
}

typedef struct {
    const rp_digest *key;
    rp_cache_run *runs;
    size_t count;
    int32_t n_donors;
    rp_status status;
    rp_error *err;
} listing;

static void list(rp_engine *engine, void *context) {
    listing *l = context;
    l->n_donors = rp_cache_count_donors(engine->cache, l->key);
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
    RP_TRY(rp_engine_call(engine, list, &l, err));
    RP_TRY(l.status);
    uint64_t n_tokens = 0, n_pages = 0;
    for (size_t i = 0; i < l.count; i++) {
        n_tokens += (uint64_t)l.runs[i].n_tokens;
        n_pages += (uint64_t)l.runs[i].n_pages;
    }
    rp_write_uint(writer, "tokens", n_tokens);
    rp_write_uint(writer, "pages", n_pages);
    rp_write_uint(writer, "bytes", n_pages * rp_runner_page_size(rp_model_runner(engine->model)));
    rp_write_int(writer, "donors", l.n_donors);
    rp_write_array(writer, "nodes");
    for (size_t i = 0; i < l.count; i++) write_run(writer, &l.runs[i]);
    rp_write_array_end(writer);
    rp_free(l.runs);
    return RP_OK;
}
