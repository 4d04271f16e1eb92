import json
import subprocess

import pytest

from support.program import driver


@pytest.mark.parametrize("seed", [1, 2])
def test_after_a_storm_every_page_is_accounted_for(tiny_model, seed):
    done = subprocess.run(
        [driver("storm"), tiny_model, str(seed), "250"], capture_output=True, text=True, timeout=600
    )
    assert done.returncode == 0, done.stderr
    counts = json.loads(done.stdout)
    assert counts.pop("left") == 0
    assert all(count > 0 for count in counts.values()), counts
