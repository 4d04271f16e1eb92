"""Hybrid models beside transformers, from safetensors and from the GGUF files that llama.cpp's
converter makes of them. Their exactness under caching is tested in engine/."""

import json
from functools import cache

import numpy as np
import pytest
from gguf import GGMLQuantizationType, quantize

from model.test_against_transformers import divergence, errors, log_softmax, ours, theirs
from model.test_draft_logits import LENGTHS, guessed, mtp_reference
from model.test_gguf_faults import refusal
from support.converter import convert
from support.generate import random_ids
from support.gguf_files import Tensor, as_floats, random_blocks, read, write
from support.hybrid_models import HYBRIDS, QWEN, hybrid_tensors, write_tiny_hybrid
from support.models import YARN_ROPE, changed, write_folder
from support.program import Server, reprise

IDS = random_ids(300, 1)  # more than one chunk
ALL_ATTENTION = {"layer_types": ["attention"] * 4, "position_embedding_type": "rope"}
VARIANTS = {name: (name, {}) for name in HYBRIDS} | {
    "qwen3.5-published": ("qwen3.5-moe", {"has_vision": True, "tie_word_embeddings": True}),
    "qwen3.5-yarn": (
        "qwen3.5",
        {"rope_parameters": QWEN["rope_parameters"] | YARN_ROPE, "attention_bias": True}
        | {"layer_types": ["full_attention", "linear_attention"], "num_hidden_layers": 2}
        | {"linear_value_head_dim": 48, "linear_conv_kernel_dim": 3},
    ),
    "granite4-groups": ("granite4", {"mamba_n_groups": 2, "mamba_conv_bias": False}),
    "granite4-attention": ("granite4", ALL_ATTENTION),
    "granite4-moe-attention": ("granite4-moe", ALL_ATTENTION),
    "lfm2-moe-unbiased": ("lfm2-moe", {"use_expert_bias": False, "routed_scaling_factor": 2.0}),
    "lfm2-first": ("lfm2", {"layer_types": None, "full_attn_idxs": [1, 3], "conv_L_cache": 7}),
}
# llama.cpp's converter needs `layer_types` of LFM2, and drops these settings of its router.
CONVERTED = [name for name in VARIANTS if name not in ("lfm2-first", "lfm2-moe-unbiased")]
FUSING = {"qwen3.5-published": ["--fuse-gate-up-exps", "--fuse-qkv"]}


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    return {
        variant: write_tiny_hybrid(tmp_path_factory.mktemp("hybrid"), name, **changes)
        for variant, (name, changes) in VARIANTS.items()
    }


@pytest.fixture(scope="module")
def reference(transformers, folders):
    return cache(lambda variant: theirs(transformers, folders[variant], IDS))


@pytest.fixture(scope="module")
def converted(transformers, folders, tmp_path_factory):
    """The path of each variant's GGUF file."""
    folder = tmp_path_factory.mktemp("converted")
    paths = {variant: folder / f"{variant}.gguf" for variant in CONVERTED}
    convert(
        [folders[variant], "--outtype", "bf16", "--outfile", path, *FUSING.get(variant, [])]
        for variant, path in paths.items()
    )
    return paths


def check_close(want, got, variant):
    # Where two experts nearly tie for a token, any rounding can choose the other.
    has_experts = HYBRIDS[VARIANTS[variant][0]].get("num_experts_per_tok")
    assert np.sum(~(errors(want, got) < 0.02)) <= (3 if has_experts else 0)


@pytest.mark.parametrize("variant", VARIANTS)
def test_a_tiny_checkpoint(folders, reference, variant):
    check_close(reference(variant), ours(folders[variant], "f16", "f16", IDS), variant)
    assert divergence(reference(variant), ours(folders[variant], "int8", "u8", IDS)) < 0.015


@pytest.mark.parametrize("variant", CONVERTED)
def test_its_gguf_file(converted, reference, variant):
    check_close(reference(variant), ours(converted[variant], "f16", "f16", IDS), variant)


