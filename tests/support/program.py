"""Runs the programs under test. REPRISE_BUILD names their build folder."""

import json
import os
import re
import subprocess
import tempfile
import time
import urllib.error
import urllib.request
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("REPRISE_BUILD", ROOT / "build-test")).resolve()
PROGRAM = BUILD / "reprise"
DATA = ROOT / "tests" / "data"
BOOK = ROOT / "data" / "don-quixote.txt"
# What ./dev installs. Read before the tests move XDG_CACHE_HOME.
TOOLS = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "reprise-dev"

_opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def unavailable(reason):
    """Skips the test, or fails it in CI, where everything must be there."""
    if os.environ.get("CI"):
        pytest.fail(reason)
    pytest.skip(reason)


def skip_if_sanitized(reason="a sanitizer has an allocator of its own"):
    if re.search(r"^REPRISE_SANITIZE:STRING=.", (BUILD / "CMakeCache.txt").read_text(), re.M):
        pytest.skip(reason)


def driver(name):
    return BUILD / "tests" / f"driver_{name}"


def run(*command, timeout=600, **options):
    """Runs a command that must succeed."""
    done = subprocess.run(command, capture_output=True, timeout=timeout, **options)
    assert done.returncode == 0, (done.stdout + done.stderr).decode(errors="replace")[-4000:]
    return done


def output(*command, **options):
    return run(*command, **options).stdout.decode(errors="replace")


def reprise(*arguments, env=None, timeout=120, **options):
    """Runs the program to its end. `env` adds to the environment."""
    return subprocess.run(
        [PROGRAM, *map(str, arguments)],
        capture_output=True,
        text=True,
        timeout=timeout,
        env=os.environ | (env or {}),
        **({"stdin": subprocess.DEVNULL} if "input" not in options else {}) | options,
    )


class Client:
    def __init__(self, url):
        self.url = url

    def request(self, path, body=None, headers=None):
        """Returns the status and the bytes of the reply. A body that is not bytes goes as JSON."""
        if body is not None and not isinstance(body, bytes):
            body = json.dumps(body).encode()
        request = urllib.request.Request(self.url + path, body, headers or {})
        try:
            with _opener.open(request, timeout=600) as reply:
                return reply.status, reply.read()
        except urllib.error.HTTPError as error:
            return error.code, error.read()

    def call(self, path, body=None, headers=None):
        """Returns the JSON of a reply that must be a 200."""
        status, reply = self.request(path, body, headers)
        assert status == 200, reply
        return json.loads(reply)


class Server(Client):
    """`reprise serve` on a free loopback port. On leaving, it must exit cleanly on SIGTERM.

    With no model, the flags are the whole command line."""

    def __init__(self, model, *flags, env=None, program=PROGRAM):
        command = ["serve", "-m", model, "--port", 0] if model else []
        self._log = tempfile.NamedTemporaryFile()  # noqa: SIM115
        self.process = subprocess.Popen(
            [program, *map(str, [*command, *flags])],
            stdin=subprocess.DEVNULL,
            stderr=self._log,
            env=os.environ | (env or {}),
        )
        deadline = time.monotonic() + 120
        while not (found := re.search(r"listening on (http://\S+:(\d+))", self.log())):
            if self.process.poll() is not None or time.monotonic() > deadline:
                self.process.kill()
                raise RuntimeError(f"the server did not start:\n{self.log()}")
            time.sleep(0.005)
        self.url, self.port = found[1], int(found[2])

    def __enter__(self):
        return self

    def __exit__(self, kind, value, traceback):
        self.process.terminate()
        try:
            status = self.process.wait(10)
        finally:
            self.process.kill()
        log = self.log()
        self._log.close()
        assert status == 0, log[-4000:]

    def log(self):
        return Path(self._log.name).read_text(errors="replace")

    def anonymous_kb(self):
        """Resident memory that is not a mapped file."""
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(re.search(r"RssAnon:\s*(\d+)", status)[1])
