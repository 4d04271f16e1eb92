#include "chat/format.h"

#include "chat/harmony.h"
#include "chat/media.h"
#include "chat/message_json.h"
#include "chat/messages.h"

#define SYSTEM "{\"role\":\"system\",\"content\":\"probe_rules\"}"
#define REMINDER "{\"role\":\"system\",\"content\":\"probe_reminder\"}"
#define USER "{\"role\":\"user\",\"content\":\"probe_question\"}"
#define CALL_WITH(members)                                                                         \
    "{\"id\":\"probe0001\",\"type\":\"function\",\"function\":{\"name\":\"probe_name\","           \
    "\"arguments\":{" members "}}}"
#define CALL CALL_WITH("\"k\":1")
#define RESULT "{\"role\":\"tool\",\"tool_call_id\":\"probe0001\",\"content\":\"probe_result\"}"
#define STEP(members) "{\"role\":\"assistant\"," members "}," RESULT
#define TOOLS                                                                                      \
    "\"tools\":[{\"type\":\"function\",\"function\":{\"name\":\"probe_name\",\"description\":"     \
    "\"probe_purpose\",\"parameters\":{\"type\":\"object\",\"properties\":{\"k\":{\"type\":"       \
    "\"integer\",\"description\":\"k\"}},\"required\":[\"k\"]}}}]"
#define MESSAGES(list) "\"messages\":[" list "]"

const char *const rp_degree_names[RP_DEGREE_COUNT] = {NULL,   "minimal", "low", "medium",
                                                      "high", "xhigh",   "max"};

typedef enum {
    THINKING_ON,
    THINKING_OFF,
    RENAMED_ON,
    RENAMED_OFF,
    NO_THINK,
    TWO_USERS,
    WITH_SYSTEM,
    LATER_SYSTEM,
    THOUGHT,
    LOOP,
    LOOP_WITH_SYSTEM,
    LOOP_WITH_TEXT,
    LOOP_WITH_REASONING,
    LOOP_WITH_THINKING, /* the same, with the reasoning under that name too */
    LOOP_WITH_VALUES,
    LOOP_WITH_USER,
    OFFER,
    OFFER_WITH_SYSTEM,
    FIRST_DEGREE, /* THINKING_ON with each `reasoning_effort` */
    SAMPLE_COUNT = FIRST_DEGREE + RP_DEGREE_COUNT - RP_DEGREE_MINIMAL,
} sample;

#define REASONED_LOOP                                                                              \
    "{" TOOLS "," MESSAGES(                                                                        \
        USER "," STEP("\"reasoning_content\":\"probe_thought\",\"tool_calls\":[" CALL "]")) "}"

static const char *const samples[FIRST_DEGREE] = {
    [THINKING_ON] = "{" MESSAGES(USER) ",\"variables\":{\"enable_thinking\":true}}",
    [THINKING_OFF] = "{" MESSAGES(USER) ",\"variables\":{\"enable_thinking\":false}}",
    [RENAMED_ON] = "{" MESSAGES(USER) ",\"variables\":{\"thinking\":true}}",
    [RENAMED_OFF] = "{" MESSAGES(USER) ",\"variables\":{\"thinking\":false}}",
    [NO_THINK] = "{" MESSAGES("{\"role\":\"system\",\"content\":\"" RP_NO_THINK "\"}," USER) "}",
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
    [LOOP_WITH_REASONING] = REASONED_LOOP,
    [LOOP_WITH_THINKING] = REASONED_LOOP,
    [LOOP_WITH_VALUES] = "{" TOOLS "," MESSAGES(USER "," STEP("\"tool_calls\":[" CALL_WITH(
        "\"b\":true,\"s\":\"probe_text\",\"l\":[\"probe_item\"]") "]")) "}",
    [LOOP_WITH_USER] = "{" TOOLS "," MESSAGES(
        USER ",{\"role\":\"assistant\"},{\"role\":\"user\",\"content\":\"probe_result\"}") "}",
    [OFFER] = "{" TOOLS "," MESSAGES(USER) "}",
    [OFFER_WITH_SYSTEM] = "{" TOOLS "," MESSAGES(SYSTEM "," USER) "}",
};

typedef struct {
    const char *shown; /* what the template must write, without white space */
    rp_call_syntax syntax;
    const char *open, *close, *id, *arguments;
} known_syntax;

