#include "model/binding.h"

#include <stdio.h>
#include <string.h>

#include "base/alloc.h"
#include "base/half.h"
#include "model/formats.h"

#define SCALE_ENDING ".scale"

rp_status rp_binder_begin(rp_binder *binder, const rp_checkpoint *checkpoint,
                          rp_weight_format wanted, rp_binding *binding, rp_error *err) {
    *binder = (rp_binder){checkpoint, wanted, binding, "config.json", .err = err};
    *binding = (rp_binding){.used = rp_alloc(rp_checkpoint_count(checkpoint) + 1, sizeof(bool)),
                            .format = wanted};
    return binding->used ? RP_OK : rp_no_memory(err);
}

static void describe_shape(const int64_t *shape, int n_dims, char *out, size_t size) {
    size_t at = 0;
    out[0] = '\0';
    for (int i = 0; i < n_dims && at < size; i++) {
        at += (size_t)snprintf(out + at, size - at, "%s%lld", i ? ", " : "", (long long)shape[i]);
    }
}

/* Appending then cannot fail: after a tensor is taken, at most two sections are. */
static rp_status make_room(rp_binding *binding, rp_error *err) {
    if (binding->n_sections + 2 <= binding->capacity) return RP_OK;
    const size_t capacity = 2 * binding->capacity + 64;
    rp_section *sections = rp_realloc(binding->sections, capacity, sizeof *sections);
    if (!sections) return rp_no_memory(err);
    binding->sections = sections;
    binding->capacity = capacity;
    return RP_OK;
}

static bool has_shape(const rp_binder *b, const rp_tensor *tensor, const int64_t *shape,
                      int n_dims) {
    for (int i = 0, j = 0;; i++, j++) {
        while (b->skips_ones && i < tensor->n_dims && tensor->shape[i] == 1) i++;
        while (b->skips_ones && j < n_dims && shape[j] == 1) j++;
        if (i == tensor->n_dims || j == n_dims) return i == tensor->n_dims && j == n_dims;
        if (tensor->shape[i] != shape[j]) return false;
    }
}

static rp_status use_tensor(rp_binder *b, const char *name, rp_sizes sizes, bool has_integers,
                            const rp_tensor **out) {
    const rp_tensor *tensor = *out = rp_checkpoint_find(b->checkpoint, name);
    if (!tensor) return rp_fail(b->err, RP_INVALID, "the tensor %s is missing", name);
    if ((tensor->dtype == RP_DTYPE_I64) != has_integers) {
        return rp_fail(b->err, RP_UNSUPPORTED,
                       "the tensor %s has the type %s; use a copy of the model that has it in %s",
                       name, rp_dtypes[tensor->dtype].name,
                       has_integers ? "I64" : "BF16, F16 or F32");
    }
    int n_dims = 1;
    while (n_dims < RP_TENSOR_MAX_DIMS && sizes.of[n_dims] > 0) n_dims++;
    if (!has_shape(b, tensor, sizes.of, n_dims)) {
        char found[96], expected[96];
        describe_shape(tensor->shape, tensor->n_dims, found, sizeof found);
        describe_shape(sizes.of, n_dims, expected, sizeof expected);
        return rp_fail(b->err, RP_INVALID,
                       "the tensor %s has the shape [%s], but %s calls for [%s]", name, found,
                       b->described_by, expected);
    }
    b->binding->used[rp_checkpoint_index(b->checkpoint, tensor)] = true;
    return RP_OK;
}

rp_status rp_binder_take_integers(rp_binder *b, const char *name, int32_t count,
                                  const rp_tensor **out) {
    return use_tensor(b, name, RP_SIZES(count), true, out);
}

/* NULL if the checkpoint has no tensor whose name has this ending in place of ".weight". */
static const rp_tensor *use_companion(rp_binder *b, const char *name, const char *ending) {
    char other[256];
    const char *dot = strrchr(name, '.');
    snprintf(other, sizeof other, "%.*s%s", dot ? (int)(dot - name) : 0, name, ending);
    const rp_tensor *tensor = rp_checkpoint_find(b->checkpoint, other);
    if (tensor) b->binding->used[rp_checkpoint_index(b->checkpoint, tensor)] = true;
    return tensor;
}

/* In a GGUF, NVFP4's second scale is a tensor of its own. So is a scale for activations in four
 * bits, which have no use here. */
static rp_status take_scales(rp_binder *b, rp_source *source) {
    const rp_tensor *tensor = source->tensor;
    if (tensor->dtype != RP_DTYPE_NVFP4) return RP_OK;
    use_companion(b, tensor->name, ".input_scale");
    const rp_tensor *scales = use_companion(b, tensor->name, SCALE_ENDING);
    if (!scales) return RP_OK;
    const int64_t count = tensor->n_dims == 3 && scales->shape[0] > 1 ? tensor->shape[0] : 1;
    return use_tensor(b, scales->name, RP_SIZES(count), false, &source->scales);
}

