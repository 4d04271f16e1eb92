/* Expressions. */
#include "jinja/interpreter.h"

static rp_value look_up(rp_interpreter *in, const rp_syntax *node) {
    for (rp_value scope = in->scope; scope.object; scope = rp_list_at(scope, 1)) {
        const size_t index = rp_dict_find(in->heap, scope, node->value);
        if (index) return rp_list_at(scope, index);
    }
    if (node->builtin) return (rp_value){.kind = RP_VALUE_FUNCTION, .builtin = node->builtin};
    rp_value undefined = node->value;
    undefined.kind = RP_VALUE_UNDEFINED;
    return undefined;
}

static rp_value constant(rp_interpreter *in, const rp_syntax *node) {
    (void)in;
    return node->value;
}

static rp_value list(rp_interpreter *in, const rp_syntax *node) {
    const rp_value_flavor flavor =
        node->kind == RP_SYNTAX_TUPLE ? RP_FLAVOR_TUPLE : RP_FLAVOR_PLAIN;
    const rp_value result = rp_container_new(in->heap, RP_VALUE_LIST, flavor);
    for (const rp_syntax *item = node->items; item; item = item->next) {
        rp_list_push(in->heap, result, rp_evaluate(in, item));
    }
    return result;
}

static rp_value dict(rp_interpreter *in, const rp_syntax *node) {
    const rp_value result = rp_dict_new(in->heap);
    for (const rp_syntax *item = node->items; item; item = item->next->next) {
        const rp_value key = rp_evaluate(in, item);
        rp_dict_set(in->heap, result, key, rp_evaluate(in, item->next));
    }
    return result;
}

static rp_value attribute(rp_interpreter *in, const rp_syntax *node) {
    const rp_value subject = rp_evaluate(in, node->subject);
    if (subject.kind == RP_VALUE_LOOP) return rp_loop_attribute(in, subject, node->value);
    return rp_value_attribute(in->heap, subject, node->value);
}

static rp_value item(rp_interpreter *in, const rp_syntax *node) {
    const rp_value subject = rp_evaluate(in, node->subject), key = rp_evaluate(in, node->items);
    if (subject.kind == RP_VALUE_LOOP) return rp_loop_attribute(in, subject, key);
    return rp_value_item(in->heap, subject, key);
}

static rp_value slice(rp_interpreter *in, const rp_syntax *node) {
    const rp_value subject = rp_evaluate(in, node->subject);
    rp_value bounds[3];
    const rp_syntax *bound = node->items;
    for (int i = 0; i < 3; i++, bound = bound->next) bounds[i] = rp_evaluate(in, bound);
    return rp_value_slice(in->heap, subject, bounds);
}

typedef struct {
    rp_value positional, named; /* made only when needed: most calls have no arguments */
} arguments;

static void evaluate_arguments(rp_interpreter *in, const rp_syntax *call, arguments *out) {
    *out = (arguments){RP_UNDEFINED, RP_UNDEFINED};
    for (const rp_syntax *node = call->items; node; node = node->next) {
        if (node->kind == RP_SYNTAX_KEYWORD) {
            if (!out->named.object) out->named = rp_dict_new(in->heap);
            rp_dict_set(in->heap, out->named, node->value, rp_evaluate(in, node->subject));
        } else {
            if (!out->positional.object) out->positional = rp_list_new(in->heap);
            rp_list_push(in->heap, out->positional, rp_evaluate(in, node));
        }
    }
}

static rp_value call_macro(rp_interpreter *in, rp_value macro, const arguments *given) {
    rp_heap *heap = in->heap;
    const rp_value caller = in->scope;
    const rp_value scope = in->scope =
        rp_scope_new(heap, (rp_value){.kind = RP_VALUE_DICT, .object = macro.object});
    const size_t n_positional = rp_list_count(given->positional);
    size_t count = 0, n_named = 0;
    for (const rp_syntax *node = macro.syntax->items; node; node = node->next, count++) {
        const size_t index =
            count < n_positional ? 0 : rp_dict_find(heap, given->named, node->value);
        rp_value value = rp_list_at(given->positional, count);
        if (index) {
            value = rp_list_at(given->named, index);
            n_named++;
        } else if (count >= n_positional && node->subject) {
            value = rp_evaluate(in, node->subject);
        }
        rp_dict_set(heap, scope, node->value, value);
    }
    in->scope = caller;
    if (n_positional > count || 2 * n_named < rp_list_count(given->named)) {
        return rp_value_fail(heap, "the macro '%.*s' got an argument that it does not take",
                             RP_SHOW(macro.syntax->value));
    }
    return rp_capture(in, macro.syntax->body, scope);
}

