#include "model/encoder_set.h"

#include <stdio.h>
#include <string.h>

#include "arch/config_parts.h"
#include "arch/family.h"
#include "base/log.h"
#include "format/folder.h"
#include "format/mmproj.h"
#include "model/encoder_family.h"

#define TEXT_ONLY "it was loaded for text only"

const rp_encoder_family *const rp_encoder_families[] = {
    &rp_smolvlm_encoder,
    &rp_qwen2_audio_encoder,
    &rp_gemma3_encoder,
    &rp_gemma4_image_encoder,
    &rp_gemma4_unified_image_encoder,
    &rp_gemma4_sound_encoder,
    &rp_gemma4_unified_sound_encoder,
    &rp_qwen3_5_encoder,
    NULL,
};

static const struct {
    const char *noun;
    const char *config_key, *processor_key; /* in config.json and processor_config.json */
    const char *prefix, *flag;              /* of an mmproj file's keys */
    const char *unusable;
} kinds[RP_MEDIA_KINDS] = {
    [RP_MEDIA_IMAGE] = {"image", "vision_config", "image_processor", "clip.vision",
                        "clip.has_vision_encoder",
                        "its image encoder cannot be used, for a reason given at the start"},
    [RP_MEDIA_SOUND] = {"sound", "audio_config", "feature_extractor", "clip.audio",
                        "clip.has_audio_encoder",
                        "its sound encoder cannot be used, for a reason given at the start"},
};

static bool is_listed(const char *const names[2], const char *name) {
    return name &&
           ((names[0] && strcmp(names[0], name) == 0) || (names[1] && strcmp(names[1], name) == 0));
}

/* Yields `status`, unless the model can do without this encoder. */
static rp_status settle(rp_encoder_set *set, rp_media_kind kind, const rp_model_options *options,
                        rp_status status, const rp_error *problem, rp_error *err) {
    rp_encoder_config *config = &set->configs.of[kind];
    if (status == RP_OK) return RP_OK;
    if (config->is_integral || options->mmproj || status == RP_NO_MEMORY)
        return rp_fail(err, status, "%s", problem->message);
    rp_log(RP_LOG_WARNING, "the %s encoder is left aside: %s", kinds[kind].noun, problem->message);
    *config = (rp_encoder_config){0};
    set->configs.why_absent[kind] = kinds[kind].unusable;
    return RP_OK;
}

static rp_encoder_config begin_config(const rp_encoder_family *family, bool is_gguf) {
    return (rp_encoder_config){.family = family,
                               .rules = &family->rules,
                               .is_integral = family->is_integral,
                               .is_gguf = is_gguf,
                               .placeholder = family->usual_placeholder,
                               .placeholder_text = family->rules.placeholders[0]};
}

/* From a folder. */

/* transformers 5 saves the settings within the processor's file, and prefers them there. */
static rp_status read_processor(const rp_encoder_source *source, rp_encoder_config *out) {
    const rp_encoder_family *family = out->family;
    const char *name = RP_PROCESSOR_FILE;
    rp_error *err = source->own.err;
    rp_json *file;
    rp_status status = rp_json_load(source->folder, name, &file, err);
    const rp_json *settings = rp_json_get(file, kinds[family->kind].processor_key);
    if (!settings && (status == RP_OK || status == RP_NOT_FOUND)) {
        rp_json_free(&file);
        name = RP_PICTURES_FILE;
        status = rp_json_load(source->folder, name, &file, err);
        settings = file;
    }
    if (status == RP_OK || status == RP_NOT_FOUND)
        status = family->read_processor(source, settings, out);
    if (settings) rp_error_prefix(err, status, "%s: %s", source->folder, name);
    rp_json_free(&file);
    return status;
}

static rp_status read_json(rp_encoder_source *source, const rp_config *config,
                           rp_encoder_config *out) {
    const rp_encoder_family *family = out->family;
    const char *key = kinds[family->kind].config_key;
    rp_error *err = source->own.err;
    RP_TRY(rp_json_field(source->model, key, RP_JSON_OBJECT, &source->own.json, err));
    RP_TRY(rp_json_field_int(source->model, family->placeholder_key, 0, INT32_MAX,
                             &out->placeholder, err));
    if (out->placeholder >= config->spec.vocabulary_size) {
        return rp_fail(err, RP_INVALID, "'%s' (%d) lies outside the vocabulary",
                       family->placeholder_key, out->placeholder);
    }
    const rp_status status = family->read(source, out);
    return rp_error_context(err, status, "%s", key);
}

