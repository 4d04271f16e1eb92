"""OpenAI's routes: their shapes, and what each field does."""

import json
import math

import openai
import pytest
from server.wire import (
    CHAT,
    END,
    TEXT,
    cached,
    chat,
    client,
    encode,
    ids,
    letters,
    refusal,
    script,
    stream,
    text,
    tokenizer,
    user,
    wait_for,
)

from support.models import book
from support.program import Server

SAMPLED = {"temperature": 1, "max_tokens": 12, "ignore_eos": True, "return_token_ids": True}


def sample(server, **fields):
    return server.call(TEXT, text(**SAMPLED | {"seed": 1} | fields))["choices"][0]["token_ids"]


@pytest.mark.filterwarnings("ignore:deprecated")  # the client's view of /completions
@pytest.mark.parametrize("root", ["/v1", "/v3"])
def test_the_openai_client_chats(tiny_server, root):
    api = client(tiny_server, root=root)
    fields = {"model": "any", "messages": user("Hello"), "temperature": 0, "max_tokens": 6}
    reply = api.chat.completions.create(**fields)
    model = api.models.list().data[0]
    assert (reply.object, reply.model) == ("chat.completion", model.id)
    assert reply.id.startswith("chatcmpl-")
    assert reply.system_fingerprint == model.system_fingerprint
    assert api.models.retrieve("some/other") == model
    assert model.max_model_len == 8192
    choice = reply.choices[0]
    assert (choice.message.role, choice.finish_reason) == ("assistant", "length")
    prompt = encode("<|im_start|>user\nHello<|im_end|>\n<|im_start|>assistant\n")
    assert (reply.usage.prompt_tokens, reply.usage.total_tokens) == (len(prompt), len(prompt) + 6)

    options = {"include_usage": True}
    *chunks, last = api.chat.completions.create(**fields, stream=True, stream_options=options)
    assert chunks[0].choices[0].delta.role == "assistant"
    assert "".join(c.choices[0].delta.content or "" for c in chunks) == choice.message.content
    assert [c.choices[0].finish_reason for c in chunks] == [None] * (len(chunks) - 1) + ["length"]
    assert last.choices == []
    assert last.usage.completion_tokens == 6
    assert last.usage.prompt_tokens_details.cached_tokens == len(prompt) - 1
    assert last.usage.cache == chunks[-1].cache

    same = api.completions.create(model="any", prompt=prompt, temperature=0, max_tokens=6)
    assert (same.object, same.choices[0].text) == ("text_completion", choice.message.content)
    with pytest.raises(openai.BadRequestError) as caught:
        api.chat.completions.create(**fields, top_p=2)
    assert (caught.value.param, caught.value.type) == ("top_p", "invalid_request_error")


def test_the_cache_report_points_at_the_message_that_changed(tiny_server):
    def ask(second, **fields):
        messages = [{"role": "system", "content": "Be brief."}, *user(second), *user("Why?")]
        return tiny_server.call(CHAT, chat(messages=messages, cache_salt="report", **fields))

    first = ask("It is noon.")
    count = first["usage"]["prompt_tokens"]
    assert first["cache"] == {
        "exact": True,
        "prefix_tokens": 0,
        "shifted_tokens": 0,
        "computed_tokens": count,
        "pruned_messages": 0,
        "evicted_tokens": 0,
        "miss": {"reason": "cold", "token": 0, "message": 0},
    }
    assert first["usage"]["cache"] == first["cache"]
    again = ask("It is noon.")
    assert (again["cache"]["miss"], cached(again)) == (None, count - 1)
    assert (again["timings"]["cache_n"], again["timings"]["prompt_n"]) == (count - 1, 1)
    assert again["timings"]["predicted_n"] == 4
    for phase in ("prompt", "predicted"):
        assert all(
            again["timings"][f"{phase}_{u}"] > 0 for u in ("ms", "per_token_ms", "per_second")
        )

    changed = ask("It is late.")
    same = len(encode("<|im_start|>system\nBe brief.<|im_end|>\n<|im_start|>user\nIt is"))
    assert changed["cache"]["miss"] == {"reason": "diverged", "token": same, "message": 1}
    rest = changed["usage"]["prompt_tokens"] - same
    line = f"(cached {same}, computed {rest}; diverged at token {same} in message 1), reply 4"
    wait_for(lambda: line in tiny_server.log())

    for fields in ({"reuse": "off"}, {"cache_prompt": False}):
        off = ask("It is noon.", **fields)
        assert (off["cache"]["miss"]["reason"], cached(off)) == ("off", 0)
        assert off["choices"] == first["choices"]


