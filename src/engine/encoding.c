#include "engine/encoding.h"

#include <fenv.h>
#include <string.h>

#include "base/alloc.h"
#include "base/bounds.h"
#include "base/clock.h"
#include "model/encoder.h"

/* Under whom the job's outputs are stored. */
static const rp_tenant *tenant_of(const rp_job *job) {
    return job->feeds_cache ? &job->request.tenant : &job->media.own_tenant;
}

static const float *find_output(rp_encoding *e, const rp_job *job, const rp_named_piece *piece) {
    return rp_store_get(e->outputs, tenant_of(job), &piece->name, NULL);
}

void rp_encoding_touch(rp_encoding *e, const rp_job *job) {
    for (int32_t i = 0; i < job->media.n_pieces; i++) find_output(e, job, &job->media.pieces[i]);
}

const rp_named_piece *rp_encoding_missing(rp_encoding *e, const rp_job *job, int32_t begin,
                                          int32_t count) {
    const rp_job_media *media = &job->media;
    for (int32_t i = rp_media_first_piece(media, begin); i < media->n_pieces; i++) {
        const rp_named_piece *piece = &media->pieces[i];
        if (count == 0 || piece->span.begin >= begin + count) break;
        if (!find_output(e, job, piece)) return piece;
    }
    return NULL;
}

void rp_encoding_embed(rp_encoding *e, rp_sequence *const *batch, rp_batch_item *items, int32_t n) {
    if (!e->outputs) return;
    const size_t width = (size_t)rp_model_config(e->model)->spec.hidden_size;
    float *out = e->rows;
    for (int32_t i = 0; i < n; i++) {
        const rp_job *job = batch[i]->job;
        const int32_t begin = batch[i]->step_begin, end = begin + items[i].n_tokens;
        items[i].embedded = out;
        for (int32_t p = rp_media_first_piece(&job->media, begin); p < job->media.n_pieces; p++) {
            const rp_named_piece *piece = &job->media.pieces[p];
            const int32_t from = rp_larger(begin, piece->span.begin);
            if (from >= end) break;
            const size_t count = (size_t)(rp_smaller(end, job->media.ranges[p].end) - from) * width;
            memcpy(out, find_output(e, job, piece) + (from - piece->span.begin) * width,
                   count * sizeof *out);
            out += count;
        }
    }
}

static void *run_loader(void *argument) {
    rp_encoding *e = argument;
    fesetenv(FE_DFL_ENV);
    pthread_mutex_lock(&e->monitor->lock);
    while (e->state != RP_LOADER_ENDING) {
        if (e->state != RP_LOADER_ASKED) {
            pthread_cond_wait(&e->asked, &e->monitor->lock);
            continue;
        }
        pthread_mutex_unlock(&e->monitor->lock);
        e->loading.status =
            rp_media_load(rp_model_encoders(e->model), e->loading.media, &e->loading.pieces, NULL);
        pthread_mutex_lock(&e->monitor->lock);
        if (e->state == RP_LOADER_ASKED) e->state = RP_LOADER_DONE;
        rp_monitor_wake(e->monitor);
    }
    pthread_mutex_unlock(&e->monitor->lock);
    return NULL;
}

static void tell_loader(rp_encoding *e, rp_loader_state state) {
    pthread_mutex_lock(&e->monitor->lock);
    e->state = state;
    pthread_cond_signal(&e->asked);
    pthread_mutex_unlock(&e->monitor->lock);
}

rp_status rp_encoding_start(rp_encoding *e, rp_model *model, rp_monitor *monitor,
                            uint64_t output_bytes, rp_error *err) {
    *e = (rp_encoding){.model = model, .monitor = monitor, .output_bytes = output_bytes};
    const size_t n_rows = (size_t)rp_runner_max_rows(rp_model_runner(e->model));
    RP_TRY(rp_store_create(output_bytes, &e->outputs, err));
    e->rows = rp_alloc(n_rows * (size_t)rp_model_config(e->model)->spec.hidden_size, sizeof(float));
    if (!e->rows) return rp_no_memory(err);
    pthread_cond_init(&e->asked, NULL);
    const int code = pthread_create(&e->loader, NULL, run_loader, e);
    e->has_loader = code == 0;
    if (e->has_loader) return RP_OK;
    pthread_cond_destroy(&e->asked);
    return rp_fail(err, RP_NO_MEMORY, "cannot start a thread: %s", strerror(code));
}

static void free_input(rp_encoder_input *input) {
    rp_media_free(&input->media);
    rp_free(input->pieces.data);
    *input = (rp_encoder_input){0};
}

void rp_encoding_stop(rp_encoding *e) {
    if (e->has_loader) {
        tell_loader(e, RP_LOADER_ENDING);
        pthread_join(e->loader, NULL);
        pthread_cond_destroy(&e->asked);
    }
    free_input(&e->loading);
    rp_free(e->rows);
    rp_store_free(&e->outputs);
}

void rp_encoding_forget(rp_encoding *e, const rp_job *job) {
    if (job->media.n_pieces == 0) return;
    if (e->job == job) e->job = NULL;
    if (e->loading.job == job) e->loading.job = NULL;
    for (int i = 0; i < RP_INPUTS; i++) {
        if (e->inputs[i].job == job) free_input(&e->inputs[i]);
    }
    const rp_tenant *own = &job->media.own_tenant;
    if (!job->feeds_cache) rp_store_drop(e->outputs, &own->key, &own->salt);
}

