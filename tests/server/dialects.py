"""What the tests of /v1/messages and /v1/responses share."""

import json
import uuid
from typing import Literal

import anthropic
import pydantic
from server.wire import PATIENCE, letters, script

MESSAGES, RESPONSES = "/v1/messages", "/v1/responses"
THINK, END_THINK = 512, 513  # added to the tokenizer of `thinking_server`
CITY = {
    "type": "object",
    "properties": {"city": {"enum": ["Oslo", "Lima"]}},
    "required": ["city"],
    "additionalProperties": False,
}


class Verdict(pydantic.BaseModel):
    colour: Literal["red", "blue"]
    sure: bool


def anthropic_client(server, **options):
    return anthropic.Anthropic(
        base_url=server.url,
        max_retries=0,
        timeout=PATIENCE,
        http_client=anthropic.DefaultHttpxClient(trust_env=False),
        **options or {"api_key": "none"},
    )


def fresh(**fields):
    """Fields for a greedy reply from a part of the cache that nobody has used."""
    return {"cache_salt": str(uuid.uuid4()), "temperature": 0} | fields


def saying(*pieces):
    """Fields that make the model say these letters and tokens, then stop at a "Z"."""
    tokens = [
        t for piece in pieces for t in (letters(piece) if isinstance(piece, str) else [piece])
    ]
    return fresh(stop="Z", logit_bias=script(tokens + letters("Z"))["logit_bias"]) | {
        "repetition_penalty": 100
    }


def named_events(data):
    """The data of each event, whose name must be its type."""
    found = []
    for block in data.decode().split("\n\n"):
        if block and not block.startswith(": "):
            name, line = block.split("\n")
            found.append(json.loads(line.removeprefix("data: ")))
            assert name == f"event: {found[-1]['type']}"
    return found


def stream_of(server, path, body):
    status, data = server.request(path, body | {"stream": True})
    assert status == 200, data
    return named_events(data)
