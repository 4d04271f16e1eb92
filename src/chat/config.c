#include "chat/config.h"

#include "arch/family.h"
#include "base/encoding.h"
#include "base/file.h"
#include "base/json_write.h"
#include "format/gguf_model.h"

static rp_status load_optional(const char *folder, const char *name, rp_json **out, rp_error *err) {
    const rp_status status = rp_json_load(folder, name, out, err);
    return status == RP_NOT_FOUND ? RP_OK : status;
}

/* A template's faults are kept for rendering to report, so that a model with a bad template still
 * serves completions. */
static rp_status keep_status(rp_chat_template *out, const char *file, rp_status status,
                             rp_error *err) {
    out->status = status;
    rp_error_prefix(&out->error, status, "the chat template in %s cannot be used", file);
    return status == RP_NO_MEMORY ? rp_no_memory(err) : RP_OK;
}

/* The first source found wins. */
static rp_status compile(rp_chat_template *out, const char *file, const char *source, size_t size,
                         rp_error *err) {
    if (out->status != RP_NOT_FOUND) return RP_OK;
    return keep_status(out, file, rp_jinja_compile(source, size, &out->jinja, &out->error), err);
}

static rp_status compile_file(rp_chat_template *out, const char *folder, const char *name,
                              rp_error *err) {
    rp_path path;
    rp_map map;
    RP_TRY(rp_path_join(&path, folder, name, err));
    rp_status status = rp_map_open(path.text, &map, err);
    if (status != RP_OK) return status == RP_NOT_FOUND ? RP_OK : status;
    rp_buffer source = {0};
    status = rp_text_decode(map.data, map.size, NULL, &source, &out->error);
    rp_map_close(&map);
    if (status == RP_OK) {
        status = compile(out, name, source.data, source.size, err);
    } else {
        status = keep_status(out, name, status, err);
    }
    rp_buffer_free(&source);
    return status;
}

/* "chat_template" is a string, or a list of objects with a name and a template. */
static rp_status compile_member(rp_chat_config *config, const char *file, const rp_json *root,
                                rp_error *err) {
    const rp_json *member = rp_json_get(root, "chat_template");
    size_t size;
    const char *source = rp_json_string(member, &size);
    if (source) return compile(&config->standard, file, source, size, err);
    for (size_t i = 0; i < rp_json_count(member); i++) {
        const rp_json *entry = rp_json_at(member, i), *name = rp_json_get(entry, "name");
        rp_chat_template *slot = rp_json_equals(name, "default")    ? &config->standard
                                 : rp_json_equals(name, "tool_use") ? &config->tool_use
                                                                    : NULL;
        source = rp_json_string(rp_json_get(entry, "template"), &size);
        if (slot && source) RP_TRY(compile(slot, file, source, size, err));
    }
    return RP_OK;
}

static rp_status compile_files(const char *folder, rp_chat_config *config, rp_error *err) {
    RP_TRY(compile_file(&config->standard, folder, "chat_template.jinja", err));
    return compile_file(&config->tool_use, folder, "additional_chat_templates/tool_use.jinja", err);
}

/* Qwen2-Audio's processor passes over the tokenizer's template for one like this. */
static rp_status supply_audio_template(rp_chat_template *out, rp_error *err) {
    static const char source[] =
        "{% set heard = namespace(count=0) %}"
        "{% if messages[0].role != 'system' %}"
        "<|im_start|>system\nYou are a helpful assistant.<|im_end|>\n{% endif %}"
        "{% for message in messages %}<|im_start|>{{ message.role }}\n"
        "{% if message.content is string %}{{ message.content }}{% else %}"
        "{% for part in message.content %}"
        "{% if part.type == 'text' %}{{ part.text }}{% else %}"
        "{% set heard.count = heard.count + 1 %}"
        "Audio {{ heard.count }}: <|audio_bos|><|AUDIO|><|audio_eos|>\n"
        "{% endif %}{% endfor %}{% endif %}<|im_end|>\n{% endfor %}"
        "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}";
    return compile(out, "reprise", source, sizeof source - 1, err);
}

