/* model/shared.h: all of a model that never changes: its configuration, its packed weights, and its
 * programs on their device. Any number of rp_models run on one. Any thread may call. */
#ifndef RP_MODEL_SHARED_H
#define RP_MODEL_SHARED_H

#include <stdatomic.h>

#include "backend/runner.h"
#include "model/decoder.h"
#include "model/encoder.h"

typedef struct rp_shared_model {
    rp_backend_options options; /* with the defaults filled in */
    char *pack_folder;          /* or NULL */
    rp_config config;
    rp_pack pack;
    rp_weights weights;
    /* NULL unless the model has an n-gram table, which is read from the checkpoint in place. */
    rp_checkpoint *checkpoint;
    rp_ngram_table *ngram_table;
    rp_decoder decoder;
    rp_device *device;
    rp_loaded *loaded;
    rp_encoder_model *encoder; /* NULL if it takes only text */
    /* See model.h for these three. */
    rp_weight_format weight_format;
    uint64_t weight_bytes;
    rp_digest fingerprint;
    atomic_int holders;
} rp_shared_model;

/* `path` is a folder or a GGUF file, of which only an n-gram table is read again afterwards. The
 * caller holds *out. */
rp_status rp_shared_model_load(const char *path, const rp_model_options *options,
                               rp_shared_model **out, rp_error *err);
rp_shared_model *rp_shared_model_hold(rp_shared_model *shared);

/* Clears *shared, which may be NULL. The last holder frees it. */
void rp_shared_model_release(rp_shared_model **shared);

/* Looks whether a file of weights has been damaged while in use. */
void rp_shared_model_check(rp_shared_model *shared);

/* NULL, or what a check has found, for good. */
const char *rp_shared_model_fault(const rp_shared_model *shared);

#endif