static rp_status read_from_folder(const char *folder, const rp_json *model, const rp_config *config,
                                  const rp_model_options *options, rp_encoder_set *set,
                                  rp_error *err) {
    const char *type = rp_json_string(rp_json_get(model, "model_type"), NULL);
    for (size_t i = 0; rp_encoder_families[i]; i++) {
        const rp_encoder_family *family = rp_encoder_families[i];
        if (!is_listed(family->model_types, type)) continue;
        set->configs.why_absent[family->kind] = NULL;
        if (!family->is_integral && !rp_json_get(model, kinds[family->kind].config_key)) continue;
        if (!family->is_integral && options->is_text_only) {
            set->configs.why_absent[family->kind] = TEXT_ONLY;
            continue;
        }
        rp_error problem;
        rp_encoder_config *out = &set->configs.of[family->kind];
        rp_encoder_source source = {
            .own.err = &problem,
            .decoder = {.json = rp_json_get(model, "text_config"), .err = &problem},
            .model = model,
            .folder = folder,
            .image_tokens = options->image_tokens};
        *out = begin_config(family, false);
        rp_status status = read_json(&source, config, out);
        rp_error_prefix(&problem, status, "%s: config.json", folder);
        if (status == RP_OK && family->read_processor) status = read_processor(&source, out);
        RP_TRY(settle(set, family->kind, options, status, &problem, err));
    }
    return RP_OK;
}

/* From an mmproj file. */

bool rp_takes_mmproj(const rp_config *config) {
    for (size_t i = 0; rp_encoder_families[i]; i++) {
        if (is_listed(rp_encoder_families[i]->architectures, config->family->gguf_name))
            return true;
    }
    return false;
}

/* For each kind of encoder that the model's mmproj file could have. */
static void explain_absence(rp_encoder_set *set, const rp_config *config, const char *why) {
    for (size_t i = 0; rp_encoder_families[i]; i++) {
        if (is_listed(rp_encoder_families[i]->architectures, config->family->gguf_name))
            set->configs.why_absent[rp_encoder_families[i]->kind] = why;
    }
}

/* *out is NULL if the file has no encoder of that kind. */
static rp_status find_family(const rp_config *config, const rp_gguf *mmproj, rp_media_kind kind,
                             const rp_encoder_family **out, rp_error *err) {
    rp_settings s = {.gguf = mmproj, .prefix = kinds[kind].prefix, .err = err};
    rp_gguf_string type = {"", 0};
    int32_t width = config->spec.hidden_size;
    bool is_there = false;
    *out = NULL;
    RP_TRY(rp_gguf_field_bool(mmproj, kinds[kind].flag, &is_there, err));
    if (!is_there) return RP_OK;
    RP_TRY(rp_gguf_field_string(mmproj, "clip.projector_type", &type, err));
    RP_TRY(rp_gguf_field_string(mmproj, rp_setting_name(&s, RP_GGUF_KEY("projector_type")), &type,
                                err));
    RP_TRY(rp_setting_int(&s, RP_GGUF_KEY("projection_dim"), 1, INT32_MAX, &width));
    for (size_t i = 0; rp_encoder_families[i]; i++) {
        const rp_encoder_family *family = rp_encoder_families[i];
        if (family->kind == kind && is_listed(family->architectures, config->family->gguf_name) &&
            rp_gguf_equals(type, family->projector_type)) {
            *out = family;
        }
    }
    if (!*out) {
        return rp_fail(err, RP_UNSUPPORTED,
                       "its %s encoder is of the type '%.*s', which reprise does not run with a %s "
                       "model",
                       kinds[kind].noun, rp_gguf_shown(type), type.data, config->family->gguf_name);
    }
    if (width == config->spec.hidden_size) return RP_OK;
    return rp_fail(err, RP_INVALID,
                   "it is for a model of width %d, and this one's is %d; use the mmproj file that "
                   "was published with the model",
                   width, config->spec.hidden_size);
}

rp_status rp_mmproj_check(const rp_config *config, const rp_gguf *mmproj, rp_error *err) {
    const rp_encoder_family *image, *sound;
    RP_TRY(find_family(config, mmproj, RP_MEDIA_IMAGE, &image, err));
    if (image) return RP_OK;
    RP_TRY(find_family(config, mmproj, RP_MEDIA_SOUND, &sound, err));
    return sound ? RP_OK : rp_fail(err, RP_INVALID, "it is no mmproj file: it holds no encoder");
}

