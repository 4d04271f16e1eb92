#include "senses/media_part.h"

#include <string.h>
#include <strings.h>

#include "base/base64.h"

/* The part's member `key` is the file, or an object that has it under `inner`. */
typedef struct rp_part_form {
    const char *type, *key, *inner;
    rp_media_kind kind;
} part_form;

static const part_form forms[] = {
    {"image_url", "image_url", "url", RP_MEDIA_IMAGE},
    {"input_image", "image_url", "url", RP_MEDIA_IMAGE},
    {"input_audio", "input_audio", "data", RP_MEDIA_SOUND},
    {"audio_url", "audio_url", "url", RP_MEDIA_SOUND},
};

static const part_form *find_form(const rp_json *json) {
    const rp_json *type = rp_json_get(json, "type");
    for (const part_form *form = forms; type && form < forms + RP_COUNT(forms); form++) {
        if (rp_json_equals(type, form->type)) return form;
    }
    return NULL;
}

bool rp_media_part_next(const rp_json *messages, rp_media_part *part) {
    size_t index = part->json ? (size_t)part->index + 1 : 0;
    for (size_t i = (size_t)part->message; i < rp_json_count(messages); i++, index = 0) {
        const rp_json *content = rp_json_get(rp_json_at(messages, i), "content");
        for (; index < rp_json_count(content); index++) {
            const rp_json *json = rp_json_at(content, index);
            const part_form *form = find_form(json);
            if (!form) continue;
            *part = (rp_media_part){json, form, form->kind, (int32_t)i, (int32_t)index};
            return true;
        }
    }
    return false;
}

/* The part's path, with up to two keys after it. */
static rp_json_path name_field(const rp_media_part *part, const char *key, const char *inner) {
    return rp_field_path("messages[%d].content[%d]%s%s%s%s", part->message, part->index,
                         key ? "." : "", key ? key : "", inner ? "." : "", inner ? inner : "");
}

rp_status rp_media_part_blame(const rp_media_part *part, const char *words, rp_status status,
                              rp_error *err) {
    if (!err || (status != RP_INVALID && status != RP_UNSUPPORTED)) return status;
    const rp_error cause = *err;
    return rp_fail_field(err, status, name_field(part, NULL, NULL).text, "%s %s", words,
                         cause.message);
}

static rp_status read_detail(const rp_media_part *part, bool *is_coarse, rp_error *err) {
    static const char *const details[] = {"low", "auto", "high", "original"};
    const char *key = part->form->key;
    const rp_json *inner = rp_json_get(rp_json_get(part->json, key), "detail");
    const rp_json *detail = inner ? inner : rp_json_get(part->json, "detail");
    *is_coarse = rp_json_equals(detail, details[0]);
    for (size_t i = 0; i < RP_COUNT(details); i++) {
        if (!detail || rp_json_equals(detail, details[i])) return RP_OK;
    }
    return rp_fail_field(err, RP_INVALID, name_field(part, inner ? key : NULL, "detail").text,
                         "must be low, auto, high or original");
}

/* Finds where the base64 starts. It has no ':' or '.', and the start of a URL or a file name does.
 */
static rp_status skip_scheme(const char *text, size_t size, const char *name, size_t *start,
                             rp_error *err) {
    static const char scheme[] = "data:", coding[] = ";base64";
    enum { MOST_HEAD = 256 };
    const size_t head = size < MOST_HEAD ? size : MOST_HEAD;
    *start = 0;
    if (strncasecmp(text, scheme, strlen(scheme)) != 0) {
        if (!memchr(text, ':', head) && !memchr(text, '.', head)) return RP_OK;
        return rp_fail_field(
            err, RP_UNSUPPORTED, name,
            "names a file, but reprise fetches none; send the file itself as a data: "
            "URL, as in data:image/png;base64,iVBORw0...");
    }
    const char *comma = memchr(text, ',', head);
    if (!comma || (size_t)(comma - text) < strlen(coding) ||
        strncasecmp(comma - strlen(coding), coding, strlen(coding)) != 0) {
        return rp_fail_field(err, RP_INVALID, name, "must have \";base64,\" before the file");
    }
    *start = (size_t)(comma + 1 - text);
    return RP_OK;
}

rp_status rp_media_part_read(const rp_media_part *part, rp_buffer *bytes, bool *is_coarse,
                             rp_error *err) {
    const part_form *form = part->form;
    const rp_json *file = rp_json_get(part->json, form->key);
    const bool is_wrapped = rp_json_type_of(file) == RP_JSON_OBJECT;
    const rp_json_path name = name_field(part, form->key, is_wrapped ? form->inner : NULL);
    if (is_wrapped) file = rp_json_get(file, form->inner);
    size_t size, start;
    const char *text = rp_json_string(file, &size);
    if (!file) return rp_fail_field(err, RP_INVALID, name.text, "is required");
    if (!text) {
        return rp_fail_field(err, RP_INVALID, name.text, "must be a string, not %s",
                             rp_json_type_name(rp_json_type_of(file)));
    }
    RP_TRY(read_detail(part, is_coarse, err));
    RP_TRY(skip_scheme(text, size, name.text, &start, err));
    if (start == size) return rp_fail_field(err, RP_INVALID, name.text, "holds an empty file");
    const rp_status status = rp_base64_decode(text + start, size - start, bytes, err);
    rp_error_blame(err, status, "", name.text, " cannot be used: ");
    return status;
}

void rp_media_part_write_url(const void *file, size_t size, rp_buffer *out) {
    rp_buffer_text(out, "data:application/octet-stream;base64,");
    rp_base64_encode(file, size, out);
}
