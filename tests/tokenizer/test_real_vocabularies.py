"""Real vocabularies, as GGUF files and rebuilt as tokenizer.json."""

import struct
import unicodedata

import pytest
from tokenizers import AddedToken, Regex, Tokenizer, models
from tokenizers.normalizers import NFC
from tokenizers.pre_tokenizers import ByteLevel, Sequence, Split

from support import gguf_files
from support.character_models import assemble
from support.models import book
from support.token_ids import (
    GPT_4O,
    LLAMA3,
    QWEN2,
    QWEN35,
    SCRIPTS,
    TEKKEN,
    check_ids,
    code,
    random_texts,
    run,
    save,
)

SEPARATOR = "\n__ggml_vocab_test__\n"
MEGABYTES = [" " * 2**20, "a" * 2**20]


def read_array(path, key):
    """The `gguf` package takes many seconds for arrays of this length."""
    data, name = path.read_bytes(), f"tokenizer.ggml.{key}".encode()
    at = data.index(struct.pack("<Q", len(name)) + name) + 8 + len(name)
    _, kind, count = struct.unpack_from("<IIQ", data, at)
    at += 16
    if kind != 8:
        return list(struct.unpack_from(f"<{count}{'f' if kind == 6 else 'i'}", data, at))
    strings = []
    for _ in range(count):
        start = at + 8
        at = start + int.from_bytes(data[at:start], "little")
        strings.append(data[start:at].decode())
    return strings


def check_recorded(path, vocabulary, only_nfc=False):
    """llama.cpp's authors recorded these ids with the original tokenizers."""
    texts = vocabulary.with_suffix(".gguf.inp").read_bytes().decode()
    texts = texts.removesuffix(SEPARATOR).split(SEPARATOR)
    lines = vocabulary.with_suffix(".gguf.out").read_text().splitlines()
    assert len(texts) > 40
    for text, line, ids in zip(texts, lines, run(path, "encode", texts), strict=True):
        if not only_nfc or unicodedata.is_normalized("NFC", text):
            assert ids.tolist() == list(map(int, line.split())), ascii(text)


def texts(*words):
    return [book()[:30000], code(), *SCRIPTS, *random_texts(200, 0, words)]


def check_remembered(path):
    text = book()[:100000]
    assert run(path, "kept", [text])[0][0] > 0.99 * len(run(path, "encode", [text])[0])


@pytest.mark.parametrize(
    "name",
    ["llama-spm", "phi-3", "llama-bpe", "qwen2", "gpt-2", "starcoder", "refact", "mpt", "gemma-4"],
)
def test_gguf_files_give_the_recorded_ids(peer_models, name):
    path = peer_models / f"ggml-vocab-{name}.gguf"
    check_recorded(path, path)


@pytest.mark.parametrize(("name", "pre"), [("llama-bpe", None), ("qwen2", "default")])
def test_a_vocabulary_is_recognized_where_the_file_does_not_name_it(
    peer_models, name, pre, tmp_path
):
    source = peer_models / f"ggml-vocab-{name}.gguf"
    keys = {key: read_array(source, key) for key in ["tokens", "token_type", "merges"]}
    keys |= {"model": "gpt2", "pre": pre, "add_bos_token": False}
    metadata = {f"tokenizer.ggml.{key}": value for key, value in keys.items()}
    check_recorded(gguf_files.write(tmp_path / "unnamed.gguf", metadata), source)


@pytest.mark.parametrize("layout", ["llama2", "mistral"])
def test_llama2s_vocabulary(peer_models, layout, tmp_path):
    path = peer_models / "ggml-vocab-llama-spm.gguf"
    tokens, scores = read_array(path, "tokens"), read_array(path, "scores")
    known = set(tokens)
    merges = [
        (token[:cut], token[cut:])
        for _, token in sorted(zip(scores, tokens, strict=True), key=lambda pair: -pair[0])
        for cut in range(1, len(token))
        if token[:cut] in known and token[cut:] in known
    ]
    tokenizer = assemble(layout, tokens, merges)
    check_ids(save(tokenizer, tmp_path), texts("<s>", "</s>", "[INST]"), "again", tokenizer)
    if layout == "llama2":
        check_recorded(tmp_path, path)
        check_ids(path, [" ".join(text.split()) for text in texts()], "special", tokenizer)
        check_remembered(path)
        assert [len(ids) for ids in run(path, "encode", MEGABYTES)] == [2**16 + 1, 2**18 + 2]