static rp_status find_placeholder(const rp_gguf *model, rp_encoder_config *out, rp_error *err) {
    const char *const *wanted = out->rules->placeholders;
    rp_gguf_array tokens = {0};
    RP_TRY(rp_gguf_field_strings(model, "tokenizer.ggml.tokens", &tokens, err));
    for (size_t i = 0; i < RP_COUNT(out->rules->placeholders) && wanted[i]; i++) {
        rp_gguf_array rest = tokens;
        rp_gguf_string text;
        out->placeholder_text = wanted[i];
        for (out->placeholder = 0; rp_gguf_next_string(&rest, &text); out->placeholder++) {
            if (rp_gguf_equals(text, wanted[i])) return RP_OK;
        }
    }
    return rp_fail(err, RP_UNSUPPORTED, "the model's vocabulary lacks the token %s", wanted[0]);
}

static rp_status read_gguf(rp_encoder_source *source, const rp_config *config, rp_media_kind kind,
                           rp_encoder_config *out) {
    const rp_encoder_family *family;
    RP_TRY(find_family(config, source->own.gguf, kind, &family, source->own.err));
    if (!family) return RP_OK;
    *out = begin_config(family, true);
    RP_TRY(find_placeholder(source->decoder.gguf, out, source->own.err));
    RP_TRY(family->read(source, out));
    return family->read_processor ? family->read_processor(source, NULL, out) : RP_OK;
}

static rp_status open_mmproj(const rp_config *config, const char *path, rp_gguf *out,
                             rp_error *err) {
    RP_TRY(rp_gguf_open(path, out, err));
    const rp_status status = rp_mmproj_check(config, out, err);
    if (status != RP_OK) rp_gguf_close(out);
    return rp_error_context(err, status, "%s", path);
}

typedef struct {
    const rp_config *config;
    rp_gguf file;
    rp_status status; /* of the best candidate, or of one that memory did not suffice for */
    rp_error problem;
} search;

static bool fits(void *context, const char *path) {
    search *s = context;
    rp_error problem;
    const rp_status status = open_mmproj(s->config, path, &s->file, &problem);
    if (status != RP_OK && (s->status == RP_OK || status == RP_NO_MEMORY)) {
        s->status = status;
        s->problem = problem;
    }
    return status == RP_OK;
}

/* Leaves set->mmproj empty if there is none to use. */
static rp_status find_mmproj(const char *model_file, const rp_config *config,
                             const rp_model_options *options, rp_encoder_set *set, rp_gguf *out,
                             rp_error *err) {
    if (options->mmproj) {
        snprintf(set->mmproj.text, sizeof set->mmproj.text, "%s", options->mmproj);
        return open_mmproj(config, options->mmproj, out, err);
    }
    search s = {.config = config};
    const rp_status status = rp_mmproj_find(model_file, fits, &s, &set->mmproj, NULL);
    *out = s.file;
    if (status == RP_NO_MEMORY || s.status == RP_NO_MEMORY) return rp_no_memory(err);
    if (status == RP_OK) return RP_OK;
    set->mmproj.text[0] = '\0';
    if (!config->is_wrapped) /* or else the encoder is in the model's own file, as Ollama has it */
        explain_absence(set, config,
                        "it has no mmproj file; put that beside it, or run `reprise pull`");
    return settle(set, RP_MEDIA_IMAGE, options, s.status, &s.problem, err);
}

static rp_status read_from_mmproj(const rp_gguf_model *model, const rp_config *config,
                                  const rp_model_options *options, rp_encoder_set *set,
                                  rp_error *err) {
    rp_gguf mmproj = {0};
    rp_status status = find_mmproj(model->path.text, config, options, set, &mmproj, err);
    for (rp_media_kind kind = 0; (int)kind < RP_MEDIA_KINDS; kind++) {
        if (status != RP_OK || !set->mmproj.text[0]) break;
        rp_error problem;
        rp_encoder_source source = {
            .own = {.gguf = &mmproj, .prefix = kinds[kind].prefix, .err = &problem},
            .decoder = {.gguf = &model->first,
                        .prefix = config->family->gguf_name,
                        .err = &problem},
            .image_tokens = options->image_tokens};
        set->configs.why_absent[kind] = NULL;
        status = read_gguf(&source, config, kind, &set->configs.of[kind]);
        rp_error_prefix(&problem, status, "%s", set->mmproj.text);
        status = settle(set, kind, options, status, &problem, err);
    }
    rp_gguf_close(&mmproj);
    return status;
}