rp_status rp_binder_take_rows(rp_binder *b, const char *name, rp_sizes sizes, rp_source rows,
                              rp_section *section) {
    RP_TRY(use_tensor(b, name, sizes, false, &rows.tensor));
    RP_TRY(take_scales(b, &rows));
    section->sources[section->n_sources++] = rows;
    return make_room(b->binding, b->err);
}

rp_status rp_binder_take(rp_binder *b, const char *name, rp_sizes sizes, rp_section *section) {
    rp_source all = {.n_rows = (size_t)sizes.of[0], .width = 1};
    for (int i = 1; i < RP_TENSOR_MAX_DIMS && sizes.of[i] > 0; i++)
        all.width *= (size_t)sizes.of[i];
    return rp_binder_take_rows(b, name, sizes, all, section);
}

static uint64_t round_up(uint64_t n, uint64_t unit) {
    return (n + unit - 1) / unit * unit;
}

static void append(rp_binding *binding, rp_section section, uint64_t size) {
    section.offset = binding->size;
    section.size = round_up(size, RP_SECTION_ALIGN);
    binding->size += section.size;
    binding->sections[binding->n_sections++] = section;
}

/* Gemma 4 has a factor for each expert in the place of NVFP4's, and applies it as a role of its
 * own. So the matrices must not apply it as well. */
static void release_scales(rp_binding *binding, const rp_tensor *tensor) {
    if (!strstr(tensor->name, SCALE_ENDING)) return;
    for (rp_section *s = binding->sections; s < binding->sections + binding->n_sections; s++) {
        for (int i = 0; i < s->n_sources; i++) {
            if (s->sources[i].scales == tensor) s->sources[i].scales = NULL;
        }
    }
}

/* Also notes whether another format would do as well. */
static rp_matrix choose_layout(rp_binder *b, const rp_section *section) {
    const rp_matrix layout = rp_choose_layout(b->wanted, section);
    const rp_matrix int8 = rp_choose_layout(RP_WEIGHTS_INT8, section);
    const rp_matrix int4 = rp_choose_layout(RP_WEIGHTS_INT4, section);
    b->is_unlike_int8 |= !rp_same_layout(&layout, &int8);
    b->is_unlike_int4 |= !rp_same_layout(&layout, &int4);
    return layout;
}

void rp_bind_taken_floats(rp_binder *b, rp_section floats) {
    floats.kind = RP_SECTION_FLOATS;
    release_scales(b->binding, floats.sources[0].tensor);
    const uint64_t count = (uint64_t)rp_section_rows(&floats) * floats.sources[0].width;
    append(b->binding, floats, round_up(count, RP_BLOCK) * sizeof(float));
}

rp_status rp_bind_floats(rp_binder *b, const char *name, rp_sizes sizes, float addend,
                         const float **out) {
    rp_section section = {.floats = out, .addend = addend};
    RP_TRY(rp_binder_take(b, name, sizes, &section));
    rp_bind_taken_floats(b, section);
    return RP_OK;
}

void rp_binder_scale_last(rp_binder *b, float factor) {
    b->binding->sections[b->binding->n_sections - 1].factor = factor;
}

static rp_status bind_table(rp_binder *b, const char *name, int32_t n_rows, int32_t width,
                            bool is_tied, rp_embeddings *out) {
    rp_section section = {.kind = RP_SECTION_EMBEDDINGS, .table = out};
    RP_TRY(rp_binder_take(b, name, RP_SIZES(n_rows, width), &section));
    if (rp_quantizes_table(b->wanted, section.sources[0].tensor)) {
        out->matrix = choose_layout(b, &section);
        append(b->binding, section, is_tied ? 0 : rp_matrix_size(&out->matrix));
        return RP_OK;
    }
    b->is_unlike_int4 = true;
    out->matrix = (rp_matrix){.format = rp_half_format(&section)};
    append(b->binding, section, (uint64_t)n_rows * (uint64_t)width * sizeof(uint16_t));
    return RP_OK;
}

rp_status rp_bind_table(rp_binder *b, const char *name, int32_t n_rows, int32_t width,
                        rp_embeddings *out) {
    return bind_table(b, name, n_rows, width, false, out);
}

rp_status rp_bind_tied_table(rp_binder *b, const char *name, int32_t n_rows, int32_t width,
                             rp_embeddings *out) {
    return bind_table(b, name, n_rows, width, true, out);
}

void rp_bind_tied_head(rp_binder *b, rp_section matrix, rp_embeddings *table) {
    if (rp_is_quantized(table->matrix.format)) matrix.table = table;
    rp_bind_matrix(b, (rp_section){0}, matrix, false);
    if (!matrix.table || !b->binding->is_balanced || !rp_is_rotated(&table->matrix)) return;
    append(b->binding, (rp_section){.kind = RP_SECTION_FACTORS, .table = table},
           (uint64_t)table->matrix.n_inputs * sizeof(float));
}

