#include "chat/arguments.h"

#include "base/json_write.h"

void rp_arguments_write_name(const rp_arguments *arguments, rp_part *call) {
    const bool is_first = call->text.size == 0 || call->text.data[call->text.size - 1] == '{';
    if (!is_first) rp_buffer_text(&call->text, ", ");
    rp_write_string(&(rp_writer){.out = &call->text}, NULL, rp_buffer_string(&arguments->name),
                    arguments->name.size);
    rp_buffer_text(&call->text, ": ");
}

bool rp_arguments_take_name(rp_arguments *arguments, char byte, char closer, rp_part *call) {
    if (byte == closer) {
        rp_arguments_write_name(arguments, call);
        rp_buffer_truncate(&arguments->name, 0);
    } else if (arguments->name.size > 0 || !rp_is_json_space(byte)) {
        rp_buffer_byte(&arguments->name, byte);
    }
    return byte == closer;
}

void rp_arguments_write_held(rp_arguments *arguments, rp_part *call) {
    const rp_slice held = {rp_buffer_string(&arguments->held), arguments->held.size};
    const rp_json_word *word = rp_json_word_find(held);
    rp_buffer_append(&call->text, word ? word->json : held.data, held.size);
    rp_buffer_truncate(&arguments->held, 0);
}

void rp_arguments_begin_string(rp_arguments *arguments, rp_part *call) {
    rp_buffer_byte(&call->text, '"');
    for (size_t i = 0; i < arguments->held.size; i++) {
        rp_write_string_byte(&call->text, arguments->held.data[i]);
    }
    rp_buffer_truncate(&arguments->held, 0);
}

void rp_arguments_end(rp_arguments *arguments, rp_part *call) {
    if (call && arguments->waits) {
        rp_xml_arguments_settle(arguments, call);
    } else if (call && arguments->held.size > 0) {
        rp_arguments_begin_string(arguments, call);
    }
    rp_buffer_free(&arguments->text);
    rp_buffer_free(&arguments->name);
    rp_buffer_free(&arguments->held);
    rp_buffer_free(&arguments->closers);
}
