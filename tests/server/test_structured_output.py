"""Replies under a schema, from a random model that would never write JSON by itself."""

import datetime
import enum
import json
import uuid
from typing import Literal

import jsonschema
import openai
import pydantic
import pytest

from support.generate import metric
from support.program import Server, reprise
from support.schemas import CASES, INTEGER

HELLO = [{"role": "user", "content": "Hello"}]
ROW = {"properties": {"name": {"pattern": "^[a-c]{1,4}$"}, "n": {"enum": [1, 22]}}}
ROWS = {"items": ROW | {"required": ["name", "n"]}, "minItems": 8, "maxItems": 8}


def response_format(schema, strict=True):
    return {"type": "json_schema", "json_schema": {"name": "x", "schema": schema, "strict": strict}}


def favour(server, text, bias):
    ids = [server.call("/tokenize", {"content": character})["tokens"][0] for character in text]
    return dict.fromkeys(map(str, ids), bias)


def complete(server, schema, **fields):
    body = {"prompt": "Once", "max_tokens": 600, "seed": 1, "temperature": 2}
    body["response_format"] = response_format(schema)
    return server.call("/v1/completions", body | fields)


@pytest.mark.parametrize("name", CASES)
def test_every_finished_reply_is_valid(tiny_server, name):
    schema = CASES[name][0]
    validator = jsonschema.Draft202012Validator(schema, format_checker=jsonschema.FormatChecker())
    bias = favour(tiny_server, '"]}', 6) | favour(tiny_server, "\\", 3)
    choices = complete(tiny_server, schema, n=8, logit_bias=bias, max_tokens=400)["choices"]
    finished = [choice["text"] for choice in choices if choice["finish_reason"] == "stop"]
    assert len(finished) >= 2
    for text in finished:
        value = json.loads(text)
        validator.validate(value)
        json.dumps(value, ensure_ascii=False).encode()  # no lone surrogate


def test_each_route_takes_a_schema(tiny_server):
    schema, call = {"const": {"a": 1}}, tiny_server.call
    chat = {"messages": HELLO, "response_format": response_format(schema)}
    sglang = {"text": "a", "sampling_params": {"json_schema": json.dumps(schema)}}
    texts = [
        call("/v1/chat/completions", chat)["choices"][0]["message"]["content"],
        call("/v1/completions", {"prompt": "a", "guided_json": schema})["choices"][0]["text"],
        call("/completion", {"prompt": "a", "json_schema": schema})["content"],
        call("/generate", sglang)["text"],
    ]
    assert [text.lstrip() for text in texts] == ['{"a": 1}'] * 4


def test_a_wrapper_in_place_of_a_schema_is_unwrapped(tiny_server):
    schema = {"const": {"a": 1}}
    whole = response_format(schema)
    for wrapper in [
        whole,
        whole["json_schema"],
        {"response_format": whole},
        {"type": "json_schema", "name": "x", "description": "y", "schema": schema},
        {"type": "function", "function": {"name": "f", "parameters": schema}},
    ]:
        for fields in [{"guided_json": wrapper}, {"response_format": response_format(wrapper)}]:
            reply = tiny_server.call("/v1/completions", {"prompt": "a"} | fields)
            assert json.loads(reply["choices"][0]["text"]) == {"a": 1}


@pytest.mark.parametrize(
    ("example", "words"),
    [
        ({"name": "Alice", "age": 30}, '"name" is no keyword'),
        ({"title": "Dune", "year": 1965}, '"year" is no keyword'),
        ({"title": "Dune", "description": "A novel"}, "a title and a description"),
        ({"city": {"type": "string"}}, '"city" is no keyword'),
        ({"type": "cat", "lives": 9}, "'type' at # must be"),
        ([{"name": "Alice"}], "not an array"),
    ],
)
def test_an_example_in_place_of_a_schema_is_refused(tiny_server, example, words):
    for fields in [{"json_schema": example}, {"response_format": response_format(example, False)}]:
        status, reply = tiny_server.request("/v1/completions", {"prompt": "a"} | fields)
        assert status == 400 and words in json.loads(reply)["error"]["message"]


def test_json_object_gives_an_object(tiny_server):
    fields = {"response_format": {"type": "json_object"}, "n": 4}
    reply = complete(tiny_server, None, logit_bias=favour(tiny_server, '"]}', 12), **fields)
    assert [type(json.loads(choice["text"])) for choice in reply["choices"]] == [dict] * 4


