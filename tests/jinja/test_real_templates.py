"""Published chat templates, in our Jinja and in Python's."""

import re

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
