"""How the page's files are served. test_page.py runs them."""

import pytest
from server.wire import exchange, head, refusal

from support.program import ROOT, Server

FOLDER = ROOT / "src" / "server" / "page"
TYPES = {
    ".html": "text/html",
    ".css": "text/css",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
}


@pytest.fixture(scope="module")
def server(tiny_model):
    with Server(tiny_model, "--threads", 1, "--api-key", "sesame", "--reuse", "shift") as server:
        yield server


def test_every_file_is_served_without_a_key_under_the_policy(server):
    for file in FOLDER.iterdir():
        path = "/" if file.name == "index.html" else f"/page/{file.name}"
        status, headers, body = exchange(server, head(path, {}, "GET"), "GET")
        assert (status, body) == (200, file.read_bytes())
        assert headers.get_content_type() == TYPES[file.suffix]
        policy = headers["Content-Security-Policy"]
        assert "default-src 'none'" in policy and "require-trusted-types-for 'script'" in policy
        assert "unsafe" not in policy and "*" not in policy
    assert refusal(server, "/cache", None, 401)["code"] == "invalid_api_key"


@pytest.mark.parametrize(
    "path", ["/page/", "/page/none.js", "/page/../routes.c", "/v3/page/dom.js"]
)
def test_nothing_else_is(server, path):
    assert exchange(server, head(path, {}, "GET"), "GET")[0] == 404


def test_a_file_takes_only_get(server):
    assert refusal(server, "/", {}, 405)["message"] == "/ takes GET only"


def test_the_model_tells_which_reuse_is_on_offer(server, tiny_server):
    for each, expected in [(server, ("shift", True)), (tiny_server, ("exact", False))]:
        (model,) = each.call("/v1/models", headers={"x-api-key": "sesame"})["data"]
        assert (model["reuse"], model["allow_shift"]) == expected
