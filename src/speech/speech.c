#include <ctype.h>
#include <string.h>

#include "base/alloc.h"
#include "base/wait.h"
#include "media/mel.h"
#include "speech/speech_state.h"

static rp_status load(rp_speech *speech, const char *folder, const rp_model_options *options,
                      rp_model *host, rp_error *err) {
    RP_TRY(rp_whisper_open(folder, options, host, &speech->whisper, err));
    RP_TRY(rp_tokenizer_open(folder, &speech->tokenizer, err));
    const int32_t vocabulary_size = rp_whisper_get_config(speech->whisper)->vocabulary_size;
    RP_TRY(rp_speech_tokens_read(folder, speech->tokenizer, vocabulary_size, &speech->tokens, err));
    speech->listener = rp_listener_create(speech->whisper, &speech->tokens, host);
    return speech->listener ? RP_OK : rp_no_memory(err);
}

rp_status rp_speech_open(const char *folder, const rp_model_options *options, rp_model *host,
                         rp_speech **out, rp_error *err) {
    rp_speech *speech = *out = rp_alloc(1, sizeof *speech);
    if (!speech) return rp_no_memory(err);
    pthread_mutex_init(&speech->lock, NULL);
    rp_cond_init_timed(&speech->changed);
    const rp_status status = load(speech, folder, options, host, err);
    if (status != RP_OK) rp_speech_free(out);
    return status;
}

void rp_speech_free(rp_speech **speech) {
    rp_speech *s = *speech;
    if (!s) return;
    rp_listener_free(&s->listener);
    rp_speech_tokens_free(&s->tokens);
    rp_tokenizer_free(&s->tokenizer);
    rp_whisper_free(&s->whisper);
    pthread_cond_destroy(&s->changed);
    pthread_mutex_destroy(&s->lock);
    rp_free(s);
    *speech = NULL;
}

uint64_t rp_speech_weight_bytes(const rp_speech *speech) {
    return rp_whisper_weight_bytes(speech->whisper);
}

const char *rp_speech_fault(const rp_speech *speech) {
    return rp_whisper_fault(speech->whisper);
}

static rp_status find_language(const rp_speech_tokens *tokens, const char *given,
                               const rp_language **out, rp_error *err) {
    if (!given || !given[0]) {
        *out = rp_speech_language(tokens, tokens->usual);
        return RP_OK;
    }
    char code[RP_LANGUAGE_SIZE] = "";
    const size_t size = strcspn(given, "-_");
    for (size_t i = 0; i < size && size < sizeof code; i++) {
        code[i] = (char)tolower((unsigned char)given[i]);
    }
    *out = rp_speech_language(tokens, code);
    if (*out || (code[0] && strcmp(code, tokens->usual) == 0)) return RP_OK;
    return rp_fail_field(err, RP_UNSUPPORTED, "language", "is \"%.20s\", but the speech model %s",
                         given,
                         tokens->n_languages ? "has no such code; give one such as \"en\", or none"
                                             : "knows only \"en\"");
}

/* As plain text after a space, which is how the model meets words. */
static rp_status encode_prompt(const rp_speech *speech, const char *prompt, rp_tokens *out,
                               rp_error *err) {
    if (!prompt) return RP_OK;
    while (isspace((unsigned char)*prompt)) prompt++;
    size_t size = strlen(prompt);
    while (size > 0 && isspace((unsigned char)prompt[size - 1])) size--;
    if (size == 0) return RP_OK;
    if (speech->tokens.previous < 0) {
        return rp_fail_field(err, RP_UNSUPPORTED, "prompt", "is not taken by this speech model");
    }
    rp_buffer text = {0};
    rp_buffer_byte(&text, ' ');
    rp_buffer_append(&text, prompt, size);
    uint8_t *marks = text.failed ? NULL : rp_alloc(text.size, 1);
    if (marks) memset(marks, 1 | RP_PLAIN_NO_ADDED, text.size);
    const rp_status status =
        marks ? rp_tokenizer_encode(speech->tokenizer, text.data, text.size, marks, false, out, err)
              : rp_no_memory(err);
    rp_free(marks);
    rp_buffer_free(&text);
    return status;
}

rp_status rp_speech_task_read(const rp_speech *speech, const rp_speech_options *options,
                              int32_t n_samples, rp_speech_task *out, rp_error *err) {
    *out = (rp_speech_task){
        .translates = options->translates,
        .has_times = options->wants_times || n_samples > RP_WINDOW_SAMPLES,
        .temperature = options->temperature,
    };
    if (options->translates && speech->tokens.n_languages == 0) {
        return rp_fail(err, RP_UNSUPPORTED,
                       "the speech model knows only English, so it cannot translate");
    }
    RP_TRY(find_language(&speech->tokens, options->language, &out->language, err));
    return encode_prompt(speech, options->prompt, &out->prompt, err);
}

rp_status rp_check_wanted(const rp_asker *asker, rp_error *err) {
    if (!asker->is_wanted || asker->is_wanted(asker->context)) return RP_OK;
    return rp_fail(err, RP_CANCELLED, "the request was cancelled");
}
