#include "model/dry_run.h"

#include "model/shape.h"
#include "model/weights.h"

rp_status rp_model_dry_run(const rp_config *config, const rp_checkpoint *checkpoint,
                           rp_error *err) {
    /* The backend only checks the sizes here, so the smallest one will do. */
    const rp_backend_options options = {
        .isa = rp_isa_best(), .n_threads = 1, .max_batch_tokens = 1};
    rp_shape shape;
    rp_runner *backend;
    rp_shape_from_config(config, &shape);
    RP_TRY(rp_backend_create(&options, &shape, &backend, err));
    rp_binding binding;
    rp_weights weights;
    const rp_status status =
        rp_weights_bind(config, checkpoint, RP_WEIGHTS_INT8, &binding, &weights, err);
    rp_binding_free(&binding);
    rp_weights_free(&weights);
    rp_backend_free(&backend);
    return status;
}
