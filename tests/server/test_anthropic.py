"""/v1/messages, through the anthropic package and on the wire."""

import json
from typing import Literal

import anthropic
import pytest
from server.dialects import (
    CITY,
    END_THINK,
    MESSAGES,
    THINK,
    Verdict,
    anthropic_client,
    fresh,
    saying,
    stream_of,
)
from server.talk import message, passage
from server.wire import END, TEXT, exchange, head, text, user

from support.program import Server

WEATHER = {"name": "weather", "description": "Looks it up.", "input_schema": CITY, "strict": True}
IMAGE = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": ""}}


@pytest.fixture
def client(thinking_server):
    with anthropic_client(thinking_server) as made:
        yield made


def ask(client, streamed, **fields):
    fields = {"model": "any", "max_tokens": 200, "messages": user("Hello")} | fields
    if not streamed:
        return client.messages.create(**fields)
    with client.messages.stream(**fields) as stream:
        return stream.get_final_message()


def total(usage):
    return usage.input_tokens + usage.cache_read_input_tokens + usage.cache_creation_input_tokens


@pytest.mark.parametrize("streamed", [False, True])
def test_a_reply_has_its_thinking_and_then_its_text(client, streamed):
    fields = saying(THINK, "Q", END_THINK, "X")
    stops = {"stop_sequences": ["never", fields.pop("stop")]}
    reply = ask(client, streamed, thinking={"type": "adaptive"}, extra_body=fields, **stops)
    thought, answer = reply.content
    assert (thought.thinking, answer.text) == ("Q", "X")
    assert thought.signature
    assert (reply.stop_reason, reply.stop_sequence) == ("stop_sequence", "Z")
    assert reply.usage.output_tokens == 5


@pytest.mark.parametrize("streamed", [False, True])
def test_hits_are_counted_apart_from_the_input(client, streamed):
    fields = {"system": passage(0), "extra_body": fresh()}
    cold, warm = (ask(client, streamed, max_tokens=3, **fields) for _ in range(2))
    counted = client.messages.count_tokens(model="any", messages=user("Hello"), **fields)
    assert (cold.usage.cache_read_input_tokens, warm.usage.input_tokens) == (0, 1)
    assert total(cold.usage) == total(warm.usage) == counted.input_tokens
    assert cold.content[0].text == warm.content[0].text
    assert cold.stop_reason == "max_tokens"


def test_the_events_of_a_stream(thinking_server):
    body = {"messages": user("Hello")} | saying("QX")
    plain = thinking_server.call(MESSAGES + "?beta=true", body)
    anthropic.types.Message.model_validate(plain)
    events = stream_of(thinking_server, MESSAGES, body)
    for event in events:
        anthropic._models.validate_type(type_=anthropic.types.RawMessageStreamEvent, value=event)
    assert [event["type"] for event in events] == [
        "message_start",
        "content_block_start",
        *["content_block_delta"] * 2,
        "content_block_stop",
        "message_delta",
        "message_stop",
    ]
    first, last = events[0]["message"], events[-2]
    assert (first["content"], first["stop_reason"]) == ([], None)
    hit = plain["usage"]["input_tokens"] - 1
    assert first["usage"]["cache_read_input_tokens"] == last["cache"]["prefix_tokens"] == hit


def test_the_other_reasons_to_stop(thinking_server):
    def reason(content, **fields):
        return thinking_server.call(MESSAGES, {"messages": user(content)} | fields)["stop_reason"]

    assert reason("Hello", logit_bias={END: 100}) == "end_turn"
    assert reason("Hello", max_tokens=0) == "max_tokens"
    assert reason("~" * 2020, max_tokens=999, ignore_eos=True) == "model_context_window_exceeded"


@pytest.mark.parametrize("start", ["<|im_end|>The answer is", ""])
def test_a_last_message_from_the_assistant_is_continued(thinking_server, start):
    fields = saying(" X") | {"thinking": {"type": "adaptive"}}
    question = thinking_server.call("/tokenize", {"messages": user("Hello")})["tokens"]
    rest = thinking_server.call("/tokenize", {"content": start, "parse_special": False})["tokens"]
    thinking_server.call(TEXT, text(question + rest, cache_salt=fields["cache_salt"], max_tokens=0))
    messages = [*user("Hello"), message("assistant", start)]
    reply = thinking_server.call(MESSAGES, {"messages": messages} | fields)
    assert reply["usage"]["cache_read_input_tokens"] == len(question + rest) - 1
    assert reply["usage"]["input_tokens"] == 1
    assert reply["content"][0]["text"].endswith(" X" if start else "X")


