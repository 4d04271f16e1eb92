/* base/base64.h: bytes as text, and back. Both append to `out`. */
#ifndef RP_BASE_BASE64_H
#define RP_BASE_BASE64_H

#include "base/buffer.h"

/* The standard alphabet, with padding. */
void rp_base64_encode(const void *bytes, size_t size, rp_buffer *out);

/* Takes the URL-safe alphabet too, and white space anywhere. Padding may be missing. */
rp_status rp_base64_decode(const char *text, size_t size, rp_buffer *out, rp_error *err);

#endif
