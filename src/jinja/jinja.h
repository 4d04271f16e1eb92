/* jinja/jinja.h: the part of Jinja that chat templates use, with transformers' settings.
 *
 *   source -> lexer -> parse_statement, parse_expression -> tree -> execute, evaluate -> string
 *
 * A compiled template never changes, so any thread may render it, each with a heap of its own. */
#ifndef RP_JINJA_H
#define RP_JINJA_H

#include "jinja/value.h"

typedef struct rp_jinja rp_jinja;

/* Copies the source. Bad syntax is RP_INVALID and a statement that we lack is RP_UNSUPPORTED;
 * both messages give the line. On failure *out is NULL. */
rp_status rp_jinja_compile(const char *source, size_t size, rp_jinja **out, rp_error *err);
void rp_jinja_free(rp_jinja **jinja);

/* What a rendering may use beyond what its heap holds already. */
typedef struct {
    uint64_t steps; /* one for each node visited, item touched, or 32 bytes scanned */
    size_t memory;  /* bytes alive at one time, the output included */
} rp_jinja_limits;

/* `variables` is a dict on `heap`, which the template may change. *out is a marked string that
 * covers its whole object and lives as long as the heap. An earlier failure of the heap is reported
 * here. */
rp_status rp_jinja_render(const rp_jinja *jinja, rp_heap *heap, rp_value variables,
                          rp_jinja_limits limits, rp_value *out, rp_error *err);

#endif
