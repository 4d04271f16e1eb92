"""/v1/responses, through the openai package and on the wire."""

import json
import re

import openai
import pydantic
import pytest
from openai.types.responses import Response, ResponseStreamEvent
from server.dialects import CITY, END_THINK, RESPONSES, THINK, Verdict, fresh, saying, stream_of
from server.talk import message, passage
from server.wire import END, refusal

from server import wire

WEATHER = {"type": "function", "name": "weather", "parameters": CITY, "strict": True}
PATCH = {"type": "custom", "name": "patch", "format": {"type": "text"}}
MAPS = {"type": "namespace", "name": "maps", "description": "Places.", "tools": [WEATHER]}
EVENT = pydantic.TypeAdapter(ResponseStreamEvent)


@pytest.fixture
def client(thinking_server):
    with wire.client(thinking_server) as made:
        yield made


def ask(client, streamed, **fields):
    fields = {"model": "any", "input": "Hello", "max_output_tokens": 200} | fields
    if not streamed:
        return client.responses.create(**fields)
    with client.responses.stream(**fields) as stream:
        return stream.get_final_response()


def checked_stream(server, body):
    """Each event must be valid for the package's types. Returns their names, and the response."""
    events = stream_of(server, RESPONSES, body)
    for number, event in enumerate(events):
        assert EVENT.validate_python(event).sequence_number == number
    output = events[-1]["response"]["output"]
    assert [e["item"] for e in events if e["type"] == "response.output_item.done"] == output
    for index, item in enumerate(output):
        deltas = [e["delta"] for e in events if "delta" in e and e["output_index"] == index]
        whole = item.get("arguments", item.get("input"))
        assert "".join(deltas) == (item["content"][0]["text"] if whole is None else whole)
    return [event["type"].removeprefix("response.") for event in events], events[-1]["response"]


@pytest.mark.parametrize("streamed", [False, True])
def test_a_reply_has_its_reasoning_and_then_its_text(client, streamed):
    fields = saying(THINK, "Q", END_THINK, "X")
    cold, warm = (ask(client, streamed, extra_body=fields) for _ in range(2))
    assert (cold.status, cold.output[0].content[0].text, cold.output_text) == (
        "completed",
        "Q",
        "X",
    )
    assert (cold.usage.output_tokens, cold.usage.output_tokens_details.reasoning_tokens) == (5, 3)
    counted = client.responses.input_tokens.count(model="any", input="Hello").input_tokens
    assert cold.usage.input_tokens == warm.usage.input_tokens == counted
    hits = [reply.usage.input_tokens_details.cached_tokens for reply in (cold, warm)]
    assert hits == [0, counted - 1]
    assert warm.usage.cache["computed_tokens"] == 1


def test_the_events_of_a_stream(thinking_server):
    names, _ = checked_stream(thinking_server, {"input": "Hi"} | saying(THINK, "Q", END_THINK, "X"))
    items = [
        ["output_item.added", "content_part.added", f"{kind}.delta", f"{kind}.done"]
        + ["content_part.done", "output_item.done"]
        for kind in ("reasoning_text", "output_text")
    ]
    assert names == ["created", "in_progress", *items[0], *items[1], "completed"]


def test_a_reply_at_its_limit_is_incomplete(thinking_server):
    body = {"input": "Hi", "max_output_tokens": 2, "instructions": "Be brief."} | saying("QXY")
    names, streamed = checked_stream(thinking_server, body | {"metadata": {"a": "b"}})
    assert (names[-1], streamed["metadata"]) == ("incomplete", {"a": "b"})
    for reply in map(Response.model_validate, (streamed, thinking_server.call(RESPONSES, body))):
        assert reply.status == reply.output[0].status == "incomplete"
        assert (reply.incomplete_details.reason, reply.output_text) == ("max_output_tokens", "QX")
        assert (reply.instructions, reply.max_output_tokens) == ("Be brief.", 2)


def test_typed_output(client):
    fields = {"model": "any", "input": "Which?", "reasoning": {"effort": "none"}}
    fields |= {"text_format": Verdict, "extra_body": fresh()}
    parsed = client.responses.parse(**fields).output_parsed
    assert isinstance(parsed, Verdict)
    with client.responses.stream(**fields) as stream:
        assert stream.get_final_response().output_parsed == parsed


@pytest.mark.parametrize("streamed", [False, True])
def test_every_round_of_a_tool_loop_hits_the_cache(client, streamed):
    items, before = [message("user", "Is it warm?")], 0
    fields = {"tools": [WEATHER], "parallel_tool_calls": False, "extra_body": fresh()}
    fields["reasoning"] = {"effort": "none"}
    named = {"type": "function", "name": "weather"}
    for choice in (
        "required",
        named,
        {"type": "allowed_tools", "mode": "required", "tools": [named]},
    ):
        reply = ask(client, streamed, input=items, tool_choice=choice, **fields)
        call = reply.output[-1]
        assert (call.type, call.name, call.status) == ("function_call", "weather", "completed")
        assert json.loads(call.arguments)["city"] in ("Oslo", "Lima")
        assert reply.usage.input_tokens_details.cached_tokens >= before
        before = reply.usage.input_tokens
        result = {"type": "function_call_output", "call_id": call.call_id, "output": "Yes."}
        items += [*reply.output, result]
    fields["extra_body"] |= {"logit_bias": {END: 100}}
    reply = ask(client, streamed, input=items, **fields)
    assert (reply.status, reply.output) == ("completed", [])
    assert reply.usage.input_tokens_details.cached_tokens >= before


