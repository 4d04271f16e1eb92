#include "format/promises.h"

#include <stdlib.h>

#include "base/alloc.h"

void check_tensor(const rp_tensor *tensor, const char *begin, const char *end) {
    const rp_dtype_info *type = &rp_dtypes[tensor->dtype];
    const char *data = tensor->data;
    size_t count = 1;
    for (int i = 0; i < tensor->n_dims; i++) count *= (size_t)tensor->shape[i];
    if (count % type->length || count / type->length * type->size != tensor->size) abort();
    if (data < begin || data > end || tensor->size > (size_t)(end - data)) abort();
    float *values = rp_alloc(count, sizeof *values);
    rp_tensor_read(tensor, 0, count, values);
    rp_free(values);
}
