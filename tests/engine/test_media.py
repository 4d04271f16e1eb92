"""Pictures and sound under the contract, and in the cache."""

import io
import json
import re
import socket
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest
from PIL import Image

from engine.test_contract import ISAS, program_for
from engine.test_fairness import wait_until
from support.generate import flush, metric, metrics
from support.media_chat import ask, encoded, user
from support.media_models import (
    SOUND_TEMPLATE,
    image_part,
    noise_png,
    noise_samples,
    noise_wav,
    sound_part,
    wav_of,
    write_tiny_qwen2_audio,
    write_tiny_smolvlm,
    write_tiny_whisper,
)
from support.models import book
from support.program import Server, reprise

HASHES = {"sight": "142ca1e8ad5f1fc5", "hearing": "ba9ec4f9a63dbfb8"}
TILES = 5  # of each picture here
SYSTEM = {"role": "system", "content": book()[:300]}


def picture(seed):
    return image_part(noise_png(seed))


def recording(seed):
    return sound_part(noise_wav(seed, 3))


SENSES = {
    "sight": (write_tiny_smolvlm, picture, TILES),
    "hearing": (partial(write_tiny_qwen2_audio, template=SOUND_TEMPLATE), recording, 1),
}


def pinned_chat(sense):
    item = SENSES[sense][1]
    return [user("Compare ", item(1), " with ", item(2), ".")]


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    return {sense: write(tmp_path_factory.mktemp(sense)) for sense, (write, *_) in SENSES.items()}


@pytest.fixture(scope="module", params=SENSES)
def sense(request):
    return request.param


@pytest.fixture(scope="module")
def running(models, sense):
    with Server(models[sense], "--allow-shift", "--api-key", "any", "--api-key", "b") as server:
        yield server


@pytest.fixture
def server(running):
    """With an empty cache. `new()` tells how many pieces were encoded since it was last asked."""
    for key in ("any", "b"):
        running.call("/flush_cache", b"", {"Authorization": f"Bearer {key}"})
    counts = [encoded(running)[0]]

    def new():
        counts.append(encoded(running)[0])
        return counts[-1] - counts[-2]

    running.new = new
    return running


@pytest.mark.parametrize("isa", ISAS)
def test_any_instruction_set(models, sense, isa):
    with Server(models[sense], "--isa", isa, "-t", 1, program=program_for(isa)) as server:
        assert ask(server, pinned_chat(sense)).bits == HASHES[sense]


@pytest.mark.parametrize(("chunk", "threads"), [(1, 1), (23, 3), (4096, 2)])
def test_any_chunk_size_thread_count_and_company(models, sense, chunk, threads):
    item = SENSES[sense][1]
    chats = [[user(item(seed), "And this?")] for seed in (2, 3)] + [pinned_chat(sense)]
    with Server(models[sense], "--max-batch-tokens", chunk, "-t", threads) as server:
        with ThreadPoolExecutor(3) as pool:
            answers = list(pool.map(lambda chat: ask(server, chat), chats))
        again = ask(server, chats[-1])
    assert answers[-1].bits == again.bits == HASHES[sense]
    assert again.cache["computed_tokens"] == 1


def test_the_same_question_with_one_item_another_and_the_first_again(server, sense):
    _, item, pieces = SENSES[sense]
    chats = [[SYSTEM, user(item(seed), "What is this?")] for seed in (1, 2, 1)]
    first, second, repeat = (ask(server, chat) for chat in chats)
    assert server.new() == 2 * pieces
    cold = [ask(server, chat, reuse="off").bits for chat in chats]
    assert server.new() == 3 * pieces
    assert [first.bits, second.bits, repeat.bits] == cold and first.bits != second.bits
    assert first.prompt_tokens == second.prompt_tokens
    assert repeat.cache["computed_tokens"] == 1
    text_before = ask(server, [SYSTEM, user("What is this?")]).cache["prefix_tokens"]
    assert 100 < text_before <= second.cache["prefix_tokens"] <= text_before + 3
    assert second.cache["miss"] | {"token": 0} == {"reason": "diverged", "token": 0, "message": 1}


def test_an_edited_chat_encodes_nothing_again(server, sense):
    _, item, pieces = SENSES[sense]
    ask(server, [user("One ", item(1), item(2), item(1))])
    assert server.new() == 2 * pieces
    edited = [user("Two ", item(2), item(1))]
    answer = ask(server, edited)
    assert server.new() == 0 and answer.cache["exact"]
    assert answer.bits == ask(server, edited, reuse="off").bits


