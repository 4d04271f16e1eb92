/* tokenizer/pattern.h: the regular expressions of tokenizer.json, on PCRE2.
 * They are written for Oniguruma; syntax that the two read differently is refused. */
#ifndef RP_TOKENIZER_PATTERN_H
#define RP_TOKENIZER_PATTERN_H

#include <stdbool.h>
#include <stddef.h>

#include "base/error.h"

/* Never changes once it is made, so any thread may use it. */
typedef struct rp_pattern rp_pattern;

/* A `literal` pattern is plain text. */
rp_status rp_pattern_create(const char *source, size_t size, bool literal, rp_pattern **out,
                            rp_error *err);
void rp_pattern_free(rp_pattern **pattern);

/* One thread's memory for searching with any pattern. */
typedef struct rp_searcher rp_searcher;

/* The work of one search is bounded in proportion to `text_size`. */
rp_status rp_searcher_create(size_t text_size, rp_searcher **out, rp_error *err);
void rp_searcher_free(rp_searcher **searcher);

/* Finds the first match that starts at `from` or later in valid UTF-8.
 * If there is none, *begin and *end are both `size`. */
rp_status rp_pattern_find(const rp_pattern *pattern, rp_searcher *searcher, const char *text,
                          size_t size, size_t from, size_t *begin, size_t *end, rp_error *err);

#endif
