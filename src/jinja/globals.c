/* The functions that Jinja and transformers give every template. */
#include <time.h>

#include "jinja/builtin.h"

static rp_value make_dict(rp_heap *heap, const rp_invocation *call) {
    const rp_value dict = rp_container_new(heap, call->builtin->variant, RP_FLAVOR_PLAIN);
    for (size_t i = 0; i < rp_list_count(call->positional); i++) {
        const rp_value source = rp_list_at(call->positional, i);
        if (source.kind == RP_VALUE_DICT) {
            rp_dict_update(heap, dict, source);
            continue;
        }
        const rp_value pairs = rp_value_iterate(heap, source);
        for (size_t j = 0; j < rp_list_count(pairs); j++) {
            const rp_value pair = rp_value_iterate(heap, rp_list_at(pairs, j));
            if (rp_list_count(pair) != 2) return rp_value_refuse(heap, call->builtin->name, source);
            rp_dict_update(heap, dict, pair);
        }
    }
    rp_dict_update(heap, dict, call->named);
    return dict;
}

static rp_value range(rp_heap *heap, const rp_invocation *call) {
    const bool has_start = rp_list_count(call->positional) > 1;
    if (has_start && !rp_value_expect(heap, "range", call->arguments[1], RP_VALUE_INT)) {
        return RP_UNDEFINED;
    }
    const int64_t stop = call->arguments[has_start].integer, step = rp_call_integer(call, 2, 1);
    if (step == 0) return rp_value_fail(heap, "the step of 'range' cannot be zero");
    const rp_value list = rp_list_new(heap);
    int64_t i = has_start ? call->arguments[0].integer : 0;
    while ((step > 0 ? i < stop : i > stop) && heap->status == RP_OK) {
        rp_list_push(heap, list, rp_value_int(i));
        if (__builtin_add_overflow(i, step, &i)) break;
    }
    return list;
}

static rp_value raise_exception(rp_heap *heap, const rp_invocation *call) {
    const rp_value message = rp_value_to_string(heap, call->arguments[0]);
    return rp_value_fail(heap, "%.*s", (int)(message.size < 400 ? message.size : 400),
                         message.data);
}

/* One directive at a time, so that the format's other bytes keep their marks. */
static rp_value strftime_now(rp_heap *heap, const rp_invocation *call) {
    static const char letters[] = "aAbBcCdDeFGhHIjmMnpRStTuUVwWxXyY%";
    const rp_value format = call->arguments[0];
    const time_t now = time(NULL);
    struct tm local;
    if (!localtime_r(&now, &local)) return rp_value_fail(heap, "the time is unknown");
    rp_object *text = rp_heap_object(heap);
    size_t copied = 0, at;
    while ((at = rp_string_find(heap, format, rp_value_text("%"), copied)) != RP_NOWHERE) {
        const bool unpadded = at + 1 < format.size && format.data[at + 1] == '-';
        const size_t letter = at + 1 + unpadded;
        if (letter == format.size || !memchr(letters, format.data[letter], sizeof letters - 1)) {
            return rp_builtin_unknown(heap, "time format", format);
        }
        char field[64];
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wformat-nonliteral"
        field[strftime(field, sizeof field, (char[]){'%', format.data[letter], 0}, &local)] = '\0';
#pragma GCC diagnostic pop
        const char *start = field;
        while (unpadded && (*start == '0' || *start == ' ') && start[1]) start++;
        rp_heap_charge(heap, 16);
        rp_text_append(heap, text, rp_string_slice(format, copied, at));
        rp_text_literal(heap, text, start, rp_string_run(format, letter).mark);
        copied = letter + 1;
    }
    rp_text_append(heap, text, rp_string_slice(format, copied, format.size));
    return rp_text_finish(text);
}

static const rp_builtin globals[] = {
    {"dict", make_dict, RP_VALUE_DICT, "*", ""},
    {"namespace", make_dict, RP_VALUE_NAMESPACE, "*", ""},
    {"raise_exception", raise_exception, 0, "A", "message"},
    {"range", range, 0, "Iii", "start stop step"},
    {"strftime_now", strftime_now, 0, "S", "format"},
};

const rp_builtin *rp_global_find(rp_value name) {
    return rp_builtin_find(globals, RP_COUNT(globals), name);
}
