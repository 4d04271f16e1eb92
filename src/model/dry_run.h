/* model/dry_run.h: whether a model would load, without reading or packing any of its weights. */
#ifndef RP_MODEL_DRY_RUN_H
#define RP_MODEL_DRY_RUN_H

#include "arch/config.h"
#include "format/checkpoint.h"

/* Fails as rp_model_open would if the decoder's sizes are beyond the backend, or if its tensors are
 * not those that the configuration calls for. The checkpoint may be an outline. The tensors of an
 * image or sound encoder are not looked at. */
rp_status rp_model_dry_run(const rp_config *config, const rp_checkpoint *checkpoint, rp_error *err);

#endif
