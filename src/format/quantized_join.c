#include "format/quantized_join.h"

#include <stdio.h>
#include <string.h>

#include "base/alloc.h"

enum { WORD_BITS = 32, MAX_CODE_BITS = 8, MAX_NAME = 400, MX_BLOCK = 32 };

typedef struct {
    const rp_part_source *source;
    int stem_size; /* of the name of the codes, up to the ending that tells the layout */
    bool is_stack, is_scattered;
    rp_quantized q;
    rp_error *err;
} joiner;

static bool ends_with(const char *name, const char *ending) {
    const size_t size = strlen(name), wanted = strlen(ending);
    return size >= wanted && strcmp(name + size - wanted, ending) == 0;
}

static bool ends_with_any(const char *name, const char *const *endings, size_t count) {
    while (count > 0 && !ends_with(name, endings[count - 1])) count--;
    return count > 0;
}

bool rp_tensor_is_raw(const rp_tensor *tensor) {
    return tensor->dtype > RP_DTYPE_I64;
}

bool rp_tensor_scales_activations(const rp_tensor *tensor) {
    static const char *const endings[] = {
        "input_scale",      "input_global_scale", "input_scale_ub", "input_zero_point",
        "activation_scale", ".output_scale",      ".q_scale",       ".k_scale",
        ".v_scale",         ".kv_scale",          ".k_zero_point",  ".v_zero_point"};
    return ends_with_any(tensor->name, endings, RP_COUNT(endings));
}

/* Leaves *out alone if there is no such tensor. */
static bool take(const joiner *j, const char *ending, rp_tensor *out) {
    char name[MAX_NAME + 32];
    snprintf(name, sizeof name, "%.*s%s", j->stem_size, j->q.codes.name, ending);
    const rp_tensor *found = j->source->take(j->source->context, name);
    if (found) *out = *found;
    return found != NULL;
}

static rp_status require(const joiner *j, const char *ending, rp_tensor *out) {
    if (take(j, ending, out)) return RP_OK;
    return rp_fail(
        j->err, RP_INVALID,
        "tensor '%.120s' holds %s codes, but '%.*s%s' is missing; use a complete copy of "
        "the model",
        j->q.codes.name, rp_dtypes[j->q.codes.dtype].name, j->stem_size < 120 ? j->stem_size : 120,
        j->q.codes.name, ending);
}

static rp_status misfit(const joiner *j, const rp_tensor *part) {
    return rp_fail(j->err, RP_UNSUPPORTED,
                   "the quantized tensor '%.120s' has a type or a shape that fits no known layout; "
                   "use another release of the model",
                   part->name);
}

static size_t last_extent(const rp_tensor *part) {
    return part->n_dims > 0 ? (size_t)part->shape[part->n_dims - 1] : 1;
}

static size_t count_blocks(size_t extent, size_t block) {
    return (extent + block - 1) / block;
}

static bool is_table(const rp_tensor *part, rp_dtype dtype, size_t n_rows, size_t n_columns) {
    return part->dtype == dtype && part->n_dims == 2 && (size_t)part->shape[0] == n_rows &&
           (size_t)part->shape[1] == n_columns;
}

/* The size of `count` blocks that cover `extent`, or 0. Only a stated size can leave the last one
 * short. */
static size_t block_size(const joiner *j, size_t extent, size_t count, bool of_rows) {
    const rp_quantization *settings = j->source->settings;
    if (count == 1 || count == extent) return extent / count;
    for (int32_t i = 0; i < settings->n_groupings; i++) {
        const rp_grouping *stated = &settings->groupings[i];
        const size_t size = (size_t)(of_rows ? stated->rows : stated->columns);
        if (size > 0 && count_blocks(extent, size) == count) return size;
    }
    return count > 0 && extent % count == 0 ? extent / count : 0;
}

/* Finds the blocks from a table of scales of this many rows and columns. */
static rp_status fit_blocks(joiner *j, size_t n_rows, size_t n_columns) {
    rp_quantized *q = &j->q;
    const size_t count = rp_part_count(&q->scales);
    if (q->scales.dtype == RP_DTYPE_U8) q->scales.dtype = RP_DTYPE_F8_E8M0;
    const bool are_floats = q->scales.dtype <= RP_DTYPE_BF16 || q->scales.dtype >= RP_DTYPE_F8_E4M3;
    if (!are_floats || count == 0 || (count != 1 && count != q->n_stacked * n_rows * n_columns)) {
        return misfit(j, &q->scales);
    }
    q->block_rows = block_size(j, q->n_rows, n_rows, true);
    q->block_columns = block_size(j, q->n_columns, n_columns, false);
    return q->block_rows > 0 && q->block_columns > 0 ? RP_OK : misfit(j, &q->scales);
}

