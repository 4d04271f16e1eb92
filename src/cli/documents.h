/* cli/documents.h: the texts that the user gives in files and by a pipe. Main thread only. */
#ifndef RP_CLI_DOCUMENTS_H
#define RP_CLI_DOCUMENTS_H

#include "base/buffer.h"
#include "cli/options.h"

typedef struct {
    char *name;
    rp_buffer text; /* UTF-8, not empty, and with no white space at its end */
} rp_document;

/* Starts as {0}. */
typedef struct {
    rp_document *items;
    size_t count, capacity;
} rp_documents;

/* Reads a file as rp_input_read_bytes does, and decodes it as rp_text_decode does. A file that has
 * no text is an error. A failure changes nothing. */
rp_status rp_documents_add(rp_documents *list, const char *path, const char *encoding,
                           rp_error *err);

/* Adds every --file. */
rp_status rp_documents_add_files(rp_documents *list, const rp_options *options, rp_error *err);

/* Adds the piped input, if there is any: see rp_piped_input_await. */
rp_status rp_documents_add_piped(rp_documents *list, const rp_options *options, rp_error *err);

/* Appends each text with an empty line after it. */
rp_status rp_documents_join(const rp_documents *list, rp_buffer *out, rp_error *err);

/* Removes the first `count`. */
void rp_documents_drop(rp_documents *list, size_t count);

/* Leaves the list as {0}. */
void rp_documents_free(rp_documents *list);

#endif
