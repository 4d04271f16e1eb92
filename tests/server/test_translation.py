"""What holds across chat, /v1/messages and /v1/responses."""

import http.client
import json
import signal
from concurrent.futures import ThreadPoolExecutor

import anthropic
import openai
import pytest
from server.dialects import CITY, MESSAGES, RESPONSES, anthropic_client, fresh, named_events
from server.talk import message, passage
from server.wire import CHAT, TEXT, Connection, long_prefill, text, user, wait_for, wait_for_metric

from server import wire
from support.program import Server

ARGUMENTS = [{"city": "Oslo", "days": 1.5}, {"city": "Lima"}]


def as_chat(system, results, question):
    calls = [
        {"id": f"c{i}", "type": "function", "function": {"name": "f", "arguments": json.dumps(a)}}
        for i, a in enumerate(ARGUMENTS)
    ]
    return CHAT, {
        "tools": [{"type": "function", "function": {"name": "f", "parameters": CITY}}],
        "messages": [
            message("system", system),
            message("user", "Where?"),
            message("assistant", "Let me see.", reasoning_content="Hm.", tool_calls=calls),
            message("tool", results[0], tool_call_id="c0"),
            message("tool", "Error:\n" + results[1], tool_call_id="c1"),
            message("user", question),
        ],
    }


def as_messages(system, results, question):
    def words(content):
        return {"type": "text", "text": content}

    def result(index, content, **more):
        return {"type": "tool_result", "tool_use_id": f"c{index}", "content": content, **more}

    thoughts = [{"type": "thinking", "thinking": "Hm."}, {"type": "redacted_thinking", "data": "x"}]
    calls = [
        {"type": "tool_use", "id": f"c{i}", "name": "f", "input": a}
        for i, a in enumerate(ARGUMENTS)
    ]
    answers = [result(0, results[0]), result(1, [words(results[1])], is_error=True)]
    return MESSAGES, {
        "system": [words(system)],
        "thinking": {"type": "enabled", "budget_tokens": 1024},
        "tools": [{"name": "f", "input_schema": CITY}],
        "messages": [
            message("user", "Where?"),
            message("assistant", [*thoughts, words("Let me see."), *calls]),
            message("user", [*answers, words(question)]),
        ],
    }


def as_responses(system, results, question):
    calls = [
        {"type": "function_call", "call_id": f"c{i}", "name": "f", "arguments": json.dumps(a)}
        for i, a in enumerate(ARGUMENTS)
    ]
    parts = [{"type": "input_text", "text": part} for part in ("Error:", results[1])]
    return RESPONSES, {
        "instructions": system,
        "tools": [{"type": "function", "name": "f", "parameters": CITY}],
        "input": [
            message("user", "Where?"),
            {"type": "reasoning", "content": [{"type": "reasoning_text", "text": "Hm."}]},
            message("assistant", [{"type": "output_text", "text": "Let me see."}], type="message"),
            *calls,
            {"type": "function_call_output", "call_id": "c0", "output": results[0]},
            {"type": "function_call_output", "call_id": "c1", "output": parts},
            message("user", question),
        ],
    }


def send(server, dialect, fields, system="Rules.", results=("Cold.", "Down."), question="So?"):
    path, body = dialect(system, results, question)
    return server.call(path, body | {"max_tokens": 0, "max_output_tokens": 0} | fields)["cache"]


def test_one_conversation_has_the_same_tokens_in_every_dialect(thinking_server):
    fields = fresh()
    count = send(thinking_server, as_chat, fields)["computed_tokens"]
    for dialect in (as_messages, as_responses):
        cache = send(thinking_server, dialect, fields)
        assert cache["miss"] is None
        assert cache["prefix_tokens"] >= count - 1
        assert cache["prefix_tokens"] + cache["computed_tokens"] == count


@pytest.mark.parametrize(
    ("dialect", "indices"), [(as_messages, [2, 2, None]), (as_responses, [7, 6, None])]
)
def test_a_miss_is_placed_in_the_clients_own_list(thinking_server, dialect, indices):
    fields = fresh()
    send(thinking_server, dialect, fields)
    changes = [{"question": "And?"}, {"results": ("Cold.", "Up.")}, {"system": "Laws."}]
    misses = [send(thinking_server, dialect, fields, **change)["miss"] for change in changes]
    assert [miss["message"] for miss in misses] == indices


@pytest.mark.parametrize(("dialect", "key"), [(as_messages, "messages"), (as_responses, "input")])
def test_pruning_counts_in_the_clients_own_list(thinking_server, dialect, key):
    path, body = dialect("Rules.", ("~" * 900, "~" * 900), "So?")
    old, fields = body[key], fresh(max_tokens=0, max_output_tokens=0, truncation="auto")
    if dialect is as_messages:
        old[-1]["content"].pop()
    else:
        old.pop()
    pruned = thinking_server.call(path, body | {key: old + user("New.")} | fields)
    assert pruned["cache"]["pruned_messages"] == len(old)
    alone = thinking_server.call(path, body | {key: user("New.")} | fields)
    assert alone["cache"]["computed_tokens"] <= 1


