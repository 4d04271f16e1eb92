/* model/shape.h: a configuration as the numbers that the backend computes with. */
#ifndef RP_MODEL_SHAPE_H
#define RP_MODEL_SHAPE_H

#include "arch/config.h"
#include "backend/backend.h"

void rp_shape_from_config(const rp_config *config, rp_shape *shape);

#endif
