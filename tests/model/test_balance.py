"""Balancing channels leaves what a model computes as it is, and lowers the error of int8."""

import numpy as np
import pytest
from gguf import GGMLQuantizationType, quantize

from model.test_against_transformers import divergence, ours
from model.test_pack import TRAILER, pack_in, run
from support.generate import random_ids
from support.gguf_files import Tensor, write
from support.gguf_models import tiny_gguf
from support.hybrid_models import HYBRIDS, hybrid_tensors, write_tiny_hybrid
from support.models import (
    FAMILIES,
    TINY_CONFIG,
    random_tensors,
    write_safetensors,
    write_tiny_model,
)
from support.program import driver, reprise
from support.program import run as run_program

# Granite without its multipliers is Llama, but only Granite is balanced.
LLAMA = {"model_type": "llama", "attention_bias": True, "mlp_bias": True}
GRANITE = LLAMA | {"model_type": "granite", "attention_multiplier": 0.125}
IDS = random_ids(100, 1)
OUTLIERS = slice(3, None, 37)
# Tensors by their endings: those that make some channels, and those that read them.
CHANNELS = {
    "attention": (["input_layernorm.weight"], ["q_proj.weight", "k_proj.weight", "v_proj.weight"]),
    "feed-forward": (["attention_layernorm.weight"], ["gate_proj.weight", "up_proj.weight"]),
    "inner": (["up_proj.weight", "up_proj.bias"], ["down_proj.weight"]),
    "head": (["model.norm.weight"], ["lm_head.weight"]),
}


def plant_outliers(tensors, makers, readers, power=1):
    """Some activations become 64 times as large, and the model computes exactly what it did."""
    for name, values in tensors.items():
        if name.endswith(tuple(makers)):
            values[OUTLIERS] *= 64 ** (1 / power)
        elif name.endswith(tuple(readers)):
            values[:, OUTLIERS] /= 64
    return tensors


def with_tensors(folder, tensors):
    write_safetensors(folder / "model.safetensors", tensors)
    return folder


def error_of_int8(model, weights="int8"):
    return divergence(ours(model, "f16", "f16", IDS), ours(model, weights, "f16", IDS))


@pytest.mark.parametrize("channels", CHANNELS)
def test_outliers_cost_less_and_f16_keeps_its_bits(tmp_path, channels):
    tensors = plant_outliers(random_tensors(TINY_CONFIG | LLAMA), *CHANNELS[channels])
    llama, granite = (
        with_tensors(write_tiny_model(tmp_path / kind["model_type"], **kind), tensors)
        for kind in (LLAMA, GRANITE)
    )
    assert np.array_equal(ours(granite, "f16", "u8", IDS), ours(llama, "f16", "u8", IDS))
    assert error_of_int8(granite) < error_of_int8(llama) / 2


def test_a_router_and_its_experts_share_the_factors_of_their_norm(tmp_path):
    config = FAMILIES["qwen3-moe"] | {"num_experts_per_tok": 8}  # so that no choice can differ
    plain = error_of_int8(write_tiny_model(tmp_path, **config))
    makers, readers = CHANNELS["feed-forward"]
    tensors = plant_outliers(
        random_tensors(TINY_CONFIG | config), makers, [*readers, "gate.weight"]
    )
    plant_outliers(tensors, *CHANNELS["inner"])
    assert error_of_int8(with_tensors(tmp_path, tensors)) < 3 * plain < 0.01


def test_a_squared_relu_takes_the_root_of_each_factor(tmp_path):
    plain = error_of_int8(write_tiny_hybrid(tmp_path, "nemotron"))
    tensors = plant_outliers(hybrid_tensors(HYBRIDS["nemotron"], 0), *CHANNELS["inner"], power=2)
    assert error_of_int8(with_tensors(tmp_path, tensors)) < 3 * plain < 0.01


@pytest.mark.parametrize("narrow", ["attn_", "ffn_gate ffn_up", "ffn_down"])
def test_a_gguf_may_mix_int4_with_int8(tmp_path, narrow):
    metadata, tensors = tiny_gguf("F32", **GRANITE)
    for name, tensor in tensors.items():
        if tensor.data.ndim == 2 and any(part in name for part in narrow.split()):
            tensors[name] = Tensor(quantize(tensor.data, GGMLQuantizationType.Q4_0), "Q4_0")
    assert error_of_int8(write(tmp_path / "model.gguf", metadata, tensors), "auto") < 0.005


def test_channels_and_tensors_of_zeros_do_no_harm(tmp_path):
    tensors = random_tensors(TINY_CONFIG | GRANITE)
    for name, values in tensors.items():
        values[OUTLIERS] = values[..., 5] = 0
        if name.endswith(("0.mlp.up_proj.weight", "1.input_layernorm.weight")):
            values[:] = 0
    assert error_of_int8(with_tensors(write_tiny_model(tmp_path, **GRANITE), tensors)) < 0.005


@pytest.mark.parametrize("bad", [np.nan, np.inf, 1e35])
@pytest.mark.parametrize("name", ["self_attn.v_proj", "mlp.down_proj"])
def test_a_bad_weight_is_not_blamed_on_a_tensor_that_it_would_scale(tmp_path, name, bad):
    tensors = random_tensors(TINY_CONFIG | GRANITE)
    tensors[f"model.layers.1.{name}.weight"][7, 7] = bad
    done = reprise("run", "-m", with_tensors(write_tiny_model(tmp_path, **GRANITE), tensors), "hi")
    first_beside_it = name.replace("v_proj", "q_proj")
    assert done.returncode != 0 and f"model.layers.1.{first_beside_it}.weight" in done.stderr


def test_any_thread_count_and_instruction_set_packs_the_same_bytes(tmp_path):
    model = write_tiny_model(tmp_path / "model", **GRANITE, intermediate_size=601)
    run(model, tmp_path / "a", "--threads", 1, "--isa", "scalar")
    run(model, tmp_path / "b", "--threads", 5)
    a, b = (pack_in(tmp_path / cache).read_bytes()[:-TRAILER] for cache in "ab")
    assert a == b


def test_any_allocation_may_fail_while_balancing(tmp_path):
    done = run_program(driver("api_faults"), write_tiny_model(tmp_path, **GRANITE))
    assert b"[       OK ] any_allocation_may_fail" in done.stdout + done.stderr
