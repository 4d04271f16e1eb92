"""Checkpoints that are quantized already: FP8, AWQ, GPTQ, compressed-tensors and ModelOpt."""

import hashlib
import json
from pathlib import Path

import numpy as np
import pytest
from hub.mock_hub import NAME, WEIGHTS, Hub, contents
from hub.test_hub_refusals import FIRST_RANGE, command

from support.generate import random_ids
from support.models import FAMILIES, TINY_CONFIG, random_tensors, write_folder
from support.program import Server, driver, reprise, run
from support.quantized_models import (
    GPTQ,
    METHODS,
    Fp8,
    compressed,
    gptq,
    quantize,
    write_parts,
    write_quantized,
)

SAMPLES = sorted((Path(__file__).parents[1] / "data" / "quantized").glob("*.safetensors"))
TENSORS = random_tensors(TINY_CONFIG)
UP = "model.layers.1.mlp.up_proj."


def read(folder, settings):
    (folder / "config.json").write_text(json.dumps({"quantization_config": settings}))
    done = run(driver("tensor"), folder, "x.weight", "77")
    return np.frombuffer(done.stdout, np.float32) + np.float32(0)  # which has no negative zero


@pytest.mark.parametrize("path", SAMPLES, ids=lambda path: path.stem)
def test_what_a_maker_wrote_is_read_as_that_maker_reads_it(path, tmp_path):
    data = path.read_bytes()
    header = json.loads(data[8:][: int.from_bytes(data[:8], "little")])
    sample = json.loads(header["__metadata__"]["sample"])
    (tmp_path / WEIGHTS).write_bytes(data)
    assert hashlib.sha256(read(tmp_path, sample["settings"])).hexdigest()[:16] == sample["digest"]


def test_a_zero_point_of_zero_gives_back_what_it_borrowed(tmp_path):
    weights = TENSORS[UP + "weight"].copy()
    weights[::3] = abs(weights[::3])
    parts, values = gptq(weights)
    write_parts(tmp_path / WEIGHTS, {f"x.{key}": part for key, part in parts.items()})
    assert np.array_equal(read(tmp_path, GPTQ), values.ravel())


def test_e5m2_is_the_upper_half_of_a_float16(tmp_path):
    halves = (np.arange(0, 124, dtype=np.uint16).reshape(4, 31) << 8).view(np.float16)
    codes = (halves.view(np.uint16) >> 8).astype(np.uint8).view(Fp8)
    write_parts(tmp_path / WEIGHTS, {"x.weight": codes, "x.weight_scale": np.float32([-2])})
    (tmp_path / WEIGHTS).write_bytes((tmp_path / WEIGHTS).read_bytes().replace(b"E4M3", b"E5M2"))
    assert np.array_equal(read(tmp_path, None), -2 * halves.astype(np.float32).ravel())


def scores(folder, *flags):
    """The fingerprint, and the logprobs of a prompt."""
    with Server(folder, "-t", 1, *flags) as server:
        body = {"prompt": random_ids(40, 0), "max_tokens": 0, "echo": True, "logprobs": 0}
        reply = server.call("/v1/completions", body)
    logprobs = reply["choices"][0]["logprobs"]["token_logprobs"][1:]
    return reply["system_fingerprint"], np.array(logprobs)


