"""Llama's calls have no marker. However they are spaced, they are checked; other JSON is free."""

import json

import pytest
from server.wire import CHAT, script, user
from tokenizers import Tokenizer

from support.program import Server
from support.tool_models import WAIT, write_tool_model

HEADS = [
    '{"name": "wait", "parameters": ',
    '{"name":"wait","parameters":',
    '\n{\n  "name" : "wait",\n  "parameters" :  ',
    '{"type":"function","name":"wait","arguments":',
]
BAD_ARGUMENTS, OPENING = '{"long": 7}}', '{"lon'
ANSWERS = [
    '{"name":"Sancho","animals":{"parameters":{}}}',
    '{"name": "wait", "parameters": [1]}',
    '{"type": "fun", "name": "wait", "parameters": {}}',
    'É {"name": "wait", "parameters": {}}',
    ' {"naz',
]
TEXTS = [*HEADS, BAD_ARGUMENTS, OPENING, *ANSWERS]


@pytest.fixture(scope="module")
def reply_to(tmp_path_factory, peer_models):
    """Gives the choice of a model whose wish is to start with these texts."""
    folder = write_tool_model(tmp_path_factory.mktemp("bare"), "llama3", peer_models)
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    tokenizer.add_tokens(TEXTS)
    tokenizer.save(str(folder / "tokenizer.json"))

    def send(*texts, **fields):
        body = {"messages": user("Hi"), "tools": [WAIT], "temperature": 0}
        body |= script([tokenizer.token_to_id(text) for text in texts])
        return server.call(CHAT, body | fields)["choices"][0]

    with Server(folder, "--threads", 1) as server:
        yield send


@pytest.mark.model
@pytest.mark.parametrize("head", HEADS)
def test_a_call_is_valid_however_its_head_is_spaced(reply_to, head):
    choice = reply_to(head, BAD_ARGUMENTS, OPENING, max_tokens=40)
    [call] = choice["message"]["tool_calls"]
    assert json.loads(call["function"]["arguments"]) in ({"long": True}, {"long": False})


@pytest.mark.model
@pytest.mark.parametrize("answer", ANSWERS)
def test_other_json_is_an_answer(reply_to, answer):
    assert reply_to(answer)["message"]["content"] == answer


@pytest.mark.model
def test_a_stop_string_counts_in_json_that_starts_like_a_call(reply_to):
    assert reply_to(' {"naz', "~", stop="z")["message"]["content"] == ' {"na'
