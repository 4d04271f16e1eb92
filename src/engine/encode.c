/* Runs the encoder between steps, a piece at a time, for the choices that stand still before one.
 *
 * As with prefills, the one nearest to its answer goes first, and the oldest gets a quarter. */
#include <fenv.h>
#include <string.h>

#include "base/alloc.h"
#include "base/bounds.h"
#include "base/clock.h"
#include "engine/state.h"
#include "model/encoder.h"

static void *run_loader(void *argument) {
    rp_engine *engine = argument;
    rp_encoding *e = &engine->encoding;
    fesetenv(FE_DFL_ENV);
    pthread_mutex_lock(&engine->lock);
    while (e->state != RP_LOADER_ENDING) {
        if (e->state != RP_LOADER_ASKED) {
            pthread_cond_wait(&e->asked, &engine->lock);
            continue;
        }
        pthread_mutex_unlock(&engine->lock);
        e->loading.status =
            rp_media_load(&engine->info.encoder, e->loading.media, &e->loading.pieces, NULL);
        pthread_mutex_lock(&engine->lock);
        if (e->state == RP_LOADER_ASKED) e->state = RP_LOADER_DONE;
        rp_engine_wake(engine);
    }
    pthread_mutex_unlock(&engine->lock);
    return NULL;
}

static void tell_loader(rp_engine *engine, rp_loader_state state) {
    pthread_mutex_lock(&engine->lock);
    engine->encoding.state = state;
    pthread_cond_signal(&engine->encoding.asked);
    pthread_mutex_unlock(&engine->lock);
}

rp_status rp_encoding_start(rp_engine *engine, uint64_t output_bytes, rp_error *err) {
    rp_encoding *e = &engine->encoding;
    const size_t n_rows =
        (size_t)rp_runner_get_options(rp_model_runner(engine->model))->max_batch_tokens;
    RP_TRY(rp_store_create(output_bytes, &e->outputs, err));
    e->rows =
        rp_alloc(n_rows * (size_t)rp_model_config(engine->model)->spec.hidden_size, sizeof(float));
    if (!e->rows) return rp_no_memory(err);
    pthread_cond_init(&e->asked, NULL);
    const int code = pthread_create(&e->loader, NULL, run_loader, engine);
    e->has_loader = code == 0;
    if (e->has_loader) return RP_OK;
    pthread_cond_destroy(&e->asked);
    return rp_fail(err, RP_NO_MEMORY, "cannot start a thread: %s", strerror(code));
}

static void free_input(rp_input *input) {
    rp_media_free(&input->media);
    rp_free(input->pieces.data);
    *input = (rp_input){0};
}

void rp_encoding_stop(rp_engine *engine) {
    rp_encoding *e = &engine->encoding;
    if (e->has_loader) {
        tell_loader(engine, RP_LOADER_ENDING);
        pthread_join(e->loader, NULL);
        pthread_cond_destroy(&e->asked);
    }
    free_input(&e->loading);
    rp_free(e->rows);
    rp_store_free(&e->outputs);
}

void rp_encoding_forget(rp_engine *engine, const rp_job *job) {
    rp_encoding *e = &engine->encoding;
    if (job->media.n_pieces == 0) return;
    if (e->job == job) e->job = NULL;
    if (e->loading.job == job) e->loading.job = NULL;
    for (int i = 0; i < RP_INPUTS; i++) {
        if (e->inputs[i].job == job) free_input(&e->inputs[i]);
    }
    const rp_tenant *own = &job->media.own_tenant;
    if (!job->feeds_cache) rp_store_drop(e->outputs, &own->key, &own->salt);
}

