/* service/media_part.h: a message's picture or recording, into its file's bytes. No URL is ever
 * fetched. */
#ifndef RP_SERVICE_MEDIA_PART_H
#define RP_SERVICE_MEDIA_PART_H

#include "base/buffer.h"
#include "chat/message_list.h"

/* *out is the file's own data, or else lies in `room`, which is emptied first. */
rp_status rp_media_part_read(const rp_message_file *file, rp_buffer *room, rp_slice *out,
                             rp_error *err);

/* Yields `status`. If the file is at fault, puts its path and then `words` before the message. */
rp_status rp_media_part_blame(const rp_message_file *file, const char *words, rp_status status,
                              rp_error *err);

#endif
