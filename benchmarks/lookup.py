"""Decode speed with speculative decoding on and off, in turns: copying, editing, and new text.

    lookup.py MODEL [--new-text] [--peer NAME=URL]... [--depth N] [-- FLAGS OF THE SERVER]

It starts build/reprise on loopback; `--draft-model` may be among its flags. A peer is a
llama-server, which is measured as it was started.
"""

import argparse
from collections.abc import Iterator
from difflib import SequenceMatcher
from typing import Any

from serving import BOOK, Client, serve, speed

QUESTIONS = [
    "Write a short story about a lighthouse keeper.",
    "Explain how a refrigerator works.",
    "What should I see on a first visit to Lisbon, and why?",
]
PROGRAMS = [
    "Write a Python function that merges overlapping intervals, with tests.",
    "Write a C program that counts the lines, words and bytes of standard input.",
    "Write a JavaScript class for a least-recently-used cache.",
]


def passages(text: str, count: int) -> Iterator[str]:
    for at in range(10_000, 190_000, 10_000):
        yield text[text.index(". ", at) + 2 :][: 300 + 6 * count]


def rewrites(server: Client, text: str, before: str, count: int, word: str) -> list[dict[str, Any]]:
    """Passages that have `word` for "and", to be given back with "and".

    A small model seldom does as it is asked, so the prompt starts the copy and "&" is banned. It
    may still wander off; the first three passages with which it does not are taken."""
    banned = [[token, False] for token in server.call("/tokenize", {"content": " &"})["tokens"]]
    bodies: list[dict[str, Any]] = []
    for tried, passage in enumerate(passages(text, count), 1):
        start = passage[: passage.rindex(" ", 0, 300)]
        original = passage.replace(" and ", f" {word} ")
        prompt = f"{before}Original:\n{original}\n\nCopy:\n{start}"
        body = {"prompt": prompt, "n_predict": count, "logit_bias": banned}
        said = server.complete(body)["content"].split()
        wanted = passage[len(start) :].split()[: len(said)]
        if "and" in said and SequenceMatcher(None, said, wanted, autojunk=False).ratio() >= 0.9:
            bodies.append(body)
        if len(bodies) == 3:
            print(f"3 of {tried} passages came back with 90% of their words", flush=True)
            return bodies
    raise SystemExit("this model does not give the passages back")


def tasks(
    server: Client, depth: int, count: int, only_new: bool
) -> Iterator[tuple[str, list[dict[str, Any]]]]:
    text = " ".join(BOOK.read_text(encoding="utf-8").split())
    before = text[200_000 : 200_000 + 4 * depth] + "\n\n" if depth else ""
    if not only_new:
        yield "copy", rewrites(server, text, before, count, "and")
        yield "light edit", rewrites(server, text, before, count, "&")
    chat = "<|im_start|>user\n{}<|im_end|>\n<|im_start|>assistant\n"
    for temperature in 0, 0.8:
        sampling = {"n_predict": count, "temperature": temperature, "top_k": 40, "top_p": 0.95}
        for name, questions in ("prose", QUESTIONS), ("code", PROGRAMS):
            bodies = [sampling | {"prompt": before + chat.format(q)} for q in questions]
            yield f"{name} at {temperature}", bodies


def compare(
    name: str, bodies: list[dict[str, Any]], ours: Client, peers: dict[str, Client], repeats: int
) -> None:
    rivals = {"off": (ours, {"num_assistant_tokens": 0}), "on": (ours, {})}
    rivals |= {peer: (client, {}) for peer, client in peers.items()}
    seconds = dict.fromkeys(rivals, 0.0)
    drafted = accepted = tokens = 0
    for body in bodies:
        replies: dict[str, list[Any]] = {rival: [] for rival in rivals}
        for _ in range(repeats):
            for rival, (client, fields) in rivals.items():
                replies[rival].append(client.complete(body | fields))
        for rival in rivals:
            seconds[rival] += 1 / max(map(speed, replies[rival]))
        on, off = replies["on"][0], replies["off"][0]
        if on["content"] != off["content"]:
            raise SystemExit("drafts changed a reply")
        drafted += on["timings"]["draft_n"]
        accepted += on["timings"]["draft_n_accepted"]
        tokens += on["timings"]["predicted_n"]
    rates = ", ".join(f"{rival} {len(bodies) / total:.1f}" for rival, total in seconds.items())
    print(
        f"{name:12} {seconds['off'] / seconds['on']:.2f}x; tokens/s: {rates};"
        f" {tokens} tokens, {drafted} drafts, {accepted} accepted",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("flags", nargs="*")
    parser.add_argument("--peer", metavar="NAME=URL", action="append", default=[])
    parser.add_argument("--new-text", action="store_true", help="leave out copying and editing")
    parser.add_argument("--depth", type=int, default=0, help="about so many tokens come first")
    parser.add_argument("--tokens", type=int, default=200)
    parser.add_argument("--repeats", type=int, default=3, help="the fastest counts")
    arguments = parser.parse_intermixed_args()
    peers = {name: Client(url) for name, url in (peer.split("=", 1) for peer in arguments.peer)}
    with serve(arguments.model, arguments.flags) as ours:
        for name, bodies in tasks(ours, arguments.depth, arguments.tokens, arguments.new_text):
            compare(name, bodies, ours, peers, arguments.repeats)


if __name__ == "__main__":
    main()
