/* Small facts about media that callers store with the engine, so that a flush drops them too. */
#include <string.h>

#include "engine/state.h"

/* An empty entry holds the place until the note is written. */
void rp_engine_expect_note(rp_engine *engine, const rp_tenant *tenant, const rp_digest *name) {
    pthread_mutex_lock(&engine->monitor.lock);
    if (!rp_store_get(engine->notes, tenant, name, NULL))
        rp_store_put(engine->notes, tenant, name, 0);
    pthread_mutex_unlock(&engine->monitor.lock);
}

bool rp_engine_recall(rp_engine *engine, const rp_tenant *tenant, const rp_digest *name,
                      rp_buffer *out) {
    size_t size = 0;
    pthread_mutex_lock(&engine->monitor.lock);
    const void *note = rp_store_get(engine->notes, tenant, name, &size);
    if (size) rp_buffer_append(out, note, size);
    pthread_mutex_unlock(&engine->monitor.lock);
    return size && !out->failed;
}

void rp_engine_note(rp_engine *engine, const rp_tenant *tenant, const rp_digest *name,
                    const void *bytes, size_t size) {
    pthread_mutex_lock(&engine->monitor.lock);
    const bool is_expected = rp_store_get(engine->notes, tenant, name, NULL) != NULL;
    void *note = is_expected ? rp_store_put(engine->notes, tenant, name, size) : NULL;
    if (note && size) memcpy(note, bytes, size);
    pthread_mutex_unlock(&engine->monitor.lock);
}

void rp_engine_count_transcript(rp_engine *engine) {
    pthread_mutex_lock(&engine->monitor.lock);
    engine->n_transcripts++;
    pthread_mutex_unlock(&engine->monitor.lock);
}
