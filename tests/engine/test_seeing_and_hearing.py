"""The contract for a model that both sees and hears: Gemma 4, whose window here is 70 tokens."""

import pytest

from engine.test_contract import ISAS, program_for
from engine.test_media import converse, remaining
from support.gemma4_models import GEMMA4_SIZES
from support.generate import flush
from support.media_chat import ask, encoded, user
from support.media_models import image_part, noise_png, noise_wav, sound_part
from support.program import Server
from support.sound_models import write_hearing_gemma4

HASHES = {"e2b": "ac1ef840cf45492a", "12b": "2dac7ad40cc0c332"}


def picture(seed):
    return image_part(noise_png(seed), "low")


def recording(seed, seconds=3.1):
    return sound_part(noise_wav(seed, seconds))


PINNED = [user("Compare ", recording(1), " with ", recording(3, 0.5))]


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    return {size: write_hearing_gemma4(tmp_path_factory.mktemp(size), size) for size in HASHES}


@pytest.mark.parametrize("isa", ISAS)
def test_any_instruction_set(models, isa):
    for size, want in HASHES.items():
        with Server(models[size], "--isa", isa, "-t", 1, program=program_for(isa)) as server:
            assert ask(server, PINNED).bits == want


@pytest.mark.parametrize("size", HASHES)
def test_any_chunk_size_thread_count_and_hit(models, size):
    """A longer recording comes first, so the encoder's buffers have other rows in them."""
    other = [user("Compare ", recording(1), " with ", recording(4, 11))]
    with Server(models[size], "--max-batch-tokens", 23, "-t", 3) as server:
        ask(server, other)
        answer, again = ask(server, PINNED), ask(server, PINNED)
        assert encoded(server) == (3, 0)
    assert answer.bits == again.bits == HASHES[size]
    assert answer.prompt_tokens - answer.cache["computed_tokens"] > 78
    assert again.cache["computed_tokens"] == 1


def test_a_stored_page_may_end_where_a_short_recording_begins(tmp_path, monkeypatch):
    """Three of its tokens do not name it, so a hit ends before them, and needs that window."""
    monkeypatch.setitem(GEMMA4_SIZES, "12b", GEMMA4_SIZES["12b"] | {"sliding_window": 128})
    model = write_hearing_gemma4(tmp_path / "model", "12b")
    flags = "-t", 1, "--cache-dir", tmp_path / "pages"
    with Server(model, *flags) as server:
        tokens = server.call("/tokenize", {"messages": [user("~", recording(1, 1))]})["tokens"]
        begin = next(
            at for at, token in enumerate(tokens) if tokens[at + 1 : at + 3] == [token] * 2
        )
        chat = [user("~" * (1 + 12 * 64 - 3 - begin), recording(1, 1))]
        first = ask(server, chat)
    with Server(model, *flags) as server:
        again = ask(server, chat)
    assert (again.cache["prefix_tokens"], again.bits) == (11 * 64, first.bits)


@pytest.mark.long
@pytest.mark.parametrize("size", HASHES)
def test_a_chat_far_past_its_context_encodes_each_item_once(models, size):
    """It grows to six times the context. The last turn sends the items of the one before again."""
    context = 512
    turns = [[f"Turn {seed}: ", picture(seed), recording(seed, 1 + seed % 4)] for seed in range(20)]
    with Server(models[size], "-c", context, "-t", 2) as server:
        history = list(converse(server, [*turns, turns[-1]]))
        assert encoded(server) == (2 * len(turns), 0)
        whole = server.call("/tokenize", {"messages": history[-1][0]})["tokens"]
        assert len(whole) > 6 * context
        for (_, before), (_, answer) in zip(history, history[1:], strict=False):
            if answer.cache["pruned_messages"] == before.cache["pruned_messages"]:
                assert (
                    answer.cache["computed_tokens"]
                    <= answer.prompt_tokens - before.prompt_tokens + 64
                )
        for messages, answer in history:
            flush(server)
            cold = ask(server, remaining(messages, answer))
            assert answer.cache["exact"] and cold.cache["computed_tokens"] == answer.prompt_tokens
            assert cold.bits == answer.bits
