/* Searching, stripping and splitting. Results are slices or copies, so they keep their marks. */
#include "base/utf8.h"
#include "jinja/text.h"

static int32_t code_at(rp_value string, size_t at) {
    int32_t code;
    rp_utf8_decode(string.data + at, string.size - at, &code);
    return code;
}

static bool is_line_break(int32_t code) {
    return (code >= '\n' && code <= '\r') || (code >= 0x1C && code <= 0x1E) || code == 0x85 ||
           code == 0x2028 || code == 0x2029;
}

static bool is_space(int32_t code) {
    return code == ' ' || code == '\t' || is_line_break(code) || code == 0x1F || code == 0xA0 ||
           code == 0x1680 || (code >= 0x2000 && code <= 0x200A) || code == 0x202F ||
           code == 0x205F || code == 0x3000;
}

size_t rp_string_length(rp_heap *heap, rp_value string) {
    if (!rp_heap_charge_bytes(heap, string.size)) return 0;
    size_t length = 0;
    for (size_t i = 0; i < string.size; i++) length += (string.data[i] & 0xC0) != 0x80;
    return length;
}

size_t rp_string_offset(rp_heap *heap, rp_value string, int64_t index) {
    const size_t start = index < 0 ? string.size : 0;
    size_t at = start;
    for (; index > 0 && at < string.size; index--) at = rp_string_after(string, at);
    for (; index < 0 && at > 0; index++) at = rp_string_before(string, at);
    rp_heap_charge(heap, (at > start ? at - start : start - at) / 8);
    return at;
}

size_t rp_string_find(rp_heap *heap, rp_value string, rp_value part, size_t from) {
    if (heap->status != RP_OK || part.size > string.size - from) return RP_NOWHERE;
    if (part.size == 0) return from;
    const char *found = memmem(string.data + from, string.size - from, part.data, part.size);
    const size_t at = found ? (size_t)(found - string.data) : string.size;
    rp_heap_charge_bytes(heap, at - from + part.size);
    return found ? at : RP_NOWHERE;
}

size_t rp_string_find_last(rp_heap *heap, rp_value string, rp_value part) {
    if (part.size > string.size) return RP_NOWHERE;
    if (part.size == 0) return string.size;
    for (size_t at = string.size - part.size + 1; at-- > 0;) {
        if (at % 8 == 0 && !rp_heap_charge(heap, 1)) break;
        if (string.data[at] != part.data[0]) continue;
        if (!rp_heap_charge_bytes(heap, part.size)) break;
        if (memcmp(string.data + at, part.data, part.size) == 0) return at;
    }
    return RP_NOWHERE;
}

static bool is_stripped(rp_heap *heap, rp_value string, size_t at, rp_value set) {
    if (heap && !rp_heap_charge(heap, 1)) return false;
    if (!heap || set.kind != RP_VALUE_STRING) return is_space(code_at(string, at));
    const rp_value character = rp_string_slice(string, at, rp_string_after(string, at));
    return rp_string_find(heap, set, character, 0) != RP_NOWHERE;
}

rp_value rp_string_strip(rp_heap *heap, rp_value string, rp_value set, rp_side side) {
    size_t begin = 0, end = string.size;
    while (side & RP_SIDE_LEFT && begin < end && is_stripped(heap, string, begin, set)) {
        begin = rp_string_after(string, begin);
    }
    while (side & RP_SIDE_RIGHT && begin < end &&
           is_stripped(heap, string, rp_string_before(string, end), set)) {
        end = rp_string_before(string, end);
    }
    return rp_string_slice(string, begin, end);
}

/* The offset of the first or last white space, or RP_NOWHERE. */
static size_t find_space(rp_heap *heap, rp_value string, rp_side from) {
    for (size_t done = 0; done < string.size && rp_heap_charge(heap, 1); done++) {
        const size_t at = from == RP_SIDE_LEFT ? done : string.size - 1 - done;
        if (is_space(code_at(string, at))) return at;
    }
    return RP_NOWHERE;
}

rp_value rp_string_split(rp_heap *heap, rp_value string, rp_value separator, int64_t limit,
                         rp_side from) {
    const bool at_spaces = separator.kind != RP_VALUE_STRING, forward = from == RP_SIDE_LEFT;
    if (!at_spaces && separator.size == 0) return rp_value_fail(heap, "the separator is empty");
    const rp_value parts = rp_list_new(heap);
    for (;; limit -= limit > 0) {
        if (at_spaces) string = rp_string_strip(heap, string, RP_NONE, from);
        const size_t at = limit == 0  ? RP_NOWHERE
                          : at_spaces ? find_space(heap, string, from)
                          : forward   ? rp_string_find(heap, string, separator, 0)
                                      : rp_string_find_last(heap, string, separator);
        if (at == RP_NOWHERE) break;
        const size_t after = at_spaces ? rp_string_after(string, at) : at + separator.size;
        const rp_value left = rp_string_slice(string, 0, at);
        const rp_value right = rp_string_slice(string, after, string.size);
        rp_list_push(heap, parts, forward ? left : right);
        string = forward ? right : left;
    }
    if (!at_spaces || string.size > 0) rp_list_push(heap, parts, string);
    if (forward) return parts;
    const rp_value in_order = rp_list_new(heap);
    for (size_t i = rp_list_count(parts); i-- > 0;) {
        rp_list_push(heap, in_order, rp_list_at(parts, i));
    }
    return in_order;
}

rp_value rp_string_lines(rp_heap *heap, rp_value string, bool keep_ends) {
    const rp_value lines = rp_list_new(heap);
    size_t begin = 0;
    if (!rp_heap_charge(heap, string.size / 2)) return lines;
    for (size_t at = 0, next; at < string.size; at = next) {
        next = rp_string_after(string, at);
        if (!is_line_break(code_at(string, at))) continue;
        if (string.data[at] == '\r' && next < string.size && string.data[next] == '\n') next++;
        rp_list_push(heap, lines, rp_string_slice(string, begin, keep_ends ? next : at));
        begin = next;
    }
    if (begin < string.size) rp_list_push(heap, lines, rp_string_slice(string, begin, string.size));
    return lines;
}

rp_value rp_string_replace(rp_heap *heap, rp_value string, rp_value old, rp_value new,
                           int64_t limit) {
    rp_object *text = NULL;
    size_t copied = 0;
    for (size_t from = 0; limit != 0 && from <= string.size; limit -= limit > 0) {
        const size_t at = rp_string_find(heap, string, old, from);
        if (at == RP_NOWHERE) break;
        if (!text) text = rp_heap_object(heap);
        rp_text_append(heap, text, rp_string_slice(string, copied, at));
        rp_text_append(heap, text, new);
        copied = at + old.size;
        from = old.size ? copied : rp_string_after(string, at);
    }
    if (!text) return string;
    rp_text_append(heap, text, rp_string_slice(string, copied, string.size));
    return rp_text_finish(text);
}
