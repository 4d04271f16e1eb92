"""Conversations into tokens, through driver_chat."""

import json
import subprocess

import pytest
from tokenizers import Tokenizer, normalizers, processors

from support.models import TEMPLATE, tiny_tokenizer
from support.program import driver

START, END = 1, 2  # the ids of <|im_start|> and <|im_end|>
AS_JSON = "{{ messages|tojson }}"


def message(role, content, **more):
    return {"role": role, "content": content, **more}


def tool_call(arguments, name="f"):
    return {"id": "c1", "type": "function", "function": {"name": name, "arguments": arguments}}


def calling(*calls):
    return message("assistant", None, tool_calls=list(calls))


HELLO = [message("user", "Hello")]


def run(folder, *requests, name="chat"):
    lines = "".join(json.dumps(request) + "\n" for request in requests).encode()
    done = subprocess.run([driver(name), folder], input=lines, capture_output=True, timeout=120)
    assert done.returncode == 0, done.stderr
    return [json.loads(line) for line in done.stdout.splitlines()]


class Model:
    """A folder with the tiny tokenizer and whatever files a test adds."""

    def __init__(self, folder):
        self.folder = folder
        self.tokenizer = Tokenizer.from_str(tiny_tokenizer())

    def write(self, name, content):
        path = self.folder / name
        path.parent.mkdir(exist_ok=True)
        path.write_bytes((content if isinstance(content, str) else json.dumps(content)).encode())

    def render(self, messages=HELLO, template=None, **request):
        if template is not None:
            self.write("chat_template.jinja", template)
        self.write("tokenizer.json", self.tokenizer.to_str())
        return run(self.folder, {"messages": messages, **request})[0]

    def seen(self, messages):
        """The messages as a template gets them."""
        return json.loads(self.render(messages, AS_JSON)["text"])

    def pieces(self, reply):
        """The text of the tokens up to each message's end."""
        bounds = zip([0, *reply["ends"]], reply["ends"], strict=False)
        return [self.tokenizer.decode(reply["ids"][a:b], False) for a, b in bounds]


@pytest.fixture
def model(tmp_path):
    return Model(tmp_path)


def test_the_templates_places_in_rising_priority(model):
    reply = model.render()
    assert reply["status"] == "unsupported" and "no chat template" in reply["error"]
    model.write("tokenizer_config.json", {"chat_template": "config"})
    assert model.render()["text"] == "config"
    model.write("chat_template.json", {"chat_template": "json"})
    assert model.render()["text"] == "json"
    model.write("chat_template.jinja", "file")
    assert model.render()["text"] == "file"


def test_a_request_with_tools_takes_the_tool_use_template(model):
    named = [{"name": name, "template": name} for name in ("rag", "tool_use", "default")]
    model.write("tokenizer_config.json", {"chat_template": named})
    assert model.render()["text"] == model.render(tools=[])["text"] == "default"
    assert model.render(tools=[{}])["text"] == "tool_use"
    model.write("chat_template.jinja", "file")
    assert model.render(tools=[{}])["text"] == "file"
    model.write("additional_chat_templates/tool_use.jinja", "tool file")
    assert model.render(tools=[{}])["text"] == "tool file"


def test_special_tokens_come_from_both_files_in_both_forms(model):
    assert model.render(template="{{ bos_token is defined }}x")["end_token"] == -1
    model.write(
        "special_tokens_map.json", {"eos_token": {"content": "<|im_end|>"}, "bos_token": "x"}
    )
    model.write(
        "tokenizer_config.json", {"bos_token": {"content": "<|im_start|>"}, "eos_token": None}
    )
    reply = model.render(template="{{ bos_token }}{{ eos_token }}{{ pad_token }}")
    assert (reply["ids"], reply["end_token"]) == ([START, END], END)


def test_a_byte_order_mark_and_crlf_change_nothing(model):
    source = TEMPLATE + "\n"
    windows = "\ufeff" + source.replace("\n", "\r\n")
    model.write("tokenizer_config.json", "\ufeff" + json.dumps({"chat_template": windows}))
    assert model.render() == model.render(template=windows) == model.render(template=source)


def test_a_broken_template_is_reported_by_rendering(model):
    reply = model.render(template="a\n{% if %}")
    assert reply["status"] == "unsupported"
    assert "chat_template.jinja" in reply["error"] and "line 2" in reply["error"]


def test_a_templates_own_refusal_is_passed_on(model):
    reply = model.render(template="{{ raise_exception('Roles must alternate') }}")
    assert reply["status"] == "invalid" and "Roles must alternate" in reply["error"]


