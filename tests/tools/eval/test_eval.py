"""`reprise eval --tests shift`."""

import json
import subprocess

import numpy as np
import pytest
from tokenizers import Tokenizer

from support.models import book, tiny_tokenizer, write_tiny_model
from support.program import BOOK, driver, reprise

EDITS = ["none", "clock", "insert", "delete", "halve", "replace", "reorder", "rolling"]
TEXT = book()[:6000]
SMALL = ["--depth", 256, "--tokens", 40, "--samples", 2, "--turns", 3, "--threads", 1]


def run(model, *flags, text=TEXT):
    return reprise("eval", "-m", model, "--tests", "shift", *SMALL, *flags, input=text)


def results(model, *flags, text=TEXT):
    result = run(model, "--json", *flags, text=text)
    assert (result.returncode, result.stderr) == (0, "")
    report = json.loads(result.stdout)
    assert report["format"] == 1
    return report["results"]


@pytest.fixture(scope="module")
def rows(tiny_model):
    """By edit and least run."""
    found = results(tiny_model, "--cache-reuse", "8,0")
    return {(row["edit"], row["least_run"]): row for row in found}


def test_with_no_edit_or_no_shifting_nothing_differs(rows):
    assert list(rows) == [(edit, least) for edit in EDITS for least in (8, 0)]
    assert (rows["none", 8]["prefix_tokens"], rows["none", 8]["computed_tokens"]) == (255, 1)
    for row in [rows["none", 8], *(rows[edit, 0] for edit in EDITS)]:
        assert (row["kl"], row["kl_error"], row["same_top"], row["shifted_tokens"]) == (0, 0, 1, 0)
        assert row["perplexity"] == row["yardstick_perplexity"]


@pytest.mark.parametrize("edit", EDITS[1:])
def test_an_edit_is_shifted_and_differs(rows, edit):
    row, exact = rows[edit, 8], rows[edit, 0]
    assert row["prefix_tokens"] == exact["prefix_tokens"]
    assert row["shifted_tokens"] + row["computed_tokens"] == exact["computed_tokens"]
    assert row["shifted_tokens"] > row["computed_tokens"]
    assert row["yardstick_perplexity"] == exact["perplexity"] != row["perplexity"]
    samples = [sample["kl"] for sample in row["samples"]]
    assert min(samples) > 0
    assert row["kl"] == pytest.approx(np.mean(samples))
    assert row["kl_error"] == pytest.approx(np.std(samples, ddof=1) / len(samples) ** 0.5)


def test_in_one_layer_a_token_owes_nothing_to_its_context(tmp_path):
    """So only rounding is left, unless a piece is put in the wrong place."""
    model = write_tiny_model(tmp_path, num_hidden_layers=1)
    formats = ["--weight-format", "f16", "--kv-cache-precision", "f16"]
    for row in results(model, *formats, "--cache-reuse", 1, "--turns", 20, "--samples", 1)[1:]:
        assert row["shifted_tokens"] > 50
        assert row["kl"] < 1e-5, row["edit"]


def test_the_true_continuation_is_what_is_scored(tiny_model):
    """In a text that is just long enough, the one sample can lie in only one place."""
    tokenizer = Tokenizer.from_str(tiny_tokenizer())
    text = TEXT[:700].strip()
    ids = tokenizer.encode(text + "\n\n").ids
    clock = tokenizer.encode("Current time: 09:41:07\n\n").ids
    fed = np.array(clock + ids[256 // 16 :], np.int32)
    output = subprocess.check_output(
        [driver("logits"), tiny_model, "int8", "u8"], input=fed.tobytes()
    )
    logits = np.frombuffer(output, np.float32).reshape(len(fed), -1)[255:-1].astype(np.float64)
    losses = np.log(np.exp(logits).sum(1)) - logits[np.arange(len(logits)), fed[256:]]
    assert len(losses) > 32

    flags = ["--edits", "none", "--samples", 1, "--tokens"]
    (row,) = results(tiny_model, *flags, len(losses), text=text)
    assert row["perplexity"] == pytest.approx(np.exp(losses.mean()), rel=1e-9)
    assert row["kl_error"] is None
    result = run(tiny_model, *flags, len(losses) + 1, text=text)
    assert result.returncode == 1
    assert f"the text has {len(ids)} tokens, but {len(ids) + 1} are needed" in result.stderr


def test_a_row_depends_on_the_seed_but_not_on_threads_or_its_neighbours(tiny_model, rows, tmp_path):
    (tmp_path / "text").write_text(TEXT, encoding="utf-8")
    flags = ["-f", tmp_path / "text", "--edits", "rolling,delete", "--cache-reuse", 8, "-t", 2]
    assert results(tiny_model, *flags, text="") == [rows["rolling", 8], rows["delete", 8]]
    assert results(tiny_model, *flags, "--seed", 1)[1]["kl"] != rows["delete", 8]["kl"]


def test_the_table_has_the_figures_of_the_json(tiny_model, rows):
    lines = run(tiny_model, "--edits", "rolling", "--cache-reuse", 8).stdout.splitlines()
    (line,) = [line for line in lines if line.startswith("rolling x3")]
    row = rows["rolling", 8]
    assert line.split()[2:] == [
        "8",
        f"{row['prefix_tokens'] + row['shifted_tokens']:.0f}",
        f"{row['computed_tokens']:.0f}",
        f"{1000 * row['kl']:.2f}",
        f"{1000 * row['kl_error']:.2f}",
        f"{row['same_top']:.1%}",
        f"{row['yardstick_perplexity']:.2f}",
        f"{row['perplexity']:.2f}",
    ]


@pytest.mark.parametrize(
    ("flags", "text", "status", "words"),
    [
        ([], " \n", 2, "there is no text"),
        (["--edits", "swap"], TEXT, 2, "'swap' is not a choice; use none, clock"),
        (["--depth", 127], TEXT, 2, "--depth"),
        (["-f", "/no/such/file"], TEXT, 1, "cannot open /no/such/file"),
        (["--turns", 1 << 20], TEXT, 1, "lower --depth, --tokens, --samples or --turns"),
        (["--depth", 8192], TEXT, 1, "come to 8744, but the context is 8192"),
        (["--ctx-size", 311], TEXT, 1, "come to 312, but the context is 311"),
    ],
    ids=["blank", "edit", "shallow", "file", "turns", "deep", "context"],
)
def test_refusals(tiny_model, flags, text, status, words):
    result = run(tiny_model, *flags, text=text)
    assert (result.returncode, result.stdout) == (status, "")
    assert words in result.stderr


def test_edits_cost_a_real_model_little_but_not_nothing(small_model):
    flags = ["-f", BOOK, "--samples", 1, "--tokens", 32, "--cache-reuse", 8]
    control, *edited = results(small_model, *flags, "--threads", 2)
    assert control["kl"] == 0
    assert control["perplexity"] < 500  # scoring the wrong tokens would give thousands
    for row in edited:
        assert row["shifted_tokens"] > row["computed_tokens"], row
        assert 0 < row["kl"] < (0.01 if row["edit"] == "clock" else 0.2), row
        assert row["same_top"] > 0.6, row
        assert row["perplexity"] == pytest.approx(row["yardstick_perplexity"], rel=0.25), row
