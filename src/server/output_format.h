/* server/output_format.h: a request's wish for JSON, in any dialect, into its grammar. */
#ifndef RP_SERVER_OUTPUT_FORMAT_H
#define RP_SERVER_OUTPUT_FORMAT_H

#include "base/json_write.h"
#include "grammar/grammar.h"
#include "server/fields.h"

/* Both set the settings' request.grammar: one JSON value, perhaps after a space. To put something
 * before that, embed it in another grammar, and set that one. */

/* {"type": "text"}, {"type": "json_object"}, or {"type": "json_schema"} with "schema" and "strict"
 * beside the type or in an object "json_schema". */
rp_field_reader rp_field_output_format;

/* A bare schema, or a string that holds one. It is strict only if a wrapper around it says so. */
rp_field_reader rp_field_schema;

/* Finishes the builder, and makes the result the grammar of `settings`. The call owns it. */
rp_status rp_call_set_grammar(rp_call *call, rp_settings *settings, rp_grammar_builder *builder,
                              rp_grammar_part whole, rp_error *err);

/* Writes the member "unenforced" into the open object, if the reply's grammar leaves out any
 * keyword of its schemas. */
void rp_render_unenforced(rp_writer *writer, const rp_settings *settings);

#endif
