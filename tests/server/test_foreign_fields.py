"""Fields of SGLang, vLLM and llama.cpp that change an answer are heeded or refused."""

import pytest
from server.dialects import MESSAGES, RESPONSES
from server.wire import CHAT, TEXT, letters, refusal, script, user

GENERATE, COMPLETION = "/generate", "/completion"
BODIES = {
    CHAT: {"messages": user("Hi")},
    MESSAGES: {"messages": user("Hi")},
    RESPONSES: {"input": "Hi"},
    TEXT: {"prompt": "Hi"},
    COMPLETION: {"prompt": "Hi"},
    GENERATE: {"text": "Hi"},
}
ROUTES = pytest.mark.parametrize("path", BODIES)
USUAL_ORDER = ["penalties", "dry", "top_k", "typ_p", "top_p", "min_p", "xtc", "temperature"]


@ROUTES
def test_other_names_for_a_field_are_heeded(tiny_server, path):
    def send(**fields):
        return tiny_server.call(path, BODIES[path] | {"ignore_eos": True} | fields)

    for limit in ("n_predict", "max_new_tokens", "max_tokens"):
        assert send(**{limit: 3})["timings"]["predicted_n"] == 3
    assert send(max_tokens=2, max_new_tokens=2, n_predict=2, sampling_seed=7)["seed"] == 7
    for stop, other in ("QX", "XQ"):
        reply = send(stop=stop, stop_sequences=[other], temperature=0, **script(letters("ZQXJ")))
        assert reply["timings"]["predicted_n"] == 2
    form = {"type": "json_schema", "json_schema": {"schema": {"const": 987654321}}}
    assert "987654321" in str(send(response_format=form, max_tokens=20, ignore_eos=False))


def test_llama_cpps_names_for_samples_and_logprobs(tiny_server):
    def send(path, **fields):
        return tiny_server.call(path, BODIES[path] | {"max_tokens": 1} | fields)

    assert len(send(COMPLETION, n_cmpl=3)) == len(send(CHAT, n_cmpl=3)["choices"]) == 3
    assert len(send(COMPLETION, logprobs=2)["completion_probabilities"][0]["top_logprobs"]) == 2
    assert len(send(CHAT, n_probs=2)["choices"][0]["logprobs"]["content"][0]["top_logprobs"]) == 2
    for path in (MESSAGES, RESPONSES):
        assert "'n_cmpl'" in refusal(tiny_server, path, BODIES[path] | {"n_cmpl": 2})["message"]


def test_fields_at_the_wrong_level_of_generate(tiny_server):
    def send(**fields):
        return tiny_server.call(GENERATE, BODIES[GENERATE] | fields)["output_ids"]

    sampling = {"max_new_tokens": 5, "temperature": 2, "sampling_seed": 1, "ignore_eos": True}
    wanted = send(sampling_params=sampling)
    assert send(**sampling) == wanted
    assert send(**sampling, sampling_params={"max_new_tokens": 2}) == wanted[:2]
    for name in ("stream", "return_logprob", "logprob_start_len", "logprobs"):
        error = refusal(tiny_server, GENERATE, BODIES[GENERATE] | {"sampling_params": {name: 1}})
        assert error["param"] == name and "top of the request" in error["message"]


@ROUTES
def test_what_cannot_be_heeded_passes_only_when_it_is_off(tiny_server, path):
    body = BODIES[path] | {"max_tokens": 1, "top_k": 5, "top_p": 0.5}
    for name, on, off in [
        ("top_n_sigma", 1.5, -1),
        ("adaptive_target", 0.5, -1),
        ("min_keep", 2, 0),
        ("t_max_predict_ms", 500, -1),
        ("samplers", ["top_p", "top_k", "temperature"], USUAL_ORDER),
        ("samplers", "kt", "edskypmxt"),
        ("logits_processors", ["a.b"], []),
        ("repetition_detection", {"min_count": 3}, {}),
        ("mm_processor_kwargs", {"size": 1}, {}),
        ("logprob_token_ids", [5], []),
        ("return_tokens_as_token_ids", True, False),
        ("lora_id", "a", ""),
    ]:
        assert f"'{name}'" in refusal(tiny_server, path, body | {name: on})["message"]
        tiny_server.call(path, body | {name: off})


def test_token_ids_do_not_stand_in_for_messages(tiny_server):
    assert refusal(tiny_server, CHAT, BODIES[CHAT] | {"input_ids": [5]})["param"] == "input_ids"
