#include "model/ngram_table.h"

#include <inttypes.h>
#include <string.h>

#include "arch/settings.h"
#include "base/alloc.h"
#include "model/in_place.h"

struct rp_ngram_table {
    const rp_ngram_spec *spec;
    const rp_ngram_tensors *tensors;
};

/* Opening. */

static void read_constants(const rp_tensor *tensor, uint64_t *out) {
    if (tensor) memcpy(out, tensor->data, tensor->size);
}

static rp_status check_constants(const rp_ngram_spec *spec, uint64_t n_rows, rp_error *err) {
    for (int32_t i = 0; i < spec->longest; i++) {
        if (spec->multipliers[i] > 0 && spec->multipliers[i] < INT64_MAX) continue;
        return rp_fail(err, RP_INVALID,
                       "multiplier %d of the n-gram hash is out of range; the checkpoint may be "
                       "damaged",
                       i);
    }
    for (int32_t head = 0; head < rp_ngram_heads(spec); head++) {
        const uint64_t first = spec->first_rows[head], count = spec->n_rows[head];
        if (count > 0 && count <= n_rows && first <= n_rows - count) continue;
        return rp_fail(err, RP_INVALID,
                       "n-gram head %d takes %" PRIu64 " rows from row %" PRIu64
                       " on, but the table has %" PRIu64 "; the checkpoint may be damaged",
                       head, count, first, n_rows);
    }
    return RP_OK;
}

rp_status rp_ngram_table_open(const rp_ngram_tensors *tensors, rp_ngram_spec *spec,
                              rp_ngram_table **out, rp_error *err) {
    *out = NULL;
    read_constants(tensors->multipliers, spec->multipliers);
    read_constants(tensors->first_rows, spec->first_rows);
    read_constants(tensors->n_rows, spec->n_rows);
    RP_TRY(check_constants(spec, tensors->parts[tensors->n_parts - 1].end_row, err));
    *out = rp_alloc(1, sizeof **out);
    if (!*out) return rp_no_memory(err);
    (*out)->spec = spec;
    (*out)->tensors = tensors;
    return RP_OK;
}

void rp_ngram_table_close(rp_ngram_table **table) {
    rp_free(*table);
    *table = NULL;
}

/* Looking up. */

_Static_assert(RP_MAX_MODEL_SIZE <= 1 << 24, "a float holds each code exactly");

float rp_ngram_code(const rp_ngram_table *table, int32_t token) {
    return (float)((token < 0 ? table->spec->image_token : token) + 1);
}

/* An n-gram does not reach back past an end token, or past the start: from there on it takes the
 * end token for all earlier ones. */
static void find_rows(const rp_ngram_spec *spec, const float *codes, uint64_t *rows) {
    const float *own = codes + spec->longest - 1;
    uint64_t hash = (uint64_t)(*own - 1) * spec->multipliers[0];
    bool has_ended = false;
    for (int32_t back = 1, head = 0; back < spec->longest; back++) {
        const int32_t token = (int32_t)own[-back] - 1;
        has_ended |= token < 0 || token == spec->end_token;
        hash ^= (uint64_t)(has_ended ? spec->end_token : token) * spec->multipliers[back];
        for (; head < back * spec->heads_per_length; head++)
            rows[head] = spec->first_rows[head] + hash % spec->n_rows[head];
    }
}

/* The tensor that holds a row of the table, and the element at which it starts there. */
static const rp_tensor *find_tensor(const rp_ngram_table *table, uint64_t row, size_t *element) {
    const rp_table_part *parts = table->tensors->parts;
    int32_t low = 0, high = table->tensors->n_parts - 1;
    while (low < high) {
        const int32_t middle = low + (high - low) / 2;
        if (parts[middle].end_row <= row) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    *element = (row - (low > 0 ? parts[low - 1].end_row : 0)) * (size_t)table->spec->head_size;
    return parts[low].tensor;
}

/* Without `out`, it only has the system start reading the rows from the disk. */
static void read_rows(const rp_ngram_table *table, const float *codes, float *out) {
    const size_t size = (size_t)table->spec->head_size;
    uint64_t rows[RP_MAX_NGRAM_HEADS] = {0};
    find_rows(table->spec, codes, rows);
    for (int32_t head = 0; head < rp_ngram_heads(table->spec); head++) {
        size_t element;
        const rp_tensor *tensor = find_tensor(table, rows[head], &element);
        if (out) {
            rp_tensor_read(tensor, element, size, out + head * size);
        } else {
            rp_in_place_prefetch(tensor, element, size);
        }
    }
}

/* The disk gets all of a step's requests before the first is waited for. */
void rp_ngram_table_look_up(const rp_ngram_table *table, const rp_rows *recent, int32_t n_rows,
                            const rp_rows *out) {
    for (int32_t r = 0; r < n_rows; r++) read_rows(table, rp_row(recent, r), NULL);
    for (int32_t r = 0; r < n_rows; r++) read_rows(table, rp_row(recent, r), rp_row(out, r));
}
