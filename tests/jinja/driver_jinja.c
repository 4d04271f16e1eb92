/* Renders templates for the Python tests. Each line of input is {"template", "variables"}; each
 * line of output is {"text", "marks"} or {"error"}. Variable i has the mark i + 1, and "marks" is
 * the text as a list of [mark, piece]. */
#include <stdio.h>
#include <stdlib.h>

#include "base/json_write.h"
#include "jinja/jinja.h"
#include "jinja/text.h"

static void write_text(rp_writer *writer, rp_value text) {
    rp_write_string(writer, "text", text.data, text.size);
    rp_write_array(writer, "marks");
    for (size_t at = 0; at < text.size;) {
        const rp_value run = rp_string_run(text, at);
        rp_write_array(writer, NULL);
        rp_write_int(writer, NULL, run.mark);
        rp_write_string(writer, NULL, run.data, run.size);
        rp_write_array_end(writer);
        at += run.size;
    }
    rp_write_array_end(writer);
}

static rp_status render(const rp_json *request, rp_writer *writer, rp_error *err) {
    size_t size = 0;
    const char *source = "";
    rp_jinja *jinja;
    RP_TRY(rp_json_field_string(request, "template", &source, &size, err));
    RP_TRY(rp_jinja_compile(source, size, &jinja, err));

    rp_heap heap = {0};
    const rp_value variables = rp_dict_new(&heap);
    rp_mark mark = 0;
    for (rp_json_member member = {0}; rp_json_next(rp_json_get(request, "variables"), &member);) {
        rp_dict_set(&heap, variables, rp_value_text(member.key),
                    rp_value_from_json(&heap, member.value, ++mark));
    }
    rp_value text;
    const rp_jinja_limits limits = {.steps = 20000000, .memory = 64 << 20};
    const rp_status status = rp_jinja_render(jinja, &heap, variables, limits, &text, err);
    if (status == RP_OK) write_text(writer, text);
    rp_heap_free(&heap);
    rp_jinja_free(&jinja);
    return status;
}

int main(void) {
    char *line = NULL;
    size_t capacity = 0;
    for (ssize_t size; (size = getline(&line, &capacity, stdin)) > 0;) {
        rp_buffer reply = {0};
        rp_writer writer = {.out = &reply};
        rp_json *request = NULL;
        rp_error err;
        rp_write_object(&writer, NULL);
        rp_status status = rp_json_parse(line, (size_t)size, RP_JSON_FILE, &request, &err);
        if (status == RP_OK) status = render(request, &writer, &err);
        if (status != RP_OK) rp_write_text(&writer, "error", err.message);
        rp_write_object_end(&writer);
        puts(rp_buffer_string(&reply));
        fflush(stdout);
        rp_json_free(&request);
        rp_buffer_free(&reply);
    }
    free(line);
    return 0;
}
