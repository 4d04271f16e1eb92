/* support/coded.h: random matrices in any coding. */
#ifndef RP_TESTS_SUPPORT_CODED_H
#define RP_TESTS_SUPPORT_CODED_H

#include "kernel/matrix.h"

/* Makes `shape` a coded matrix whose strips are shared out among parts with these codings. */
rp_matrix coded_layout(rp_matrix shape, const rp_coding *codings, int n_parts, bool alternates);

/* Gives the matrix `data`, of rp_matrix_size bytes, and fills that. Columns from n_columns on are
 * zeros. If `weights` is not NULL, it gets [n_columns][n_inputs] values as they were before
 * encoding, which are those of the matrix unless that is rotated. */
void fill_coded(uint64_t *seed, rp_matrix *matrix, int32_t n_columns, uint8_t *data,
                float *weights);

#endif
