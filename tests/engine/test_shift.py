"""Shifted reuse in the engine."""

import random

import numpy as np
import pytest

from support.generate import flush, generate, metric, post, random_ids
from support.models import write_tiny_model
from support.program import Server

PAGE_BYTES = 2 * 9088  # of tiny_model


@pytest.fixture(scope="module")
def shifting(tiny_model):
    with Server(tiny_model, "--reuse", "shift") as server:
        yield server


@pytest.fixture
def server(shifting):
    flush(shifting)
    return shifting


def complete(server, prompt, count=1, **fields):
    body = {"prompt": prompt, "max_tokens": count, "ignore_eos": True, "return_token_ids": True}
    return server.call("/v1/completions", body | {"temperature": 0} | fields)


def counts(server, prompt, count=1, **fields):
    cache = complete(server, prompt, count, **fields)["cache"]
    assert cache["exact"] == (cache["shifted_tokens"] == 0)
    return cache["prefix_tokens"], cache["shifted_tokens"], cache["computed_tokens"]


def letters(text):
    return [ord(letter) for letter in text]


def edited(rng, prompt):
    """A deletion, an insertion, a replacement or two passages swapped; the length stays near."""
    a, b, c = sorted(rng.sample(range(1, len(prompt)), 3))
    size, kind = rng.randint(1, 40), rng.randrange(4)
    if kind == 0:
        return prompt[:a] + prompt[b:c] + prompt[a:b] + prompt[c:]
    new = random_ids(size, rng.getrandbits(32))
    if kind == 1:
        return prompt[:a] + new[: len(prompt) - a] + prompt[a + size :]
    return prompt[:a] + (new + prompt[a:] if len(prompt) < 1000 else prompt[a + size :])


def test_six_letters_are_reused_and_three_computed(server):
    counts(server, letters("abcdefghi"))
    assert counts(server, letters("abcghiklm"), n_cache_reuse=1) == (3, 3, 3)


def test_the_donor_stays_whole_and_exact_requests_see_no_shifted_kv(server):
    old = random_ids(900, 1)
    new = old[:100] + old[300:] + random_ids(20, 2)
    cold = [generate(server, prompt, 10, reuse="off").bits for prompt in (old, new)]
    generate(server, old, 10)
    shifted = generate(server, new, 10)
    assert shifted.cached == 100 + 600 - 16
    assert shifted.bits != cold[1]

    again = [generate(server, prompt, 10, reuse="exact") for prompt in (old, new)]
    assert [result.cached for result in again] == [899, 100]
    assert [result.bits for result in again] == cold
    assert counts(server, new) == (len(new) - 1, 0, 1)  # now that exact KV exists, it is preferred


def test_a_shifted_prompt_is_a_donor_for_its_next_turn(server):
    old = random_ids(900, 1)
    counts(server, old)
    new = old[:100] + old[300:]
    reply = complete(server, new, 30)["choices"][0]["token_ids"]
    cache = complete(server, new + reply + [7, 8, 9])["cache"]
    assert (cache["computed_tokens"], cache["exact"], cache["miss"]) == (4, False, None)


def test_other_conversations_fill_the_gaps_that_the_donor_leaves(server):
    old, aside, note = random_ids(900, 1), random_ids(300, 2), random_ids(200, 3)
    for prompt in old, aside, note:
        counts(server, prompt)
    assert counts(server, old[:100] + aside[50:250] + old[300:])[2] == 2 * 16 + 1
    assert (
        counts(server, old[:100] + note[50:97] + old[300:])[2] == 47 + 16 + 1
    )  # 31 would be saved


def test_all_choices_share_one_shifted_prompt(server):
    old = random_ids(900, 1)
    counts(server, old)
    before = metric(server, "recomputed_tokens_total")
    reply = complete(server, old[:100] + old[300:] + random_ids(200, 2), 5, n=6)
    assert len({tuple(choice["token_ids"]) for choice in reply["choices"]}) == 1
    assert metric(server, "recomputed_tokens_total") - before == 5


def test_scored_tokens_are_computed(server):
    old = random_ids(900, 1)
    counts(server, old)
    (reply,) = post(server, [old[:100] + old[300:]], 0, logprob_start_len=500)
    assert reply["meta_info"]["cached_tokens"] == 499 - 16
    assert len(reply["meta_info"]["input_token_logprobs"]) == 200


