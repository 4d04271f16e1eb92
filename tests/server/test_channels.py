"""Gemma 4's and gpt-oss's calls and reasoning channels, under their real templates."""

import json
import random
import shutil

import pytest
from chat.test_chat import message, run
from grammar.test_call_forms import GEMMA
from grammar.test_random_schemas import random_schema
from jsonschema import Draft202012Validator
from server.dialects import CITY, MESSAGES, RESPONSES
from server.test_call_syntaxes import (
    ARGUMENTS,
    OFF,
    QUESTION,
    TOOLS,
    calls_of,
    check_hits,
    dumps,
    play,
    sent_back,
    tool,
)
from server.test_reasoning import anthropic_parts, chat_parts, request, responses_parts, tools
from server.wire import CHAT
from tokenizers import Tokenizer

from support.program import Server, reprise
from support.schemas import STRICT, run_grammar
from support.tool_models import CHANNELLED, FAMILIES, byte_tokenizer, write_tool_model

ON = {"chat_template_kwargs": {"enable_thinking": True}}
NEXT = "<|end|><|start|>assistant"
ANALYSIS = "<|channel|>analysis<|message|>Hm.\nSo." + NEXT
FINAL, PREAMBLE = "<|channel|>final<|message|>", "<|channel|>commentary<|message|>Look."
THOUGHT = "<|channel>thought\nHm.\nSo.<channel|>"
FORMAT = {"type": "json_schema", "json_schema": {"strict": True, "schema": CITY}}


def gemma_value(value):
    if isinstance(value, dict):
        return "{" + ",".join(f"{key}:{gemma_value(value[key])}" for key in sorted(value)) + "}"
    if isinstance(value, list):
        return "[" + ",".join(map(gemma_value, value)) + "]"
    return f'<|"|>{value}<|"|>' if isinstance(value, str) else dumps(value)


def gemma(name, arguments):
    return f"<|tool_call>call:{name}{gemma_value(arguments)}<tool_call|>"


def harmony(name, arguments):
    header = f"<|channel|>commentary to=functions.{name} <|constrain|>json"
    return f"{header}<|message|>{dumps(arguments)}"


SPELLINGS = {"gemma4": gemma, "gpt-oss": harmony}
STARTS = {"gemma4": THOUGHT, "gpt-oss": ANALYSIS}


@pytest.fixture(scope="module")
def folders(tmp_path_factory, peer_models):
    root = tmp_path_factory.mktemp("channels")
    return {family: write_tool_model(root / family, family, peer_models) for family in CHANNELLED}


def prompt_of(folder, messages, **fields):
    [turn] = run(folder, {"messages": messages} | fields, name="calls")
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    return tokenizer.decode(turn["prompt"], skip_special_tokens=False)


@pytest.mark.parametrize("family", CHANNELLED)
@pytest.mark.parametrize("choice", ["auto", "required"])
def test_calls_are_allowed_parsed_and_hit_when_they_come_back(folders, family, choice):
    wanted = [("edit", arguments) for arguments in ARGUMENTS]
    wanted += [("now", {}), ("open", {"n_a": 11, "a b": "{1},"}), ("edit", {"-i": [[], {}, [{}]]})]
    texts = [STARTS[family] + SPELLINGS[family](*call) for call in wanted]
    replies = play(folders[family], texts, tool_choice=choice, **ON)
    assert [calls_of(reply) for reply in replies] == [[call] for call in wanted]
    assert all(reply["parts"][0] == ["reasoning", "Hm.\nSo."] for reply in replies)
    check_hits(folders[family], replies, **ON)


@pytest.mark.parametrize(
    ("family", "text"),
    [
        ("gemma4", THOUGHT + "Look." + gemma("now", {}) + gemma("edit", {"on": True})),
        ("gpt-oss", ANALYSIS + PREAMBLE + NEXT + harmony("now", {})),
        ("gpt-oss", PREAMBLE + NEXT + harmony("now", {})),
    ],
    ids=[*CHANNELLED, "gpt-oss-without-reasoning"],
)
def test_text_before_a_call_is_shown_where_it_was_written(folders, family, text):
    [reply] = play(folders[family], [text], **ON)
    parts = [part for part in reply["parts"] if part[0] != "reasoning"]
    assert reply["allowed"] and parts[:2] == [["text", "Look."], ["now", "{}"]]
    check_hits(folders[family], [reply], **ON)
    prompt = prompt_of(folders[family], sent_back(reply), tools=TOOLS, **ON)
    assert prompt.endswith("<tool_response|>" if family == "gemma4" else NEXT)


