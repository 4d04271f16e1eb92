#include "model/dry_run.h"

#include "model/weights.h"

rp_status rp_model_dry_run(const rp_config *config, const rp_checkpoint *checkpoint,
                           rp_error *err) {
    rp_binding binding;
    rp_weights weights;
    const rp_status status =
        rp_weights_bind(config, checkpoint, RP_WEIGHTS_INT8, &binding, &weights, err);
    rp_binding_free(&binding);
    rp_weights_free(&weights);
    return status;
}
