"""Bounds on the memory that prompts and replies take."""

import re
from pathlib import Path

import pytest
from server.wire import CHAT, COMPUTED, TEXT, chat, ids, metrics, refusal, stream, text, user

from support.program import Server, reprise, skip_if_sanitized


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
    body = {"content": "a b " * 4_000_000, "with_pieces": True}
    assert "has at least" in refusal(tiny_server, "/tokenize", body)["message"]


WORD = "a" * 4_000_000  # merging it would take 50 MB


@pytest.fixture(scope="module")
def frugal_server(tiny_model):
    with Server(tiny_model, "--request-memory", "48M") as server:
        yield server


@pytest.mark.parametrize("prompt", [WORD, "a b " * 1_000_000], ids=["one word", "many words"])
def test_a_prompt_that_cannot_fit_is_refused_untokenized(frugal_server, prompt):
    for path, body in [
        (TEXT, text(prompt)),
        (TEXT, text(["Hello", prompt])),
        (CHAT, chat(prompt)),
        (CHAT, chat(prompt, overflow="prune")),
        ("/v1/responses", {"input": prompt}),
        ("/generate", {"text": prompt}),
        ("/completion", {"prompt": [5, prompt]}),
    ]:
        message = refusal(frugal_server, path, body)["message"]
        assert re.search(r"is 8192 tokens; the prompt is too long \(at least \d+\)", message)
    message = refusal(frugal_server, "/v1/messages", chat(prompt))["message"]
    assert re.search(r"prompt is too long: \d+ tokens > 8192 maximum", message)


def test_a_message_that_cannot_fit_is_pruned_untokenized(frugal_server):
    answer = [{"role": "assistant", "content": "I see."}]
    recent = user("One") + answer + user("Two")
    messages = user("Hello") + answer + user(WORD) + answer + recent
    reply = frugal_server.call(CHAT, chat(messages=messages, overflow="prune"))
    expected = frugal_server.call(CHAT, chat(messages=recent))
    assert reply["cache"]["pruned_messages"] == 4
    assert reply["usage"]["prompt_tokens"] == expected["usage"]["prompt_tokens"]
    assert reply["choices"] == expected["choices"]


def test_a_document_that_cannot_fit_is_left_out_untokenized(frugal_server):
    parts = [{"type": "text", "text": WORD, "keep": True}, {"type": "text", "text": "One"}]
    messages = [*user(parts), {"role": "assistant", "content": "I see."}, *user("Two")]
    cache = frugal_server.call(CHAT, chat(messages=messages, overflow="prune"))["cache"]
    assert (cache["pruned_messages"], cache["pruned_documents"]) == (2, 1)


def test_the_command_line_refuses_such_a_prompt_too(tiny_model):
    done = reprise("run", "-m", tiny_model, input=WORD)
    assert done.returncode == 1 and "too long (at least" in done.stderr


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