@pytest.mark.parametrize(
    ("name", "changes"),
    [
        ("qwen3.5", {"num_hidden_layers": 3}),
        ("granite4", {"num_hidden_layers": 2, "layer_types": ["mamba"] * 2}),
    ],
)
def test_the_tiny_models_remember_without_attention(tmp_path, name, changes):
    """Or else the tests above could not see a fault in how a state is kept."""
    folder = write_tiny_hybrid(tmp_path, name, **changes)
    first, second = (ours(folder, "f16", "f16", random_ids(20, seed) + IDS) for seed in (2, 3))
    assert np.median(errors(first, second)[-20:]) > 0.02


def quantized(tensors, kinds):
    """`kinds` gives the type for each part of a name. Q4_K, which Python cannot make, is random."""
    result = dict(tensors)
    for seed, (name, tensor) in enumerate(as_floats(tensors).items()):
        kind = next((kind for part, kind in kinds.items() if part in name), None)
        if kind == "Q4_K":
            result[name] = random_blocks(kind, *tensor.shape, seed)
        elif kind:
            result[name] = Tensor(quantize(tensor.data, GGMLQuantizationType[kind]), kind)
    return result


@pytest.mark.parametrize(
    ("variant", "kinds"),
    [
        ("qwen3.5", {"ssm_out": "Q4_K", "attn_qkv": "Q4_0", "attn_q.": "Q4_0", "beta": "Q8_0"}),
        ("qwen3.5-moe", {"ssm_out": "Q4_0", "_exps": "Q4_0", "up_shexp": "Q8_0", "alpha": "Q4_0"}),
        ("nemotron-moe", {"ssm_in": "Q4_0", "ssm_out": "Q8_0", "_shexp": "Q4_0"}),
    ],
)
def test_quantized_tensors_are_sliced_and_reordered_as_floats_are(
    tmp_path, converted, variant, kinds
):
    metadata, tensors = read(converted[variant])
    tensors = quantized(tensors, kinds)
    codes = write(tmp_path / "codes.gguf", metadata, tensors)
    floats = write(tmp_path / "floats.gguf", metadata, as_floats(tensors))
    want = ours(floats, "f16", "f16", IDS)
    assert divergence(want, ours(codes, "f16", "f16", IDS)) < 1e-4
    assert divergence(want, ours(codes, "auto", "f16", IDS)) < 0.015


