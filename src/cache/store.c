#include "cache/store.h"

#include <stddef.h>
#include <string.h>

#include "base/alloc.h"

enum { LEAST_BUCKETS = 16 };

typedef struct entry {
    struct entry *next; /* in its bucket */
    struct entry *newer, *older;
    rp_tenant tenant;
    rp_digest name;
    size_t size;
} entry;

_Static_assert(sizeof(entry) % _Alignof(max_align_t) == 0, "an entry's bytes follow it");
_Static_assert(sizeof(entry) + 4 * sizeof(void *) <= RP_STORE_OVERHEAD, "buckets count too");

struct rp_store {
    uint64_t limit, used;
    entry ring; /* ring.older is the newest entry, and ring.newer the oldest */
    entry **buckets;
    size_t n_buckets, count;
};

rp_status rp_store_create(uint64_t limit, rp_store **out, rp_error *err) {
    rp_store *store = *out = rp_alloc(1, sizeof *store);
    if (!store) return rp_no_memory(err);
    *store = (rp_store){.limit = limit,
                        .ring = {.newer = &store->ring, .older = &store->ring},
                        .buckets = rp_alloc(LEAST_BUCKETS, sizeof(entry *)),
                        .n_buckets = LEAST_BUCKETS};
    if (store->buckets) return RP_OK;
    rp_store_free(out);
    return rp_no_memory(err);
}

/* All three are hashes already. */
static entry **bucket_of(const rp_store *store, const rp_tenant *tenant, const rp_digest *name) {
    size_t words[3];
    memcpy(&words[0], name, sizeof *words);
    memcpy(&words[1], &tenant->key, sizeof *words);
    memcpy(&words[2], &tenant->salt, sizeof *words);
    return &store->buckets[(words[0] ^ words[1] ^ words[2]) % store->n_buckets];
}

/* The link that points to the entry, or else to NULL. */
static entry **find(const rp_store *store, const rp_tenant *tenant, const rp_digest *name) {
    entry **link = bucket_of(store, tenant, name);
    while (*link &&
           !(rp_digest_equal(&(*link)->name, name) && rp_tenant_equal(&(*link)->tenant, tenant))) {
        link = &(*link)->next;
    }
    return link;
}

static void leave_ring(entry *e) {
    e->newer->older = e->older;
    e->older->newer = e->newer;
}

static void join_ring(rp_store *store, entry *e) {
    e->newer = &store->ring;
    e->older = store->ring.older;
    e->older->newer = store->ring.older = e;
}

static void join_bucket(rp_store *store, entry *e) {
    entry **bucket = bucket_of(store, &e->tenant, &e->name);
    e->next = *bucket;
    *bucket = e;
}

static void remove_entry(rp_store *store, entry *e) {
    *find(store, &e->tenant, &e->name) = e->next;
    leave_ring(e);
    store->used -= e->size + RP_STORE_OVERHEAD;
    store->count--;
    rp_free(e);
}

/* If memory runs out, the chains grow longer instead. */
static void grow(rp_store *store) {
    entry **buckets = rp_alloc(2 * store->n_buckets, sizeof(entry *));
    if (!buckets) return;
    rp_free(store->buckets);
    store->buckets = buckets;
    store->n_buckets *= 2;
    for (entry *e = store->ring.newer; e != &store->ring; e = e->newer) join_bucket(store, e);
}

void rp_store_free(rp_store **store) {
    rp_store *s = *store;
    if (!s) return;
    for (entry *e = s->ring.newer, *next; e != &s->ring; e = next) {
        next = e->newer;
        rp_free(e);
    }
    rp_free(s->buckets);
    rp_free(s);
    *store = NULL;
}

uint64_t rp_store_used(const rp_store *store) {
    return store ? store->used : 0;
}

const void *rp_store_get(rp_store *store, const rp_tenant *tenant, const rp_digest *name,
                         size_t *size) {
    entry *e = store ? *find(store, tenant, name) : NULL;
    if (!e) return NULL;
    leave_ring(e);
    join_ring(store, e);
    if (size) *size = e->size;
    return e + 1;
}

void *rp_store_put(rp_store *store, const rp_tenant *tenant, const rp_digest *name, size_t size) {
    const uint64_t cost = (uint64_t)size + RP_STORE_OVERHEAD;
    if (!store || cost > store->limit) return NULL;
    entry *e = *find(store, tenant, name);
    if (e) remove_entry(store, e);
    for (entry *oldest = store->ring.newer; store->used + cost > store->limit; oldest = e) {
        e = oldest->newer;
        remove_entry(store, oldest);
    }
    e = rp_realloc(NULL, 1, sizeof *e + size);
    if (!e) return NULL;
    *e = (entry){.tenant = *tenant, .name = *name, .size = size};
    if (++store->count > store->n_buckets) grow(store);
    join_bucket(store, e);
    join_ring(store, e);
    store->used += cost;
    return e + 1;
}

void rp_store_drop(rp_store *store, const rp_digest *key, const rp_digest *salt) {
    if (!store) return;
    for (entry *e = store->ring.newer, *next; e != &store->ring; e = next) {
        next = e->newer;
        if (!rp_digest_equal(&e->tenant.key, key)) continue;
        if (!salt || rp_digest_equal(&e->tenant.salt, salt)) remove_entry(store, e);
    }
}
