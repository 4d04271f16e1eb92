"""Checkpoints of recurrent state in the tiers."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from server.wire import ids, metrics
from tier.places import PAGE, Cold, bearer, figures, send, settled

from engine.test_hybrid_contract import HASH, pinned
from engine.test_hybrid_contract import PROMPT as PINNED_PROMPT
from support.program import Server

PROMPT = ids(5 * PAGE + 10, 1)
LONGER = PROMPT + ids(5 * PAGE, 2)


@pytest.fixture(scope="module")
def cold(hybrid_model):
    with Server(hybrid_model, "-t", 1, "--reuse", "off") as server:
        yield Cold(server)


@pytest.fixture
def start(hybrid_model, cold):
    return lambda *flags: Server(hybrid_model, "-t", 1, *flags)


def test_a_restart_hits_with_the_pinned_hash(start, place):
    for hit in 0, 5 * PAGE:
        with start(*place.flags) as server:
            assert pinned(server, PINNED_PROMPT) == (HASH, hit)
            now = settled(server, place)
    assert (now["read_pages"], now["written_pages"]) == (len(place.items()) - 1, 0)


def test_a_checkpoint_after_the_first_logits_or_past_a_change_is_not_used(start, disk, cold):
    with start(*disk.flags) as server:
        send(server, PROMPT)
        send(server, LONGER)
    for prompt, hit in (LONGER[: 10 * PAGE], 5), (LONGER[: 7 * PAGE] + [2] * 9, 5), (LONGER, 10):
        with start(*disk.flags) as server:
            assert cold.hit(server, prompt) == hit * PAGE


def test_small_steps_write_few_checkpoints(start, disk, cold):
    with start(*disk.flags) as server:
        send(server, PROMPT)
        state_pages = settled(server, disk)["written_pages"] - 5
        for length in range(len(PROMPT), len(LONGER) + 1, 20):
            send(server, LONGER[:length], max_tokens=1)
        assert settled(server, disk)["written_pages"] == 10 + 2 * state_pages


def test_requests_that_come_together_fetch_once(start, disk, cold):
    prompts = [PROMPT + ids(5, seed) for seed in range(6)]
    with start(*disk.flags) as server:
        send(server, PROMPT)
    with start(*disk.flags) as server, ThreadPoolExecutor(6) as threads:
        assert min(threads.map(lambda prompt: cold.hit(server, prompt), prompts)) >= 5 * PAGE
        assert figures(server, disk)["read_pages"] == len(disk.items())


@pytest.mark.parametrize("fault", ["flipped", "missing"])
def test_any_bad_page_leaves_the_checkpoint_before_it_and_is_written_again(
    start, disk, cold, fault
):
    with start(*disk.flags) as server:
        send(server, PROMPT)
        settled(server, disk)
        before = set(disk.items())
        send(server, LONGER)
    stored = disk.items()
    later = [name for name in disk.in_order() if name not in before]
    for name in later[0], later[6], later[-1]:  # a page of KV, and two of the state
        if fault == "flipped":
            disk.put(name, stored[name][:-1] + bytes([stored[name][-1] ^ 1]))
        else:
            disk.remove(name)
        with start(*disk.flags) as server:
            assert cold.hit(server, LONGER) == 5 * PAGE
            assert metrics(server)["kv_active_bytes"] == 0
        assert disk.items() == stored


def test_a_checkpoint_passes_from_one_tier_to_the_other(start, disk, remote, cold):
    with start(*remote.flags) as server:
        send(server, PROMPT)
    with start(*disk.flags, *remote.flags) as server:
        assert cold.hit(server, PROMPT) == 5 * PAGE
    with start(*disk.flags) as server:
        assert cold.hit(server, PROMPT) == 5 * PAGE


def test_keys_keep_their_checkpoints_apart_and_a_flush_deletes_them(start, place, cold):
    flags = *place.flags, "--api-key", "a", "--api-key", "b"
    with start(*flags) as server:
        assert cold.hit(server, PROMPT, "a") == 0
        settled(server, place, "a")
        of_a = place.items()
        assert cold.hit(server, PROMPT, "b") == 0
        settled(server, place, "b")
        server.call("/flush_cache", b"", bearer("b"))
        assert place.items() == of_a
    with start(*flags) as server:
        assert [cold.hit(server, PROMPT, key) for key in "ab"] == [5 * PAGE, 0]
