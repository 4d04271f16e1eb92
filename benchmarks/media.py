"""The time to the first token for a picture, new and repeated, beside transformers, in turns.

    media.py FOLDER [--threads N] [--size WIDTH HEIGHT] [-- FLAGS OF THE SERVER]

It starts build/reprise on loopback. Both sides begin with a JPEG's bytes. transformers runs in
float32 with its fused attention. Last, a reply streams while a new picture is encoded.
"""

import argparse
import base64
import io
import json
import time
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import torch
import transformers
from PIL import Image
from serving import Client, serve

QUESTION = "What is in this picture?"


def photograph(seed: int, size: tuple[int, int]) -> bytes:
    """Soft colours with some grain, so that the file is as large as a camera's."""
    random = np.random.default_rng(seed)
    colours = Image.fromarray(random.integers(0, 230, (12, 16, 3), np.uint8)).resize(size)
    grain = random.integers(0, 20, (size[1], size[0], 3), np.uint8)
    file = io.BytesIO()
    Image.fromarray(np.asarray(colours) + grain).save(file, "JPEG", quality=90)
    return file.getvalue()


def ours(server: Client, data: bytes, detail: str, question: str) -> tuple[float, int]:
    url = "data:image/jpeg;base64," + base64.b64encode(data).decode()
    picture = {"type": "image_url", "image_url": {"url": url, "detail": detail}}
    message = {"role": "user", "content": [picture, {"type": "text", "text": question}]}
    start = time.perf_counter()
    reply = server.call("/v1/chat/completions", {"messages": [message], "max_tokens": 1})
    return time.perf_counter() - start, reply["usage"]["prompt_tokens"]


def theirs(processor: Any, model: Any, data: bytes, detail: str) -> tuple[float, int]:
    message = {"role": "user", "content": [{"type": "image"}, {"type": "text", "text": QUESTION}]}
    start = time.perf_counter()
    inputs = processor(
        text=processor.apply_chat_template([message], add_generation_prompt=True),
        images=[Image.open(io.BytesIO(data))],
        do_image_splitting=detail == "high",
        return_tensors="pt",
    )
    with torch.inference_mode():
        model.generate(**inputs, max_new_tokens=1, do_sample=False)
    return time.perf_counter() - start, inputs.input_ids.shape[1]


def gaps_beside(server: Client, data: bytes) -> list[float]:
    """Between the chunks of a stream, for as long as the picture takes."""
    body = {"prompt": "Once", "stream": True, "ignore_eos": True, "num_assistant_tokens": 0}
    body |= {"max_tokens": 4000, "logprobs": 0}  # with logprobs, each token is a chunk
    times = [time.perf_counter()]
    with (
        server.opener.open(server.url + "/v1/completions", json.dumps(body).encode()) as stream,
        ThreadPoolExecutor(1) as pool,
    ):
        picture = pool.submit(ours, server, data, "high", QUESTION)
        while not picture.done() and (line := stream.readline()):
            if line.startswith(b"data:"):
                times.append(time.perf_counter())
    return sorted(np.diff(times))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("flags", nargs="*")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--size", type=int, nargs=2, default=[1024, 768])
    parser.add_argument("--repeats", type=int, default=3, help="the fastest counts")
    arguments = parser.parse_intermixed_args()
    torch.set_num_threads(arguments.threads)
    auto: Any = transformers
    processor = auto.AutoProcessor.from_pretrained(arguments.model, backend="pil")
    model = auto.AutoModelForImageTextToText.from_pretrained(
        arguments.model, dtype=torch.float32, attn_implementation="sdpa"
    )
    pictures = (photograph(seed, tuple(arguments.size)) for seed in range(1000))
    print("| Detail | Tokens | transformers | New | Times | Again | Times | Other question |")
    print("|---|--:|--:|--:|--:|--:|--:|--:|")
    with serve(arguments.model, ["-t", str(arguments.threads), *arguments.flags]) as server:
        for detail in ("low", "high"):
            rounds = []
            for data in (next(pictures) for _ in range(arguments.repeats)):
                runs = [theirs(processor, model, data, detail)]
                time.sleep(0.5)  # until torch's threads have stopped spinning
                runs += [ours(server, data, detail, q) for q in (QUESTION, QUESTION, "And where?")]
                assert runs[0][1] == runs[1][1], "the two prompts differ"
                rounds.append([seconds for seconds, _ in runs])
            peer, new, again, other = np.min(rounds, axis=0)
            print(
                f"| {detail} | {runs[0][1]} | {peer:.2f} s | {new:.2f} s | {peer / new:.1f} |"
                f" {1000 * again:.0f} ms | {new / again:.0f} | {1000 * other:.0f} ms |"
            )
        gaps = gaps_beside(server, next(pictures))
    print(
        f"Beside a new picture, {len(gaps)} tokens came in {sum(gaps):.1f} s;"
        f" median gap {1000 * gaps[len(gaps) // 2]:.0f} ms, longest {1000 * gaps[-1]:.0f} ms"
    )


if __name__ == "__main__":
    main()
