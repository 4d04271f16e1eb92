/* JSON trees into values. The parser has bounded their depth. */
#include "jinja/text.h"

typedef struct {
    rp_heap *heap;
    rp_mark mark;
    bool copy; /* the tree will not outlive the heap */
    bool spelled;
} converter;

static rp_value convert_string(const converter *c, const char *data, size_t size) {
    rp_value string = rp_value_string(data, size, c->mark);
    if (!c->copy) {
        c->heap->borrowed += size;
        return string;
    }
    rp_object *text = rp_heap_object(c->heap);
    rp_text_append(c->heap, text, string);
    string = rp_text_finish(text);
    string.mark = c->mark;
    return string;
}

static rp_value convert(const converter *c, const rp_json *json) {
    rp_value value = RP_NONE;
    int64_t integer;
    size_t size;
    switch (rp_json_type_of(json)) {
    case RP_JSON_NULL: break;
    case RP_JSON_BOOL: value = rp_value_bool(rp_json_is_true(json)); break;
    case RP_JSON_INT:
    case RP_JSON_FLOAT:
        value = rp_json_type_of(json) == RP_JSON_INT && rp_json_int(json, &integer)
                    ? rp_value_int(integer)
                    : rp_value_float(rp_json_double(json));
        if (c->spelled && rp_json_spelling(json)) {
            value.object = rp_heap_object(c->heap);
            rp_text_literal(c->heap, value.object, rp_json_spelling(json), c->mark);
        }
        break;
    case RP_JSON_STRING: {
        const char *data = rp_json_string(json, &size);
        return convert_string(c, data, size);
    }
    case RP_JSON_ARRAY:
        value = rp_list_new(c->heap);
        for (size_t i = 0; i < rp_json_count(json) && c->heap->status == RP_OK; i++) {
            rp_list_push(c->heap, value, convert(c, rp_json_at(json, i)));
        }
        break;
    case RP_JSON_OBJECT:
        value = rp_dict_new(c->heap);
        for (rp_json_member member = {0}; rp_json_next(json, &member);) {
            rp_list_push(c->heap, value, convert_string(c, member.key, strlen(member.key)));
            rp_list_push(c->heap, value, convert(c, member.value));
        }
        break;
    }
    value.mark = c->mark;
    return value;
}

rp_value rp_value_from_json(rp_heap *heap, const rp_json *json, rp_mark mark) {
    return convert(&(converter){.heap = heap, .mark = mark}, json);
}

static rp_value parse(rp_heap *heap, rp_value string, bool spelled) {
    if (!rp_heap_charge(heap, string.size)) return RP_UNDEFINED;
    converter c = {.heap = heap, .copy = true, .spelled = spelled};
    for (size_t at = 0; at < string.size && !c.mark;) {
        const rp_value run = rp_string_run(string, at);
        c.mark = run.mark;
        at += run.size;
    }
    rp_json *json = NULL;
    const rp_status status = rp_json_parse(string.data, string.size, RP_JSON_REQUEST, &json, NULL);
    if (status == RP_NO_MEMORY) rp_heap_fail(heap, status, "out of memory");
    const rp_value value = status == RP_OK ? convert(&c, json) : RP_UNDEFINED;
    rp_json_free(&json);
    return value;
}

rp_value rp_value_parse_json(rp_heap *heap, rp_value string) {
    return parse(heap, string, false);
}

rp_value rp_value_parse_spelled_json(rp_heap *heap, rp_value string) {
    return parse(heap, string, true);
}
