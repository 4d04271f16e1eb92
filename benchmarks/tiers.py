"""The first token of a long prompt: cold, while the tiers are written, and from each tier.

    tiers.py MODEL [-- FLAGS OF THE SERVER]

Each measurement is the first request of a new build/reprise on loopback. It also starts
valkey-server or redis-server there. Every reply must have the bits of the cold one.
"""

import argparse
import os
import shutil
import socket
import statistics
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from serving import BOOK, serve

COLD, WRITING = "cold", "cold, writing both tiers"


@contextmanager
def valkey() -> Iterator[str]:
    program = shutil.which("valkey-server") or shutil.which("redis-server")
    if not program:
        raise SystemExit("valkey-server or redis-server is needed")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [program, "--bind", "127.0.0.1", "--port", str(port), "--save", ""]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        try:
            while process.poll() is None:
                with suppress(ConnectionError), socket.create_connection(("127.0.0.1", port)):
                    break
                time.sleep(0.02)
            yield f"valkey://127.0.0.1:{port}"
        finally:
            process.terminate()


def drop_from_memory(folder: Path) -> None:
    """Makes the system read the files from the disk again, as after a reboot."""
    for path in folder.iterdir():
        with path.open("rb") as file:
            os.fsync(file.fileno())
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


class Trials:
    def __init__(self, model: str, flags: list[str], n_tokens: int) -> None:
        self.model, self.flags = model, flags
        with serve(model, flags) as server:
            text = BOOK.read_text(encoding="utf-8")[: 8 * n_tokens]
            prompt = server.call("/tokenize", {"prompt": text})["tokens"][:n_tokens]
        self.body: dict[str, Any] = {
            "prompt": prompt,
            "max_tokens": 1,
            "temperature": 0,
            "logprobs": 5,
        }
        self.choices: Any = None
        self.seconds: dict[str, list[float]] = {}

    def measure(self, name: str, *flags: str) -> None:
        with serve(self.model, [*self.flags, *flags]) as server:
            start = time.perf_counter()
            reply = server.call("/v1/completions", self.body)
            seconds = time.perf_counter() - start
        self.choices = self.choices or reply["choices"]
        if reply["choices"] != self.choices:
            raise SystemExit(f"{name}: the reply differs from the cold one")
        self.seconds.setdefault(name, []).append(seconds)
        print(
            f"{name:32} {seconds:7.3f} s, {reply['cache']['computed_tokens']} tokens computed",
            flush=True,
        )

    def play_round(self, writes_first: bool, parent: str | None) -> None:
        with tempfile.TemporaryDirectory(dir=parent) as folder, valkey() as url:
            pair = [(COLD,), (WRITING, "--cache-dir", folder, "--cache-url", url)]
            for name, *flags in reversed(pair) if writes_first else pair:
                self.measure(name, *flags)
            self.measure("after a restart", "--cache-dir", folder)
            if hasattr(os, "posix_fadvise"):
                drop_from_memory(Path(folder))
                self.measure("the same, files not in memory", "--cache-dir", folder)
            self.measure("on a replica", "--cache-url", url)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("flags", nargs="*")
    parser.add_argument("--tokens", type=int, default=8191, help="the default leaves 63 to compute")
    parser.add_argument("--repeats", type=int, default=4, help="the median counts")
    parser.add_argument("--folder", help="where the disk tier goes; by default, a temporary place")
    arguments = parser.parse_intermixed_args()
    trials = Trials(arguments.model, arguments.flags, arguments.tokens)
    for index in range(arguments.repeats):
        trials.play_round(index % 2 == 1, arguments.folder)
    print(f"\nMedians of {arguments.repeats}, for {len(trials.body['prompt'])} tokens:")
    cold = statistics.median(trials.seconds[COLD])
    for name, times in trials.seconds.items():
        median = statistics.median(times)
        ratio = (
            f"{median / cold - 1:+.1%}" if name == WRITING else f"{cold / median:.1f} times sooner"
        )
        print(
            f"{name:32} {median:7.3f} s ({min(times):.3f} to {max(times):.3f})",
            ratio * (name != COLD),
        )


if __name__ == "__main__":
    main()
