#include "server/http/access.h"

#include <arpa/inet.h>
#include <string.h>
#include <strings.h>

#include "base/alloc.h"
#include "base/slice.h"

static rp_status hash_key(const char *key, size_t size, rp_digest *out, rp_error *err) {
    rp_hash hash;
    rp_hash_begin(&hash);
    rp_hash_field(&hash, key, size);
    return rp_hash_end(&hash, out, err);
}

rp_status rp_access_open(rp_access *access, const rp_server_options *options, bool on_loopback,
                         rp_error *err) {
    *access = (rp_access){
        .keys = rp_alloc(options->n_api_keys, sizeof *access->keys),
        .n_keys = options->n_api_keys,
        .origins = options->cors_origins,
        .n_origins = options->n_cors_origins,
        .host = options->host,
        .on_loopback = on_loopback,
    };
    if (!access->keys) return rp_no_memory(err);
    for (size_t i = 0; i < access->n_keys; i++) {
        const char *key = options->api_keys[i];
        if (!key[0]) return rp_fail(err, RP_INVALID, "an API key must not be empty");
        RP_TRY(hash_key(key, strlen(key), &access->keys[i], err));
    }
    return RP_OK;
}

void rp_access_close(rp_access *access) {
    rp_free(access->keys);
    *access = (rp_access){0};
}

static rp_slice whole(const char *text) {
    return (rp_slice){text, strlen(text)};
}

static bool same(rp_slice a, rp_slice b) {
    return a.size == b.size && strncasecmp(a.data, b.data, a.size) == 0;
}

/* "name" from "name:80", and "::1" from "[::1]:80". */
static rp_slice host_name(const char *authority) {
    if (authority[0] == '[') return (rp_slice){authority + 1, strcspn(authority + 1, "]")};
    return (rp_slice){authority, strcspn(authority, ":/")};
}

static const char *after_scheme(const char *origin) {
    const char *mark = strstr(origin, "://");
    return mark ? mark + 3 : NULL;
}

static bool is_loopback_name(rp_slice name) {
    if (same(name, whole("localhost"))) return true;
    char text[INET6_ADDRSTRLEN] = "";
    if (name.size >= sizeof text) return false;
    memcpy(text, name.data, name.size);
    struct in_addr v4;
    struct in6_addr v6;
    return (inet_pton(AF_INET, text, &v4) == 1 && ntohl(v4.s_addr) >> 24 == 127) ||
           (inet_pton(AF_INET6, text, &v6) == 1 && IN6_IS_ADDR_LOOPBACK(&v6));
}

/* The name of a listed origin passes too, for a reverse proxy that hands its own Host on. */
static bool is_our_host(const rp_access *access, const char *host) {
    const rp_slice name = host_name(host);
    if (is_loopback_name(name) || same(name, whole(access->host))) return true;
    for (size_t i = 0; i < access->n_origins; i++) {
        const char *authority = after_scheme(access->origins[i]);
        if (authority && same(name, host_name(authority))) return true;
    }
    return false;
}

static bool is_allowed_origin(const rp_access *access, const char *host, const char *origin) {
    const char *authority = after_scheme(origin);
    if (host && authority && same(whole(authority), whole(host))) return true;
    for (size_t i = 0; i < access->n_origins; i++) {
        rp_slice listed = whole(access->origins[i]);
        if (listed.data[listed.size - 1] == '/') listed.size--;
        if (same(listed, whole("*")) || same(listed, whole(origin))) return true;
    }
    return false;
}

bool rp_access_check_site(const rp_access *access, const char *host, const char *origin,
                          rp_fault *fault) {
    if (access->on_loopback && host && !is_our_host(access, host)) {
        rp_fault_set(fault, RP_FAULT_FORBIDDEN,
                     "the Host %.100s is not this machine; behind a proxy, list the proxy's origin "
                     "in --cors-origins",
                     host);
        return false;
    }
    if (origin && !is_allowed_origin(access, host, origin)) {
        rp_fault_set(fault, RP_FAULT_FORBIDDEN,
                     "the Origin %.100s may not call this server; list it in --cors-origins",
                     origin);
        return false;
    }
    return true;
}

/* Hashes have one length and every one is compared, so the time taken tells nothing of a key. */
static rp_status match_key(const rp_access *access, rp_slice given, rp_digest *key, bool *known,
                           rp_error *err) {
    while (given.size > 0 && strchr(" \t", given.data[given.size - 1])) given.size--;
    RP_TRY(hash_key(given.data, given.size, key, err));
    for (size_t i = 0; i < access->n_keys; i++) *known |= rp_digest_equal(key, &access->keys[i]);
    return RP_OK;
}

typedef struct {
    bool given, known;
    rp_digest key;
    const char *fields[RP_KEY_HEADERS];
} credential;

/* The key is that of the first header which has a known one. Fields count from both, so that no
 * salt is lost, but not from behind a key that the server would refuse. */
static rp_status read_credential(const rp_access *access, const char *authorization,
                                 const char *api_key, credential *out, rp_error *err) {
    const bool is_bearer = authorization && strncasecmp(authorization, "Bearer ", 7) == 0;
    const char *const given[RP_KEY_HEADERS] = {is_bearer ? authorization + 7 : NULL, api_key};
    *out = (credential){.given = is_bearer || api_key};
    for (size_t i = 0; i < RP_KEY_HEADERS; i++) {
        if (!given[i]) continue;
        const char *text = given[i] + strspn(given[i], " \t"), *semicolon = strchr(text, ';');
        rp_digest key;
        bool known = false;
        RP_TRY(match_key(access, whole(text), &key, &known, err));
        if (semicolon && !known) {
            RP_TRY(
                match_key(access, (rp_slice){text, (size_t)(semicolon - text)}, &key, &known, err));
            if (known || access->n_keys == 0) out->fields[i] = semicolon + 1;
        }
        if (!out->known) out->key = key;
        out->known |= known;
    }
    return RP_OK;
}

rp_status rp_access_key_fields(const rp_access *access, const char *authorization,
                               const char *api_key, const char *out[RP_KEY_HEADERS],
                               rp_error *err) {
    credential found;
    RP_TRY(read_credential(access, authorization, api_key, &found, err));
    memcpy(out, found.fields, sizeof found.fields);
    return RP_OK;
}

bool rp_access_check_key(const rp_access *access, const char *authorization, const char *api_key,
                         rp_digest *key, rp_fault *fault) {
    *key = (rp_digest){{0}};
    if (access->n_keys == 0) return true;
    credential found;
    fault->kind =
        rp_fault_kind_of(read_credential(access, authorization, api_key, &found, &fault->error));
    if (fault->kind != RP_FAULT_NONE) return false;
    if (found.known) {
        *key = found.key;
        return true;
    }
    rp_fault_set(fault, RP_FAULT_KEY, "%s",
                 found.given ? "the API key is not known"
                             : "an API key is required; send it as Authorization: Bearer KEY");
    return false;
}
