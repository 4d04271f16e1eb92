"""Clients that leave, stall and crowd. Judged by the order of events, never by their times."""

import json
import re
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from itertools import islice

import pytest
from server.wire import (
    CANCELLED,
    CHAT,
    COMPUTED,
    TEXT,
    Connection,
    cached,
    chat,
    endless,
    events,
    ids,
    long_prefill,
    metrics,
    refusal,
    text,
    user,
    wait_for,
    wait_for_metric,
    wait_until_idle,
)

from support.models import book
from support.program import Server

GENERATED = "generated_tokens_total"
HUGE = ids(300_000, "huge")  # a prefill that no test waits out

both_ways = pytest.mark.parametrize("streamed", [False, True], ids=["plain", "streamed"])


def test_title_requests_leave_a_chat_cached(tiny_server):
    messages, last_prompt = [], 0
    for turn in range(4):
        messages += user(book()[turn * 400 : turn * 400 + 400])
        reply = tiny_server.call(CHAT, chat(messages=messages, cache_salt="titles"))
        assert cached(reply) >= last_prompt
        last_prompt = reply["usage"]["prompt_tokens"]
        messages.append({"role": "assistant", "content": "I see."})
        for task in ("Give a title to", "Give tags to"):
            tiny_server.call(CHAT, chat(f"{task}: {messages}", cache_salt="titles"))


@both_ways
def test_a_client_leaves_the_queue(narrow_server, streamed):
    before = wait_until_idle(narrow_server)
    with Connection(narrow_server).post(TEXT, long_prefill()):
        wait_for_metric(narrow_server, "requests_running", 1)
        with Connection(narrow_server).post(TEXT, text(ids(50, "queued"), stream=streamed)):
            wait_for_metric(narrow_server, "requests_waiting", 1)
        wait_for(lambda: metrics(narrow_server)["requests_waiting"] == 0)
        assert metrics(narrow_server)["requests_running"] == 1
    after = wait_until_idle(narrow_server)
    assert (after[CANCELLED], after[GENERATED]) == (before[CANCELLED] + 2, before[GENERATED])


@both_ways
def test_a_client_leaves_in_prefill(roomy_server, streamed):
    salt = {"cache_salt": f"prefill {streamed}"}
    before = wait_until_idle(roomy_server)
    with Connection(roomy_server).post(TEXT, text(HUGE, stream=streamed, **salt)):
        wait_for_metric(roomy_server, COMPUTED, before[COMPUTED] + 100)
    after = wait_until_idle(roomy_server)
    done = int(after[COMPUTED] - before[COMPUTED])
    assert done < len(HUGE) and after[CANCELLED] == before[CANCELLED] + 1
    assert cached(roomy_server.call(TEXT, text(HUGE[: done + 10], **salt))) == done


@both_ways
def test_a_client_leaves_in_decode(roomy_server, streamed):
    fields = {"cache_salt": f"decode {streamed}", "return_token_ids": True, "ignore_eos": True}
    before = wait_until_idle(roomy_server)
    with Connection(roomy_server).post(TEXT, endless(prompt=[5, 6], stream=streamed, **fields)):
        wait_for_metric(roomy_server, GENERATED, before[GENERATED] + 30)
    after = wait_until_idle(roomy_server)
    assert (after[CANCELLED], after["kv_active_bytes"]) == (before[CANCELLED] + 1, 0)
    unseen = roomy_server.call(TEXT, text([5, 6], max_tokens=20, reuse="off", **fields))
    resumed = [5, 6, *unseen["choices"][0]["token_ids"]]
    assert cached(roomy_server.call(TEXT, text(resumed, **fields))) == 21
    wait_for(lambda: re.search(r"499 in \d+ ms: prompt 2 .*client left", roomy_server.log()))


def test_leaving_cancels_a_whole_batch_and_half_a_close_is_leaving(roomy_server):
    before = wait_until_idle(roomy_server)
    with Connection(roomy_server).post(TEXT, endless(prompt=["a", "b", "c"], n=2)) as connection:
        wait_for_metric(roomy_server, "requests_running", 3)
        connection.send(b"\r\n").socket.shutdown(socket.SHUT_WR)
        assert connection.is_closed()
    assert wait_until_idle(roomy_server)[CANCELLED] == before[CANCELLED] + 3


def test_streams_flow_and_a_short_prompt_overtakes_a_long_one(roomy_server):
    before = wait_until_idle(roomy_server)
    received, enough = [], threading.Event()

    def read(reply):
        for event in events(reply):
            received.append(event)
            if enough.is_set():
                break

    with (
        Connection(roomy_server) as flowing,
        Connection(roomy_server) as long,
        ThreadPoolExecutor() as pool,
    ):
        body = endless(stream=True, return_token_ids=True)
        reader = pool.submit(read, flowing.post(TEXT, body).response())
        try:
            wait_for(lambda: received)
            long.post(TEXT, text(HUGE, cache_salt="overtaken"))
            wait_for_metric(roomy_server, COMPUTED, before[COMPUTED] + 100)
            generated = metrics(roomy_server)[GENERATED] - before[GENERATED]
            wait_for(lambda: len(received) > generated + 3)
            assert roomy_server.call(TEXT, text(ids(40, "short"), max_tokens=1))["choices"]
            assert metrics(roomy_server)[COMPUTED] - before[COMPUTED] < len(HUGE)
        finally:
            enough.set()
        reader.result()


