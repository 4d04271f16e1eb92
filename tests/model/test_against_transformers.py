"""Logits beside those of transformers in float32."""

import subprocess

import numpy as np
import pytest

from support.generate import logprob_rows, post, random_ids
from support.models import (
    FAMILIES,
    GEMMA,
    GRANITE,
    LLAMA3_ROPE,
    LONG_ROPE,
    PHI,
    YARN_ROPE,
    book,
    write_tiny_model,
)
from support.program import Server, driver

# A little under llama.cpp's on the same model and passages: see docs/quality.md.
Q8_0_DIVERGENCE = 0.0042
Q4_0_DIVERGENCE = 0.2

LATE_WINDOWS = {"use_sliding_window": True, "sliding_window": 64, "max_window_layers": 1}
VARIANTS = {
    "plain": {},
    "f16": {"dtype": "F16"},
    "f32": {"dtype": "F32"},
    "tied": {"tie_word_embeddings": True, "hidden_size": 64},  # logits as spread as the others'
    "biases": {"attention_bias": True, "mlp_bias": True},
    "no-grouping": {"num_key_value_heads": 2},
    "wide-heads": {"num_attention_heads": 4, "num_key_value_heads": 2, "head_dim": 128},
    "large-group": {"num_attention_heads": 18, "head_dim": 16, "hidden_size": 144},
    "odd-sizes": {"hidden_size": 100, "intermediate_size": 77, "vocab_size": 519, "mlp_bias": True},
    "epsilon": {"rms_norm_eps": 0.05},
    "linear-rope": {"rope_theta": 500.0, "rope_scaling": {"rope_type": "linear", "factor": 4.0}},
    "llama3-rope": {"rope_scaling": LLAMA3_ROPE},
    "yarn": {"rope_scaling": YARN_ROPE},
    "yarn-betas": {"rope_scaling": YARN_ROPE | {"beta_fast": 8, "beta_slow": 2, "truncate": False}},
    "yarn-step": {"rope_scaling": YARN_ROPE | {"beta_fast": 4, "beta_slow": 4, "truncate": False}},
    "yarn-attention": {"rope_scaling": YARN_ROPE | {"attention_factor": 0.8, "mscale": 2}},
    "yarn-mscale": {"rope_scaling": YARN_ROPE | {"mscale": 0.7, "mscale_all_dim": 1.5}},
    "yarn-no-factor": {"rope_scaling": YARN_ROPE | {"factor": None, "attention_factor": 1.0}},
    "yarn-bounds": {
        "rope_theta": 3.0,
        "rope_scaling": YARN_ROPE | {"beta_fast": 100, "attention_factor": 0.8},
    },
    **FAMILIES,
    "qwen2-windows": {"model_type": "qwen2", "rope_scaling": YARN_ROPE} | LATE_WINDOWS,
    "qwen3-biases": FAMILIES["qwen3"] | {"attention_bias": True} | LATE_WINDOWS,
    "ministral": FAMILIES["mistral"] | {"layer_types": ["full_attention", "sliding_attention"]},
    "smollm3-yarn": FAMILIES["smollm3"]
    | {"no_rope_layers": [0, 1, 0, 1], "rope_scaling": YARN_ROPE},
    "granite-biases": GRANITE | {"attention_bias": True, "mlp_bias": True},
    "phi3-window": PHI
    | {"sliding_window": 47, "hidden_size": 96, "intermediate_size": 77}
    | {"original_max_position_embeddings": 1024, "rope_scaling": LONG_ROPE},
    "phi3-short": PHI
    | {"original_max_position_embeddings": 8192, "hidden_size": 96}
    | {"rope_scaling": LONG_ROPE | {"type": "su", "attention_factor": 0.8}},
    "qwen3-moe-mixed": FAMILIES["qwen3-moe"]
    | {"mlp_only_layers": [0], "moe_intermediate_size": 76},
    "gemma3-tied": GEMMA | {"tie_word_embeddings": True, "hidden_size": 100, "head_dim": 256},
    "gemma3-by-layer": GEMMA
    | dict.fromkeys(["rope_theta", "rope_local_base_freq", "rope_scaling"])
    | {
        "layer_types": ["full_attention", "sliding_attention", "sliding_attention"],
        "rope_parameters": {
            "full_attention": YARN_ROPE | {"rope_theta": 5e4},
            "sliding_attention": {"rope_type": "linear", "factor": 2.0, "rope_theta": 300.0},
        },
    },
}


