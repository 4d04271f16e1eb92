import subprocess
import sys

import pytest

from support.program import ROOT


@pytest.mark.parametrize(
    ("name", "text", "complaint"),
    [
        ("cache/a.c", '#include "kv/seq.h"\n#include "base/alloc.h"', ""),
        ("cache/a.c", '\n#include "model/model.h"', "cache/a.c:2: may not include model/model.h"),
        ("cache/a.c", '#include "../model/model.h"', "may not include"),
        ("jinja/a.h", '#include "tokenizer/tokenizer.h"', "may not include"),
        ("cli/a.c", '#include "tools/commands.h"', "may not include"),
        ("extra/a.c", "", "not in the table"),
        ("engine/a.c", "/* two\nlines */ exit(1);", "engine/a.c:2: exit("),
        ("engine/a.c", '/* exit(1) */ rp_log("getenv(");', ""),
        ("sample/a.c", "y = expf(x);", "libm"),
        ("cli/a.c", "malloc(1);", "base/alloc.h"),
    ],
)
def test_the_layering_check(tmp_path, name, text, complaint):
    (tmp_path / name).parent.mkdir(parents=True)
    (tmp_path / name).write_text(text)
    script = ROOT / "scripts" / "check_layers.py"
    done = subprocess.run([sys.executable, script, tmp_path], capture_output=True, text=True)
    assert done.returncode == bool(complaint)
    assert complaint in done.stdout
