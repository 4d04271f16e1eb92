/* `for` and its `loop` variable.
 *
 * As in Jinja, a loop's `if` sees each item only when the loop reaches it or `loop.last` and the
 * like look ahead, so it may depend on what the body did before. */
#include "jinja/interpreter.h"

/* The items of a loop value. It may outlive its statement, so all of its state is on the heap. */
enum { SOURCE, N_TESTED, ACCEPTED, SCOPE, INDEX };

/* Tests items until `wanted` of them have passed, and returns how many have. */
static size_t look_ahead(rp_interpreter *in, rp_value loop, size_t wanted) {
    rp_heap *heap = in->heap;
    const rp_value source = rp_list_at(loop, SOURCE), accepted = rp_list_at(loop, ACCEPTED);
    if (!loop.syntax->condition || !rp_heap_enter(heap)) return rp_list_count(accepted);
    const rp_value outer = in->scope;
    const size_t outer_count = heap->pool_count;
    in->scope = rp_scope_new(heap, rp_list_at(loop, SCOPE));
    const size_t pool_count = heap->pool_count;
    while (rp_list_count(accepted) < wanted && heap->status == RP_OK) {
        const int64_t next = rp_list_at(loop, N_TESTED).integer;
        if ((size_t)next >= rp_list_count(source)) break;
        const rp_value item = rp_list_at(source, (size_t)next);
        rp_heap_keep(heap, item.object);
        rp_list_set(heap, loop, N_TESTED, rp_value_int(next + 1));
        rp_assign(in, loop.syntax->items, item);
        if (rp_value_truth(rp_evaluate(in, loop.syntax->condition))) {
            rp_list_push(heap, accepted, item);
        }
        rp_heap_drain(heap, pool_count);
    }
    in->scope = outer;
    rp_heap_drain(heap, outer_count);
    rp_heap_leave(heap);
    return rp_list_count(accepted);
}

rp_value rp_loop_attribute(rp_interpreter *in, rp_value loop, rp_value name) {
    const int64_t index = rp_list_at(loop, INDEX).integer;
    const size_t next = (size_t)index + 1;
    const rp_value items = rp_list_at(loop, ACCEPTED);
    if (rp_string_is(name, "index0")) return rp_value_int(index);
    if (rp_string_is(name, "index")) return rp_value_int(index + 1);
    if (rp_string_is(name, "first")) return rp_value_bool(index == 0);
    if (rp_string_is(name, "last")) return rp_value_bool(look_ahead(in, loop, next + 1) <= next);
    if (rp_string_is(name, "previtem")) return rp_list_at(items, (size_t)index - 1);
    if (rp_string_is(name, "nextitem")) {
        look_ahead(in, loop, next + 1);
        return rp_list_at(items, next);
    }
    const int64_t length = (int64_t)look_ahead(in, loop, SIZE_MAX);
    if (rp_string_is(name, "length")) return rp_value_int(length);
    if (rp_string_is(name, "revindex")) return rp_value_int(length - index);
    if (rp_string_is(name, "revindex0")) return rp_value_int(length - index - 1);
    return rp_builtin_unknown(in->heap, "loop attribute", name);
}

static rp_value new_loop(rp_interpreter *in, const rp_syntax *node) {
    rp_heap *heap = in->heap;
    const rp_value source = rp_value_iterate(heap, rp_evaluate(in, node->subject));
    rp_value loop = rp_container_new(heap, RP_VALUE_LOOP, RP_FLAVOR_PLAIN);
    loop.syntax = node;
    rp_list_push(heap, loop, source);
    rp_list_push(heap, loop, rp_value_int(0));
    rp_list_push(heap, loop, node->condition ? rp_list_new(heap) : source);
    rp_list_push(heap, loop, in->scope);
    rp_list_push(heap, loop, rp_value_int(0));
    return loop;
}

void rp_loop_run(rp_interpreter *in, const rp_syntax *node) {
    enum { KEPT = 4 }; /* the enclosing scope and `loop`, each with its key */
    rp_heap *heap = in->heap;
    if (!rp_heap_enter(heap)) return; /* a level of its own, for its large stack frame */
    const rp_value outer = in->scope, loop = new_loop(in, node);
    const rp_value scope = in->scope = rp_scope_new(heap, outer);
    rp_dict_set(heap, scope, rp_value_text("loop"), loop);
    const size_t pool_count = heap->pool_count;
    size_t index = 0;
    while (in->flow != RP_FLOW_BREAK && rp_heap_charge(heap, 1) &&
           index < look_ahead(in, loop, index + 1)) {
        in->flow = RP_FLOW_NEXT;
        rp_list_set(heap, loop, INDEX, rp_value_int((int64_t)index));
        rp_assign(in, node->items, rp_list_at(rp_list_at(loop, ACCEPTED), index++));
        rp_execute(in, node->body);
        rp_list_remove(heap, scope, KEPT, rp_list_count(scope)); /* a `set` lasts one iteration */
        rp_heap_drain(heap, pool_count);
    }
    in->flow = RP_FLOW_NEXT;
    if (index == 0 && node->otherwise) {
        in->scope = rp_scope_new(heap, outer);
        rp_execute(in, node->otherwise);
    }
    in->scope = outer;
    rp_heap_leave(heap);
}
