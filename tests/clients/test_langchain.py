"""LangChain's ChatOpenAI."""

import pytest

from clients.tasks import (
    QUESTION,
    TOO_LONG,
    WEATHER_QUESTION,
    City,
    rounds_that_hit_the_cache,
    weather,
)


@pytest.fixture
def model(manual, capsys):
    model = manual.run_python("LangChain")["model"]
    assert "Paris" in capsys.readouterr().out
    return model.model_copy(update={"max_tokens": 100})


def test_a_stream_has_the_same_text_and_shows_the_hit(model):
    first, *rest = model.stream(QUESTION, stream_usage=True)
    whole = sum(rest, first)
    assert sum(bool(chunk.content) for chunk in rest) > 1
    assert whole.content == model.invoke(QUESTION).content
    usage = whole.usage_metadata
    assert usage["input_token_details"]["cache_read"] == usage["input_tokens"] - 1


@pytest.mark.parametrize("method", ["json_schema", "function_calling"])
def test_typed_output(model, method):
    assert isinstance(model.with_structured_output(City, method=method).invoke(QUESTION), City)


@pytest.mark.parametrize("streams", [False, True], ids=["whole", "streamed"])
def test_every_round_of_a_tool_loop_hits_the_cache(model, server, streams):
    from langchain_core.tools import tool

    history = [WEATHER_QUESTION]
    with rounds_that_hit_the_cache(server, 3):
        for choice in "required", "weather", "none":
            bound = model.bind_tools([weather], tool_choice=choice, parallel_tool_calls=False)
            first, *rest = bound.stream(history) if streams else [bound.invoke(history)]
            reply = sum(rest, first)
            assert len(reply.tool_calls) == (choice != "none")
            history += [reply, *map(tool(weather).invoke, reply.tool_calls)]
    assert "sunny" in history[-2].content and reply.content


def test_an_overflow_is_recognized(model):
    from langchain_core.exceptions import ContextOverflowError

    with pytest.raises(ContextOverflowError):
        model.invoke(TOO_LONG)
    with pytest.raises(ContextOverflowError):
        list(model.stream(TOO_LONG))
