"""Tokenizers from GGUF metadata: small ones against dull references, and damaged ones."""

import random
import subprocess

import numpy as np
import pytest

from support import gguf_files
from support.character_models import BYTES, CONTROL
from support.program import driver
from support.token_ids import run

NORMAL, UNKNOWN, CONTROL_TYPE, USER_DEFINED, UNUSED, BYTE = range(1, 7)
PIECES = ["▁", "a", "b", "▁a", "ab", "<end_of_turn>", "\n\n", "[PAD266]", "<spare>", "é"]
SPACE, A, B, SPACE_A, AB, END, LINES, _, _, E = range(259, 269)
LLAMA = {
    "model": "llama",
    "tokens": [*CONTROL, *BYTES, *PIECES],
    "scores": [-float(index) for index in range(269)],
    "token_type": [UNKNOWN, CONTROL_TYPE, CONTROL_TYPE, *[BYTE] * 256, *[NORMAL] * 6]
    + [USER_DEFINED, USER_DEFINED, UNUSED, NORMAL],
}
GPT2 = {
    "model": "gpt2",
    "pre": "gpt-2",
    "tokens": ["a", "b", "Ġ", "ab", "ba", "<|é|>", "  "],
    "token_type": [*[NORMAL] * 5, CONTROL_TYPE, USER_DEFINED],
    "merges": ["a b"],
    "bos_token_id": 5,
    "eos_token_id": 5,
}


def write(folder, keys):
    metadata = {f"tokenizer.ggml.{key}": value for key, value in keys.items()}
    return gguf_files.write(folder / "vocabulary.gguf", metadata)


@pytest.mark.parametrize(
    ("keys", "mode", "text", "ids"),
    [
        (LLAMA, "special", "ab", [1, SPACE_A, B]),
        (LLAMA, "encode", " a", [SPACE, SPACE_A]),
        (LLAMA, "special", "<s>a</s> a", [1, SPACE_A, 2, SPACE_A]),
        (LLAMA, "encode", "éc", [SPACE, E, 3 + ord("c")]),
        (LLAMA | {"add_space_prefix": False}, "encode", "ab\n\n<end_of_turn>", [AB, LINES, END]),
        (LLAMA | {"add_space_prefix": False}, "plain", "\n\n<s>", [LINES, 63, 118, 65]),
        (LLAMA | {"add_bos_token": False, "add_eos_token": True}, "special", "a", [SPACE_A, 2]),
        (GPT2, "special", "ab ba<|é|>  ", [3, 2, 1, 0, 5, 6]),
        (GPT2, "encode", "ba", [1, 0]),
        (GPT2 | {"pre": None}, "encode", "ab", [3]),
        (GPT2 | {"pre": "llama3"}, "special", "ba", [5, 4]),
        (GPT2 | {"pre": "tekken", "add_bos_token": False}, "special", "ba", [4]),
    ],
)
def test_the_keys_have_their_effect(keys, mode, text, ids, tmp_path):
    assert run(write(tmp_path, keys), mode, [text])[0].tolist() == ids


def test_gemma_has_no_prefix_space_unless_it_says_so(tmp_path):
    metadata = {f"tokenizer.ggml.{key}": value for key, value in LLAMA.items()}
    path = gguf_files.write(tmp_path / "m.gguf", metadata | {"general.architecture": "gemma3"})
    assert run(path, "encode", ["ab"])[0].tolist() == [AB]


@pytest.mark.parametrize(
    ("architecture", "pre", "text", "usual", "own"),
    [("granite", "refact", " 1", [2, 7], [8]), ("smollm3", "smaug-bpe", "ba", [1, 0], [4])],
)
def test_a_family_keeps_its_own_pipeline(tmp_path, architecture, pre, text, usual, own):
    keys = GPT2 | {"pre": pre, "tokens": [*GPT2["tokens"], "1", "Ġ1"], "merges": ["Ġ 1"]}
    keys["token_type"] = [*GPT2["token_type"], NORMAL, NORMAL]
    metadata = {f"tokenizer.ggml.{key}": value for key, value in keys.items()}
    for name, ids in ("llama", usual), (architecture, own):
        path = gguf_files.write(tmp_path / "m.gguf", metadata | {"general.architecture": name})
        assert run(path, "encode", [text])[0].tolist() == ids


