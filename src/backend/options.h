/* backend/options.h: what the user chooses about how a model runs. */
#ifndef RP_BACKEND_OPTIONS_H
#define RP_BACKEND_OPTIONS_H

#include <stdint.h>

#include "kernel/isa.h"

typedef enum { RP_WEIGHTS_INT8, RP_WEIGHTS_F16, RP_WEIGHTS_INT4 } rp_weight_format;
typedef enum { RP_KV_U8, RP_KV_F16 } rp_kv_format;

enum { RP_MAX_THREADS = 1024, RP_MAX_BATCH_TOKENS = 8192 };

/* The formats decide the bits. The rest decides only the speed. */
typedef struct {
    rp_weight_format weight_format;
    rp_kv_format kv_format;
    rp_isa isa; /* one that is not present is refused */
    int n_threads;
    int32_t max_batch_tokens; /* in one step; 0: the default */
} rp_backend_options;

#endif
