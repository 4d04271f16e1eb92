"""What the cache gives when a client, or a template, changes a conversation between requests."""

import itertools
import json
import os
import re
import time

import pytest
from server.talk import Tenant, answer, message, passage, tool_step
from server.wire import TEXT, cached, encode, ids, letters, metrics, refusal, script, stream, text

from support.models import write_tiny_model
from support.program import Server

SHIFTED = 'prompt_tokens_total{source="shifted"}'
QUESTION = message("user", "Who is he?")


def shared(first, second):
    return len(os.path.commonprefix([first, second]))


def after_a_deletion(server, **fields):
    """Returns a request for a cached prompt, less 40 tokens before its last 100."""
    salt = Tenant(server).fields["cache_salt"]
    prompt = ids(150, "deletion")
    server.call(TEXT, text(prompt, cache_salt=salt, reuse="exact"))
    return text(prompt[:10] + prompt[50:], cache_salt=salt, **fields)


def mode_taken(server, fields):
    cache = server.call(TEXT, after_a_deletion(server, **fields))["cache"]
    return "off" if cache["miss"]["reason"] == "off" else "exact" if cache["exact"] else "shift"


def test_shifting_must_be_allowed(tiny_server):
    error = refusal(tiny_server, TEXT, text(reuse="shift"))
    assert error["param"] == "reuse" and "--allow-shift" in error["message"]
    assert mode_taken(tiny_server, {"n_cache_reuse": 8}) == "exact"


def test_ways_to_ask_for_shifting(shifting_server):
    for fields, mode in [
        ({}, "exact"),
        ({"cache_prompt": True}, "exact"),
        ({"reuse": "shift"}, "shift"),
        ({"reuse": "shift", "cache_prompt": False}, "shift"),
        ({"reuse": "shift", "n_cache_reuse": 0}, "exact"),
        ({"n_cache_reuse": 8}, "shift"),
        ({"n_cache_reuse": 8, "cache_prompt": True}, "shift"),
        ({"n_cache_reuse": 8, "cache_prompt": False}, "off"),
        ({"n_cache_reuse": 8, "reuse": "exact"}, "exact"),
        ({"n_cache_reuse": 128}, "exact"),  # no run is that long
    ]:
        assert mode_taken(shifting_server, fields) == mode, fields


def test_shifting_as_the_default(tiny_model):
    with Server(tiny_model, "--threads", 1, "--cache-reuse", 1) as server:
        server.call(TEXT, text(letters("abcdefghi"), max_tokens=0))
        cache = server.call(TEXT, text(letters("abcghiklm")))["cache"]
        assert [cache[f"{kind}_tokens"] for kind in ("prefix", "shifted", "computed")] == [3, 3, 3]
        for fields, mode in [
            ({"cache_prompt": True}, "shift"),
            ({"reuse": "shift"}, "shift"),
            ({"n_cache_reuse": 0}, "exact"),
            ({"reuse": "exact"}, "exact"),
            ({"cache_prompt": False}, "off"),
        ]:
            assert mode_taken(server, fields) == mode, fields


def test_every_report_tells_of_shifted_tokens(shifting_server):
    server = shifting_server
    before = metrics(server)[SHIFTED]
    reply = server.call(TEXT, after_a_deletion(server, reuse="shift"))
    cache, moved = reply["cache"], reply["cache"]["shifted_tokens"]
    assert cache == reply["usage"]["cache"] and not cache["exact"] and 64 < moved < 100
    assert (cache["prefix_tokens"], cache["computed_tokens"]) == (10, 100 - moved)
    assert cached(reply) == reply["timings"]["cache_n"] == 10 + moved
    assert reply["timings"]["prompt_n"] == 100 - moved
    assert metrics(server)[SHIFTED] == before + moved
    line = f"prompt 110 (cached {10 + moved} with {moved} shifted, computed {100 - moved}; diverged"
    assert line in server.log()

    body = after_a_deletion(server, reuse="shift", stream_options={"continuous_usage_stats": True})
    chunks = stream(server, TEXT, body)
    assert {cached(chunk) for chunk in chunks} == {10 + moved} and chunks[-1]["cache"] == cache

    body = after_a_deletion(server, reuse="shift", sampling_params={"max_new_tokens": 1})
    reply = server.call("/generate", body | {"input_ids": body["prompt"]})
    assert (reply["meta_info"]["cached_tokens"], reply["cache"]) == (10 + moved, cache)


def test_a_reply_that_tokenizes_differently_is_reused_up_to_the_split(shifting_server):
    tenant, said = Tenant(shifting_server), letters("Z of")
    assert encode("Z of")[0] == said[0] and encode("Z of")[1] != said[1]
    first = tenant.send([message("user", "0")], **script(said))
    content = first["choices"][0]["message"]["content"]
    assert content == "Z of"
    messages = [message("user", "0"), message("assistant", content), QUESTION]
    reply = tenant.send(messages)
    split = first["usage"]["prompt_tokens"] + 1
    assert cached(reply) == split
    assert reply["cache"]["miss"] == {"reason": "diverged", "token": split, "message": 1}
    assert answer(reply) == tenant.cold(messages)


def test_a_template_that_rewrites_earlier_turns_is_reused_up_to_the_change(shifting_server):
    tenant = Tenant(shifting_server)
    step = tool_step(1, passage(1))
    step[0]["content"] = "<think>I should look it up.</think>"
    earlier = [message("user", passage(0)), *step]
    later = [*earlier, message("assistant", "Done."), QUESTION]
    tenant.send(earlier)
    reply = tenant.send(later)
    assert cached(reply) == shared(tenant.tokens(earlier), tenant.tokens(later))
    assert cached(reply) == len(tenant.tokens(earlier[:1]))
    assert reply["cache"]["miss"]["message"] == 1 and answer(reply) == tenant.cold(later)


