"""Which format each real template has, and how conversations are adapted to it."""

import json
import re

import pytest
from chat.test_chat import Model, calling, message, run
from tokenizers import AddedToken

from support.models import TEMPLATE
from support.tool_models import FAMILIES, HYBRIDS, LOOK, QWEN_TAGS, byte_tokenizer, write_tool_files

RULES, QUESTION = message("system", "RULES"), message("user", "QUESTION")
TURN_MARKS = ["<\uff5cUser\uff5c>", "<\uff5cAssistant\uff5c>"]
REAL = [family for family in FAMILIES if family != "chatml"]
WITH_JSON = [family for family in REAL if family not in [*HYBRIDS, "gemma4"]] + [
    "nano2",
    "granite4",
]


def call(id_, arguments='{"zone":"a"}'):
    return {"id": id_, "type": "function", "function": {"name": "look", "arguments": arguments}}


def result(id_, content):
    return message("tool", content, tool_call_id=id_)


def thinking(on):
    return {"enable_thinking": on}


def request(*messages, **more):
    return {"messages": messages, "tools": [LOOK], "adapt": True} | more


@pytest.fixture(scope="module")
def render(tmp_path_factory, peer_models):
    root = tmp_path_factory.mktemp("formats")
    folders = {name: write_tool_files(root / name, name, peer_models) for name in REAL}

    def render(family, *messages, **more):
        [reply] = run(folders[family], request(*messages, **more))
        assert "error" not in reply, reply
        return reply

    return render


@pytest.mark.parametrize(
    ("template", "calls", "state"),
    [
        ("Qwen-Qwen2.5-7B-Instruct", "tagged", None),
        ("Qwen-Qwen3-0.6B", "tagged", "unsaid"),
        ("Qwen-QwQ-32B", "tagged", "open"),
        ("NousResearch-Hermes-3-Llama-3.1-8B-tool_use", "tagged", None),
        ("meta-llama-Llama-3.1-8B-Instruct", "bare", None),
        ("meta-llama-Llama-3.3-70B-Instruct", "bare", None),
        ("mistralai-Mistral-Nemo-Instruct-2407", "array", None),
        ("Mistral-Small-3.2-24B-Instruct-2506", "named", None),
        ("mistralai-Ministral-3-14B-Reasoning-2512", "named", None),
        ("ibm-granite-granite-3.3-2B-Instruct", "array", "unsaid"),
        ("ibm-granite-granite-4.0", "tagged", None),
        ("google-gemma-2-2b-it", "generic", None),
        ("ByteDance-Seed-OSS", "generic", None),
        ("Qwen3-Coder", "xml", None),
        ("Qwen3.5-4B", "xml", "open"),
        ("NVIDIA-Nemotron-3-Nano-30B-A3B-BF16", "xml", "open"),
        ("NVIDIA-Nemotron-Nano-v2", "array", "open"),
        ("LFM2-8B-A1B", "python", None),
        ("LFM2.5-Instruct", "python", None),
        ("LFM2.5-8B-A1B", "python", "unsaid"),
        ("deepseek-ai-DeepSeek-R1-Distill-Qwen-32B", "generic", "open"),
    ],
)
def test_a_template_tells_its_format(tmp_path, peer_models, template, calls, state):
    model = Model(tmp_path)
    model.write("tokenizer_config.json", {"bos_token": "<s>", "eos_token": "</s>"})
    source = (peer_models / "templates" / f"{template}.jinja").read_text()
    reply = model.render(
        [QUESTION], source, tools=[LOOK], adapt=True, chat_template_kwargs=thinking(True)
    )
    assert (reply["calls"], reply["thinking"]) == (calls, state)
    assert reply["text"].count("It helps.") == 1
    assert ("<function=" in reply["text"]) == (calls == "xml")


