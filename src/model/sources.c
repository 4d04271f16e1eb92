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

void rp_section_read_column(const void *context, int32_t column, float *weights) {
    const rp_section *section = context;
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
}

/* Q4_K's steps and minimums are products, which are rounded to f16. The other types' are exact. */
bool rp_section_read_groups(const void *context, int32_t column, rp_int4_group *groups) {
    const rp_section *section = context;
    size_t start;
    const rp_source *source = find_row(section, (size_t)column, &start);
    if (!source || rp_dtypes[source->tensor->dtype].coding != RP_CODING_Q4) return false;
    if (source->width % RP_INT4_GROUP != 0 || section->inputs.run % RP_INT4_GROUP != 0)
        return false;
    const size_t length = rp_dtypes[source->tensor->dtype].length;
    rp_unpacked block;
    for (size_t at = 0, unpacked = 0; at < source->width; at += RP_INT4_GROUP, groups++) {
        const size_t element = start + stored_place(&section->inputs, at), i = element % length;
        if (at == 0 || element - i != unpacked) rp_tensor_unpack(source->tensor, element, &block);
        unpacked = element - i;
        memcpy(groups->codes, block.codes + i, sizeof groups->codes);
        groups->step = rp_float_to_f16(block.steps[i / RP_SCALE_RUN]);
        groups->minimum = rp_float_to_f16(block.minimums[i / RP_SCALE_RUN]);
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