def log_softmax(logits):
    """Only the sums are in float64, since a real model gives 50 million logits at a time."""
    shifted = logits - logits.max(-1, keepdims=True)
    shifted -= np.log(np.exp(shifted).sum(-1, np.float64, keepdims=True)).astype(shifted.dtype)
    return shifted


def ours(folder, weights, kv, ids):
    done = subprocess.run(
        [driver("logits"), folder, weights, kv],
        input=np.array(ids, np.int32).tobytes(),
        stdout=subprocess.PIPE,
        check=True,
    )
    return log_softmax(np.frombuffer(done.stdout, np.float32).reshape(len(ids), -1))


def theirs(transformers, folder, ids):
    import torch

    model = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    with torch.no_grad():
        return log_softmax(model(torch.tensor([ids])).logits[0].numpy())


def divergence(want, got):
    return (np.exp(want) * (want - got)).sum(-1, np.float64).mean()


def errors(want, got):
    """Among the 20 likeliest tokens at each position, which is all that a client can ask for."""
    likeliest = np.argpartition(want, -20)[:, -20:]
    return np.take_along_axis(np.abs(got - want), likeliest, -1).max(-1)


def largest_error(want, got):
    return errors(want, got).max()


@pytest.mark.parametrize("variant", VARIANTS)
def test_a_tiny_checkpoint(transformers, tmp_path, variant):
    folder = write_tiny_model(tmp_path, **VARIANTS[variant])
    ids = random_ids(1100, 1)
    want = theirs(transformers, folder, ids)
    # Where two experts nearly tie for a token, any rounding can choose the other.
    near_ties = 3 if "moe" in variant else 0
    assert np.sum(~(errors(want, ours(folder, "f16", "f16", ids)) < 0.02)) <= near_ties
    assert divergence(want, ours(folder, "int8", "u8", ids)) < 0.015


@pytest.mark.parametrize("variant", ["plain", "biases", "odd-sizes"])
def test_int4_on_a_tiny_checkpoint(transformers, tmp_path, variant):
    folder = write_tiny_model(tmp_path, **VARIANTS[variant])
    ids = random_ids(300, 1)
    want = theirs(transformers, folder, ids)
    assert divergence(want, ours(folder, "int4", "u8", ids)) < 0.18


def book_passages(transformers, folder, count, length):
    """The passages that benchmarks/accuracy.py reads, each with transformers' log-probabilities."""
    from tokenizers import Tokenizer

    ids = Tokenizer.from_file(str(folder / "tokenizer.json")).encode(book()).ids
    pieces = [ids[i * (len(ids) // count) :][:length] for i in range(count)]
    return [(ids, theirs(transformers, folder, ids)) for ids in pieces]


@pytest.fixture(scope="module")
def passages(transformers, small_model):
    return book_passages(transformers, small_model, 4, 1024)


def test_f16_logprobs_match_on_a_real_model(small_model, passages):
    ids, want = passages[0]
    assert largest_error(want, ours(small_model, "f16", "f16", ids)) < 0.02
    with Server(small_model, "--weight-format", "f16", "--kv-cache-precision", "f16") as server:
        (reply,) = post(server, [ids], 0, logprob_start_len=1)
    served = [row[0] for row in logprob_rows(reply["meta_info"], "input")]
    assert np.abs(served - want[np.arange(1023), ids[1:]]).max() < 0.02


@pytest.mark.parametrize(
    ("weights", "bound"), [("int8", Q8_0_DIVERGENCE), ("int4", Q4_0_DIVERGENCE)]
)
def test_a_format_loses_less_than_that_of_llama_cpp(small_model, passages, weights, bound):
    each = [divergence(want, ours(small_model, weights, "u8", ids)) for ids, want in passages]
    assert np.mean(each) <= bound