/* Puts what the loader has made in a free place, or else in each by turns, but for the one
 * that the encoder is reading. */
static void take_loaded(rp_encoding *e) {
    if (!e->loading.media) return;
    pthread_mutex_lock(&e->monitor->lock);
    const bool is_done = e->state == RP_LOADER_DONE;
    if (is_done) e->state = RP_LOADER_IDLE;
    pthread_mutex_unlock(&e->monitor->lock);
    if (!is_done) return;
    if (e->loading.job) {
        rp_encoder_input *place = &e->inputs[e->n_inputs++ % RP_INPUTS];
        if (e->job && place == e->input) place = &e->inputs[e->n_inputs++ % RP_INPUTS];
        for (int i = 0; i < RP_INPUTS; i++) {
            if (!e->inputs[i].job) place = &e->inputs[i];
        }
        const rp_encoder_input displaced = *place;
        *place = e->loading;
        e->loading = displaced;
    }
    free_input(&e->loading);
}

/* NULL until it has been loaded. */
static rp_encoder_input *find_input(rp_encoding *e, const rp_job *job, rp_media *media) {
    for (int i = 0; i < RP_INPUTS; i++) {
        if (e->inputs[i].job == job && e->inputs[i].media == media) return &e->inputs[i];
    }
    if (e->loading.media) return NULL;
    e->loading = (rp_encoder_input){.job = job, .media = rp_media_hold(media)};
    tell_loader(e, RP_LOADER_ASKED);
    return NULL;
}

static rp_job *choose(rp_encoding *e, const rp_running *running, const rp_named_piece **out) {
    const bool takes_oldest = e->n_encoded % 4 == 3;
    rp_job *best = NULL;
    int32_t best_rank = INT32_MAX;
    for (int32_t i = 0; i < running->count && !(best && takes_oldest); i++) {
        const rp_sequence *sequence = running->items[i];
        const int32_t at = rp_seq_end(&sequence->kv);
        const int32_t rank =
            rp_smaller(sequence->job->request.n_prompt - at, sequence->waiter_rank);
        const rp_named_piece *piece = rp_encoding_missing(e, sequence->job, at, 1);
        if (!piece || rp_sequence_is_stalled(sequence) || rank >= best_rank) continue;
        best = sequence->job;
        best_rank = rank;
        *out = piece;
    }
    return best;
}

static uint64_t stored_size(const rp_encoding *e, const rp_named_piece *piece) {
    const uint64_t row = (uint64_t)rp_model_config(e->model)->spec.hidden_size * sizeof(float);
    return (uint64_t)piece->span.count * row + RP_STORE_OVERHEAD;
}

/* A long piece takes many steps to use. Another must not push it out of the store meanwhile. */
static bool has_room(rp_encoding *e, const rp_running *running, const rp_named_piece *wanted) {
    uint64_t in_use = 0;
    for (int32_t i = 0; i < running->count; i++) {
        const rp_sequence *sequence = running->items[i];
        const rp_job_media *media = &sequence->job->media;
        const int32_t at = rp_seq_end(&sequence->kv), next = rp_media_first_piece(media, at);
        if (next == media->n_pieces || rp_sequence_is_stalled(sequence)) continue;
        const rp_named_piece *piece = &media->pieces[next];
        if (piece->span.begin <= at && find_output(e, sequence->job, piece))
            in_use += stored_size(e, piece);
    }
    return in_use == 0 || in_use + stored_size(e, wanted) <= e->output_bytes;
}

static rp_encoder *busy_encoder(const rp_encoding *e) {
    return rp_model_encoder(e->model, e->piece->span.media->facts.kind);
}

static bool begin_piece(rp_encoding *e, const rp_running *running) {
    rp_job *job = choose(e, running, &e->piece);
    rp_encoder_input *input = job ? find_input(e, job, e->piece->span.media) : NULL;
    if (!input || !has_room(e, running, e->piece)) return false;
    job->media_status = input->status;
    if (input->status != RP_OK) return true;
    const int32_t index = e->piece->span.piece;
    rp_encoder_begin(busy_encoder(e), input->pieces.data + (size_t)index * input->pieces.piece_size,
                     rp_media_measure(rp_model_encoders(e->model), input->media, index));
    e->input = input;
    e->job = job;
    return true;
}

static void store_piece(rp_encoding *e) {
    const rp_rows rows = rp_encoder_output(busy_encoder(e));
    const size_t size = (size_t)rp_model_config(e->model)->spec.hidden_size * sizeof(float);
    const int32_t count = e->piece->span.count;
    uint8_t *out = rp_store_put(e->outputs, tenant_of(e->job), &e->piece->name, count * size);
    for (int32_t r = 0; out && r < count; r++) memcpy(out + r * size, rp_row(&rows, r), size);
    e->n_encoded++;
    if (!out) e->job->media_status = RP_NO_MEMORY;
    if (e->piece->span.piece + 1 ==
        rp_media_count_pieces(rp_model_encoders(e->model), e->input->media))
        free_input(e->input);
    e->job = NULL;
}

/* A step follows each finished piece, so the oldest prefill uses its piece before any other could
 * push that out of the store. */
bool rp_encoding_work(rp_encoding *e, const rp_running *running, double seconds) {
    if (!e->outputs) return false;
    const double until = rp_now() + seconds;
    take_loaded(e);
    if (!e->job) return begin_piece(e, running);
    while (!rp_encoder_advance(busy_encoder(e))) {
        if (rp_now() >= until) return true;
    }
    store_piece(e);
    return true;
}
