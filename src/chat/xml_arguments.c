/*   <parameter=NAME>\n VALUE \n</parameter>\n   ...   </function>
 *
 * A value is held until the form can tell whether it is a string, and then passed on as it comes.
 * Where only later parameters can tell, the rest is held, and all is read again at the end. */
#include "base/json_write.h"
#include "chat/arguments.h"

enum { TAG, NAME, LINE_BREAK, VALUE };

/* The form is asked about a value at this size, which no word such as False has, and again whenever
 * the size has doubled. */
enum { FIRST_QUESTION = 8 };

static const char VALUE_END[] = "\n" RP_XML_PARAMETER_END;

static bool starts(const char *tag, const rp_buffer *text) {
    return text->size <= strlen(tag) && memcmp(tag, rp_buffer_string(text), text->size) == 0;
}

static bool take_in_tag(rp_arguments *a, char byte, rp_part *call) {
    if (a->name.size == 0 && rp_is_json_space(byte)) return true;
    rp_buffer_byte(&a->name, byte);
    if (starts(RP_XML_FUNCTION_END, &a->name)) {
        if (a->name.size < strlen(RP_XML_FUNCTION_END)) return true;
        rp_buffer_byte(&call->text, '}');
        return false;
    }
    if (!starts(RP_XML_PARAMETER, &a->name)) return false;
    if (a->name.size == strlen(RP_XML_PARAMETER)) {
        rp_buffer_truncate(&a->name, 0);
        a->phase = NAME;
    }
    return true;
}

static void decide(rp_arguments *a, bool is_whole, rp_part *call) {
    const rp_parameter parameter = {{rp_buffer_string(&a->name), a->name.size},
                                    {rp_buffer_string(&a->held), a->held.size},
                                    is_whole,
                                    a->branch};
    const rp_reply_form *form = a->form;
    a->failed |= form->read_parameter(form->context, a->function, &parameter, &a->reading) != RP_OK;
    a->waits |= a->reading == RP_READ_BY_BRANCH;
    if (a->reading == RP_READ_AS_STRING) rp_arguments_begin_string(a, call);
    if (a->reading == RP_READ_AS_JSON) rp_arguments_write_held(a, call);
}

static void add_to_value(rp_arguments *a, char byte, rp_part *call) {
    if (a->reading == RP_READ_AS_STRING) {
        rp_write_string_byte(&call->text, byte);
    } else if (a->reading == RP_READ_AS_JSON) {
        rp_buffer_byte(&call->text, byte);
    } else {
        rp_buffer_byte(&a->held, byte);
        const size_t size = a->held.size;
        if (size >= FIRST_QUESTION && (size & (size - 1)) == 0) decide(a, false, call);
    }
}

static void take_in_value(rp_arguments *a, char byte, rp_part *call) {
    if (byte != VALUE_END[a->matched]) {
        for (size_t i = a->at_start; i < a->matched; i++) add_to_value(a, VALUE_END[i], call);
        a->at_start = false;
        a->matched = byte == '\n';
        if (byte != '\n') add_to_value(a, byte, call);
    } else if (++a->matched == strlen(VALUE_END)) {
        if (a->reading == RP_READ_UNDECIDED) decide(a, true, call);
        if (a->reading == RP_READ_AS_STRING) rp_buffer_byte(&call->text, '"');
        if (!a->waits) call->members_size = call->text.size;
        rp_buffer_truncate(&a->name, 0);
        a->phase = TAG;
    }
}

static bool take(rp_arguments *a, char byte, rp_part *call) {
    if (a->phase == TAG) return take_in_tag(a, byte, call);
    if (a->phase == NAME && byte != '>') {
        rp_buffer_byte(&a->name, byte);
    } else if (a->phase == NAME) {
        rp_arguments_write_name(a, call);
        rp_buffer_truncate(&a->held, 0);
        a->phase = LINE_BREAK;
        a->reading = RP_READ_UNDECIDED;
        a->matched = 1;
        a->at_start = true;
    } else {
        if (a->phase == VALUE || byte != '\n') take_in_value(a, byte, call);
        if (a->phase == LINE_BREAK) a->phase = VALUE;
    }
    return true;
}

bool rp_xml_arguments_take(rp_arguments *a, char byte, rp_part *call) {
    if (a->text.size > 0 || !rp_is_json_space(byte)) rp_buffer_byte(&a->text, byte);
    a->failed |= a->text.failed;
    if (!a->waits) return take(a, byte, call);
    rp_part unseen = {0};
    const bool goes_on = take(a, byte, &unseen);
    rp_buffer_free(&unseen.text);
    return goes_on;
}

/* All branches agree on the values that have been written, so the new text starts with the old. */
void rp_xml_arguments_settle(rp_arguments *a, rp_part *call) {
    const rp_slice text = {rp_buffer_string(&a->text), a->text.size};
    rp_arguments again = {.form = a->form, .function = a->function, .branch = RP_NO_BRANCH};
    again.failed =
        a->form->find_branch(a->form->context, a->function, text, &again.branch) != RP_OK;
    rp_part whole = {0};
    rp_buffer_byte(&whole.text, '{');
    for (size_t i = 0; i < text.size; i++) take(&again, text.data[i], &whole);
    a->failed |= again.failed || again.name.failed || again.held.failed;
    rp_arguments_end(&again, &whole);
    a->failed |= whole.text.failed;
    if (!a->failed && whole.text.size > call->text.size) {
        rp_buffer_append(&call->text, whole.text.data + call->text.size,
                         whole.text.size - call->text.size);
        call->members_size = whole.members_size;
    }
    rp_buffer_free(&whole.text);
}
