"""A grammar leaves what a model means to write as it is, and says what it does not enforce."""

import json

import pytest
from server.dialects import MESSAGES, RESPONSES
from server.wire import CHAT, script, user
from tokenizers import Tokenizer

from support.program import Server
from support.schemas import INTEGER
from support.tool_models import write_tool_model

TEXT = {"type": "string"}
EMAIL = {"properties": dict.fromkeys(["body", "cc", "subject", "to"], TEXT), "required": ["to"]}
READ = {"properties": {"path": TEXT, "offset": INTEGER, "limit": INTEGER}, "required": ["path"]}
# A schema, the model's next tokens with its favourite first, and members that the value must have.
WISHES = {
    "required first": (
        EMAIL,
        ['{"to": "ann", ', '"subject": "Hi", ', '"body": "Lunch?"}'],
        {"to": "ann", "subject": "Hi", "body": "Lunch?"},
    ),
    "out of order": (
        READ,
        ['{"path": "a", "limit": 40', ', "offset": 2}', "00"],
        {"path": "a", "limit": 40, "offset": 2},
    ),
    "a number before an early brace": (READ, ['{"limit": 40', "}}}}", "00"], {"limit": 40}),
    "a number before an unknown member": (
        READ,
        ['{"path": "a", "offset": 1, "limit": 40', ', "more": ', "00"],
        {"path": "a", "offset": 1, "limit": 40},
    ),
    "a string before an early brace": (EMAIL, ['{"cc": "bob', '"}}}}', "byy"], {"cc": "bob"}),
    "a listed value before an early brace": (
        {"properties": {"a": {"enum": ["bob", "bobbyy"]}, "b": True}, "required": ["b"]},
        ['{"a": "bob', '"}}}}', "byy"],
        {"a": "bob"},
    ),
}
COSTLY = {"type": "string", "pattern": "((a{999}){999}){999}"}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = write_tool_model(tmp_path_factory.mktemp("meant"), "chatml")
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    tokenizer.add_tokens([text for _, texts, _ in WISHES.values() for text in texts])
    tokenizer.save(str(folder / "tokenizer.json"))
    return folder


@pytest.fixture(scope="module")
def server(folder):
    with Server(folder, "--threads", 1) as server:
        yield server


def tool(name, parameters, **more):
    return {"type": "function", "function": {"name": name, "parameters": parameters} | more}


def call_of(server, tools, name, **fields):
    choice = {"type": "function", "function": {"name": name}}
    body = {"messages": user("Hi"), "tools": tools, "tool_choice": choice, "temperature": 0}
    reply = server.call(CHAT, body | {"max_tokens": 200} | fields)
    return reply["choices"][0]["message"]["tool_calls"][0]["function"]["arguments"], reply


@pytest.mark.parametrize("strict", [False, True])
@pytest.mark.parametrize("name", WISHES)
def test_the_value_is_the_one_that_the_model_meant(server, folder, name, strict):
    schema, texts, members = WISHES[name]
    token_of = Tokenizer.from_file(str(folder / "tokenizer.json")).token_to_id
    fields = script([token_of(text) for text in texts]) | {"max_tokens": 200, "temperature": 0}
    arguments, _ = call_of(server, [tool("f", schema, strict=strict)], "f", **fields)
    wanted = {"type": "json_schema", "json_schema": {"schema": schema, "strict": strict}}
    reply = server.call(CHAT, {"messages": user("Hi"), "response_format": wanted} | fields)
    for text in (arguments, reply["choices"][0]["message"]["content"]):
        meant = json.dumps(members)[:-1]
        assert text.startswith(meant) and text[len(meant)] in ",} \n"


def holding(schema):
    """Arguments that can only be {"n": 7}, though their schema has another property."""
    return {"properties": {"n": {"const": 7}, "s": schema}, "required": ["n"], "maxProperties": 1}


def require_any(server, tools):
    body = {"messages": user("Hi"), "tools": tools, "tool_choice": "required", "max_tokens": 90}
    reply = server.call(CHAT, body | {"parallel_tool_calls": False, "n": 4, "seed": 1})
    calls = [choice["message"]["tool_calls"][0]["function"] for choice in reply["choices"]]
    assert all(call["arguments"] == '{"n": 7}' for call in calls if call["name"] != "huge")
    return reply.get("unenforced")


def test_only_a_costly_keyword_gives_way_and_the_reply_and_the_log_say_so(server):
    tools = [tool(f"t{index}", holding(COSTLY | {"minLength": index})) for index in range(8)]
    tools.append(tool("huge", {"allOf": [{"anyOf": [{"minimum": i} for i in range(4)]}] * 16}))
    tools.append(tool("last", holding({"format": "uri"}), strict=False))
    tools.append(tool("commit", holding({"pattern": "^.{1,20}: .{1,72}$"})))
    notes = require_any(server, tools)
    assert [(note["tool"], note["keyword"], note["path"]) for note in notes] == [
        *((f"t{index}", "pattern", "#/properties/s") for index in range(8)),
        ("huge", None, "#"),
    ]
    assert "tool t0: 'pattern' at #/properties/s is not enforced: it has too many" in server.log()


def test_a_malformed_property_gives_way_alone(server):
    parts = [{"$ref": "#/components/x"}, {"type": "any"}, {"type": "string", "required": True}]
    notes = require_any(server, [tool(f"m{i}", holding(part)) for i, part in enumerate(parts)])
    assert [(note["keyword"], note["path"]) for note in notes] == [(None, "#/properties/s")] * 3
    assert "'required' at #/properties/s must be an array" in notes[2]["reason"]


def test_80_tools_with_formats_are_all_enforced(server):
    def formats(length):
        names = ("uri", "email", "date-time", "uuid")
        return {"anyOf": [{"format": name, "maxLength": length} for name in names]}

    # The prompt would not fit the context, but counting it builds the grammar too.
    tools = [tool(f"many{index}", holding(formats(100 + index))) for index in range(80)]
    server.call(
        "/tokenize", {"messages": user("Hi"), "tools": [*tools, tool("odd", {"not": TEXT})]}
    )
    assert "tool odd: 'not' at # is not enforced: it is not supported\n" in server.log()


@pytest.mark.parametrize("stream", [False, True])
def test_each_dialect_lists_what_is_not_enforced(server, stream):
    schema = {"type": "object", "properties": {"a/b": {"multipleOf": 2}}}
    hello = {"messages": user("Hi"), "max_tokens": 1}
    for path, body, name in [
        (CHAT, hello | {"tools": [tool("f", schema)]}, "f"),
        (CHAT, hello | {"tools": [tool("f", {})], "json_schema": schema}, None),
        (MESSAGES, hello | {"tools": [{"name": "f", "input_schema": schema}]}, "f"),
        (
            RESPONSES,
            {"input": "Hi", "max_output_tokens": 16}
            | {"tools": [{"type": "function", "name": "f", "parameters": schema, "strict": False}]},
            "f",
        ),
        ("/v1/completions", {"prompt": "a", "max_tokens": 1, "guided_json": schema}, None),
        ("/completion", {"prompt": "a", "n_predict": 1, "json_schema": schema}, None),
        (
            "/generate",
            {"text": "a", "sampling_params": {"max_new_tokens": 1, "json_schema": schema}},
            None,
        ),
    ]:
        status, data = server.request(path, body | {"stream": stream})
        note = {"tool": name, "keyword": "multipleOf", "path": "#/properties/a~1b"}
        listed = json.dumps([note | {"reason": "it is not supported"}], separators=(",", ":"))
        assert status == 200 and f'"unenforced":{listed}' in data.decode(), path