def test_tenants_share_nothing_and_a_flush_forgets(server, sense):
    _, item, pieces = SENSES[sense]
    tenants = [{}, {"key": "b"}, {"cache_salt": "s"}, {}, {"reuse": "off"}]
    counts = []
    for index, fields in enumerate(tenants):
        ask(server, [user(f"{index} ", item(1))], **fields)
        counts.append(server.new())
    assert counts == [pieces, pieces, pieces, 0, pieces]
    server.call("/flush_cache", b"", {"Authorization": "Bearer any"})
    for key, count in (("b", 0), ("any", pieces)):
        ask(server, [user("Again ", item(1))], key)
        assert server.new() == count


def test_a_request_that_keeps_out_of_the_cache_leaves_nothing(server, sense):
    ask(server, pinned_chat(sense), reuse="off")
    assert metric(server, "media_used_bytes") == 0


def test_requests_at_once_encode_an_item_once(server, sense):
    _, item, pieces = SENSES[sense]
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(lambda index: ask(server, [user(f"{index} ", item(1))]), range(6)))
    assert server.new() == pieces


def test_shifted_reuse_moves_an_item_whole(server, sense):
    item, question = SENSES[sense][1], book()[1000:1200]
    bare = ask(server, [user(question)], reuse="off").prompt_tokens
    whole = ask(server, [user(item(1), question)], reuse="off").prompt_tokens
    ask(server, [SYSTEM, user(item(1), question)])
    moved = ask(server, [user("Look. ", item(1), question)], reuse="shift")
    assert moved.cache["shifted_tokens"] > whole - 12 and not moved.cache["exact"]
    server.new()
    other = ask(server, [user("Now. ", item(2), question)], reuse="shift")
    assert 0 < other.cache["shifted_tokens"] < bare and server.new() > 0


def test_lookup_and_penalties_pass_over_media(server, sense):
    """Every drawn token is the one before the item, so a draft would go on into it."""
    chat = pinned_chat(sense)
    marker = "<row_1_col_1>" if sense == "sight" else "<|audio_bos|>"
    headers = {"Authorization": "Bearer any"}
    (token,) = server.call("/tokenize", {"prompt": marker}, headers)["tokens"]
    fields = {"logit_bias": {str(token): 100}, "repetition_penalty": 1.1, "max_tokens": 20}
    plain = ask(server, chat, num_assistant_tokens=0, **fields)
    assert ask(server, chat, **fields).bits == plain.bits


def test_a_picture_is_known_by_its_pixels_and_its_detail(models):
    file = io.BytesIO()
    Image.open(io.BytesIO(noise_png(1))).save(file, "WEBP", lossless=True)
    with Server(models["sight"]) as server:
        first = ask(server, [user(picture(1))])
        same = ask(server, [user(image_part(file.getvalue()))])
        assert (same.bits, same.cache["computed_tokens"]) == (first.bits, 1)
        assert encoded(server)[0] == TILES
        coarse = [user(image_part(noise_png(1), "low"))]
        assert ask(server, coarse).bits == ask(server, coarse, reuse="off").bits != first.bits


def dot(colour):
    file = io.BytesIO()
    Image.new("RGB", (1, 1), colour).save(file, "PNG")
    return image_part(file.getvalue(), "low")


def test_pictures_with_the_same_first_token_share_no_page(models, tmp_path):
    """A search found the two colours. Their first token is put in the last slot of a page."""
    with Server(models["sight"]) as server:
        ask(server, [user("\1", dot("black"))])
        begin = ask(server, [user("\1", dot("white"))]).cache["miss"]["token"]
        chats = [[user("\1" * (64 - begin), dot(colour))] for colour in ("#bb3837", "#46fca3")]
        cold = [ask(server, chat, reuse="off").bits for chat in chats]
        answers = [ask(server, chat) for chat in chats * 2]
    assert answers[1].cache["miss"]["token"] == 64, "they no longer collide"
    assert [answer.bits for answer in answers] == cold * 2
    for chat, bits in zip(chats, cold, strict=True):
        with Server(models["sight"], "--cache-dir", tmp_path / "pages") as server:
            assert ask(server, chat).bits == bits
    assert len(list(tmp_path.glob("pages/*.page"))) == 2


@pytest.mark.parametrize("reuse", ["off", "exact"])
def test_choices_share_one_encoding(server, sense, reuse):
    body = {"messages": pinned_chat(sense), "max_tokens": 6, "temperature": 0, "ignore_eos": True}
    body |= {"n": 3, "reuse": reuse}
    choices = server.call("/v1/chat/completions", body, {"Authorization": "Bearer any"})["choices"]
    assert server.new() == 2 * SENSES[sense][2]
    alone = ask(server, pinned_chat(sense), reuse="off").text
    assert [choice["message"]["content"] for choice in choices] == [alone] * 3


