"""A GGUF file that is damaged, or that asks for what reprise lacks, is refused with its cause."""

import struct
from dataclasses import replace

import numpy as np
import pytest

from support.gguf_files import Tensor, encode, random_blocks, write
from support.gguf_models import tiny_gguf, write_parts
from support.models import FAMILIES
from support.program import reprise

METADATA, TENSORS = tiny_gguf("Q4_0")
SOUND = encode(METADATA, TENSORS)
QUERY = "blk.0.attn_q.weight"
FOREIGN = {QUERY: random_blocks("TQ2_0", 2, 256)}


def load(model):
    return reprise("pull", model, "--weight-format", "auto")


def refusal(model):
    result = load(model)
    assert result.returncode == 1 and "Sanitizer" not in result.stderr, result.stderr
    return result.stderr


def patched(at, layout, value):
    return SOUND[:at] + struct.pack(layout, value) + SOUND[at + struct.calcsize(layout) :]


def changed(metadata=None, tensors=None):
    kept = {name: t for name, t in (TENSORS | (tensors or {})).items() if t is not None}
    return encode(METADATA | (metadata or {}), kept)


def of_family(family, keys=None, lacks=None):
    metadata, tensors = tiny_gguf(**FAMILIES[family])
    metadata |= {f"{family}.{key}": value for key, value in (keys or {}).items()}
    return encode(metadata, {name: tensor for name, tensor in tensors.items() if name != lacks})


def moved(offset):
    return changed(tensors={QUERY: replace(TENSORS[QUERY], offset=offset)})


SHAPE = SOUND.index(QUERY.encode()) + len(QUERY) + 4
FAULTS = {
    "ends at byte 0": lambda: b"",
    "ends at byte 3000, before its header": lambda: SOUND[:3000],
    "but tensor 'output.weight' needs": lambda: SOUND[:-1],
    "is not a GGUF file": lambda: b"<!DOCTYPE html>",
    "Git LFS pointer": lambda: b"version https://git-lfs.github.com/spec/v1\n",
    "from before GGUF": lambda: b"tjgg" + SOUND[4:],
    "is big-endian": lambda: patched(4, ">I", 3),
    "version 1; versions 2 and 3": lambda: patched(4, "<I", 1),
    f"claims {2**60} tensors": lambda: patched(8, "<Q", 2**60),
    f"claims {2**40} keys": lambda: patched(16, "<Q", 2**40),
    "truncated or damaged": lambda: patched(24, "<Q", 2**64 - 1),
    "a value of unknown type": lambda: patched(52, "<I", 13),
    "key 'llama.block_count' twice": lambda: encode([*METADATA.items(), ("llama.block_count", 1)]),
    f"'{QUERY}' is in m.gguf twice": lambda: encode(
        METADATA, [*TENSORS.items(), (QUERY, TENSORS[QUERY])]
    ),
    "overlap": lambda: moved(32),
    "impossible offset 33": lambda: moved(33),
    f"impossible offset {2**64 - 32}": lambda: moved(2**64 - 32),
    f"but tensor '{QUERY}' needs": lambda: moved(2**40),
    "a shape that no Q4_0 tensor": lambda: patched(SHAPE, "<Q", 100),
    "has a shape that no": lambda: patched(SHAPE + 8, "<Q", 2**62),
    "an unknown type (number 999)": lambda: patched(SHAPE + 16, "<I", 999),
    "the unsupported type I8 (number 24)": lambda: patched(SHAPE + 16, "<I", 24),
    "type TQ2_0 (number 35); reprise runs: F32, F16": lambda: changed(tensors=FOREIGN),
    "must be a power of two": lambda: changed({"general.alignment": 24}),
    "'mamba' is not supported; reprise runs: llama": lambda: changed(
        {"general.architecture": "mamba"}, FOREIGN
    ),
    "'general.type' is 'adapter'": lambda: changed({"general.type": "adapter"}),
    "'llama.block_count' is missing": lambda: changed({"llama.block_count": None}),
    "'llama.context_length' must be one integer": lambda: changed({"llama.context_length": "8"}),
    "of 'attention.head_count_kv' (3)": lambda: changed({"llama.attention.head_count_kv": 3}),
    "'llama.rope.freq_base' must be from": lambda: changed({"llama.rope.freq_base": float("nan")}),
    "'llama.expert_count' is not supported": lambda: changed({"llama.expert_count": 8}),
    "softcapping' is not supported": lambda: changed({"llama.final_logit_softcapping": 30.0}),
    "'llama.rope.dimension_count' is not": lambda: changed({"llama.rope.dimension_count": 32}),
    "is 'longrope'": lambda: changed({"llama.rope.scaling.type": "longrope"}),
    f"{QUERY} is missing": lambda: changed(tensors={QUERY: None}),
    "but the metadata calls for [64, 128]": lambda: changed({"llama.feed_forward_length": 64}),
    "blk.1.attn_k.weight has no place": lambda: changed({"llama.block_count": 1}),
    "rope_factors_long.weight is missing": lambda: of_family(
        "phi3", lacks="rope_factors_long.weight"
    ),
    "'phi3.rope.dimension_count' must be even": lambda: of_family(
        "phi3", {"rope.dimension_count": 7}
    ),
    "'phi3.rope.scale_linear' is not": lambda: of_family("phi3", {"rope.scale_linear": 2.0}),
    "'llama.attention.head_count_kv' has both 1 and 2": lambda: changed(
        {"llama.attention.head_count_kv": [1, 2]}
    ),
    "head_count_kv' must list integers from 1": lambda: changed(
        {"llama.attention.head_count_kv": [1, 0]}
    ),
    "'smollm3.attention.sliding_window' is not": lambda: of_family(
        "smollm3", {"attention.sliding_window": 9}
    ),
    "'qwen2.logit_scale' is not": lambda: of_family("qwen2", {"logit_scale": 2.0}),
    "'qwen2.attention.sliding_window' is not": lambda: of_family(
        "qwen2", {"attention.sliding_window": 9}
    ),
    "rms_epsilon' is missing": lambda: of_family(
        "granite", {"attention.layer_norm_rms_epsilon": None}
    ),
    "rope_freqs.weight must hold 32 positive": lambda: changed(
        tensors={"rope_freqs.weight": Tensor(np.zeros(32, np.float32))}
    ),
}


