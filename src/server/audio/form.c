/* As in a JSON body, a field that is empty keeps its default and an unknown one is ignored. */
#include "server/audio/form.h"

#include <stdlib.h>
#include <string.h>

#include "base/utf8.h"

enum { MAX_TEXT_BYTES = 64 << 10 };

typedef struct {
    const char *name;
    rp_slice value;
    const char *only; /* the one value that asks for nothing that we lack, or NULL */
    rp_audio_form *form;
} field;

static rp_status read_file(const field *f, rp_error *err) {
    if (f->form->file.data) return rp_fail_field(err, RP_INVALID, "file", "may be given only once");
    f->form->file = f->value;
    return RP_OK;
}

static rp_status read_salt(const field *f, rp_error *err) {
    (void)err;
    *(strcmp(f->name, "extra_key") == 0 ? &f->form->extra_key : &f->form->salt) = f->value;
    return RP_OK;
}

static rp_status read_text(const field *f, rp_buffer *out, rp_error *err) {
    const rp_slice text = f->value;
    if (text.size > MAX_TEXT_BYTES || rp_utf8_valid_prefix(text.data, text.size) < text.size ||
        memchr(text.data, 0, text.size)) {
        return rp_fail_field(err, RP_INVALID, f->name, "must be text in UTF-8, of at most %d KiB",
                             MAX_TEXT_BYTES >> 10);
    }
    rp_buffer_free(out);
    rp_buffer_append(out, text.data, text.size);
    return out->failed ? rp_no_memory(err) : RP_OK;
}

static rp_status read_language(const field *f, rp_error *err) {
    if (rp_slice_equals(f->value, "auto")) return RP_OK; /* whisper.cpp's clients send it */
    return read_text(f, &f->form->language, err);
}

static rp_status read_prompt(const field *f, rp_error *err) {
    return read_text(f, &f->form->prompt, err);
}

static rp_status read_temperature(const field *f, rp_error *err) {
    char digits[40] = "", *end = digits;
    if (f->value.size < sizeof digits) memcpy(digits, f->value.data, f->value.size);
    const double value = strtod(digits, &end);
    if ((size_t)(end - digits) != f->value.size || !(value >= 0 && value <= 1)) {
        return rp_fail_field(err, RP_INVALID, "temperature", "must be a number from 0 to 1");
    }
    f->form->temperature = value > 0 ? (float)value : 0;
    return RP_OK;
}

static rp_status read_format(const field *f, rp_error *err) {
    static const char *const names[] = {[RP_AUDIO_JSON] = "json",
                                        [RP_AUDIO_TEXT] = "text",
                                        [RP_AUDIO_SRT] = "srt",
                                        [RP_AUDIO_VTT] = "vtt",
                                        [RP_AUDIO_VERBOSE_JSON] = "verbose_json"};
    for (size_t i = 0; i < RP_COUNT(names); i++) {
        f->form->format = (rp_audio_format)i;
        if (rp_slice_equals(f->value, names[i])) return RP_OK;
    }
    return rp_fail_field(err, RP_UNSUPPORTED, "response_format",
                         "must be json, text, srt, vtt or verbose_json");
}

static rp_status read_stream(const field *f, rp_error *err) {
    static const char *const words[] = {"false", "true", "False", "True", "0", "1"};
    for (size_t i = 0; i < RP_COUNT(words); i++) {
        f->form->stream = i % 2;
        if (rp_slice_equals(f->value, words[i])) return RP_OK;
    }
    return rp_fail_field(err, RP_INVALID, "stream", "must be true or false");
}

static rp_status refuse(const field *f, rp_error *err) {
    if (!f->only) return rp_fail_field(err, RP_UNSUPPORTED, f->name, "is not supported");
    if (rp_slice_equals(f->value, f->only)) return RP_OK;
    return rp_fail_field(err, RP_UNSUPPORTED, f->name, "may only be \"%s\"", f->only);
}

static const struct {
    const char *name;
    rp_status (*read)(const field *f, rp_error *err);
    const char *only;
} fields[] = {
    {"file", read_file, NULL},
    {"language", read_language, NULL},
    {"prompt", read_prompt, NULL},
    {"temperature", read_temperature, NULL},
    {"response_format", read_format, NULL},
    {"stream", read_stream, NULL},
    {"cache_salt", read_salt, NULL},
    {"extra_key", read_salt, NULL},
    {"timestamp_granularities", refuse, "segment"},
    {"chunking_strategy", refuse, "auto"},
    {"include", refuse, NULL},
    {"keywords", refuse, NULL},
    {"languages", refuse, NULL},
    {"known_speaker_names", refuse, NULL},
    {"known_speaker_references", refuse, NULL},
};

static rp_status read_field(rp_slice name, rp_slice value, rp_audio_form *form, rp_error *err) {
    /* The items of a list come as name[], and the members of an object as name[key]. */
    const char *bracket = memchr(name.data, '[', name.size);
    if (bracket) name.size = (size_t)(bracket - name.data);
    for (size_t i = 0; i < RP_COUNT(fields) && value.size > 0; i++) {
        if (!rp_slice_equals(name, fields[i].name)) continue;
        return fields[i].read(&(field){fields[i].name, value, fields[i].only, form}, err);
    }
    return RP_OK;
}

rp_status rp_audio_form_read(const char *content_type, rp_slice body, rp_audio_form *out,
                             rp_error *err) {
    *out = (rp_audio_form){0};
    rp_multipart parts;
    RP_TRY(rp_multipart_open(content_type, body, &parts, err));
    for (;;) {
        rp_slice name, value;
        RP_TRY(rp_multipart_next(&parts, &name, &value, err));
        if (!name.data) break;
        RP_TRY(read_field(name, value, out, err));
    }
    if (!out->file.data) return rp_fail_field(err, RP_INVALID, "file", "is missing or empty");
    if (out->stream && rp_audio_format_has_times(out->format)) {
        return rp_fail_field(err, RP_UNSUPPORTED, "stream",
                             "needs a response_format of json or text");
    }
    return RP_OK;
}

void rp_audio_form_free(rp_audio_form *form) {
    rp_buffer_free(&form->language);
    rp_buffer_free(&form->prompt);
}
