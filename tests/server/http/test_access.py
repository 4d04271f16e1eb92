"""Keys, tenants, and pages in a browser."""

import pytest
from server.wire import CHAT, TEXT, cached, chat, client, exchange, head, ids, refusal, text

from support.program import Server

FRIEND = "https://friend.example"


def bearer(key):
    return {"Authorization": f"Bearer {key}"}


A, B, C = bearer("secret-a"), bearer("secret-b"), bearer("secret-c")


@pytest.fixture(scope="module")
def server(tiny_model, tmp_path_factory):
    keys = tmp_path_factory.mktemp("keys") / "keys"
    keys.write_text("secret-b\nsecret-c\n")
    flags = ["--api-key", "secret-a", "--api-key-file", keys, "--cors-origins", FRIEND]
    with Server(tiny_model, *flags, "--allow-shift") as server:
        yield server
        assert "secret" not in server.log()


def get(server, path, **headers):
    return exchange(server, head(path, headers, "GET"))[:2]


def test_a_key_is_needed_but_for_health(server):
    for path in ("/v1/models", "/v3/models/m", "/metrics", "/cache"):
        status, headers = get(server, path)
        assert (status, headers["WWW-Authenticate"]) == (401, "Bearer")
        assert get(server, path, **A)[0] == 200
    posted = (CHAT, TEXT, "/generate", "/completion", "/tokenize", "/detokenize", "/flush_cache")
    for path in posted:
        assert refusal(server, path, {}, 401)["type"] == "authentication_error"
    for path in ("/health", "/v2/health/ready", "/v2/health/live"):
        assert get(server, path)[0] == 200


def test_ways_to_send_a_key(server):
    assert client(server, "secret-b").models.list().data
    for headers in (
        {"x-api-key": "secret-a"},
        {"Authorization": "bearer  secret-a"},
        bearer("None") | {"X-Api-Key": "secret-b"},
    ):
        assert server.call(CHAT, chat(), headers)["choices"]
    for headers in (bearer("secret-"), bearer("secret-aa"), bearer(""), {"x-api-key": ""}):
        error = refusal(server, CHAT, chat(), 401, headers)
        assert error["code"] == "invalid_api_key" and "secret" not in error["message"]


TENANTS = [
    [(A, None), (B, None), ({"x-api-key": "secret-a"}, "")],
    [(A, "x"), (A, "y"), (A, "x")],
    [(A, "z"), (B, "z"), (A, "z")],
    [(B, "w"), (B, None), (B, "w")],
]


@pytest.mark.parametrize("tenants", TENANTS)
def test_tenants_share_nothing(server, tenants):
    prompt = ids(150, str(tenants))
    replies = [server.call(TEXT, text(prompt, cache_salt=salt), key) for key, salt in tenants]
    assert [cached(reply) for reply in replies] == [0, 0, 149]
    assert replies[0]["choices"] == replies[1]["choices"] == replies[2]["choices"]


@pytest.mark.parametrize("tenants", TENANTS)
def test_tenants_shift_nothing_from_each_other(server, tenants):
    def send(tenant, prompt):
        return server.call(TEXT, text(prompt, cache_salt=tenant[1], reuse="shift"), tenant[0])

    first, other, first_again = tenants
    prompt = ids(300, f"shift {tenants}")
    edited = prompt[:10] + prompt[50:]
    send(first, prompt)
    assert send(first_again, edited)["cache"]["shifted_tokens"] > 200
    # The first tenant now holds the text both as exact and as shifted KV.
    reply = send(other, edited)
    assert (cached(reply), reply["cache"]["exact"]) == (0, True)


