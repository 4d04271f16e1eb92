"""The contract for each family, sliding windows included."""

import pytest

from engine.test_contract import (
    ISAS,
    hashes_cold_and_cached,
    hashes_over_cache_states,
    long_prompt,
    program_for,
)
from support.generate import SEEDED, digest, flush, generate, generate_all, random_ids
from support.models import FAMILIES, write_tiny_model
from support.program import Server

HASHES = {
    "qwen2": "f54c6c7fdcbb65a2",
    "qwen3": "cdbd02fcd63b2b1e",
    "mistral": "085055b6c3230eee",
    "gemma3": "bc6c8178fd988c87",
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
