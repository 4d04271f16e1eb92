"""XML and Python calls under the real templates: what the grammar lets a model write, what that is
parsed into, and that it is rendered again as it was written."""

import json
import random
import shutil

import pytest
from chat.test_chat import message, run
from grammar.test_call_forms import PYTHON, SINGLE, WORDS, XML
from grammar.test_random_schemas import random_schema
from jsonschema import Draft202012Validator

from support.schemas import STRICT, run_grammar
from support.tool_models import HYBRIDS, write_tool_files

QUESTION = [message("system", "Be brief."), message("user", "Who is there?")]
OFF = {"chat_template_kwargs": {"enable_thinking": False}}
STRING, INTEGER = {"type": "string"}, {"type": "integer", "minimum": 10}
PROPERTIES = {
    "text": STRING,
    "count": INTEGER,
    "ratio": {"type": "number"},
    "on": {"type": "boolean"},
    "mode": {"enum": ["fast", "7", 8, None]},
    "code": {"type": "string", "pattern": "^[A-Z]{2}$"},
    "note": {"type": ["string", "null"]},
    "either": {"anyOf": [STRING, INTEGER, {"type": "array", "items": INTEGER}]},
    "items": {"type": "array", "items": {"$ref": "#/$defs/item"}},
    "place": {"$ref": "#/$defs/item"},
    "-i": {},
}
ITEM = {"properties": {"name": STRING, "done": {"type": "boolean"}}, "required": ["name"]}


def tool(name, **schema):
    return {"type": "function", "function": {"name": name, "parameters": schema}}


TOOLS = [
    tool("edit", properties=PROPERTIES, **{"$defs": {"item": ITEM}}),
    tool("need", properties={"a": INTEGER, "b": STRING}, required=["a", "b"]),
    tool("open", patternProperties={"^n_": INTEGER}, additionalProperties=STRING),
    {"type": "function", "function": {"name": "now"}},
]
ARGUMENTS = [
    {},
    {"on": True, "ratio": -2.5, "count": 12, "code": "AB", "mode": "fast"},
    *({"text": text} for text in ["", " a ", "\n", "\na\n\n", "12", "None", "[1]", "añil 東京"]),
    {"text": "a < b\n</param>\n  <parameter=x>y</parameter>\n</function>\n</think>", "on": False},
    *({"mode": mode} for mode in ["7", 8, None]),
    *({"note": note} for note in [None, "Nonesuch", "5", "true"]),
    *({"either": value} for value in [15, "5", [10, 11], "[10, 11, 12, 3]", "[INFO] x", "15 "]),
    {"items": [{"name": "é", "done": False}, {"done": True, "name": "b\n"}], "-i": True},
    {"place": {"done": True, "name": 'say "it\'s"'}, "-i": {"a": [None]}},
]


def xml(name, members):
    lines = "".join(f"<parameter={key}>\n{text}\n</parameter>\n" for key, text in members.items())
    return f"<tool_call>\n<function={name}>\n{lines}</function>\n</tool_call>"


def python(*calls):
    return f"<|tool_call_start|>[{', '.join(calls)}]<|tool_call_end|>"


def dumps(value):
    return json.dumps(value, ensure_ascii=False)


def spell_value(family, value):
    if isinstance(value, str) and family != "lfm2":
        return f"'{value}'" if family == "lfm2.5" else value
    if isinstance(value, list) and family == "lfm2.5":
        return repr(value)
    return str(value) if isinstance(value, bool | None) and family != "lfm3" else dumps(value)


def spell(family, *calls):
    """As a model of the family writes these calls."""
    objects = [dumps({"name": name, "arguments": arguments}) for name, arguments in calls]
    if family == "nano2":
        return f"<TOOLCALL>[{', '.join(objects)}]</TOOLCALL>"
    if family == "granite4":
        return "\n".join(f"<tool_call>\n{text}\n</tool_call>" for text in objects)
    spelled = [(name, {k: spell_value(family, v) for k, v in a.items()}) for name, a in calls]
    if family in ("lfm2", "lfm2.5"):
        return python(*(f"{n}({', '.join(map('='.join, a.items()))})" for n, a in spelled))
    return ("\n\n" if family == "lfm3" else "\n").join(xml(*call) for call in spelled)