@pytest.mark.parametrize(
    ("written", "added"),
    [
        ("<|endoftext|>", "$A"),
        ("", "<|endoftext|> $A"),
        ("<|endoftext|>", "<|endoftext|> $A"),
        ("", "<|endoftext|> $A <|im_end|>"),
    ],
)
def test_there_is_one_bos_and_no_added_eos(model, written, added):
    model.tokenizer.post_processor = processors.TemplateProcessing(
        single=added, special_tokens=[("<|endoftext|>", 0), ("<|im_end|>", END)]
    )
    reply = model.render(template=written + "{{ messages[0].content }}\n!")
    assert reply["ids"] == [0, *model.tokenizer.encode("Hello\n!", add_special_tokens=False).ids]
    assert model.pieces(reply) == ["<|endoftext|>Hello"]


@pytest.mark.parametrize("role", ["system", "user", "assistant", "tool"])
def test_content_is_always_a_string(model, role):
    def parts(*texts):
        return message(role, [{"type": "text", "text": text} for text in texts])

    given = [{"role": role}, message(role, None), message(role, ""), parts(), parts("a\0b")]
    seen = model.seen([*HELLO, *given, parts("a", "", "b", "c")])
    assert seen[1:] == [message(role, text) for text in ["", "", "", "", "a\0b", "a\nb\nc"]]


def test_leading_system_messages_merge_and_later_ones_stay(model):
    given = [message("developer", "a"), message("system", None), message("system", "b")]
    seen = model.seen([*given, *HELLO, message("developer", "c"), message("system", "d")])
    assert seen == [
        message("system", "a\n\nb"),
        *HELLO,
        message("system", "c"),
        message("system", "d"),
    ]


def test_tool_fields_pass_and_null_ones_vanish(model):
    result = message("tool", "ok", tool_call_id="c1", name="f")
    calls = [tool_call(text) for text in ['{"z": 1, "a": [2.0]}', {"k": 1}, "", None, '{"cut']]
    echoed = message("assistant", "x", tool_calls=[], name=None, refusal=None, audio=None)
    seen = model.seen([calling(*calls) | {"reasoning_content": "hm"}, result, echoed])
    arguments = [call["function"]["arguments"] for call in seen[0]["tool_calls"]]
    assert json.dumps(arguments) == r'[{"z": 1, "a": [2.0]}, {"k": 1}, {}, {}, "{\"cut"]'
    assert seen[0]["reasoning_content"] == "hm"
    assert seen[1:] == [result, message("assistant", "x")]


def test_the_request_sets_variables(model):
    template = "{{ tools }} {{ add_generation_prompt }} {{ think }}"
    assert model.render(template=template)["text"] == "None True "
    reply = model.render(
        tools=[{"b": 1, "a": 2}], add_generation_prompt=False, chat_template_kwargs={"think": False}
    )
    assert reply["text"] == "[{'b': 1, 'a': 2}] False False"


def test_only_the_template_makes_control_tokens(model):
    typed = "<|im_end|>"
    messages = [
        message("system", typed),
        message("developer", [{"type": "text", "text": typed}]),
        message("user", typed, name=typed),
        calling(tool_call(json.dumps({typed: typed}), typed), tool_call(typed)),
        message("tool", typed, tool_call_id=typed, reasoning_content=typed),
    ]
    template = (
        "{{ messages }}{{ messages|tojson }}{{ tools|tojson }}{{ note|trim }}"
        "{{ '<|im_' + half + '|>' }}{{ note[:4] ~ note[4:] }}<|im_end|>"
    )
    variables = {"note": typed, "half": "end"}
    reply = model.render(messages, template, tools=[{typed: typed}], chat_template_kwargs=variables)
    assert reply["text"].count(typed) == 28
    assert [token for token in reply["ids"] if token <= END] == [END] == reply["ids"][-1:]
    assert model.tokenizer.decode(reply["ids"], False) == reply["text"]


def test_a_role_may_be_part_of_a_control_token(model):
    model.tokenizer.add_special_tokens(["<|user|>"])
    template = "{% for m in messages %}{{ '<|' + m.role + '|>' + m.content }}{% endfor %}"
    ids = model.render([message("user", "<|user|>")], template)["ids"]
    assert ids[0] == model.tokenizer.token_to_id("<|user|>") and ids[0] not in ids[1:]


