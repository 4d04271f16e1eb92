"""The real sglang-router in front of two replicas and Valkey, as `./dev replicas` starts them."""

import contextlib
import json
import os
import re
import signal
import socket
import subprocess
import time

import pytest

import replicas
from support.program import BOOK, PROGRAM, ROOT, TOOLS, Client, unavailable

pytestmark = pytest.mark.long

ROUTER_PYTHON = TOOLS / "router" / "bin" / "python"
CHAT = "/v1/chat/completions"
KEYS = ["sticky", "stream", "fields", "routes", "ann", "bob", "salts", "wrong keys"]
DOCUMENT = BOOK.read_text()[:1200]
PAGE = 64


@pytest.fixture(scope="module", autouse=True)
def tools():
    if not ROUTER_PYTHON.exists():
        unavailable(f"sglang-router is not in {ROUTER_PYTHON.parents[1]}; ./dev installs it")
    if not replicas.find_valkey():
        unavailable("valkey-server or redis-server is needed")


class Cluster:
    def __init__(self, group, lines):
        self.group, self.lines = group, lines
        self.router = Client(group.urls["router"])
        self.replicas = {name: Client(group.urls[name]) for name in ["replica 1", "replica 2"]}

    def holders(self, key):
        """The replicas that have some of this key's tokens in memory."""
        caches = {name: it.call("/cache", None, headers(key)) for name, it in self.replicas.items()}
        return [name for name, cache in caches.items() if cache["tokens"]]


@contextlib.contextmanager
def start_cluster(model, *flags):
    lines = []
    with replicas.Group(lines.append) as group:
        group.callback(lambda: print(*lines, sep="\n"))
        replicas.start_all(group, PROGRAM, ROUTER_PYTHON, 0, ["-m", model, "-t", "1", *flags])
        yield Cluster(group, lines)


@pytest.fixture(scope="module")
def cluster(tiny_model):
    """Each test has keys of its own."""
    with start_cluster(tiny_model, *[f"--api-key={key}" for key in KEYS]) as cluster:
        yield cluster


def headers(key=None):
    return {"Content-Type": "application/json"} | (
        {"Authorization": f"Bearer {key}"} if key else {}
    )


def chat_request(messages, **fields):
    plain = {"max_tokens": 6, "ignore_eos": True, "temperature": 0.75, "seed": 1, "logprobs": True}
    return {"messages": messages} | plain | fields


def question(title, **fields):
    return chat_request([{"role": "user", "content": f"{title}\n{DOCUMENT}"}], **fields)


def cached(reply):
    return reply["usage"]["prompt_tokens_details"]["cached_tokens"]


def await_stored(replica):
    deadline = time.monotonic() + 120
    while not re.search(
        rb"^reprise_tier_pending_pages\S* 0$", replica.request("/metrics")[1], re.M
    ):
        assert time.monotonic() < deadline
        time.sleep(0.01)


def converse(client, reference, key=None):
    """Yields the turns of a chat, each equal to what `reference` computes with no cache."""
    messages = [{"role": "user", "content": DOCUMENT}]
    while True:
        reply = client.call(CHAT, chat_request(messages), headers(key))
        want = reference.call(CHAT, chat_request(messages, reuse="off"))
        assert len(reply["choices"][0]["logprobs"]["content"]) == 6
        assert reply["choices"] == want["choices"]
        yield reply
        answer = reply["choices"][0]["message"]["content"]
        messages += [{"role": "assistant", "content": answer}, {"role": "user", "content": "And?"}]


def test_a_chat_sticks_to_one_replica_and_hits(cluster, tiny_server):
    turns = converse(cluster.router, tiny_server, "sticky")
    last = next(turns)
    assert cached(last) == 0
    for _ in range(5):
        reply = next(turns)
        assert cached(reply) >= last["usage"]["prompt_tokens"]
        last = reply
    assert len(cluster.holders("sticky")) == 1


def test_a_chat_goes_on_through_valkey_when_its_replica_is_killed(tiny_model, tiny_server):
    with start_cluster(tiny_model) as cluster:
        turns = converse(cluster.router, tiny_server)
        next(turns)
        n_pages = next(turns)["usage"]["prompt_tokens"] // PAGE
        (name,) = cluster.holders(None)
        await_stored(cluster.replicas[name])
        cluster.group.processes[name].kill()
        cluster.group.processes[name].wait()

        first = next(turns)
        assert cached(first) >= n_pages * PAGE > 0
        assert cached(next(turns)) >= first["usage"]["prompt_tokens"]
        assert cluster.router.call("/v1/models")["data"][0]["id"] == str(tiny_model)


def test_a_stream_passes_whole(cluster, tiny_server):
    request = question("Stream", stream=True, stream_options={"include_usage": True})
    status, body = cluster.router.request(CHAT, request, headers("stream"))
    *events, end = re.findall(r"^data: (.*)$", body.decode(), re.M)
    assert (status, end) == (200, "[DONE]")
    *chunks, last = map(json.loads, events)
    want = tiny_server.call(CHAT, question("Stream"))
    text = "".join(chunk["choices"][0]["delta"].get("content") or "" for chunk in chunks)
    assert text == want["choices"][0]["message"]["content"]
    assert last["usage"]["cache"]["computed_tokens"] == want["usage"]["prompt_tokens"]


