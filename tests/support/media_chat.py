"""Chats with media, and replies in a form that compares bit for bit."""

import hashlib
import json
from typing import NamedTuple

from support.generate import metrics


class Answer(NamedTuple):
    text: str
    logprobs: list
    prompt_tokens: int
    cache: dict

    @property
    def bits(self):
        return hashlib.sha256(json.dumps(self.logprobs).encode()).hexdigest()[:16]


def user(*parts):
    content = [{"type": "text", "text": part} if isinstance(part, str) else part for part in parts]
    return {"role": "user", "content": content}


def ask(server, messages, key="any", **fields):
    body = {"messages": messages, "max_tokens": 6, "temperature": 0, "ignore_eos": True}
    body |= {"logprobs": True, "top_logprobs": 3} | fields
    reply = server.call("/v1/chat/completions", body, {"Authorization": f"Bearer {key}"})
    (choice,) = reply["choices"]
    rows = [
        [(entry["bytes"], entry["logprob"]) for entry in (row, *row["top_logprobs"])]
        for row in choice["logprobs"]["content"]
    ]
    text, usage = choice["message"]["content"], reply["usage"]
    return Answer(text, rows, usage["prompt_tokens"], usage["cache"])


def encoded(server, key="any"):
    """Tiles or windows that were encoded, and recordings that were transcribed."""
    now = metrics(server, key)
    return now["encoded_pieces_total"], now["transcripts_total"]
