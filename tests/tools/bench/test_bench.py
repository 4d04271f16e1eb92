"""`reprise bench`: what it sends, and what it makes of honest and of faulty servers."""

import json
import re

import pytest
from tools.bench.mock_peer import Peer

from support.models import book, write_tiny_model
from support.program import Server, reprise

SMALL = ["--depths", "70", "--tokens", "8", "--repeat", "2", "--seed", "1"]


def bench(*flags, status=0):
    result = reprise("bench", *SMALL, "--json", *flags)
    assert result.returncode == status, result.stdout + result.stderr
    return json.loads(result.stdout)


def column(report, target, key):
    """For each row, the value in each sample."""
    return [[s[key] for s in row["targets"][target]["samples"]] for row in report["results"]]


def test_the_local_engine_beside_our_own_server(tiny_model):
    with Server(tiny_model, "--api-key", "k") as server:
        flags = ["-m", tiny_model, "-t", 1, "--url", f"other={server.url}/v3/"]
        assert "needs an --api-key" in reprise("bench", *flags).stderr
        report = bench(*flags, "--api-key", "k")
    assert (report["format"], report["threads"]) == (1, 1) and report["cpu"]
    assert [target["name"] for target in report["targets"]] == ["reprise", "other"]
    assert [row["test"] for row in report["results"]] == ["cold", "cached", "decode"]
    for target in range(2):
        assert column(report, target, "prompt_tokens") == [[70, 70], [90, 90], [70, 70]]
        assert column(report, target, "cached_tokens") == [[0, 0], [70, 70], [69, 69]]
        assert column(report, target, "completion_tokens") == [[1, 1], [1, 1], [8, 8]]
    for row, values in zip(report["results"], column(report, 1, "value"), strict=True):
        ours, theirs = row["targets"]
        is_time = row["unit"] == "ms"
        assert theirs["best"] == (min if is_time else max)(values)
        lead = (ours["best"] / theirs["best"]) ** (-1 if is_time else 1)
        assert theirs["ratio"] == pytest.approx(lead, rel=1e-5)


def test_streams_and_a_shared_prefix(tiny_model):
    report = bench("-m", tiny_model, "--concurrency", "3,2", "--shared-prefix", 4)
    rows = [(row["test"], row["requests"]) for row in report["results"]]
    assert rows == [("streams", 1), ("streams", 3), ("streams", 2), ("shared", 4)]
    assert column(report, 0, "completion_tokens") == [[8, 8], [24, 24], [16, 16], [32, 32]]
    one, three, _, shared = (row["targets"][0] for row in report["results"])
    assert three["over_one_stream"] == pytest.approx(three["best"] / one["best"], rel=1e-5)
    assert shared["computed_tokens"] == 70 + 4 * 20


def test_the_local_context_grows_past_the_models(tmp_path):
    model = write_tiny_model(tmp_path, max_position_embeddings=70)
    assert column(bench("-m", model), 0, "fault") == [[None, None]] * 3


def test_every_target_gets_the_same_ids_and_no_needless_prefill():
    with Peer() as first, Peer() as second:
        bench("--no-local", "--url", first.url, "--url", second.url + "/v1")
    assert first.requests == second.requests
    cold = [r["prompt"] for r in first.requests if (len(r["prompt"]), r["max_tokens"]) == (70, 1)]
    assert len(cold) == 2 and cold[0][0] != cold[1][0]
    assert all(r["prompt"][:70] in cold for r in first.requests if len(r["prompt"]) >= 70)
    fixed = {"path": "/v1/completions", "model": "theirs", "temperature": 0, "ignore_eos": True}
    fixed["num_assistant_tokens"] = 0
    assert all(request | fixed == request for request in first.requests)

    with Peer() as peer:
        bench("--no-local", "--url", peer.url, "--tests", "cached,decode", "--repeat", 3)
    assert len({tuple(r["prompt"][:70]) for r in peer.requests if len(r["prompt"]) >= 70}) == 1


