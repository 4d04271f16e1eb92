"""Tool calls and reasoning on OpenAI's chat route, on tiny models with each family's template."""

import json
import uuid
from contextlib import ExitStack

import pytest
from server.talk import message
from server.wire import CHAT, cached, client, refusal, script, stream

from support.program import Server, reprise
from support.tool_models import (
    FAMILIES,
    HYBRIDS,
    LOOK,
    WAIT,
    byte_tokenizer,
    function,
    write_tool_model,
)

QUESTION = [message("system", "Be brief."), message("user", "Who is there?")]
OPENERS = {"qwen2.5": "<tool_call>", "llama3": "<|python_tag|>", "nemo": "[TOOL_CALLS]"}
OPENERS |= {"granite": "<|tool_call|>", "describing": "<tool_call>"}
OPENERS |= {"coder": "<tool_call>", "lfm2": "<|tool_call_start|>"}
# test_call_syntaxes.py has the other hybrids.
SERVED = [name for name in FAMILIES if name not in HYBRIDS] + ["coder", "lfm2"]
ANSWER = {"type": "json_schema", "json_schema": {"name": "a", "schema": {"const": {"ok": True}}}}


def families(*names):
    """Those with a real template need a download."""
    marks = {name: [pytest.mark.model] if FAMILIES[name][0] else [] for name in names or SERVED}
    params = [pytest.param(name, marks=mark) for name, mark in marks.items()]
    return pytest.mark.parametrize("agent", params, indirect=True)


class Agent:
    def __init__(self, family, folder, server):
        self.family, self.folder, self.server = family, folder, server
        self.id = byte_tokenizer(family).token_to_id
        self.end = self.id(FAMILIES[family][1])

    def body(self, messages=QUESTION, **fields):
        usual = {"tools": [LOOK, WAIT], "seed": 1, "max_tokens": 900}
        return {"messages": messages} | usual | fields

    def send(self, messages=QUESTION, **fields):
        return self.server.call(CHAT, self.body(messages, **fields))

    def choice(self, **fields):
        """A plain reply's message and finish reason, checked against the stream's."""
        choice = self.send(**fields)["choices"][0]
        said, chunks = choice["message"], stream(self.server, CHAT, self.body(**fields))
        deltas = [chunk["choices"][0]["delta"] for chunk in chunks]
        for key in ("content", "reasoning_content"):
            assert "".join(delta.get(key) or "" for delta in deltas) == (said.get(key) or "")
        calls = []
        for piece in (piece for delta in deltas for piece in delta.get("tool_calls", [])):
            if "id" in piece:
                calls.append({"name": piece["function"]["name"], "arguments": ""})
            assert piece["index"] == len(calls) - 1
            calls[-1]["arguments"] += piece["function"]["arguments"]
        assert calls == [call["function"] for call in said.get("tool_calls", [])]
        assert (
            deltas[-1] == {}
            and chunks[-1]["choices"][0]["finish_reason"] == choice["finish_reason"]
        )
        return said, choice["finish_reason"]

    def say(self, *pieces, then=0):
        """Fields that make the reply start with these tokens."""
        return script([self.id(piece) for piece in pieces]) | {
            "max_tokens": len(pieces) + then,
            "temperature": 0,
        }


@pytest.fixture(scope="module")
def started():
    with ExitStack() as stack:
        yield stack, {}


@pytest.fixture
def agent(request, started, tmp_path_factory):
    (stack, agents), family = started, request.param
    if family not in agents:
        peer = request.getfixturevalue("peer_models") if FAMILIES[family][0] else None
        folder = write_tool_model(tmp_path_factory.mktemp("agent"), family, peer)
        agents[family] = Agent(family, folder, stack.enter_context(Server(folder, "--threads", 1)))
    return agents[family]


def check_call(called):
    arguments = json.loads(called["arguments"])
    if called["name"] == "wait":
        assert arguments in ({"long": True}, {"long": False})
    else:
        assert called["name"] == "look" and set(arguments) == {"zone", "at"}
        assert arguments["zone"] in ("añil", 'a "b"\n') and arguments["at"] in (1.5, 2)


