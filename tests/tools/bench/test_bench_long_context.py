"""`reprise bench long-context`: the data set, the order of requests, and what survives a fault."""

import json
import re
import signal
import subprocess
import sys
import threading
from os.path import commonprefix

import pytest
from tools.bench.mock_peer import Peer

from support.models import book
from support.program import PROGRAM, Server, reprise


def command(model, *flags):
    small = ["--context-tokens", "300,100", "--requests", 12, "--tokens", 4, "--seed", 1]
    return list(map(str, ["bench", "long-context", "-m", model, *small, *flags]))


def load(model, *flags, status=0):
    result = reprise(*command(model, "--json", *flags))
    assert result.returncode == status, result.stdout + result.stderr
    return json.loads(result.stdout)


def long_prompts(peer):
    return [r["prompt"] for r in peer.requests if "Question" in r["prompt"]]


def context_of(prompt):
    return prompt.rpartition("\n\nQuestion")[0]


def test_the_context_is_computed_and_held_once(tiny_model):
    with Server(tiny_model, "--api-key", "k") as server:
        flags = ["--url", f"other={server.url}/v3", "--api-key", "k", "--question", "Why?"]
        report = load(tiny_model, *flags, "--context-tokens", "1000,500")
    assert [row["context_tokens"] for row in report["results"]] == [500, 1000]
    for row in report["results"]:
        size = row["context_tokens"]
        for target in row["targets"]:
            assert target["load"] == target["cached"] == {"fault": None, "caveat": None}
            assert 12 * size < target["prompt_tokens"] < 12 * (size + 30)
            assert size < target["computed_tokens"] < size + 50
            assert 0 < target["cold_seconds"] <= target["load_seconds"]
            assert target["load_tokens_per_second"] == pytest.approx(48 / target["load_seconds"])
            assert target["cached_seconds"] > 0
            assert sys.platform != "linux" or target["peak_resident_bytes"] > target["kv_bytes"]
    for small, large in zip(*(row["targets"] for row in report["results"]), strict=True):
        assert 1.5 < large["kv_bytes"] / small["kv_bytes"] < 2.2


def test_all_targets_get_the_same_text_and_sizes_do_not_warm_each_other(tiny_model):
    with Peer() as first, Peer() as second:
        flags = ["--no-local", "--url", first.url, "--url", second.url]
        report = load(tiny_model, *flags, "--requests", 100)
    prompts = long_prompts(first)
    assert sorted(prompts) == sorted(long_prompts(second))
    small, large = prompts[:103], prompts[103:]
    for turn in (small, large):
        assert len({context_of(prompt) for prompt in turn}) == 1
        assert (len(turn), len(set(turn[:100])), len(set(turn))) == (103, 10, 13)
    assert len(commonprefix([small[0], large[0]])) < 8
    theirs = report["results"][0]["targets"][0]
    assert theirs["kv_bytes"] is None and theirs["peak_resident_bytes"] is None


def test_facts_are_planted_through_the_text_and_replies_are_scored(tiny_model):
    def answer(prompt):
        """Knows the facts in the first half of the text, and takes a neighbour's for the rest."""
        facts = re.findall(r"secret number of the (\w+) is (\d+)", prompt)
        asked = re.search(r"of the (\w+)\?\nAnswer:$", prompt)
        return f" It is {dict(facts[:2]).get(asked[1], facts[0][1])}." if asked else ""

    with Peer(answer=answer) as half, Peer() as none:
        flags = ["--no-local", "--url", half.url, "--url", none.url, "--facts", 4, "-r", 4]
        report = load(tiny_model, *flags, "--context-tokens", 1000, "--tokens", 12)
    assert [target["right_answers"] for target in report["results"][0]["targets"]] == [0.5, 0]
    context = context_of(long_prompts(half)[0])
    places = [found.start() / len(context) for found in re.finditer("The secret number", context)]
    assert places == pytest.approx([1 / 8, 3 / 8, 5 / 8, 7 / 8], abs=0.06)
    crowded = reprise(*command(tiny_model, "--facts", 64))
    assert crowded.returncode != 0 and "lower --facts" in crowded.stderr