@pytest.mark.parametrize("kind", ["Q2_K", "IQ3_S"])
def test_reordered_inputs_keep_codes_whose_steps_share_a_unit(tmp_path, converted, kind):
    """Heads of 64 inputs, which are half as many. Such codes in heads of 32 become int8."""
    metadata, tensors = read(converted["qwen3.5"])
    metadata["qwen35.ssm.time_step_rank"] = 4
    for name, tensor in as_floats(tensors).items():
        if any(part in name for part in ("ssm_a", "ssm_dt", "ssm_beta")):
            tensors[name] = Tensor(tensor.data[: len(tensor.data) // 2])
        elif "ssm_norm" in name:
            tensors[name] = Tensor(np.tile(tensor.data, 2))
        elif "ssm_out" in name:
            tensors[name] = random_blocks(kind, *tensor.shape, scale=16 if kind == "Q2_K" else 2)
    codes = write(tmp_path / "codes.gguf", metadata, tensors)
    got = ours(codes, "auto", "f16", IDS[:40])
    assert not np.array_equal(got, ours(codes, "int8", "f16", IDS[:40]))
    assert divergence(ours(codes, "f16", "f16", IDS[:40]), got) < 0.015


def test_the_first_gguf_files_of_qwen3_next_have_its_own_order(tmp_path, converted):
    metadata, tensors = read(converted["qwen3-next"])
    stored = hybrid_tensors(changed(HYBRIDS["qwen3-next"], {}))
    for layer in range(3):
        del tensors[f"blk.{layer}.attn_qkv.weight"], tensors[f"blk.{layer}.attn_gate.weight"]
        rows = stored[f"model.layers.{layer}.linear_attn.in_proj_qkvz.weight"]
        tensors[f"blk.{layer}.ssm_in.weight"] = Tensor(rows)
    paths = write(tmp_path / "m.gguf", metadata, tensors), converted["qwen3-next"]
    assert np.array_equal(*(ours(path, "int8", "u8", IDS[:20]) for path in paths))


@pytest.mark.parametrize("variant", ["qwen3.5-moe", "qwen3-next"])
def test_a_file_with_the_keys_and_names_of_ollamas_converter(tmp_path, converted, variant):
    """It has one name for both architectures, though their heads are in different orders."""
    metadata, tensors = read(converted[variant])
    name = metadata["general.architecture"]
    metadata = {key.replace(f"{name}.", "qwen35moe."): value for key, value in metadata.items()}
    own = {"block_count": 4, "nextn_predict_layers": None, "attention.head_count_kv": [0, 0, 0, 1]}
    own |= {"feed_forward_length": 0, "vision.block_count": 1}
    metadata |= {f"qwen35moe.{key}": value for key, value in own.items()}
    metadata["general.architecture"] = "qwen35moe"
    tensors = {n.replace("dt.bias", "dt").replace("blk.4.", "mtp."): t for n, t in tensors.items()}
    tensors["v.pos_embed.weight"] = Tensor(np.ones((2, 3), np.float32))
    paths = write(tmp_path / "sha256-0123", metadata, tensors), converted[variant]
    assert np.array_equal(*(ours(path, "int8", "u8", IDS[:20]) for path in paths))


def test_ollamas_file_of_lfm2_misnames_a_norm_and_misstates_a_size(tmp_path, converted):
    metadata, tensors = read(converted["lfm2"])
    tensors["output_norm.weight"] = tensors.pop("token_embd_norm.weight")
    metadata["lfm2.feed_forward_length"] = 200
    paths = write(tmp_path / "sha256-0123", metadata, tensors), converted["lfm2"]
    assert np.array_equal(*(ours(path, "int8", "u8", IDS[:20]) for path in paths))


@pytest.mark.parametrize(
    ("variant", "key", "value", "words"),
    [
        ("qwen3.5", "ssm.state_size", None, "'qwen35.ssm.state_size' is missing"),
        ("qwen3.5", "ssm.group_count", 3, "(3) must divide the recurrent layers' 8 heads"),
        ("qwen3.5", "ssm.inner_size", 257, "257 values cannot be shared among 8 heads"),
        ("qwen3.5", "ssm.conv_kernel", 3, "ssm_conv1d.weight has the shape [384, 4]"),
        ("qwen3.5", "attention.recurrent_layers", [True], "1 entries for 5 layers"),
        ("qwen3.5", "nextn_predict_layers", 5, "nextn_predict_layers' must be"),
        ("qwen3.5", "nextn_predict_layers", None, "blk.4.attn_qkv.weight is missing"),
        ("granite4", "attention.head_count_kv", [0, 1], "2 entries for 4 layers"),
        ("granite4", "nextn_predict_layers", 1, "nextn_predict_layers' is not supported"),
        ("nemotron-moe", "moe_latent_size", 64, "moe_latent_size' is not supported"),
        ("nemotron-moe", "expert_group_count", 2, "expert_group_count' is not supported"),
        ("lfm2", "attention.sliding_window", 30, "sliding_window' is not supported"),
        ("lfm2-moe", "expert_gating_func", 1, "expert_gating_func' is not supported"),
    ],
)
def test_a_fault_in_the_metadata_is_named(tmp_path, converted, variant, key, value, words):
    metadata, tensors = read(converted[variant])
    metadata[f"{metadata['general.architecture']}.{key}"] = value
    assert words in refusal(write(tmp_path / "m.gguf", metadata, tensors))


def test_a_state_that_would_grow_is_refused(tmp_path, converted):
    metadata, tensors = read(converted["granite4"])
    tensors["blk.2.ssm_a"] = Tensor(-tensors["blk.2.ssm_a"].data)
    message = refusal(write(tmp_path / "m.gguf", metadata, tensors))
    assert "blk.2.ssm_a" in message and "a rate of decay" in message


@pytest.mark.parametrize(
    ("name", "tensor", "values", "words"),
    [
        ("qwen3.5", "model.layers.1.linear_attn.A_log", None, "linear_attn.A_log is missing"),
        ("qwen3.5", "model.layers.1.linear_attn.A_log", np.full(8, 99.0), "a rate of decay"),
        (
            "qwen3.5",
            "model.layers.0.linear_attn.conv1d.weight",
            np.ones((384, 4, 1)),
            "[384, 1, 4]",
        ),
        ("qwen3.5", "model.layers.0.linear_attn.conv1d.bias", np.ones(384), "has no place"),
        ("granite4", "mtp.fc.weight", np.ones(4), "mtp.fc.weight has no place"),
        (
            "granite4",
            "model.layers.0.shared_mlp.input_linear.weight",
            None,
            "input_linear.weight is",
        ),
    ],
)
def test_a_fault_in_the_tensors_is_named(tmp_path, name, tensor, values, words):
    config = changed(HYBRIDS[name], {})
    tensors = changed(hybrid_tensors(config), {tensor: values})
    assert words in refusal(write_folder(tmp_path, config, tensors))


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("qwen3-next", {"partial_rotary_factor": 0.5}),
        ("granite4", {"position_embedding_type": "rope"}),
        ("nemotron-moe", {"routed_scaling_factor": 1.0}),
    ],
)
def test_a_setting_moves_the_logits_and_the_fingerprint(tmp_path, name, change):
    folder, fingerprints, logits = write_tiny_hybrid(tmp_path, name), set(), []
    config = json.loads((folder / "config.json").read_text())
    for settings in config, config | change:
        (folder / "config.json").write_text(json.dumps(settings))
        with Server(folder, "-t", 1) as server:
            fingerprints.add(server.call("/v1/models")["data"][0]["system_fingerprint"])
        logits.append(ours(folder, "int8", "u8", IDS[:50]))
    assert len(fingerprints) == 2 and errors(*logits).max() > 0.1


