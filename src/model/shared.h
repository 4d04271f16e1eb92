/* model/shared.h: all of a model that never changes: its configuration, its packed weights, and its
 * programs on their device. Any number of rp_models run on one. Any thread may call. */
#ifndef RP_MODEL_SHARED_H
#define RP_MODEL_SHARED_H

#include <stdatomic.h>

#include "backend/runner.h"
#include "model/decoder.h"
#include "model/encoder_set.h"
#include "model/in_place.h"

typedef struct rp_shared_model {
    rp_backend_options options; /* with the defaults filled in */
    char *pack_folder;          /* or NULL */
    rp_config config;
    rp_pack pack;
    rp_weights weights;
    rp_checkpoint *checkpoint; /* NULL unless a table is read from it in place */
    rp_in_place_files in_place;
    rp_ngram_table *ngram_table; /* or NULL */
    rp_decoder decoder;
    rp_device *own_device; /* NULL in a model that drafts */
    rp_device *device;     /* that one, or its target's */
    rp_loaded *loaded;
    rp_encoder_set encoders;
    /* See model.h for these three. */
    rp_weight_format weight_format;
    uint64_t weight_bytes;
    rp_digest fingerprint;
    atomic_int holders;
} rp_shared_model;

/* `path` is a folder or a GGUF file, of which only the tables that stay in place are read again
 * afterwards. The caller holds *out. */
rp_status rp_shared_model_load(const char *path, const rp_model_options *options,
                               rp_shared_model **out, rp_error *err);
rp_shared_model *rp_shared_model_hold(rp_shared_model *shared);

/* Clears *shared, which may be NULL. The last holder frees it. */
void rp_shared_model_release(rp_shared_model **shared);

/* Gives the runner the rows of those tables for the step that it has begun with these items. */
void rp_shared_model_look_up(const rp_shared_model *shared, rp_runner *runner,
                             const rp_batch_item *items, int32_t n_items);

/* Looks whether a file of weights has been damaged while in use. */
void rp_shared_model_check(rp_shared_model *shared);

/* NULL, or what a check has found, for good. */
const char *rp_shared_model_fault(const rp_shared_model *shared);

#endif
