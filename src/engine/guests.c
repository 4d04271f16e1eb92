/* What the engine lends to work on media that is not a job: turns on its threads, and notes. */
#include <string.h>

#include "base/clock.h"
#include "engine/state.h"

/* With less, handing the turn over would cost a noticeable part of it. */
static const double LEAST_TURN_SECONDS = 0.005;

typedef struct {
    bool (*work)(void *context);
    void *context;
} turn;

static void run_turn(rp_engine *engine, void *context) {
    const turn *t = context;
    const double seconds = engine->step_seconds;
    const double until = rp_now() + (seconds > LEAST_TURN_SECONDS ? seconds : LEAST_TURN_SECONDS);
    while (t->work(t->context) && rp_now() < until) continue;
}

rp_status rp_engine_take_turn(rp_engine *engine, bool (*work)(void *context), void *context,
                              rp_error *err) {
    return rp_engine_call(engine, run_turn, &(turn){work, context}, err);
}

/* An empty entry stands for the note until then. */
void rp_engine_expect_note(rp_engine *engine, const rp_tenant *tenant, const rp_digest *name) {
    pthread_mutex_lock(&engine->lock);
    if (!rp_store_get(engine->notes, tenant, name, NULL))
        rp_store_put(engine->notes, tenant, name, 0);
    pthread_mutex_unlock(&engine->lock);
}

bool rp_engine_recall(rp_engine *engine, const rp_tenant *tenant, const rp_digest *name,
                      rp_buffer *out) {
    size_t size = 0;
    pthread_mutex_lock(&engine->lock);
    const void *note = rp_store_get(engine->notes, tenant, name, &size);
    if (size) rp_buffer_append(out, note, size);
    pthread_mutex_unlock(&engine->lock);
    return size && !out->failed;
}

void rp_engine_note(rp_engine *engine, const rp_tenant *tenant, const rp_digest *name,
                    const void *bytes, size_t size) {
    pthread_mutex_lock(&engine->lock);
    const bool is_expected = rp_store_get(engine->notes, tenant, name, NULL) != NULL;
    void *note = is_expected ? rp_store_put(engine->notes, tenant, name, size) : NULL;
    if (note && size) memcpy(note, bytes, size);
    pthread_mutex_unlock(&engine->lock);
}

void rp_engine_count_transcript(rp_engine *engine) {
    pthread_mutex_lock(&engine->lock);
    engine->n_transcripts++;
    pthread_mutex_unlock(&engine->lock);
}
