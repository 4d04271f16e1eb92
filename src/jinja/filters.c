/* The filters on strings and numbers. */
#include <errno.h>
#include <math.h>
#include <stdlib.h>

#include "jinja/builtin.h"

static rp_value or_default(rp_heap *heap, const rp_invocation *call) {
    (void)heap;
    const bool usable = rp_value_truth(call->arguments[1]) ? rp_value_truth(call->self)
                                                           : call->self.kind != RP_VALUE_UNDEFINED;
    if (usable) return call->self;
    const bool has_fallback =
        rp_list_count(call->positional) > 0 || call->arguments[0].kind != RP_VALUE_UNDEFINED;
    return has_fallback ? call->arguments[0] : rp_value_text("");
}

static rp_value to_string(rp_heap *heap, const rp_invocation *call) {
    rp_value string = rp_value_to_string(heap, call->self);
    if (call->builtin->variant) string.flavor = RP_FLAVOR_MARKUP;
    return string;
}

static rp_value escape(rp_heap *heap, const rp_invocation *call) {
    return rp_string_escape(heap, rp_value_to_string(heap, call->self));
}

static rp_value trim(rp_heap *heap, const rp_invocation *call) {
    const rp_value string = rp_value_to_string(heap, call->self);
    return rp_string_strip(heap, string, call->arguments[0], RP_SIDE_BOTH);
}

static rp_value change_case(rp_heap *heap, const rp_invocation *call) {
    return rp_string_case(heap, rp_value_to_string(heap, call->self), call->builtin->variant);
}

/* Jinja's title, unlike Python's, starts a word only after a space, a hyphen or a bracket. */
static rp_value title(rp_heap *heap, const rp_invocation *call) {
    const rp_value string = rp_value_to_string(heap, call->self);
    const rp_value openers = rp_value_text("-([{<");
    rp_object *text = rp_heap_object(heap);
    for (size_t begin = 0, end = 0; end < string.size && heap->status == RP_OK;) {
        const rp_value character = rp_string_slice(string, end, rp_string_after(string, end));
        end += character.size;
        const bool ends_word = end == string.size ||
                               rp_string_find(heap, openers, character, 0) != RP_NOWHERE ||
                               rp_string_strip(heap, character, RP_NONE, RP_SIDE_LEFT).size == 0;
        if (!ends_word) continue;
        const rp_value word = rp_string_slice(string, begin, end);
        rp_text_append(heap, text, rp_string_case(heap, word, RP_CASE_CAPITAL));
        begin = end;
    }
    return rp_text_finish(text);
}

static rp_value replace(rp_heap *heap, const rp_invocation *call) {
    return rp_string_replace(
        heap, rp_value_to_string(heap, call->self), rp_value_to_string(heap, call->arguments[0]),
        rp_value_to_string(heap, call->arguments[1]), rp_call_integer(call, 2, -1));
}

static rp_value format(rp_heap *heap, const rp_invocation *call) {
    rp_value arguments = call->positional;
    arguments.flavor = RP_FLAVOR_TUPLE;
    return rp_string_percent(heap, rp_value_to_string(heap, call->self), arguments);
}

static rp_value indent(rp_heap *heap, const rp_invocation *call) {
    if (!rp_value_expect(heap, "indent", call->self, RP_VALUE_STRING)) return RP_UNDEFINED;
    rp_value prefix = rp_value_is_given(call->arguments[0]) ? call->arguments[0] : rp_value_int(4);
    if (prefix.kind != RP_VALUE_STRING) {
        prefix = rp_value_operate(heap, RP_OP_MULTIPLY, rp_value_text(" "), prefix);
    }
    const rp_value ended = rp_string_concat(heap, call->self, rp_value_text("\n"));
    const rp_value lines = rp_string_lines(heap, ended, false);
    const bool first = rp_value_truth(call->arguments[1]),
               blank = rp_value_truth(call->arguments[2]);
    rp_object *text = rp_heap_object(heap);
    for (size_t i = 0; i < rp_list_count(lines); i++) {
        const rp_value line = rp_list_at(lines, i);
        if (i == 0 ? first : blank || line.size > 0) rp_text_append(heap, text, prefix);
        rp_text_append(heap, text, line);
        if (i + 1 == rp_list_count(lines)) break;
        const size_t end = (size_t)(line.data - ended.data) + line.size;
        rp_text_literal(heap, text, "\n", rp_string_run(ended, end).mark);
    }
    return rp_text_finish(text);
}

