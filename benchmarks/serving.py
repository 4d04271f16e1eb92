"""A server on loopback for the benchmarks, and its client."""

import json
import os
import re
import subprocess
import tempfile
import time
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[1]
BOOK = ROOT / "data" / "don-quixote.txt"
PROGRAM = Path(os.environ.get("REPRISE_BUILD", ROOT / "build")) / "reprise"


class Client:
    def __init__(self, url: str, pid: int = 0) -> None:
        self.url, self.pid = url, pid
        self.opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def call(self, path: str, body: dict[str, Any]) -> Any:
        with self.opener.open(self.url + path, json.dumps(body).encode()) as reply:
            return json.load(reply)

    def complete(self, body: dict[str, Any]) -> Any:
        """Greedy and of full length by default, on the route that llama.cpp has too."""
        return self.call("/completion", {"temperature": 0, "seed": 1, "ignore_eos": True} | body)

    def metric(self, name: str) -> float:
        with self.opener.open(self.url + "/metrics") as reply:
            (value,) = re.findall(rf"^reprise_{name} (\S+)", reply.read().decode(), re.M)
        return float(value)


def speed(reply: Any) -> float:
    """Tokens in a second, after the first."""
    return float(1000 * (reply["timings"]["predicted_n"] - 1) / reply["timings"]["predicted_ms"])


@contextmanager
def serve(model: str, flags: list[str]) -> Iterator[Client]:
    with tempfile.NamedTemporaryFile() as file:
        log = Path(file.name)
        command = [str(PROGRAM), "serve", "-m", model, "--port", "0", *flags]
        with subprocess.Popen(command, stderr=file) as process:
            try:
                while not (found := re.search(r"listening on (\S+)\n", log.read_text())):
                    if process.poll() is not None:
                        raise SystemExit(log.read_text())
                    time.sleep(0.05)
                yield Client(found[1], process.pid)
            finally:
                process.terminate()
