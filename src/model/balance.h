/* model/balance.h: rescales channels while weights are packed, so that rounding loses less.
 *
 * A product keeps its value if a channel of its input is divided by a factor, and the weights that
 * read this channel are multiplied by it. Rounding loses least when both sides are about equally
 * large, as in SmoothQuant. The division goes into whatever makes the channel, so a step does no
 * more work: into a norm's gain, or into the up projection before a down projection.
 *
 * The factors come from the weights alone, and are the same on every machine.
 *
 * It relies on the order of a decoder's sections:
 * I1. A norm is balanced if its gain comes directly before the linear layer that holds it.
 * I2. Until the next such gain, each matrix whose output is not RP_RESIDUAL reads that norm.
 * I3. The first matrix after an up projection is its down projection. */
#ifndef RP_MODEL_BALANCE_H
#define RP_MODEL_BALANCE_H

#include "model/binding.h"

/* What a section's values are multiplied by. NULL stands for ones. Both include padding. */
typedef struct {
    const float *inputs;  /* for each input of a matrix */
    const float *outputs; /* for each column of a matrix, or each value of a gain or a bias */
} rp_factors;

typedef struct rp_balancer rp_balancer;

/* The binding and the workers must outlive it. */
rp_status rp_balancer_create(const rp_binding *binding, const rp_workers *workers,
                             rp_balancer **out, rp_error *err);
void rp_balancer_free(rp_balancer **balancer);

/* Takes each of the binding's sections in turn. The factors last until the next call. */
rp_factors rp_balancer_next(rp_balancer *balancer, const rp_section *section);

#endif
