"""A model whose windows have pages of their own, in the tiers."""

import functools
import shutil

import pytest
from server.wire import ids
from tier.places import PAGE, Cold, figures, send, settled

from engine.test_windows import BLOCK, MODELS, TILE, small_cache
from support.generate import random_ids
from support.models import FAMILIES, write_tiny_model
from support.program import ROOT, Server

PROMPT = ids(30 * PAGE + 10, 1)
HEADER = 64  # of a record


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return write_tiny_model(tmp_path_factory.mktemp("gemma3"), **MODELS["gemma3"])


@pytest.fixture(scope="module")
def cold(model):
    with Server(model, "-t", 1, "--reuse", "off") as server:
        yield Cold(server)


@pytest.fixture
def start(start, model):
    return functools.partial(start, model=model)


def sizes(place):
    """The numbers of records that are pages, and whole blocks."""
    found = [len(record) - HEADER for record in place.items().values()]
    return found.count(TILE), found.count(BLOCK)


def test_a_restart_reads_only_the_windows_that_it_needs(start, place, cold):
    with start(*place.flags) as server:
        send(server, PROMPT)
    # The first block, two before each of two regular checkpoints, and eight near the end.
    assert sizes(place) == (30, 1 + 2 * 2 + 8)
    with start(*place.flags, *small_cache(12)[2:]) as server:
        assert cold.hit(server, PROMPT) == 30 * PAGE
        now = settled(server, place)
        assert (now["read_pages"], now["written_pages"], now["dropped_pages"]) == (30, 0, 0)
        assert server.call("/cache")["window_bytes"] == (1 + 2 + 1) * (BLOCK - TILE)

        # RAM has these tokens, but not their window.
        assert cold.hit(server, [*PROMPT[: 19 * PAGE], 1, 1]) == 16 * PAGE
        assert cold.hit(server, PROMPT[: 24 * PAGE]) == 24 * PAGE - 1


@pytest.mark.parametrize("n_asked", [200, 300])
def test_after_a_restart_a_document_hits_whatever_the_first_question(start, disk, cold, n_asked):
    document = PROMPT[:-n_asked]
    with start(*disk.flags) as server:
        send(server, PROMPT)
    with start(*disk.flags) as server:
        assert cold.hit(server, document + [1] * 20) == len(document) // PAGE * PAGE


def test_a_budget_reads_the_window_of_the_tokens_that_it_observes(start, disk):
    """They begin before the prompt's last whole page ends."""
    replies = []
    for _ in range(2):
        with start(*disk.flags) as server:
            replies.append(send(server, PROMPT[: 30 * PAGE + 3], kv_budget=512))
    assert replies[1]["cache"]["prefix_tokens"] == 29 * PAGE
    assert replies[1]["choices"] == replies[0]["choices"]


def test_a_damaged_window_is_computed_and_stored_again(start, disk, cold):
    with start(*disk.flags) as server:
        send(server, PROMPT)
    stored = disk.items()
    last = next(name for name in disk.in_order()[::-1] if len(stored[name]) == HEADER + BLOCK)
    disk.put(last, stored[last][:-1] + bytes([stored[last][-1] ^ 1]))
    with start(*disk.flags) as server:
        assert 24 * PAGE <= cold.hit(server, PROMPT) < 30 * PAGE
        assert figures(server, disk)["damaged_pages"] == 1
    assert disk.items() == stored


def test_whole_pages_serve_split_ones_and_the_reverse(start, disk, cold):
    """A cache this small gains nothing from a split."""
    whole = small_cache(6)[2:]
    first, second = ids(4 * PAGE + 10, 2), ids(2 * PAGE + 10, 3)
    with start(*disk.flags, *whole) as server:
        send(server, first)
    assert sizes(disk) == (0, 4)
    with start(*disk.flags) as server:
        assert cold.hit(server, first) == 4 * PAGE
        send(server, second)
    with start(*disk.flags, *whole) as server:
        assert cold.hit(server, second) == 2 * PAGE


@pytest.mark.parametrize("family", ["gemma3", "mistral"])
def test_the_pages_of_release_0_1_0_still_hit(tmp_path, disk, family):
    shape = {"num_hidden_layers": 2, "head_dim": 64, "sliding_window": 50}
    model = write_tiny_model(tmp_path / "model", **FAMILIES[family] | shape)
    shutil.copytree(ROOT / "tests" / "data" / f"tier-v1-{family}", disk.folder)
    prompt = random_ids(3 * PAGE + 10, 1)
    with Server(model, "-t", 1, *disk.flags) as server:
        reply = send(server, prompt)
        assert reply["cache"]["prefix_tokens"] == 3 * PAGE
        assert server.call("/cache")["window_bytes"] == 3 * TILE  # the second block has none
        assert reply["choices"] == send(server, prompt, reuse="off")["choices"]
