#include "cli/input.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/encoding.h"

/* `remedy` follows the message about bytes that do not decode. */
static rp_status take_text(const char *bytes, size_t size, const char *name, const char *remedy,
                           rp_buffer *out, rp_error *err) {
    rp_error cause;
    const rp_status status = rp_text_decode(bytes, size, NULL, out, &cause);
    if (status == RP_OK) return RP_OK;
    return rp_fail(err, status, "%s: %s%s", name, cause.message,
                   status == RP_INVALID ? remedy : "");
}

rp_status rp_input_take_typed(const char *text, size_t size, const char *name, rp_buffer *out,
                              rp_error *err) {
    return take_text(text, size, name,
                     "; type it in a UTF-8 locale, or give it as a file with --encoding", out, err);
}

static rp_status read_all(int fd, const char *name, rp_buffer *out, rp_error *err) {
    char block[1 << 16];
    for (;;) {
        const ssize_t size = read(fd, block, sizeof block);
        if (size == 0) return RP_OK;
        if (size < 0 && errno == EAGAIN) { /* an inherited pipe may be non-blocking */
            poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, -1);
            continue;
        }
        if (size < 0) return rp_fail_errno(err, "cannot read", name);
        if (out->size + (size_t)size > RP_MAX_INPUT_BYTES) {
            return rp_fail(err, RP_INVALID, "%s is longer than %d MiB", name,
                           RP_MAX_INPUT_BYTES >> 20);
        }
        rp_buffer_append(out, block, (size_t)size);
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
        status = take_text(rp_buffer_string(&raw), raw.size, rp_input_name(path),
                           "; save the file as UTF-8", out, err);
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

void rp_input_trim(rp_buffer *text) {
    size_t size = text->size;
    while (size && strchr(" \t\r\n", text->data[size - 1])) size--;
    rp_buffer_truncate(text, size);
}
