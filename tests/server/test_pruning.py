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


def with_documents(n_questions, documents):
    """`documents` maps a question's number to the texts that come before it."""
    messages = history(n_questions)
    for number, texts in documents.items():
        question = messages[1 + 2 * number]
        parts = [{"type": "text", "text": each, "keep": True} for each in texts]
        question["content"] = [*parts, {"type": "text", "text": question["content"]}]
    return messages


def carrying(texts, reply, n_questions):
    """The plain chat that a pruned one must equal, once all its documents' turns are gone."""
    rules, first, *rest = kept(history(n_questions), reply)
    return [rules, message("user", "\n\n".join([*texts, first["content"]])), *rest]


def test_documents_stay_and_are_hits_across_cuts(shifting_server):
    tenant = Tenant(shifting_server, overflow="prune")
    texts = [passage(70, 300), passage(71, 200), passage(72, 100)]
    n_shared = len(tenant.tokens([RULES, message("user", "\n\n".join(texts))])) - 20
    last, n_moves = None, 0
    for n_questions in range(20, 32):
        reply = tenant.send(with_documents(n_questions, {0: texts[:2], 2: texts[2:]}))
        assert "pruned_documents" not in reply["cache"]
        assert answer(reply) == tenant.cold(carrying(texts, reply, n_questions))
        if last:
            moved = reply["cache"]["pruned_messages"] != last["cache"]["pruned_messages"]
            assert cached(reply) >= (n_shared if moved else last["usage"]["prompt_tokens"])
            n_moves += moved
        last = reply
    assert 2 <= n_moves <= 4


def test_the_oldest_documents_go_only_if_the_reply_would_have_no_room(shifting_server):
    tenant = Tenant(shifting_server, overflow="prune", max_tokens=None, stop=["e", " "])
    outcomes = set()
    for size in range(700, 1000, 15):
        texts = [passage(70, 60), passage(71, size), passage(75, 1250)]
        reply = tenant.send(with_documents(30, {0: texts[:1], 1: texts[1:2], 3: texts[2:]}))
        question = history(30)[-1]["content"]
        alone = [[RULES, message("user", "\n\n".join([*texts[i:], question]))] for i in range(3)]
        lengths = [len(tenant.tokens(each, overflow="error")) for each in alone]
        n_gone = next(i for i, length in enumerate(lengths) if length <= CONTEXT - 32)
        assert reply["cache"].get("pruned_documents", 0) == n_gone
        assert answer(reply) == tenant.cold(carrying(texts[n_gone:], reply, 30))
        # Once a large document has gone, earlier turns have room again.
        assert (reply["cache"]["pruned_messages"] < 58) == (n_gone == 2)
        outcomes.add(n_gone)
    assert outcomes == {0, 1, 2}


@pytest.mark.parametrize(
    ("path", "key"), [("/v1/messages", "messages"), ("/v1/responses", "input")]
)
def test_documents_stay_in_the_other_dialects(shifting_server, path, key):
    """The first is too large even to be tokenized."""
    texts = ["word " * 250_000, passage(70, 300)]
    messages = with_documents(30, {0: texts})
    want = Tenant(shifting_server, overflow="prune").send(messages[1:])
    body = {key: messages[1:], "overflow": "prune", "max_tokens": 3, "max_output_tokens": 3}
    cache = shifting_server.call(path, body)["cache"]
    assert cache["pruned_documents"] == want["cache"]["pruned_documents"] == 1
    assert cache["prefix_tokens"] + cache["computed_tokens"] == want["usage"]["prompt_tokens"]


@pytest.mark.parametrize(
    ("role", "keep", "words"),
    [("user", "yes", "must be"), ("assistant", True, "only for the text parts of user messages")],
)
def test_keep_is_refused_where_it_would_do_nothing(shifting_server, role, keep, words):
    messages = [message(role, [{"type": "text", "text": "A", "keep": keep}]), message("user", "B")]
    error = refusal(shifting_server, CHAT, {"messages": messages})["message"]
    assert "'messages[0].content[0].keep'" in error and words in error
