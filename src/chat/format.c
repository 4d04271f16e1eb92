#include "chat/format.h"

#include "chat/media.h"

#define SYSTEM "{\"role\":\"system\",\"content\":\"probe_rules\"}"
#define REMINDER "{\"role\":\"system\",\"content\":\"probe_reminder\"}"
#define USER "{\"role\":\"user\",\"content\":\"probe_question\"}"
#define CALL                                                                                       \
    "{\"id\":\"probe0001\",\"type\":\"function\",\"function\":{\"name\":\"probe_name\","           \
    "\"arguments\":{\"k\":1}}}"
#define RESULT "{\"role\":\"tool\",\"tool_call_id\":\"probe0001\",\"content\":\"probe_result\"}"
#define STEP(members) "{\"role\":\"assistant\"," members "}," RESULT
#define TOOLS                                                                                      \
    "\"tools\":[{\"type\":\"function\",\"function\":{\"name\":\"probe_name\",\"description\":"     \
    "\"probe_purpose\",\"parameters\":{\"type\":\"object\",\"properties\":{\"k\":{\"type\":"       \
    "\"integer\",\"description\":\"k\"}},\"required\":[\"k\"]}}}]"
#define MESSAGES(list) "\"messages\":[" list "]"

typedef enum {
    THINKING_ON,
    THINKING_OFF,
    RENAMED_ON,
    RENAMED_OFF,
    TWO_USERS,
    WITH_SYSTEM,
    LATER_SYSTEM,
    THOUGHT,
    LOOP,
    LOOP_WITH_SYSTEM,
    LOOP_WITH_TEXT,
    SAMPLE_COUNT,
} sample;

static const char *const samples[SAMPLE_COUNT] = {
    [THINKING_ON] = "{" MESSAGES(USER) ",\"variables\":{\"enable_thinking\":true}}",
    [THINKING_OFF] = "{" MESSAGES(USER) ",\"variables\":{\"enable_thinking\":false}}",
    [RENAMED_ON] = "{" MESSAGES(USER) ",\"variables\":{\"thinking\":true}}",
    [RENAMED_OFF] = "{" MESSAGES(USER) ",\"variables\":{\"thinking\":false}}",
    [TWO_USERS] = "{" MESSAGES(USER "," USER) "}",
    [WITH_SYSTEM] = "{" MESSAGES(SYSTEM "," USER) "}",
    [LATER_SYSTEM] = "{" MESSAGES(SYSTEM "," USER "," REMINDER) "}",
    [THOUGHT] = "{" MESSAGES(USER ",{\"role\":\"assistant\",\"content\":\"<think>probe_thought"
                                  "</think>probe_text\"}," USER) "}",
    [LOOP] = "{" TOOLS "," MESSAGES(USER "," STEP("\"tool_calls\":[" CALL "]")) "}",
    [LOOP_WITH_SYSTEM] =
        "{" TOOLS "," MESSAGES(SYSTEM "," USER "," STEP("\"tool_calls\":[" CALL "]")) "}",
    [LOOP_WITH_TEXT] = "{" TOOLS "," MESSAGES(
        USER "," STEP("\"content\":\"probe_text\",\"tool_calls\":[" CALL "," CALL "]")) "}",
};

/* `shown` is the sample's call as the template must write it, without white space. */
static const struct {
    const char *shown;
    rp_call_syntax syntax;
    const char *open, *close, *id, *arguments;
} syntaxes[] = {
    {"<tool_call>{\"name\":\"probe_name\",\"arguments\":{\"k\":1}}</tool_call>", RP_CALLS_TAGGED,
     "<tool_call>", "</tool_call>", NULL, NULL},
    {"<|end_header_id|>{\"name\":\"probe_name\",\"parameters\":{\"k\":1}}", RP_CALLS_BARE,
     "<|python_tag|>", NULL, NULL, NULL},
    {"[TOOL_CALLS][{\"name\":\"probe_name\",\"arguments\":{\"k\":1}", RP_CALLS_ARRAY,
     "[TOOL_CALLS]", NULL, NULL, NULL},
    {"[TOOL_CALLS]probe_name[CALL_ID]probe0001[ARGS]{\"k\":1}", RP_CALLS_NAMED, "[TOOL_CALLS]",
     NULL, "[CALL_ID]", "[ARGS]"},
    {"[TOOL_CALLS]probe_name[ARGS]{\"k\":1}", RP_CALLS_NAMED, "[TOOL_CALLS]", NULL, NULL, "[ARGS]"},
};