def test_a_slow_target_is_spared_the_large_load(tiny_model):
    with Peer() as peer:
        flags = ["--url", f"slow={peer.url}", "--no-load", "slow=300", "--repeat", 0]
        result = reprise(*command(tiny_model, *flags))
    assert result.returncode == 0, result.stderr
    assert len(long_prompts(peer)) == 12 + 1
    assert re.search(r"^first token, cold +300 +ms +[\d.]+ +[\d.]+ +[\d.]+x$", result.stdout, re.M)
    assert re.search(r"^whole load, from cold +300 +s +[\d.]+ +- \[1\] +-$", result.stdout, re.M)
    assert "[1] slow: it got one cold request" in result.stdout


def test_a_target_that_fails_loses_only_its_own_figures(tiny_model):
    with Peer(lambda chunk: chunk.update(error="full")) as bad, Peer() as good:
        report = load(tiny_model, "--no-local", "--url", bad.url, "--url", good.url, status=1)
    assert len(long_prompts(bad)) == 2 * 12
    for row in report["results"]:
        failed, measured = row["targets"]
        assert failed["load"]["fault"] == "12 of 12 requests failed: the stream failed: full"
        assert failed["cold_seconds"] is None and measured["load_seconds"] > 0


def test_an_interrupted_run_keeps_what_it_has(tiny_model, tmp_path):
    reached, release = threading.Event(), threading.Event()

    def stall(chunk):
        if len(peer.requests) > 1 + 12 + 3:
            reached.set()
            release.wait(60)

    with Peer(stall) as peer:
        flags = ["--no-local", "--url", peer.url, "--json", "--save", tmp_path / "saved"]
        with subprocess.Popen(
            [PROGRAM, *command(tiny_model, *flags)], stdout=subprocess.PIPE
        ) as run:
            assert reached.wait(60)
            saved = json.loads((tmp_path / "saved").read_text())
            run.send_signal(signal.SIGINT)
            printed = json.loads(run.communicate(timeout=60)[0])
        release.set()
    assert run.returncode == -signal.SIGINT and printed == saved
    done, pending = (row["targets"][0] for row in printed["results"])
    assert done["load_seconds"] > 0 and done["cached_seconds"] > 0
    assert pending["load"]["fault"] == "the run did not get this far"


def test_the_data_set_in_both_formats(tiny_model, tiny_server, tmp_path):
    flags = command(tiny_model, "--context-tokens", 2000, "--write-dataset")
    assert reprise(*flags, tmp_path / "lines").returncode == 0
    lines = [json.loads(line) for line in (tmp_path / "lines").read_text().splitlines()]
    prompts = [line["prompt"] for line in lines]
    assert (len(prompts), len(set(prompts))) == (12, 10)
    assert lines[0]["output_tokens"] == lines[0]["output_tokens_count"] == 4
    (context,) = {context_of(prompt) for prompt in prompts}
    assert book().startswith(context.partition("\n")[2])
    assert 1996 <= len(tiny_server.call("/tokenize", {"content": context})["tokens"]) <= 2000

    chats = json.loads(reprise(*flags, "-", "--dataset-format", "sharegpt").stdout)
    assert [chat["conversations"][0] for chat in chats] == [
        {"from": "human", "value": prompt} for prompt in prompts
    ]
    reply = chats[0]["conversations"][1]
    assert len(tiny_server.call("/tokenize", {"content": reply["value"]})["tokens"]) == 4

    result = reprise(*flags, tmp_path / "absent" / "lines")
    assert result.returncode == 1 and "cannot create" in result.stderr


@pytest.mark.parametrize("size", [100, 101])
def test_the_users_text_repeats_and_is_cut_between_characters(tiny_model, tmp_path, size):
    (tmp_path / "text").write_text("風車と騎士")
    flags = ["-f", tmp_path / "text", "--context-tokens", size, "--write-dataset", "-"]
    result = reprise(*command(tiny_model, *flags))
    prompt = json.loads(result.stdout.splitlines()[0])["prompt"]
    assert "so it repeats" in result.stderr
    assert prompt.count("風車と騎士") > 2 and "\ufffd" not in prompt and "La Mancha" not in prompt
