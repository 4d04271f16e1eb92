"""What the server's tests share: request bodies, raw sockets, event streams and waiting."""

import http.client
import json
import random
import re
import socket
import time
from functools import cache

import openai
from tokenizers import Tokenizer

from support.models import tiny_tokenizer

CHAT, TEXT = "/v1/chat/completions", "/v1/completions"
END = 2  # the tiny model's <|im_end|>
PATIENCE = 120  # seconds; only a hang ever takes this long


@cache
def tokenizer():
    return Tokenizer.from_str(tiny_tokenizer())


def encode(text):
    return tokenizer().encode(text).ids


def ids(count, seed):
    """Random tokens, none of them control tokens."""
    return random.Random(seed).choices(range(3, 512), k=count)


def user(content):
    return [{"role": "user", "content": content}]


def chat(content="Hello", **fields):
    return {"messages": user(content), "temperature": 0, "max_tokens": 4} | fields


def text(prompt="Hello", **fields):
    return {"prompt": prompt, "temperature": 0, "max_tokens": 4} | fields


def endless(**fields):
    """Runs for minutes on `roomy_server`."""
    return text(**{"max_tokens": None, "ignore_eos": True, "num_assistant_tokens": 0} | fields)


def long_prefill():
    """Holds a seat of `roomy_server` for minutes. `endless` gives its seat up whenever its reader
    falls 512 tokens behind, as happens on a busy machine; a prefill has nothing to read."""
    return text("\0" * 390_000, num_assistant_tokens=0)


def script(tokens):
    """Fields that make the model say these tokens, at most five, which differ from each other and
    from the prompt's: each has a lower bias than the last, and loses it once it has been said."""
    bias = {str(token): 100 - 16 * index for index, token in enumerate(tokens)}
    assert len(bias) == len(tokens) <= 5
    return {"logit_bias": bias, "repetition_penalty": 100, "max_tokens": len(tokens)}


def letters(characters):
    return [token for character in characters for token in encode(character)]


def client(server, key="none", root="/v1"):
    return openai.OpenAI(
        base_url=server.url + root,
        api_key=key,
        max_retries=0,
        timeout=PATIENCE,
        http_client=openai.DefaultHttpxClient(trust_env=False),
    )


def cached(reply):
    return reply["usage"]["prompt_tokens_details"]["cached_tokens"]


def refusal(server, path, body, status=400, headers=None):
    got, reply = server.request(path, body, headers)
    assert got == status, reply
    error = json.loads(reply)["error"]
    if "param" in error:  # it is the field that the message starts with
        quoted = re.match("'(.*?)'", error["message"])
        assert error["param"] == (quoted and quoted[1]), error
    return error


def head(path, headers, method="POST"):
    lines = [f"{method} {path} HTTP/1.1"]
    lines += [f"{name}: {value}" for name, value in ({"Host": "127.0.0.1"} | headers).items()]
    return "\r\n".join([*lines, "", ""]).encode()


class Connection:
    """A socket to the server, on which a test decides when to write, read and leave."""

    def __init__(self, server, receive_buffer=None):
        self.socket = socket.socket()
        self.socket.settimeout(PATIENCE)
        if receive_buffer:
            self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, receive_buffer)
        self.socket.connect(("127.0.0.1", server.port))
        self.reply = None

    def __enter__(self):
        return self

    def __exit__(self, *details):
        self.close()

    def close(self):
        if self.reply:
            self.reply.close()
        self.socket.close()

    def send(self, data):
        self.socket.sendall(data)
        return self

    def post(self, path, body, headers=None):
        data = json.dumps(body).encode()
        return self.send(head(path, {"Content-Length": len(data)} | (headers or {})) + data)

    def response(self, method="POST"):
        self.reply = http.client.HTTPResponse(self.socket, method=method)
        self.reply.begin()
        return self.reply

    def is_closed(self):
        """Waits for the server to write or to close."""
        try:
            return self.socket.recv(1) == b""
        except ConnectionResetError:
            return True


def exchange(server, data, method="POST"):
    """Sends raw bytes. Returns the status, the headers and the body."""
    with Connection(server) as connection:
        reply = connection.send(data).response(method)
        return reply.status, reply.headers, reply.read()


def events(lines):
    """The data of each server-sent event, parsed unless it is "[DONE]"."""
    for line in lines:
        if line.startswith(b"data: "):
            data = line[6:].decode().strip()
            yield data if data == "[DONE]" else json.loads(data)
        else:
            assert not line.strip() or line.startswith(b": "), line


def stream(server, path, body):
    """The events of a stream that must end in "[DONE]", without that."""
    status, reply = server.request(path, body | {"stream": True})
    assert status == 200, reply
    *chunks, last = events(reply.split(b"\n"))
    assert last == "[DONE]"
    return chunks


def metrics(server, headers=None):
    status, reply = server.request("/metrics", headers=headers)
    assert status == 200, reply
    samples = (line.rsplit(" ", 1) for line in reply.decode().splitlines() if line[0] != "#")
    return {name.removeprefix("reprise_"): float(value) for name, value in samples}


COMPUTED = 'prompt_tokens_total{source="computed"}'
CANCELLED = 'requests_total{outcome="cancelled"}'


def wait_for(condition):
    deadline = time.monotonic() + PATIENCE
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.003)
    return result


def wait_for_metric(server, name, least):
    wait_for(lambda: metrics(server)[name] >= least)


def wait_until_idle(server):
    """Returns the metrics of the idle server."""

    def idle():
        now = metrics(server)
        return now["requests_running"] == now["requests_waiting"] == 0 and now

    return wait_for(idle)
