"""Choosing a device, its limits, its compiled kernels, and what happens when it fails."""

import os
import re

import pytest
from api.test_sharing import logits_alone

from engine.test_contract import TINY_FINGERPRINT
from support.gemma4_models import write_tiny_gemma4
from support.generate import SEEDED, generate, random_ids
from support.hybrid_models import write_tiny_hybrid
from support.models import FAMILIES, write_tiny_model
from support.program import BUILD, Server, driver, reprise, run

PROMPT = random_ids(200, 1)
MIB = 1 << 20
pytestmark = pytest.mark.usefixtures("pocl")


def fake(**changes):
    """See tests/emulated/opencl_layer.c."""
    layer = {"OPENCL_LAYERS": str(BUILD / "tests" / "libopencl_layer.so")}
    return layer | {f"FAKE_{name.upper()}": str(value) for name, value in changes.items()}


def refusal(model, *flags, env=None):
    done = reprise("run", "-m", model, "-n", 1, *flags, "Hello", env=env)
    assert (done.returncode, done.stdout) == (1, "")
    assert "--device cpu" in done.stderr
    return done.stderr


def fingerprint(server):
    return server.call("/v1/models")["data"][0]["system_fingerprint"]


@pytest.fixture(scope="module")
def wanted(grouped_model):
    with Server(grouped_model) as server:
        return generate(server, PROMPT, 6, SEEDED).bits


def test_the_list():
    cpu, first = reprise("devices").stdout.splitlines()
    assert re.fullmatch(r"cpu +.*, \d+ threads?, [\d.]+ GiB", cpu)
    assert re.fullmatch(r"opencl:0 +.* \(Portable Computing Language, driver .*\), .* .iB", first)
    first = reprise("devices", env=fake(gpu=1, inexact=1)).stdout.splitlines()[1]
    assert re.fullmatch(r"opencl:0, gpu.0 .*; rounds otherwise than the CPU", first)


@pytest.mark.parametrize("lacking", ["driver", "library"])
def test_without_opencl_only_the_cpu_runs(grouped_model, tmp_path, lacking):
    env, words = {"OCL_ICD_VENDORS": str(tmp_path)}, "OpenCL finds no device"
    if lacking == "library":
        (tmp_path / "libOpenCL.so.1").write_bytes(b"\0" * 100)
        env, words = {"LD_LIBRARY_PATH": str(tmp_path)}, "libOpenCL.so.1, cannot be loaded"
    listed = reprise("devices", env=env)
    assert listed.returncode == 0 and words in listed.stdout
    assert words in refusal(grouped_model, "--device", "gpu", env=env)
    assert reprise("run", "-m", grouped_model, "-n", 1, "Hello", env=env).returncode == 0
    packed = reprise("pull", grouped_model, "--target_device=GPU", "--weight-format=int4", env=env)
    assert packed.returncode == 0


def test_no_other_device_stands_in_for_the_one_named(grouped_model):
    assert "no gpu.0: OpenCL finds 0 GPUs" in refusal(grouped_model, "--device", "gpu")
    assert "no opencl:1: OpenCL finds 1 device" in refusal(grouped_model, "--device", "opencl:1")
    assert "no gpu.1" in refusal(grouped_model, "--target_device", "GPU.1", env=fake(gpu=1))


@pytest.mark.parametrize("flag", ["--weight-format", "--kv-cache-precision"])
def test_f16_is_refused(grouped_model, device, flag):
    assert "has no f16" in refusal(grouped_model, *device, flag, "f16")


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"memory": MIB // 2}, "no room for the weights; use --weight-format int4"),
        ({"memory": 3 * MIB}, "no room for a step; use a smaller --max-batch-tokens"),
        ({"memory": 100 * MIB}, "room for 32 MiB of KV, not 128; use a smaller --cache-size"),
        ({"usable": 5 * MIB}, "no room for the cache; use .* int4 or a smaller --cache-size"),
    ],
)
def test_too_little_memory(grouped_model, device, changes, words):
    assert re.search(words, refusal(grouped_model, *device, env=fake(**changes)))


@pytest.mark.long
def test_an_mtp_head_gives_way_to_the_cache(tmp_path, device):
    model = write_tiny_hybrid(tmp_path, "qwen3.5", intermediate_size=4096)
    flags = *device, "--cache-size", "1G", "--num-assistant-tokens", 0
    room = re.search(r"room for (\d+) MiB", refusal(model, *flags, env=fake(memory=200 * MIB)))
    env = fake(memory=(203 - int(room[1])) * MIB)
    done = reprise("run", "-m", model, "-n", 1, "--device", "opencl:0", "Hello", env=env)
    assert done.returncode == 0 and "MTP head is left aside: the device has too" in done.stderr


def test_too_little_local_memory_for_the_largest_heads(tmp_path, device):
    model, env = write_tiny_gemma4(tmp_path, "e4b"), fake(local_memory=16 << 10)
    assert "too little local memory for heads of 512" in refusal(model, *device, env=env)


@pytest.mark.long
def test_the_largest_cache_leaves_room_for_a_full_step(tmp_path):
    """Attention's states for these 512 rows of 384 heads take 72 MiB."""
    heads = {"num_attention_heads": 384, "num_key_value_heads": 2, "head_dim": 2}
    model = write_tiny_model(tmp_path, num_hidden_layers=1, **heads)
    flags, env = ("--device", "opencl:0", "--max-batch-tokens", 512), fake(memory=200 * MIB)
    room = re.search(r"room for (\d+) MiB", refusal(model, *flags, "--cache-size", "1G", env=env))
    with Server(model, *flags, "--cache-size", f"{room[1]}M", env=env) as server:
        generate(server, random_ids(512, 1), 1)


