"""Arguments as XML, as Python and as Gemma 4 writes them.

The driver compares each mask with a dull one on its walks."""

import random

import pytest
from grammar.test_random_schemas import random_schema, random_value
from jsonschema import Draft202012Validator

from support.schemas import STRICT, run_grammar

XML, PYTHON, WORDS, SINGLE, GEMMA = 16, 32, 64, 128, 512


def accepted(schema, flags, *texts):
    return run_grammar(schema, texts, flags | STRICT)["accepted"]


def xml(**members):
    lines = (f"<parameter={key}>\n{text}\n</parameter>\n" for key, text in members.items())
    return "".join(lines) + "</function>"


@pytest.mark.parametrize(
    "flags", [XML, XML | WORDS, PYTHON | WORDS, PYTHON | WORDS | SINGLE, GEMMA]
)
def test_masks_are_exact_and_lead_to_no_dead_end(flags):
    results = [run_grammar(random_schema(random.Random(s), True), (), flags) for s in range(15)]
    assert all("no object meets" in result.get("error", "no object meets") for result in results)
    assert sum(len(result.get("replies", ())) for result in results) > 10


def test_a_list_is_taken_as_python_prints_it():
    n_valid = 0
    for seed in range(15):
        rng = random.Random(seed)
        item = random_schema(rng, False)
        schema = {"properties": {"k": {"type": "array", "items": item}}, "required": ["k"]}
        values = [[random_value(rng, item)] for _ in range(12)]
        result = run_grammar(schema, [f"(k={v!r})" for v in values], PYTHON | SINGLE | STRICT)
        is_valid = Draft202012Validator(schema).is_valid
        assert result["accepted"] == [is_valid({"k": value}) for value in values]
        n_valid += sum(result["accepted"])
    assert n_valid > 50


def test_an_unquoted_string_keeps_to_its_length_and_pattern():
    schema = {"properties": {"k": {"minLength": 1, "maxLength": 3, "pattern": "^[^b]*$"}}}
    texts = ["a\n\n", 'é\\"', "\n", "", "aaaa", "a\nb", "a\n\n\n"]
    assert accepted(schema, XML, *(xml(k=text) for text in texts)) == [True] * 3 + [False] * 4


def test_no_string_holds_the_tag_that_would_end_it():
    end = "a\n</parameter>b"
    assert accepted({}, XML, xml(k="a</parameter>"), xml(k=end)) == [True, False]
    schema = {"properties": {"k": {"enum": [end, "a\0", "a"]}}}
    assert accepted(schema, XML, xml(k="a"), xml(k=end)) == [True, False]


@pytest.mark.parametrize(
    ("flags", "name"), [(XML, "a>b"), (PYTHON, "a=b"), (PYTHON, ""), (GEMMA, "a:b")]
)
def test_a_name_that_cannot_be_written_is_refused_if_it_is_required(flags, name):
    assert "no object meets" in run_grammar({"required": [name]}, (), flags)["error"]


def test_a_list_of_whole_calls_is_not_enforced():
    schema = {"const": {"a": 1}}
    assert run_grammar(schema, (), XML)["unenforced"] == [["const", "#"]]
    assert "'const' at # cannot be enforced" in run_grammar(schema, (), XML | STRICT)["error"]


def test_listed_values_are_spelled_for_their_place():
    values = [[{"a": None, "b": "'"}], {"a": None, "b": "'"}, True]
    schema = {"properties": {"k": {"enum": values}}}
    texts = [r"(k=[{'b': '\'', 'a': None}])", '(k={"b": "\'", "a": null})', "(k=True)", "(k=true)"]
    assert accepted(schema, PYTHON | WORDS | SINGLE, *texts) == [True, True, True, False]
