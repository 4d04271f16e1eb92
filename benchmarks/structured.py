"""Decode speed with a schema and without one, in turns, with prompt lookup off.

    structured.py MODEL [-- FLAGS OF THE SERVER]

It starts build/reprise on loopback.
"""

import argparse
from typing import Any

from serving import Client, serve, speed

PERSON = {
    "name": {"type": "string", "maxLength": 40},
    "age": {"type": "integer", "minimum": 0, "maximum": 120},
    "born": {"type": "string", "format": "date"},
    "role": {"enum": ["knight", "squire", "innkeeper"]},
}
# No reply can be finished before the limit on its tokens.
SCHEMAS: dict[str, Any] = {
    "records": {"items": {"properties": PERSON, "required": list(PERSON)}, "minItems": 1000},
    "any items": {"minItems": 1000},
    "long string": {"minLength": 10_000, "maxLength": 20_000},
    "pattern": {"pattern": "^[A-Za-z ,.]{10000,}$"},
    "counted words": {"pattern": r"^(\w+ ){300,400}\w+$"},
}
PROMPT = "<|im_start|>user\nList the people of Don Quixote.<|im_end|>\n<|im_start|>assistant\n"


def compare(server: Client, name: str, body: dict[str, Any], repeats: int) -> None:
    free = bound = 0.0
    for _ in range(repeats):
        free = max(free, speed(server.complete(body)))
        bound = max(bound, speed(server.complete(body | {"json_schema": SCHEMAS[name]})))
    print(
        f"{name:13} temperature {body['temperature']}: {free / bound - 1:+.1%} time for a token;"
        f" tokens/s: free {free:.1f}, with the schema {bound:.1f}",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("flags", nargs="*")
    parser.add_argument("--tokens", type=int, default=200)
    parser.add_argument("--repeats", type=int, default=3, help="the fastest counts")
    arguments = parser.parse_intermixed_args()
    body = {"prompt": PROMPT, "n_predict": arguments.tokens, "num_assistant_tokens": 0}
    with serve(arguments.model, arguments.flags) as server:
        for name in SCHEMAS:
            for temperature in (0.0, 0.8):
                compare(server, name, body | {"temperature": temperature}, arguments.repeats)


if __name__ == "__main__":
    main()
