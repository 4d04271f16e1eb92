"""Tiny random Gemma 4 and gpt-oss models, with the settings and tensor names of the published ones.

Each size of Gemma 4 keeps what sets it apart, and "e4b" also has the published heads."""

import numpy as np

from support.hybrid_models import Tensors
from support.models import TINY_CONFIG, changed, write_folder

SLIDING, FULL = "sliding_attention", "full_attention"
GEMMA4 = changed(TINY_CONFIG, {"hidden_act": None, "rope_theta": None}) | {
    "architectures": ["Gemma4ForCausalLM"],
    "model_type": "gemma4_text",
    "hidden_activation": "gelu_pytorch_tanh",
    "intermediate_size": 192,
    "num_hidden_layers": 3,
    "layer_types": [SLIDING, SLIDING, FULL],
    "sliding_window": 70,
    "head_dim": 64,
    "global_head_dim": 128,
    "rope_parameters": {
        FULL: {"rope_type": "proportional", "partial_rotary_factor": 0.25, "rope_theta": 1e6},
        SLIDING: {"rope_type": "default", "rope_theta": 1e4},
    },
    "final_logit_softcapping": 6.0,
    "hidden_size_per_layer_input": 0,
    "vocab_size_per_layer_input": 512,
    "num_kv_shared_layers": 0,
    "pad_token_id": 0,
    "tie_word_embeddings": True,
}
SMALL = GEMMA4 | {
    "num_hidden_layers": 5,
    "layer_types": [SLIDING, SLIDING, FULL, SLIDING, FULL],
    "num_kv_shared_layers": 2,
    "hidden_size_per_layer_input": 32,
}
LARGE = GEMMA4 | {
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "num_global_key_value_heads": 1,
    "attention_k_eq_v": True,
    "use_bidirectional_attention": "vision",
}
GEMMA4_SIZES = {
    "e2b": SMALL | {"use_double_wide_mlp": True},
    "e4b": SMALL | {"head_dim": 256, "global_head_dim": 512},
    "12b": LARGE
    | {"architectures": ["Gemma4UnifiedForCausalLM"], "model_type": "gemma4_unified_text"},
    "26b": LARGE
    | {"enable_moe_block": True, "num_experts": 8, "top_k_experts": 3}
    | {"moe_intermediate_size": 64},
    "31b": LARGE,
}
GPT_OSS = TINY_CONFIG | {
    "architectures": ["GptOssForCausalLM"],
    "model_type": "gpt_oss",
    "intermediate_size": 96,
    "layer_types": [SLIDING, FULL],
    "sliding_window": 70,
    "num_attention_heads": 4,
    "head_dim": 64,
    "attention_bias": True,
    "num_local_experts": 8,
    "num_experts_per_tok": 3,
    "swiglu_limit": 7.0,
    "rope_theta": 150000.0,
    "rope_scaling": {"rope_type": "yarn", "factor": 32.0, "original_max_position_embeddings": 256}
    | {"beta_fast": 32.0, "beta_slow": 1.0, "truncate": False},
}
FP4 = np.float32([0, 0.5, 1, 1.5, 2, 3, 4, 6, -0.0, -0.5, -1, -1.5, -2, -3, -4, -6])


def gemma4_attention(t, name, kind, shares_kv):
    config = t.config
    size = config["global_head_dim" if kind == FULL else "head_dim"]
    values_from_keys = kind == FULL and config.get("attention_k_eq_v")
    n_kv_heads = config["num_global_key_value_heads" if values_from_keys else "num_key_value_heads"]
    queries, bias = config["num_attention_heads"] * size, config.get("attention_bias")
    t.linear(f"{name}.q_proj", queries, bias=bias)
    t.norm(f"{name}.q_norm", size)
    t[f"{name}.q_norm.weight"] *= 2.0 ** -round(np.log2(size**0.5 / 1.5))  # no score is scaled
    t.linear(f"{name}.o_proj", t.hidden, queries, bias=bias)
    if shares_kv:
        return
    t.linear(f"{name}.k_proj", n_kv_heads * size, bias=bias)
    t.norm(f"{name}.k_norm", size)
    if not values_from_keys:
        t.linear(f"{name}.v_proj", n_kv_heads * size, bias=bias)


def gemma4_experts(t, name):
    count, size = t.config["num_experts"], t.config["moe_intermediate_size"]
    t.linear(f"{name}.router.proj", count, gain=2.0)
    t[f"{name}.router.scale"] = 8 * (1 + t.values((t.hidden,), 0.29))
    t[f"{name}.router.per_expert_scale"] = 1 + t.values((count,), 0.29)
    t.stacked_experts(f"{name}.experts.gate_up_proj", f"{name}.experts.down_proj", count, size)
    t.norm(f"{name}.pre_feedforward_layernorm_2")
    t.norm(f"{name}.post_feedforward_layernorm_1")
    branch_norm(t, f"{name}.post_feedforward_layernorm_2")


def branch_norm(t, name):
    """What a block adds is smaller than the residual, so that roundings do not grow."""
    t.norm(name)
    t[f"{name}.weight"] /= 2


