"""The tiny random models as GGUF, laid out as llama.cpp's converter does it."""

import json

import numpy as np
from gguf import MODEL_ARCH, GGMLQuantizationType, get_tensor_name_map, quantize

from support.gguf_files import Tensor, write
from support.models import CONTROL_TOKENS, TEMPLATE, TINY_CONFIG, random_tensors, tiny_tokenizer

ARCHITECTURES = {"mistral": "llama", "gemma3_text": "gemma3"}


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
    }
    tensors = {}
    if rope.get("rope_type") == "llama3":
        tensors["rope_freqs.weight"] = Tensor(llama3_divisors(rope, config["rope_theta"], head))
    elif rope:
        own["rope.scaling.type"] = rope["rope_type"]
        own["rope.scaling.factor"] = rope["factor"]
        own["rope.scaling.original_context_length"] = rope.get("original_max_position_embeddings")

    names = get_tensor_name_map(MODEL_ARCH[name.upper()], config["num_hidden_layers"])
    for source, values in random_tensors(config).items():
        if name == "llama" and ("q_proj" in source or "k_proj" in source):
            halves = values.reshape(-1, 2, head // 2, *values.shape[1:])
            values = halves.swapaxes(1, 2).reshape(values.shape)
        if name == "gemma3" and source.endswith("norm.weight"):
            values = values + 1
        stored = kind if values.ndim == 2 else "F32"
        target = names.get_name(source, try_suffixes=(".weight", ".bias"))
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
