#include "server/budget.h"

#include <inttypes.h>
#include <stdlib.h>
#ifdef __GLIBC__
#include <malloc.h>
#endif

#include "base/clock.h"
#include "base/wait.h"

/* The shares, in sixteenths of the budget. Each lies below the next wider one, so that one key
 * always leaves room for another, and large requests for small ones. */
enum {
    WHOLE = 16,
    ALL_KEYS = 14,
    ONE_KEY = 13, /* and so the most for one request */
    /* A key's requests are refused once its others hold this much. The rest of ONE_KEY is for
     * parsing large bodies and decoding media, which take much, but not for long. */
    KEY_IS_CROWDED = 4,
    /* Admitted requests may stay for long, so they get less. */
    ALL_ADMITTED = 8,
    ONE_KEY_ADMITTED = 6, /* and so the most for one reply */
    /* Small requests may go beyond all those shares, up to these. What is left of the whole is
     * just enough for the largest reply. */
    ONE_KEY_SMALL = 1,
    ALL_ADMITTED_WITH_SMALL = WHOLE - ONE_KEY_ADMITTED,
};

enum {
    SMALL_REQUEST_BYTES = 2 << 20,
    STEP_BYTES = 32 << 10,       /* a charge moves in steps, so most allocations take no lock */
    SMALL_BODY_BYTES = 64 << 10, /* up to here, a body needs no turn */
    COMMON_TURNS = RP_MAX_PARSING / 2, /* the other turns are for keys that have none */
    GIVE_BACK_BYTES = 8 << 20,
};

static const double ASKING_SECONDS = 0.05; /* how often a request that waits checks on its client */

rp_status rp_budget_init(rp_budget *budget, uint64_t limit, size_t max_keys, rp_error *err) {
    *budget = (rp_budget){.limit = limit, .keys = rp_alloc(max_keys, sizeof *budget->keys)};
    pthread_mutex_init(&budget->lock, NULL);
    rp_cond_init_timed(&budget->changed);
    return budget->keys ? RP_OK : rp_no_memory(err);
}

void rp_budget_destroy(rp_budget *budget) {
    pthread_cond_destroy(&budget->changed);
    pthread_mutex_destroy(&budget->lock);
    rp_free(budget->keys);
}

static uint64_t share(const rp_budget *budget, int sixteenths) {
    return budget->limit / WHOLE * (uint64_t)sixteenths;
}

static bool is_small(const rp_budget *budget, size_t bytes) {
    return bytes <= SMALL_REQUEST_BYTES && bytes <= budget->limit / 64;
}

static size_t lasting_bytes(const rp_charge *charge) {
    if (charge->has_turn) return 0;
    const bool is_decoding = !charge->is_admitted && charge->parsed_bytes > 0;
    return is_decoding && charge->parsed_bytes < charge->bytes ? charge->parsed_bytes
                                                               : charge->bytes;
}

/* Adds the charge to the totals, or with a `sign` of -1 takes it out. Needs the lock. */
static void count(const rp_charge *charge, int sign) {
    rp_budget *budget = charge->budget;
    const uint64_t bytes = (uint64_t)sign * charge->bytes;
    const uint64_t admitted = charge->is_admitted && charge != budget->favoured ? bytes : 0;
    budget->all += bytes;
    budget->admitted += admitted;
    charge->key->all += bytes;
    charge->key->admitted += admitted;
    charge->key->small += is_small(budget, charge->bytes) ? bytes : 0;
    charge->key->lasting += (uint64_t)sign * lasting_bytes(charge);
}

/* Between these two a charge may change, and the totals are those of all other requests. */
static void lock_for(const rp_charge *charge) {
    pthread_mutex_lock(&charge->budget->lock);
    count(charge, -1);
}

static void unlock_for(const rp_charge *charge) {
    count(charge, 1);
    pthread_mutex_unlock(&charge->budget->lock);
}

/* The functions down to raise_admitted need lock_for. */

/* Whether the request may hold `bytes`, as an admitted one or not. */
static bool fits(const rp_charge *charge, size_t bytes, bool as_admitted) {
    const rp_budget *budget = charge->budget;
    const uint64_t all = budget->all + bytes;
    const uint64_t admitted = as_admitted ? budget->admitted + bytes : 0;
    const uint64_t key_admitted = as_admitted ? charge->key->admitted + bytes : 0;
    if (is_small(budget, bytes) && all <= budget->limit &&
        charge->key->small + bytes <= share(budget, ONE_KEY_SMALL) &&
        admitted <= share(budget, ALL_ADMITTED_WITH_SMALL)) {
        return true;
    }
    /* A crowd turns a request away until it has been parsed, and once more at its admission. */
    const bool minds_crowd = !charge->is_admitted && (as_admitted || charge->parsed_bytes == 0);
    return all <= share(budget, ALL_KEYS) && charge->key->all + bytes <= share(budget, ONE_KEY) &&
           (!minds_crowd || charge->key->lasting <= share(budget, KEY_IS_CROWDED)) &&
           admitted <= share(budget, ALL_ADMITTED) &&
           key_admitted <= share(budget, ONE_KEY_ADMITTED);
}

