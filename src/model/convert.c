#include "model/convert.h"

#include <math.h>
#include <string.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/half.h"

enum { CHUNK_SIZE = 4 << 20 };

/* The stored row that goes to this place among the heads. Rows that RoPE leaves alone fill the
 * pairs after those that it turns. */
static size_t stored_row(const rp_head_order *heads, size_t place) {
    const size_t within = place % (size_t)heads->size, first = place - within;
    const size_t half = (size_t)heads->size / 2, turned = (size_t)heads->rotary_size / 2;
    const size_t pair = within % half, side = within / half;
    if (heads->side_by_side) return first + 2 * pair + side;
    if (pair < turned) return first + side * turned + pair;
    return first + 2 * turned + side * (half - turned) + (pair - turned);
}

/* The source that makes a column, and the tensor's element at which it starts; or NULL for padding.
 */
static const rp_source *find_column(const rp_section *section, int32_t column, size_t *start) {
    const rp_source *source = section->sources;
    size_t row = (size_t)column;
    if (section->linear->mode == RP_LINEAR_GATE) {
        source += column / RP_GATE_RUN % 2;
        row = (size_t)(column / (2 * RP_GATE_RUN) * RP_GATE_RUN) + column % RP_GATE_RUN;
    } else {
        for (int i = 1; i < section->n_sources && row >= source->n_rows; i++) {
            row -= source++->n_rows;
        }
    }
    if (row >= source->n_rows) return NULL;
    if (section->heads.size && source < section->sources + 2)
        row = stored_row(&section->heads, row);
    *start = (source->first_row + row) * source->width;
    return source;
}

static void read_column(const void *section, int32_t column, float *weights) {
    size_t start;
    const rp_source *source = find_column(section, column, &start);
    if (source) rp_tensor_read(source->tensor, start, source->width, weights);
}

/* Q4_K's steps and minimums are products, which are rounded to f16. The other types' are exact. */
static bool read_groups(const void *section, int32_t column, rp_int4_group *groups) {
    size_t start;
    const rp_source *source = find_column(section, column, &start);
    if (!source || !rp_dtypes[source->tensor->dtype].has_nibbles) return false;
    const size_t length = rp_dtypes[source->tensor->dtype].length;
    for (size_t at = 0; at < source->width; at += length) {
        rp_unpacked block;
        rp_tensor_unpack(source->tensor, start + at, &block);
        for (size_t i = 0; i < length; i += RP_INT4_GROUP, groups++) {
            memcpy(groups->codes, block.codes + i, sizeof groups->codes);
            groups->step = rp_float_to_f16(block.steps[i / RP_SCALE_RUN]);
            groups->minimum = rp_float_to_f16(block.minimums[i / RP_SCALE_RUN]);
        }
    }
    return true;
}

static size_t count_elements(const rp_tensor *tensor) {
    return (size_t)tensor->shape[0] * rp_tensor_row_length(tensor);
}

static bool convert_vector(const rp_section *section, size_t first, size_t count, float *out) {
    bool finite = true;
    for (size_t i = 0; i < count; i++) {
        out[i] = 0;
        if (section->kind == RP_SECTION_BIAS) {
            read_column(section, (int32_t)(first + i), &out[i]);
        } else if (first + i < count_elements(section->sources[0].tensor)) {
            rp_tensor_read(section->sources[0].tensor, first + i, 1, &out[i]);
        }
        if (section->addend != 0) out[i] += section->addend;
        if (section->factor != 0) out[i] *= section->factor;
        finite &= isfinite(out[i]) != 0;
    }
    return finite;
}

static bool convert_table(const rp_tensor *table, rp_matrix_format format, size_t first,
                          size_t count, uint16_t *out) {
    const size_t total = count_elements(table);
    memset(out, 0, count * sizeof *out);
    const size_t end = first + count < total ? first + count : total;
    float values[1024];
    for (size_t at = first; at < end; at += RP_COUNT(values)) {
        const size_t n = end - at < RP_COUNT(values) ? end - at : RP_COUNT(values);
        rp_tensor_read(table, at, n, values);
        if (!rp_pack_halves(format, values, n, 1, out + (at - first))) return false;
    }
    return true;
}

/* The size of the pieces that a section is made of. */
static size_t unit_size(const rp_section *section) {
    if (section->kind == RP_SECTION_MATRIX) return rp_strip_size(&section->linear->matrix);
    return section->kind == RP_SECTION_EMBEDDINGS ? sizeof(uint16_t) : sizeof(float);
}

static bool convert_units(const rp_workers *workers, const rp_section *section, size_t first,
                          size_t count, float *scratch, uint8_t *out) {
    if (section->kind == RP_SECTION_EMBEDDINGS) {
        return convert_table(section->sources[0].tensor, section->table->format, first, count,
                             (uint16_t *)out);
    }
    if (section->kind != RP_SECTION_MATRIX)
        return convert_vector(section, first, count, (float *)out);
    return rp_pack_strips(workers, &section->linear->matrix, (int32_t)first, (int32_t)count,
                          &(rp_column_source){read_column, read_groups, section}, scratch, out);
}

static rp_status bad_weight(const rp_section *section, rp_error *err) {
    return rp_fail(err, RP_INVALID,
                   "the tensor %s%s holds a weight that is NaN, infinite or too large for its "
                   "packed format; the checkpoint may be damaged",
                   section->sources[0].tensor->name,
                   section->n_sources > 1 ? ", or one beside it," : "");
}

static void drop_source(const rp_source *source) {
    const rp_dtype_info *type = &rp_dtypes[source->tensor->dtype];
    const size_t row_size = source->width / type->length * type->size;
    rp_map_drop((const char *)source->tensor->data + source->first_row * row_size,
                source->n_rows * row_size);
}

static rp_status convert_section(const rp_workers *workers, const rp_section *section,
                                 rp_pack_sink *sink, void *context, rp_error *err) {
    static const uint8_t padding[RP_SECTION_ALIGN];
    const size_t unit = unit_size(section), n_units = section->size / unit;
    const size_t most = CHUNK_SIZE / unit < n_units ? CHUNK_SIZE / unit + 1 : n_units;
    uint8_t *chunk = rp_realloc(NULL, most, unit);
    const int32_t n_inputs = section->linear ? section->linear->matrix.n_inputs : 0;
    float *scratch = rp_alloc((size_t)workers->count * n_inputs, sizeof *scratch);
    rp_status status = chunk && scratch ? RP_OK : rp_no_memory(err);
    for (size_t first = 0; status == RP_OK && first < n_units; first += most) {
        const size_t count = n_units - first < most ? n_units - first : most;
        status = convert_units(workers, section, first, count, scratch, chunk)
                     ? sink(context, chunk, count * unit, err)
                     : bad_weight(section, err);
        for (int i = 0; i < section->n_sources; i++) drop_source(&section->sources[i]);
    }
    rp_free(scratch);
    rp_free(chunk);
    return status == RP_OK ? sink(context, padding, section->size % unit, err) : status;
}

rp_status rp_convert(const rp_binding *binding, const rp_workers *workers, rp_pack_sink *sink,
                     void *context, rp_error *err) {
    for (size_t i = 0; i < binding->n_sections; i++) {
        RP_TRY(convert_section(workers, &binding->sections[i], sink, context, err));
    }
    return RP_OK;
}
