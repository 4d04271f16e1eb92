"""Reasoning in every chat dialect: stop strings, blocks that never close, switches and budgets."""

import json

import pytest
from server.dialects import MESSAGES, RESPONSES, stream_of
from server.wire import CHAT, END, refusal, script, stream, user
from tokenizers import Tokenizer

from support.models import write_tiny_model
from support.program import Server
from support.tool_models import byte_tokenizer, write_tool_model

CALL_TEXT = '<tool_call>\n{"name": "now", "arguments": {}}\n</tool_call>'
ADDED = [
    "<think>",
    "</think>",
    "One. STOP two.",
    "\n\nThree. STOP four.",
    CALL_TEXT,
    " <tool_call>?",
]
THINK, END_THINK, THOUGHT, ANSWER, CALL, BROKEN_CALL = range(512, 512 + len(ADDED))
# It has no end token, which the prompt's penalty would keep out of a scripted reply.
TEMPLATE = """
{%- for m in messages %}{{ m.role }}: {{ m.content }};{% endfor %}
{%- if opens %}<think>{% elif enable_thinking is false %}<think></think>
{%- elif enable_thinking %}Think.{% endif %}"""
DIALECTS = pytest.mark.parametrize("path", [CHAT, MESSAGES, RESPONSES])


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = write_tiny_model(tmp_path_factory.mktemp("reasoning"), vocab_size=520)
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    tokenizer.add_tokens(ADDED)
    tokenizer.save(str(folder / "tokenizer.json"))
    (folder / "chat_template.jinja").write_text(TEMPLATE)
    return folder


@pytest.fixture(scope="module")
def server(model):
    with Server(model, "--threads", 1) as started:
        yield started


def request(path, **fields):
    return {"input" if path == RESPONSES else "messages": user("Hi"), "temperature": 0} | fields


def tools(path):
    function = {"name": "now"}
    shapes = {CHAT: {"type": "function", "function": function}, MESSAGES: function}
    return [shapes.get(path, {"type": "function"} | function)]


def chat_parts(server, body):
    choice = server.call(CHAT, body)["choices"][0]

    def parts(messages):
        texts = [
            "".join(m.get(k) or "" for m in messages) for k in ("reasoning_content", "content")
        ]
        calls = [call for m in messages for call in m.get("tool_calls", []) if "id" in call]
        return *texts, [call["function"]["name"] for call in calls]

    deltas = [chunk["choices"][0]["delta"] for chunk in stream(server, CHAT, body)]
    return parts([choice["message"]]), parts(deltas), choice["finish_reason"] == "length"


def anthropic_parts(server, body):
    reply = server.call(MESSAGES, body)

    def parts(blocks):
        texts = ["".join(block.get(key, "") for block in blocks) for key in ("thinking", "text")]
        return *texts, [block["name"] for block in blocks if "name" in block]

    events = stream_of(server, MESSAGES, body)
    pieces = [event.get("content_block") or event.get("delta", {}) for event in events]
    return parts(reply["content"]), parts(pieces), reply["stop_reason"] == "max_tokens"


def responses_parts(server, body):
    reply = server.call(RESPONSES, body)
    contents = [part for item in reply["output"] for part in item.get("content", [])]
    events = stream_of(server, RESPONSES, body)
    kinds = ("reasoning_text", "output_text")
    plain = ["".join(part["text"] for part in contents if part["type"] == kind) for kind in kinds]
    sent = [
        "".join(e["delta"] for e in events if e["type"] == f"response.{k}.delta") for k in kinds
    ]
    items = [event["item"] for event in events if event["type"] == "response.output_item.done"]
    return (
        (*plain, [item["name"] for item in reply["output"] if "name" in item]),
        (*sent, [item["name"] for item in items if "name" in item]),
        reply["status"] == "incomplete",
    )


def reply_to(server, path, tokens, opens=False, **fields):
    """The reasoning, the answer, the functions called, and whether the limit ended the reply. The
    model's wish is to say `tokens`, and a stream must hold the same."""
    body = request(path, enable_thinking=True, chat_template_kwargs={"opens": opens})
    read = {CHAT: chat_parts, MESSAGES: anthropic_parts, RESPONSES: responses_parts}[path]
    plain, streamed, was_cut = read(server, body | script(tokens) | fields)
    assert plain == streamed
    return *plain, was_cut


