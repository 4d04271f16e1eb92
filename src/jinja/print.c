/* Values as Python prints them. */
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <utf8proc.h>

#include "jinja/text.h"

enum { NUMBER_ROOM = 40 };

/* The fewest digits that give the value back, with an exponent outside [1e-4, 1e16). */
static void format_float(double real, char out[NUMBER_ROOM]) {
    if (!isfinite(real)) {
        snprintf(out, NUMBER_ROOM, "%s", isnan(real) ? "nan" : real < 0 ? "-inf" : "inf");
        return;
    }
    int decimals = 0;
    for (;; decimals++) {
        snprintf(out, NUMBER_ROOM, "%.*e", decimals, real);
        if (decimals == 16 || strtod(out, NULL) == real) break;
    }
    const long exponent = strtol(out + strcspn(out, "e") + 1, NULL, 10);
    if (exponent < -4 || exponent >= 16) return;
    snprintf(out, NUMBER_ROOM, "%.*f", decimals > exponent ? (int)(decimals - exponent) : 1, real);
}

static bool is_printable(int32_t code) {
    if (code < 0x7F) return code >= ' ';
    const utf8proc_category_t category = utf8proc_category(code);
    return category != UTF8PROC_CATEGORY_CN && category < UTF8PROC_CATEGORY_ZS;
}

static size_t escape_for_repr(int32_t code, char out[RP_REWRITE_ROOM], void *state) {
    const char *quote = state;
    const int letter = code == '\\' || code == *quote ? code
                       : code == '\n'                 ? 'n'
                       : code == '\r'                 ? 'r'
                       : code == '\t'                 ? 't'
                                                      : 0;
    if (letter) return (size_t)snprintf(out, RP_REWRITE_ROOM, "\\%c", letter);
    if (is_printable(code)) return 0;
    if (code < 0x100) return (size_t)snprintf(out, RP_REWRITE_ROOM, "\\x%02x", code);
    if (code < 0x10000) return (size_t)snprintf(out, RP_REWRITE_ROOM, "\\u%04x", code);
    return (size_t)snprintf(out, RP_REWRITE_ROOM, "\\U%08x", code);
}

static void repr_string(rp_heap *heap, rp_object *text, rp_value string) {
    char quote[] = "'";
    if (memchr(string.data, '\'', string.size) && !memchr(string.data, '"', string.size)) {
        quote[0] = '"';
    }
    rp_text_literal(heap, text, quote, string.mark);
    rp_text_rewrite(heap, text, string, escape_for_repr, quote);
    rp_text_literal(heap, text, quote, string.mark);
}

static void repr_container(rp_heap *heap, rp_object *text, rp_value value) {
    if (!rp_heap_enter(heap)) return;
    const size_t count = rp_list_count(value);
    const bool is_list = value.kind == RP_VALUE_LIST, is_tuple = value.flavor == RP_FLAVOR_TUPLE;
    if (value.kind == RP_VALUE_NAMESPACE) rp_text_literal(heap, text, "<Namespace ", value.mark);
    rp_text_literal(heap, text, is_tuple ? "(" : is_list ? "[" : "{", value.mark);
    for (size_t i = 0; i < count && heap->status == RP_OK; i++) {
        if (i > 0) rp_text_literal(heap, text, !is_list && i % 2 ? ": " : ", ", value.mark);
        rp_text_repr(heap, text, rp_list_at(value, i));
    }
    if (is_tuple && count == 1) rp_text_literal(heap, text, ",", value.mark);
    rp_text_literal(heap, text, is_tuple ? ")" : is_list ? "]" : "}", value.mark);
    if (value.kind == RP_VALUE_NAMESPACE) rp_text_literal(heap, text, ">", value.mark);
    rp_heap_leave(heap);
}

void rp_text_repr(rp_heap *heap, rp_object *text, rp_value value) {
    char number[NUMBER_ROOM];
    const char *word = number;
    switch (value.kind) {
    case RP_VALUE_UNDEFINED: word = "Undefined"; break;
    case RP_VALUE_NONE: word = "None"; break;
    case RP_VALUE_BOOL: word = value.integer ? "True" : "False"; break;
    case RP_VALUE_INT:
        rp_heap_charge(heap, 4);
        snprintf(number, sizeof number, "%" PRId64, value.integer);
        break;
    case RP_VALUE_FLOAT:
        if (value.object) { /* see rp_value_parse_spelled_json */
            rp_text_append(heap, text, rp_text_finish(value.object));
            return;
        }
        rp_heap_charge(heap, 64);
        format_float(value.real, number);
        break;
    case RP_VALUE_STRING: repr_string(heap, text, value); return;
    case RP_VALUE_LIST:
    case RP_VALUE_DICT:
    case RP_VALUE_NAMESPACE: repr_container(heap, text, value); return;
    case RP_VALUE_LOOP: word = "<loop>"; break;
    default: word = "<function>"; break; /* Python prints an address */
    }
    rp_text_literal(heap, text, word, value.mark);
}

void rp_text_print(rp_heap *heap, rp_object *text, rp_value value) {
    if (value.kind == RP_VALUE_STRING) {
        rp_text_append(heap, text, value);
    } else if (value.kind != RP_VALUE_UNDEFINED) {
        rp_text_repr(heap, text, value);
    }
}

rp_value rp_value_to_string(rp_heap *heap, rp_value value) {
    if (value.kind == RP_VALUE_STRING) return value;
    rp_object *text = rp_heap_object(heap);
    rp_text_print(heap, text, value);
    return rp_text_finish(text);
}

static size_t escape_for_html(int32_t code, char out[RP_REWRITE_ROOM], void *state) {
    (void)state;
    const char *entity = code == '&'    ? "&amp;"
                         : code == '<'  ? "&lt;"
                         : code == '>'  ? "&gt;"
                         : code == '"'  ? "&#34;"
                         : code == '\'' ? "&#39;"
                                        : NULL;
    return entity ? (size_t)snprintf(out, RP_REWRITE_ROOM, "%s", entity) : 0;
}

rp_value rp_string_escape(rp_heap *heap, rp_value string) {
    if (string.flavor == RP_FLAVOR_MARKUP) return string;
    rp_object *text = rp_heap_object(heap);
    rp_text_rewrite(heap, text, string, escape_for_html, NULL);
    string = rp_text_finish(text);
    string.flavor = RP_FLAVOR_MARKUP;
    return string;
}
