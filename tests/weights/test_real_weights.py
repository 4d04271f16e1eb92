"""Published models of several gigabytes, from safetensors and from GGUF. `./dev weights` runs this.

It needs 16 GB of memory, and 30 GB of disk. With -s it prints the distances from transformers."""

import gc
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from tokenizers import Tokenizer

from model.test_against_transformers import book_passages, divergence, errors, ours, theirs
from support import peer_files
from support.generate import SEEDED, generate
from support.models import book, download
from support.program import Server
from support.token_ids import SCRIPTS, check_ids, code, random_texts

# A number of passages and the divergence of llama.cpp's Q8_0 on them: see docs/quality.md.
MODELS = {
    "HuggingFaceTB/SmolLM3-3B": (4, 0.00235),
    "ibm-granite/granite-3.3-2b-instruct": (2, 0.00198),
    "ibm-granite/granite-3.1-1b-a400m-instruct": (4, 0.00505),
}
QUESTION = [
    {"role": "system", "content": "Answer in one word. /no_think"},
    {"role": "user", "content": "What is the capital of France?"},
]


@pytest.fixture(scope="module", params=MODELS, ids=lambda name: name.split("/")[1])
def name(request):
    return request.param


@pytest.fixture(scope="module")
def folder(name):
    return download(name)


@pytest.fixture(scope="module")
def passage(transformers, folder):
    """Some tokens of the book, and the log-probabilities that transformers gives after each."""
    ids = Tokenizer.from_file(str(folder / "tokenizer.json")).encode(book()[20000:22000]).ids[:128]
    want = theirs(transformers, folder, ids)
    gc.collect()
    return ids, want


@pytest.fixture(scope="module")
def passages(transformers, name, folder):
    return book_passages(transformers, folder, MODELS[name][0], 512)


@pytest.fixture(scope="module", params=["safetensors", "gguf"])
def model(request, folder, tmp_path_factory):
    """Its GGUF file and its packed weights are deleted afterwards."""
    scratch, path = tmp_path_factory.mktemp("weights"), folder
    if request.param == "gguf":
        path = scratch / "model.gguf"
        command = [sys.executable, peer_files.fetch_converter(), folder, "--outtype", "bf16"]
        subprocess.run([*command, "--outfile", path], check=True, capture_output=True)
    yield path
    shutil.rmtree(scratch)
    shutil.rmtree(Path(os.environ["XDG_CACHE_HOME"]) / "reprise", ignore_errors=True)


def test_logits_match_those_of_transformers(passage, model):
    ids, want = passage
    exact = ours(model, "f16", "f16", ids)
    each = errors(want, exact)
    print(f"\nf16: largest error {each.max():.4f}, median {np.median(each):.4f}, ", end="")
    print(f"KL {divergence(want, exact):.2g}")
    assert np.median(each) < 0.01 and divergence(want, exact) < 1e-4


def test_the_defaults_lose_less_than_q8_0_in_llama_cpp(name, passages, model):
    mean = np.mean([divergence(want, ours(model, "auto", "u8", ids)) for ids, want in passages])
    print(f"\ndefaults: KL {mean:.3g}")
    assert mean <= MODELS[name][1]


def test_text_becomes_the_same_tokens(folder, model):
    reference = Tokenizer.from_file(str(folder / "tokenizer.json"))
    check_ids(
        model, [book()[:100000], code(), *SCRIPTS, *random_texts(200, 0)], reference=reference
    )


def test_it_chats_and_hits_give_the_cold_bits(transformers, folder, model):
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    text = tokenizer.apply_chat_template(QUESTION, tokenize=False, add_generation_prompt=True)
    chat = {"messages": QUESTION, "max_tokens": 12, "temperature": 0}
    with Server(model, "-t", 2, "--cache-size", "1G") as server:
        prompt = server.call("/tokenize", {"messages": QUESTION})["tokens"]
        assert prompt == tokenizer.encode(text, add_special_tokens=False)
        (choice,) = server.call("/v1/chat/completions", chat)["choices"]
        assert "Paris" in choice["message"]["content"] and choice["finish_reason"] == "stop"
        longer = prompt[:-5] + tokenizer.encode(book()[20000:20300], add_special_tokens=False)
        hit, cold = (generate(server, longer, 6, SEEDED, reuse=how) for how in ("exact", "off"))
    assert (hit.cached, cold.cached) == (len(prompt) - 5, 0) and hit.bits == cold.bits