def test_prompts_from_a_file(tiny_model, tiny_server, tmp_path):
    (tmp_path / "text").write_text(book()[:2000].strip())
    with Peer() as peer:
        bench("--no-local", "--url", peer.url, "-m", tiny_model, "-f", tmp_path / "text")
    ids = tiny_server.call("/tokenize", {"content": book()[:2000].strip()})["tokens"]
    contexts = [r["prompt"][2:70] for r in peer.requests if len(r["prompt"]) >= 70]
    assert contexts == [ids[:68]] * 6


@pytest.mark.parametrize(
    ("change", "test", "fault"),
    [
        ({"timings": {"cache_n": 40}}, "cold", "not cold: it reused 40 tokens"),
        ({"timings": {"cache_n": 0}}, "cached", "not cached: it reused 0 of 70 tokens"),
        ({"usage": {"prompt_tokens": 70, "completion_tokens": 3}}, "decode", "it generated 3"),
        ({"error": {"message": "\x1b[2J\x9b"}}, "cold", "the stream failed:  [2J\ufffd"),
    ],
)
def test_a_fault_is_shown_instead_of_a_figure(change, test, fault):
    with Peer() as good, Peer(lambda chunk: chunk.update(change)) as bad:
        targets = ["--no-local", "--url", f"good={good.url}", "--url", f"bad={bad.url}"]
        result = reprise("bench", *SMALL, *targets, "--tests", test)
    assert result.returncode == 1
    assert re.search(rf"^{test}.* 70 +\S+ +[\d.]+( \[1\])? +failed \[\d\] +-$", result.stdout, re.M)
    assert f"] bad: {fault}" in result.stdout


def test_a_refused_request_fails_only_its_own_figures(tiny_model):
    report = bench("-m", tiny_model, "-c", 80, status=1)
    cold, cached, decode = (row["targets"][0] for row in report["results"])
    assert cold["best"] and decode["best"] and cached["best"] is None
    assert cached["samples"][0]["fault"].startswith("HTTP 400: This model's maximum context length")


def test_cheap_tests_have_more_rounds_than_the_cold_one(tmp_path):
    with Peer() as peer:
        flags = ["--repeat", 4, "--cold-repeat", 2, "--save", tmp_path / "saved"]
        report = bench("--no-local", "--url", peer.url, *flags)
    assert column(report, 0, "fault") == [[None] * 2, [None] * 4, [None] * 4]
    assert len({tuple(r["prompt"][:70]) for r in peer.requests if len(r["prompt"]) >= 70}) == 2
    assert json.loads((tmp_path / "saved").read_text()) == report


@pytest.mark.parametrize("name", ["-", ".", "missing/saved"])
def test_a_report_that_cannot_be_saved_stops_the_run_before_it_starts(tmp_path, name):
    with Peer() as peer:
        path = name if name == "-" else tmp_path / name
        result = reprise("bench", "--no-local", "--url", peer.url, "--save", path)
    assert result.returncode != 0 and "--save" in result.stderr and not peer.requests


@pytest.mark.long
def test_limits_and_the_profile(tiny_model):
    flags = ["-m", tiny_model, "-t", 1, "--limits", "--profile", "--repeat", 1]
    report = bench(*flags)
    kinds = [row["limit"]["kind"] for row in report["results"]]
    assert kinds == ["multiply_adds", "multiply_adds", "bytes"]
    for row in report["results"]:
        limit, profile = row["limit"], row["profile"]
        assert limit["share"] * report["limits"][limit["kind"]] == pytest.approx(
            limit["rate"], 1e-5
        )
        assert limit["paired_share"] >= limit["share"] * (1 - 1e-5) > 0  # one round, a lesser probe
        assert list(profile) == ["products", "attention", "recurrent", "rest", "waiting", "outside"]
        assert sum(profile.values()) == pytest.approx(1, 1e-5)
        assert profile["products"] > 0 and profile["attention"] > 0 and profile["outside"] > 0


def test_the_profile_is_a_second_table(tiny_model):
    text = reprise("bench", *SMALL, "-m", tiny_model, "-t", 2, "--profile").stdout
    assert re.search(
        r"^reprise +depth +products +attention +recurrent +rest +waiting +outside$", text, re.M
    )
    assert re.search(r"^decode +70( +-?[\d.]+%){6}$", text, re.M)