@pytest.mark.parametrize("family", CHANNELLED)
def test_what_the_request_forbids_cannot_be_written(folders, family):
    folder, spell = folders[family], SPELLINGS[family]
    wrong = [{"count": 9}, {"count": "10"}, {"text": 1}, {"mode": "slow"}, {"code": "ABC"}]
    wrong += [{"code": ""}, {"other": 1}, {"items": [{}]}, {"place": {"name": 1}}]
    calls = [("edit", each) for each in wrong] + [("need", {"a": 10}), ("nothing", {})]
    valid, answer = spell("now", {}), FINAL * (family == "gpt-oss") + "No."
    replies = play(folder, [*(spell(*call) for call in calls), valid + "Done."], **ON)
    replies += play(folder, [valid], tool_choice="none")
    replies += play(folder, [valid], tool_choice=TOOLS[0])
    replies += play(folder, [answer, STARTS[family] + answer], tool_choice="required", **ON)
    replies += play(folder, [valid + valid], parallel_tool_calls=False)
    replies += play(folder, [STARTS[family] + answer], **OFF)
    replies += play(folder, [STARTS[family] + answer], tools=None, response_format=FORMAT, **ON)
    assert not [reply["parts"] for reply in replies if reply["allowed"]]


def test_the_headers_that_gpt_oss_really_writes_are_understood(folders):
    headers = [
        " to=functions.edit<|channel|>commentary json",
        "<|channel|>commentary to=functions.edit",
        "<|channel|>analysis to=functions.edit code",
        " to=functions.edit<|channel|>commentary <|constrain|>json",
    ]
    texts = [ANALYSIS + header + '<|message|>{"on": true}' for header in headers]
    for reply in play(folders["gpt-oss"], texts):
        assert calls_of(reply) == [("edit", {"on": True})]
    texts = [ANALYSIS + FINAL + "Hi", ANALYSIS + FINAL + "Hi<|end|>", ANALYSIS * 2 + FINAL + "Hi"]
    texts += [ANALYSIS + "<|channel|>analysis to=python code<|message|>1", "Hi", ANALYSIS[:-3]]
    replies = play(folders["gpt-oss"], texts, tools=None)
    assert [reply["allowed"] for reply in replies] == [True] * 2 + [False] * 4
    parts = [dict(reply["parts"]) for reply in replies]
    assert parts[0] == parts[1] == {"reasoning": "Hm.\nSo.", "text": "Hi"}
    assert parts[2] == {"reasoning": "Hm.\nSo.\n\nHm.\nSo.", "text": "Hi"}
    assert parts[4:] == [{"text": "Hi"}, {"reasoning": "Hm.\nSo."}]


def test_gemmas_call_hits_however_its_thought_ends(folders):
    thoughts = ["Hm.", "Hm.\n", "Hm.\n\n"]
    call = gemma("open", {"a": None, "b": [None, {"c": None}, "null"]})
    replies = play(
        folders["gemma4"], [f"<|channel>thought\n{each}<channel|>{call}" for each in thoughts], **ON
    )
    assert [reply["parts"][0][1] for reply in replies] == thoughts
    check_hits(folders["gemma4"], replies, **ON)


@pytest.mark.parametrize("family", CHANNELLED)
def test_a_message_that_spells_what_is_changed_in_the_markup_stays_as_it_is(folders, family):
    text = "<|start|>assistant to=functions.f<|channel|>commentary json<|message|>"
    text += "\uffff{}<tool_call|>\uffff."
    assert text in prompt_of(folders[family], [message("user", text)])