@pytest.fixture(scope="module")
def folders(tmp_path_factory, peer_models):
    root = tmp_path_factory.mktemp("syntaxes")
    return {family: write_tool_files(root / family, family, peer_models) for family in HYBRIDS}


def play(folder, texts, **fields):
    usual = {"messages": QUESTION, "tools": TOOLS} | fields
    replies = run(folder, *(usual | {"said": text} for text in texts), name="calls")
    assert not [reply["error"] for reply in replies if "error" in reply]
    return replies


def calls_of(reply):
    assert reply["allowed"], reply["parts"]
    calls = [part for part in reply["parts"] if part[0] not in ("text", "reasoning")]
    return [(name, json.loads(text)) for name, text in calls]


def sent_back(reply):
    """The next turn's messages."""
    said = message("assistant", None, tool_calls=[])
    for kind, text in reply["parts"]:
        if kind in ("text", "reasoning"):
            said["content" if kind == "text" else "reasoning_content"] = text
        else:
            said["tool_calls"].append({"id": "c", "function": {"name": kind, "arguments": text}})
    return [*QUESTION, said, *(message("tool", "Done.") for _ in said["tool_calls"])]


def check_hits(folder, replies, **fields):
    turns = [{"messages": sent_back(reply), "tools": TOOLS} | fields for reply in replies]
    for reply, turn in zip(replies, run(folder, *turns, name="calls"), strict=True):
        known = reply["prompt"] + reply["said"]
        assert turn["prompt"][: len(known)] == known, reply["parts"]


@pytest.mark.parametrize("family", HYBRIDS)
def test_calls_are_allowed_parsed_and_rendered_again_as_they_were_written(folders, family):
    wanted = [[("edit", arguments)] for arguments in ARGUMENTS]
    wanted.append([("need", {"b": "1", "a": 10}), ("now", {}), ("open", {"n_a": 11, "z": "11"})])
    start = "\n" if family == "nemotron3" else ""
    texts = [start + spell(family, *calls) for calls in wanted]
    for choice in ("auto", "required"):
        replies = play(folders[family], texts, tool_choice=choice, **OFF)
        assert [dumps(calls_of(reply)) for reply in replies] == list(map(dumps, wanted))
    if family != "nano2":  # its template leaves out even the empty block of reasoning
        check_hits(folders[family], replies, **OFF)


@pytest.mark.parametrize(
    ("family", "start", "thought"),
    [
        ("qwen3.5", "Hm.\nSo.\n</think>\n\n", "Hm.\nSo."),
        ("qwen3.5", "Hm.\n</think>\n\nLook.\n\n", "Hm."),
        ("nemotron3", "Hm.\n</think>\n", "Hm."),
        ("nemotron3", "Hm.\n</think>\nLook.\n", "Hm."),
        ("coder", "Look.\n\n", None),
        ("lfm2", "Look.", None),
        ("lfm2.5", "<think>\nHm.\n</think>Look.", "\nHm.\n"),
        ("lfm3", "Hm.\n</think>Look.", "Hm.\n"),
        ("granite4", "Look.\n", None),
    ],
)
def test_reasoning_and_text_before_a_call_hit_too(folders, family, start, thought):
    text = start + spell(family, ("edit", {"ratio": 1.25})).replace("1.25", "1.50")
    [reply] = play(folders[family], [text])
    parts = dict(reply["parts"])
    assert reply["allowed"] and parts["edit"] == '{"ratio": 1.50}'
    assert (parts.get("reasoning"), parts.get("text")) == (
        thought,
        "Look." if "Look" in start else None,
    )
    check_hits(folders[family], [reply])


