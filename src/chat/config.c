#include "chat/config.h"

#include "base/file.h"

static rp_status load_optional(const char *folder, const char *name, rp_json **out, rp_error *err) {
    const rp_status status = rp_json_load(folder, name, out, err);
    return status == RP_NOT_FOUND ? RP_OK : status;
}

/* The first source found wins. Its faults are kept for rendering to report, so that a model with a
 * bad template still serves completions. */
static rp_status compile(rp_chat_template *out, const char *file, const char *source, size_t size,
                         rp_error *err) {
    if (out->status != RP_NOT_FOUND) return RP_OK;
    out->status = rp_jinja_compile(source, size, &out->jinja, &out->error);
    rp_error_prefix(&out->error, out->status, "the chat template in %s cannot be used", file);
    return out->status == RP_NO_MEMORY ? rp_no_memory(err) : RP_OK;
}

static rp_status compile_file(rp_chat_template *out, const char *folder, const char *name,
                              rp_error *err) {
    rp_path path;
    rp_map map;
    RP_TRY(rp_path_join(&path, folder, name, err));
    rp_status status = rp_map_open(path.text, &map, err);
    if (status != RP_OK) return status == RP_NOT_FOUND ? RP_OK : status;
    status = compile(out, name, map.data, map.size, err);
    rp_map_close(&map);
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

static rp_status find_templates(const char *folder, rp_chat_config *config, rp_error *err) {
    RP_TRY(compile_file(&config->standard, folder, "chat_template.jinja", err));
    RP_TRY(
        compile_file(&config->tool_use, folder, "additional_chat_templates/tool_use.jinja", err));
    if (config->standard.status != RP_NOT_FOUND) return RP_OK;

    rp_json *root = NULL;
    RP_TRY(load_optional(folder, "chat_template.json", &root, err));
    const rp_status status = compile_member(config, "chat_template.json", root, err);
    rp_json_free(&root);
    if (status != RP_OK || config->standard.status != RP_NOT_FOUND) return status;
    return compile_member(config, "tokenizer_config.json", config->tokenizer_config, err);
}

rp_status rp_chat_config_load(const char *folder, rp_chat_config *out, rp_error *err) {
    out->standard.status = out->tool_use.status = RP_NOT_FOUND;
    RP_TRY(load_optional(folder, "tokenizer_config.json", &out->tokenizer_config, err));
    RP_TRY(load_optional(folder, "special_tokens_map.json", &out->special_tokens_map, err));
    return find_templates(folder, out, err);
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
