/* The `tojson` filter of transformers, which is Python's json.dumps. */
#include <math.h>
#include <stdio.h>

#include "jinja/builtin.h"

typedef struct {
    rp_heap *heap;
    rp_object *text;
    rp_value indent; /* a string, or not given */
    rp_value comma, colon;
    bool ascii, sort_keys;
} dumper;

static size_t escape_for_json(int32_t code, char out[RP_REWRITE_ROOM], void *state) {
    static const char letters[] = {['\b'] = 'b', ['\t'] = 't', ['\n'] = 'n', ['\f'] = 'f',
                                   ['\r'] = 'r', ['"'] = '"',  ['\\'] = '\\'};
    const dumper *d = state;
    if ((size_t)code < sizeof letters && letters[code]) {
        out[0] = '\\';
        out[1] = letters[code];
        return 2;
    }
    if (code >= ' ' && (code < 0x7F || !d->ascii)) return 0;
    if (code < 0x10000) return (size_t)snprintf(out, RP_REWRITE_ROOM, "\\u%04x", code);
    return (size_t)snprintf(out, RP_REWRITE_ROOM, "\\u%04x\\u%04x", 0xD7C0 + (code >> 10 & 0x7FF),
                            0xDC00 + (code & 0x3FF));
}

static void dump_scalar(dumper *d, rp_value value) {
    const char *word = NULL;
    if (value.kind == RP_VALUE_NONE) word = "null";
    if (value.kind == RP_VALUE_BOOL) word = value.integer ? "true" : "false";
    if (value.kind == RP_VALUE_FLOAT && !isfinite(value.real) && !value.object) {
        word = isnan(value.real) ? "NaN" : value.real < 0 ? "-Infinity" : "Infinity";
    }
    if (word) {
        rp_text_literal(d->heap, d->text, word, value.mark);
    } else if (rp_value_is_number(value)) {
        rp_text_repr(d->heap, d->text, value);
    } else {
        rp_value_refuse(d->heap, "tojson", value);
    }
}

/* A key that is not a string goes in quotes too. */
static void dump_quoted(dumper *d, rp_value value) {
    rp_text_literal(d->heap, d->text, "\"", value.mark);
    if (value.kind == RP_VALUE_STRING) {
        rp_text_rewrite(d->heap, d->text, value, escape_for_json, d);
    } else {
        dump_scalar(d, value);
    }
    rp_text_literal(d->heap, d->text, "\"", value.mark);
}

static void new_line(dumper *d, int level) {
    if (!rp_value_is_given(d->indent)) return;
    rp_text_literal(d->heap, d->text, "\n", 0);
    for (int i = 0; i < level; i++) rp_text_append(d->heap, d->text, d->indent);
}

static rp_value sorted_by_key(rp_heap *heap, rp_value dict) {
    const rp_value keys = rp_value_iterate(heap, dict);
    const rp_value pairs = rp_list_sort(heap, rp_dict_pairs(heap, dict), keys, false);
    const rp_value sorted = rp_dict_new(heap);
    for (size_t i = 0; i < rp_list_count(pairs); i++) {
        rp_list_extend(heap, sorted, rp_list_at(pairs, i));
    }
    return sorted;
}

static void dump(dumper *d, rp_value value, int level) {
    const bool is_dict = value.kind == RP_VALUE_DICT;
    if (value.kind == RP_VALUE_STRING) {
        dump_quoted(d, value);
    } else if (!is_dict && value.kind != RP_VALUE_LIST) {
        dump_scalar(d, value);
    } else if (rp_heap_enter(d->heap)) {
        const rp_value items = is_dict && d->sort_keys ? sorted_by_key(d->heap, value) : value;
        rp_text_literal(d->heap, d->text, is_dict ? "{" : "[", value.mark);
        for (size_t i = 0; i < rp_list_count(items) && d->heap->status == RP_OK; i++) {
            if (i > 0) rp_text_append(d->heap, d->text, d->comma);
            new_line(d, level + 1);
            if (is_dict) {
                dump_quoted(d, rp_list_at(items, i++));
                rp_text_append(d->heap, d->text, d->colon);
            }
            dump(d, rp_list_at(items, i), level + 1);
        }
        if (rp_list_count(items) > 0) new_line(d, level);
        rp_text_literal(d->heap, d->text, is_dict ? "}" : "]", value.mark);
        rp_heap_leave(d->heap);
    }
}

rp_value rp_filter_tojson(rp_heap *heap, const rp_invocation *call) {
    dumper d = {.heap = heap,
                .text = rp_heap_object(heap),
                .ascii = rp_value_truth(call->arguments[0]),
                .indent = call->arguments[1],
                .comma = rp_value_text(", "),
                .colon = rp_value_text(": "),
                .sort_keys = rp_value_truth(call->arguments[3])};
    if (rp_value_is_given(d.indent)) {
        if (d.indent.kind != RP_VALUE_STRING) {
            d.indent = rp_value_operate(heap, RP_OP_MULTIPLY, rp_value_text(" "), d.indent);
        }
        d.comma = rp_value_text(",");
    }
    if (rp_value_is_given(call->arguments[2])) {
        const rp_value separators = rp_value_iterate(heap, call->arguments[2]);
        d.comma = rp_list_at(separators, 0);
        d.colon = rp_list_at(separators, 1);
        if (d.comma.kind != RP_VALUE_STRING || d.colon.kind != RP_VALUE_STRING) {
            return rp_value_fail(heap, "the separators of 'tojson' must be two strings");
        }
    }
    dump(&d, call->self, 0);
    return rp_text_finish(d.text);
}
