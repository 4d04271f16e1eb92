"""Bounds on the memory that bodies and replies take."""

import json
import re
from pathlib import Path

import pytest
from server.wire import (
    COMPUTED,
    TEXT,
    Connection,
    exchange,
    head,
    ids,
    metrics,
    refusal,
    stream,
    text,
    wait_for,
)

from support.program import Server, skip_if_sanitized


def test_a_reply_that_would_be_too_large_is_refused_before_the_work(tiny_server):
    before = metrics(tiny_server)[COMPUTED]
    prompt = ids(500, "large")
    scored = {"return_logprob": True, "logprob_start_len": 0, "top_logprobs_num": 20}
    for path, body, unit in [
        (TEXT, text(prompt, n=128, echo=True, logprobs=20), "logprobs"),
        (TEXT, text([prompt] * 40, n=128, echo=True), "tokens"),
        (TEXT, text([[5]] * 4, n=128, max_tokens=8000, stream=True), "tokens"),
        (TEXT, text([[5]] * 256, n=128, max_tokens=None), "tokens"),
        ("/generate", {"input_ids": prompt, "sampling_params": {"n": 128}} | scored, "logprobs"),
    ]:
        message = refusal(tiny_server, path, body)["message"]
        assert re.search(rf"could hold \d+ {unit} .* the limit is \d+", message)
    assert metrics(tiny_server)[COMPUTED] == before
    too_long = text(ids(9000, "long"), n=128, echo=True, logprobs=20)
    assert refusal(tiny_server, TEXT, too_long)["code"] == "context_length_exceeded"


@pytest.mark.parametrize(
    "fields",
    [{"max_tokens": None}, {"max_tokens": 10**9}, {"max_tokens": None, "n": 16}],
)
def test_a_long_context_is_no_reason_to_refuse(roomy_server, fields):
    reply = roomy_server.call(TEXT, text([5], logprobs=20, logit_bias={"2": 100}, **fields))
    assert {choice["finish_reason"] for choice in reply["choices"]} == {"stop"}


def test_choices_with_no_limit_share_what_a_reply_may_hold(roomy_server):
    # The first two prompts might take 49,604 of the 2^20 / 21 tokens, but stop at once.
    brief = {"max_new_tokens": 24_802, "logit_bias": {"2": 100}}
    parameters = [brief, brief, {"ignore_eos": True}]
    body = {"input_ids": [[5]] * 3, "sampling_params": parameters}
    results = roomy_server.call(
        "/generate", body | {"return_logprob": True, "top_logprobs_num": 20}
    )
    assert results[2]["meta_info"]["finish_reason"] == {"type": "length", "length": 328}


def test_a_cumulative_stream_of_many_prompts_is_whole(tiny_server):
    """Its events are taken in portions, each from where the last one ended."""
    parameters = {"max_new_tokens": 8, "ignore_eos": True, "temperature": 0}
    body = {"input_ids": [[5 + i] for i in range(24)], "sampling_params": parameters}
    body |= {"return_logprob": True, "top_logprobs_num": 20}
    last = {chunk["index"]: chunk for chunk in stream(tiny_server, "/generate", body)}
    for result in tiny_server.call("/generate", body):
        streamed = last[result["index"]]
        assert streamed["output_ids"] == result["output_ids"] and "cache" in streamed


def test_tokenizing_has_bounds(tiny_server):
    body = {"content": "\0" * (2**20 + 1), "with_pieces": True}
    assert "'with_pieces' is 1048576" in refusal(tiny_server, "/tokenize", body)["message"]


def padded(size):
    return json.dumps(text(padding="x" * size)).encode()


def test_large_bodies_share_a_budget(failing_server):
    """The budget is 1 MiB here."""
    server, large = failing_server, padded(700_000)

    def post(body):
        return exchange(server, head(TEXT, {"Content-Length": len(body)}) + body)

    def hold():
        """Sends most of a body, until it is the one that got in."""
        holder = Connection(server).send(head(TEXT, {"Content-Length": len(large)}) + large[:-1])
        refused = next((r for r in (post(large) for _ in range(20)) if r[0] != 200), None)
        return (holder, refused) if refused else holder.close()

    holder, (status, headers, body) = wait_for(hold)
    with holder:
        assert (status, headers["Retry-After"]) == (503, "1")
        assert json.loads(body)["error"]["code"] == "overloaded"
        assert post(padded(60_000))[0] == 200
    wait_for(lambda: post(large)[0] == 200)
    assert post(padded(3_000_000))[0] == 200  # alone, one that is larger than the budget gets in


def test_memory_is_given_back_after_a_large_body(tiny_model):
    skip_if_sanitized()
    with Server(tiny_model, "--threads", 1) as server:
        process = Path(f"/proc/{server.process.pid}")
        if "libc.so.6" not in (process / "maps").read_text():
            pytest.skip("this is about glibc's allocator")

        server.call(TEXT, text())
        before = server.anonymous_kb()
        server.call(TEXT, b'{"prompt": "a", "max_tokens": 1, "x": [' + b"1," * 700_000 + b"1]}")
        assert server.anonymous_kb() < before + 20 * 1024
