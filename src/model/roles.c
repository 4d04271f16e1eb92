#include "model/roles.h"

#include <stdio.h>
#include <string.h>

static const struct {
    const char *body, *head;
} namings[] = {{"model.", "lm_head.weight"},
               {"language_model.model.", "language_model.lm_head.weight"},
               {"model.language_model.", "lm_head.weight"},
               {"model.text_model.", "lm_head.weight"},
               {"backbone.", "lm_head.weight"}};

static bool has_own_name(const rp_role_binder *b, rp_tensor_role role) {
    return rp_tensor_name_in(b->config->family->tensors, role, b->config->is_gguf, 0) != NULL;
}

/* NULL after the role's last name in this format. */
static const char *rule_at(const rp_role_binder *b, rp_tensor_role role, int index) {
    return rp_tensor_name_in(has_own_name(b, role) ? b->config->family->tensors : rp_usual_tensors,
                             role, b->config->is_gguf, index);
}

static rp_tensor_name spell(const rp_role_binder *b, const char *rule, const char *ending) {
    char layer[24] = "", expert[12] = "";
    if (b->layer >= 0) {
        snprintf(layer, sizeof layer, "%s.%d.", b->config->is_gguf ? "blk" : "layers", b->layer);
    }
    const size_t n_before = strcspn(rule, "#$");
    const char *rest = rule + n_before;
    if (*rest == '#') {
        snprintf(expert, sizeof expert, "%d", b->expert);
        rest++;
    }
    const bool is_whole = strchr(rest, '$') && strcmp(ending, ".weight") == 0;
    rp_tensor_name out;
    snprintf(out.text, sizeof out.text, "%s%s%.*s%s%.*s%s", b->body, layer, (int)n_before, rule,
             expert, (int)strcspn(rest, "$"), rest, is_whole ? "" : ending);
    return out;
}

/* NULL if the checkpoint has none of the role's names. */
static const char *stored_rule(const rp_role_binder *b, rp_tensor_role role) {
    const char *rule;
    for (int i = 0; (rule = rule_at(b, role, i)); i++) {
        if (rp_checkpoint_find(b->to->checkpoint, spell(b, rule, ".weight").text)) break;
    }
    return rule;
}

static const char *find_rule(const rp_role_binder *b, rp_tensor_role role) {
    const char *stored = stored_rule(b, role);
    return stored ? stored : rule_at(b, role, 0);
}

rp_tensor_name rp_role_name(const rp_role_binder *b, rp_tensor_role role) {
    return spell(b, find_rule(b, role), ".weight");
}

bool rp_role_exists(const rp_role_binder *b, rp_tensor_role role) {
    return stored_rule(b, role) != NULL;
}

void rp_role_leave_aside(const rp_role_binder *b, rp_tensor_role role) {
    static const char *const endings[] = {".weight", ".bias"};
    for (size_t i = 0; i < RP_COUNT(endings); i++) {
        const rp_tensor *tensor =
            rp_checkpoint_find(b->to->checkpoint, spell(b, find_rule(b, role), endings[i]).text);
        if (tensor) b->to->binding->used[rp_checkpoint_index(b->to->checkpoint, tensor)] = true;
    }
}

rp_role_binder rp_role_binder_begin(const rp_config *config, rp_binder *to) {
    rp_role_binder b = {config, to, "", "output.weight", .layer = -1, .expert = -1};
    for (size_t i = RP_COUNT(namings); !config->is_gguf && i-- > 0;) {
        b.body = namings[i].body;
        b.head = namings[i].head;
        if (rp_role_exists(&b, RP_ROLE_FINAL_NORM)) break;
    }
    return b;
}

static bool is_interleaved(const rp_role_binder *b) {
    return b->expert >= 0 && b->config->family->interleaves_experts && !b->config->is_gguf;
}