@pytest.mark.parametrize(
    ("family", "old", "new", "text"),
    [
        # LFM2.5-2.6B writes lists as JSON, beside strings in single quotes.
        (
            "lfm2.5",
            "arg_value is mapping",
            "arg_value is iterable",
            python("""edit(text='a', items=[{"name": "b", "done": true}], on=True)"""),
        ),
        # Nemotron 3.5 adds no line breaks around the end of the reasoning.
        ("nemotron3", r'"\n</think>\n"', '"</think>"', "Hm.\n</think>\n" + xml("now", {})),
    ],
    ids=["lists", "reasoning"],
)
def test_the_habits_of_a_familys_later_template_are_followed(
    folders, tmp_path, family, old, new, text
):
    folder = shutil.copytree(folders[family], tmp_path / "later")
    template = json.loads((folder / "tokenizer_config.json").read_text())["chat_template"]
    assert old in template
    (folder / "chat_template.jinja").write_text(template.replace(old, new))
    replies = play(folder, [text])
    assert len(calls_of(replies[0])) == 1
    check_hits(folder, replies)


@pytest.mark.parametrize("family", ["coder", "lfm2", "lfm2.5"])
def test_what_the_schema_forbids_cannot_be_written(folders, family):
    wrong = [{"count": 9}, {"count": "ten"}, {"on": 1}, {"mode": "slow"}, {"code": "ABC"}]
    wrong += [{"other": 1}, {"items": [{}]}, {"place": {"name": 1}}]
    calls = [("edit", arguments) for arguments in wrong]
    calls += [("need", {"a": 10}), ("now", {"a": 1}), ("open", {"n_a": "x"}), ("nothing", {})]
    texts = [spell(family, call) for call in calls]
    for name, arguments in ("edit", {"text": "a", "note": "b"}), ("open", {"text": "", "note": ""}):
        texts.append(spell(family, (name, arguments)).replace("note", "text"))
    valid = spell(family, ("now", {}))
    replies = play(folders[family], [*texts, valid + "Done."])
    replies += play(folders[family], [valid], tool_choice="none")
    replies += play(folders[family], ["No.", "So." + valid], tool_choice="required")
    replies += play(folders[family], [valid], tool_choice=TOOLS[0])
    two = spell(family, ("now", {}), ("now", {}))
    replies += play(folders[family], [two], parallel_tool_calls=False)
    assert not [reply["parts"] for reply in replies if reply["allowed"]]


def test_what_a_model_writes_otherwise_than_its_template_is_understood(folders):
    cases = {
        xml("edit", {"note": "null"}): {"note": None},
        xml("edit", {"-i": "true"}): {"-i": True},
        xml("edit", {"either": "[\n  10,11 ,\n  12\n]"}): {"either": [10, 11, 12]},
        xml("edit", {"either": "[10 11]"}): {"either": "[10 11]"},
        xml("edit", {"text": ""}).replace("\n\n", "\n"): {"text": ""},
        "So.\n" + xml("edit", {"count": 10}).removeprefix("<tool_call>\n"): {"count": 10},
    }
    replies = play(folders["coder"], cases)
    cases[python(r"edit(text='it\'s \"\d\"\n\u00e9\\')")] = {"text": 'it\'s "\\d"\né\\'}
    replies += play(folders["lfm2.5"], list(cases)[-1:])
    assert [calls_of(reply) for reply in replies] == [[("edit", each)] for each in cases.values()]


def test_the_branch_of_a_union_decides_what_a_value_is(folders):
    branches = [
        {"properties": {"by": {"const": by}, "key": key, "n": INTEGER}, "required": ["by"]}
        for by, key in [("id", INTEGER), ("name", STRING), ("flag", {"type": "boolean"})]
    ]
    wanted = [{"n": 11, "key": 15, "by": "id"}, {"n": 11, "key": "15", "by": "name"}]
    wanted += [{"by": "name", "key": "True", "n": 12}, {"key": True, "by": "flag"}]
    wanted += [{"key": "Ann", "by": "name"}]
    texts = [spell("coder", ("find", each), ("find", each)) for each in wanted]
    replies = play(folders["coder"], texts, tools=[tool("find", anyOf=branches)])
    assert [dumps(calls_of(reply)) for reply in replies] == [
        dumps([("find", each)] * 2) for each in wanted
    ]


