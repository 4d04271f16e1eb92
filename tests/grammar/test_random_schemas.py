"""Random schemas and values, with jsonschema as the judge of what a grammar must take or refuse."""

import itertools
import json
import random
import re

import pytest
from jsonschema import Draft202012Validator

from support.schemas import STRICT, run_grammar

NAMES = ["a", "ab", "abc", "b", "ba", "é", 'q"', "x1", "x2", ""]
NAME_PATTERNS = ["^a", "b$", "^x[0-9]$", "^.{2}$"]
SCALARS = [None, True, 0, 4, 40, 400, -7, 2.5, 1e-05, 1.5e-22, "", "a", "ab", "Aé, b", "a\n"]
LEAVES = [
    {"type": "integer"},
    {"type": "integer", "minimum": 1, "maximum": 100},
    {"type": "number", "exclusiveMinimum": 0},
    {"type": "string"},
    {"type": "string", "pattern": "^a", "maxLength": 2},
    {"type": ["boolean", "null"]},
    {"enum": [4, 40, "a", "ab"]},
    True,
]
# Keywords that a loose grammar ignores. Some of them allow members that "properties" lacks.
IGNORED = [
    {"not": {"required": ["b", "ba"]}},
    {"if": {"required": ["a"]}, "then": {"properties": {"x1": {"type": "integer"}}}},
    {"dependentRequired": {"a": ["x2"]}},
    {"dependentSchemas": {"b": {"required": ["x1"]}}},
    {"unevaluatedProperties": {"type": "integer"}},
    {"minProperties": 2, "additionalProperties": True},
    {"patternProperties": {r"\ba": {"type": "integer"}}, "additionalProperties": False},
]


def random_schema(rng, loose, depth=0):
    def inner():
        return random_schema(rng, loose, depth + 1)

    kind = rng.randrange(3, 9) if depth == 0 else rng.randrange(-6 * depth * depth, 6)
    if kind <= 0 or depth > 2:
        return rng.choice(LEAVES)
    if kind == 1:
        return {"type": "array", "items": inner()} | ({"uniqueItems": True} if loose else {})
    if kind in (2, 3):
        return {rng.choice(["anyOf", "oneOf"] if loose else ["anyOf"]): [inner(), inner()]}
    names = rng.sample(NAMES, rng.randrange(1, 5))
    schema = {"type": "object", "properties": {name: inner() for name in names}}
    schema["required"] = [name for name in names if rng.random() < 0.4]
    for keyword, value in [
        ("additionalProperties", lambda: rng.choice([False, inner()])),
        ("patternProperties", lambda: {p: inner() for p in rng.sample(NAME_PATTERNS, 2)}),
        ("propertyNames", lambda: {"anyOf": [{"maxLength": 2}, {"const": "abc"}]}),
        ("maxProperties", lambda: rng.randrange(2, 5)),
    ]:
        if rng.random() < 0.35:
            schema[keyword] = value()
    return schema | (rng.choice(IGNORED) if loose and rng.random() < 0.5 else {})


def names_to_write(schema):
    """A grammar has no other members where the schema describes some and is silent on the rest."""
    openers = {"additionalProperties", "if", "dependentRequired", "dependentSchemas"}
    if schema.keys() & (openers | {"unevaluatedProperties"}):
        return NAMES
    patterns = schema.get("patternProperties", {})
    return [n for n in NAMES if n in schema["properties"] or any(re.search(p, n) for p in patterns)]


def random_value(rng, schema):
    """It has the schema's shape, and is valid often but not always."""
    if isinstance(schema, bool):
        return rng.choice(SCALARS)
    if branches := schema.get("anyOf") or schema.get("oneOf"):
        branch = rng.choice(branches)
        values = (random_value(rng, branch) for _ in range(20))
        return next(filter(Draft202012Validator(branch).is_valid, values), None)
    if "items" in schema:
        return [random_value(rng, schema["items"]) for _ in range(rng.randrange(3))]
    if "properties" not in schema:
        valid = list(filter(Draft202012Validator(schema).is_valid, SCALARS))
        return rng.choice(valid if rng.random() < 0.95 else SCALARS)
    names = names_to_write(schema)
    chosen = dict.fromkeys(
        schema["required"] + rng.sample(names, min(rng.randrange(4), len(names)))
    )
    return {name: random_value(rng, schema["properties"].get(name, True)) for name in chosen}


