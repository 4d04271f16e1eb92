"""Nobody waits for a request that could run for minutes. Judged by order, never by time."""

import json
import socket
import time
from contextlib import contextmanager

import pytest

from support.generate import generate, metric, metrics, random_ids
from support.models import write_tiny_model
from support.program import Server, skip_if_sanitized

ENDLESS = {"ignore_eos": True, "max_tokens": None}
PAGE_BYTES = 2 * 9088


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return write_tiny_model(tmp_path_factory.mktemp("long"), max_position_embeddings=1 << 20)


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


@contextmanager
def pending(server, body, key="a"):
    """A request whose reply is never read. Leaving cancels it."""
    data = json.dumps(body).encode()
    head = f"POST /v1/completions HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {key}\r\n"

    def seen():
        counts = metrics(server, key).items()
        return sum(count for name, count in counts if name.startswith("requests_"))

    before = seen()
    with socket.socket() as connection:
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1024)
        connection.connect(("127.0.0.1", server.port))
        connection.sendall(f"{head}Content-Length: {len(data)}\r\n\r\n".encode() + data)
        wait_until(lambda: seen() > before)
        yield


def short_request(server, prompt=(3, 4, 5), key="a"):
    """Returns how many requests have finished once this one has."""
    body = {"prompt": prompt, "max_tokens": 2, "ignore_eos": True}
    server.call("/v1/completions", body, {"Authorization": f"Bearer {key}"})
    return metric(server, 'requests_total{outcome="finished"}', key)


@pytest.mark.parametrize("many", [{"prompt": [7], "n": 20}, {"prompt": [[7]] * 20}])
def test_one_call_cannot_hold_every_seat(model, many):
    with Server(model, "--max-seqs", 4) as server, pending(server, ENDLESS | many):
        assert short_request(server) == 1


def test_one_key_cannot_hold_every_seat(model):
    with Server(model, "--max-seqs", 2, "--api-key", "a", "--api-key", "b") as server:
        body = ENDLESS | {"prompt": [7]}
        with pending(server, body), pending(server, body), pending(server, body):
            assert short_request(server, key="b") == 1


def test_one_key_cannot_shut_others_out_of_the_queue(model):
    def status(key, n_prompts):
        body = {"prompt": [[7]] * n_prompts, "max_tokens": 1}
        return server.request("/v1/completions", body, {"Authorization": f"Bearer {key}"})[0]

    with (
        Server(model, "--max-seqs", 2, "--api-key", "a", "--api-key", "b") as server,
        pending(server, {"prompt": [[7]] * 256, "max_tokens": 8000, "ignore_eos": True}),
    ):
        assert [status("a", 16), status("b", 17), status("b", 16)] == [429, 429, 200]


def test_a_client_that_stops_reading_gives_up_the_only_seat(model):
    body = ENDLESS | {"prompt": [7], "stream": True, "logprobs": 20}
    with Server(model, "--max-seqs", 1) as server, pending(server, body):
        assert short_request(server) == 1
        assert metric(server, "preemptions_total") >= 1


def test_choices_that_end_at_once_let_a_step_come_between(model):
    with Server(model) as server:
        short_request(server)
        body = {"prompt": [[3, 4, 5]] * 30, "n": 128, "max_tokens": 0}
        assert len(server.call("/v1/completions", body)["choices"]) == 30 * 128


def test_a_short_prompt_overtakes_a_stalled_one_with_which_it_shares_a_start(model):
    first, second = random_ids(200000, 1), random_ids(300000, 2)
    with (
        Server(model) as server,
        pending(server, {"prompt": first}),
        pending(server, {"prompt": second}),
    ):
        assert short_request(server, second[:5] + [3, 4, 5]) == 1


def test_a_short_prompt_waits_only_for_its_own_part_of_a_shifted_one(model):
    system = random_ids(400, 1)
    changed = [*system[:5], 3, 3, *system[7:]]
    with Server(model, "--reuse", "shift") as server:
        short_request(server, system)
        with pending(server, {"prompt": changed + random_ids(300000, 2)}):
            assert short_request(server, changed + [3, 4, 5]) == 2
            assert short_request(server, random_ids(100, 3)) == 3


def test_a_short_prompt_passes_one_that_waits_for_pages_and_then_gives_way(model):
    with Server(model, "--cache-size", f"{4000 * PAGE_BYTES}B") as server:
        holder, large = ENDLESS | {"prompt": random_ids(1000, 1)}, random_ids(3990 * 64, 2)
        first = pending(server, holder)
        first.__enter__()
        with pending(server, {"prompt": large}):
            assert short_request(server) == 1
            with pending(server, ENDLESS | {"prompt": random_ids(2000, 3)}):
                wait_until(lambda: metric(server, "requests_running") == 2)
                assert metric(server, "requests_waiting") == 1
                first.__exit__(None, None, None)
                wait_until(lambda: metric(server, "requests_waiting") == 0)
                assert metric(server, "preemptions_total") == 1


def test_choices_that_keep_out_of_the_cache_still_share_their_prompt(model):
    with Server(model) as server:
        body = {
            "prompt": random_ids(600, 1),
            "max_tokens": 20,
            "ignore_eos": True,
            "seed": 1,
            "n": 4,
        }
        apart = server.call("/v1/completions", body | {"reuse": "off"})
        assert metric(server, "recomputed_tokens_total") == 3
        assert apart["choices"] == server.call("/v1/completions", body)["choices"]


def test_memory_is_flat_over_2000_requests(tiny_model):
    skip_if_sanitized()
    with Server(tiny_model, "--cache-size", "2M") as server:
        sizes = []
        for index in range(2000):
            generate(server, random_ids(10, index % 7) + random_ids(index % 90, index), 2)
            if index in (400, 1999):
                sizes.append(server.anonymous_kb())
        assert sizes[1] - sizes[0] < 2048
        assert metric(server, "evicted_pages_total") > 1000
