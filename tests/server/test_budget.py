"""The one budget for the memory that requests hold outside the KV cache."""

import contextlib
import io
import json
import resource
import select
from concurrent.futures import ThreadPoolExecutor

import pytest
from PIL import Image
from server.wire import (
    CHAT,
    TEXT,
    Connection,
    chat,
    head,
    ids,
    long_prefill,
    metrics,
    refusal,
    text,
    user,
    wait_for,
    wait_for_metric,
)

from support.media_models import image_part, write_tiny_smolvlm
from support.program import Server, reprise, skip_if_sanitized

MIB = 1 << 20
USED, PEAK = "request_memory_used_bytes", "request_memory_peak_bytes"
REFUSED, PAUSED = "request_memory_refusals_total", "request_memory_paused"
ALICE, BOB = ({"Authorization": f"Bearer {name}-0123456789"} for name in ("alice", "bob"))
KEYS = ["--api-key", "alice-0123456789", "--api-key", "bob-0123456789"]
PATTERN = {"type": "string", "pattern": "^(ab|c){1,45000}$"}


def serve(model, mebibytes, *flags):
    size = f"{mebibytes}M"
    return Server(model, "--threads", 1, "--cache-size", "256M", "--request-memory", size, *flags)


def padded(size):
    return json.dumps(text(padding="x" * size)).encode()


def scored(n_tokens, n):
    """Its reply has about 500 bytes for each token of each choice."""
    return text(ids(n_tokens, "scored"), echo=True, logprobs=20, n=n, max_tokens=1)


def assert_overloaded(reply):
    assert (reply.status, reply.headers["Retry-After"]) == (503, "1")
    error = json.load(reply)["error"]
    assert error["code"] == "overloaded" and "--request-memory" in error["message"]


def wait_until_released(server, headers=None):
    wait_for(lambda: metrics(server, headers)[USED] == 0)


def hold_the_seat(server, stack):
    """With --max-seqs 1, later requests wait until this one is closed."""
    holder = stack.enter_context(Connection(server)).post(TEXT, long_prefill())
    wait_for_metric(server, "requests_running", 1)
    return holder


def flood(server, stack, body, count):
    """Sends requests one by one, each of which waits in the queue or is refused."""
    waiting = []
    for _ in range(count):
        connection = stack.enter_context(Connection(server)).post(TEXT, body)

        def outcome(connection=connection):
            if select.select([connection.socket], [], [], 0)[0]:
                return "refused"
            return metrics(server)["requests_waiting"] > len(waiting) and "waits"

        if wait_for(outcome) == "waits":
            waiting.append(connection)
        else:
            assert_overloaded(connection.response())
    return waiting


def test_stalled_uploads_shut_out_neither_small_requests_nor_another_key(tiny_model):
    large = padded(3 * MIB)
    with serve(tiny_model, 32, *KEYS) as server, contextlib.ExitStack() as stack:
        start = head(TEXT, ALICE | {"Content-Length": len(large)}) + large[:-1]
        uploads = []
        for count in (1, 2, 3):
            uploads.append(stack.enter_context(Connection(server)).send(start))
            wait_for(lambda count=count: metrics(server, BOB)[USED] >= count * len(large))
        assert_overloaded(stack.enter_context(Connection(server)).send(start + b"}").response())
        assert server.call(CHAT, chat(), ALICE) and server.call(TEXT, large, BOB)
        for upload in uploads:
            assert upload.send(b"}").response().status == 200
        wait_until_released(server, BOB)
        assert server.call(TEXT, large, ALICE)
        now = metrics(server, BOB)
        assert now[REFUSED] == 1 and now[PEAK] <= now["request_memory_limit_bytes"] == 32 * MIB


@pytest.mark.parametrize(
    "body",
    [
        text(json_schema={"type": "string", "pattern": "^(ab|c){1,5000}$"}, n=4),
        text(ids(5000, "choices"), n=64),
        text(n=32, stop=[f"{index:1000}" for index in range(8)]),
        scored(100, 16),
    ],
    ids=["grammar", "choices", "stops", "reply"],
)
def test_waiting_requests_are_charged_and_leave_room_for_small_ones(roomy_model, body):
    with serve(roomy_model, 32, "--max-seqs", 1) as server, contextlib.ExitStack() as stack:
        holder = hold_the_seat(server, stack)
        waiting = flood(server, stack, body, 30)
        assert 0 < len(waiting) < 30
        small = stack.enter_context(Connection(server)).post(CHAT, chat())
        wait_for_metric(server, "requests_waiting", len(waiting) + 1)
        assert metrics(server)[PEAK] <= 32 * MIB
        for connection in [*waiting[1:], holder]:
            connection.close()
        assert waiting[0].response().status == small.response().status == 200
        stack.close()
        wait_until_released(server)


def test_a_burst_of_costly_grammars_takes_turns(tiny_model):
    """Building them all at once would take more than one key's share."""
    body = text(json_schema={"type": "string", "pattern": "^(ab|c){1,9000}$"}, max_tokens=1)
    with serve(tiny_model, 256) as server, contextlib.ExitStack() as stack:
        connections = [stack.enter_context(Connection(server)).post(TEXT, body) for _ in range(24)]
        assert {connection.response().status for connection in connections} == {200}