@pytest.mark.long
def test_gemmas_vocabulary(peer_models, tmp_path):
    """Gemma 4's, which is as large as Gemma 3's, with thousands of added tokens as that has."""
    path = peer_models / "ggml-vocab-gemma-4.gguf"
    tokens, types = read_array(path, "tokens"), read_array(path, "token_type")
    merges = [tuple(merge.split(" ")) for merge in read_array(path, "merges")]
    control = [token for token, kind in zip(tokens, types, strict=True) if kind == 3]
    added = [t for t in tokens if t.startswith("<unused") or set(t) in ({"\n"}, {"\t"})]
    assert len(added) > 6000
    tokenizer = assemble("gemma", tokens, merges, control)
    tokenizer.add_tokens([AddedToken(token, normalized=False) for token in added])
    samples = texts("<bos>", "<unused99>", "> </", "\n\n")
    check_ids(save(tokenizer, tmp_path), samples, "again", tokenizer)
    check_recorded(tmp_path, path)
    check_remembered(tmp_path)
    check_ids(path, samples[:2], reference=tokenizer)

    # The converter makes runs of white space user-defined, and scores fall as ids rise.
    runs = {token for token in tokens if len(token) > 1 and set(token) == {"▁"}}
    defined = runs | set(added)
    keys = {
        "model": "llama",
        "tokens": [token.replace("▁", " ") if token in runs else token for token in tokens],
        "scores": [-float(index) for index in range(len(tokens))],
        "token_type": [4 if t in defined else k for t, k in zip(tokens, types, strict=True)],
        "bos_token_id": 2,
        "eos_token_id": 1,
        "unknown_token_id": 3,
        "add_space_prefix": False,
    }
    metadata = {f"tokenizer.ggml.{key}": value for key, value in keys.items()}
    converted = gguf_files.write(tmp_path / "gemma.gguf", metadata)
    check_recorded(converted, path)
    check_ids(converted, samples[:2], reference=tokenizer)


def test_qwen35s_vocabulary(peer_models):
    """A few of its texts were recorded without the NFC that transformers applies."""
    path = peer_models / "ggml-vocab-qwen35.gguf"
    check_recorded(path, path, only_nfc=True)
    composed, apart = run(path, "encode", ["r\u00e9sum\u00e9", "re\u0301sume\u0301"])
    assert composed.tolist() == apart.tolist()
    check_remembered(path)


PATTERNS = {"qwen2": QWEN2, "qwen35": QWEN35, "tekken": TEKKEN, "lfm2": LLAMA3, "gpt-4o": GPT_4O}


@pytest.mark.parametrize("pre", PATTERNS)
def test_a_name_stands_for_its_pipeline(peer_models, pre, tmp_path):
    """On the start of Qwen's vocabulary, whose merges follow the order of its ids."""
    path = peer_models / "ggml-vocab-qwen2.gguf"
    tokens, merges = read_array(path, "tokens")[:20256], read_array(path, "merges")[:20000]
    vocab = {token: index for index, token in enumerate(tokens)}
    pairs = [tuple(merge.split(" ")) for merge in merges]
    tokenizer = Tokenizer(models.BPE(vocab, pairs, ignore_merges=pre in ("tekken", "lfm2")))
    tokenizer.normalizer = NFC() if "qwen" in pre else None
    steps = [
        Split(Regex(PATTERNS[pre]), "isolated"),
        ByteLevel(add_prefix_space=False, use_regex=False),
    ]
    tokenizer.pre_tokenizer = Sequence(steps)
    keys = {"model": "gpt2", "pre": pre, "tokens": tokens, "merges": merges, "add_bos_token": False}
    metadata = {f"tokenizer.ggml.{key}": value for key, value in keys.items()}
    converted = gguf_files.write(tmp_path / "model.gguf", metadata)
    check_ids(converted, texts("camelCase", "HTTPServer", "\n/", "x\u0301"), reference=tokenizer)
    for unit in ["A", "中A", "\u0301", " "]:  # the pattern must not run out of stack or steps
        assert len(run(converted, "encode", [unit * 2**17])[0]) > 1000
