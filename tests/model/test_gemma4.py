"""Gemma 4 and gpt-oss beside transformers, from safetensors and from the GGUF files that the
converter of llama.cpp makes, and what they refuse. Their exactness is tested in engine/."""

import json
from functools import cache

import numpy as np
import pytest

from model.test_against_transformers import divergence, errors, log_softmax, ours, theirs
from model.test_gguf_faults import refusal
from model.test_ngram_table import bytes_resident, fingerprint
from model.test_pack import pack_in
from model.test_pack_damage import in_cache
from model.test_qwen4 import share_apart
from model.test_rope import drop, feed, run
from support.converter import convert
from support.gemma4_models import (
    FULL,
    GEMMA4_SIZES,
    GPT_OSS,
    SLIDING,
    gemma4_tensors,
    write_tiny_gemma4,
    write_tiny_gpt_oss,
)
from support.generate import generate, random_ids
from support.gguf_files import Tensor, read, write
from support.models import changed, write_folder
from support.program import Server

IDS = random_ids(300, 1)  # more than one chunk, and several windows
E2B = GEMMA4_SIZES["e2b"]
TABLE = "model.embed_tokens_per_layer.weight"
VARIANTS = {size: {"size": size, "is_wrapped": True} for size in GEMMA4_SIZES} | {
    "odd-sizes": {"size": "26b", "hidden_size": 100, "moe_intermediate_size": 44, "vocab_size": 519}
    | {"hidden_size_per_layer_input": 48, "vocab_size_per_layer_input": 600, "head_dim": 40}
    | {"attention_bias": True, "tie_word_embeddings": False, "rms_norm_eps": 0.01}
    | {"rope_parameters": None, "final_logit_softcapping": None},
    "gpt-oss": {},
}
CONVERTED = ["e2b", "12b", "26b", "gpt-oss"]


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    return {
        name: (write_tiny_gpt_oss if name == "gpt-oss" else write_tiny_gemma4)(
            tmp_path_factory.mktemp(name), **changes
        )
        for name, changes in VARIANTS.items()
    }


@pytest.fixture(scope="module")
def reference(transformers, folders):
    return cache(lambda variant: theirs(transformers, folders[variant], IDS))


@pytest.fixture(scope="module")
def converted(transformers, folders, tmp_path_factory):
    paths = {name: tmp_path_factory.mktemp("converted") / "m.gguf" for name in CONVERTED}
    convert([[folders[name], "--outtype", "bf16", "--outfile", paths[name]] for name in paths])
    return paths


def logits(model):
    return ours(model, "int8", "u8", IDS[:80])


@pytest.mark.parametrize("variant", VARIANTS)
def test_a_tiny_checkpoint(folders, reference, variant):
    """With int8 the channels are balanced too."""
    want = reference(variant)
    assert np.mean(~(errors(want, ours(folders[variant], "f16", "f16", IDS)) < 0.01)) < 0.01
    assert divergence(want, ours(folders[variant], "int8", "u8", IDS)) < 0.007


@pytest.mark.parametrize("variant", CONVERTED)
def test_its_gguf_file(converted, reference, variant):
    assert share_apart(reference(variant), ours(converted[variant], "f16", "f16", IDS)) < 0.01


def test_gpt_oss_in_mxfp4(reference, tmp_path):
    """Its values are those of the plain checkpoint."""
    folder, path = write_tiny_gpt_oss(tmp_path / "model", is_mxfp4=True), tmp_path / "m.gguf"
    convert([[folder, "--outtype", "bf16", "--outfile", path]])
    for model in folder, path:
        assert share_apart(reference("gpt-oss"), ours(model, "f16", "f16", IDS)) < 0.01
        assert divergence(reference("gpt-oss"), ours(model, "auto", "u8", IDS)) < 0.007


def test_a_shifted_sequence_goes_on_like_a_cold_one(transformers, tmp_path):
    """Where only the first layer stores KV, a shift loses nothing."""
    layers = {"num_hidden_layers": 2, "layer_types": [FULL, FULL], "num_kv_shared_layers": 1}
    folder = write_tiny_gemma4(tmp_path, **layers)
    shifted = run(folder, feed(IDS[:270]) + drop(100, 150) + feed(IDS[270:]))[-30:]
    want = theirs(transformers, folder, IDS[:100] + IDS[250:])[-30:]
    assert errors(want, log_softmax(shifted)).max() < 0.02


def test_a_config_as_transformers_saves_it(transformers, folders, tmp_path):
    """It moves the full layers' heads into `per_layer_config`."""
    folder = write_tiny_gemma4(tmp_path, "31b", is_wrapped=True)
    transformers.AutoConfig.from_pretrained(folder).save_pretrained(folder)
    assert "global_head_dim" not in (folder / "config.json").read_text()
    assert np.array_equal(logits(folder), logits(folders["31b"]))


def test_keys_and_values_that_a_sharing_layer_still_has_are_left_aside(
    folders, converted, tmp_path
):
    """The first releases have them, and the converter may fuse them with the queries."""
    rows = np.ones((64, 128), np.float32)
    unused = {"k_proj": rows, "v_proj": rows, "k_norm": rows[:, 0]}
    tensors = gemma4_tensors(E2B)
    tensors |= {f"model.layers.3.self_attn.{name}.weight": x for name, x in unused.items()}
    assert np.array_equal(logits(write_folder(tmp_path, E2B, tensors)), logits(folders["e2b"]))

    metadata, tensors = read(converted["e2b"])
    queries = tensors.pop("blk.3.attn_q.weight")
    tensors["blk.3.attn_qkv.weight"] = Tensor(np.tile(queries.data, (2, 1)), queries.kind)
    fused = write(tmp_path / "m.gguf", metadata, tensors)
    assert np.array_equal(logits(fused), logits(converted["e2b"]))


