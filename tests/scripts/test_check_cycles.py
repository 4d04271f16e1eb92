import subprocess
import sys

import pytest

from support.program import ROOT

DECLARATIONS = "int rp_a(void);\nint rp_b(void);\n"


def check(source, *folders):
    command = [sys.executable, ROOT / "scripts" / "check_cycles.py", source, *folders]
    return subprocess.run(command, capture_output=True, text=True)


def test_the_engine_and_its_kv_have_no_circle():
    done = check(ROOT / "src", "engine", "cache", "kv")
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize(
    ("body", "header", "is_circle"),
    [
        ("return 0; /* not rp_a() */", DECLARATIONS, False),
        ("return rp_a();", DECLARATIONS, True),
        ("return call(rp_a);", DECLARATIONS, True),
        ("return 0;", "static inline int rp_c(void) {\n    return rp_a();\n}\n", True),
    ],
)
def test_a_circle_is_found_and_named(tmp_path, body, header, is_circle):
    (tmp_path / "x").mkdir()
    (tmp_path / "x/x.h").write_text(header)
    for name, code in {"a": "return rp_b();", "b": body}.items():
        text = f'#include "x/x.h"\nint rp_{name}(void) {{\n    {code}\n}}\n'
        (tmp_path / f"x/{name}.c").write_text(text)
    done = check(tmp_path, "x")
    assert done.returncode == is_circle
    assert ("x/a.c" in done.stdout) == is_circle
