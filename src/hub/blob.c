#include "hub/blob.h"

#include <inttypes.h>
#include <openssl/evp.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/hash.h"
#include "hub/store.h"
#include "terminal/progress.h"

rp_status rp_blob_describe(const char *commit, const char *file, const rp_hub_reply *reply,
                           rp_blob *out, rp_error *err) {
    *out = (rp_blob){.file = file, .size = reply->size};
    out->kind = rp_is_hex(reply->etag, 64)   ? RP_BLOB_SHA256
                : rp_is_hex(reply->etag, 40) ? RP_BLOB_GIT_SHA1
                                             : RP_BLOB_UNHASHED;
    if (out->kind != RP_BLOB_UNHASHED) {
        snprintf(out->name, sizeof out->name, "%.64s", reply->etag);
        return RP_OK;
    }
    /* Such an ETag cannot be the name: two files may share it, and it may hold a slash. */
    rp_hash hash;
    rp_digest digest;
    char hex[RP_DIGEST_HEX_SIZE];
    rp_hash_begin(&hash);
    rp_hash_field(&hash, commit, strlen(commit));
    rp_hash_field(&hash, file, strlen(file));
    RP_TRY(rp_hash_end(&hash, &digest, err));
    rp_digest_hex(&digest, hex);
    snprintf(out->name, sizeof out->name, "unhashed-%s", hex);
    return RP_OK;
}

static bool hash_file(const rp_blob *blob, FILE *file, int64_t size, EVP_MD_CTX *context,
                      rp_digest *out) {
    const bool is_git = blob->kind == RP_BLOB_GIT_SHA1;
    char bytes[1 << 16];
    bool good = EVP_DigestInit_ex(context, is_git ? EVP_sha1() : EVP_sha256(), NULL);
    if (good && is_git) {
        const int length = snprintf(bytes, sizeof bytes, "blob %" PRId64, size);
        good = EVP_DigestUpdate(context, bytes, (size_t)length + 1);
    }
    rp_bar bar;
    rp_bar_begin(&bar, "verifying", RP_BAR_BYTES, 0);
    for (uint64_t done = 0; good && !feof(file) && !ferror(file);) {
        const size_t count = fread(bytes, 1, sizeof bytes, file);
        good = EVP_DigestUpdate(context, bytes, count);
        done += count;
        rp_bar_update(&bar, done, (uint64_t)size);
    }
    rp_bar_end(&bar);
    return good && EVP_DigestFinal_ex(context, out->bytes, NULL);
}

static rp_status check_hash(const rp_blob *blob, const char *path, int64_t size, rp_error *err) {
    FILE *file = fopen(path, "rbe");
    if (!file) return rp_fail_errno(err, "cannot open", path);
    EVP_MD_CTX *context = EVP_MD_CTX_new();
    rp_digest digest = {{0}};
    rp_status status = RP_OK;
    if (!context || !hash_file(blob, file, size, context, &digest)) {
        status = rp_fail(err, RP_NO_MEMORY, "OpenSSL could not hash %s", blob->file);
    } else if (ferror(file)) {
        status = rp_fail_errno(err, "cannot read", path);
    }
    EVP_MD_CTX_free(context);
    fclose(file);
    if (status != RP_OK) return status;

    char hex[RP_DIGEST_HEX_SIZE];
    rp_digest_hex(&digest, hex);
    if (strncmp(hex, blob->name, strlen(blob->name)) == 0) return RP_OK;
    return rp_fail(err, RP_INVALID, "its %s is not the one that the hub announced",
                   blob->kind == RP_BLOB_SHA256 ? "SHA-256" : "SHA-1");
}

rp_status rp_blob_check(const rp_blob *blob, const char *path, bool thorough, rp_error *err) {
    struct stat info;
    if (stat(path, &info) != 0 || !S_ISREG(info.st_mode)) {
        return rp_fail(err, RP_NOT_FOUND, "%s is missing", path);
    }
    if (blob->size >= 0 && info.st_size != blob->size) {
        return rp_fail(err, RP_INVALID,
                       "it has %" PRId64 " bytes, not the %" PRId64 " that the hub announced",
                       (int64_t)info.st_size, blob->size);
    }
    if (!thorough || blob->kind == RP_BLOB_UNHASHED) return RP_OK;
    return check_hash(blob, path, info.st_size, err);
}
