"""Qwen4 beside transformers, from safetensors and from the GGUF file that llama.cpp's converter
makes, and what it refuses. Its exactness under caching is tested in engine/."""

import json
from functools import cache

import numpy as np
import pytest
from gguf import GGMLQuantizationType, quantize

from model.test_against_transformers import divergence, errors, ours, theirs
from model.test_gguf_faults import refusal
from support.converter import convert
from support.generate import random_ids
from support.gguf_files import Tensor, as_floats, read, write
from support.models import YARN_ROPE, changed, write_folder
from support.qwen4_models import DENSE, FLASH_NEXT, NGRAMS, qwen4_tensors, write_tiny_qwen4

END_TOKEN = DENSE["eos_token_id"]
IDS = random_ids(300, 1)  # more than one chunk, and an n-gram ends at the last token of the first
IDS[30] = IDS[50] = IDS[51] = IDS[254] = END_TOKEN
TABLE = "per_layer_token_embd.weight"
VARIANTS = {
    "dense": ("dense", {}),
    "moe": ("moe", {}),
    "published": ("flash-next", {"has_vision": True, "tie_word_embeddings": True}),
    "other-sizes": (
        "flash-next",
        {"hc_count": 3, "hc_lowrank": 64, "ple_embed_dim": 72, "ngram_size": 4}
        | {"ple_conv_kernel_size": 2, "ple_layer_ids": [1], "eos_token_id": [END_TOKEN, 7]}
        | {"indexer_compress_ratio": 8, "indexer_head_dim": 80, "split_ngram_parts": 1}
        | {"rope_parameters": YARN_ROPE | {"rope_theta": 1e4}},
    ),
    "attention-first": (
        "dense",
        {"layer_types": ["indexed_attention", "indexed_attention", "linear_attention"]}
        | {"indexer_compress_ratio": 2, "indexer_budget": 240},
    ),
}


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    return {
        variant: write_tiny_qwen4(tmp_path_factory.mktemp("qwen4"), name, **changes)
        for variant, (name, changes) in VARIANTS.items()
    }


@pytest.fixture(scope="module")
def reference(transformers, folders):
    return cache(lambda variant: theirs(transformers, folders[variant], IDS))


@pytest.fixture(scope="module")
def converted(transformers, folders, tmp_path_factory):
    path = tmp_path_factory.mktemp("converted") / "m.gguf"
    convert([[folders["published"], "--outtype", "bf16", "--outfile", path]])
    return path


def share_apart(want, got):
    """Where two blocks or two experts nearly tie for a token, any rounding can choose the other."""
    return np.mean(~(errors(want, got) < 0.02))


@pytest.mark.parametrize("variant", VARIANTS)
def test_a_tiny_checkpoint(folders, reference, variant):
    assert share_apart(reference(variant), ours(folders[variant], "f16", "f16", IDS)) < 0.03
    assert divergence(reference(variant), ours(folders[variant], "int8", "u8", IDS)) < 0.015


def test_the_published_budget_is_dense_up_to_2051_tokens_and_then_sparse(transformers, tmp_path):
    ids = random_ids(2400, 1)
    sparse, dense = (
        write_tiny_qwen4(tmp_path / str(budget), "dense", indexer_budget=budget)
        for budget in (2048, 4096)
    )
    want = theirs(transformers, sparse, ids)
    got, unpruned = (ours(folder, "f16", "f16", ids) for folder in (sparse, dense))
    assert np.array_equal(got[:2051], unpruned[:2051])
    assert not np.array_equal(got[2051], unpruned[2051])
    assert share_apart(want[:2051], got[:2051]) == 0
    assert share_apart(want[2051:], got[2051:]) < 0.03
    assert share_apart(want[2051:], unpruned[2051:]) > 0.5


def test_its_gguf_file(converted, reference):
    assert share_apart(reference("published"), ours(converted, "f16", "f16", IDS)) < 0.03