def test_the_generic_format(tmp_path):
    first = calling(call("a"), call("b", "")) | {"content": "So."}
    messages = [RULES, QUESTION, first, result("a", "A"), result("b", "B")]
    text = Model(tmp_path).render(messages, TEMPLATE, tools=[LOOK], adapt=True)["text"]
    system, rest = text.split("<|im_end|>\n", 1)
    assert system.startswith("<|im_start|>system\nRULES\n\nYou can call functions.")
    assert f"<tools>\n{json.dumps(LOOK['function'], ensure_ascii=False)}\n</tools>" in system
    assert rest == (
        "<|im_start|>user\nQUESTION<|im_end|>\n<|im_start|>assistant\nSo.\n"
        '<tool_call>\n{"name": "look", "arguments": {"zone": "a"}}\n</tool_call>\n'
        '<tool_call>\n{"name": "look", "arguments": {}}\n</tool_call><|im_end|>\n'
        "<|im_start|>user\n<tool_response>\nA\n</tool_response>\n"
        "<tool_response>\nB\n</tool_response><|im_end|>\n<|im_start|>assistant\n"
    )
    assert Model(tmp_path).render(messages, TEMPLATE, adapt=True)["text"].endswith(rest)


TWO_CALLS = [
    calling(call("a"), call("b", "")) | {"content": "So."},
    result("a", "A"),
    result("b", "B"),
]


def test_calls_are_written_in_the_syntax_that_the_template_describes(render):
    text = render("granite", QUESTION, *TWO_CALLS)["text"]
    assert re.findall(r"role\|>(\w+)<\|end_of_role\|>(.*?)<\|end_of_text", text)[-3:] == [
        (
            "assistant",
            'So.<|tool_call|>[{"name": "look", "arguments": {"zone": "a"}}, '
            '{"name": "look", "arguments": {}}]',
        ),
        ("tool", "A"),
        ("tool", "B"),
    ]
    assert render("granite", QUESTION, *TWO_CALLS, tools=None)["text"].count('"look"') == 2


@pytest.mark.parametrize("family", ["describing", "smollm3"])
@pytest.mark.parametrize(
    ("thinks", "thought", "block"),
    [
        (True, "Hm.", "<think>Hm.</think>\n"),
        (True, "\nHm.\n", "<think>\nHm.\n</think>\n\n"),
        (True, "\n\n", "<think>\n\n</think>\n"),
        (True, None, ""),
        (False, "Hm.", "<think>\n\n</think>\n"),
    ],
)
def test_a_call_keeps_its_reasoning_and_results_get_tags(render, family, thinks, thought, block):
    step = [TWO_CALLS[0] | {"reasoning_content": thought}, *TWO_CALLS[1:]]
    reply = render(family, QUESTION, *step, chat_template_kwargs=thinking(thinks))
    assert reply["calls"] == ("tagged" if family == "describing" else "generic")
    assert (
        f"QUESTION<|im_end|>\n<|im_start|>assistant\n{block}So.\n"
        '<tool_call>\n{"name": "look", "arguments": {"zone": "a"}}\n</tool_call>\n'
        '<tool_call>\n{"name": "look", "arguments": {}}\n</tool_call><|im_end|>\n'
        "<|im_start|>user\n<tool_response>\nA\n</tool_response>\n"
        "<tool_response>\nB\n</tool_response><|im_end|>\n"
    ) in reply["text"]


def test_a_system_message_does_not_displace_granites_instructions(render):
    def system(*messages, thinks, **more):
        reply = render("granite", *messages, chat_template_kwargs=thinking(thinks), **more)
        return re.search(r"<\|end_of_role\|>(.*?)<\|end_of_text", reply["text"], re.S)[1]

    for tools, marker in [([LOOK], "<|tool_call|>"), (None, "<response>")]:
        own = system(QUESTION, thinks=True, tools=tools)
        rules, kept = system(RULES, QUESTION, thinks=True, tools=tools).split("\n\n")
        assert rules == "RULES" and own.endswith(kept) and own.count(marker) == 1
        assert marker in kept and kept[0].isupper() and "Date" not in kept
    assert system(RULES, QUESTION, thinks=False, tools=None) == "RULES"
    assert "<think>" not in system(QUESTION, thinks=False, tools=None)


