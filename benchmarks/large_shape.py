"""Write the "large shape": a Llama checkpoint of 1.4 billion random weights, for speed runs.

    large_shape.py SMOLLM2_FOLDER OUT_FOLDER

The tokenizer and the chat template are SmolLM2's. Every run writes the same 2.8 GB.
"""

import argparse
import json
import math
import shutil
import struct
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import numpy.typing as npt

LAYERS, HIDDEN, HEADS, KV_HEADS, HEAD_SIZE, FEED_FORWARD = 28, 1536, 12, 2, 128, 8960
CONTEXT = 16384
DEVIATION = 0.02
COPIED = (
    "tokenizer.json",
    "tokenizer_config.json",
    "special_tokens_map.json",
    "generation_config.json",
)

Shape = tuple[int, ...]


def shapes(vocabulary: int) -> Iterator[tuple[str, Shape]]:
    yield "model.embed_tokens.weight", (vocabulary, HIDDEN)
    for layer in range(LAYERS):
        for name, shape in {
            "input_layernorm": (HIDDEN,),
            "self_attn.q_proj": (HEADS * HEAD_SIZE, HIDDEN),
            "self_attn.k_proj": (KV_HEADS * HEAD_SIZE, HIDDEN),
            "self_attn.v_proj": (KV_HEADS * HEAD_SIZE, HIDDEN),
            "self_attn.o_proj": (HIDDEN, HEADS * HEAD_SIZE),
            "post_attention_layernorm": (HIDDEN,),
            "mlp.gate_proj": (FEED_FORWARD, HIDDEN),
            "mlp.up_proj": (FEED_FORWARD, HIDDEN),
            "mlp.down_proj": (HIDDEN, FEED_FORWARD),
        }.items():
            yield f"model.layers.{layer}.{name}.weight", shape
    yield "model.norm.weight", (HIDDEN,)


def bfloat16_weights(shape: Shape, random: np.random.Generator) -> npt.NDArray[np.uint16]:
    """Ones for a norm, and a normal distribution for a matrix."""
    if len(shape) == 1:
        values = np.ones(shape, np.float32)
    else:
        values = random.standard_normal(shape, np.float32)
        values *= DEVIATION
    return (values.view(np.uint32) >> 16).astype(np.uint16)


def write_weights(path: Path, vocabulary: int) -> None:
    header: dict[str, object] = {"__metadata__": {"format": "pt"}}
    end = 0
    for name, shape in shapes(vocabulary):
        begin, end = end, end + 2 * math.prod(shape)
        header[name] = {"dtype": "BF16", "shape": shape, "data_offsets": [begin, end]}
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    random = np.random.default_rng(0)
    with path.open("wb") as out:
        out.write(struct.pack("<Q", len(text)) + text)
        for _, shape in shapes(vocabulary):
            out.write(bfloat16_weights(shape, random).data)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("source", type=Path, help="a SmolLM2 Instruct folder")
    parser.add_argument("out", type=Path, help="a folder that does not exist yet")
    args = parser.parse_args()
    for name in ("config.json", *COPIED):
        if not (args.source / name).is_file():
            parser.error(f"{args.source} has no {name}")
    if args.out.exists():
        parser.error(f"{args.out} exists already")

    config = json.loads((args.source / "config.json").read_text()) | {
        "num_hidden_layers": LAYERS,
        "hidden_size": HIDDEN,
        "num_attention_heads": HEADS,
        "num_key_value_heads": KV_HEADS,
        "head_dim": HEAD_SIZE,
        "intermediate_size": FEED_FORWARD,
        "max_position_embeddings": CONTEXT,
        "tie_word_embeddings": True,
    }
    args.out.mkdir(parents=True)
    for name in COPIED:
        shutil.copyfile(args.source / name, args.out / name)
    write_weights(args.out / "model.safetensors", config["vocab_size"])
    (args.out / "config.json").write_text(json.dumps(config, indent=2) + "\n")


if __name__ == "__main__":
    main()
