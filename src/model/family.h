/* model/family.h: the architectures that the one decoder runs, and how each differs. */
#ifndef RP_MODEL_FAMILY_H
#define RP_MODEL_FAMILY_H

#include "backend/backend.h"
#include "format/config.h"

/* Reads a folder's configuration, and refuses by name what the decoder cannot run. */
rp_status rp_family_read(const char *folder, rp_config *config, rp_shape *shape, rp_error *err);

#endif
