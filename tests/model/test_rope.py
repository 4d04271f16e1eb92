"""Each kind of RoPE scaling: far positions, shifts, and contexts beyond the model's."""

import math
import re
import subprocess
from decimal import Decimal, localcontext

import numpy as np
import pytest

from support.generate import generate, random_ids
from support.models import LLAMA3_ROPE, YARN_ROPE, write_tiny_model
from support.program import Server, driver, skip_if_sanitized

SCALINGS = {
    "default": None,
    "linear": {"rope_type": "linear", "factor": 3.0},
    "llama3": LLAMA3_ROPE,
    "yarn": YARN_ROPE,
}
HEAD, THETA = 64, 10000
TURN = 2 * Decimal("3.14159265358979323846264338327950288419716939937510")


@pytest.fixture(scope="module", params=SCALINGS)
def kind(request):
    return request.param


@pytest.fixture(scope="module")
def model(kind, tmp_path_factory):
    """With one layer, a key depends only on its token and position, so a shift loses nothing."""
    folder = tmp_path_factory.mktemp(kind)
    return write_tiny_model(folder, num_hidden_layers=1, rope_scaling=SCALINGS[kind])


def run(model, script, width=512):
    words = np.array([(ord(command), a, b) for command, a, b in script], np.int32).tobytes()
    done = subprocess.run([driver("rope"), model], input=words, stdout=subprocess.PIPE, check=True)
    return np.frombuffer(done.stdout, np.float32).reshape(-1, width)


def feed(ids):
    return [("t", token, 0) for token in ids]


def drop(begin, count):
    return [("r", begin, begin + count), ("s", begin + count, -count)]


def exact_turns(kind, pair):
    turns = Decimal(THETA) ** (Decimal(-2 * pair) / HEAD) / TURN
    if kind == "default":
        return turns
    rope = {key: Decimal(value) for key, value in SCALINGS[kind].items() if key != "rope_type"}
    slowed = Decimal(1)
    if kind == "llama3":
        low, high = rope["low_freq_factor"], rope["high_freq_factor"]
        slowed = (high - turns * rope["original_max_position_embeddings"]) / (high - low)
    if kind == "yarn":
        most = rope["original_max_position_embeddings"] / TURN
        first, last = (HEAD * (most / n).ln() / (2 * Decimal(THETA).ln()) for n in (32, 1))
        first, last = max(math.floor(first), 0), math.ceil(last)
        slowed = Decimal(pair - first) / (last - first)
    slowed = min(max(slowed, 0), 1)
    return turns * (1 - slowed + slowed / rope["factor"])


def test_angles_at_far_positions_are_as_exact_as_floats_can_be(kind, model):
    positions = [1, 8191, 999_999, 1_000_000, 1_048_575, 2**24 + 1]
    with localcontext(prec=45):
        turns = [exact_turns(kind, pair) for pair in range(HEAD // 2)]
        angles = np.array([[float(t * p % 1 * TURN) for t in turns] for p in positions])
    got = run(model, [("a", position, 0) for position in positions], HEAD)
    assert np.abs(got - np.hstack([np.cos(angles), np.sin(angles)])).max() < 2.0**-24


def test_a_sequence_moved_to_position_one_million_goes_on_as_before(model):
    ids = random_ids(200, 1)
    moved = run(model, [*feed(ids[:100]), ("s", 0, 1_000_000), *feed(ids[100:])])
    assert np.abs(moved - run(model, feed(ids))).max() < 0.01


def test_200_shifts_by_8_give_the_bits_of_one_by_1600(model):
    ids = random_ids(1720, 2)
    many, one = (
        run(model, feed(ids[:1700]) + edits + feed(ids[1700:]))[-20:]
        for edits in (drop(4, 8) * 200, drop(4, 1600))
    )
    assert many.tobytes() == one.tobytes()
    assert np.abs(one - run(model, feed(ids[:4] + ids[1604:]))[-20:]).max() < 0.01


def test_a_window_that_has_slid_200_times_has_built_up_no_error(model):
    """The oldest tokens in the last window have been through all 200 shifts."""
    ids = random_ids(1900, 3)
    script = feed(ids[:1700])
    for token in ids[1700:]:
        script += drop(4, 8) + feed([token])
    slid = run(model, script)[-1]
    assert np.abs(slid - run(model, feed(ids[:4] + ids[1604:]))[-1]).max() < 0.01


def fingerprint(folder, **rope):
    with Server(write_tiny_model(folder, rope_scaling=YARN_ROPE | rope)) as server:
        return server.call("/v1/models")["data"][0]["system_fingerprint"]


def test_the_fingerprint_covers_what_yarn_resolves_to(tmp_path):
    changes = [{}, {"attention_factor": 1.0}, {"beta_slow": 2}, {"truncate": False}]
    each = [fingerprint(tmp_path, **change) for change in changes]
    assert len(set(each)) == len(changes)
    assert fingerprint(tmp_path, beta_fast=32, mscale=0.7, truncate=True) == each[0]


def test_yarn_stretches_the_models_length(tmp_path):
    model = write_tiny_model(tmp_path, max_position_embeddings=512, rope_scaling=YARN_ROPE)
    with Server(model) as server:
        assert server.call("/v1/models")["data"][0]["max_model_len"] == 2048
        assert "warning" not in server.log()


def test_a_context_of_a_million_changes_no_bit_and_takes_no_memory(tmp_path):
    skip_if_sanitized()
    model = write_tiny_model(tmp_path, max_position_embeddings=256)
    results, memory = [], []
    for context in (512, 1048576):
        with Server(model, "-c", context, "--cache-size", "1G", "-t", 1) as server:
            assert re.search(f"warning: a context of {context} is beyond the 256", server.log())
            results.append(generate(server, random_ids(400, 4), 8))
            memory.append(server.anonymous_kb())
    assert results[0] == results[1]
    assert memory[1] - memory[0] < 4096
