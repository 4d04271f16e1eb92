#include "backend/workers.h"

#include "backend/options.h"

rp_status rp_workers_start(int count, rp_isa isa, rp_workers *out, rp_error *err) {
    *out = (rp_workers){0};
    if (!rp_isa_present(isa)) {
        return rp_fail(err, RP_UNSUPPORTED, "this CPU cannot run %s; the best that it has is %s",
                       rp_isa_name(isa), rp_isa_name(rp_isa_best()));
    }
    if (count < 1 || count > RP_MAX_THREADS) {
        return rp_fail(err, RP_INVALID, "the number of threads must be from 1 to %d",
                       RP_MAX_THREADS);
    }
    *out = (rp_workers){.count = count, .kernels = rp_kernels_select(isa)};
    return rp_pool_create(count, &out->pool, err);
}

void rp_workers_stop(rp_workers *workers) {
    rp_pool_free(&workers->pool);
}
