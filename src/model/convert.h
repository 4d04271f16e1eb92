/* model/convert.h: a checkpoint's tensors into the bytes of the packed weights, a few megabytes at
 * a time, so that packing needs little memory however large the model is. */
#ifndef RP_MODEL_CONVERT_H
#define RP_MODEL_CONVERT_H

#include "model/binding.h"

/* Takes the next bytes. */
typedef rp_status rp_pack_sink(void *context, const uint8_t *bytes, size_t size, rp_error *err);

/* Gives the sink binding->size bytes in all. A weight that is NaN or too large is RP_INVALID. */
rp_status rp_convert(const rp_binding *binding, const rp_workers *workers, rp_pack_sink *sink,
                     void *context, rp_error *err);

#endif
