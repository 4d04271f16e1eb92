"""OpenVINO GenAI's continuous batching behind the routes that `reprise bench --url` calls.

    openvino_server.py EXPORTED_MODEL [--port 8082] [--threads 2]

It needs `openvino-genai`, and a folder from `optimum-cli export openvino`. It serves greedy,
streamed completions of token ids on the loopback address, and nothing else. Tokens are not turned
into text, which spares the peer some work.
"""

import argparse
import itertools
import json
import queue
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

import numpy as np
import openvino
import openvino_genai


def event(value: object) -> bytes:
    """A server-sent event as one HTTP chunk."""
    line = f"data: {value if isinstance(value, str) else json.dumps(value)}\n\n".encode()
    return b"%x\r\n%s\r\n" % (len(line), line)


TOKEN = event({"choices": [{"index": 0, "text": ""}]})
END = event("[DONE]") + b"0\r\n\r\n"


@dataclass
class Job:
    prompt: list[int]
    max_tokens: int
    connection: Any  # written by the engine's thread until `done` is set
    done: threading.Event = field(default_factory=threading.Event)
    handle: Any = None
    n_tokens: int = 0


def start(pipeline: Any, number: int, job: Job) -> None:
    config = openvino_genai.GenerationConfig()
    config.max_new_tokens, config.ignore_eos = job.max_tokens, True
    ids = openvino.Tensor(np.array([job.prompt], np.int64))
    job.handle = pipeline.add_request(number, ids, config)


def send_news(job: Job) -> None:
    """Sends the tokens of the last step, and the end of the reply if it has come."""
    before = job.n_tokens
    while job.handle.can_read():
        job.n_tokens += sum(len(output.generated_ids) for output in job.handle.read().values())
    news = TOKEN * (job.n_tokens - before)
    has_ended = job.handle.get_status() != openvino_genai.GenerationStatus.RUNNING
    if has_ended and job.n_tokens < job.max_tokens:
        news += event({"error": {"message": "the request does not fit in --cache-gb"}}) + END
    elif has_ended:
        usage = {"prompt_tokens": len(job.prompt), "completion_tokens": job.n_tokens}
        news += event({"choices": [], "usage": usage}) + END
    try:
        if news:
            job.connection.sendall(news)
    except OSError:
        job.handle.cancel()
        has_ended = True
    if has_ended:
        job.done.set()


def run_engine(pipeline: Any, arrivals: "queue.Queue[Job]") -> None:
    """Steps while there is work, and sleeps on the queue while there is none."""
    numbers = itertools.count()
    jobs: list[Job] = []
    while True:
        while not pipeline.has_non_finished_requests() or not arrivals.empty():
            jobs.append(arrivals.get())
            start(pipeline, next(numbers), jobs[-1])
        pipeline.step()
        for job in jobs:
            send_news(job)
        jobs = [job for job in jobs if not job.done.is_set()]


class Server(ThreadingHTTPServer):
    request_queue_size = 512

    def __init__(self, port: int, folder: Path) -> None:
        super().__init__(("127.0.0.1", port), Handler)
        self.model = folder.resolve().name
        self.vocabulary: int = json.loads((folder / "config.json").read_text())["vocab_size"]
        self.arrivals: queue.Queue[Job] = queue.Queue()


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: Server

    def log_message(self, format: str, *args: object) -> None:
        """Silent: a line for each request would be measured too."""

    def answer(self, status: int, value: object) -> None:
        body = json.dumps(value).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def do_GET(self) -> None:
        if self.path == "/v1/models":
            self.answer(200, {"data": [{"id": self.server.model}]})
        else:
            self.answer(404, {"error": {"message": "only /v1/models can be read"}})

    def read_job(self) -> Job:
        body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))))
        if self.path != "/v1/completions" or not isinstance(body, dict) or not body.get("stream"):
            raise ValueError("only a streamed /v1/completions is served")
        prompt, max_tokens = body.get("prompt"), body.get("max_tokens")
        if not isinstance(prompt, list) or set(map(type, prompt)) != {int}:
            raise ValueError("'prompt' must be a list of token ids")
        if min(prompt) < 0 or max(prompt) >= self.server.vocabulary:
            raise ValueError("'prompt' has an id outside the vocabulary")
        if not isinstance(max_tokens, int) or not 0 < max_tokens < 2**31:
            raise ValueError("'max_tokens' must be a positive integer")
        return Job(prompt, max_tokens, self.connection)

    def do_POST(self) -> None:
        try:
            job = self.read_job()
        except ValueError as error:
            self.answer(400, {"error": {"message": str(error)}})
            return
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        self.server.arrivals.put(job)
        job.done.wait()


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", type=Path)
    parser.add_argument("--port", type=int, default=8082)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--cache-gb", type=int, default=3, help="memory for keys and values")
    parser.add_argument("--batch", type=int, default=512, help="most tokens in one step")
    parser.add_argument("--precision", choices=["bf16", "f32"], help="default: OpenVINO's choice")
    args = parser.parse_args()
    if not (args.folder / "openvino_model.xml").is_file():
        parser.error(f"{args.folder} has no openvino_model.xml: run `optimum-cli export openvino`")

    scheduler = openvino_genai.SchedulerConfig()
    scheduler.enable_prefix_caching = True
    scheduler.cache_size, scheduler.max_num_batched_tokens = args.cache_gb, args.batch
    properties = {"KV_CACHE_PRECISION": "u8", "INFERENCE_NUM_THREADS": args.threads}
    if args.precision:
        properties["INFERENCE_PRECISION_HINT"] = args.precision
    pipeline = openvino_genai.ContinuousBatchingPipeline(args.folder, scheduler, "CPU", properties)

    server = Server(args.port, args.folder)
    # With no timeout, the listener never wakes while nothing arrives.
    threading.Thread(target=server.serve_forever, args=(None,), daemon=True).start()
    print(f"listening on http://127.0.0.1:{server.server_port}", flush=True)
    run_engine(pipeline, server.arrivals)


if __name__ == "__main__":
    main()
