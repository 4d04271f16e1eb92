"""Our Jinja against Python's, and the marks that Python's lacks."""

import random

import jinja2
import pytest

VARIABLES = {
    "s": "  Héllo, wörld 日本\u3000",
    "xs": [3, 1, 2],
    "d": {"b": 1.0, "A": None, "items": [True, "it's"], "c": {}},
    "people": [
        {"name": "bo", "age": 9, "pet": {"kind": "cat"}},
        {"name": "Al", "age": 7, "pet": {"kind": "dog"}},
        {"name": "Cy", "age": 9, "pet": {}},
    ],
    "odd": "\"'\\\n\t\r\b\f\0\x1f\x7f\x85\xa0é\u200b\u2028😀\U000e0001</a>&",
    "nothing": None,
}

# One expression a line. Each is printed inside a list, so that its type shows.
EXPRESSIONS = r"""
1 + 2 * 3 - 4, 7 // 2, -7 // 2, 7 % -3, -7 % 3, 7 / 2, 2 ** 10, 2 ** -1, 2 ** 3 ** 2, -2 ** 2
7.5 // 2, -7.5 % 2, 1 + true, -true, +3, 1_000, 1e3, 2.5E-3, -0.0, 0.1 + 0.2
1e15, 1e16, 123456789012345678.0, 0.0001, 0.00001, 5e-324, 1.7976931348623157e308, 100.0
'a' + 'b' 'c', 'a' ~ 1 ~ none ~ missing ~ [1], 'ab' * 2, 2 * [0], 'a' * -1, xs + [4], (1,) + (2,)
'\x41\u00e9\U0001F600\101\n\q\'', "}}", '{% if %}', "a\"b"
1 < 2 < 3, 3 > 2 > 2, 1 <= 1.0, 'a' >= 'b', 'é' > 'z', [1, 2] < [1, 3], [1] < [1, 0], 1 != true
[1] == (1,), {'a': 1, 'b': 2} == {'b': 2, 'a': 1}, missing == other, missing == none, '1' == 1
'll' in s, '' in '', 2 in xs, 'A' in d, 1 in missing, 'z' not in d, not 1 in xs, not not 0
0 or '' or 'x', 1 and [] and 2, nothing or missing or 0, 1 or missing.x, 0 and missing.x
'a' if xs else 'b', 'a' if not xs else 'b' if 0 else 'c', ('a' if 0) is defined
(), (1,), (1, 2), [1,], {}, {1: {'a': [none]}, (1, 2): 3}, {'a': 1, 'a': 2}, True, None
xs[0], xs[-1], xs[3] is defined, xs[-4] is defined, xs.1, [[1, 2]].0.1, xs[nothing] is defined
s[3], s[-2], s[-1], s[99] is defined, s[-99] is defined, s[3:8], s[-3:], s[::-1], s[1:-1:3]
d.b, d['items'], d.items is callable, d.z is defined, nothing.x is defined, d[[]] is defined
odd, "it's", 'say "x"', d, people[0]
odd|tojson, odd|tojson(ensure_ascii=true), d|tojson, (1, nothing)|tojson, {1: 2, none: 3}|tojson
d|tojson(indent=2), d|tojson(indent=0), xs|tojson(indent='\t'), []|tojson(indent=4)
d|tojson(sort_keys=true, separators=(',', ':')), ['inf'|float, 'nan'|float]|tojson
'{"z": [1, 2.0, null], "a": "\\u00e9"}'|from_json
missing|default('x'), ''|default('x'), ''|default('x', true), nothing|d('x'), missing|default
d|dictsort, d|dictsort(true), {'a': 2, 'b': 1}|dictsort(by='value'), d|dictsort(reverse=true)
d|items|list, missing|items|list, d|list, 'aé'|list, missing|list, xs|reverse|list, s|reverse
xs|join, xs|join(', '), people|join('/', attribute='name'), 'abc'|join('-'), missing|join
s|length, d|length, xs|count, missing|length, 1 + xs|length, -xs[0]|abs, -1.5|abs
xs|first, xs|last, s|last, d|first, []|first is defined, xs|min, xs|max, ['a', 'B']|max, xs|sum
people|map(attribute='name')|map('upper')|list, people|map(attribute='pet.kind', default='-')|list
['a b']|map('replace', ' ', '_')|list, nothing|map('upper')|list, [[1, 2]]|map(attribute='1')|list
xs|reject('equalto', 1)|list, xs|select('odd')|list, [0, 1, '']|select|list, xs|select('>', 2)|list
people|selectattr('age', 'equalto', 9)|list|length, people|rejectattr('pet')|map('length')|list
1 if []|select else 0, people|sum(attribute='age'), (people|min(attribute='age')).name
xs|sort, xs|sort(true), ['b', 'A', 'a', 'C']|sort, ['b', 'C']|sort(case_sensitive=true)
people|sort(attribute='age', reverse=true)|join(attribute='name'), [none, none]|sort
['a', 'A', 1, 1.0, 'b']|unique|list, people|unique(attribute='age')|list|length
s|trim, 'éaé'|trim('é'), nothing|trim, missing|trim, 1.0|string, s|upper, s|lower, 'ßﬁİ'|upper
'İ'|lower, 'éCOLE x'|capitalize, "it's a-b (c)"|title, "it's a-b".title(), 'ßa'.capitalize()
'aXbXc'|replace('X', '-'), 'aXbXc'|replace('X', '', 1), 'aé'|replace('', '.'), 121|replace(1, 3)
'a\n\nb\r\nc\n'|indent, 'a\n\nb'|indent(2, true), 'a\n\nb'|indent('>', blank=true), ''|indent
' 42 '|int, '4.7'|int, 'x'|int, 'x'|int(5), -2.9|int, nothing|int, 'ff'|int(base=16), '0x1'|int
'1.5'|float, 2|float, 'x'|float, true|int
('<' + '&'|safe + '"')|string ~ '', ('<'|safe ~ '>'), odd|e ~ '', '<'|safe|e ~ ''
'%s=%d%%' % ('a', 2), '%r' % 'a', '%s-%s'|format(1, none), '{}{{{}}}'.format(1, 'a')
'{1}{0}{k}'.format('a', 'b', k=[1])
s.strip(), s.lstrip(), s.rstrip(), 'xyaxy'.strip('yx'), 'a\n'.rstrip('\n'), ' a '.strip(none)
s.split(), s.split(none, 1), s.rsplit(none, 1), 'a,,b'.split(','), ''.split(','), ''.split()
'a::b::c'.split('::', 1), 'a::b::c'.rsplit('::', maxsplit=1), odd.splitlines(), 'aaa'.rsplit('aa')
s.startswith('  H'), s.endswith(('x', '\u3000')), ''.startswith(''), 'a'.endswith('ba')
s.find('w'), s.rfind('l'), s.find('z'), 'ab'.removeprefix('a'), 'ab'.removesuffix('a')
'aaa'.replace('a', 'bb', 2), '-'.join(['a', 'b']), s.upper(), s.lower()
d.get('b'), d.get('z'), d.get('z', 1), d.get('A', 1), d.items()|list, d.keys()|list, d.values()|list
xs.append(4), xs.pop(), xs.pop(0), xs, d.pop('b'), d.pop('b', 0), d
range(3)|list, range(1, 3)|list, range(5, -1, -2)|list, range(0)|list, dict(d, b=2), dict([(1, 2)])
4 is even, 4 is odd, 9 is divisibleby 3, 1 is in xs, 1 is sameas true, nothing is sameas none
1 is equalto 1.0, 1 is ne(1), 1 is lt 2, 1 is ge 2, 1 is not gt 2, not missing is defined
strftime_now('%Y-%m-%d, %d %b %y, %B %-d é%%')
"""

