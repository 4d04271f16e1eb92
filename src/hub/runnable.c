#include "hub/runnable.h"

#include <string.h>

#include "arch/config_parts.h"
#include "model/dry_run.h"
#include "speech/speech_tokens.h"
#include "tokenizer/tokenizer.h"

/* A snapshot's path is long and says nothing to the user, who named a repository. */
static rp_status without_folder(rp_status status, const char *folder, rp_error *err) {
    const size_t size = strlen(folder);
    if (status == RP_OK || strncmp(err->message, folder, size) != 0) return status;
    const char *rest = err->message + size + strspn(err->message + size, "/: ");
    memmove(err->message, rest, strlen(rest) + 1);
    return status;
}

rp_status rp_runnable_check_config(rp_runnable *model, const char *folder, rp_error *err) {
    if (model->use == RP_USE_FILES) return RP_OK;
    rp_json *config;
    rp_status status = rp_config_load(folder, &config, err);
    if (status != RP_OK) return without_folder(status, folder, err);
    if (model->use == RP_USE_EITHER) {
        const bool is_speech = rp_json_equals(rp_json_get(config, "model_type"), "whisper");
        model->use = is_speech ? RP_USE_SPEECH : RP_USE_CHAT;
    }
    status = model->use == RP_USE_SPEECH ? rp_whisper_config_read(folder, &model->speech, err)
                                         : rp_config_parse(config, NULL, &model->config, err);
    rp_json_free(&config);
    return without_folder(status, folder, err);
}

static rp_status check_speech_tokens(const rp_runnable *model, const char *folder,
                                     const rp_tokenizer *tokenizer, rp_error *err) {
    rp_speech_tokens tokens;
    const rp_status status =
        rp_speech_tokens_read(folder, tokenizer, model->speech.vocabulary_size, &tokens, err);
    rp_speech_tokens_free(&tokens);
    return status;
}

/* Not rp_config_read or rp_tokenizer_open: while a snapshot lacks its safetensors, they would take
 * any GGUF file in it for the model. */
rp_status rp_runnable_check_small_files(rp_runnable *model, const char *folder, rp_error *err) {
    if (model->use == RP_USE_FILES) return RP_OK;
    rp_tokenizer *tokenizer = NULL;
    rp_status status = rp_tokenizer_open_folder(folder, &tokenizer, err);
    if (status == RP_OK) {
        status = model->use == RP_USE_SPEECH ? check_speech_tokens(model, folder, tokenizer, err)
                                             : rp_config_read_folder(folder, &model->config, err);
    }
    rp_tokenizer_free(&tokenizer);
    return without_folder(status, folder, err);
}

rp_status rp_runnable_check_metadata(rp_runnable *model, const rp_gguf *first, rp_error *err) {
    RP_TRY(rp_config_parse_gguf(first, &model->config, err));
    rp_tokenizer *tokenizer;
    RP_TRY(rp_tokenizer_from_gguf(first, &tokenizer, err));
    rp_tokenizer_free(&tokenizer);
    return RP_OK;
}

rp_status rp_runnable_check_tensors(rp_runnable *model, const rp_checkpoint *checkpoint,
                                    rp_error *err) {
    if (model->use != RP_USE_CHAT) return RP_OK;
    if (model->config.is_gguf) rp_config_add_gguf_tensors(checkpoint, &model->config);
    return rp_model_dry_run(&model->config, checkpoint, err);
}

static rp_status check_settings(rp_runnable *model, const char *path, const rp_gguf_model *gguf,
                                rp_error *err) {
    if (gguf->n_parts == 0) {
        RP_TRY(rp_runnable_check_config(model, path, err));
        return rp_runnable_check_small_files(model, path, err);
    }
    RP_TRY(rp_runnable_allow_gguf(model->use, err));
    model->use = RP_USE_CHAT;
    return rp_runnable_check_metadata(model, &gguf->first, err);
}

rp_status rp_runnable_check(const char *path, rp_model_use use, rp_error *err) {
    rp_runnable model = {.use = use};
    rp_gguf_model gguf;
    RP_TRY(rp_gguf_model_open(path, &gguf, err));
    rp_status status = check_settings(&model, path, &gguf, err);
    rp_gguf_close(&gguf.first);
    RP_TRY(rp_error_context(err, status, "%s", path));
    rp_checkpoint *checkpoint;
    RP_TRY(rp_checkpoint_open(path, &checkpoint, err));
    status = rp_runnable_check_tensors(&model, checkpoint, err);
    rp_checkpoint_close(&checkpoint);
    return rp_error_context(err, status, "%s", path);
}

rp_status rp_runnable_allow_gguf(rp_model_use use, rp_error *err) {
    if (use != RP_USE_SPEECH) return RP_OK;
    return rp_fail(err, RP_UNSUPPORTED,
                   "a speech model is not read from GGUF; name Whisper in transformers' format, "
                   "such as openai/whisper-tiny");
}

void rp_runnable_advise(rp_error *err, const char *advice, const char *names) {
    const rp_error cause = *err;
    /* A long cause is cut to leave room for the advice, but never below half of the message. */
    const size_t size = sizeof cause.message, rest = sizeof "; " + strlen(advice) + strlen(names);
    const int room = (int)(rest < size / 2 ? size - rest : size / 2);
    rp_error_set(err, "%.*s; %s%s", room, cause.message, advice, names);
}

void rp_runnable_suggest(rp_model_use use, bool is_gguf, rp_status status, rp_error *err) {
    if (use == RP_USE_FILES || (status != RP_UNSUPPORTED && status != RP_INVALID)) return;
    rp_runnable_advise(err, "models to try: ",
                       use == RP_USE_SPEECH ? "openai/whisper-base, openai/whisper-small"
                       : is_gguf            ? "bartowski/Qwen2.5-7B-Instruct-GGUF:Q4_K_M"
                                            : "ibm-granite/granite-3.3-2b-instruct, Qwen/Qwen3-4B");
}
