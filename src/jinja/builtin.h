/* jinja/builtin.h: the tables of filters, tests, methods and global functions. */
#ifndef RP_JINJA_BUILTIN_H
#define RP_JINJA_BUILTIN_H

#include "jinja/operator.h"

enum { RP_MAX_PARAMETERS = 4 };

typedef struct rp_builtin rp_builtin;

typedef struct {
    const rp_builtin *builtin;
    rp_value self;                         /* what is filtered or tested, or the receiver */
    rp_value positional, named;            /* a list and a dict; undefined when empty */
    rp_value arguments[RP_MAX_PARAMETERS]; /* by the table's parameters; undefined when absent */
} rp_invocation;

struct rp_builtin {
    const char *name;
    rp_value (*function)(rp_heap *heap, const rp_invocation *call);
    int variant; /* tells apart the rows that share a function */
    /* A letter for each parameter: Any, String or Integer, in capitals if it is required. One that
     * is optional may be none. "*" takes anything, and leaves `arguments` empty. */
    const char *kinds;
    const char *names; /* of the parameters, with a space between them */
};

/* These give NULL for a name that they lack. */
const rp_builtin *rp_builtin_find(const rp_builtin *table, size_t count, rp_value name);
const rp_builtin *rp_filter_find(rp_value name);
const rp_builtin *rp_list_filter_find(rp_value name); /* those of rp_filter_find that iterate */
const rp_builtin *rp_test_find(rp_value name);
const rp_builtin *rp_global_find(rp_value name);
const rp_builtin *rp_method_find(rp_value receiver, rp_value name);

/* Checks the arguments against the table's row, and calls its function. */
rp_value rp_builtin_call(rp_heap *heap, const rp_builtin *builtin, rp_value self,
                         rp_value positional, rp_value named);

/* Fails with RP_UNSUPPORTED. `what` is "filter", for example. */
rp_value rp_builtin_unknown(rp_heap *heap, const char *what, rp_value name);

/* An optional integer argument. */
static inline int64_t rp_call_integer(const rp_invocation *call, int index, int64_t absent) {
    return rp_value_is_given(call->arguments[index]) ? call->arguments[index].integer : absent;
}

rp_value rp_filter_tojson(rp_heap *heap, const rp_invocation *call);

#endif