TEMPLATES = [
    "",
    "a\n",
    "a\n\n",
    "a\r\nb\rc{{ 'd\r\ne' }}\r\n",
    "a\0b { } %} #} }}",
    "{{ 1, 2 }}{{ missing }}{{ nothing }}{{ {'a': {'b': 1}} }}",
    "a {# {{ x }} \n#}\nb\n  {#- c -#}  d",
    "{% raw %}\n{{ x }} {% if %}\n  {% endraw %}\nb {%- raw -%} c {%- endraw %}",
    "{% for n in range(4) %}{% if n == 0 %}a{% elif n == 1 %}b{% elif n == 2: %}c{% else %}d"
    "{% endif %}{% endfor %}",
    "{% for x in xs %}{{ [loop.index, loop.index0, loop.first, loop.last, loop.length, "
    "loop.revindex, loop.revindex0, loop.previtem, loop.nextitem] }}{% endfor %}",
    "{% for x in xs if x != 2 %}{{ x }}{{ loop.last }}{{ loop.length }}{% endfor %}",
    "{% for k, v in d.items() %}{{ k }}{{ v }}{% endfor %}{% for c in 'aé' %}{{ c }}.{% endfor %}",
    "{% for a, (b, c) in [(1, 'xy')] %}{{ c }}{% endfor %}{% set a, b = 1, 2 %}{{ b }}",
    "{% for x in missing %}a{% else %}b{% endfor %}{% for x in xs if 0 %}{% else %}c{% endfor %}",
    "{% for x in xs %}{% for y in xs if loop.first %}{{ loop.index }}{% endfor %}{{ loop.index }}"
    "{% endfor %}",
    "{% for x in range(9) %}{% if x is odd %}{% continue %}{% endif %}{% for y in xs %}{% break %}"
    "{% endfor %}{% if x > 5 %}{% break %}{% endif %}{{ x }}{% endfor %}",
    "{% set n = 0 %}{% for x in xs %}{{ n }}{% set n = n + x %}{{ n }}{% endfor %}{{ n }}{{ x }}",
    "{% if 1 %}{% set a = 1 %}{% endif %}{{ a }}{% set xs = xs[1:] %}{{ xs }}",
    "{% set ns = namespace(n=0, seen=false) %}{% for x in xs if not ns.seen %}"
    "{% set ns.n = ns.n + x %}{% set ns.seen = x == 1 %}{% endfor %}{{ ns.n }}{{ ns }}",
    "{% set a = s ~ 'x' %}{% set b = a ~ 'y' %}{% set c = a ~ 'z' %}{{ [a, b, c, b ~ b] }}",
    "{% set a %}x{% set b = 1 %}{{ b }}{% endset %}{{ a }}{{ b }}"
    "{% set c | upper | trim %} y {% endset %}{{ c }}",
    "{% filter upper | replace('A', 'b') %}a{{ s }}{% endfilter %}",
    "{% generation %}a{% set z = 1 %}{% endgeneration %}{{ z }}",
    "{% macro m(a, b=a ~ '!', c=none) %}{{ [a, b, c] }}{% endmacro %}{{ m(1) }}{{ m(1, c=3) }}"
    "{{ m(b=2) }}{{ m(1, 2)|length }}",
    "{% macro f(n) %}{{ n }}{% if n %}{{ f(n - 1) }}{% endif %}{{ n }}{% endmacro %}{{ f(50) }}",
    "{% macro m() %}{{ late }}{{ x }}{% set late = 0 %}{% endmacro %}{% set late = 1 %}"
    "{% for x in xs %}{{ m() }}{% endfor %}{{ late }}",
    "{% set ns = namespace(t=s ~ s) %}{% macro m() %}{% set ns.t = 0 %}{% endmacro %}"
    "{{ ns.t ~ m() ~ ns.t }}",
    "{% if 0 %}{{ 1|absent }}{{ 1 is absent }}{% endif %}ok",
]

