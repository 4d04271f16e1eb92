/* backend/rope.h: RoPE's angles. They need doubles, so the host works them out for every device.
 *
 * A row of angles is head_size / 2 cosines and then the sines. A shift turns a head back from its
 * row's angles, by one rotation for each of the shift's digits in base 64. */
#ifndef RP_BACKEND_ROPE_H
#define RP_BACKEND_ROPE_H

#include "backend/batch.h"
#include "backend/program.h"
#include "backend/rows.h"

enum { RP_SHIFT_DIGIT_BITS = 6, RP_SHIFT_ROWS = 11 << RP_SHIFT_DIGIT_BITS };

/* The angles of a token at this position, followed by the factor of its scores. */
void rp_rope_fill_row(const rp_attention_shape *shape, int32_t position, float *out);

/* The same for an item's token, whose pictures may give it other positions. */
void rp_rope_fill_token(const rp_attention_shape *shape, const rp_batch_item *item,
                        int32_t position, float *out);

/* RP_SHIFT_ROWS rows: the angles of every digit at every place. */
void rp_rope_fill_shifts(const rp_attention_shape *shape, const rp_rows *shifts);

/* Turns n_pairs pairs of x[i] and y[i], by as many cosines and then as many sines. */
void rp_rope_turn_pairs(float *x, float *y, const float *angles, int32_t n_pairs);

/* Turns a head in place, by its row's angles less `shift` positions. */
void rp_rope_turn(const rp_attention_shape *shape, const float *angles, const rp_rows *shifts,
                  int64_t shift, float *head);

#endif
