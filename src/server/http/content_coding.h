/* server/http/content_coding.h: request bodies that are compressed, as Content-Encoding tells. */
#ifndef RP_SERVER_HTTP_CONTENT_CODING_H
#define RP_SERVER_HTTP_CONTENT_CODING_H

#include "base/buffer.h"

#define RP_ACCEPTED_CODINGS "gzip, zstd"

typedef enum {
    RP_CODING_NONE,
    RP_CODING_GZIP,
    RP_CODING_ZSTD,
    RP_CODING_UNKNOWN
} rp_content_coding;

/* By the header's value. A list of several codings is unknown. */
rp_content_coding rp_coding_find(const char *name);

/* Decodes gzip or zstd into `out`, which starts as {0} and which the caller frees, on failure too.
 * It stops early once `out` holds more than `limit` bytes, which the caller must check for.
 * Damaged data is RP_INVALID. */
rp_status rp_coding_decode(rp_content_coding coding, const rp_buffer *in, size_t limit,
                           rp_buffer *out, rp_error *err);

#endif