/* Leaves `out` empty if the template refuses the sample. */
static rp_status render(const rp_chat_config *config, const rp_jinja *jinja, const char *request,
                        bool as_parts, rp_buffer *out, rp_error *err) {
    static const rp_jinja_limits limits = {.steps = 200000, .memory = 4 << 20};
    rp_json *json = NULL;
    RP_TRY(rp_json_parse(request, strlen(request), RP_JSON_REQUEST, &json, err));
    const rp_conversation conversation = {.messages = rp_json_get(json, "messages"),
                                          .tools = rp_json_get(json, "tools"),
                                          .variables = rp_json_get(json, "variables"),
                                          .add_generation_prompt = true};
    rp_heap heap = {0};
    rp_value variables = rp_dict_new(&heap), text = RP_UNDEFINED;
    rp_chat_config_add_tokens(config, &heap, variables);
    rp_status status =
        rp_chat_add_conversation(&conversation, config->sense, &heap, variables, NULL);
    rp_shown_media none = {.conversation = &conversation};
    if (status == RP_OK) status = rp_chat_split_contents(&none, as_parts, &heap, variables, NULL);
    rp_shown_media_free(&none);
    if (status == RP_OK) status = rp_jinja_render(jinja, &heap, variables, limits, &text, NULL);
    if (status == RP_OK) rp_buffer_append(out, text.data, text.size);
    rp_heap_free(&heap);
    rp_json_free(&json);
    return status == RP_NO_MEMORY || out->failed ? rp_no_memory(err) : RP_OK;
}

static bool holds(const rp_buffer *text, const char *part) {
    return strstr(rp_buffer_string(text), part) != NULL;
}

static const char *skip_space(const char *text) {
    while (rp_is_json_space(*text)) text++;
    return text;
}

/* Where `wanted` first starts in the text, white space aside; or NULL. *end is where it stops. */
static const char *find_spaced(const char *text, const char *wanted, const char **end) {
    for (; (text = strchr(text, wanted[0])); text++) {
        const char *at = text, *due = wanted;
        for (; *due && *skip_space(at) == *due; due++) at = skip_space(at) + 1;
        *end = at;
        if (!*due) return text;
    }
    return NULL;
}

/* The white space at `from`, if it is short and `next` follows it. */
static void copy_spacing(char out[RP_SPACING_SIZE], const char *from, const char *next) {
    const size_t size = (size_t)(skip_space(from) - from);
    if (size >= RP_SPACING_SIZE || strncmp(from + size, next, strlen(next)) != 0) return;
    memset(out, 0, RP_SPACING_SIZE);
    memcpy(out, from, size);
}

/* From the sample's call, which is [begin, end) and looks like `shown`, and from `both`, which has
 * text and two calls. */
static void read_spacing(rp_chat_format *format, const char *begin, const char *end,
                         const char *shown, const char *both) {
    const char *open = format->markers[RP_CALL_OPEN].text;
    if (format->syntax == RP_CALLS_BARE) return;
    copy_spacing(format->after_open, begin + strlen(open), "");
    if (format->syntax != RP_CALLS_TAGGED) return;
    while (end[-1] != '}') end--;
    copy_spacing(format->before_close, end, "");
    const char *text = strstr(both, "probe_text");
    if (text) copy_spacing(format->after_text, text + strlen("probe_text"), open);
    if (find_spaced(both, shown, &end)) copy_spacing(format->between_calls, end, open);
}

static void set_markers(rp_chat_format *format, size_t row) {
    format->syntax = syntaxes[row].syntax;
    format->markers[RP_CALL_OPEN].text = syntaxes[row].open;
    format->markers[RP_CALL_CLOSE].text = syntaxes[row].close;
    format->markers[RP_CALL_ID].text = syntaxes[row].id;
    format->markers[RP_CALL_ARGUMENTS].text = syntaxes[row].arguments;
}