rp_status rp_bind_digest(rp_binder *b, const char *name, rp_sizes sizes) {
    rp_section section = {.kind = RP_SECTION_DIGEST};
    RP_TRY(rp_binder_take(b, name, sizes, &section));
    if (section.sources[0].tensor->quantized) {
        return rp_fail(b->err, RP_UNSUPPORTED,
                       "the table %s is quantized; use the model's BF16 or GGUF release", name);
    }
    append(b->binding, section, sizeof(rp_digest));
    return RP_OK;
}

void rp_bind_matrix(rp_binder *b, rp_section bias, rp_section matrix, bool keeps_16_bits) {
    rp_matrix layout =
        keeps_16_bits ? rp_choose_layout(RP_WEIGHTS_F16, &matrix) : choose_layout(b, &matrix);
    /* Balanced weights are no longer bf16 values, and f16 rounds them more finely. */
    if (keeps_16_bits && b->binding->is_balanced) layout.format = RP_MATRIX_F16;
    matrix.linear->matrix = layout;
    if (bias.n_sources) append(b->binding, bias, (uint64_t)layout.n_columns * sizeof(float));
    append(b->binding, matrix, rp_matrix_size(&layout));
}

rp_status rp_binder_check_rest(const rp_binder *b, const char *model_type,
                               bool (*is_spare)(const void *context, const char *name),
                               const void *context) {
    for (size_t i = 0; i < rp_checkpoint_count(b->checkpoint); i++) {
        const char *name = rp_checkpoint_at(b->checkpoint, i)->name;
        if (b->binding->used[i] || is_spare(context, name)) continue;
        if (rp_checkpoint_is_empty_bias(b->checkpoint, rp_checkpoint_at(b->checkpoint, i)))
            continue;
        return rp_fail(b->err, RP_UNSUPPORTED,
                       "the tensor %.200s has no place in the %s model that %s describes", name,
                       model_type, b->described_by);
    }
    return RP_OK;
}

void rp_binding_free(rp_binding *binding) {
    rp_free(binding->sections);
    rp_free(binding->used);
    *binding = (rp_binding){0};
}

static void hash_order(const rp_order *order, rp_hash *hash) {
    if (order->run > 0) rp_hash_bytes(hash, order, sizeof *order);
}

static void hash_parts(const rp_matrix *matrix, rp_hash *hash) {
    for (int i = 0; i < RP_MAX_PARTS && matrix->parts[i].n_strips > 0; i++) {
        const rp_matrix_part *part = &matrix->parts[i];
        const int32_t fields[] = {RP_CODING_VERSION, matrix->is_rotated, (int32_t)part->coding,
                                  part->block, part->n_strips};
        rp_hash_bytes(hash, fields, sizeof fields);
    }
}

/* Parts, slices, orders, factors and partial RoPE add nothing where they are not used, which keeps
 * the keys of other models' packs. */
static void hash_section(const rp_section *section, rp_hash *hash) {
    rp_hash_number(hash, section->size);
    rp_hash_number(hash, rp_float_bits(section->addend));
    rp_hash_number(hash, section->linear ? section->linear->matrix.format : 0);
    rp_hash_number(hash, section->linear ? section->linear->matrix.group : 0);
    for (int i = 0; i < section->n_sources; i++) {
        const rp_source *source = &section->sources[i];
        rp_hash_field(hash, source->tensor->name, strlen(source->tensor->name));
        if (source->first_row > 0) rp_hash_number(hash, source->first_row);
        hash_order(&source->order, hash);
        if (source->scales) rp_hash_number(hash, source->scales->size);
    }
    hash_order(&section->inputs, hash);
    if (section->linear || section->table) hash_parts(rp_section_matrix(section), hash);
    if (section->factor != 0) rp_hash_number(hash, rp_float_bits(section->factor));
    if (section->heads.rotary_size < section->heads.size) {
        rp_hash_number(hash, (uint64_t)section->heads.size);
        rp_hash_number(hash, (uint64_t)section->heads.rotary_size);
    }
}

void rp_binding_hash(const rp_binding *binding, rp_hash *hash) {
    for (size_t i = 0; i < binding->n_sections; i++) hash_section(&binding->sections[i], hash);
    if (binding->is_balanced) rp_hash_number(hash, RP_BALANCE_VERSION);
}

void rp_binding_attach(const rp_binding *binding, const uint8_t *packed) {
    for (size_t i = 0; i < binding->n_sections; i++) {
        const rp_section *section = &binding->sections[i];
        const void *data = packed + section->offset;
        switch (section->kind) {
        case RP_SECTION_EMBEDDINGS: section->table->matrix.data = data; break;
        case RP_SECTION_FLOATS: *section->floats = data; break;
        case RP_SECTION_BIAS: section->linear->bias = data; break;
        case RP_SECTION_MATRIX:
            section->linear->matrix.data = data;
            if (section->table) section->table->matrix.data = data;
            break;
        case RP_SECTION_FACTORS: section->table->factors = data; break;
        case RP_SECTION_DIGEST: break;
        }
    }
}
