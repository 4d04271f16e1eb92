"""Results from /generate in a form that compares bit for bit."""

import hashlib
import struct
from typing import NamedTuple

import numpy as np

GREEDY = {"temperature": 0}
SEEDED = {"temperature": 0.7, "top_p": 0.95, "sampling_seed": 42}
# Replies on which prompt lookup is always right; and often right, and often wrong.
LOOPING = {"temperature": 0, "logit_bias": {"100": 100}}
REPETITIVE = {"temperature": 1, "seed": 7, "logit_bias": {"100": 50, "101": 49}}


class Result(NamedTuple):
    ids: tuple
    logprobs: tuple  # for each token: its own, then the likeliest three with their ids
    cached: int

    @property
    def bits(self):
        numbers = [x for row in self.logprobs for x in row]
        return struct.pack(f"<{len(self.ids)}i{len(numbers)}f", *self.ids, *numbers)


def random_ids(count, seed):
    """Ordinary tokens of any test model, the same on every system."""
    return [3 + int(x % 500) for x in np.random.PCG64(seed).random_raw(count)]


def logprob_rows(meta, side):
    rows = zip(meta[f"{side}_token_logprobs"], meta[f"{side}_top_logprobs"], strict=True)
    return tuple((own[0], *(x for entry in top for x in entry[:2])) for own, top in rows)


def post(server, prompts, count, sampling=GREEDY, **fields):
    body = {
        "input_ids": prompts,
        "sampling_params": sampling | {"max_new_tokens": count, "ignore_eos": True},
        "return_logprob": True,
        "top_logprobs_num": 3,
    }
    return server.call("/generate", body | fields)


def generate_all(server, prompts, count, sampling=GREEDY, **fields):
    """Sends the prompts together."""
    results = []
    for reply in post(server, prompts, count, sampling, **fields):
        meta = reply["meta_info"]
        assert len(reply["output_ids"]) == count
        rows = logprob_rows(meta, "output")
        results.append(Result(tuple(reply["output_ids"]), rows, meta["cached_tokens"]))
    return results


def generate(server, prompt, count, sampling=GREEDY, **fields):
    return generate_all(server, [prompt], count, sampling, **fields)[0]


def flush(server):
    server.call("/flush_cache", b"")


def metrics(server, key="any"):
    """All of one moment. Add up no figures from two calls: a request may move between them."""
    text = server.request("/metrics", None, {"Authorization": f"Bearer {key}"})[1].decode()
    pairs = (line.rsplit(" ", 1) for line in text.splitlines() if not line.startswith("#"))
    return {name.removeprefix("reprise_"): float(value) for name, value in pairs}


def metric(server, name, key="any"):
    return metrics(server, key)[name]


def digest(*results):
    return hashlib.sha256(b"".join(result.bits for result in results)).hexdigest()[:16]