/* For scales that are laid out as the matrix is. A list of them has one for each row. */
static rp_status fit_scales(joiner *j) {
    rp_quantized *q = &j->q;
    const size_t count = rp_part_count(&q->scales), each = count > 1 ? count / q->n_stacked : 1;
    const size_t n_columns = q->scales.n_dims == 2 + j->is_stack ? last_extent(&q->scales) : 1;
    if (n_columns == 0) return misfit(j, &q->scales);
    q->scale_row_step = n_columns;
    q->scale_column_step = 1;
    return fit_blocks(j, each / n_columns, n_columns);
}

/* For codes that are laid out as the matrix is, but for the width of a row. */
static rp_status fit_rows(joiner *j, int n_row_dims) {
    rp_quantized *q = &j->q;
    const int n_outer = q->codes.n_dims - n_row_dims;
    if (q->codes.size == 0 || n_outer < 1 || n_outer > 2) return misfit(j, &q->codes);
    j->is_stack = n_outer == 2;
    q->n_stacked = j->is_stack ? (size_t)q->codes.shape[0] : 1;
    q->n_rows = (size_t)q->codes.shape[n_outer - 1];
    q->n_columns = rp_part_count(&q->codes) / q->n_stacked / q->n_rows;
    return RP_OK;
}

/* compressed-tensors' zero points, as plain numbers or packed down each column, and its groups. */
static rp_status fit_zeros_and_groups(joiner *j) {
    rp_quantized *q = &j->q;
    const size_t bits = (size_t)q->code_packing.bits;
    j->is_scattered = take(j, "_g_idx", &q->groups);
    if (!take(j, "_zero_point", &q->zeros)) return RP_OK;
    size_t wanted = rp_part_count(&q->scales);
    if (bits > 0 && q->zeros.dtype == RP_DTYPE_I32 && q->block_rows == 1) {
        q->zero_packing = (rp_packing){(int32_t)bits, true, false, 1, q->scale_row_step};
        wanted = q->n_stacked * count_blocks(q->n_rows * bits, WORD_BITS) * q->scale_row_step;
    }
    return rp_part_count(&q->zeros) == wanted ? RP_OK : misfit(j, &q->zeros);
}

/* Two codes in a byte, the first in its low half. NVFP4 has a factor for the whole matrix. */
static rp_status fit_fp4(joiner *j, int n_row_dims) {
    rp_quantized *q = &j->q;
    RP_TRY(fit_rows(j, n_row_dims));
    q->n_columns *= 2;
    q->is_fp4 = true;
    q->code_packing = (rp_packing){.bits = 4, .line_step = q->n_columns / 8, .word_step = 1};
    RP_TRY(fit_scales(j));
    const bool is_mx = q->scales.dtype == RP_DTYPE_F8_E8M0;
    const bool fits = (is_mx || q->scales.dtype == RP_DTYPE_F8_E4M3) && q->block_rows == 1 &&
                      q->block_columns == (is_mx ? MX_BLOCK : RP_SCALE_RUN) &&
                      q->n_columns % q->block_columns == 0;
    if (!fits) return misfit(j, &q->scales);
    if (is_mx) return RP_OK;
    q->factor_divides = take(j, "_global_scale", &q->factor);
    if (!q->factor_divides) RP_TRY(require(j, "_scale_2", &q->factor));
    const size_t count = rp_part_count(&q->factor);
    return count == 1 || count == q->n_stacked ? RP_OK : misfit(j, &q->factor);
}

/* Despite its name, "scale_inv" multiplies too. */
static rp_status join_plain(joiner *j) {
    rp_quantized *q = &j->q;
    if (!take(j, "_scale_inv", &q->scales)) RP_TRY(require(j, "_scale", &q->scales));
    if (q->codes.dtype == RP_DTYPE_U8) return fit_fp4(j, 1);
    if (q->codes.dtype == RP_DTYPE_I32) return misfit(j, &q->codes);
    RP_TRY(fit_rows(j, 1));
    RP_TRY(fit_scales(j));
    return fit_zeros_and_groups(j);
}

