"""Write a large checkpoint of random weights, for runs of speed and memory.

    large_shape.py SMOLLM2_FOLDER OUT_FOLDER [--shape NAME] [--set KEY N]...

The tokenizer and the chat template are SmolLM2's. Every run writes the same bytes: 2.8 GB for 1.4b,
15 for qwen2.5-7b, 8.4 for qwen3.5-4b, and for qwen3.5-35b-a3b 2 and then 1.7 for each layer.

llama.cpp's converter needs --no-mtp for the last two. It does not recognize this tokenizer as
transformers loads it, so first make `get_vocab_base_pre` in its conversion/base.py return "smollm".
"""

import argparse
import json
import math
import shutil
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import numpy.typing as npt

Config = dict[str, Any]
Shape = tuple[int, ...]

QWEN3_5: Config = {
    "num_attention_heads": 16,
    "head_dim": 256,
    "full_attention_interval": 4,
    "linear_conv_kernel_dim": 4,
    "linear_num_key_heads": 16,
    "linear_num_value_heads": 32,
    "linear_key_head_dim": 128,
    "linear_value_head_dim": 128,
    "rope_parameters": {"rope_type": "default", "rope_theta": 1e7, "partial_rotary_factor": 0.25},
    "rms_norm_eps": 1e-6,
    "vocab_size": 248320,
    "max_position_embeddings": 262144,
}

# Changes to SmolLM2's config.json.
SHAPES: dict[str, Config] = {
    "1.4b": {
        "num_hidden_layers": 28,
        "hidden_size": 1536,
        "num_attention_heads": 12,
        "num_key_value_heads": 2,
        "head_dim": 128,
        "intermediate_size": 8960,
        "max_position_embeddings": 16384,
        "tie_word_embeddings": True,
    },
    "qwen2.5-7b": {
        "architectures": ["Qwen2ForCausalLM"],
        "model_type": "qwen2",
        "num_hidden_layers": 28,
        "hidden_size": 3584,
        "num_attention_heads": 28,
        "num_key_value_heads": 4,
        "head_dim": 128,
        "intermediate_size": 18944,
        "vocab_size": 152064,
        "max_position_embeddings": 32768,
        "tie_word_embeddings": False,
    },
    "qwen3.5-4b": {
        **QWEN3_5,
        "architectures": ["Qwen3_5ForCausalLM"],
        "model_type": "qwen3_5_text",
        "num_hidden_layers": 32,
        "hidden_size": 2560,
        "num_key_value_heads": 4,
        "intermediate_size": 9216,
        "tie_word_embeddings": True,
    },
    "qwen3.5-35b-a3b": {
        **QWEN3_5,
        "architectures": ["Qwen3_5MoeForCausalLM"],
        "model_type": "qwen3_5_moe_text",
        "num_hidden_layers": 40,
        "hidden_size": 2048,
        "num_key_value_heads": 2,
        "num_experts": 256,
        "num_experts_per_tok": 8,
        "moe_intermediate_size": 512,
        "shared_expert_intermediate_size": 512,
        "tie_word_embeddings": False,
    },
}
DEVIATION = 0.02
RUN = 1 << 20  # weights that are copied together from a pool of random ones
COPIED = (
    "tokenizer.json",
    "tokenizer_config.json",
    "special_tokens_map.json",
    "generation_config.json",
)


def attention_shapes(config: Config) -> Iterator[tuple[str, Shape]]:
    hidden, is_qwen3_5 = config["hidden_size"], "full_attention_interval" in config
    queries = config["num_attention_heads"] * config["head_dim"]
    keys = config["num_key_value_heads"] * config["head_dim"]
    for name, size in {"q": queries * (2 if is_qwen3_5 else 1), "k": keys, "v": keys}.items():
        yield f"self_attn.{name}_proj.weight", (size, hidden)
        if config["model_type"] == "qwen2":
            yield f"self_attn.{name}_proj.bias", (size,)
        if is_qwen3_5 and name != "v":
            yield f"self_attn.{name}_norm.weight", (config["head_dim"],)
    yield "self_attn.o_proj.weight", (hidden, queries)


