"""What shifted reuse saves on aider's prompts, of which none extends the one before."""

import json
import shutil

import pytest

from clients.aider_session import ANSWERS, record
from support.models import write_tiny_model
from support.program import Server


def replay(server, requests, with_replies):
    """Yields the tokens computed for each prompt. Decoding would leave each reply in the cache."""
    for request, answer in zip(requests, ANSWERS, strict=True):
        body = {"messages": request["messages"], "max_tokens": 0}
        yield server.call("/v1/chat/completions", body)["cache"]["computed_tokens"]
        if with_replies:
            prompt = server.call("/tokenize", body)["tokens"]
            reply = server.call("/tokenize", {"content": answer})["tokens"]
            server.call("/v1/completions", {"prompt": prompt + reply, "max_tokens": 0})


@pytest.mark.parametrize(("with_replies", "share"), [(True, 0.25), (False, 0.3)])
def test_shifting_computes_a_small_share_of_what_exact_reuse_must(
    small_model, tmp_path, capsys, with_replies, share
):
    """The counts depend on the tokenizer and the template, not on the weights. A server has its own
    replies cached; a replay of the prompts alone must compute them, and misses a quarter."""
    vocabulary = json.loads((small_model / "config.json").read_text())["vocab_size"]
    write_tiny_model(tmp_path, vocab_size=vocabulary, max_position_embeddings=32768)
    for name in "tokenizer.json", "tokenizer_config.json":
        shutil.copyfile(small_model / name, tmp_path / name)

    computed = {}
    for mode in "exact", "shift":
        with Server(tmp_path, "--threads", 1, "--reuse", mode) as server:
            computed[mode] = list(replay(server, record(), with_replies))

    with capsys.disabled():
        print(f"\nTokens computed {'with' if with_replies else 'without'} the replies cached:")
        for mode, counts in computed.items():
            print(mode, *(f"{n:5}" for n in counts), f"after the first: {sum(counts[1:])}")
    assert sum(computed["shift"][1:]) < share * sum(computed["exact"][1:])