def test_a_variable_fixes_a_templates_date(shifting_server):
    tenant, messages = Tenant(shifting_server), [message("user", passage(0))]

    def send(date):
        return tenant.send(messages, chat_template_kwargs={"dated": True, "date_string": date})

    today = tenant.tokens(messages, chat_template_kwargs={"dated": True})
    shown = shifting_server.call("/detokenize", {"tokens": today})["content"]
    assert abs(int(re.search(r"\d\d \w+ (\d+)\. ", shown)[1]) - time.gmtime().tm_year) <= 1
    send("1 May")
    next_day, same_day = send("2 May"), send("1 May")
    assert next_day["cache"]["miss"]["message"] == 0 and 0 < cached(next_day) < 10
    assert same_day["cache"]["miss"] is None and same_day["cache"]["computed_tokens"] == 1


def test_a_billing_header_does_not_reach_the_prompt(shifting_server):
    tenant, rules = Tenant(shifting_server), passage(0)

    def header(number):
        return f"x-anthropic-billing-header: cc_version=2.1; cch={number};"

    plain = tenant.send([message("system", rules), QUESTION])
    for system in [
        [message("system", [{"type": "text", "text": part} for part in (header(1), rules)])],
        [message("system", f"{header(2)}\r\n\r\n{rules}")],
        [message("developer", header(3)), message("system", rules)],
    ]:
        reply = tenant.send([*system, QUESTION])
        assert answer(reply) == answer(plain) and reply["cache"]["computed_tokens"] == 1
    assert tenant.tokens([message("system", header(4)), QUESTION]) == tenant.tokens([QUESTION])
    for elsewhere in [
        [message("user", header(5))],
        [message("system", f"{rules}\n{header(5)}")],
        [QUESTION, message("system", header(5))],
    ]:
        shown = shifting_server.call("/detokenize", {"tokens": tenant.tokens(elsewhere)})
        assert header(5) in shown["content"]


def test_a_tool_call_sent_back_as_it_was_made_is_a_hit(shifting_server):
    tenant = Tenant(shifting_server)
    arguments = {"zone": "añil", "at": 1.5, "more": {"z": [1, None], "a": True}}
    made = json.dumps({"name": "look", "arguments": arguments}, ensure_ascii=False)
    spoken = tenant.tokens([QUESTION]) + encode(made)
    shifting_server.call(TEXT, text(spoken, max_tokens=0, cache_salt=tenant.fields["cache_salt"]))
    function = {"name": "look", "arguments": json.dumps(arguments, separators=(",", ":"))}
    call = message("assistant", None, tool_calls=[{"id": "c", "function": function}])
    reply = tenant.send([QUESTION, call, message("tool", "Nobody.", tool_call_id="c")])
    assert cached(reply) == len(spoken) and reply["cache"]["miss"] is None


RULES = message("system", passage(0))
REMINDER = message("system", "Remember to be brief.")
A, B, C = (message("user", passage(index, 400)) for index in (1, 2, 3))


def clock(time_of_day):
    return message("user", f"It is {time_of_day}.")


@pytest.mark.parametrize(
    ("before", "after", "changed"),
    [
        ([RULES, clock("10:41"), A, B], [RULES, clock("9:02"), A, B], 1),
        ([RULES, A, REMINDER, B, C], [RULES, A, B, C, REMINDER], 2),
        ([RULES, A, B, C], [RULES, C, A, B], 1),
    ],
    ids=["clock", "reminder", "passages"],
)
def test_an_edit_is_pointed_at_or_shifted_over(shifting_server, before, after, changed):
    tenant = Tenant(shifting_server)
    before, after = [*before, QUESTION], [*after, QUESTION]
    tenant.send(before)
    split = shared(tenant.tokens(before), tenant.tokens(after))
    miss = {"reason": "diverged", "token": split, "message": changed}

    shifted = tenant.send(after, reuse="shift")["cache"]
    assert (shifted["exact"], shifted["prefix_tokens"], shifted["miss"]) == (False, split, miss)
    assert shifted["computed_tokens"] < 80 and shifted["shifted_tokens"] > 350

    exact = tenant.send(after)
    assert (exact["cache"]["exact"], exact["cache"]["miss"]["message"]) == (True, changed)
    assert answer(exact) == tenant.cold(after)


def test_nearly_equal_turns_with_the_oldest_dropped(tmp_path):
    """In a model of one layer a token's KV depends on nothing before it. So shifting costs only
    rounding there, provided that the KV is the prompt's, token for token."""
    model = write_tiny_model(tmp_path, num_hidden_layers=1)
    turns = [[message("user", f"Count {i}"), message("assistant", f"{i}")] for i in range(33)]
    windows = [[RULES, *itertools.chain(*turns[first : first + 30])] for first in range(4)]

    def distance(*replies):
        first, second = (r["choices"][0]["logprobs"]["content"][0]["top_logprobs"] for r in replies)
        return max(abs(a["logprob"] - b["logprob"]) for a, b in zip(first, second, strict=True))

    flags = ["--reuse=shift", "--weight-format=f16", "--kv-cache-precision=f16", "--threads=1"]
    with Server(model, *flags) as server:
        tenant = Tenant(server, max_tokens=1, top_logprobs=20)
        last = tenant.send(windows[0])
        for window in windows[1:]:
            reply, cold = tenant.send(window), tenant.send(window, reuse="off")
            assert reply["cache"]["shifted_tokens"] > 600 and reply["cache"]["computed_tokens"] < 60
            assert 50 * distance(reply, cold) < distance(last, cold)
            last = cold
        assert answer(tenant.send(windows[-1], reuse="exact")) == answer(last)
