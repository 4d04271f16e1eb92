"""Write a large checkpoint of random weights, for runs of speed and memory.

    large_shape.py SMOLLM2_FOLDER OUT_FOLDER [--shape NAME] [--set KEY N]...

The tokenizer and the chat template are SmolLM2's. Every run writes the same bytes: 2.8 GB for 1.4b,
15 for qwen2.5-7b, 8.4 for qwen3.5-4b, for qwen3.5-35b-a3b 2 and then 1.7 for each layer, 15 for
gemma4-e4b, and 14 for gpt-oss-20b, whose experts are in MXFP4.

llama.cpp's converter needs --no-mtp for Qwen3.5. It does not recognize this tokenizer as
transformers loads it, so first make `get_vocab_base_pre` in its conversion/base.py return "smollm".
For Gemma 4, also make `set_vocab` in conversion/gemma.py call `_set_vocab_gpt2`, and take out the
lines of `Gemma3Model.modify_tensors` that cut the embeddings to the tokenizer's size.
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

SLIDING, FULL = "sliding_attention", "full_attention"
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
    "gemma4-e4b": {
        "architectures": ["Gemma4ForCausalLM"],
        "model_type": "gemma4_text",
        "num_hidden_layers": 42,
        "num_kv_shared_layers": 18,
        "sliding_window_pattern": 6,
        "sliding_window": 512,
        "hidden_size": 2560,
        "hidden_size_per_layer_input": 256,
        "num_attention_heads": 8,
        "num_key_value_heads": 2,
        "head_dim": 256,
        "global_head_dim": 512,
        "intermediate_size": 10240,
        "hidden_activation": "gelu_pytorch_tanh",
        "rope_parameters": {
            FULL: {"rope_type": "proportional", "partial_rotary_factor": 0.25, "rope_theta": 1e6},
            SLIDING: {"rope_type": "default", "rope_theta": 1e4},
        },
        "rms_norm_eps": 1e-6,
        "final_logit_softcapping": 30.0,
        "vocab_size": 262144,
        "max_position_embeddings": 131072,
        "tie_word_embeddings": True,
    },
    "gpt-oss-20b": {
        "architectures": ["GptOssForCausalLM"],
        "model_type": "gpt_oss",
        "num_hidden_layers": 24,
        "sliding_window_pattern": 2,
        "sliding_window": 128,
        "hidden_size": 2880,
        "num_attention_heads": 64,
        "num_key_value_heads": 8,
        "head_dim": 64,
        "attention_bias": True,
        "intermediate_size": 2880,
        "num_local_experts": 32,
        "num_experts_per_tok": 4,
        "rope_parameters": {
            "rope_type": "yarn",
            "rope_theta": 150000.0,
            "factor": 32.0,
            "original_max_position_embeddings": 4096,
            "truncate": False,
        },
        "quantization_config": {"quant_method": "mxfp4"},
        "vocab_size": 201088,
        "max_position_embeddings": 131072,
        "tie_word_embeddings": False,
    },
}
DEVIATION = 0.02
MXFP4_SCALE = 127 - 7  # with random codes this gives about the same deviation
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
        if config["model_type"] in ("qwen2", "gpt_oss"):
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


def usual_layer_shapes(config: Config, layer: int) -> Iterator[tuple[str, Shape]]:
    is_recurrent = (layer + 1) % config.get("full_attention_interval", 1) != 0
    yield from (delta_net_shapes if is_recurrent else attention_shapes)(config)
    yield "post_attention_layernorm.weight", (config["hidden_size"],)
    yield from feed_forward_shapes(config)


def gemma4_layer_shapes(config: Config, layer: int) -> Iterator[tuple[str, Shape]]:
    hidden, own = config["hidden_size"], config["hidden_size_per_layer_input"]
    size = config["global_head_dim" if config["layer_types"][layer] == FULL else "head_dim"]
    shares_kv = layer >= config["num_hidden_layers"] - config["num_kv_shared_layers"]
    for name, shape in attention_shapes(config | {"head_dim": size}):
        if not (shares_kv and name.startswith(("self_attn.k", "self_attn.v"))):
            yield name, shape
    for name in "q" if shares_kv else "qk":
        yield f"self_attn.{name}_norm.weight", (size,)
    for name in "post_attention", "pre_feedforward", "post_feedforward":
        yield f"{name}_layernorm.weight", (hidden,)
    yield from feed_forward_shapes(config)
    yield "per_layer_input_gate.weight", (own, hidden)
    yield "per_layer_projection.weight", (hidden, own)
    yield "post_per_layer_input_norm.weight", (hidden,)
    yield "layer_scalar", (1,)


def gpt_oss_layer_shapes(config: Config, _layer: int) -> Iterator[tuple[str, Shape]]:
    hidden, inner = config["hidden_size"], config["intermediate_size"]
    count = config["num_local_experts"]
    yield from attention_shapes(config)
    yield "self_attn.o_proj.bias", (hidden,)
    yield "self_attn.sinks", (config["num_attention_heads"],)
    yield "post_attention_layernorm.weight", (hidden,)
    yield "mlp.router.weight", (count, hidden)
    yield "mlp.router.bias", (count,)
    for name, rows, inputs in ("gate_up", 2 * inner, hidden), ("down", hidden, inner):
        yield f"mlp.experts.{name}_proj_blocks", (count, rows, inputs // 32, 16)
        yield f"mlp.experts.{name}_proj_scales", (count, rows, inputs // 32)
        yield f"mlp.experts.{name}_proj_bias", (count, rows)


def shapes(config: Config) -> Iterator[tuple[str, Shape]]:
    hidden, n_layers = config["hidden_size"], config["num_hidden_layers"]
    by_type = {"gemma4_text": gemma4_layer_shapes, "gpt_oss": gpt_oss_layer_shapes}
    yield "model.embed_tokens.weight", (config["vocab_size"], hidden)
    if own := config.get("hidden_size_per_layer_input"):
        yield "model.embed_tokens_per_layer.weight", (config["vocab_size"], n_layers * own)
        yield "model.per_layer_model_projection.weight", (n_layers * own, hidden)
        yield "model.per_layer_projection_norm.weight", (own,)
    for layer in range(n_layers):
        yield f"model.layers.{layer}.input_layernorm.weight", (hidden,)
        for name, shape in by_type.get(config["model_type"], usual_layer_shapes)(config, layer):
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
        dtype, size = ("U8", 1) if name.endswith(("_blocks", "_scales")) else ("BF16", 2)
        begin, end = end, end + size * math.prod(shape)
        header[name] = {"dtype": dtype, "shape": shape, "data_offsets": [begin, end]}
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    random = np.random.default_rng(0)
    pool = bfloat16(random.standard_normal(16 * RUN, np.float32) * np.float32(DEVIATION))
    with path.open("wb") as out:
        out.write(struct.pack("<Q", len(text)) + text)
        for name, shape in shapes(config):
            if name.endswith("_blocks"):
                out.write(random.bytes(math.prod(shape)))
            elif name.endswith("_scales"):
                out.write(bytes([MXFP4_SCALE]) * math.prod(shape))
            elif len(shape) == 1:
                # Biases of 1 would send all tokens to the same few experts.
                is_zero = config["model_type"] == "gpt_oss" and name.endswith(".bias")
                out.write(bfloat16(np.full(shape, not is_zero, np.float32)).data)
            else:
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
        del config["rope_theta"], config["rope_scaling"]
    if period := config.pop("sliding_window_pattern", None):
        numbers = range(1, config["num_hidden_layers"] + 1)
        config["layer_types"] = [SLIDING if number % period else FULL for number in numbers]
    if "hidden_size_per_layer_input" in config:
        config["vocab_size_per_layer_input"] = config["vocab_size"]
    args.out.mkdir(parents=True)
    for name in COPIED:
        shutil.copyfile(args.source / name, args.out / name)
    write_weights(args.out / "model.safetensors", config)
    (args.out / "config.json").write_text(json.dumps(config, indent=2) + "\n")


if __name__ == "__main__":
    main()
