"""Prompt lookup changes no bit of a reply and nothing in the cache. Each test shows that drafts
were accepted."""

import pytest

from support.generate import LOOPING, REPETITIVE, flush, generate, generate_all, metric, random_ids
from support.program import Server

ACCEPTED, DRAFTED = "draft_tokens_accepted_total", "draft_tokens_total"
OFF = {"num_assistant_tokens": 0}
PROMPT = random_ids(50, 1)


@pytest.fixture(scope="module")
def server(grouped_model):
    with Server(grouped_model, "--threads", 1, "-c", 400) as server:
        yield server


def complete(server, **fields):
    """From an empty cache. Also gives the cache as the reply leaves it."""
    flush(server)
    body = {"prompt": PROMPT, "max_tokens": 200, "logprobs": 3, "return_token_ids": True}
    reply = server.call("/v1/completions", body | REPETITIVE | fields)
    return reply["choices"], server.call("/cache"), reply["timings"]


@pytest.mark.parametrize(
    "fields",
    [
        {"temperature": 0},
        {"temperature": 0.5},
        {"temperature": 1.5, "top_k": 2},
        {"frequency_penalty": 0.1, "repetition_penalty": 1.01},
        {"n": 3},
        {"max_tokens": 63},
        {"max_tokens": None},  # to the context's end
        {"num_assistant_tokens": 1000, "max_ngram_size": 1000},
        {"num_assistant_tokens": 1, "max_ngram_size": 1},
    ],
    ids=str,
)
def test_a_reply_and_the_cache_are_as_without_it(server, fields):
    *want, plain = complete(server, **fields | OFF)
    steps, accepted = metric(server, "steps_total"), metric(server, ACCEPTED)
    *got, timings = complete(server, **fields)
    assert got == want
    assert plain["draft_n"] == 0 < timings["draft_n_accepted"] < timings["draft_n"]
    assert metric(server, ACCEPTED) - accepted == timings["draft_n_accepted"]
    if "n" not in fields:
        saved = timings["predicted_n"] - (metric(server, "steps_total") - steps)
        assert saved == timings["draft_n_accepted"]


def test_a_reply_may_end_anywhere_in_a_draft(server):
    letter = server.call("/detokenize", {"tokens": [100]})["content"]
    for count in range(20, 36):
        for end in ({"max_tokens": count}, {"stop": letter * count}):
            *want, _ = complete(server, **LOOPING | end | OFF)
            *got, timings = complete(server, **LOOPING | end)
            assert got == want
            assert timings["predicted_n"] == count and timings["draft_n_accepted"] > count / 2


def test_rejected_drafts_leave_no_trace_in_shared_pages(server):
    flush(server)
    drafted, accepted = metric(server, DRAFTED), metric(server, ACCEPTED)
    whole = PROMPT + list(generate(server, PROMPT, 200, REPETITIVE).ids)
    assert 0 < metric(server, ACCEPTED) - accepted < metric(server, DRAFTED) - drafted
    prompts = [whole[:length] for length in (51, 64, 65, 100, 101, 128, 129, 249, 250)]
    want = generate_all(server, prompts, 40, REPETITIVE, reuse="off", **OFF)
    got = generate_all(server, prompts, 40, REPETITIVE)
    assert [result.cached for result in got] == [len(prompt) - 1 for prompt in prompts]
    assert [result.bits for result in got] == [result.bits for result in want]


def test_drafts_grow_while_they_succeed_and_stop_in_a_full_batch(server):
    *_, timings = complete(server, **LOOPING)
    assert timings["draft_n_accepted"] == timings["draft_n"] > 0.85 * 200
    *_, timings = complete(server, **LOOPING, prompt=[[3 + i] for i in range(40)], max_tokens=30)
    assert timings["draft_n"] == 0


def test_the_flag_sets_the_default_and_drafts_fit_the_step(grouped_model):
    with Server(grouped_model, "--num-assistant-tokens", 0, "--max-batch-tokens", 2) as server:
        assert complete(server, **LOOPING)[2]["draft_n"] == 0
        assert 90 < complete(server, **LOOPING, num_assistant_tokens=9)[2]["draft_n"] < 100