def named(name):
    return {"type": "function", "function": {"name": name}}


@families()
def test_the_openai_package_finishes_a_loop_whose_every_round_hits(agent):
    sdk, messages, known = client(agent.server), list(QUESTION), 0
    fields = {"model": "any", "tools": [LOOK, WAIT], "reasoning_effort": "none", "seed": 1}
    fields |= {"extra_body": {"cache_salt": str(uuid.uuid4())}}
    for spacing in [None, (",", ":"), (" , ", " : ")]:
        with sdk.chat.completions.stream(
            messages=messages,
            tool_choice="required",
            parallel_tool_calls=False,
            stream_options={"include_usage": True},
            **fields,
        ) as events:
            kinds = [event.type for event in events]
            reply = events.get_final_completion()
        assert kinds.count("tool_calls.function.arguments.delta") > (
            2 if agent.family in HYBRIDS else 5
        )
        assert reply.choices[0].finish_reason == "tool_calls"
        assert reply.usage.prompt_tokens_details.cached_tokens >= known
        # Nemo's template writes an id after the arguments, where the stream has sent its own.
        tail = len(', "id": "123456789"}]') if agent.family == "nemo" else 0
        known = reply.usage.total_tokens - 1 - tail
        said = reply.choices[0].message.model_dump()
        [call] = said["tool_calls"]
        check_call(call["function"])
        if spacing:
            arguments = json.loads(call["function"]["arguments"])
            call["function"]["arguments"] = json.dumps(arguments, separators=spacing)
        messages += [said, message("tool", "Nobody.", tool_call_id=call["id"])]
    last = sdk.chat.completions.create(
        messages=messages, tool_choice="none", max_tokens=5, **fields
    )
    assert last.usage.prompt_tokens_details.cached_tokens >= known
    assert last.choices[0].message.tool_calls is None


@families()
def test_required_calls_end_though_the_model_would_go_on(agent):
    bias = {str(agent.end): -100, str(agent.id("]")): -100}
    said, reason = agent.choice(tool_choice="required", logit_bias=bias, reasoning_effort="none")
    calls = said["tool_calls"]
    assert (said["content"], reason) == (None, "tool_calls")
    assert (
        len({call["id"] for call in calls})
        == len(calls)
        == (1 if agent.family in ("llama3", "gpt-oss") else 8)
    )
    for call in calls:
        check_call(call["function"])


@families("chatml")
def test_a_line_break_after_a_call_forces_no_other(agent):
    bias = {str(agent.id("Ċ")): 100, str(agent.end): 50}
    said, reason = agent.choice(tool_choice="required", logit_bias=bias)
    assert (said["content"], len(said["tool_calls"]), reason) == (None, 1, "tool_calls")


@families("chatml")
def test_a_choice_narrows_the_functions_but_not_the_prompt(agent):
    def allowed(name):
        return {
            "type": "allowed_tools",
            "allowed_tools": {"mode": "required", "tools": [named(name)]},
        }

    agent.send(max_tokens=0)
    for name in ("look", "wait"):
        for choice in (named(name), allowed(name)):
            reply = agent.send(tool_choice=choice, n=2)
            assert reply["cache"]["computed_tokens"] == 1
            for calls in (each["message"]["tool_calls"] for each in reply["choices"]):
                assert {call["function"]["name"] for call in calls} == {name}
                assert len(calls) == 1 or choice["type"] == "allowed_tools"


@families(*OPENERS)
def test_under_auto_a_call_is_valid_once_it_has_begun_and_none_bars_it(agent):
    # The penalty soon brings the tilde below the marker.
    bias = {str(agent.id("~")): 100, str(agent.id(OPENERS[agent.family])): 90}
    bias[str(agent.id("]"))] = -100  # Granite's list is not to be empty
    fields = {"logit_bias": bias, "temperature": 0, "frequency_penalty": 2}
    fields["parallel_tool_calls"] = False
    said, reason = agent.choice(**fields)
    assert set(said["content"]) == {"~"} and reason == "tool_calls"
    [call] = said["tool_calls"]
    check_call(call["function"])
    fields |= {"tool_choice": "none", "max_tokens": 20, "skip_special_tokens": False}
    said, reason = agent.choice(**fields)
    assert (said["content"], "tool_calls" in said, reason) == ("~" * 20, False, "length")