@pytest.mark.parametrize("place", ["experts", "moe.experts"])
def test_a_tensor_for_each_expert_as_in_quantized_releases(folders, tmp_path, place):
    config = GEMMA4_SIZES["26b"]
    tensors = gemma4_tensors(config)
    for layer in (f"model.layers.{index}" for index in range(3)):
        gates, ups = np.split(tensors.pop(f"{layer}.experts.gate_up_proj"), 2, 1)
        stacks = {"gate": gates, "up": ups, "down": tensors.pop(f"{layer}.experts.down_proj")}
        for part, stack in stacks.items():
            tensors |= {f"{layer}.{place}.{e}.{part}_proj.weight": x for e, x in enumerate(stack)}
    assert np.array_equal(logits(write_folder(tmp_path, config, tensors)), logits(folders["26b"]))


def test_ollamas_file_of_gemma_4(converted, tmp_path):
    """It holds the encoders too, and has its own name for the experts' scales."""
    metadata, tensors = read(converted["26b"])
    metadata["gemma4.vision.block_count"] = 16
    tensors = {
        name.replace("ffn_down_exps.scale", "ffn_gate_inp.per_expert_scale"): tensor
        for name, tensor in tensors.items()
    }
    for start in "v.", "a.", "mm.", "model.vision_tower.":
        tensors[f"{start}weight"] = Tensor(np.ones(4, np.float32))
    path = write(tmp_path / "m.gguf", metadata, tensors)
    assert np.array_equal(logits(path), logits(converted["26b"]))


def test_gpt_oss_files_that_do_not_say_how_yarn_rounds(converted, tmp_path):
    """Those are the published ones."""
    metadata, tensors = read(converted["gpt-oss"])
    assert metadata.pop("gpt-oss.rope.scaling.yarn_truncate") is False
    path = write(tmp_path / "m.gguf", metadata, tensors)
    assert np.array_equal(logits(path), logits(converted["gpt-oss"]))


def test_suppressed_tokens_are_never_sampled(converted, tmp_path):
    """Gemma 4 12B lists the ends of pictures and sound, which it would otherwise write in text."""
    folder = write_tiny_gemma4(tmp_path, "12b")
    (folder / "generation_config.json").write_text('{"suppress_tokens": [100, 101, 9999]}')
    metadata, tensors = read(converted["12b"])
    metadata["tokenizer.ggml.suppress_tokens"] = [100, 101, 9999]
    tempting = {"temperature": 0, "logit_bias": {"100": 100, "101": 90, "102": 80}}
    for model in folder, write(tmp_path / "m.gguf", metadata, tensors):
        with Server(model) as server:
            assert generate(server, IDS[:9], 3, tempting).ids == (102,) * 3


@pytest.mark.long
def test_the_per_layer_table_is_not_packed_and_only_its_used_rows_are_resident(tmp_path):
    """It has 32 MiB, and a change to a value that no token reads still shows."""
    tensors, fingerprints = gemma4_tensors(E2B), set()
    tensors[TABLE] = np.concatenate([tensors[TABLE], np.ones((100_000, 160), np.float32)])
    for _ in range(2):
        tensors[TABLE][-1, -1] += 1
        folder = write_folder(tmp_path / "model", E2B, tensors)
        with Server(folder, env=in_cache(tmp_path)) as server:
            generate(server, IDS, 2)
            assert bytes_resident(server, folder / "model.safetensors") < 8 << 20
            fingerprints.add(fingerprint(server))
    assert pack_in(tmp_path).stat().st_size < 4 << 20 and len(fingerprints) == 2


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"use_bidirectional_attention": "all"}, "cannot generate text"),
        ({"num_kv_shared_layers": 3}, "leaves layer 2 no earlier KV of its kind"),
        ({"num_kv_shared_layers": 0}, "layers.3.self_attn.k_proj.weight is missing"),
        ({"hidden_size_per_layer_input": 8}, "is 8; it must be a multiple of 16"),
        ({"global_head_dim": 1024}, "the most is 4096 of size 512"),
        ({"per_layer_config": {"2": {"head_dim": 128}}}, "layers 2 and 4 have the same kind"),
        ({"per_layer_config": {"5": {}}}, "'5' must be the number of a layer, from 0 to 4"),
        ({"per_layer_config": {"2": {"rope_theta": 2}}}, "'rope_theta' cannot differ"),
        ({"enable_moe_block": True}, "'num_experts' is missing"),
        ({"vocab_size": 513}, "calls for [513, 128]"),
        (GPT_OSS | {"layer_types": [FULL, SLIDING], "swiglu_limit": 8}, "unless it is 7"),
    ],
)
def test_a_setting_that_cannot_be_honoured_is_named(tmp_path, changes, words):
    folder = write_tiny_gemma4(tmp_path)
    (folder / "config.json").write_text(json.dumps(E2B | changes))
    assert words in refusal(folder)


@pytest.mark.parametrize(
    ("keys", "lacks", "words"),
    [
        ({}, "rope_freqs.weight", "the tensor rope_freqs.weight is missing"),
        ({"gemma4.attention.key_length_swa": None}, None, "key_length_swa' is missing"),
        ({"gemma4.attention.head_count_kv": [1, 2, 1, 1, 1]}, None, "but different heads"),
    ],
)
def test_a_fault_in_a_gguf_file_is_named(tmp_path, converted, keys, lacks, words):
    metadata, tensors = read(converted["e2b"])
    path = write(tmp_path / "m.gguf", metadata | keys, changed(tensors, {lacks: None}))
    assert words in refusal(path)