def test_a_request_overrides_the_servers_reuse(tiny_model):
    with Server(tiny_model, "--reuse", "off", "--model_name", "mine") as server:
        hits = [cached(server.call(TEXT, text(ids(9, 0), reuse=r))) for r in ["exact", None] * 2]
        assert hits == [0, 0, 8, 0]
        assert server.call(TEXT, text(model="yours"))["model"] == "mine"


def test_a_limit_of_zero_fills_the_cache(tiny_server):
    prompt = ids(70, "fill")
    filled = tiny_server.call(TEXT, text(prompt, max_tokens=0, cache_salt="fill"))
    assert (filled["choices"][0]["text"], filled["usage"]["completion_tokens"]) == ("", 0)
    assert filled["cache"]["miss"] == {"reason": "cold", "token": 0, "message": None}
    assert cached(tiny_server.call(TEXT, text([*prompt, 5], cache_salt="fill"))) == 70
    (only,) = stream(tiny_server, CHAT, chat(max_completion_tokens=0))
    assert only["choices"][0]["delta"] == {"role": "assistant", "content": ""}
    assert only["choices"][0]["finish_reason"] == "length"


def test_a_drawn_seed_gives_the_reply_back(tiny_server):
    replies = [tiny_server.call(TEXT, text(**SAMPLED, seed=seed)) for seed in (None, -1)]
    assert replies[0]["choices"] != replies[1]["choices"]
    for reply in replies:
        assert 0 <= reply["seed"] < 2**53
        assert sample(tiny_server, seed=reply["seed"]) == reply["choices"][0]["token_ids"]
    for seed in (0, -7, 2**64 - 1):
        assert tiny_server.call(TEXT, text(seed=seed))["seed"] == seed


@pytest.mark.parametrize("fields", [{"top_k": 1}, {"top_p": 0}, {"top_p": 1e-6}, {"min_p": 1}])
def test_the_narrowest_filter_is_greedy(tiny_server, fields):
    assert sample(tiny_server, **fields) == sample(tiny_server, temperature=0)
    assert sample(tiny_server, **fields) != sample(tiny_server)


@pytest.mark.parametrize("name", ["presence_penalty", "frequency_penalty", "repetition_penalty"])
def test_a_penalty_lessens_repeats(tiny_server, name):
    fields = {"max_tokens": 200, "temperature": 0}
    penalized = sample(tiny_server, **fields, **{name: 2})
    assert len(set(penalized)) > len(set(sample(tiny_server, **fields)))


def test_a_bias_forces_and_bans(tiny_server):
    assert sample(tiny_server, logit_bias={"77": 100}) == [77] * 12
    first = sample(tiny_server, temperature=0)[0]
    for bias in ({str(first): -100}, [[first, False]]):
        assert first not in sample(tiny_server, temperature=0, logit_bias=bias)


def test_the_end_token_stops_and_is_hidden(tiny_server):
    def say(**fields):
        reply = tiny_server.call(
            TEXT, text(**script([*letters("Q"), END, *letters("Z")]), **fields)
        )
        choice = reply["choices"][0]
        return choice["text"], choice["finish_reason"], reply["usage"]["completion_tokens"]

    assert say() == ("Q", "stop", 2)
    assert say(ignore_eos=True) == ("QZ", "length", 3)
    assert say(ignore_eos=True, skip_special_tokens=False) == ("Q<|im_end|>Z", "length", 3)


def test_choices_differ_and_stream_under_their_index(tiny_server):
    body = chat(**SAMPLED, seed=3, n=3)
    reply = tiny_server.call(CHAT, body)
    assert len({tuple(choice["token_ids"]) for choice in reply["choices"]}) == 3
    assert reply["usage"]["completion_tokens"] == 36
    pieces = [chunk["choices"][0] for chunk in stream(tiny_server, CHAT, body)]
    for index, choice in enumerate(reply["choices"]):
        own = [piece for piece in pieces if piece["index"] == choice["index"] == index]
        assert own[0]["delta"]["role"] == "assistant"
        assert "".join(p["delta"].get("content", "") for p in own) == choice["message"]["content"]
        assert [token for piece in own for token in piece["token_ids"]] == choice["token_ids"]


