#include "cli/history.h"

#include <string.h>

#include "base/alloc.h"
#include "base/log.h"

void rp_user_message_free(rp_user_message *message) {
    rp_attachments_truncate(&message->media, 0);
    rp_documents_free(&message->documents);
    rp_buffer_free(&message->text);
}

static rp_slice slice_of(const rp_buffer *buffer) {
    return (rp_slice){rp_buffer_string(buffer), buffer->size};
}

static void add_plain_message(rp_message_list *list, rp_role role, rp_slice text) {
    rp_messages_add(list, (rp_message){.role = role});
    rp_messages_add_text(list, text, false);
}

static void add_documents(rp_message_list *list, const rp_documents *documents) {
    for (size_t i = 0; i < documents->count; i++) {
        rp_messages_add_text(list, slice_of(&documents->items[i].text), true);
    }
}

static void add_media(rp_message_list *list, const rp_attachments *media, rp_detail detail) {
    for (size_t i = 0; i < media->count; i++) {
        const rp_media_file *file = &media->files[i];
        rp_messages_add_file(list, (rp_message_file){.stated_kind = file->facts.kind,
                                                     .data = slice_of(&file->bytes),
                                                     .detail = detail});
    }
}

rp_message_list rp_history_messages(const rp_history *history, const rp_options *options,
                                    const rp_user_message *next) {
    rp_message_list list = {0};
    const char *system = options->system;
    if (system) add_plain_message(&list, RP_ROLE_SYSTEM, (rp_slice){system, strlen(system)});
    for (size_t i = 0; i <= history->count; i++) {
        const rp_user_message *message = i < history->count ? &history->turns[i].message : next;
        rp_messages_add(&list, (rp_message){.role = RP_ROLE_USER});
        if (i == 0) add_documents(&list, &history->carried);
        add_media(&list, &message->media, (rp_detail)options->image_detail);
        add_documents(&list, &message->documents);
        rp_messages_add_text(&list, slice_of(&message->text), false);
        if (i == history->count) break;
        add_plain_message(&list, RP_ROLE_ASSISTANT, slice_of(&history->turns[i].reply));
    }
    return list;
}

/* With no tools, a cut is of whole turns, and each has two messages. */
static size_t turns_in(rp_cut cut) {
    return (size_t)rp_cut_count(cut) / 2;
}

/* Names up to `most` of them, and returns how many of that number are left. */
static int32_t name_lost_documents(const rp_documents *documents, int32_t most) {
    for (size_t i = 0; i < documents->count && most > 0; i++, most--) {
        rp_log(RP_LOG_WARNING,
               "%s no longer fits the context, so the model does not see it from here on; a larger "
               "-c makes room",
               documents->items[i].name);
    }
    return most;
}

void rp_history_name_losses(const rp_history *history, rp_cut cut) {
    int32_t n_documents = name_lost_documents(&history->carried, cut.n_documents);
    for (size_t i = 0; i < turns_in(cut); i++) {
        const rp_user_message *message = &history->turns[i].message;
        for (size_t file = 0; file < message->media.count; file++) {
            rp_log(RP_LOG_WARNING,
                   "%s was dropped with its message, so the model does not have it from here on",
                   message->media.files[file].name);
        }
        n_documents = name_lost_documents(&message->documents, n_documents);
    }
}

static void free_turn(rp_past_turn *turn) {
    rp_user_message_free(&turn->message);
    rp_buffer_free(&turn->reply);
}

/* Makes room for the documents that `forget` will carry over. */
static bool reserve_carried(rp_history *history, rp_cut cut) {
    rp_documents *carried = &history->carried;
    size_t count = carried->count;
    for (size_t i = 0; i < turns_in(cut); i++) count += history->turns[i].message.documents.count;
    return rp_grow(&carried->items, &carried->capacity, count, sizeof *carried->items);
}

/* The next cut is counted from the new start, so it too frees a quarter of the context. */
static void forget(rp_history *history, rp_cut cut) {
    const size_t n_turns = turns_in(cut);
    rp_documents *carried = &history->carried;
    for (size_t i = 0; i < n_turns; i++) {
        rp_documents *own = &history->turns[i].message.documents;
        for (size_t at = 0; at < own->count; at++)
            carried->items[carried->count++] = own->items[at];
        own->count = 0;
        free_turn(&history->turns[i]);
    }
    rp_documents_drop(carried, (size_t)cut.n_documents);
    history->count -= n_turns;
    memmove(history->turns, history->turns + n_turns, history->count * sizeof *history->turns);
}

rp_status rp_history_add(rp_history *history, rp_cut cut, rp_user_message *message,
                         const rp_buffer *reply, rp_error *err) {
    rp_past_turn turn = {.message = *message};
    rp_buffer_append(&turn.reply, reply->data, reply->size);
    if (turn.reply.failed || !reserve_carried(history, cut) ||
        !rp_grow(&history->turns, &history->capacity, history->count + 1, sizeof turn)) {
        rp_buffer_free(&turn.reply);
        return rp_no_memory(err);
    }
    forget(history, cut);
    history->turns[history->count++] = turn;
    *message = (rp_user_message){0};
    return RP_OK;
}

void rp_history_free(rp_history *history) {
    for (size_t i = 0; i < history->count; i++) free_turn(&history->turns[i]);
    rp_free(history->turns);
    rp_documents_free(&history->carried);
    *history = (rp_history){0};
}
