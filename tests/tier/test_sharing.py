"""What one process stores, others find: after a restart, or side by side."""

import hashlib
import re
import shutil
import stat
from concurrent.futures import ThreadPoolExecutor

import pytest
from server.wire import CHAT, COMPUTED, TEXT, cached, chat, ids, metrics
from tier.places import PAGE, Cold, bearer, figures, send, settled

from support.media_models import image_part, noise_png, write_tiny_smolvlm
from support.models import book, write_tiny_model
from support.program import Server, reprise

PROMPT = ids(5 * PAGE + 10, 1)
KEYS = "--api-key", "key-of-a", "--api-key", "key-of-b"


def test_a_restart_finds_the_whole_pages(start, place, cold):
    with start(*place.flags) as server:
        assert cold.hit(server, PROMPT) == 0
    stored = place.items()
    assert len(stored) == 5
    with start(*place.flags) as server:
        assert cold.hit(server, PROMPT[: 2 * PAGE + 5] + ids(9, 2)) == 2 * PAGE
        assert cold.hit(server, PROMPT[: 4 * PAGE]) == 4 * PAGE - 1
        assert cold.hit(server, PROMPT) == 5 * PAGE
        now = settled(server, place)
        assert (now["up"], now["read_pages"], now["written_pages"]) == (1, 5, 0)
        (shown,) = server.call("/cache")["tiers"]
        assert (shown["name"], shown["up"], shown["read_pages"]) == (place.name, True, 5)
    assert place.items() == stored


def test_a_replica_goes_on_from_a_reply_that_it_never_saw(start, place, cold):
    with start(*place.flags) as first, start(*place.flags) as second:
        body = {"input_ids": PROMPT, "sampling_params": {"max_new_tokens": 130, "ignore_eos": True}}
        turn = PROMPT + first.call("/generate", body)["output_ids"] + ids(3, 2)
        settled(first, place)
        assert cold.hit(second, turn) == 7 * PAGE


def test_requests_that_come_together_fetch_once(start, place, cold):
    prompts = [PROMPT + ids(5, seed) for seed in range(8)]
    with start(*place.flags) as server:
        server.call(TEXT, {"prompt": prompts, "max_tokens": 1})
        assert settled(server, place)["written_pages"] == 5
    with start(*place.flags) as server, ThreadPoolExecutor(8) as threads:
        assert min(threads.map(lambda prompt: cold.hit(server, prompt), prompts)) >= 5 * PAGE
        assert figures(server, place)["read_pages"] == 5


def test_a_small_pool_takes_turns_at_fetching(start, disk, cold):
    prompts = [ids(5 * PAGE + 10, seed) for seed in range(6)]
    with start(*disk.flags) as server:
        for prompt in prompts:
            send(server, prompt)
    with start(*disk.flags, "--cache-size", "220K") as server, ThreadPoolExecutor(6) as threads:
        assert metrics(server)["kv_limit_bytes"] < 13 * len(disk.items().popitem()[1])
        hits = threads.map(lambda prompt: cold.hit(server, prompt, max_tokens=80), prompts * 2)
        assert sorted(hits)[3] >= 5 * PAGE  # a few may lose their pages before they run
        assert metrics(server)["kv_active_bytes"] == 0


def test_choices_and_a_prompts_logprobs_are_those_of_a_cold_run(start, disk, cold):
    with start(*disk.flags) as server:
        assert cold.hit(server, PROMPT, max_tokens=0) == 0
    with start(*disk.flags) as server:
        assert cold.hit(server, PROMPT, n=3, temperature=1, seed=5, max_tokens=70) == 5 * PAGE
    with start(*disk.flags) as server:
        assert cold.hit(server, PROMPT, echo=True) == 0


def test_only_exact_pages_are_stored(start, disk, cold):
    moved = PROMPT[:PAGE] + ids(7, 3) + PROMPT[PAGE:]
    with start(*disk.flags, "--allow-shift") as server:
        send(server, ids(300, 4), reuse="off")
        send(server, PROMPT)
        assert send(server, moved, reuse="shift", max_tokens=100)["cache"]["shifted_tokens"] > 0
        assert send(server, PROMPT, kv_budget=256, max_tokens=200)["cache"]["evicted_tokens"] > 0
    assert len(disk.items()) == 5
    with start(*disk.flags) as server:
        assert cold.hit(server, moved) == PAGE


