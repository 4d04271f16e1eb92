"""The contract for many requests: each gets the bits that it would get alone and cold."""

import random
from concurrent.futures import ThreadPoolExecutor

import pytest

from support.generate import (
    GREEDY,
    SEEDED,
    flush,
    generate,
    generate_all,
    logprob_rows,
    metric,
    post,
    random_ids,
)
from support.program import Server

PAGE_BYTES = 2 * 2 * 9088  # of grouped_model: layers, KV heads, a tile
PREFIXES = (1, 511, 2048, 4097)
BOOK = random_ids(4097, 1)
COMPUTED = 'prompt_tokens_total{source="computed"}'

samplings = pytest.mark.parametrize("sampling", [GREEDY, SEEDED], ids=["greedy", "seeded"])


@pytest.fixture(scope="module")
def roomy(grouped_model):
    with Server(grouped_model) as server:
        yield server


@pytest.fixture(scope="module")
def cramped(grouped_model):
    """Its cache holds little more than the longest prompt."""
    with Server(grouped_model, "--cache-size", f"{68 * PAGE_BYTES // 1024}K") as server:
        yield server


@pytest.fixture(params=["roomy", "cramped"])
def server(request):
    server = request.getfixturevalue(request.param)
    flush(server)
    yield server
    assert metric(server, "kv_active_bytes") == 0


def alone(server, prompt, count, sampling):
    result = generate(server, prompt, count, sampling, reuse="off")
    assert result.cached == 0
    return result.bits


@samplings
@pytest.mark.long
def test_one_prompt_in_batches_of_1_to_50(server, sampling):
    prompt = random_ids(60, 2)
    want = alone(server, prompt, 8, sampling)
    for size in range(1, 51):
        flush(server)
        results = generate_all(server, [prompt] * size, 8, sampling)
        assert {result.bits for result in results} == {want}
        assert [result.cached for result in results] == [0] + [59] * (size - 1)


@samplings
@pytest.mark.long
def test_short_and_long_prompts_mixed(server, sampling):
    prompts = [random_ids(count, count) for count in (1, 5, 64, 300, 1500, 3000)]
    want = [alone(server, prompt, 20, sampling) for prompt in prompts]
    rng = random.Random(1)
    for trial in range(3):
        picks = [*range(6), *rng.choices(range(6), k=10)]
        rng.shuffle(picks)
        if trial < 2:
            flush(server)
        results = generate_all(server, [prompts[i] for i in picks], 20, sampling)
        assert [result.bits for result in results] == [want[i] for i in picks]


@samplings
@pytest.mark.long
def test_random_batches_of_prefixes(server, sampling):
    want = {length: alone(server, BOOK[:length], 10, sampling) for length in PREFIXES}
    rng = random.Random(2)
    for trial in range(6):
        lengths = rng.choices(PREFIXES, k=rng.randint(2, 30))
        if trial % 2 == 0:
            flush(server)
        results = generate_all(server, [BOOK[:length] for length in lengths], 10, sampling)
        assert [result.bits for result in results] == [want[length] for length in lengths]
        # Each token of the longest is computed once, and each request's last one for its logits.
        computed = sum(lengths) - sum(result.cached for result in results)
        assert computed <= max(lengths) + len(lengths)


@samplings
def test_preempted_requests_keep_their_bits(roomy, cramped, sampling):
    prompts = [BOOK[: 100 * (i % 3)] + random_ids(150 + i, i) for i in range(20)]
    want = [alone(roomy, prompt, 200, sampling) for prompt in prompts]
    for reuse in ("exact", "off"):
        before = metric(cramped, "preemptions_total")
        results = generate_all(cramped, prompts, 200, sampling, reuse=reuse)
        assert metric(cramped, "preemptions_total") > before
        assert [result.bits for result in results] == want


@samplings
def test_requests_that_arrive_at_any_moment(server, sampling):
    prompts = [BOOK[: 97 * i] + random_ids(3, i) for i in range(24)]
    want = [alone(server, prompt, 15, sampling) for prompt in prompts]
    with ThreadPoolExecutor(8) as threads:
        results = threads.map(lambda prompt: generate(server, prompt, 15, sampling), prompts)
        assert [result.bits for result in results] == want


@samplings
def test_decoded_logprobs_equal_those_of_a_prefill(server, sampling):
    prompts = [BOOK[:length] for length in (1, 60, 1000)]
    decoded = generate_all(server, prompts, 90, sampling)
    for prompt, result in zip(prompts, decoded, strict=True):
        for reuse in ("off", "exact"):
            ids = prompt + list(result.ids)
            (reply,) = post(server, [ids], 0, logprob_start_len=len(prompt), reuse=reuse)
            assert logprob_rows(reply["meta_info"], "input") == result.logprobs


def test_questions_on_one_context_compute_it_once_and_hold_it_once(roomy):
    flush(roomy)
    before = metric(roomy, COMPUTED)
    prompts = [BOOK[:4000] + [10 + i] + random_ids(11, i) for i in range(10)]
    results = generate_all(roomy, prompts, 5)
    assert [result.cached for result in results] == [0] + [4000] * 9
    assert metric(roomy, COMPUTED) - before == 4000 + 10 * 12
    assert metric(roomy, "kv_used_bytes") == (4000 // 64 + 10) * PAGE_BYTES


def test_a_real_model_in_batches(small_model):
    lengths = [511, 1, 2048, 511, 1, 2048, 70, 1100]
    with Server(small_model, "--cache-size", "30M") as server:
        want = {n: alone(server, BOOK[:n], 70, SEEDED) for n in set(lengths)}
        results = generate_all(server, [BOOK[:n] for n in lengths], 70, SEEDED)
        assert [result.bits for result in results] == [want[n] for n in lengths]
        assert results[5].cached == 2047
        assert metric(server, "preemptions_total") > 0
