"""The contract for each family, sliding windows included."""

import pytest

from engine.test_contract import (
    ISAS,
    hashes_cold_and_cached,
    hashes_over_cache_states,
    long_prompt,
    program_for,
)
from support.generate import (
    REPETITIVE,
    SEEDED,
    digest,
    flush,
    generate,
    generate_all,
    metric,
    random_ids,
)
from support.models import FAMILIES, write_tiny_model
from support.program import Server

HASHES = {
    "qwen2": "f54c6c7fdcbb65a2",
    "qwen3": "cdbd02fcd63b2b1e",
    "mistral": "085055b6c3230eee",
    "gemma3": "bc6c8178fd988c87",
    "smollm3": "caab47d7c3afc453",
    "granite": "884f4e3450f5ad41",
    "phi3": "08f0b63b3aa20e13",
    "ministral3": "2b137259adfef172",
    "granite-moe": "448c25c55fbedb97",
    "qwen3-moe": "5dde349522f642f6",
}
SHORT_GEMMA_HASH = "84927f4ffad407f7"


@pytest.fixture(scope="module", params=HASHES)
def family(request):
    return request.param


@pytest.fixture(scope="module")
def model(family, tmp_path_factory):
    return write_tiny_model(tmp_path_factory.mktemp(family), **FAMILIES[family])


@pytest.mark.long
def test_any_cache_state_chunk_size_and_thread_count(family, model):
    """Among the states are a repeat, and prompts that share only what has left the window."""
    with Server(model, "-t", 1) as server:
        assert hashes_over_cache_states(server) == {HASHES[family]}
        prompt = long_prompt(server)
    for chunk, threads in [(1, 1), (65, 5), (4096, 2)]:
        with Server(model, "--max-batch-tokens", chunk, "--threads", threads) as server:
            assert hashes_cold_and_cached(server, prompt) == {HASHES[family]}


@pytest.mark.parametrize("isa", ISAS)
def test_any_instruction_set(tmp_path, isa):
    """Gemma has every feature that Llama lacks."""
    model = write_tiny_model(tmp_path, **FAMILIES["gemma3"])
    with Server(model, "--isa", isa, "-t", 1, program=program_for(isa)) as server:
        assert short_hash(server) == SHORT_GEMMA_HASH


def short_hash(server):
    return digest(generate(server, random_ids(200, 3), 8, SEEDED))


def test_decodes_that_share_pages_see_their_own_windows(model):
    shared = random_ids(1090, 1)
    lengths = [(1090, 1), (1089, 30), (1088, 200), (1030, 5), (900, 3)]
    prompts = [shared[:cut] + random_ids(own, cut) for cut, own in lengths]
    with Server(model, "-t", 2) as server:
        alone = [generate(server, prompt, 20, SEEDED, reuse="off") for prompt in prompts]
        flush(server)
        together = generate_all(server, prompts, 20, SEEDED)
    assert sum(reply.cached for reply in together) > 3000
    assert digest(*together) == digest(*alone)


@pytest.mark.parametrize("kv", ["u8", "f16"])
@pytest.mark.parametrize(("window", "budget"), [(50, 0), (150, 384), (400, 256)])
def test_drafts_hits_and_batches_change_no_bit_under_windows(tmp_path, kv, window, budget):
    """The last window is larger than its budget, so it reaches over holes."""
    model = write_tiny_model(tmp_path, **FAMILIES["gemma3"] | {"sliding_window": window})
    prompts = [random_ids(500, 1) + random_ids(own, own) for own in (1, 13, 70)]
    plain = {"reuse": "off", "num_assistant_tokens": 0}
    with Server(model, "-t", 1, "--kv-cache-precision", kv, "--kv-budget", budget) as server:
        alone = [generate(server, prompt, 90, REPETITIVE, **plain) for prompt in prompts]
        together = generate_all(server, prompts, 90, REPETITIVE)
        assert metric(server, "draft_tokens_accepted_total") > 0
        assert (metric(server, "evicted_tokens_total") > 0) == (budget > 0)
    assert sum(reply.cached for reply in together) > 900
    assert digest(*together) == digest(*alone)
