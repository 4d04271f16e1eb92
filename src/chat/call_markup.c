#include "chat/call_markup.h"

#include "chat/harmony.h"

enum { MAX_MARKUP = 256 + RP_MAX_FUNCTION_NAME };

rp_markup rp_markup_begin(const rp_reply_form *form, const char *text, size_t size, bool ended) {
    const bool full = size >= MAX_MARKUP;
    return (rp_markup){form, text, text + (full ? MAX_MARKUP : size), ended || full, RP_MATCH_YES};
}

static bool is_going(const rp_markup *m) {
    return m->state == RP_MATCH_YES;
}

/* Whether there is a byte to look at. If not, the match cannot go on. */
static bool has_byte(rp_markup *m) {
    if (is_going(m) && m->at == m->end) m->state = m->ended ? RP_MATCH_NO : RP_MATCH_UNDECIDED;
    return is_going(m);
}

static void exact(rp_markup *m, const char *text) {
    for (; *text && has_byte(m); text++) {
        if (*m->at == *text) {
            m->at++;
        } else {
            m->state = RP_MATCH_NO;
        }
    }
}

static void space(rp_markup *m) {
    while (has_byte(m) && rp_is_json_space(*m->at)) m->at++;
}

static void word(rp_markup *m, const char *text) {
    space(m);
    exact(m, text);
}

void rp_markup_marker(rp_markup *markup, rp_marker_kind kind) {
    const rp_marker *marker = &markup->form->format->markers[kind];
    const char control[] = {rp_control_byte(kind), 0};
    if (marker->text) {
        exact(markup, marker->control >= 0 ? control : marker->text);
    } else if (is_going(markup)) {
        markup->state = RP_MATCH_NO;
    }
}

void rp_markup_answer_end(rp_markup *markup) {
    rp_markup_marker(markup, RP_ANSWER_CLOSE);
    if (!is_going(markup)) return;
    space(markup);
    if (markup->state != RP_MATCH_UNDECIDED) {
        markup->state = markup->at == markup->end ? RP_MATCH_YES : RP_MATCH_NO;
    }
}

/* Goes on from `tried`, a copy that went ahead, unless that failed. Returns whether it matched. */
static bool adopt(rp_markup *m, const rp_markup *tried) {
    if (tried->state != RP_MATCH_NO) *m = *tried;
    return is_going(tried);
}

static bool maybe_word(rp_markup *m, const char *text) {
    rp_markup tried = *m;
    word(&tried, text);
    return adopt(m, &tried);
}

static bool maybe_marker(rp_markup *m, rp_marker_kind kind) {
    rp_markup tried = *m;
    rp_markup_marker(&tried, kind);
    return adopt(m, &tried);
}

static bool maybe_exact(rp_markup *m, const char *text) {
    rp_markup tried = *m;
    exact(&tried, text);
    return adopt(m, &tried);
}

void rp_markup_text(rp_markup *markup, const char *text) {
    exact(markup, text);
}

void rp_markup_think_open(rp_markup *markup) {
    const char *label = markup->form->format->think_label;
    rp_markup_marker(markup, RP_THINK_OPEN);
    if (label && is_going(markup)) maybe_exact(markup, label);
}

static void open_calls(rp_markup *m) {
    const char *alias = m->form->format->call_alias;
    if (!alias) {
        rp_markup_marker(m, RP_CALL_OPEN);
    } else if (!maybe_marker(m, RP_CALL_OPEN)) {
        exact(m, alias);
    }
}

static size_t function_name(rp_markup *m) {
    const char *begin = m->at;
    while (has_byte(m) && rp_is_name_byte(*m->at)) m->at++;
    if (!is_going(m)) return 0;
    const size_t size = (size_t)(m->at - begin);
    for (size_t i = 0; i < m->form->n_names; i++) {
        const char *name = m->form->names[i];
        if (strncmp(name, begin, size) == 0 && name[size] == 0) return i;
    }
    m->state = RP_MATCH_NO;
    return 0;
}

static const char *short_id(rp_markup *m) {
    const char *begin = m->at;
    while (has_byte(m) && rp_is_alphanumeric(*m->at)) m->at++;
    return m->at - begin == RP_SHORT_ID_SIZE ? begin : NULL;
}

static size_t object_head(rp_markup *m) {
    word(m, "{");
    if (maybe_word(m, "\"type\"")) { /* Llama copies this from the definitions */
        word(m, ":");
        word(m, "\"function\"");
        word(m, ",");
    }
    word(m, "\"name\"");
    word(m, ":");
    word(m, "\"");
    const size_t function = function_name(m);
    exact(m, "\"");
    word(m, ",");
    if (!maybe_word(m, "\"arguments\"")) word(m, "\"parameters\"");
    word(m, ":");
    return function;
}