def test_usage_in_a_stream_comes_when_asked_for(tiny_server):
    body = text(ids(20, "usage"), **script(letters("QXZ")))
    assert not any("usage" in chunk for chunk in stream(tiny_server, TEXT, body))
    options = {"include_usage": True, "continuous_usage_stats": True}
    chunks = stream(tiny_server, TEXT, body | {"stream_options": options})
    assert [chunk["usage"]["completion_tokens"] for chunk in chunks] == [1, 2, 3, 3, 3]
    assert {cached(chunk) for chunk in chunks} == {19}
    assert len({chunk["id"] for chunk in chunks}) == 1


def test_with_progress_the_first_chunk_has_the_report(tiny_server):
    body = text(ignore_eos=True, return_token_ids=True, stream_options={"include_progress": True})
    first, *middle, last = stream(tiny_server, TEXT, body)
    assert first["cache"] == last["cache"]
    assert middle and not any("cache" in chunk for chunk in middle)


def test_a_list_of_prompts_gives_each_its_own_choices(tiny_server):
    prompts = ["One day", "In a village"]
    fields = SAMPLED | {"seed": 5, "n": 2}
    alone = [
        c["text"] for p in prompts for c in tiny_server.call(TEXT, text(p, **fields))["choices"]
    ]
    for batch in (prompts, [encode(prompt) for prompt in prompts]):
        reply = tiny_server.call(TEXT, text(batch, **fields))
        assert [(c["index"], c["text"]) for c in reply["choices"]] == list(enumerate(alone))
        assert reply["usage"]["prompt_tokens"] == sum(len(encode(p)) for p in prompts)
        assert cached(reply) == reply["usage"]["prompt_tokens"] - 2


def test_chat_logprobs(tiny_server):
    body = chat(logprobs=True, top_logprobs=3, max_tokens=8, ignore_eos=True)
    choice = client(tiny_server).post(CHAT[3:], body=body, cast_to=object)["choices"][0]
    entries = choice["logprobs"]["content"]
    spelled = bytes(byte for entry in entries for byte in entry["bytes"])
    assert spelled.decode(errors="replace") == choice["message"]["content"]
    for entry in entries:
        values = [top["logprob"] for top in entry["top_logprobs"]]
        assert values == sorted(values, reverse=True) and len(values) == 3
        assert entry["logprob"] == values[0] and sum(map(math.exp, values)) < 1
    parts = [chunk["choices"][0]["logprobs"] for chunk in stream(tiny_server, CHAT, body)]
    assert [entry for part in parts if part for entry in part["content"]] == entries
    bare = tiny_server.call(CHAT, chat(logprobs=True))["choices"][0]["logprobs"]["content"]
    assert [entry["top_logprobs"] for entry in bare] == [[]] * 4


def test_an_echo_scores_the_prompt(tiny_server):
    prompt = "Señor, the knight"
    tokens = encode(prompt)
    body = text(prompt, echo=True, logprobs=2, **script(letters("QZ")))
    choice = tiny_server.call(TEXT, body)["choices"][0]
    scores = choice["logprobs"]
    assert choice["text"] == prompt + "QZ"
    assert {len(column) for column in scores.values()} == {len(tokens) + 2}
    assert scores["token_logprobs"][0] is None and scores["top_logprobs"][0] is None
    assert {"bytes:\\xc3", "bytes:\\xb1"} < set(scores["tokens"])
    for index, name in list(enumerate(scores["tokens"]))[1:]:
        assert scores["top_logprobs"][index][name] == scores["token_logprobs"][index]
        assert len(scores["top_logprobs"][index]) in (2, 3)
        assert name.startswith("bytes:") or choice["text"][
            scores["text_offset"][index] :
        ].startswith(name)

    pieces = [chunk["choices"][0] for chunk in stream(tiny_server, TEXT, body)]
    assert "".join(piece["text"] for piece in pieces) == choice["text"]
    for key, column in scores.items():
        assert [entry for piece in pieces for entry in piece["logprobs"][key]] == column

    whole = text(tokens + letters("QZ"), echo=True, logprobs=2, max_tokens=0)
    assert tiny_server.call(TEXT, whole)["choices"][0] == choice


