/* tier/tiers.h: the stores below RAM, worked by threads of their own.
 *
 * Each request has a chain: the keys of its prompt's whole pages, and later of its reply's.
 *
 *   open ... find ... read ... stop       offer ... offer ... close
 *   the stores are asked at once;         what a store lacks is written to it,
 *   the first that has a page gives it    also after the chain is closed
 *
 * T1. Only a flush and rp_tiers_free wait for a store, and neither for long if it is silent.
 * T2. A page's memory is met only in the owner's `read` and `write`, never during I/O. So the owner
 *     may take any page back at any time, whatever a store is doing.
 * T3. A store that fails, or is silent for `patience`, is down: nobody waits for it until it has
 *     answered again.
 * T4. A chain keeps the generation (names.h) that it found at its start. So a request from before a
 *     flush, in whichever process, adds nothing that a later one can find, and deletes whatever
 *     it still writes.
 *
 * Any thread may call; a chain has one caller at a time. */
#ifndef RP_TIER_TIERS_H
#define RP_TIER_TIERS_H

#include "tier/storage.h"

typedef struct rp_tiers rp_tiers;
typedef struct rp_chain rp_chain;

enum { RP_MAX_TIERS = 2, RP_MAX_BACKLOG = 256 }; /* the second in closed chains */

/* What a record holds. A model whose windows are split off (backend/runner.h) stores each page
 * without its window pages, and those before a checkpoint also as whole blocks. A block has the
 * name and the bytes that a page has where pages are whole, so either serves the other. */
typedef enum { RP_RECORD_PAGE, RP_RECORD_STATE, RP_RECORD_BLOCK } rp_record_kind;

/* In a list of loans, a page that is left out. */
#define RP_NO_LOAN UINT64_MAX

typedef struct {
    const rp_storage *stores[RP_MAX_TIERS]; /* the nearest first, or NULL; they are cloned */
    rp_digest fingerprint;
    int32_t page_tokens;
    size_t page_size;
    size_t block_size;       /* of a page with its window pages */
    int32_t window_blocks;   /* that a window reaches back over; 0 where pages are whole */
    int32_t state_pages;     /* in a checkpoint of recurrent state; 0 for a model that has none */
    double patience;         /* in seconds; 0: the default */
    const char *debt_folder; /* keeps unfinished flushes (debts.h), or NULL; only for the start */

    /* Called on the tiers' threads. A loan is the owner's name for a page; the first two return
     * false if it has taken the page back. `wake` says that an answer may have changed. */
    bool (*read)(void *owner, uint64_t loan, rp_record_kind kind, void *bytes);
    bool (*write)(void *owner, uint64_t loan, rp_record_kind kind, const void *bytes);
    void (*wake)(void *owner);
    void *owner;
} rp_tiers_options;

rp_status rp_tiers_start(const rp_tiers_options *options, rp_tiers **out, rp_error *err);

/* Writes what is pending, for up to five seconds. Every chain must have been closed. Afterwards the
 * owner is never called. Clears *tiers, which may be NULL. */
void rp_tiers_free(rp_tiers **tiers);

/* Hides all that is stored under an API key, and ends the reads and writes of its chains. */
rp_status rp_tiers_begin_flush(rp_tiers *tiers, const rp_digest *key, rp_error *err);

/* Waits until the stores have deleted it. Those that fail are tried again later, also after a
 * restart. */
rp_status rp_tiers_end_flush(rp_tiers *tiers, const rp_digest *key, rp_error *err);

typedef struct {
    const char *name;
    uint64_t up; /* 1 or 0 */
    uint64_t limit_bytes, used_bytes;
    uint64_t pending_pages; /* offered, and not yet dealt with */
    /* Since the start. Dropped pages were offered and perhaps not stored. */
    uint64_t read_pages, written_pages, dropped_pages, damaged_pages, failures;
} rp_tier_stats;

/* Returns the number of tiers, which is 0 for NULL. With a key, the pages that were read and
 * written are its own. */
int rp_tiers_read_stats(rp_tiers *tiers, const rp_digest *key, rp_tier_stats out[RP_MAX_TIERS]);

/* Hashes the prompt, and a key that is new (which is slow). NULL if memory runs out. */
rp_chain *rp_chain_open(rp_tiers *tiers, const rp_digest *key, const rp_digest *salt,
                        const int32_t *prompt, int32_t n_prompt);

/* Clears *chain, which may be NULL. */
void rp_chain_close(rp_chain **chain);

/* Whether a store that is up has yet to answer. */
bool rp_chain_is_asking(rp_chain *chain);

/* Where the run of stored pages from `begin` on ends, at most at `end`. -1: it is not known yet. */
int32_t rp_chain_find(rp_chain *chain, int32_t begin, int32_t end);

/* The same for a model with windows: the run is cut back to where a request can resume, if it has
 * the window pages before `begin`. */
int32_t rp_chain_find_window(rp_chain *chain, int32_t begin, int32_t end);

/* Whether a request that resumes after `end` pages needs this one's window pages. */
static inline bool rp_is_in_window(int32_t page, int32_t end, int32_t window_blocks) {
    return window_blocks > 0 && (page == 0 || page >= end - window_blocks);
}

/* Starts to fill the pages from `begin` on, in order. They must have been found. Those that are in
 * the window at their end come from whole blocks, and any other may. */
void rp_chain_read(rp_chain *chain, int32_t begin, const uint64_t *loans, int32_t count);
bool rp_chain_is_reading(rp_chain *chain);

/* Returns the end of the pages that were filled. The owner must now take all of the loans back. */
int32_t rp_chain_stop(rp_chain *chain);

/* Offers the next pages, from page 0 on. `tokens` are the whole sequence's. False if memory runs
 * out, and then none is offered. */
bool rp_chain_offer(rp_chain *chain, const int32_t *tokens, const uint64_t *loans, int32_t count);

/* The same for whole blocks, of which any may be left out. */
bool rp_chain_offer_blocks(rp_chain *chain, const int32_t *tokens, const uint64_t *loans,
                           int32_t count);

/* A checkpoint is the recurrent state after a chain's first `n_pages` pages. It is stored as
 * `state_pages` pages, under the same rules as the others. */

/* The `n_pages` of the prompt's last checkpoint that one store has whole, with all the pages before
 * it. 0 if there is none, and -1 if that is not known yet. */
int32_t rp_chain_find_checkpoint(rp_chain *chain);

/* A chain of that checkpoint's pages, to read, stop and close. NULL if memory runs out. */
rp_chain *rp_chain_open_checkpoint(rp_chain *chain, int32_t n_pages);

/* It could not be read, or the pages before it could not. The stores are asked for an earlier one.
 */
void rp_chain_skip_checkpoint(rp_chain *chain, int32_t n_pages);

/* Offers it to the stores that are not known to have it, or a later one. The pages before it must
 * have been offered. If memory runs out, nothing is. */
void rp_chain_offer_checkpoint(rp_chain *chain, int32_t n_pages, const uint64_t *loans);

#endif
