/* jinja/syntax.h: a compiled template's tree. Lists are linked through `next`. */
#ifndef RP_JINJA_SYNTAX_H
#define RP_JINJA_SYNTAX_H

#include "jinja/builtin.h"

typedef enum {
    RP_SYNTAX_CONSTANT,    /* value */
    RP_SYNTAX_NAME,        /* value */
    RP_SYNTAX_LIST,        /* [items] */
    RP_SYNTAX_TUPLE,       /* (items) */
    RP_SYNTAX_DICT,        /* {items}, which alternate between key and value */
    RP_SYNTAX_ATTRIBUTE,   /* subject.value */
    RP_SYNTAX_ITEM,        /* subject[items] */
    RP_SYNTAX_SLICE,       /* subject[items], three of them */
    RP_SYNTAX_CALL,        /* subject(items) */
    RP_SYNTAX_FILTER,      /* subject | value(items) */
    RP_SYNTAX_TEST,        /* subject is value(items) */
    RP_SYNTAX_KEYWORD,     /* value=subject, among arguments or parameters */
    RP_SYNTAX_NOT,         /* not subject */
    RP_SYNTAX_SIGN,        /* op subject */
    RP_SYNTAX_CHAIN,       /* subject items: a flat run of operators of one precedence */
    RP_SYNTAX_LINK,        /* op subject, in a chain */
    RP_SYNTAX_CONDITIONAL, /* subject if condition else otherwise */
    RP_SYNTAX_CAPTURE,     /* what the body renders, as a string */

    RP_SYNTAX_OUTPUT, /* {{ subject }}, or text */
    RP_SYNTAX_IF,     /* if condition: body; `otherwise` is the next branch. `else` has none. */
    RP_SYNTAX_FOR,    /* for items in subject if condition: body, else otherwise */
    RP_SYNTAX_SET,    /* set items = subject */
    RP_SYNTAX_MACRO,  /* macro value(items): body */
    RP_SYNTAX_BREAK,
    RP_SYNTAX_CONTINUE,
} rp_syntax_kind;

typedef struct rp_syntax rp_syntax;

struct rp_syntax {
    rp_syntax_kind kind;
    rp_operator op;
    int line;
    rp_value value;
    const rp_builtin *builtin; /* NULL for an unknown name, which fails only if it is reached */
    rp_syntax *subject, *items, *condition, *body, *otherwise, *next;
    rp_syntax *made_before; /* every node, for freeing */
};

struct rp_jinja {
    char *source; /* the strings of the tree point into it */
    rp_syntax *body, *last_made;
};

#endif