def test_with_one_layer_shifting_changes_nothing(tmp_path):
    """There a token's KV depends on nothing before it, so any misplaced token would show."""
    folder = write_tiny_model(tmp_path, num_hidden_layers=1)
    flags = "--reuse", "shift", "--weight-format", "f16", "--kv-cache-precision", "f16"
    rng, prompts, reused = random.Random(1), [random_ids(1000, seed) for seed in (1, 2)], 0
    with Server(folder, *flags, "--cache-size", "2M") as server:
        for _ in range(60):
            other, at = prompts[1], rng.randrange(1, 800)
            prompt = edited(rng, prompts[0][:at] + other[at - 1 : at + 99] + prompts[0][at + 100 :])
            prompts = [other, prompt]
            got = generate(server, prompt, 1, n_cache_reuse=rng.choice([1, 8, 32]))
            want = generate(server, prompt, 1, reuse="off")
            assert np.allclose(got.logprobs[0][1::2], want.logprobs[0][1::2], atol=0.01)
            reused += got.cached
    assert reused > 40 * 1000


@pytest.mark.parametrize(("system_size", "reminder_size"), [(50, 0), (1500, 40)])
@pytest.mark.long
def test_eight_interleaved_chats_compute_little_more_than_each_new_turn(
    server, system_size, reminder_size
):
    system, reminder = random_ids(system_size, 0), random_ids(reminder_size, 999)
    counts(server, [*system[:5], 3, 3, *system[7:]])  # an older clock line
    chats = [[random_ids(60, 100 * chat + turn + 1) for turn in range(10)] for chat in range(8)]
    for turn in range(10, 22):
        for chat, turns in enumerate(chats):
            question = random_ids(40, 100 * chat + turn + 1)
            reply = complete(server, system + sum(turns, []) + question + reminder, 20)
            if turn > 10:
                assert reply["cache"]["computed_tokens"] <= 16 + 1 + len(question) + (
                    80 if reminder else 0
                )
            turns[:] = [*turns[1:], question + reply["choices"][0]["token_ids"]]


@pytest.mark.parametrize(
    "suffix", [[], [3, 4, 5, 6]], ids=["plain", "with an end that is rewritten"]
)
@pytest.mark.long
def test_memory_is_flat_over_a_thousand_rolling_turns(server, suffix):
    system, turns = random_ids(50, 0), [random_ids(30, turn + 1) for turn in range(20)]
    used = []
    for turn in range(20, 1020):
        turns = [*turns[1:], random_ids(30, turn + 1)]
        assert (
            counts(server, system + sum(turns, []) + suffix)[2] <= 16 + 30 + len(suffix)
            or turn == 20
        )
        if turn % 100 == 0:
            used.append(metric(server, "kv_used_bytes") / PAGE_BYTES)
    assert max(used) <= 11 + 18  # the first prompt, and the last two turns
    assert server.call("/cache")["donors"] == 2


@pytest.mark.long
def test_memory_is_flat_over_a_thousand_random_edits(server):
    rng, prompt, used = random.Random(2), random_ids(1000, 1), []
    for edit in range(1000):
        prompt = edited(rng, prompt)
        counts(server, prompt)
        if edit % 100 == 99:
            used.append(metric(server, "kv_used_bytes") / PAGE_BYTES)
    assert max(used[5:]) <= 1.25 * max(used[:5]), used
    assert max(used) < 5 * 1000 / 64, used


def test_a_prompt_that_fills_the_cache_is_computed_rather_than_left_waiting(tiny_model):
    with Server(tiny_model, "--reuse", "shift", "--cache-size", f"{17 * PAGE_BYTES}B") as server:
        old = random_ids(1000, 1)
        counts(server, old)
        new = old[:10] + old[700:] + old[300:700] + old[10:300]
        assert complete(server, new, 100)["usage"]["total_tokens"] == 1024


def test_a_repetitive_conversation_does_not_hide_the_true_donor(server):
    block = random_ids(64, 1)
    document = random_ids(500, 2) + block + random_ids(500, 3)
    counts(server, document)
    counts(server, block * 40, reuse="exact")
    assert counts(server, document[:20] + document[60:])[2] == 16 + 1


def test_flushing_forgets_the_donors(server):
    old = random_ids(900, 1)
    counts(server, old)
    assert counts(server, old[:100] + old[300:])[1] > 0
    flush(server)
    assert metric(server, "kv_used_bytes") == 0
    assert counts(server, old[:100] + old[300:]) == (0, 0, 700)
