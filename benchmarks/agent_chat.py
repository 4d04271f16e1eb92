"""The prompt tokens that a server computes in an agent's conversation.

    agent_chat.py URL

The server is one that has the chat route and llama.cpp's /tokenize and `timings`, as reprise and
llama-server do, and it must not have seen the conversation. There are 5 user turns, each with 6
rounds of a tool call and then an answer. The model only writes the reasoning, which is forced to
be one digit over and over. So any model, even a random one, gives the same conversation.
"""

import argparse
import random
from collections.abc import Callable
from typing import Any, NamedTuple

from serving import BOOK, Client

N_TURNS, N_ROUNDS, REASONING_TOKENS = 5, 6, 60
TOOL = {
    "name": "read",
    "description": "Reads a part of the book.",
    "parameters": {"type": "object", "properties": {"at": {"type": "integer"}}},
}


class Count(NamedTuple):
    requests: int
    prompt_tokens: int
    computed_tokens: int


def converse(call: Callable[[str, dict[str, Any]], Any]) -> Count:
    book, dice = BOOK.read_text(encoding="utf-8"), random.Random(1)

    def passage(least: int, most: int) -> str:
        at = dice.randrange(len(book) - most)
        return book[at : at + dice.randint(least, most)].strip()

    digit = call("/tokenize", {"content": "7"})["tokens"][-1]
    messages: list[dict[str, Any]] = [{"role": "system", "content": passage(1000, 1000)}]
    body = {
        "messages": messages,
        "tools": [{"type": "function", "function": TOOL}],
        "max_tokens": REASONING_TOKENS,
        "temperature": 0,
        "logit_bias": {str(digit): 100},
    }
    replies = []
    for turn in range(N_TURNS):
        messages.append({"role": "user", "content": passage(50, 200)})
        for step in range(N_ROUNDS + 1):
            replies.append(call("/v1/chat/completions", body))
            reply = {"role": "assistant", "reasoning_content": "7" * REASONING_TOKENS}
            if step == N_ROUNDS:
                messages.append(reply | {"content": passage(100, 300)})
                continue
            name = f"call{turn}{step}"
            function = {"name": "read", "arguments": f'{{"at": {dice.randrange(10**6)}}}'}
            calls = [{"id": name, "type": "function", "function": function}]
            messages.append(reply | {"content": "", "tool_calls": calls})
            messages.append({"role": "tool", "tool_call_id": name, "content": passage(50, 400)})
    return Count(
        len(replies),
        sum(reply["usage"]["prompt_tokens"] for reply in replies),
        sum(reply["timings"]["prompt_n"] for reply in replies),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("url", help="such as http://127.0.0.1:8080")
    count = converse(Client(parser.parse_args().url).call)
    print(f"{count.requests} requests, {count.prompt_tokens} prompt tokens, ", end="")
    print(f"{count.computed_tokens} computed")


if __name__ == "__main__":
    main()