@pytest.mark.parametrize(
    ("changes", "largest"),
    [
        # The gate's matrix of 520 KiB takes three buffers, and the next one two.
        ({"intermediate_size": 2048}, 220 << 10),
        # A buffer holds the gates of two experts, or the down matrices of four.
        (FAMILIES["qwen3-moe"] | {"hidden_size": 256, "moe_intermediate_size": 256}, 300 << 10),
    ],
    ids=["dense", "experts"],
)
def test_a_small_gpu_gets_a_cache_and_buffers_that_fit(tmp_path, changes, largest):
    heads = {"num_attention_heads": 6, "num_key_value_heads": 2, "head_dim": 64}
    model = write_tiny_model(tmp_path, **changes | heads)
    with Server(model) as server:
        wanted = generate(server, PROMPT, 6, SEEDED).bits
    flags = "--target_device", "GPU", "--max-batch-tokens", 4, "--ctx-size", 256
    env = fake(gpu=1, memory=200 * MIB, largest=largest)
    with Server(model, *flags, env=env) as server:
        assert generate(server, PROMPT, 6, SEEDED).bits == wanted


def test_engines_and_contexts_share_the_weights_on_the_device(tmp_path):
    """Beside the 64 MiB that attention may need, there is room for these 13 MiB only once."""
    model = write_tiny_model(tmp_path / "model", num_hidden_layers=8, intermediate_size=4096)
    env = os.environ | fake(memory=88 * MIB)
    assert run(driver("api_sharing"), model, "opencl:0", env=env).stdout == logits_alone(model)


def test_a_failed_build_shows_what_the_compiler_says(grouped_model, device, tmp_path):
    env = fake(bad_build=1) | {"XDG_CACHE_HOME": str(tmp_path)}
    message = refusal(grouped_model, *device, env=env)
    assert "this compiler is broken" in message and "cannot be built" in message


def test_kernels_are_compiled_once_listed_and_cleared(grouped_model, device, tmp_path):
    home = tmp_path / "home"
    trace = tmp_path / "trace"
    env = fake(trace=trace) | {"XDG_CACHE_HOME": str(home)}

    def start():
        trace.write_text("")
        done = reprise("run", "-m", grouped_model, *device, "-n3", "--temperature=0", "Hi", env=env)
        assert done.returncode == 0
        return trace.read_text().split("k")[0], done.stdout

    (first, text), second = start(), start()
    assert (first, second) == ("ss", ("bb", text))  # the products, and attention
    program, _ = home.rglob("*-opencl.program")
    damaged = bytearray(program.read_bytes())
    damaged[-100] ^= 1
    program.write_bytes(damaged)
    assert [start(), start()] in ([(mended, text), ("bb", text)] for mended in ("sb", "bs"))
    env |= fake(stale_binary=1)
    assert start() == ("bsbs", text)
    assert re.search(r"iB  opencl  \w+-opencl\n", reprise("cache", env=env).stdout)
    reprise("cache", "clear", env=env)
    assert not program.exists()


def test_the_host_waits_only_when_a_step_ends(grouped_model, device, tmp_path):
    trace = tmp_path / "trace"
    with Server(grouped_model, *device, env=fake(trace=trace)) as server:
        trace.write_text("")
        generate(server, PROMPT, 3, num_assistant_tokens=0)
        assert re.fullmatch("(k{20,}wkkw){3}", trace.read_text())  # the layers; then the logits


@pytest.mark.parametrize("flaw", ["inexact", "flushing", "reciprocal"])
@pytest.mark.long
def test_other_rounding_gets_its_own_fingerprint(grouped_model, device, tmp_path, flaw):
    env = fake(**{flaw: 1}) | {"XDG_CACHE_HOME": str(tmp_path)}  # with no compiled kernels
    with Server(grouped_model, *device, env=env) as server:
        assert fingerprint(server) != TINY_FINGERPRINT
        assert "does not round as IEEE 754 does" in server.log()


FAILURES = {
    "first": {"commands_left": 0},
    "layer": {"commands_left": 7},
    "logits": {"commands_left": 26},
    "reply": {"commands_left": 40},
    # Only the event of one command tells of these, and the commands after it succeed.
    "lost-layer": {"lose": "kernel", "commands_left": 7},
    "lost-reply": {"lose": "kernel", "commands_left": 40},
    "lost-write": {"lose": "write"},
    "lost-copy": {"lose": "copy"},
    "lost-read": {"lose": "read"},
}


@pytest.mark.parametrize("failure", FAILURES)
def test_a_device_that_fails_gives_no_answer_and_stores_no_page(
    grouped_model, device, wanted, tmp_path, failure
):
    flags = "--cache-dir", tmp_path / "pages"
    env = fake(break_when=tmp_path / "broken", **FAILURES[failure])
    body = {"prompt": PROMPT, "max_tokens": 6, "ignore_eos": True}
    with Server(grouped_model, *device, *flags, env=env) as server:
        assert server.call("/health") == {"status": "ok"}
        (tmp_path / "broken").touch()
        for path, sent in [("/v1/completions", body)] * 2 + [("/health", None)]:
            status, reply = server.request(path, sent)
            assert status == 500 and b"has run out of resources" in reply
    with Server(grouped_model, *flags) as server:
        after = generate(server, PROMPT, 6, SEEDED)
    assert after.bits == wanted
    assert after.cached == 0 or failure in ("logits", "reply", "lost-reply", "lost-read")