@pytest.mark.parametrize("kind", ["Q8_0", "Q4_0"])
def test_a_quantized_table_is_read_as_it_is(tmp_path, converted, kind):
    metadata, tensors = read(converted)
    rows = as_floats({TABLE: tensors[TABLE]})[TABLE].data
    table = {TABLE: Tensor(quantize(rows, GGMLQuantizationType[kind]), kind)}
    paths = (
        write(tmp_path / f"{index}.gguf", metadata, tensors | each)
        for index, each in enumerate([table, as_floats(table)])
    )
    assert np.array_equal(*(ours(path, "int8", "u8", IDS[:40]) for path in paths))


@pytest.mark.parametrize(
    ("key", "value", "words"),
    [
        ("hyper_connection.count", None, "'qwen4exp.hyper_connection.count' is missing"),
        ("hyper_connection.low_rank", 41, "hc_attn_down_inject.weight has the shape [44, 512]"),
        ("attention.compress_ratios", [0] * 4, "gives layer 2 no sparse attention"),
        ("attention.indexer.top_k", 66, "top_k' is 66; in this model it must be a whole number"),
        ("ple.layers", [0, 1], "lists 2 layers; only one is supported"),
        ("ple.layers", [3], "must list a layer from 0 to 2"),
        ("ple.layers", None, "has no place in the qwen4_exp_text model"),
        ("ple.head_offsets", [0, 1], "head_offsets' must list 4 integers"),
        ("ple.head_offsets", [0, 0, 0, 9000], "head 3 takes 229 rows from row 9000 on"),
        ("ple.head_vocab_sizes", [5, 0, 5, 5], "head 1 takes 0 rows"),
        ("ple.layer_multipliers", [1, -1, 1], "multiplier 1 of the n-gram hash is out of range"),
    ],
)
def test_a_fault_in_the_metadata_is_named(tmp_path, converted, key, value, words):
    metadata, tensors = read(converted)
    metadata[f"qwen4exp.{key}"] = value
    assert words in refusal(write(tmp_path / "m.gguf", metadata, tensors))


@pytest.mark.parametrize(
    ("key", "value", "words"),
    [
        ("hc_count", 1, "'hc_count' must be"),
        ("hidden_size", 96, "'hidden_size' is 96; in this model it must be a multiple of 64"),
        ("indexer_kv_heads", 2, "'indexer_kv_heads' is not supported"),
        ("indexer_compress_ratio", 16, "'indexer_compress_ratio' is 16"),
        ("indexer_head_dim", 24, "'indexer_head_dim' is 24"),
        ("output_gate_type", "tanh", "'output_gate_type' is 'tanh'"),
        ("layer_types", ["full_attention"] * 3, "needs a layer of 'linear_attention'"),
        ("ple_layer_ids", [0], "'ple_layer_ids' must list a layer from 1 to 3"),
        ("ple_embed_dim", 130, "'ple_embed_dim' is 130"),
        ("eos_token_id", [], "the token that ends an n-gram"),
        ("norm_topk_prob", False, "'norm_topk_prob' is not supported"),
    ],
)
def test_a_setting_that_cannot_be_honoured_is_named(tmp_path, key, value, words):
    folder = write_tiny_qwen4(tmp_path, "flash-next")
    (folder / "config.json").write_text(json.dumps(FLASH_NEXT | {key: value}))
    assert words in refusal(folder)


@pytest.mark.parametrize(
    ("tensor", "values", "words"),
    [
        ("ngram_embedding.shard_1.weight", None, "shard_1.weight is missing"),
        ("ngram_embedding.shard_2.weight", None, "but the table has 598"),
        ("ngram_embedding.shard_1.weight", np.ones((299, 31)), "has the shape [299, 31]"),
        ("ngram_embedding.shard_1.weight", np.full((299, 32), np.nan), "a weight that is NaN"),
        ("ngram_embedding.shard_1.weight", np.ones((299, 32), np.int64), "has the type I64"),
        ("layer_multipliers", np.ones(3), "that has it in I64"),
        ("ngram_heads_offsets", np.int64([0, 0, -1, 0]), "n-gram head 2 takes"),
    ],
)
def test_a_fault_in_the_table_is_named(tmp_path, tensor, values, words):
    config = changed(FLASH_NEXT, {})
    tensors = changed(qwen4_tensors(config), {f"{NGRAMS}.{tensor}": values})
    assert words in refusal(write_folder(tmp_path, config, tensors))