def test_a_page_holds_nothing_of_its_memorys_last_user(start, disk):
    contents = []
    for earlier in [], ids(6 * PAGE, 9):
        with start(*disk.flags, "--cache-size", "130K") as server:
            send(server, earlier or [5], reuse="off")
            send(server, PROMPT)
        contents.append(sorted(record[64:] for record in disk.items().values()))
        shutil.rmtree(disk.folder)
    assert contents[0] == contents[1] != []


def test_pages_pass_from_each_tier_to_the_other(start, disk, remote, cold):
    with start(*remote.flags) as server:
        send(server, PROMPT)
    with start(*disk.flags, *remote.flags) as server:
        assert cold.hit(server, PROMPT) == 5 * PAGE
    remote.server.ask("FLUSHALL")
    disk.remove(disk.in_order()[2])
    with start(*disk.flags, *remote.flags) as server:
        assert cold.hit(server, PROMPT) == 2 * PAGE
    disk.remove(disk.in_order()[2])
    with start(*disk.flags, *remote.flags) as server:
        assert cold.hit(server, PROMPT) == 5 * PAGE
        assert [figures(server, tier)["read_pages"] for tier in (disk, remote)] == [4, 1]
    assert len(disk.items()) == len(remote.items()) == 5


def test_what_a_tier_has_lost_is_written_when_it_is_next_used(start, place, cold):
    with start(*place.flags) as server:
        send(server, PROMPT)
        settled(server, place)
        stored = place.items()
        for name in list(stored)[:2]:
            place.remove(name)
        assert cold.hit(server, PROMPT) == len(PROMPT) - 1
        assert settled(server, place)["written_pages"] == 7
    assert place.items() == stored


def test_another_models_pages_are_never_met(start, place, cold, tmp_path):
    other = write_tiny_model(tmp_path / "other", seed=1)
    for flags, model in [((), {"model": other}), (("--kv-cache-precision", "f16"), {})]:
        with start(*place.flags, *flags, **model) as server:
            assert send(server, PROMPT)["cache"]["prefix_tokens"] == 0
    theirs = place.items()
    with start(*place.flags) as server:
        assert cold.hit(server, PROMPT) == 0
    for name, record in zip(
        place.items().keys() - theirs, sorted(theirs.values(), key=len)[:5], strict=True
    ):
        place.put(name, record)
    with start(*place.flags) as server:
        assert cold.hit(server, PROMPT) == 0
        assert "damaged" in server.log()


@pytest.mark.parametrize(
    "tenants", [("key-of-a", None, "key-of-b", None), ("key-of-a", "x", "key-of-a", "y")]
)
def test_tenants_a_b_a(start, place, cold, tenants):
    a, b = tenants[:2], tenants[2:]
    hits = []
    for tenant in a, b, a:
        with start(*place.flags, *KEYS) as server:
            hits.append(cold.hit(server, PROMPT, *tenant))
            others = server.call("/cache", None, bearer("key-of-b"))["tiers"][0]
            assert others["read_pages"] == 0
    assert hits == [0, 0, 5 * PAGE]


def test_files_are_private_and_hold_no_key_and_no_tokens(start, disk):
    with start(*disk.flags, *KEYS) as server:
        send(server, PROMPT, "key-of-a")
    assert stat.S_IMODE(disk.folder.stat().st_mode) == 0o700
    assert {stat.S_IMODE(path.stat().st_mode) for path in disk.folder.iterdir()} == {0o600}
    everything = b"".join(name.encode() + data for name, data in disk.items("").items())
    hashes = [hashlib.sha256(lead + b"key-of-a") for lead in (b"", (8).to_bytes(8, "little"))]
    secrets = [b"key-of-a", b"".join(token.to_bytes(4, "little") for token in PROMPT[:3])]
    secrets += [form[:8] for one in hashes for form in (one.digest(), one.hexdigest().encode())]
    assert not [secret for secret in secrets if secret in everything]


def test_a_flush_hides_all_salts_of_one_key_from_every_process(start, disk, remote, cold):
    flags = *disk.flags, *remote.flags, *KEYS
    tenants = [("key-of-a", None), ("key-of-a", "x"), ("key-of-b", None)]
    with start(*flags) as first, start(*flags) as second:
        send(second, ids(PAGE, 2), "key-of-a")  # it has met the key before the flush
        for key, salt in tenants:
            send(first, PROMPT, key, cache_salt=salt)
        first.call("/flush_cache", {}, bearer("key-of-a"))
        assert cold.hit(second, PROMPT, *tenants[0]) == 0
    with start(*flags) as server:
        assert [cold.hit(server, PROMPT, *tenant) for tenant in tenants] == [5 * PAGE, 0, 5 * PAGE]


