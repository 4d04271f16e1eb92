"""Downloads over a network that breaks, lies, wants a token, or is behind a proxy."""

import re
import resource
import signal
import socket
import subprocess
import threading
import time

import pytest
from hub.mock_hub import NAME, NEEDED, WEIGHTS, Hub, contents, etag

CONTENT = NEEDED[WEIGHTS]
SECRET = "hf_secret"


@pytest.fixture
def hub(tmp_path):
    with Hub(tmp_path) as hub:
        yield hub


@pytest.fixture(scope="module")
def certificates(tmp_path_factory):
    """The hub's own certificate, in a folder with hashed names, and one of a stranger."""
    paths = [tmp_path_factory.mktemp(name) / f"{name}.pem" for name in ("hub", "stranger")]
    for path in paths:
        command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2"
        names = ["-subj", f"/CN={path.stem}", "-addext", "subjectAltName=IP:127.0.0.1"]
        files = ["-out", path, "-keyout", path.with_suffix(".key")]
        subprocess.run([*command.split(), *names, *files], check=True, capture_output=True)
    subprocess.run(["openssl", "rehash", paths[0].parent], check=True, capture_output=True)
    return paths


@pytest.fixture
def closed_url():
    """A port that is ours and refuses connections."""
    with socket.socket() as bound:
        bound.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{bound.getsockname()[1]}"


def incomplete(hub):
    (hub.root / "blobs").mkdir(parents=True, exist_ok=True)
    return hub.root / "blobs" / f"{etag(WEIGHTS, CONTENT)}.incomplete"


def refuse(status, **headers):
    return lambda handler: handler.reply(status, {"Retry-After": 0} | headers)


@pytest.mark.parametrize("mirror", [False, True])
def test_broken_connections_are_resumed_for_as_long_as_they_bring_bytes(hub, mirror):
    hub.mirror = mirror
    hub.body_faults[WEIGHTS] = [{"cut": 1000}] * 8
    assert contents(hub.resolve()) == NEEDED
    assert hub.downloads(WEIGHTS) == [None] + [f"bytes={n}000-" for n in range(1, 9)]


def test_a_cut_without_a_content_length_is_noticed(hub):
    hub.body_faults[WEIGHTS] = [{"headers": {"Content-Length": None}, "cut": 1000}]
    assert contents(hub.resolve()) == NEEDED
    assert hub.downloads(WEIGHTS) == [None, "bytes=1000-"]


def test_a_killed_pull_is_resumed(hub):
    release = threading.Event()
    hub.body_faults[WEIGHTS] = [{"cut": 5000}, lambda _: {"cut": 0} if release.wait(60) else {}]
    with hub.start() as process:
        while len(hub.downloads(WEIGHTS)) < 2 and process.poll() is None:
            time.sleep(0.002)
        process.kill()
    release.set()
    assert incomplete(hub).read_bytes() == CONTENT[:5000]
    assert "no whole copy" in hub.refusal(env={"HF_HUB_OFFLINE": "1"})
    assert contents(hub.resolve()) == NEEDED
    assert hub.downloads(WEIGHTS)[2:] == ["bytes=5000-"]


LEFTOVERS = {
    "whole": (CONTENT, [], []),
    "too long": (CONTENT + b"x", [], [None]),
    "damaged": (b"wrong", [], ["bytes=5-", None]),
    "range ignored": (CONTENT[:5], [{"status": 200, "headers": {}, "body": CONTENT}], ["bytes=5-"]),
    "range refused": (CONTENT[:5], [{"status": 416, "body": b""}], ["bytes=5-", None]),
    "wrong range": (CONTENT[:5], [{"headers": {"Content-Range": "bytes 4-"}}], ["bytes=5-", None]),
}


@pytest.mark.parametrize("case", LEFTOVERS)
def test_any_leftover_gives_the_right_file(hub, case):
    leftover, faults, ranges = LEFTOVERS[case]
    incomplete(hub).write_bytes(leftover)
    hub.body_faults[WEIGHTS] = list(faults)
    assert contents(hub.resolve()) == NEEDED
    assert hub.downloads(WEIGHTS) == ranges
    assert not incomplete(hub).exists()


@pytest.mark.parametrize(
    ("file", "extra", "words"),
    [(WEIGHTS, b"", "SHA-256"), ("tokenizer.json", b"", "SHA-1"), (WEIGHTS, b"x", "more bytes")],
)
def test_wrong_content_is_never_kept(hub, file, extra, words):
    hub.body_faults[file] = [{"body": b"?" + NEEDED[file][1:] + extra}] * 2
    message = hub.refusal()
    assert f"{file} arrived damaged" in message and words in message
    assert not list(hub.root.glob(f"blobs/{etag(file, NEEDED[file])}*"))


@pytest.mark.parametrize("tag", ['W/"5f3a-12c"', None])
def test_a_mirror_need_not_give_hashes(hub, tag):
    hub.mirror, hub.headers = True, {"ETag": tag}
    assert contents(hub.resolve(env={"HF_ENDPOINT": hub.url + "/"})) == NEEDED


