"""Real clients against a real server. `./dev clients` runs these in an environment of their own.

Tests import a client only once they run, so that it starts inside `private_home`."""

import json
import os
import runpy
import sys
from pathlib import Path

import pytest

from clients.manual import Manual
from support.program import Server

LOOPBACK_ONLY = Path(__file__).parent / "loopback_only"
SETTINGS = {
    "DO_NOT_TRACK": "1",
    "PYDANTIC_AI_NO_BANNER": "1",
    "PYDANTIC_AI_NO_VERSION_CHECK": "1",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "AIDER_ANALYTICS": "false",
    "AIDER_CHECK_UPDATE": "false",
    "AIDER_SHOW_RELEASE_NOTES": "false",
    "AIDER_DETECT_URLS": "false",
    "AIDER_YES_ALWAYS": "true",
    "AIDER_FANCY_INPUT": "false",
    "AIDER_PRETTY": "false",
    "BROWSER": "true",  # the command that does nothing
    "COLUMNS": "200",
    "GIT_AUTHOR_NAME": "Tester",
    "GIT_AUTHOR_EMAIL": "tester@example.com",
    "GIT_COMMITTER_NAME": "Tester",
    "GIT_COMMITTER_EMAIL": "tester@example.com",
    "PYTHONHASHSEED": "0",  # for the order of aider's map
    "PYTHONPATH": str(LOOPBACK_ONLY),
}
KEPT_VARIABLES = ("PYTEST_", "REPRISE_", "LC_", "LANG=", "PATH=", "TMPDIR=", "XDG_CACHE_HOME=")

runpy.run_path(str(LOOPBACK_ONLY / "sitecustomize.py"))


@pytest.fixture(autouse=True)
def private_home(small_model, tmp_path_factory, monkeypatch):
    """Hides the user's keys, proxies and settings, and fails if a client wants another host."""
    home = tmp_path_factory.mktemp("home")
    for name, value in list(os.environ.items()):
        if not f"{name}={value}".startswith(KEPT_VARIABLES):
            monkeypatch.delenv(name)
    programs = [Path(sys.executable).parent, Path(os.environ["REPRISE_AIDER"]).parent]
    monkeypatch.setenv("PATH", os.pathsep.join([*map(str, programs), os.environ["PATH"]]))
    for name, value in (SETTINGS | {"HOME": home, "REFUSED_HOSTS": home / "refused"}).items():
        monkeypatch.setenv(name, str(value))
    monkeypatch.chdir(tmp_path_factory.mktemp("work"))
    yield
    assert not (home / "refused").exists(), (home / "refused").read_text()


@pytest.fixture(scope="session")
def server(small_model, tmp_path_factory):
    """SmolLM2, greedy by default, since not every client can ask for that."""
    folder = tmp_path_factory.mktemp("greedy")
    for path in small_model.iterdir():
        if path.name != "generation_config.json":
            (folder / path.name).symlink_to(path)
    (folder / "generation_config.json").write_text(json.dumps({"temperature": 0}))
    with Server(folder, "--threads", 1, "--ctx-size", 2048) as server:
        yield server


@pytest.fixture
def manual(server):
    server.call("/flush_cache", {})
    return Manual(server)