@pytest.mark.parametrize("fate", ["lost", "damaged"])
def test_the_end_of_a_mark_brings_no_flushed_page_back(start, place, cold, fate):
    with start(*place.flags) as server:
        send(server, PROMPT)
        settled(server, place)
        server.call("/flush_cache", {})
        send(server, ids(PAGE, 2))
    (mark,) = place.items(".mark")
    place.remove(mark) if fate == "lost" else place.put(mark, b"reprise")
    for want in 0, 5 * PAGE:
        with start(*place.flags) as server:
            assert cold.hit(server, PROMPT) == want


def test_the_folder_drops_what_was_used_least_recently_and_a_tail_first(start, disk, cold):
    old, used, new = (ids(5 * PAGE + 10, seed) for seed in (1, 2, 3))
    flags = *disk.flags, "--cache-dir-size", "280K"  # 13 pages
    with start(*flags) as server:
        for prompt in used, old, used, new:
            send(server, prompt)
            settled(server, disk)
    assert disk.size() <= 280 << 10
    with start(*disk.flags) as server:
        assert [cold.hit(server, prompt) // PAGE for prompt in (used, new, old)] == [5, 5, 3]


def test_a_prompt_larger_than_the_folder_keeps_its_start(start, disk, cold):
    for want in 0, 4 * PAGE:
        with start(*disk.flags, "--cache-dir-size", "100K") as server:
            assert cold.hit(server, PROMPT) == want
    with start(*disk.flags, "--cache-dir-size", "60K"):
        assert disk.folder.is_dir()  # starting is enough to lower the bound
    assert len(disk.items()) == 2
    with start(*disk.flags) as server:
        assert cold.hit(server, PROMPT) == 2 * PAGE


def test_two_processes_keep_one_folder_within_its_bound(start, disk, cold):
    flags = *disk.flags, "--cache-dir-size", "400K"
    prompts = [ids(3 * PAGE + 1, seed) for seed in range(10)]

    def work(order):
        with start(*flags) as server:
            for prompt in order:
                cold.hit(server, prompt)
            assert settled(server, disk)["damaged_pages"] == 0

    with ThreadPoolExecutor(2) as threads:
        list(threads.map(work, [prompts, prompts[::-1]]))
    assert 200 << 10 < disk.size() <= 400 << 10


@pytest.mark.parametrize("command", ["run", "chat"])
def test_a_second_question_from_the_shell_reuses_the_file(tiny_model, place, tmp_path, command):
    (tmp_path / "book").write_text(book()[:1500])

    def ask(question, *flags):
        flags += "-m", tiny_model, "-t", 1, "-n", 8, "--temperature", 0, "-f", tmp_path / "book"
        words, typed = ([question], "") if command == "run" else ([], question + "\n")
        done = reprise(command, *flags, "--stats", *words, input=typed)
        assert done.returncode == 0, done.stderr
        return done

    ask("Who?", *place.flags)
    second = ask("Where is it?", *place.flags)
    reused, computed = map(int, re.search(r"(\d+) reused, (\d+) computed", second.stderr).groups())
    assert reused > 8 * PAGE and computed < 2 * PAGE
    assert second.stdout == ask("Where is it?").stdout


def test_stored_pages_spare_the_encoder_and_tell_pictures_apart(start, disk, tmp_path):
    model = write_tiny_smolvlm(tmp_path / "eyes")

    def look(seed):
        parts = [image_part(noise_png(seed)), {"type": "text", "text": book()[:400]}]
        with start(*disk.flags, model=model) as server:
            reply = server.call(CHAT, chat(parts, logprobs=True))
            return reply["choices"], cached(reply), metrics(server)["encoded_pieces_total"]

    first, other, again = look(1), look(2), look(1)
    assert first[1:] == other[1:] and first[1] == 0 and first[2] > 0
    assert again[0] == first[0] != other[0] and again[1] >= 2 * PAGE and again[2] == 0


def test_a_real_model_restarts_with_the_same_bits(small_model, disk, remote):
    prompt = book()[5000:5700]
    with Server(small_model, "-t", 1, *disk.flags, *remote.flags) as server:
        cold = Cold(server)  # its first reply is the cold one
        assert cold.check(send(server, prompt, reuse="off"), prompt) == 0
    for place in disk, remote:
        with Server(small_model, "-t", 1, *place.flags) as server:
            assert cold.hit(server, prompt) >= 2 * PAGE
            assert metrics(server)[COMPUTED] <= PAGE
