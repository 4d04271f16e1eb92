"""Each type of a GGUF keeps its codes and its size, however its tensors are fused or reordered."""

import numpy as np
import pytest
from gguf import GGMLQuantizationType, dequantize

from model.test_against_transformers import ours
from support.generate import random_ids
from support.gguf_files import Tensor, as_floats, random_blocks, write
from support.gguf_models import tiny_gguf
from support.models import FAMILIES
from support.program import reprise

KINDS = ["Q8_0", "Q6_K", "Q5_K", "Q5_1", "Q5_0", "Q4_K", "Q4_1", "Q4_0", "Q3_K", "Q2_K", "MXFP4"]
KINDS += ["IQ4_XS", "IQ4_NL", "IQ3_S", "IQ3_XXS", "IQ2_S", "IQ2_XS", "IQ2_XXS", "IQ1_M", "IQ1_S"]
WIDE = {"hidden_size": 256, "intermediate_size": 256, "num_hidden_layers": 1, "head_dim": 64}
WIDE |= {"num_attention_heads": 4, "num_key_value_heads": 2}
IDS = random_ids(20, 1)


def values(tensor):
    return dequantize(tensor.data, GGMLQuantizationType[tensor.kind])


def random_weights(kind, shape, seed):
    """They have about the size of a real model's, if the type has f16 fields to scale."""
    rows = int(np.prod(shape[:-1]))
    size = values(random_blocks(kind, 16, shape[-1], seed)).std()
    blocks = random_blocks(kind, rows, shape[-1], seed, scale=0.04 / size)
    return Tensor(blocks.data.reshape(*shape[:-1], -1), kind)


def model_of(usual, kinds=(), **changes):
    """`kinds` maps a part of a tensor's name to its type."""
    metadata, tensors = tiny_gguf("F32", **WIDE | changes)
    for seed, (name, tensor) in enumerate(tensors.items()):
        if len(tensor.shape) > 1 and "gate_inp" not in name:
            kind = next((kinds[part] for part in kinds if part in name), usual)
            tensors[name] = random_weights(kind, tensor.shape, seed)
    return metadata, tensors


def check_logits(folder, metadata, tensors, floats=None):
    """Fitting four bits afresh would be off by over 0.1, and a wrong field by about 1."""
    path = write(folder / "codes.gguf", metadata, tensors)
    exact = write(folder / "floats.gguf", metadata, floats or as_floats(tensors))
    want, got = ours(exact, "f16", "f16", IDS), ours(path, "auto", "f16", IDS)
    assert np.median(np.std(got - want, axis=1) / np.std(want, axis=1)) < 0.05
    return path


def check_size(path, tensors):
    env = {"XDG_CACHE_HOME": str(path.parent)}
    assert reprise("pull", path, "--weight-format", "auto", env=env).returncode == 0
    (pack,) = path.parent.glob("reprise/*.pack")
    assert pack.stat().st_size <= 1.05 * sum(tensor.data.nbytes for tensor in tensors.values())


@pytest.mark.parametrize("kind", KINDS)
def test_a_type_keeps_its_values_and_its_size(tmp_path, kind):
    metadata, tensors = model_of(kind, tie_word_embeddings=KINDS.index(kind) % 2 == 0)
    check_size(check_logits(tmp_path, metadata, tensors), tensors)


@pytest.mark.parametrize("kind", ["Q4_0", "IQ4_NL"])
def test_large_activations_spoil_only_their_own_block_of_32(tmp_path, kind):
    """Every other block of the head's inputs is huge, and meets weights that are zero."""
    metadata, tensors = model_of(kind, tie_word_embeddings=False)
    head = tensors["output.weight"].data
    head.reshape(len(head), 4, 2, -1)[:, :, 0] = 0
    gain = np.tile(np.repeat(np.float32([1000, 1]), 32), 4)
    tensors["output_norm.weight"] = Tensor(gain, "F32")
    check_logits(tmp_path, metadata, tensors)


@pytest.mark.parametrize(("kind", "width"), [("Q5_0", 192), ("MXFP4", 192), ("IQ4_NL", 96)])
def test_rows_that_are_no_multiple_of_256(tmp_path, kind, width):
    metadata, tensors = model_of(kind, hidden_size=width, intermediate_size=3 * width)
    path = check_logits(tmp_path, metadata, tensors)
    if width % 64 == 0:  # or else they are padded
        check_size(path, tensors)


@pytest.mark.parametrize("family", ["qwen3", "qwen3-moe"])
def test_one_matrix_may_be_fused_from_several_types(tmp_path, family):
    kinds = {"attn_q": "IQ2_XS", "attn_v": "Q8_0", "ffn_gate": "Q2_K", "ffn_up": "Q6_K"}
    changes = FAMILIES[family] | WIDE | {"moe_intermediate_size": 256}
    metadata, tensors = model_of("Q4_K", kinds, **changes)
    path = check_logits(tmp_path, metadata, tensors)
    check_size(path, tensors)


def test_types_may_meet_within_a_strip(tmp_path):
    changes = {"head_dim": 8, "num_attention_heads": 32, "num_key_value_heads": 1}
    check_logits(tmp_path, *model_of("Q4_K", {"attn_v": "Q6_K"}, **changes))


def test_nvfp4_takes_a_second_scale_for_each_tensor_or_expert(tmp_path):
    metadata, tensors = model_of("NVFP4", **FAMILIES["qwen3-moe"] | {"moe_intermediate_size": 128})
    for tensor in tensors.values():
        if tensor.kind == "NVFP4":  # real scales span a few octaves
            tensor.data.reshape(-1, 36)[:, :4] |= 0x60
    floats = as_floats(tensors)
    for name, tensor in list(tensors.items()):
        if tensor.kind == "NVFP4":
            count = tensor.shape[0] if len(tensor.shape) == 3 else 1
            scales = np.linspace(5e-5, 1e-4, count, dtype=np.float32)
            floats[name].data *= scales.reshape(-1, *[1] * (len(tensor.shape) - 1))
            tensors[name.replace(".weight", ".scale")] = Tensor(scales)
            tensors[name.replace(".weight", ".input_scale")] = Tensor(3 * scales)
    check_size(check_logits(tmp_path, metadata, tensors, floats), tensors)
