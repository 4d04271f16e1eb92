#include "base/encoding.h"

#include <errno.h>
#include <iconv.h>
#include <stdint.h>
#include <string.h>

#include "base/file.h"
#include "base/utf8.h"

const char *rp_marked_encoding(const char *bytes, size_t size) {
    /* UTF-32LE comes before UTF-16LE, whose mark is the start of its own. */
    static const struct {
        const char *encoding, *mark;
        size_t size;
    } marks[] = {
        {"UTF-8", "\xEF\xBB\xBF", 3},    {"UTF-32LE", "\xFF\xFE\0\0", 4},
        {"UTF-32BE", "\0\0\xFE\xFF", 4}, {"UTF-16LE", "\xFF\xFE", 2},
        {"UTF-16BE", "\xFE\xFF", 2},
    };
    for (size_t i = 0; i < RP_COUNT(marks); i++) {
        if (size >= marks[i].size && memcmp(bytes, marks[i].mark, marks[i].size) == 0) {
            return marks[i].encoding;
        }
    }
    return NULL;
}

/* Appends UTF-8 up to the first bytes that the encoding does not allow. *is_whole says whether
 * there were none. */
static rp_status convert(const char *bytes, size_t size, const char *encoding, rp_buffer *out,
                         bool *is_whole, rp_error *err) {
    iconv_t converter = iconv_open("UTF-8", encoding);
    if ((intptr_t)converter == -1) {
        if (errno == ENOMEM) return rp_no_memory(err);
        return rp_fail(err, RP_UNSUPPORTED,
                       "there is no encoding named '%.60s'; `iconv -l` lists them", encoding);
    }
    char *next = (char *)bytes;
    *is_whole = true;
    for (bool is_flushed = false; *is_whole && !is_flushed && !out->failed;) {
        char block[4096], *end = block;
        size_t room = sizeof block;
        /* A last call without input releases a letter that was waiting for a combining mark. */
        is_flushed = size == 0;
        const size_t result = iconv(converter, is_flushed ? NULL : &next, &size, &end, &room);
        *is_whole = result != (size_t)-1 || errno == E2BIG;
        rp_buffer_append(out, block, (size_t)(end - block));
    }
    iconv_close(converter);
    return RP_OK;
}

/* Drops a byte-order mark and makes every line end LF, in place. Returns the new size. */
static size_t tidy(char *text, size_t size) {
    const char *next = text + rp_utf8_bom_size(text, size), *const stop = text + size;
    char *end = text;
    while (next < stop) {
        const char *carriage_return = memchr(next, '\r', (size_t)(stop - next));
        const size_t length = (size_t)((carriage_return ? carriage_return : stop) - next);
        if (end != next) memmove(end, next, length);
        end += length;
        if (!carriage_return) break;
        next = carriage_return + 1;
        if (next == stop || *next != '\n') *end++ = '\n';
    }
    return (size_t)(end - text);
}

size_t rp_line_number(const char *text, size_t offset) {
    size_t line = 1;
    for (size_t at = 0; at < offset; at++) line += text[at] == '\n';
    return line;
}

static rp_status check(const char *text, size_t size, bool is_whole, const char *encoding,
                       rp_error *err) {
    const size_t valid = rp_utf8_valid_prefix(text, size);
    const char *nul = memchr(text, '\0', valid);
    if (nul) {
        return rp_fail(err, RP_INVALID, "line %zu holds a NUL byte, so this is not %s text",
                       rp_line_number(text, (size_t)(nul - text)), encoding);
    }
    if (is_whole && valid == size) return RP_OK;
    return rp_fail(err, RP_INVALID, "line %zu is not valid %s", rp_line_number(text, valid),
                   encoding);
}

rp_status rp_text_decode(const char *bytes, size_t size, const char *encoding, rp_buffer *out,
                         rp_error *err) {
    const char *marked = rp_marked_encoding(bytes, size);
    if (marked || !encoding) encoding = marked ? marked : "UTF-8";
    const size_t start = out->size;
    bool is_whole = true;
    if (strcmp(encoding, "UTF-8") == 0) {
        rp_buffer_append(out, bytes, size);
    } else {
        RP_TRY(convert(bytes, size, encoding, out, &is_whole, err));
    }
    rp_status status = out->failed ? rp_no_memory(err) : RP_OK;
    size_t kept = 0;
    if (status == RP_OK) {
        kept = tidy(out->data + start, out->size - start);
        status = check(out->data + start, kept, is_whole, encoding, err);
    }
    rp_buffer_truncate(out, status == RP_OK ? start + kept : start);
    return status;
}

rp_status rp_text_load(const char *path, rp_buffer *out, rp_error *err) {
    rp_map map;
    RP_TRY(rp_map_open(path, &map, err));
    rp_error cause;
    const rp_status status = rp_text_decode(map.data, map.size, NULL, out, &cause);
    rp_map_close(&map);
    if (status == RP_OK) return RP_OK;
    return rp_fail(err, status, "%s: %s%s", path, cause.message,
                   status == RP_INVALID ? "; save the file as UTF-8" : "");
}