static void find_syntax(rp_chat_format *format, const rp_buffer *texts) {
    const rp_buffer *loop = &texts[LOOP];
    const char *end;
    const bool shows_all = holds(loop, "probe_purpose") && holds(loop, "probe_result");
    for (size_t i = 0; shows_all && i < RP_COUNT(syntaxes); i++) {
        const char *shown = syntaxes[i].shown;
        const char *begin = find_spaced(rp_buffer_string(loop), shown, &end);
        if (!begin) continue;
        set_markers(format, i);
        read_spacing(format, begin, end, shown, rp_buffer_string(&texts[LOOP_WITH_TEXT]));
        return;
    }
    format->generic = true;
    set_markers(format, 0);
    format->after_text[0] = format->between_calls[0] = '\n';
    format->after_open[0] = format->before_close[0] = '\n';
}

static int32_t find_control(const rp_tokenizer *tokenizer, const char *text) {
    const int32_t id = text ? rp_tokenizer_find(tokenizer, text, strlen(text)) : -1;
    return id >= 0 && rp_tokenizer_is_control(tokenizer, id) ? id : -1;
}

static void find_thinking(rp_chat_format *format, const rp_buffer *texts,
                          const rp_tokenizer *tokenizer) {
    const rp_buffer *on = &texts[THINKING_ON], *off = &texts[THINKING_OFF];
    const bool drops_thoughts =
        holds(&texts[THOUGHT], "probe_text") && !holds(&texts[THOUGHT], "probe_thought");
    format->renames_switch =
        on->size == off->size && texts[RENAMED_ON].size != texts[RENAMED_OFF].size;
    if (drops_thoughts || holds(on, "<think>") || holds(off, "<think>") ||
        rp_tokenizer_find(tokenizer, "<think>", strlen("<think>")) >= 0) {
        format->markers[RP_THINK_OPEN].text = "<think>";
        format->markers[RP_THINK_CLOSE].text = "</think>";
        format->switches_think = on->size != off->size;
    } else if (find_control(tokenizer, "[THINK]") >= 0) {
        format->markers[RP_THINK_OPEN].text = "[THINK]";
        format->markers[RP_THINK_CLOSE].text = "[/THINK]";
    }
}

static bool is_new_turn_mark(const rp_chat_format *format, const rp_tokenizer *tokenizer,
                             int32_t id) {
    size_t size;
    const char *text = rp_tokenizer_bytes(tokenizer, id, &size);
    const bool is_tag = size > 2 && ((text[0] == '<' && text[size - 1] == '>') ||
                                     (text[0] == '[' && text[size - 1] == ']'));
    if (!is_tag || rp_tokenizer_is_control(tokenizer, id)) return false;
    for (size_t i = 0; i < RP_MARKER_COUNT; i++) { /* the model writes these itself */
        const char *marker = format->markers[i].text;
        if (marker && strlen(marker) == size && memcmp(marker, text, size) == 0) return false;
    }
    for (size_t i = 0; i < format->n_turn_marks; i++) {
        if (format->turn_marks[i] == id) return false;
    }
    return true;
}

static rp_status find_turn_marks(rp_chat_format *format, const rp_buffer *text,
                                 const rp_tokenizer *tokenizer, rp_error *err) {
    rp_tokens tokens = {0};
    const rp_status status = rp_tokenizer_encode(tokenizer, rp_buffer_string(text), text->size,
                                                 NULL, false, &tokens, NULL);
    for (size_t i = 0; i < tokens.count && format->n_turn_marks < RP_MAX_TURN_MARKS; i++) {
        if (!is_new_turn_mark(format, tokenizer, tokens.ids[i])) continue;
        format->turn_marks[format->n_turn_marks++] = tokens.ids[i];
    }
    rp_tokens_free(&tokens);
    return status == RP_NO_MEMORY ? rp_no_memory(err) : RP_OK;
}

