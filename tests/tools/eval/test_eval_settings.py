"""`reprise eval`: formats, eviction and recall."""

import json
import os
import subprocess

import numpy as np
import pytest
from cli.terminal import Terminal
from tokenizers import Tokenizer

from support.models import book, tiny_tokenizer, write_tiny_model
from support.program import BOOK, driver, reprise

TEXT = book()[:6000]
DEPTH, SCORED = 600, 60
SMALL = ["--depth", DEPTH, "--tokens", SCORED, "--samples", 2, "--facts", 3, "--threads", 1]
ALL = ["--tests", "formats,eviction,recall"]
DEFAULTS = ["--weight-format", "int8", "--kv-cache-precision", "u8"]
PAIRS = [(weights, kv) for weights in ("int8", "int4", "f16") for kv in ("u8", "f16")]


def run(model, *flags, text=TEXT):
    return reprise("eval", "-m", model, *SMALL, *flags, input=text)


def results(model, *flags, text=TEXT):
    """By weight format, KV format and budget."""
    result = run(model, "--json", *flags, text=text)
    assert (result.returncode, result.stderr) == (0, "")
    found = json.loads(result.stdout)["results"]
    return {(row["weight_format"], row["kv_format"], row["kv_budget"]): row for row in found}


@pytest.fixture(scope="module")
def rows(tiny_model):
    return results(tiny_model, *ALL, "--kv-budget", "1024,448,256")


def test_each_pair_of_formats_is_compared_with_f16(rows):
    assert [key[:2] for key in rows if key[2] == 0] == PAIRS
    pairs = {pair: rows[*pair, 0] for pair in PAIRS}
    f16 = pairs["f16", "f16"]
    assert len({row["fingerprint"] for row in pairs.values()}) == len(PAIRS)
    assert (f16["kl"], f16["same_top"]) == (0, 1)
    for pair in PAIRS[:-1]:
        assert 0 < pairs[pair]["kl"] < 0.5
        assert pairs[pair]["yardstick_perplexity"] == f16["perplexity"] != pairs[pair]["perplexity"]
    assert pairs["int4", "u8"]["weight_bytes"] < pairs["int8", "u8"]["weight_bytes"]
    assert pairs["int8", "u8"]["weight_bytes"] < f16["weight_bytes"]
    # Two layers of one head of 64, and a share of the page's anchor.
    assert f16["kv_bytes_per_token"] == 2 * (2 * 64 * 2 + 2)


def test_a_budget_is_compared_with_none(rows):
    whole, ample, large, small = (rows["int8", "u8", budget] for budget in (0, 1024, 448, 256))
    assert (ample["kl"], ample["perplexity"]) == (0, whole["perplexity"])
    assert (ample["facts"], ample["kv_bytes"]) == (whole["facts"], whole["kv_bytes"])
    assert 0 < large["kl"] < small["kl"]
    assert (small["setting"], small["yardstick_perplexity"]) == ("eviction", whole["perplexity"])
    assert small["kv_bytes"] == 256 * small["kv_bytes_per_token"]
    for fact, exact in zip(small["facts"], whole["facts"], strict=True):
        assert exact["loss"] == exact["loss_later"]
        assert len({fact["loss"], fact["loss_later"], exact["loss"]}) == 3


def test_a_row_depends_on_neither_threads_nor_other_rows(tiny_model, rows):
    found = results(tiny_model, *ALL, *DEFAULTS, "--kv-budget", 256, "-t", 3)
    assert list(found) == [("int8", "u8", 0), ("int8", "u8", 256), ("f16", "f16", 0)]
    assert found == {key: rows[key] for key in found}


