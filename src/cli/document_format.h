/* cli/document_format.h: recognizes files that people mistake for plain text, such as PDF and DOCX,
 * so that the error can say how to get their text. */
#ifndef RP_CLI_DOCUMENT_FORMAT_H
#define RP_CLI_DOCUMENT_FORMAT_H

#include "base/buffer.h"

/* Fails if the bytes are in a known format that is not plain text. `name` is for the message. */
rp_status rp_document_check_format(const rp_buffer *bytes, const char *name, rp_error *err);

#endif
