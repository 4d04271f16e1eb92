/* The input is a schema; or, if it is not JSON, a pattern. Whatever compiles must have exact masks
 * and no dead end, and its replies must parse. */
#include <stdlib.h>

#include "base/json_write.h"
#include "grammar/rig.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    rp_json *schema = NULL, *reply = NULL;
    rp_buffer text = {0};
    if (rp_json_parse((const char *)data, size, RP_JSON_REQUEST, &schema, NULL) != RP_OK) {
        rp_writer writer = {.out = &text};
        rp_write_object(&writer, NULL);
        rp_write_string(&writer, "pattern", (const char *)data, size);
        rp_write_object_end(&writer);
        if (rp_json_parse(text.data, text.size, RP_JSON_REQUEST, &schema, NULL) != RP_OK) abort();
        rp_buffer_free(&text);
    }
    rp_grammar *grammar;
    if (rig_compile(schema, size % 4, &grammar, NULL) == RP_OK) {
        if (rig_wander(grammar, size, 24, &text, NULL) != RP_OK) abort();
        if (text.size && rp_json_parse(text.data, text.size, RP_JSON_FILE, &reply, NULL) != RP_OK) {
            abort();
        }
    }
    rp_grammar_free(&grammar);
    rp_json_free(&schema);
    rp_json_free(&reply);
    rp_buffer_free(&text);
    return 0;
}
