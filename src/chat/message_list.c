#include "chat/message_list.h"

#include "base/alloc.h"

const char *const rp_role_names[RP_ROLE_UNKNOWN] = {"system", "user", "assistant", "tool"};

/* Makes room for one more item after `count`, unless the list has failed or fails now. */
static bool has_room(rp_message_list *list, void *items, size_t *capacity, int32_t count,
                     size_t item_size) {
    list->failed = list->failed || !rp_grow(items, capacity, (size_t)count + 1, item_size);
    return !list->failed;
}

void rp_messages_add(rp_message_list *list, rp_message message) {
    if (!has_room(list, &list->items, &list->capacity, list->count, sizeof message)) return;
    message.first_part = list->n_parts;
    message.n_parts = 0;
    list->items[list->count++] = message;
}

static void add_part(rp_message_list *list, rp_content part) {
    if (!has_room(list, &list->parts, &list->parts_capacity, list->n_parts, sizeof part)) return;
    list->parts[list->n_parts++] = part;
    list->items[list->count - 1].n_parts++;
}

void rp_messages_add_text(rp_message_list *list, rp_slice text, bool is_document) {
    add_part(list, (rp_content){.text = text, .is_document = is_document, .file = -1});
}

void rp_messages_add_file(rp_message_list *list, rp_message_file file) {
    add_part(list, (rp_content){.file = list->n_files});
    if (!has_room(list, &list->files, &list->files_capacity, list->n_files, sizeof file)) return;
    file.message = list->count - 1;
    file.part = list->items[file.message].n_parts - 1;
    list->files[list->n_files++] = file;
}

void rp_messages_free(rp_message_list *list) {
    rp_free(list->items);
    rp_free(list->parts);
    rp_free(list->files);
    *list = (rp_message_list){0};
}

rp_json_path rp_message_file_path(const rp_message_file *file) {
    if (file->path) return rp_field_path("%s", file->path);
    return rp_field_path("messages[%d].content[%d]", file->message, file->part);
}
