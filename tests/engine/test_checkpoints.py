"""What requests compute on a model with recurrent layers, and what it refuses."""

import re
import sys

import pytest
from server.wire import CHAT, COMPUTED, TEXT, cached, ids, metrics, refusal, text

from engine.test_hybrid_contract import small_cache
from support.generate import flush
from support.hybrid_models import write_tiny_hybrid
from support.models import book
from support.program import ROOT, Server, output, reprise
from support.tool_models import LOOK, write_tool_files, write_tool_model

PROMPT = ids(300, 1)
AGENT = ROOT / "benchmarks" / "agent_chat.py"


@pytest.fixture(scope="module")
def running(hybrid_model):
    with Server(hybrid_model, "-t", 1) as server:
        yield server


@pytest.fixture
def server(running):
    flush(running)
    return running


@pytest.fixture(scope="module")
def qwen(tmp_path_factory, peer_models):
    """A tiny hybrid with Qwen3.5's template, and a token for each byte."""
    folder = write_tiny_hybrid(tmp_path_factory.mktemp("qwen"), "qwen3.5", vocab_size=288)
    return write_tool_files(folder, "qwen3.5", peer_models)


def test_the_gap_counts_as_computed_and_the_miss_is_where_the_tokens_differ(server):
    server.call(TEXT, text(PROMPT[:100]))
    server.call(TEXT, text(PROMPT))
    before = metrics(server)
    report = server.call(TEXT, text(PROMPT[:150] + [2] * 30))["cache"]
    assert (report["prefix_tokens"], report["computed_tokens"]) == (99, 81)
    assert (report["exact"], report["miss"]["token"]) == (True, 150)
    now, shown = metrics(server), server.call("/cache")
    assert now[COMPUTED] - before[COMPUTED] == 81
    assert now["checkpoint_gap_tokens_total"] - before["checkpoint_gap_tokens_total"] == 51
    assert shown["checkpoints"] == 4
    assert shown["checkpoint_bytes"] == now["state_used_bytes"]
    assert shown["checkpoint_bytes"] + shown["bytes"] == now["kv_used_bytes"]
    flush(server)
    assert metrics(server)["kv_used_bytes"] == 0


def test_tenants_share_no_checkpoint(server):
    hits = [cached(server.call(TEXT, text(PROMPT, cache_salt=salt))) for salt in "abab"]
    assert hits == [0, 0, 299, 299]


def test_a_second_question_on_a_long_document_computes_little_of_it(server):
    document = ids(1500, 2)
    server.call(TEXT, text(document + ids(40, 3)))
    assert cached(server.call(TEXT, text(document + [1] * 40))) >= 1340
    assert cached(server.call(TEXT, text(document + [2] * 40))) == 1500


@pytest.mark.parametrize("fields", [{}, {"reuse": "off"}, {"echo": True}], ids=str)
def test_choices_compute_their_prompt_once(server, fields):
    body = text(PROMPT, n=4, temperature=1, seed=5, max_tokens=20, logprobs=1, ignore_eos=True)
    before = metrics(server)["recomputed_tokens_total"]
    choices = server.call(TEXT, body | fields)["choices"]
    assert metrics(server)["recomputed_tokens_total"] - before == 3
    assert server.call(TEXT, body | fields | {"reuse": "exact"})["choices"] == choices
    assert server.call(TEXT, body | fields | {"n": 1, "reuse": "off"})["choices"] == choices[:1]


def test_endings_that_are_scored_share_their_start(server):
    def score(ending, **fields):
        body = {"input_ids": PROMPT + ending, "sampling_params": {"max_new_tokens": 0}}
        body |= {"return_logprob": True, "logprob_start_len": 299}
        meta = server.call("/generate", body | fields)["meta_info"]
        return meta["input_token_logprobs"], meta["cached_tokens"]

    score(ids(30, 2))
    logprobs, hit = score(ids(30, 3))
    assert hit >= 298 and logprobs == score(ids(30, 3), reuse="off")[0]


def test_a_prompt_that_only_fills_the_cache_is_a_hit_for_the_next(server):
    assert [cached(server.call(TEXT, text(PROMPT, max_tokens=n))) for n in (0, 0, 4)] == [
        0,
        299,
        299,
    ]


def test_shifting_and_eviction_are_refused_by_name(server, hybrid_model):
    assert "shifted reuse cannot work" in refusal(server, TEXT, text(reuse="shift"))["message"]
    assert "token eviction cannot work" in refusal(server, TEXT, text(kv_budget=256))["message"]
    done = reprise("run", "-m", hybrid_model, "--kv-budget", 256, "Hello")
    assert done.returncode != 0 and "token eviction cannot work" in done.stderr


