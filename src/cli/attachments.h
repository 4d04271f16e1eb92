/* cli/attachments.h: the pictures and recordings that go with a message of `run` or `chat`.
 * Main thread only. */
#ifndef RP_CLI_ATTACHMENTS_H
#define RP_CLI_ATTACHMENTS_H

#include "service/service.h"

typedef struct {
    char *name;
    rp_media_facts facts;
    rp_buffer bytes;
} rp_media_file;

/* Starts as {0}. */
typedef struct {
    rp_media_file *files;
    size_t count, capacity;
} rp_attachments;

/* Reads the file, as rp_input_read_bytes does, and checks that it decodes. It is taken for what its
 * bytes are. A failure changes nothing. */
rp_status rp_attachments_add(rp_attachments *list, const char *path, rp_error *err);

/* Refuses the first that the model cannot take. */
rp_status rp_attachments_check(const rp_attachments *list, const rp_service *service,
                               rp_error *err);

/* Keeps the first `count`. With 0, nothing is left to free. */
void rp_attachments_truncate(rp_attachments *list, size_t count);

#endif
