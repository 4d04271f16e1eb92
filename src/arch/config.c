#include "arch/config.h"

#include <string.h>

#include "arch/config_parts.h"
#include "arch/family.h"
#include "format/folder.h"
#include "format/quantization.h"

#define MODEL_FILE "config.json"
#define GENERATION_FILE "generation_config.json"

rp_status rp_config_add_end_token(int64_t id, rp_config *out, rp_error *err) {
    if (id < 0 || id >= out->spec.vocabulary_size) return RP_OK;
    for (int32_t i = 0; i < out->n_end_tokens; i++) {
        if (out->end_tokens[i] == id) return RP_OK;
    }
    if (out->n_end_tokens == RP_MAX_END_TOKENS) {
        return rp_fail(err, RP_UNSUPPORTED, "'%s' lists more than %d %s",
                       out->is_gguf ? "tokenizer.ggml.tokens" : "eos_token_id", RP_MAX_END_TOKENS,
                       out->is_gguf ? "end tokens" : "tokens");
    }
    out->end_tokens[out->n_end_tokens++] = (int32_t)id;
    return RP_OK;
}

static rp_status read_end_tokens(const rp_json *object, rp_config *out, rp_error *err) {
    const rp_json *ids = rp_json_get(object, "eos_token_id");
    const bool is_list = rp_json_type_of(ids) == RP_JSON_ARRAY;
    const size_t count = is_list ? rp_json_count(ids) : ids != NULL;
    for (size_t i = 0; i < count; i++) {
        int64_t id;
        if (!rp_json_int(is_list ? rp_json_at(ids, i) : ids, &id)) {
            return rp_fail(err, RP_INVALID, "'eos_token_id' must be an integer or a list of them");
        }
        RP_TRY(rp_config_add_end_token(id, out, err));
    }
    return RP_OK;
}

static rp_status read_decoder(const rp_json *model, rp_config *out, rp_error *err) {
    RP_TRY(rp_family_describe(&(rp_settings){.json = model, .err = err}, out));
    out->tied_embeddings = out->family->defaults.tied_embeddings;
    RP_TRY(rp_json_field_bool(model, "tie_word_embeddings", &out->tied_embeddings, err));
    return read_end_tokens(model, out, err);
}

/* One wrapper may hold decoders of several architectures. */
static rp_status read_wrapped(const rp_json *text, const rp_wrapper *wrapper, rp_config *out,
                              rp_error *err) {
    const char *usual = out->family->model_type;
    char type[64];
    RP_TRY(rp_read_name(text, "model_type", usual, type, sizeof type, err));
    for (size_t i = 0; i < RP_COUNT(wrapper->decoders) && wrapper->decoders[i]; i++) {
        out->family = wrapper->decoders[i];
        if (strcmp(type, out->family->model_type) == 0) return read_decoder(text, out, err);
    }
    return rp_fail(err, RP_UNSUPPORTED, "the architecture '%s' is not supported; %s must hold '%s'",
                   type, wrapper->model_type, usual);
}

/* The family comes first: a foreign architecture says more than the fields that it lacks. */
static rp_status read_model(const rp_json *model, rp_config *out, rp_error *err) {
    char type[64];
    *out = (rp_config){0};
    RP_TRY(rp_read_name(model, "model_type", NULL, type, sizeof type, err));
    if (strcmp(type, "whisper") == 0) {
        return rp_fail(
            err, RP_UNSUPPORTED,
            "Whisper only transcribes; give it as the speech model, beside a chat model");
    }
    RP_TRY(rp_family_find(type, &out->family, err));
    RP_TRY(rp_quantization_parse(model, &(rp_quantization){0}, err));
    const rp_wrapper *wrapper = rp_wrapper_find(type);
    out->is_wrapped = wrapper != NULL;
    if (!wrapper) return read_decoder(model, out, err);
    const rp_json *text = NULL;
    RP_TRY(rp_json_field(model, "text_config", RP_JSON_OBJECT, &text, err));
    const rp_status status = read_wrapped(text, wrapper, out, err);
    RP_TRY(rp_error_context(err, status, "text_config"));
    if (out->spec.ngrams.longest > 0) {
        RP_TRY(rp_json_field_int(model, "image_token_id", 0, RP_MAX_MODEL_SIZE - 1,
                                 &out->spec.ngrams.image_token, err));
    }
    RP_TRY(rp_json_field_bool(model, "tie_word_embeddings", &out->tied_embeddings, err));
    return read_end_tokens(model, out, err);
}

