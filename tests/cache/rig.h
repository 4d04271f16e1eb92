/* cache/rig.h: a cache over pretend KV. A slot holds a hash of its tenant and of all the tokens up
 * to its own, which is all that real KV depends on, so a wrong hit shows. */
#ifndef RP_TESTS_CACHE_RIG_H
#define RP_TESTS_CACHE_RIG_H

#include "cache/cache.h"
#include "support/check.h"

enum { MAX_LENGTH = 400 };

typedef struct {
    rp_pages pool;
    rp_cache *cache;
    uint64_t (*slots)[RP_PAGE_TOKENS];
} rig;

typedef struct {
    int tenant; /* tenants 0 and 1 share a key, and so do 2 and 3 */
    int32_t tokens[MAX_LENGTH];
    int32_t count;
    rp_seq seq;
} request;

void rig_open(rig *r, int32_t n_pages);
void rig_open_recurrent(rig *r, int32_t n_pages, int32_t state_pages);
void rig_open_windowed(rig *r, int32_t n_pages, rp_window_shape windows);
void rig_close(rig *r);

rp_tenant tenant_number(int number);
rp_prefix_match rig_match(const rig *r, const request *q);

/* Takes the longest hit, and returns its length. */
int32_t rig_start(rig *r, request *q);

/* Computes up to `length`, evicting as needed. False, with no change, if the pages cannot be had.
 */
bool rig_compute(rig *r, request *q, int32_t length);

void rig_insert(rig *r, request *q, int32_t length);
void rig_release(rig *r, request *q);

/* Start to finish, as the engine does it. Returns the hit's length. */
int32_t rig_run(rig *r, request *q);

/* Every slot of the sequence, and of its window pages, must hold what a cold run would put there.
 */
void rig_verify(const rig *r, const request *q);

#endif
