/* base/hash.h: SHA-256, for keys, fingerprints and downloads. */
#ifndef RP_BASE_HASH_H
#define RP_BASE_HASH_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/error.h"

typedef struct {
    uint8_t bytes[32];
} rp_digest;

enum { RP_DIGEST_HEX_SIZE = 65 };

/* A failure is remembered and reported by rp_hash_end, which must always be called. */
typedef struct {
    struct evp_md_ctx_st *context;
    bool failed;
} rp_hash;

void rp_hash_begin(rp_hash *hash);
void rp_hash_bytes(rp_hash *hash, const void *bytes, size_t size);
void rp_hash_number(rp_hash *hash, uint64_t number);

/* The size and then the bytes, so that neighbouring fields cannot run together. */
void rp_hash_field(rp_hash *hash, const void *bytes, size_t size);

rp_status rp_hash_end(rp_hash *hash, rp_digest *out, rp_error *err);

/* PBKDF2 over a secret, so that each guess at it costs `rounds` hashes. */
rp_status rp_digest_stretch(const rp_digest *secret, const char *salt, int rounds, rp_digest *out,
                            rp_error *err);

/* In constant time. */
bool rp_digest_equal(const rp_digest *a, const rp_digest *b);

void rp_digest_hex(const rp_digest *digest, char out[RP_DIGEST_HEX_SIZE]);

/* A number from the system's entropy, for seeds and ids. */
uint64_t rp_random(void);

#endif