/* For templates that write the sample's call. The first is also the generic format's. */
static const known_syntax written_syntaxes[] = {
    {"<tool_call>{\"name\":\"probe_name\",\"arguments\":{\"k\":1}}</tool_call>", RP_CALLS_TAGGED,
     "<tool_call>", "</tool_call>", NULL, NULL},
    {"<|end_header_id|>{\"name\":\"probe_name\",\"parameters\":{\"k\":1}}", RP_CALLS_BARE,
     "<|python_tag|>", NULL, NULL, NULL},
    {"[TOOL_CALLS][{\"name\":\"probe_name\",\"arguments\":{\"k\":1}", RP_CALLS_ARRAY,
     "[TOOL_CALLS]", NULL, NULL, NULL},
    {"[TOOL_CALLS]probe_name[CALL_ID]probe0001[ARGS]{\"k\":1}", RP_CALLS_NAMED, "[TOOL_CALLS]",
     NULL, "[CALL_ID]", "[ARGS]"},
    {"[TOOL_CALLS]probe_name[ARGS]{\"k\":1}", RP_CALLS_NAMED, "[TOOL_CALLS]", NULL, NULL, "[ARGS]"},
    {"<TOOLCALL>[{\"name\":\"probe_name\",\"arguments\":{\"k\":1}}]</TOOLCALL>", RP_CALLS_ARRAY,
     "<TOOLCALL>", "</TOOLCALL>", NULL, NULL},
    {"<tool_call><function=probe_name><parameter=k>1</parameter></function></tool_call>",
     RP_CALLS_XML, "<tool_call>", "</tool_call>", NULL, NULL},
    {"<|tool_call_start|>[probe_name(k=1)]<|tool_call_end|>", RP_CALLS_PYTHON,
     "<|tool_call_start|>", "<|tool_call_end|>", NULL, NULL},
};

/* Values have no quotes there, so we can read that syntax only with these very line breaks. */
static const char XML_LINES[] = "=probe_name>\n<parameter=k>\n1\n</parameter>\n</function>";

/* For templates that write no calls, but tell the model how to. LFM2's only introduces the tools in
 * the words after which its models write their own syntax. */
static const known_syntax described_syntaxes[] = {
    {"<tool_call>{\"name\":<function-name>,\"arguments\":<args-json-object>}</tool_call>",
     RP_CALLS_TAGGED, "<tool_call>", "</tool_call>", NULL, NULL},
    {"<|tool_call|>followedbyaJSONlist", RP_CALLS_ARRAY, "<|tool_call|>", NULL, NULL, NULL},
    {"Listoftools:", RP_CALLS_PYTHON, "<|tool_call_start|>", "<|tool_call_end|>", NULL, NULL},
};

/* Leaves `out` empty if the template refuses the sample. */
static rp_status render(const rp_chat_config *config, const rp_jinja *jinja, sample which,
                        bool as_parts, rp_buffer *out, rp_error *err) {
    static const rp_jinja_limits limits = {.steps = 200000, .memory = 4 << 20};
    rp_json *json = NULL;
    const char *source = samples[which < FIRST_DEGREE ? which : THINKING_ON];
    RP_TRY(rp_json_parse(source, strlen(source), RP_JSON_REQUEST, &json, err));
    rp_message_list messages;
    rp_status status = rp_messages_read(rp_json_get(json, "messages"), &messages, NULL);
    const rp_conversation conversation = {.messages = &messages,
                                          .tools = rp_json_get(json, "tools"),
                                          .variables = rp_json_get(json, "variables"),
                                          .add_generation_prompt = true};
    rp_heap heap = {0};
    rp_value variables = rp_dict_new(&heap), text = RP_UNDEFINED;
    rp_chat_config_add_tokens(config, &heap, variables);
    if (status == RP_OK) {
        status = rp_chat_add_conversation(&conversation, config->modality, &heap, variables, NULL);
    }
    if (which == LOOP_WITH_THINKING)
        rp_add_thinking(&heap, rp_member(&heap, variables, "messages"));
    if (which >= FIRST_DEGREE) {
        const char *name = rp_degree_names[RP_DEGREE_MINIMAL + which - FIRST_DEGREE];
        rp_set_member(&heap, variables, "reasoning_effort", rp_value_text(name));
    }
    rp_shown_media none = {.conversation = &conversation};
    if (status == RP_OK) status = rp_chat_split_contents(&none, as_parts, &heap, variables, NULL);
    rp_shown_media_free(&none);
    if (status == RP_OK) status = rp_jinja_render(jinja, &heap, variables, limits, &text, NULL);
    if (status == RP_OK) rp_buffer_append(out, text.data, text.size);
    rp_heap_free(&heap);
    rp_messages_free(&messages);
    rp_json_free(&json);
    return status == RP_NO_MEMORY || out->failed ? rp_no_memory(err) : RP_OK;
}

