"""SGLang's /generate and llama.cpp's /completion."""

import pytest
from server.wire import END, TEXT, encode, events, ids, letters, refusal, script, stream, text


def generate(server, parameters=None, **body):
    defaults = {"temperature": 0, "max_new_tokens": 5, "ignore_eos": True}
    return server.call("/generate", body | {"sampling_params": defaults | (parameters or {})})


def test_generate_agrees_with_openai(tiny_server):
    sampling = {"temperature": 0.7, "top_k": 40, "top_p": 0.9, "frequency_penalty": 0.5}
    body = text(
        **sampling, seed=4, max_tokens=5, ignore_eos=True, return_token_ids=True, logprobs=0
    )
    expected = tiny_server.call(TEXT, body)["choices"][0]
    for prompt in ({"text": "Hello"}, {"input_ids": encode("Hello")}):
        reply = generate(
            tiny_server, sampling | {"sampling_seed": 4}, **prompt, return_logprob=True
        )
        meta = reply["meta_info"]
        assert (reply["text"], reply["output_ids"]) == (expected["text"], expected["token_ids"])
        scores = zip(expected["logprobs"]["token_logprobs"], expected["token_ids"], strict=True)
        assert meta["output_token_logprobs"] == [[score, token, None] for score, token in scores]
        assert meta["input_token_logprobs"] == []
        assert meta["finish_reason"] == {"type": "length", "length": 5}
        assert (meta["prompt_tokens"], meta["completion_tokens"]) == (len(encode("Hello")), 5)
        assert meta["cached_tokens"] == reply["cache"]["prefix_tokens"] == meta["prompt_tokens"] - 1
        assert reply["seed"] == 4


def test_a_batch_is_an_array_in_order_and_shares_its_prefix(tiny_server):
    prompts = [[*ids(200, "batch"), last] for last in (5, 6, 7)]
    replies = generate(tiny_server, input_ids=prompts, cache_salt="batch")
    assert [reply["meta_info"]["cached_tokens"] for reply in replies] == [0, 200, 200]
    for prompt, reply in zip(prompts, replies, strict=True):
        (alone,) = generate(tiny_server, input_ids=[prompt])
        assert alone["output_ids"] == reply["output_ids"]
    assert len(generate(tiny_server, text=["Hello"])) == 1
    assert len(generate(tiny_server, {"n": 2}, text="Hello")) == 2

    body = {"text": ["a", "a"], "sampling_params": [{"max_new_tokens": n} for n in (1, 0)]}
    replies = tiny_server.call("/generate", body)
    assert [len(reply["output_ids"]) for reply in replies] == [1, 0]
    assert replies[0]["seed"] != replies[1]["seed"]


def test_input_logprobs_start_where_asked(tiny_server):
    prompt = letters("QXZJK")

    def scores(start):
        fields = {
            "logprob_start_len": start,
            "top_logprobs_num": 2,
            "return_text_in_logprobs": True,
        }
        return generate(tiny_server, input_ids=prompt, return_logprob=True, **fields)["meta_info"]

    whole = scores(0)
    triples = whole["input_token_logprobs"]
    assert [triple[1:] for triple in triples] == [
        [*pair] for pair in zip(prompt, "QXZJK", strict=True)
    ]
    assert triples[0][0] is None and all(triple[0] < 0 for triple in triples[1:])
    assert [top and len(top) for top in whole["input_top_logprobs"]] == [None, 2, 2, 2, 2]
    assert [top[0] for top in whole["output_top_logprobs"]] == whole["output_token_logprobs"]
    for start in (1, 3, 4, 5, 99):
        assert scores(start)["input_token_logprobs"] == triples[start:]


def test_generate_streams_cumulatively(tiny_server):
    parameters = script(letters("QXZ")) | {"max_new_tokens": 3, "temperature": 0, "stop": "Z"}
    chunks = stream(tiny_server, "/generate", {"text": "Hello", "sampling_params": parameters})
    assert [chunk["text"] for chunk in chunks] == ["Q", "QX", "QX", "QX"]
    assert [chunk["output_ids"] for chunk in chunks[:3]] == [letters("QXZ")[:n] for n in (1, 2, 3)]
    reasons = [chunk["meta_info"]["finish_reason"] for chunk in chunks]
    assert reasons == [None, None, None, {"type": "stop", "matched": "Z"}]
    ended = generate(tiny_server, script([END]) | {"ignore_eos": False}, text="Hello")
    assert ended["meta_info"]["finish_reason"] == {"type": "stop", "matched": END}


