"""Our token ids against those of the `tokenizers` package."""

import json
import random
import unicodedata
from functools import cache

import pytest
from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, processors, trainers
from tokenizers.normalizers import NFC
from tokenizers.pre_tokenizers import ByteLevel, Digits, Sequence, Split

from support.models import book
from support.token_ids import (
    LLAMA3,
    QWEN2,
    SCRIPTS,
    TEKKEN,
    check_ids,
    code,
    random_texts,
    run,
    save,
)

ADDED = [
    AddedToken("<|start|>", special=True, normalized=False),
    AddedToken("<|end|>", special=True, normalized=False, rstrip=True),
    AddedToken("<|end|>x", normalized=False),
    AddedToken("<mask>", special=True, normalized=False, lstrip=True),
    AddedToken("<both>", normalized=True, lstrip=True, rstrip=True),
    AddedToken("<tool>", normalized=False),
    AddedToken("<too", normalized=True),
    AddedToken("knight", normalized=True, single_word=True),
    AddedToken("the", normalized=False, single_word=True),
    AddedToken("語e\u0301", normalized=True),
    AddedToken("\t\t\t", normalized=True),
]
WORDS = [token.content for token in ADDED]


def byte_level(use_regex=False, add_prefix_space=False):
    return ByteLevel(add_prefix_space=add_prefix_space, use_regex=use_regex)


def then_bytes(*steps):
    return Sequence([*steps, byte_level()])


# name: the normalizer, the pre-tokenizer, options of the model, and bytes left out of it
PIPELINES = {
    "gpt2": (None, byte_level(True), {}, ""),
    "smollm2": (None, Sequence([Digits(True), byte_level(True)]), {}, "\x04\x1c"),
    "llama3": (None, then_bytes(Split(Regex(LLAMA3), "isolated")), {"ignore_merges": True}, ""),
    "qwen2": (NFC(), then_bytes(Split(Regex(QWEN2), "isolated")), {}, ""),
    "tekken": (None, then_bytes(Split(Regex(TEKKEN), "isolated")), {"ignore_merges": True}, ""),
    "prefix_space": (NFC(), Sequence([Digits(False), byte_level(True, True)]), {}, ""),
    "one_word": (None, byte_level(), {"unk_token": "?"}, "\x04\x1c\x1f"),
    "removed": (
        None,
        then_bytes(Split(".", "removed"), Split(Regex(r"[^\d,]+|\d"), "removed", invert=True)),
        {"unk_token": "?", "fuse_unk": True},
        "\x04\x1c\x1f",
    ),
    "empty_matches": (None, then_bytes(Split(Regex(r"^.|\s+$|\p{Lu}*"), "isolated")), {}, ""),
}


def spell(text):
    return byte_level().pre_tokenize_str(text)[0][0]


@cache
def trained():
    """Trained without splitting, so that merges cross word boundaries and a wrong cut shows."""
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = byte_level()
    trainer = trainers.BpeTrainer(
        vocab_size=2000, initial_alphabet=ByteLevel.alphabet(), show_progress=False
    )
    lines = (book()[:20000] + code()).splitlines(keepends=True)
    tokenizer.train_from_iterator(lines + 4 * [*SCRIPTS, "a" * 20, " " * 20], trainer)
    return json.loads(tokenizer.to_str())["model"]


def build(name):
    normalizer, pre_tokenizer, options, missing = PIPELINES[name]
    lacking = set(spell(missing)) if missing else set()
    # The last word has no merge that leads to it.
    tokens = [t for t in [*trained()["vocab"], spell(" ingenious")] if not lacking & set(t)]
    vocab = {token: index for index, token in enumerate(dict.fromkeys(tokens))}
    merges = [(a, b) for a, b in trained()["merges"] if a + b in vocab]
    tokenizer = Tokenizer(models.BPE(vocab, merges, **options))
    tokenizer.normalizer, tokenizer.pre_tokenizer = normalizer, pre_tokenizer
    tokenizer.decoder = decoders.ByteLevel()
    tokenizer.add_tokens(ADDED)
    return tokenizer


@pytest.mark.parametrize("mode", ["encode", "again"])
@pytest.mark.parametrize("name", PIPELINES)
def test_ids_equal_the_packages(name, mode, tmp_path):
    texts = [book()[15000:30000], code(), *SCRIPTS, *random_texts(300, name, WORDS)]
    check_ids(save(build(name), tmp_path), texts, mode)


@pytest.mark.parametrize("invert", [False, True])
@pytest.mark.parametrize("behavior", ["merged_with_previous", "merged_with_next"])
def test_a_match_joins_its_neighbour(behavior, invert, tmp_path):
    tokenizer = build("one_word")
    for pattern in [" ", Regex(r"[ a]+|e"), Regex(r"t*")]:
        tokenizer.pre_tokenizer = then_bytes(Split(pattern, behavior, invert))
        check_ids(save(tokenizer, tmp_path), [book()[:2000], *random_texts(50, behavior)])


