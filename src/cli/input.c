#include "cli/input.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/log.h"
#include "base/utf8.h"

rp_status rp_input_clean(const char *text, size_t size, const char *name, rp_buffer *out,
                         rp_error *err) {
    if (size >= 2 && (memcmp(text, "\xFF\xFE", 2) == 0 || memcmp(text, "\xFE\xFF", 2) == 0)) {
        return rp_fail(err, RP_INVALID, "%s is UTF-16; convert it with `iconv -f UTF-16 -t UTF-8`",
                       name);
    }
    if (memchr(text, '\0', size)) {
        return rp_fail(err, RP_INVALID, "%s holds NUL bytes, so it is not plain text", name);
    }
    const size_t valid = rp_utf8_valid_prefix(text, size);
    if (valid < size) {
        rp_log(RP_LOG_WARNING, "%s is not valid UTF-8 at byte %zu; bad bytes become U+FFFD", name,
               valid);
    }
    size_t start = rp_utf8_bom_size(text, size);
    for (size_t at = start; at + 1 < size; at++) {
        if (text[at] != '\r' || text[at + 1] != '\n') continue;
        rp_utf8_repair(out, text + start, at - start);
        start = at + 1;
    }
    rp_utf8_repair(out, text + start, size - start);
    return out->failed ? rp_no_memory(err) : RP_OK;
}

static rp_status read_all(int fd, const char *name, rp_buffer *out, rp_error *err) {
    char piece[1 << 16];
    for (;;) {
        const ssize_t size = read(fd, piece, sizeof piece);
        if (size == 0) return RP_OK;
        if (size < 0) return rp_fail_errno(err, "cannot read", name);
        if (out->size + (size_t)size > RP_MAX_INPUT_BYTES) {
            return rp_fail(err, RP_INVALID, "%s is longer than %d MiB", name,
                           RP_MAX_INPUT_BYTES >> 20);
        }
        rp_buffer_append(out, piece, (size_t)size);
        if (out->failed) return rp_no_memory(err);
    }
}

static rp_status expand_home(const char *path, rp_path *out, rp_error *err) {
    const char *home = getenv("HOME");
    if (home && strncmp(path, "~/", 2) == 0) return rp_path_join(out, home, path + 2, err);
    if ((size_t)snprintf(out->text, sizeof out->text, "%s", path) < sizeof out->text) return RP_OK;
    return rp_fail(err, RP_INVALID, "the path %.40s... is too long", path);
}

const char *rp_input_name(const char *path) {
    return strcmp(path, "-") == 0 ? "standard input" : path;
}

rp_status rp_input_read_bytes(const char *path, rp_buffer *out, rp_error *err) {
    if (strcmp(path, "-") == 0) return read_all(STDIN_FILENO, rp_input_name(path), out, err);
    rp_path whole;
    RP_TRY(expand_home(path, &whole, err));
    const int fd = open(whole.text, O_RDONLY | O_CLOEXEC);
    if (fd < 0) return rp_fail_errno(err, "cannot open", whole.text);
    const rp_status status = read_all(fd, whole.text, out, err);
    close(fd);
    return status;
}

rp_status rp_input_read(const char *path, rp_buffer *out, rp_error *err) {
    rp_buffer raw = {0};
    rp_status status = rp_input_read_bytes(path, &raw, err);
    if (status == RP_OK) {
        status = rp_input_clean(rp_buffer_string(&raw), raw.size, rp_input_name(path), out, err);
    }
    rp_buffer_free(&raw);
    return status;
}

/* As a shell would, in place. False if a quote stays open. */
static bool drop_quotes(char *text) {
    char quote = '\0', *end = text;
    for (const char *at = text; *at; at++) {
        const bool escapes =
            *at == '\\' && at[1] && (!quote || (quote == '"' && strchr("\"\\$`", at[1])));
        if (escapes) {
            *end++ = *++at;
        } else if (quote ? *at == quote : *at == '"' || *at == '\'') {
            quote = quote ? '\0' : *at;
        } else {
            *end++ = *at;
        }
    }
    *end = '\0';
    return !quote;
}

rp_status rp_input_unquote(const char *typed, rp_path *out, rp_error *err) {
    rp_path bare;
    RP_TRY(expand_home(typed, out, err));
    if (access(out->text, F_OK) == 0) return RP_OK;
    snprintf(bare.text, sizeof bare.text, "%s", typed);
    return drop_quotes(bare.text) ? expand_home(bare.text, out, err) : RP_OK;
}

rp_status rp_input_add_document(const char *path, rp_buffer *message, rp_error *err) {
    rp_buffer text = {0};
    rp_status status = rp_input_read(path, &text, err);
    rp_input_trim(&text);
    if (status == RP_OK && text.size) {
        rp_buffer_printf(message, "%s\n\n", text.data);
        if (message->failed) status = rp_no_memory(err);
    }
    rp_buffer_free(&text);
    return status;
}

void rp_input_trim(rp_buffer *text) {
    size_t size = text->size;
    while (size && strchr(" \t\r\n", text->data[size - 1])) size--;
    rp_buffer_truncate(text, size);
}
