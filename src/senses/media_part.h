/* senses/media_part.h: the JSON of a picture or recording in a message, into its file's bytes.
 * No URL is ever fetched. */
#ifndef RP_SENSES_MEDIA_PART_H
#define RP_SENSES_MEDIA_PART_H

#include "base/buffer.h"
#include "base/json.h"
#include "media/media.h"

typedef struct {
    const rp_json *json;
    const struct rp_part_form *form;
    rp_media_kind stated_kind;
    int32_t message, index;
} rp_media_part;

/* Steps to the messages' next media part, if they have one. *part starts as {0}. */
bool rp_media_part_next(const rp_json *messages, rp_media_part *part);

/* Appends the file to `bytes`. */
rp_status rp_media_part_read(const rp_media_part *part, rp_buffer *bytes, bool *is_coarse,
                             rp_error *err);

/* Appends a data: URL that holds the file, and needs no escaping in JSON. */
void rp_media_part_write_url(const void *file, size_t size, rp_buffer *out);

/* Yields `status`. On failure, puts the part's name in quotes and then `words` before the message.
 */
rp_status rp_media_part_blame(const rp_media_part *part, const char *words, rp_status status,
                              rp_error *err);

#endif
