"""Models for tests: real ones from the hub, and tiny random ones that need no download."""

import json
import os
import struct
from functools import cache
from pathlib import Path

import numpy as np

from support.program import BOOK, unavailable

SMALL_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
CONTROL_TOKENS = ["<|endoftext|>", "<|im_start|>", "<|im_end|>"]
TEMPLATE = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
TINY_CONFIG = {
    "architectures": ["LlamaForCausalLM"],
    "model_type": "llama",
    "hidden_act": "silu",
    "hidden_size": 128,
    "intermediate_size": 320,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "num_key_value_heads": 1,
    "vocab_size": 512,
    "max_position_embeddings": 8192,
    "rms_norm_eps": 1e-5,
    "rope_theta": 10000.0,
    "tie_word_embeddings": False,
    "bos_token_id": 1,
    "eos_token_id": 2,
}
LLAMA3_ROPE = {
    "rope_type": "llama3",
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 128,
}
YARN_ROPE = {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 512}
GEMMA = {
    "model_type": "gemma3_text",
    "num_hidden_layers": 3,
    "head_dim": 48,
    "query_pre_attn_scalar": 128,
    "sliding_window": 50,
    "sliding_window_pattern": 2,
    "rope_theta": 1e6,
    "rope_local_base_freq": 100.0,
    "rope_scaling": {"rope_type": "linear", "factor": 8.0},
}
GRANITE = {
    "model_type": "granite",
    "embedding_multiplier": 0.7,
    "attention_multiplier": 0.09,
    "residual_multiplier": 0.3,
    "logits_scaling": 1.3,
    "rms_norm_eps": 0.01,  # large, since the residual's multiplier goes into it
}
EXPERTS = {"num_local_experts": 8, "num_experts_per_tok": 3}
LONG_ROPE = {
    "type": "longrope",
    "short_factor": [1 + i / 16 for i in range(24)],
    "long_factor": [1 + i * i / 8 for i in range(24)],
}
PHI = {"model_type": "phi3", "pad_token_id": 0, "original_max_position_embeddings": 64}
MINISTRAL_ROPE = YARN_ROPE | {"factor": 256.0, "original_max_position_embeddings": 32}
MINISTRAL_ROPE |= {"mscale": 1.0, "mscale_all_dim": 2.0, "llama_4_scaling_beta": 0.125}
# Changes to TINY_CONFIG that make one model of each family but Llama.
FAMILIES = {
    "qwen2": {"model_type": "qwen2"},
    "qwen3": {"model_type": "qwen3", "head_dim": 128, "num_attention_heads": 4},
    "mistral": {"model_type": "mistral", "sliding_window": 70, "head_dim": 32},
    "gemma3": GEMMA,
    "smollm3": {
        "model_type": "smollm3",
        "num_hidden_layers": 4,
        "hidden_size": 96,
        "pad_token_id": 0,
    },
    "granite": GRANITE,
    "phi3": PHI | {"partial_rotary_factor": 0.75, "rope_scaling": LONG_ROPE | {"factor": 2.0}},
    "ministral3": {"model_type": "ministral3", "head_dim": 32, "rope_scaling": MINISTRAL_ROPE},
    "granite-moe": GRANITE | EXPERTS | {"model_type": "granitemoe", "intermediate_size": 96},
    "qwen3-moe": EXPERTS
    | {"model_type": "qwen3_moe", "moe_intermediate_size": 64, "norm_topk_prob": True},
}


def download(name):

    from huggingface_hub import snapshot_download

    try:
        return Path(snapshot_download(name, allow_patterns=["*.json", "*.safetensors", "*.jinja"]))
    except Exception as error:
        unavailable(f"{name} cannot be downloaded: {error}")


@cache
def book():
    return BOOK.read_text(encoding="utf-8")


@cache
def tiny_tokenizer():
    """A byte-level BPE of 512 tokens, as the text of a tokenizer.json."""
    os.environ.setdefault("TOKENIZERS_PARALLELISM", "false")
    from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers

    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=512,
        special_tokens=CONTROL_TOKENS,
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    tokenizer.train_from_iterator([book()[:50000]], trainer)
    return tokenizer.to_str()


def random_values(seed):
    """Each is a small integer over a power of two: the same on every system, and exact in every
    format."""
    bits = np.random.PCG64(seed)

    def values(shape, scale):
        codes = (bits.random_raw(int(np.prod(shape))) >> np.uint64(57)).astype(np.float32) - 63
        return (codes * np.float32(2.0 ** round(np.log2(scale / 37)))).reshape(shape)

    return values


