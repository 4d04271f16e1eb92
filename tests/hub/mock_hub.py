"""A model hub on loopback, which can also act as a proxy for itself and misbehave on request."""

import hashlib
import json
import os
import re
import select
import socket
import ssl
import subprocess
import threading
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import quote, unquote, urlsplit

from support.program import driver

NAME = "owner/model"
WEIGHTS = "model.safetensors"
INDEX = "model.safetensors.index.json"
LARGE = (".safetensors", ".gguf")
NEEDED = {
    "config.json": b'{"model_type": "llama"}',
    "generation_config.json": b'{"eos_token_id": 2}',
    "tokenizer.json": b'{"model": {}}',
    "tokenizer_config.json": b'{"eos_token": "end"}',
    "chat_template.jinja": b"{{ messages }}",
    WEIGHTS: hashlib.shake_128(b"weights").digest(300_000),
}
UNNEEDED = {"README.md": b"# Model", "pytorch_model.bin": b"pickle", "stray.safetensors": b"stray"}


def etag(name, content):
    if name.endswith(LARGE):
        return hashlib.sha256(content).hexdigest()
    return hashlib.sha1(b"blob %d\0" % len(content) + content).hexdigest()


@dataclass
class Request:
    method: str
    target: str  # a whole URL if the client took us for a proxy
    file: str
    at_storage: bool
    headers: dict


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *arguments):
        pass

    def reply(self, status, headers=None, body=b"", cut=None):
        """A header that is None is left out. `cut` ends the connection after that many bytes."""
        self.send_response(status)
        for key, value in ({"Content-Length": len(body)} | (headers or {})).items():
            if value is not None:
                self.send_header(key, str(value))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body[:cut])
        self.close_connection = cut is not None

    def do_GET(self):
        hub = self.server.hub
        path = unquote(urlsplit(self.path).path)
        file = re.sub(r"^/(api/resolve-cache/|[^/]+/[^/]+/resolve/[^/]+/)?", "", path)
        at_storage = self.server is hub.storage
        hub.requests.append(Request(self.command, self.path, file, at_storage, dict(self.headers)))
        if at_storage or path.startswith("/api/resolve-cache/"):
            return self.send_file(hub, file)
        if hub.expired and self.headers["Authorization"] == f"Bearer {hub.expired}":
            return self.reply(401)
        if path.startswith(f"/api/models/{NAME}"):
            if hub.list_status != 200:
                return self.reply(hub.list_status, {"Retry-After": 0})
            return self.reply(200, body=json.dumps(hub.listing("/tree/" in path)).encode())
        if faults := hub.route_faults[file]:
            return faults.pop(0)(self)
        if not path.startswith((f"/{NAME}/resolve/main/", f"/{NAME}/resolve/{hub.commit}/")):
            return self.reply(401, {"X-Error-Code": "RepoNotFound"})
        if hub.token and self.headers["Authorization"] != f"Bearer {hub.token}":
            return self.reply(401, {"X-Error-Code": "GatedRepo"})
        headers = {"X-Repo-Commit": hub.commit}
        if file not in hub.files:
            return self.reply(404, headers | {"X-Error-Code": "EntryNotFound"})
        tag = f'"{etag(file, hub.files[file])}"'
        if hub.mirror:
            return self.send_file(hub, file, headers | {"ETag": tag} | hub.headers)
        headers |= {"X-Linked-Etag": tag, "Location": f"/api/resolve-cache/{quote(file)}"}
        if file.endswith(LARGE):
            headers["X-Linked-Size"] = len(hub.files[file])
            headers["Location"] = f"{hub.storage.url}/{quote(file)}"
        return self.reply(307, headers | hub.headers, b"Redirecting")

    def do_HEAD(self):
        self.do_GET()

    def send_file(self, hub, file, headers=None):
        content = hub.files[file]
        headers = {"ETag": f'"{"e" * 64}"'} | (headers or {})  # storage has hashes of its own
        answer = {"status": 200, "headers": headers, "body": content}
        if self.headers["Range"] and hub.obeys_ranges:
            first, last = self.headers["Range"].removeprefix("bytes=").split("-")
            body = content[int(first) : int(last or len(content)) + 1]
            headers["Content-Range"] = f"bytes {first}-{int(first) + len(body) - 1}/{len(content)}"
            answer |= {"status": 206, "body": body}
        if self.command == "GET" and (faults := hub.body_faults[file]):
            fault = faults.pop(0)
            answer |= (fault(self) or {}) if callable(fault) else fault
        self.reply(**answer)

    def do_CONNECT(self):
        """Whatever host is asked for, the tunnel leads to the hub under test."""
        hub = self.server.hub
        hub.requests.append(Request("CONNECT", self.path, "", False, dict(self.headers)))
        if not hub.tunnel:
            return self.reply(407)
        with socket.create_connection(hub.tunnel.front.server_address) as far:
            self.reply(200, {"Content-Length": None}, cut=0)
            other = {self.connection: far, far: self.connection}
            while ready := select.select(list(other), [], [], 10)[0]:
                if not (data := ready[0].recv(1 << 16)):
                    break
                other[ready[0]].sendall(data)


