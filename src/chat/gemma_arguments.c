/*   NAME:<|"|>text<|"|>,NAME:[1,true],NAME:{NAME:null}}
 *
 * Names have no quotes at any depth, and strings have no escapes. */
#include "base/json_write.h"
#include "chat/arguments.h"
#include "chat/call_markup.h"

enum { NAME, VALUE, STRING };

/* The bracket that would close the innermost array or object. */
static char closer(const rp_arguments *a) {
    return a->closers.size > 0 ? a->closers.data[a->closers.size - 1] : '}';
}

static bool take_closer(rp_arguments *a, char byte, rp_part *call) {
    if (byte != closer(a)) return false;
    rp_buffer_byte(&call->text, byte);
    if (a->closers.size == 0) return false;
    rp_buffer_truncate(&a->closers, a->closers.size - 1);
    a->phase = VALUE;
    return true;
}

static bool take_in_name(rp_arguments *a, char byte, rp_part *call) {
    if (a->name.size == 0 && byte == '}') return take_closer(a, byte, call);
    if (rp_arguments_take_name(a, byte, ':', call)) a->phase = VALUE;
    return true;
}

static bool take_in_value(rp_arguments *a, char byte, rp_part *call) {
    if (byte == '}' || byte == ']') return take_closer(a, byte, call);
    if (byte == ',' && closer(a) == '}') {
        if (a->closers.size == 0) call->members_size = call->text.size;
        a->phase = NAME;
        return true;
    }
    rp_buffer_byte(&call->text, byte);
    if (byte == ',') rp_buffer_byte(&call->text, ' ');
    if (byte == '{' || byte == '[') rp_buffer_byte(&a->closers, byte == '{' ? '}' : ']');
    if (byte == '{') a->phase = NAME;
    a->failed |= a->closers.failed;
    return true;
}

bool rp_gemma_arguments_take(rp_arguments *a, char byte, rp_part *call) {
    if (byte == rp_control_byte(RP_STRING_QUOTE)) {
        if (a->phase == NAME) return true;
        rp_buffer_byte(&call->text, '"');
        a->phase = a->phase == STRING ? VALUE : STRING;
        return true;
    }
    if (a->phase == NAME) return take_in_name(a, byte, call);
    if (a->phase == VALUE) return take_in_value(a, byte, call);
    rp_write_string_byte(&call->text, byte);
    return true;
}
