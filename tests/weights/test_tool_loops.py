"""Published models finish a tool loop that nothing forces on them. `./dev weights` runs this."""

import json

import pytest
from server.talk import message
from server.wire import CHAT, cached

from support.models import download
from support.program import Server
from support.tool_models import function

SMOLLM3, GRANITE = "HuggingFaceTB/SmolLM3-3B", "ibm-granite/granite-3.3-2b-instruct"
SMALL_GRANITE = "ibm-granite/granite-3.1-1b-a400m-instruct"
WEATHER = function("get_weather", {"city": {"type": "string"}}, description="A city's weather")
RULES, QUESTION = message("system", "Be brief."), message("user", "What is the weather in Toledo?")


@pytest.fixture(scope="module", params=[SMOLLM3, GRANITE, SMALL_GRANITE])
def name(request):
    return request.param


@pytest.fixture(scope="module")
def server(name):
    with Server(download(name), "--cache-size", "400M") as started:
        yield started


def send(server, messages, **fields):
    body = {"messages": messages, "temperature": 0, "max_tokens": 600}
    return server.call(CHAT, body | fields)


@pytest.mark.parametrize("rules", [[], [RULES]], ids=["alone", "with rules"])
@pytest.mark.parametrize("thinks", [False, True], ids=["at once", "thinking"])
def test_a_call_is_made_is_a_hit_and_its_result_is_used(name, server, rules, thinks):
    fields = {"tools": [WEATHER], "enable_thinking": thinks}
    first = send(server, [*rules, QUESTION], **fields)
    said = first["choices"][0]["message"]
    [call] = said["tool_calls"]
    assert json.loads(call["function"]["arguments"]) == {"city": "Toledo"}
    assert ("reasoning_content" in said) == (thinks and name == SMOLLM3)

    result = message("tool", '{"sky": "clear", "celsius": 31}', tool_call_id=call["id"])
    last = send(server, [*rules, QUESTION, said, result], **fields)
    assert cached(last) >= first["usage"]["total_tokens"] - 1
    assert last["choices"][0]["finish_reason"] == "stop"
    answer = last["choices"][0]["message"]["content"]
    assert "31" in answer and "<" not in answer


def test_reasoning_comes_apart_from_the_answer(name, server):
    if name == SMALL_GRANITE:
        pytest.skip("it does not reason")
    reply = send(server, [RULES, message("user", "What is 2 + 2?")], enable_thinking=True)
    said = reply["choices"][0]["message"]
    assert said["reasoning_content"] and "4" in said["content"] and "<" not in said["content"]
