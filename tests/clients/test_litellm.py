"""litellm, with the server as one of OpenAI's kind."""

import json

import pytest
from pydantic import TypeAdapter

from clients.tasks import (
    QUESTION,
    TOO_LONG,
    WEATHER_QUESTION,
    City,
    rounds_that_hit_the_cache,
    weather,
)


def asked(text):
    return [{"role": "user", "content": text}]


@pytest.fixture(params=[False, True], ids=["whole", "streamed"])
def complete(request, manual, capsys):
    import litellm

    options = manual.run_python("litellm")["server"] | {"max_tokens": 100}
    assert "Paris" in capsys.readouterr().out

    def whole(messages, **fields):
        return litellm.completion(messages=messages, **options, **fields)

    def streamed(messages, **fields):
        chunks = whole(messages, stream=True, stream_options={"include_usage": True}, **fields)
        return litellm.stream_chunk_builder(list(chunks))

    return streamed if request.param else whole


def test_a_reply_shows_the_hit(complete):
    reply = complete(asked(QUESTION))
    assert "Paris" in reply.choices[0].message.content
    assert reply.usage.prompt_tokens_details.cached_tokens == reply.usage.prompt_tokens - 1


def test_typed_output(complete):
    text = complete(asked(QUESTION), response_format=City).choices[0].message.content
    assert City.model_validate_json(text).model_dump() == json.loads(text)


def test_every_round_of_a_tool_loop_hits_the_cache(complete, server):
    function = {"name": "weather", "parameters": TypeAdapter(weather).json_schema()}
    tools = {"tools": [{"type": "function", "function": function}], "parallel_tool_calls": False}
    history = asked(WEATHER_QUESTION)
    with rounds_that_hit_the_cache(server, 3):
        for _ in range(2):
            message = complete(history, tool_choice="required", **tools).choices[0].message
            (call,) = message.tool_calls
            result = weather(**json.loads(call.function.arguments))
            history += [message, {"role": "tool", "tool_call_id": call.id, "content": result}]
        answer = complete(history, tool_choice="none", **tools).choices[0].message
    assert answer.content and not answer.tool_calls


def test_an_overflow_is_recognized(complete):
    import litellm

    with pytest.raises(litellm.ContextWindowExceededError):
        complete(asked(TOO_LONG))
