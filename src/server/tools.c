#include "server/tools.h"

static rp_status expect(const rp_json *value, rp_json_type type, const char *at, const char *member,
                        rp_error *err) {
    return rp_json_expect(value, type, rp_field_path("%s%s", at, member).text, err);
}

/* Definitions and choices alike are {"type": "function", "function": {"name": ...}}. */
static rp_status read_name(const rp_json *tool, const char *at, const rp_json **out,
                           rp_error *err) {
    RP_TRY(expect(tool, RP_JSON_OBJECT, at, "", err));
    const rp_json *type = rp_json_get(tool, "type"), *function = rp_json_get(tool, "function");
    if (type) RP_TRY(expect(type, RP_JSON_STRING, at, ".type", err));
    if (type && !rp_json_equals(type, "function")) {
        return rp_fail_field(err, RP_UNSUPPORTED, rp_field_path("%s.type", at).text,
                             "is supported only as \"function\", not '%.40s'",
                             rp_json_string(type, NULL));
    }
    RP_TRY(expect(function, RP_JSON_OBJECT, at, ".function", err));
    *out = rp_json_get(function, "name");
    return expect(*out, RP_JSON_STRING, at, ".function.name", err);
}

static rp_status check_members(const rp_json *function, const char *at, rp_error *err) {
    static const struct {
        const char *path;
        rp_json_type type;
    } members[] = {{".function.description", RP_JSON_STRING},
                   {".function.parameters", RP_JSON_OBJECT},
                   {".function.strict", RP_JSON_BOOL}};
    for (size_t i = 0; i < RP_COUNT(members); i++) {
        const rp_json *value = rp_json_get(function, members[i].path + strlen(".function."));
        if (value) RP_TRY(expect(value, members[i].type, at, members[i].path, err));
    }
    const rp_json *type = rp_json_get(rp_json_get(function, "parameters"), "type");
    if (!type || rp_json_equals(type, "object")) return RP_OK;
    return rp_fail_field(err, RP_INVALID, rp_field_path("%s.function.parameters.type", at).text,
                         "must be \"object\"");
}

static rp_function *find_function(const rp_tools *tools, const rp_json *name) {
    for (size_t i = 0; i < tools->count; i++) {
        if (rp_json_equals(name, tools->functions[i].name)) return &tools->functions[i];
    }
    return NULL;
}

static rp_status add_function(rp_call *call, const rp_json *tool, rp_tools *tools, rp_error *err) {
    const rp_json_path at = rp_field_path("tools[%zu]", tools->count);
    const rp_json *name, *function = rp_json_get(tool, "function");
    RP_TRY(read_name(tool, at.text, &name, err));
    size_t size, valid = 0;
    const char *text = rp_json_string(name, &size);
    while (valid < size && rp_is_name_byte(text[valid])) valid++;
    if (size == 0 || size > RP_MAX_FUNCTION_NAME || valid < size) {
        return rp_fail_field(err, RP_INVALID, rp_field_path("%s.function.name", at.text).text,
                             "must be 1 to %d letters, digits or any of _-.:/",
                             RP_MAX_FUNCTION_NAME);
    }
    if (find_function(tools, name)) {
        return rp_fail_field(err, RP_INVALID, rp_field_path("%s.function.name", at.text).text,
                             "repeats the name '%s'", text);
    }
    RP_TRY(check_members(function, at.text, err));
    char *copy = rp_call_alloc(call, size + 1, 1);
    if (!copy) return rp_no_memory(err);
    tools->functions[tools->count] = (rp_function){
        .index = tools->count,
        .name = memcpy(copy, text, size),
        .parameters = rp_json_get(function, "parameters"),
        .strict = rp_json_is_true(rp_json_get(function, "strict")),
    };
    tools->count++;
    return RP_OK;
}

