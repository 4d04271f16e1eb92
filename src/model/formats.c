#include "model/formats.h"

_Static_assert((int)RP_MAX_SOURCES <= (int)RP_MAX_PARTS, "each source may become a part");
_Static_assert((int)RP_GATE_RUN == (int)RP_STRIP, "a strip has only gate or only up columns");

static const rp_dtype_info *type_of(const rp_section *section, int source) {
    return &rp_dtypes[section->sources[source].tensor->dtype];
}

static rp_activation output_of(const rp_section *section) {
    return section->linear ? section->linear->output : RP_LOGITS;
}

static bool is_gated(const rp_section *section) {
    return section->linear && section->linear->mode == RP_LINEAR_GATE;
}

static int32_t count_columns(const rp_section *section, int source) {
    const int32_t rows = (int32_t)section->sources[source].n_rows;
    return is_gated(section) ? rp_round_up(rows, RP_GATE_RUN) : rows;
}

rp_matrix_format rp_half_format(const rp_section *section) {
    for (int i = 0; i < section->n_sources; i++) {
        if (section->sources[i].tensor->dtype != RP_DTYPE_BF16) return RP_MATRIX_F16;
    }
    return RP_MATRIX_BF16;
}

bool rp_quantizes_table(rp_weight_format wanted, const rp_tensor *table) {
    return wanted == RP_WEIGHTS_INT4 ||
           (wanted != RP_WEIGHTS_F16 && rp_dtypes[table->dtype].unpack);
}

/* Codings. */

static int count_bits(rp_coding coding) {
    return rp_codings[coding].low_bits + rp_codings[coding].high_bits;
}

/* Whether a block's steps must all come from one block of the file. */
static bool needs_whole_blocks(rp_coding coding) {
    return rp_codings[coding].runs == RP_RUNS_NIBBLES || rp_codings[coding].runs == RP_RUNS_ODD;
}

/* The coding that keeps a source's codes, or RP_CODING_Q8 if there is none. */
static rp_coding stored_coding(const rp_section *section, int source) {
    const rp_coding coding = type_of(section, source)->coding;
    const int32_t unit = needs_whole_blocks(coding) ? RP_BLOCK : RP_CHUNK;
    const bool is_cut = section->sources[source].transposed_rows > 0 ||
                        section->sources[source].width % RP_CHUNK != 0 ||
                        section->inputs.run % unit != 0;
    return is_cut ? RP_CODING_Q8 : coding;
}

/* An error in attention's values or in the logits costs the most for its share of the weights. */
static rp_coding int4_coding(const rp_section *section, int source) {
    const bool makes_values = section->heads.size > 0 && source == 2;
    const rp_coding stored = stored_coding(section, source);
    if (count_bits(stored) <= 4) return stored;
    return makes_values || output_of(section) == RP_LOGITS ? RP_CODING_Q5 : RP_CODING_Q4;
}

/* Gives each run of sources with one coding a part. False if a part would end within a strip. */
static bool find_parts(const rp_section *section, const rp_coding *codings, rp_matrix *layout) {
    int n_parts = 0;
    for (int32_t i = 0, end = 0, first_strip = 0; i < section->n_sources; i++) {
        const bool is_last = i + 1 == section->n_sources;
        end += count_columns(section, i);
        if (!is_last && codings[i + 1] == codings[i]) continue;
        if (!is_last && end % RP_STRIP != 0) return false;
        const int32_t n_strips = rp_divide_up(end, RP_STRIP) - first_strip;
        layout->parts[n_parts++] = (rp_matrix_part){.coding = codings[i], .n_strips = n_strips};
        first_strip += n_strips;
    }
    layout->alternates = is_gated(section) && n_parts > 1;
    return true;
}

/* Groups and blocks. */

/* The largest multiple of `unit`, up to `most`, that divides n. `unit` does. */
static int32_t largest_divisor(int32_t n, int32_t unit, int32_t most) {
    int32_t divisor = most / unit * unit;
    while (divisor > unit && n % divisor != 0) divisor -= unit;
    return divisor;
}

/* What a block's length must divide: the inputs; or if they are reordered, a power of two at which
 * both their runs and the file's blocks begin. */
static int32_t block_bound(const rp_section *section, const rp_matrix *layout) {
    bool is_whole = false;
    for (int i = 0; i < RP_MAX_PARTS; i++) is_whole |= needs_whole_blocks(layout->parts[i].coding);
    const int32_t run = section->inputs.run;
    return is_whole && run > 0 ? run & -run : layout->n_inputs;
}

/* Larger groups are faster and smaller ones more accurate. The heads and the logits gain most for
 * their share of a prefill's work. Rows that are not rotated keep their outliers, so they need
 * small groups; and smaller ones where the file's own engine would round them 32 at a time. */
