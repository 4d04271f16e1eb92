#include "support/lines.h"

#include <stdio.h>
#include <stdlib.h>

static void answer(line_handler *handler, const void *context, const char *line, size_t size) {
    rp_buffer reply = {0};
    rp_writer writer = {.out = &reply};
    rp_json *request = NULL;
    rp_error err;
    rp_write_object(&writer, NULL);
    rp_status status = rp_json_parse(line, size, RP_JSON_REQUEST, &request, &err);
    if (status == RP_OK) status = handler(context, request, &writer, &err);
    if (status != RP_OK) {
        rp_write_text(&writer, "status",
                      status == RP_INVALID       ? "invalid"
                      : status == RP_UNSUPPORTED ? "unsupported"
                                                 : "other");
        rp_write_text(&writer, "error", err.message);
    }
    rp_write_object_end(&writer);
    puts(rp_buffer_string(&reply));
    rp_json_free(&request);
    rp_buffer_free(&reply);
}

void answer_lines(line_handler *handler, const void *context) {
    char *line = NULL;
    size_t capacity = 0;
    for (ssize_t size; (size = getline(&line, &capacity, stdin)) > 0;) {
        answer(handler, context, line, (size_t)size);
    }
    free(line);
}
