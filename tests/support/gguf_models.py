"""The tiny random models as GGUF, laid out as llama.cpp's converter does it."""

import json
import math
import re

import numpy as np
from gguf import MODEL_ARCH_NAMES, GGMLQuantizationType, get_tensor_name_map, quantize

from support.gguf_files import Tensor, write
from support.models import CONTROL_TOKENS, TEMPLATE, TINY_CONFIG, random_tensors, tiny_tokenizer

ARCHITECTURES = {"mistral": "llama", "gemma3_text": "gemma3", "ministral3": "mistral3"}
ARCHITECTURES["qwen3_moe"] = "qwen3moe"
PAIRS_ROWS = {"llama", "smollm3", "granite", "granitemoe", "mistral3"}


def vocabulary():
    model = json.loads(tiny_tokenizer())["model"]
    tokens = sorted(model["vocab"], key=model["vocab"].get)
    return {
        "tokenizer.ggml.model": "gpt2",
        "tokenizer.ggml.pre": "gpt-2",
        "tokenizer.ggml.tokens": tokens,
        "tokenizer.ggml.token_type": [3 if token in CONTROL_TOKENS else 1 for token in tokens],
        "tokenizer.ggml.merges": [" ".join(pair) for pair in model["merges"]],
        "tokenizer.ggml.bos_token_id": 1,
        "tokenizer.ggml.eos_token_id": 2,
        "tokenizer.chat_template": TEMPLATE,
    }


def llama3_divisors(rope, theta, head):
    turns = rope["original_max_position_embeddings"] / theta ** (np.arange(0, head, 2) / head)
    low, high = rope["low_freq_factor"], rope["high_freq_factor"]
    kept = np.clip((turns / (2 * np.pi) - low) / (high - low), 0, 1)
    return (1 / ((1 - kept) / rope["factor"] + kept)).astype(np.float32)


def with_experts_stacked(tensors):
    """One tensor for all gates of a layer's experts, one for their ups, and one for their downs."""
    result, stacks = {}, {}
    for name, values in tensors.items():
        layer, is_fused, _ = name.partition("block_sparse_moe.input_linear")
        if is_fused:
            for part, half in zip(["gate", "up"], np.split(values, 2, axis=1), strict=True):
                result[f"{layer}mlp.experts.{part}_proj.weight"] = half
        elif ".experts." in name:
            stacks.setdefault(re.sub(r"experts\.\d+", "experts", name), []).append(values)
        else:
            result[name] = values
    return result | {name: np.stack(each) for name, each in stacks.items()}


def tiny_gguf(kind="F32", **changes):
    """The metadata and the tensors of write_tiny_model(**changes). `kind` is the matrices' type."""
    config = TINY_CONFIG | changes
    name = ARCHITECTURES.get(config["model_type"], config["model_type"])
    head = config.get("head_dim", config["hidden_size"] // config["num_attention_heads"])
    rope = config.get("rope_scaling", {})
    own = {
        "block_count": config["num_hidden_layers"],
        "context_length": config["max_position_embeddings"],
        "embedding_length": config["hidden_size"],
        "feed_forward_length": config["intermediate_size"],
        "attention.head_count": config["num_attention_heads"],
        "attention.head_count_kv": config["num_key_value_heads"],
        "attention.key_length": config.get("head_dim"),
        "attention.value_length": config.get("head_dim"),
        "attention.layer_norm_rms_epsilon": config["rms_norm_eps"],
        "attention.sliding_window": config.get("sliding_window"),
        "attention.sliding_window_pattern": config.get("sliding_window_pattern"),
        "rope.freq_base": config["rope_theta"],
        "rope.freq_base_swa": config.get("rope_local_base_freq"),
        "attention.rope_pattern": config.get("no_rope_layers"),
        "expert_count": config.get("num_local_experts"),
        "expert_used_count": config.get("num_experts_per_tok"),
        "expert_feed_forward_length": config.get("moe_intermediate_size"),
        "embedding_scale": config.get("embedding_multiplier"),
        "attention.scale": config.get("attention_multiplier"),
        "residual_scale": config.get("residual_multiplier"),
        "logit_scale": config.get("logits_scaling"),
        "attention.temperature_scale": rope.get("llama_4_scaling_beta"),
        "rope.scaling.yarn_log_multiplier": rope.get("mscale_all_dim"),
        "rope.dimension_count": int(head * config.get("partial_rotary_factor", 1)),
    }
    tensors = {}
    if rope.get("rope_type") == "llama3":
        tensors["rope_freqs.weight"] = Tensor(llama3_divisors(rope, config["rope_theta"], head))
    elif "long_factor" in rope:
        original = config["original_max_position_embeddings"]
        stretch = rope.get("factor", config["max_position_embeddings"] / original)
        own["rope.scaling.original_context_length"] = original
        own["rope.scaling.attn_factor"] = math.sqrt(1 + math.log(stretch, original))
        for length in "long", "short":
            tensors[f"rope_factors_{length}.weight"] = Tensor(np.float32(rope[f"{length}_factor"]))
    elif rope:
        own["rope.scaling.type"] = rope["rope_type"]
        own["rope.scaling.factor"] = rope["factor"]
        own["rope.scaling.original_context_length"] = rope.get("original_max_position_embeddings")

    architecture = next(key for key, value in MODEL_ARCH_NAMES.items() if value == name)
    names = get_tensor_name_map(architecture, config["num_hidden_layers"])
    for source, values in with_experts_stacked(random_tensors(config)).items():
        if name in PAIRS_ROWS and ("q_proj" in source or "k_proj" in source):
            halves = values.reshape(-1, 2, head // 2, *values.shape[1:])
            values = halves.swapaxes(1, 2).reshape(values.shape)
        if name == "gemma3" and source.endswith("norm.weight"):
            values = values + 1
        target = names.get_name(source, try_suffixes=(".weight", ".bias"))
        stored = "F32" if values.ndim == 1 or "ffn_gate_inp" in target else kind
        tensors[target] = Tensor(quantize(values, GGMLQuantizationType[stored]), stored)
    metadata = {"general.architecture": name} | {f"{name}.{k}": v for k, v in own.items()}
    return metadata | vocabulary(), tensors


def write_parts(folder, metadata, tensors, count):
    """The first part has only the metadata. Returns the paths."""
    pairs, paths = list(tensors.items()), []
    for part in range(count):
        keys = {
            "split.no": np.uint16(part),
            "split.count": np.uint16(count),
            "split.tensors.count": np.int32(len(pairs)),
        }
        path = folder / f"tiny-{part + 1:05}-of-{count:05}.gguf"
        share = pairs[part - 1 :: count - 1] if part else []
        paths.append(write(path, keys if part else metadata | keys, share))
    return paths