static rp_status join_blocks(joiner *j) {
    RP_TRY(require(j, "_scales", &j->q.scales));
    return j->q.codes.dtype == RP_DTYPE_U8 ? fit_fp4(j, 2) : misfit(j, &j->q.codes);
}

/* The bits of a code, by the one stated grouping that suits the scales; or else by the matrix's
 * true shape, which is a tensor of its own. */
static rp_status find_bits(const joiner *j, size_t row_bits, size_t *out) {
    const rp_quantization *settings = j->source->settings;
    rp_tensor shape = {0};
    take(j, "_shape", &shape);
    bool is_ambiguous = false;
    *out = 0;
    for (int32_t i = 0; i < settings->n_groupings; i++) {
        const size_t bits = (size_t)settings->groupings[i].bits;
        const size_t group = (size_t)settings->groupings[i].columns;
        if (bits == 0) continue;
        if ((group ? count_blocks(row_bits / bits, group) : 1) != last_extent(&j->q.scales))
            continue;
        is_ambiguous |= *out != 0 && *out != bits;
        *out = bits;
    }
    if (*out == 0 || is_ambiguous) {
        if (!shape.name || rp_part_count(&shape) < 2) return misfit(j, &j->q.codes);
        if (!shape.data) return RP_NOT_FOUND;
        float n_columns;
        rp_tensor_read(&shape, rp_part_count(&shape) - 1, 1, &n_columns);
        *out = n_columns >= 1 && n_columns <= (float)row_bits ? row_bits / (size_t)n_columns : 0;
    }
    const bool fits = *out >= 2 && *out <= MAX_CODE_BITS && row_bits % *out == 0;
    return fits ? RP_OK : misfit(j, &j->q.codes);
}

/* Integers are stored with half their range added. */
static rp_status join_packed(joiner *j) {
    rp_quantized *q = &j->q;
    RP_TRY(require(j, "_scale", &q->scales));
    if (q->codes.dtype == RP_DTYPE_U8) {
        take(j, "_shape", &(rp_tensor){0});
        return fit_fp4(j, 1);
    }
    if (q->codes.dtype != RP_DTYPE_I32) return misfit(j, &q->codes);
    RP_TRY(fit_rows(j, 1));
    const size_t n_words = q->n_columns;
    size_t bits;
    RP_TRY(find_bits(j, n_words * WORD_BITS, &bits));
    q->n_columns = n_words * WORD_BITS / bits;
    q->code_packing = (rp_packing){.bits = (int32_t)bits, .line_step = n_words, .word_step = 1};
    q->usual_zero = 1 << (bits - 1);
    RP_TRY(fit_scales(j));
    return fit_zeros_and_groups(j);
}

/* AWQ's and GPTQ's tensors are all transposed. AWQ packs its codes along the outputs and GPTQ along
 * the inputs, and both pack their zero points along the outputs. */
static rp_status join_qweight(joiner *j) {
    rp_quantized *q = &j->q;
    const rp_quantization *settings = j->source->settings;
    if (settings->qweight == RP_QWEIGHT_UNSTATED) {
        return rp_fail(
            j->err, RP_INVALID,
            "tensor '%.120s' is quantized, but config.json names neither AWQ nor GPTQ in "
            "a 'quantization_config'; add that, with its 'quant_method'",
            q->codes.name);
    }
    RP_TRY(require(j, "scales", &q->scales));
    RP_TRY(require(j, "qzeros", &q->zeros));
    if (q->scales.n_dims != 2 || q->scales.size == 0) return misfit(j, &q->scales);
    if (q->codes.n_dims != 2 || q->codes.size == 0) return misfit(j, &q->codes);
    const bool is_awq = settings->qweight == RP_QWEIGHT_AWQ;
    const size_t n_groups = (size_t)q->scales.shape[0], n_rows = (size_t)q->scales.shape[1];
    const size_t n_words = last_extent(&q->zeros), height = (size_t)q->codes.shape[0];
    if (q->zeros.size == 0 || !is_table(&q->zeros, RP_DTYPE_I32, n_groups, n_words)) {
        return misfit(j, &q->zeros);
    }
    const size_t bits = n_words * WORD_BITS / n_rows;
    if (bits != 4 && (is_awq || (bits != 2 && bits != 3 && bits != 8))) return misfit(j, &q->zeros);
    if (!is_table(&q->codes, RP_DTYPE_I32, height, is_awq ? n_words : n_rows) ||
        n_rows * bits != n_words * WORD_BITS) {
        return misfit(j, &q->codes);
    }
    q->n_stacked = 1;
    q->n_rows = n_rows;
    q->n_columns = is_awq ? height : height * WORD_BITS / bits;
    q->zero_packing = (rp_packing){(int32_t)bits, true, is_awq, n_words, 1};
    q->code_packing =
        is_awq ? q->zero_packing : (rp_packing){(int32_t)bits, false, false, 1, n_rows};
    q->zeros_lack_one = settings->qweight == RP_QWEIGHT_GPTQ;
    q->scale_row_step = 1;
    q->scale_column_step = n_rows;
    j->is_scattered = take(j, "g_idx", &q->groups) && settings->act_order && n_groups > 1;
    return fit_blocks(j, n_rows, n_groups);
}

