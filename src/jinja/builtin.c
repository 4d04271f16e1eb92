/* Finding a builtin, and binding its arguments. */
#include "jinja/builtin.h"

const rp_builtin *rp_builtin_find(const rp_builtin *table, size_t count, rp_value name) {
    if (name.kind != RP_VALUE_STRING || name.size == 0) return NULL;
    for (size_t i = 0; i < count; i++) {
        if (table[i].name[0] == name.data[0] && rp_string_is(name, table[i].name)) return &table[i];
    }
    return NULL;
}

rp_value rp_builtin_unknown(rp_heap *heap, const char *what, rp_value name) {
    name = rp_value_to_string(heap, name);
    rp_heap_fail(heap, RP_UNSUPPORTED, "unknown %s '%.*s'", what, RP_SHOW(name));
    return RP_UNDEFINED;
}

static bool has_kind(rp_value value, char letter) {
    if (letter >= 'a' && !rp_value_is_given(value)) return true;
    if (letter == 'S' || letter == 's') return value.kind == RP_VALUE_STRING;
    if (letter == 'I' || letter == 'i') return rp_value_is_integer(value);
    return true;
}

static void bind_arguments(rp_heap *heap, rp_invocation *call) {
    const rp_builtin *builtin = call->builtin;
    const size_t n_positional = rp_list_count(call->positional);
    const char *names = builtin->names;
    size_t n_named = 0, i = 0;
    for (; builtin->kinds[i]; i++) {
        const rp_value name = rp_value_string(names, strcspn(names, " "), 0);
        names += name.size + (names[name.size] == ' ');
        const size_t index = i < n_positional ? 0 : rp_dict_find(heap, call->named, name);
        n_named += index > 0;
        call->arguments[i] =
            index ? rp_list_at(call->named, index) : rp_list_at(call->positional, i);
        if (!index && i >= n_positional && builtin->kinds[i] < 'a') {
            rp_heap_fail(heap, RP_INVALID, "'%s' needs the argument '%.*s'", builtin->name,
                         RP_SHOW(name));
        } else if (!has_kind(call->arguments[i], builtin->kinds[i])) {
            rp_value_refuse(heap, builtin->name, call->arguments[i]);
        }
    }
    if (n_positional > i || 2 * n_named < rp_list_count(call->named)) {
        rp_heap_fail(heap, RP_INVALID, "'%s' got an argument that is not in (%s)", builtin->name,
                     builtin->names);
    }
}

rp_value rp_builtin_call(rp_heap *heap, const rp_builtin *builtin, rp_value self,
                         rp_value positional, rp_value named) {
    rp_invocation call = {
        .builtin = builtin, .self = self, .positional = positional, .named = named};
    if (builtin->kinds[0] != '*') bind_arguments(heap, &call);
    if (!rp_heap_enter(heap)) return RP_UNDEFINED;
    const rp_value result = builtin->function(heap, &call);
    rp_heap_leave(heap);
    return heap->status == RP_OK ? result : RP_UNDEFINED;
}
