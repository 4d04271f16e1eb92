/* model/head_parts.h: an output head in parts, for a model that only drafts.
 *
 * The head is the largest matrix of a small model, and several times as large as an MTP layer. But
 * a vocabulary is ordered by language and by frequency, so a text stays within a few stretches of
 * it. Leaving out the others can only make a draft wrong. */
#ifndef RP_MODEL_HEAD_PARTS_H
#define RP_MODEL_HEAD_PARTS_H

#include "backend/runner.h"
#include "model/decoder.h"

enum { RP_HEAD_PARTS = 8 };

/* Bit i stands for part i. */
typedef uint32_t rp_head_parts;

/* Makes the head's stage one product for each part, and then any cap on the logits. Call it before
 * the program is loaded. */
void rp_head_split(rp_decoder *decoder);

/* The parts in which enough of these tokens lie, and the first. */
rp_head_parts rp_head_parts_of(const rp_decoder *decoder, const int32_t *tokens, int32_t count);

/* Runs those parts on the first n_rows outputs of the step. */
rp_rows rp_head_run(const rp_decoder *decoder, rp_runner *runner, rp_head_parts parts,
                    int32_t n_rows);

/* Copies a row of that result into `size` logits. Tokens that were left out get -infinity. */
void rp_head_copy_row(const rp_decoder *decoder, rp_head_parts parts, const float *row, float *out,
                      int32_t size);

#endif
