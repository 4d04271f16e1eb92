"""A step is longer by default where each expert gets only a small part of its tokens."""

import pytest

from support.generate import metric, random_ids
from support.hybrid_models import write_tiny_hybrid
from support.program import Server


@pytest.mark.parametrize(("n_experts", "n_steps"), [(4, 2), (16, 1)])
def test_the_default_gives_each_expert_32_rows(tmp_path, n_experts, n_steps):
    model = write_tiny_hybrid(
        tmp_path / "model", "qwen3.5-moe", num_experts=n_experts, num_experts_per_tok=1
    )
    with Server(model, "--threads", 1, "-c", 512) as server:
        before = metric(server, "steps_total")
        server.call("/v1/completions", {"prompt": random_ids(400, 1), "max_tokens": 1})
        assert metric(server, "steps_total") - before == n_steps
