"""`reprise serve`: the flags reach the server and the engine."""

import os
import re
import resource
import signal
import sys

import pytest

from support.program import Server, reprise, skip_if_sanitized

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")


def cached_tokens(server):
    reply = server.call("/v1/completions", {"prompt": list(range(10, 50)), "max_tokens": 1})
    return reply["usage"]["prompt_tokens_details"]["cached_tokens"]


def test_flags_show_in_the_log_and_take_effect(tiny_model):
    flags = "--model_name tiny --weight-format f16 --kv-cache-precision f16 --isa scalar -t 3"
    flags += " -c 300 --cache-size 8M --enable_prefix_caching false"
    with Server(tiny_model, *flags.split()) as server:
        model, memory, listening = server.log().splitlines()
        assert memory.startswith("requests share ")
        assert model.startswith("model tiny: f16 weights (")
        assert model.endswith("), f16 KV, scalar, 3 threads, context 300, cache 8.0 MiB")
        assert listening == f"listening on http://127.0.0.1:{server.port}"
        (listed,) = server.call("/v1/models")["data"]
        assert (listed["id"], listed["max_model_len"]) == ("tiny", 300)
        assert [cached_tokens(server), cached_tokens(server)] == [0, 0]


@pytest.mark.parametrize(
    ("flags", "words"),
    [(["-c", 9000], "beyond the 8192 tokens"), (["--cache-size", "512K"], "not 8192")],
)
def test_a_context_that_is_not_the_models_gets_one_warning(tiny_model, flags, words):
    with Server(tiny_model, *flags) as server:
        (warning,) = re.findall("^warning: .*", server.log(), re.M)
        assert words in warning


def test_sigint_shuts_down_in_order_and_sigpipe_is_ignored(tiny_model):
    with Server(tiny_model) as server:
        server.process.send_signal(signal.SIGPIPE)
        assert server.request("/health")[0] == 200
        server.process.send_signal(signal.SIGINT)
        assert server.process.wait(60) == 0
        assert "shutting down" in server.log()


@linux_only
def test_default_threads_follow_the_affinity_mask(tiny_model):
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {max(allowed)})  # what taskset does
    try:
        with Server(tiny_model) as server:
            assert ", 1 thread," in server.log()
    finally:
        os.sched_setaffinity(0, allowed)


@linux_only
def test_the_open_file_limit_is_raised(tiny_model):
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (256, hard))
    try:
        with Server(tiny_model) as server:
            raised, _ = resource.prlimit(server.process.pid, resource.RLIMIT_NOFILE)
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))
    assert raised == min(hard, 65536)


def test_keys_and_origins(tiny_model, tmp_path):
    file = tmp_path / "keys"
    file.write_bytes(b"\xef\xbb\xbfsecret-1\r\n\r\n# secret-0\r\n  secret-2  ")
    flags = ["--api-key-file", file, "--api-key", "secret-3"]
    flags += ["--cors-origins", "https://a.test, https://b.test"]
    with Server(tiny_model, *flags) as server:

        def status(key, **headers):
            return server.request("/v1/models", None, {"Authorization": f"Bearer {key}"} | headers)[
                0
            ]

        assert [status(f"secret-{i}") for i in range(4)] == [401, 200, 200, 200]
        assert status("# secret-0") == 401
        assert [status("secret-1", Origin=f"https://{x}.test") for x in "abc"] == [200, 200, 403]
        assert "secret" not in server.log()


def test_a_key_file_without_keys_does_not_open_the_server(tiny_model, tmp_path):
    (tmp_path / "empty").write_text("# none yet\n")
    for name, words in [("empty", "holds no key"), ("absent", "cannot open")]:
        result = reprise("serve", "-m", tiny_model, "--port", 0, "--api-key-file", tmp_path / name)
        assert result.returncode == 1
        assert "--api-key-file" in result.stderr and words in result.stderr


def test_a_port_in_use_is_a_failure(tiny_model, tiny_server):
    result = reprise("serve", "-m", tiny_model, "--port", tiny_server.port)
    assert result.returncode == 1
    assert str(tiny_server.port) in result.stderr


@linux_only
def test_little_is_resident_beside_the_weights(small_model):
    skip_if_sanitized()
    with Server(small_model) as server:
        server.call("/v1/completions", {"prompt": "Once upon a time", "max_tokens": 4})
        assert server.anonymous_kb() < 100_000