@pytest.mark.parametrize(
    ("path", "body", "name"),
    [
        ("/generate", {}, "text"),
        ("/generate", {"text": "a", "input_ids": [1]}, "input_ids"),
        ("/generate", {"text": [1]}, "text"),
        ("/generate", {"input_ids": "a"}, "input_ids"),
        ("/generate", {"input_ids": [[1], [512]]}, "input_ids"),
        ("/generate", {"text": "a", "sampling_params": 1}, "sampling_params"),
        ("/generate", {"text": "a", "sampling_params": [{}, {}]}, "sampling_params"),
        ("/generate", {"text": "a", "sampling_params": {"max_new_tokens": -1}}, "max_new_tokens"),
        ("/generate", {"text": "a", "sampling_params": {"regex": "a+"}}, "regex"),
        ("/generate", {"text": "a", "image_data": "x"}, "image_data"),
        ("/completion", {}, "prompt"),
        ("/completion", {"prompt": [1, None]}, "prompt"),
        ("/completion", {"prompt": "a", "n_predict": -2}, "n_predict"),
        ("/completion", {"prompt": "a", "n_probs": 21}, "n_probs"),
        ("/completion", {"prompt": "a", "mirostat": 2}, "mirostat"),
        ("/completion", {"prompt": "a", "repeat_penalty": 2, "repeat_last_n": 64}, "repeat_last_n"),
    ],
)
def test_a_field_is_refused_by_name(tiny_server, path, body, name):
    error = refusal(tiny_server, path, body)
    assert f"'{name}'" in error["message"]
    assert (error["code"] == 400) == (path == "/completion")


def test_completion_takes_text_ids_and_a_mix(tiny_server):
    expected = tiny_server.call(TEXT, text("In a village", return_token_ids=True))["choices"][0]
    count = len(encode("In a village"))
    for prompt in ("In a village", encode("In a village"), ["In", *encode(" a"), " village"]):
        body = {"prompt": prompt, "n_predict": 4, "temperature": 0, "repeat_last_n": 64}
        reply = tiny_server.call("/completion", body | {"return_tokens": True, "n_probs": 2})
        assert (reply["content"], reply["tokens"]) == (expected["text"], expected["token_ids"])
        assert (reply["tokens_evaluated"], reply["tokens_predicted"]) == (count, 4)
        assert (reply["timings"]["cache_n"], reply["timings"]["prompt_n"]) == (count - 1, 1)
        tops = [entry["top_logprobs"] for entry in reply["completion_probabilities"]]
        assert [(len(top), top[0]["id"]) for top in tops] == [(2, t) for t in reply["tokens"]]
    cold = tiny_server.call("/completion", body | {"cache_prompt": False})
    assert (cold["timings"]["prompt_n"], cold["tokens"]) == (count, [])
    both = tiny_server.call("/completion", body | {"prompt": ["a", "b"], "n_predict": 0})
    assert [(reply["index"], reply["tokens_predicted"]) for reply in both] == [(0, 0), (1, 0)]


@pytest.mark.parametrize(
    ("fields", "content", "kind", "word"),
    [
        ({"n_predict": -1}, "QX", "eos", ""),
        ({"n_predict": 1}, "Q", "limit", ""),
        ({"stop": ["K", "X"]}, "Q", "word", "X"),
    ],
)
def test_completion_tells_why_it_stopped(tiny_server, fields, content, kind, word):
    body = text(**script([*letters("QX"), END])) | fields
    reply = tiny_server.call("/completion", body)
    lines = tiny_server.request("/completion", body | {"stream": True})[1].split(b"\n")
    *chunks, last = events(lines)
    assert reply["content"] == "".join(chunk["content"] for chunk in chunks) == content
    assert not any(chunk["stop"] for chunk in chunks)
    assert sum(len(chunk["tokens"]) for chunk in chunks) == reply["tokens_predicted"]
    for ending in (reply, last):
        assert (ending["stop"], ending["stop_type"], ending["stopping_word"]) == (True, kind, word)
        assert ending["cache"]["exact"]