# Python refuses each of these too.
FAULTS = [
    ("{{ 1|shout }}", "unknown filter 'shout'"),
    ("{{ xs|map('shout')|list }}", "unknown filter 'shout'"),
    ("{{ 1 is loud }}", "unknown test 'loud'"),
    ("{{ xs|select('loud')|list }}", "unknown test 'loud'"),
    ("{{ s.shout() }}", "unknown method 'shout'"),
    ("{{ shout() }}", "unknown function 'shout'"),
    ("{% include 'x' %}", "unknown statement 'include'"),
    ("{{ raise_exception('Roles must alternate') }}", "Roles must alternate"),
    ("{{ missing.x }}", "'missing' is undefined"),
    ("{{ d.z[0] }}", "'z' is undefined"),
    ("{{ 'a' + missing }}", "'missing' is undefined"),
    ("{{ 'a' + nothing }}", "'+' cannot take a string and none"),
    ("{% for x in nothing %}{% endfor %}", "none is not iterable"),
    ("{{ nothing|length }}", "'length' cannot take none"),
    ("{{ missing|tojson }}", "'missing' is undefined"),
    ("{{ '{'|from_json }}", "invalid JSON"),
    ("{{ 1 < 'a' }}", "cannot compare an integer with a string"),
    ("{{ 1 in s }}", "'in' cannot take an integer"),
    ("{{ xs[0] % 0 }}", "division by zero"),
    ("{{ xs[::0] }}", "step cannot be zero"),
    ("{{ s.split('') }}", "separator is empty"),
    ("{{ s.replace('a') }}", "'replace' needs the argument 'new'"),
    ("{{ xs|join(glue=1) }}", "'join' got an argument"),
    ("{{ [].pop() }}", "out of range"),
    ("{{ xs() }}", "a list cannot be called"),
    ("{% macro m() %}{% endmacro %}{{ m(1) }}", "the macro 'm' got an argument"),
    ("{% set a, b = xs %}", "cannot unpack 3 values into 2 names"),
    ("{% set d.b = 1 %}", "'d' is not a namespace"),
    ("{% break %}", "'break' outside a loop"),
    ("{% if 1 %}", "expected 'endif' for the block at line 3"),
    ("{% for x in xs %}{% endif %}", "expected 'endfor'"),
    ("{% endif %}", "'endif' belongs to no block"),
    ("{{ 1 + }}", "expected an expression, found '}}'"),
    ("{{ [1 2] }}", "expected ']', found a number"),
    ("{{ 1 ? 2 }}", "unexpected character"),
    ("{{ 'a }}\n\n", "a string is not closed"),
    ("{{ '\\x4' }}", "bad escape"),
    ("{{ a\n\n", "a tag is not closed"),
    ("{# a", "a comment is not closed"),
]