@pytest.mark.parametrize(
    ("choice", "expected"),
    [
        ({"type": "function", "namespace": "maps", "name": "weather"}, {"type": "function_call"}),
        ({"type": "custom", "name": "patch"}, {"type": "custom_tool_call"}),
    ],
)
def test_the_tools_and_fields_that_codex_sends(thinking_server, choice, expected):
    quotes = {token: 8 for token in wire.letters('"}')}  # so that a free string ends soon
    body = fresh(logit_bias=quotes) | {
        "instructions": passage(0),
        "input": [message("developer", [{"type": "input_text", "text": "Go."}], type="message")],
        "tools": [{"type": "web_search"}, PATCH, MAPS, {"type": "image_generation"}],
        "tool_choice": choice,
        "reasoning": {"effort": "none", "summary": "auto"},
        "include": ["reasoning.encrypted_content"],
        "store": False,
        "prompt_cache_key": "a",
        "text": {"verbosity": "low"},
    }
    body["input"].append(message("user", "Hi"))
    _, reply = checked_stream(thinking_server, body)
    (call,) = reply["output"]
    assert call == call | choice | expected
    assert not call.get("input", "").startswith('{"input"')
    result = {"type": call["type"] + "_output", "call_id": call["call_id"], "output": "Done."}
    body |= {"input": [*body["input"], call, result], "tool_choice": "auto", "max_output_tokens": 1}
    after = thinking_server.call(RESPONSES, body)
    assert after["cache"]["prefix_tokens"] > reply["usage"]["input_tokens"]


def test_a_custom_tools_grammar_is_enforced_or_listed(thinking_server):
    def call(syntax, definition):
        tool = PATCH | {"format": {"type": "grammar", "syntax": syntax, "definition": definition}}
        fields = {"tools": [tool], "tool_choice": {"type": "custom", "name": "patch"}}
        reply = thinking_server.call(RESPONSES, fresh(input="Hi", think=False) | fields)
        notes = [(note["tool"], note["keyword"]) for note in reply.get("unenforced", [])]
        return reply["output"][0]["input"], notes

    for regex in (r'[A-Z]{2}-\d|"b\n"', r"^(?P<hour>1[0-2]|[1-9])(AM|PM)$"):
        text, notes = call("regex", regex)
        assert re.fullmatch(regex, text) and not notes
    assert call("regex", r"\ba")[1] == [("patch", "pattern")]
    assert call("lark", 'start: "a"')[1] == [("patch", "format")]


def test_the_defaults_that_a_router_adds_are_accepted(thinking_server):
    defaults = {"store": True, "stream": None, "top_k": -1, "temperature": 1.0, "top_logprobs": 0}
    defaults |= {"background": False, "previous_response_id": None, "truncation": "disabled"}
    reply = thinking_server.call(RESPONSES, {"input": "Hi", "max_output_tokens": 1} | defaults)
    assert (reply["store"], reply["usage"]["output_tokens"]) == (False, 1)


@pytest.mark.parametrize(
    ("fields", "param"),
    [
        ({"input": None}, "input"),
        ({"input": []}, "input"),
        ({"input": 7}, "input"),
        ({"input": [{"id": "msg_1"}]}, "input[0]"),
        ({"input": [{"type": "item_reference", "id": "msg_1"}]}, "input[0]"),
        ({"input": [message("user", [{"type": "input_image"}])]}, "input[0].content[0].image_url"),
        ({"input": [message("robot", "a")]}, "input[0].role"),
        ({"input": [{"type": "function_call_output", "output": "a"}]}, "input[0].call_id"),
        ({"previous_response_id": "resp_1"}, "previous_response_id"),
        ({"conversation": {"id": "c"}}, "conversation"),
        ({"background": True}, "background"),
        ({"include": ["message.output_text.logprobs"]}, "include[0]"),
        ({"max_output_tokens": -1}, "max_output_tokens"),
        ({"reasoning": {"effort": "some"}}, "reasoning.effort"),
        ({"tools": [{"type": "web_search"}]}, "tools[0]"),
        ({"tools": [WEATHER, {"type": "file_search"}]}, "tools[1]"),
        (
            {"tools": [PATCH, MAPS | {"tools": [WEATHER | {"strict": 7}]}]},
            "tools[1].tools[0].strict",
        ),
        (
            {"tools": [WEATHER], "tool_choice": {"type": "function", "name": "f"}},
            "tool_choice.name",
        ),
        ({"tools": [WEATHER], "tool_choice": {"type": "web_search"}}, "tool_choice"),
        ({"text": {"format": {"type": "json_schema", "schema": 7}}}, "text.format"),
    ],
)
def test_errors_name_the_field_as_it_was_sent(thinking_server, fields, param):
    assert refusal(thinking_server, RESPONSES, {"input": "Hi"} | fields)["param"] == param


def test_overflow_is_refused_before_a_stream_starts(client):
    with pytest.raises(openai.BadRequestError, match="maximum context length is 2048") as caught:
        ask(client, True, input="~" * 3000)
    assert caught.value.code == "context_length_exceeded"