def test_a_default_of_shifting_falls_back_to_exact(hybrid_model):
    with Server(hybrid_model, "-t", 1, "--reuse", "shift") as server:
        server.call(TEXT, text(PROMPT))
        assert server.call(TEXT, text(PROMPT[40:], n_cache_reuse=8))["cache"]["exact"]
        assert server.call("/v1/models")["data"][0]["reuse"] == "exact"
        assert server.log().count("shifted reuse cannot work") == 1


def test_the_least_cache_size_that_is_named_will_do(hybrid_model):
    done = reprise("run", "-m", hybrid_model, "--cache-size", "40K", "Hello")
    (least,) = re.findall(r"needs (\d+K) or more", done.stderr)
    with Server(hybrid_model, "-t", 1, "--cache-size", least) as server:
        assert "the context is 64 tokens" in server.log()
        for _ in range(2):
            assert server.call(TEXT, text(PROMPT[:40], max_tokens=24, n=2, ignore_eos=True))


@pytest.mark.parametrize("thinks", [True, False])
def test_a_chat_forks_at_its_turns(qwen, thinks):
    def gap(*texts, system=True):
        """Of the tokens that the cache has, those that are computed again."""
        roles = ["user", "assistant"] * 2
        messages = [{"role": "system", "content": "Be brief. " * 9}] * system
        messages += [{"role": role, "content": t} for role, t in zip(roles, texts, strict=False)]
        body = {"messages": messages, "tools": [LOOK], "max_tokens": 20, "ignore_eos": True}
        body["chat_template_kwargs"] = {"enable_thinking": thinks}
        report = server.call(CHAT, body)["cache"]
        miss = report["miss"]
        return miss["token"] - report["prefix_tokens"] if miss else report["computed_tokens"]

    first, answer, second = (book()[at : at + 60].strip() for at in (5000, 6000, 7000))
    with Server(qwen, "-t", 1) as server:
        gap(first)
        assert gap(first) <= 8
        assert gap(first, answer, "A" + second) == 0
        assert gap(first, answer, "B" + second) == len("user\n")
        assert gap("Another chat") == len("user\n")
        gap("A" + first, system=False)
        assert gap("B" + first, system=False) < 8 + len("user\n")


def test_chats_that_take_turns_in_a_small_cache_each_keep_their_checkpoint(qwen):
    chats = [[{"role": "system", "content": f"{index}. " + "Be brief. " * 9}] for index in range(8)]
    with Server(qwen, "-t", 1, *small_cache(qwen, 13, 40)) as server:
        for turn in range(3):
            for chat in chats:
                chat.append({"role": "user", "content": "And what came after that?"})
                body = {"messages": chat, "max_tokens": 10, "ignore_eos": True, "temperature": 0}
                assert server.call(CHAT, body)["cache"]["computed_tokens"] < 80 or turn == 0
                chat.append({"role": "assistant", "content": "Nothing."})
        now = metrics(server)
    assert now["checkpoints_total"] > 4 * 13


def count_for_an_agent(model, *flags):
    with Server(model, "-t", 1, "--ctx-size", 32768, *flags) as server:
        said = output(sys.executable, AGENT, server.url)
    n_requests, n_tokens, n_computed = map(int, re.findall(r"\d+", said))
    assert n_requests == 35
    return n_tokens, n_computed


@pytest.mark.long
def test_an_agent_computes_little_more_than_it_would_without_recurrence(
    qwen, peer_models, tmp_path
):
    n_tokens, plain = count_for_an_agent(write_tool_model(tmp_path, "qwen3.5", peer_models))
    assert plain < n_tokens / 5
    # The small cache has room for the conversation's KV and about six states.
    for flags in (), ("--cache-size", "2600K"):
        got_tokens, hybrid = count_for_an_agent(qwen, *flags)
        assert got_tokens == n_tokens and plain <= hybrid <= 1.2 * plain


@pytest.mark.long
def test_so_do_two_agents_with_subagents_and_edits(qwen):
    """A model without recurrent layers would compute all but the gaps."""
    with Server(qwen, "-t", 1, "--ctx-size", 32768) as server:
        output(sys.executable, AGENT, "--busy", server.url)
        now = metrics(server)
    assert now[COMPUTED] <= 1.05 * (now[COMPUTED] - now["checkpoint_gap_tokens_total"])