@pytest.mark.parametrize(("path", "key"), [(MESSAGES, "messages"), (RESPONSES, "input")])
def test_a_document_outlasts_its_pruned_turn(thinking_server, path, key):
    def computed(messages):
        return thinking_server.call(path, {key: messages} | fields)["cache"]["computed_tokens"]

    fields = fresh(max_tokens=0, truncation="auto")
    document = {"type": "text", "text": passage(1), "keep": True}
    computed([*user([document]), message("assistant", "~" * 2100), *user("New.")])
    assert computed(user(passage(1) + "\n\nNew.")) <= 1


@pytest.mark.parametrize("dialect", [as_messages, as_responses])
def test_our_own_fields_work(thinking_server, dialect):
    fields = fresh(reuse="shift", n_cache_reuse=8)
    send(thinking_server, dialect, fields, system="It is 9:00. " + passage(1))
    moved = send(thinking_server, dialect, fields, system="It is late now. " + passage(1))
    assert (moved["exact"], moved["shifted_tokens"] > 0) == (False, True)
    assert send(thinking_server, dialect, fields | {"reuse": "off"})["miss"]["reason"] == "off"
    counts = [
        send(thinking_server, dialect, fresh(chat_template_kwargs={"enable_thinking": thinking}))
        for thinking in (True, False)
    ]
    assert counts[0]["computed_tokens"] < counts[1]["computed_tokens"]


@pytest.mark.parametrize("dialect", [as_messages, as_responses])
def test_a_lack_of_memory_never_changes_the_prompt(failing_server, dialect):
    path, body = dialect("Rules.", ("Cold.", "Down."), "So?")
    path += "/count_tokens" if dialect is as_messages else "/input_tokens"
    expected, outcomes = failing_server.request(path, body), []
    while outcomes[-12:] != [expected] * 12:
        failing_server.process.send_signal(signal.SIGUSR1)
        wait_for(lambda: f"signal {len(outcomes)} taken" in failing_server.log())
        try:
            outcomes.append(failing_server.request(path, body))
        except (OSError, http.client.HTTPException):
            outcomes.append((503, b"dropped"))
        assert outcomes[-1] == expected or outcomes[-1][0] == 503
    failing_server.process.send_signal(signal.SIGUSR2)
    assert any(b"out of memory" in data for _, data in outcomes)


def test_waiting_a_full_queue_and_shutting_down(roomy_model):
    """The packages' streams get through heartbeats, and raise the error that ends them."""

    def read(stream):
        with stream as events:
            for _ in events:
                pass

    with (
        Server(roomy_model, "--threads", 1, "--max-seqs", 1) as server,
        anthropic_client(server) as claude,
        wire.client(server) as gpt,
        Connection(server) as running,
        Connection(server) as queued,
        Connection(server) as raw,
        ThreadPoolExecutor() as pool,
    ):
        try:
            running.post(TEXT, long_prefill())
            wait_for_metric(server, "requests_running", 1)
            hello = {"model": "any", "max_tokens": 1, "messages": user("Hi")}
            first = pool.submit(read, claude.messages.stream(**hello))
            second = pool.submit(read, gpt.responses.stream(model="any", input="Hi"))
            wait_for_metric(server, "requests_waiting", 2)
            reply = raw.post(RESPONSES, {"input": "Hi", "stream": True}).response()
            queued.post(TEXT, text(["a"] * 253))
            wait_for_metric(server, "requests_waiting", 256)
            with pytest.raises(anthropic.RateLimitError, match="rate_limit_error"):
                claude.messages.create(**hello)
            assert reply.readline().startswith(b": queued")
        finally:
            server.process.terminate()
        with pytest.raises(anthropic.APIStatusError, match="overloaded_error"):
            first.result()
        with pytest.raises(openai.APIError, match="shutting down"):
            second.result()
        events = named_events(reply.read().lstrip())
        assert [event["sequence_number"] for event in events] == [0, 1, 2, 3]
        assert (events[2]["code"], events[3]["response"]["status"]) == ("shutting_down", "failed")


def test_a_misplaced_document_is_named_by_the_clients_path(tiny_server):
    def said(kind):
        return [{"role": "assistant", "content": [{"type": kind, "text": "a", "keep": True}]}]

    body = {"instructions": "b", "input": said("output_text")}
    error = wire.refusal(tiny_server, RESPONSES, body)
    assert error["param"] == "input[0].content[0].keep"
    error = wire.refusal(tiny_server, MESSAGES, {"system": "b", "messages": said("text")})
    assert error["message"].startswith("'messages[0].content[0].keep' is only for")