@DIALECTS
@pytest.mark.parametrize("opens", [False, True])
@pytest.mark.parametrize("with_tools", [False, True])
def test_a_stop_string_applies_to_the_answer_alone(server, path, opens, with_tools):
    tokens = [THINK, THOUGHT, END_THINK, ANSWER][opens:]
    fields = {"stop": ["STOP", "\n\n", "<"], "tools": tools(path) if with_tools else None}
    reply = reply_to(server, path, tokens, opens, **fields)
    assert reply == ("One. STOP two.", "Three. ", [], False)


@DIALECTS
@pytest.mark.parametrize("opens", [False, True])
@pytest.mark.parametrize("with_tools", [False, True])
def test_a_turn_that_ends_inside_the_block_has_an_answer(server, path, opens, with_tools):
    def reply(tokens, **fields):
        return reply_to(server, path, tokens, opens, tools=tools(path) * with_tools, **fields)

    tokens, thought = [THINK, THOUGHT, END][opens:], "One. STOP two."
    assert reply(tokens) == (thought, thought, [], False)
    assert reply(tokens, stop="STOP") == (thought, "One. ", [], False)
    assert reply(tokens[:-1]) == (thought, "", [], True)


@DIALECTS
@pytest.mark.parametrize("opens", [False, True])
def test_a_call_in_a_block_is_made_only_if_the_turn_ends_there(server, path, opens):
    def reply(*tokens):
        return reply_to(server, path, [THINK, *tokens][opens:], opens, tools=tools(path))

    assert reply(THOUGHT, CALL, END) == ("One. STOP two.", "", ["now"], False)
    assert reply(CALL, END_THINK, THOUGHT, END) == (CALL_TEXT, "One. STOP two.", [], False)
    assert reply(CALL) == (CALL_TEXT, "", [], True)
    assert reply(BROKEN_CALL, END)[2:] == ([], True)  # the grammar does not let it end there


def prompt_size(server, path, **fields):
    counter = {CHAT: "/tokenize", MESSAGES: path + "/count_tokens"}.get(
        path, path + "/input_tokens"
    )
    counted = server.call(counter, request(path, **fields))
    usage = server.call(path, request(path, max_tokens=0, reuse="off", **fields))["usage"]
    assert usage["cache"]["computed_tokens"] == counted.get("count", counted.get("input_tokens"))
    return usage["cache"]["computed_tokens"]


@DIALECTS
def test_each_spelling_of_the_switch_is_heeded(server, path):
    sizes = {
        on: prompt_size(server, path, chat_template_kwargs={"enable_thinking": on})
        for on in (True, False)
    }
    assert len({*sizes.values(), prompt_size(server, CHAT)}) == 3
    for on, size in sizes.items():
        effort = "low" if on else "none"
        for fields in [
            {"enable_thinking": on},
            {"think": on},
            {"think": effort},
            {"thinking": {"type": "enabled" if on else "disabled"}},
            {"reasoning": {"effort": effort}},
            {"reasoning": {"enabled": on}},
            {"reasoning_effort": effort},
            {"reasoning_effort": "high", "think": on},
            {"think": not on, "chat_template_kwargs": {"enable_thinking": on}},
        ]:
            assert prompt_size(server, path, **fields) == size, fields


def test_an_effort_becomes_the_nearest_that_the_template_takes(tmp_path):
    """Qwen3.8's template knows three, and refuses any other."""
    folder = write_tiny_model(tmp_path)
    (folder / "chat_template.jinja").write_text(
        "{% set marks = {'low': 1, 'medium': 2, 'xhigh': 3, 'unsaid': 0} %}"
        "{{ '<|im_end|>' * marks[reasoning_effort | default('unsaid')] }}"
        "{{ '<|im_end|>' * 10 if low_effort }}{{ '<|im_end|>' * 20 if medium_effort }}"
        "{{ messages[0].content }}"
    )
    wanted = {"none": 0, "minimal": 31, "low": 31, "medium": 22, "high": 3, "xhigh": 3, "max": 3}
    thinks, medium = {"thinking": {"type": "adaptive"}}, {"output_config": {"effort": "medium"}}
    own = {"reasoning_effort": "high", "chat_template_kwargs": {"reasoning_effort": "low"}}
    cases = [(CHAT, {"reasoning_effort": name}, count) for name, count in wanted.items()]
    cases += [(CHAT, own, 1), (CHAT, {"reasoning_effort": "max", "think": "medium"}, 22)]
    cases += [(RESPONSES, {"reasoning": {"effort": "medium"}}, 22)]
    cases += [(MESSAGES, thinks | medium, 22), (MESSAGES, medium, 0)]
    with Server(folder, "--threads", 1) as server:
        plain = prompt_size(server, CHAT)
        for path, fields, count in cases:
            assert prompt_size(server, path, **fields) == plain + count, fields