def test_each_test_brings_its_own_rows_and_figures(tiny_model, rows):
    eviction = results(tiny_model, "--tests", "eviction", "--weight-format", "f16,int8")
    assert list(eviction) == [("f16", "u8", 0), ("f16", "u8", DEPTH // 2)]
    assert [(row["kl"] > 0, "facts" in row) for row in eviction.values()] == [(0, 0), (1, 0)]
    recall = results(tiny_model, "--tests", "recall", *DEFAULTS, "--kv-budget", "0,256")
    assert list(recall) == [("int8", "u8", 0), ("int8", "u8", 256)]
    for key, row in recall.items():
        assert "kl" not in row
        assert row["facts"] == rows[key]["facts"]


def logprobs(model, ids, *formats):
    fed = np.array(ids, np.int32).tobytes()
    output = subprocess.check_output([driver("logits"), model, *formats], input=fed)
    logits = np.frombuffer(output, np.float32).reshape(len(ids), -1).astype(np.float64)
    return logits - np.log(np.exp(logits).sum(1, keepdims=True))


@pytest.mark.parametrize("kind", ["tiny_model", "hybrid_model"])
def test_the_figures_are_those_of_cold_runs(request, kind):
    """In a text that is just long enough, the one sample can lie in only one place."""
    model = request.getfixturevalue(kind)
    tokenizer = Tokenizer.from_str(tiny_tokenizer())
    text = TEXT[:1600].strip()
    clock = tokenizer.encode("Current time: 09:41:07\n\n").ids
    ids = clock + tokenizer.encode(text + "\n\n").ids[DEPTH // 16 :]
    flags = [*DEFAULTS, "--samples", 1, "--tokens", len(ids) - DEPTH, "--kv-budget", 0]
    row = results(model, "--tests", "formats,recall", *flags, text=text)["int8", "u8", 0]

    assert len({fact["owner"] for fact in row["facts"]}) == 3
    for place, fact in enumerate(row["facts"]):
        words = f"\n\nThe secret number of the {fact['owner']} is {fact['number']}.\n\n"
        statement = tokenizer.encode(words).ids
        ids[fact["position"] : fact["position"] + len(statement)] = statement
        middle = len(clock) + (place + 0.5) * (DEPTH - len(clock)) / 3
        assert fact["position"] + len(statement) / 2 == pytest.approx(middle, abs=2)
    p, q = (logprobs(model, ids, *pair)[DEPTH - 1 : -1] for pair in (PAIRS[-1], PAIRS[0]))
    assert row["kl"] == pytest.approx((np.exp(p) * (p - q)).sum(1).mean(), rel=1e-6)
    assert row["same_top"] == (p.argmax(1) == q.argmax(1)).mean()

    for fact in row["facts"]:
        subject = f"secret number of the {fact['owner']}"
        cue = f"\n\nQuestion: What is the {subject}?\nAnswer: The {subject} is"
        number = tokenizer.encode(f" {fact['number']}").ids
        fed = ids[:DEPTH] + tokenizer.encode(cue).ids + number
        answer = logprobs(model, fed, *PAIRS[0])[-len(number) - 1 : -1]
        assert fact["loss"] == pytest.approx(-answer[range(len(number)), number].sum(), rel=1e-9)
        assert fact["recalled"] == (list(answer.argmax(1)) == number)


def test_a_hybrid_gets_the_tests_that_it_can_take(hybrid_model):
    found = results(hybrid_model, *DEFAULTS, "--samples", 1)
    assert list(found) == [("int8", "u8", 0), ("f16", "f16", 0)]
    row = found["int8", "u8", 0]
    assert row["kl"] > 0 and len(row["facts"]) == 3
    assert row["kv_bytes"] > (DEPTH + SCORED + 63) * row["kv_bytes_per_token"]  # and the state
    for flag, value in [("--tests", "shift"), ("--tests", "eviction"), ("--kv-budget", 256)]:
        result = run(hybrid_model, flag, value)
        assert (result.returncode, result.stdout) == (1, "")
        assert flag in result.stderr and "this model has recurrent layers" in result.stderr


def test_the_table_has_the_figures_of_the_json(tiny_model, rows):
    lines = run(tiny_model, *ALL, *DEFAULTS, "--kv-budget", 256).stdout.splitlines()
    (line,) = [line for line in lines if line.split()[:3] == ["int8", "u8", "256"]]
    row = rows["int8", "u8", 256]
    assert line.split()[3:] == [
        f"{row['weight_bytes'] / 2**20:.1f}",
        str(row["kv_bytes_per_token"]),
        f"{row['kv_bytes'] / 2**20:.1f}",
        f"{1000 * row['kl']:.2f}",
        f"{1000 * row['kl_error']:.2f}",
        f"{row['same_top']:.1%}",
        f"{row['perplexity']:.2f}",
        str(row["recalled"]),
        str(row["recalled_later"]),
    ]


def test_on_a_terminal_every_test_runs_on_the_book(tiny_model):
    flags = ["-m", tiny_model, *SMALL, *DEFAULTS, "--samples", 1, "--edits", "clock"]
    with Terminal("eval", *flags) as terminal:
        status, output = terminal.finish()
    from_file = reprise("eval", *flags, "-f", BOOK).stdout
    assert status == 0
    assert "The text is Don Quixote" in output
    assert output.replace("\r\n", "\n").endswith(from_file)
    for words in ("Formats are compared", "A budget is", "Recall is out of 3", "Shifting is"):
        assert words in from_file


@pytest.mark.parametrize(
    ("flags", "status", "words"),
    [
        (["--kv-budget", "512,255"], 2, "give at least 256"),
        (["--tests", "eviction", "--depth", 511], 2, "raise --depth, or give --kv-budget"),
        (["--facts", 64], 1, "do not fit in a depth of 600; lower --facts"),
        (["--tests", "formats", "-c", 659], 1, "600 and the scored tokens come to 660"),
        (["--tests", "recall", "-c", 610], 1, "600 and a question come to"),
    ],
    ids=["budget", "shallow", "facts", "context", "question"],
)
def test_refusals(tiny_model, flags, status, words):
    result = run(tiny_model, *flags)
    assert (result.returncode, result.stdout) == (status, "")
    assert words in result.stderr


@pytest.mark.long
def test_logits_that_the_memory_could_not_hold_are_refused(tmp_path):
    if os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGESIZE") > 512 << 30:
        pytest.skip("this machine could hold them")
    model = write_tiny_model(tmp_path, vocab_size=100_000, hidden_size=64, num_hidden_layers=1)
    flags = ["--tests", "formats", "--tokens", 1 << 20, "--samples", 1, "-c", 1 << 21]
    result = run(model, *flags, text="\x01" * (1 << 20) + TEXT)
    assert result.returncode == 1
    assert "lower --tokens or --samples" in result.stderr


def test_a_real_model_recalls_facts_until_they_are_evicted(small_model):
    flags = [*DEFAULTS, "--tests", "eviction,recall", "--kv-budget", 256, "--facts", 4, "-t", 1]
    whole, trimmed = results(small_model, *flags, "--samples", 1, "--depth", 768).values()
    assert whole["recalled"] == sum(fact["recalled"] for fact in whole["facts"]) >= 2
    assert trimmed["recalled_later"] < whole["recalled"]
    assert 0 < trimmed["kl"] < 0.5