@pytest.mark.parametrize(
    ("method", "family", "is_small"),
    [
        ("awq", "qwen3-moe", True),
        ("gptq", "qwen2", True),
        pytest.param("gptq-v2", "phi3", True, marks=pytest.mark.long),
        ("act-order", "qwen2", False),
        pytest.param("packed", "qwen3", True, marks=pytest.mark.long),
        ("mixed", "mistral", False),
        ("fp8", "qwen3-moe", False),
        ("nvfp4", "qwen3-moe", True),
    ],
)
def test_a_model_is_that_of_its_dequantized_weights(tmp_path, method, family, is_small):
    config = TINY_CONFIG | FAMILIES[family]
    saved, meant = quantize(random_tensors(config), method)
    folder = write_quantized(tmp_path / "saved", config, saved, method)
    twin = write_folder(tmp_path / "meant", config, meant, "F32")
    fingerprint, exact = scores(twin, "--weight-format", "f16")
    assert scores(folder, "--weight-format", "f16")[0] == fingerprint
    own, in_int8 = scores(folder), scores(twin)
    assert np.median(abs(own[1] - exact)) < 0.15  # wrong codes give about 2
    assert (own[0] != in_int8[0]) == (is_small or method == "mixed")


def test_a_pack_is_made_again_when_the_settings_change(tmp_path):
    folder = write_quantized(tmp_path, TINY_CONFIG, quantize(TENSORS, "gptq")[0], "gptq")
    before = scores(folder)[0]
    config = TINY_CONFIG | {"quantization_config": METHODS["gptq-v2"][1]}
    (folder / "config.json").write_text(json.dumps(config))
    assert scores(folder)[0] != before


def failure(folder):
    result = reprise("run", "-m", folder, "-n", 1, "Hi")
    assert result.returncode == 1
    return result.stderr


@pytest.mark.parametrize(
    ("method", "part", "change", "words"),
    [
        ("fp8", "weight_scale_inv", None, "up_proj.weight_scale' is missing"),
        ("nvfp4", "weight_scale_2", None, "up_proj.weight_scale_2' is missing"),
        ("fp8", "weight_scale_inv", lambda part: part[:, :0], "fits no known layout"),
        ("awq", "qweight", lambda part: part.T, "up_proj.qweight' has a type or a shape"),
        ("gptq", "g_idx", lambda part: part[1:], "up_proj.g_idx' has a type or a shape"),
        ("gptq", "g_idx", lambda part: part + 5, "holds a weight that is NaN"),
        ("gptq", "g_idx", lambda part: np.roll(part, 16), "holds a weight that is NaN"),
        ("gptq", "bias", lambda part: part + 1, "up_proj.bias has no place"),
    ],
)
def test_parts_that_do_not_fit_are_refused(tmp_path, method, part, change, words):
    saved = quantize(TENSORS, method)[0]
    old = saved.pop(UP + part)
    saved |= {UP + part: change(old)} if change else {}
    assert words in failure(write_quantized(tmp_path, TINY_CONFIG, saved, method))


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        (None, "names neither AWQ nor GPTQ"),
        ({"quant_method": "awq", "version": "gemv"}, "version 'gemv'"),
        (GPTQ | {"checkpoint_format": "marlin"}, "checkpoint_format 'marlin'"),
        (
            compressed() | {"sparsity_config": {"format": "sparse-24-bitmask"}},
            "'sparse-24-bitmask'",
        ),
        (compressed() | {"transform_config": {"config_groups": {"u": {}}}}, "'transform_config'"),
        ({"quant_algo": "W4A8_AWQ"}, "quant_algo 'W4A8_AWQ'"),
    ],
)
def test_other_layouts_are_refused_by_name(tmp_path, settings, words):
    folder = write_quantized(tmp_path, TINY_CONFIG, quantize(TENSORS, "awq")[0], "awq")
    (folder / "config.json").write_text(json.dumps(TINY_CONFIG | {"quantization_config": settings}))
    assert words in failure(folder)


@pytest.mark.parametrize("method", ["gptq", "mixed", "fp8"])
def test_the_hubs_preview_lets_them_through(tmp_path, method):
    folder = write_quantized(tmp_path / "m", TINY_CONFIG, quantize(TENSORS, method)[0], method)
    with Hub(tmp_path) as hub:
        hub.files = contents(folder)
        result = command(hub, "pull", NAME)
        assert result.returncode == 0, result.stderr
        assert hub.downloads(WEIGHTS) == [FIRST_RANGE, None]
