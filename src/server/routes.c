#include "server/routes.h"

#include <string.h>

enum { BODY = RP_ROUTE_BODY, HEALTH = RP_ROUTE_PUBLIC | RP_ROUTE_POLLED };

static const rp_route routes[] = {
    {"POST", "/v1/chat/completions", BODY, .dialect = &rp_openai_chat},
    {"POST", "/v1/completions", BODY, .dialect = &rp_openai_completions},
    {"POST", "/v1/responses", BODY, .dialect = &rp_responses},
    {"POST", "/v1/responses/input_tokens", BODY, .handler = rp_handle_count_input},
    {"POST", "/v1/messages", BODY, .dialect = &rp_anthropic},
    {"POST", "/v1/messages/count_tokens", BODY, .handler = rp_handle_count_messages},
    {"POST", "/v1/audio/transcriptions", .flags = RP_ROUTE_AUDIO},
    {"POST", "/v1/audio/translations", .flags = RP_ROUTE_AUDIO | RP_ROUTE_TRANSLATES},
    {"POST", "/generate", BODY, .dialect = &rp_sglang},
    {"POST", "/completion", BODY, .dialect = &rp_llamacpp},
    {"POST", "/tokenize", BODY, .handler = rp_handle_tokenize},
    {"POST", "/detokenize", BODY, .handler = rp_handle_detokenize},
    {"POST", "/flush_cache", 0, .handler = rp_handle_flush},
    {"GET", "/cache", RP_ROUTE_POLLED, .handler = rp_handle_cache},
    {"GET", "/v1/models", 0, .handler = rp_handle_models},
    {"GET", "/v1/models/", RP_ROUTE_PREFIX, .handler = rp_handle_model},
    {"GET", "/health", HEALTH, .handler = rp_handle_health},
    {"GET", "/v1/health", HEALTH, .handler = rp_handle_health},
    {"GET", "/server_info", HEALTH, .handler = rp_handle_router_info},
    {"GET", "/model_info", HEALTH, .handler = rp_handle_router_info},
    {"GET", "/metrics", RP_ROUTE_POLLED, .handler = rp_handle_metrics,
     .content_type = "text/plain; version=0.0.4; charset=utf-8"},
};

static bool starts_with(const char *text, const char *start) {
    return strncmp(text, start, strlen(start)) == 0;
}

const rp_route *rp_route_find(const char *path) {
    for (size_t i = 0; i < RP_COUNT(routes); i++) {
        const rp_route *route = &routes[i];
        if (route->flags & RP_ROUTE_PREFIX ? starts_with(path, route->path)
                                           : strcmp(path, route->path) == 0) {
            return route;
        }
    }
    for (size_t i = 0; i < rp_n_page_routes; i++) {
        if (strcmp(path, rp_page_routes[i].path) == 0) return &rp_page_routes[i];
    }
    return NULL;
}

rp_fault_writer *rp_path_fault_writer(const char *path) {
    if (starts_with(path, "/v1/messages/")) return rp_anthropic.write_fault;
    const rp_route *route = rp_route_find(path);
    return route && route->dialect ? route->dialect->write_fault : rp_fault_write;
}

rp_status rp_route_parse_body(const char *text, size_t size, rp_json **out, rp_error *err) {
    RP_TRY(rp_json_parse(text, size, RP_JSON_REQUEST, out, err));
    const rp_json_type type = rp_json_type_of(*out);
    if (type == RP_JSON_OBJECT) return RP_OK;
    rp_json_free(out);
    return rp_fail(err, RP_INVALID, "the body must be a JSON object, not %s",
                   rp_json_type_name(type));
}
