/* tier/debts.h: flushes that have not reached a store, kept on this machine for the next start.
 *
 * A debt is a file, FOLDER/flushes/STORE/MARK.mark. STORE is the SHA-256 of the store's place, and
 * MARK is the name of the API key's mark, which is all that a flush needs. The file is empty, or a
 * copy of the mark that a read-only store refused to remove: the debt ends when that one is gone.
 */
#ifndef RP_TIER_DEBTS_H
#define RP_TIER_DEBTS_H

#include "base/file.h"
#include "tier/storage.h"

/* The debts to one store. With {0} none is kept. */
typedef struct {
    rp_path folder;
} rp_debts;

/* Touches no file. `folder` may be NULL. */
rp_status rp_debts_init(const char *folder, const rp_storage *store, rp_debts *out, rp_error *err);

typedef struct {
    rp_digest mark;
    bool has_refused_generation;
    rp_digest refused_generation;
} rp_debt;

/* The debt outlasts a crash. A failure is logged. */
void rp_debts_add(const rp_debts *debts, const rp_debt *debt);
void rp_debts_remove(const rp_debts *debts, const rp_digest *mark);

typedef rp_status rp_debt_visitor(void *context, const rp_debt *debt, rp_error *err);
rp_status rp_debts_visit(const rp_debts *debts, rp_debt_visitor *visit, void *context,
                         rp_error *err);

#endif
