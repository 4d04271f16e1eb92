"""A model whose tokenizer puts a space before each text, as Mistral's and Llama 2's do."""

import json
import subprocess

import pytest
from chat.test_chat import Model

from support.character_models import BYTES, CONTROL, assemble, trained
from support.models import random_tensors, write_safetensors, write_tiny_model
from support.program import Server, driver, reprise

TEMPLATE = (
    "{{ bos_token }}{% for m in messages %}{% if m.role == 'user' %}[INST] {{ m.content }} [/INST]"
    "{% else %} {{ m.content }}{{ eos_token }}{% endif %}{% endfor %}"
)
QUESTION = {"role": "user", "content": "What is his name?"}


@pytest.fixture(scope="module", params=["mistral", "llama2"])
def tokenizer(request):
    letters = [token for token in trained()[0] if len(token) == 1]
    tokens = [*CONTROL, *BYTES, *letters, "▁a", "▁b", "▁▁"]
    return assemble(request.param, tokens, [("▁", "a"), ("▁", "b"), ("▁", "▁")])


@pytest.fixture(scope="module")
def model(tokenizer, tmp_path_factory):
    folder = tmp_path_factory.mktemp("prefix")
    write_tiny_model(folder, vocab_size=tokenizer.get_vocab_size())
    tensors = random_tensors(json.loads((folder / "config.json").read_text()))
    tensors["model.embed_tokens.weight"][:, 0] = 64  # so that it always says " a"
    tensors["lm_head.weight"][tokenizer.token_to_id("▁a"), 0] = 64
    write_safetensors(folder / "model.safetensors", tensors)
    tokenizer.save(str(folder / "tokenizer.json"))
    names = {"bos_token": "<s>", "eos_token": "</s>", "chat_template": TEMPLATE}
    (folder / "tokenizer_config.json").write_text(json.dumps(names))
    return folder


@pytest.fixture(scope="module")
def server(model):
    with Server(model, "-t", 1) as server:
        yield server


def only(tokenizer, token, count):
    return {"logit_bias": {tokenizer.token_to_id(token): 100}, "max_tokens": count}


def test_a_chats_reply_loses_its_space_and_comes_back_as_a_hit(server, tokenizer):
    body = {"messages": [QUESTION], **only(tokenizer, "▁a", 3)}
    first = server.call("/v1/chat/completions", body)
    message = first["choices"][0]["message"]
    assert message["content"] == "a a a"
    second = server.call("/v1/chat/completions", body | {"messages": [QUESTION, message, QUESTION]})
    cached = second["usage"]["prompt_tokens_details"]["cached_tokens"]
    assert cached >= first["usage"]["total_tokens"] - 1

    going_on = server.call("/v1/chat/completions", body | {"add_generation_prompt": False})
    assert going_on["choices"][0]["message"]["content"] == " a a a"


def test_a_prefill_takes_the_replys_space_and_its_rest_keeps_its_own(server):
    def ask(*prefill):
        messages = [QUESTION, *({"role": "assistant", "content": text} for text in prefill)]
        reply = server.call("/v1/messages", {"messages": messages, "max_tokens": 3, "top_k": 1})
        usage = reply["usage"]
        computed = usage["input_tokens"] + usage["cache_creation_input_tokens"]
        return reply["content"][0]["text"], computed

    assert ask()[0] == ask("")[0] == "a a a"
    assert ask("a a") == (" a a a", 1)


def test_run_prints_a_reply_without_its_space(model):
    assert reprise("run", "-m", model, "--top-k", 1, "--max-tokens", 3, "Hi").stdout == "a a a\n"


def test_the_library_drops_the_space_of_a_whole_text(model):
    done = subprocess.run([driver("api_text"), model, "a b"], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert done.stdout.splitlines() == [" a b", "<s> a b", "a b", "<s> a b"]


def test_the_space_does_not_move_the_ends_of_messages(tokenizer, tmp_path):
    chat = Model(tmp_path)
    chat.tokenizer = tokenizer
    messages = [{"role": "user", "content": text} for text in ("at", "he")]
    reply = chat.render(messages, "{% for m in messages %}{{ m.content }},{% endfor %}")
    assert chat.pieces(reply) == ["<s> at", ",he"]


def test_a_completion_keeps_its_space_and_its_offsets_fit_the_echo(server, tokenizer):
    for prompt in ["a b c", " a b", "a</s>b c"]:
        body = {"prompt": prompt, "echo": True, "logprobs": 0, **only(tokenizer, "▁a", 2)}
        choice = server.call("/v1/completions", body)["choices"][0]
        assert choice["text"] == prompt + " a a"
        assert choice["logprobs"]["text_offset"][-2:] == [len(prompt), len(prompt) + 2]


def test_each_spelling_of_detokenize_does_as_its_server(server, tokenizer):
    ids = server.call("/tokenize", {"prompt": "a 語 b"})["tokens"]
    assert ids == tokenizer.encode("a 語 b").ids
    texts = server.call("/detokenize", {"tokens": ids, "skip_special_tokens": True})
    assert texts == {"content": " a 語 b", "prompt": tokenizer.decode(ids)}
    assert texts["prompt"] == "a 語 b"


def test_a_chat_has_the_ids_of_its_whole_text(server, tokenizer):
    ids = server.call("/tokenize", {"messages": [QUESTION]})["tokens"]
    assert (
        ids == tokenizer.encode("<s>[INST] What is his name? [/INST]", add_special_tokens=False).ids
    )
