#include "base/hash.h"

#include <openssl/crypto.h>
#include <openssl/evp.h>
#include <string.h>
#include <sys/random.h>
#include <unistd.h>

#include "base/clock.h"

void rp_hash_begin(rp_hash *hash) {
    hash->context = EVP_MD_CTX_new();
    hash->failed = !hash->context || !EVP_DigestInit_ex(hash->context, EVP_sha256(), NULL);
}

void rp_hash_bytes(rp_hash *hash, const void *bytes, size_t size) {
    if (!hash->failed && size) hash->failed = !EVP_DigestUpdate(hash->context, bytes, size);
}

void rp_hash_number(rp_hash *hash, uint64_t number) {
    uint8_t bytes[8];
    for (int i = 0; i < 8; i++) bytes[i] = (uint8_t)(number >> 8 * i);
    rp_hash_bytes(hash, bytes, sizeof bytes);
}

void rp_hash_field(rp_hash *hash, const void *bytes, size_t size) {
    rp_hash_number(hash, size);
    rp_hash_bytes(hash, bytes, size);
}

rp_status rp_hash_end(rp_hash *hash, rp_digest *out, rp_error *err) {
    const bool done = !hash->failed && EVP_DigestFinal_ex(hash->context, out->bytes, NULL);
    EVP_MD_CTX_free(hash->context);
    hash->context = NULL;
    return done ? RP_OK : rp_fail(err, RP_NO_MEMORY, "OpenSSL could not compute a SHA-256");
}

rp_status rp_digest_stretch(const rp_digest *secret, const char *salt, int rounds, rp_digest *out,
                            rp_error *err) {
    const bool done = PKCS5_PBKDF2_HMAC((const char *)secret->bytes, sizeof secret->bytes,
                                        (const unsigned char *)salt, (int)strlen(salt), rounds,
                                        EVP_sha256(), sizeof out->bytes, out->bytes);
    return done ? RP_OK : rp_fail(err, RP_NO_MEMORY, "OpenSSL could not compute a PBKDF2");
}

bool rp_digest_equal(const rp_digest *a, const rp_digest *b) {
    return CRYPTO_memcmp(a->bytes, b->bytes, sizeof a->bytes) == 0;
}

void rp_digest_hex(const rp_digest *digest, char out[RP_DIGEST_HEX_SIZE]) {
    for (size_t i = 0; i < 2 * sizeof digest->bytes; i++) {
        out[i] = "0123456789abcdef"[digest->bytes[i / 2] >> (i % 2 ? 0 : 4) & 15];
    }
    out[RP_DIGEST_HEX_SIZE - 1] = '\0';
}

uint64_t rp_random(void) {
    uint64_t value;
    if (getentropy(&value, sizeof value) == 0) return value;
    return (uint64_t)(rp_now() * 1e9) * 0x9E3779B97F4A7C15U; /* no secret depends on it */
}