def test_a_template_whose_switch_is_named_thinking(tmp_path):
    folder = write_tiny_model(tmp_path)
    (folder / "chat_template.jinja").write_text("{{ messages[0].content }}{{ '!' if thinking }}")
    with Server(folder, "--threads", 1) as server:
        on, off = (prompt_size(server, CHAT, enable_thinking=value) for value in (True, False))
    assert on == off + 1


@DIALECTS
def test_granites_answer_comes_without_its_tags(tmp_path, peer_models, path):
    folder = write_tool_model(tmp_path, "granite", peer_models)
    tokenizer = byte_tokenizer("granite")
    pieces = ["<think>~", "^</think><res", "ponse>So.", " On</response>"]
    tokenizer.add_tokens(pieces)
    tokenizer.save(str(folder / "tokenizer.json"))
    tokens = [tokenizer.token_to_id(piece) for piece in pieces]
    with Server(folder, "--threads", 1) as server:
        assert reply_to(server, path, tokens)[:2] == ("~^", "So. On")
        assert reply_to(server, path, tokens, stop=["res", "On"])[:2] == ("~^", "So. ")


@pytest.mark.parametrize(
    ("fields", "param"),
    [
        ({"enable_thinking": "no"}, "enable_thinking"),
        ({"think": "hard"}, "think"),
        ({"thinking": {"type": "off"}}, "thinking.type"),
        ({"reasoning": "none"}, "reasoning"),
        ({"reasoning": {"enabled": 0}}, "reasoning.enabled"),
        ({"thinking_budget_tokens": -2}, "thinking_budget_tokens"),
        ({"separate_reasoning": False}, "separate_reasoning"),
        ({"reasoning_format": "none"}, "reasoning_format"),
    ],
)
def test_what_cannot_be_heeded_is_refused_by_name(server, fields, param):
    for path in (CHAT, RESPONSES):
        assert refusal(server, path, request(path, **fields))["param"] == param


def test_the_reasoning_can_be_left_out(server, tiny_server):
    tokens = [THINK, THOUGHT, END_THINK, ANSWER, END]
    for fields in ({"include_reasoning": False}, {"reasoning": {"exclude": True}}):
        assert reply_to(server, CHAT, tokens, **fields) == ("", "Three. STOP four.", [], False)
        assert (
            refusal(server, RESPONSES, request(RESPONSES, **fields))["code"] == "unsupported_value"
        )
    # Of a model that does not reason, these ask nothing.
    tiny_server.call(CHAT, request(CHAT, max_tokens=1, reasoning_format="none"))


@DIALECTS
@pytest.mark.parametrize("with_tools", [False, True])
def test_the_block_closes_at_its_budget(server, path, with_tools):
    for budget in [
        {"thinking_budget_tokens": 2},
        {"thinking": {"type": "enabled", "budget_tokens": 2}, "thinking_token_budget": 9},
        {"reasoning": {"max_tokens": 2}},
    ]:
        fields = budget | {"max_tokens": 9, "tools": tools(path) * with_tools}
        reply = reply_to(server, path, [THINK, THOUGHT, ANSWER, END], **fields)
        assert reply == ("One. STOP two.", "Three. STOP four.", [], False)


def test_a_budget_spells_a_marker_that_is_no_token(tmp_path):
    folder = write_tiny_model(tmp_path)
    (folder / "chat_template.jinja").write_text("{{ messages[0].content }}<think>")
    form = {"type": "json_schema", "json_schema": {"schema": {"const": [1]}}}
    body = request(CHAT, thinking_budget=3, max_tokens=60, response_format=form)
    with Server(folder, "--threads", 1) as server:
        said = server.call(CHAT, body)["choices"][0]["message"]
    assert said["reasoning_content"] and json.loads(said["content"]) == [1]