def test_tokenize_and_detokenize_take_both_spellings(tiny_server):
    sentence = "Señor<|im_end|> \0end"
    tokens = encode(sentence)
    for name in ("content", "prompt"):
        reply = tiny_server.call("/tokenize", {name: sentence})
        assert reply == {"tokens": tokens, "count": len(tokens), "max_model_len": 8192}
    back = tiny_server.call("/detokenize", {"tokens": tokens})
    assert back == {"content": sentence, "prompt": sentence}
    bare = tiny_server.call("/detokenize", {"tokens": tokens, "skip_special_tokens": True})
    assert bare["content"] == "Señor \0end"
    plain = tiny_server.call("/tokenize", {"content": sentence, "parse_special": False})["tokens"]
    assert END not in plain and tokenizer().decode(plain) == sentence
    pieces = tiny_server.call("/tokenize", {"content": "Qñ", "with_pieces": True})["tokens"]
    assert [piece["piece"] for piece in pieces] == ["Q", [0xC3], [0xB1]]
    assert tiny_server.call("/tokenize", {"content": ""})["tokens"] == []
    closed = tiny_server.call("/tokenize", {"messages": user("Hi"), "add_generation_prompt": False})
    assert closed["tokens"] == encode("<|im_start|>user\nHi<|im_end|>\n")
    assert refusal(tiny_server, "/detokenize", {"tokens": [512]})["param"] == "tokens"


def test_special_tokens_and_template_variables(tiny_model, tmp_path):
    for file in tiny_model.iterdir():
        (tmp_path / file.name).write_bytes(file.read_bytes())
    definition = json.loads((tmp_path / "tokenizer.json").read_text())
    bos = "<|im_start|>"
    single = [{"SpecialToken": {"id": bos, "type_id": 0}}, {"Sequence": {"id": "A", "type_id": 0}}]
    definition["post_processor"] = {
        "type": "TemplateProcessing",
        "single": single,
        "special_tokens": {bos: {"id": bos, "ids": [1], "tokens": [bos]}},
    }
    (tmp_path / "tokenizer.json").write_text(json.dumps(definition))
    template = {"chat_template": bos + "{{ day }}{{ messages[0].content }}"}
    (tmp_path / "tokenizer_config.json").write_text(json.dumps(template))
    with Server(tmp_path) as server:

        def tokens(**body):
            return server.call("/tokenize", body)["tokens"]

        assert tokens(content="Q") == tokens(prompt="Q", add_special_tokens=False) == letters("Q")
        assert tokens(prompt="Q") == tokens(content="Q", add_special=True) == [1, *letters("Q")]
        assert tokens(messages=user("Q"), chat_template_kwargs={"day": "Z"}) == [1, *letters("ZQ")]
        assert server.call(TEXT, text("Q", add_special_tokens=False))["usage"]["prompt_tokens"] == 1
        echo = server.call(TEXT, text("QZ", echo=True, logprobs=0, max_tokens=0))["choices"][0]
        assert (echo["text"], echo["logprobs"]["text_offset"]) == ("QZ", [0, 0, 1])


def test_a_real_model_answers_and_a_second_question_reuses_the_document(small_model):
    with Server(small_model) as server:
        api = client(server)
        fields = {"model": "m", "temperature": 0, "max_tokens": 40}
        with api.chat.completions.stream(
            messages=user("What is the capital of France? Answer briefly."), **fields
        ) as events:
            choice = events.get_final_completion().choices[0]
        assert "Paris" in choice.message.content and choice.finish_reason == "stop"

        fields["max_tokens"] = 4
        document = book()[20000:22000]
        first = api.chat.completions.create(messages=user(document + "\n\nWho is he?"), **fields)
        second = api.chat.completions.create(messages=user(document + "\n\nWhere is it?"), **fields)
        assert first.cache["computed_tokens"] > 400
        assert second.cache["computed_tokens"] < 15