def test_typed_output(client):
    fields = {"model": "any", "max_tokens": 200, "messages": user("Which?"), "extra_body": fresh()}
    parsed = client.messages.parse(output_format=Verdict, **fields).parsed_output
    assert isinstance(parsed, Verdict)
    with client.messages.stream(output_format=Verdict, **fields) as stream:
        assert stream.get_final_message().parsed_output == parsed


@pytest.mark.parametrize("streamed", [False, True])
def test_every_round_of_a_tool_loop_hits_the_cache(client, streamed):
    messages, fields, before = user("Is it warm?"), fresh(), 0
    forced = [
        {"type": "any", "disable_parallel_tool_use": True},
        {"type": "tool", "name": "weather"},
    ]
    for choice in forced:
        reply = ask(
            client,
            streamed,
            messages=messages,
            tools=[WEATHER],
            tool_choice=choice,
            extra_body=fields,
        )
        (call,) = reply.content
        assert (reply.stop_reason, call.name) == ("tool_use", "weather")
        assert call.input in ({"city": "Oslo"}, {"city": "Lima"})
        assert reply.usage.cache_read_input_tokens >= before
        before = total(reply.usage)
        result = {"type": "tool_result", "tool_use_id": call.id, "content": "Yes."}
        messages += [message("assistant", reply.content), message("user", [result])]
    fields |= {"logit_bias": {END: 100}}
    reply = ask(client, streamed, messages=messages, tools=[WEATHER], extra_body=fields)
    assert reply.stop_reason == "end_turn"
    assert reply.usage.cache_read_input_tokens >= before


def test_a_call_that_is_cut_short_is_no_tool_use(thinking_server):
    choice = {"type": "tool", "name": "weather"}
    body = {"messages": user("Hi"), "tools": [WEATHER], "tool_choice": choice} | fresh()
    whole = thinking_server.call(MESSAGES, body)["usage"]["output_tokens"]
    cuts = (thinking_server.call(MESSAGES, body | {"max_tokens": n}) for n in range(whole, 0, -3))
    reply = next(cut for cut in cuts if cut["content"][0]["input"] == {})
    assert reply["stop_reason"] == "max_tokens"


def test_a_call_that_is_cut_short_keeps_its_finished_arguments(thinking_server):
    members = {key: {"const": ["x, y", 1]} for key in "ab"}
    schema = CITY | {"properties": members, "required": list(members)}
    body = {"messages": user("Hi"), "tools": [{"name": "f", "input_schema": schema}]}
    body |= fresh(tool_choice={"type": "tool", "name": "f"})
    whole = thinking_server.call(MESSAGES, body)["usage"]["output_tokens"]
    cuts = (thinking_server.call(MESSAGES, body | {"max_tokens": n}) for n in range(whole, 0, -2))
    reply = next(cut for cut in cuts if len(cut["content"][0]["input"]) < 2)
    assert list(reply["content"][0]["input"].values()) == [["x, y", 1]]
    assert reply["stop_reason"] == "max_tokens"


def test_the_tool_runner_falls_back_on_whole_histories(client, thinking_server):
    asked = []

    @anthropic.beta_tool(strict=True)
    def weather(city: Literal["Oslo", "Lima"]) -> str:
        """Looks it up."""
        asked.append(city)
        return "Warm."

    runner = client.beta.messages.tool_runner(
        model="any",
        max_tokens=200,
        messages=user("Is it warm?"),
        tools=[weather],
        tool_choice={"type": "tool", "name": "weather"},
        extra_body=fresh(),
        max_iterations=3,
    )
    usages = [reply.usage for reply in runner]
    assert len(usages) == 3
    assert len(asked) >= 2
    for before, after in zip(usages, usages[1:], strict=False):
        assert after.cache_read_input_tokens >= total(before)
    assert "'thread' is not supported" in thinking_server.log()


