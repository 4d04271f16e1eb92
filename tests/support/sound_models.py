"""Tiny random checkpoints of Gemma 4 that see and hear, with the published names and settings."""

import numpy as np

from support.media_models import Tensors
from support.vision_models import write_seeing_gemma4

CONFORMER = {
    "model_type": "gemma4_audio",
    "attention_chunk_size": 12,
    "attention_context_left": 13,
    "attention_context_right": 0,
    "attention_invalid_logits_value": -1e9,
    "attention_logit_cap": 50.0,
    "conv_kernel_size": 5,
    "gradient_clipping": 1e10,
    "hidden_act": "silu",
    "hidden_size": 64,
    "num_attention_heads": 2,
    "num_hidden_layers": 2,
    "output_proj_dims": 96,
    "residual_weight": 0.5,
    "rms_norm_eps": 1e-6,
    "subsampling_conv_channels": [128, 4],
    "use_clipped_linears": True,
}
UNIFIED = {"model_type": "gemma4_unified_audio", "audio_embed_dim": 640, "rms_norm_eps": 1e-6}
EXTRACTOR = {
    "feature_extractor_type": "Gemma4AudioFeatureExtractor",
    "dither": 0.0,
    "feature_size": 128,
    "fft_length": 512,
    "fft_overdrive": False,
    "frame_length": 320,
    "hop_length": 160,
    "input_scale_factor": 1.0,
    "max_frequency": 8000.0,
    "mel_floor": 0.001,
    "min_frequency": 0.0,
    "per_bin_mean": None,
    "per_bin_stddev": None,
    "preemphasis": 0.0,
    "preemphasis_htk_flavor": True,
    "sampling_rate": 16000,
}


def conformer_layer(t, layer, sound):
    size = sound["hidden_size"]
    products = {
        f"self_attn.{name}": (size, size) for name in ("q_proj", "k_proj", "v_proj", "post")
    }
    products |= {"lconv1d.linear_start": (2 * size, size), "lconv1d.linear_end": (size, size)}
    norms = ["norm_pre_attn", "norm_post_attn", "norm_out"]
    norms += ["lconv1d.pre_layer_norm", "lconv1d.conv_norm"]
    for half in "feed_forward1", "feed_forward2":
        products |= {
            f"{half}.ffw_layer_1": (4 * size, size),
            f"{half}.ffw_layer_2": (size, 4 * size),
        }
        norms += [f"{half}.pre_layer_norm", f"{half}.post_layer_norm"]
    for number, (name, shape) in enumerate(products.items()):
        t.linear(f"{layer}.{name}.linear", *shape, bias=False)
        bounds = {"input_min": -0.25 - number / 16, "input_max": 1 + number / 16}
        bounds |= {"output_min": -0.5 - number / 32, "output_max": 0.75 if number else np.inf}
        for bound, value in bounds.items() if sound["use_clipped_linears"] else ():
            t[f"{layer}.{name}.{bound}"] = np.array(value, np.float32)
    for name in norms:
        t[f"{layer}.{name}.weight"] = 1 + t.random((size,), 0.29)
    t.linear(f"{layer}.self_attn.relative_k_proj", size, size, bias=False)
    t[f"{layer}.self_attn.per_dim_scale"] = t.random((size // sound["num_attention_heads"],), 1)
    t.linear(f"{layer}.lconv1d.depthwise_conv1d", size, 1, sound["conv_kernel_size"], bias=False)


def conformer(t, sound):
    """transformers takes the first convolution's channels for the number of mel bands."""
    tower, size = "model.audio_tower", sound["hidden_size"]
    start, (first, second) = (
        f"{tower}.subsample_conv_projection",
        sound["subsampling_conv_channels"],
    )
    for index, (n_outputs, n_inputs) in enumerate([(first, 1), (second, first)]):
        t.linear(f"{start}.layer{index}.conv", n_outputs, n_inputs, 3, 3, bias=False)
        t[f"{start}.layer{index}.norm.weight"] = 1 + t.random((n_outputs,), 0.29)
    t.linear(f"{start}.input_proj_linear", size, first // 4 * second, bias=False)
    for index in range(sound["num_hidden_layers"]):
        conformer_layer(t, f"{tower}.layers.{index}", sound)
    t.linear(f"{tower}.output_proj", sound["output_proj_dims"], size)


def write_hearing_gemma4(folder, size="e2b", extractor=None, **changes):
    """One of "e2b", "e4b" and "12b". `changes` alter the sound encoder's settings."""
    sound, t = (UNIFIED if size == "12b" else CONFORMER) | changes, Tensors(7)
    if size == "12b":
        width = sound["audio_embed_dim"]
        usual = {"feature_extractor_type": "Gemma4UnifiedAudioFeatureExtractor"}
        usual |= {"feature_size": width, "audio_samples_per_token": width}
    else:
        width, usual = sound["output_proj_dims"], EXTRACTOR
        conformer(t, sound)
    t.linear("model.embed_audio.embedding_projection", 128, width, bias=False, gain=2.0)
    processor = {"feature_extractor": usual | (extractor or {})}
    return write_seeing_gemma4(
        folder, size, tensors=t, config={"audio_config": sound}, processor=processor
    )
