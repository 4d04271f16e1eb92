#include "server/audio/audio_call.h"

#include <stdio.h>

#include "base/alloc.h"
#include "media/sound.h"
#include "server/audio/formats.h"
#include "server/fields.h"
#include "server/salt.h"

struct rp_audio_call {
    rp_tenant tenant;
    rp_media *recording;
    rp_transcription *transcription;
    rp_audio_reply reply;
    bool is_stream;
    size_t n_sent; /* segments */
};

static rp_status read_recording(rp_slice file, rp_media **out, rp_error *err) {
    const uint8_t *bytes = (const uint8_t *)file.data;
    rp_media_facts facts;
    const rp_status status = rp_media_inspect_sound(bytes, file.size, &facts, err);
    RP_TRY(rp_error_in_field(err, status, "file"));
    *out = rp_media_create(bytes, file.size, &facts, RP_DETAIL_AUTO);
    return *out ? RP_OK : rp_no_memory(err);
}

static rp_status begin(rp_audio_call *call, const rp_query *query, const rp_audio_form *form,
                       bool translates, rp_error *err) {
    const rp_service *service = query->service;
    rp_call keyed = rp_call_begin(service); /* for the cache fields after the API key */
    keyed.client = query->client;
    const rp_status status = rp_key_fields_read(&keyed, err);
    const rp_reuse reuse = keyed.settings.request.reuse;
    call->tenant = (rp_tenant){*query->key, keyed.settings.request.tenant.salt};
    rp_call_free(&keyed);
    RP_TRY(status);
    RP_TRY(rp_salt_add(&call->tenant.salt, form->salt.data, form->salt.size, err));
    RP_TRY(rp_salt_add(&call->tenant.salt, form->extra_key.data, form->extra_key.size, err));
    RP_TRY(read_recording(form->file, &call->recording, err));
    const rp_asker asker = {
        .engine = service->engine,
        .tenant = reuse == RP_REUSE_OFF ? NULL : &call->tenant,
        .is_wanted = query->client.is_waiting,
        .context = query->client.context,
        .key = &call->tenant.key,
    };
    const rp_speech_options options = {
        .language = form->language.data,
        .prompt = form->prompt.data,
        .translates = translates,
        .wants_times = rp_audio_format_has_times(form->format),
        .temperature = form->temperature,
    };
    RP_TRY(rp_transcription_begin(service->speech, &asker, call->recording, &options,
                                  &call->transcription, err));
    call->is_stream = form->stream;
    call->reply = (rp_audio_reply){
        .transcript = &rp_transcription_read(call->transcription)->transcript,
        .format = form->format,
        .n_samples = call->recording->facts.n_samples,
        .translates = translates,
        .temperature = form->temperature,
    };
    return RP_OK;
}

rp_status rp_audio_call_start(const rp_query *query, const char *content_type,
                              const rp_buffer *body, bool translates, rp_audio_call **out,
                              rp_error *err) {
    if (!query->service->speech) {
        return rp_fail(err, RP_UNSUPPORTED,
                       "this server has no speech model; start it with, for example, "
                       "--speech-model openai/whisper-base");
    }
    rp_audio_call *call = *out = rp_alloc(1, sizeof *call);
    if (!call) return rp_no_memory(err);
    rp_audio_form form;
    rp_status status = rp_audio_form_read(
        content_type, (rp_slice){rp_buffer_string(body), body->size}, &form, err);
    if (status == RP_OK) status = begin(call, query, &form, translates, err);
    rp_audio_form_free(&form);
    if (status != RP_OK) rp_audio_call_free(out);
    return status;
}

void rp_audio_call_free(rp_audio_call **call) {
    if (!*call) return;
    rp_transcription_free(&(*call)->transcription);
    rp_media_free(&(*call)->recording);
    rp_free(*call);
    *call = NULL;
}

size_t rp_audio_call_bytes(const rp_audio_call *call) {
    enum { WINDOW_BYTES = 2 << 20 }; /* a window's mel frames, and the transcript */
    if (rp_transcription_read(call->transcription)->is_done) return 0; /* it was cached */
    return WINDOW_BYTES + (size_t)call->reply.n_samples * sizeof(float);
}

bool rp_audio_call_is_stream(const rp_audio_call *call) {
    return call->is_stream;
}

const char *rp_audio_call_content_type(const rp_audio_call *call) {
    return rp_audio_content_type(call->reply.format);
}

rp_status rp_audio_call_next(rp_audio_call *call, rp_buffer *out, bool *is_done, rp_error *err) {
    const rp_transcription_state *state = rp_transcription_read(call->transcription);
    const rp_transcript *transcript = &state->transcript;
    while (!state->is_done && !(call->is_stream && transcript->n_segments > call->n_sent)) {
        RP_TRY(rp_transcription_advance(call->transcription, err));
    }
    *is_done = state->is_done;
    if (call->is_stream) {
        rp_audio_write_deltas(transcript, call->n_sent, out);
        call->n_sent = transcript->n_segments;
        if (state->is_done) rp_audio_write_done(transcript, out);
    } else {
        rp_audio_write(&call->reply, out);
    }
    return out->failed ? rp_no_memory(err) : RP_OK;
}

void rp_audio_call_describe(const rp_audio_call *call, char *out, size_t size) {
    const rp_transcription_state *state = rp_transcription_read(call->transcription);
    snprintf(out, size, "sound %.1f s (computed %d window%s), text %zu",
             (double)call->reply.n_samples / RP_SAMPLE_RATE, state->n_computed,
             state->n_computed == 1 ? "" : "s", state->transcript.tokens.count);
}
