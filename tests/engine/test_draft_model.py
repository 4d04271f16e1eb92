"""A draft model and an MTP head change no bit of a reply, and nothing in the cache.

How many drafts they make follows the machine's speed, so the tests only show that some were right.
"""

import json
import os
import re
import shutil

import pytest

from support.generate import GREEDY, SEEDED, flush, generate, generate_all, metric, random_ids
from support.hybrid_models import QWEN, hybrid_tensors, write_tiny_hybrid
from support.models import TINY_CONFIG, random_tensors, write_folder, write_tiny_model
from support.program import Server, reprise

OFF = {"num_assistant_tokens": 0}
NO_LOOKUP = {"max_ngram_size": 0}
PROMPT = random_ids(150, 1)
ACCEPTED = "draft_tokens_accepted_total"
SCHEMA = {"type": "string", "pattern": "^[a-z ]{300}$"}
LETTERS = {"type": "json_schema", "json_schema": {"name": "letters", "schema": SCHEMA}}
BRANCH_ENDS = "o_proj.weight", "out_proj.weight", "down_proj.weight"


def faint(tensors, keeps=lambda name: False):
    """The layers add little to the residual, so a few of them stand in for all. The head is
    sure of its token, so a guess is worth checking whatever a row costs."""
    tensors["lm_head.weight"] *= 16
    return {
        n: t / 64 if n.endswith(BRANCH_ENDS) and not keeps(n) else t for n, t in tensors.items()
    }


@pytest.fixture(scope="module")
def pair(tmp_path_factory):
    """A model, and its first layer as a draft model."""
    config = TINY_CONFIG | {"num_hidden_layers": 6}
    tensors = faint(random_tensors(config), lambda name: ".0." in name)
    first = {n: t for n, t in tensors.items() if "layers" not in n or ".0." in n}
    return (
        write_folder(tmp_path_factory.mktemp("target"), config, tensors),
        write_folder(tmp_path_factory.mktemp("draft"), config | {"num_hidden_layers": 1}, first),
    )


@pytest.fixture(scope="module")
def with_mtp(tmp_path_factory):
    """A Qwen3.5 whose next token follows from its last, and whose MTP head passes that on."""
    tensors = faint(hybrid_tensors(QWEN))
    join = tensors["mtp.fc.weight"]
    join /= 64
    join[range(len(join)), range(len(join))] = 0.25
    tensors["mtp.pre_fc_norm_embedding.weight"] *= 0
    tensors["mtp.norm.weight"] = tensors["model.norm.weight"]
    return write_folder(tmp_path_factory.mktemp("mtp"), QWEN, tensors)


@pytest.fixture(scope="module", params=["draft model", "MTP head"])
def server(request, pair, with_mtp):
    arguments = (
        [pair[0], "--draft-model", pair[1]] if request.param == "draft model" else [with_mtp]
    )
    with Server(*arguments, "--threads", 1, "--cache-size", "64M") as server:
        yield server


def complete(server, **fields):
    """From an empty cache. Also gives the tokens that the reply leaves there."""
    flush(server)
    body = {"prompt": PROMPT, "max_tokens": 200, "logprobs": 3, "seed": 1, "ignore_eos": True}
    reply = server.call("/v1/completions", body | fields)
    return reply["choices"], server.call("/cache")["tokens"], reply["timings"]


@pytest.mark.parametrize(
    "fields",
    [
        NO_LOOKUP | {"temperature": 0},
        NO_LOOKUP | {"temperature": 0.8, "top_k": 20, "n": 3},
        NO_LOOKUP | {"temperature": 0, "echo": True, "frequency_penalty": 0.5},
        NO_LOOKUP | {"temperature": 0.3, "response_format": LETTERS},
        {"temperature": 0.3, "prompt": random_ids(700, 2)},
    ],
    ids=lambda fields: " ".join(fields),
)
def test_a_reply_and_the_cache_are_as_without_drafts(server, fields):
    *want, plain = complete(server, **fields | OFF)
    assert plain["draft_n"] == 0
    for _ in range(20):  # where drafts hardly pay, a reply may have none
        *got, timings = complete(server, **fields)
        assert got == want
        if timings["draft_n_accepted"] > 0:
            return
    pytest.fail("no draft was ever accepted")


def test_a_head_of_few_bits_is_cut_into_parts_too(with_mtp):
    with Server(with_mtp, "--weight-format", "int4", "--threads", 1) as server:
        timings = complete(server, temperature=0, **NO_LOOKUP)[2]
    assert timings["draft_n_accepted"] > 0


