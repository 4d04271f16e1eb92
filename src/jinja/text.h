/* jinja/text.h: marked strings.
 *
 *   text object   <|im_start|>user\nHello<|im_end|>\n......     spare room at the end
 *   its runs      0................|3....|0...........|
 *   a string               [-------------]                      any range of the bytes
 *
 * Slices share their object. Offsets are in bytes and lie between characters. */
#ifndef RP_JINJA_TEXT_H
#define RP_JINJA_TEXT_H

#include "jinja/value.h"

/* text.c. To build a string, append to an object from rp_heap_object, which may be NULL, and then
 * finish it. Nothing may be appended after that. */

void rp_text_append(rp_heap *heap, rp_object *text, rp_value string);
void rp_text_literal(rp_heap *heap, rp_object *text, const char *literal, rp_mark mark);
rp_value rp_text_finish(rp_object *text);

/* Writes what takes the place of a character and returns its size, or returns 0 to keep it. */
enum { RP_REWRITE_ROOM = 16 };
typedef size_t rp_rewrite(int32_t code, char out[RP_REWRITE_ROOM], void *state);
void rp_text_rewrite(rp_heap *heap, rp_object *text, rp_value string, rp_rewrite *rewrite,
                     void *state);

/* Takes amortized time in the size of `b` when `a` is itself the last result. */
rp_value rp_string_concat(rp_heap *heap, rp_value a, rp_value b);

/* The longest stretch with one mark that starts at `at`, borrowed. `at` is less than the size. */
rp_value rp_string_run(rp_value string, size_t at);

static inline rp_value rp_string_slice(rp_value string, size_t begin, size_t end) {
    string.data += begin;
    string.size = end - begin;
    return string;
}

/* The end of the character at `at`, and the start of the one before `at`. */
static inline size_t rp_string_after(rp_value string, size_t at) {
    for (at++; at < string.size && (string.data[at] & 0xC0) == 0x80;) at++;
    return at;
}

static inline size_t rp_string_before(rp_value string, size_t at) {
    for (at--; at > 0 && (string.data[at] & 0xC0) == 0x80;) at--;
    return at;
}

static inline bool rp_string_is(rp_value string, const char *text) {
    return string.kind == RP_VALUE_STRING && string.size == strlen(text) &&
           memcmp(string.data, text, string.size) == 0;
}

/* string.c: Python's str. Lengths and indices are in characters. */

typedef enum { RP_SIDE_LEFT = 1, RP_SIDE_RIGHT = 2, RP_SIDE_BOTH = 3 } rp_side;
#define RP_NOWHERE SIZE_MAX

size_t rp_string_length(rp_heap *heap, rp_value string);

/* The offset of a character, counted from the end if negative, and clamped as in a slice. */
size_t rp_string_offset(rp_heap *heap, rp_value string, int64_t index);

/* The offset of the first match at or after `from`, or of the last match; or RP_NOWHERE. */
size_t rp_string_find(rp_heap *heap, rp_value string, rp_value part, size_t from);
size_t rp_string_find_last(rp_heap *heap, rp_value string, rp_value part);

/* Strips the characters of `set`, or white space if that is not a string. It needs a heap only
 * for a set. */
rp_value rp_string_strip(rp_heap *heap, rp_value string, rp_value set, rp_side side);

/* At white space if `separator` is not a string. A negative `limit` is none. */
rp_value rp_string_split(rp_heap *heap, rp_value string, rp_value separator, int64_t limit,
                         rp_side from);
rp_value rp_string_lines(rp_heap *heap, rp_value string, bool keep_ends);
rp_value rp_string_replace(rp_heap *heap, rp_value string, rp_value old, rp_value new,
                           int64_t limit);

/* case.c */

typedef enum { RP_CASE_UPPER, RP_CASE_LOWER, RP_CASE_CAPITAL, RP_CASE_TITLE } rp_case;
rp_value rp_string_case(rp_heap *heap, rp_value string, rp_case wanted);

/* print.c: Python's str() and repr(). */

void rp_text_print(rp_heap *heap, rp_object *text, rp_value value);
void rp_text_repr(rp_heap *heap, rp_object *text, rp_value value);
rp_value rp_value_to_string(rp_heap *heap, rp_value value);

/* A string escaped for HTML and flagged as markup. Markup stays as it is. */
rp_value rp_string_escape(rp_heap *heap, rp_value string);

/* format.c: `format % arguments`, and str.format with a list and a dict. */

rp_value rp_string_percent(rp_heap *heap, rp_value format, rp_value arguments);
rp_value rp_string_format(rp_heap *heap, rp_value format, rp_value positional, rp_value named);

#endif
