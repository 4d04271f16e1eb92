"""The contract for a model with recurrent layers: one hash, wherever the checkpoints lie."""

import pytest
from server.wire import COMPUTED

from engine.test_contract import ISAS, program_for
from support.generate import REPETITIVE, digest, flush, generate, generate_all, metrics, random_ids
from support.hybrid_models import write_tiny_hybrid
from support.program import Server
from support.qwen4_models import write_tiny_qwen4

HASH = "277cdf7b860686ce"
PROMPT = random_ids(330, 1)
REPLY = 70


def pinned(server, prompt, **fields):
    """The hash of a reply on which drafts are often right and often wrong, and its hit."""
    reply = generate(server, prompt, REPLY, REPETITIVE, **fields)
    return digest(reply), reply.cached


def fork(length, seed=0):
    """A prompt that leaves PROMPT after that many tokens."""
    return [*PROMPT[:length], PROMPT[length] ^ 1, *random_ids(20, seed)]


def small_cache(model, n_states, n_pages):
    """The flag for a cache of just that size."""
    with Server(model, "-t", 1) as server:
        generate(server, [5] * 20, 1)
        shown = server.call("/cache")
    size = n_states * shown["checkpoint_bytes"] + n_pages * shown["bytes"]
    return "--cache-size", f"{size // 1024 + 1}K"


@pytest.fixture(scope="module")
def server(hybrid_model):
    with Server(hybrid_model, "-t", 1) as server:
        yield server


def test_cold_repeated_and_without_drafts(server):
    flush(server)
    assert pinned(server, PROMPT, reuse="off", num_assistant_tokens=0) == (HASH, 0)
    assert pinned(server, PROMPT) == (HASH, 0)
    for most in 2, 31:
        assert pinned(server, PROMPT, num_assistant_tokens=most) == (HASH, len(PROMPT) - 1)
    now = metrics(server)
    assert 10 < now["draft_tokens_accepted_total"] < now["draft_tokens_total"]


@pytest.mark.long
def test_a_hit_that_ends_at_any_token(server):
    """The first prompt to leave the others computes the gap, and the next resumes where it left."""
    for length in [*range(8, 320, 13), 63, 64, 65, 128, 328]:
        flush(server)
        generate(server, fork(length), 1)
        assert pinned(server, PROMPT) == (HASH, 0)
        flush(server)
        generate(server, fork(length), 1)
        generate(server, [*PROMPT[:length], 2, 7], 1)
        assert pinned(server, PROMPT) == (HASH, length)


@pytest.mark.parametrize("length", [9, 23, 40, 53, 54, 55])
def test_a_reply_that_ends_among_drafts_leaves_the_right_state(server, length):
    flush(server)
    turn = PROMPT + list(generate(server, PROMPT, length, REPETITIVE).ids) + [5, 6]
    cold, _ = pinned(server, turn, reuse="off")
    assert pinned(server, turn) == (cold, len(PROMPT) + length - 1)


@pytest.mark.parametrize(("chunk", "threads"), [(1, 1), (7, 3), (65, 2), (4096, 5)])
def test_any_chunk_size_and_thread_count(hybrid_model, chunk, threads):
    with Server(hybrid_model, "--max-batch-tokens", chunk, "--threads", threads) as server:
        assert pinned(server, PROMPT) == (HASH, 0)
        assert pinned(server, PROMPT) == (HASH, len(PROMPT) - 1)


@pytest.mark.parametrize("isa", ISAS)
def test_any_instruction_set(hybrid_model, isa):
    with Server(hybrid_model, "--isa", isa, "-t", 1, program=program_for(isa)) as server:
        assert pinned(server, PROMPT) == (HASH, 0)


def test_prompts_that_arrive_together_compute_what_they_share_once(server):
    lengths = [*range(10, 320, 10), 100, 100, 101]
    prompts = [PROMPT, *(fork(length, seed) for seed, length in enumerate(lengths)), PROMPT]
    alone = [generate(server, prompt, REPLY, REPETITIVE, reuse="off") for prompt in prompts[::7]]
    flush(server)
    before = metrics(server)[COMPUTED]
    together = generate_all(server, prompts, REPLY, REPETITIVE)
    assert digest(together[0]) == digest(together[-1]) == HASH
    assert digest(*together[::7]) == digest(*alone)
    assert metrics(server)[COMPUTED] - before < 2 * (len(PROMPT) + 21 * len(lengths))


@pytest.mark.parametrize(("n_states", "n_pages"), [(2, 8), (4, 7)])
def test_the_least_cache_preempts_and_finishes_all(hybrid_model, n_states, n_pages):
    prompts = [PROMPT, *(random_ids(130, seed) for seed in range(2, 7)), PROMPT] * 2
    flags = *small_cache(hybrid_model, n_states, n_pages), "--max-seqs", 64
    with Server(hybrid_model, "-t", 1, *flags) as server:
        assert f"at most {n_states // 2} sequences, not 64" in server.log()
        replies = generate_all(server, prompts, REPLY, REPETITIVE)
        assert metrics(server)["kv_active_bytes"] == 0
    assert digest(replies[0]) == digest(replies[-1]) == HASH
    assert digest(*replies[:7]) == digest(*replies[7:])


def test_a_preempted_sequence_goes_on_with_the_same_bits(hybrid_model, server):
    prompts = [random_ids(130, 2), PROMPT]
    want = [generate(server, prompt, 1300, REPETITIVE) for prompt in prompts]
    with Server(hybrid_model, "-t", 1, *small_cache(hybrid_model, 4, 2)) as small:
        assert digest(*generate_all(small, prompts, 1300, REPETITIVE)) == digest(*want)
        assert metrics(small)["preemptions_total"] > 0


def test_a_preempted_qwen4_keeps_its_ngrams_and_its_sparse_attention(tmp_path):
    model = write_tiny_qwen4(tmp_path, "flash-next")
    prompts = [random_ids(130, 2), PROMPT[:203]]
    with Server(model, "-t", 1, *small_cache(model, 4, 2)) as small:
        want = [generate(small, prompt, 600, REPETITIVE, reuse="off") for prompt in prompts]
        assert digest(*generate_all(small, prompts, 600, REPETITIVE)) == digest(*want)
        assert metrics(small)["preemptions_total"] > 0


@pytest.mark.parametrize("name", ["granite4", "nemotron-moe", "lfm2"])
def test_other_kinds_of_recurrence_hit_with_their_own_cold_bits(tmp_path, name):
    with Server(write_tiny_hybrid(tmp_path, name), "-t", 2) as server:
        cold, _ = pinned(server, PROMPT, reuse="off", num_assistant_tokens=0)
        generate_all(server, [fork(100), [*PROMPT[:100], 2, 7]], 9, REPETITIVE)
        assert pinned(server, PROMPT) == (cold, 100)
