#include "server/fault.h"

static const struct {
    unsigned http_status;
    const char *type, *code;
} kinds[] = {
    [RP_FAULT_NONE] = {200, NULL, NULL},
    [RP_FAULT_INVALID] = {400, "invalid_request_error", "invalid_value"},
    [RP_FAULT_UNSUPPORTED] = {400, "invalid_request_error", "unsupported_value"},
    [RP_FAULT_TOO_LONG] = {400, "invalid_request_error", "context_length_exceeded"},
    [RP_FAULT_KEY] = {401, "authentication_error", "invalid_api_key"},
    [RP_FAULT_FORBIDDEN] = {403, "permission_error", "forbidden"},
    [RP_FAULT_NO_ROUTE] = {404, "not_found_error", "unknown_url"},
    [RP_FAULT_METHOD] = {405, "invalid_request_error", "method_not_allowed"},
    [RP_FAULT_BODY_SIZE] = {413, "invalid_request_error", "body_too_large"},
    [RP_FAULT_CODING] = {415, "invalid_request_error", "unsupported_encoding"},
    [RP_FAULT_BUSY] = {429, "rate_limit_error", "queue_full"},
    [RP_FAULT_HEADER_SIZE] = {431, "invalid_request_error", "headers_too_large"},
    [RP_FAULT_INTERNAL] = {500, "server_error", "internal_error"},
    [RP_FAULT_NO_MEMORY] = {503, "server_error", "out_of_memory"},
    [RP_FAULT_OVERLOADED] = {503, "server_error", "overloaded"},
    [RP_FAULT_STOPPING] = {503, "server_error", "shutting_down"},
};

rp_fault_kind rp_fault_kind_of(rp_status status) {
    switch (status) {
    case RP_OK: return RP_FAULT_NONE;
    case RP_INVALID: return RP_FAULT_INVALID;
    case RP_UNSUPPORTED: return RP_FAULT_UNSUPPORTED;
    case RP_TOO_LONG: return RP_FAULT_TOO_LONG;
    case RP_BUSY: return RP_FAULT_BUSY;
    case RP_NO_MEMORY: return RP_FAULT_NO_MEMORY;
    case RP_CANCELLED: return RP_FAULT_STOPPING;
    default: return RP_FAULT_INTERNAL;
    }
}

unsigned rp_fault_http_status(const rp_fault *fault) {
    return kinds[fault->kind].http_status;
}

const char *rp_fault_type(const rp_fault *fault) {
    return kinds[fault->kind].type;
}

const char *rp_fault_code(const rp_fault *fault) {
    return kinds[fault->kind].code;
}

/* A field that the message mentions only further on need not be the one at fault. */
const char *rp_fault_field(const rp_fault *fault) {
    return fault->error.field_at == 1 ? fault->error.field.text : NULL;
}

void rp_fault_write_member(const rp_fault *fault, rp_writer *writer) {
    rp_write_object(writer, "error");
    rp_write_text(writer, "message", fault->error.message);
    rp_write_text(writer, "type", kinds[fault->kind].type);
    rp_write_text(writer, "param", rp_fault_field(fault));
    rp_write_text(writer, "code", kinds[fault->kind].code);
    rp_write_object_end(writer);
}

void rp_fault_write(const rp_fault *fault, rp_writer *writer) {
    rp_write_object(writer, NULL);
    rp_fault_write_member(fault, writer);
    rp_write_object_end(writer);
}
