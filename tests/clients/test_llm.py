"""llm, on its command line and as a library."""

import json
import re
import shlex

import pytest

from clients.manual import shell
from clients.tasks import (
    QUESTION,
    TOO_LONG,
    WEATHER_QUESTION,
    City,
    rounds_that_hit_the_cache,
    weather,
)


@pytest.fixture
def answer(manual):
    return shell(manual.example("llm"))


def test_a_chat_goes_on_from_the_cache(answer):
    assert "Paris" in answer
    output = shell("llm -c -u 'And of Italy?'")
    assert "Rome" in output
    assert int(re.search(r'"cached_tokens": (\d+)', output)[1]) > 0


def test_the_stream_has_the_text_of_a_whole_reply(answer):
    assert shell(f"llm -m reprise --no-stream '{QUESTION}'") == answer


def test_typed_output(answer):
    schema = shlex.quote(json.dumps(City.model_json_schema()))
    text = shell(f"llm -m reprise --schema {schema} '{QUESTION}'")
    assert City.model_validate_json(text).model_dump() == json.loads(text)


def test_every_round_of_a_tool_loop_hits_the_cache(answer, server):
    """llm has no option for tool_choice, and so small a model calls no tool by itself."""
    import llm

    model, choices, results = llm.get_model("reprise"), ["required", "required", "none"], []
    build = model.build_kwargs
    model.build_kwargs = lambda *arguments: (
        build(*arguments) | {"tool_choice": choices.pop(0), "parallel_tool_calls": False}
    )
    with rounds_that_hit_the_cache(server, 3):
        text = model.chain(
            WEATHER_QUESTION,
            tools=[weather],
            options={"max_tokens": 100},
            after_call=lambda tool, call, result: results.append(result.output),
        ).text()
    assert text and ["sunny" in result for result in results] == [True, True]


def test_an_overflow_is_shown(answer):
    assert "maximum context length is 2048" in shell("! llm -m reprise", TOO_LONG)
