"""Published chat templates, in our Jinja and in Python's."""

import json
import re

import pytest
from chat.test_chat import run

from support.tool_models import HYBRIDS, write_tool_files

WEATHER = {
    "name": "get_weather",
    "description": 'The "weather" in a city,\nin °C or <°F>',
    "parameters": {
        "type": "object",
        "properties": {
            "city": {"type": "string", "description": "Its name"},
            "unit": {"type": "string", "enum": ["c", "f"], "default": "c", "description": "A unit"},
            "days": {"type": "array", "items": {"type": "integer"}, "description": "From today"},
            "place": {
                "type": "object",
                "description": "Where",
                "properties": {"latitude": {"type": ["number", "null"], "description": "North"}},
                "required": ["latitude"],
            },
        },
        "required": ["city"],
    },
}
CLOCK = {
    "name": "now",
    "description": "The time",
    "parameters": {"type": "object", "properties": {}},
}
TOOLS = [{"type": "function", "function": function} for function in (WEATHER, CLOCK)]
ARGUMENTS = {
    "unit": "c",
    "city": 'Köln\'s "Dom"',
    "days": [1, 2.5],
    "place": {"a": None, "b": True},
}


def say(role, content, **more):
    return {"role": role, "content": content, **more}


def call(number, name, arguments):
    function = {"name": name, "arguments": arguments}
    return {"id": f"call0000{number}", "type": "function", "function": function}


SYSTEM, QUESTION = say("system", "Be brief.\n"), say("user", " Wie ist's in 東京? ")
ANSWER, AGAIN = say("assistant", "Warm. "), say("user", "And tomorrow?")
CALLS = [call(1, "get_weather", ARGUMENTS), call(2, "now", {})]
RESULTS = [
    say("tool", '{"degrees": 21}', tool_call_id="call00001", name="get_weather"),
    say("tool", "12:00", tool_call_id="call00002", name="now"),
]
ONE_CALL = [QUESTION, say("assistant", "", tool_calls=CALLS[:1]), RESULTS[0]]
TWO_CALLS = [
    QUESTION,
    say("assistant", "Wait.", tool_calls=CALLS, reasoning_content="Hm."),
    *RESULTS,
]
THOUGHTS = [
    *(QUESTION, say("assistant", "<think>\nHm.\n</think>\n\nWarm.")),
    *(AGAIN, say("assistant", "Cold.", reasoning_content="\nLet me see.\n")),
]
CHATS = {
    "question": {"messages": [QUESTION]},
    "turns": {"messages": [SYSTEM, QUESTION, ANSWER, AGAIN]},
    "closed": {"messages": [QUESTION, ANSWER], "add_generation_prompt": False},
    "late system": {"messages": [QUESTION, ANSWER, SYSTEM, AGAIN]},
    "no thinking": {"messages": [SYSTEM, QUESTION], "enable_thinking": False},
    "thoughts": {"messages": THOUGHTS, "add_generation_prompt": False},
    "old thoughts": {"messages": [*THOUGHTS, QUESTION], "enable_thinking": True},
    "tools": {"messages": [SYSTEM, QUESTION], "tools": TOOLS},
    "one call": {"messages": ONE_CALL, "tools": TOOLS},
    "after a call": {"messages": [SYSTEM, *ONE_CALL, ANSWER, AGAIN], "tools": TOOLS},
    "two calls": {"messages": TWO_CALLS, "tools": TOOLS},
}
DEFAULTS = {"bos_token": "<s>", "eos_token": "</s>", "tools": None, "add_generation_prompt": True}
# These pass the result of `map` to `tojson`, which Python refuses and we do not.
NEED_LISTS = {"llama-cpp-deepseek-r1"}


def render(python, source, variables):
    """None if the template refuses."""
    try:
        return python(source, variables)
    except Exception:
        return None


def test_every_template_renders_as_in_python(peer_models, ours, python):
    faults, n_rendered = [], 0
    for path in sorted((peer_models / "templates").glob("*.jinja")):
        source = path.read_text()
        for name, chat in CHATS.items():
            variables = DEFAULTS | chat
            wanted, reply = render(python, source, variables), ours(source, variables)
            text = reply.get("text")
            n_rendered += text is not None
            if text is None:
                assert re.match(r"line \d+: .", reply["error"])
            if text == wanted or (wanted is None and path.stem in NEED_LISTS):
                continue
            if text != render(python, source, variables):  # in case midnight came between
                faults.append(f"{path.stem}, {name}: {reply.get('error', 'another text')}")
    assert not faults, "\n".join(faults)
    assert n_rendered > 750


def as_sent(message):
    """Clients send arguments as a string."""
    calls = [
        call(index + 1, each["function"]["name"], json.dumps(each["function"]["arguments"]))
        for index, each in enumerate(message.get("tool_calls", []))
    ]
    return message | {"tool_calls": calls}


@pytest.mark.parametrize("family", sorted(HYBRIDS.keys() - {"lfm2"}))
def test_adapting_a_hybrids_conversation_changes_no_byte(peer_models, python, tmp_path, family):
    """LFM2's template is left out, as it shows no calls."""
    template, end, _, _ = HYBRIDS[family]
    source = (peer_models / "templates" / f"{template}.jinja").read_text()
    requests, wanted = [], []
    for name in ("question", "turns", "old thoughts", "tools", "after a call", "two calls"):
        for on in (True,) if family == "nano2" else (True, False):
            chat, switch = CHATS[name], {"enable_thinking": on}
            sent = list(map(as_sent, chat["messages"]))
            requests.append(
                chat | {"messages": sent, "adapt": True, "chat_template_kwargs": switch}
            )
            named = [
                each
                | ({"thinking": each["reasoning_content"]} if "reasoning_content" in each else {})
                for each in chat["messages"]
            ]
            tokens = {"bos_token": "<|im_start|>", "eos_token": end}
            wanted.append(python(source, DEFAULTS | chat | tokens | switch | {"messages": named}))
    replies = run(write_tool_files(tmp_path, family, peer_models), *requests)
    assert [reply["text"] for reply in replies] == wanted