def test_a_budget_may_end_a_hit_within_an_item(server, sense):
    chat = [SYSTEM, user(*map(SENSES[sense][1], range(3)))]
    cold, first, again = (
        ask(server, chat, kv_budget=256, reuse=reuse) for reuse in ("off", "exact", "exact")
    )
    assert cold.bits == first.bits == again.bits != ask(server, chat).bits
    assert again.cache["computed_tokens"] == 8


def test_a_long_recording_is_heard_as_its_windows(tmp_path):
    """With no marks around a recording, two in a row make the same prompt as one."""
    template = re.sub(r"<\|audio_.os\|>", "", SOUND_TEMPLATE)
    samples, window = noise_samples(1, 31.5), 30 * 16000
    whole, first, rest, almost = (
        sound_part(wav_of(part))
        for part in (samples, samples[:window], samples[window:], samples[: window + 1599])
    )
    with Server(write_tiny_qwen2_audio(tmp_path, template=template)) as server:
        assert ask(server, [user(whole)]).bits == ask(server, [user(first, rest)]).bits
        assert ask(server, [user(almost)]).bits == ask(server, [user(first)]).bits


def test_the_smallest_cache_works_and_holds_its_bound(models, sense):
    refused = reprise("serve", "-m", models[sense], "--cache-size", "1K")
    least = int(re.search(r"needs (\d+)K or more", refused.stderr)[1])
    small = [image_part(noise_png(seed), "low") for seed in range(30)]
    if sense == "hearing":
        small = [sound_part(noise_wav(seed, 0.5)) for seed in range(30)]
    with Server(models[sense], "--cache-size", f"{least}K") as server:
        with ThreadPoolExecutor(4) as pool:
            answers = list(pool.map(lambda part: ask(server, [user(part)]).bits, small * 2))
        now = metrics(server)
    assert answers[:30] == answers[30:] and len(set(answers)) == 30
    assert 0 < now["media_used_bytes"] <= now["media_limit_bytes"]
    assert now["media_limit_bytes"] + now["kv_limit_bytes"] <= least * 1024


@pytest.mark.long
def test_a_large_picture_holds_nobody_up_and_stops_with_its_client(tmp_path):
    """A tile of this encoder takes half a minute. The short chats start as the picture's does."""
    vision = {"image_size": 704, "num_hidden_layers": 256}
    model = write_tiny_smolvlm(tmp_path, vision=vision, scale_factor=8)
    body = json.dumps({"messages": [user(image_part(noise_png(1), "low"))]}).encode()
    head = b"POST /v1/chat/completions HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n"
    with Server(model, "-t", 1) as server:
        with socket.create_connection(("127.0.0.1", server.port)) as connection:
            connection.sendall(head % len(body) + body)
            wait_until(lambda: metric(server, "requests_running") == 1)
            for _ in range(4):
                assert len(ask(server, [user("Hello")], max_tokens=4).logprobs) == 4
        wait_until(lambda: metric(server, 'requests_total{outcome="cancelled"}') == 1)
        assert encoded(server) == (0, 0)


def converse(server, turns):
    """Sends a chat that grows by each of the turns. Yields what was sent, and the answer."""
    messages = [SYSTEM]
    for parts in turns:
        messages = [*messages, user(*parts)]
        answer = ask(server, messages, overflow="prune")
        yield messages, answer
        messages = [*messages, {"role": "assistant", "content": answer.text}]


def remaining(messages, answer):
    return [messages[0], *messages[1 + answer.cache["pruned_messages"] :]]


@pytest.mark.long
@pytest.mark.parametrize("reuse", ["exact", "shift"])
def test_a_chat_far_past_its_context_encodes_each_item_once(models, sense, tmp_path, reuse):
    """The model that sees gets its sound as transcripts."""
    turns = [[f"Turn {seed}: ", SENSES[sense][1](seed)] for seed in range(24)]
    flags, expected = ["-c", 800, "--cache-size", "2M"], (24 * SENSES[sense][2], 0)
    if sense == "sight":
        flags += ["--speech-model", write_tiny_whisper(tmp_path, max_target_positions=16)]
        turns = [turn + [recording(seed)] * (seed % 3 == 0) for seed, turn in enumerate(turns)]
        expected = (expected[0], 8)
    with Server(models[sense], "--reuse", reuse, *flags) as server:
        history = list(converse(server, turns))
        assert encoded(server) == expected
        assert history[-1][1].cache["pruned_messages"] > 30
        assert any(not answer.cache["exact"] for _, answer in history) == (reuse == "shift")
        for messages, answer in history:
            flush(server)
            if answer.cache["exact"]:
                assert ask(server, remaining(messages, answer)).bits == answer.bits