def test_a_tokens_bytes_follow_its_type(tmp_path):
    ours = [token.tobytes() for token in run(write(tmp_path, LLAMA), "bytes", (), "B")]
    assert ours[:4] == [b"<unk>", b"<s>", b"</s>", b"\0"]
    assert b"|".join(ours[259:]).decode() == " |a|b| a|ab|<end_of_turn>|\n\n|||é"


def merge_by_scores(text, scores):
    """SentencePiece's rule: the best score, and of equal ones the leftmost."""
    parts = list(text)
    while pairs := [
        (-scores[a + b], at)
        for at, (a, b) in enumerate(zip(parts, parts[1:], strict=False))
        if a + b in scores
    ]:
        at = min(pairs)[1]
        parts[at : at + 2] = [parts[at] + parts[at + 1]]
    return parts


@pytest.mark.parametrize("n_scores", [1, 5, 1000])
def test_equal_scores_merge_from_the_left(n_scores, tmp_path):
    chance = random.Random(n_scores)

    def word(most):
        return "".join(chance.choices("aab▁é", k=chance.randint(1, most)))

    pieces = dict.fromkeys([*"ab▁é", *(word(5) for _ in range(120))])
    scores = {piece: -float(chance.randrange(n_scores)) for piece in pieces}
    tokens = [*CONTROL, *scores]
    keys = {"model": "llama", "tokens": tokens, "scores": [0.0] * 3 + list(scores.values())}
    texts = [word(150) for _ in range(60)]
    ours = run(write(tmp_path, keys), "encode", [text.replace("▁", " ") for text in texts])
    for text, ids in zip(texts, ours, strict=True):
        assert [tokens[index] for index in ids] == merge_by_scores("▁" + text, scores)


def last_token(keys, token):
    return keys | {"tokens": [*keys["tokens"][:-1], token]}


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({}, "'tokenizer.ggml.model' is missing"),
        ({"model": "t5"}, "'t5', which is not supported; these are: gemma4, gpt2, llama"),
        (GPT2 | {"pre": "bloom"}, "'bloom', which is not supported; these are: default, gpt-2"),
        (GPT2 | {"tokens": None}, "'tokenizer.ggml.tokens' is missing"),
        (GPT2 | {"tokens": [1, 2]}, "'tokenizer.ggml.tokens'"),
        (GPT2 | {"merges": None}, "'tokenizer.ggml.merges' is missing"),
        (GPT2 | {"merges": ["a b", "ab"]}, "merge 1 must be"),
        (GPT2 | {"merges": [b"a \xc4"]}, "merge 0 must be"),
        (GPT2 | {"merges": ["a a"]}, "the merge of 'a' and 'a' needs a token"),
        (GPT2 | {"token_type": [1]}, "has 1 items for 7 tokens"),
        (GPT2 | {"token_type": [1] * 6 + [9]}, "token 6 has the unknown type 9"),
        (GPT2 | {"eos_token_id": 7}, "'tokenizer.ggml.eos_token_id'"),
        (GPT2 | {"bos_token_id": None, "add_bos_token": True}, "no token for"),
        (last_token(GPT2, " " * 2000), "token 6: it is longer than 1024 bytes"),
        (LLAMA | {"scores": None}, "'tokenizer.ggml.scores' has 0 items"),
        (LLAMA | {"scores": [np.float32("nan")] * 269}, "the score of token 259 is NaN"),
        (last_token(LLAMA, b"\xff"), "token 268 is not UTF-8"),
        (last_token(LLAMA, "a"), "token 268 repeats an earlier one"),
        (last_token(LLAMA, "a" * 2000), "token 268 is longer than 1024 bytes"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_wrong_or_unsupported_is_named(keys, words, tmp_path):
    command = [driver("tokenizer"), write(tmp_path, keys), "bytes"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 1 and words in done.stderr, done.stderr


@pytest.mark.parametrize(("at", "mark"), [(10, "<|tool_call_start|>"), (999, "<SPECIAL_999>")])
def test_lfms_and_nemotrons_vocabularies_are_known_by_a_token(tmp_path, at, mark):
    """Unlike GPT-2's pattern, theirs lets a sign start a word."""
    tokens = ["(", "a", "(a", *(f"<{n}>" for n in range(3, at))]
    keys = {"model": "gpt2", "pre": "default", "merges": ["( a"], "add_bos_token": False}
    for last, ids in (mark, [2]), ("<other>", [0, 1]):
        [got] = run(write(tmp_path, keys | {"tokens": [*tokens, last]}), "encode", ["(a"])
        assert list(got) == ids