/* The GGUF type whose blocks can hold the same codes, or F32 if there is none. */
static rp_dtype nearest_dtype(const joiner *j) {
    const rp_quantized *q = &j->q;
    const int32_t bits = q->code_packing.bits;
    if (bits == 0 || bits > 4 || j->is_scattered) return RP_DTYPE_F32;
    const rp_dtype dtype = !q->is_fp4       ? RP_DTYPE_Q4_1
                           : q->factor.name ? RP_DTYPE_NVFP4
                                            : RP_DTYPE_MXFP4;
    const bool fits = q->n_columns % rp_dtypes[dtype].length == 0 &&
                      (q->is_fp4 || q->block_columns % RP_INTEGER_RUN == 0);
    return fits ? dtype : RP_DTYPE_F32;
}

static rp_status finish(const joiner *j, const char *ending, rp_joined **out) {
    const rp_quantized *q = &j->q;
    if (q->groups.name &&
        (q->groups.dtype != RP_DTYPE_I32 || rp_part_count(&q->groups) != q->n_columns)) {
        return misfit(j, &q->groups);
    }
    const size_t name_size = (size_t)j->stem_size + strlen(ending) + 1;
    rp_joined *joined = *out = rp_alloc(1, sizeof *joined + name_size);
    if (!joined) return rp_no_memory(j->err);
    snprintf(joined->name, name_size, "%.*s%s", j->stem_size, q->codes.name, ending);
    joined->quantized = *q;
    rp_tensor *tensor = &joined->tensor;
    *tensor = (rp_tensor){joined->name, nearest_dtype(j), .quantized = &joined->quantized};
    if (j->is_stack) tensor->shape[tensor->n_dims++] = (int64_t)q->n_stacked;
    tensor->shape[tensor->n_dims++] = (int64_t)q->n_rows;
    tensor->shape[tensor->n_dims++] = (int64_t)q->n_columns;
    return RP_OK;
}

/* Scales and zero points may have the types of codes too. Stacked experts' names end in "_proj". */
static bool holds_codes(const rp_tensor *tensor) {
    static const char *const endings[] = {"weight", "_packed", "_blocks", "_proj"};
    return rp_tensor_is_raw(tensor) && ends_with_any(tensor->name, endings, RP_COUNT(endings));
}

rp_status rp_quantized_join(const rp_part_source *source, const rp_tensor *codes, rp_joined **out,
                            rp_error *err) {
    static const struct {
        const char *ending, *instead;
        rp_status (*join)(joiner *j);
    } layouts[] = {
        {"qweight", "weight", join_qweight},
        {"_packed", "", join_packed},
        {"_blocks", ".weight", join_blocks},
        {"", "", join_plain},
    };
    *out = NULL;
    const size_t size = strlen(codes->name);
    if (!holds_codes(codes) || size > MAX_NAME) return RP_OK;
    for (size_t i = 0; i < RP_COUNT(layouts); i++) {
        if (!ends_with(codes->name, layouts[i].ending)) continue;
        const size_t stem_size = size - strlen(layouts[i].ending);
        joiner j = {source, (int)stem_size, .q = {.codes = *codes}, .err = err};
        RP_TRY(layouts[i].join(&j));
        return finish(&j, layouts[i].instead, out);
    }
    return RP_OK;
}
