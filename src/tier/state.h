/* tier/state.h: what the files behind tiers.h share.
 *
 * Each store has a reader, which also looks pages up, and a writer. One lock guards all that is
 * below, but for a worker's own. Nobody holds it during I/O, or when calling the owner. */
#ifndef RP_TIER_STATE_H
#define RP_TIER_STATE_H

#include <pthread.h>
#include <stdatomic.h>

#include "tier/debts.h"
#include "tier/tiers.h"

enum { RP_BATCH_ITEMS = 256, RP_BATCH_BYTES = 8 << 20 };

/* An API key's standing in one store. Flushes are numbered from 1. */
typedef struct {
    uint64_t n_flushes; /* whose pages are hidden */
    uint64_t refused_attempt;
    /* What the mark held when the store first refused to remove it, for the latest flush. */
    bool has_refused_generation;
    rp_digest refused_generation;

    uint64_t n_purged;     /* flushes whose pages are deleted too */
    uint64_t failed_purge; /* the latest flush whose deletion has failed */
    rp_status purge_status;
    double purge_retry_at;

    uint64_t read_pages, written_pages;
} rp_standing;

/* An API key. They are few, so none is ever dropped. */
typedef struct rp_account {
    struct rp_account *next;
    bool has_key; /* false while only a debt from before the start tells of it */
    rp_digest key, secret, mark;
    uint64_t n_flushes;
    rp_standing in[RP_MAX_TIERS];
} rp_account;

/* A suspect page comes after a damaged one, and is written again. */
typedef enum { RP_ABSENT, RP_PRESENT, RP_SUSPECT } rp_presence;

typedef struct {
    rp_digest key;
    uint64_t source, target; /* loans */
    uint8_t presence[RP_MAX_TIERS];
    bool is_untagged[RP_MAX_TIERS]; /* it was found under its name without a tag (names.h) */
} rp_chain_link;

typedef enum { RP_LANE_ASKING, RP_LANE_OPEN, RP_LANE_SHUT } rp_lane_state;

/* A chain's dealings with one store. */
typedef struct {
    rp_lane_state state;
    bool has_generation, drops_writes;
    rp_digest generation;
    int32_t n_asked, n_handled; /* of the prompt's pages; of those offered */
    int32_t n_unprobed;         /* the first pages, after which a checkpoint is yet to be sought */
    int32_t checkpoint;         /* the pages before the last one that was found or offered */
    uint64_t turns[2];          /* when the reader and the writer last served it */
} rp_lane;

struct rp_chain {
    rp_chain *next; /* older */
    rp_tiers *tiers;
    rp_account *account;
    uint64_t number;
    int64_t opened_at;
    rp_digest root;
    rp_chain_link *links;
    size_t capacity;
    int32_t n_prompt_links, n_links, n_offered;
    rp_lane lanes[RP_MAX_TIERS];

    int32_t read_next, read_end;
    int reading_from;    /* the tier that is fetching a batch, or -1 */
    uint64_t read_batch; /* a batch counts only if this is still its number when it ends */

    int n_workers;
    bool closed;
    rp_record_kind kind;
    rp_chain *blocks; /* the same tokens as RP_RECORD_BLOCK, or NULL. Only the owner follows it */
};

typedef struct rp_tier rp_tier;

typedef struct {
    rp_tier *tier;
    pthread_t thread;
    bool started, ended;
    uint64_t turn;

    /* Its own. */
    rp_storage *store;
    bool is_unreachable;
    double quiet_until;
    rp_error err;
    rp_stored items[RP_BATCH_ITEMS];
    rp_chain_link links[RP_BATCH_ITEMS];
    bool present[RP_BATCH_ITEMS];
} rp_worker;

struct rp_tier {
    rp_tiers *tiers;
    int index;
    rp_worker reader, writer;
    uint8_t *record; /* the writer's */
    bool down, is_tidy;
    bool urged;        /* a flush waits, so the next attempt is due at once */
    double busy_since; /* of the reader; 0 while it is idle */
    double retry_at;
    uint64_t n_attempts, failed_attempt;
    rp_error failure;
    rp_tier_stats counts;

    _Atomic uint64_t purge_progress; /* needs no lock */
    rp_error purge_failure;
    rp_debts debts;
};

struct rp_tiers {
    rp_tiers_options options;
    rp_tier tiers[RP_MAX_TIERS];
    int count;
    rp_worker watch;