def delta_net_shapes(config: Config) -> Iterator[tuple[str, Shape]]:
    hidden, heads = config["hidden_size"], config["linear_num_value_heads"]
    values = heads * config["linear_value_head_dim"]
    channels = values + 2 * config["linear_num_key_heads"] * config["linear_key_head_dim"]
    for name, size in {"qkv": channels, "z": values, "a": heads, "b": heads}.items():
        yield f"linear_attn.in_proj_{name}.weight", (size, hidden)
    yield "linear_attn.conv1d.weight", (channels, 1, config["linear_conv_kernel_dim"])
    yield "linear_attn.A_log", (heads,)
    yield "linear_attn.dt_bias", (heads,)
    yield "linear_attn.norm.weight", (config["linear_value_head_dim"],)
    yield "linear_attn.out_proj.weight", (hidden, values)


def feed_forward_shapes(config: Config) -> Iterator[tuple[str, Shape]]:
    hidden, dense, inner = config["hidden_size"], "mlp", config["intermediate_size"]
    if n_experts := config.get("num_experts"):
        size = config["moe_intermediate_size"]
        yield "mlp.gate.weight", (n_experts, hidden)
        yield "mlp.experts.gate_up_proj", (n_experts, 2 * size, hidden)
        yield "mlp.experts.down_proj", (n_experts, hidden, size)
        yield "mlp.shared_expert_gate.weight", (1, hidden)
        dense, inner = "mlp.shared_expert", config["shared_expert_intermediate_size"]
    yield f"{dense}.gate_proj.weight", (inner, hidden)
    yield f"{dense}.up_proj.weight", (inner, hidden)
    yield f"{dense}.down_proj.weight", (hidden, inner)


def shapes(config: Config) -> Iterator[tuple[str, Shape]]:
    hidden = config["hidden_size"]
    yield "model.embed_tokens.weight", (config["vocab_size"], hidden)
    for layer in range(config["num_hidden_layers"]):
        is_recurrent = (layer + 1) % config.get("full_attention_interval", 1) != 0
        for name, shape in [
            ("input_layernorm.weight", (hidden,)),
            *(delta_net_shapes if is_recurrent else attention_shapes)(config),
            ("post_attention_layernorm.weight", (hidden,)),
            *feed_forward_shapes(config),
        ]:
            yield f"model.layers.{layer}.{name}", shape
    yield "model.norm.weight", (hidden,)
    if not config["tie_word_embeddings"]:
        yield "lm_head.weight", (config["vocab_size"], hidden)


def bfloat16(values: npt.NDArray[np.float32]) -> npt.NDArray[np.uint16]:
    return (values.view(np.uint32) >> 16).astype(np.uint16)


def write_weights(path: Path, config: Config) -> None:
    header: dict[str, object] = {"__metadata__": {"format": "pt"}}
    end = 0
    for name, shape in shapes(config):
        begin, end = end, end + 2 * math.prod(shape)
        header[name] = {"dtype": "BF16", "shape": shape, "data_offsets": [begin, end]}
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    random = np.random.default_rng(0)
    pool = bfloat16(random.standard_normal(16 * RUN, np.float32) * np.float32(DEVIATION))
    with path.open("wb") as out:
        out.write(struct.pack("<Q", len(text)) + text)
        for _, shape in shapes(config):
            if len(shape) == 1:
                out.write(bfloat16(np.ones(shape, np.float32)).data)
                continue
            for left in range(math.prod(shape), 0, -RUN):
                start = random.integers(len(pool) - RUN)
                out.write(pool[start : start + min(left, RUN)].data)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("source", type=Path, help="a SmolLM2 Instruct folder")
    parser.add_argument("out", type=Path, help="a folder that does not exist yet")
    parser.add_argument("--shape", choices=SHAPES, default="1.4b")
    parser.add_argument(
        "--set",
        nargs=2,
        action="append",
        default=[],
        metavar=("KEY", "N"),
        help="change a number in config.json, such as num_hidden_layers",
    )
    args = parser.parse_args()
    for name in ("config.json", *COPIED):
        if not (args.source / name).is_file():
            parser.error(f"{args.source} has no {name}")
    if args.out.exists():
        parser.error(f"{args.out} exists already")

    config = json.loads((args.source / "config.json").read_text()) | SHAPES[args.shape]
    for key, number in args.set:
        if key not in config or not number.isdecimal():
            parser.error(f"--set {key} {number}: give a key of config.json and a whole number")
        config[key] = int(number)
    if "rope_parameters" in config:
        del config["rope_theta"]
    args.out.mkdir(parents=True)
    for name in COPIED:
        shutil.copyfile(args.source / name, args.out / name)
    write_weights(args.out / "model.safetensors", config)
    (args.out / "config.json").write_text(json.dumps(config, indent=2) + "\n")


if __name__ == "__main__":
    main()
