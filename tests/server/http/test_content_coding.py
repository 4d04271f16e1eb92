"""Request bodies that are compressed."""

import ctypes
import ctypes.util
import gzip
import json
import struct

import pytest
from server.wire import CHAT, TEXT, chat, exchange, head, metrics, refusal, text, wait_for

from support.media_models import noise_wav, write_tiny_whisper
from support.models import book
from support.program import Server

LIMIT = 128 << 20


def zstd(data):
    library = ctypes.CDLL(ctypes.util.find_library("zstd"))
    library.ZSTD_compress.restype = ctypes.c_size_t
    out = ctypes.create_string_buffer(len(data) + 1024)
    size_t = ctypes.c_size_t
    size = library.ZSTD_compress(out, size_t(len(out)), data, size_t(len(data)), 3)
    return out.raw[:size]


def zstd_spaces(size, window_log=17):
    """A frame of RFC 8878 that repeats one byte, and does not announce its size."""
    sizes = [1 << 17] * (size >> 17) + [size % (1 << 17)]
    blocks = (
        struct.pack("<I", block << 3 | 2 | (index == len(sizes) - 1))[:3] + b" "
        for index, block in enumerate(sizes)
    )
    return b"\x28\xb5\x2f\xfd\x00" + bytes([(window_log - 10) << 3]) + b"".join(blocks)


def coded(name):
    return {"Content-Encoding": name}


both_codings = pytest.mark.parametrize(
    ("name", "compress"), [("gzip", gzip.compress), ("zstd", zstd)], ids=["gzip", "zstd"]
)


@both_codings
def test_a_compressed_body_gets_the_same_answer(tiny_server, name, compress):
    for path, body, member in [
        (CHAT, chat(), "choices"),
        ("/v1/messages", chat(), "content"),
        ("/tokenize", {"content": book()[:300_000]}, "tokens"),
    ]:
        data = json.dumps(body).encode()
        expected = tiny_server.call(path, data)[member]
        assert tiny_server.call(path, compress(data), coded(name))[member] == expected
        in_parts = compress(data[:9]) + compress(b"") + compress(data[9:])
        assert tiny_server.call(path, in_parts, coded(name.upper()))[member] == expected


def test_a_recording_may_be_compressed(tmp_path, tiny_model):
    form = b'--b\r\nContent-Disposition: form-data; name="file"; filename="a.wav"\r\n\r\n'
    form += noise_wav(1) + b"\r\n--b--\r\n"
    path, kind = "/v1/audio/transcriptions", {"Content-Type": "multipart/form-data; boundary=b"}
    with Server(tiny_model, "--speech-model", write_tiny_whisper(tmp_path)) as server:
        expected = server.call(path, form, kind)["text"]
        assert server.call(path, gzip.compress(form), kind | coded("gzip"))["text"] == expected
        assert server.call(path, zstd(form), kind | coded("zstd"))["text"] == expected


@both_codings
def test_damaged_data_is_named(tiny_server, name, compress):
    data = json.dumps(text()).encode()
    whole = compress(data)
    for body in (data, b"", whole[:-1], whole[:12], whole + b"more bytes"):
        assert (
            f"not the {name} data" in refusal(tiny_server, TEXT, body, 400, coded(name))["message"]
        )


@pytest.mark.parametrize(
    "headers",
    [coded("br"), coded("gzip, gzip"), coded("gzip") | {"content-encoding": "zstd"}],
)
def test_another_coding_gets_a_415(tiny_server, headers):
    for path in (CHAT, "/v1/audio/transcriptions"):
        status, found, body = exchange(
            tiny_server, head(path, headers | {"Content-Length": 1}) + b"x"
        )
        assert (status, found["Accept-Encoding"]) == (415, "gzip, zstd")
        assert json.loads(body)["error"]["code"] == "unsupported_encoding"
    assert tiny_server.call("/health", headers=headers)
    assert tiny_server.call(CHAT, chat(), coded("identity"))


def test_a_zstd_window_is_bounded(tiny_server):
    body = zstd(json.dumps(text()).encode())
    assert tiny_server.call(TEXT, zstd_spaces(9, window_log=23) + body, coded("zstd"))
    error = refusal(tiny_server, TEXT, zstd_spaces(9, window_log=24) + body, 400, coded("zstd"))
    assert "8 MiB" in error["message"]


@pytest.mark.long
def test_the_limit_on_a_body_holds_once_it_is_decoded(tiny_model):
    data = json.dumps(text()).encode()
    with Server(tiny_model, "--request-memory", "1G") as server:
        assert server.call(TEXT, zstd_spaces(LIMIT - len(data)) + zstd(data), coded("zstd"))
        for name, body in [
            ("zstd", zstd_spaces(LIMIT - len(data) + 1) + zstd(data)),
            ("zstd", zstd_spaces(10 << 30)),
            ("gzip", gzip.compress(b" " * (1 << 20)) * 1000),
        ]:
            assert refusal(server, TEXT, body, 413, coded(name))["code"] == "body_too_large"
        assert metrics(server)["request_memory_peak_bytes"] < LIMIT * 1.1


def test_what_is_decoded_is_charged(tiny_model):
    with Server(tiny_model, "--request-memory", "16M") as server:
        error = refusal(server, TEXT, zstd_spaces(20 << 20), 400, coded("zstd"))
        assert "--request-memory" in error["message"]
        wait_for(lambda: metrics(server)["request_memory_used_bytes"] == 0)
