/* driver_tensor MODEL TENSOR CHUNK: prints a tensor as float32, read CHUNK values at a time. */
#include <stdio.h>
#include <stdlib.h>

#include "base/alloc.h"
#include "format/checkpoint.h"

int main(int argc, char **argv) {
    rp_checkpoint *checkpoint;
    rp_error err;
    if (argc != 4) return 2;
    if (rp_checkpoint_open(argv[1], &checkpoint, &err) != RP_OK) {
        fprintf(stderr, "%s\n", err.message);
        return 1;
    }
    const rp_tensor *tensor = rp_checkpoint_find(checkpoint, argv[2]);
    const size_t chunk = strtoul(argv[3], NULL, 10);
    size_t total = tensor != NULL;
    for (int i = 0; tensor && i < tensor->n_dims; i++) total *= (size_t)tensor->shape[i];
    float *values = rp_alloc(chunk, sizeof *values);
    for (size_t at = 0; values && at < total; at += chunk) {
        const size_t count = total - at < chunk ? total - at : chunk;
        rp_tensor_read(tensor, at, count, values);
        fwrite(values, sizeof *values, count, stdout);
    }
    rp_free(values);
    rp_checkpoint_close(&checkpoint);
    return 0;
}