static bool holds(const rp_buffer *text, const char *part) {
    return strstr(rp_buffer_string(text), part) != NULL;
}

static bool holds_after(const rp_buffer *text, const char *first, const char *second) {
    const char *found = strstr(rp_buffer_string(text), first);
    return found && strstr(found, second);
}

static bool ends_with(const char *text, size_t size, const char *end) {
    return end && size >= strlen(end) && memcmp(text + size - strlen(end), end, strlen(end)) == 0;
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
    const char *close = format->markers[RP_CALL_CLOSE].text;
    if (format->syntax == RP_CALLS_BARE) return;
    copy_spacing(format->after_open, begin + strlen(open), "");
    if (!close) return;
    for (end -= strlen(close); rp_is_json_space(end[-1]);) end--;
    copy_spacing(format->before_close, end, "");
    const char *text = strstr(both, "probe_text");
    if (text) copy_spacing(format->after_text, text + strlen("probe_text"), open);
    if (find_spaced(both, shown, &end)) copy_spacing(format->between_calls, end, open);
}

static void set_markers(rp_chat_format *format, const known_syntax *known) {
    format->syntax = known->syntax;
    format->markers[RP_CALL_OPEN].text = known->open;
    format->markers[RP_CALL_CLOSE].text = known->close;
    format->markers[RP_CALL_ID].text = known->id;
    format->markers[RP_CALL_ARGUMENTS].text = known->arguments;
}

/* Where no template writes the calls, each tag has a line of its own. */
static void set_usual_spacing(rp_chat_format *format) {
    if (format->syntax != RP_CALLS_TAGGED) return;
    format->after_text[0] = format->between_calls[0] = '\n';
    format->after_open[0] = format->before_close[0] = '\n';
}

static int32_t find_control(const rp_tokenizer *tokenizer, const char *text) {
    const int32_t id = text ? rp_tokenizer_find(tokenizer, text, strlen(text)) : -1;
    return id >= 0 && rp_tokenizer_is_control(tokenizer, id) ? id : -1;
}

/* `texts` ends with NULL. */
static bool are_control(const rp_tokenizer *tokenizer, const char *const *texts) {
    while (*texts && find_control(tokenizer, *texts) >= 0) texts++;
    return !*texts;
}

/* Gemma 4's calls and reasoning. Returns false for any other template, as the next does. */
static bool find_gemma(rp_chat_format *format, const rp_buffer *texts,
                       const rp_tokenizer *tokenizer) {
    static const char *const tokens[] = {"<|channel>",   "<channel|>", "<|tool_call>",
                                         "<tool_call|>", "<|\"|>",     NULL};
    static const rp_marker_kind kinds[] = {RP_THINK_OPEN, RP_THINK_CLOSE, RP_CALL_OPEN,
                                           RP_CALL_CLOSE, RP_STRING_QUOTE};
    if (!holds(&texts[LOOP], "<|tool_call>" RP_GEMMA_CALL "probe_name{k:1}<tool_call|>") ||
        !are_control(tokenizer, tokens)) {
        return false;
    }
    format->syntax = RP_CALLS_GEMMA;
    for (size_t i = 0; i < RP_COUNT(kinds); i++) format->markers[kinds[i]].text = tokens[i];
    format->think_label = "thought";
    format->switches_think = texts[THINKING_ON].size != texts[THINKING_OFF].size;
    format->misplaces_text = holds_after(&texts[LOOP_WITH_TEXT], "<tool_call|>", "probe_text");
    format->drops_no_thought = holds(&texts[THINKING_OFF], RP_GEMMA_NO_THOUGHT) &&
                               !holds(&texts[LOOP], RP_GEMMA_NO_THOUGHT "<|tool_call>");
    format->embeds_results = holds(&texts[LOOP], "<|turn>tool");
    return true;
}