static rp_status take(rp_role_binder *b, const rp_role_rows *rows, const char *ending, rp_sizes row,
                      rp_section *section) {
    const char *rule = find_rule(b, rows->role);
    const bool is_stacked = b->expert >= 0 && !strchr(rule, '#');
    rp_sizes sizes = RP_SIZES(rows->total, row.of[0], row.of[1]);
    rp_source source = {.first_row = (size_t)rows->first,
                        .n_rows = (size_t)rows->count,
                        .width = (size_t)(row.of[0] ? row.of[0] : 1) * (row.of[1] ? row.of[1] : 1),
                        .order = rows->order};
    if (is_stacked) {
        sizes = RP_SIZES(b->config->spec.layers[b->layer].ffn.n_experts, rows->total, row.of[0]);
        source.first_row += (size_t)b->expert * (size_t)rows->total;
    }
    if (is_interleaved(b) && row.of[0] > 0 && strchr(rule, '$')) {
        sizes = RP_SIZES(sizes.of[0], row.of[0], rows->total);
        source.transposed_rows = (size_t)rows->total;
    }
    return rp_binder_take_rows(b->to, spell(b, rule, ending).text, sizes, source, section);
}

rp_status rp_take_weight_rows(rp_role_binder *b, const rp_role_rows *rows, rp_sizes row,
                              rp_section *section) {
    return take(b, rows, ".weight", row, section);
}

rp_status rp_take_bias_rows(rp_role_binder *b, const rp_role_rows *rows, rp_section *section) {
    return take(b, rows, is_interleaved(b) ? "_bias" : ".bias", RP_SIZES(0), section);
}

rp_status rp_bind_gain(rp_role_binder *b, rp_tensor_role role, int32_t size, rp_head_order heads,
                       const float **gain) {
    const rp_role_rows rows = rp_all_rows(role, size);
    rp_section section = {.floats = gain, .addend = b->config->gain_offset, .heads = heads};
    RP_TRY(rp_take_weight_rows(b, &rows, RP_SIZES(0), &section));
    rp_bind_taken_floats(b->to, section);
    return RP_OK;
}

rp_status rp_bind_norm(rp_role_binder *b, rp_tensor_role role, const float **gain) {
    return rp_bind_gain(b, role, b->config->spec.hidden_size, (rp_head_order){0}, gain);
}

/* Some families always fuse, and llama.cpp's converter does so on request. If the checkpoint has
 * neither form, the family's own is the one that is reported as missing. */
static bool is_fused(const rp_role_binder *b, const rp_linear_recipe *recipe) {
    return rp_role_exists(b, recipe->fused) ||
           (has_own_name(b, recipe->fused) && !rp_role_exists(b, recipe->parts[0].role));
}

/* The same rows within the fused tensor, which has each role once, in the order of rp_tensor_role.
 */
static rp_role_rows within_fused(const rp_linear_recipe *recipe, rp_role_rows rows) {
    const rp_tensor_role own = rows.role;
    rows.role = recipe->fused;
    rows.total = 0;
    for (int i = 0; i < RP_MAX_SOURCES; i++) {
        const rp_role_rows *part = &recipe->parts[i];
        bool is_repeat = false;
        for (int j = 0; j < i; j++) is_repeat |= recipe->parts[j].role == part->role;
        if (is_repeat) continue;
        rows.total += part->total;
        if (part->role < own) rows.first += part->total;
    }
    return rows;
}

rp_status rp_bind_linear(rp_role_binder *b, const rp_linear_recipe *recipe, rp_linear *linear) {
    rp_section bias = {.kind = RP_SECTION_BIAS, .linear = linear, .heads = recipe->heads};
    rp_section matrix = {.kind = RP_SECTION_MATRIX,
                         .linear = linear,
                         .heads = recipe->heads,
                         .inputs = recipe->inputs};
    const bool fused = is_fused(b, recipe);
    for (int i = 0; i < RP_MAX_SOURCES && recipe->parts[i].role != RP_ROLE_NONE; i++) {
        rp_role_rows rows = fused ? within_fused(recipe, recipe->parts[i]) : recipe->parts[i];
        if (fused && is_interleaved(b)) {
            rows.first = i;
            rows.order = rp_interleaved(1, 2);
        }
        RP_TRY(rp_take_weight_rows(b, &rows, RP_SIZES(recipe->n_inputs), &matrix));
        if (recipe->has_bias) RP_TRY(rp_take_bias_rows(b, &rows, &bias));
    }
    rp_bind_matrix(b->to, bias, matrix, recipe->keeps_16_bits);
    return RP_OK;
}
