/* Reads {"schema", "flags", "texts": arrays of bytes} from standard input. Writes {"error"}, or
 * {"accepted": a flag for each text, "replies": those of some random walks that ended,
 * "unenforced": [keyword, path] for each that is left out}. */
#include <stdio.h>

#include "base/json_write.h"
#include "grammar/rig.h"

static rp_status try_out(const rp_grammar *grammar, const rp_json *texts, rp_writer *writer,
                         rp_error *err) {
    size_t n_notes;
    const rp_unenforced *notes = rp_grammar_unenforced(grammar, &n_notes);
    rp_write_array(writer, "unenforced");
    for (size_t i = 0; i < n_notes; i++) {
        rp_write_array(writer, NULL);
        rp_write_text(writer, NULL, notes[i].keyword);
        rp_write_text(writer, NULL, notes[i].path);
        rp_write_array_end(writer);
    }
    rp_write_array_end(writer);
    rp_write_array(writer, "accepted");
    for (size_t i = 0; i < rp_json_count(texts); i++) {
        const rp_json *bytes = rp_json_at(texts, i);
        rp_buffer text = {0};
        for (size_t k = 0; k < rp_json_count(bytes); k++) {
            rp_buffer_byte(&text, (char)(int)rp_json_double(rp_json_at(bytes, k)));
        }
        rp_write_bool(writer, NULL, rig_accepts(grammar, text.data, text.size));
        rp_buffer_free(&text);
    }
    rp_write_array_end(writer);
    rp_write_array(writer, "replies");
    rp_status status = RP_OK;
    for (uint64_t seed = 1; seed <= 8 && status == RP_OK; seed++) {
        rp_buffer text = {0};
        status = rig_wander(grammar, seed, 80, &text, err);
        if (text.size) rp_write_string(writer, NULL, text.data, text.size);
        rp_buffer_free(&text);
    }
    rp_write_array_end(writer);
    return status;
}

int main(void) {
    rp_buffer input = {0}, output = {0};
    for (int c; (c = getchar()) != EOF;) rp_buffer_byte(&input, (char)c);
    rp_error err;
    rp_json *request = NULL;
    rp_grammar *grammar = NULL;
    rp_writer writer = {.out = &output};
    rp_write_object(&writer, NULL);
    rp_status status = rp_json_parse(input.data, input.size, RP_JSON_FILE, &request, &err);
    const unsigned flags = (unsigned)rp_json_double(rp_json_get(request, "flags"));
    if (status == RP_OK)
        status = rig_compile(rp_json_get(request, "schema"), flags, &grammar, &err);
    if (status == RP_OK) status = try_out(grammar, rp_json_get(request, "texts"), &writer, &err);
    if (status != RP_OK) rp_write_text(&writer, "error", err.message);
    rp_write_object_end(&writer);
    puts(rp_buffer_string(&output));
    rp_grammar_free(&grammar);
    rp_json_free(&request);
    rp_buffer_free(&input);
    rp_buffer_free(&output);
    return 0;
}
