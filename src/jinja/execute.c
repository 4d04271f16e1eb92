/* Statements and scopes. */
#include "jinja/interpreter.h"
#include "jinja/jinja.h"

rp_value rp_scope_new(rp_heap *heap, rp_value enclosing) {
    const rp_value scope = rp_dict_new(heap);
    rp_list_push(heap, scope, RP_NONE);
    rp_list_push(heap, scope, enclosing);
    return scope;
}

static void unpack(rp_interpreter *in, const rp_syntax *tuple, rp_value value) {
    const rp_value items = rp_value_iterate(in->heap, value);
    size_t count = 0;
    for (const rp_syntax *target = tuple->items; target; target = target->next) {
        rp_assign(in, target, rp_list_at(items, count++));
    }
    if (count != rp_list_count(items)) {
        rp_heap_fail(in->heap, RP_INVALID, "cannot unpack %zu values into %zu names",
                     rp_list_count(items), count);
    }
}

void rp_assign(rp_interpreter *in, const rp_syntax *target, rp_value value) {
    if (target->kind == RP_SYNTAX_NAME) {
        rp_dict_set(in->heap, in->scope, target->value, value);
    } else if (target->kind == RP_SYNTAX_TUPLE) {
        unpack(in, target, value);
    } else {
        const rp_value owner = rp_evaluate(in, target->subject);
        if (owner.kind == RP_VALUE_NAMESPACE) {
            rp_dict_set(in->heap, owner, target->value, value);
        } else {
            rp_heap_fail(in->heap, RP_INVALID, "'%.*s' is not a namespace",
                         RP_SHOW(target->subject->value));
        }
    }
}

/* The statements of the first branch that holds, or NULL. */
static const rp_syntax *choose_branch(rp_interpreter *in, const rp_syntax *branch) {
    while (branch && branch->condition && !rp_value_truth(rp_evaluate(in, branch->condition))) {
        branch = branch->otherwise;
    }
    return branch ? branch->body : NULL;
}

static void execute_one(rp_interpreter *in, const rp_syntax *node) {
    rp_value value;
    switch (node->kind) {
    case RP_SYNTAX_IF: rp_execute(in, choose_branch(in, node)); break;
    case RP_SYNTAX_FOR: rp_loop_run(in, node); break;
    case RP_SYNTAX_BREAK: in->flow = RP_FLOW_BREAK; break;
    case RP_SYNTAX_CONTINUE: in->flow = RP_FLOW_CONTINUE; break;
    case RP_SYNTAX_MACRO:
        value = (rp_value){.kind = RP_VALUE_MACRO, .object = in->scope.object, .syntax = node};
        rp_dict_set(in->heap, in->scope, node->value, value);
        break;
    default:
        value = rp_evaluate(in, node->subject);
        if (in->flow != RP_FLOW_NEXT) break; /* a jump out of a captured body drops its text */
        if (node->kind == RP_SYNTAX_SET) {
            rp_assign(in, node->items, value);
        } else {
            rp_text_print(in->heap, in->out, value);
        }
    }
}

void rp_execute(rp_interpreter *in, const rp_syntax *body) {
    rp_heap *heap = in->heap;
    for (; body && in->flow == RP_FLOW_NEXT && heap->status == RP_OK; body = body->next) {
        if (rp_heap_enter(heap)) {
            const size_t pool_count = heap->pool_count;
            execute_one(in, body);
            rp_heap_drain(heap, pool_count);
            rp_heap_leave(heap);
        }
        if (heap->status != RP_OK && !in->failed_line) in->failed_line = body->line;
    }
}

rp_value rp_capture(rp_interpreter *in, const rp_syntax *body, rp_value scope) {
    const rp_value outer_scope = in->scope;
    rp_object *outer_text = in->out, *text = rp_heap_object(in->heap);
    in->scope = scope;
    in->out = text;
    rp_execute(in, body);
    in->scope = outer_scope;
    in->out = outer_text;
    return rp_text_finish(text);
}

rp_status rp_jinja_render(const rp_jinja *jinja, rp_heap *heap, rp_value variables,
                          rp_jinja_limits limits, rp_value *out, rp_error *err) {
    const rp_value globals = rp_scope_new(heap, RP_UNDEFINED);
    rp_list_extend(heap, globals, variables);
    heap->max_steps = heap->steps + limits.steps;
    heap->max_memory = heap->memory + limits.memory;

    rp_interpreter in = {.heap = heap};
    *out = rp_capture(&in, jinja->body, rp_scope_new(heap, globals));
    if (heap->status == RP_OK) return RP_OK;
    *out = rp_value_text("");
    if (!in.failed_line) return rp_fail(err, heap->status, "%s", heap->error.message);
    return rp_fail(err, heap->status, "line %d: %s", in.failed_line, heap->error.message);
}
