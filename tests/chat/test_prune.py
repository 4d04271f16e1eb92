"""The pruner against a dull one, which renders every candidate in turn."""

import random

import pytest
from chat.test_chat import calling, message, run, tool_call

from support.models import TEMPLATE, book, tiny_tokenizer

# With these a cut saves far less, and far more, than the whole conversation's rendering suggests.
PADDING = "{{ 'Hear ye! ' * (40 - messages|length) }}" + TEMPLATE
NUMBERING = TEMPLATE + "{{ 'Hear ye! ' * (messages|length) }}"


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "tokenizer.json").write_text(tiny_tokenizer(), encoding="utf-8")
    (tmp_path / "chat_template.jinja").write_text(TEMPLATE)
    return tmp_path


def conversation(rng):
    def words():
        return book()[rng.randrange(9000) :][: rng.randrange(1, 60)]

    def steps(count):
        for _ in range(count):
            n_calls = rng.randint(1, 2)
            yield calling(*[tool_call("{}")] * n_calls)
            yield from (message("tool", words()) for _ in range(n_calls))

    messages = [message("system", words()) for _ in range(rng.randrange(3))]
    for _ in range(rng.randrange(10)):
        messages += [message("user", words()), *steps(rng.randrange(2))]
        messages.append(message("assistant", words()))
    return [*messages, message("user", words()), *steps(rng.choice([0, 0, 1, 6]))]


def candidates(messages, ends, context_size):
    roles = [m["role"] for m in messages]
    head, *turns = [i for i, role in enumerate(roles) if role == "user"]
    question = ([head, *turns])[-1]
    origin, starts = ends[head - 1] if head else 0, {head, question}
    for mark in range(context_size // 4, ends[-1], context_size // 4):
        starts.update([i for i in turns if ends[i - 1] - origin >= mark][:1])
    cuts = [messages[:head] + messages[start:] for start in sorted(starts)]
    calls = [i for i in range(question + 2, len(roles)) if roles[i] == "assistant"]
    return cuts + [[*messages[:head], messages[question], *messages[i:]] for i in calls]


@pytest.mark.parametrize("template", [TEMPLATE, PADDING, NUMBERING], ids=["plain", "less", "more"])
def test_the_first_candidate_that_fits_is_taken(folder, template):
    (folder / "chat_template.jinja").write_text(template)
    rng, cases = random.Random(template), []
    for _ in range(60):
        case = {"messages": conversation(rng), "context_size": rng.randrange(60, 700)}
        cases.append(case | {"max_tokens": rng.choice([None, 0, 20, 10_000])})
    wholes = run(folder, *({"messages": case["messages"]} for case in cases))
    cuts = [
        candidates(case["messages"], whole["ends"], case["context_size"])
        for case, whole in zip(cases, wholes, strict=True)
    ]
    renderings = iter(run(folder, *({"messages": cut} for each in cuts for cut in each)))
    outcomes = set()
    for case, each, got in zip(cases, cuts, run(folder, *cases), strict=True):
        context, limit = case["context_size"], case["max_tokens"]
        room = context // 8 if limit is None else min(limit, context // 2)
        tried = [(cut, next(renderings)["ids"]) for cut in each]
        fitting = [(cut, ids) for cut, ids in tried if len(ids) + room <= context]
        cut, ids = fitting[0] if fitting else tried[-1]
        assert (got["ids"], got["pruned"]) == (ids, len(case["messages"]) - len(cut))
        outcomes.add((bool(fitting), got["pruned"] > 0))
    assert outcomes >= {(True, True), (True, False), (False, True)}


def test_no_cut_parts_a_call_from_its_results(folder):
    def step(name):
        calls = [calling(tool_call("{}")), calling(tool_call("{}"))]
        return [*calls, message("tool", name), message("user", "Hurry."), message("tool", name)]

    last_step = [calling(tool_call("{}")), message("tool", "last")]
    question = [message("user", "Why?"), *step("second")]
    messages = [message("user", "Hello"), *step("first"), *question, *last_step, *last_step]
    got, want = run(
        folder, {"messages": messages, "context_size": 1}, {"messages": question + last_step}
    )
    assert got["text"] == want["text"]


def test_tools_stay_and_ends_count_the_messages_as_sent(folder):
    (folder / "chat_template.jinja").write_text("{{ tools|tojson }}" + TEMPLATE)
    messages = [message(role, "Well") for role in ["system", "user", "assistant", "user"]]
    request = {"tools": [{"name": "f"}], "messages": messages}
    got, want = run(folder, request | {"context_size": 1}, request | {"messages": messages[::3]})
    assert got["text"] == want["text"] and got["text"].startswith('[{"name": "f"}]')
    assert got["ends"] == [want["ends"][0]] * 3 + [want["ends"][1]]


def test_thousands_of_candidates(folder):
    """Rendering each of them would outlast the driver's time limit."""
    step = [calling(tool_call("{}")), message("tool", "Nothing.")]
    messages = [message("user", "Search."), *step * 10_000]
    (got,) = run(folder, {"messages": messages, "context_size": 400, "max_tokens": 0})
    assert 370 < len(got["ids"]) <= 400 and "Search." in got["text"]
