"""The contract for Gemma 4 and gpt-oss. In E2B and E4B the last layers compute only the rows that
need logits, so their bits must not depend on which those are."""

import pytest

from engine.test_contract import ISAS, program_for
from support.gemma4_models import write_tiny_gemma4, write_tiny_gpt_oss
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
from support.program import Server

HASHES = {
    "e2b": "80b1a32774839e6d",
    "e4b": "7d3b6b31291d6a23",
    "12b": "2b7914f24ea14590",
    "26b": "844d4dcd09aae1a1",
    "31b": "2b7914f24ea14590",
    "gpt-oss": "fa6675df9f49d673",
}
SHORT_HASHES = {"e2b": "08badb1ec724ede7", "26b": "8ab2332d09871733", "gpt-oss": "baedc67a2f92e213"}
PROMPT = random_ids(1100, 1)  # more than one segment of attention
PLAIN = {"reuse": "off", "num_assistant_tokens": 0}


def write_model(folder, name):
    return write_tiny_gpt_oss(folder) if name == "gpt-oss" else write_tiny_gemma4(folder, name)


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    return {name: write_model(tmp_path_factory.mktemp(name), name) for name in HASHES}


def answer(server, **fields):
    return generate(server, PROMPT, 12, SEEDED, **fields)


def short_hash(server):
    return digest(generate(server, PROMPT[:90], 4, SEEDED))


@pytest.mark.long
@pytest.mark.parametrize("isa", ISAS)
def test_any_instruction_set(models, isa):
    for name, want in SHORT_HASHES.items():
        with Server(models[name], "--isa", isa, "-t", 1, program=program_for(isa)) as server:
            assert short_hash(server) == want


@pytest.mark.long
@pytest.mark.parametrize("name", HASHES)
def test_any_hit_chunk_size_and_thread_count(models, name):
    """The window is 70 tokens. The hits end within the first, and far beyond it."""
    with Server(models[name], "-t", 1) as server:
        assert digest(answer(server, **PLAIN)) == HASHES[name]
        for hit in 40, 701, 1099:
            flush(server)
            generate(server, [*PROMPT[:hit], PROMPT[hit] ^ 1, 7, 7], 2)
            reply = answer(server)
            assert digest(reply) == HASHES[name] and reply.cached == hit
    with Server(models[name], "--max-batch-tokens", 23, "--threads", 3) as server:
        assert digest(answer(server)) == HASHES[name]


@pytest.mark.parametrize(("name", "budget"), [("e2b", 0), ("e2b", 256), ("26b", 0), ("gpt-oss", 0)])
def test_drafts_and_batches_change_no_bit(models, name, budget):
    """Small steps make decodes share them with chunks that need no logits."""
    prompts = [random_ids(own, own) for own in (250, 3, 90)]
    with Server(models[name], "-t", 2, "--max-batch-tokens", 48, "--kv-budget", budget) as server:
        alone = [generate(server, prompt, 40, REPETITIVE, **PLAIN) for prompt in prompts]
        together = generate_all(server, prompts, 40, REPETITIVE)
        assert metric(server, "draft_tokens_accepted_total") > 0
        assert (metric(server, "evicted_tokens_total") > 0) == (budget > 0)
    assert digest(*together) == digest(*alone)


@pytest.mark.long
def test_gemma_4_as_a_draft_model(models):
    with Server(models["e4b"], "--draft-model", models["e2b"], "-t", 1) as server:
        assert digest(answer(server)) == HASHES["e4b"]