static rp_status read_any(const char *path, const rp_config *config,
                          const rp_model_options *options, rp_encoder_set *set, rp_error *err) {
    rp_status status;
    if (config->is_gguf) {
        if (!options->mmproj && !rp_takes_mmproj(config)) return RP_OK;
        if (options->is_text_only) {
            explain_absence(set, config, TEXT_ONLY);
            return RP_OK;
        }
        rp_gguf_model model;
        RP_TRY(rp_gguf_model_open(path, &model, err));
        status = read_from_mmproj(&model, config, options, set, err);
        rp_gguf_close(&model.first);
        return status;
    }
    if (options->mmproj) {
        return rp_fail(err, RP_INVALID,
                       "an mmproj file goes only with a GGUF model; safetensors have their "
                       "encoders among their own tensors");
    }
    if (!config->is_wrapped) return RP_OK;
    rp_json *model;
    RP_TRY(rp_config_load(path, &model, err));
    status = read_from_folder(path, model, config, options, set, err);
    rp_json_free(&model);
    return status;
}

rp_status rp_encoder_set_read(const char *path, const rp_config *config,
                              const rp_model_options *options, rp_encoder_set *set, rp_error *err) {
    static const char unsupported[] = "its image encoder is not supported";
    const char **why_blind = &set->configs.why_absent[RP_MEDIA_IMAGE];
    if (config->is_wrapped) *why_blind = unsupported;
    RP_TRY(read_any(path, config, options, set, err));
    if (rp_encoders_take(&set->configs, RP_MEDIA_SOUND) && *why_blind == unsupported)
        *why_blind = NULL;
    if (*why_blind == unsupported)
        rp_log(RP_LOG_WARNING, "only the text model runs; its image encoder is left aside");
    return RP_OK;
}

/* Weights. */

static rp_status load_one(const rp_module_source *source, int32_t width, rp_encoder_config *config,
                          rp_encoder_model **out, rp_error *err) {
    if (!config->is_integral && !rp_encoder_has_tensors(config, source->checkpoint))
        return rp_fail(err, RP_INVALID, "the checkpoint has none of its tensors");
    RP_TRY(rp_encoder_load(source, config, width, out, err));
    rp_hash hash;
    rp_hash_begin(&hash);
    rp_encoder_hash(*out, &hash);
    return rp_hash_end(&hash, &config->digest, err);
}

rp_status rp_encoder_set_load(const rp_module_source *source, const rp_config *config,
                              rp_encoder_set *set, rp_error *err) {
    rp_module_source own = *source;
    rp_checkpoint *mmproj = NULL;
    rp_status status = RP_OK;
    for (rp_media_kind kind = 0; (int)kind < RP_MEDIA_KINDS && status == RP_OK; kind++) {
        if (!rp_encoders_take(&set->configs, kind)) continue;
        rp_error problem;
        if (config->is_gguf && !mmproj) {
            status = rp_checkpoint_open(set->mmproj.text, &mmproj, &problem);
            own.checkpoint = mmproj;
        }
        if (status == RP_OK) {
            status = load_one(&own, config->spec.hidden_size, &set->configs.of[kind],
                              &set->models[kind], &problem);
            if (mmproj) rp_error_prefix(&problem, status, "%s", set->mmproj.text);
        }
        if (status == RP_OK) set->weight_bytes += set->models[kind]->module.weight_bytes;
        status = settle(set, kind, source->options, status, &problem, err);
    }
    rp_checkpoint_close(&mmproj);
    return status;
}

void rp_encoder_set_free(rp_encoder_set *set) {
    for (int kind = 0; kind < RP_MEDIA_KINDS; kind++) rp_encoder_unload(&set->models[kind]);
}

void rp_encoder_set_check(const rp_encoder_set *set) {
    for (int kind = 0; kind < RP_MEDIA_KINDS; kind++) {
        if (set->models[kind]) rp_pack_map_check(&set->models[kind]->module.pack.file);
    }
}

const char *rp_encoder_set_fault(const rp_encoder_set *set) {
    const char *fault = NULL;
    for (int kind = 0; kind < RP_MEDIA_KINDS && !fault; kind++) {
        if (set->models[kind]) fault = rp_pack_map_fault(&set->models[kind]->module.pack.file);
    }
    return fault;
}

void rp_encoder_set_adapt(const rp_encoder_set *set, rp_program *decoder) {
    const rp_picture_config *p = &set->configs.of[RP_MEDIA_IMAGE].pictures;
    for (int32_t i = 0; i < decoder->n_shapes; i++) {
        rp_attention_shape *shape = &decoder->shapes[i];
        shape->sees_ahead = p->mutual_layers == RP_IN_ALL_LAYERS ||
                            (p->mutual_layers == RP_IN_WINDOWED_LAYERS && shape->window > 0);
        shape->row_pairs = p->row_pairs;
        shape->column_pairs = p->column_pairs;
    }
}
