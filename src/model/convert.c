#include "model/convert.h"

#include <math.h>
#include <stdatomic.h>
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

/* Some of a part's strips, which the threads pack side by side. */
typedef struct {
    const rp_kernels *kernels;
    const scaled_section *from;
    rp_strips strips;
    float *scratch; /* a column for each thread */
    uint8_t *out;
    atomic_bool failed;
} packing;

static bool pack_column(const packing *p, int32_t column, float *weights, uint8_t *strip) {
    const rp_section *section = p->from->section;
    if (rp_section_has_codes(section, column, p->strips.coding))
        return rp_section_encode_column(section, column, &p->strips, strip);
    const rp_matrix *layout = rp_section_matrix(section);
    const float *inputs = p->from->factors.inputs, *outputs = p->from->factors.outputs;
    const float factor = outputs ? outputs[column] : 1;
    const size_t n = section->sources[0].width;
    memset(weights, 0, (size_t)layout->n_inputs * sizeof *weights);
    rp_section_read_column(section, column, weights);
    for (size_t i = 0; inputs && i < n; i++) weights[i] *= inputs[i];
    for (size_t i = 0; factor != 1 && i < n; i++) weights[i] *= factor;
    return rp_pack_column(p->kernels, layout, weights, column, strip);
}

static void pack_strip(void *context, int task, int thread) {
    packing *p = context;
    float *scratch = p->scratch + (size_t)thread * rp_section_matrix(p->from->section)->n_inputs;
    const int32_t first = (p->strips.first + task * p->strips.step) * RP_STRIP;
    for (int32_t column = first; column < first + RP_STRIP; column++) {
        if (!pack_column(p, column, scratch, p->out + (size_t)task * p->strips.size))
            atomic_store(&p->failed, true);
    }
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

/* A section is made of pieces of one size, or a matrix of such a list for each part. */
typedef struct {
    size_t size, count;
    rp_strips strips; /* if those are the pieces */
} piece_list;

static bool has_strips(const rp_section *section) {
    return section->kind == RP_SECTION_MATRIX || (section->kind == RP_SECTION_EMBEDDINGS &&
                                                  rp_is_quantized(section->table->matrix.format));
}

static piece_list find_pieces(const rp_section *section, int part) {
    if (has_strips(section)) {
        const rp_matrix *layout = rp_section_matrix(section);
        const rp_strips strips = rp_part_strips(layout, part, 0, layout->n_columns);
        return (piece_list){strips.size, (size_t)strips.count, strips};
    }
    const size_t size = section->kind == RP_SECTION_EMBEDDINGS ? sizeof(uint16_t) : sizeof(float);
    return (piece_list){size, .count = part == 0 ? section->size / size : 0};
}

static bool convert_pieces(const rp_workers *workers, const scaled_section *from, rp_strips strips,
                           size_t first, size_t count, float *scratch, uint8_t *out) {
    const rp_section *section = from->section;
    if (has_strips(section)) {
        strips.first += (int32_t)first * strips.step;
        packing p = {workers->kernels, from, strips, scratch, out, false};
        rp_pool_run(workers->pool, pack_strip, &p, (int)count);
        return !atomic_load(&p.failed);
    }
    if (section->kind == RP_SECTION_EMBEDDINGS) {
        return convert_table(&section->sources[0], section->table->matrix.format, first, count,
                             (uint16_t *)out);
    }
    if (section->kind != RP_SECTION_FACTORS)
        return convert_vector(from, first, count, (float *)out);
    const float *factors = from->factors.inputs;
    for (size_t i = 0; i < count; i++) ((float *)out)[i] = factors ? 1 / factors[first + i] : 1;
    return true;
}

static rp_status bad_weight(const rp_section *section, rp_error *err) {
    return rp_fail(err, RP_INVALID,
                   "the tensor %s%s holds a weight that is NaN, infinite or too large for %s; the "
                   "checkpoint may be damaged",
                   section->sources[0].tensor->name,
                   section->n_sources > 1 ? ", or one beside it," : "",
                   section->form == RP_AS_STORED ? "its packed format" : "a rate of decay");
}

static rp_status convert_list(const rp_workers *workers, const scaled_section *from,
                              const piece_list *list, rp_pack_sink *sink, void *context,
                              rp_error *err) {
    const rp_section *section = from->section;
    const size_t most =
        CHUNK_SIZE / list->size < list->count ? CHUNK_SIZE / list->size + 1 : list->count;
    uint8_t *chunk = rp_realloc(NULL, most, list->size);
    const int32_t n_inputs = has_strips(section) ? rp_section_matrix(section)->n_inputs : 0;
    float *scratch = rp_alloc((size_t)workers->count * n_inputs, sizeof *scratch);
    rp_status status = chunk && scratch ? RP_OK : rp_no_memory(err);
    for (size_t first = 0; status == RP_OK && first < list->count; first += most) {
        const size_t count = list->count - first < most ? list->count - first : most;
        status = convert_pieces(workers, from, list->strips, first, count, scratch, chunk)
                     ? sink(context, chunk, count * list->size, err)
                     : bad_weight(section, err);
        rp_section_drop_sources(section);
    }
    rp_free(scratch);
    rp_free(chunk);
    return status;
}

static rp_status convert_section(const rp_workers *workers, const scaled_section *from,
                                 rp_pack_sink *sink, void *context, rp_error *err) {
    static const uint8_t padding[RP_SECTION_ALIGN];
    size_t left = from->section->size;
    for (int part = 0; part < RP_MAX_PARTS && left > 0; part++) {
        const piece_list list = find_pieces(from->section, part);
        if (list.count == 0) break;
        RP_TRY(convert_list(workers, from, &list, sink, context, err));
        left -= list.count * list.size;
    }
    return sink(context, padding, left, err);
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
