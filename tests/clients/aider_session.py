"""A session of the real aider with a scripted model, on a copy of benchmarks/."""

import json
import shutil
import subprocess
import threading
from functools import cache
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

from support.program import ROOT


def edit(path, old, new):
    return f"{path}\n```python\n<<<<<<< SEARCH\n{old}\n=======\n{new}\n>>>>>>> REPLACE\n```\n"


def insert_after(path, line, new):
    return edit(path, line, f"{line}\n{new}")


FLAGS_LINE = '    parser.add_argument("flags", nargs="*")'
SEED_FLAG = '    parser.add_argument("--seed", type=int, default=1, help="of the sampler")'

# What the user types, the model's answer, and the message of the commit that follows.
SCRIPT = [
    (
        "What is this repository for?",
        "It is a set of benchmarks for an inference server. Each script starts the server on "
        "loopback, sends it requests and prints one figure, such as decode speed or the cost of "
        "reusing a cache. One module holds the client and the start-up code that they share.",
        None,
    ),
    ("/add serving.py budget.py", None, None),
    (
        "Make the client's calls time out after ten minutes.",
        "`open` takes a timeout in seconds, so I will name the limit and pass it.\n\n"
        + insert_after("serving.py", "from typing import Any", "\nTIMEOUT = 600")
        + edit(
            "serving.py",
            "        with self.opener.open(self.url + path, json.dumps(body).encode()) as reply:",
            "        data = json.dumps(body).encode()\n"
            "        with self.opener.open(self.url + path, data, TIMEOUT) as reply:",
        ),
        "feat: Time out calls after ten minutes",
    ),
    (
        "Now give the budget benchmark a --seed flag.",
        "This adds the flag, with the seed that the client uses today as its default.\n\n"
        + insert_after("budget.py", FLAGS_LINE, SEED_FLAG)
        + edit(
            "budget.py",
            '        server.complete(body | {"n_predict": 0})',
            '        body["seed"] = arguments.seed\n'
            '        server.complete(body | {"n_predict": 0})',
        ),
        "feat: Add a --seed flag to the budget benchmark",
    ),
    (
        "/ask Why does it keep the fastest run and not the mean?",
        "Other work on the machine can only slow a run down, never speed it up. So the fastest "
        "of several runs is the best estimate of what the code itself costs, while a mean would "
        "mostly measure the noise. Taking the two settings in turns exposes both to the same load.",
        None,
    ),
    (
        "Does rewrites() go through the call that times out now?",
        "Yes. It takes a `Client`, and both `call` and `complete` end in the one `open` that has "
        "the timeout. Only `metric` opens a connection by itself, and it has no limit yet.",
        None,
    ),
    ("/add lookup.py", None, None),
    (
        "Add the same flag to the lookup benchmark.",
        "Here is the flag, passed on with each request.\n\n"
        + insert_after("lookup.py", FLAGS_LINE, SEED_FLAG)
        + edit(
            "lookup.py",
            "            compare(name, bodies, ours, llama, arguments.repeats)",
            '            seeded = [body | {"seed": arguments.seed} for body in bodies]\n'
            "            compare(name, seeded, ours, llama, arguments.repeats)",
        ),
        "feat: Add a --seed flag to the lookup benchmark",
    ),
    (
        "Sum up what we changed, for the release notes.",
        "Calls to the server now time out after ten minutes, and the budget and lookup "
        "benchmarks take `--seed`, which is 1 by default.",
        None,
    ),
]
ANSWERS = [text for _, *texts in SCRIPT for text in texts if text]
COMMITS = [message for *_, message in SCRIPT if message]


class ScriptedModel(HTTPServer):
    """Keeps each request, and gives the next of `answers`."""

    def __init__(self, answers):
        super().__init__(("127.0.0.1", 0), ScriptedHandler)
        self.answers, self.requests = list(answers), []
        self.url = f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=[0.01]).start()

    def __exit__(self, *details):
        self.shutdown()
        self.server_close()


class ScriptedHandler(BaseHTTPRequestHandler):
    def log_message(self, *arguments):
        pass

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append(request)
        if not self.server.answers:
            return self.send_error(400, "the script has ended")
        message = {"role": "assistant", "content": self.server.answers.pop(0)}
        streams = request.get("stream")
        choice = {"index": 0, "delta" if streams else "message": message, "finish_reason": "stop"}
        reply = json.dumps({"id": "1", "model": "m", "created": 0, "choices": [choice]})
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream" if streams else "application/json")
        self.end_headers()
        self.wfile.write((f"data: {reply}\n\ndata: [DONE]\n\n" if streams else reply).encode())


def git(*arguments):
    return subprocess.run(["git", *arguments], check=True, capture_output=True, text=True).stdout


def commit_all():
    git("init")
    git("add", ".")
    git("commit", "-m", "Start")


@cache
def record():
    """Returns the requests that aider sent. The working folder becomes the repository."""
    for path in (ROOT / "benchmarks").glob("*.py"):
        shutil.copy(path, ".")
    commit_all()
    metadata = {"openai/m": {"max_input_tokens": 32768}}
    (Path.home() / ".aider.model.metadata.json").write_text(json.dumps(metadata))
    with ScriptedModel(ANSWERS) as model:
        command = ["aider", "--model", "openai/m", "--edit-format", "diff", "--map-tokens", "1024"]
        command += ["--openai-api-base", f"{model.url}/v1", "--openai-api-key", "none"]
        typed = "".join(f"{line}\n" for line, *_ in SCRIPT)
        done = subprocess.run(command, input=typed, capture_output=True, text=True, timeout=600)
    commits = git("log", "--reverse", "--format=%s").splitlines()[1:]
    outcome = done.returncode, len(model.requests), commits
    assert outcome == (0, len(ANSWERS), COMMITS), done.stdout + done.stderr
    return model.requests