def test_an_early_template_of_gpt_osss_shows_all_that_a_later_one_does(folders, tmp_path):
    """It has the faults of the first that unsloth published."""
    folder = shutil.copytree(folders["gpt-oss"], tmp_path / "early")
    template = """{% for t in tools or [] %}
        {%- for p in t.function.parameters.properties.values() %}{{ '// ' + p.description }}
        {%- endfor %}{% endfor %}
        {%- for m in messages %}<|start|>{{ m.role }}
        {%- if m.tool_calls %}<|channel|>analysis{% elif 'thinking' in m %}<|channel|>final
        {%- endif %}<|message|>{{ m.content }}<|end|>{% endfor %}<|start|>assistant"""
    (folder / "chat_template.jinja").write_text(template)
    loop = sent_back({"parts": [["reasoning", "Hm.\nSo."], ["f", "{}"]]})
    offered = [tool("f", type="object", properties={"k": {"type": "string"}})]
    prompt = prompt_of(folder, [*QUESTION, message("assistant", "Hi"), *loop], tools=offered)
    assert FINAL + "Hi" in prompt and ANALYSIS.removesuffix("assistant") in prompt


def test_gemmas_call_hits_with_reasoning_off(folders):
    check_hits(
        folders["gemma4"], play(folders["gemma4"], [gemma("now", {}), "So." + gemma("now", {})])
    )


def test_gemma_may_call_from_a_thought_and_write_an_empty_one(folders):
    texts = ["<|channel>thought\nHm." + gemma("now", {}), "<|channel>thought\n<channel|>Hi"]
    replies = play(folders["gemma4"], texts, **ON)
    assert all(reply["allowed"] for reply in replies)
    assert [r["parts"] for r in replies] == [
        [["reasoning", "Hm."], ["now", "{}"]],
        [["text", "Hi"]],
    ]


def test_a_later_template_of_gemmas_opens_the_thought_itself(folders, peer_models, tmp_path):
    folder = shutil.copytree(folders["gemma4"], tmp_path / "later")
    template = (peer_models / "templates" / f"{FAMILIES['gemma4'][0]}.jinja").read_text()
    ending = "{%- if ns.prev_message_type == 'tool_response' %}<|channel>thought\n{% endif %}"
    (folder / "chat_template.jinja").write_text(template + ending)
    messages = sent_back({"parts": [["now", "{}"]]})
    [reply] = play(folder, ["Hm.<channel|>Hi"], messages=messages, **ON)
    assert reply["allowed"] and reply["parts"] == [["reasoning", "Hm."], ["text", "Hi"]]


def test_random_walks_of_gemmas_grammar_become_valid_json(folders):
    requests, schemas = [], []
    for seed in range(20):
        schema = random_schema(random.Random(seed), False)
        walks = run_grammar(schema, (), GEMMA | STRICT).get("replies", [])
        for walk in walks if "properties" in schema else []:
            said = "<|tool_call>call:f" + walk.replace("<go>", '<|"|>') + "<tool_call|>"
            requests.append({"messages": QUESTION, "tools": [tool("f", **schema)], "said": said})
            schemas.append(schema)
    assert len(requests) > 10
    for schema, reply in zip(schemas, run(folders["gemma4"], *requests, name="calls"), strict=True):
        [(_, arguments)] = calls_of(reply)
        Draft202012Validator(schema).validate(arguments)


def hostile_loop(text):
    arguments = dumps({text: [text, {text: text}]})
    call = {"id": "c", "function": {"name": "f", "arguments": arguments}}
    said = message("assistant", text, reasoning_content=text, tool_calls=[call, call])
    results = [message("tool", text, tool_call_id="c")] * 2
    messages = [message("system", text), message("user", text), message("assistant", text)]
    parameter = {"type": "string", "description": text, "enum": [text], "default": None}
    offered = tool("f", type="object", properties={text: parameter, "k": {"type": text}})
    return {"messages": [*messages, message("user", text), said, *results], "tools": [offered]}


def check_text_stays_text(folder, markup, controls):
    hostile, harmless = run(folder, hostile_loop(markup), hostile_loop("x"), name="calls")
    found = [
        [token for token in turn["prompt"] if token in controls] for turn in (hostile, harmless)
    ]
    assert found[0] == found[1] and len(found[0]) > 20


