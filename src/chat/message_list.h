/* chat/message_list.h: a conversation's messages, as every dialect, the command line and the
 * library make them. A list borrows all that it points to, and what is in it has been checked. */
#ifndef RP_CHAT_MESSAGE_LIST_H
#define RP_CHAT_MESSAGE_LIST_H

#include "base/json.h"
#include "base/slice.h"
#include "media/media.h"

typedef enum {
    RP_ROLE_SYSTEM,
    RP_ROLE_USER,
    RP_ROLE_ASSISTANT,
    RP_ROLE_TOOL,
    RP_ROLE_UNKNOWN,
} rp_role;

extern const char *const rp_role_names[RP_ROLE_UNKNOWN];

/* A picture or recording. It is taken for what its bytes are, whatever kind was stated. */
typedef struct {
    rp_media_kind stated_kind;
    rp_slice data;
    bool is_encoded;  /* the data are base64, or a data: URL */
    rp_detail detail; /* of a picture */
    /* For errors: the client's path of the part, or NULL for "messages[message].content[part]"; and
     * what follows that in the path of the data, or NULL. */
    const char *path, *data_path;
    int32_t message, part; /* the list sets these */
} rp_message_file;

typedef struct {
    rp_slice text;    /* valid UTF-8; empty for a file */
    bool is_document; /* it outlasts its message when the conversation is pruned */
    int32_t file;     /* the index among the list's files, or -1 */
} rp_content;

typedef struct {
    rp_role role;
    rp_slice name, tool_call_id, reasoning; /* each has NULL data if it is absent */
    /* An array in OpenAI's form, or NULL. Like the tools, it stays JSON: templates print it. */
    const rp_json *tool_calls;
    int32_t first_part, n_parts; /* the list sets these */
} rp_message;

/* Starts as {0}. A lack of memory sets `failed`, so a caller checks once, at the end. */
typedef struct {
    rp_message *items;
    rp_content *parts; /* of all the messages, in order */
    rp_message_file *files;
    int32_t count, n_parts, n_files;
    size_t capacity, parts_capacity, files_capacity;
    bool failed;
} rp_message_list;

void rp_messages_add(rp_message_list *list, rp_message message);

/* Both add a part to the last message. Only a user's message may have documents. */
void rp_messages_add_text(rp_message_list *list, rp_slice text, bool is_document);
void rp_messages_add_file(rp_message_list *list, rp_message_file file);

void rp_messages_free(rp_message_list *list);

static inline const rp_content *rp_messages_part(const rp_message_list *list, int32_t message,
                                                 int32_t part) {
    return &list->parts[list->items[message].first_part + part];
}

/* The path by which errors name the file's part. */
rp_json_path rp_message_file_path(const rp_message_file *file);

#endif