rp_status rp_config_read_sampling(rp_settings *s, rp_generation_config *out) {
    *out = (rp_generation_config){.temperature = 1, .top_p = 1, .repetition_penalty = 1};
    bool sample = true;
    RP_TRY(rp_setting_bool(s, RP_JSON_KEY("do_sample"), &sample));
    RP_TRY(rp_setting_float(s, RP_KEY("temperature", "temp"), 0, 100, &out->temperature));
    RP_TRY(rp_setting_float(s, RP_KEY("top_p", "top_p"), 0, 1, &out->top_p));
    RP_TRY(rp_setting_float(s, RP_KEY("min_p", "min_p"), 0, 1, &out->min_p));
    RP_TRY(rp_setting_float(s, RP_KEY("repetition_penalty", "penalty_repeat"), 0.01, 100,
                            &out->repetition_penalty));
    RP_TRY(rp_setting_int(s, RP_KEY("top_k", "top_k"), -1, INT32_MAX, &out->top_k));
    if (out->top_k < 0) out->top_k = 0;
    if (!sample) out->temperature = 0;
    return RP_OK;
}

rp_status rp_config_read_suppressed(rp_settings *s, rp_config *config) {
    const char *key = rp_setting_name(s, RP_KEY("suppress_tokens", "suppress_tokens"));
    const rp_json *list = NULL;
    rp_gguf_array items = {0};
    RP_TRY(s->gguf ? rp_gguf_field_ints(s->gguf, key, &items, s->err)
                   : rp_json_field(s->json, key, RP_JSON_ARRAY, &list, s->err));
    const size_t count = list ? rp_json_count(list) : items.count;
    if (count > RP_MAX_SUPPRESSED_TOKENS) {
        return rp_fail(s->err, RP_UNSUPPORTED, "'%s' lists more than %d tokens", key,
                       RP_MAX_SUPPRESSED_TOKENS);
    }
    for (size_t i = 0; i < count; i++) {
        int64_t id = list ? -1 : rp_gguf_int_at(&items, i);
        if (list && !rp_json_int(rp_json_at(list, i), &id))
            return rp_fail(s->err, RP_INVALID, "'%s' must list integers", key);
        if (id >= 0 && id < config->spec.vocabulary_size)
            config->suppressed[config->n_suppressed++] = (int32_t)id;
    }
    return RP_OK;
}

static rp_status read_generation(const rp_json *generation, rp_config *config, rp_error *err) {
    rp_settings settings = {.json = generation, .err = err};
    RP_TRY(rp_config_read_sampling(&settings, &config->generation));
    RP_TRY(rp_config_read_suppressed(&settings, config));
    return read_end_tokens(generation, config, err);
}

rp_status rp_config_parse(const rp_json *model, const rp_json *generation, rp_config *out,
                          rp_error *err) {
    rp_status status = read_model(model, out, err);
    if (status != RP_OK) return rp_error_context(err, status, MODEL_FILE);
    status = read_generation(generation, out, err);
    if (status != RP_OK) return rp_error_context(err, status, GENERATION_FILE);
    /* A null says that the model has no end token. */
    if (rp_json_has(model, "eos_token_id") || rp_json_has(generation, "eos_token_id")) return RP_OK;
    if (out->n_end_tokens > 0) return RP_OK;
    return rp_config_add_end_token(out->family->defaults.end_token, out, err);
}

rp_status rp_config_load(const char *folder, rp_json **out, rp_error *err) {
    const rp_status status = rp_json_load(folder, MODEL_FILE, out, err);
    return status == RP_NOT_FOUND ? rp_folder_lacks(folder, MODEL_FILE, err) : status;
}

rp_status rp_config_read_folder(const char *folder, rp_config *out, rp_error *err) {
    rp_json *model, *generation;
    RP_TRY(rp_config_load(folder, &model, err));
    rp_status status = rp_json_load(folder, GENERATION_FILE, &generation, err);
    if (status == RP_OK || status == RP_NOT_FOUND) {
        status = rp_config_parse(model, generation, out, err);
        rp_error_prefix(err, status, "%s", folder);
    }
    rp_json_free(&generation);
    rp_json_free(&model);
    return status;
}

rp_status rp_config_read(const char *model, rp_config *out, rp_error *err) {
    rp_gguf_model gguf;
    RP_TRY(rp_gguf_model_open(model, &gguf, err));
    const rp_status status = gguf.n_parts ? rp_config_read_gguf(&gguf, out, err)
                                          : rp_config_read_folder(model, out, err);
    rp_gguf_close(&gguf.first);
    return status;
}
