"""JSON schemas, each with texts that its grammar must accept and texts that it must refuse."""

import json
import subprocess

from support.program import driver

STRICT, OBJECT = 1, 4


def run_grammar(schema, texts=(), flags=STRICT):
    """What tests/grammar/driver_grammar.c says of these texts."""
    texts = [list(text if isinstance(text, bytes) else text.encode()) for text in texts]
    request = json.dumps({"schema": schema, "texts": texts, "flags": flags}).encode()
    done = subprocess.run([driver("grammar")], input=request, capture_output=True, check=True)
    return json.loads(done.stdout)


def tree(**more):
    node = {"$ref": "#/$defs/node"}
    properties = {"left": node, "right": node, **more}
    return {"type": "object", "properties": properties, "required": list(properties)}


def tagged(tag, **properties):
    return {"properties": {"kind": {"const": tag}, **properties}, "type": "object"}


INTEGER, STRING = {"type": "integer"}, {"type": "string", "maxLength": 6}
ZOD_EMAIL = (
    r"^(?!\.)(?!.*\.\.)([A-Za-z0-9_'+\-\.]*)[A-Za-z0-9_+-]@([A-Za-z0-9][A-Za-z0-9\-]*\.)+"
    r"[A-Za-z]{2,}$"
)
OPERATIONS = {
    "$ref": "#/$defs/node",
    "$defs": {"node": {"anyOf": [INTEGER, *(tree(op={"const": op}) for op in "+-*/")]}},
}
DEEP_SUM = '{"left":' * 40 + "1" + ',"right":2,"op":"/"}' * 40

