#include "model/module.h"

#include <stdio.h>
#include <string.h>

#include "base/alloc.h"
#include "kv/pages.h"

static rp_status load_weights(const rp_module_source *source, const rp_module_plan *plan,
                              rp_module *module, rp_error *err) {
    rp_binder binder;
    rp_binding binding;
    const rp_weight_format format =
        module->kv_format == RP_KV_F16 ? RP_WEIGHTS_F16 : RP_WEIGHTS_INT8;
    rp_status status = rp_binder_begin(&binder, source->checkpoint, format, &binding, err);
    binding.part = plan->part;
    binder.skips_ones = plan->is_gguf;
    if (plan->is_gguf) binder.described_by = "the metadata";
    if (status == RP_OK) status = plan->bind(&binder, plan->context);
    if (status == RP_OK) {
        status = rp_pack_open(source->checkpoint, &binding, source->workers, source->options,
                              &module->pack, err);
    }
    if (status == RP_OK) rp_binding_attach(&binding, module->pack.weights);
    module->weight_bytes = binding.size;
    rp_binding_free(&binding);
    return status;
}

rp_status rp_module_load(const rp_module_source *source, const rp_module_plan *plan,
                         rp_module *module, rp_error *err) {
    const bool is_f16 = source->options->backend.weight_format == RP_WEIGHTS_F16;
    module->kv_format = is_f16 ? RP_KV_F16 : RP_KV_U8;
    RP_TRY(load_weights(source, plan, module, err));
    plan->build(plan->context);
    RP_TRY(
        rp_device_open(&(rp_backend_options){.device.kind = RP_DEVICE_CPU}, &module->device, err));
    return rp_device_load(module->device, &module->program, rp_pack_is_file(&module->pack),
                          &module->loaded, err);
}

void rp_module_unload(rp_module *module) {
    rp_loaded_free(&module->loaded);
    rp_device_close(&module->device);
    rp_program_free(&module->program);
    rp_pack_close(&module->pack);
    *module = (rp_module){0};
}

rp_joined_name rp_join_name(const char *prefix, const char *name, const char *ending) {
    rp_joined_name out;
    snprintf(out.text, sizeof out.text, "%.110s%.60s%.25s", prefix, name, ending);
    return out;
}

rp_joined_name rp_layer_prefix(const char *prefix, const char *layers, int32_t index) {
    char number[16];
    snprintf(number, sizeof number, ".%d.", index);
    return rp_join_name(prefix, layers, number);
}

rp_joined_name rp_find_prefix(const rp_checkpoint *checkpoint, const char *mark,
                              const char *ending) {
    for (size_t i = 0; i < rp_checkpoint_count(checkpoint); i++) {
        const char *name = rp_checkpoint_at(checkpoint, i)->name, *at = strstr(name, ending);
        if (!at || strcmp(at, ending) != 0 || !strstr(name, mark)) continue;
        rp_joined_name prefix;
        snprintf(prefix.text, sizeof prefix.text, "%.*s", (int)(at - name), name);
        return prefix;
    }
    return rp_join_name(mark, "", "");
}

static rp_status bind_linear(rp_binder *b, const char *prefix, const char *const *names,
                             int n_biases, rp_sizes sizes, bool keeps_16_bits, rp_linear *linear) {
    rp_section bias = {.kind = RP_SECTION_BIAS, .linear = linear};
    rp_section matrix = {.kind = RP_SECTION_MATRIX, .linear = linear};
    for (int i = 0; names[i]; i++) {
        RP_TRY(rp_binder_take(b, rp_join_name(prefix, names[i], ".weight").text, sizes, &matrix));
        if (i >= n_biases) continue;
        RP_TRY(rp_binder_take(b, rp_join_name(prefix, names[i], ".bias").text,
                              RP_SIZES(sizes.of[0]), &bias));
    }
    rp_bind_matrix(b, bias, matrix, keeps_16_bits);
    return RP_OK;
}

rp_status rp_module_bind_linear(rp_binder *binder, const char *prefix, const char *const *names,
                                int n_biases, rp_sizes sizes, rp_linear *linear) {
    return bind_linear(binder, prefix, names, n_biases, sizes, false, linear);
}

rp_status rp_module_bind_end(rp_binder *binder, const char *prefix, const char *name,
                             rp_sizes sizes, bool has_bias, rp_linear *linear) {
    return bind_linear(binder, prefix, RP_NAMES(name), has_bias, sizes, true, linear);
}

rp_status rp_module_bind_norm(rp_binder *b, const char *prefix, const char *name, int32_t size,
                              const float **gain, const float **offset) {
    RP_TRY(rp_bind_floats(b, rp_join_name(prefix, name, ".weight").text, RP_SIZES(size), 0, gain));
    if (!offset) return RP_OK;
    return rp_bind_floats(b, rp_join_name(prefix, name, ".bias").text, RP_SIZES(size), 0, offset);
}

rp_stage rp_module_add_linear(rp_module *module, int32_t in, int32_t out, const rp_linear *linear) {
    rp_program_add_linear(&module->program, in, out, linear);
    return rp_program_end_stage(&module->program);
}

rp_stage rp_module_add_layer_norm(rp_module *module, int32_t buffer, const float *gain,
                                  const float *offset) {
    rp_program_add(&module->program,
                   (rp_op){RP_OP_LAYER_NORM, .out = buffer, .norm = {gain, offset}});
    return rp_program_end_stage(&module->program);
}

rp_status rp_module_open(const rp_module *module, const rp_workers *workers, rp_module_run *run,
                         rp_error *err) {
    *run = (rp_module_run){.spans = rp_alloc((size_t)module->n_pages, sizeof(rp_span))};
    if (!run->spans) return rp_no_memory(err);
    RP_TRY(rp_runner_open(module->loaded, workers, module->kv_format, module->most_rows,
                          &run->runner, err));
    return module->n_pages > 0 ? rp_runner_reserve_pages(run->runner, module->n_pages, err) : RP_OK;
}

void rp_module_close(rp_module_run *run) {
    rp_runner_close(&run->runner);
    rp_free(run->spans);
    *run = (rp_module_run){0};
}

const rp_span *rp_module_spans(rp_module_run *run, int32_t first_page, int32_t n_tokens) {
    for (int32_t page = first_page, at = 0; at < n_tokens; page++, at += RP_PAGE_TOKENS) {
        const int32_t count = rp_smaller(n_tokens - at, RP_PAGE_TOKENS);
        run->spans[page] =
            (rp_span){.page = page, .count = (int16_t)count, .index = at, .position = at};
    }
    return run->spans + first_page;
}

void rp_module_begin_step(rp_module_run *run, int32_t first, int32_t count) {
    const rp_batch_item item = {.n_tokens = count,
                                .spans = rp_module_spans(run, 0, first + count),
                                .n_spans = rp_pages_for(first + count)};
    rp_runner_begin(run->runner, &item, 1);
}
