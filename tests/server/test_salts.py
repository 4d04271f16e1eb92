"""Every way to give a salt, and the cache fields that may follow an API key."""

import uuid

import pytest
from server.dialects import MESSAGES, RESPONSES
from server.talk import passage
from server.wire import CHAT, TEXT, refusal, user

from support.program import Server

GENERATE = "/generate"
PROMPT_KEYS = {TEXT: "prompt", "/completion": "prompt", GENERATE: "text"}
ROUTES = pytest.mark.parametrize("path", [CHAT, MESSAGES, RESPONSES, *PROMPT_KEYS])


@pytest.fixture(scope="module")
def keyed_server(tiny_model):
    with Server(tiny_model, "--threads", 1, "--api-key", "ann", "--api-key", "b;c=d") as server:
        yield server


def body_of(path, text):
    if path in PROMPT_KEYS:
        return {PROMPT_KEYS[path]: text, "max_tokens": 1}
    return {"input" if path == RESPONSES else "messages": user(text), "max_tokens": 1}


def bearer(key):
    return {"Authorization": f"Bearer {key}"}


def prober(server, path):
    """A function that sends one prompt, new to the server, and tells whether it was cached."""
    text = f"{uuid.uuid4()} {passage(0)}"

    def hits(headers=None, **fields):
        reply = server.call(path, body_of(path, text) | fields, headers)
        return reply["cache"]["computed_tokens"] == 1

    return hits


@ROUTES
def test_salts_separate_and_combine(tiny_server, path):
    hits = prober(tiny_server, path)
    tenants = [{}, {"extra_key": "a"}, {"extra_key": "b"}, {"cache_salt": "ab"}]
    tenants += [{"cache_salt": salt, "extra_key": key} for salt, key in ("ab", "ba", "ac", "cb")]
    assert not any(hits(**fields) for fields in tenants)
    assert all(hits(**fields) for fields in tenants)
    assert hits(cache_salt="a") and hits(cache_salt="a", extra_key="a") and hits(extra_key="")


def test_a_salt_within_sampling_params(tiny_server):
    hits = prober(tiny_server, GENERATE)
    assert not hits() and not hits(sampling_params={"cache_salt": "a"})
    assert hits(cache_salt="a") and hits(sampling_params=[{"extra_key": "a"}])
    assert not hits(cache_salt="a", sampling_params={"cache_salt": "b"})
    assert hits(cache_salt="a", sampling_params=[{"cache_salt": "b"}])
    assert not hits(cache_salt="b") and not hits(sampling_params={"reuse": "off"})


def test_each_prompt_of_a_batch_may_have_its_own_salt(tiny_server):
    text = f"{uuid.uuid4()} {passage(0)}"
    tiny_server.call(GENERATE, body_of(GENERATE, text) | {"cache_salt": "known"})
    for path, fields in [
        (GENERATE, {"extra_key": ["a", "known"]}),
        (GENERATE, {"cache_salt": [None, "known"]}),
        (GENERATE, {"sampling_params": [{"cache_salt": "b"}, {"cache_salt": "known"}]}),
        ("/completion", {"cache_salt": ["c", "known"]}),
    ]:
        results = tiny_server.call(path, body_of(path, [text, text]) | fields)
        assert [result["cache"]["computed_tokens"] == 1 for result in results] == [False, True]
    reply = tiny_server.call(TEXT, body_of(TEXT, [text, text]) | {"extra_key": ["d", "known"]})
    assert reply["cache"]["computed_tokens"] == reply["usage"]["prompt_tokens"] // 2 + 1


@pytest.mark.parametrize(
    ("path", "fields"),
    [
        (GENERATE, {"extra_key": ["a", "b"]}),
        (GENERATE, {"extra_key": [1]}),
        (TEXT, {"cache_salt": []}),
        (CHAT, {"extra_key": ["a"]}),
        (CHAT, {"extra_key": 1}),
        (CHAT, {"sampling_params": {"cache_salt": "a"}}),
    ],
)
def test_a_salt_that_cannot_be_used_is_refused(tiny_server, path, fields):
    assert [refusal(tiny_server, path, body_of(path, "Hi") | fields)["param"]] == list(fields)


@ROUTES
@pytest.mark.parametrize("server_name", ["tiny_server", "keyed_server"])
def test_cache_fields_may_follow_the_key(request, server_name, path):
    hits = prober(request.getfixturevalue(server_name), path)
    assert not hits(bearer("ann")) and not hits(bearer("ann;cache_salt=YQ=="))
    assert hits(bearer("ann"), cache_salt="YQ==") and hits({"x-api-key": "ann;cache_salt=YQ=="})
    assert not hits(bearer("ann;cache_salt=b"), cache_salt="YQ==")
    assert not hits(bearer("ann;kv_budget=0;reuse=off"))
    assert not hits(bearer("ann;cache_prompt=false"))
    assert hits(bearer("ann;reuse=off"), reuse="exact")


@pytest.mark.parametrize("server_name", ["tiny_server", "keyed_server"])
def test_a_salt_in_one_header_is_not_hidden_by_the_other(request, server_name):
    hits = prober(request.getfixturevalue(server_name), MESSAGES)
    salted = {"x-api-key": "ann;cache_salt=a"}
    assert not hits(bearer("ann")) and not hits(bearer("ann") | salted) and hits(salted)
    assert not hits(bearer("ann;reuse=exact") | {"x-api-key": "ann;cache_salt=b"})
    assert not hits(bearer("ann;cache_salt=b") | salted)
    assert hits(bearer("ann;cache_salt=a") | salted)


def test_the_key_before_the_fields_is_checked(keyed_server):
    body = body_of(CHAT, "Hi")
    for key in ("bob;cache_salt=a", ";cache_salt=a", "b;cache_salt=a", "annx;"):
        refusal(keyed_server, CHAT, body, 401, bearer(key))
    keyed_server.call(CHAT, body, bearer("b;c=d"))
    for fields in (
        "cache-salt=secret",
        "secret",
        "cache_salt=",
        "reuse=secret",
        "kv_budget=secret",
    ):
        error = refusal(keyed_server, CHAT, body, 400, bearer(f"ann;{fields}"))
        assert "after the API key" in error["message"]
    assert "secret" not in keyed_server.log()


def test_a_flush_covers_the_salts_after_the_key(keyed_server):
    hits = prober(keyed_server, CHAT)
    hits(bearer("ann;cache_salt=a"))
    keyed_server.call("/flush_cache", {}, bearer("ann"))
    assert not hits(bearer("ann;cache_salt=a"))
