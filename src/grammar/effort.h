/* grammar/effort.h: the bound on the time and the memory of building one grammar.
 *
 * Steps of work and bytes come out of one allowance. Once that or memory has run out, every call
 * here fails, so a caller needs to check only where it would otherwise go wrong or go on long. */
#ifndef RP_GRAMMAR_EFFORT_H
#define RP_GRAMMAR_EFFORT_H

#include "base/alloc.h"
#include "base/error.h"

enum { RP_MAX_EFFORT = 32 << 20 };

/* Starts as {.left = its allowance}. */
typedef struct {
    size_t left;
    rp_status status;
} rp_effort;

static inline bool rp_effort_spend(rp_effort *effort, size_t steps) {
    if (effort->status != RP_OK) return false;
    if (steps > effort->left) {
        effort->status = RP_INVALID;
        return false;
    }
    effort->left -= steps;
    return true;
}

static inline void *rp_effort_alloc(rp_effort *effort, size_t count, size_t size) {
    if (!rp_effort_spend(effort, count * size)) return NULL;
    void *memory = rp_alloc(count, size);
    if (!memory) effort->status = RP_NO_MEMORY;
    return memory;
}

static inline bool rp_effort_grow(rp_effort *effort, void *array, size_t *capacity, size_t count,
                                  size_t more, size_t size) {
    if (!rp_effort_spend(effort, more * size)) return false;
    if (rp_grow(array, capacity, count + more, size)) return true;
    effort->status = RP_NO_MEMORY;
    return false;
}

/* For a job that may run out of steps without failing the whole: its allowance is taken from
 * `whole`, and rp_effort_join gives back what is left of it. Only a lack of memory is passed on. */
static inline rp_effort rp_effort_split(rp_effort *whole, size_t allowance) {
    if (allowance > whole->left) allowance = whole->left;
    whole->left -= allowance;
    return (rp_effort){allowance, whole->status};
}

static inline void rp_effort_join(rp_effort *whole, const rp_effort *part) {
    whole->left += part->left;
    if (part->status == RP_NO_MEMORY) whole->status = RP_NO_MEMORY;
}

static inline rp_status rp_effort_check(const rp_effort *effort, rp_error *err) {
    if (effort->status == RP_OK) return RP_OK;
    if (effort->status == RP_NO_MEMORY) return rp_no_memory(err);
    return rp_fail(err, RP_INVALID, "the schema is too large");
}

/* A growing array, which starts as {0}. */
#define RP_LIST(type)                                                                              \
    struct {                                                                                       \
        type *items; /* NOLINT(bugprone-macro-parentheses) */                                      \
        size_t count, capacity;                                                                    \
    }

/* Makes room for `more` items after those that it has. */
#define RP_LIST_ROOM(effort, list, more)                                                           \
    rp_effort_grow(effort, &(list).items, &(list).capacity, (list).count, more,                    \
                   sizeof *(list).items)

#define RP_LIST_PUSH(effort, list, ...)                                                            \
    (RP_LIST_ROOM(effort, list, 1) ? ((list).items[(list).count++] = (__VA_ARGS__), true) : false)

/* What a matcher has instead of an effort. Its lists are bounded by the grammar, and it looks at
 * the work only between steps. */
typedef struct {
    uint64_t work; /* rises with each thread and state that is looked at */
    bool failed;   /* memory ran out */
} rp_matcher_effort;

#define RP_TALLY_ROOM(tally, list, more)                                                           \
    ((list).count + (more) <= (list).capacity ||                                                   \
     rp_grow(&(list).items, &(list).capacity, (list).count + (more), sizeof *(list).items) ||      \
     !((tally)->failed = true))

#define RP_TALLY_PUSH(tally, list, ...)                                                            \
    (RP_TALLY_ROOM(tally, list, 1) ? ((list).items[(list).count++] = (__VA_ARGS__), true) : false)

#endif
