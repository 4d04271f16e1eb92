/* jinja/interpreter.h: what the parts of the tree walker share. */
#ifndef RP_JINJA_INTERPRETER_H
#define RP_JINJA_INTERPRETER_H

#include "jinja/syntax.h"

typedef enum { RP_FLOW_NEXT, RP_FLOW_BREAK, RP_FLOW_CONTINUE } rp_flow;

typedef struct {
    rp_heap *heap;
    rp_value scope; /* a dict of variables; its first value, under none, is the enclosing scope */
    rp_object *out;
    rp_flow flow;
    int failed_line;
} rp_interpreter;

/* evaluate.c. The result lasts until the current statement ends. */
rp_value rp_evaluate(rp_interpreter *in, const rp_syntax *node);

/* execute.c */

rp_value rp_scope_new(rp_heap *heap, rp_value enclosing);
void rp_assign(rp_interpreter *in, const rp_syntax *target, rp_value value);
void rp_execute(rp_interpreter *in, const rp_syntax *body);

/* The text of `body`, run in `scope`. */
rp_value rp_capture(rp_interpreter *in, const rp_syntax *body, rp_value scope);

/* loop.c */

void rp_loop_run(rp_interpreter *in, const rp_syntax *node);
rp_value rp_loop_attribute(rp_interpreter *in, rp_value loop, rp_value name);

#endif
