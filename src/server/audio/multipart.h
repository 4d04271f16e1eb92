/* server/audio/multipart.h: the fields of a multipart/form-data body, where they lie.
 *
 * libmicrohttpd's parser is not used: it needs a live connection, so it could not be fuzzed here,
 * and a recording would have to be copied out of it. */
#ifndef RP_SERVER_AUDIO_MULTIPART_H
#define RP_SERVER_AUDIO_MULTIPART_H

#include <stdbool.h>

#include "base/error.h"
#include "base/slice.h"

bool rp_slice_equals(rp_slice span, const char *text);

enum { RP_MAX_BOUNDARY = 200, RP_MAX_FORM_FIELDS = 256 };

typedef struct {
    char delimiter[RP_MAX_BOUNDARY + 4];
    size_t delimiter_size;
    rp_slice rest; /* after a delimiter */
    int n_fields;
} rp_multipart;

/* `content_type` is the header's value, or NULL. The body must outlive the fields. */
rp_status rp_multipart_open(const char *content_type, rp_slice body, rp_multipart *out,
                            rp_error *err);

/* After the last field, name->data is NULL. */
rp_status rp_multipart_next(rp_multipart *form, rp_slice *name, rp_slice *value, rp_error *err);

#endif