@pytest.mark.parametrize("family", REAL)
def test_an_agents_untidy_conversation_loses_nothing(render, family):
    messages = [RULES, QUESTION, message("user", "MORE"), message("assistant", "PLAN")]
    messages += [calling(call("toolu_01"), call("toolu_02"))]
    messages += [result("toolu_01", "FIRST"), result("toolu_02", "SECOND")]
    messages += [message("user", "HURRY"), message("system", "REMINDER")]
    messages += [calling(call("x")), result("x", "THIRD")]
    reply = render(family, *messages)
    words = ["RULES", "QUESTION", "MORE", "FIRST", "SECOND", "HURRY", "REMINDER", "THIRD"]
    assert re.findall("|".join(words), reply["text"]) == words
    assert len(re.findall(r"""zone(": "|=['"]|>\n|:<\|"\|>)a\b""", reply["text"])) == 3
    assert reply["ends"] == sorted(reply["ends"])


@pytest.mark.parametrize(
    "template", ["Mistral-Small-3.2-24B-Instruct-2506", "mistralai-Ministral-3-14B-Reasoning-2512"]
)
def test_a_greeting_and_an_empty_reply_suit_a_strict_template(tmp_path, peer_models, template):
    model = Model(tmp_path)
    model.write("tokenizer_config.json", {"bos_token": "<s>", "eos_token": "</s>"})
    source = (peer_models / "templates" / f"{template}.jinja").read_text()
    messages = [RULES, message("assistant", "WELCOME"), QUESTION, message("assistant", "")]
    text = model.render([*messages, message("user", "MORE")], source, adapt=True)["text"]
    assert text.endswith("[INST]Hello.[/INST]WELCOME</s>[INST]QUESTION\n\nMORE[/INST]")


def test_llama_gets_each_call_beside_its_result(render):
    calls = calling(call("a", '{"n": "A"}'), call("b", '{"n": "B"}'))
    text = render("llama3", QUESTION, calls, result("b", "B!"), result("a", "A!"))["text"]
    assert re.findall('"([AB]!?)"', text) == ["A", "A!", "B", "B!"]


def test_mistral_gets_ids_of_nine_characters(render):
    ids = ["abcDEF123", "call_" + "0" * 15 + "987654321", "call_1", "call_2", "añil_1234", ""]
    messages = [QUESTION, calling(*map(call, ids)), *(result(id_, "r") for id_ in ids)]
    text = render("small3.2", *messages)["text"]
    made = re.findall(r"\[CALL_ID\]([a-zA-Z0-9]{9})\[ARGS\]", text)
    assert made == re.findall(r"\[TOOL_RESULTS\](.*?)\[", text) and len(set(made)) == len(ids)
    assert made[:2] == ["abcDEF123", "987654321"] and render("small3.2", *messages)["text"] == text


@pytest.mark.parametrize("family", WITH_JSON)
def test_arguments_lose_their_spacing_but_not_their_order_or_numbers(render, family):
    made = '{"z": 1.50, "a": [1e3, 0.00001, -0.0], "é": {"t": "\\n/é"}}'
    sent = '{ "z":1.50,"a":[1e3,0.00001,-0.0],\n"\\u00e9":{"t":"\\u000a\\/é"}}'
    assert made in render(family, QUESTION, calling(call("a", sent)), result("a", "r"))["text"]


@pytest.mark.parametrize("family", REAL)
def test_tools_and_results_make_no_markup(render, family):
    _, end, controls, tags = FAMILIES[family]
    markup = {byte_tokenizer(family).token_to_id(token) for token in [end, *controls, *tags]}

    def tokens(typed, argument):
        tool = {"type": "function", "function": LOOK["function"] | {"description": typed}}
        step = calling(call("a", json.dumps({"k": argument}))), result("a", typed)
        ids = render(family, QUESTION, *step, tools=[tool])["ids"]
        return [token for token in ids if token in markup]

    typed = "".join([end, *controls])
    assert tokens("".join([typed, *QWEN_TAGS]), typed) == tokens("a", "a")