static void raise_to(rp_charge *charge, size_t bytes) {
    rp_budget *budget = charge->budget;
    charge->bytes = bytes;
    if (bytes > charge->peak) charge->peak = bytes;
    if (budget->all + bytes > budget->peak) budget->peak = budget->all + bytes;
}

static bool is_within_most(rp_charge *charge, size_t bytes, bool as_admitted) {
    const rp_budget *budget = charge->budget;
    const uint64_t most = share(budget, as_admitted ? ONE_KEY_ADMITTED : ONE_KEY);
    if (bytes <= most) return true;
    rp_fault_set(&charge->refusal, RP_FAULT_INVALID,
                 "the request needs more than the %" PRIu64 " MiB of memory that one may take %s; "
                 "split it, or start the server with a --request-memory above %" PRIu64 "M",
                 most >> 20, as_admitted ? "for its prompts and replies" : "while it is parsed",
                 budget->limit >> 20);
    return false;
}

static bool raise_arriving(rp_charge *charge, size_t bytes, bool as_admitted) {
    rp_budget *budget = charge->budget;
    const bool was_refused = charge->refusal.kind != RP_FAULT_NONE;
    if (is_within_most(charge, bytes, as_admitted)) {
        if (fits(charge, bytes, as_admitted)) {
            raise_to(charge, bytes);
            return true;
        }
        rp_fault_set(&charge->refusal, RP_FAULT_OVERLOADED,
                     "other requests leave this one no room in the %" PRIu64 " MiB of memory that "
                     "they share (--request-memory); try again shortly",
                     budget->limit >> 20);
    }
    budget->n_refused += !was_refused;
    return false;
}

/* Makes the request the favoured one if it has to be and can be. */
static bool try_to_grow(rp_charge *charge, size_t bytes) {
    rp_budget *budget = charge->budget;
    if (fits(charge, bytes, true)) {
        if (budget->favoured == charge) budget->favoured = NULL;
    } else {
        if (!budget->favoured) budget->favoured = charge;
        if (budget->favoured != charge || budget->all + bytes > budget->limit) return false;
    }
    raise_to(charge, bytes);
    return true;
}

static bool raise_admitted(rp_charge *charge, size_t bytes) {
    rp_budget *budget = charge->budget;
    if (!is_within_most(charge, bytes, true)) return false;
    bool is_wanted = true;
    budget->n_paused++;
    while (is_wanted && !try_to_grow(charge, bytes)) {
        count(charge, 1);
        rp_cond_wait_until(&budget->changed, &budget->lock, rp_now() + ASKING_SECONDS);
        pthread_mutex_unlock(&budget->lock);
        is_wanted = charge->is_wanted(charge->context);
        lock_for(charge);
    }
    budget->n_paused--;
    if (!is_wanted)
        rp_fault_set(&charge->refusal, RP_FAULT_STOPPING, "the server is shutting down");
    return is_wanted;
}

static size_t step_for(size_t used) {
    return STEP_BYTES + used / 64;
}

static void set_range(rp_charge *charge, size_t used) {
    const size_t step = step_for(used);
    charge->meter.high = charge->bytes;
    charge->meter.low = used > step && charge->bytes > charge->reserved ? used - step : 0;
}

/* The meter's callback. */
static bool follow_meter(rp_meter *meter, size_t new_used) {
    rp_charge *charge = (rp_charge *)meter;
    rp_budget *budget = charge->budget;
    size_t bytes = new_used > budget->limit ? new_used : new_used + step_for(new_used);
    if (charge->must_stay_small && new_used > meter->used && !is_small(budget, bytes)) {
        charge->needs_turn = true;
        return false;
    }
    if (bytes < charge->reserved) bytes = charge->reserved;
    bool is_granted = true;
    lock_for(charge);
    if (new_used > meter->used && bytes > charge->bytes) {
        is_granted = charge->is_admitted ? raise_admitted(charge, bytes)
                                         : raise_arriving(charge, bytes, false);
    } else if (bytes < charge->bytes) {
        charge->bytes = bytes;
    }
    unlock_for(charge);
    if (is_granted) set_range(charge, new_used);
    return is_granted;
}

/* glibc keeps small chunks that were freed in the arena of the thread that made them, where other
 * connections have no use for them. */
