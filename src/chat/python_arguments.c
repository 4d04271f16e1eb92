/*   NAME='text', NAME=[1, True], NAME={"a": null})
 *
 * Strings have either kind of quotes. Their escapes are JSON's and \', and any other backslash
 * stands for itself, as it does in Python. */
#include "base/json_write.h"
#include "chat/arguments.h"

enum { NAME, VALUE, STRING, ESCAPE };

static bool take_in_name(rp_arguments *a, char byte, rp_part *call) {
    if (byte == ')') {
        if (a->name.size == 0) rp_buffer_byte(&call->text, '}');
        return false;
    }
    if (rp_arguments_take_name(a, byte, '=', call)) a->phase = VALUE;
    return true;
}

static bool take_in_value(rp_arguments *a, char byte, rp_part *call) {
    const bool is_letter = rp_is_alphanumeric(byte) && byte > '9';
    if (is_letter) {
        rp_buffer_byte(&a->held, byte);
        return true;
    }
    rp_arguments_write_held(a, call);
    if (byte == '"' || byte == '\'') {
        rp_arguments_begin_string(a, call);
        a->quote = byte;
        a->phase = STRING;
    } else if (a->depth == 0 && (byte == ',' || byte == ')')) {
        call->members_size = call->text.size;
        a->phase = NAME;
        return byte == ',' || take_in_name(a, byte, call);
    } else if ((byte == ']' || byte == '}') && a->depth-- == 0) {
        return false;
    } else {
        a->depth += byte == '[' || byte == '{';
        rp_buffer_byte(&call->text, byte);
    }
    return true;
}

static void take_in_string(rp_arguments *a, char byte, rp_part *call) {
    if (a->phase == ESCAPE) {
        const bool is_json = byte && strchr("\"\\/bfnrtu", byte);
        if (byte != '\'') rp_buffer_text(&call->text, is_json ? "\\" : "\\\\");
        (is_json ? rp_buffer_byte : rp_write_string_byte)(&call->text, byte);
        a->phase = STRING;
    } else if (byte == '\\') {
        a->phase = ESCAPE;
    } else if (byte == a->quote) {
        rp_buffer_byte(&call->text, '"');
        a->phase = VALUE;
    } else {
        rp_write_string_byte(&call->text, byte);
    }
}

bool rp_python_arguments_take(rp_arguments *a, char byte, rp_part *call) {
    if (a->phase == NAME) return take_in_name(a, byte, call);
    if (a->phase == VALUE) return take_in_value(a, byte, call);
    take_in_string(a, byte, call);
    return true;
}