    pthread_mutex_t lock;
    pthread_cond_t changed;
    rp_account *accounts;
    rp_chain *chains; /* newest first */
    uint64_t n_chains;
    bool stopping;
    int n_holders; /* the owner and the threads; the last frees it, since a thread may hang */

    /* Held while a debt's file is written or removed. It is taken before `lock`. */
    pthread_mutex_t debts_lock;

    /* Held for reading while the owner is called. */
    pthread_rwlock_t gate;
    bool owner_left;
};

/* accounts.c */

/* Without the lock. Makes the account if it is new; NULL if memory runs out. */
rp_account *rp_tiers_account(rp_tiers *tiers, const rp_digest *key);

/* At the start: takes over the flushes that earlier processes could not bring to this store. */
rp_status rp_tier_load_debts(rp_tier *tier, rp_error *err);

/* flush.c */

/* Of the accounts whose hidden pages are yet to be deleted, the one that is due first, or NULL.
 * Returns when it is due, which is 0 unless an attempt has failed. */
double rp_tier_next_purge(const rp_tier *tier, rp_account **out);

/* On the writer's thread. It lets go of the lock meanwhile. */
void rp_tier_purge(rp_tier *tier, rp_account *account);

/* tiers.c */

/* The pages that have been offered and are yet to be written. */
uint64_t rp_tier_count_pending(const rp_tier *tier);

/* Without the lock. If it returns true, the owner may be called until rp_tiers_leave_owner. */
bool rp_tiers_visit_owner(rp_tiers *tiers);
void rp_tiers_leave_owner(rp_tiers *tiers);

/* Tells the other threads and the owner of a change. It lets go of the lock meanwhile. */
void rp_tiers_announce(rp_tiers *tiers);

/* Without the lock. Logs a worker's result: an outage and its end once, refusals now and then. */
void rp_worker_report(rp_worker *worker, rp_status status, const char *consequence);

/* chain.c */

/* Lets the workers see a new chain. One that they have never seen may be destroyed. */
void rp_chain_enlist(rp_chain *chain);
void rp_chain_destroy(rp_chain *chain);

/* The nearest tier that is up and has the page; else one of these. */
enum { RP_NOWHERE = -1, RP_UNKNOWN = -2 };
int rp_chain_source(const rp_chain *chain, int32_t page);

bool rp_chain_batch_is_out(const rp_chain *chain);

/* Moves read_next past the pages that are left out. */
void rp_chain_skip_unwanted(rp_chain *chain);

/* The pages that have been offered and are yet to be dealt with by this tier. */
int32_t rp_chain_count_pending(const rp_chain *chain, int tier);

/* Of a record's contents. */
static inline size_t rp_chain_record_size(const rp_chain *chain) {
    const rp_tiers_options *options = &chain->tiers->options;
    return chain->kind == RP_RECORD_BLOCK ? options->block_size : options->page_size;
}

/* Nothing more is read from this tier, or written to it. */
void rp_chain_shut(rp_chain *chain, int tier);
void rp_chain_drop_writes(rp_chain *chain, int tier);

/* Of the chains for which `wants` holds, the one that has waited longest for the worker, or NULL.
 * It is not freed before rp_chain_leave. */
rp_chain *rp_chain_next(rp_worker *worker, bool (*wants)(const rp_chain *chain, int tier));
void rp_chain_leave(rp_chain *chain);

/* Without the lock. Names the worker's first `count` links, which are the pages from `begin` on. */
rp_status rp_chain_name(const rp_chain *chain, rp_worker *worker, const rp_digest *generation,
                        int32_t begin, int32_t count);

/* Without the lock. Gives one of those its name without a tag instead. */
rp_status rp_chain_untag(rp_worker *worker, const rp_digest *generation, int32_t index);

/* checkpoint.c, for the reader and without the lock */

/* No checkpoint lies after more pages than `n_pages`, among those that were probed. */
typedef struct {
    int32_t n_pages;
    bool is_whole; /* one lies there, with all of its parts */
} rp_probe;

/* Seeks a checkpoint after each of the worker's first `count` links, the pages from `begin` on. */
rp_status rp_chain_probe_checkpoints(const rp_chain *chain, rp_worker *w, int32_t begin,
                                     int32_t count, rp_probe *out);

/* Removes all parts of a damaged checkpoint, so that it can be written anew. */
void rp_chain_discard_checkpoint(const rp_chain *branch, rp_worker *w);

/* reader.c and writer.c: the threads' work, until `stopping`. */
void rp_reader_work(rp_worker *worker);
void rp_writer_work(rp_worker *worker);

#endif