static int32_t choose_group(const rp_section *section, const rp_matrix *layout) {
    int32_t most = rp_is_rotated(layout) ? 3 * RP_BLOCK : 2 * RP_BLOCK;
    const bool is_fitted = layout->format == RP_MATRIX_CODED && layout->is_rotated;
    for (int i = 0; i < section->n_sources && !is_fitted; i++) {
        const rp_dtype_info *type = type_of(section, i);
        if (type->unpack && type->length <= RP_BLOCK) most = RP_BLOCK;
    }
    const rp_activation output = output_of(section);
    if (output == RP_HEADS || output == RP_LOGITS) most = RP_BLOCK;
    return largest_divisor(block_bound(section, layout), RP_BLOCK, most);
}

/* Whether a matrix keeps a GGUF file's blocks of 32. Its rows are then rounded 32 at a time
 * too, since with more of them under one scale it would be less accurate than in llama.cpp. */
static bool keeps_short_blocks(const rp_section *section, const rp_matrix *layout) {
    for (int i = 0; i < section->n_sources && !rp_is_rotated(layout); i++) {
        const rp_dtype_info *type = type_of(section, i);
        if (section->sources[i].tensor->quantized) continue;
        if (type->length == RP_MIN_GROUP && type->coding != RP_CODING_Q8) return true;
    }
    return false;
}

/* A short block widens with less rounding, and a long one takes fewer bytes. Codings of 4 and 5
 * bits can afford the short one. The others follow their files' blocks. */
static int32_t choose_block(rp_coding coding, int32_t bound, const rp_matrix *layout) {
    if (coding == RP_CODING_Q8) return layout->group;
    const int32_t longest = largest_divisor(bound, layout->group, RP_MAX_BLOCK_LENGTH);
    const bool may_be_short =
        rp_codings[coding].low_bits == 4 && coding != RP_CODING_Q6 && !needs_whole_blocks(coding);
    return may_be_short && !layout->is_rotated && longest == RP_MAX_BLOCK_LENGTH ? longest / 2
                                                                                 : longest;
}

/* Leaves an int8 layout as it is if no source has a coding of fewer bits. */
static void choose_codings(rp_weight_format wanted, const rp_section *section, rp_matrix *layout) {
    rp_coding codings[RP_MAX_SOURCES], widest = RP_CODING_Q4;
    bool is_narrow = false, keeps_codes = false;
    for (int i = 0; i < section->n_sources; i++) {
        const rp_coding stored = stored_coding(section, i);
        codings[i] = wanted == RP_WEIGHTS_INT4 ? int4_coding(section, i) : stored;
        is_narrow |= codings[i] != RP_CODING_Q8;
        keeps_codes |= codings[i] == stored && stored != RP_CODING_Q8;
        if (count_bits(codings[i]) > 4) widest = RP_CODING_Q5;
    }
    if (!is_narrow) return;
    rp_matrix coded = *layout;
    coded.format = RP_MATRIX_CODED;
    coded.is_rotated = !keeps_codes;
    if (!find_parts(section, codings, &coded)) {
        if (wanted != RP_WEIGHTS_INT4) return;
        coded =
            (rp_matrix){.format = RP_MATRIX_CODED,
                        .n_inputs = layout->n_inputs,
                        .n_columns = layout->n_columns,
                        .is_rotated = true,
                        .parts = {{.coding = widest, .n_strips = layout->n_columns / RP_STRIP}}};
    }
    *layout = coded;
}

rp_matrix rp_choose_layout(rp_weight_format wanted, const rp_section *section) {
    int32_t n_columns = 0;
    for (int i = 0; i < section->n_sources; i++) n_columns += count_columns(section, i);
    rp_matrix layout = {.format = RP_MATRIX_INT8,
                        .n_inputs = rp_round_up((int32_t)section->sources[0].width, RP_BLOCK),
                        .n_columns = rp_round_up(n_columns, RP_STRIP)};
    if (wanted == RP_WEIGHTS_AUTO || wanted == RP_WEIGHTS_INT4)
        choose_codings(wanted, section, &layout);
    layout.group = choose_group(section, &layout);
    for (rp_matrix_part *part = layout.parts; part < layout.parts + RP_MAX_PARTS && part->n_strips;
         part++)
        part->block = (int16_t)choose_block(part->coding, block_bound(section, &layout), &layout);
    if (keeps_short_blocks(section, &layout)) layout.group = RP_MIN_GROUP;
    if (wanted == RP_WEIGHTS_F16) layout.format = rp_half_format(section);
    return layout;
}

bool rp_same_layout(const rp_matrix *a, const rp_matrix *b) {
    bool same = a->format == b->format && rp_take_same_rows(a, b);
    for (int i = 0; i < RP_MAX_PARTS; i++) {
        const rp_matrix_part *x = &a->parts[i], *y = &b->parts[i];
        same &= x->coding == y->coding && x->block == y->block && x->n_strips == y->n_strips;
    }
    return same;
}