static bool find_harmony(rp_chat_format *format, const rp_buffer *texts,
                         const rp_tokenizer *tokenizer) {
    static const char *const tokens[] = {RP_HARMONY_START,     RP_HARMONY_CHANNEL,
                                         RP_HARMONY_CONSTRAIN, RP_HARMONY_MESSAGE,
                                         RP_HARMONY_END,       NULL};
    const rp_buffer *prompt = &texts[THINKING_ON];
    if (!ends_with(prompt->data, prompt->size, RP_HARMONY_START "assistant") ||
        !are_control(tokenizer, tokens)) {
        return false;
    }
    format->syntax = RP_CALLS_HARMONY;
    format->markers[RP_THINK_OPEN].text = RP_HARMONY_CHANNEL;
    format->markers[RP_THINK_CLOSE].text = RP_HARMONY_END;
    format->markers[RP_HEADER_END].text = RP_HARMONY_MESSAGE;
    format->renames_reasoning = true;
    format->swaps_header =
        holds(&texts[LOOP], RP_HARMONY_BEFORE_NAME "probe_name" RP_HARMONY_AFTER_NAME);
    return true;
}

static void find_syntax(rp_chat_format *format, const rp_buffer *texts) {
    const rp_buffer *loop = &texts[LOOP];
    const char *end;
    const bool shows_all = holds(loop, "probe_purpose") && holds(loop, "probe_result");
    format->shows_calls = holds_after(loop, "probe_question", "probe_name");
    for (size_t i = 0; shows_all && i < RP_COUNT(written_syntaxes); i++) {
        const char *shown = written_syntaxes[i].shown;
        const char *begin = find_spaced(rp_buffer_string(loop), shown, &end);
        const bool is_xml = written_syntaxes[i].syntax == RP_CALLS_XML;
        if (!begin || (is_xml && !holds(loop, XML_LINES))) continue;
        set_markers(format, &written_syntaxes[i]);
        read_spacing(format, begin, end, shown, rp_buffer_string(&texts[LOOP_WITH_TEXT]));
        return;
    }
    const known_syntax *described = NULL;
    for (size_t i = 0; shows_all && !format->shows_calls && i < RP_COUNT(described_syntaxes); i++) {
        if (!find_spaced(rp_buffer_string(loop), described_syntaxes[i].shown, &end)) continue;
        described = &described_syntaxes[i];
    }
    format->omits_calls = described != NULL;
    format->generic = !described;
    set_markers(format, described ? described : &written_syntaxes[0]);
    set_usual_spacing(format);
}

/* Where we write Python calls ourselves, they have Python's words and double quotes. */
static void find_value_spelling(rp_chat_format *format, const rp_buffer *values) {
    const bool is_python = format->syntax == RP_CALLS_PYTHON;
    format->python_words = (is_python && format->omits_calls) || holds(values, "(b=True") ||
                           holds(values, "<parameter=b>\nTrue");
    format->single_quotes = is_python && holds(values, "s='probe_text'");
    format->json_lists = format->single_quotes && holds(values, "l=[\"probe_item\"]");
}

/* Whether the template ignores `reasoning_content`, but leaves a block in a content as it is. */
static void find_omitted_reasoning(rp_chat_format *format, const rp_buffer *texts) {
    format->omits_reasoning = (format->generic || format->omits_calls) &&
                              holds(&texts[THOUGHT], "<think>probe_thought") &&
                              !holds(&texts[LOOP_WITH_THINKING], "probe_thought") &&
                              !holds_after(&texts[THINKING_ON], "probe_question", "<think>");
    const char *end, *question = strstr(rp_buffer_string(&texts[THINKING_OFF]), "probe_question");
    if (question && find_spaced(question, "<think></think>", &end)) {
        copy_spacing(format->after_thought, end, "");
    }
}

static rp_thinking thinking_after(const rp_chat_format *format, const rp_buffer *text) {
    return rp_chat_format_thinking(format, rp_buffer_string(text), text->size);
}