def test_only_the_limit_can_cut_a_value(tiny_server):
    bans = favour(tiny_server, '[]{}"', False) | {"2": 100, "1": 100}
    fields = {"stop": ["name", ","], "logit_bias": bans, "skip_special_tokens": False}
    rows = ROWS | {"minItems": 2, "maxItems": 2}  # short enough with the widest indents
    for ignore_eos in (False, True):
        (choice,) = complete(tiny_server, rows, ignore_eos=ignore_eos, **fields)["choices"]
        assert choice["finish_reason"] == "stop"
        jsonschema.validate(json.loads(choice["text"]), rows)
    assert complete(tiny_server, ROWS, max_tokens=5)["choices"][0]["finish_reason"] == "length"


def test_an_end_token_may_follow_a_complete_number(tiny_server):
    fields = {"logit_bias": {"2": 100}, "return_token_ids": True}
    (choice,) = complete(tiny_server, INTEGER | {"minimum": 100}, **fields)["choices"]
    assert choice["token_ids"][-1] == 2
    assert 100 <= int(choice["text"]) < 1000


def test_logprobs_are_the_models_own(tiny_server):
    def first(**fields):
        reply = complete(tiny_server, ROWS, max_tokens=1, logprobs=5, **fields)
        return reply["choices"][0]["logprobs"]["top_logprobs"][0]

    assert first(response_format=None, temperature=0).items() <= first().items()


@pytest.mark.parametrize("sampling", [{"temperature": 0}, {"temperature": 0.8, "top_p": 0.9}])
def test_bits_depend_on_neither_drafts_nor_batches_nor_preemption(tiny_model, sampling):
    def run(prompt, **fields):
        fields |= sampling | {"n": 2, "logprobs": 2, "return_token_ids": True}
        choices = complete(server, ROWS, prompt=prompt, **fields)["choices"]
        return [choice | {"index": None} for choice in choices]

    prompts = [f"Once {number}" for number in range(4)]
    with Server(tiny_model, "--threads", 1, "--cache-size", "256K") as server:
        alone = [choice for prompt in prompts for choice in run(prompt, num_assistant_tokens=0)]
        assert [choice for prompt in prompts for choice in run(prompt)] == alone
        assert metric(server, "draft_tokens_accepted_total") > 0
        assert run(prompts) == alone  # a list is queued whole, so its prompts surely run together
        assert metric(server, "preemptions_total") > 0


def test_strict_refuses_by_name_what_is_otherwise_ignored(tiny_server):
    schema = {"properties": {"n": {"enum": [3], "multipleOf": 2}}, "required": ["n"]}
    body = {"messages": HELLO, "response_format": response_format(schema)}
    status, reply = tiny_server.request("/v1/chat/completions", body)
    assert status == 400
    assert "'multipleOf' at #/properties/n cannot be" in json.loads(reply)["error"]["message"]
    reply = complete(tiny_server, None, response_format=response_format(schema, strict=False))
    assert json.loads(reply["choices"][0]["text"]) == {"n": 3}


class Colour(enum.Enum):
    RED = "red"
    GREEN = "green"


class Cat(pydantic.BaseModel):
    kind: Literal["cat"]
    lives: int = pydantic.Field(ge=1, le=9)


class Dog(pydantic.BaseModel):
    kind: Literal["dog"]
    weight: float = pydantic.Field(gt=0, lt=100)


class Owner(pydantic.BaseModel):
    name: str = pydantic.Field(pattern=r"^[A-Z]\w+$", max_length=8, description="The first name")
    id: uuid.UUID
    born: datetime.datetime
    colour: Colour | None = None
    place: tuple[bool, Colour]
    pet: Cat | Dog = pydantic.Field(discriminator="kind")
    cats: list[Cat] = pydantic.Field(max_length=2)


def test_the_openai_package_parses_typed_output(tiny_server):
    with openai.OpenAI(base_url=f"{tiny_server.url}/v1", api_key="any") as client:
        reply = client.chat.completions.parse(
            model="m", messages=HELLO, response_format=Owner, n=4, seed=1, temperature=1.5
        )
    assert [type(choice.message.parsed) for choice in reply.choices] == [Owner] * 4


def test_run_takes_a_schema_from_a_file(tiny_model, tmp_path):
    path = tmp_path / "schema.json"
    path.write_text(json.dumps(ROWS))
    done = reprise("run", "-m", tiny_model, "--threads", 1, "--json-schema", path, "Hello")
    jsonschema.validate(json.loads(done.stdout), ROWS)
    path.write_text('{"uniqueItems": true}')
    done = reprise("run", "-m", tiny_model, "--json-schema", path, "Hello")
    assert done.returncode != 0
    assert "'uniqueItems' at # cannot be enforced" in done.stderr