def test_the_cache_is_shown_and_flushed_for_one_key(server):
    empty = server.call("/cache", headers=C)
    assert (empty["tokens"], empty["bytes"], empty["nodes"]) == (0, 0, [])
    trunk = ids(100, "trunk")
    server.call(TEXT, text(trunk, max_tokens=0), A)
    assert server.call("/cache", headers=C) == empty
    assert server.call(TEXT, text(trunk, max_tokens=0), C)["cache"]["miss"]["reason"] == "cold"

    server.call(TEXT, text([*trunk[:64], 0, 0], max_tokens=0), C)
    tree = server.call("/cache", headers=C)
    assert tree["tokens"] == 102 and 0 < tree["bytes"] < tree["limit_bytes"]
    assert sorted((n["start"], n["tokens"]) for n in tree["nodes"]) == [(0, 64), (64, 2), (64, 36)]

    assert server.call("/flush_cache", b"", C) == {"flushed_tokens": 102}
    assert server.call("/cache", headers=C) == empty
    assert cached(server.call(TEXT, text(trunk), A)) == 99


def test_donors_are_shown_and_flushed_for_one_key(server):
    prompt = ids(200, "donor")
    edited = text(prompt[:10] + prompt[50:], reuse="shift")
    server.call("/flush_cache", b"", B)
    server.call(TEXT, text(prompt), B)
    assert not server.call(TEXT, edited, B)["cache"]["exact"]
    assert [server.call("/cache", headers=key)["donors"] for key in (B, C)] == [1, 0]
    server.call("/flush_cache", b"", B)
    assert server.call("/cache", headers=B)["donors"] == 0
    assert cached(server.call(TEXT, edited, B)) == 0


def test_without_keys_any_key_passes_and_salts_still_divide(tiny_server):
    prompt = ids(80, "open")
    callers = [(A, "p"), (A, "q"), (B, "p")]
    replies = [tiny_server.call(TEXT, text(prompt, cache_salt=s), key) for key, s in callers]
    assert [cached(reply) for reply in replies] == [0, 0, 79]


def test_a_listed_origin_may_call(server):
    asking = {
        "Origin": FRIEND,
        "Access-Control-Request-Method": "POST",
        "Access-Control-Request-Headers": "authorization, content-type",
    }
    status, headers, _ = exchange(server, head(CHAT, asking, "OPTIONS"))
    assert (status, headers["Access-Control-Allow-Origin"]) == (204, FRIEND)
    assert headers["Access-Control-Allow-Headers"] == "authorization, content-type"
    assert "POST" in headers["Access-Control-Allow-Methods"]
    for key, expected in ((A, 200), ({}, 401)):
        status, headers = get(server, "/v1/models", Origin=FRIEND, **key)
        assert (status, headers["Access-Control-Allow-Origin"]) == (expected, FRIEND)
        assert headers["Vary"] == "Origin"


@pytest.mark.parametrize(
    "origin",
    [
        FRIEND + ".evil.example",
        FRIEND + ":8",
        "http://friend.example",
        "null",
        "http://127.0.0.1:1",
    ],
)
def test_a_foreign_origin_is_refused(server, tiny_server, origin):
    for target in (server, tiny_server):
        for method in ("POST", "OPTIONS"):
            status, headers, _ = exchange(
                target, head("/flush_cache", {"Origin": origin} | A, method)
            )
            assert (status, headers["Access-Control-Allow-Origin"]) == (403, None)


def test_on_loopback_the_host_must_be_this_machine(server):
    for host in ("localhost", "LOCALHOST:1", "127.0.0.2:80", "[::1]:8080", "friend.example"):
        assert get(server, "/health", Host=host, Origin=f"http://{host}")[0] == 200
    for host in ("evil.example", "localhost.evil.example", "127.0.0.1.evil.example:80", "[::2]"):
        assert get(server, "/health", Host=host, Origin=f"http://{host}")[0] == 403
        assert get(server, "/health", Host=host)[0] == 403


def test_beyond_loopback(tiny_model, tiny_server):
    assert "no API key" not in tiny_server.log()
    with Server(tiny_model, "--host", "0.0.0.0") as server:
        assert "no API key" in server.log()
        assert get(server, "/health", Host="models.example")[0] == 200
        assert get(server, "/health", Origin=FRIEND)[0] == 403
    with Server(tiny_model, "--host", "0.0.0.0", "--api-key", "k", "--cors-origins", "*") as server:
        assert "no API key" not in server.log()
        assert get(server, "/health", Origin=FRIEND)[1]["Access-Control-Allow-Origin"] == FRIEND
