#include "server/seeing_models.h"

#include "model/encoder_family.h"

const seeing_model seeing_models[N_SEEING_MODELS] = {
    {.config = "{}"},
    {"{\"model_type\":\"idefics3\"}",
     {.of[RP_MEDIA_IMAGE] = {.rules = &rp_smolvlm_encoder.rules,
                             .placeholder = 258,
                             .placeholder_text = "<image>",
                             .most_tokens = 4,
                             .pictures = {4, 1, .tiling = {16, 8, true}}}}},
    {"{\"model_type\":\"qwen2_audio\"}",
     {.of[RP_MEDIA_SOUND] = {.rules = &rp_qwen2_audio_encoder.rules,
                             .placeholder = 259,
                             .placeholder_text = "<|AUDIO|>"}}},
};