def test_a_busy_hub_is_asked_again_but_not_for_ever(hub):
    hub.route_faults["config.json"] = [refuse(503)] * 7
    assert "HTTP 503 for config.json; try again later" in hub.refusal()
    assert len(hub.requests) == 6
    hub.route_faults[WEIGHTS] = [refuse(429), refuse(500)]
    hub.body_faults[WEIGHTS] = [{"status": 502, "body": b"Bad gateway"}]
    assert contents(hub.resolve()) == NEEDED


@pytest.mark.parametrize(
    ("headers", "seconds"),
    [
        ({"RateLimit": '"resolvers";r=0;t=25'}, 25),
        ({"ratelimit": '"api";r=9;t=280, "resolvers"; t=7; r=0'}, 7),
        ({"RateLimit": '"resolvers";r=0;t=300', "Retry-After": 5}, 300),
        ({"RateLimit": '"resolvers";r=0;t=5', "Retry-After": 90}, 90),
    ],
)
def test_a_rate_limit_is_waited_for_aloud_and_ctrl_c_ends_the_wait(hub, headers, seconds):
    hub.route_faults["config.json"] = [lambda handler: handler.reply(429, headers)]
    with hub.start(preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)) as process:
        line = process.stderr.readline()
        process.send_signal(signal.SIGINT)
    assert "rate limit" in line and f"waiting {seconds} s" in line
    assert process.returncode == -signal.SIGINT and len(hub.requests) == 1


def test_a_download_goes_on_after_a_rate_limit(hub):
    hub.headers = {"RateLimit": '"resolvers";r=0;t=200'}  # no reason to wait, without a 429
    hub.body_faults[WEIGHTS] = [{"status": 429, "headers": {"RateLimit": '"resolvers";r=0;t=0'}}]
    assert contents(hub.resolve()) == NEEDED
    assert re.findall(r"waiting (\d+) s", hub.stderr) == ["1"]


@pytest.mark.parametrize(
    "headers", [{"RateLimit": '"api";r=0;t=301'}, {"Retry-After": "Fri, 01 Jan 2100 00:00:00 GMT"}]
)
def test_a_wait_of_over_five_minutes_is_refused_at_once(hub, headers):
    hub.route_faults["config.json"] = [lambda handler: handler.reply(429, headers)]
    assert re.search(r"a wait of \d+ s, but reprise waits at most 300 s", hub.refusal())
    assert len(hub.requests) == 1


def test_a_silent_connection_is_dropped_after_the_timeout(hub):
    hub.body_faults[WEIGHTS] = [lambda handler: {"cut": len(handler.rfile.read(1))}]
    assert contents(hub.resolve(env={"HF_HUB_DOWNLOAD_TIMEOUT": "0.1"})) == NEEDED
    assert len(hub.downloads(WEIGHTS)) >= 2


def test_failures_name_their_cause_and_the_way_out(hub, closed_url):
    message = hub.refusal(model="owner/typo")
    assert "owner/typo" in message and "no such model" in message and "check the name" in message
    assert "cannot reach 127.0.0.1" in hub.refusal(env={"HF_ENDPOINT": closed_url})
    assert "HF_ENDPOINT must be a URL" in hub.refusal(env={"HF_ENDPOINT": "hub"})
    assert "SSL_CERT_FILE: cannot open" in hub.refusal(env={"SSL_CERT_FILE": "gone"})
    hub.route_faults["config.json"] = [refuse(302, Location=f"file://{hub.home}/file")]
    assert "not HTTPS" in hub.refusal()
    hub.route_faults["config.json"] = [refuse(302, Location="config.json")] * 11
    assert "redirects more than" in hub.refusal()
    assert not any(hub.home.iterdir())
    del hub.files[WEIGHTS]
    assert ".bin files are not read" in hub.refusal()
    del hub.files["config.json"]
    assert "the repository has no config.json" in hub.refusal()


def test_a_full_or_unusable_disk_is_named(hub):
    def limit_files():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))

    (hub.home / "file").touch()
    assert "set HF_HUB_CACHE" in hub.refusal("--cache", "file/cache")
    hub.headers = {"X-Linked-Size": 1 << 60}
    assert "left; free some space" in hub.refusal()
    hub.headers = {}
    assert "free some space and try again" in hub.refusal(preexec_fn=limit_files)
    assert contents(hub.resolve()) == NEEDED
    assert hub.downloads(WEIGHTS) == [None, "bytes=4096-"]


def test_a_log_gets_one_line_for_each_large_file(hub):
    hub.files[WEIGHTS] = bytes(2 << 20)
    hub.resolve()
    [line] = hub.stderr.splitlines()
    assert f"downloading {WEIGHTS} of {NAME}" in line and "MiB" in line


