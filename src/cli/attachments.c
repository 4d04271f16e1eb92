#include "cli/attachments.h"

#include <string.h>

#include "base/alloc.h"
#include "cli/input.h"

static void free_file(rp_media_file *file) {
    rp_free(file->name);
    rp_buffer_free(&file->bytes);
}

rp_status rp_attachments_add(rp_attachments *list, const char *path, rp_error *err) {
    const char *name = rp_input_name(path);
    rp_media_file file = {.name = rp_copy_text(name, strlen(name))};
    rp_status status = rp_input_read_bytes(path, &file.bytes, err);
    if (status == RP_OK) {
        status = rp_media_inspect((const uint8_t *)rp_buffer_string(&file.bytes), file.bytes.size,
                                  &file.facts, err);
        rp_error_prefix(err, status, "%s", name);
    }
    if (status == RP_OK) {
        const bool has_room = rp_grow(&list->files, &list->capacity, list->count + 1, sizeof file);
        if (!has_room || !file.name) status = rp_no_memory(err);
    }
    if (status == RP_OK) {
        list->files[list->count++] = file;
    } else {
        free_file(&file);
    }
    return status;
}

rp_status rp_attachments_check(const rp_attachments *list, const rp_service *service,
                               rp_error *err) {
    const rp_intake intake = rp_service_intake(service);
    for (size_t i = 0; i < list->count; i++) {
        const rp_media_file *file = &list->files[i];
        rp_error cause;
        rp_status status = rp_intake_check_kind(&intake, file->facts.kind, &cause);
        if (status != RP_OK) return rp_fail(err, status, "%s is %s", file->name, cause.message);
        status = rp_intake_check_length(&intake, &file->facts, &cause);
        if (status != RP_OK) return rp_fail(err, status, "%s lasts %s", file->name, cause.message);
    }
    return RP_OK;
}

void rp_attachments_truncate(rp_attachments *list, size_t count) {
    while (list->count > count) free_file(&list->files[--list->count]);
    if (count > 0) return;
    rp_free(list->files);
    *list = (rp_attachments){0};
}
