/* server/dialect/translation.h: a request in another dialect, into a list of messages, and into the
 * tools and the response format of OpenAI's chat, which is the form that templates print.
 *
 * One conversation thus gives the same tokens in every dialect. The translation remembers where
 * each message and tool came from, so that errors and the cache's report use the client's own names
 * and indices. A lack of memory shows only in rp_translate's status. */
#ifndef RP_SERVER_TRANSLATION_H
#define RP_SERVER_TRANSLATION_H

#include "base/json_build.h"
#include "chat/message_json.h"
#include "server/call.h"

typedef struct {
    rp_call *call;
    rp_message_list messages;
    rp_json_builder chat;
    rp_json *tools; /* a member of the chat's root */
    rp_json *kept;  /* likewise: it owns what the messages need and the body lacks */

    /* The open message, whose role is RP_ROLE_UNKNOWN if there is none. */
    rp_role role;
    bool has_content;
    rp_json *calls; /* or NULL */
    rp_buffer reasoning;

    /* Indices in the client's lists: of what is being read, or -1; and for all that was added. */
    int32_t origin, inner_origin;
    rp_buffer path; /* of what is being read, such as "input[2].content[0]" */
    rp_tokens message_origins;
    rp_tokens tool_origins; /* two for each: in `tools`, and within that entry's own `tools` */

    const char *format_field; /* the client's name for "response_format" */
    void *state;              /* the dialect's */
} rp_translation;

typedef rp_status rp_translator(rp_translation *t, const rp_json *object, rp_error *err);

typedef struct {
    rp_translator *translate;   /* gets the body */
    const char *messages_field; /* the client's name for "messages", */
    const char *schema_field;   /* and for a tool's "parameters" */
} rp_source;

/* Translates the body, and makes the call's item from that. The settings come first. */
rp_status rp_translate(const rp_source *source, const rp_json *body, rp_call *call, void *state,
                       rp_error *err);

/* Reading. An error's path starts from the object at hand, as for rp_within. */

/* As rp_json_field, but the member must be there. */
rp_status rp_require(const rp_json *object, const char *key, rp_json_type type, const rp_json **out,
                     rp_error *err);

/* A table of these ends with {0}. The type "" takes objects that have none, one that ends in '_'
 * all that start with it, and a NULL translator leaves its objects out. */
typedef struct {
    const char *type;
    rp_translator *translate;
} rp_kind;

/* Goes by the object's "type", and refuses one that the table lacks. */
rp_status rp_translate_kind(rp_translation *t, const rp_json *object, const rp_kind *kinds,
                            rp_error *err);

/* The member `key`, if it is there: an array of objects. `index` may be NULL; otherwise it holds
 * each one's index while that is read, and -1 afterwards. */
rp_status rp_translate_list(rp_translation *t, const rp_json *object, const char *key,
                            const rp_kind *kinds, int32_t *index, rp_error *err);

/* The same, or a string, which is added to the open message. */
rp_status rp_translate_content(rp_translation *t, const rp_json *object, const char *key,
                               const rp_kind *kinds, rp_error *err);

/* Passes the string under `key`, which must be there, to rp_add_text or rp_add_reasoning. */
rp_status rp_translate_string(rp_translation *t, const rp_json *object, const char *key,
                              void (*add)(rp_translation *, const rp_json *), rp_error *err);

/* Adds the object's "text" to the open message. */
rp_translator rp_translate_text;

/* Writing. Values are shared with the body. */

/* Closes the open message. RP_ROLE_UNKNOWN opens no other. */
void rp_open_message(rp_translation *t, rp_role role);
void rp_open_result(rp_translation *t, const rp_json *call_id);

/* These add to the open message. */
void rp_add_text(rp_translation *t, const rp_json *text);
void rp_add_words(rp_translation *t, const char *words);
void rp_add_reasoning(rp_translation *t, const rp_json *text);

/* `file` is a string of base64, or a data: URL. */
void rp_add_media(rp_translation *t, rp_media_kind kind, const rp_json *file, rp_detail detail);

/* Both return the "function" object, which so far has only its name. */
rp_json *rp_add_call(rp_translation *t, const rp_json *id, const char *name);
rp_json *rp_add_tool(rp_translation *t, const char *name);

/* Adds a tool's name as a choice spells it. */
void rp_name_tool(rp_translation *t, rp_json *parent, const char *key, const char *name);

/* From {"type", "schema", ...}, which the client calls `field`. */
void rp_set_format(rp_translation *t, const char *field, const rp_json *format, bool always_strict);

#endif