static rp_status find_modality(const char *folder, rp_chat_config *config, rp_error *err) {
    rp_json *model = NULL;
    RP_TRY(load_optional(folder, "config.json", &model, err));
    const char *type = rp_json_string(rp_json_get(model, "model_type"), NULL);
    const rp_wrapper *wrapper = type ? rp_wrapper_find(type) : NULL;
    config->modality = wrapper ? wrapper->modality : RP_MODALITY_NONE;
    rp_json_free(&model);
    return RP_OK;
}

static rp_status find_templates(const char *folder, rp_chat_config *config, rp_error *err) {
    RP_TRY(compile_files(folder, config, err));
    if (config->standard.status != RP_NOT_FOUND) return RP_OK;

    rp_json *root = NULL;
    RP_TRY(load_optional(folder, "chat_template.json", &root, err));
    const rp_status status = compile_member(config, "chat_template.json", root, err);
    rp_json_free(&root);
    if (status != RP_OK || config->standard.status != RP_NOT_FOUND) return status;
    if (config->modality == RP_MODALITY_AUDIO) return supply_audio_template(&config->standard, err);
    return compile_member(config, "tokenizer_config.json", config->tokenizer_config, err);
}

static rp_status load_folder(const char *folder, rp_chat_config *out, rp_error *err) {
    RP_TRY(load_optional(folder, "tokenizer_config.json", &out->tokenizer_config, err));
    RP_TRY(load_optional(folder, "special_tokens_map.json", &out->special_tokens_map, err));
    RP_TRY(find_modality(folder, out, err));
    return find_templates(folder, out, err);
}

static rp_status write_gguf_tokens(const rp_gguf *file, rp_writer *writer, rp_error *err) {
    static const struct {
        const char *name, *key;
        double in_sentencepiece; /* where the key is absent */
    } tokens[] = {{"bos_token", "tokenizer.ggml.bos_token_id", RP_GGUF_USUAL_BOS},
                  {"eos_token", "tokenizer.ggml.eos_token_id", RP_GGUF_USUAL_EOS},
                  {"unk_token", "tokenizer.ggml.unknown_token_id", RP_GGUF_USUAL_UNKNOWN},
                  {"pad_token", "tokenizer.ggml.padding_token_id", -1}};
    rp_gguf_array texts = {0};
    rp_gguf_string kind = {0}, text;
    RP_TRY(rp_gguf_field_strings(file, "tokenizer.ggml.tokens", &texts, err));
    RP_TRY(rp_gguf_field_string(file, "tokenizer.ggml.model", &kind, err));
    rp_write_object(writer, NULL);
    for (size_t i = 0; i < RP_COUNT(tokens); i++) {
        double id = rp_gguf_equals(kind, "llama") ? tokens[i].in_sentencepiece : -1;
        RP_TRY(rp_gguf_field_number(file, tokens[i].key, -1, UINT32_MAX, &id, err));
        rp_gguf_array rest = texts;
        for (int64_t at = 0; at <= (int64_t)id && rp_gguf_next_string(&rest, &text); at++) {
            if (at == (int64_t)id) rp_write_string(writer, tokens[i].name, text.data, text.size);
        }
    }
    rp_write_object_end(writer);
    return writer->out->failed ? rp_no_memory(err) : RP_OK;
}

static rp_status compile_key(rp_chat_template *out, const rp_gguf *file, const char *key,
                             rp_error *err) {
    rp_gguf_string source = {0};
    RP_TRY(rp_gguf_field_string(file, key, &source, err));
    return source.size ? compile(out, key, source.data, source.size, err) : RP_OK;
}

/* Ollama keeps a template of its own kind apart from the model, and its Gemma 3 has no other. Only
 * its converter writes `add_padding_token`. */
