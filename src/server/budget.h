/* server/budget.h: the one budget for all the memory that requests hold outside the KV cache.
 *
 * Each request has a charge, whose meter (base/alloc.h) counts what its thread allocates: the body,
 * the parse tree, the rendered prompt, tokens, media, grammars and the reply. So nothing is left
 * out when a stage is added. A request passes through two phases:
 *
 *   arriving   It is received and parsed. An allocation that does not fit fails, and the request
 *              is refused. Large ones take turns at being parsed, so that a burst of them
 *              needs the memory of a few.
 *   admitted   It waits, runs or is being sent, and is never refused. An allocation that does not
 *              fit waits for room, and meanwhile the engine pauses the reply.
 *
 * Admitted requests cannot all wait for each other: one of them at a time may go beyond the shares,
 * into room that the others can never take. budget.c has the shares.
 *
 * Any thread may use a budget. A charge belongs to its connection's thread. */
#ifndef RP_SERVER_BUDGET_H
#define RP_SERVER_BUDGET_H

#include <pthread.h>

#include "base/alloc.h"
#include "base/hash.h"
#include "server/fault.h"

typedef struct rp_charge rp_charge;

enum { RP_MAX_PARSING = 8 };

/* What the requests with one API key hold, in bytes. */
typedef struct {
    rp_digest key;
    uint64_t all, admitted, small;
    uint64_t lasting; /* all, less what parsing and decoding take for a moment */
} rp_key_holdings;

typedef struct {
    uint64_t limit;
    pthread_mutex_t lock; /* over all that follows */
    pthread_cond_t changed;
    uint64_t all, admitted; /* bytes; the favoured request does not count as admitted */
    rp_key_holdings *keys;  /* those that have sent a request */
    size_t n_keys;
    rp_charge *favoured; /* the admitted request that may go beyond the shares, or NULL */
    rp_charge *parsing[RP_MAX_PARSING]; /* those that have a turn */
    int n_parsing;
    uint64_t peak, n_refused, n_paused;
} rp_budget;

/* Starts as {0}, in which state only rp_charge_open and rp_charge_close may be called. */
struct rp_charge {
    rp_meter meter; /* the thread uses this while it works for the request */
    rp_budget *budget;
    rp_fault refusal;          /* why an allocation was refused, if one was */
    bool (*is_wanted)(void *); /* asked while it waits for room; false ends the wait */
    void *context;
    size_t reserved;      /* `bytes` never falls below this */
    size_t peak;          /* since memory was last given back to the system */
    bool must_stay_small; /* it is being parsed without a turn */
    bool needs_turn;      /* and an allocation was refused for that reason */

    /* Changed only under the budget's lock. */
    rp_key_holdings *key;
    size_t bytes;     /* a little more than the meter shows */
    size_t body_size; /* while it has a turn at being parsed */
    bool has_turn;
    size_t parsed_bytes; /* what it held when its parsing ended; 0 until then */
    bool is_admitted;
};

/* Charges may have up to `max_keys` different keys. The caller destroys it, on failure too. */
rp_status rp_budget_init(rp_budget *budget, uint64_t limit, size_t max_keys, rp_error *err);
void rp_budget_destroy(rp_budget *budget);

typedef struct {
    uint64_t used, peak, limit; /* bytes */
    uint64_t refused, paused;   /* requests: since the start, and now */
} rp_budget_stats;

rp_budget_stats rp_budget_read_stats(rp_budget *budget);

void rp_charge_open(rp_charge *charge, rp_budget *budget, const rp_digest *key,
                    bool (*is_wanted)(void *context), void *context);

/* Once the request's memory has been freed. Leaves the charge as {0}. */
void rp_charge_close(rp_charge *charge);

/* Around the parsing of a body of this size. The first may wait, and the second may be repeated.
 *
 * A small body needs no turn, but it may yet ask for much, such as a large grammar. Then an
 * allocation fails and `needs_turn` is set. The caller frees what it has made and begins again, and
 * this time the request waits for a turn. */
void rp_charge_begin_parsing(rp_charge *charge, size_t body_size);
void rp_charge_end_parsing(rp_charge *charge);

/* The most that the request could still add to what it holds, once it is admitted. */
size_t rp_charge_room(const rp_charge *charge);

/* Admits the request, with `more` bytes set aside beyond what it holds. False if it is refused. */
bool rp_charge_admit(rp_charge *charge, size_t more);

/* Declares that an admitted request now holds only this much, and will need no more. */
void rp_charge_settle(rp_charge *charge, size_t bytes);

#endif
