"""Layers with a sliding window have pages of their own: what is held, kept and computed again."""

import re

import pytest
from server.wire import CHAT, TEXT, cached, ids, metrics, text

from support.gemma4_models import FULL, SLIDING, write_tiny_gemma4
from support.generate import SEEDED, digest, flush, generate, generate_all, random_ids
from support.models import FAMILIES, book, write_tiny_model
from support.program import Server

PAGE = 64
TILE = 9088  # the bytes of one head of 64 in a page
WINDOW = 128
SHAPE = {"sliding_window": WINDOW, "num_hidden_layers": 6, "head_dim": 64}
SHAPE |= {"hidden_size": 64, "intermediate_size": 64, "num_attention_heads": 1}
MODELS = {
    "gemma3": FAMILIES["gemma3"] | SHAPE | {"sliding_window_pattern": 6},
    "mistral": FAMILIES["mistral"] | SHAPE,
}
BLOCK = 6 * TILE  # 64 tokens in all the layers of those


def small_cache(n_blocks):
    return "-t", 1, "--max-batch-tokens", 64, "--cache-size", f"{n_blocks * BLOCK // 1024 + 1}K"


@pytest.fixture(scope="module", params=MODELS)
def model(request, tmp_path_factory):
    return write_tiny_model(tmp_path_factory.mktemp(request.param), **MODELS[request.param])


@pytest.fixture(scope="module")
def small(model):
    """Whole pages would give it a context of 1,472 tokens."""
    with Server(model, *small_cache(24)) as server:
        yield server


@pytest.fixture
def server(small):
    flush(small)
    return small


def hit(server, prompt, **fields):
    """The reused tokens of a reply that has the bits of a cold one."""
    reply = generate(server, prompt, 5, SEEDED, **fields)
    assert digest(reply) == digest(generate(server, prompt, 5, SEEDED, **fields | {"reuse": "off"}))
    return reply.cached


@pytest.mark.long
def test_32k_tokens_in_gemma_4_26bs_pattern_need_a_quarter_of_the_kv(tmp_path):
    """Five windowed layers to a full one, which has a tenth of their bytes, as in that model."""
    pattern = {"num_hidden_layers": 6, "layer_types": [SLIDING] * 5 + [FULL]}
    sizes = {"num_attention_heads": 2, "global_head_dim": 64, "intermediate_size": 64}
    lengths = {"sliding_window": 1024, "max_position_embeddings": 32768, "hidden_size": 64}
    model = write_tiny_gemma4(tmp_path, "31b", **pattern, **sizes, **lengths)
    quarter = 32768 // PAGE * 11 * TILE // 4
    starts = iter(range(5000, 100000, 9000))

    def say(role, size):
        start = next(starts)
        return {"role": role, "content": book()[start : start + size].strip()}

    def send(messages, **fields):
        body = {"messages": messages, "max_tokens": 8, "temperature": 0, "logprobs": True}
        return server.call(CHAT, body | {"ignore_eos": True} | fields)

    def count_recomputed(messages):
        """Of the tokens that the cache has."""
        report = send(messages)["cache"]
        miss = report["miss"]
        return miss["token"] - report["prefix_tokens"] if miss else report["computed_tokens"]

    with Server(model, "-t", 2, "--ctx-size", 32768, "--cache-size", f"{quarter >> 10}K") as server:
        assert "the context is" not in server.log()
        chat = [say("system", 300), say("user", 58600)]
        send(chat)
        assert count_recomputed(chat) == 1
        for _ in range(2):  # each message is longer than a window
            chat += [say("assistant", 2500), say("user", 4000)]
            assert count_recomputed(chat) <= PAGE
        for _ in range(2):
            chat[-1] = say("user", 4000)
            assert count_recomputed(chat) <= PAGE
        last = send(chat)
        assert last["cache"]["computed_tokens"] == 1 and last["usage"]["prompt_tokens"] > 32000
        assert count_recomputed([chat[0], say("user", 100)]) <= PAGE
        assert last["choices"] == send(chat, reuse="off")["choices"]
        assert metrics(server)["kv_limit_bytes"] <= quarter


@pytest.mark.parametrize("size", ["e2b", "26b"])
def test_heads_of_two_sizes_and_shared_kv_give_the_bits_of_whole_pages(tmp_path, size):
    """The first cache is too small for a split to gain anything, and the second for whole pages."""
    model = write_tiny_gemma4(tmp_path, size, sliding_window=40)
    prompts = [random_ids(900, 1)[:cut] + [1] for cut in (900, 880, 200)]
    with Server(model, "-t", 1, "--max-batch-tokens", 4096, "--cache-size", "1M") as server:
        assert "window_bytes" not in server.call("/cache")
        whole = [generate(server, prompt, 5, SEEDED) for prompt in prompts]
    with Server(model, "-t", 1, "--max-batch-tokens", 32, "--cache-size", "500K") as server:
        split = [generate(server, prompt, 5, SEEDED) for prompt in prompts]
    assert digest(*split) == digest(*whole)
    assert [reply.cached for reply in split] == [0, 880, 64]


