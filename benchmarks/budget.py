"""Decode speed deep in a context, with and without token eviction, in turns.

    budget.py MODEL [--depth N] [--budget N] [-- FLAGS OF THE SERVER]

It starts build/reprise on loopback. Prompt lookup is off, since the replies differ.
"""

import argparse

from serving import BOOK, serve, speed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("flags", nargs="*")
    parser.add_argument("--depth", type=int, default=8192, help="of the prompt and the reply")
    parser.add_argument("--budget", type=int, default=2048)
    parser.add_argument("--tokens", type=int, default=256)
    parser.add_argument("--repeats", type=int, default=5, help="the fastest counts")
    arguments = parser.parse_intermixed_args()
    with serve(arguments.model, ["-c", str(arguments.depth), *arguments.flags]) as server:
        book = server.call("/tokenize", {"content": BOOK.read_text(encoding="utf-8")})["tokens"]
        body = {"prompt": book[: arguments.depth - arguments.tokens], "num_assistant_tokens": 0}
        server.complete(body | {"n_predict": 0})
        best = {0: 0.0, arguments.budget: 0.0}
        for _ in range(arguments.repeats):
            for budget in best:
                reply = server.complete(body | {"n_predict": arguments.tokens, "kv_budget": budget})
                best[budget] = max(best[budget], speed(reply))
    whole, trimmed = best[0], best[arguments.budget]
    print(
        f"{trimmed / whole:.2f}x; tokens/s: {whole:.1f} with all, {trimmed:.1f} with a budget of"
        f" {arguments.budget}; {reply['cache']['evicted_tokens']} tokens evicted"
    )


if __name__ == "__main__":
    main()
