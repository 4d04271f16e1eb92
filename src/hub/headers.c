#include "hub/headers.h"

#include <curl/curl.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <time.h>

/* The value, if the line is that header's; else NULL. */
static const char *value_of(const char *line, const char *name) {
    const size_t size = strlen(name);
    if (strncasecmp(line, name, size) != 0 || line[size] != ':') return NULL;
    return line + size + 1 + strspn(line + size + 1, " ");
}

static int64_t leading_number(const char *text) {
    if (*text < '0' || *text > '9') return -1;
    errno = 0;
    const int64_t number = strtoll(text, NULL, 10);
    return errno == 0 ? number : -1;
}

static void read_number(const char *line, const char *name, int64_t *out) {
    const char *value = value_of(line, name);
    if (!value) return;
    if (strncasecmp(value, "bytes ", 6) == 0) value += 6;
    *out = leading_number(value);
}

/* Retry-After holds a number of seconds, or a date. */
static int64_t seconds_to_retry(const char *value) {
    const int64_t seconds = leading_number(value);
    if (seconds >= 0) return seconds;
    const time_t then = curl_getdate(value, NULL), now = time(NULL);
    return then > now ? (int64_t)(then - now) : -1;
}

/* The number after `key` within one item of a list, which ends at a comma; or -1. */
static int64_t parameter(const char *item, const char *key) {
    for (const char *at = item; *(at += strcspn(at, ";,")) == ';';) {
        at += 1 + strspn(at + 1, " ");
        if (strncmp(at, key, strlen(key)) == 0) return leading_number(at + strlen(key));
    }
    return -1;
}

/* RateLimit lists quotas, as in `"api";r=90;t=200, "resolvers";r=0;t=25`: r requests remain, and
 * the quota is renewed in t seconds. Only a quota that is used up must be waited for. */
static int64_t seconds_to_renewal(const char *value) {
    int64_t longest = -1;
    for (const char *item = value; item; item = strchr(item, ',')) {
        item += *item == ',';
        const int64_t seconds = parameter(item, "t=");
        if (parameter(item, "r=") <= 0 && seconds > longest) longest = seconds;
    }
    return longest == 0 ? 1 : longest; /* t may be rounded down */
}

/* Where several headers ask for a wait, the longest counts. */
static void read_wait(const char *line, rp_hub_reply *reply) {
    const char *retry = value_of(line, "Retry-After"), *quotas = value_of(line, "RateLimit");
    const int64_t seconds = retry                            ? seconds_to_retry(retry)
                            : quotas && reply->status == 429 ? seconds_to_renewal(quotas)
                                                             : -1;
    if (seconds > reply->retry_after) reply->retry_after = seconds;
}

static void read_word(const char *line, const char *name, char *out, size_t capacity) {
    const char *value = value_of(line, name);
    if (!value) return;
    if (strncmp(value, "W/", 2) == 0) value += 2;
    if (*value == '"') value++;
    size_t size = strcspn(value, "\" ");
    if (size >= capacity) size = 0;
    memcpy(out, value, size);
    out[size] = '\0';
}

void rp_hub_headers_read(rp_hub_headers *headers, const char *line, size_t size) {
    char text[256] = {0};
    for (size_t i = 0; i < size && i + 1 < sizeof text; i++) {
        text[i] = line[i] > ' ' && line[i] <= '~' ? line[i] : ' ';
    }
    rp_hub_reply *plain = &headers->plain, *linked = &headers->linked;
    if (strncmp(text, "HTTP/", 5) == 0) {
        *plain = *linked = RP_HUB_NO_REPLY;
        plain->status = strtol(text + strcspn(text, " "), NULL, 10);
    }
    read_word(text, "X-Repo-Commit", plain->commit, sizeof plain->commit);
    read_word(text, "X-Error-Code", plain->error_code, sizeof plain->error_code);
    read_word(text, "ETag", plain->etag, sizeof plain->etag);
    read_word(text, "X-Linked-Etag", linked->etag, sizeof linked->etag);
    read_number(text, "Content-Length", &plain->size);
    read_number(text, "X-Linked-Size", &linked->size);
    read_number(text, "Content-Range", &plain->range_start);
    read_wait(text, plain);
}

void rp_hub_headers_merge(const rp_hub_headers *headers, bool from_hub, rp_hub_reply *reply) {
    const rp_hub_reply *plain = &headers->plain, *linked = &headers->linked;
    const bool is_file = plain->status == 200;
    reply->status = plain->status;
    reply->range_start = plain->range_start;
    reply->retry_after = plain->retry_after;
    memcpy(reply->error_code, plain->error_code, sizeof reply->error_code);
    if (!reply->commit[0]) memcpy(reply->commit, plain->commit, sizeof reply->commit);
    if (!reply->etag[0]) memcpy(reply->etag, linked->etag, sizeof reply->etag);
    if (!reply->etag[0] && is_file && (from_hub || plain->commit[0])) {
        memcpy(reply->etag, plain->etag, sizeof reply->etag);
    }
    if (reply->size < 0) reply->size = linked->size;
    if (reply->size < 0 && is_file) reply->size = plain->size;
}
