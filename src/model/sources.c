#include "model/sources.h"

#include <math.h>
#include <string.h>

#include "base/file.h"
#include "base/half.h"
#include "base/math.h"
#include "format/quantized.h"

static size_t stored_place(const rp_order *order, size_t place) {
    if (order->run == 0) return place;
    const size_t run = place / (size_t)order->run, n_inner = (size_t)order->n_inner;
    return run / n_inner * (size_t)order->outer_step + run % n_inner * (size_t)order->inner_step +
           place % (size_t)order->run;
}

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

/* The source of one of a section's rows, and the tensor's element at which that row starts; or NULL
 * for padding. A matrix's rows become its columns. */
static const rp_source *find_row(const rp_section *section, size_t row, size_t *start) {
    const rp_source *source = section->sources;
    if (section->linear && section->linear->mode == RP_LINEAR_GATE) {
        source += row / RP_GATE_RUN % 2;
        row = row / RP_GATE_RUN / 2 * RP_GATE_RUN + row % RP_GATE_RUN;
    } else {
        for (int i = 1; i < section->n_sources && row >= source->n_rows; i++) {
            row -= source++->n_rows;
        }
    }
    if (row >= source->n_rows) return NULL;
    if (section->heads.size && source < section->sources + 2)
        row = stored_row(&section->heads, row);
    *start = (source->first_row + stored_place(&source->order, row)) * source->width;
    return source;
}

/* `start` is where the row would begin if its matrix were not transposed. */
static void read_transposed(const rp_source *source, size_t start, float *out) {
    const size_t n_rows = source->transposed_rows, row = start / source->width % n_rows;
    const size_t first = start - row * source->width + row;
    for (size_t i = 0; i < source->width; i++)
        rp_tensor_read(source->tensor, first + i * n_rows, 1, &out[i]);
}

/* The factor of the row that starts at this element. */
static float find_scale(const rp_source *source, size_t start) {
    if (!source->scales) return 1;
    const rp_tensor *tensor = source->tensor;
    const bool is_stack = source->scales->shape[0] > 1;
    float scale;
    rp_tensor_read(source->scales,
                   is_stack ? start / (size_t)(tensor->shape[1] * tensor->shape[2]) : 0, 1, &scale);
    return scale;
}

void rp_section_read_column(const rp_section *section, int32_t column, float *weights) {
    size_t start;
    const rp_source *source = find_row(section, (size_t)column, &start);
    if (!source) return;
    if (source->transposed_rows > 0) {
        read_transposed(source, start, weights);
        return;
    }
    const size_t run = section->inputs.run ? (size_t)section->inputs.run : source->width;
    for (size_t at = 0; at < source->width; at += run) {
        rp_tensor_read(source->tensor, start + stored_place(&section->inputs, at), run,
                       weights + at);
    }
    const float scale = find_scale(source, start);
    for (size_t i = 0; scale != 1 && i < source->width; i++) weights[i] *= scale;
}

bool rp_section_has_codes(const rp_section *section, int32_t column, rp_coding coding) {
    if (coding == RP_CODING_Q8 || rp_is_rotated(rp_section_matrix(section))) return false;
    size_t start;
    const rp_source *source = find_row(section, (size_t)column, &start);
    return !source || rp_dtypes[source->tensor->dtype].coding == coding;
}

/* Reads a row chunk by chunk, and unpacks each of the file's blocks once. */
typedef struct {
    const rp_source *source; /* NULL for padding */
    const rp_order *order;
    size_t start, held; /* the elements at which the row and `block` begin */
    float scale;
    rp_unpacked block;
} chunk_reader;

static void read_chunk(chunk_reader *r, size_t at, rp_unpacked *out, int chunk) {
    static const rp_unpacked zeros;
    if (!r->source || at >= r->source->width) {
        rp_unpacked_copy(&zeros, 0, out, chunk);
        return;
    }
    const size_t length = rp_dtypes[r->source->tensor->dtype].length;
    const size_t element = r->start + stored_place(r->order, at);
    if (at == 0 || element - r->held >= length) {
        r->held = element - element % length;
        rp_tensor_unpack(r->source->tensor, element, &r->block);
        for (size_t i = 0; r->scale != 1 && i < length / RP_SCALE_RUN; i++)
            r->block.steps[i] *= r->scale;
    }
    rp_unpacked_copy(&r->block, (int)(element - r->held) / RP_CHUNK, out, chunk);
}

bool rp_section_encode_column(const rp_section *section, int32_t column, const rp_strips *form,
                              uint8_t *strip) {
    const size_t block_size = rp_coded_layout(form->coding, form->block).size;
    chunk_reader reader = {.order = &section->inputs};
    reader.source = find_row(section, (size_t)column, &reader.start);
    if (reader.source) reader.scale = find_scale(reader.source, reader.start);
    for (size_t at = 0; at < (size_t)rp_section_matrix(section)->n_inputs; strip += block_size) {
        rp_unpacked block;
        for (int chunk = 0; chunk < form->block / RP_CHUNK; chunk++, at += RP_CHUNK)
            read_chunk(&reader, at, &block, chunk);
        if (!rp_encode_block(form->coding, form->block, &block, column % RP_STRIP, strip))
            return false;
    }
    return true;
}

/* With a rate above zero the state would grow without bound. */
static float decode(rp_float_form form, float value) {
    enum { LEAST = -200, MOST = 88 }; /* exp gives 0 and infinity in floats beyond these */
    if (form == RP_AS_STORED || isnan(value)) return value;
    if (form == RP_DECAY_RATE) return value <= 0 ? value : NAN;
    return value > MOST ? NAN : (float)-rp_math_exp(fmax(value, LEAST));
}

float rp_section_read_float(const rp_section *section, size_t index) {
    const size_t width = section->sources[0].width;
    size_t row = index / width, within = index % width, start;
    if (section->is_transposed) {
        const size_t n_rows = rp_section_rows(section);
        row = index % n_rows;
        within = index / n_rows;
    }
    const rp_source *source = find_row(section, row, &start);
    float value = 0;
    if (source && within < width) {
        rp_tensor_read(source->tensor, start + within, 1, &value);
        value = decode(section->form, value);
    }
    if (section->addend != 0) value += section->addend;
    return section->factor != 0 ? value * section->factor : value;
}

void rp_section_drop_sources(const rp_section *section) {
    for (int i = 0; i < section->n_sources; i++) {
        const rp_source *source = &section->sources[i];
        const rp_dtype_info *type = &rp_dtypes[source->tensor->dtype];
        const size_t row_size = source->width / type->length * type->size;
        const size_t n_rows = stored_place(&source->order, source->n_rows - 1) + 1;
        if (source->tensor->quantized) {
            rp_quantized_drop(source->tensor->quantized, source->first_row * source->width,
                              n_rows * source->width);
            continue;
        }
        rp_map_drop((const char *)source->tensor->data + source->first_row * row_size,
                    n_rows * row_size);
    }
}
