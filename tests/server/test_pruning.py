"""Conversations that outgrow the context. tests/chat/test_prune.py checks where the cut falls."""

import pytest
from server.talk import Tenant, answer, message, passage, tool_step
from server.wire import CHAT, TEXT, cached, ids, refusal, stream, text

from support.program import Server

CONTEXT = 1024  # shifting_server's
RULES = message("system", "Answer as a knight would.")


def history(n_questions):
    roles = ["user", "assistant"] * n_questions
    return [RULES, *(message(role, passage(i, 40)) for i, role in enumerate(roles[:-1]))]


def kept(messages, reply):
    return [RULES, *messages[1 + reply["cache"]["pruned_messages"] :]]


@pytest.mark.parametrize("fields", [{"overflow": "prune"}, {"truncation": "auto"}])
def test_the_answer_is_that_of_the_pruned_chat(shifting_server, fields):
    tenant, messages = Tenant(shifting_server), history(30)
    assert (
        refusal(shifting_server, CHAT, tenant.body(messages))["code"] == "context_length_exceeded"
    )
    reply = tenant.send(messages, **fields)
    count = reply["cache"]["pruned_messages"]
    assert count > 0 and count % 2 == 0 and reply["cache"]["exact"]
    assert answer(reply) == tenant.cold(kept(messages, reply))
    assert f"; pruned {count} messages; cold" in shifting_server.log()
    last = stream(shifting_server, CHAT, tenant.body(messages, **fields))[-1]
    assert last["cache"]["pruned_messages"] == count


def test_pruning_as_the_default(tiny_model):
    with Server(tiny_model, "--threads", 1, "-c", 256, "--overflow", "prune") as server:
        tenant, messages = Tenant(server), history(10)
        reply = tenant.send(messages, max_tokens=None, ignore_eos=True)
        assert reply["usage"]["completion_tokens"] >= 256 // 8
        assert tenant.send(history(2))["cache"]["pruned_messages"] == 0
        for path, body in [
            (CHAT, tenant.body(messages, overflow="error")),
            (CHAT, tenant.body(messages, truncation="disabled")),
            (CHAT, tenant.body([*messages[:-1], message("user", passage(0, 1000))])),
            (TEXT, text(ids(257, "no turns"))),
        ]:
            assert refusal(server, path, body)["code"] == "context_length_exceeded"


def test_while_the_cut_holds_turns_are_exact_hits(shifting_server):
    tenant = Tenant(shifting_server, overflow="prune", max_tokens=1)
    last, n_moves = tenant.send(history(20)), 0
    for n_questions in range(21, 33):
        reply = tenant.send(history(n_questions))
        if reply["cache"]["pruned_messages"] == last["cache"]["pruned_messages"]:
            assert cached(reply) >= last["usage"]["prompt_tokens"]
        else:
            n_moves += 1
            assert reply["cache"]["miss"]["message"] == 1 + reply["cache"]["pruned_messages"]
        last = reply
    assert 2 <= n_moves <= 4


def test_with_shifting_little_more_than_the_new_turn_is_computed(shifting_server):
    tenant = Tenant(shifting_server, overflow="prune", reuse="shift", max_tokens=1)
    tenant.send(history(20))
    cuts = set()
    for n_questions in range(21, 33):
        messages = history(n_questions)
        cache = tenant.send(messages)["cache"]
        assert cache["computed_tokens"] <= len(tenant.tokens(messages[-2:])) + 32
        cuts.add(cache["pruned_messages"])
    assert len(cuts) > 2


def test_a_miss_names_the_message_as_it_was_sent(shifting_server):
    tenant, messages = Tenant(shifting_server, overflow="prune"), history(30)
    tenant.send(messages)
    messages[55] = message("user", "Something else entirely, of about that size.")
    cache = tenant.send(messages)["cache"]
    assert cache["pruned_messages"] > 0 and cache["miss"]["message"] == 55


def test_in_a_tool_loop_the_question_stays(shifting_server):
    tenant, question = Tenant(shifting_server, overflow="prune"), message("user", "Read it all.")
    steps = [part for index in range(12) for part in tool_step(index, passage(index, 200))]
    reply = tenant.send([*history(3)[:-1], question, *steps])
    n_dropped = reply["cache"]["pruned_messages"] - 4
    assert 0 < n_dropped < len(steps) and n_dropped % 2 == 0
    assert answer(reply) == tenant.cold([RULES, question, *steps[n_dropped:]])
    assert (
        len(tenant.tokens([RULES, question, *steps[n_dropped - 2 :]], overflow="error"))
        > CONTEXT - 3
    )
