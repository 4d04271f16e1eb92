"""The contract for Qwen4, whose rows also look back at token ids, at a dilated convolution's inputs
and at the keys of an unfinished block. Its first layer attends, so that a wrong choice spreads."""

import pytest

from engine.test_contract import ISAS, program_for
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
from support.qwen4_models import write_tiny_qwen4

HASHES = {"u8": "136ef09f2cdf133b", "f16": "fe1c5b2faf53c6c7"}
SHORT_HASH = "4ab5446a26d44dde"
PROMPT = random_ids(1100, 1)  # more than one segment of attention
PLAIN = {"reuse": "off", "num_assistant_tokens": 0}


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    layers = ["full_attention", "linear_attention", "full_attention"]
    return write_tiny_qwen4(tmp_path_factory.mktemp("qwen4"), "flash-next", layer_types=layers)


def answer(server, **fields):
    return generate(server, PROMPT, 12, SEEDED, **fields)


def short_hash(server):
    return digest(generate(server, PROMPT[:100], 6, SEEDED))


@pytest.mark.parametrize("isa", ISAS)
def test_any_instruction_set(model, isa):
    with Server(model, "--isa", isa, "-t", 1, program=program_for(isa)) as server:
        assert short_hash(server) == SHORT_HASH


@pytest.mark.long
@pytest.mark.parametrize(
    ("kv", "chunk", "threads"),
    [("u8", 1, 1), ("u8", 7, 3), ("u8", 4096, 2), ("f16", 65, 5), ("f16", 256, 1)],
)
def test_any_chunk_size_and_thread_count(model, kv, chunk, threads):
    flags = "--kv-cache-precision", kv, "--max-batch-tokens", chunk, "--threads", threads
    with Server(model, *flags) as server:
        assert digest(answer(server)) == HASHES[kv]


@pytest.mark.long
def test_a_hit_may_end_at_any_token_of_a_block(model):
    """The second request recomputes what it shares with the first, and leaves a checkpoint."""
    with Server(model, "-t", 1) as server:
        for hit in 64, 701, 702, 703, 704:
            flush(server)
            generate(server, [*PROMPT[:hit], PROMPT[hit] ^ 1, 7, 7, 7, 7], 2)
            generate(server, [*PROMPT[:hit], PROMPT[hit] ^ 2, 7], 2)
            reply = answer(server)
            assert digest(reply) == HASHES["u8"] and reply.cached == hit


@pytest.mark.long
def test_pages_and_checkpoints_from_before_a_restart(model, tmp_path):
    with Server(model, "--cache-dir", tmp_path) as server:
        generate(server, PROMPT[:1030], 1)
    with Server(model, "--cache-dir", tmp_path) as server:
        reply = answer(server)
    assert digest(reply) == HASHES["u8"] and reply.cached > 1000


def test_drafts_and_batches_change_no_bit(model):
    prompts = [PROMPT[:200] + random_ids(own, own) for own in (1, 14, 71)]
    with Server(model, "-t", 2) as server:
        alone = [generate(server, prompt, 60, REPETITIVE, **PLAIN) for prompt in prompts]
        together = generate_all(server, prompts, 60, REPETITIVE)
        assert (
            0 < metric(server, "draft_tokens_accepted_total") < metric(server, "draft_tokens_total")
        )
    assert digest(*together) == digest(*alone)
