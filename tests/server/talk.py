"""Conversations for the tests of reuse and pruning."""

import uuid

from server.wire import CHAT

from support.models import book


def message(role, content, **more):
    return {"role": role, "content": content, **more}


def passage(index, size=100):
    """No two overlap."""
    return book()[5000 + 500 * index :][:size]


def tool_step(index, result):
    call = {"id": f"c{index}", "function": {"name": "read", "arguments": f'{{"page": {index}}}'}}
    return [
        message("assistant", None, tool_calls=[call]),
        message("tool", result, tool_call_id=call["id"]),
    ]


def answer(reply):
    """All that must equal a cold run's."""
    return reply["choices"], reply["usage"]["prompt_tokens"]


class Tenant:
    """Sends chats to a part of the cache that nobody has used."""

    def __init__(self, server, **fields):
        self.server = server
        self.fields = {"temperature": 0, "max_tokens": 3, "logprobs": True, "top_logprobs": 2}
        self.fields |= {"cache_salt": str(uuid.uuid4())} | fields

    def body(self, messages, **fields):
        return {"messages": messages} | self.fields | fields

    def send(self, messages, **fields):
        return self.server.call(CHAT, self.body(messages, **fields))

    def cold(self, messages, **fields):
        return answer(self.send(messages, reuse="off", overflow="error", **fields))

    def tokens(self, messages, **fields):
        return self.server.call("/tokenize", self.body(messages, **fields))["tokens"]
