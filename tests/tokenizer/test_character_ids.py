"""Models that start from characters, as SentencePiece's do, against the `tokenizers` package."""

import json

import pytest
from tokenizers import AddedToken, decoders
from tokenizers.normalizers import NFC, Prepend, Replace, Sequence
from tokenizers.pre_tokenizers import Digits, Metaspace
from tokenizers.pre_tokenizers import Sequence as Steps

from support.character_models import BYTES, LAYOUTS, assemble, trained
from support.models import book
from support.token_ids import SCRIPTS, check_ids, random_texts, run, save

ADDED = [
    AddedToken("<|end|>", special=True, normalized=True),
    AddedToken("<|user|>", special=True, normalized=False, rstrip=True),
    AddedToken("<tool>", normalized=True),
    AddedToken("\n\n", normalized=False),
    AddedToken("▁▁▁", normalized=False),
]
WORDS = [*(token.content for token in ADDED), "<s>", "</s>", "<unk>", "▁", "<0x41>", " the "]


def build(layout="mistral", **options):
    tokenizer = assemble(layout, *trained(), **options)
    tokenizer.add_tokens(ADDED)
    return tokenizer


def texts(seed):
    return [book()[15000:25000], *SCRIPTS, "", " ", "<s>", *random_texts(200, seed, WORDS)]


@pytest.mark.parametrize("mode", ["encode", "again"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_ids_equal_the_packages(layout, mode, tmp_path):
    check_ids(save(build(layout), tmp_path), texts(layout), mode)


@pytest.mark.parametrize("split", [False, True])
@pytest.mark.parametrize("scheme", ["always", "first", "never"])
def test_metaspace(scheme, split, tmp_path):
    tokenizer = build()
    metaspace = Metaspace(prepend_scheme=scheme, split=split)
    tokenizer.decoder = decoders.Metaspace(prepend_scheme=scheme)
    for tokenizer.pre_tokenizer in [metaspace, Steps([Digits(), metaspace])]:
        check_ids(save(tokenizer, tmp_path), texts(scheme))


@pytest.mark.parametrize("scheme", ["always", "never"])
def test_the_old_form_of_metaspace(scheme, tmp_path):
    tokenizer = build()
    tokenizer.pre_tokenizer = Metaspace(prepend_scheme=scheme)
    old = {"type": "Metaspace", "replacement": "▁", "add_prefix_space": scheme == "always"}
    definition = json.loads(tokenizer.to_str()) | {"pre_tokenizer": old}
    (tmp_path / "tokenizer.json").write_text(json.dumps(definition))
    check_ids(tmp_path, texts(scheme), reference=tokenizer)


def test_normalizers_work_on_each_others_results(tmp_path):
    tokenizer = assemble("llama2", *trained())
    tokenizer.normalizer = Sequence([Replace("aa", "e"), NFC(), Prepend(" "), Replace(" ", "▁")])
    check_ids(save(tokenizer, tmp_path), texts(0))


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"fuse_unk": False},
        {"unk_token": None},
        {"byte_fallback": False},
        {"ignore_merges": True},
    ],
    ids=str,
)
def test_characters_that_have_no_tokens(options, tmp_path):
    tokens, merges = trained()
    tokens = [token for token in tokens if token not in BYTES[::3]]
    check_ids(save(assemble("mistral", tokens, merges, **options), tmp_path), texts(1))


def test_a_byte_may_merge(tmp_path):
    tokens, merges = trained()
    tokenizer = assemble("gemma", [*tokens, "<0x04>a"], [("<0x04>", "a"), *merges])
    check_ids(save(tokenizer, tmp_path), ["b\x04a", *texts(2)])


def test_plain_text_makes_no_control_token(tmp_path):
    check_ids(save(build(), tmp_path), ["<s>a </s> <|end|> <tool> <|user|>b"], "plain")


def test_a_tokens_bytes_are_its_text(tmp_path):
    tokenizer = build("gemma")
    ours = [token.tobytes() for token in run(save(tokenizer, tmp_path), "bytes", (), "B")]
    assert ours[3:259] == [bytes([byte]) for byte in range(256)]
    theirs = [tokenizer.decode([index], False) for index in range(tokenizer.get_vocab_size())]
    assert [token.decode(errors="replace") for token in ours] == theirs
