/* libcurl's parser is not used: the library does not link it, and it refuses a password with a bare
 * @ or / in it, as generated ones often have. */
#include "tier/url.h"

#include <ctype.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

enum { DEFAULT_PORT = 6379 };

static bool skip(const char **text, const char *start) {
    if (strncasecmp(*text, start, strlen(start)) != 0) return false;
    *text += strlen(start);
    return true;
}

static rp_status unescape(const char *at, const char *end, char *out, size_t room, rp_error *err) {
    for (; at < end; at++, room--) {
        if (room == 1) return rp_fail(err, RP_INVALID, "the user or the password is too long");
        char byte = *at;
        if (byte == '%') {
            const bool is_hex =
                end - at > 2 && isxdigit((unsigned char)at[1]) && isxdigit((unsigned char)at[2]);
            byte = (char)(is_hex ? strtol((char[]){at[1], at[2], 0}, NULL, 16) : 0);
            if (!byte) {
                return rp_fail(err, RP_INVALID, "write a %% in the user or the password as %%25");
            }
            at += 2;
        }
        *out++ = byte;
    }
    return RP_OK;
}

static rp_status read_login(const char *at, const char *end, bool has_password,
                            rp_valkey_address *out, rp_error *err) {
    const char *colon = memchr(at, ':', (size_t)(end - at));
    if (colon || has_password) {
        RP_TRY(unescape(at, colon ? colon : end, out->user, sizeof out->user, err));
        at = colon ? colon + 1 : end;
    }
    return unescape(at, end, out->password, sizeof out->password, err);
}

static bool read_host(const char **text, rp_valkey_address *out) {
    const bool bracketed = skip(text, "[");
    size_t size = 0;
    while (isalnum((unsigned char)(*text)[size]) ||
           ((*text)[size] && strchr(bracketed ? ":.%" : "-._", (*text)[size]))) {
        size++;
    }
    if (size == 0 || size >= sizeof out->host) return false;
    memcpy(out->host, *text, size);
    *text += size;
    return !bracketed || skip(text, "]");
}

static bool read_number(const char **text, long least, long most, int32_t *out) {
    if (!isdigit((unsigned char)**text)) return false;
    char *end;
    const long value = strtol(*text, &end, 10);
    *text = end;
    if (value < least || value > most) return false;
    *out = (int32_t)value;
    return true;
}

rp_status rp_valkey_url_parse(const char *url, const char *password, rp_valkey_address *out,
                              rp_error *err) {
    *out = (rp_valkey_address){.port = DEFAULT_PORT};
    if (skip(&url, "valkeys://") || skip(&url, "rediss://")) {
        return rp_fail(err, RP_UNSUPPORTED,
                       "TLS is not supported; use a private network or a tunnel, with valkey://");
    }
    if (!skip(&url, "valkey://") && !skip(&url, "redis://")) {
        return rp_fail(err, RP_INVALID, "it must start with valkey:// or redis://");
    }
    /* The last one, so that no part of a password is ever taken for the host, which is logged. */
    const char *sign = strrchr(url, '@');
    if (sign) {
        RP_TRY(read_login(url, sign, password != NULL, out, err));
        url = sign + 1;
    }
    if (password && !out->password[0]) {
        const size_t size = strlen(password);
        if (size >= sizeof out->password)
            return rp_fail(err, RP_INVALID, "the password is too long");
        memcpy(out->password, password, size);
    }
    if (!read_host(&url, out)) {
        return rp_fail(err, RP_INVALID, "it needs a host, as in valkey://127.0.0.1:6379");
    }
    if (skip(&url, ":") && !read_number(&url, 1, 65535, &out->port)) {
        return rp_fail(err, RP_INVALID, "the port must be from 1 to 65535");
    }
    if ((skip(&url, "/") && *url && !read_number(&url, 0, INT32_MAX, &out->database)) || *url) {
        return rp_fail(err, RP_INVALID,
                       "only a port and a database's number may follow the host, as in :6379/2");
    }
    return RP_OK;
}
