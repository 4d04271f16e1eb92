"""The contract for pictures whose tokens see each other, or have positions on three axes."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from engine.test_contract import ISAS, program_for
from engine.test_media import converse, remaining
from support.generate import flush, metric
from support.media_chat import ask, encoded, user
from support.media_models import image_part, noise_png
from support.models import book
from support.program import Server
from support.vision_models import write_seeing_model

HASHES = {
    "gemma3": "9cbac146fed0de57",
    "e2b": "6b41134719aaa1d5",
    "12b": "2ed44749338b34f6",
    "26b": "7e54208b647c41e8",
    "qwen3.5": "49713e4917ec3618",
}
# Those whose pictures change how the decoder attends. Each picture is about a page of tokens.
SPECIAL = ["gemma3", "12b", "qwen3.5"]
SMALL_CACHES = {"gemma3": "1M", "12b": "1M", "qwen3.5": "1M"}
SYSTEM = {"role": "system", "content": book()[:200]}


def picture(seed):
    return image_part(noise_png(seed), "low")


def chat_with(first, second=2):
    return [SYSTEM, user("Compare ", picture(first), picture(second), " for me.")]


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    return {name: write_seeing_model(tmp_path_factory.mktemp("m"), name) for name in HASHES}


@pytest.mark.parametrize("isa", ISAS)
def test_any_instruction_set(models, isa):
    for name, want in HASHES.items():
        with Server(models[name], "--isa", isa, "-t", 1, program=program_for(isa)) as server:
            assert ask(server, chat_with(1)).bits == want, name


@pytest.mark.parametrize("name", SPECIAL)
@pytest.mark.parametrize(
    ("chunk", "threads"), [(1, 1), pytest.param(23, 3, marks=pytest.mark.long)]
)
def test_any_chunk_size_thread_count_and_company(models, name, chunk, threads):
    chats = [chat_with(3, 1), chat_with(1, 4), chat_with(1)]
    with Server(models[name], "--max-batch-tokens", chunk, "-t", threads) as server:
        with ThreadPoolExecutor(3) as pool:
            answers = list(pool.map(lambda chat: ask(server, chat), chats))
        again = ask(server, chats[-1])
        assert encoded(server)[0] == 4
    assert answers[-1].bits == again.bits == HASHES[name]
    assert again.cache["computed_tokens"] == 1


@pytest.mark.parametrize("name", SPECIAL)
def test_stored_pages_may_end_within_a_picture(models, name, tmp_path):
    """The last whole page ends in the second picture."""
    for is_stored in (False, True):
        with Server(models[name], "--cache-dir", tmp_path, "--max-batch-tokens", 16) as server:
            answer = ask(server, chat_with(1))
            assert answer.bits == HASHES[name]
            assert encoded(server)[0] == (1 if is_stored else 2)
    assert 16 < answer.cache["computed_tokens"] < 64


@pytest.mark.parametrize("name", ["gemma3", "12b"])
def test_a_budget_may_observe_a_pictures_last_tokens(models, name):
    chat = [SYSTEM, user(*map(picture, range(4)))]
    answers = set()
    for chunk in (7, 4096):
        with Server(models[name], "--max-batch-tokens", chunk) as server:
            answers |= {ask(server, chat, kv_budget=256).bits for _ in range(2)}
    assert len(answers) == 1


@pytest.mark.long
@pytest.mark.parametrize("name", SPECIAL)
def test_preemption_in_a_small_cache(models, name):
    """The choices outgrow the cache. What one has lost is computed again, pictures and all."""
    body = {
        "messages": chat_with(1),
        "max_tokens": 1500 if name == "qwen3.5" else 400,
        "temperature": 0,
        "ignore_eos": True,
    }
    body |= {"logprobs": True, "reuse": "off"}
    flags = "--image-max-tokens", 70, "--max-batch-tokens", 40, "--cache-size", SMALL_CACHES[name]
    with Server(models[name], *flags) as server:
        (alone,) = server.call("/v1/chat/completions", body)["choices"]
        choices = server.call("/v1/chat/completions", body | {"n": 6})["choices"]
        assert metric(server, "preemptions_total") > 0
    assert all(choice["logprobs"] == alone["logprobs"] for choice in choices)


def test_a_picture_in_use_stays_in_the_smallest_store(models):
    """It has room for one of these, and each takes many steps."""
    flags = "--image-max-tokens", 256, "--max-batch-tokens", 4, "--cache-size", "2M"
    chats = [[user(image_part(noise_png(seed, 512, 512)))] for seed in range(3)]
    with Server(models["qwen3.5"], *flags) as server:
        with ThreadPoolExecutor(len(chats)) as pool:
            list(pool.map(lambda chat: ask(server, chat), chats))
        assert metric(server, "media_limit_bytes") < 2 * 256 * 128 * 4
        assert encoded(server)[0] == len(chats)


@pytest.mark.long
@pytest.mark.parametrize("name", ["gemma3", "qwen3.5"])
def test_a_chat_past_its_context_encodes_each_picture_once(models, name):
    with Server(models[name], "-c", 600) as server:
        history = list(converse(server, [[f"Turn {n}: ", picture(n)] for n in range(10)]))
        assert encoded(server)[0] == 10 and history[-1][1].cache["pruned_messages"] > 8
        for messages, answer in history[1::2]:
            flush(server)
            assert ask(server, remaining(messages, answer)).bits == answer.bits


def test_the_detail_and_the_limit_choose_a_pictures_tokens(models, tmp_path):
    def counts(name, *flags):
        data = noise_png(1, 2400, 1800) if name == "qwen3.5" else noise_png(1, 400, 300)
        with Server(models[name], *flags) as server:
            bodies = [[user(image_part(data, d))] for d in ("low", "auto", "high")] + [[user("")]]
            found = [server.call("/tokenize", {"messages": body})["count"] for body in bodies]
            assert encoded(server)[0] == 0
        return [count - found[-1] - 2 for count in found[:-1]]

    assert counts("26b") == [7 * 9, 14 * 19, 28 * 38]
    assert counts("26b", "--image-max-tokens", 140) == [7 * 9, 10 * 13, 10 * 13]
    assert counts("qwen3.5") == [13 * 18, 39 * 52, 55 * 73]
