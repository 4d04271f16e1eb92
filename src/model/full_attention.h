/* model/full_attention.h: an encoder's attention, in which all rows of a piece see each other.
 *
 * Its cost grows with the square of the rows, so a layer takes two passes over slices of them. The
 * first stores every slice's keys and values, and the second attends. No keys outlast their layer,
 * so all layers use the same pages. Slicing changes no bit. */
#ifndef RP_MODEL_FULL_ATTENTION_H
#define RP_MODEL_FULL_ATTENTION_H

#include "model/encoder_family.h"

/* A slice of this many rows keeps a stage short, even among thousands of rows. */
enum { RP_SLICE_ROWS = 512 };

typedef struct {
    /* Buffers for one slice. A row of `heads` has the queries, the values and then the keys, which
     * come last since Whisper's have no bias. */
    int32_t heads, attended;
    int32_t queries; /* a buffer that keeps those of all slices between the passes */
    rp_stage store, attend;
} rp_full_attention;

rp_attention_shape rp_tower_shape(const rp_tower_config *config, rp_attention_mask mask,
                                  float score_scale);

/* For pieces of up to the module's most_rows, in slices of up to slice_rows. Sets n_pages. */
rp_full_attention rp_full_attention_add(rp_module *module, const rp_tower_config *config,
                                        float score_scale, int32_t slice_rows);

/* Takes a slice of the piece's n_rows from `heads`. */
void rp_full_attention_store(const rp_full_attention *attention, rp_encoder *encoder,
                             rp_range slice, int32_t n_rows);

/* Once all are stored, puts a slice's results into `attended`. */
void rp_full_attention_attend(const rp_full_attention *attention, rp_encoder *encoder,
                              rp_range slice, int32_t n_rows);

#endif