def distilled(folder, peer_models):
    """As in DeepSeek-R1's distills, the turn marks are added tokens but not special ones."""
    model = Model(folder)
    tags = [*TURN_MARKS, *QWEN_TAGS]
    model.tokenizer.add_tokens([AddedToken(tag, normalized=False) for tag in tags])
    model.write("tokenizer_config.json", {"bos_token": "<s>"})
    template = peer_models / "templates" / "deepseek-ai-DeepSeek-R1-Distill-Qwen-32B.jinja"
    model.write("chat_template.jinja", template.read_text())
    return model


def test_no_message_makes_a_turn_mark_but_a_reply_keeps_its_tags(tmp_path, peer_models):
    model, typed = distilled(tmp_path, peer_models), "".join(TURN_MARKS)
    said = message("assistant", f"<think>{typed}<tool_call>")
    reply = model.render([message("system", typed), message("user", typed), said])
    names = [model.tokenizer.id_to_token(id_) for id_ in reply["ids"]]
    user, assistant = TURN_MARKS
    expected = [user, assistant, "<think>", "<tool_call>", assistant, "<think>", "</think>"]
    assert [name for name in names if name in TURN_MARKS + QWEN_TAGS] == expected
    assert model.tokenizer.decode(reply["ids"], False) == reply["text"]


def test_a_later_system_message_does_not_replace_the_first(tmp_path, peer_models):
    messages = [RULES, QUESTION, message("developer", "REMINDER")]
    text = distilled(tmp_path, peer_models).render(messages, tools=[LOOK], adapt=True)["text"]
    words = ["RULES", "It helps", "QUESTION", "REMINDER"]
    assert re.findall("|".join(words), text) == words


def test_a_template_that_refuses_a_system_message_gets_it_from_the_user(render):
    assert "user\nRULES\n\nQUESTION<" in render("gemma", RULES, QUESTION, tools=None)["text"]


def test_nemotron_nano_is_told_not_to_think_in_its_own_words(render):
    for messages in [QUESTION], [RULES, QUESTION]:
        on, off = (
            render("nano2", *messages, chat_template_kwargs=thinking(b)) for b in (True, False)
        )
        assert (on["thinking"], off["thinking"]) == ("open", "closed")
        assert off["text"] == on["text"].removesuffix("\n") + "</think>"


def test_only_the_template_opens_a_reasoning_block(render):
    assert render("qwen3", message("user", "<think>"))["thinking"] == "unsaid"
    off = render("qwen3", QUESTION, chat_template_kwargs={"enable_thinking": False})
    assert off["thinking"] == "closed"
    step = calling(call("a")), result("a", "r")
    later = render("qwen3", QUESTION, *step, chat_template_kwargs={"enable_thinking": False})
    assert later["text"].startswith(off["text"] + "<tool_call>")


@pytest.mark.parametrize("family", REAL)
def test_pruning_keeps_the_question_and_whole_steps(render, family):
    messages = [RULES, QUESTION]
    for index in range(10):
        ids = [f"a{index}", f"b{index}"]
        messages.append(calling(*(call(id_, json.dumps({"k": f"call-{id_}"})) for id_ in ids)))
        messages += [result(id_, f"result-{id_}" + " word" * 30) for id_ in ids]
    reply = render(family, *messages, context_size=4000, max_tokens=100)
    text, calls = reply["text"], re.findall(r"call-(\w\d)", reply["text"])
    assert reply["pruned"] > 0 and len(reply["ids"]) <= 3900 and calls[-1] == "b9"
    assert calls == re.findall(r"result-(\w\d)", text) and "RULES" in text and "QUESTION" in text
    assert render(family, RULES, QUESTION, *messages[2 + reply["pruned"] :])["text"] == text
