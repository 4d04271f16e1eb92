/* Lists and dicts. A dict is a list of keys and values in insertion order: templates' dicts are
 * small, and the step limit bounds the searches of large ones. */
#include "jinja/value.h"

rp_value rp_container_new(rp_heap *heap, rp_value_kind kind, rp_value_flavor flavor) {
    rp_object *object = rp_heap_object(heap);
    return object ? (rp_value){.kind = kind, .flavor = flavor, .object = object} : RP_UNDEFINED;
}

void rp_list_push(rp_heap *heap, rp_value list, rp_value item) {
    rp_object *object = list.object;
    if (!object || !rp_heap_charge(heap, 1) ||
        !rp_heap_grow(heap, &object->items, &object->capacity, object->count + 1, sizeof item)) {
        return;
    }
    if (item.object) item.object->references++;
    object->items[object->count++] = item;
}

void rp_list_extend(rp_heap *heap, rp_value list, rp_value more) {
    const size_t count = rp_list_count(more); /* `more` may be `list` */
    for (size_t i = 0; i < count; i++) rp_list_push(heap, list, rp_list_at(more, i));
}

void rp_list_set(rp_heap *heap, rp_value list, size_t index, rp_value item) {
    if (index >= rp_list_count(list)) return;
    rp_object *old = list.object->items[index].object;
    if (item.object) item.object->references++;
    list.object->items[index] = item;
    rp_heap_release(heap, old);
}

void rp_list_remove(rp_heap *heap, rp_value list, size_t begin, size_t end) {
    const size_t count = rp_list_count(list);
    if (begin >= end || end > count || !rp_heap_charge(heap, count - begin)) return;
    rp_value *items = list.object->items;
    for (size_t i = begin; i < end; i++) {
        rp_heap_keep(heap, items[i].object);
        rp_heap_release(heap, items[i].object);
    }
    memmove(items + begin, items + end, (count - end) * sizeof *items);
    list.object->count -= end - begin;
}

size_t rp_dict_find(rp_heap *heap, rp_value dict, rp_value key) {
    const size_t count = rp_list_count(dict);
    if (!rp_value_is_key(key)) {
        rp_heap_fail(heap, RP_INVALID, "%s cannot be a key", rp_value_kind_name(key));
    }
    if (!rp_heap_charge(heap, count / 16)) return 0;
    for (size_t i = 0; i + 1 < count; i += 2) {
        const rp_value *other = &dict.object->items[i];
        if (key.kind == RP_VALUE_STRING && other->size != key.size) continue;
        if (rp_value_equal(heap, *other, key)) return i + 1;
    }
    return 0;
}

void rp_dict_set(rp_heap *heap, rp_value dict, rp_value key, rp_value value) {
    const size_t index = rp_dict_find(heap, dict, key);
    if (index) {
        rp_list_set(heap, dict, index, value);
    } else {
        rp_list_push(heap, dict, key);
        rp_list_push(heap, dict, value);
    }
}

void rp_dict_update(rp_heap *heap, rp_value dict, rp_value more) {
    for (size_t i = 0; i < rp_list_count(more) && rp_heap_charge(heap, 1); i += 2) {
        rp_dict_set(heap, dict, rp_list_at(more, i), rp_list_at(more, i + 1));
    }
}

rp_value rp_dict_pairs(rp_heap *heap, rp_value dict) {
    const rp_value pairs = rp_list_new(heap);
    for (size_t i = 0; i < rp_list_count(dict); i += 2) {
        const rp_value pair = rp_container_new(heap, RP_VALUE_LIST, RP_FLAVOR_TUPLE);
        rp_list_push(heap, pair, rp_list_at(dict, i));
        rp_list_push(heap, pair, rp_list_at(dict, i + 1));
        rp_list_push(heap, pairs, pair);
    }
    return pairs;
}

/* One pass of a merge sort: `order` holds indices of `keys`, sorted in runs of `width`. */
static rp_value merge_runs(rp_heap *heap, rp_value order, rp_value keys, size_t width,
                           bool reverse) {
    const size_t count = rp_list_count(order);
    const rp_value merged = rp_list_new(heap);
    for (size_t begin = 0; begin < count; begin += 2 * width) {
        const size_t middle = begin + width < count ? begin + width : count;
        const size_t end = middle + width < count ? middle + width : count;
        for (size_t i = begin, j = middle; (i < middle || j < end) && heap->status == RP_OK;) {
            bool take_right = i == middle;
            if (i < middle && j < end) {
                const rp_value left = rp_list_at(keys, (size_t)rp_list_at(order, i).integer);
                const rp_value right = rp_list_at(keys, (size_t)rp_list_at(order, j).integer);
                take_right = rp_value_compare(heap, right, left) == (reverse ? 1 : -1);
            }
            rp_list_push(heap, merged, rp_list_at(order, take_right ? j++ : i++));
        }
    }
    return merged;
}

rp_value rp_list_sort(rp_heap *heap, rp_value items, rp_value keys, bool reverse) {
    const size_t count = rp_list_count(items);
    rp_value order = rp_list_new(heap);
    for (size_t i = 0; i < count; i++) rp_list_push(heap, order, rp_value_int((int64_t)i));
    for (size_t width = 1; width < count; width *= 2) {
        order = merge_runs(heap, order, keys, width, reverse);
    }
    const rp_value sorted = rp_list_new(heap);
    for (size_t i = 0; i < rp_list_count(order); i++) {
        rp_list_push(heap, sorted, rp_list_at(items, (size_t)rp_list_at(order, i).integer));
    }
    return sorted;
}
