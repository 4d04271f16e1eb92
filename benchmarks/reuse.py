"""What shifted reuse saves, and what long use of it costs.

    reuse.py MODEL [--depth N] [--rounds N]

It starts build/reprise on loopback. Run `./dev build` and `./dev quick` once before.
"""

import argparse
import json
import os
import random
import re
import subprocess
import tempfile
import time
import urllib.request
from collections.abc import Callable
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[1]
PROGRAM = Path(os.environ.get("REPRISE_BUILD", ROOT / "build")) / "reprise"
PLANNING = Path(os.environ.get("REPRISE_BUILD", ROOT / "build-test")) / "tests" / "driver_planning"


class Server:
    def __init__(self, model: str, log: Path) -> None:
        with log.open("w") as file:
            flags = ["-m", model, "--port", "0", "--reuse", "shift"]
            self.process = subprocess.Popen([PROGRAM, "serve", *flags], stderr=file)
        while not (found := re.search(r"listening on (\S+)", log.read_text())):
            if self.process.poll() is not None:
                raise SystemExit(log.read_text())
            time.sleep(0.05)
        self.url = found[1]
        self.opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def call(self, path: str, body: dict[str, Any]) -> Any:
        with self.opener.open(self.url + path, json.dumps(body).encode()) as reply:
            return json.load(reply)

    def complete(self, prompt: list[int], count: int, **fields: str) -> Any:
        """The reply, with the time that the client waited for it as `seconds`."""
        body = {"prompt": prompt, "max_tokens": count, "ignore_eos": True, "temperature": 0}
        began = time.perf_counter()
        reply = self.call("/v1/completions", body | fields)
        return reply | {"seconds": time.perf_counter() - began}

    def memory(self) -> str:
        """KV and resident size. The latter does not fall when KV is freed."""
        with self.opener.open(self.url + "/metrics") as reply:
            (kv,) = re.findall(r"^reprise_kv_used_bytes (\S+)", reply.read().decode(), re.M)
        size = subprocess.check_output(["ps", "-o", "rss=", "-p", str(self.process.pid)])
        return f"{float(kv) / 2**20:.0f}/{int(size) // 1024}"


def first_tokens(server: Server, book: list[int], depth: int) -> None:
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
    server.complete(old, 0)
    for name, prompt in edits.items():
        shifted, cold = server.complete(prompt, 1), server.complete(prompt, 1, reuse="off")
        print(
            f"first token after {name:22} {1000 * shifted['seconds']:5.0f} ms, cold"
            f" {1000 * cold['seconds']:5.0f} ms: {cold['seconds'] / shifted['seconds']:4.0f}x;"
            f" {shifted['cache']['computed_tokens']} tokens computed"
        )


def long_use(
    server: Server,
    name: str,
    prompt: list[int],
    change: Callable[[list[int]], list[int]],
    rounds: int,
) -> None:
    """Changes the prompt again and again; then decodes from it in turns with an exact copy."""
    server.call("/flush_cache", {})
    server.complete(prompt, 0)
    computed, memory = 0, []
    for index in range(1, rounds + 1):
        prompt = change(prompt)
        computed += server.complete(prompt, 1)["cache"]["computed_tokens"]
        if index in (rounds // 10, rounds // 2, rounds):
            memory.append(server.memory())
    best = {"": 0.0, "exact copy": 0.0}
    for _ in range(8):
        for salt in best:
            reply = server.complete(prompt, 64, **({"cache_salt": salt} if salt else {}))
            assert reply["cache"]["exact"] == bool(salt)
            best[salt] = max(best[salt], reply["timings"]["predicted_per_second"])
    print(
        f"{rounds} {name}: {computed / rounds:.0f} tokens computed for each;"
        f" KV/resident MiB {memory} after a tenth, half and all;"
        f" decode {best['']:.1f} tokens/s, unfragmented {best['exact copy']:.1f}"
    )


def run(server: Server, depth: int, rounds: int) -> None:
    text = (ROOT / "tests" / "data" / "don-quixote.txt").read_text(encoding="utf-8")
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
    with tempfile.TemporaryDirectory() as folder:
        server = Server(arguments.model, Path(folder) / "log")
        try:
            run(server, arguments.depth, arguments.rounds)
        finally:
            server.process.terminate()
            server.process.wait()


if __name__ == "__main__":
    main()
