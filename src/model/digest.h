/* model/digest.h: the digest of a tensor that stays in its file, and so is not packed. */
#ifndef RP_MODEL_DIGEST_H
#define RP_MODEL_DIGEST_H

#include "backend/workers.h"
#include "base/hash.h"
#include "format/tensor.h"

/* Reads all of the tensor on these threads, and leaves none of it in resident memory. The digest
 * covers its type and its bytes. *is_finite says whether all of its values are. */
rp_status rp_digest_tensor(const rp_workers *workers, const rp_tensor *tensor, rp_digest *out,
                           bool *is_finite, rp_error *err);

#endif
