"""The contract for one request: its bits do not depend on the cache, chunks, threads or CPU.

The hashes change only with the arithmetic. Then raise RP_ARITHMETIC_VERSION too.
"""

import platform
import subprocess
from pathlib import Path

import pytest

from support.generate import GREEDY, REPETITIVE, SEEDED, digest, flush, generate, metric, random_ids
from support.program import BUILD, PROGRAM, Server

TINY_HASHES = {
    ("int8", "u8"): "687366d714f8b977",
    ("int8", "f16"): "dc76419d509ec255",
    ("int4", "u8"): "1436af8c36b3e6d8",
    ("f16", "u8"): "a7e3441978d1d8b4",
    ("f16", "f16"): "e90fde43252ba7dd",
}
REAL_HASH = "e211c4db416bbb1a"
REAL_SHORT_HASH = "65c5df87b49f1cfb"
TINY_FINGERPRINT = "4f8f26199d5fe44287fb663f2e561a8a2245043f8c6c2664cce76603e5944be8"

ON_ARM = platform.machine() in ("aarch64", "arm64")
ISAS = ["scalar", "neon"] if ON_ARM else ["scalar", "avx2", "avx-vnni", "avx512"]
ISAS_AND_AMX = ISAS if ON_ARM else [*ISAS, "amx"]  # which shares most of its kernels with AVX-512
DECODED_FROM = {63: 40, 64: 40, 65: 40, 1025: 1020, 1099: 1020}


def long_prompt(server, reuse="off"):
    """1,100 tokens, of which 40 to 79 and 1,020 to 1,099 are the model's own greedy choices."""
    prompt = random_ids(40, 1)
    prompt += generate(server, prompt, 40, reuse=reuse).ids
    prompt += random_ids(940, 2)
    return prompt + list(generate(server, prompt, 80, reuse=reuse).ids)


def answer(server, prompt, cached, **fields):
    """The hash of a greedy and a seeded reply, the first of which must reuse `cached` tokens."""
    greedy = generate(server, prompt, 30, GREEDY, **fields)
    assert greedy.cached == cached
    return digest(greedy, generate(server, prompt, 30, SEEDED, **fields))


def hashes_over_cache_states(server):
    prompt = long_prompt(server)
    hashes = {answer(server, prompt, 0, reuse="off"), answer(server, prompt, 0)}
    hashes.add(answer(server, prompt, len(prompt) - 1))
    for hit in (1, 63, 64, 65, 1025):
        flush(server)
        generate(server, [*prompt[:hit], prompt[hit] ^ 1, 7, 7], 2)
        hashes.add(answer(server, prompt, hit))
    for hit, start in DECODED_FROM.items():
        flush(server)
        generate(server, prompt[:start], hit - start + 1)  # a reply's last token gets no KV
        hashes.add(answer(server, prompt, hit))
    return hashes


def hashes_cold_and_cached(server, prompt):
    cold = answer(server, prompt, 0)
    return {cold, answer(server, prompt, len(prompt) - 1)}


def program_for(isa):
    """AVX-VNNI, AVX-512 and AMX run emulated where the CPU lacks them."""
    for program in filter(Path.exists, [PROGRAM, BUILD / "tests" / "reprise_emulated"]):
        command = [program, "run", "--isa", isa]  # with no prompt, it stops after its flags
        done = subprocess.run(command, input="", capture_output=True, text=True)
        if "cannot run" not in done.stderr:
            return program
    pytest.skip(f"neither this {platform.machine()} CPU nor this build has {isa}")


def format_flags(formats):
    return "--weight-format", formats[0], "--kv-cache-precision", formats[1]


@pytest.fixture(scope="module")
def prompts(grouped_model):
    """The long prompt of each pair of formats."""
    result = {}
    for formats in TINY_HASHES:
        with Server(grouped_model, *format_flags(formats)) as server:
            result[formats] = long_prompt(server)
    return result


@pytest.mark.parametrize("formats", TINY_HASHES, ids="-".join)
@pytest.mark.long
def test_any_cache_state(grouped_model, formats):
    with Server(grouped_model, *format_flags(formats)) as server:
        assert hashes_over_cache_states(server) == {TINY_HASHES[formats]}


@pytest.mark.parametrize("formats", [("int8", "u8"), ("f16", "f16")], ids="-".join)
@pytest.mark.parametrize(
    ("chunk", "threads"), [(1, 1), (2, 2), (7, 3), (63, 1), (65, 5), (300, 64), (4096, 2)]
)
def test_any_chunk_size_and_thread_count(grouped_model, prompts, formats, chunk, threads):
    flags = "--max-batch-tokens", chunk, "--threads", threads
    with Server(grouped_model, *format_flags(formats), *flags) as server:
        assert hashes_cold_and_cached(server, prompts[formats]) == {TINY_HASHES[formats]}


@pytest.mark.long
def test_a_deep_prefill_whose_tasks_take_several_runs(grouped_model):
    """Chunks of 16 tokens have too few runs for that. Those of 300 straddle a segment's end."""
    prompt, results = random_ids(3200, 5), set()
    for chunk in (16, 300):
        flags = "--max-batch-tokens", chunk, "--ctx-size", 4096, "--threads", 1
        with Server(grouped_model, *flags) as server:
            results.add(digest(generate(server, prompt, 4, SEEDED)))
    assert len(results) == 1


@pytest.mark.parametrize("formats", [("int8", "u8"), ("int4", "u8"), ("f16", "f16")], ids="-".join)
@pytest.mark.parametrize("isa", ISAS_AND_AMX)
def test_any_instruction_set(grouped_model, prompts, formats, isa, tmp_path):
    env = {"XDG_CACHE_HOME": str(tmp_path)}  # so that it packs the weights itself
    flags = *format_flags(formats), "--isa", isa
    with Server(grouped_model, *flags, env=env, program=program_for(isa)) as server:
        assert hashes_cold_and_cached(server, prompts[formats]) == {TINY_HASHES[formats]}


@pytest.mark.parametrize("formats", [("int8", "u8"), ("f16", "f16")], ids="-".join)
def test_with_and_without_prompt_lookup(grouped_model, prompts, formats):
    prompt, results = prompts[formats], set()
    for most in (0, 2, 31):
        flags = *format_flags(formats), "--threads", 1, "--num-assistant-tokens", most
        with Server(grouped_model, *flags) as server:
            results.add(digest(generate(server, prompt[:60], 150, REPETITIVE)))
            assert (metric(server, "draft_tokens_accepted_total") > 30) == (most > 0)
            flush(server)
            assert answer(server, prompt, 0) == TINY_HASHES[formats]
    assert len(results) == 1


def test_the_fingerprint_is_the_same_everywhere(grouped_model):
    with Server(grouped_model) as server:
        assert server.call("/v1/models")["data"][0]["system_fingerprint"] == TINY_FINGERPRINT


def test_a_real_model_in_any_cache_state_chunk_size_and_thread_count(small_model):
    with Server(small_model) as server:
        assert hashes_over_cache_states(server) == {REAL_HASH}
        prompt = long_prompt(server)
    for chunk, threads in [(5, 1), (100, 3), (2048, 8)]:
        with Server(small_model, "--max-batch-tokens", chunk, "--threads", threads) as server:
            assert hashes_cold_and_cached(server, prompt) == {REAL_HASH}


@pytest.mark.parametrize("isa", ISAS)
def test_a_real_model_on_any_instruction_set(small_model, isa):
    with Server(small_model, "--isa", isa, program=program_for(isa)) as server:
        assert digest(generate(server, random_ids(130, 3), 8, SEEDED)) == REAL_SHORT_HASH