def check_same(ours, python, source, variables=VARIABLES):
    before = python(source, variables)
    reply = ours(source, variables)
    if reply.get("text") != before:  # Python renders again, in case midnight came between.
        assert reply.get("text", reply) == python(source, variables), source


@pytest.mark.filterwarnings("ignore:invalid escape sequence")
@pytest.mark.parametrize("line", EXPRESSIONS.strip().splitlines())
def test_expressions(ours, python, line):
    check_same(ours, python, "{{ [" + line + "] }}")


@pytest.mark.parametrize("source", TEMPLATES)
def test_statements(ours, python, source):
    check_same(ours, python, source)


@pytest.mark.parametrize(
    "name",
    [
        *("boolean", "callable", "defined", "false", "float", "integer", "iterable"),
        *("mapping", "none", "number", "sequence", "string", "true", "undefined"),
    ],
)
def test_each_kind_of_value_under_each_test(ours, python, name):
    values = "[missing, none, true, false, 0, 1, 1.0, '', [], (), {}, namespace(), range]"
    check_same(ours, python, f"{{% for v in {values} %}}{{{{ v is {name} }}}} {{% endfor %}}")


@pytest.mark.parametrize(("source", "words"), FAULTS)
def test_a_fault_gives_its_line_and_cause(ours, python, source, words):
    source = "{# a\n#}{{ 'b\n' }}" + source
    with pytest.raises(
        (jinja2.TemplateError, SyntaxError, TypeError, ValueError, ArithmeticError, IndexError)
    ):
        python(source, VARIABLES)
    error = ours(source, VARIABLES)["error"]
    assert error.startswith("line 3: ") and words in error


