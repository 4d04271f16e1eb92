"""HTTP itself: framing, limits, deadlines, and failures of memory."""

import contextlib
import http.client
import json
import select
import signal
import subprocess

import pytest
from server.wire import (
    CANCELLED,
    CHAT,
    TEXT,
    Connection,
    chat,
    endless,
    events,
    exchange,
    head,
    long_prefill,
    metrics,
    refusal,
    text,
    wait_for,
    wait_for_metric,
    wait_until_idle,
)

from support.program import Server, reprise

BODY = json.dumps(chat()).encode()
LIMIT = 128 << 20


def code(body):
    return json.loads(body)["error"]["code"]


@pytest.mark.parametrize(
    ("flags", "start"),
    [
        ([], b""),
        ([], b"\xef\xbb\xbf"),
        (["-H", "Transfer-Encoding: chunked"], b""),
        (["-H", "Expect: 100-continue", "--expect100-timeout", "600"], b""),
        (["--http2"], b""),
        (["--http1.0"], b""),
    ],
)
def test_curl_gets_the_same_answer(tiny_server, flags, start):
    command = ["curl", "-qsSf", "--noproxy", "*", "--data-binary", "@-", *flags]
    command.append(f"{tiny_server.url}{CHAT}?api-version=1")
    done = subprocess.run(command, input=start + BODY, capture_output=True, check=True, timeout=120)
    assert json.loads(done.stdout)["choices"] == tiny_server.call(CHAT, BODY)["choices"]


def test_one_connection_serves_replies_streams_and_errors(tiny_server):
    with Connection(tiny_server) as connection:
        for path, body, status, kind in [
            (CHAT, chat(stream=True), 200, "text/event-stream"),
            ("/nowhere", chat(), 404, "application/json"),
            (CHAT, chat(n=0), 400, "application/json"),
            (CHAT, chat(), 200, "application/json"),
        ]:
            reply = connection.post(path, body).response()
            assert (reply.status, reply.headers["Content-Type"]) == (status, kind)
            assert reply.read()


def test_routes_and_methods(tiny_server):
    for path in ("/health", "/v1/health", "/v3/health", "/v2/health/live", "/v2/health/ready"):
        assert tiny_server.call(path) == {"status": "ok"}
    for path in ("/slots", "/v3", "/v3/metrics", "/v1/model"):
        assert path in refusal(tiny_server, path, None, 404)["message"]
    status, headers, _ = exchange(tiny_server, head(CHAT, {}, "GET"))
    assert (status, headers["Allow"]) == (405, "POST")
    assert exchange(tiny_server, head("/health", {}, "HEAD"), "HEAD")[::2] == (200, b"")