static rp_value call(rp_interpreter *in, const rp_syntax *node) {
    const rp_value callee = rp_evaluate(in, node->subject);
    arguments given;
    evaluate_arguments(in, node, &given);
    if (callee.kind == RP_VALUE_MACRO) return call_macro(in, callee, &given);
    if (callee.kind == RP_VALUE_FUNCTION) {
        return rp_builtin_call(in->heap, callee.builtin, rp_list_at(callee, 0), given.positional,
                               given.named);
    }
    const rp_syntax_kind form = node->subject->kind;
    if (callee.kind == RP_VALUE_UNDEFINED &&
        (form == RP_SYNTAX_NAME || form == RP_SYNTAX_ATTRIBUTE)) {
        return rp_builtin_unknown(in->heap, form == RP_SYNTAX_NAME ? "function" : "method",
                                  node->subject->value);
    }
    return rp_value_fail(in->heap, "%s cannot be called", rp_value_kind_name(callee));
}

static rp_value filter_or_test(rp_interpreter *in, const rp_syntax *node) {
    if (!node->builtin) {
        const char *what = node->kind == RP_SYNTAX_FILTER ? "filter" : "test";
        return rp_builtin_unknown(in->heap, what, node->value);
    }
    const rp_value subject = rp_evaluate(in, node->subject);
    arguments given;
    evaluate_arguments(in, node, &given);
    return rp_builtin_call(in->heap, node->builtin, subject, given.positional, given.named);
}

static rp_value negation(rp_interpreter *in, const rp_syntax *node) {
    return rp_value_bool(!rp_value_truth(rp_evaluate(in, node->subject)));
}

static rp_value sign(rp_interpreter *in, const rp_syntax *node) {
    const rp_value value = rp_evaluate(in, node->subject);
    if (!rp_value_is_number(value)) {
        return rp_value_refuse(in->heap, rp_operator_symbol(node->op), value);
    }
    const rp_value factor = rp_value_int(node->op == RP_OP_SUBTRACT ? -1 : 1);
    return rp_value_operate(in->heap, RP_OP_MULTIPLY, value, factor);
}

static rp_value chain(rp_interpreter *in, const rp_syntax *node) {
    rp_value left = rp_evaluate(in, node->subject);
    for (const rp_syntax *link = node->items; link; link = link->next) {
        if (link->op <= RP_OP_AND) {
            if (rp_value_truth(left) == (link->op == RP_OP_OR)) break;
            left = rp_evaluate(in, link->subject);
            continue;
        }
        const rp_value right = rp_evaluate(in, link->subject);
        left = rp_value_operate(in->heap, link->op, left, right);
        if (link->op > RP_OP_NOT_IN || !link->next) continue;
        if (!rp_value_truth(left)) break; /* a < b < c means a < b and b < c */
        left = right;
    }
    return left;
}

static rp_value conditional(rp_interpreter *in, const rp_syntax *node) {
    if (rp_value_truth(rp_evaluate(in, node->condition))) return rp_evaluate(in, node->subject);
    return node->otherwise ? rp_evaluate(in, node->otherwise) : RP_UNDEFINED;
}

static rp_value capture(rp_interpreter *in, const rp_syntax *node) {
    return rp_capture(in, node->body, rp_scope_new(in->heap, in->scope));
}

rp_value rp_evaluate(rp_interpreter *in, const rp_syntax *node) {
    /* A table, so that each kind of node pays only for its own stack frame. */
    static rp_value (*const evaluators[])(rp_interpreter *, const rp_syntax *) = {
        [RP_SYNTAX_CONSTANT] = constant,
        [RP_SYNTAX_NAME] = look_up,
        [RP_SYNTAX_LIST] = list,
        [RP_SYNTAX_TUPLE] = list,
        [RP_SYNTAX_DICT] = dict,
        [RP_SYNTAX_ATTRIBUTE] = attribute,
        [RP_SYNTAX_ITEM] = item,
        [RP_SYNTAX_SLICE] = slice,
        [RP_SYNTAX_CALL] = call,
        [RP_SYNTAX_FILTER] = filter_or_test,
        [RP_SYNTAX_TEST] = filter_or_test,
        [RP_SYNTAX_NOT] = negation,
        [RP_SYNTAX_SIGN] = sign,
        [RP_SYNTAX_CHAIN] = chain,
        [RP_SYNTAX_CONDITIONAL] = conditional,
        [RP_SYNTAX_CAPTURE] = capture,
    };
    rp_heap *heap = in->heap;
    if (rp_heap_enter(heap)) {
        const rp_value value = evaluators[node->kind](in, node);
        rp_heap_leave(heap);
        /* A macro called later in this statement might overwrite the value's only holder. */
        if (value.object) rp_heap_keep(heap, value.object);
        if (heap->status == RP_OK) return value;
    }
    if (!in->failed_line) in->failed_line = node->line;
    return RP_UNDEFINED;
}