def test_white_space_around_random_tags(ours, python):
    rng = random.Random(1)

    def tag():
        opener, inside, closer = rng.choice(
            [("{%", " set a = 1 ", "%}"), ("{#", " c ", "#}"), ("{{", " 1 ", "}}")]
        )
        signs = ["", "", "-"] if opener == "{{" else ["", "", "-", "+"]
        return opener + rng.choice(signs) + inside + rng.choice(signs) + closer

    for _ in range(300):
        texts = [" ", "\t", "\n", "\n", "\r\n", "x", "\xa0"]
        pieces = [tag() if rng.random() < 0.3 else rng.choice(texts) for _ in range(12)]
        check_same(ours, python, "".join(pieces))


def test_every_slice(ours, python):
    bounds = "[none, -9, -4, -3, -1, 0, 1, 3, 4, 9]"
    check_same(
        ours,
        python,
        f"{{% for a in {bounds} %}}{{% for b in {bounds} %}}{{% for c in [none, 2, 9, -1, -2] %}}"
        "{{ 'aé日😀'[a:b:c] }}{{ xs[a:b:c] }}{% endfor %}{% endfor %}{% endfor %}",
    )


def test_random_floats_print_as_in_python(ours, python):
    rng = random.Random(2)
    values = [
        round(rng.random(), rng.randint(1, 17)) * 10.0 ** rng.randint(-20, 20) for _ in range(2000)
    ]
    check_same(ours, python, "{{ values }}{{ values|tojson }}", {"values": values})


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("'<' + a + '>' ~ b", "<1( x,y )>2(z)"),
        ("(a ~ '-' ~ b)[3:]", "1(y )-2(z)"),
        ("(a ~ '-' ~ b)[::-2]", "2(z)1( , )"),
        ("(' ' ~ a ~ b)|trim|upper", "1(X,Y )2(Z)"),
        ("(b ~ ',t' ~ a).split(',')[1]", "t1( x)"),
        ("a.replace(',', '-')", "1( x)-1(y )"),
        ("'t-t'|replace('-', b)", "t2(z)t"),
        ("[a, 't', b]|join('/')", "1( x,y )/t/2(z)"),
        ("b.join('tt')", "t2(z)t"),
        ("[b ~ '\\n']|tojson", '["2(z)\\n"]'),
        ("[b ~ '\\n']", "['2(z)\\n']"),
        ("c|tojson(separators=(',', ':'))", '3({"k\\n"):3([1]})'),
        ("c|first", "3(k\n)"),
        ("c|first|indent", "3(k\n)"),
        ("(c|tojson|from_json).values()|first", "3([1])"),
        ("'%s.' % b ~ '{}.'.format(b)", "2(z).2(z)."),
        ("b * 2 ~ '.' ~ b|title ~ '.' ~ b|e ~ '.' ~ b|list|last", "2(zz).2(Z).2(z).2(z)"),
        ("strftime_now(b ~ '%%')", "2(z)%"),
        ("m(b)", "<2(z)>"),
    ],
)
def test_marks_follow_their_bytes(ours, expression, expected):
    source = "{% macro m(v) %}{% set t %}<{{ v }}>{% endset %}{{ t }}{% endmacro %}"
    reply = ours(source + "{{ " + expression + " }}", {"a": " x,y ", "b": "z", "c": {"k\n": [1]}})
    assert "".join(f"{mark}({text})" if mark else text for mark, text in reply["marks"]) == expected