class Listener(ThreadingHTTPServer):
    def __init__(self, hub, certificate):
        super().__init__(("127.0.0.1", 0), Handler)
        self.hub = hub
        self.url = f"http{'s' if certificate else ''}://127.0.0.1:{self.server_address[1]}"
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(certificate, certificate.with_suffix(".key"))
            self.socket = context.wrap_socket(self.socket, server_side=True)
        threading.Thread(target=self.serve_forever, args=(0.003,), daemon=True).start()

    def finish_request(self, request, client_address):
        with suppress(OSError):  # some clients are meant to hang up
            super().finish_request(request, client_address)


class Hub:
    """Like the real one, it sends small files to another route and weights to another server."""

    def __init__(self, home, certificate=None):
        self.home = home
        self.files = NEEDED | UNNEEDED
        self.commit = "c" * 40
        self.token = None  # gates the model
        self.mirror = False  # answers at once, with plain headers
        self.obeys_ranges = True
        self.expired = None  # a token that gets a 401, whatever is asked for
        self.list_status = 200  # some mirrors refuse to list files
        self.headers = {}  # replace those of each file's description
        self.route_faults = defaultdict(list)  # by file: functions that answer in the hub's place
        self.body_faults = defaultdict(list)  # by file: changes to the next downloads' replies
        self.tunnel = None  # the hub that CONNECT leads to
        self.requests = []
        self.front, self.storage = Listener(self, certificate), Listener(self, certificate)
        self.url = self.front.url
        self.root = home / ".cache/huggingface/hub/models--owner--model"

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        for listener in self.front, self.storage:
            listener.shutdown()
            listener.server_close()

    def listing(self, tree):
        if not tree:
            return {
                "id": NAME,
                "sha": self.commit,
                "siblings": [{"rfilename": f} for f in self.files],
            }
        return [
            {"type": "file", "path": name, "size": len(content), "oid": etag(name, content)}
            for name, content in self.files.items()
        ]

    def downloads(self, file):
        """The Range header of each request that reached the file's content."""
        return [
            request.headers.get("Range")
            for request in self.requests
            if (request.method, request.file) == ("GET", file)
            and (self.mirror or "/resolve/" not in request.target)
        ]

    def start(self, *flags, model=NAME, env=None, **options):
        """Starts the driver in an environment that leads nowhere but here."""
        kept = {key: value for key, value in os.environ.items() if key.endswith("SAN_OPTIONS")}
        return subprocess.Popen(
            [driver("hub"), str(model), *map(str, flags)],
            env=kept | {"HOME": str(self.home), "HF_ENDPOINT": self.url} | (env or {}),
            cwd=self.home,
            text=True,
            **{"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options,
        )

    def run(self, status, *flags, **options):
        with self.start(*flags, **options) as process:
            try:
                output, self.stderr = process.communicate(timeout=60)
            finally:
                process.kill()
        assert process.returncode == status and "Sanitizer" not in self.stderr, self.stderr
        return output

    def resolve(self, *flags, **options):
        """Returns the model's folder."""
        return self.home / self.run(0, *flags, **options).removesuffix("\n")

    def refusal(self, *flags, **options):
        """Returns the error message."""
        assert self.run(1, *flags, **options) == ""
        return self.stderr


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}
