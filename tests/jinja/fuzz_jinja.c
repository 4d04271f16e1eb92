/* The input is a template. Whatever it renders must be valid UTF-8 with known marks. */
#include <stdlib.h>

#include "base/utf8.h"
#include "jinja/jinja.h"
#include "jinja/text.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static const char variables[] =
    "{\"messages\": [{\"role\": \"user\", \"content\": \" h\\u00e9 <a>\\n\\u65e5 \"},"
    " {\"role\": \"assistant\", \"content\": \"\", \"calls\": [{\"n\": -1, \"x\": 0.5}, null]}],"
    " \"s\": \"a,b \\u00df\", \"n\": 9223372036854775807}";

static void render(const rp_jinja *jinja) {
    rp_heap heap = {0};
    rp_value text;
    const rp_value dict =
        rp_value_parse_json(&heap, rp_value_string(variables, sizeof variables - 1, 1));
    const rp_jinja_limits limits = {.steps = 20000, .memory = 1 << 20};
    if (rp_jinja_render(jinja, &heap, dict, limits, &text, NULL) == RP_OK) {
        if (rp_utf8_valid_prefix(text.data, text.size) != text.size) abort();
        for (size_t at = 0; at < text.size;) {
            const rp_value run = rp_string_run(text, at);
            if (run.size == 0 || run.mark > 1) abort();
            at += run.size;
        }
    }
    rp_heap_free(&heap);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    rp_jinja *jinja;
    if (rp_jinja_compile((const char *)data, size, &jinja, NULL) == RP_OK) render(jinja);
    rp_jinja_free(&jinja);
    return 0;
}