def shuffled(rng, value):
    if isinstance(value, dict):
        return {key: shuffled(rng, value[key]) for key in rng.sample(list(value), len(value))}
    return [shuffled(rng, item) for item in value] if isinstance(value, list) else value


def spellings(rng, value):
    """Every order of up to four outer members, with the inner ones shuffled."""
    orders = [value]
    if isinstance(value, dict):
        orders = list(map(dict, itertools.islice(itertools.permutations(value.items()), 24)))
    for order in orders:
        if isinstance(order, dict):
            order = {key: shuffled(rng, member) for key, member in order.items()}
        yield json.dumps(order, ensure_ascii=False, indent=rng.choice([None, 1]))


def without_repeats(pairs):
    assert len(dict(pairs)) == len(pairs)
    return dict(pairs)


@pytest.mark.parametrize("loose", [True, False], ids=["loose", "strict"])
def test_every_order_of_a_valid_value_is_taken_and_strict_takes_no_other(loose):
    n_valid = n_invalid = n_replies = 0
    for seed in range(60):
        rng = random.Random(seed)
        schema = random_schema(rng, loose)
        is_valid = Draft202012Validator(schema).is_valid
        values = [random_value(rng, schema) for _ in range(12)]
        cases = [(text, is_valid(value)) for value in values for text in spellings(rng, value)]
        result = run_grammar(schema, [text for text, _ in cases], flags=0 if loose else STRICT)
        if "error" in result:
            assert "no value meets" in result["error"] and not any(map(is_valid, values))
            continue
        for (text, valid), accepted in zip(cases, result["accepted"], strict=True):
            assert accepted == valid or (loose and accepted), (schema, text)
            n_valid, n_invalid = n_valid + valid, n_invalid + (not valid)
        for text in result["replies"]:
            assert is_valid(json.loads(text, object_pairs_hook=without_repeats)) or loose
            n_replies += 1
    assert min(n_valid, n_invalid) > 500 and n_replies > 50


def test_a_lazy_pattern_takes_what_pythons_does():
    rng = random.Random(0)
    for pattern in ["^.{1,30}, .{1,30}$", "[A-Z].{20,100}", "^.{10,25}, .{15,40}$", "A.{19}a$"]:
        texts = ["".join(rng.choices("aaaaéA, ", k=rng.randrange(70))) for _ in range(300)]
        spelled = [json.dumps(text, ensure_ascii=False) for text in texts]
        expected = [re.search(pattern, text) is not None for text in texts]
        assert run_grammar({"pattern": pattern}, spelled)["accepted"] == expected
        assert any(expected) and not all(expected)


def test_a_number_with_an_exponent_is_taken_if_it_is_within_its_bounds():
    rng = random.Random(0)

    def number():
        return f"{rng.choice(['', '-'])}{rng.choice([1, 2.5, 7, 9.99])}e{rng.randrange(-17, 19)}"

    for _ in range(20):
        low, high = sorted([float(number()), float(number())])
        texts = [number() for _ in range(100)] + [f"{low:e}", f"{high:e}"]
        result = run_grammar({"minimum": low, "maximum": high}, texts)
        for text, accepted in zip(texts, result["accepted"], strict=True):
            value = float(text)
            may_start = int(text.lstrip("-")[0]) <= (high if value > 0 else -low)
            assert accepted == (low <= value <= high and may_start), (low, high, text)
        assert all(low <= float(text) <= high for text in result["replies"])


@pytest.mark.long
def test_2048_members_come_in_any_order_and_only_once():
    names = [f"k{index}" for index in range(2048)]
    schema = {"properties": dict.fromkeys(names, {"type": "null"}), "required": names[::2]}
    order = random.Random(0).sample(names, len(names))
    orders = [order, [n for n in order if n != "k1"], [n for n in order if n != "k2"]]
    orders.append(order[:-1] + order[:1] + order[-1:])
    texts = ["{" + ",".join(f'"{name}":null' for name in each) + "}" for each in orders]
    assert run_grammar(schema, texts)["accepted"] == [True, True, False, False]