@pytest.mark.parametrize("source", ["variable", "file"])
def test_the_token_goes_to_the_hub_alone(hub, source):
    hub.token = SECRET
    assert "is gated; ask for access" in hub.refusal() and "set HF_TOKEN" in hub.stderr
    for token, words in ("hf_secret2", "HF_TOKEN is valid"), ("hf_secret\nX: y", "copy it again"):
        assert words in hub.refusal(env={"HF_TOKEN": token}) and SECRET not in hub.stderr
    hub.requests.clear()
    env = {"HF_HOME": str(hub.home)}
    if source == "file":
        (hub.home / "token").write_text(SECRET + "\r\n")
    else:
        env["HF_TOKEN"] = SECRET
    assert contents(hub.resolve(env=env)) == NEEDED
    sent = {(request.at_storage, request.headers.get("Authorization")) for request in hub.requests}
    assert sent == {(False, f"Bearer {SECRET}"), (True, None)}


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be"])
def test_the_token_file_may_be_saved_on_windows(hub, encoding):
    hub.token = SECRET
    mark = "\ufeff" if encoding == "utf-16-be" else ""
    (hub.home / "token").write_bytes(f"{mark}{SECRET} \r\n".encode(encoding))
    assert contents(hub.resolve(env={"HF_HOME": str(hub.home)})) == NEEDED


def test_a_token_file_that_is_no_text_is_named_and_not_shown(hub):
    (hub.home / "token").write_bytes(SECRET.encode() + b"\xa0")
    message = hub.refusal(env={"HF_HOME": str(hub.home)})
    assert str(hub.home / "token") in message and SECRET not in message


@pytest.mark.parametrize("model", [NAME, f"{NAME}:Q8_0"])
def test_an_expired_token_is_left_out_for_a_public_model(hub, model):
    hub.expired = SECRET
    hub.files["m-Q8_0.gguf"] = b"GGUF"
    (hub.home / "token").write_text(SECRET)
    assert hub.resolve(model=model, env={"HF_HOME": str(hub.home)}).exists()
    assert hub.stderr.count(f"rejects the token in {hub.home}/token") == 1
    assert SECRET not in hub.stderr
    assert ["Authorization" in request.headers for request in hub.requests].count(True) == 1


def test_an_expired_token_is_blamed_for_a_gated_model(hub):
    hub.expired, hub.token = SECRET, "hf_other"
    message = hub.refusal(env={"HF_TOKEN": SECRET})
    assert "is gated" in message and "the token in HF_TOKEN is valid" in message
    tries = [request for request in hub.requests if request.file == "config.json"]
    assert ["Authorization" in request.headers for request in tries] == [True, False]


def test_a_file_that_is_hidden_without_the_token_is_not_taken_as_absent(hub):
    hub.route_faults["chat_template.jinja"] = [refuse(401), refuse(404)]
    assert "HTTP 401 for chat_template.jinja" in hub.refusal(env={"HF_TOKEN": SECRET})
    assert contents(hub.resolve()) == NEEDED


def test_proxy_variables_work_in_both_cases(hub, closed_url):
    hub.mirror = True
    for name in "http_proxy", "HTTP_PROXY", "all_proxy", "ALL_PROXY":
        hub.requests.clear()
        hub.resolve("--cache", name, env={"HF_ENDPOINT": closed_url, name: hub.url})
        assert all(request.target.startswith(closed_url) for request in hub.requests)
    assert "cannot reach" in hub.refusal(env={"HTTP_PROXY": closed_url})
    for name in "no_proxy", "NO_PROXY":
        hub.resolve("--cache", name, env={"HTTP_PROXY": closed_url, name: "127.0.0.1"})


def test_certificates_are_checked_against_every_variable(tmp_path, certificates):
    ours, stranger = certificates
    names = "SSL_CERT_FILE", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE"
    others = dict.fromkeys(names, str(stranger))
    with Hub(tmp_path, ours) as hub:
        assert "cannot verify the certificate" in hub.refusal(env=others)
        assert hub.requests == []
        for name, path in [*((name, ours) for name in names), ("SSL_CERT_DIR", ours.parent)]:
            assert contents(hub.resolve("--cache", name, env=others | {name: str(path)})) == NEEDED


def test_tls_passes_through_a_proxy_and_is_never_given_up(hub, certificates):
    env = {"SSL_CERT_FILE": str(certificates[0]), "HF_TOKEN": SECRET}
    with Hub(hub.home, certificates[0]) as secure:
        assert "the proxy refuses" in secure.refusal(env=env | {"HTTPS_PROXY": hub.url})
        malformed = hub.url.replace("//", f"//user:{SECRET}@") + "x"
        assert SECRET not in secure.refusal(env=env | {"HTTPS_PROXY": malformed})
        secure.mirror, hub.tunnel = True, secure
        for name in "https_proxy", "HTTPS_PROXY":
            hub.requests.clear()
            assert contents(secure.resolve("--cache", name, env=env | {name: hub.url})) == NEEDED
            assert {request.method for request in hub.requests} == {"CONNECT"}
            assert SECRET not in str(hub.requests)
        secure.route_faults["config.json"] = [refuse(302, Location=hub.url)]
        assert "not HTTPS" in secure.refusal(env=env)