static bool holds_after(const rp_buffer *text, const char *first, const char *second) {
    const char *found = strstr(rp_buffer_string(text), first);
    return found && strstr(found, second);
}

static bool goes_on_with_space(const rp_buffer *text, const rp_buffer *start) {
    return start->size > 0 && text->size > start->size &&
           memcmp(text->data, start->data, start->size) == 0 && text->data[start->size] == ' ';
}

static void describe(rp_chat_format *format, const rp_buffer *texts,
                     const rp_tokenizer *tokenizer) {
    find_syntax(format, texts);
    find_thinking(format, texts, tokenizer);
    for (size_t i = 0; i < RP_MARKER_COUNT; i++) {
        format->markers[i].control = find_control(tokenizer, format->markers[i].text);
    }
    format->shows_calls = holds_after(&texts[LOOP], "probe_question", "probe_name");
    format->spaces_reply = goes_on_with_space(&texts[THOUGHT], &texts[THINKING_ON]);
    format->alternates = texts[THINKING_ON].size > 0 && texts[TWO_USERS].size == 0;
    format->refuses_system = texts[THINKING_ON].size > 0 && texts[WITH_SYSTEM].size == 0;
    format->one_system = !holds(&texts[LATER_SYSTEM], "probe_rules") ||
                         !holds_after(&texts[LATER_SYSTEM], "probe_question", "probe_reminder");
    format->loses_system =
        !holds(&texts[format->generic ? WITH_SYSTEM : LOOP_WITH_SYSTEM], "probe_rules");
}

static rp_status needs_parts(const rp_chat_config *config, const rp_jinja *jinja, bool *out,
                             rp_error *err) {
    rp_buffer text = {0};
    rp_status status = render(config, jinja, samples[THINKING_ON], false, &text, err);
    if (status == RP_OK && !holds(&text, "probe_question")) {
        status = render(config, jinja, samples[THINKING_ON], true, &text, err);
        *out = holds(&text, "probe_question");
    }
    rp_buffer_free(&text);
    return status;
}

rp_status rp_chat_format_probe(const rp_chat_config *config, const rp_jinja *jinja,
                               const rp_tokenizer *tokenizer, rp_chat_format *out, rp_error *err) {
    rp_buffer texts[SAMPLE_COUNT] = {0};
    *out = (rp_chat_format){0};
    rp_status status = jinja ? needs_parts(config, jinja, &out->needs_parts, err) : RP_OK;
    for (size_t i = 0; jinja && status == RP_OK && i < SAMPLE_COUNT; i++) {
        status = render(config, jinja, samples[i], out->needs_parts, &texts[i], err);
    }
    describe(out, texts, tokenizer);
    if (status == RP_OK) status = find_turn_marks(out, &texts[WITH_SYSTEM], tokenizer, err);
    if (status == RP_OK) status = find_turn_marks(out, &texts[THOUGHT], tokenizer, err);
    for (size_t i = 0; i < SAMPLE_COUNT; i++) rp_buffer_free(&texts[i]);
    return status;
}

static bool ends_with(const char *text, size_t size, const char *end) {
    return end && size >= strlen(end) && memcmp(text + size - strlen(end), end, strlen(end)) == 0;
}

rp_thinking rp_chat_format_thinking(const rp_chat_format *format, const char *text, size_t size) {
    while (size > 0 && rp_is_json_space(text[size - 1])) size--;
    if (ends_with(text, size, format->markers[RP_THINK_OPEN].text)) return RP_THINKING_OPEN;
    if (ends_with(text, size, format->markers[RP_THINK_CLOSE].text)) return RP_THINKING_CLOSED;
    return RP_THINKING_UNSAID;
}

rp_reasoning_marks rp_chat_format_reasoning(const rp_chat_format *format, rp_thinking thinking) {
    return (rp_reasoning_marks){format->markers[RP_THINK_OPEN], format->markers[RP_THINK_CLOSE],
                                thinking == RP_THINKING_OPEN};
}

void rp_spell_id(uint64_t number, char *out, size_t count) {
    static const char digits[] = "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";
    for (size_t i = 0; i < count; i++, number /= 62) out[i] = digits[number % 62];
}