static void give_back_memory(rp_charge *charge, size_t still_held) {
    if (charge->peak < still_held + GIVE_BACK_BYTES) return;
    charge->peak = still_held;
#ifdef __GLIBC__
    malloc_trim(0);
#endif
}

rp_budget_stats rp_budget_read_stats(rp_budget *budget) {
    pthread_mutex_lock(&budget->lock);
    const rp_budget_stats stats = {budget->all, budget->peak, budget->limit, budget->n_refused,
                                   budget->n_paused};
    pthread_mutex_unlock(&budget->lock);
    return stats;
}

void rp_charge_open(rp_charge *charge, rp_budget *budget, const rp_digest *key,
                    bool (*is_wanted)(void *context), void *context) {
    pthread_mutex_lock(&budget->lock);
    size_t index = 0;
    while (index < budget->n_keys && !rp_digest_equal(&budget->keys[index].key, key)) index++;
    if (index == budget->n_keys) budget->keys[budget->n_keys++].key = *key;
    pthread_mutex_unlock(&budget->lock);
    *charge = (rp_charge){.meter.ask = follow_meter,
                          .budget = budget,
                          .is_wanted = is_wanted,
                          .context = context,
                          .key = &budget->keys[index]};
}

void rp_charge_close(rp_charge *charge) {
    rp_budget *budget = charge->budget;
    if (!budget) return;
    give_back_memory(charge, 0);
    lock_for(charge);
    if (budget->favoured == charge) budget->favoured = NULL;
    if (budget->n_paused > 0) pthread_cond_broadcast(&budget->changed);
    pthread_mutex_unlock(&budget->lock);
    *charge = (rp_charge){0};
}

/* Needs the lock. Parsing takes many times a body's size, so the largest bodies go one by one. */
static bool must_wait_for_turn(const rp_charge *charge, size_t body_size) {
    const rp_budget *budget = charge->budget;
    const uint64_t huge = budget->limit / 256, most_together = budget->limit / 32;
    uint64_t huge_bytes = 0;
    bool key_has_turn = false;
    for (int i = 0; i < budget->n_parsing; i++) {
        const rp_charge *other = budget->parsing[i];
        if (other->body_size > huge) huge_bytes += other->body_size;
        key_has_turn |= other->key == charge->key;
    }
    return budget->n_parsing >= (key_has_turn ? COMMON_TURNS : RP_MAX_PARSING) ||
           (body_size > huge && huge_bytes > 0 && huge_bytes + body_size > most_together);
}

void rp_charge_begin_parsing(rp_charge *charge, size_t body_size) {
    charge->must_stay_small = body_size <= SMALL_BODY_BYTES && !charge->needs_turn;
    charge->needs_turn = false;
    if (charge->must_stay_small) return;
    rp_budget *budget = charge->budget;
    pthread_mutex_lock(&budget->lock);
    while (must_wait_for_turn(charge, body_size))
        pthread_cond_wait(&budget->changed, &budget->lock);
    budget->parsing[budget->n_parsing++] = charge;
    charge->body_size = body_size;
    count(charge, -1);
    charge->has_turn = true;
    unlock_for(charge);
}

void rp_charge_end_parsing(rp_charge *charge) {
    rp_budget *budget = charge->budget;
    charge->must_stay_small = false;
    give_back_memory(charge, charge->bytes);
    lock_for(charge);
    charge->parsed_bytes = charge->bytes;
    if (charge->has_turn) {
        rp_charge **place = budget->parsing;
        while (*place != charge) place++;
        *place = budget->parsing[--budget->n_parsing];
        charge->has_turn = false;
        pthread_cond_broadcast(&budget->changed);
    }
    unlock_for(charge);
}

size_t rp_charge_room(const rp_charge *charge) {
    const size_t most = share(charge->budget, ONE_KEY_ADMITTED);
    const size_t taken = charge->meter.used + step_for(most);
    return most > taken ? most - taken : 0;
}

bool rp_charge_admit(rp_charge *charge, size_t more) {
    const size_t bytes = charge->meter.used + more;
    give_back_memory(charge, bytes);
    lock_for(charge);
    charge->is_admitted = raise_arriving(charge, bytes, true);
    unlock_for(charge);
    if (!charge->is_admitted) return false;
    charge->reserved = bytes;
    set_range(charge, charge->meter.used);
    return true;
}

void rp_charge_settle(rp_charge *charge, size_t bytes) {
    give_back_memory(charge, bytes);
    charge->reserved = 0;
    charge->meter.used = bytes;
    follow_meter(&charge->meter, bytes);
    lock_for(charge);
    /* If it is within the shares now, it need not keep another from being favoured. */
    if (charge->budget->favoured == charge) try_to_grow(charge, charge->bytes);
    unlock_for(charge);
}
