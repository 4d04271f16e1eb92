"""The two Jinjas that the tests compare. Each takes a source and variables."""

import copy
import json
import subprocess
from datetime import datetime
from functools import cache

import jinja2.ext
import jinja2.sandbox
import pytest

from support.program import driver


class Generation(jinja2.ext.Extension):
    tags = {"generation"}

    def parse(self, parser):
        next(parser.stream)
        body = parser.parse_statements(("name:endgeneration",), drop_needle=True)
        return jinja2.nodes.CallBlock(self.call_method("render"), [], [], body)

    def render(self, caller):
        return caller()


@pytest.fixture(scope="module")
def python():
    """Jinja as transformers sets it up, with from_json, and with append and pop allowed."""

    def tojson(value, ensure_ascii=False, **options):
        return json.dumps(value, ensure_ascii=ensure_ascii, **options)

    def raise_exception(message):
        raise jinja2.TemplateError(message)

    environment = jinja2.sandbox.SandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=[Generation, jinja2.ext.loopcontrols]
    )
    environment.filters.update(tojson=tojson, from_json=json.loads)
    environment.globals.update(
        raise_exception=raise_exception, strftime_now=lambda form: datetime.now().strftime(form)
    )
    compiled = cache(environment.from_string)
    return lambda source, variables: compiled(source).render(copy.deepcopy(variables))


@pytest.fixture(scope="module")
def ours():
    with subprocess.Popen(
        [driver("jinja")], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as child:

        def render(source, variables):
            request = json.dumps({"template": source, "variables": variables})
            child.stdin.write(request.encode() + b"\n")
            child.stdin.flush()
            return json.loads(child.stdout.readline())

        yield render
    assert child.returncode == 0
