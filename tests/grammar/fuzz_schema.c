/* The input is a schema; or, if it is not JSON, a pattern. Whatever compiles must have exact masks
 * and no dead end, and its replies must parse if they are JSON. The input's size chooses the flags.
 */
#include <stdlib.h>

#include "base/json_write.h"
#include "grammar/network.h"
#include "grammar/parameters.h"
#include "grammar/rig.h"

/* Each property's default stands for the text of its parameter. What is read as JSON must be JSON.
 */
static void read_parameters(const rp_grammar *grammar, const rp_json *schema) {
    for (rp_json_member member = {0}; rp_json_next(rp_json_get(schema, "properties"), &member);) {
        const rp_parameter parameter = {{member.key, strlen(member.key)},
                                        rp_json_slice(rp_json_get(member.value, "default")),
                                        true,
                                        RP_BRANCH_UNKNOWN};
        rp_value_reading reading;
        rp_json *value = NULL;
        if (rp_grammar_read_parameter(grammar, grammar->start, &parameter, &reading, NULL) !=
                RP_OK ||
            (reading != RP_READ_AS_STRING && !rp_json_word_find(parameter.text) &&
             rp_json_parse(parameter.text.data, parameter.text.size, RP_JSON_FILE, &value, NULL) !=
                 RP_OK)) {
            abort();
        }
        rp_json_free(&value);
    }
}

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
    static const unsigned forms[] = {0, 0, RP_SCHEMA_XML | RP_SCHEMA_PYTHON_WORDS,
                                     RP_SCHEMA_PYTHON | RP_SCHEMA_SINGLE_QUOTES};
    const unsigned form = forms[size / 4 % RP_COUNT(forms)];
    if (rig_compile(schema, size % 4 | form, &grammar, NULL) == RP_OK) {
        if (rig_wander(grammar, size, 24, &text, NULL) != RP_OK) abort();
        if (form & RP_SCHEMA_XML) read_parameters(grammar, schema);
        if (!form && text.size &&
            rp_json_parse(text.data, text.size, RP_JSON_FILE, &reply, NULL) != RP_OK) {
            abort();
        }
    }
    rp_grammar_free(&grammar);
    rp_json_free(&schema);
    rp_json_free(&reply);
    rp_buffer_free(&text);
    return 0;
}
