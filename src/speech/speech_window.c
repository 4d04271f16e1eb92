#include <string.h>

#include "base/alloc.h"
#include "base/bounds.h"
#include "media/mel.h"
#include "speech/speech_rules.h"
#include "speech/speech_state.h"

/* A window may start within the one before, but never so often that they come closer than this on
 * average. */
enum { LEAST_MEAN_ADVANCE = 5 * RP_SAMPLE_RATE };

static rp_status run_model(rp_transcription *t, const rp_window *window, float *frames,
                           rp_error *err) {
    const rp_speech *speech = t->speech;
    RP_TRY(rp_mel_window(t->job->sound.samples + window->begin, window->end - window->begin,
                         rp_whisper_get_config(speech->whisper)->n_mels, frames, err));
    const rp_listening listening = {
        .frames = frames,
        .prompt = &t->task.prompt,
        .language = rp_speech_language(&speech->tokens, t->state.transcript.language),
        .translates = t->task.translates,
        .has_times = t->task.has_times,
        .temperature = t->task.temperature,
        .seed = (uint64_t)window->begin,
    };
    RP_TRY(rp_speech_await_listener(t, err));
    RP_TRY(rp_whisper_check(speech->whisper, err));
    RP_TRY(rp_listener_begin(speech->listener, &listening, err));
    while (!rp_listener_result(speech->listener)) {
        RP_TRY(rp_check_wanted(&t->asker, err));
        RP_TRY(rp_engine_run_slice(t->asker.engine, rp_listener_work, speech->listener, err));
    }
    RP_TRY(rp_whisper_check(speech->whisper, err));
    t->state.n_computed++;
    return RP_OK;
}

/* If the model ran out of positions, and nothing says where its words stopped, the rest of the
 * window would be lost. So the window is heard again in shorter ones. Returns whether it will be.
 */
static bool plan_second_hearing(rp_speech_place *place, const rp_window *window,
                                const rp_heard *heard) {
    const int32_t length = rp_window_halve(window);
    if (!heard->has_run_out || place->seek < window->end || length == 0) return false;
    place->seek = window->begin;
    place->short_length = length;
    place->short_until = rp_larger(place->short_until, window->end);
    return true;
}

static rp_status write_down(rp_transcription *t, const rp_window *window, const rp_heard *heard,
                            rp_error *err) {
    const rp_speech *speech = t->speech;
    rp_transcript *transcript = &t->state.transcript;
    rp_phrase *phrases = rp_alloc((size_t)heard->count + 1, sizeof *phrases);
    if (!phrases) return rp_no_memory(err);
    int32_t n_phrases = 1;
    phrases[0] = (rp_phrase){0, heard->count, window->begin, window->end};
    if (t->task.has_times) {
        const bool may_return = t->place.n_windows <= 2 + window->begin / LEAST_MEAN_ADVANCE;
        t->place.seek = rp_window_split(&speech->tokens, window, heard->tokens, heard->count,
                                        may_return, phrases, &n_phrases);
    }
    if (plan_second_hearing(&t->place, window, heard)) n_phrases = 0;
    rp_status status = RP_OK;
    for (int32_t i = 0; i < n_phrases && status == RP_OK; i++) {
        const rp_segment segment = {.begin = phrases[i].begin,
                                    .end = phrases[i].end,
                                    .window_begin = window->begin,
                                    .mean_logprob = heard->mean_logprob,
                                    .no_speech_chance = heard->no_speech_chance};
        status = rp_transcript_add(transcript, segment, speech->tokenizer,
                                   heard->tokens + phrases[i].first, phrases[i].count,
                                   speech->tokens.end, err);
    }
    rp_free(phrases);
    /* The language of the first words holds for the rest. */
    if (heard->language && transcript->n_segments > 0) {
        memcpy(transcript->language, heard->language->code, sizeof transcript->language);
    }
    return status;
}

static rp_status transcribe_window(rp_transcription *t, const rp_window *window, rp_error *err) {
    const int32_t n_mels = rp_whisper_get_config(t->speech->whisper)->n_mels;
    float *frames = rp_alloc(RP_WINDOW_FRAMES * (size_t)n_mels, sizeof *frames);
    const rp_status status = frames ? run_model(t, window, frames, err) : rp_no_memory(err);
    rp_free(frames);
    if (status != RP_OK) return status;
    const rp_heard *heard = rp_listener_result(t->speech->listener);
    if (rp_window_is_noise(&t->job->sound, window, heard->no_speech_chance, heard->mean_logprob)) {
        return RP_OK;
    }
    return write_down(t, window, heard, err);
}

rp_status rp_speech_hear_window(rp_transcription *t, rp_error *err) {
    rp_sound *sound = &t->job->sound;
    if (!sound->samples) {
        RP_TRY(rp_sound_decode(t->recording->bytes, t->recording->size, sound, err));
    }
    const bool is_short = t->place.seek < t->place.short_until;
    const int32_t longest = is_short ? t->place.short_length : RP_WINDOW_SAMPLES;
    const rp_window window = rp_window_place(sound, t->place.seek, longest, t->task.has_times);
    t->place.seek = window.end;
    t->place.n_windows++;
    if (!window.is_silent) RP_TRY(transcribe_window(t, &window, err));
    t->place.is_done = t->place.seek >= sound->n_samples;
    return RP_OK;
}
