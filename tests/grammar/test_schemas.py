"""What a schema's grammar accepts, and which schemas are refused. The driver also checks masks."""

import json

import jsonschema
import pytest

from support.schemas import CASES, INTEGER, OBJECT
from support.schemas import run_grammar as run


@pytest.mark.parametrize("name", CASES)
def test_a_grammar_accepts_what_it_should_and_writes_only_valid_values(name):
    schema, good, bad = CASES[name]
    result = run(schema, good + bad)
    assert result.get("error") is None
    assert result["accepted"] == [True] * len(good) + [False] * len(bad)
    if name == "ambiguous":  # the validator would take exponential time
        return
    for text in good + result["replies"]:
        jsonschema.validate(json.loads(text), schema, format_checker=jsonschema.FormatChecker())


@pytest.mark.parametrize(
    ("schema", "good", "bad"),
    [
        (INTEGER | {"nullable": True}, "null", "true"),
        ({"items": [INTEGER], "additionalItems": False}, "[1]", "[1,2]"),
        ({"minimum": 1, "exclusiveMinimum": True}, "1.5", "1"),
        ({"pattern": r"^\p{Lu}\P{L}$"}, '"É1"', '"Éé"'),
        ({"items": {"items": INTEGER}}, "[" + "[1]," * 2000 + "[]]", "[" + "[1]," * 2000 + "1]"),
    ],
    ids=["nullable", "draft 7", "draft 4", "categories", "many frames"],
)
def test_other_dialects_and_long_values(schema, good, bad):
    assert run(schema, [good, bad])["accepted"] == [True, False]


@pytest.mark.parametrize(
    "schema",
    [
        {"pattern": "^(ab|c){1,45000}$"},
        {"pattern": "^.{10,500}: .{10,1000}$", "minLength": 30},
        {"oneOf": [{"const": index, "title": "A country"} for index in range(300)]},
        {"patternProperties": {f"^p{letter}": INTEGER for letter in "abcdefghijklmnop"}},
    ],
    ids=["long count", "two long counts", "titled constants", "16 name patterns"],
)
def test_a_large_schema_is_enforced_in_full(schema):
    result = run(schema, flags=0)
    assert result.get("error") is None and result["unenforced"] == []


@pytest.mark.parametrize(
    "bounds",
    [{}, {"minimum": 0}, {"minimum": 250, "exclusiveMaximum": 7e6}, {"maximum": -30}],
    ids=str,
)
def test_a_loose_integer_may_have_an_exponent(bounds):
    schema = INTEGER | bounds
    powers = [f"{d}e{e}" for d in (-3, -2, 1, 2, 3, 6, 7, 9) for e in (-1, 1, 2, "+06", 7, 19)]
    validator = jsonschema.Draft202012Validator(schema)
    loose = run(schema, powers, flags=0)
    assert loose["accepted"] == [validator.is_valid(json.loads(text)) for text in powers]
    assert all(validator.is_valid(json.loads(text)) for text in loose["replies"])
    assert not any(run(schema, powers)["accepted"])


def test_a_function_with_empty_properties_takes_no_arguments():
    texts, none = ["{}", '{"a":1}'], {"type": "object", "properties": {}}
    assert run(none, texts, OBJECT)["accepted"] == [True, False]
    assert run(none | {"additionalProperties": True}, texts, OBJECT)["accepted"] == [True, True]
    assert run({"type": "object"}, texts, OBJECT)["accepted"] == [True, True]


@pytest.mark.parametrize(
    ("schema", "words"),
    [
        ({"items": {"uniqueItems": True}}, "'uniqueItems' at #/items cannot be enforced"),
        ({"not": INTEGER}, "'not' at # "),
        ({"anyOf": [{"pattern": r"(a)\1"}]}, "#/anyOf/0 cannot be enforced: it has a backref"),
        ({"pattern": "a(?=b)"}, "lookahead"),
        ({"format": "colour"}, '"colour" is not a known one'),
        ({"oneOf": [INTEGER, {"type": "number"}]}, "'oneOf' at # cannot be enforced"),
        ({"oneOf": [{"type": "number"}, {"minimum": 1e25}]}, "'oneOf' at # cannot be enforced"),
        ({"pattern": "((a{999}){999}){999}"}, "'pattern' at # cannot be enforced: it has too many"),
        ({"patternProperties": {r"\bx": True}}, "'patternProperties' at # cannot be enforced"),
        ({"minProperties": 2}, "'minProperties'"),
        ({"enum": [[1]], "maxItems": 0}, "'maxItems'"),
    ],
)
def test_only_strict_refuses_a_keyword_that_is_not_enforced(schema, words):
    assert words in run(schema)["error"]
    loose = run(schema, flags=0)
    assert "error" not in loose
    [(keyword, path)] = loose["unenforced"]
    assert f"'{keyword}' at {path} cannot be enforced" in run(schema)["error"]


@pytest.mark.parametrize(
    ("schema", "words"),
    [
        (False, "no value meets"),
        (INTEGER | {"minimum": 1.2, "maximum": 1.8}, "no value meets"),
        ({"pattern": "^(ab)+$", "minLength": 3, "maxLength": 3}, "no value meets"),
        ({"items": {"$ref": "#"}, "minItems": 1}, "no value meets"),
        ({"$ref": "#"}, "leads in a circle"),
        ({"$ref": "other.json"}, "must point to a schema within this one"),
        ({"type": "text"}, "'type' at # must be"),
        ({"items": {"minLength": -1}}, "'minLength' at #/items must be"),
        ({"allOf": [{"anyOf": [{"minimum": i} for i in range(9)]}] * 12}, "too large"),
    ],
)
def test_an_impossible_malformed_or_huge_schema_is_refused(schema, words):
    assert words in run(schema, flags=0)["error"]