def test_a_heartbeat_shows_how_far_prefill_has_come(roomy_server):
    with Connection(roomy_server) as connection:
        reply = connection.post(TEXT, text(HUGE, stream=True, reuse="off")).response()
        line = next(line for line in reply if line.strip() and b" 0/" not in line)
    phase, counts = line.removeprefix(b": ").split()
    done, total = map(int, counts.split(b"/"))
    assert phase == b"prefill" and 0 < done < total == len(HUGE)


def test_progress_comes_with_the_report_of_the_cache(roomy_server):
    salt = {"cache_salt": "progress"}
    roomy_server.call(TEXT, text(HUGE[:100], max_tokens=0, **salt))
    body = text(HUGE, stream=True, stream_options={"include_progress": True}, **salt)
    with Connection(roomy_server) as connection:
        reply = connection.post(TEXT, body).response()
        comments = (line.split(b" ", 3) for line in reply if line.startswith(b": prefill"))
        for _, _, counts, report in islice(comments, 20):
            assert int(counts.split(b"/")[0]) >= 100
            cache = json.loads(report)["cache"]
            assert (cache["prefix_tokens"], cache["computed_tokens"]) == (100, len(HUGE) - 100)
    assert cache["miss"] is None


def test_a_client_that_stops_reading_holds_up_nobody(roomy_server):
    before = wait_until_idle(roomy_server)
    body = chat(max_tokens=None, ignore_eos=True, stream=True, logprobs=True, top_logprobs=20)
    with Connection(roomy_server, receive_buffer=4096).post(CHAT, body) as stalled:
        wait_for_metric(roomy_server, GENERATED, before[GENERATED] + 1)

        def others_alone_advance():
            start = metrics(roomy_server)[GENERATED]
            roomy_server.call(TEXT, text(max_tokens=100, ignore_eos=True))
            return wait_for(lambda: metrics(roomy_server)[GENERATED] - start) == 100

        wait_for(others_alone_advance)
        paused_at = metrics(roomy_server)[GENERATED]
        for _ in stalled.response():
            if metrics(roomy_server)[GENERATED] > paused_at:
                break
            stalled.reply.read(1 << 18)
        assert metrics(roomy_server)["requests_running"] == 1


def test_a_full_queue_gets_a_429(narrow_server):
    wait_until_idle(narrow_server)
    with Connection(narrow_server) as running, Connection(narrow_server) as queued:
        running.post(TEXT, long_prefill())
        wait_for_metric(narrow_server, "requests_running", 1)
        queued.post(TEXT, text(["a"] * 256, max_tokens=1))
        wait_for_metric(narrow_server, "requests_waiting", 256)
        with Connection(narrow_server).post(CHAT, chat(stream=True)) as late:
            reply = late.response()
            assert (reply.status, reply.headers["Retry-After"]) == (429, "1")
            assert "256" in json.load(reply)["error"]["message"]
        running.close()
        assert len(json.load(queued.response())["choices"]) == 256
    assert narrow_server.call(CHAT, chat())["choices"]
    assert metrics(narrow_server)['requests_total{outcome="refused"}'] == 1


def test_hundreds_of_prompts_stay_within_the_cache_size(tiny_model):
    with Server(tiny_model, "--cache-size", "512K", "--threads", 1) as server:

        def ask(index):
            server.call(TEXT, text(ids(100, index), max_tokens=2))
            return metrics(server)["kv_used_bytes"]

        with ThreadPoolExecutor(16) as pool:
            assert 256 << 10 < max(pool.map(ask, range(300))) <= 512 << 10
        assert metrics(server)["evicted_pages_total"] > 300

        room = server.call("/v1/models")["data"][0]["max_model_len"]
        error = refusal(server, TEXT, text(ids(4000, "large")))
        assert f"is {room} tokens; the prompt is too long (4000)" in error["message"]
        assert server.call(TEXT, text(ids(room - 1, "fits")))["usage"]["total_tokens"] == room


def test_sigterm_ends_every_request_with_an_error(roomy_model):
    with (
        Server(roomy_model, "--threads", 1) as server,
        Connection(server) as decoding,
        Connection(server) as prefilling,
        Connection(server) as plain,
        Connection(server) as idle,
        ThreadPoolExecutor() as pool,
    ):
        reply = decoding.post(CHAT, chat(max_tokens=None, ignore_eos=True, stream=True)).response()
        assert "choices" in next(events(reply))
        streams = [pool.submit(reply.read)]
        reply = prefilling.post("/completion", text(HUGE, stream=True)).response()
        streams.append(pool.submit(reply.read))
        plain.post(TEXT, endless())
        try:
            wait_for_metric(server, "requests_running", 3)
        finally:
            server.process.terminate()

        errors = [list(events(stream.result().split(b"\n")))[-1]["error"] for stream in streams]
        assert [error["code"] for error in errors] == ["shutting_down", 503]
        reply = plain.response()
        assert (reply.status, json.load(reply)["error"]) == (503, errors[0])
        assert idle.is_closed()
        assert server.process.wait(10) == 0


def test_sigterm_does_not_wait_for_a_client_that_reads_nothing(roomy_model):
    with Server(roomy_model) as server, Connection(server, receive_buffer=4096) as stalled:
        stalled.post("/tokenize", {"content": "\0" * 400_000, "with_pieces": True})
        stalled.response()
        server.process.terminate()
        assert server.process.wait(10) == 0
