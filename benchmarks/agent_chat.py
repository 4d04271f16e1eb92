"""The prompt tokens that a server computes in an agent's conversation.

    agent_chat.py [--busy] URL

The server is one that has the chat route and llama.cpp's /tokenize and `timings`, as reprise and
llama-server do, and it must not have seen the conversation. There are 5 user turns, each with 6
rounds of a tool call and then an answer. The model only writes the reasoning, which is forced to
be one digit over and over. So any model, even a random one, gives the same conversation.

With --busy, two such conversations with one system prompt take turns. Each hands a task to a
subagent in every user turn. Before its third turn the user rewrites the second question and so
goes back to it, and before its last the agent clears the tool results of the turn before.
"""

import argparse
import random
from collections.abc import Callable, Iterator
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


Messages = list[dict[str, Any]]


class Script:
    """Makes up conversations. Each generator gives the messages of one request after another."""

    def __init__(self) -> None:
        self.book, self.dice = BOOK.read_text(encoding="utf-8"), random.Random(1)
        self.system, self.subagent_system = self.passage(1000, 1000), self.book[5000:5600].strip()

    def passage(self, least: int, most: int) -> str:
        at = self.dice.randrange(len(self.book) - most)
        return self.book[at : at + self.dice.randint(least, most)].strip()

    def turn(self, messages: Messages, n_rounds: int, delegates: bool) -> Iterator[Messages]:
        reply = {"role": "assistant", "reasoning_content": "7" * REASONING_TOKENS}
        messages.append({"role": "user", "content": self.passage(50, 200)})
        for step in range(n_rounds):
            yield messages
            if delegates and step == n_rounds // 2:
                yield from self.turn(
                    [{"role": "system", "content": self.subagent_system}], 2, False
                )
            name = f"call{len(messages)}"
            function = {"name": "read", "arguments": f'{{"at": {self.dice.randrange(10**6)}}}'}
            calls = [{"id": name, "type": "function", "function": function}]
            result = self.passage(50, 400)
            messages.append(reply | {"content": "", "tool_calls": calls})
            messages.append({"role": "tool", "tool_call_id": name, "content": result})
        yield messages
        messages.append(reply | {"content": self.passage(100, 300)})

    def conversation(self, is_busy: bool) -> Iterator[Messages]:
        messages: Messages = [{"role": "system", "content": self.system}]
        last_question = 0
        for turn in range(N_TURNS):
            if is_busy and turn == 2:
                del messages[last_question:]
            if is_busy and turn == N_TURNS - 1:
                for message in messages[last_question:]:
                    if message["role"] == "tool":
                        message["content"] = "[cleared]"
            last_question = len(messages)
            yield from self.turn(messages, N_ROUNDS, is_busy)


def converse(call: Callable[[str, dict[str, Any]], Any], is_busy: bool) -> Count:
    digit = call("/tokenize", {"content": "7"})["tokens"][-1]
    body = {
        "tools": [{"type": "function", "function": TOOL}],
        "max_tokens": REASONING_TOKENS,
        "temperature": 0,
        "logit_bias": {str(digit): 100},
    }
    script = Script()
    conversations = [script.conversation(is_busy) for _ in range(2 if is_busy else 1)]
    replies = [
        call("/v1/chat/completions", body | {"messages": messages})
        for requests in zip(*conversations, strict=True)
        for messages in requests
    ]
    return Count(
        len(replies),
        sum(reply["usage"]["prompt_tokens"] for reply in replies),
        sum(reply["timings"]["prompt_n"] for reply in replies),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("url", help="such as http://127.0.0.1:8080")
    parser.add_argument("--busy", action="store_true", help="with subagents, edits and a rival")
    arguments = parser.parse_args()
    count = converse(Client(arguments.url).call, arguments.busy)
    print(f"{count.requests} requests, {count.prompt_tokens} prompt tokens, ", end="")
    print(f"{count.computed_tokens} computed")


if __name__ == "__main__":
    main()