def test_a_changing_billing_header_costs_no_hit(thinking_server):
    fields = fresh(max_tokens=1)

    def send(number):
        blocks = [f"x-anthropic-billing-header: cch={number};", passage(0)]
        cached = {"cache_control": {"type": "ephemeral"}}
        system = [{"type": "text", "text": block} | cached for block in blocks]
        return thinking_server.call(MESSAGES, {"system": system, "messages": user("Hi")} | fields)

    assert [send(number)["usage"]["input_tokens"] == 1 for number in range(2)] == [False, True]


def result_of(*blocks):
    return {"messages": user([{"type": "tool_result", "tool_use_id": "a", "content": blocks}])}


def schema_format(schema):
    return {"output_config": {"format": {"type": "json_schema", "schema": schema}}}


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"messages": None}, "'messages' is required"),
        ({"messages": [], "system": "a"}, "'messages' must hold a message"),
        ({"messages": [7]}, "'messages[0]' must be an object"),
        ({"messages": [message("tool", "a")]}, "'messages[0].role' must be"),
        ({"messages": user(7)}, "'messages[0].content' must be a string or an array"),
        ({"messages": user([{"text": "a"}])}, "'messages[0].content[0].type' is required"),
        ({"messages": user([IMAGE])}, "'messages[0].content[0]' is a picture, but this model"),
        (result_of({"type": "document"}), "'messages[0].content[0].content[0]' has the type 'doc"),
        ({"system": [{"type": "text", "text": 7}]}, "'system[0].text' must be a string"),
        ({"stop_sequences": [7]}, "'stop_sequences' must be"),
        ({"thinking": {}}, "'thinking.type' is required"),
        ({"tools": [{"type": "web_search_20250305"}]}, "'tools[0]' has the type 'web_search_2"),
        (
            {"tools": [{"type": "tool_search_tool_regex"}, WEATHER | {"input_schema": 7}]},
            "'tools[1].input_schema' must be an object",
        ),
        ({"tool_choice": {"type": "tool", "name": "f"}}, "'tool_choice.name' is 'f'"),
        ({"tool_choice": "auto"}, "'tool_choice' must be an object"),
        (schema_format({"not": {"type": "string"}}), "'output_config.format"),
        (
            schema_format(CITY) | {"messages": [*user("a"), message("assistant", "{")]},
            "'output_config.format' cannot go with",
        ),
        ({"mcp_servers": [{}]}, "'mcp_servers' is not supported"),
        ({"n": 2}, "'n' is supported only as 1"),
    ],
)
def test_errors_name_the_field_as_it_was_sent(thinking_server, fields, words):
    for path in (MESSAGES, MESSAGES + "/count_tokens"):
        status, data = thinking_server.request(path, {"messages": user("Hi")} | fields)
        reply = json.loads(data)
        assert (status, reply["type"]) == (400, "error")
        assert reply["error"]["type"] == "invalid_request_error"
        assert reply["error"]["message"].startswith(words)


def test_overflow_has_the_words_that_claude_code_reads(client):
    messages = user("~" * 3000)
    count = client.messages.count_tokens(model="any", messages=messages).input_tokens
    with pytest.raises(anthropic.BadRequestError, match=f"too long: {count} tokens > 2048 maximum"):
        ask(client, True, messages=messages)


def test_keys_and_the_errors_before_a_body_is_read(tiny_model):
    with Server(tiny_model, "--threads", 1, "--api-key", "secret") as server:
        for key in ("api_key", "auth_token"):
            with anthropic_client(server, **{key: "secret"}) as client:
                assert ask(client, False, max_tokens=1).usage.output_tokens == 1
        known = {"x-api-key": "secret"}
        for path, headers, expected in [
            (MESSAGES, {"x-api-key": "other"}, (401, "authentication_error")),
            (MESSAGES + "/count_tokens", {}, (401, "authentication_error")),
            (MESSAGES + "/batches", known, (404, "not_found_error")),
            (MESSAGES, known | {"Content-Length": 1 << 40}, (413, "request_too_large")),
            (MESSAGES, known, (400, "invalid_request_error")),
        ]:
            status, _, data = exchange(server, head(path, {"Content-Length": 0} | headers))
            reply = json.loads(data)
            assert (reply["type"], status, reply["error"]["type"]) == ("error", *expected)