def test_http2_is_refused(tiny_server):
    with Connection(tiny_server) as connection:
        connection.send(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n")
        assert connection.response().status >= 400
    assert tiny_server.call("/health")


def test_an_early_error_reaches_a_client_that_is_still_sending(tiny_server):
    assert refusal(tiny_server, "/nowhere", b" " * (20 << 20), 404)["code"] == "unknown_url"


def test_the_limit_on_a_body(tiny_server):
    asking = head(CHAT, {"Content-Length": LIMIT + 1, "Expect": "100-continue"})
    for start in (asking, head(CHAT, {"Content-Length": 1 << 40})):
        status, _, body = exchange(tiny_server, start)
        assert (status, b"128 MiB" in body) == (413, True)

    megabyte = b"100000\r\n" + b" " * (1 << 20) + b"\r\n"
    with Connection(tiny_server) as connection:
        connection.send(head(CHAT, {"Transfer-Encoding": "chunked"}))
        for _ in range(140):
            connection.send(megabyte)
        reply = connection.send(b"0\r\n\r\n").response()
        assert (reply.status, code(reply.read())) == (413, "body_too_large")


def test_the_limit_on_headers(tiny_server):
    assert tiny_server.call("/health", headers={"Padding": "a" * 30_000})
    status, _, body = exchange(tiny_server, head("/health", {"Padding": "a" * 40_000}, "GET"))
    assert (status, code(body)) == (431, "headers_too_large")


@pytest.mark.parametrize(
    ("headers", "body"),
    [
        ({"Transfer-Encoding": "chunked", "Content-Length": 5}, b"0\r\n\r\n"),
        ({"Content-Length": 2, "content-length": 0}, b"{}"),
        ({"Transfer-Encoding": "gzip"}, b""),
    ],
)
def test_doubtful_framing_ends_the_connection(tiny_server, headers, body):
    with Connection(tiny_server) as connection:
        reply = connection.send(head(CHAT, headers) + body).response()
        assert reply.status == 400 and reply.read()
        assert connection.is_closed()


def test_slow_and_idle_clients_are_dropped(impatient_server):
    """Two of them never pause for as long as the timeout, and would go on for ever."""
    with (
        Connection(impatient_server) as idle,
        Connection(impatient_server) as in_headers,
        Connection(impatient_server) as in_body,
    ):
        in_headers.send(b"GET /health HTTP/1.1\r\nPadding: ")
        in_body.send(head(CHAT, {"Content-Length": 100_000}))

        def drip():
            sockets = [in_headers.socket, in_body.socket]
            for sock in sockets:
                with contextlib.suppress(OSError):
                    sock.send(b" ")
            return len(select.select(sockets, [], [], 0.1)[0]) == 2

        wait_for(drip)
        assert in_headers.is_closed() and in_body.is_closed() and idle.is_closed()


def test_the_idlest_connections_give_way(failing_server):
    """The limit is 32 here."""
    with contextlib.ExitStack() as stack:

        def connect():
            return stack.enter_context(Connection(failing_server))

        running = connect().post(TEXT, endless(stream=True)).response()
        stalled = connect().send(head("/nowhere", {"Content-Length": 100}))
        in_use, idle = connect(), []
        for _ in range(100):
            idle.append(connect())
            assert idle[-1].send(head("/health", {}, "GET")).response().read()
            assert in_use.post("/tokenize", {"content": "a"}).response().read()
        assert stalled.is_closed() and all(connection.is_closed() for connection in idle[:60])
        assert idle[-1].send(head("/health", {}, "GET")).response().status == 200
        assert metrics(failing_server)[CANCELLED] == 0 and next(events(running))
        wait_for(lambda: "limit of 32 connections" in failing_server.log())
        assert failing_server.log().count("limit of 32 connections") < 20


def test_busy_connections_do_not_make_new_ones_close_each_other(failing_server):
    with contextlib.ExitStack() as stack:
        stack.enter_context(Connection(failing_server)).post(TEXT, long_prefill())
        wait_for_metric(failing_server, "requests_running", 1)
        for count in range(1, 34):
            stack.enter_context(Connection(failing_server)).post(TEXT, text())
            wait_for_metric(failing_server, "requests_waiting", count)
        newcomers = [stack.enter_context(Connection(failing_server)) for _ in range(4)]
        for connection in reversed(newcomers):
            assert connection.send(head("/health", {}, "GET")).response().status == 200


def test_waiting_outlasts_the_timeout_and_has_heartbeats(impatient_server):
    with contextlib.ExitStack() as stack:

        def post(path, body):
            return stack.enter_context(Connection(impatient_server)).post(path, body)

        first = post(TEXT, long_prefill())
        wait_for_metric(impatient_server, "requests_running", 1)
        silent = post("/v3/completions", text([5, 6, 7], stream=True)).response()
        plain = post(TEXT, text([5, 6, 7]))
        waiting = post(TEXT, text([5, 6, 7], stream=True)).response()
        assert waiting.readline() == b": queued 0/3\n"
        first.close()
        assert list(events(waiting))[-1] == "[DONE]"
        assert plain.response().status == 200
        assert all(line.startswith(b"data: ") for line in silent if line != b"\n")


def test_a_client_that_stops_reading_is_dropped_in_the_end(impatient_server):
    with Connection(impatient_server, receive_buffer=4096) as connection:
        connection.post(TEXT, endless(stream=True, logprobs=20))
        wait_for_metric(impatient_server, CANCELLED, 1)
    assert wait_until_idle(impatient_server)["kv_active_bytes"] == 0
    assert "the client stopped reading" in impatient_server.log()


@pytest.mark.parametrize(
    ("path", "body"),
    [
        (CHAT, chat(stream=True, logprobs=True, stop="QXZ", max_tokens=2)),
        (TEXT, text(["a", "b"], echo=True, logprobs=1, logit_bias={"9": 1}, max_tokens=1)),
        ("/tokenize", {"content": "Hello", "parse_special": False}),
    ],
    ids=["chat", "text", "tokenize"],
)
def test_any_allocation_may_fail(failing_server, path, body):
    def outcome():
        try:
            status, reply = failing_server.request(path, body)
        except (OSError, http.client.HTTPException):
            return "dropped"
        parts = list(events(reply.split(b"\n"))) if b"data: " in reply else [json.loads(reply)]
        if "error" in parts[-1]:
            assert parts[-1]["error"]["code"] == "out_of_memory"
            return "refused"
        assert status == 200
        return [part.get("choices", part) for part in parts if part != "[DONE]"]

    def send_signal(number):
        failing_server.process.send_signal(number)
        wait_for(lambda: f"signal {len(outcomes)} taken" in failing_server.log())

    expected, outcomes = outcome(), []
    while outcomes[-12:] != [expected] * 12:
        send_signal(signal.SIGUSR1)
        outcomes.append(outcome())
        assert outcomes[-1] in (expected, "refused", "dropped")
    send_signal(signal.SIGUSR2)
    assert outcomes.count("refused") > outcomes.count("dropped")
    assert outcome() == expected
    assert wait_until_idle(failing_server)["kv_active_bytes"] == 0


def test_a_port_in_use_is_named(tiny_model, tiny_server):
    done = reprise("serve", "-m", tiny_model, "--port", tiny_server.port)
    assert done.returncode == 1
    assert f"port {tiny_server.port}: Address already in use" in done.stderr


def test_metrics_count_what_replies_report(tiny_model):
    with Server(tiny_model, "--host", "localhost") as server:
        for _ in range(2):
            server.call(TEXT, text([5, 6, 7], ignore_eos=True))
        wait_until_idle(server)
        now = metrics(server)
        _, headers, page = exchange(server, head("/metrics", {}, "GET"))
        assert server.log().count("POST /v1/completions 200") == 2
        assert "/metrics" not in server.log()
    assert now['prompt_tokens_total{source="prefix"}'] == 2
    assert now['prompt_tokens_total{source="computed"}'] == 4
    assert (now["generated_tokens_total"], now['requests_total{outcome="finished"}']) == (8, 2)
    assert 0 == now["kv_active_bytes"] < now["kv_used_bytes"] < now["kv_limit_bytes"]
    buckets = [value for name, value in now.items() if "_bucket" in name]
    assert buckets == sorted(buckets)
    assert buckets[-1] == now["time_to_first_token_seconds_count"] == 2
    assert headers["Content-Type"].startswith("text/plain; version=0.0.4")
    for name in now:
        family = name.split("{")[0].removesuffix("_bucket").removesuffix("_sum")
        assert page.decode().count(f"# TYPE reprise_{family.removesuffix('_count')} ") == 1