def random_tensors(config, seed=0):
    """A family's tensors, scaled so that every part of the model moves the logits."""
    values = random_values(seed)
    hidden, inner = config["hidden_size"], config["intermediate_size"]
    head = config.get("head_dim", hidden // config["num_attention_heads"])
    queries, keys = head * config["num_attention_heads"], head * config["num_key_value_heads"]
    tensors = {"model.embed_tokens.weight": values((config["vocab_size"], hidden), 0.25)}

    is_gemma = config["model_type"] == "gemma3_text"
    if is_gemma:  # which multiplies them by the root of their size
        tensors["model.embed_tokens.weight"] /= 2
    n_experts = config.get("num_local_experts")
    attention_bias, mlp_bias = config.get("attention_bias"), config.get("mlp_bias")
    heads_bias = attention_bias or config["model_type"] == "qwen2"

    def norm(name, size=hidden):
        tensors[f"{name}.weight"] = (not is_gemma) + values((size,), 0.29)

    def linear(name, rows, columns, bias, gain=1.0):
        tensors[f"{name}.weight"] = values((rows, columns), gain / columns**0.5)
        if bias:
            tensors[f"{name}.bias"] = values((rows,), 0.25)

    def feed_forward(name, size):
        linear(f"{name}.gate_proj", size, hidden, mlp_bias)
        linear(f"{name}.up_proj", size, hidden, mlp_bias)
        linear(f"{name}.down_proj", hidden, size, mlp_bias, 0.5)

    def stacked_experts(name):
        linear(f"{name}.router.layer", n_experts, hidden, None, 2.0)
        for part, rows, columns in ("input", 2 * inner, hidden), ("output", hidden, inner):
            tensors[f"{name}.{part}_linear.weight"] = values(
                (n_experts, rows, columns), columns**-0.5
            )

    def fuse(prefix, name, *parts):
        rows = [tensors.pop(f"{prefix}.{part}.weight") for part in parts]
        tensors[f"{prefix}.{name}.weight"] = np.concatenate(rows)

    for index in range(config["num_hidden_layers"]):
        layer = f"model.layers.{index}"
        norm(f"{layer}.input_layernorm")
        linear(f"{layer}.self_attn.q_proj", queries, hidden, heads_bias, 1.5)
        linear(f"{layer}.self_attn.k_proj", keys, hidden, heads_bias, 1.5)
        linear(f"{layer}.self_attn.v_proj", keys, hidden, heads_bias)
        linear(f"{layer}.self_attn.o_proj", hidden, queries, attention_bias)
        norm(f"{layer}.post_attention_layernorm")
        if config["model_type"] == "granitemoe":
            stacked_experts(f"{layer}.block_sparse_moe")
        elif n_experts and index not in config.get("mlp_only_layers", []):
            linear(f"{layer}.mlp.gate", n_experts, hidden, None, 2.0)
            for expert in range(n_experts):
                feed_forward(f"{layer}.mlp.experts.{expert}", config["moe_intermediate_size"])
        else:
            feed_forward(f"{layer}.mlp", inner)
        if is_gemma or config["model_type"].startswith("qwen3"):
            norm(f"{layer}.self_attn.q_norm", head)
            norm(f"{layer}.self_attn.k_norm", head)
        if is_gemma:
            norm(f"{layer}.pre_feedforward_layernorm")
            norm(f"{layer}.post_feedforward_layernorm")
        if config["model_type"] == "phi3":
            fuse(f"{layer}.self_attn", "qkv_proj", "q_proj", "k_proj", "v_proj")
            fuse(f"{layer}.mlp", "gate_up_proj", "gate_proj", "up_proj")
    norm("model.norm")
    if not config["tie_word_embeddings"]:
        linear("lm_head", config["vocab_size"], hidden, None, 2.0)
    return tensors


def write_safetensors(path, tensors, dtype="BF16"):
    header, body = {"__metadata__": {"format": "pt"}}, []
    offset = 0
    for name, values in tensors.items():
        kind = {"int64": "I64", "uint8": "U8"}.get(values.dtype.name, dtype)
        if kind == "BF16":
            data = (values.astype("<f4").view("<u4") >> 16).astype("<u2").tobytes()
        else:
            data = values.astype({"F16": "<f2", "F32": "<f4"}.get(kind, values.dtype)).tobytes()
        offsets = [offset, offset := offset + len(data)]
        header[name] = {"dtype": kind, "shape": list(values.shape), "data_offsets": offsets}
        body.append(data)
    text = json.dumps(header).encode()
    path.write_bytes(struct.pack("<Q", len(text)) + text + b"".join(body))


def changed(config, changes):
    """`changes` replace entries; None removes one."""
    return {key: value for key, value in (config | changes).items() if value is not None}


def write_folder(folder, config, tensors, dtype="BF16"):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "config.json").write_text(json.dumps(config))
    (folder / "tokenizer.json").write_text(tiny_tokenizer(), encoding="utf-8")
    names = {"bos_token": "<|im_start|>", "eos_token": "<|im_end|>", "chat_template": TEMPLATE}
    (folder / "tokenizer_config.json").write_text(json.dumps(names))
    write_safetensors(folder / "model.safetensors", tensors, dtype)
    return folder


def write_tiny_model(folder, dtype="BF16", seed=0, **changes):
    """Writes a whole model folder. `changes` replace entries of config.json; None removes one."""
    config = changed(TINY_CONFIG, changes)
    return write_folder(folder, config, random_tensors(config, seed), dtype)
