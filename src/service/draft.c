#include "service/draft.h"

#include <string.h>

#include "base/bounds.h"

enum { CACHE_SHARE = 8, OTHER_TOKENS_SHARE = 20 };

static int32_t count_equal(const rp_tokenizer *a, const rp_tokenizer *b) {
    int32_t count = 0;
    for (int32_t id = 0; id < rp_smaller(rp_tokenizer_size(a), rp_tokenizer_size(b)); id++) {
        size_t a_size, b_size;
        const char *a_bytes = rp_tokenizer_bytes(a, id, &a_size);
        const char *b_bytes = rp_tokenizer_bytes(b, id, &b_size);
        count += a_size == b_size && memcmp(a_bytes, b_bytes, a_size) == 0;
    }
    return count;
}

rp_status rp_draft_check_vocabulary(const rp_tokenizer *target, const char *path, rp_error *err) {
    rp_tokenizer *own;
    RP_TRY(rp_tokenizer_open(path, &own, err));
    const int32_t size = rp_tokenizer_size(target), n_equal = count_equal(target, own);
    rp_tokenizer_free(&own);
    if (size - n_equal <= size / OTHER_TOKENS_SHARE) return RP_OK;
    return rp_fail(err, RP_INVALID,
                   "%.300s has another vocabulary: only %d of the model's %d tokens have the same "
                   "id in it; use a smaller model of the same family",
                   path, n_equal, size);
}

rp_status rp_draft_take_seats(rp_draft_model **draft, bool is_asked_for, uint64_t least_left,
                              uint64_t *cache_bytes, rp_error *err) {
    const uint64_t size = rp_draft_model_seat_bytes(*draft);
    const uint64_t spare = *cache_bytes > least_left ? *cache_bytes - least_left : 0;
    const uint64_t share = *cache_bytes / CACHE_SHARE;
    const uint64_t fitting = (share < spare ? share : spare) / size;
    if (fitting == 0 && !is_asked_for) {
        rp_draft_model_free(draft);
        return RP_OK;
    }
    if (spare < size) {
        return rp_fail(
            err, RP_INVALID,
            "the cache size is too small: with this draft model it must be %lluK or more",
            (unsigned long long)(least_left + size + 1023) / 1024);
    }
    const int32_t count =
        fitting < RP_DRAFT_SEATS ? rp_larger((int32_t)fitting, 1) : RP_DRAFT_SEATS;
    *cache_bytes -= (uint64_t)count * size;
    return rp_draft_model_add_seats(*draft, count, err);
}
