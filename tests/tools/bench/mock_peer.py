"""Another inference server, in llama.cpp's manner, for the benchmarks to drive."""

import json
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from os.path import commonprefix


class Peer(ThreadingHTTPServer):
    """Each character of a text is a token. `tamper` may change a last chunk before it is sent."""

    request_queue_size = 128

    def __init__(self, tamper=lambda chunk: None, answer=lambda prompt: ""):
        super().__init__(("127.0.0.1", 0), PeerHandler)
        self.tamper, self.requests, self.lock = tamper, [], threading.Lock()
        self.answer = answer
        self.url = f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=[0.005]).start()

    def __exit__(self, *details):
        self.shutdown()
        self.server_close()


class PeerHandler(BaseHTTPRequestHandler):
    def log_message(self, *arguments):
        pass

    def send(self, text):
        with suppress(ConnectionError):  # an interrupted client has left
            self.send_response(200)
            self.end_headers()
            self.wfile.write(text.encode())

    def do_GET(self):
        self.send(json.dumps({"data": [{"id": "theirs"}]}))

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        prompt, n_tokens = request["prompt"], request["max_tokens"]
        with self.server.lock:
            hits = [len(commonprefix([prompt[:-1], old["prompt"]])) for old in self.server.requests]
            self.server.requests.append(request | {"path": self.path})
        last = {
            "choices": [{"text": "", "finish_reason": "length"}],
            "usage": {"prompt_tokens": len(prompt), "completion_tokens": n_tokens},
            "timings": {"cache_n": max(hits, default=0)},
        }
        self.server.tamper(last)
        text = self.server.answer(prompt).ljust(n_tokens, "a")
        chunks = [{"choices": [{"text": letter}]} for letter in text] + [last]
        self.send("".join(f"data: {json.dumps(c)}\n\n" for c in chunks) + "data: [DONE]\n\n")
