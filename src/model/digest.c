/* The threads hash pieces of the tensor, and the digest is the hash of their hashes. */
#include "model/digest.h"

#include <math.h>
#include <stdatomic.h>
#include <string.h>

#include "base/alloc.h"
#include "base/file.h"

/* In elements. Each is a multiple of the length of every type's blocks. */
enum { PIECE_LENGTH = 1 << 22, CHECKED_LENGTH = 1 << 10 };

typedef struct {
    const rp_tensor *tensor;
    size_t length;
    rp_digest *pieces;
    atomic_bool has_failed, is_finite;
} hashing;

static bool are_finite(const rp_tensor *tensor, size_t begin, size_t end) {
    int32_t n_bad = 0;
    for (size_t at = begin; at < end; at += CHECKED_LENGTH) {
        float values[CHECKED_LENGTH];
        const size_t n = end - at < CHECKED_LENGTH ? end - at : CHECKED_LENGTH;
        rp_tensor_read(tensor, at, n, values);
        for (size_t i = 0; i < n; i++) n_bad += !isfinite(values[i]);
    }
    return n_bad == 0;
}

static void hash_piece(void *context, int piece, int thread) {
    hashing *h = context;
    const rp_dtype_info *type = &rp_dtypes[h->tensor->dtype];
    const size_t begin = (size_t)piece * PIECE_LENGTH;
    const size_t length = h->length - begin < PIECE_LENGTH ? h->length - begin : PIECE_LENGTH;
    const char *bytes = (const char *)h->tensor->data + begin / type->length * type->size;
    const size_t size = length / type->length * type->size;
    (void)thread;
    rp_hash hash;
    rp_hash_begin(&hash);
    rp_hash_bytes(&hash, bytes, size);
    if (rp_hash_end(&hash, &h->pieces[piece], NULL) != RP_OK) atomic_store(&h->has_failed, true);
    if (!are_finite(h->tensor, begin, begin + length)) atomic_store(&h->is_finite, false);
    rp_map_drop(bytes, size);
}

rp_status rp_digest_tensor(const rp_workers *workers, const rp_tensor *tensor, rp_digest *out,
                           bool *is_finite, rp_error *err) {
    const size_t length =
        tensor->size / rp_dtypes[tensor->dtype].size * rp_dtypes[tensor->dtype].length;
    const size_t n_pieces = (length + PIECE_LENGTH - 1) / PIECE_LENGTH;
    hashing h = {tensor, length, rp_alloc(n_pieces + 1, sizeof *h.pieces), false, true};
    if (!h.pieces) return rp_no_memory(err);
    rp_pool_run(workers->pool, hash_piece, &h, (int)n_pieces);
    *is_finite = atomic_load(&h.is_finite);

    const char *type = rp_dtypes[tensor->dtype].name;
    rp_hash hash;
    rp_hash_begin(&hash);
    rp_hash_field(&hash, type, strlen(type));
    rp_hash_bytes(&hash, h.pieces, n_pieces * sizeof *h.pieces);
    rp_free(h.pieces);
    RP_TRY(rp_hash_end(&hash, out, err));
    return atomic_load(&h.has_failed) ? rp_no_memory(err) : RP_OK;
}