CASES = {
    "any": (
        True,
        [
            "null",
            "-1.5e+10",
            "1e100",
            "-0.0",
            "1" * 100,
            "0." + "0" * 30 + "1",
            '{"": [true, {}]}',
            "[" * 64 + "]" * 64,
        ],
        ["01", "1.", "[1,]", "[" * 65 + "]" * 65, "1" * 101, "[  1]", "1e308"],
    ),
    "spacing": (
        {"items": INTEGER},
        ["[1,2]", json.dumps([1, 2], indent=4), "[\n\t1 ]"],
        ["[\n\n\n1]", "[\n" + " " * 41 + "1]"],
    ),
    "types": ({"type": ["boolean", "null"]}, ["true", "null"], ["0"]),
    "string": (
        {"type": "string"},
        [r'"\ud83d\ude00\u00E9\/\n\u0001\u003c"', '"é€😀"'],
        [
            r'"\ud83d"',
            r'"\ude00"',
            r'"\x"',
            r'"\u0042"',
            r'"\u0020"',
            '"\n"',
            b'"\xed\xa0\x80"',
            b'"\xc0\x80"',
            b'"\xf4\x90\x80\x80"',
        ],
    ),
    "lengths": (
        {"minLength": 2, "maxLength": 3},
        ['"😀é"', r'"\ud83d\ude00ab"'],
        ['"😀"', '"abcd"'],
    ),
    "long": ({"minLength": 300, "maxLength": 10**9}, [f'"{"a" * 300}"'], [f'"{"a" * 299}"']),
    "search": (
        {"pattern": "a.c", "maxLength": 5},
        ['"xabcx"', r'"a\"c"'],
        ['"ac"', r'"a\nc"', r'"\u0061bc"'],
    ),
    "no escape": (
        {"pattern": "^[A-Zé/]{3}$"},
        ['"Aé/"'],
        [r'"A\u0042C"', r'"A\u00e9C"', r'"A\/C"'],
    ),
    "short escape": ({"pattern": r"^a\nb$"}, [r'"a\nb"'], [r'"a\u000ab"']),
    "needed escape": ({"pattern": r"^a\x01$"}, [r'"a\u0001"'], ['"a\x01"']),
    "two counts": (
        {"pattern": "^.{1,30}, .{1,30}$"},
        ['"Doe, Jane"', f'"{"a, " * 19}abc"'],
        ['"Doe Jane"', f'"{"a" * 31}, b"', f'"a, {"b" * 31}"'],
    ),
    "a count anywhere": (
        {"pattern": "[A-Z].{20,100}", "maxLength": 30},
        [f'"abcA{"é" * 20}"', f'"A{"b" * 29}"'],
        [f'"abcA{"B" * 19}"', f'"{"a" * 25}"', f'"A{"b" * 30}"'],
    ),
    "a count from the end": (
        {"pattern": "^(?!b)(a|b)*a(a|b){40}$", "minLength": 43, "maxLength": 50},
        [f'"aba{"b" * 40}"'],
        [f'"aab{"a" * 40}"', f'"bba{"b" * 40}"', f'"aa{"b" * 40}"'],
    ),
    "counted": ({"pattern": "^[a-z ]{2,30}$"}, ['"a b"'], ['"a"', f'"{"a" * 31}"', '"A b"']),
    "words": ({"pattern": r"^([aé€]+ ){2,9}\w$", "maxLength": 50}, ['"é a€ b"'], ['"a b"']),
    "periodic": (
        {"pattern": "^(abc|é€)+$", "minLength": 7, "maxLength": 7},
        ['"é€abcé€"'],
        ['"abcabc"'],
    ),
    "classes": (
        {"pattern": r"^\d\D\w\W\s\S[^\x00-\u00ff]$|^x$"},
        ['"1é_! é€"', '"x"'],
        ['"1٣_! é€"', '"1a_é é€"', '"xx"'],
    ),
    "lookahead": (
        {"pattern": ZOD_EMAIL, "format": "email", "maxLength": 12},
        ['"a.b@c.de"'],
        ['"a..b@c.de"', '".a@c.de"'],
    ),
    "decimal": (
        {"pattern": r"^(?!^[-+.]*$)[+-]?0*\d*\.?\d*$", "maxLength": 5},
        ['"-.5"'],
        ['"-."', '""'],
    ),
    "date": (
        {"format": "date"},
        ['"2024-02-29"', '"2000-02-29"'],
        ['"1900-02-29"', '"2023-04-31"', '"0000-01-01"'],
    ),
    "date-time": (
        {"format": "date-time"},
        ['"2024-12-31T23:59:59.5+01:00"'],
        ['"2024-12-31T24:00:00Z"'],
    ),
    "email": (
        {"format": "email", "maxLength": 90},
        ['"o\'brien.of.the.accounts.department+2024@a-rather-long-company-name.co.uk"'],
        ['"a..b@c.de"', f'"{"a" * 65}@c.de"'],
    ),
    "uuid": ({"format": "uuid"}, ['"123e4567-e89b-12d3-a456-426614174000"'], ['"123"']),
    "ipv4": ({"format": "ipv4"}, ['"10.0.0.255"'], ['"10.0.0.256"', '"01.0.0.1"']),
    "ipv6": ({"format": "ipv6"}, ['"::1"', '"2001:db8::8:1"'], ['"1::2::3"']),
    "uri": ({"format": "uri", "maxLength": 40}, ['"https://example.com/a?b=%20#c"'], ['"a b"']),
    "uri hosts": (
        {"format": "uri"},
        [
            '"http://127.0.0.1:8000/"',
            '"http://localhost:11434"',
            '"http://[::1]/a"',
            '"postgres://me:pw@db/main"',
            '"https://a-bucket-with-a-rather-long-name--eu.s3.dualstack.eu.amazonaws.com?a"',
            '"file:///tmp/a.txt"',
            '"mailto:a@b.de"',
        ],
        ['"http://"', '"http://a:65536"', '"http://1.2.3.256"', '"/a"'],
    ),
    "uri-reference": ({"format": "uri-reference"}, ['"../a?b=1#c"', '"#/a"'], ['"a b"']),
    "duration": ({"format": "duration"}, ['"P1DT2H"'], ['"P"']),
    "integers": (
        {"type": "integer", "minimum": -17.5, "exclusiveMaximum": 12300},
        ["-17", "0", "999", "12299"],
        ["-18", "12300", "1.5"],
    ),
    "64 bits": (
        {"type": "integer", "exclusiveMinimum": 2**63 - 2, "maximum": 2**63},
        [str(2**63 - 1), str(2**63)],
        [str(2**63 - 2), str(2**63 + 1)],
    ),
    "numbers": (
        {"exclusiveMinimum": 0.1, "maximum": 1},
        ["0.11", "1", "1.000", "1e0", "1.5e-1"],
        ["0.1", "0.100000000000000001", "1.001", "1e-1", "1.5e0", "5e-1"],
    ),
    "small": (
        {"exclusiveMinimum": 0},
        ["1e-5", "2.5E-05", "6.6e-34", "1.5e6", "6.02e+23", "1" * 30],
        ["0e-5", "-1e-5", "1e-400", "1e400"],
    ),
    "exponents": (
        {"minimum": 250, "maximum": 1e6},
        ["2.5e2", "9.9e5", "1e6", "1e+06"],
        ["2.4e2", "1.1e6", "1e7", "9e1"],
    ),
    "negative": (
        {"minimum": -1e300, "exclusiveMaximum": 0},
        ["-0.000001", "-12345.6", "-1e-6"],
        ["0", "-0", "-0.0"],
    ),
    "enum": (
        {"enum": [1, 12, 1.5, "a", "ab", None, {"a": [1, "\n"]}]},
        ["1", "12", '"ab"', r'{"a": [1, "\n"]}'],
        ["2", '"b"'],
    ),
    "listed objects": (
        {"enum": [{"a": 1, "b": [{"c": 2, "d": 3}]}, {"a": 2, "b": []}]},
        ['{"b": [{"d": 3, "c": 2}], "a": 1}', '{"a": 2, "b": []}'],
        ['{"b": [], "a": 1}', '{"a": 2}'],
    ),
    "enum and more": (
        {
            "enum": [1, 5, 2.5, "a", "bb", True],
            "type": ["integer", "string"],
            "minimum": 2,
            "minLength": 2,
        },
        ["5", '"bb"'],
        ["1", "2.5", '"a"', "true"],
    ),
    "enum of 64 bits": (
        {"enum": [2**53, 2**53 + 1], "maximum": 2**53},
        [str(2**53)],
        [str(2**53 + 1)],
    ),
    "const null": ({"const": None}, ["null"], ["0"]),
    "tuple": (
        {"prefixItems": [INTEGER, STRING], "items": {"type": "null"}, "minItems": 1, "maxItems": 4},
        ["[1]", '[1,"a",null,null]'],
        ["[]", "[1,2]", '[1,"a",null,null,null]'],
    ),
    "counts": (
        {"items": {"type": "boolean"}, "minItems": 2, "maxItems": 3},
        ["[true,false]"],
        ["[true]", "[true,true,true,true]"],
    ),
    "members": (
        {"properties": {"a": INTEGER, 'b"': STRING, "c": INTEGER, "d": False}, "required": ['b"']},
        [r'{"b\"":""}', r'{"a":1,"b\"":"","c":2}', r'{"c":2,"b\"":"","a":1}'],
        [
            "{}",
            '{"c":2,"a":1}',
            r'{"a":1,"b\"":"","a":1}',
            r'{"b\"":"","d":1}',
            r'{"b\"":"","e":1}',
        ],
    ),
    "others": (
        {"properties": {"a": STRING}, "additionalProperties": INTEGER, "maxProperties": 3},
        ['{"a":"","ab":1,"":2}', '{"b":1,"a":"","bb":2}', '{"b":1,"c":2,"d":3}'],
        [
            '{"b":1,"c":2,"b":3}',
            '{"b":1,"c":2,"d":3,"a":""}',
            '{"a":"","a":1}',
            r'{"\u0061":1}',
            '{"b":""}',
        ],
    ),
    "room for the required": (
        {"properties": dict.fromkeys("abc", INTEGER), "required": ["c"], "maxProperties": 2},
        ['{"b":1,"c":2}', '{"c":1,"a":2}'],
        ['{"a":1,"b":2}', '{"a":1,"b":2,"c":3}'],
    ),
    "few names": (
        {"propertyNames": {"pattern": "^(a|é|ab)$"}, "additionalProperties": {"const": 1}},
        ['{"é":1,"ab":1,"a":1}'],
        ['{"é":1,"é":1}', '{"a":1,"ab":1,"a":1}'],
    ),
    "alternative names": (
        {
            "properties": {"id": STRING, "no": STRING},
            "propertyNames": {
                "anyOf": [{"enum": ["id", "n"]}, {"pattern": "^a"}, {"maxLength": 1}]
            },
            "additionalProperties": INTEGER,
        },
        ['{"a":1,"n":2,"id":"","abc":3}'],
        ['{"no":""}', '{"bc":1}', '{"a":1,"a":2}', '{"n":1,"n":2}'],
    ),
    "map by pattern": (
        {
            "patternProperties": {"^[a-c]{2}$": INTEGER},
            "additionalProperties": False,
            "required": ["ab"],
        },
        ['{"cc":1,"ab":2}'],
        ["{}", '{"ab":""}', '{"ab":1,"d":2}', '{"ab":1,"cc":2,"cc":3}'],
    ),
    "patterns that overlap": (
        {
            "properties": {"ab": {"maximum": 7}},
            "patternProperties": {"^a": INTEGER, "b$": {"minimum": 5}, "^c": False},
            "additionalProperties": {"type": "null"},
        },
        ['{"a":1,"b":5.5,"aab":5,"x":null,"ab":7}'],
        ['{"aab":4}', '{"aab":5.5}', '{"ab":8}', '{"ab":4}', '{"a":null}', '{"c":null}', '{"x":1}'],
    ),
    "record": (
        {
            "propertyNames": {"enum": ["x", "y"]},
            "additionalProperties": INTEGER,
            "minProperties": 1,
        },
        ['{"y":1}', '{"y":1,"x":2}'],
        ["{}", '{"y":1,"y":2}', '{"z":1}', '{"y":1,"x":2,"y":3}'],
    ),
    "full record": (
        {
            "propertyNames": {"type": "string", "enum": ["x", "y"]},
            "additionalProperties": INTEGER,
            "required": ["x", "y"],
        },
        ['{"x":1,"y":2}'],
        ['{"x":1}', '{"x":1,"y":2,"z":3}'],
    ),
    "names of all members": (
        {
            "properties": {"a": STRING, "B": STRING},
            "propertyNames": {"pattern": "^[a-z]{1,3}$"},
            "additionalProperties": INTEGER,
        },
        ['{"a":"","ab":1}'],
        ['{"B":""}', '{"C":1}', '{"a":1}', '{"abcd":1}'],
    ),
    "allOf": (
        {
            "allOf": [
                {"properties": {"a": {"minimum": 3}}},
                {
                    "properties": {"a": {"type": "integer", "maximum": 4}, "b": STRING},
                    "required": ["a"],
                },
            ]
        },
        ['{"a":3,"b":""}'],
        ['{"a":5}', '{"a":3.5}', "{}"],
    ),
    "oneOf types": ({"oneOf": [INTEGER, STRING]}, ["1", '""'], ["null"]),
    "oneOf bounds": (
        {"type": "number", "oneOf": [{"exclusiveMaximum": 1}, {"minimum": 1, "maximum": 2}]},
        ["0.5", "1"],
        ["3"],
    ),
    "oneOf tags": (
        {
            "oneOf": [tagged("a", x=INTEGER), tagged("b", x=STRING)],
            "discriminator": {"propertyName": "kind"},
        },
        ['{"kind":"a","x":1}', '{"kind":"b"}'],
        ['{"kind":"b","x":1}', "{}"],
    ),
    "recursion": (
        {
            "properties": {"next": {"anyOf": [{"$ref": "#"}, {"type": "null"}]}},
            "required": ["next"],
        },
        ['{"next":{"next":null}}'],
        ['{"next":{}}'],
    ),
    "ambiguous": (OPERATIONS, [DEEP_SUM], [DEEP_SUM.replace("/", "%", 1)]),
    "pointer": (
        {"$ref": "#/definitions/a~1b%20c", "definitions": {"a/b c": INTEGER}, "title": "t"},
        ["1"],
        ['""'],
    ),
}
