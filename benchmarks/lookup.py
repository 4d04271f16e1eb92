"""Decode speed with prompt lookup on and off, in turns: copying, editing, and new text.

    lookup.py MODEL [--llama URL] [--depth N] [-- FLAGS OF THE SERVER]

It starts build/reprise on loopback. A llama.cpp server is measured as it was started.
"""

import argparse
from typing import Any

from serving import BOOK, Client, serve, speed

STORIES = [
    "Write a short story about a lighthouse keeper.",
    "Explain how a refrigerator works.",
    "What should I see on a first visit to Lisbon, and why?",
]


def tasks(depth: int) -> dict[str, list[dict[str, Any]]]:
    """Text completions, since a small model continues a copy but seldom starts one when asked."""
    text = " ".join(BOOK.read_text(encoding="utf-8").split())
    before = text[200_000 : 200_000 + 4 * depth] + "\n\n" if depth else ""
    passages = [text[text.index(". ", at) + 2 :][:1400] for at in (30_000, 90_000, 150_000)]

    def again(passage: str, copy: str) -> dict[str, Any]:
        start = " ".join(copy[:200].split()[:-1])
        return {"prompt": f"{before}Original:\n{passage}\n\nCorrected copy:\n{start}"}

    def misspell(passage: str) -> str:
        return passage.replace(" the ", " teh ").replace(" with ", " wiht ")

    def ask(question: str) -> dict[str, Any]:
        prompt = f"{before}<|im_start|>user\n{question}<|im_end|>\n<|im_start|>assistant\n"
        return {"prompt": prompt, "temperature": 0.8, "top_k": 40, "top_p": 0.95}

    return {
        "copy": [again(passage, passage) for passage in passages],
        "light edit": [again(misspell(passage), passage) for passage in passages],
        "new text": [ask(question) for question in STORIES],
    }


def compare(
    name: str, bodies: list[dict[str, Any]], ours: Client, llama: Client | None, repeats: int
) -> None:
    rivals = {"off": (ours, {"num_assistant_tokens": 0}), "on": (ours, {})}
    if llama:
        rivals["llama.cpp"] = (llama, {})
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
            raise SystemExit("prompt lookup changed a reply")
        drafted += on["timings"]["draft_n"]
        accepted += on["timings"]["draft_n_accepted"]
        tokens += on["timings"]["predicted_n"]
    rates = ", ".join(f"{rival} {len(bodies) / total:.1f}" for rival, total in seconds.items())
    print(
        f"{name:10} {seconds['off'] / seconds['on']:.2f}x; tokens/s: {rates};"
        f" {tokens} tokens, {drafted} drafts, {accepted} accepted",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("flags", nargs="*")
    parser.add_argument("--llama", metavar="URL", help="of a llama-server with the same model")
    parser.add_argument("--depth", type=int, default=0, help="about so many tokens come first")
    parser.add_argument("--tokens", type=int, default=256)
    parser.add_argument("--repeats", type=int, default=3, help="the fastest counts")
    arguments = parser.parse_intermixed_args()
    llama = Client(arguments.llama) if arguments.llama else None
    with serve(arguments.model, arguments.flags) as ours:
        for name, bodies in tasks(arguments.depth).items():
            limited = [body | {"n_predict": arguments.tokens} for body in bodies]
            compare(name, limited, ours, llama, arguments.repeats)


if __name__ == "__main__":
    main()
