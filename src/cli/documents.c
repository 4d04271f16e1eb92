#include "cli/documents.h"

#include <string.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/encoding.h"
#include "cli/document_format.h"
#include "cli/input.h"
#include "cli/piped_input.h"
#include "terminal/terminal.h"

static const char *remedy_for(const rp_buffer *bytes, const char *encoding) {
    const char *data = rp_buffer_string(bytes);
    if (rp_marked_encoding(data, bytes->size)) {
        return "its byte-order mark names that encoding, so save it again as UTF-8";
    }
    if (memchr(data, '\0', bytes->size)) {
        return "it is not plain text, unless it is UTF-16, which needs --encoding UTF-16LE or "
               "UTF-16BE";
    }
    return encoding ? "give another --encoding"
                    : "name its encoding, as with --encoding cp1252, or save it as UTF-8";
}

static rp_status decode(const rp_buffer *bytes, const char *name, const char *encoding,
                        rp_buffer *out, rp_error *err) {
    RP_TRY(rp_document_check_format(bytes, name, err));
    rp_error cause;
    const rp_status status =
        rp_text_decode(rp_buffer_string(bytes), bytes->size, encoding, out, &cause);
    if (status == RP_INVALID) {
        return rp_fail(err, status, "%s: %s; %s", name, cause.message, remedy_for(bytes, encoding));
    }
    if (status != RP_OK) return rp_fail(err, status, "%s: %s", name, cause.message);
    rp_input_trim(out);
    /* pdftotext ends each page with a form feed, and gives nothing else for a scanned one. */
    const char *text = rp_buffer_string(out);
    if (out->size == 0 || text[strspn(text, " \t\n\f")] != '\0') return RP_OK;
    return rp_fail(err, RP_INVALID,
                   "%s has page breaks but no text; get that of a scanned PDF with `ocrmypdf "
                   "--sidecar TEXT FILE OUT.pdf`",
                   name);
}

static void free_document(rp_document *document) {
    rp_free(document->name);
    rp_buffer_free(&document->text);
}

/* A file that has no text adds nothing. */
static rp_status add_unless_blank(rp_documents *list, const char *path, const char *encoding,
                                  rp_error *err) {
    const char *name = rp_input_name(path);
    rp_document document = {0};
    rp_buffer bytes = {0};
    rp_status status = rp_input_read_bytes(path, &bytes, err);
    if (status == RP_OK) status = decode(&bytes, name, encoding, &document.text, err);
    rp_buffer_free(&bytes);
    if (status == RP_OK && document.text.size > 0) {
        document.name = rp_copy_text(name, strlen(name));
        if (document.name &&
            rp_grow(&list->items, &list->capacity, list->count + 1, sizeof document)) {
            list->items[list->count++] = document;
            return RP_OK;
        }
        status = rp_no_memory(err);
    }
    free_document(&document);
    return status;
}

rp_status rp_documents_add(rp_documents *list, const char *path, const char *encoding,
                           rp_error *err) {
    const size_t before = list->count;
    RP_TRY(add_unless_blank(list, path, encoding, err));
    if (list->count > before) return RP_OK;
    return rp_fail(err, RP_INVALID, "%s is empty, so there is no text in it for the model to read",
                   rp_input_name(path));
}

rp_status rp_documents_add_files(rp_documents *list, const rp_options *options, rp_error *err) {
    for (size_t i = 0; i < options->files.count; i++) {
        RP_TRY(rp_documents_add(list, options->files.items[i], options->encoding, err));
    }
    return RP_OK;
}

/* Programs often give their children an empty pipe and mean nothing by it, so that is no error. A
 * person who is watching is told of it, and of text that joins the files. */
rp_status rp_documents_add_piped(rp_documents *list, const rp_options *options, rp_error *err) {
    if (!rp_piped_input_await(options)) return RP_OK;
    const size_t before = list->count;
    RP_TRY(add_unless_blank(list, "-", options->encoding, err));
    if (!isatty(STDERR_FILENO)) return RP_OK;
    if (list->count == before) {
        rp_terminal_note("Standard input is empty.");
    } else if (before > 0) {
        rp_terminal_note("Standard input (%s) follows the files.",
                         rp_format_size(list->items[before].text.size).text);
    }
    return RP_OK;
}

rp_status rp_documents_join(const rp_documents *list, rp_buffer *out, rp_error *err) {
    for (size_t i = 0; i < list->count; i++) {
        rp_buffer_append(out, list->items[i].text.data, list->items[i].text.size);
        rp_buffer_text(out, "\n\n");
    }
    return out->failed ? rp_no_memory(err) : RP_OK;
}

void rp_documents_drop(rp_documents *list, size_t count) {
    if (count == 0) return;
    for (size_t i = 0; i < count; i++) free_document(&list->items[i]);
    list->count -= count;
    memmove(list->items, list->items + count, list->count * sizeof *list->items);
}

void rp_documents_free(rp_documents *list) {
    rp_documents_drop(list, list->count);
    rp_free(list->items);
    *list = (rp_documents){0};
}