/* Puts what the loader has made in a free place, or else in each by turns. */
static void take_loaded(rp_engine *engine) {
    rp_encoding *e = &engine->encoding;
    if (!e->loading.media) return;
    pthread_mutex_lock(&engine->lock);
    const bool is_done = e->state == RP_LOADER_DONE;
    if (is_done) e->state = RP_LOADER_IDLE;
    pthread_mutex_unlock(&engine->lock);
    if (!is_done) return;
    if (e->loading.job) {
        rp_input *place = &e->inputs[e->n_inputs++ % RP_INPUTS];
        for (int i = 0; i < RP_INPUTS; i++) {
            if (!e->inputs[i].job) place = &e->inputs[i];
        }
        const rp_input displaced = *place;
        *place = e->loading;
        e->loading = displaced;
    }
    free_input(&e->loading);
}

/* NULL until it has been loaded. */
static rp_input *find_input(rp_engine *engine, const rp_job *job, rp_media *media) {
    rp_encoding *e = &engine->encoding;
    for (int i = 0; i < RP_INPUTS; i++) {
        if (e->inputs[i].job == job && e->inputs[i].media == media) return &e->inputs[i];
    }
    if (e->loading.media) return NULL;
    e->loading = (rp_input){.job = job, .media = rp_media_hold(media)};
    tell_loader(engine, RP_LOADER_ASKED);
    return NULL;
}

static rp_job *choose(rp_engine *engine, const rp_named_piece **out) {
    const bool takes_oldest = engine->counts.encoded_pieces % 4 == 3;
    rp_job *best = NULL;
    int32_t best_rank = INT32_MAX;
    for (int32_t i = 0; i < engine->n_running && !(best && takes_oldest); i++) {
        const rp_choice *choice = engine->running[i];
        const int32_t at = rp_seq_end(&choice->seq);
        const int32_t rank = rp_smaller(choice->job->request.n_prompt - at, choice->lent_rank);
        const rp_named_piece *piece = rp_media_missing(engine, choice->job, at, 1);
        if (!piece || rp_choice_stands_still(choice) || rank >= best_rank) continue;
        best = choice->job;
        best_rank = rank;
        *out = piece;
    }
    return best;
}

static bool begin_piece(rp_engine *engine) {
    rp_encoding *e = &engine->encoding;
    rp_job *job = choose(engine, &e->piece);
    rp_input *input = job ? find_input(engine, job, e->piece->span.media) : NULL;
    if (!input) return false;
    if (input->status != RP_OK) {
        rp_job_abort(engine, job, input->status,
                     input->status == RP_NO_MEMORY ? NULL : "a media file cannot be read again");
        return true;
    }
    const int32_t index = e->piece->span.piece;
    const bool is_sound = input->media->facts.kind == RP_MEDIA_SOUND;
    rp_encoder_begin(rp_model_encoder(engine->model),
                     input->pieces.data + (size_t)index * input->pieces.piece_size,
                     is_sound ? rp_media_piece_frames(input->media, index) : 0);
    if (index + 1 == rp_media_count_pieces(&engine->info.encoder, input->media)) free_input(input);
    e->job = job;
    return true;
}

static void keep_piece(rp_engine *engine) {
    rp_encoding *e = &engine->encoding;
    const rp_rows rows = rp_encoder_output(rp_model_encoder(engine->model));
    const size_t size = (size_t)rp_model_config(engine->model)->spec.hidden_size * sizeof(float);
    const int32_t count = e->piece->span.count;
    uint8_t *out = rp_store_put(e->outputs, rp_media_tenant(e->job), &e->piece->name, count * size);
    for (int32_t r = 0; out && r < count; r++) memcpy(out + r * size, rp_row(&rows, r), size);
    engine->counts.encoded_pieces++;
    if (!out) rp_job_abort(engine, e->job, RP_NO_MEMORY, NULL);
    e->job = NULL;
}

/* A step follows each finished piece, so the oldest prefill uses its piece before any other could
 * push that out of the store. */
bool rp_encoding_work(rp_engine *engine) {
    rp_encoding *e = &engine->encoding;
    if (!e->outputs) return false;
    const double until = rp_now() + engine->step_seconds;
    take_loaded(engine);
    if (!e->job) return begin_piece(engine);
    while (!rp_encoder_advance(rp_model_encoder(engine->model))) {
        if (rp_now() >= until) return true;
    }
    keep_piece(engine);
    return true;
}
