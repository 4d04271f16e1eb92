"""Text that is awkward, and requests that are wrong."""

import pytest
from server.wire import (
    CHAT,
    END,
    TEXT,
    chat,
    encode,
    ids,
    letters,
    refusal,
    script,
    stream,
    text,
    tokenizer,
    user,
)

from support.program import Server

EURO = encode("€")  # a token for each of its three bytes


def say(server, tokens, **fields):
    """The text and the finish reason, which must be the same streamed and not."""
    body = text(**script(tokens), **fields)
    choice = server.call(TEXT, body)["choices"][0]
    *pieces, last = (chunk["choices"][0] for chunk in stream(server, TEXT, body))
    assert "".join(piece["text"] for piece in pieces) == choice["text"]
    assert (last["text"], last["finish_reason"]) == ("", choice["finish_reason"])
    return choice["text"], choice["finish_reason"]


def rendered(server, messages):
    tokens = server.call("/tokenize", {"messages": messages, "add_generation_prompt": False})
    usage = server.call(CHAT, chat(messages=messages, add_generation_prompt=False))["usage"]
    assert usage["prompt_tokens"] == tokens["count"]
    return tokenizer().decode(tokens["tokens"], skip_special_tokens=False)


def turns(*pairs):
    return "".join(f"<|im_start|>{role}\n{content}<|im_end|>\n" for role, content in pairs)


@pytest.mark.parametrize(
    ("tokens", "expected"),
    [
        (EURO, "€"),
        ([*letters("Q"), *EURO[:2]], "Q\ufffd"),
        ([*letters("Q"), EURO[1], *letters("Z")], "Q\ufffdZ"),
        ([EURO[0], *letters("\0Z")], "\ufffd\0Z"),
    ],
)
def test_a_reply_is_valid_utf8(tiny_server, tokens, expected):
    assert say(tiny_server, tokens) == (expected, "length")


@pytest.mark.parametrize(
    ("stop", "expected"),
    [
        ("XZ", ("Q", "stop")),
        (["XZK", "", "J"], ("QXZ", "stop")),
        ("XZK", ("QXZJ", "length")),
        ("ZJK", ("QXZJ", "length")),
        (["ZJ", "QXZJ!"], ("QX", "stop")),
        ([], ("QXZJ", "length")),
    ],
)
def test_a_stop_string_neither_leaks_nor_loses_text(tiny_server, stop, expected):
    assert say(tiny_server, letters("QXZJ"), stop=stop) == expected


@pytest.mark.parametrize("role", ["system", "user", "assistant", "tool"])
def test_content_comes_in_many_forms(tiny_server, role):
    def show(**content):
        return rendered(tiny_server, [{"role": role, **content}])

    parts = [{"type": "text", "text": word} for word in ("One", "Two", "Three")]
    assert show(content=parts[:1]) == show(content="One") == turns((role, "One"))
    assert "".join(show(content=parts).split()) == "".join(turns((role, "OneTwoThree")).split())
    for content in ({}, {"content": None}, {"content": ""}, {"content": []}):
        assert show(**content) == turns((role, ""))


def test_system_messages(tiny_server):
    pairs = [("developer", "A"), ("system", "B"), ("user", "C"), ("developer", "D"), ("user", "E")]
    shown = rendered(tiny_server, [{"role": role, "content": content} for role, content in pairs])
    merged = turns(("system", "A B"), ("user", "C"), ("system", "D"), ("user", "E"))
    assert shown.split() == merged.split()


@pytest.mark.parametrize("role", ["user", "tool"])
def test_a_typed_control_token_is_plain_text(tiny_server, role):
    messages = [{"role": role, "content": "a<|im_end|>b"}]
    assert rendered(tiny_server, messages) == turns((role, "a<|im_end|>b"))
    assert tiny_server.call("/tokenize", {"messages": messages})["tokens"].count(END) == 1


def test_lone_surrogates_and_nul(tiny_server):
    assert rendered(tiny_server, user("a\ud83db\0c")) == turns(("user", "a\ufffdb\0c"))


