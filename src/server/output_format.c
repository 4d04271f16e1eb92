#include "server/output_format.h"

#include "base/log.h"
#include "grammar/unwrap.h"

/* Each may take its time to build, and SGLang's batches can bring one for each prompt. */
enum { MAX_GRAMMARS = 16 };

/* One line for the keywords that `grammar` leaves out, but for those of a response format that it
 * embeds, which have had theirs. */
static void log_unenforced(const rp_grammar *grammar, bool embeds_format) {
    size_t count, n_new = 0;
    const rp_unenforced *notes = rp_grammar_unenforced(grammar, &count), *first = NULL;
    for (size_t i = 0; i < count; i++) {
        if (embeds_format && !notes[i].tool) continue;
        if (n_new++ == 0) first = &notes[i];
    }
    if (!first) return;
    const char *quote = first->keyword ? "'" : "";
    rp_log(RP_LOG_WARNING, "%s%s: %s%s%s at %.120s is not enforced: %s%s",
           first->tool ? "tool " : "response format", first->tool ? first->tool : "", quote,
           first->keyword ? first->keyword : "the schema", quote, first->path, first->reason,
           n_new > 1 ? "; the reply's 'unenforced' lists more" : "");
}

rp_status rp_call_set_grammar(rp_call *call, rp_settings *settings, rp_grammar_builder *builder,
                              rp_grammar_part whole, rp_error *err) {
    if (call->n_grammars == MAX_GRAMMARS) {
        return rp_fail(err, RP_INVALID, "a request may have %d schemas", MAX_GRAMMARS);
    }
    if (!call->grammars) call->grammars = rp_call_alloc(call, MAX_GRAMMARS, sizeof *call->grammars);
    if (!call->grammars) return rp_no_memory(err);
    RP_TRY(rp_grammar_finish(builder, whole, &call->grammars[call->n_grammars], err));
    log_unenforced(call->grammars[call->n_grammars], settings->request.grammar != NULL);
    settings->request.grammar = call->grammars[call->n_grammars++];
    return RP_OK;
}

static rp_status constrain(const rp_field_input *input, const rp_json *schema, unsigned flags,
                           rp_error *err) {
    rp_grammar_builder *builder;
    RP_TRY(rp_grammar_builder_create(&builder, err));
    rp_grammar_part reply;
    rp_status status =
        rp_grammar_json(builder, schema, flags | RP_SCHEMA_LEADING_SPACE, &reply, err);
    if (status == RP_OK) {
        status = rp_call_set_grammar(input->call, input->settings, builder, reply, err);
    }
    rp_grammar_builder_free(&builder);
    return status;
}

static rp_status constrain_to_schema(const rp_field_input *input, const rp_json *schema,
                                     bool strict, rp_error *err) {
    RP_TRY(rp_schema_unwrap(&schema, &strict, err));
    return constrain(input, schema, strict ? RP_SCHEMA_STRICT : 0, err);
}

static rp_status read_format(const rp_field_input *input, rp_error *err) {
    const rp_json *type = rp_json_get(input->value, "type"), *holder = input->value;
    if (rp_json_equals(type, "text")) return RP_OK;
    const bool is_object = rp_json_equals(type, "json_object");
    if (!is_object && !rp_json_equals(type, "json_schema")) {
        return rp_fail_field(err, RP_INVALID, "type",
                             "must be \"text\", \"json_object\" or \"json_schema\"");
    }
    bool strict = false;
    RP_TRY(rp_json_field_bool(holder, "strict", &strict, err));
    RP_TRY(rp_json_field(holder, "json_schema", RP_JSON_OBJECT, &holder, err));
    RP_TRY(rp_json_field_bool(holder, "strict", &strict, err));
    /* llama.cpp takes a schema beside "json_object" too. */
    const rp_json *schema = rp_json_get(holder, "schema");
    if (!schema && !is_object) return rp_fail_field(err, RP_INVALID, "schema", "is required");
    if (!schema) return constrain(input, NULL, RP_SCHEMA_OBJECT, err);
    return constrain_to_schema(input, schema, strict, err);
}

rp_status rp_field_output_format(const rp_field_input *input, rp_error *err) {
    const rp_status status = read_format(input, err);
    return rp_error_in_field(err, status, input->name);
}

rp_status rp_field_schema(const rp_field_input *input, rp_error *err) {
    size_t size;
    const char *text = rp_json_string(input->value, &size);
    rp_json *parsed = NULL;
    rp_status status = text ? rp_json_parse(text, size, RP_JSON_REQUEST, &parsed, err) : RP_OK;
    if (status == RP_OK)
        status = constrain_to_schema(input, text ? parsed : input->value, false, err);
    rp_json_free(&parsed);
    return rp_error_in_field(err, status, input->name);
}

void rp_render_unenforced(rp_writer *writer, const rp_settings *settings) {
    size_t count;
    const rp_unenforced *notes = rp_grammar_unenforced(settings->request.grammar, &count);
    if (count == 0) return;
    rp_write_array(writer, "unenforced");
    for (size_t i = 0; i < count; i++) {
        rp_write_object(writer, NULL);
        rp_write_text(writer, "tool", notes[i].tool);
        rp_write_text(writer, "keyword", notes[i].keyword);
        rp_write_text(writer, "path", notes[i].path);
        rp_write_text(writer, "reason", notes[i].reason);
        rp_write_object_end(writer);
    }
    rp_write_array_end(writer);
}