static rp_value from_json(rp_heap *heap, const rp_invocation *call) {
    if (!rp_value_expect(heap, "from_json", call->self, RP_VALUE_STRING)) return RP_UNDEFINED;
    const rp_value value = rp_value_parse_json(heap, call->self);
    if (value.kind != RP_VALUE_UNDEFINED) return value;
    return rp_value_fail(heap, "'from_json' got invalid JSON");
}

/* The number that a string spells, or an undefined value. */
static rp_value parse_number(rp_heap *heap, rp_value string, int base) {
    string = rp_string_strip(heap, string, RP_NONE, RP_SIDE_BOTH);
    char digits[128], *end;
    if (string.size == 0 || string.size >= sizeof digits) return RP_UNDEFINED;
    memcpy(digits, string.data, string.size);
    digits[string.size] = '\0';
    errno = 0;
    rp_value number = rp_value_int(strtoll(digits, &end, base));
    if (end != digits + string.size || errno) number = rp_value_float(strtod(digits, &end));
    if (end != digits + string.size || (base == 10 && strpbrk(digits, "xX"))) return RP_UNDEFINED;
    number.mark = rp_string_run(string, 0).mark;
    return number;
}

static rp_value to_number(rp_heap *heap, const rp_invocation *call) {
    const bool whole = call->builtin->variant == RP_VALUE_INT;
    const int64_t base = rp_call_integer(call, 1, 10);
    rp_value value = call->self;
    if (value.kind == RP_VALUE_UNDEFINED) return rp_value_refuse(heap, call->builtin->name, value);
    if (value.kind == RP_VALUE_STRING && base >= 2 && base <= 36) {
        value = parse_number(heap, value, (int)base);
    }
    if (!rp_value_is_number(value) || (whole && !isfinite(rp_value_real(value)))) {
        if (call->arguments[0].kind != RP_VALUE_UNDEFINED) return call->arguments[0];
        return whole ? rp_value_int(0) : rp_value_float(0);
    }
    if (!whole) {
        value.real = rp_value_real(value);
    } else if (value.kind == RP_VALUE_FLOAT) {
        if (fabs(value.real) >= 0x1p63) return rp_value_fail(heap, "the integer exceeds 64 bits");
        value.integer = (int64_t)value.real;
    }
    value.kind = call->builtin->variant;
    return value;
}

static rp_value absolute(rp_heap *heap, const rp_invocation *call) {
    if (!rp_value_is_number(call->self)) return rp_value_refuse(heap, "abs", call->self);
    const rp_value sign = rp_value_int(signbit(rp_value_real(call->self)) ? -1 : 1);
    return rp_value_operate(heap, RP_OP_MULTIPLY, call->self, sign);
}

static const rp_builtin filters[] = {
    {"abs", absolute, 0, "", ""},
    {"capitalize", change_case, RP_CASE_CAPITAL, "", ""},
    {"d", or_default, 0, "aa", "default_value boolean"},
    {"default", or_default, 0, "aa", "default_value boolean"},
    {"e", escape, 0, "", ""},
    {"escape", escape, 0, "", ""},
    {"float", to_number, RP_VALUE_FLOAT, "a", "default"},
    {"format", format, 0, "*", ""},
    {"from_json", from_json, 0, "", ""},
    {"indent", indent, 0, "aaa", "width first blank"},
    {"int", to_number, RP_VALUE_INT, "ai", "default base"},
    {"lower", change_case, RP_CASE_LOWER, "", ""},
    {"replace", replace, 0, "AAi", "old new count"},
    {"safe", to_string, true, "", ""},
    {"string", to_string, false, "", ""},
    {"title", title, 0, "", ""},
    {"tojson", rp_filter_tojson, 0, "aaaa", "ensure_ascii indent separators sort_keys"},
    {"trim", trim, 0, "s", "chars"},
    {"upper", change_case, RP_CASE_UPPER, "", ""},
};

const rp_builtin *rp_filter_find(rp_value name) {
    const rp_builtin *filter = rp_builtin_find(filters, RP_COUNT(filters), name);
    return filter ? filter : rp_list_filter_find(name);
}
