"""Write a large checkpoint of random weights, for runs of speed and memory.

    large_shape.py SMOLLM2_FOLDER OUT_FOLDER [--shape 1.4b|qwen2.5-7b]

The tokenizer and the chat template are SmolLM2's. Every run writes the same 2.8 or 15 GB.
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
}
DEVIATION = 0.02
COPIED = (
    "tokenizer.json",
    "tokenizer_config.json",
    "special_tokens_map.json",
    "generation_config.json",
)


def shapes(config: Config) -> Iterator[tuple[str, Shape]]:
    hidden, inner = config["hidden_size"], config["intermediate_size"]
    queries = config["num_attention_heads"] * config["head_dim"]
    keys = config["num_key_value_heads"] * config["head_dim"]
    yield "model.embed_tokens.weight", (config["vocab_size"], hidden)
    for layer in range(config["num_hidden_layers"]):
        for name, shape in {
            "input_layernorm": (hidden,),
            "self_attn.q_proj": (queries, hidden),
            "self_attn.k_proj": (keys, hidden),
            "self_attn.v_proj": (keys, hidden),
            "self_attn.o_proj": (hidden, queries),
            "post_attention_layernorm": (hidden,),
            "mlp.gate_proj": (inner, hidden),
            "mlp.up_proj": (inner, hidden),
            "mlp.down_proj": (hidden, inner),
        }.items():
            yield f"model.layers.{layer}.{name}.weight", shape
            if config["model_type"] == "qwen2" and name[-6:] in ("q_proj", "k_proj", "v_proj"):
                yield f"model.layers.{layer}.{name}.bias", shape[:1]
    yield "model.norm.weight", (hidden,)
    if not config["tie_word_embeddings"]:
        yield "lm_head.weight", (config["vocab_size"], hidden)


def bfloat16_weights(shape: Shape, random: np.random.Generator) -> npt.NDArray[np.uint16]:
    """Ones for a vector, and a normal distribution for a matrix."""
    if len(shape) == 1:
        values = np.ones(shape, np.float32)
    else:
        values = random.standard_normal(shape, np.float32)
        values *= DEVIATION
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
    with path.open("wb") as out:
        out.write(struct.pack("<Q", len(text)) + text)
        for _, shape in shapes(config):
            out.write(bfloat16_weights(shape, random).data)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("source", type=Path, help="a SmolLM2 Instruct folder")
    parser.add_argument("out", type=Path, help="a folder that does not exist yet")
    parser.add_argument("--shape", choices=SHAPES, default="1.4b")
    args = parser.parse_args()
    for name in ("config.json", *COPIED):
        if not (args.source / name).is_file():
            parser.error(f"{args.source} has no {name}")
    if args.out.exists():
        parser.error(f"{args.out} exists already")

    config = json.loads((args.source / "config.json").read_text()) | SHAPES[args.shape]
    args.out.mkdir(parents=True)
    for name in COPIED:
        shutil.copyfile(args.source / name, args.out / name)
    write_weights(args.out / "model.safetensors", config)
    (args.out / "config.json").write_text(json.dumps(config, indent=2) + "\n")


if __name__ == "__main__":
    main()
