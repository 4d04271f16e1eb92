"""RP_ASSERT stops a test build, and is absent from a build for users."""

import subprocess

import pytest

from support.program import BUILD, ROOT, run

SOURCE = '#include "base/assert.h"\nint main(void) { int n = 0; RP_ASSERT(++n == 2); return n; }\n'


@pytest.mark.parametrize("checks", [True, False])
def test_a_broken_invariant_is_named_or_not_even_evaluated(tmp_path, checks):
    (tmp_path / "main.c").write_text(SOURCE)
    run("cc", "-I", ROOT / "src", *["-DRP_CHECK_INVARIANTS"] * checks, "main.c", cwd=tmp_path)
    done = subprocess.run([tmp_path / "a.out"], capture_output=True, text=True, cwd=tmp_path)
    assert done.returncode < 0 if checks else done.returncode == 0
    assert done.stderr == "main.c:2: broken invariant: ++n == 2\n" * checks


def test_a_test_build_checks_invariants_and_the_default_build_does_not(tmp_path):
    run("cmake", "-S", ROOT, "-B", tmp_path)
    assert "RP_CHECK_INVARIANTS" not in (tmp_path / "compile_commands.json").read_text()
    assert "RP_CHECK_INVARIANTS" in (BUILD / "compile_commands.json").read_text()
