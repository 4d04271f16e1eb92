"""Runs the examples of docs/clients.md against a test's server."""

import re
import subprocess

from support.program import ROOT

PAGE = (ROOT / "docs" / "clients.md").read_text(encoding="utf-8")
SECTION = PAGE.split("\n## Libraries and programs\n")[1].split("\n## ")[0]
EXAMPLES = dict(re.findall(r"^### (\S+).*?^```\w+\n(.*?)^```", SECTION, re.M | re.S))


def shell(script, typed=""):
    """What a script prints. It must succeed."""
    done = subprocess.run(
        ["sh", "-ec", script],
        input=typed,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=600,
    )
    assert done.returncode == 0, done.stdout
    return done.stdout


class Manual:
    def __init__(self, server):
        self.server = server

    def example(self, client):
        assert "http://127.0.0.1:8080" in EXAMPLES[client]
        return EXAMPLES[client].replace("http://127.0.0.1:8080", self.server.url)

    def run_python(self, client):
        """Returns the example's variables."""
        variables = {}
        exec(self.example(client), variables)
        return variables
