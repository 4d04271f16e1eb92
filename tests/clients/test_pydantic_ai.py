"""pydantic-ai, in each of the three dialects."""

import pytest

from clients.tasks import (
    QUESTION,
    TOO_LONG,
    WEATHER_QUESTION,
    City,
    rounds_that_hit_the_cache,
    weather,
)


@pytest.fixture(params=["responses", "chat", "anthropic"])
def agent(request, manual):
    from pydantic_ai import Agent
    from pydantic_ai.models.anthropic import AnthropicModel
    from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel
    from pydantic_ai.providers.anthropic import AnthropicProvider
    from pydantic_ai.providers.openai import OpenAIProvider

    url = manual.server.url
    if request.param == "anthropic":
        model = AnthropicModel("m", provider=AnthropicProvider(base_url=url, api_key="none"))
    else:
        kind = OpenAIChatModel if request.param == "chat" else OpenAIResponsesModel
        model = kind("m", provider=OpenAIProvider(base_url=f"{url}/v1", api_key="none"))
    return Agent(model, model_settings={"max_tokens": 100})


def test_the_manuals_example(manual, capsys):
    manual.run_python("pydantic-ai")
    assert "Paris" in capsys.readouterr().out


def test_a_chat_goes_on_from_the_cache(agent):
    first = agent.run_sync(QUESTION)
    second = agent.run_sync("And of Italy?", message_history=first.all_messages())
    assert "Paris" in first.output and "Rome" in second.output
    assert second.usage.cache_read_tokens > first.usage.input_tokens


def test_a_stream_has_the_same_text(agent):
    pieces = list(agent.run_stream_sync(QUESTION).stream_text(delta=True, debounce_by=None))
    assert len(pieces) > 1
    assert "".join(pieces) == agent.run_sync(QUESTION).output


def test_typed_output_through_a_tool(agent):
    assert isinstance(agent.run_sync(QUESTION, output_type=City).output, City)


@pytest.mark.parametrize("streams", [False, True], ids=["whole", "streamed"])
def test_every_round_of_a_tool_loop_hits_the_cache(agent, server, streams):
    async def drain(context, events):
        async for _ in events:
            pass

    agent.tool_plain(weather)
    with rounds_that_hit_the_cache(server, 3):
        result = agent.run_sync(
            WEATHER_QUESTION,
            output_type=City,
            model_settings=lambda context: {
                "tool_choice": ["weather" if context.run_step < 3 else "final_result"],
                "parallel_tool_calls": False,
            },
            event_stream_handler=drain if streams else None,
        )
    assert isinstance(result.output, City)
    assert result.usage.tool_calls == 2


def test_an_overflow_is_recognized(agent):
    from pydantic_ai.exceptions import ModelContextWindowExceededError

    with pytest.raises(ModelContextWindowExceededError):
        agent.run_sync(TOO_LONG)