def test_hits_and_more_streams_than_seats(server):
    flush(server)
    whole = PROMPT + list(generate(server, PROMPT, 60, SEEDED).ids)
    prompts = [whole[:length] for length in range(150, 210, 6)]
    want = generate_all(server, prompts, 70, GREEDY, reuse="off", **OFF)
    assert [r.bits for r in generate_all(server, prompts, 70, GREEDY)] == [r.bits for r in want]
    accepted = metric(server, ACCEPTED)
    again = generate(server, whole, 200, GREEDY, **NO_LOOKUP)
    assert again.cached >= 209 and metric(server, ACCEPTED) > accepted
    assert again.bits == generate(server, whole, 200, GREEDY, reuse="off", **OFF).bits


def test_the_fingerprint_stays_and_a_useless_draft_model_is_left_alone(pair, tmp_path):
    with Server(pair[0], "--threads", 1) as server:
        want = server.call("/v1/completions", {"prompt": "a", "max_tokens": 1})[
            "system_fingerprint"
        ]
    stranger = write_tiny_model(tmp_path, seed=5, num_hidden_layers=1)
    with Server(pair[0], "--draft-model", stranger, "--threads", 1) as server:
        body = {"prompt": PROMPT, "max_tokens": 1000, "temperature": 0, "ignore_eos": True}
        reply = server.call("/v1/completions", body | NO_LOOKUP)
    assert reply["system_fingerprint"] == want
    assert reply["timings"]["draft_n"] < 200


def test_replies_go_on_when_the_draft_models_pack_is_damaged(pair, tmp_path):
    env = {"XDG_CACHE_HOME": str(tmp_path)}
    with Server(pair[0], "--draft-model", pair[1], "--threads", 1, env=env) as server:
        want = generate(server, PROMPT, 60, **OFF)
        os.truncate(min(tmp_path.rglob("*.pack"), key=os.path.getsize), 0)
        assert generate(server, PROMPT, 60, **NO_LOOKUP).bits == want.bits
        assert server.log().count("go on without the draft model") == 1


@pytest.mark.parametrize("kind", ["draft model", "MTP head"])
def test_pull_packs_what_drafts_too(pair, with_mtp, tmp_path, kind):
    env = {"XDG_CACHE_HOME": str(tmp_path), "HF_HUB_OFFLINE": "1"}
    flags = ["-m", pair[0], "--draft-model", pair[1]] if kind == "draft model" else ["-m", with_mtp]

    def packed():
        return {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*.pack")}

    pulled = reprise("pull", *flags, "--weight-format", "int8", env=env)
    assert pulled.stdout == "".join(f"{path}\n" for path in flags[1::2])
    before = packed()
    assert reprise("run", *flags, "-n", 1, "Hi", env=env).returncode == 0
    assert len(before) == 2 and packed() == before
    missing = reprise("pull", pair[0], "--draft-model", "some/draft", env=env)
    assert missing.returncode == 1 and "--draft-model: " in missing.stderr


def test_an_mtp_head_that_cannot_be_used_is_left_aside(tmp_path):
    tensors = hybrid_tensors(QWEN)
    del tensors["mtp.norm.weight"]
    with Server(write_folder(tmp_path, QWEN, tensors)) as server:
        generate(server, PROMPT, 5)
        assert "MTP head is left aside" in server.log() and "mtp.norm.weight" in server.log()


def test_refusals(pair, tmp_path):
    def refusal(*flags):
        done = reprise("run", "-m", pair[0], "-n", 1, "Hi", "--draft-model", *flags)
        assert done.returncode != 0
        return done.stderr

    other = shutil.copytree(pair[1], tmp_path / "other")
    tokenizer = json.loads((other / "tokenizer.json").read_text())
    vocabulary = tokenizer["model"]["vocab"]
    names = list(vocabulary)[3:]
    vocabulary |= zip(names, [vocabulary[name] for name in reversed(names)], strict=True)
    (other / "tokenizer.json").write_text(json.dumps(tokenizer))
    assert "--draft-model" in (said := refusal(other)) and "has another vocabulary" in said
    assert "--draft-model" in refusal(tmp_path / "missing")


@pytest.mark.parametrize("kind", ["draft model", "MTP head"])
def test_the_least_cache_size_that_is_named_will_do(pair, tmp_path, kind):
    """Its states are so large that an eighth of the least cache would hold a seat."""
    model = write_tiny_hybrid(
        tmp_path,
        "qwen3.5",
        linear_num_value_heads=32,
        linear_key_head_dim=128,
        linear_value_head_dim=128,
    )
    flags = ["-m", model, "-n", 1, "Hi"] + (
        ["--draft-model", pair[1]] if kind != "MTP head" else []
    )
    said = reprise("run", *flags, "--cache-size", "40K").stderr
    (least,) = re.findall(r"too small: .* (\d+K) or more", said)
    assert reprise("run", *flags, "--cache-size", least).returncode == 0