def gemma4_tensors(config, seed=0):
    t = Tensors(config, seed)
    t.ends("model.embed_tokens", "model.norm")
    t["model.embed_tokens.weight"] /= 4  # they are multiplied by the root of their size
    t["model.norm.weight"] *= 4 if config["tie_word_embeddings"] else 1
    n_layers, own = config["num_hidden_layers"], config["hidden_size_per_layer_input"]
    if own:
        rows = config["vocab_size_per_layer_input"]
        t["model.embed_tokens_per_layer.weight"] = t.values((rows, n_layers * own), own**-0.5)
        t.linear("model.per_layer_model_projection", n_layers * own)
        t.norm("model.per_layer_projection_norm", own)
    for index, kind in enumerate(config["layer_types"]):
        name = f"model.layers.{index}"
        shares_kv = index >= n_layers - config["num_kv_shared_layers"]
        gemma4_attention(t, f"{name}.self_attn", kind, shares_kv)
        widening = 2 if shares_kv and config.get("use_double_wide_mlp") else 1
        t.feed_forward(f"{name}.mlp", widening * config["intermediate_size"])
        t.norm(f"{name}.input_layernorm")
        t.norm(f"{name}.pre_feedforward_layernorm")
        branch_norm(t, f"{name}.post_attention_layernorm")
        branch_norm(t, f"{name}.post_feedforward_layernorm")
        t[f"{name}.layer_scalar"] = np.float32([0.625 + index % 3 / 4])
        if config.get("enable_moe_block"):
            gemma4_experts(t, name)
        if own:
            t.linear(f"{name}.per_layer_input_gate", own, gain=0.5)
            t.linear(f"{name}.per_layer_projection", t.hidden, own)
            branch_norm(t, f"{name}.post_per_layer_input_norm")
    return t


def wrapped(config, tensors):
    """Gemma 4 as it is published, inside a model that can have encoders. This one has none."""
    outer = {
        "architectures": [config["architectures"][0].replace("CausalLM", "ConditionalGeneration")],
        "model_type": config["model_type"].removesuffix("_text"),
        "text_config": changed(config, {"architectures": None}),
        "tie_word_embeddings": config["tie_word_embeddings"],
    }
    return outer, {
        name.replace("model.", "model.language_model.", 1): values
        for name, values in tensors.items()
    }


def write_tiny_gemma4(folder, size="e2b", is_wrapped=False, **changes):
    """Writes the folder of one of GEMMA4_SIZES. `changes` are as in write_tiny_model."""
    config = changed(GEMMA4_SIZES[size], changes)
    model = config, gemma4_tensors(config)
    return write_folder(folder, *(wrapped(*model) if is_wrapped else model))


def mxfp4_stack(t, name, shape, scale, is_packed):
    """The same values in both forms: blocks and scales, or plain and transposed."""
    count, rows, inputs = shape
    codes = t.values((count, rows, inputs // 32, 32), 37).astype(np.int64) % 16
    powers = t.values(codes.shape[:-1], 37).astype(np.int64) % 2 + round(np.log2(scale / 4.5))
    if is_packed:
        t[f"{name}_blocks"] = (codes[..., ::2] | codes[..., 1::2] << 4).astype(np.uint8)
        t[f"{name}_scales"] = (powers + 127).astype(np.uint8)
    else:
        t[name] = (FP4[codes] * 2.0 ** powers[..., None]).reshape(shape).transpose(0, 2, 1)
    t[f"{name}_bias"] = t.values((count, rows), 4 * scale)


def gpt_oss_tensors(config, seed=0):
    """Gate and up values often pass the limit of 7."""
    t = Tensors(config, seed)
    t.ends("model.embed_tokens", "model.norm")
    count, size = config["num_local_experts"], config["intermediate_size"]
    is_packed = "quantization_config" in config
    for index in range(config["num_hidden_layers"]):
        name = f"model.layers.{index}"
        t.norm(f"{name}.input_layernorm")
        t.norm(f"{name}.post_attention_layernorm")
        t.attention(f"{name}.self_attn")
        t[f"{name}.self_attn.q_proj.weight"] /= 2  # YaRN nearly doubles the scores
        t[f"{name}.self_attn.sinks"] = 4 + t.values((config["num_attention_heads"],), 2)
        t.linear(f"{name}.mlp.router", count, gain=2.0, bias=True)
        for part, shape, scale in (
            ("gate_up_proj", (count, 2 * size, t.hidden), 4 / t.hidden**0.5),
            ("down_proj", (count, t.hidden, size), 1 / 16 / size**0.5),
        ):
            mxfp4_stack(t, f"{name}.mlp.experts.{part}", shape, scale, is_packed)
    return t


def write_tiny_gpt_oss(folder, is_mxfp4=False, **changes):
    config = changed(GPT_OSS, changes)
    if is_mxfp4:
        config["quantization_config"] = {"quant_method": "mxfp4"}
    return write_folder(folder, config, gpt_oss_tensors(config))
