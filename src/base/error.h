/* base/error.h: every call that can fail returns a status and fills in a message. */
#ifndef RP_BASE_ERROR_H
#define RP_BASE_ERROR_H

#include <stddef.h>

#define RP_PRINTF(format_index, first) __attribute__((format(printf, format_index, first)))
#define RP_COUNT(array) (sizeof(array) / sizeof((array)[0]))

typedef enum {
    RP_OK,
    RP_INVALID,     /* the input is malformed or out of range */
    RP_UNSUPPORTED, /* the input is well formed, but asks for something that reprise lacks */
    RP_NOT_FOUND,
    RP_IO,
    RP_NO_MEMORY,
    RP_TOO_LONG, /* a prompt does not fit the context */
    RP_BUSY,     /* too many requests are waiting */
    RP_CANCELLED,
} rp_status;

/* The path of a field in a JSON document, such as "messages[2].content". */
typedef struct {
    char text[128];
} rp_json_path;

rp_json_path rp_field_path(const char *format, ...) RP_PRINTF(1, 2);

/* A message names the cause and, where there is one, the way out. It has no final full stop,
 * except where clients depend on a wording. */
typedef struct {
    char message[512];
    /* If the error is about one field: its path, which is empty for the object at hand, and where
     * the message quotes it. Otherwise `field_at` is 0. */
    rp_json_path field;
    size_t field_at;
} rp_error;

void rp_error_set(rp_error *err, const char *format, ...) RP_PRINTF(2, 3);
void rp_error_prefix(rp_error *err, rp_status status, const char *format, ...) RP_PRINTF(3, 4);
void rp_error_set_field(rp_error *err, const char *field, const char *format, ...) RP_PRINTF(3, 4);

/* Makes a failure one about `field`, and puts "<before>'<field>'<after>" before its message. */
void rp_error_blame(rp_error *err, rp_status status, const char *before, const char *field,
                    const char *after);

/* Gives the error's field, which it must have, another path, in the message too. */
void rp_error_rename(rp_error *err, const char *field);

/* These are macros so that static analysis sees which status comes back. `err` may be NULL. */

/* These set the message and yield `status`. That of rp_fail_field starts with "'<field>' ". */
#define rp_fail(err, status, ...) (rp_error_set(err, __VA_ARGS__), (rp_status)(status))
#define rp_fail_field(err, status, field, ...)                                                     \
    (rp_error_set_field(err, field, __VA_ARGS__), (rp_status)(status))
#define rp_no_memory(err) rp_fail(err, RP_NO_MEMORY, "out of memory")

/* These yield `status`, a plain variable. On failure they put "<context>: " or "'<field>': " before
 * the message. The field that the cause was about is then only part of the text. */
#define rp_error_context(err, status, ...) (rp_error_prefix(err, status, __VA_ARGS__), (status))
#define rp_error_in_field(err, status, field)                                                      \
    (rp_error_blame(err, status, "", field, ": "), (status))

/* Returns from the calling function if `call` fails. For functions that hold nothing. */
#define RP_TRY(call)                                                                               \
    do {                                                                                           \
        rp_status try_status = (call);                                                             \
        if (try_status != RP_OK) return try_status;                                                \
    } while (0)

#endif