/* How the template shows the reasoning before a call, or the lack of any. */
static void find_shown_reasoning(rp_chat_format *format, const rp_buffer *texts) {
    const rp_buffer *named = &texts[LOOP_WITH_THINKING];
    format->renames_reasoning =
        holds(named, "probe_thought") && !holds(&texts[LOOP_WITH_REASONING], "probe_thought");
    const rp_buffer *on = &texts[THINKING_ON];
    const bool opens_line = ends_with(on->data, on->size, "<think>\n");
    format->copies_reasoning = holds(named, "<think>probe_thought</think>") ||
                               (opens_line && holds(named, "<think>\nprobe_thought</think>"));
    const char *off = strstr(rp_buffer_string(&texts[THINKING_OFF]), "probe_question");
    const char *loop = strstr(rp_buffer_string(&texts[LOOP]), "probe_question");
    format->shows_no_thought = off && loop && strncmp(loop, off, strlen(off)) == 0;
    if (!format->shows_no_thought) return;
    copy_spacing(format->before_calls, loop + strlen(off), format->markers[RP_CALL_OPEN].text);
}

static void find_thinking(rp_chat_format *format, const rp_buffer *texts,
                          const rp_tokenizer *tokenizer) {
    const rp_buffer *on = &texts[THINKING_ON], *off = &texts[THINKING_OFF];
    const bool drops_thoughts =
        holds(&texts[THOUGHT], "probe_text") && !holds(&texts[THOUGHT], "probe_thought");
    format->renames_switch =
        on->size == off->size && texts[RENAMED_ON].size != texts[RENAMED_OFF].size;
    const bool tags_answer = holds_after(&texts[RENAMED_ON], "<think></think>", "<response>");
    if (tags_answer) {
        format->markers[RP_ANSWER_OPEN].text = "<response>";
        format->markers[RP_ANSWER_CLOSE].text = "</response>";
    }
    if (drops_thoughts || tags_answer || holds(on, "<think>") || holds(off, "<think>") ||
        rp_tokenizer_find(tokenizer, "<think>", strlen("<think>")) >= 0) {
        format->markers[RP_THINK_OPEN].text = "<think>";
        format->markers[RP_THINK_CLOSE].text = "</think>";
        format->switches_think = on->size != off->size || tags_answer;
        format->heeds_no_think = thinking_after(format, off) == RP_THINKING_OPEN &&
                                 thinking_after(format, &texts[NO_THINK]) == RP_THINKING_CLOSED;
        find_omitted_reasoning(format, texts);
        find_shown_reasoning(format, texts);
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

/* The template's own words in `text`, which stand where `with_system` has the sample's system
 * message. Returns their size, which is 0 if the two texts differ elsewhere too. */
static size_t find_default_system(const rp_buffer *text, const rp_buffer *with_system,
                                  const char **out) {
    const char *given = rp_buffer_string(with_system), *rules = strstr(given, "probe_rules");
    *out = rp_buffer_string(text);
    if (!rules) return 0;
    const char *rest = rules + strlen("probe_rules");
    const size_t before = (size_t)(rules - given), around = before + strlen(rest);
    if (text->size <= around || memcmp(text->data, given, before) != 0 ||
        !ends_with(text->data, text->size, rest)) {
        return 0;
    }
    *out += before;
    return text->size - around;
}

/* Copies the sentences that the default system message has in the sample `asked`, from the first
 * that it does not always have, provided that they name the marker. The date comes before them. */
static void find_instruction(char out[RP_INSTRUCTION_SIZE], const char *marker,
                             const rp_buffer *texts, sample asked, sample with_system) {
    const char *usual, *text;
    const size_t usual_size = find_default_system(&texts[RENAMED_OFF], &texts[WITH_SYSTEM], &usual);
    const size_t size = find_default_system(&texts[asked], &texts[with_system], &text);
    size_t begin = 0;
    for (size_t i = 0; i < size && i < usual_size && text[i] == usual[i]; i++) {
        if (text[i] == '.') begin = (size_t)(skip_space(text + i + 1) - text);
    }
    if (!marker || begin >= size || size - begin >= RP_INSTRUCTION_SIZE) return;
    if (!memmem(text + begin, size - begin, marker, strlen(marker))) return;
    memcpy(out, text + begin, size - begin);
}

/* Granite 3.1 spells <tool_call> in place of the token that its instruction names, and 3.3 does
 * not. Only a word of that instruction tells them apart, so either is accepted from both. */
static void find_alias(rp_chat_format *format, const rp_buffer *loop) {
    if (format->markers[RP_CALL_OPEN].control < 0) return;
    format->call_alias = "<tool_call>";
    format->prefers_alias = holds(loop, "respond with <|tool_call|>");
}

static bool goes_on_with_space(const rp_buffer *text, const rp_buffer *start) {
    return start->size > 0 && text->size > start->size &&
           memcmp(text->data, start->data, start->size) == 0 && text->data[start->size] == ' ';
}

static void describe(rp_chat_format *format, const rp_buffer *texts,
                     const rp_tokenizer *tokenizer) {
    if (!find_gemma(format, texts, tokenizer) && !find_harmony(format, texts, tokenizer)) {
        find_syntax(format, texts);
        find_value_spelling(format, &texts[LOOP_WITH_VALUES]);
        find_thinking(format, texts, tokenizer);
    }
    for (int i = FIRST_DEGREE; i < SAMPLE_COUNT; i++) {
        const int degree = RP_DEGREE_MINIMAL + i - FIRST_DEGREE;
        /* gpt-oss's template prints any word, but the model knows three. */
        const bool is_known = format->syntax != RP_CALLS_HARMONY ||
                              (degree >= RP_DEGREE_LOW && degree <= RP_DEGREE_HIGH);
        format->takes_degree[degree] = texts[i].size > 0 && is_known;
    }
    for (size_t i = 0; i < RP_MARKER_COUNT; i++) {
        format->markers[i].control = find_control(tokenizer, format->markers[i].text);
    }
    if (format->omits_calls && format->syntax == RP_CALLS_ARRAY) find_alias(format, &texts[LOOP]);
    find_instruction(format->tools_instruction, format->markers[RP_CALL_OPEN].text, texts, OFFER,
                     OFFER_WITH_SYSTEM);
    find_instruction(format->thinking_instruction, format->markers[RP_ANSWER_OPEN].text, texts,
                     RENAMED_ON, WITH_SYSTEM);
    format->result_is_user =
        format->omits_calls &&
        strcmp(rp_buffer_string(&texts[LOOP]), rp_buffer_string(&texts[LOOP_WITH_USER])) == 0;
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
    rp_status status = render(config, jinja, THINKING_ON, false, &text, err);
    if (status == RP_OK && !holds(&text, "probe_question")) {
        status = render(config, jinja, THINKING_ON, true, &text, err);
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
        status = render(config, jinja, (sample)i, out->needs_parts, &texts[i], err);
    }
    describe(out, texts, tokenizer);
    if (status == RP_OK) status = find_turn_marks(out, &texts[WITH_SYSTEM], tokenizer, err);
    if (status == RP_OK) status = find_turn_marks(out, &texts[THOUGHT], tokenizer, err);
    for (size_t i = 0; i < SAMPLE_COUNT; i++) rp_buffer_free(&texts[i]);
    return status;
}

rp_thinking rp_chat_format_thinking(const rp_chat_format *format, const char *text, size_t size) {
    if (format->syntax == RP_CALLS_HARMONY) return RP_THINKING_UNSAID;
    while (size > 0 && rp_is_json_space(text[size - 1])) size--;
    if (ends_with(text, size, format->think_label)) size -= strlen(format->think_label);
    if (ends_with(text, size, format->markers[RP_THINK_OPEN].text)) return RP_THINKING_OPEN;
    if (ends_with(text, size, format->markers[RP_THINK_CLOSE].text)) return RP_THINKING_CLOSED;
    return RP_THINKING_UNSAID;
}

rp_reasoning_marks rp_chat_format_reasoning(const rp_chat_format *format, rp_thinking thinking) {
    return (rp_reasoning_marks){format->markers[RP_THINK_OPEN], format->markers[RP_THINK_CLOSE],
                                thinking == RP_THINKING_OPEN, format->markers[RP_ANSWER_OPEN],
                                format->markers[RP_HEADER_END]};
}

void rp_spell_id(uint64_t number, char *out, size_t count) {
    static const char digits[] = "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";
    for (size_t i = 0; i < count; i++, number /= 62) out[i] = digits[number % 62];
}