def test_the_longest_context_that_the_cache_allows_runs(model):
    with Server(model, *small_cache(9)) as server:
        context = int(re.search(r"the context is (\d+) tokens", server.log())[1])
        assert context >= 2 * 9 * PAGE
        prompt = random_ids(context - 5, 1)
        first = generate(server, prompt, 5, SEEDED)
        again = generate(server, prompt, 5, SEEDED)
        assert (again.cached, digest(again)) == (len(prompt) - 1, digest(first))
        assert hit(server, prompt[:200] + random_ids(len(prompt) - 200, 2)) <= 200


def test_while_there_is_room_a_hit_ends_at_any_token(server):
    prompt = random_ids(700, 1)
    generate(server, prompt, 5)
    assert [hit(server, [*prompt[:cut], 1, 1]) for cut in (690, 300, 70)] == [690, 300, 70]


def test_window_pages_go_first_and_come_back_with_their_bits(server):
    prompt = random_ids(2400, 1)
    generate(server, prompt, 1)
    shown, before = server.call("/cache"), metrics(server)
    assert shown["tokens"] == 2400 and shown["checkpoints"] > 0
    assert shown["bytes"] == before["kv_used_bytes"] == 38 * TILE + shown["window_bytes"]
    assert shown["window_bytes"] == before["window_used_bytes"] < 38 * 5 * TILE * 0.6

    edits = [[*prompt[:1800], token, token] for token in (1, 2)]
    replies = [generate(server, edit, 5) for edit in edits]
    assert [reply.cached for reply in replies] == [1728, 1800]
    gap = metrics(server)["checkpoint_gap_tokens_total"] - before["checkpoint_gap_tokens_total"]
    assert gap == 1800 - 1728
    assert generate(server, prompt, 1).cached == 2399
    assert digest(*replies) == digest(*generate_all(server, edits, 5, reuse="off"))
    flush(server)
    assert metrics(server)["kv_used_bytes"] == 0


def test_conversations_that_take_turns_each_keep_their_window(server):
    """Whole pages would hold only one of them."""
    chats = [ids(1200, seed) for seed in range(2)]
    for turn in range(3):
        for chat in chats:
            assert cached(server.call(TEXT, text(chat))) >= len(chat) - 100 or turn == 0
            chat += ids(100, turn)


def test_a_document_keeps_its_window_while_a_conversation_goes_on_from_it(server):
    document = ids(1000, 1)
    for length in range(40, 1500, 200):
        server.call(TEXT, text(document + ids(1500, 2)[:length]))
    assert cached(server.call(TEXT, text(document + [1] * 40))) == 1040 - 128 - 16


def test_in_a_full_cache_a_document_hits_after_a_long_question(model):
    document = ids(1400, 1)
    with Server(model, *small_cache(60)) as server:
        for prompt in *(ids(100, seed) for seed in range(3, 33)), document + ids(330, 2):
            server.call(TEXT, text(prompt))
        assert cached(server.call(TEXT, text(document + [1] * 40))) == len(document)


def test_sequences_that_do_not_fit_together_keep_their_bits(server):
    prompts = [random_ids(300, 1) + random_ids(50 * seed, seed) for seed in range(2, 7)]
    alone = [generate(server, prompt, 200, SEEDED, reuse="off") for prompt in prompts]
    assert digest(*generate_all(server, prompts, 200, SEEDED)) == digest(*alone)


@pytest.mark.parametrize("reuse", ["exact", "off"])
def test_choices_compute_their_prompt_once(server, reuse):
    body = text(ids(2000, 1), n=3, temperature=1, seed=5, max_tokens=70, ignore_eos=True)
    before = metrics(server)["recomputed_tokens_total"]
    choices = server.call(TEXT, body | {"reuse": reuse})["choices"]
    assert metrics(server)["recomputed_tokens_total"] - before == 2
    assert server.call(TEXT, body | {"n": 1})["choices"] == choices[:1]


def test_a_rolling_chat_is_shifted_as_in_a_cache_that_has_every_page(model):
    system, turns = ids(100, 1), ids(3000, 2)

    def roll(*flags):
        with Server(model, *flags, "--reuse", "shift") as server:
            bodies = [text(system + turns[at : at + 1800], logprobs=1) for at in (0, 200, 400, 600)]
            replies = [server.call(TEXT, body) for body in bodies]
        return [(reply["cache"]["shifted_tokens"], reply["choices"]) for reply in replies]

    tight = roll(*small_cache(24))
    assert tight == roll(*small_cache(200)) and min(count for count, _ in tight[1:]) > 1500


@pytest.mark.parametrize("budget", [256, 512])
def test_token_eviction_follows_a_prompt_that_whole_pages_would_not_hold(server, budget):
    prompt = random_ids(2000, 1)
    assert [hit(server, prompt, kv_budget=budget) for _ in range(2)] == [0, 1992]
