"""A reverse proxy with a path prefix, which shows a test what passes and lets it hold a stream."""

import contextlib
import http.client
import json
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from server.wire import CHAT, PATIENCE, events

PREFIX = "/models/small"


@dataclass
class Chat:
    request: dict
    lines: list = field(default_factory=list)  # each is here before the client has it

    def text(self, member="content"):
        chunks = [event for event in events(list(self.lines)) if "choices" in event]
        return "".join(chunk["choices"][0]["delta"].get(member) or "" for chunk in chunks)

    @property
    def cache(self):
        (report,) = (event["cache"] for event in events(self.lines) if "timings" in event)
        return report


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *arguments):
        pass

    def forward(self):
        proxy, chat = self.server, None
        if not self.path.startswith(PREFIX + "/"):
            return self.send_error(404)
        path = self.path.removeprefix(PREFIX)
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if path == CHAT:
            proxy.chats.append(chat := Chat(json.loads(body)))
            body = json.dumps(proxy.fields | chat.request).encode()
        headers = {name: self.headers[name] for name in self.headers if name != "Content-Length"}
        upstream = http.client.HTTPConnection("127.0.0.1", proxy.upstream, timeout=PATIENCE)
        with contextlib.closing(upstream), contextlib.suppress(ConnectionError):
            upstream.request(self.command, path, body or None, headers)
            with upstream.getresponse() as reply:
                self.send_response(reply.status)
                for name, value in reply.getheaders():
                    if name not in ("Transfer-Encoding", "Connection", "Date"):
                        self.send_header(name, value)
                self.end_headers()
                if chat and reply.status == 200:
                    self.relay(reply, chat)
                else:
                    self.wfile.write(reply.read())

    def relay(self, reply, chat):
        proxy = self.server
        for line in reply:
            chat.lines.append(line)
            if waits := proxy.holds and proxy.holds(chat):
                proxy.holds = None
            self.wfile.write(line)
            if waits:
                proxy.held.set()
                proxy.released.wait(PATIENCE)
                if proxy.cuts:
                    return

    do_GET = do_POST = forward


class Proxy(ThreadingHTTPServer):
    request_queue_size = 64

    def __init__(self, server):
        super().__init__(("127.0.0.1", 0), Handler)
        self.upstream = server.port
        self.url = f"http://127.0.0.1:{self.server_port}{PREFIX}/"
        self.chats = []
        self.fields = {}  # for each chat that lacks them
        self.holds = None  # once this is true of a chat, its stream waits to be released
        self.cuts = False  # and then ends
        self.held, self.released = threading.Event(), threading.Event()
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *details):
        self.released.set()
        self.shutdown()
        self.server_close()
