/* api/model.h: the public model. Its engines and contexts share one copy of the weights. */
#ifndef RP_API_MODEL_H
#define RP_API_MODEL_H

#include <stdatomic.h>

#include "api/call.h"
#include "service/bundle.h"

struct reprise_model {
    rp_bundle *bundle;
    rp_path pack_folder, mmproj; /* its options point here */
    atomic_int holders;          /* the caller, and each handle made from it */
};

/* One more holder, who lets go with reprise_model_free. */
reprise_model *rp_api_hold(reprise_model *model);

#endif