/* Moves the function that `choice` names in among the first *n_chosen. */
static rp_status choose(rp_tools *tools, const rp_json *choice, const char *at, size_t *n_chosen,
                        rp_error *err) {
    const rp_json *name;
    RP_TRY(read_name(choice, at, &name, err));
    rp_function *found = find_function(tools, name), *place = &tools->functions[*n_chosen];
    if (!found) {
        return rp_fail_field(err, RP_INVALID, rp_field_path("%s.function.name", at).text,
                             "is '%.128s', which is not in 'tools'", rp_json_string(name, NULL));
    }
    if (found < place) return RP_OK;
    const rp_function chosen = *found;
    *found = *place;
    *place = chosen;
    ++*n_chosen;
    return RP_OK;
}

static rp_status read_allowed(const rp_json *allowed, rp_tools *tools, rp_error *err) {
    static const char at[] = "tool_choice.allowed_tools";
    const rp_json *mode = rp_json_get(allowed, "mode"), *list = rp_json_get(allowed, "tools");
    RP_TRY(expect(allowed, RP_JSON_OBJECT, at, "", err));
    RP_TRY(expect(list, RP_JSON_ARRAY, at, ".tools", err));
    tools->required = rp_json_equals(mode, "required");
    if (!tools->required && !rp_json_equals(mode, "auto")) {
        return rp_fail_field(err, RP_INVALID, rp_field_path("%s.mode", at).text,
                             "must be \"auto\" or \"required\"");
    }
    if (rp_json_count(list) > RP_MAX_TOOLS) {
        return rp_fail_field(err, RP_INVALID, rp_field_path("%s.tools", at).text,
                             "holds more than %d", RP_MAX_TOOLS);
    }
    size_t n_chosen = 0;
    for (size_t i = 0; i < rp_json_count(list); i++) {
        const rp_json_path item = rp_field_path("%s.tools[%zu]", at, i);
        RP_TRY(choose(tools, rp_json_at(list, i), item.text, &n_chosen, err));
    }
    tools->count = n_chosen;
    return RP_OK;
}

static rp_status read_choice(const rp_json *choice, rp_tools *tools, rp_error *err) {
    if (rp_json_equals(rp_json_get(choice, "type"), "allowed_tools")) {
        RP_TRY(read_allowed(rp_json_get(choice, "allowed_tools"), tools, err));
    } else if (rp_json_type_of(choice) == RP_JSON_OBJECT) {
        size_t n_chosen = 0;
        RP_TRY(choose(tools, choice, "tool_choice", &n_chosen, err));
        tools->count = n_chosen;
        tools->required = tools->one_call = true;
    } else if (rp_json_equals(choice, "none")) {
        tools->count = 0;
    } else if (rp_json_equals(choice, "required")) {
        tools->required = true;
    } else if (choice && !rp_json_equals(choice, "auto")) {
        return rp_fail_field(err, RP_INVALID, "tool_choice",
                             "must be \"auto\", \"none\", \"required\" or an object that "
                             "names a function");
    }
    if (!tools->required || tools->count > 0) return RP_OK;
    return rp_fail_field(err, RP_INVALID, "tool_choice",
                         "requires a call, but there is no tool to call");
}

rp_status rp_tools_read(rp_call *call, const rp_json *body, rp_tools *out, rp_error *err) {
    const rp_json *list = NULL;
    bool parallel = true;
    RP_TRY(rp_json_field(body, "tools", RP_JSON_ARRAY, &list, err));
    RP_TRY(rp_json_field_bool(body, "parallel_tool_calls", &parallel, err));
    const size_t count = rp_json_count(list);
    if (count > RP_MAX_TOOLS) {
        return rp_fail_field(err, RP_INVALID, "tools", "holds %zu; the limit is %d", count,
                             RP_MAX_TOOLS);
    }
    *out = (rp_tools){.functions = rp_call_alloc(call, count, sizeof *out->functions),
                      .offered = count > 0,
                      .one_call = !parallel};
    if (!out->functions) return rp_no_memory(err);
    for (size_t i = 0; i < count; i++) RP_TRY(add_function(call, rp_json_at(list, i), out, err));
    return read_choice(rp_json_get(body, "tool_choice"), out, err);
}
