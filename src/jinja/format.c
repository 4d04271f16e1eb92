/* The plain forms of Python's two ways to format a string: no widths and no precisions. */
#include "jinja/text.h"

static void print_conversion(rp_heap *heap, rp_object *text, char letter, rp_value value) {
    if (letter == 's') {
        rp_text_print(heap, text, value);
    } else if (letter == 'r') {
        rp_text_repr(heap, text, value);
    } else if (letter != 'd' && letter != 'i') {
        rp_heap_fail(heap, RP_UNSUPPORTED, "only %%s, %%r and %%d are supported in a format");
    } else if (rp_value_expect(heap, "%d", value, RP_VALUE_INT)) {
        value.kind = RP_VALUE_INT;
        rp_text_repr(heap, text, value);
    }
}

rp_value rp_string_percent(rp_heap *heap, rp_value format, rp_value arguments) {
    const bool is_tuple = arguments.flavor == RP_FLAVOR_TUPLE;
    const size_t count = is_tuple ? rp_list_count(arguments) : 1;
    rp_object *text = rp_heap_object(heap);
    size_t used = 0, copied = 0, at;
    while ((at = rp_string_find(heap, format, rp_value_text("%"), copied)) != RP_NOWHERE) {
        if (at + 1 == format.size) return rp_value_fail(heap, "the format ends with '%%'");
        const char letter = format.data[at + 1];
        rp_text_append(heap, text, rp_string_slice(format, copied, at + (letter == '%')));
        copied = at + 2;
        if (letter == '%') continue;
        print_conversion(heap, text, letter, is_tuple ? rp_list_at(arguments, used) : arguments);
        used++;
    }
    if (used != count) return rp_value_fail(heap, "the format needs %zu arguments", used);
    rp_text_append(heap, text, rp_string_slice(format, copied, format.size));
    return rp_text_finish(text);
}

/* `field` is what stands between the braces: nothing, an index or a name. */
static rp_value field_value(rp_heap *heap, rp_value field, rp_value positional, rp_value named,
                            size_t *next) {
    size_t index = field.size ? 0 : (*next)++, digits = 0;
    for (; digits < field.size && digits < 6; digits++) {
        if (field.data[digits] < '0' || field.data[digits] > '9') break;
        index = 10 * index + (size_t)(field.data[digits] - '0');
    }
    if (digits == field.size && index < rp_list_count(positional)) {
        return rp_list_at(positional, index);
    }
    index = rp_dict_find(heap, named, field);
    if (index) return rp_list_at(named, index);
    return rp_value_fail(heap, "'format' has no argument for {%.*s}", RP_SHOW(field));
}

rp_value rp_string_format(rp_heap *heap, rp_value format, rp_value positional, rp_value named) {
    rp_object *text = rp_heap_object(heap);
    size_t copied = 0, next = 0;
    for (size_t at = 0; at < format.size && rp_heap_charge(heap, 1); at++) {
        const char c = format.data[at];
        if (c != '{' && c != '}') continue;
        const bool doubled = at + 1 < format.size && format.data[at + 1] == c;
        rp_text_append(heap, text, rp_string_slice(format, copied, at + doubled));
        const size_t end = doubled ? at + 1 : rp_string_find(heap, format, rp_value_text("}"), at);
        if (end == at || end == RP_NOWHERE)
            return rp_value_fail(heap, "the format has a lone brace");
        if (!doubled) {
            const rp_value field = rp_string_slice(format, at + 1, end);
            rp_text_print(heap, text, field_value(heap, field, positional, named, &next));
        }
        at = end;
        copied = end + 1;
    }
    rp_text_append(heap, text, rp_string_slice(format, copied, format.size));
    return rp_text_finish(text);
}
