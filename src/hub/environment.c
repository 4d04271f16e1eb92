#include "hub/environment.h"

#include <ctype.h>
#include <pwd.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "base/encoding.h"

/* A mirror may fetch a whole file before it sends the first byte. */
enum { DEFAULT_PATIENCE = 600 };

static const char *variable(const char *name) {
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

static const char *either(const char *first, const char *second) {
    return variable(first) ? variable(first) : variable(second);
}

rp_status rp_hub_expand_path(const char *path, rp_path *out, rp_error *err) {
    const bool at_home = path[0] == '~' && (path[1] == '/' || path[1] == '\0');
    if (at_home) {
        const char *home = variable("HOME");
        const struct passwd *user = home ? NULL : getpwuid(getuid());
        if (user) home = user->pw_dir;
        if (!home) return rp_fail(err, RP_INVALID, "cannot expand ~ in %s; set HOME", path);
        RP_TRY(rp_path_join(out, home, path + 1 + strspn(path + 1, "/"), err));
    } else {
        RP_TRY(rp_path_join(out, path, "", err));
    }
    size_t size = strlen(out->text);
    while (size > 1 && out->text[size - 1] == '/') out->text[--size] = '\0';
    return RP_OK;
}

/* `chosen` if it is set, else `name` in Hugging Face's home. */
static rp_status locate(const char *chosen, const char *name, rp_path *out, rp_error *err) {
    if (chosen) return rp_hub_expand_path(chosen, out, err);
    const char *home = variable("HF_HOME"), *caches = variable("XDG_CACHE_HOME");
    RP_TRY(rp_hub_expand_path(home ? home : caches ? caches : "~/.cache", out, err));
    if (!home) RP_TRY(rp_path_join(out, out->text, "huggingface", err));
    return rp_path_join(out, out->text, name, err);
}

rp_status rp_hub_cache_folder(rp_path *out, rp_error *err) {
    return locate(either("HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"), "hub", out, err);
}

bool rp_hub_is_offline(void) {
    static const char *const truths[] = {"1", "on", "yes", "true"};
    const char *value = variable("HF_HUB_OFFLINE");
    for (size_t i = 0; value && i < RP_COUNT(truths); i++) {
        if (strcasecmp(value, truths[i]) == 0) return true;
    }
    return false;
}

const char *rp_hub_endpoint(void) {
    const char *endpoint = variable("HF_ENDPOINT");
    return endpoint ? endpoint : "https://huggingface.co";
}

/* libcurl on its own would ignore HTTP_PROXY in capitals. */
const char *rp_hub_proxy(bool https) {
    const char *proxy =
        https ? either("https_proxy", "HTTPS_PROXY") : either("http_proxy", "HTTP_PROXY");
    return proxy ? proxy : either("all_proxy", "ALL_PROXY");
}

double rp_hub_patience(bool download) {
    const char *value = variable(download ? "HF_HUB_DOWNLOAD_TIMEOUT" : "HF_HUB_ETAG_TIMEOUT");
    const double seconds = value ? strtod(value, NULL) : 0;
    return seconds > 0 ? seconds : DEFAULT_PATIENCE;
}

static rp_status append_token(const char *text, size_t size, const char *source, rp_buffer *out,
                              rp_error *err) {
    while (size > 0 && isspace((unsigned char)text[size - 1])) size--;
    while (size > 0 && isspace((unsigned char)text[0])) text++, size--;
    for (size_t i = 0; i < size; i++) {
        if (text[i] > ' ' && text[i] <= '~') continue;
        return rp_fail(err, RP_INVALID,
                       "the token in %s holds a character that no token has; copy it again",
                       source);
    }
    rp_buffer_append(out, text, size);
    return out->failed ? rp_no_memory(err) : RP_OK;
}

rp_status rp_hub_token(rp_buffer *out, rp_path *source, rp_error *err) {
    static const char *const names[] = {"HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"};
    for (size_t i = 0; i < RP_COUNT(names); i++) {
        const char *token = variable(names[i]);
        if (!token) continue;
        snprintf(source->text, sizeof source->text, "%s", names[i]);
        return append_token(token, strlen(token), names[i], out, err);
    }
    /* Most models need no token, so a file that cannot be opened is no reason to stop. */
    if (locate(variable("HF_TOKEN_PATH"), "token", source, NULL) != RP_OK ||
        !rp_is_file(source->text) || access(source->text, R_OK) != 0) {
        return RP_OK;
    }
    rp_buffer text = {0};
    rp_status status = rp_text_load(source->text, &text, err);
    if (status == RP_OK) {
        status = append_token(rp_buffer_string(&text), text.size, source->text, out, err);
    }
    rp_buffer_free(&text);
    return status;
}

/* Tools disagree on which of these wins, and a system often sets some while its user sets
 * another, so all of them count. */
rp_status rp_hub_certificates(rp_buffer *bundles, const char **folder, rp_error *err) {
    static const char *const names[] = {"SSL_CERT_FILE", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE"};
    *folder = variable("SSL_CERT_DIR");
    for (size_t i = 0; i < RP_COUNT(names); i++) {
        const char *path = variable(names[i]);
        if (!path) continue;
        if (rp_is_folder(path)) {
            *folder = path;
            continue;
        }
        rp_map file;
        const rp_status status = rp_map_open(path, &file, err);
        if (status != RP_OK) return rp_error_context(err, status, "%s", names[i]);
        if (!memmem(rp_buffer_string(bundles), bundles->size, file.data, file.size)) {
            rp_buffer_append(bundles, file.data, file.size);
            rp_buffer_byte(bundles, '\n');
        }
        rp_map_close(&file);
    }
    return bundles->failed ? rp_no_memory(err) : RP_OK;
}
