/* model/formats.h: chooses the format in which a matrix or an embedding table is packed, from the
 * weight format that the user wants and the types of its tensors. This is part of the arithmetic.
 */
#ifndef RP_MODEL_FORMATS_H
#define RP_MODEL_FORMATS_H

#include "model/binding.h"

/* For sources that stay in 16 bits. */
rp_matrix_format rp_half_format(const rp_section *section);

/* The padded layout of a matrix, with no data yet. A quantized table is laid out like the output
 * head that it could be, and is any section without a linear layer. */
rp_matrix rp_choose_layout(rp_weight_format wanted, const rp_section *section);

bool rp_quantizes_table(rp_weight_format wanted, const rp_tensor *table);

bool rp_same_layout(const rp_matrix *a, const rp_matrix *b);

#endif
