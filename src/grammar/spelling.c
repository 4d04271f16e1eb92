/* How values are written in each form. */
#include <string.h>

#include "base/json_write.h"
#include "grammar/compiler.h"

static bool is_gemma(rp_form form) {
    return form == RP_FORM_GEMMA || form == RP_FORM_GEMMA_OBJECT;
}

rp_form rp_form_of_container(const rp_compiler *c, rp_form form, bool is_object) {
    if (is_gemma(form)) return is_object ? RP_FORM_GEMMA_OBJECT : RP_FORM_GEMMA;
    if (form == RP_FORM_CALL || form == RP_FORM_REPR) return form;
    const bool is_repr = !is_object && rp_form_quoting(c, form) == RP_QUOTING_SINGLE &&
                         !(c->flags & RP_SCHEMA_JSON_LISTS);
    return is_repr ? RP_FORM_REPR : RP_FORM_JSON;
}

rp_form rp_form_of_item(rp_form form) {
    return form == RP_FORM_CALL ? RP_FORM_KEYWORD : is_gemma(form) ? RP_FORM_GEMMA : form;
}

const char *rp_form_comma(rp_form form) {
    return is_gemma(form) ? "," : ", ";
}

const char *rp_form_colon(rp_form form) {
    return rp_form_limits_names(form) ? "" : ": ";
}

rp_quoting rp_form_quoting(const rp_compiler *c, rp_form form) {
    switch (form) {
    case RP_FORM_CALL: return c->flags & RP_SCHEMA_XML ? RP_QUOTING_XML_NAME : RP_QUOTING_KEYWORD;
    case RP_FORM_XML_STRING: return RP_QUOTING_NONE;
    case RP_FORM_KEYWORD:
        return c->flags & RP_SCHEMA_SINGLE_QUOTES ? RP_QUOTING_SINGLE : RP_QUOTING_JSON;
    case RP_FORM_REPR: return RP_QUOTING_SINGLE;
    case RP_FORM_GEMMA: return RP_QUOTING_TOKEN;
    case RP_FORM_GEMMA_OBJECT: return RP_QUOTING_COLON;
    default: return RP_QUOTING_JSON;
    }
}

unsigned rp_form_types(rp_form form) {
    if (form == RP_FORM_XML_STRING) return RP_TYPE_STRING;
    return form == RP_FORM_XML_TYPED ? RP_TYPE_ANY & ~(unsigned)RP_TYPE_STRING : RP_TYPE_ANY;
}

const char *rp_form_word(const rp_compiler *c, rp_form form, const char *word) {
    const bool is_python =
        form == RP_FORM_REPR || (form != RP_FORM_JSON && c->flags & RP_SCHEMA_PYTHON_WORDS);
    return is_python ? rp_json_word_find((rp_slice){word, strlen(word)})->python : word;
}

/* A template writes the line breaks of a keyword's value as they are, and those in a list as Python
 * does. */
static void escape_for_single_quotes(rp_slice text, bool keeps_breaks, rp_buffer *out) {
    for (size_t i = 0; i < text.size; i++) {
        const char byte = text.data[i];
        if (byte == '"' || (byte == '\n' && keeps_breaks)) {
            rp_buffer_byte(out, byte);
        } else if (byte == '\'') {
            rp_buffer_text(out, "\\'");
        } else {
            rp_write_string_byte(out, byte);
        }
    }
}

void rp_form_spell_string(const rp_compiler *c, rp_form form, rp_slice text, rp_buffer *out) {
    const rp_quoting quoting = rp_form_quoting(c, form);
    if (quoting == RP_QUOTING_JSON) {
        rp_write_string(&(rp_writer){.out = out}, NULL, text.data, text.size);
        return;
    }
    rp_buffer_text(out, rp_quoting_opening(quoting));
    if (quoting == RP_QUOTING_SINGLE) {
        escape_for_single_quotes(text, form == RP_FORM_KEYWORD, out);
    } else {
        rp_buffer_append(out, text.data, text.size);
    }
    rp_buffer_byte(out, rp_quoting_closer(quoting));
}
