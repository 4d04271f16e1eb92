"""The library's prompt for a chat is the server's, and loses nothing that a template ignores."""

import json

import pytest

from support.models import TEMPLATE, write_tiny_model
from support.program import Server, driver, output
from support.tool_models import LOOK

QUESTION = {"role": "user", "content": "Where is it?"}
CALL = {"id": "c1", "type": "function", "function": {"name": "look", "arguments": '{"at": 41}'}}
TOOL_LOOP = [
    QUESTION,
    {"role": "assistant", "tool_calls": [CALL]},
    {"role": "tool", "tool_call_id": "c1", "content": "In Toledo."},
]
TWO_SYSTEMS = [
    {"role": "system", "content": "Be brief."},
    QUESTION,
    {"role": "system", "content": "Speak Spanish."},
]
FIRST_SYSTEM_ONLY = TEMPLATE.replace(
    "in messages %}",
    "in messages %}{% if m.role == 'system' and not loop.first %}{% continue %}{% endif %}",
)


@pytest.mark.parametrize(
    ("template", "messages", "tools", "shown"),
    [
        (TEMPLATE, [QUESTION], [LOOK], ["It helps."]),
        (TEMPLATE, TOOL_LOOP, [LOOK], ['{"at": 41}', "In Toledo."]),
        (FIRST_SYSTEM_ONLY, TWO_SYSTEMS, [], ["Be brief.", "Speak Spanish."]),
    ],
    ids=["tools", "calls", "a later system message"],
)
def test_what_the_template_would_drop_is_in_the_prompt(tmp_path, template, messages, tools, shown):
    model = write_tiny_model(tmp_path)
    (model / "chat_template.jinja").write_text(template)
    prompt = output(driver("api_chat"), model, json.dumps(messages), json.dumps(tools))
    assert all(text in prompt for text in shown), prompt
    with Server(model) as server:
        tokens = server.call("/tokenize", {"messages": messages, "tools": tools})["tokens"]
        assert server.call("/detokenize", {"tokens": tokens})["content"] == prompt


@pytest.mark.parametrize(("opening", "text"), [("", ""), ("<think>\n", "xxxx")])
def test_a_stop_string_does_not_count_in_reasoning(tmp_path, opening, text):
    model = write_tiny_model(tmp_path)
    template = TEMPLATE.replace("assistant\n", "assistant\n" + opening)
    (model / "chat_template.jinja").write_text(template)
    assert output(driver("api_stops"), model) == text


def test_a_chat_that_cannot_fit_is_refused_untokenized(tiny_model):
    assert "too long (at least" in output(driver("api_oversized"), tiny_model)