@families("granite")
def test_granites_empty_list_forces_no_call_and_is_followed_by_an_answer(agent):
    def choice(**more):
        wishes = ["<|tool_call|>", "<|end_of_text|>", "]"]
        bias = {str(agent.id(wish)): 100 - 20 * rank for rank, wish in enumerate(wishes)}
        return agent.choice(logit_bias=bias, temperature=0, **more)

    said, reason = choice()
    assert (said["content"], "tool_calls" in said, reason) == ("]", False, "stop")
    said, reason = choice(response_format=ANSWER)
    assert (json.loads(said["content"]), reason) == ({"ok": True}, "stop")
    assert choice(tool_choice=named("wait"))[1] == "tool_calls"


@families("granite")
@pytest.mark.parametrize("choice", ["auto", "required"])
def test_granite_3_1_spells_its_marker_and_still_hits(agent, peer_models, tmp_path, choice):
    folder = write_tool_model(tmp_path, "granite", peer_models)
    source = (peer_models / "templates" / f"{FAMILIES['granite'][0]}.jinja").read_text()
    (folder / "chat_template.jinja").write_text(source.replace("only with", "with"))
    tokenizer = byte_tokenizer("granite")
    tokenizer.add_tokens(["<tool_call>"])  # so that a bias can make the model spell it
    tokenizer.save(str(folder / "tokenizer.json"))
    bias = {str(tokenizer.token_to_id("<tool_call>")): 100, str(agent.id("]")): -100}
    body = agent.body(tool_choice=choice, logit_bias=bias, parallel_tool_calls=False)
    with Server(folder, "--threads", 1) as server:
        first = server.call(CHAT, body)
        said = first["choices"][0]["message"]
        loop = [*QUESTION, said, message("tool", "Nobody.")]
        barred = server.call(
            CHAT, body | {"messages": loop, "tool_choice": "none", "max_tokens": 3}
        )
    check_call(said["tool_calls"][0]["function"])
    assert said["content"] is None and cached(barred) >= first["usage"]["total_tokens"] - 1
    assert "<tool_call>" not in barred["choices"][0]["message"]["content"]


@families("chatml")
def test_a_limit_loses_no_text(agent):
    fields = {"tool_choice": named("wait")}
    head = '<tool_call>\n{"name": "wait", "arguments": '
    said, reason = agent.choice(max_tokens=len(head), **fields)
    assert (said["content"], "tool_calls" in said, reason) == (head, False, "length")
    said, reason = agent.choice(max_tokens=len(head) + 4, **fields)
    assert (said["tool_calls"][0]["function"]["arguments"], reason) == ('{"lo', "length")


@families("coder", "lfm2")
def test_other_apis_get_xml_and_python_arguments_as_json(agent):
    look = LOOK["function"]
    body = {"messages": QUESTION[1:], "max_tokens": 900, "seed": 1}
    body |= {"tools": [{"name": "look", "input_schema": look["parameters"]}]}
    body |= {"tool_choice": {"type": "tool", "name": "look"}}
    [block] = agent.server.call("/v1/messages", body)["content"]
    check_call({"name": block["name"], "arguments": json.dumps(block["input"])})
    body = {"input": "Hi", "tools": [{"type": "function"} | look], "tool_choice": "required"}
    check_call(agent.server.call("/v1/responses", body | {"seed": 1})["output"][0])


@families("small3.2")
def test_text_held_for_a_stop_string_keeps_its_place_among_control_tokens(agent):
    for skip in (True, False):
        fields = {"stop": ["wait!", "]!"], "skip_special_tokens": skip}
        said, reason = agent.choice(tool_choice=named("wait"), **fields)
        assert (said["content"], reason) == (None, "tool_calls")


