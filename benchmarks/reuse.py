"""What shifted reuse saves, and what long use of it costs.

    reuse.py MODEL [--depth N] [--rounds N]

It starts build/reprise on loopback. Run `./dev build` and `./dev quick` once before.
"""

import argparse
import os
import random
import subprocess
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from serving import BOOK, ROOT, Client, serve

PLANNING = Path(os.environ.get("REPRISE_BUILD", ROOT / "build-test")) / "tests" / "driver_planning"


def complete(server: Client, prompt: list[int], count: int, **fields: str) -> Any:
    """The reply, with the time that the client waited for it as `seconds`."""
    body = {"prompt": prompt, "n_predict": count, "num_assistant_tokens": 0}
    began = time.perf_counter()
    reply = server.complete(body | fields)
    return reply | {"seconds": time.perf_counter() - began}


def memory_use(server: Client) -> str:
    """KV and resident size. The latter does not fall when KV is freed."""
    size = subprocess.check_output(["ps", "-o", "rss=", "-p", str(server.pid)])
    return f"{server.metric('kv_used_bytes') / 2**20:.0f}/{int(size) // 1024}"


def first_tokens(server: Client, book: list[int], depth: int) -> None:
    old, spare, quarter = book[:depth], book[-200:], depth // 4
    edits = {
        "a deletion": old[:100] + old[300:] + spare[:20],
        "an insertion": old[:100] + spare[:50] + old[100:],
        "a changed clock line": old[:10] + spare[:4] + old[14:],
        "a reordering": old[:100]
        + old[2 * quarter : 3 * quarter]
        + old[100 : 2 * quarter]
        + old[3 * quarter :],
    }
    complete(server, old, 0)
    for name, prompt in edits.items():
        shifted, cold = complete(server, prompt, 1), complete(server, prompt, 1, reuse="off")
        print(
            f"first token after {name:22} {1000 * shifted['seconds']:5.0f} ms, cold"
            f" {1000 * cold['seconds']:5.0f} ms: {cold['seconds'] / shifted['seconds']:4.0f}x;"
            f" {shifted['cache']['computed_tokens']} tokens computed"
        )


def long_use(
    server: Client,
    name: str,
    prompt: list[int],
    change: Callable[[list[int]], list[int]],
    rounds: int,
) -> None:
    """Changes the prompt again and again; then decodes from it in turns with an exact copy."""
    server.call("/flush_cache", {})
    complete(server, prompt, 0)
    computed, memory = 0, []
    for index in range(1, rounds + 1):
        prompt = change(prompt)
        computed += complete(server, prompt, 1)["cache"]["computed_tokens"]
        if index in (rounds // 10, rounds // 2, rounds):
            memory.append(memory_use(server))
    best = {"": 0.0, "exact copy": 0.0}
    for _ in range(8):
        for salt in best:
            reply = complete(server, prompt, 64, **({"cache_salt": salt} if salt else {}))
            assert reply["cache"]["exact"] == bool(salt)
            best[salt] = max(best[salt], reply["timings"]["predicted_per_second"])
    print(
        f"{rounds} {name}: {computed / rounds:.0f} tokens computed for each;"
        f" KV/resident MiB {memory} after a tenth, half and all;"
        f" decode {best['']:.1f} tokens/s, unfragmented {best['exact copy']:.1f}"
    )


def run(server: Client, depth: int, rounds: int) -> None:
    text = BOOK.read_text(encoding="utf-8")
    book: list[int] = server.call("/tokenize", {"content": text})["tokens"]
    unread, rng, half = iter(book[depth:] * 100), random.Random(1), depth // 2

    def new_tokens(count: int) -> list[int]:
        return [next(unread) for _ in range(count)]

    def roll(prompt: list[int]) -> list[int]:
        size = rng.randint(10, 50)
        return prompt[:50] + prompt[50 + size :] + new_tokens(size)

    def edit(prompt: list[int]) -> list[int]:
        at, size = rng.randrange(1, len(prompt) - 100), rng.randint(1, 40)
        rest = prompt[at + size :] if len(prompt) > half else new_tokens(size) + prompt[at:]
        return prompt[:at] + rest

    first_tokens(server, book, depth)
    long_use(server, "rolling turns", book[:half], roll, rounds)
    long_use(server, "random edits", book[:half], edit, rounds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("--depth", type=int, default=4096, help="long use runs at half of it")
    parser.add_argument("--rounds", type=int, default=1000)
    arguments = parser.parse_args()
    subprocess.run([PLANNING], check=True)
    with serve(arguments.model, ["--reuse", "shift"]) as server:
        run(server, arguments.depth, arguments.rounds)


if __name__ == "__main__":
    main()
