#include "cli/attachments.h"

#include <string.h>

#include "base/alloc.h"
#include "cli/input.h"
#include "senses/media_part.h"

static void free_file(rp_media_file *file) {
    rp_free(file->name);
    rp_buffer_free(&file->url);
}

rp_status rp_attachments_add(rp_attachments *list, const char *path, rp_error *err) {
    const char *name = rp_input_name(path);
    rp_media_file file = {.name = rp_copy_text(name, strlen(name))};
    rp_buffer bytes = {0};
    rp_status status = rp_input_read_bytes(path, &bytes, err);
    if (status == RP_OK) {
        status = rp_media_inspect((const uint8_t *)rp_buffer_string(&bytes), bytes.size,
                                  &file.facts, err);
        rp_error_prefix(err, status, "%s", name);
    }
    if (status == RP_OK) {
        rp_media_part_write_url(bytes.data, bytes.size, &file.url);
        const bool has_room = rp_grow(&list->files, &list->capacity, list->count + 1, sizeof file);
        if (!has_room || !file.name || file.url.failed) status = rp_no_memory(err);
    }
    rp_buffer_free(&bytes);
    if (status == RP_OK) {
        list->files[list->count++] = file;
    } else {
        free_file(&file);
    }
    return status;
}

rp_status rp_attachments_check(const rp_attachments *list, const rp_service *service,
                               rp_error *err) {
    const rp_intake intake = rp_service_senses(service);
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

void rp_attachments_write(const rp_attachments *list, const rp_options *options,
                          rp_writer *writer) {
    for (size_t i = 0; i < list->count; i++) {
        const rp_media_file *file = &list->files[i];
        const bool is_image = file->facts.kind == RP_MEDIA_IMAGE;
        const char *type = is_image ? "image_url" : "audio_url";
        rp_write_object(writer, NULL);
        rp_write_text(writer, "type", type);
        rp_write_object(writer, type);
        rp_write_string(writer, "url", file->url.data, file->url.size);
        if (is_image && options->low_detail) rp_write_text(writer, "detail", "low");
        rp_write_object_end(writer);
        rp_write_object_end(writer);
    }
}

void rp_attachments_truncate(rp_attachments *list, size_t count) {
    while (list->count > count) free_file(&list->files[--list->count]);
    if (count > 0) return;
    rp_free(list->files);
    *list = (rp_attachments){0};
}