@families("chatml", "llama3")
def test_with_a_response_format_the_reply_is_a_call_or_that_json(agent):
    def choice(bias):
        letters = {str(agent.id(letter)): bias for letter in "<n"}
        return agent.choice(response_format=ANSWER, logit_bias=letters | {str(agent.id("Ġ")): -100})

    said, reason = choice(100)
    assert reason == "tool_calls" and said["content"] is None
    said, reason = choice(-100)
    assert (json.loads(said["content"]), reason) == ({"ok": True}, "stop")


@families("qwen3")
def test_reasoning_comes_apart_and_is_taken_back(agent):
    thought = agent.say("<think>", "~", "</think>", "^")
    said, _ = agent.choice(tools=None, **thought)
    assert (said["reasoning_content"], said["content"]) == ("~", "^")
    said, _ = agent.choice(tools=None, reasoning_effort="none", **agent.say("~"))
    assert "reasoning_content" not in said and said["content"] == "~"

    thought = agent.say("<think>", "~", "</think>", then=200)
    said, _ = agent.choice(tools=None, response_format=ANSWER, **thought)
    assert (said["reasoning_content"], json.loads(said["content"])) == ("~", {"ok": True})
    said, reason = agent.choice(tool_choice=named("wait"), **thought)
    assert (said["reasoning_content"], reason) == ("~", "tool_calls")

    def prompt(said, *later):
        step = [said, message("tool", "Nobody.")]
        tokens = agent.server.call("/tokenize", agent.body([*QUESTION, *step, *later]))["tokens"]
        return agent.server.call("/detokenize", {"tokens": tokens})["content"]

    assert "<think>\n~\n</think>\n\n<tool_call>" in prompt(said)
    assert prompt(said | {"reasoning_content": None, "reasoning": "~"}) == prompt(said)
    assert "~" not in prompt(said, message("user", "And now?"))


@families("qwen3")
def test_reasoning_tokens_end_with_the_block(agent):
    body = {"input": "Hi", "tools": [{"type": "function", "name": "f"}], "tool_choice": "required"}
    body |= agent.say("<think>", "~", "</think>") | {"max_output_tokens": 60}
    del body["max_tokens"]
    reply = agent.server.call("/v1/responses", body)
    assert [item["type"] for item in reply["output"]][:2] == ["reasoning", "function_call"]
    assert reply["usage"]["output_tokens_details"]["reasoning_tokens"] == 3


@families("qwen3")
def test_a_new_question_drops_the_thoughts_and_hits_up_to_them(agent):
    fields = {"cache_salt": str(uuid.uuid4()), "max_tokens": 2, "logprobs": True}
    said = message("assistant", "Nobody.", reasoning_content="Let me see.")
    first = agent.send(**fields | {"max_tokens": 0})
    agent.send([*QUESTION, said], **fields)
    later = [*QUESTION, said, message("user", "And now?")]
    reply = agent.send(later, **fields)
    assert (
        cached(reply) == first["usage"]["prompt_tokens"] and reply["cache"]["miss"]["message"] == 2
    )
    assert reply["choices"] == agent.send(later, reuse="off", **fields)["choices"]


@families("llama3")
def test_a_variable_fixes_llamas_date(agent):
    def send(date):
        return agent.send(max_tokens=1, chat_template_kwargs={"date_string": date})

    send("1 May")
    assert cached(send("2 May")) < 100 and send("1 May")["cache"]["computed_tokens"] == 1


@families("chatml")
def test_swapped_tools_are_a_miss_that_shifting_mends(agent):
    fields = {"max_tokens": 1, "cache_salt": str(uuid.uuid4())}
    with Server(agent.folder, "--threads", 1, "--allow-shift") as server:
        server.call(CHAT, agent.body(**fields))
        swapped = agent.body(tools=[WAIT, LOOK], **fields)
        shifted = server.call(CHAT, swapped | {"reuse": "shift"})["cache"]
        exact = server.call(CHAT, swapped)["cache"]
    assert exact["miss"]["reason"] == "diverged" and exact["computed_tokens"] > 600
    assert shifted["computed_tokens"] < exact["computed_tokens"] / 4