@pytest.mark.parametrize("words", FAULTS)
def test_a_fault_is_named(tmp_path, words):
    (tmp_path / "m.gguf").write_bytes(FAULTS[words]())
    message = refusal(tmp_path / "m.gguf")
    assert words in message and "m.gguf" in message and "config.json" not in message


@pytest.mark.parametrize("kind", ["Q4_0", "Q8_0"])
def test_a_packed_copy_does_not_hide_a_scale_that_became_nan(tmp_path, kind):
    metadata, tensors = tiny_gguf(kind)
    path = write(tmp_path / "sha256-0123", metadata, tensors)  # known by its first bytes
    assert load(path).returncode == 0
    tensors["blk.1.ffn_down.weight"].data[5, :2] = 0xFF
    assert "blk.1.ffn_down.weight holds a weight that is NaN" in refusal(
        write(path, metadata, tensors)
    )


def test_a_missing_or_mismatched_part_is_named(tmp_path):
    first, second, third = write_parts(tmp_path, METADATA, TENSORS, 3)
    assert load(second).returncode == 0
    write(third, {"split.no": 2, "split.count": 3})
    assert "but 'split.tensors.count' is 21" in refusal(first)
    third.write_bytes(second.read_bytes())
    assert f"{third.name} holds part 2 of 3" in refusal(first)
    third.unlink()
    assert f"{third.name} is missing" in refusal(tmp_path)
    renamed = first.rename(tmp_path / "renamed.gguf")
    assert f"{first.name} is missing" in refusal(second)
    assert "renamed.gguf holds part 1 of 3" in refusal(renamed)
    assert "several GGUF models" in refusal(tmp_path)
