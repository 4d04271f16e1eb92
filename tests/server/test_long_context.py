"""A hundred requests at once, with ten questions on one context of 50,000 tokens."""

import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from server.wire import CHAT, COMPUTED, TEXT, chat, encode, metrics, text

from support.models import book, write_tiny_model
from support.program import Server, skip_if_sanitized

PAGE_BYTES = 9088


def peak_kb(server):
    status = Path(f"/proc/{server.process.pid}/status").read_text()
    return int(re.search(r"VmHWM:\s*(\d+)", status)[1])


@pytest.mark.long
@pytest.mark.parametrize("form", ["chat", "ids"])
def test_the_context_is_computed_once_and_held_once(tmp_path, form):
    skip_if_sanitized()
    # With one layer, only the rows that need logits attend, so the prefill is quick.
    model = write_tiny_model(tmp_path, num_hidden_layers=1)
    prompts = [f"{book()[:111_000]}\n\n{i}. Who is he?" for i in range(10)]
    fields = {"max_tokens": 10, "ignore_eos": True}
    if form == "chat":
        path, bodies = CHAT, [chat(prompt, **fields) for prompt in prompts]
    else:
        path, bodies = TEXT, [text(encode(prompt), **fields) for prompt in prompts]
    with Server(model, "-c", 65536, "--threads", 1) as server, ThreadPoolExecutor(100) as clients:
        before = peak_kb(server)
        replies = list(clients.map(lambda body: server.call(path, body), bodies * 10))
        counts, n_prompt = metrics(server), replies[0]["usage"]["prompt_tokens"]
        assert n_prompt > 50_000
        assert counts[COMPUTED] < n_prompt + 10 * 30 + 100
        assert counts["preemptions_total"] == counts["recomputed_tokens_total"] == 0
        assert counts["kv_used_bytes"] < (n_prompt // 64 + 100) * PAGE_BYTES
        assert peak_kb(server) - before < 150 * 1024