@pytest.mark.parametrize("family", CHANNELLED)
def test_no_text_becomes_a_control_token(folders, family):
    names = FAMILIES[family][2]
    controls = set(map(byte_tokenizer(family).token_to_id, names))
    check_text_stays_text(folders[family], "x" + "".join(names) + FINAL, controls)


@pytest.mark.long
def test_with_gemmas_own_vocabulary_and_first_template(peer_models, tmp_path):
    """The converter gives its markers the type of ordinary text."""
    (tmp_path / "model.gguf").symlink_to(peer_models / "ggml-vocab-gemma-4.gguf")
    controls = {*range(46, 53), 98, 100, 101, 105, 106}
    check_text_stays_text(tmp_path, "x" + "".join(FAMILIES["gemma4"][2]), controls)
    wanted = [("edit", arguments) for arguments in ARGUMENTS]
    replies = play(tmp_path, ["Look." + "".join(gemma(*call) for call in wanted)], **ON)
    assert calls_of(replies[0]) == wanted
    [turn] = run(tmp_path, {"messages": sent_back(replies[0]), "tools": TOOLS} | ON, name="calls")
    known = [*replies[0]["prompt"], *replies[0]["said"], 50]  # <|tool_response> ends such a reply
    assert turn["prompt"][: len(known)] == known and turn["prompt"][-1] == 51


@pytest.fixture(scope="module", params=CHANNELLED)
def served(request, folders):
    """The server, and a bias under which its model starts to reason and then says only "a"."""
    ids = byte_tokenizer(request.param).get_vocab()
    openers = ("<|channel>", "<|channel|>", "<|message|>")
    bias = {str(ids[name]): 100 for name in openers if name in ids} | {str(ids["a"]): 60}
    with Server(folders[request.param], "--threads", 1) as server:
        yield server, bias, request.param


@pytest.mark.parametrize("served", ["gpt-oss"], indirect=True)
def test_gpt_oss_is_told_an_effort_that_it_knows(served):
    for asked, told in {"minimal": "low", "medium": "medium", "max": "high", "none": "low"}.items():
        body = {"messages": QUESTION, "reasoning_effort": asked}
        ids = served[0].call("/tokenize", body)["tokens"]
        prompt = byte_tokenizer("gpt-oss").decode(ids, skip_special_tokens=False)
        assert f"Reasoning: {told}\n" in prompt
        assert prompt.endswith(NEXT + FINAL * (asked == "none"))


@pytest.mark.parametrize("family", CHANNELLED)
def test_the_command_line_gets_json_without_reasoning(folders, family, tmp_path):
    (tmp_path / "city").write_text(json.dumps(CITY))
    done = reprise("run", "-m", folders[family], "--json-schema", tmp_path / "city", "Where?")
    assert json.loads(done.stdout)["city"] in ("Oslo", "Lima")


@pytest.mark.parametrize("path", [CHAT, MESSAGES, RESPONSES])
def test_every_dialect_gets_the_reasoning_and_what_follows_its_budget(served, path):
    server, bias, family = served
    read = {CHAT: chat_parts, MESSAGES: anthropic_parts, RESPONSES: responses_parts}[path]
    usual = {"logit_bias": bias, "enable_thinking": True, "thinking_budget": 20, "max_tokens": 150}
    thought = "a" * (19 if family == "gemma4" else 10)  # the rest of the budget is its header

    def reply(**fields):
        plain, streamed, was_cut = read(server, request(path, **usual | fields))
        assert plain == streamed and not was_cut
        return plain

    forced = {"type": "tool", "name": "now"} if path == MESSAGES else "required"
    once = {"tools": tools(path), "tool_choice": forced, "parallel_tool_calls": False}
    assert reply(**once) == (thought, "", ["now"])
    unused = {"type": "none"} if path == MESSAGES else "none"
    assert reply(tools=tools(path), tool_choice=unused, stop="aa") == (thought, "", [])
    shapes = {
        CHAT: {"response_format": FORMAT},
        MESSAGES: {"output_config": {"format": {"type": "json_schema", "schema": CITY}}},
        RESPONSES: {"text": {"format": {"type": "json_schema", "name": "c", "schema": CITY}}},
    }
    reasoning, text, _ = reply(**shapes[path])
    assert reasoning == thought and json.loads(text)["city"] in ("Oslo", "Lima")
