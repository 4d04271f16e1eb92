"""What every client is asked to do. A small model need not do it well."""

import re
import time
from contextlib import contextmanager
from itertools import pairwise
from typing import Literal

from pydantic import BaseModel, Field

QUESTION = "What is the capital of France?"
WEATHER_QUESTION = "What is the weather in Paris?"
TOO_LONG = "word " * 3000


class Country(BaseModel):
    code: str = Field(pattern="^[A-Z]{2}$")


class City(BaseModel):
    name: str = Field(max_length=20)
    country: Country
    size: Literal["small", "large"]


def weather(city: Literal["Paris", "Rome"], unit: Literal["C", "F"]) -> str:
    """Gives the weather in a city."""
    return f"It is sunny in {city}, and 21 {unit}."


@contextmanager
def rounds_that_hit_the_cache(server, count):
    """The block makes `count` requests, and each reuses the whole prompt of the one before."""

    def logged():
        return re.findall(r" 200 in .*: prompt (\d+) \(cached (\d+)", server.log()[start:])

    start = len(server.log())
    yield
    deadline = time.monotonic() + 10  # a line is written after its reply
    while len(logged()) < count and time.monotonic() < deadline:
        time.sleep(0.01)
    rounds = logged()
    assert len(rounds) == count, server.log()[start:]
    for (prompt, _), (_, cached) in pairwise(rounds):
        assert int(cached) >= int(prompt), server.log()[start:]
