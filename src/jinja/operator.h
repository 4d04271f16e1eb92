/* jinja/operator.h: what Python's operators, dots and brackets do to values. */
#ifndef RP_JINJA_OPERATOR_H
#define RP_JINJA_OPERATOR_H

#include "jinja/text.h"

typedef enum {
    RP_OP_OR,
    RP_OP_AND,
    RP_OP_EQUAL,
    RP_OP_NOT_EQUAL,
    RP_OP_LESS,
    RP_OP_LESS_EQUAL,
    RP_OP_GREATER,
    RP_OP_GREATER_EQUAL,
    RP_OP_IN,
    RP_OP_NOT_IN,
    RP_OP_ADD,
    RP_OP_SUBTRACT,
    RP_OP_CONCAT,
    RP_OP_MULTIPLY,
    RP_OP_DIVIDE,
    RP_OP_FLOOR_DIVIDE,
    RP_OP_MODULO,
    RP_OP_POWER,
} rp_operator;

/* operator.c */

const char *rp_operator_symbol(rp_operator op);

/* Any operator but `and` and `or`, which the evaluator cuts short. */
rp_value rp_value_operate(rp_heap *heap, rp_operator op, rp_value a, rp_value b);

/* access.c */

/* `value.name` prefers a method and `value[key]` an item. What is missing is undefined. */
rp_value rp_value_attribute(rp_heap *heap, rp_value value, rp_value name);
rp_value rp_value_item(rp_heap *heap, rp_value value, rp_value key);

/* `bounds` holds start, stop and step, each an integer or none. */
rp_value rp_value_slice(rp_heap *heap, rp_value value, const rp_value bounds[3]);

#endif