def test_merges_may_be_spelled_as_strings(tmp_path):
    definition = json.loads(build("gpt2").to_str())
    definition["model"]["merges"] = [" ".join(pair) for pair in definition["model"]["merges"]]
    del definition["model"]["type"]
    (tmp_path / "tokenizer.json").write_text(json.dumps(definition))
    check_ids(tmp_path, [book()[:5000], *SCRIPTS])


def test_merges_in_any_order_and_repeated(tmp_path):
    definition = json.loads(build("one_word").to_str())
    merges = definition["model"]["merges"]
    merges += merges[::7]
    random.Random(0).shuffle(merges)
    (tmp_path / "tokenizer.json").write_text(json.dumps(definition))
    check_ids(tmp_path, [book()[:5000], *book()[:5000].split(","), *("a" * n for n in range(140))])


def test_the_post_processor_frames_a_text(tmp_path):
    tokenizer = build("llama3")
    names = [(name, tokenizer.token_to_id(name)) for name in ("<|start|>", "<|end|>")]
    template = processors.TemplateProcessing("<|start|> $A <|end|>", special_tokens=names)
    tokenizer.post_processor = processors.Sequence([processors.ByteLevel(), template])
    save(tokenizer, tmp_path)
    check_ids(tmp_path, ["", "a<|start|>", *SCRIPTS], "special")
    check_ids(tmp_path, ["", *SCRIPTS])


def test_plain_text_makes_no_control_token(tmp_path):
    check_ids(save(build("qwen2"), tmp_path), ["a<|start|> <|end|> <tool> <mask>b"], "plain")


def test_smollm2(small_model):
    texts = [
        book(),
        code(),
        *SCRIPTS,
        *random_texts(3000, 0, WORDS),
        "<|im_start|>user\nHi<|im_end|>\n",
    ]
    check_ids(small_model, [*texts, " " * 100000, "a" * 100000, "\u0301\u0323" * 20000])


def test_smollm2_token_bytes(small_model):
    reference = Tokenizer.from_file(str(small_model / "tokenizer.json"))
    ours = [
        token.tobytes().decode(errors="replace") for token in run(small_model, "bytes", (), "B")
    ]
    ids = range(reference.get_vocab_size())
    assert ours == [reference.decode([index], skip_special_tokens=False) for index in ids]


@cache
def characters():
    """Every plane that holds more than private use, and the end of the last one."""
    spans = [(0, 0xD800), (0xE000, 0x34000), (0xE0000, 0xE0200), (0x10FF00, 0x110000)]
    return "".join(chr(point) for span in spans for point in range(*span))


def through_bytes(folder, text, normalizer, pre_tokenizer):
    """What is left of the text when each byte's id is its value."""
    printable = [byte for byte in range(256) if chr(byte) in ByteLevel.alphabet()]
    others = [byte for byte in range(256) if byte not in printable]
    vocab = {chr(byte): byte for byte in printable}
    vocab |= {chr(256 + index): byte for index, byte in enumerate(others)}
    tokenizer = Tokenizer(models.BPE(vocab, []))
    tokenizer.normalizer, tokenizer.pre_tokenizer = normalizer, pre_tokenizer
    return bytes(run(save(tokenizer, folder), "encode", [text])[0].tolist()).decode()


def check_same(ours, theirs):
    if ours != theirs:
        at = next((i for i, (a, b) in enumerate(zip(ours, theirs, strict=False)) if a != b), -1)
        pytest.fail(f"{ours[at:][:8]!a} is not {theirs[at:][:8]!a}")


def check_pieces(folder, text, step):
    pieces = [piece for piece, _ in step.pre_tokenize_str(text)]
    ours = through_bytes(folder, text, None, Sequence([step, byte_level(add_prefix_space=True)]))
    check_same(ours, "".join(piece if piece[0] == " " else " " + piece for piece in pieces))


CATEGORIES = "Lu Ll Lt Lm Lo Mn Mc Me Nd Nl No Pc Pd Ps Pe Pi Pf Po Sm Sc Sk So Zs Zl Zp Cc Cf Co"


@pytest.mark.parametrize("bit", range(5))
def test_the_category_of_every_character(bit, tmp_path):
    """Each category has a number, and each case keeps the characters with one bit of it."""
    names = [name for number, name in enumerate(CATEGORIES.split(), 1) if number >> bit & 1]
    pattern = "[^" + "".join(rf"\p{{{name}}}" for name in names) + "]+"
    check_pieces(tmp_path, characters(), Split(Regex(pattern), "removed"))


def test_every_space_and_digit(tmp_path):
    check_pieces(tmp_path, characters(), Split(Regex(r"\S+"), "removed"))
    check_pieces(tmp_path, characters(), Digits(True))


def test_the_normal_form_of_every_character(tmp_path):
    """Alone, decomposed, and between marks that show its combining class."""
    text = characters() + "".join(
        f" {unicodedata.normalize('NFD', c)} a\u0345{c}\u0334\u0301"
        for c in characters()
        if unicodedata.category(c)[0] == "M" or not unicodedata.is_normalized("NFD", c)
    )
    text += "a" + "".join(random.Random(0).choices([chr(c) for c in range(0x300, 0x370)], k=500))
    check_same(through_bytes(tmp_path, text, NFC(), byte_level()), NFC().normalize_str(text))