@families("chatml")
def test_a_schema_that_cannot_be_enforced_is_refused_only_under_strict(agent):
    odd = {"k": {"not": {"type": "null"}}}
    error = refusal(agent.server, CHAT, agent.body(tools=[LOOK, function("f", odd, strict=True)]))
    assert error["param"] == "tools[1].function.parameters" and "not" in error["message"]
    for properties in (odd, {"k": {"$ref": "#/nowhere"}}):
        agent.send(tools=[function("f", properties)], tool_choice="required", max_tokens=60)
    said, _ = agent.choice(tools=[named("now")], tool_choice=named("now"))
    assert said["tool_calls"][0]["function"] == {"name": "now", "arguments": "{}"}


@families("chatml")
def test_schemas_too_large_to_enforce_still_allow_calls(agent):
    huge = function("f", {f"k{index}": {} for index in range(2100)})["function"]["parameters"]
    tool = {"type": "function", "function": {"name": "f", "parameters": huge}}
    body = agent.body(tools=[tool, LOOK], tool_choice="required")
    agent.server.call("/tokenize", body)
    tool["function"]["strict"] = True
    assert refusal(agent.server, "/tokenize", body)["param"] == "tools[0].function.parameters"


def defined(**members):
    return {"tools": [LOOK, {"type": "function", "function": {"name": "f"} | members}]}


def test_a_bad_definition_is_refused_by_name(tiny_server):
    allowed = {"type": "allowed_tools", "allowed_tools": {"mode": "auto", "tools": [named("f")]}}
    for fields, param in [
        ({"tools": [1]}, "tools[0]"),
        ({"tools": [{"type": "web_search"}]}, "tools[0].type"),
        ({"tools": [{"type": "function", "name": "f"}]}, "tools[0].function"),
        ({"tools": [named(f"f{index}") for index in range(1025)]}, "tools"),
        *((defined(name=name), "tools[1].function.name") for name in (None, "", 'a"', "look")),
        (defined(name="a" * 129), "tools[1].function.name"),
        (defined(description=1), "tools[1].function.description"),
        (defined(parameters="{}"), "tools[1].function.parameters"),
        (defined(parameters={"type": "string"}), "tools[1].function.parameters.type"),
        (defined(strict="yes"), "tools[1].function.strict"),
        (defined() | {"tool_choice": named("g")}, "tool_choice.function.name"),
        ({"tool_choice": allowed}, "tool_choice.allowed_tools.tools[0].function.name"),
    ]:
        assert refusal(tiny_server, CHAT, {"messages": QUESTION} | fields)["param"] == param


def test_run_prints_reasoning_apart_from_the_answer(tmp_path):
    folder = write_tool_model(tmp_path, "chatml")
    flags = ["run", "-m", folder, "-t", 1, "--temperature", 0, "--max-tokens", 9, "Hello"]
    (folder / "chat_template.jinja").write_text("{{ messages[0].content }}<think>")
    thought = reprise(*flags, errors="replace")
    (folder / "chat_template.jinja").write_text("{{ messages[0].content }}")
    plain = reprise(*flags[:-1], "Hello<think>", errors="replace")
    assert thought.returncode == 1 and thought.stdout == "\n" and len(plain.stdout) > 3
    assert "there is no answer" in thought.stderr and "--max-tokens" in thought.stderr
    assert all(letter in thought.stderr for letter in plain.stdout if letter.isalnum())


def test_the_real_small_model_ends_its_required_calls(small_model):
    tool = function("get_weather", {"city": {"type": "string"}})
    body = {"messages": [message("user", "What is the weather in Paris?")], "tools": [tool]}
    with Server(small_model, "--threads", 1) as server:
        reply = server.call(CHAT, body | {"tool_choice": "required", "temperature": 0})
    choice = reply["choices"][0]
    assert choice["finish_reason"] == "tool_calls"
    assert (
        "Paris" in json.loads(choice["message"]["tool_calls"][0]["function"]["arguments"])["city"]
    )
