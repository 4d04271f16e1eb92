"""A flush deletes the bytes of the caller's pages, and nobody else's."""

import pytest
from server.wire import ids, refusal, wait_for
from tier.places import PAGE, Remote, bearer, figures, send, settled

from support.models import write_tiny_model
from support.valkey import Valkey

PROMPT = ids(5 * PAGE + 10, 1)
KEYS = "--api-key", "key-of-a", "--api-key", "key-of-b"


def test_all_salts_and_models_of_one_key_are_deleted(start, place, cold, tmp_path):
    with start(*place.flags, *KEYS) as server:
        send(server, PROMPT, "key-of-b")
    others = place.items("")
    with start(*place.flags, *KEYS, model=write_tiny_model(tmp_path / "other", seed=1)) as server:
        send(server, PROMPT, "key-of-a")
    with start(*place.flags, *KEYS) as server:
        for salt in None, "x":
            send(server, PROMPT, "key-of-a", cache_salt=salt)
        settled(server, place, "key-of-a")
        assert len(place.items()) == 20
        server.call("/flush_cache", {}, bearer("key-of-a"))
        assert place.items("") == others  # on disk, with the count of bytes in use
        assert cold.hit(server, PROMPT, "key-of-b") == 5 * PAGE


def test_pages_whose_mark_was_lost_are_deleted_too(start, place):
    with start(*place.flags) as server:
        send(server, PROMPT)
    place.remove(*place.items(".mark"))
    with start(*place.flags) as server:
        server.call("/flush_cache", {})
        assert not place.items()


def test_pages_that_still_wait_to_be_written_do_not_stay(start, place):
    with start(*place.flags) as server:
        for seed in range(3):
            send(server, ids(20 * PAGE, seed), max_tokens=1)
            server.call("/flush_cache", {})
            assert not place.items()
    assert not place.items()


@pytest.mark.parametrize("comes_back", ["before", "after"])
def test_a_flush_that_missed_a_tier_outlasts_a_restart(start, disk, cold, tmp_path, comes_back):
    env = {"XDG_CACHE_HOME": str(tmp_path / "home")}
    with Valkey() as valkey:
        remote = Remote(valkey)
        flags = *disk.flags, *remote.flags, *KEYS
        with start(*flags, env=env) as server:
            for key in "key-of-a", "key-of-b":
                send(server, PROMPT, key)
            settled(server, remote, "key-of-a")
            valkey.ask("SAVE")
            valkey.kill()
            refusal(server, "/flush_cache", {}, 500, bearer("key-of-a"))
        if comes_back == "before":
            valkey.start()
        with start(*flags, env=env) as server:
            if comes_back == "after":
                valkey.start()
            # The key need not be used again.
            wait_for(lambda: len(valkey.ask("KEYS", "*.page")) == 5)
            assert cold.hit(server, PROMPT, "key-of-a") == 0
        with start(*remote.flags, *KEYS, env=env) as server:  # the debt is paid, once
            assert [cold.hit(server, PROMPT, key) for key in KEYS[1::2]] == [5 * PAGE] * 2


def test_a_user_who_may_not_scan_is_told_that_the_pages_are_only_hidden(start, cold):
    with Valkey() as valkey:
        valkey.ask("ACL", "SETUSER", "ann", "on", ">pw", "~reprise:*", "+@all", "-scan")
        remote = Remote(valkey)
        with start("--cache-url", f"valkey://ann:pw@127.0.0.1:{valkey.port}") as server:
            send(server, PROMPT)
            settled(server, remote)
            assert "'scan'" in refusal(server, "/flush_cache", {}, 500)["message"]
            assert cold.hit(server, PROMPT) == 0
            valkey.ask("ACL", "SETUSER", "ann", "+scan")
            server.call("/flush_cache", {})
            assert not remote.items()


@pytest.fixture
def replica(remote):
    with Valkey() as valkey:
        remote.server.ask("CONFIG", "SET", "repl-diskless-sync-delay", 0)
        valkey.ask("REPLICAOF", "127.0.0.1", remote.server.port)
        wait_for(lambda: b"master_link_status:up" in valkey.ask("INFO", "replication"))
        yield Remote(valkey)


def test_a_read_only_replica_gives_hits_and_is_flushed_at_its_primary(start, remote, replica, cold):
    refused = "READONLY You can't write against a read only replica."
    with start(*remote.flags) as primary, start(*replica.flags) as server:

        def store(prompt, n_pages):
            send(primary, prompt)
            wait_for(lambda: len(replica.server.ask("KEYS", "*.page")) == n_pages)

        store(PROMPT[: 3 * PAGE], 3)
        assert cold.hit(server, PROMPT) == 3 * PAGE
        assert settled(server, replica)["up"] == 1 and refused in server.log()

        assert refused in refusal(server, "/flush_cache", {}, 500)["message"]
        assert cold.hit(server, PROMPT) == 0
        primary.call("/flush_cache", {})
        wait_for(lambda: not replica.server.ask("KEYS", "*"))
        server.call("/flush_cache", {})
        store(PROMPT, 5)
        assert cold.hit(server, PROMPT) == 5 * PAGE
        assert figures(server, replica)["read_pages"] == 8


def test_a_flush_at_the_primary_counts_for_a_stopped_replica(
    start, remote, replica, cold, tmp_path
):
    env = {"XDG_CACHE_HOME": str(tmp_path / "home")}
    with start(*remote.flags) as primary:
        send(primary, PROMPT[: 3 * PAGE])
        wait_for(lambda: len(replica.server.ask("KEYS", "*.page")) == 3)
        with start(*replica.flags, env=env) as server:
            refusal(server, "/flush_cache", {}, 500)
        with start(*replica.flags, env=env) as server:
            assert cold.hit(server, PROMPT) == 0
        primary.call("/flush_cache", {})
        send(primary, PROMPT)
        wait_for(lambda: len(replica.server.ask("KEYS", "*.page")) == 5)
    with start(*replica.flags, env=env) as server:
        assert cold.hit(server, PROMPT) == 5 * PAGE
