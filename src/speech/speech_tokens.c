#include "speech/speech_tokens.h"

#include <stdio.h>
#include <string.h>

#define FILE_NAME "generation_config.json"

static rp_status read_id(const rp_json *value, const char *key, const rp_speech_tokens *tokens,
                         int32_t *out, rp_error *err) {
    int64_t id;
    if (!rp_json_int(value, &id) || id < 0 || id >= tokens->vocabulary_size) {
        return rp_fail(err, RP_INVALID, "'%s' must give token ids from 0 to %d", key,
                       tokens->vocabulary_size - 1);
    }
    *out = (int32_t)id;
    return RP_OK;
}

/* Some files put the one id in a list. */
static rp_status read_member(const rp_json *object, const char *key, const rp_speech_tokens *tokens,
                             int32_t *out, rp_error *err) {
    const rp_json *value = rp_json_get(object, key), *first = rp_json_at(value, 0);
    return read_id(first ? first : value, key, tokens, out, err);
}

static rp_status read_list(const rp_json *config, const char *key, const rp_speech_tokens *tokens,
                           rp_tokens *out, rp_error *err) {
    const rp_json *list = NULL;
    RP_TRY(rp_json_field(config, key, RP_JSON_ARRAY, &list, err));
    for (size_t i = 0; i < rp_json_count(list); i++) {
        int32_t id;
        RP_TRY(read_id(rp_json_at(list, i), key, tokens, &id, err));
        rp_tokens_push(out, id);
    }
    return out->failed ? rp_no_memory(err) : RP_OK;
}

static rp_status read_languages(const rp_json *config, rp_speech_tokens *out, rp_error *err) {
    bool is_multilingual = true;
    const rp_json *languages = NULL;
    RP_TRY(rp_json_field_bool(config, "is_multilingual", &is_multilingual, err));
    RP_TRY(rp_json_field(config, "lang_to_id", RP_JSON_OBJECT, &languages, err));
    if (!is_multilingual || rp_json_count(languages) == 0) {
        snprintf(out->usual, sizeof out->usual, "en");
        return RP_OK;
    }
    /* A model that was tuned for one language names it in one of two ways. */
    const rp_json *named = rp_json_get(config, "language");
    int64_t forced = -1;
    rp_json_int(rp_json_at(rp_json_at(rp_json_get(config, "forced_decoder_ids"), 0), 1), &forced);
    for (rp_json_member member = {0}; rp_json_next(languages, &member);) {
        const size_t size = strlen(member.key); /* as in "<|en|>" */
        if (size <= 4 || size - 4 >= RP_LANGUAGE_SIZE || out->n_languages == RP_MAX_LANGUAGES) {
            return rp_fail(err, RP_INVALID, "'lang_to_id' cannot hold '%.40s'", member.key);
        }
        rp_language *language = &out->languages[out->n_languages++];
        memcpy(language->code, member.key + 2, size - 4);
        RP_TRY(read_id(member.value, "lang_to_id", out, &language->token, err));
        if (named ? rp_json_equals(named, language->code) || rp_json_equals(named, member.key)
                  : forced == language->token) {
            memcpy(out->usual, language->code, sizeof out->usual);
        }
    }
    const rp_json *tasks = rp_json_get(config, "task_to_id");
    RP_TRY(read_id(rp_json_get(tasks, "transcribe"), "task_to_id", out, &out->transcribe, err));
    return read_id(rp_json_get(tasks, "translate"), "task_to_id", out, &out->translate, err);
}

static rp_status read_config(const rp_json *config, rp_speech_tokens *out, rp_error *err) {
    RP_TRY(read_member(config, "decoder_start_token_id", out, &out->start, err));
    RP_TRY(read_member(config, "eos_token_id", out, &out->end, err));
    RP_TRY(read_member(config, "no_timestamps_token_id", out, &out->no_times, err));
    const int32_t last = out->vocabulary_size - 1;
    if (out->end >= out->no_times) {
        return rp_fail(err, RP_INVALID, "'no_timestamps_token_id' must lie above 'eos_token_id'");
    }
    int32_t latest = last;
    RP_TRY(rp_json_field_int(config, "prev_sot_token_id", 0, last, &out->previous, err));
    RP_TRY(rp_json_field_int(config, "max_initial_timestamp_index", 0, 1 << 20, &latest, err));
    out->latest_first_time = out->no_times + 1 + latest;
    RP_TRY(read_list(config, "suppress_tokens", out, &out->suppressed, err));
    RP_TRY(read_list(config, "begin_suppress_tokens", out, &out->suppressed_first, err));
    return read_languages(config, out, err);
}

rp_status rp_speech_tokens_read(const char *folder, const rp_tokenizer *tokenizer,
                                int32_t vocabulary_size, rp_speech_tokens *out, rp_error *err) {
    static const char previous[] = "<|startofprev|>";
    *out = (rp_speech_tokens){
        .vocabulary_size = vocabulary_size,
        .previous = rp_tokenizer_find(tokenizer, previous, sizeof previous - 1),
    };
    if (rp_tokenizer_size(tokenizer) > vocabulary_size) {
        return rp_fail(err, RP_INVALID, "tokenizer.json has %d tokens, but the model only %d",
                       rp_tokenizer_size(tokenizer), vocabulary_size);
    }
    rp_json *config;
    RP_TRY(rp_json_load(folder, FILE_NAME, &config, err));
    const rp_status status = read_config(config, out, err);
    rp_json_free(&config);
    return rp_error_context(err, status, FILE_NAME);
}

void rp_speech_tokens_free(rp_speech_tokens *tokens) {
    rp_tokens_free(&tokens->suppressed);
    rp_tokens_free(&tokens->suppressed_first);
}

const rp_language *rp_speech_language(const rp_speech_tokens *tokens, const char *code) {
    for (int32_t i = 0; i < tokens->n_languages; i++) {
        if (strcmp(tokens->languages[i].code, code) == 0) return &tokens->languages[i];
    }
    return NULL;
}
