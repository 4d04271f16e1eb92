/* model/recurrent_weights.h: the tensors of a recurrent mixer, brought into the one order of
 * backend/recurrence.h from the several in which checkpoints store them. */
#ifndef RP_MODEL_RECURRENT_WEIGHTS_H
#define RP_MODEL_RECURRENT_WEIGHTS_H

#include "model/layer_weights.h"

/* For the binder's layer, whose `input` and `output` have their modes and the norm's gain. */
rp_status rp_recurrent_bind(rp_role_binder *binder, rp_layer_weights *out);

#endif
