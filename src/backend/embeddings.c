#include "backend/embeddings.h"

#include "base/half.h"

void rp_embeddings_read(const rp_kernels *kernels, const rp_embeddings *table, int32_t token,
                        int32_t width, float scale, float *out) {
    const rp_matrix *matrix = &table->matrix;
    if (rp_is_quantized(matrix->format)) {
        rp_read_column(kernels, matrix, token, out);
        for (int32_t i = 0; table->factors && i < width; i++) out[i] *= table->factors[i];
        for (int32_t i = 0; i < width; i++) out[i] *= scale;
        for (int32_t i = width; i < matrix->n_inputs; i++) out[i] = 0;
        return;
    }
    const uint16_t *halves = (const uint16_t *)matrix->data + (size_t)token * width;
    if (matrix->format == RP_MATRIX_BF16) {
        for (int32_t i = 0; i < width; i++) out[i] = rp_bf16_to_float(halves[i]) * scale;
    } else {
        for (int32_t i = 0; i < width; i++) out[i] = rp_f16_to_float(halves[i]) * scale;
    }
}