@pytest.mark.parametrize("name", ["qwen3.5", "qwen3-next"])
def test_an_mtp_head(transformers, folders, converted, name, tmp_path):
    want = mtp_reference(transformers, name, folders[name], tmp_path / "alone")

    def error(model, draft, form):
        got = log_softmax(guessed(model, draft, form, LENGTHS).reshape(want.shape))
        return np.median(errors(want, got))

    assert error(folders[name], "-", "f16") < 0.01
    assert error(folders[name], "-", "int8") < 0.15  # which balances the output head's channels
    assert error(folders[name], "-", "int4") < 0.9
    assert error(converted[name], "-", "f16") < 0.01
    metadata, tensors = read(converted[name])
    bare = {n: t for n, t in tensors.items() if not n.startswith("blk.4.")}
    head = {n: t for n, t in tensors.items() if n not in bare or not n.startswith("blk.")}
    paths = (
        write(tmp_path / "m.gguf", metadata, bare),
        write(tmp_path / "mtp-m.gguf", metadata, head),
    )
    assert error(*paths, "f16") < 0.01
    flags = "--draft-model", paths[1], "--weight-format", "int8"
    assert reprise("pull", paths[0], *flags).stdout == f"{paths[0]}\n{paths[1]}\n"
    assert reprise("run", "-m", paths[0], *flags, "-n", 9, "Hi").returncode == 0
    assert "holds only an MTP head" in reprise("run", "-m", folders[name], *flags, "Hi").stderr
