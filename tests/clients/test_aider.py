"""aider, with the manual's command line."""

import json
from pathlib import Path

import pytest

from clients.aider_session import commit_all, git
from clients.manual import shell
from clients.tasks import QUESTION, TOO_LONG

PROGRAM = 'def greet(name):\n    print("Hello", name)\n'
EDITED = PROGRAM.replace("Hello", "Goodbye")


@pytest.fixture
def aider(manual):
    """Gives aider lines to read, in a repository of one file."""
    Path("greet.py").write_text(PROGRAM)
    commit_all()
    return lambda *lines: shell(manual.example("aider"), "".join(f"{line}\n" for line in lines))


def test_it_chats(aider):
    assert "Paris" in aider(f"/ask {QUESTION}")


def test_it_edits_and_commits(aider, server):
    """So small a model only promises to edit, unless it is held to the tokens of an edit."""
    reply = f"greet.py\n```\n{EDITED}```<|im_end|>"
    tokens = server.call("/tokenize", {"content": reply})["tokens"]
    steering = {"logit_bias": dict.fromkeys(tokens, 100), "max_tokens": 60}
    settings = [{"name": "aider/extra_params", "extra_params": steering}]
    (Path.home() / ".aider.model.settings.yml").write_text(json.dumps(settings))
    assert "Applied edit" in aider("/add greet.py", "Make greet say Goodbye instead of Hello.")
    assert git("show", "HEAD:greet.py") == EDITED


def test_an_overflow_is_recognized(aider):
    assert "has hit a token limit" in aider(TOO_LONG)
