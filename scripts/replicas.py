"""Runs two replicas of `reprise serve` with one Valkey behind sglang-router, all on loopback.

Ctrl-C, or the end of any of them, stops them all. Flags that are not listed here go to both
replicas."""

import argparse
import contextlib
import json
import re
import secrets
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
import urllib.request
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import IO, Any

HOST = "127.0.0.1"
N_REPLICAS = 2

# With the router's defaults, the first requests after a replica's death fail, and ten 4xx replies
# in a row shut a healthy replica out for a minute. docs/serving.md has these flags too.
ROUTING = [
    "--policy=cache_aware",
    "--disable-circuit-breaker",
    "--health-check-interval-secs=1",
    "--health-failure-threshold=2",
    "--retry-max-retries=20",
    "--retry-max-backoff-ms=1000",
]


class Failure(Exception):
    pass


class Group(contextlib.ExitStack):
    """Processes whose lines go to `show`. On leaving, they are stopped, the youngest first."""

    def __init__(self, show: Callable[[str], None]) -> None:
        super().__init__()
        self.show = show
        self.processes: dict[str, subprocess.Popen[str]] = {}
        self.urls: dict[str, str] = {}

    def reserve_port(self, port: int = 0) -> int:
        """Linux gives a port that is bound to nobody else, yet lets a server listen on it."""
        holder = self.enter_context(socket.socket())
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            holder.bind((HOST, port))
        except (OSError, OverflowError) as error:
            raise Failure(f"cannot use port {port}: {error}; choose another with --port") from None
        port = int(holder.getsockname()[1])
        if sys.platform != "linux":
            holder.close()
        return port

    def start(self, name: str, url: str, command: Sequence[str]) -> None:
        process = subprocess.Popen(
            command,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
            start_new_session=True,  # or Ctrl-C would stop them in any order
        )
        reader = threading.Thread(target=self._relay, args=(name, process.stdout))
        reader.start()
        self.callback(reader.join)
        self.callback(stop, process)
        self.processes[name], self.urls[name] = process, url

    def _relay(self, name: str, lines: IO[str]) -> None:
        with lines:
            for line in lines:
                with contextlib.suppress(OSError):  # the pipe must be drained regardless
                    self.show(f"{name:9} | {line.rstrip()}")

    def wait_until(self, condition: Callable[[], object]) -> None:
        """Fails if a process ends first. An OSError means not yet."""
        while True:
            for name, process in self.processes.items():
                if process.poll() is not None:
                    raise Failure(f"{name} ended with status {process.returncode}")
            with contextlib.suppress(OSError):
                if condition():
                    return
            time.sleep(0.05)


def stop(process: "subprocess.Popen[str]") -> None:
    process.terminate()
    try:
        process.wait(15)
    except subprocess.TimeoutExpired:
        process.kill()
        process.wait()


def get(url: str) -> Any:
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with opener.open(url, timeout=60) as reply:
        return json.load(reply)


def find_valkey() -> str | None:
    return shutil.which("valkey-server") or shutil.which("redis-server")


def start_valkey(group: Group) -> list[str]:
    """Returns the flags that lead a replica to it. The password is on no command line."""
    if not (program := find_valkey()):
        raise Failure("valkey-server or redis-server must be installed")
    folder = Path(group.enter_context(tempfile.TemporaryDirectory()))
    password = secrets.token_hex()
    (folder / "password").write_text(password)
    (folder / "settings").write_text(f"requirepass {password}\n")
    port = group.reserve_port()
    url = f"valkey://{HOST}:{port}"
    command = [program, str(folder / "settings"), "--bind", HOST, "--port", str(port)]
    command += ["--dir", str(folder), "--save", "", "--loglevel", "warning"]
    group.start(
        "valkey", url, [*command, "--maxmemory", "2gb", "--maxmemory-policy", "allkeys-lru"]
    )

    def accepts() -> bool:
        with socket.create_connection((HOST, port)):
            return True

    group.wait_until(accepts)
    return [f"--cache-url={url}", f"--cache-password-file={folder / 'password'}"]


def share_of_threads(program: str) -> int:
    """Of those that one server would take: physical cores within the affinity mask and quota."""
    listing = subprocess.run([program, "devices"], capture_output=True, text=True, check=False)
    if not (found := re.match(r"cpu .*, (\d+) threads?, ", listing.stdout)):
        raise Failure(f"`{program} devices` does not list the CPU: {listing.stderr.strip()}")
    return max(1, int(found[1]) // N_REPLICAS)


def start_replica(group: Group, name: str, program: str, flags: Sequence[str]) -> None:
    port = group.reserve_port()
    url = f"http://{HOST}:{port}"
    group.start(name, url, [program, "serve", *flags, f"--host={HOST}", f"--port={port}"])
    group.wait_until(lambda: get(f"{url}/health"))


def start_router(group: Group, python: str, port: int, replicas: Sequence[str]) -> None:
    url = f"http://{HOST}:{port}"
    command = ["env", f"no_proxy={HOST}", f"NO_PROXY={HOST}"]
    command += [python, "-m", "sglang_router.launch_router", f"--host={HOST}", f"--port={port}"]
    command += [f"--prometheus-host={HOST}", f"--prometheus-port={group.reserve_port()}"]
    command += [f"--cors-allowed-origins={url}"]  # with none listed, any web page may call it
    command += ["--log-level=error", "--shutdown-grace-period-secs=1"]
    group.start("router", url, [*command, *ROUTING, "--worker-urls", *replicas])

    def is_ready() -> bool:  # /readiness would answer 503 until then, which it logs as an error
        workers = get(f"{url}/workers")["workers"]
        return sum(bool(worker["is_healthy"]) for worker in workers) == len(replicas)

    group.wait_until(is_ready)


def start_all(group: Group, reprise: str, python: str, port: int, flags: Sequence[str]) -> None:
    """`python` has sglang-router. The second replica finds what the first has downloaded."""
    port = group.reserve_port(port)
    # Of a repeated flag the last one wins.
    defaults = [f"--threads={share_of_threads(reprise)}", "--cache-size=2G"]
    flags = [*defaults, *flags, *start_valkey(group)]
    names = [f"replica {i + 1}" for i in range(N_REPLICAS)]
    for name in names:
        start_replica(group, name, reprise, flags)
    start_router(group, python, port, [group.urls[name] for name in names])


def show(line: str) -> None:
    sys.stderr.write(f"{line}\n")


def interrupt(number: int, frame: object) -> None:
    handle_stop_signals(signal.SIG_IGN)  # a second Ctrl-C must leave nothing running
    raise KeyboardInterrupt


def handle_stop_signals(handler: Any) -> None:
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, handler)


def main(reprise: str, *arguments: str) -> int:
    parser = argparse.ArgumentParser("./dev replicas", description=__doc__, allow_abbrev=False)
    parser.add_argument("--port", type=int, default=8080, help="the router's; 0 takes any free one")
    options, flags = parser.parse_known_args(arguments)
    handle_stop_signals(interrupt)
    try:
        with Group(show) as group:
            start_all(group, reprise, sys.executable, options.port, flags)
            for name, url in group.urls.items():
                show(f"== {name} is at {url}, process {group.processes[name].pid}")
            show(f"== Ready: send requests to {group.urls['router']}/v1")
            group.wait_until(lambda: False)
    except Failure as failure:
        show(f"== Stopped: {failure}")
        return 1
    except KeyboardInterrupt:
        show("== Stopped")
    return 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
