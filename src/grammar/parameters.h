/* grammar/parameters.h: whether the text of an XML parameter is a string or JSON.
 *
 * Strings have no quotes there, so `5` may be either. It is JSON if the parameter's schema allows
 * that value, and otherwise a string. A text that the grammar has let through is therefore valid as
 * what it is taken for. Any thread may call. */
#ifndef RP_GRAMMAR_PARAMETERS_H
#define RP_GRAMMAR_PARAMETERS_H

#include "grammar/grammar.h"
#include "tokenizer/reply_marks.h"

/* `arguments` is the part that rp_grammar_arguments gave with RP_SCHEMA_XML, in the builder of this
 * grammar. A parameter that the schema does not allow is a string. Fails only for lack of memory.
 */
rp_status rp_grammar_read_parameter(const rp_grammar *grammar, rp_grammar_part arguments,
                                    const rp_parameter *parameter, rp_value_reading *out,
                                    rp_error *err);

/* The first branch that allows a call whose arguments start with this text, or RP_NO_BRANCH. With
 * that, a parameter is JSON if any branch allows it. */
rp_status rp_grammar_find_branch(const rp_grammar *grammar, rp_grammar_part arguments,
                                 rp_slice text, int32_t *out, rp_error *err);

#endif