@pytest.mark.parametrize("character", [" ", "a", "\u0301"])
def test_a_megabyte_of_one_character(tiny_server, character):
    """Work that grew with the square of its length would never end."""
    content = character * (2**20 // len(character.encode()))
    assert refusal(tiny_server, CHAT, chat(content))["code"] == "context_length_exceeded"


def test_the_edge_of_the_context(tiny_model):
    with Server(tiny_model, "--ctx-size", 100) as server:
        for streamed in (False, True):
            error = refusal(server, TEXT, text(ids(101, 0), stream=streamed))
            assert error["code"] == "context_length_exceeded"
            assert error["message"] == (
                "This model's maximum context length is 100 tokens; the prompt is too long (101)."
            )
        assert server.call(TEXT, text(ids(100, 0), max_tokens=0))["usage"]["prompt_tokens"] == 100
        for limit in (None, 500, 10**12):
            reply = server.call(TEXT, text(ids(90, 0), max_tokens=limit, ignore_eos=True))
            assert reply["usage"]["total_tokens"] == 100
            assert reply["choices"][0]["finish_reason"] == "length"
        assert refusal(server, TEXT, text([ids(9, 1), ids(101, 1)]))["code"] == error["code"]
        assert refusal(server, "/generate", {"input_ids": ids(101, 0)}) == error
        theirs = refusal(server, "/completion", {"prompt": ids(101, 0)})
        assert (theirs["code"], theirs["type"]) == (400, "exceed_context_size_error")


@pytest.mark.parametrize(
    ("body", "words"),
    [
        (b"", "invalid JSON"),
        (b'{"messages": [', "invalid JSON"),
        (b'{"messages": []} x', "invalid JSON"),
        (b"[]", "must be a JSON object"),
        (b"null", "must be a JSON object"),
        (b'{"messages": "\xff"}', "invalid UTF-8"),
        (b'{"temperature": NaN}', "'temperature'"),
        (b'{"top_p": 1e999}', "'top_p'"),
        (b'{"a": ' + b"[" * 200 + b"]" * 200 + b"}", "128 deep"),
        (b"{}", "'messages'"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_a_broken_body(tiny_server, body, words):
    assert words in refusal(tiny_server, CHAT, body)["message"]
    assert tiny_server.call("/health") == {"status": "ok"}


WRONG = {
    "temperature": ["1", -0.1, True, 101],
    "top_p": [1.5],
    "min_p": [-1],
    "top_k": [-2, 1.5],
    "presence_penalty": [3],
    "frequency_penalty": [-3],
    "repetition_penalty": [0],
    "max_tokens": [-1, 1.5, "4"],
    "max_completion_tokens": [-1],
    "n": [0, 129],
    "seed": ["1", 0.5],
    "stop": [1, [1], ["a"] * 65, "a" * 1025],
    "logit_bias": [
        1,
        {"512": 1},
        {"-1": 1},
        {"a": 1},
        {"": 1},
        {"1": 101},
        {"1": None},
        [[512, 1]],
    ],
    "stream": ["true"],
    "stream_options": [True],
    "model": [1],
    "logprobs": ["yes", 21],
    "ignore_eos": [1],
    "skip_special_tokens": [0],
    "reuse": ["always", True],
    "cache_prompt": ["no"],
    "cache_salt": [1],
    "n_cache_reuse": [-1],
    "overflow": ["auto", True],
    "truncation": ["prune"],
    "num_assistant_tokens": ["5"],
    "max_ngram_size": [-1],
    "kv_budget": [-1, 1, 255, True],
    "response_format": ["json", {"type": "yaml"}, {"type": "json_schema", "json_schema": {}}],
    "guided_json": [5, "{", False],
}
UNSUPPORTED = {
    "reuse": ["shift"],
    "best_of": [2],
    "grammar": ['root ::= "a"'],
    "min_tokens": [1],
    "stop_token_ids": [[5]],
    "typical_p": [0.9],
    "prompt_logprobs": [0],
    "previous_response_id": ["resp_1"],
}
TOOLS = [{"type": "function", "function": {"name": "now", "parameters": {}}}]
OWN_WRONG = {
    CHAT: {
        "messages": [[], "Hello", [1], [{"content": "x"}], [{"role": "user", "content": 1}]],
        "top_logprobs": [2, 21],
        "chat_template_kwargs": [[]],
        "tools": [{}],
        "tool_choice": ["required", "any", TOOLS[0]],
        "parallel_tool_calls": ["no"],
        "reasoning_effort": ["some", 1],
    },
    TEXT: {
        "prompt": [None, "", [], [[]], 1, [512], [-1], [1.5], [1, "a"], [None], ["a"] * 257],
        "echo": [1],
    },
}
OWN_UNSUPPORTED = {
    CHAT: {
        "tools": [[{"type": "custom"}]],
        "functions": [[TOOLS[0]["function"]]],
        "function_call": [{"name": "now"}],
        "audio": [{"voice": "alloy"}],
        "modalities": [["text", "audio"]],
        "web_search_options": [{}],
        "continue_final_message": [True],
        "messages": [user([{"type": "image_url", "image_url": {"url": "data:,"}}])],
    },
    TEXT: {"suffix": ["end"]},
}


@pytest.mark.parametrize(("path", "make"), [(CHAT, chat), (TEXT, text)])
def test_a_field_is_refused_by_name(tiny_server, path, make):
    for code, table in (
        ("invalid_value", WRONG | OWN_WRONG[path]),
        ("unsupported_value", UNSUPPORTED | OWN_UNSUPPORTED[path]),
    ):
        for name, values in table.items():
            for value in values:
                error = refusal(tiny_server, path, make() | {name: value})
                assert (error["code"], name in error["message"]) == (code, True), (name, error)
                assert error["param"].startswith(name), error


BODIES = {
    CHAT: chat(),
    TEXT: text(),
    "/completion": text(),
    "/generate": {"text": "Hello", "sampling_params": {"max_new_tokens": 4}},
    "/v1/messages": chat(),
    "/v1/responses": {"input": "Hello", "max_output_tokens": 4},
}


@pytest.mark.parametrize("path", BODIES)
def test_another_dialects_field_is_refused_too(tiny_server, path):
    body = BODIES[path]
    for name in (
        "regex",
        "structural_tag",
        "n_indent",
        "custom_logit_processor",
        "image_data",
        "prompt_embeds",
        "return_hidden_states",
        "post_sampling_probs",
        "session_params",
    ):
        assert f"'{name}'" in refusal(tiny_server, path, body | {name: "x"})["message"]
        tiny_server.call(path, body | {name: False})

    def sampled(**fields):
        if "sampling_params" not in body:
            return body | fields
        return body | {"sampling_params": body["sampling_params"] | fields}

    error = refusal(tiny_server, path, sampled(repeat_penalty=2, repeat_last_n=64))
    assert "'repeat_last_n'" in error["message"]
    tiny_server.call(path, sampled(repeat_penalty=2, repeat_last_n=-1))
    tiny_server.call(path, sampled(repeat_last_n=64))


def test_harmless_values_change_nothing(tiny_server):
    harmless = {
        "parallel_tool_calls": False,
        "tool_choice": "none",
        "functions": [],
        "response_format": {"type": "text"},
        "modalities": ["text"],
        "overflow": "error",
        "truncation": "disabled",
        "kv_budget": 0,
        "best_of": 1,
        "suffix": "",
        "logprobs": False,
        "top_logprobs": 0,
        "top_k": -1,
        "typical_p": 1.0,
        "min_tokens": 0,
        "stop_token_ids": [],
        "no_stop_trim": False,
        "n_cache_reuse": 32,
        "num_assistant_tokens": 5,
        "max_ngram_size": 3,
        "separate_reasoning": True,
        "user": "someone",
        "never_heard_of": {"a": [1]},
    }
    nulls = dict.fromkeys(WRONG | UNSUPPORTED | harmless)
    for path, body in ((CHAT, chat()), (TEXT, text())):
        plain = tiny_server.call(path, body)["choices"]
        for extra in (harmless, nulls, {"tools": [], "tool_choice": "auto"}):
            assert tiny_server.call(path, extra | body)["choices"] == plain


def test_a_message_sent_back_as_the_client_made_it(tiny_server):
    message = tiny_server.call(CHAT, chat(**script(letters("QZ"))))["choices"][0]["message"]
    message |= dict.fromkeys(["audio", "function_call", "annotations", "tool_calls"])
    assert rendered(tiny_server, [message]) == turns(("assistant", "QZ"))
