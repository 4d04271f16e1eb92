#include "model/convert.h"

#include <math.h>
#include <string.h>

#include "base/alloc.h"
#include "model/balance.h"
#include "model/digest.h"
#include "model/sources.h"

enum { CHUNK_SIZE = 4 << 20 };

typedef struct {
    const rp_section *section;
    rp_factors factors;
} scaled_section;

static void read_column(const void *context, int32_t column, float *weights) {
    const scaled_section *from = context;
    const float *inputs = from->factors.inputs;
    const float factor = from->factors.outputs ? from->factors.outputs[column] : 1;
    const size_t n = from->section->sources[0].width;
    rp_section_read_column(from->section, column, weights);
    for (size_t i = 0; inputs && i < n; i++) weights[i] *= inputs[i];
    for (size_t i = 0; factor != 1 && i < n; i++) weights[i] *= factor;
}

/* An int4 matrix has no factors. */
static bool read_groups(const void *context, int32_t column, rp_int4_group *groups) {
    const scaled_section *from = context;
    return rp_section_read_groups(from->section, column, groups);
}

static bool convert_vector(const scaled_section *from, size_t first, size_t count, float *out) {
    bool finite = true;
    for (size_t i = 0; i < count; i++) {
        out[i] = rp_section_read_float(from->section, first + i);
        if (from->factors.outputs) out[i] *= from->factors.outputs[first + i];
        finite &= isfinite(out[i]) != 0;
    }
    return finite;
}

static bool convert_table(const rp_source *table, rp_matrix_format format, size_t first,
                          size_t count, uint16_t *out) {
    const size_t total = table->n_rows * table->width;
    memset(out, 0, count * sizeof *out);
    const size_t end = first + count < total ? first + count : total;
    float values[1024];
    for (size_t at = first; at < end; at += RP_COUNT(values)) {
        const size_t n = end - at < RP_COUNT(values) ? end - at : RP_COUNT(values);
        rp_tensor_read(table->tensor, at, n, values);
        if (!rp_pack_halves(format, values, n, 1, out + (at - first))) return false;
    }
    return true;
}

/* The size of the pieces that a section is made of. */
static size_t unit_size(const rp_section *section) {
    if (section->kind == RP_SECTION_MATRIX) return rp_strip_size(&section->linear->matrix);
    return section->kind == RP_SECTION_EMBEDDINGS ? sizeof(uint16_t) : sizeof(float);
}

static bool convert_units(const rp_workers *workers, const scaled_section *from, size_t first,
                          size_t count, float *scratch, uint8_t *out) {
    const rp_section *section = from->section;
    if (section->kind == RP_SECTION_EMBEDDINGS) {
        return convert_table(&section->sources[0], section->table->format, first, count,
                             (uint16_t *)out);
    }
    if (section->kind != RP_SECTION_MATRIX) return convert_vector(from, first, count, (float *)out);
    const rp_column_source columns = {read_column, read_groups, from};
    return rp_pack_strips(workers, &section->linear->matrix, (int32_t)first, (int32_t)count,
                          &columns, scratch, out);
}

static rp_status bad_weight(const rp_section *section, rp_error *err) {
    return rp_fail(err, RP_INVALID,
                   "the tensor %s%s holds a weight that is NaN, infinite or too large for %s; the "
                   "checkpoint may be damaged",
                   section->sources[0].tensor->name,
                   section->n_sources > 1 ? ", or one beside it," : "",
                   section->form == RP_AS_STORED ? "its packed format" : "a rate of decay");
}

static rp_status convert_section(const rp_workers *workers, const scaled_section *from,
                                 rp_pack_sink *sink, void *context, rp_error *err) {
    static const uint8_t padding[RP_SECTION_ALIGN];
    const rp_section *section = from->section;
    const size_t unit = unit_size(section), n_units = section->size / unit;
    const size_t most = CHUNK_SIZE / unit < n_units ? CHUNK_SIZE / unit + 1 : n_units;
    uint8_t *chunk = rp_realloc(NULL, most, unit);
    const int32_t n_inputs = section->linear ? section->linear->matrix.n_inputs : 0;
    float *scratch = rp_alloc((size_t)workers->count * n_inputs, sizeof *scratch);
    rp_status status = chunk && scratch ? RP_OK : rp_no_memory(err);
    for (size_t first = 0; status == RP_OK && first < n_units; first += most) {
        const size_t count = n_units - first < most ? n_units - first : most;
        status = convert_units(workers, from, first, count, scratch, chunk)
                     ? sink(context, chunk, count * unit, err)
                     : bad_weight(section, err);
        rp_section_drop_sources(section);
    }
    rp_free(scratch);
    rp_free(chunk);
    return status == RP_OK ? sink(context, padding, section->size % unit, err) : status;
}

static rp_status digest_section(const rp_workers *workers, const rp_section *section,
                                rp_pack_sink *sink, void *context, rp_error *err) {
    rp_digest padded[RP_SECTION_ALIGN / sizeof(rp_digest)] = {0};
    bool is_finite = false;
    RP_TRY(rp_digest_tensor(workers, section->sources[0].tensor, padded, &is_finite, err));
    if (!is_finite) return bad_weight(section, err);
    return sink(context, (const uint8_t *)padded, sizeof padded, err);
}

rp_status rp_convert(const rp_binding *binding, const rp_workers *workers, rp_pack_sink *sink,
                     void *context, rp_error *err) {
    rp_balancer *balancer = NULL;
    if (binding->is_balanced) RP_TRY(rp_balancer_create(binding, workers, &balancer, err));
    rp_status status = RP_OK;
    for (size_t i = 0; status == RP_OK && i < binding->n_sections; i++) {
        scaled_section from = {.section = &binding->sections[i]};
        if (balancer) from.factors = rp_balancer_next(balancer, from.section);
        status = from.section->kind == RP_SECTION_DIGEST
                     ? digest_section(workers, from.section, sink, context, err)
                     : convert_section(workers, &from, sink, context, err);
    }
    rp_balancer_free(&balancer);
    return status;
}
