#include "tokenizer/replacement.h"

#include <string.h>

#include "base/utf8.h"

rp_status rp_character_load(rp_short_text *out, const rp_json *part, const char *key,
                            rp_error *err) {
    const char *text = rp_json_string(rp_json_get(part, key), &out->size);
    if (!text) return rp_fail(err, RP_INVALID, "'%s' must be a string", key);
    int32_t code;
    if (out->size == 0 || rp_utf8_decode(text, out->size, &code) < out->size) {
        return rp_fail(err, RP_UNSUPPORTED, "'%s' must be one character", key);
    }
    memcpy(out->text, text, out->size);
    return RP_OK;
}

rp_status rp_replacement_load(rp_replacement *out, const rp_json *part, rp_error *err) {
    const rp_json *pattern = rp_json_get(rp_json_get(part, "pattern"), "String");
    const char *text = rp_json_string(pattern, &out->from.size);
    if (!text || out->from.size == 0 || out->from.size > sizeof out->from.text) {
        return rp_fail(err, RP_UNSUPPORTED, "'pattern' must hold a 'String' of 1 to %zu bytes",
                       sizeof out->from.text);
    }
    memcpy(out->from.text, text, out->from.size);
    return rp_character_load(&out->to, part, "content", err);
}

void rp_marks_carry(const uint8_t *old, size_t size, size_t count, rp_buffer *out) {
    uint8_t mark = 0;
    for (size_t i = 0; i < size; i++) mark |= old[i];
    char *marks = rp_buffer_extend(out, count);
    if (marks) memset(marks, mark, count);
}

/* Where the next match starts, or the text's size. */
static size_t find(const rp_short_text *wanted, rp_marked_text text, size_t at) {
    for (const char *found; (found = memchr(text.text + at, wanted->text[0], text.size - at));) {
        at = (size_t)(found - text.text);
        if (text.size - at >= wanted->size && memcmp(found, wanted->text, wanted->size) == 0) {
            return at;
        }
        at++;
    }
    return text.size;
}

void rp_replacement_apply(const rp_replacement *replacement, rp_marked_text text, rp_buffer *out,
                          rp_buffer *plain) {
    const rp_short_text *from = &replacement->from, *to = &replacement->to;
    for (size_t done = 0; done < text.size;) {
        const size_t at = find(from, text, done);
        rp_buffer_append(out, text.text + done, at - done);
        if (text.plain) rp_buffer_append(plain, text.plain + done, at - done);
        if (at == text.size) return;
        rp_buffer_append(out, to->text, to->size);
        if (text.plain) rp_marks_carry(text.plain + at, from->size, to->size, plain);
        done = at + from->size;
    }
}

rp_status rp_metaspace_load(rp_metaspace *out, const rp_json *part, rp_error *err) {
    static const char *const schemes[] = {
        [RP_PREPEND_NEVER] = "never", [RP_PREPEND_FIRST] = "first", [RP_PREPEND_ALWAYS] = "always"};
    *out = (rp_metaspace){.spaces.from = {" ", 1}, .split = true};
    const char *scheme = "always";
    bool add_prefix_space = true; /* older files have this instead of a scheme */
    RP_TRY(rp_character_load(&out->spaces.to, part, "replacement", err));
    RP_TRY(rp_json_field_bool(part, "split", &out->split, err));
    RP_TRY(rp_json_field_bool(part, "add_prefix_space", &add_prefix_space, err));
    RP_TRY(rp_json_field_string(part, "prepend_scheme", &scheme, NULL, err));
    for (size_t i = 0; i < RP_COUNT(schemes); i++) {
        if (strcmp(scheme, schemes[i]) != 0) continue;
        out->prepend = add_prefix_space ? (rp_prepend)i : RP_PREPEND_NEVER;
        return RP_OK;
    }
    return rp_fail(err, RP_UNSUPPORTED, "the prepend_scheme '%s' is not supported", scheme);
}
