"""The manual's lines for the openai and anthropic packages. tests/server tests them in full."""

from clients.manual import EXAMPLES


def test_the_manual_has_no_untested_client():
    assert list(EXAMPLES) == [
        "openai",
        "anthropic",
        "pydantic-ai",
        "LangChain",
        "litellm",
        "llm",
        "aider",
    ]


def test_openai_gets_one_answer_on_both_routes(manual, capsys):
    manual.run_python("openai")
    from_chat, from_responses = capsys.readouterr().out.splitlines()
    assert "Paris" in from_chat
    assert from_responses == from_chat


def test_anthropic_chats(manual, capsys):
    manual.run_python("anthropic")
    assert "Paris" in capsys.readouterr().out
