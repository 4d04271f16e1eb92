#include "server/openvino.h"

#include <stdio.h>
#include <string.h>

rp_translated_path rp_openvino_translate(const char *path) {
    /* Its /v3 is our /v1. The benchmark client of its guide fails on a comment in a stream. */
    const bool is_v3 = strncmp(path, "/v3/", strlen("/v3/")) == 0;
    rp_translated_path ours = {.allows_comments = !is_v3};
    if (strcmp(path, "/v2/health/live") == 0 || strcmp(path, "/v2/health/ready") == 0) {
        path = "/health";
    }
    snprintf(ours.path, sizeof ours.path, "%s", path);
    if (is_v3) ours.path[strlen("/v")] = '1';
    return ours;
}
