/* grammar/unwrap.h: finds the schema in the JSON that a user gave as one.
 *
 * JSON Schema takes any unknown word for an annotation. So an example of the reply, or a request's
 * wrapper around the schema, is itself a valid schema that allows everything. */
#ifndef RP_GRAMMAR_UNWRAP_H
#define RP_GRAMMAR_UNWRAP_H

#include "base/json.h"

/* Replaces *schema by the schema inside it, if it is a wrapper: a "response_format" or
 * "text.format" of OpenAI's, the "json_schema" within one, or the definition of a tool. Sets
 * *strict (which may be NULL) if a wrapper asks for that. Then checks the result as below, and
 * also refuses a title and a description alone. */
rp_status rp_schema_unwrap(const rp_json **schema, bool *strict, rp_error *err);

/* Fails with RP_INVALID for what cannot have been meant as a schema: anything but an object or a
 * boolean, and an object that has a word unknown to JSON Schema but no keyword that constrains. */
rp_status rp_schema_check_intent(const rp_json *schema, rp_error *err);

#endif
