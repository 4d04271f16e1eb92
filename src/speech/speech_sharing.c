#include <string.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/wait.h"
#include "speech/speech_state.h"

static const double ASKING_SECONDS = 0.05; /* how often a caller that waits is asked */

static rp_status name_transcript(const rp_transcription *t, rp_digest *out, rp_error *err) {
    static const char kind[] = "transcript";
    const rp_speech_task *task = &t->task;
    rp_hash hash;
    rp_hash_begin(&hash);
    rp_hash_field(&hash, kind, sizeof kind);
    rp_hash_field(&hash, &t->recording->facts.content, sizeof(rp_digest));
    rp_hash_number(&hash, task->language ? 1 + (uint64_t)task->language->token : 0);
    rp_hash_number(&hash, task->translates);
    rp_hash_number(&hash, task->has_times);
    rp_hash_field(&hash, &task->temperature, sizeof task->temperature);
    for (size_t i = 0; i < task->prompt.count; i++) {
        rp_hash_number(&hash, (uint64_t)task->prompt.ids[i]);
    }
    return rp_hash_end(&hash, out, err);
}

/* The functions down to can_advance need the lock. */

static rp_speech_job *find_job(const rp_speech *speech, const rp_speech_job *wanted) {
    for (rp_speech_job *job = speech->jobs; job && wanted->is_shared; job = job->next) {
        if (job->is_shared && !job->place.is_done && rp_digest_equal(&job->name, &wanted->name) &&
            rp_digest_equal(&job->tenant.key, &wanted->tenant.key) &&
            rp_digest_equal(&job->tenant.salt, &wanted->tenant.salt)) {
            return job;
        }
    }
    return NULL;
}

/* A key's first always gets in, so that no key can shut another out. */
static rp_status check_room(const rp_speech *speech, const rp_digest *key, int32_t n_new_samples,
                            rp_error *err) {
    int64_t n_samples = n_new_samples, n_callers = 1;
    bool is_first = true;
    for (const rp_speech_job *job = speech->jobs; job; job = job->next) {
        n_samples += job->n_samples;
        n_callers += job->n_callers;
        is_first &= !rp_digest_equal(&job->tenant.key, key);
    }
    if (is_first || (n_callers <= RP_MAX_TRANSCRIPTIONS &&
                     n_samples <= (int64_t)RP_MAX_TRANSCRIBED_HOURS * 3600 * RP_SAMPLE_RATE)) {
        return RP_OK;
    }
    return rp_fail(err, RP_BUSY,
                   "at most %d recordings, of %d hours in all, are transcribed at once; try again",
                   RP_MAX_TRANSCRIPTIONS, RP_MAX_TRANSCRIBED_HOURS);
}

/* A job is noted before it counts as done, so a caller finds either the one or the other. */
static rp_status recall_or_join(rp_transcription *t, const rp_speech_job *wanted, rp_error *err) {
    rp_speech *speech = t->speech;
    rp_buffer note = {0};
    if (wanted->is_shared &&
        rp_engine_recall(t->asker.engine, &wanted->tenant, &wanted->name, &note)) {
        const rp_status status = rp_transcript_load(&t->state.transcript, &note, err);
        rp_buffer_free(&note);
        t->state.is_done = true;
        return status;
    }
    rp_buffer_free(&note);
    rp_speech_job *job = find_job(speech, wanted);
    RP_TRY(check_room(speech, &wanted->tenant.key, job ? 0 : wanted->n_samples, err));
    if (!job) {
        job = rp_alloc(1, sizeof *job);
        if (!job) return rp_no_memory(err);
        *job = *wanted;
        job->next = speech->jobs;
        speech->jobs = job;
    }
    if (job->is_shared) rp_engine_expect_note(t->asker.engine, &job->tenant, &job->name);
    job->n_callers++;
    t->job = job;
    return RP_OK;
}

static rp_status wait_until(rp_transcription *t, bool (*is_ready)(const rp_transcription *t),
                            rp_error *err) {
    rp_speech *speech = t->speech;
    for (;;) {
        pthread_mutex_unlock(&speech->lock);
        const rp_status status = rp_check_wanted(&t->asker, err);
        pthread_mutex_lock(&speech->lock);
        if (status != RP_OK || is_ready(t)) return status;
        rp_cond_wait_until(&speech->changed, &speech->lock, rp_now() + ASKING_SECONDS);
    }
}

static bool has_listener(const rp_transcription *t) {
    for (const rp_speech_job *job = t->speech->jobs; job; job = job->next) {
        if (job->ticket && job->ticket < t->job->ticket) return false;
    }
    return true;
}

static bool is_behind(const rp_transcription *t) {
    return t->place.n_windows < t->job->place.n_windows;
}

static bool can_advance(const rp_transcription *t) {
    return is_behind(t) || !t->job->is_taken;
}