static rp_status supply_template(rp_chat_template *out, const rp_gguf *file, rp_error *err) {
    static const char source[] =
        "{{ bos_token }}{% set first = 1 if messages[0].role == 'system' else 0 %}"
        "{% for message in messages[first:] %}"
        "<start_of_turn>{{ 'model' if message.role == 'assistant' else 'user' }}\n"
        "{% if first and loop.first %}{{ messages[0].content }}\n\n{% endif %}"
        "{{ message.content | trim }}<end_of_turn>\n{% endfor %}"
        "{% if add_generation_prompt %}<start_of_turn>model\n{% endif %}";
    rp_gguf_string architecture = {0};
    RP_TRY(rp_gguf_field_string(file, "general.architecture", &architecture, err));
    if (!rp_gguf_equals(architecture, "gemma3") ||
        !rp_gguf_find(file, "tokenizer.ggml.add_padding_token")) {
        return RP_OK;
    }
    return compile(out, "reprise", source, sizeof source - 1, err);
}

/* The special tokens take the form that tokenizer_config.json gives them. A template file counts
 * only in a folder that was named, since one beside a named file may be another model's. */
static rp_status load_gguf(const char *model, const rp_gguf *file, rp_chat_config *out,
                           rp_error *err) {
    rp_buffer json = {0};
    rp_status status = write_gguf_tokens(file, &(rp_writer){.out = &json}, err);
    if (status == RP_OK) {
        status = rp_json_parse(json.data, json.size, RP_JSON_FILE, &out->tokenizer_config, err);
    }
    rp_buffer_free(&json);
    RP_TRY(status);
    if (rp_is_folder(model)) RP_TRY(compile_files(model, out, err));
    if (out->standard.status != RP_NOT_FOUND) return RP_OK;
    RP_TRY(compile_key(&out->standard, file, "tokenizer.chat_template", err));
    RP_TRY(supply_template(&out->standard, file, err));
    return compile_key(&out->tool_use, file, "tokenizer.chat_template.tool_use", err);
}

rp_status rp_chat_config_load(const char *model, rp_chat_config *out, rp_error *err) {
    out->standard.status = out->tool_use.status = RP_NOT_FOUND;
    rp_gguf_model gguf;
    RP_TRY(rp_gguf_model_open(model, &gguf, err));
    if (!gguf.n_parts) return load_folder(model, out, err);
    const rp_status status = load_gguf(model, &gguf.first, out, err);
    rp_gguf_close(&gguf.first);
    return rp_error_context(err, status, "%s", gguf.path.text);
}

void rp_chat_config_free(rp_chat_config *config) {
    rp_json_free(&config->tokenizer_config);
    rp_json_free(&config->special_tokens_map);
    rp_jinja_free(&config->standard.jinja);
    rp_jinja_free(&config->tool_use.jinja);
}

/* A token is a string, or an object whose "content" is. */
static rp_value token_text(const rp_json *token) {
    if (rp_json_type_of(token) == RP_JSON_OBJECT) token = rp_json_get(token, "content");
    size_t size;
    const char *text = rp_json_string(token, &size);
    return text ? rp_value_string(text, size, 0) : RP_UNDEFINED;
}

rp_value rp_chat_config_token(const rp_chat_config *config, const char *name) {
    const rp_value token = token_text(rp_json_get(config->tokenizer_config, name));
    if (token.kind == RP_VALUE_STRING) return token;
    return token_text(rp_json_get(config->special_tokens_map, name));
}

static void add_tokens(rp_heap *heap, rp_value variables, const rp_json *object) {
    static const char suffix[] = "_token";
    for (rp_json_member member = {0}; rp_json_next(object, &member);) {
        const rp_value name = rp_value_text(member.key), token = token_text(member.value);
        if (token.kind == RP_VALUE_STRING && name.size >= sizeof suffix &&
            strcmp(member.key + name.size - strlen(suffix), suffix) == 0) {
            rp_dict_set(heap, variables, name, token);
        }
    }
}

void rp_chat_config_add_tokens(const rp_chat_config *config, rp_heap *heap, rp_value variables) {
    add_tokens(heap, variables, config->special_tokens_map);
    add_tokens(heap, variables, rp_json_get(config->tokenizer_config, "extra_special_tokens"));
    add_tokens(heap, variables, config->tokenizer_config);
}