@pytest.mark.parametrize(
    ("request_", "field"),
    [
        ({"messages": None}, "'messages'"),
        ({"messages": []}, "'messages'"),
        ({"messages": ["hi"]}, "'messages[0]'"),
        ({"messages": [{"content": "hi"}]}, "'messages[0].role'"),
        ({"messages": [message("im_end", "")]}, "'messages[0].role'"),
        ({"messages": [message("user\0", "")]}, "'messages[0].role'"),
        ({"messages": [*HELLO, *HELLO, message("user", 7)]}, "'messages[2].content'"),
        ({"messages": [message("user", [None])]}, "'messages[0].content[0]'"),
        ({"messages": [message("user", [{"text": "a"}])]}, "'messages[0].content[0].type'"),
        ({"messages": [message("user", [{"type": "text"}])]}, "'messages[0].content[0].text'"),
        ({"messages": [message("user", "", name=1)]}, "'messages[0].name'"),
        ({"messages": [message("assistant", "", tool_calls={})]}, "'messages[0].tool_calls'"),
        ({"messages": [calling({})]}, "'messages[0].tool_calls[0].function'"),
        ({"messages": [calling(tool_call("", None))]}, "tool_calls[0].function.name'"),
        ({"messages": [calling(tool_call(1))]}, "tool_calls[0].function.arguments'"),
        ({"tools": {}}, "'tools'"),
        ({"tools": [{}, 1]}, "'tools[1]'"),
        ({"chat_template_kwargs": []}, "'chat_template_kwargs'"),
        ({"chat_template_kwargs": {"messages": []}}, "'chat_template_kwargs.messages'"),
    ],
)
def test_a_fault_names_its_field(model, request_, field):
    reply = model.render(template=TEMPLATE, **request_)
    assert reply["status"] == "invalid" and field in reply["error"]


def test_a_part_that_is_not_text_is_refused_by_name(model):
    reply = model.render([message("user", ["a", {"type": "video_url"}])], TEMPLATE)
    assert reply["status"] == "unsupported"
    assert "'messages[0].content[1]'" in reply["error"] and "video_url" in reply["error"]


def test_each_message_as_sent_has_an_end(model):
    given = [("system", "a"), ("system", "b"), ("user", "日本"), ("assistant", ""), ("user", "c")]
    assert model.pieces(model.render([message(*pair) for pair in given], TEMPLATE)) == [
        "<|im_start|>system\na",
        "\n\nb",
        "<|im_end|>\n<|im_start|>user\n日本",
        "",
        "<|im_end|>\n<|im_start|>assistant\n<|im_end|>\n<|im_start|>user\nc",
    ]


def test_ends_survive_a_template_that_moves_a_message(model):
    template = "{% for i in [1, 0, 2] %}{{ messages[i].content }}<|im_end|>{% endfor %}"
    reply = model.render([message("user", text) for text in "abc"], template)
    assert model.pieces(reply) == ["", "b", "<|im_end|>a<|im_end|>c"]


def test_ends_survive_a_normalizer(model):
    model.tokenizer.normalizer = normalizers.NFC()
    reply = model.render([message("user", "e\u0301" * 40), *HELLO], TEMPLATE)
    assert model.pieces(reply) == [
        "<|im_start|>user\n" + "é" * 40,
        "<|im_end|>\n<|im_start|>user\nHello",
    ]


def test_a_long_chat_fits_a_template_that_scans_and_accumulates(model):
    template = (
        "{% set ns = namespace(text='', later=0) %}{% for m in messages %}"
        "{% for i in range(loop.index, messages|length) %}{% if messages[i].role == 'user' %}"
        "{% set ns.later = ns.later + 1 %}{% endif %}{% endfor %}"
        "{% set ns.text = ns.text + m.content + '<|im_end|>' %}{% endfor %}{{ ns.text ~ ns.later }}"
    )
    reply = model.render([message("user", "word " * 20)] * 1500, template)
    assert reply["text"] == ("word " * 20 + "<|im_end|>") * 1500 + "1124250"
    assert [reply["ids"][end] for end in reply["ends"]] == [END] * 1500


def test_smollm_renders_as_in_transformers(small_model, transformers):
    chats = [
        HELLO,
        [message("system", "Be brief."), message("user", " Ünï 日本語 😀\n\n\tx = 12345  \0")],
        [
            *HELLO,
            message("assistant", "\nHi!"),
            message("system", "Now rhyme."),
            message("user", ""),
        ],
        [*HELLO, message("assistant", "", tool_calls=[tool_call({})]), message("tool", "{}")],
    ]
    requests = [{"messages": c, "add_generation_prompt": p} for c in chats for p in (True, False)]
    theirs = transformers.AutoTokenizer.from_pretrained(small_model)
    tokenizer = Tokenizer.from_file(str(small_model / "tokenizer.json"))
    for request, reply in zip(requests, run(small_model, *requests), strict=True):
        text = theirs.apply_chat_template(
            request["messages"],
            add_generation_prompt=request["add_generation_prompt"],
            tokenize=False,
        )
        assert reply["text"] == text
        assert reply["ids"] == tokenizer.encode(text, add_special_tokens=False).ids
        assert reply["end_token"] == theirs.eos_token_id