/* Qwen3-Coder often leaves out the marker. */
static size_t xml_head(rp_markup *m) {
    if (maybe_marker(m, RP_CALL_OPEN)) space(m);
    exact(m, RP_XML_FUNCTION);
    const size_t function = function_name(m);
    exact(m, ">");
    return function;
}

static size_t python_head(rp_markup *m) {
    space(m);
    const size_t function = function_name(m);
    exact(m, "(");
    return function;
}

static size_t gemma_head(rp_markup *m) {
    rp_markup_marker(m, RP_CALL_OPEN);
    exact(m, RP_GEMMA_CALL);
    const size_t function = function_name(m);
    exact(m, "{");
    return function;
}

rp_call_head rp_markup_head(rp_markup *markup, bool fresh, bool after_call) {
    const rp_call_syntax syntax = markup->form->format->syntax;
    if (syntax == RP_CALLS_GEMMA) return (rp_call_head){.function = gemma_head(markup)};
    if (syntax == RP_CALLS_XML) return (rp_call_head){.function = xml_head(markup)};
    const bool is_list = rp_calls_are_listed(syntax);
    rp_call_head head = {0};
    if (syntax == RP_CALLS_BARE && fresh) {
        if (after_call && maybe_word(markup, ";")) space(markup);
        maybe_marker(markup, RP_CALL_OPEN);
    } else if (!is_list || !fresh || !after_call || !maybe_word(markup, ",")) {
        open_calls(markup);
        if (is_list) word(markup, "[");
    }
    if (syntax == RP_CALLS_PYTHON) return (rp_call_head){.function = python_head(markup)};
    if (syntax == RP_CALLS_NAMED) {
        space(markup);
        head.function = function_name(markup);
        if (maybe_marker(markup, RP_CALL_ID)) head.short_id = short_id(markup);
        rp_markup_marker(markup, RP_CALL_ARGUMENTS);
    } else {
        head.function = object_head(markup);
    }
    word(markup, "{");
    if (is_going(markup)) markup->at--;
    return head;
}

/* Takes one byte of a header, or the channel or the recipient that starts there. */
static void header_field(rp_markup *m, bool may_call, rp_header *header) {
    if (maybe_marker(m, RP_THINK_OPEN)) {
        const bool reasons = maybe_exact(m, RP_REASONING_CHANNEL);
        if (header->kind != RP_PART_CALL) header->kind = reasons ? RP_PART_REASONING : RP_PART_TEXT;
        return;
    }
    rp_markup tried = *m;
    exact(&tried, RP_HARMONY_RECIPIENT);
    const size_t function = function_name(&tried);
    if (may_call && adopt(m, &tried)) {
        *header = (rp_header){RP_PART_CALL, function};
    } else if (has_byte(m)) {
        m->at++;
    }
}

rp_header rp_markup_header(rp_markup *markup, bool may_call) {
    const bool sees_all = markup->end - markup->at < MAX_MARKUP;
    rp_header header = {.kind = RP_PART_TEXT};
    while (is_going(markup) && !maybe_marker(markup, RP_HEADER_END)) {
        header_field(markup, may_call, &header);
    }
    if (markup->state == RP_MATCH_NO && sees_all) {
        markup->state = RP_MATCH_YES;
        return (rp_header){.kind = RP_PART_TEXT};
    }
    if (header.kind != RP_PART_CALL) return header;
    if (maybe_word(markup, "{")) {
        markup->at--;
    } else {
        header.kind = RP_PART_TEXT;
    }
    return header;
}

void rp_markup_no_calls(rp_markup *markup) {
    open_calls(markup);
    word(markup, "[");
    word(markup, "]");
}

static void whole_tail(rp_markup *m) {
    const rp_call_syntax syntax = m->form->format->syntax;
    if (syntax == RP_CALLS_NAMED || syntax == RP_CALLS_HARMONY) return;
    if (syntax == RP_CALLS_ARRAY) {
        rp_markup tried = *m;
        word(&tried, ",");
        word(&tried, "\"id\"");
        word(&tried, ":");
        word(&tried, "\"");
        while (has_byte(&tried) && rp_is_name_byte(*tried.at)) tried.at++;
        exact(&tried, "\"");
        adopt(m, &tried);
    }
    if (rp_arguments_are_json(syntax)) maybe_word(m, "}");
    if (rp_calls_are_listed(syntax)) maybe_word(m, "]");
    if (!m->form->format->markers[RP_CALL_CLOSE].text) return;
    rp_markup tried = *m;
    space(&tried);
    rp_markup_marker(&tried, RP_CALL_CLOSE);
    adopt(m, &tried);
}

/* A reply that ends within the tail has lost nothing but markup, so all of that is taken. */
void rp_markup_tail(rp_markup *markup) {
    const bool ended = markup->ended;
    markup->ended = false;
    whole_tail(markup);
    if (is_going(markup) || !ended) return;
    markup->state = RP_MATCH_YES;
    markup->at = markup->end;
}
