/* tier/storage.h: a place outside the process that keeps bytes under a name, for as long as it
 * likes.
 *
 * A store is one thread's way to that place; another thread takes a clone. Any call may block.
 * RP_BUSY means that the place is there but refuses, as when it is full. After any other failure it
 * is taken to be out of reach. */
#ifndef RP_TIER_STORAGE_H
#define RP_TIER_STORAGE_H

#include "base/hash.h"

typedef struct {
    rp_digest name;
    bool is_mark;    /* a tenant's mark (tier/names.h), not a page */
    int64_t used_at; /* in microseconds since 1970; of two items, the earlier should go first */
} rp_stored;

/* Such as "3f...9a.page" or "3f...9a.mark". */
typedef struct {
    char text[RP_DIGEST_HEX_SIZE + 5];
} rp_stored_text;

rp_stored_text rp_stored_spell(const rp_stored *item);

/* False if the text spells no item. Leaves `used_at` alone. */
bool rp_stored_parse(const char *text, rp_stored *out);

/* The time now, as for `used_at`. */
int64_t rp_stored_clock(void);

/* `bytes` is NULL for an item that is not there, and lasts for the call. False: no more, please. */
typedef bool rp_stored_sink(void *context, size_t index, const void *bytes, size_t size);

/* True: remove the item. A NULL item only says that the store is still searching. */
typedef bool rp_stored_filter(void *context, const rp_stored *item);

typedef struct {
    uint64_t n_pages, bytes;
} rp_holdings;

typedef struct rp_storage rp_storage;

typedef struct {
    const char *name;
    rp_status (*clone)(const rp_storage *store, rp_storage **out, rp_error *err);
    void (*destroy)(rp_storage *store);

    /* Whether it can be reached. */
    rp_status (*probe)(rp_storage *store, rp_error *err);

    /* May be NULL. Clears up after processes that died, and restores the bound. */
    rp_status (*tidy)(rp_storage *store, rp_error *err);

    /* Tells which are there, and counts those as used, unless the place is read-only. */
    rp_status (*touch)(rp_storage *store, const rp_stored *items, size_t count, bool *present,
                       rp_error *err);

    /* Hands them over in order. One that is larger than `size` may be cut, to more than that. */
    rp_status (*get)(rp_storage *store, const rp_stored *items, size_t count, size_t size,
                     rp_stored_sink *sink, void *context, rp_error *err);

    /* An item that is there already stays as it is. No reader ever sees half of one. */
    rp_status (*add)(rp_storage *store, const rp_stored *item, const void *bytes, size_t size,
                     rp_error *err);

    /* It need not be there. A mark's removal outlasts a crash. */
    rp_status (*remove)(rp_storage *store, const rp_stored *item, rp_error *err);

    /* Adds up all items, and with `clear` removes them. */
    rp_status (*survey)(rp_storage *store, bool clear, rp_holdings *out, rp_error *err);

    /* Shows the filter every item that is there throughout the call, perhaps more than once. */
    rp_status (*sweep)(rp_storage *store, rp_stored_filter *filter, void *context, rp_error *err);
} rp_storage_kind;

struct rp_storage {
    const rp_storage_kind *kind;
    char place[288];                  /* for messages; it holds no secret */
    uint64_t limit_bytes, used_bytes; /* as of its last `add` or `tidy`; 0 if it cannot tell */
};

/* Clears *store, which may be NULL. */
void rp_storage_free(rp_storage **store);

#endif
