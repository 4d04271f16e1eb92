#include "hub/headers.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <time.h>

enum { MAX_QUOTA_HEADERS = 16 };

/* The value, or "" if the header does not come that often. */
static const char *header(CURL *curl, const char *name, size_t index) {
    struct curl_header *found;
    const bool has = curl_easy_header(curl, name, index, CURLH_HEADER, -1, &found) == CURLHE_OK;
    return has ? found->value : "";
}

static int64_t leading_number(const char *text) {
    if (*text < '0' || *text > '9') return -1;
    errno = 0;
    const int64_t number = strtoll(text, NULL, 10);
    return errno == 0 ? number : -1;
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
static int64_t seconds_to_wait(CURL *curl, long status) {
    int64_t longest = seconds_to_retry(header(curl, "Retry-After", 0));
    for (size_t i = 0; status == 429 && i < MAX_QUOTA_HEADERS; i++) {
        const int64_t seconds = seconds_to_renewal(header(curl, "RateLimit", i));
        if (seconds > longest) longest = seconds;
    }
    return longest;
}

/* Fills `out` only if it is empty. */
static void read_word(CURL *curl, const char *name, char *out, size_t capacity) {
    const char *value = header(curl, name, 0);
    if (strncmp(value, "W/", 2) == 0) value += 2;
    if (*value == '"') value++;
    size_t size = 0;
    while (value[size] > ' ' && value[size] <= '~' && value[size] != '"') size++;
    if (out[0] || size >= capacity) return;
    memcpy(out, value, size);
    out[size] = '\0';
}

/* For a file that it redirects, the hub describes the target in the X-Linked headers. */
void rp_hub_headers_read(CURL *curl, bool from_hub, rp_hub_reply *reply) {
    curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &reply->status);
    const bool is_file = reply->status == 200;
    const char *range = header(curl, "Content-Range", 0);
    reply->range_start = strncasecmp(range, "bytes ", 6) == 0 ? leading_number(range + 6) : -1;
    reply->retry_after = seconds_to_wait(curl, reply->status);
    reply->error_code[0] = '\0';
    read_word(curl, "X-Error-Code", reply->error_code, sizeof reply->error_code);
    read_word(curl, "X-Repo-Commit", reply->commit, sizeof reply->commit);
    read_word(curl, "X-Linked-Etag", reply->etag, sizeof reply->etag);
    if (is_file && (from_hub || *header(curl, "X-Repo-Commit", 0))) {
        read_word(curl, "ETag", reply->etag, sizeof reply->etag);
    }
    if (reply->size < 0) reply->size = leading_number(header(curl, "X-Linked-Size", 0));
    if (reply->size < 0 && is_file) reply->size = leading_number(header(curl, "Content-Length", 0));
}
