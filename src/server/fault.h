/* server/fault.h: why a request failed, before a dialect gives that its own shape. */
#ifndef RP_SERVER_FAULT_H
#define RP_SERVER_FAULT_H

#include "base/error.h"
#include "base/json_write.h"

typedef enum {
    RP_FAULT_NONE,
    RP_FAULT_INVALID,
    RP_FAULT_UNSUPPORTED,
    RP_FAULT_TOO_LONG,
    RP_FAULT_KEY,
    RP_FAULT_FORBIDDEN,
    RP_FAULT_NO_ROUTE,
    RP_FAULT_METHOD,
    RP_FAULT_BODY_SIZE,
    RP_FAULT_CODING,
    RP_FAULT_BUSY,
    RP_FAULT_HEADER_SIZE,
    RP_FAULT_INTERNAL,
    RP_FAULT_NO_MEMORY,
    RP_FAULT_OVERLOADED,
    RP_FAULT_STOPPING,
} rp_fault_kind;

typedef struct {
    rp_fault_kind kind;
    rp_error error;
} rp_fault;

#define rp_fault_set(fault, new_kind, ...)                                                         \
    ((fault)->kind = (new_kind), rp_error_set(&(fault)->error, __VA_ARGS__))

rp_fault_kind rp_fault_kind_of(rp_status status);
unsigned rp_fault_http_status(const rp_fault *fault);

/* OpenAI's name for the class of fault, such as "invalid_request_error". */
const char *rp_fault_type(const rp_fault *fault);

/* And for the fault itself, such as "invalid_value". */
const char *rp_fault_code(const rp_fault *fault);

/* The path of the request's field that is at fault, or NULL. */
const char *rp_fault_field(const rp_fault *fault);

typedef void rp_fault_writer(const rp_fault *fault, rp_writer *writer);

/* A whole error body in OpenAI's shape, which also serves the routes that have no dialect; and only
 * its member "error". */
rp_fault_writer rp_fault_write, rp_fault_write_member;

#endif