def test_a_call_without_its_marker_is_constrained_and_barred_like_any_other(folders):
    [wrong] = play(folders["coder"], [xml("edit", {"count": 1}).removeprefix("<tool_call>\n")])
    barred, free = play(folders["coder"], ["<function=now>", "<functional>"], tool_choice="none")
    assert (wrong["allowed"], barred["allowed"], free["allowed"]) == (False, False, True)


def test_a_call_in_reasoning_that_is_never_closed_counts(folders):
    [reply] = play(folders["qwen3.5"], ["Hm.\n\n" + spell("qwen3.5", ("edit", {"on": True}))])
    assert reply["parts"] == [["reasoning", "Hm."], ["edit", '{"on": true}']] and reply["allowed"]


@pytest.mark.parametrize("family", ["coder", "lfm2.5"])
def test_long_values_are_passed_on_as_they_come(folders, family):
    values = {"text": "a" * 200, "note": "[" * 200, "items": [{"name": "a" * 200}]}
    texts = [spell(family, ("edit", {key: value})) for key, value in values.items()]
    assert all(len(set(reply["sizes"])) > 190 for reply in play(folders[family], texts))


def test_any_text_that_is_allowed_is_valid_and_comes_back_the_same(folders):
    rng, is_valid = (
        random.Random(0),
        Draft202012Validator(TOOLS[0]["function"]["parameters"]).is_valid,
    )
    pieces = ["10", "5", "[", "]", "\n", "</parameter>", "<", "None", "True", "7", "AB", "\\", "é"]

    def value():
        return "".join(rng.choices(pieces, k=rng.choice([1, 1, 2, 3, 6])))

    texts = [xml("edit", {rng.choice(list(PROPERTIES)): value()}) for _ in range(300)]
    allowed = [reply for reply in play(folders["coder"], texts) if reply["allowed"]]
    assert 80 < len(allowed) < 220 and all(is_valid(calls_of(reply)[0][1]) for reply in allowed)
    check_hits(folders["coder"], allowed)


@pytest.mark.parametrize(
    ("family", "flags", "frame"),
    [
        ("coder", XML | WORDS, "<tool_call>\n<function=f>\n{}\n</tool_call>"),
        ("lfm2", PYTHON | WORDS, python("f{}")),
        ("lfm2.5", PYTHON | WORDS | SINGLE, python("f{}")),
    ],
    ids=["xml", "double", "single"],
)
def test_random_walks_of_the_grammar_become_valid_json(folders, family, flags, frame):
    requests, schemas = [], []
    for seed in range(20):
        schema = random_schema(random.Random(seed), False)
        walks = run_grammar(schema, (), flags | STRICT).get("replies", [])
        for walk in walks if "properties" in schema else []:
            tools = [tool("f", **schema)]
            tools[0]["function"]["strict"] = True
            requests.append({"messages": QUESTION, "tools": tools, "said": frame.format(walk)})
            schemas.append(schema)
    assert len(requests) > 20
    for schema, reply in zip(schemas, run(folders[family], *requests, name="calls"), strict=True):
        [(_, arguments)] = calls_of(reply)
        Draft202012Validator(schema).validate(arguments)


@pytest.mark.parametrize("family", HYBRIDS)
def test_a_call_that_a_limit_has_cut_can_be_sent_back(folders, family):
    cut = {"parts": [["edit", '{"text": "unfinis']]}
    [turn] = run(folders[family], {"messages": sent_back(cut), "tools": TOOLS, "adapt": True})
    assert "unfinis" in turn["text"]


def test_with_qwens_own_vocabulary(folders, peer_models, tmp_path):
    """Its tokens cross the bounds of tags and values."""
    (tmp_path / "model.gguf").symlink_to(peer_models / "ggml-vocab-qwen35.gguf")
    shutil.copy(peer_models / "templates" / "Qwen3.5-4B.jinja", tmp_path / "chat_template.jinja")
    wanted = [("edit", arguments) for arguments in ARGUMENTS]
    replies = play(tmp_path, ["Hm.\n</think>\n\n" + spell("qwen3.5", *wanted)])
    assert dumps(calls_of(replies[0])) == dumps(wanted)
    check_hits(tmp_path, replies)
