/* The first line is the Content-Type, and the rest the body. What a form gives lies within it. */
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/utf8.h"
#include "server/audio/form.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static bool is_text(const rp_buffer *text) {
    const char *bytes = rp_buffer_string(text);
    return rp_utf8_valid_prefix(bytes, strlen(bytes)) == text->size;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    const char *text = (const char *)data, *line_end = size ? memchr(text, '\n', size) : NULL;
    if (!line_end) return 0;
    char *type = rp_copy_text(text, (size_t)(line_end - text));
    const rp_slice body = {line_end + 1, (size_t)(text + size - line_end - 1)};
    rp_audio_form form;
    rp_error error;
    if (rp_audio_form_read(type, body, &form, &error) == RP_OK) {
        const rp_slice file = form.file;
        if (!file.size || file.data <= body.data || file.data + file.size >= text + size) abort();
        if (!is_text(&form.language) || !is_text(&form.prompt)) abort();
        if (!(form.temperature >= 0 && form.temperature <= 1)) abort();
    }
    rp_audio_form_free(&form);
    rp_free(type);
    return 0;
}