@pytest.mark.long
def test_pictures_that_are_decoded_side_by_side_are_no_crowd(tmp_path):
    """Each takes 27 MB while it is decoded, and a key's other requests may keep only 64 MiB."""
    model = write_tiny_smolvlm(tmp_path, max_position_embeddings=2048)
    bodies = []
    for shade in range(6):
        file = io.BytesIO()
        Image.new("RGB", (3000, 3000), (shade, 0, 0)).save(file, "PNG")
        bodies.append(chat([image_part(file.getvalue(), "low")], max_tokens=1))
    with serve(model, 256) as server, contextlib.ExitStack() as stack:
        connections = [stack.enter_context(Connection(server)).post(CHAT, body) for body in bodies]
        assert {connection.response().status for connection in connections} == {200}


def arguments(value):
    call = {"id": "1", "type": "function", "function": {"name": "f", "arguments": value}}
    return [*user("Hi"), {"role": "assistant", "tool_calls": [call]}, *user("Go on")]


@pytest.mark.parametrize(
    ("path", "body"),
    [
        (TEXT, text(padding="x" * 20 * MIB)),
        (TEXT, text(padding=[{}] * 50_000)),
        (CHAT, chat(messages=arguments(json.dumps({"a": [[]] * 100_000})))),
        ("/tokenize", {"content": "a" * 2 * MIB}),
        (TEXT, scored(300, 128)),
    ],
    ids=["body", "tree", "tree in a string", "one word", "reply"],
)
def test_a_request_that_could_never_fit_gets_a_400(tiny_model, path, body):
    with serve(tiny_model, 16) as server:
        assert "--request-memory above 16M" in refusal(server, path, body)["message"]
        assert server.call(CHAT, chat())
        wait_until_released(server)


def test_replies_that_outgrow_the_budget_wait_and_none_is_lost(roomy_model):
    """Each reply is larger than a socket holds, so it stays in memory until it is read."""
    body = chat(max_tokens=4000, ignore_eos=True, logprobs=True, top_logprobs=20)
    with serve(roomy_model, 64, "--max-seqs", 1) as server, contextlib.ExitStack() as stack:
        holder = hold_the_seat(server, stack)
        connections = []
        for count in range(1, 8):
            connections.append(stack.enter_context(Connection(server, 4096)).post(CHAT, body))
            wait_for_metric(server, "requests_waiting", count)
        holder.close()
        wait_for_metric(server, PAUSED, 1)
        assert server.call(CHAT, chat())
        connections.pop().close()
        with ThreadPoolExecutor(len(connections)) as pool:
            replies = list(pool.map(lambda each: each.response().read(), connections))
        assert json.loads(replies[0])["usage"]["completion_tokens"] == 4000
        assert (
            len({reply[reply.index(b'"choices"') : reply.index(b'"usage"')] for reply in replies})
            == 1
        )
        wait_until_released(server)
        now = metrics(server)
        assert now[PEAK] <= 64 * MIB and now[PAUSED] == now[REFUSED] == 0


def test_a_limit_that_the_memory_cannot_hold_is_lowered(tiny_model):
    with serve(tiny_model, 16) as server:
        body = chat(max_tokens=8000, ignore_eos=True, logprobs=True, top_logprobs=20)
        reply = server.call(CHAT, body)
    assert reply["choices"][0]["finish_reason"] == "length"
    assert 256 < reply["usage"]["completion_tokens"] < 8000


def test_a_useless_budget_is_refused(tiny_model):
    done = reprise("serve", "-m", tiny_model, "--request-memory", "1M")
    assert done.returncode != 0 and "at least 16M" in done.stderr


def giant_prompts(server, stack):
    for path, make in [(TEXT, text), (CHAT, chat)]:
        body = json.dumps(make("a" * 100_000_000)).encode()
        with ThreadPoolExecutor(2) as pool:
            errors = pool.map(refusal, [server] * 2, [path] * 2, [body] * 2)
            assert [error["code"] for error in errors] == ["context_length_exceeded"] * 2


def waiting_grammars(server, stack):
    hold_the_seat(server, stack)
    assert 0 < len(flood(server, stack, text(json_schema=PATTERN), 256)) < 256


def unread_replies(server, stack):
    connections = [
        stack.enter_context(Connection(server, receive_buffer=4096)).post(TEXT, scored(380, 128))
        for _ in range(24)
    ]
    statuses = [connection.response().status for connection in connections]
    assert set(statuses) == {200, 503}


def idle_connections(server, stack):
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if hard < 8192:
        pytest.skip("the limit on open files is too low")
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, 8192), hard))
    for _ in range(4200):
        stack.enter_context(Connection(server))
    wait_for(lambda: "limit of 4096 connections" in server.log())


@pytest.mark.long
@pytest.mark.parametrize(
    ("load", "budget"),
    [(giant_prompts, 640), (waiting_grammars, 96), (unread_replies, 256), (idle_connections, 512)],
)
def test_the_process_stays_within_the_budget(roomy_model, load, budget):
    """By its resident memory: a cap such as RLIMIT_DATA also counts each thread's unused stack."""
    skip_if_sanitized()
    with serve(roomy_model, budget, "--max-seqs", 1) as server:
        before = metrics(server).get("peak_resident_bytes") or pytest.skip("there is no /proc")
        with contextlib.ExitStack() as stack:
            load(server, stack)
            assert server.call("/health")
            now = metrics(server)
        assert server.call(CHAT, chat())
        wait_until_released(server)
    growth = now["peak_resident_bytes"] - before - now["kv_used_bytes"]
    assert growth < budget * MIB
    if load is not idle_connections:  # so the charges leave nothing large out
        assert growth < 1.1 * now[PEAK] + 48 * MIB
