/* The fields that switch a model's reasoning on or off, or bound it. Each server and provider has
 * its own, and clients send them in any chat dialect. If they disagree, off wins. */
#include "server/fields.h"

void rp_switch_reasoning(rp_settings *settings, bool on) {
    if (settings->effort == RP_EFFORT_NONE) return;
    settings->effort = on ? RP_EFFORT_SOME : RP_EFFORT_NONE;
}

static rp_status read_switch(const rp_field_input *input, rp_error *err) {
    bool on = false;
    RP_TRY(rp_json_field_bool(input->object, input->name, &on, err));
    rp_switch_reasoning(input->settings, on);
    return RP_OK;
}

bool rp_read_degree(rp_settings *settings, const rp_json *name) {
    for (rp_reasoning_degree degree = RP_DEGREE_MINIMAL; degree < RP_DEGREE_COUNT; degree++) {
        if (!rp_json_equals(name, rp_degree_names[degree])) continue;
        if (settings->degree == RP_DEGREE_UNSAID || degree < settings->degree) {
            settings->degree = degree;
        }
        return true;
    }
    return false;
}

static rp_status read_effort(const rp_field_input *input, rp_error *err) {
    const bool on = rp_read_degree(input->settings, input->value);
    if (on || rp_json_equals(input->value, "none")) {
        rp_switch_reasoning(input->settings, on);
        return RP_OK;
    }
    return rp_fail_field(err, RP_INVALID, input->name,
                         "must be none, minimal, low, medium, high, xhigh or max");
}

/* Ollama's, which is a switch or an effort. */
static rp_status read_think(const rp_field_input *input, rp_error *err) {
    return (rp_json_type_of(input->value) == RP_JSON_STRING ? read_effort : read_switch)(input,
                                                                                         err);
}

/* -1 is no budget. Of several budgets, the smallest holds. */
rp_status rp_field_reasoning_budget(const rp_field_input *input, rp_error *err) {
    rp_request *request = &input->settings->request;
    int32_t budget = -1;
    RP_TRY(rp_json_field_int(input->object, input->name, -1, INT32_MAX, &budget, err));
    if (budget == 0) rp_switch_reasoning(input->settings, false);
    if (budget < 0 || (request->limits_reasoning && request->reasoning_budget < budget)) {
        return RP_OK;
    }
    request->limits_reasoning = true;
    request->reasoning_budget = budget;
    return RP_OK;
}

/* A bare true or false, or an object with these members. */
static rp_status read_members(const rp_field_input *input, const rp_field *members, rp_error *err) {
    if (rp_json_type_of(input->value) == RP_JSON_BOOL) return read_switch(input, err);
    const rp_json *object = NULL;
    RP_TRY(rp_json_field(input->object, input->name, RP_JSON_OBJECT, &object, err));
    return rp_within(err, rp_fields_read(members, object, input->call, input->settings, err),
                     input->name);
}

static rp_status read_type(const rp_field_input *input, rp_error *err) {
    const rp_json *type = input->value;
    const bool on = rp_json_equals(type, "enabled") || rp_json_equals(type, "adaptive") ||
                    rp_json_equals(type, "auto");
    if (!on && !rp_json_equals(type, "disabled")) {
        return rp_fail_field(err, RP_INVALID, "type",
                             "must be enabled, adaptive, auto or disabled");
    }
    rp_switch_reasoning(input->settings, on);
    return RP_OK;
}

rp_status rp_field_thinking(const rp_field_input *input, rp_error *err) {
    static const rp_field members[] = {
        RP_CUSTOM("type", read_type), RP_CUSTOM("budget_tokens", rp_field_reasoning_budget), {0}};
    return read_members(input, members, err);
}

/* The row's `least` is the value, 0 or 1, that asks for a reply without the reasoning. */
static rp_status read_hiding(const rp_field_input *input, rp_error *err) {
    bool value = false;
    RP_TRY(rp_json_field_bool(input->object, input->name, &value, err));
    if (value == (input->field->least > 0)) input->settings->hides_reasoning = input->field->word;
    return RP_OK;
}

static rp_status read_reasoning(const rp_field_input *input, rp_error *err) {
    static const rp_field members[] = {
        RP_CUSTOM("effort", read_effort),
        RP_CUSTOM("enabled", read_switch),
        RP_CUSTOM("max_tokens", rp_field_reasoning_budget),
        {.name = "exclude", .read = read_hiding, .least = 1, .word = "reasoning.exclude"},
        {0},
    };
    return read_members(input, members, err);
}

/* These two ask for the reasoning inside the content, with its markers. */

static rp_status read_separate(const rp_field_input *input, rp_error *err) {
    bool separate = true;
    RP_TRY(rp_json_field_bool(input->object, input->name, &separate, err));
    if (!separate) input->settings->unmet_by_reasoning = input->name;
    return RP_OK;
}

static rp_status read_format(const rp_field_input *input, rp_error *err) {
    const char *format = "";
    RP_TRY(rp_json_field_string(input->object, input->name, &format, NULL, err));
    if (strcmp(format, "hidden") == 0) {
        input->settings->hides_reasoning = input->name;
    } else if (strcmp(format, "auto") != 0 && strcmp(format, "deepseek") != 0 &&
               strcmp(format, "parsed") != 0) {
        input->settings->unmet_by_reasoning = input->name;
    }
    return RP_OK;
}

const rp_field rp_reasoning_fields[] = {
    RP_CUSTOM("reasoning_effort", read_effort),
    RP_CUSTOM("reasoning", read_reasoning),
    RP_CUSTOM("enable_thinking", read_switch),
    RP_CUSTOM("think", read_think),
    RP_CUSTOM("thinking_budget_tokens", rp_field_reasoning_budget),
    RP_CUSTOM("reasoning_budget_tokens", rp_field_reasoning_budget),
    RP_CUSTOM("thinking_token_budget", rp_field_reasoning_budget),
    RP_CUSTOM("thinking_budget", rp_field_reasoning_budget),
    {.name = "include_reasoning", .read = read_hiding, .word = "include_reasoning"},
    RP_CUSTOM("separate_reasoning", read_separate),
    RP_CUSTOM("reasoning_format", read_format),
    {0},
};