def test_keys_separate_tenants_and_salts_in_the_body_do_not(cluster):
    def hits(key, **fields):
        return cached(cluster.router.call(CHAT, question("Tenants", **fields), headers(key)))

    assert hits("ann", cache_salt="one") == 0
    assert hits("ann", cache_salt="two") > PAGE
    assert hits("bob", cache_salt="one") == 0

    # The router passes no key on with a flush, so that forgets nothing.
    status, body = cluster.router.request("/flush_cache", {}, headers("ann"))
    assert (status, json.loads(body)["workers_flushed"]) == (206, 0)
    assert hits("ann") > PAGE


@pytest.mark.parametrize(
    ("path", "key", "fields"),
    [
        (CHAT, "messages", {"max_tokens": 1}),
        ("/v1/completions", "prompt", {"model": "any", "max_tokens": 1}),
        ("/v1/responses", "input", {"max_output_tokens": 16}),
        ("/generate", "text", {"sampling_params": {"max_new_tokens": 1}}),
    ],
)
def test_fields_after_the_key_pass_the_router(cluster, path, key, fields):
    def send(client, key_fields, **more):
        text = f"{path} {DOCUMENT}"
        prompt = [{"role": "user", "content": text}] if key == "messages" else text
        body = {key: prompt} | fields | more
        return client.call(path, body, headers(f"salts;{key_fields}"))["cache"]

    # The router chooses the replica, so both get the prompt.
    for replica in cluster.replicas.values():
        send(replica, "", cache_salt=f"{path}ann")
    assert send(cluster.router, f"cache_salt={path}ann")["computed_tokens"] == 1
    assert send(cluster.router, f"cache_salt={path}bob")["prefix_tokens"] == 0
    assert send(cluster.router, f"cache_salt={path}ann;reuse=off")["miss"]["reason"] == "off"


@pytest.mark.parametrize(
    "field",
    "cache_salt extra_key reuse overflow truncation kv_budget n_cache_reuse cache_prompt "  # noqa: SIM905
    "num_assistant_tokens max_ngram_size".split(),
)
def test_the_router_drops_the_fields_that_the_manual_names(cluster, field):
    manual = (ROOT / "docs" / "serving.md").read_text()
    assert f"`{field}`" in manual.split("\n### What the router changes\n")[1].split("\n## ")[0]
    request = question("Fields", **{field: ["no such value"]})
    assert cluster.replicas["replica 1"].request(CHAT, request, headers("fields"))[0] == 400
    assert cluster.router.request(CHAT, request, headers("fields"))[0] == 200


@pytest.mark.parametrize(
    ("path", "request_body"),
    [
        ("/v1/completions", {"model": "any", "prompt": "Once", "max_tokens": 2}),
        ("/v1/responses", {"input": "Once", "max_output_tokens": 16}),
        ("/generate", {"text": "Once", "sampling_params": {"max_new_tokens": 2}}),
    ],
)
def test_the_defaults_that_the_router_adds_are_accepted(cluster, path, request_body):
    assert cluster.router.call(path, request_body, headers("routes"))["cache"]["exact"]


def test_wrong_keys_shut_nobody_out(cluster):
    for _ in range(25):
        assert cluster.router.request(CHAT, question("Keys"), headers("unknown"))[0] == 401
    assert cluster.router.request(CHAT, question("Keys"), headers("wrong keys"))[0] == 200


def test_the_routers_probes_are_not_logged_and_learn_no_model(cluster):
    assert [model["id"] for model in cluster.router.call("/v1/models")["data"]] == ["reprise"]
    assert not re.search(r"GET /\w+_info|GET /health 200|PRI \*", "\n".join(cluster.lines))


@contextlib.contextmanager
def run_command(*flags):
    script = [ROUTER_PYTHON, replicas.__file__, PROGRAM]
    with subprocess.Popen([*script, *flags], stderr=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.terminate()


@pytest.mark.parametrize("victim", [None, "valkey"])
def test_the_command_stops_everything_on_ctrl_c_or_a_failure(tiny_model, victim):
    with run_command("--port", "0", "-m", tiny_model, "-t", "1") as process:
        said = ""
        while "== Ready" not in said:
            assert (line := process.stderr.readline()), said
            said += line
        found = re.findall(r"== (.*) is at \w+://127\.0\.0\.1:\d+, process (\d+)", said)
        ids = {name: int(number) for name, number in found}
        assert len(ids) == 4 and "ERROR" not in said
        router = Client(re.search(r"send requests to (.*)/v1", said)[1])
        assert router.call(CHAT, question("Command"), headers())["choices"]

        os.kill(*((ids[victim], signal.SIGKILL) if victim else (process.pid, signal.SIGINT)))
        last = process.communicate(timeout=120)[1].splitlines()[-1]
    want = (1, "== Stopped: valkey ended with status -9") if victim else (0, "== Stopped")
    assert (process.returncode, last) == want
    for number in ids.values():
        with pytest.raises(ProcessLookupError):
            os.kill(number, 0)


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="there is no affinity mask")
def test_replicas_share_the_cores_that_the_process_may_use(monkeypatch):
    monkeypatch.setattr(replicas, "N_REPLICAS", 1)
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(allowed)})
    try:
        assert replicas.share_of_threads(PROGRAM) == 1
    finally:
        os.sched_setaffinity(0, allowed)


def test_the_command_names_a_wrong_flag_and_a_busy_port():
    with socket.create_server((replicas.HOST, 0)) as busy:
        for flags, words in [
            (["--port", "0", "--colour"], "replica 1 | error: unknown flag --colour"),
            (["--port", str(busy.getsockname()[1])], "choose another with --port"),
        ]:
            with run_command(*flags) as process:
                assert words in process.communicate(timeout=120)[1]
            assert process.returncode == 1
