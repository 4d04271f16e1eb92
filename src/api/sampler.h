/* api/sampler.h: public sampling options into checked ones. */
#ifndef RP_API_SAMPLER_H
#define RP_API_SAMPLER_H

#include "api/model.h"
#include "sample/sampling.h"

/* `theirs` may be NULL. The caller frees out->bias, on failure too. */
rp_status rp_api_read_sampling(const reprise_model *model, const reprise_sampling *theirs,
                               rp_sampling *out, rp_error *err);

#endif
