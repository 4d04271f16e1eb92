#include "server/audio/multipart.h"

#include <string.h>
#include <strings.h>

bool rp_slice_equals(rp_slice span, const char *text) {
    return span.size == strlen(text) && memcmp(span.data, text, span.size) == 0;
}

static rp_slice take(rp_slice *from, size_t size) {
    const rp_slice taken = {from->data, size};
    *from = (rp_slice){from->data + size, from->size - size};
    return taken;
}

/* Whatever its case. */
static bool skip_text(rp_slice *from, const char *text) {
    const size_t size = strlen(text);
    if (from->size < size || strncasecmp(from->data, text, size) != 0) return false;
    take(from, size);
    return true;
}

static void skip_blanks(rp_slice *from) {
    while (skip_text(from, " ") || skip_text(from, "\t")) continue;
}

/* Takes the mark too. */
static bool take_until(rp_slice *from, const char *mark, size_t mark_size, rp_slice *out) {
    const char *found = memmem(from->data, from->size, mark, mark_size);
    if (!found) return false;
    *out = take(from, (size_t)(found - from->data));
    take(from, mark_size);
    return true;
}

static rp_slice take_word(rp_slice *from) {
    size_t size = 0;
    while (size < from->size && !strchr(" \t;=", from->data[size])) size++;
    return take(from, size);
}

/* A quoted one keeps its backslashes, which no name or boundary has. */
static rp_slice take_value(rp_slice *from) {
    size_t size = 0;
    if (!skip_text(from, "\"")) {
        while (size < from->size && !strchr(" \t;", from->data[size])) size++;
        return take(from, size);
    }
    while (size < from->size && from->data[size] != '"') {
        size += from->data[size] == '\\' && size + 1 < from->size ? 2 : 1;
    }
    const rp_slice value = take(from, size);
    skip_text(from, "\"");
    return value;
}

/* From a header's value, such as: form-data; name="file". */
static bool find_parameter(rp_slice header, const char *kind, const char *name, rp_slice *out) {
    skip_blanks(&header);
    if (!skip_text(&header, kind)) return false;
    for (skip_blanks(&header); skip_text(&header, ";"); skip_blanks(&header)) {
        skip_blanks(&header);
        rp_slice key = take_word(&header);
        if (!skip_text(&header, "=")) continue;
        *out = take_value(&header);
        if (skip_text(&key, name) && key.size == 0) return true;
    }
    return false;
}

rp_status rp_multipart_open(const char *content_type, rp_slice body, rp_multipart *out,
                            rp_error *err) {
    rp_slice boundary, preamble;
    if (!content_type || !find_parameter((rp_slice){content_type, strlen(content_type)},
                                         "multipart/form-data", "boundary", &boundary)) {
        return rp_fail(err, RP_INVALID,
                       "the Content-Type must be multipart/form-data, with a boundary");
    }
    if (boundary.size == 0 || boundary.size > RP_MAX_BOUNDARY) {
        return rp_fail(err, RP_INVALID, "the form's boundary must have 1 to %d bytes",
                       RP_MAX_BOUNDARY);
    }
    *out = (rp_multipart){.delimiter = "\r\n--", .delimiter_size = 4 + boundary.size, .rest = body};
    memcpy(out->delimiter + 4, boundary.data, boundary.size);
    const size_t first_size = out->delimiter_size - 2; /* it needs no line break before it */
    if (body.size >= first_size && memcmp(body.data, out->delimiter + 2, first_size) == 0) {
        take(&out->rest, first_size);
    } else if (!take_until(&out->rest, out->delimiter, out->delimiter_size, &preamble)) {
        return rp_fail(err, RP_INVALID, "the body lacks the boundary that its Content-Type names");
    }
    return RP_OK;
}

static rp_status truncated(rp_error *err) {
    return rp_fail(err, RP_INVALID, "the form is truncated: it lacks its closing boundary");
}

rp_status rp_multipart_next(rp_multipart *form, rp_slice *name, rp_slice *value, rp_error *err) {
    rp_slice *rest = &form->rest, line;
    *name = (rp_slice){0};
    if (skip_text(rest, "--")) return RP_OK;
    if (++form->n_fields > RP_MAX_FORM_FIELDS) {
        return rp_fail(err, RP_INVALID, "the form has more than %d fields", RP_MAX_FORM_FIELDS);
    }
    skip_blanks(rest);
    if (!take_until(rest, "\r\n", 2, &line)) return truncated(err);
    if (line.size > 0) return rp_fail(err, RP_INVALID, "a field of the form holds its boundary");
    for (;;) {
        rp_slice found;
        if (!take_until(rest, "\r\n", 2, &line)) return truncated(err);
        if (line.size == 0) break;
        if (skip_text(&line, "Content-Disposition:") &&
            find_parameter(line, "form-data", "name", &found)) {
            *name = found;
        }
    }
    if (!name->data) return rp_fail(err, RP_INVALID, "a field of the form has no name");
    return take_until(rest, form->delimiter, form->delimiter_size, value) ? RP_OK : truncated(err);
}
