/* jinja/value.h: Python's values, as far as templates see them.
 *
 * A value is small and passed by copy. What it points to belongs to a heap (see heap.h), or is
 * borrowed from a template or a JSON tree, which must then outlive the heap.
 *
 * I1. Every byte of a string has a mark, and whatever is made from that byte has the same mark.
 * I2. The bytes of a string never change or move. They are valid UTF-8, with no NUL at the end. */
#ifndef RP_JINJA_VALUE_H
#define RP_JINJA_VALUE_H

#include <string.h>

#include "base/json.h"
#include "jinja/heap.h"

typedef enum {
    RP_VALUE_UNDEFINED, /* `data` may hold the name that was looked for */
    RP_VALUE_NONE,
    RP_VALUE_BOOL,
    RP_VALUE_INT,
    RP_VALUE_FLOAT,
    RP_VALUE_STRING,
    RP_VALUE_LIST,
    RP_VALUE_DICT, /* items alternate between key and value, as in a namespace */
    RP_VALUE_NAMESPACE,
    RP_VALUE_LOOP,
    RP_VALUE_MACRO,    /* the object is the scope that defined it */
    RP_VALUE_FUNCTION, /* a method's object holds its receiver */
} rp_value_kind;

/* Python types that differ from a string or a list in a few details. */
typedef enum {
    RP_FLAVOR_PLAIN,
    RP_FLAVOR_MARKUP,   /* from `safe`: `+` escapes its other operand for HTML */
    RP_FLAVOR_TUPLE,    /* prints in round brackets, and equals no list */
    RP_FLAVOR_ITERATOR, /* from `map`, `select` and the like: true even when empty */
} rp_value_flavor;

typedef struct rp_value {
    uint8_t kind, flavor;
    rp_mark mark; /* of a borrowed string's bytes; otherwise of the digits and brackets printed */
    rp_object *object;
    union {
        int64_t integer;
        double real;
        const char *data;
        const struct rp_syntax *syntax;
        const struct rp_builtin *builtin;
    };
    size_t size;
} rp_value;

#define RP_UNDEFINED ((rp_value){.kind = RP_VALUE_UNDEFINED})
#define RP_NONE ((rp_value){.kind = RP_VALUE_NONE})

/* Fails with RP_INVALID and yields an undefined value. */
#define rp_value_fail(heap, ...) (rp_heap_fail(heap, RP_INVALID, __VA_ARGS__), RP_UNDEFINED)

/* The arguments for "%.*s" that show the start of a string in a message. */
#define RP_SHOW(string) (int)((string).size < 80 ? (string).size : 80), (string).data

static inline rp_value rp_value_bool(bool truth) {
    return (rp_value){.kind = RP_VALUE_BOOL, .integer = truth};
}

static inline rp_value rp_value_int(int64_t integer) {
    return (rp_value){.kind = RP_VALUE_INT, .integer = integer};
}

static inline rp_value rp_value_float(double real) {
    return (rp_value){.kind = RP_VALUE_FLOAT, .real = real};
}

/* These two borrow the bytes. */
static inline rp_value rp_value_string(const char *data, size_t size, rp_mark mark) {
    return (rp_value){.kind = RP_VALUE_STRING, .mark = mark, .data = data, .size = size};
}

static inline rp_value rp_value_text(const char *text) {
    return rp_value_string(text, strlen(text), 0);
}

static inline bool rp_value_is_integer(rp_value value) {
    return value.kind == RP_VALUE_INT || value.kind == RP_VALUE_BOOL;
}

static inline bool rp_value_is_number(rp_value value) {
    return rp_value_is_integer(value) || value.kind == RP_VALUE_FLOAT;
}

/* Neither undefined nor none. */
static inline bool rp_value_is_given(rp_value value) {
    return value.kind > RP_VALUE_NONE;
}

/* What Python can hash. */
static inline bool rp_value_is_key(rp_value value) {
    return value.kind != RP_VALUE_DICT &&
           (value.kind != RP_VALUE_LIST || value.flavor == RP_FLAVOR_TUPLE);
}

static inline double rp_value_real(rp_value number) {
    return number.kind == RP_VALUE_FLOAT ? number.real : (double)number.integer;
}

/* value.c */

/* For messages: "a string", "none" and so on. */
const char *rp_value_kind_name(rp_value value);

/* Fails with "<what> cannot take <value>", or says which name is undefined. */
rp_value rp_value_refuse(rp_heap *heap, const char *what, rp_value value);

/* Returns whether the value is of that kind, and refuses it if not. A bool is an integer. */
bool rp_value_expect(rp_heap *heap, const char *what, rp_value value, rp_value_kind kind);

bool rp_value_truth(rp_value value);
bool rp_value_equal(rp_heap *heap, rp_value a, rp_value b);

/* -1, 0 or 1; or RP_UNORDERED for a NaN, and on failure. */
enum { RP_UNORDERED = 2 };
int rp_value_compare(rp_heap *heap, rp_value a, rp_value b);

/* What `for` would visit, as a list. A list gives itself. */
rp_value rp_value_iterate(rp_heap *heap, rp_value value);

/* container.c */

/* An empty container of any kind. */
rp_value rp_container_new(rp_heap *heap, rp_value_kind kind, rp_value_flavor flavor);

static inline rp_value rp_list_new(rp_heap *heap) {
    return rp_container_new(heap, RP_VALUE_LIST, RP_FLAVOR_PLAIN);
}

static inline rp_value rp_dict_new(rp_heap *heap) {
    return rp_container_new(heap, RP_VALUE_DICT, RP_FLAVOR_PLAIN);
}

/* The list functions work on the items of any container. Past the end, items are undefined. */
static inline size_t rp_list_count(rp_value list) {
    return list.object ? list.object->count : 0;
}

static inline rp_value rp_list_at(rp_value list, size_t index) {
    return index < rp_list_count(list) ? list.object->items[index] : RP_UNDEFINED;
}

void rp_list_push(rp_heap *heap, rp_value list, rp_value item);
void rp_list_extend(rp_heap *heap, rp_value list, rp_value more);
void rp_list_set(rp_heap *heap, rp_value list, size_t index, rp_value item);

/* The removed items last until the pool is drained. */
void rp_list_remove(rp_heap *heap, rp_value list, size_t begin, size_t end);

/* The index of the key's value among the items, or 0. */
size_t rp_dict_find(rp_heap *heap, rp_value dict, rp_value key);
void rp_dict_set(rp_heap *heap, rp_value dict, rp_value key, rp_value value);
void rp_dict_update(rp_heap *heap, rp_value dict, rp_value more);

/* A list of (key, value) tuples. */
rp_value rp_dict_pairs(rp_heap *heap, rp_value dict);

/* A stable sort of `items` by the `keys` at the same indices, into a new list. */
rp_value rp_list_sort(rp_heap *heap, rp_value items, rp_value keys, bool reverse);

/* from_json.c */

/* Borrows the tree's strings. Everything gets the mark, keys included. */
rp_value rp_value_from_json(rp_heap *heap, const rp_json *json, rp_mark mark);

/* If any byte of the string is marked, all of the result is. Bad JSON gives an undefined value. */
rp_value rp_value_parse_json(rp_heap *heap, rp_value string);

/* The same, but each float has its text as its object, and is printed so. */
rp_value rp_value_parse_spelled_json(rp_heap *heap, rp_value string);

#endif
