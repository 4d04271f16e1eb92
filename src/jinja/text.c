/* Building strings without losing their marks. */
#include "jinja/text.h"

#include "base/utf8.h"

static void append_run(rp_heap *heap, rp_object *text, const char *data, size_t size,
                       rp_mark mark) {
    /* Copying is far cheaper than scanning. */
    if (!text || size == 0 || !rp_heap_charge_bytes(heap, size / 8)) return;
    const bool continues = text->n_runs > 0 && text->runs[text->n_runs - 1].mark == mark;
    const size_t n_runs = text->n_runs + !continues;
    if (!rp_heap_grow(heap, &text->bytes, &text->room, text->size + size, 1) ||
        !rp_heap_grow(heap, &text->runs, &text->run_capacity, n_runs, sizeof *text->runs)) {
        return;
    }
    memcpy(text->bytes + text->size, data, size);
    text->size += size;
    text->n_runs = n_runs;
    text->runs[n_runs - 1] = (rp_mark_run){text->size, mark};
}

rp_value rp_string_run(rp_value string, size_t at) {
    const rp_object *text = string.object;
    size_t size = string.size - at;
    if (!text) return rp_value_string(string.data + at, size, string.mark);
    const size_t offset = (size_t)(string.data - text->bytes) + at;
    size_t low = 0, high = text->n_runs - 1;
    while (low < high) {
        const size_t middle = low + (high - low) / 2;
        if (text->runs[middle].end <= offset) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    if (text->runs[low].end - offset < size) size = text->runs[low].end - offset;
    return rp_value_string(string.data + at, size, text->runs[low].mark);
}

void rp_text_append(rp_heap *heap, rp_object *text, rp_value string) {
    for (size_t at = 0; at < string.size && heap->status == RP_OK;) {
        const rp_value run = rp_string_run(string, at);
        append_run(heap, text, run.data, run.size, run.mark);
        at += run.size;
    }
}

void rp_text_literal(rp_heap *heap, rp_object *text, const char *literal, rp_mark mark) {
    append_run(heap, text, literal, strlen(literal), mark);
}

rp_value rp_text_finish(rp_object *text) {
    if (!text || text->size == 0) return rp_value_text("");
    rp_value string = rp_value_string(text->bytes, text->size, 0);
    string.object = text;
    return string;
}

void rp_text_rewrite(rp_heap *heap, rp_object *text, rp_value string, rp_rewrite *rewrite,
                     void *state) {
    if (!rp_heap_charge(heap, string.size / 2)) return;
    for (size_t begin = 0; begin < string.size && heap->status == RP_OK;) {
        const rp_value run = rp_string_run(string, begin);
        size_t copied = 0;
        for (size_t at = 0, width; at < run.size; at += width) {
            int32_t code = (unsigned char)run.data[at];
            width = code < 0x80 ? 1 : rp_utf8_decode(run.data + at, run.size - at, &code);
            char replacement[RP_REWRITE_ROOM];
            const size_t size = code < 0 ? 0 : rewrite(code, replacement, state);
            if (size == 0) continue;
            append_run(heap, text, run.data + copied, at - copied, run.mark);
            append_run(heap, text, replacement, size, run.mark);
            copied = at + width;
        }
        append_run(heap, text, run.data + copied, run.size - copied, run.mark);
        begin += run.size;
    }
}

rp_value rp_string_concat(rp_heap *heap, rp_value a, rp_value b) {
    a.flavor = b.flavor = RP_FLAVOR_PLAIN;
    if (a.size == 0 || b.size == 0) return a.size ? a : b;
    /* Other strings see only bytes before the object's end, so its spare room is free to take. */
    rp_object *text = a.object;
    if (text && a.data + a.size == text->bytes + text->size && b.size <= text->room - text->size) {
        rp_text_append(heap, text, b);
        if (heap->status == RP_OK) a.size += b.size;
        return a;
    }
    const size_t size = a.size + b.size;
    text = rp_heap_object(heap);
    if (text) rp_heap_grow(heap, &text->bytes, &text->room, size + size / 2 + 32, 1);
    rp_text_append(heap, text, a);
    rp_text_append(heap, text, b);
    return rp_text_finish(text);
}
