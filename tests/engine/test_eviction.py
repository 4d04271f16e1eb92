"""Token eviction: labelled, bounded, never cached, and a pure function of the request."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from support.generate import (
    REPETITIVE,
    SEEDED,
    flush,
    generate,
    generate_all,
    metric,
    random_ids,
)
from support.program import Server, reprise

PAGE_BYTES = 2 * 2 * 9088  # of grouped_model: layers, KV heads, a tile
PROMPT = random_ids(700, 1)
BUDGET = {"kv_budget": 320}


@pytest.fixture(scope="module")
def roomy(grouped_model):
    with Server(grouped_model, "--threads", 1, "--allow-shift") as server:
        yield server


@pytest.fixture
def server(roomy):
    flush(roomy)
    yield roomy
    assert metric(roomy, "kv_active_bytes") == 0


def complete(server, prompt, count, **fields):
    body = {"prompt": prompt, "max_tokens": count, "ignore_eos": True, "seed": 1, "logprobs": 0}
    return server.call("/v1/completions", body | fields)


@pytest.mark.parametrize(
    ("n_prompt", "count", "evicted"),
    [(700, 1, 0), (700, 2, 448), (650, 2, 384), (650, 56, 448), (100, 221, 0), (100, 222, 64)],
)
def test_the_label_tells_what_happened(server, n_prompt, count, evicted):
    before = metric(server, "evicted_tokens_total")
    reply = complete(server, PROMPT[:n_prompt], count, **BUDGET)
    assert (reply["cache"]["evicted_tokens"], reply["cache"]["exact"]) == (evicted, not evicted)
    assert metric(server, "evicted_tokens_total") - before == evicted
    assert (reply["choices"] == complete(server, PROMPT[:n_prompt], count)["choices"]) == (
        not evicted
    )


def test_only_what_came_before_the_first_eviction_is_cached(server):
    for prompt, n_exact in ((PROMPT[:650], 650), (PROMPT[5:100], 320)):
        flush(server)
        whole = prompt + list(generate(server, prompt, 300, SEEDED, **BUDGET).ids)
        cache = server.call("/cache")
        assert (cache["tokens"], cache["donors"]) == (n_exact, 0)
        later = generate(server, whole, 5)
        assert later.cached == n_exact
        assert later.bits == generate(server, whole, 5, reuse="off").bits


def test_each_request_chooses_afresh_from_the_exact_pages(server):
    prompts = [PROMPT[:600] + random_ids(20, i) for i in range(3)]
    want = [generate(server, p, 80, SEEDED, reuse="off", **BUDGET).bits for p in prompts]
    for cached in ([0, 600, 600], [612] * 3):
        results = generate_all(server, prompts, 80, SEEDED, **BUDGET)
        assert [result.bits for result in results] == want
        assert [result.cached for result in results] == cached


def test_drafts_do_not_change_what_is_evicted(server):
    want = generate(server, PROMPT, 400, REPETITIVE, num_assistant_tokens=0, **BUDGET)
    before = metric(server, "draft_tokens_accepted_total")
    assert generate(server, PROMPT, 400, REPETITIVE, **BUDGET).bits == want.bits
    assert metric(server, "draft_tokens_accepted_total") > before + 100


@pytest.mark.parametrize("reuse", ["off", "exact"])
def test_choices_share_the_prompt_and_evict_apart(server, reuse):
    before = metric(server, "recomputed_tokens_total")
    three = complete(server, PROMPT, 80, n=3, reuse=reuse, **BUDGET)
    assert metric(server, "recomputed_tokens_total") - before == 2 * 8
    one = complete(server, PROMPT, 80, reuse="off", **BUDGET)
    assert three["choices"][0] == one["choices"][0]
    assert three["cache"]["evicted_tokens"] == one["cache"]["evicted_tokens"] > 0


def test_a_preempted_reply_evicts_the_same_tokens_again(server, grouped_model):
    prompts = [random_ids(count, count) for count in (20, 30, 40, 330, 250)]
    before = metric(server, "evicted_tokens_total")
    want = [generate(server, p, 340, REPETITIVE, **BUDGET).bits for p in prompts]
    evicted = metric(server, "evicted_tokens_total") - before
    flags = "--cache-size", f"{12 * PAGE_BYTES}B", "--kv-budget", 320, "--max-batch-tokens", 7
    with Server(grouped_model, *flags) as cramped:
        assert [result.bits for result in generate_all(cramped, prompts, 340, REPETITIVE)] == want
        assert metric(cramped, "preemptions_total") > 0
        assert metric(cramped, "evicted_tokens_total") == evicted
        assert complete(cramped, PROMPT[:400], 5, kv_budget=0)["cache"]["exact"]


def test_it_works_on_shifted_tokens(server):
    complete(server, PROMPT, 0)
    cache = complete(server, PROMPT[:30] + PROMPT[75:], 90, reuse="shift", **BUDGET)["cache"]
    assert cache["shifted_tokens"] > 500 and cache["evicted_tokens"] > 400
    assert server.call("/cache")["donors"] == 1


def test_a_reply_that_goes_on_and_on_holds_no_more_than_its_budget(grouped_model):
    flags = "--threads", 1, "-c", 3000, "--kv-budget", 256
    with Server(grouped_model, *flags) as server, ThreadPoolExecutor(1) as threads:
        reply = threads.submit(complete, server, [7], None)
        while not reply.done():
            assert metric(server, "kv_active_bytes") <= 4 * PAGE_BYTES
        assert reply.result()["usage"]["total_tokens"] == 3000
        assert metric(server, "kv_used_bytes") == 4 * PAGE_BYTES
        assert "reply 2999 (evicted 2752)" in server.log()


def test_the_command_line_says_what_it_evicted(grouped_model):
    flags = "--kv-budget", 256, "--max-tokens", 300, "--ignore-eos", "--stats"
    assert "; 64 evicted" in reprise("run", "-m", grouped_model, *flags, "Hi").stderr
