/* chat/message_json.h: messages in the JSON of OpenAI's chat, checked and made into a list.
 *
 * Pictures and recordings are parts of a message's content, in base64 or as a data: URL:
 *
 *   {"type": "image_url", "image_url": {"url": FILE, "detail": "low"}}
 *   {"type": "input_audio", "input_audio": {"data": FILE}} */
#ifndef RP_CHAT_MESSAGE_JSON_H
#define RP_CHAT_MESSAGE_JSON_H

#include "chat/message_list.h"

/* `json` is a request's "messages", and must outlive *out. Errors name the field. The caller frees
 * *out, on failure too. */
rp_status rp_messages_read(const rp_json *json, rp_message_list *out, rp_error *err);

/* Other dialects spell these members alike. An error's path starts from the object. */

rp_role rp_read_role(const rp_json *message);

/* "keep", which marks a document. Only the text of a user can be one. */
rp_status rp_read_keep(const rp_json *part, bool is_users_text, bool *is_document, rp_error *err);

/* A picture's "detail". */
rp_status rp_read_detail(const rp_json *object, rp_detail *out, rp_error *err);

#endif