static rp_status begin(rp_transcription *t, const rp_speech_options *options, rp_error *err) {
    rp_speech *speech = t->speech;
    const rp_tenant *tenant = t->asker.tenant;
    rp_speech_job wanted = {.is_shared = tenant != NULL,
                            .n_samples = t->recording->facts.n_samples};
    if (t->asker.key) wanted.tenant.key = *t->asker.key;
    if (tenant) wanted.tenant = *tenant;
    RP_TRY(rp_speech_task_read(speech, options, wanted.n_samples, &t->task, err));
    memcpy(t->state.transcript.language,
           t->task.language ? t->task.language->code : speech->tokens.usual, RP_LANGUAGE_SIZE);
    RP_TRY(name_transcript(t, &wanted.name, err));
    pthread_mutex_lock(&speech->lock);
    const rp_status status = recall_or_join(t, &wanted, err);
    pthread_mutex_unlock(&speech->lock);
    return status;
}

rp_status rp_transcription_begin(rp_speech *speech, const rp_asker *asker,
                                 const rp_media *recording, const rp_speech_options *options,
                                 rp_transcription **out, rp_error *err) {
    rp_transcription *t = *out = rp_alloc(1, sizeof *t);
    if (!t) return rp_no_memory(err);
    *t = (rp_transcription){.speech = speech, .asker = *asker, .recording = recording};
    const rp_status status = begin(t, options, err);
    if (status != RP_OK) rp_transcription_free(out);
    return status;
}

static void leave_job(rp_transcription *t) {
    rp_speech_job *job = t->job;
    t->job = NULL;
    pthread_mutex_lock(&t->speech->lock);
    const bool is_last = --job->n_callers == 0;
    if (is_last) {
        rp_speech_job **link = &t->speech->jobs;
        while (*link != job) link = &(*link)->next;
        *link = job->next;
    }
    pthread_mutex_unlock(&t->speech->lock);
    if (!is_last) return;
    rp_sound_free(&job->sound);
    rp_buffer_free(&job->saved);
    rp_free(job);
}

void rp_transcription_free(rp_transcription **transcription) {
    rp_transcription *t = *transcription;
    if (!t) return;
    if (t->job) leave_job(t);
    rp_tokens_free(&t->task.prompt);
    rp_transcript_free(&t->state.transcript);
    rp_free(t);
    *transcription = NULL;
}

rp_status rp_speech_await_listener(rp_transcription *t, rp_error *err) {
    pthread_mutex_lock(&t->speech->lock);
    t->job->ticket = ++t->speech->last_ticket;
    const rp_status status = wait_until(t, has_listener, err);
    pthread_mutex_unlock(&t->speech->lock);
    return status;
}

/* A failure leaves the job where it was, for its other callers. */
static rp_status work_on_job(rp_transcription *t, rp_error *err) {
    rp_speech_job *job = t->job;
    rp_buffer saved = {0};
    rp_status status = rp_speech_hear_window(t, err);
    if (status == RP_OK) status = rp_transcript_save(&t->state.transcript, &saved, err);
    if (status == RP_OK && t->place.is_done) {
        if (job->is_shared) {
            rp_engine_note(t->asker.engine, &job->tenant, &job->name, saved.data, saved.size);
        }
        rp_engine_count_transcript(t->asker.engine);
    }
    pthread_mutex_lock(&t->speech->lock);
    if (status == RP_OK) {
        const rp_buffer older = job->saved;
        job->saved = saved;
        saved = older;
        job->place = t->place;
    }
    job->is_taken = false;
    job->ticket = 0;
    pthread_cond_broadcast(&t->speech->changed);
    pthread_mutex_unlock(&t->speech->lock);
    rp_buffer_free(&saved);
    return status;
}

rp_status rp_transcription_advance(rp_transcription *t, rp_error *err) {
    pthread_mutex_lock(&t->speech->lock);
    rp_status status = wait_until(t, can_advance, err);
    const bool takes = status == RP_OK && !is_behind(t);
    if (takes) {
        t->job->is_taken = true;
    } else if (status == RP_OK) {
        status = rp_transcript_load(&t->state.transcript, &t->job->saved, err);
        t->place = t->job->place;
    }
    pthread_mutex_unlock(&t->speech->lock);
    if (takes) status = work_on_job(t, err);
    t->state.is_done = status == RP_OK && t->place.is_done;
    if (status != RP_OK || t->state.is_done) leave_job(t);
    return status;
}

const rp_transcription_state *rp_transcription_read(const rp_transcription *transcription) {
    return &transcription->state;
}

rp_status rp_transcribe(rp_speech *speech, const rp_asker *asker, const rp_media *recording,
                        const rp_speech_options *options, rp_transcript *out, rp_error *err) {
    *out = (rp_transcript){0};
    rp_transcription *t;
    RP_TRY(rp_transcription_begin(speech, asker, recording, options, &t, err));
    rp_status status = RP_OK;
    while (status == RP_OK && !t->state.is_done) status = rp_transcription_advance(t, err);
    if (status == RP_OK) {
        *out = t->state.transcript;
        t->state.transcript = (rp_transcript){0};
    }
    rp_transcription_free(&t);
    return status;
}
