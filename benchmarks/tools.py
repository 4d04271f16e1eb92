"""How well a model uses tools when nothing forces it to: twelve small tasks, decoded greedily.

    tools.py MODEL [--think] [--system TEXT] [-- FLAGS OF THE SERVER]

It starts build/reprise on loopback. So few tasks show only large differences between models.
"""

import argparse
import json
from collections import defaultdict
from dataclasses import dataclass
from typing import Any

from serving import Client, serve

Arguments = dict[str, Any]


def tool(name: str, description: str, **types: str) -> dict[str, Any]:
    properties = {key: {"type": kind} for key, kind in types.items()}
    schema = {"type": "object", "properties": properties, "required": list(types)}
    function = {"name": name, "description": description, "parameters": schema}
    return {"type": "function", "function": function}


TOOLS = [
    tool("get_weather", "Current weather in a city", city="string"),
    tool("find_order", "Status of an order", number="integer"),
    tool("read_file", "Text of a file", path="string"),
    tool("set_light", "Switch a room's light", room="string", on="boolean"),
]


@dataclass
class Call:
    name: str
    arguments: Arguments
    result: str


@dataclass
class Task:
    question: str
    calls: list[Call]  # in any order, and in one reply or several
    answer: list[str]  # the last reply must hold all of these


def weather(city: str, degrees: int) -> Call:
    return Call("get_weather", {"city": city}, json.dumps({"city": city, "celsius": degrees}))


def order(number: int, status: str) -> Call:
    return Call("find_order", {"number": number}, json.dumps({"status": status}))


def file(path: str, text: str) -> Call:
    return Call("read_file", {"path": path}, text)


def light(room: str, on: bool) -> Call:
    return Call("set_light", {"room": room, "on": on}, json.dumps({"room": room, "on": on}))


TASKS = [
    Task("What is the weather in Toledo?", [weather("Toledo", 31)], ["31"]),
    Task("How cold is it in Oslo right now?", [weather("Oslo", 4)], ["4"]),
    Task("Where is my order 48213?", [order(48213, "in Zaragoza")], ["Zaragoza"]),
    Task("Which port does conf/app.ini set?", [file("conf/app.ini", "port = 7315")], ["7315"]),
    Task("Turn off the light in the kitchen.", [light("kitchen", False)], ["off"]),
    Task("It is too dark in the garage.", [light("garage", True)], ["on"]),
    Task(
        "Give me the temperatures in Lima and in Cairo.",
        [weather("Lima", 14), weather("Cairo", 37)],
        ["14", "37"],
    ),
    Task(
        "The file order.txt has the number of my order. Read it, then look up that order.",
        [file("order.txt", "90417"), order(90417, "held at customs")],
        ["customs"],
    ),
    Task("What is the capital of France?", [], ["Paris"]),
    Task("What is 12 plus 30?", [], ["42"]),
    Task("Translate 'weather' into German.", [], ["Wetter"]),
    Task("Who wrote Don Quixote?", [], ["Cervantes"]),
]
MAX_ROUNDS = 4


def folded(value: object) -> str:
    return json.dumps(value, sort_keys=True).lower()


def attempt(server: Client, task: Task, body: dict[str, Any]) -> dict[str, list[bool]]:
    """Runs the task's loop, and returns what passed, by the name of the check."""
    messages = [*body["messages"], {"role": "user", "content": task.question}]
    results = {folded([call.name, call.arguments]): call.result for call in task.calls}
    made: list[tuple[str, Arguments]] = []
    hits: list[bool] = []
    known = 0
    for _ in range(MAX_ROUNDS):
        reply = server.call("/v1/chat/completions", body | {"messages": messages})
        choice, usage = reply["choices"][0], reply["usage"]
        if known:
            hits.append(usage["prompt_tokens_details"]["cached_tokens"] >= known)
        known = usage["total_tokens"] - 1  # the end token was never an input
        messages.append(choice["message"])
        if choice["finish_reason"] != "tool_calls":
            break
        for call in choice["message"]["tool_calls"]:
            made.append((call["function"]["name"], json.loads(call["function"]["arguments"])))
            result = results.get(folded(made[-1]), "Error: not found")
            messages.append({"role": "tool", "tool_call_id": call["id"], "content": result})
    answer = choice["message"]["content"] or ""
    print(f"{task.question}\n    {made}\n    {answer!r}", flush=True)
    answers = all(word.lower() in answer.lower() for word in task.answer)
    if not task.calls:
        return {"no call when none is needed": [not made], "right answer then": [answers]}
    names = sorted(name for name, _ in made)
    return {
        "right functions": [names == sorted(call.name for call in task.calls)],
        "right arguments": [sorted(map(folded, made)) == sorted(results)],
        "answer uses the results": [answers and set(results) <= set(map(folded, made))],
        "call sent back is a hit": hits,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("flags", nargs="*")
    parser.add_argument("--think", action="store_true", help="switch reasoning on")
    parser.add_argument("--system", help="a system message")
    arguments = parser.parse_intermixed_args()
    body = {
        "messages": [{"role": "system", "content": arguments.system}] if arguments.system else [],
        "tools": TOOLS,
        "temperature": 0,
        "enable_thinking": arguments.think,
        "max_tokens": 1000 if arguments.think else 100,
    }
    passed: dict[str, list[bool]] = defaultdict(list)
    with serve(arguments.model, arguments.flags) as server:
        for task in TASKS:
            for check, outcomes in attempt(server, task, body).items():
                passed[check] += outcomes
    for check, outcomes in passed.items():
        print(f"{check}: {sum(outcomes)} of {len(outcomes)}")


if __name__ == "__main__":
    main()
