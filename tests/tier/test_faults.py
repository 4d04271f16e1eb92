"""A tier that is damaged, full, away or hanging costs time and nothing else."""

import fcntl
import resource
import shutil

import pytest
from server.wire import TEXT, Connection, ids, refusal, text, wait_for
from tier.places import PAGE, Remote, figures, send, settled

from support.program import reprise
from support.valkey import Valkey

PROMPT = ids(5 * PAGE + 10, 1)


def flip(record, at):
    return record[:at] + bytes([record[at] ^ 4]) + record[at + 1 :]


DAMAGE = {
    "flipped": lambda record: flip(record, len(record) // 2),
    "cut": lambda record: record[:-1],
    "empty": lambda record: b"",
    "longer": lambda record: record + bytes(100),
    "another-version": lambda record: flip(record, 8),
}


def test_a_damaged_page_ends_the_hit_and_is_replaced(start, disk, cold):
    with start(*disk.flags) as server:
        send(server, PROMPT)
    good = disk.items()
    for index, damage in enumerate(DAMAGE.values()):
        name = disk.in_order()[index]
        disk.put(name, damage(good[name]))
        with start(*disk.flags) as server:
            assert cold.hit(server, PROMPT) == index * PAGE
            assert figures(server, disk)["damaged_pages"] == 1
        assert disk.items() == good


@pytest.mark.parametrize("damage", ["flipped", "cut"])
def test_one_request_heals_a_chain_that_is_damaged_throughout(start, place, cold, damage):
    with start(*place.flags) as server:
        send(server, PROMPT)
    for name, record in place.items().items():
        place.put(name, DAMAGE[damage](record))
    for want in 0, 5 * PAGE:
        with start(*place.flags) as server:
            assert cold.hit(server, PROMPT) == want


def test_valkey_stands_in_for_a_damaged_file(start, disk, remote, cold):
    with start(*disk.flags, *remote.flags) as server:
        send(server, PROMPT)
    good = disk.items()
    disk.put(disk.in_order()[1], b"")
    with start(*disk.flags, *remote.flags) as server:
        assert cold.hit(server, PROMPT) == 5 * PAGE
    assert disk.items() == good


def test_kill_9_while_pages_are_written(start, disk, cold):
    """test_folder.c stops a writer inside a file. Here what it leaves is put there by hand."""
    prompt = ids(30 * PAGE + 1, 2)
    server = start(*disk.flags)
    with Connection(server) as connection:
        connection.post(TEXT, text(prompt))
        wait_for(lambda: len(list(disk.folder.glob("*.page"))) >= 2)
        server.process.kill()
        server.process.wait()
    stored = disk.items()
    disk.put("reprise.partial", next(iter(stored.values()))[:5000])
    with start(*disk.flags) as server:
        assert cold.hit(server, prompt) == len(stored) * PAGE
    assert len(disk.items()) == 30 and not disk.items(".partial")


def test_a_full_disk(start, disk, cold):
    with start(*disk.flags) as server:
        send(server, PROMPT[: 2 * PAGE])
    with start(*disk.flags) as server:
        unlimited = resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE)
        resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (9000, unlimited[1]))
        assert cold.hit(server, PROMPT) == 2 * PAGE
        now = settled(server, disk)
        assert (now["up"], now["dropped_pages"]) == (1, 3)
        assert "cannot write in" in server.log() and not disk.items(".partial")
        resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, unlimited)
        send(server, PROMPT)
    with start(*disk.flags) as server:
        assert cold.hit(server, PROMPT) == 5 * PAGE


def test_a_full_valkey_is_still_read_and_flushed(start, cold):
    with Valkey() as valkey:
        remote = Remote(valkey)
        with start(*remote.flags) as server:
            send(server, PROMPT[: 2 * PAGE])
        assert {0 < valkey.ask("TTL", key) <= 7 * 86400 for key in valkey.ask("KEYS", "*")} == {
            True
        }
        valkey.ask("CONFIG", "SET", "maxmemory", 1)
        with start(*remote.flags) as server:
            assert cold.hit(server, PROMPT) == 2 * PAGE
            assert settled(server, remote)["up"] == 1 and "OOM" in server.log()
            server.call("/flush_cache", {})
            assert cold.hit(server, PROMPT) == 0


def test_the_folder_may_be_removed_under_a_server(start, disk, cold):
    with start(*disk.flags) as server:
        send(server, PROMPT)
        settled(server, disk)
        shutil.rmtree(disk.folder)
        assert cold.hit(server, PROMPT) == len(PROMPT) - 1
    assert len(disk.items()) == 5


def test_valkey_stops_and_comes_back(start, cold):
    with Valkey() as valkey:
        remote = Remote(valkey)
        valkey.kill()
        with start(*remote.flags) as server:
            for seed in 1, 2:
                prompt = ids(5 * PAGE + 10, seed)
                assert cold.hit(server, prompt) == 0
                assert settled(server, remote)["up"] == 0
                valkey.start()
                wait_for(lambda: send(server, [5]) and figures(server, remote)["up"])
                send(server, prompt)
                settled(server, remote)
                with start(*remote.flags) as replica:
                    assert cold.hit(replica, prompt) == 5 * PAGE
                valkey.kill()
            assert server.log().count("is back") == 2


@pytest.mark.long
def test_valkey_hangs_and_so_does_the_folder(start, disk, cold):
    with Valkey() as valkey:
        remote = Remote(valkey)
        with start(*remote.flags) as server:
            send(server, PROMPT)
        disk.folder.mkdir()
        with open(disk.folder / "reprise.usage", "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)  # as by a process that is stopped in mid-write
            with start(*disk.flags, *remote.flags) as server:
                valkey.freeze()
                assert cold.hit(server, ids(2 * PAGE, 2)) == 0
                assert [figures(server, tier)["up"] for tier in (disk, remote)] == [0, 0]
                valkey.thaw()
                wait_for(lambda: figures(server, remote)["up"])
                assert cold.hit(server, PROMPT) == 5 * PAGE
        assert not disk.items()  # and yet the server has stopped in time


def test_a_flush_that_misses_a_tier_says_so_and_reaches_it_later(start, disk, cold):
    with Valkey() as valkey:
        remote = Remote(valkey)
        with start(*disk.flags, *remote.flags) as server:
            send(server, PROMPT)
            for tier in disk, remote:
                settled(server, tier)
            valkey.ask("SAVE")
            valkey.kill()
            message = refusal(server, "/flush_cache", {}, 500)["message"]
            assert "flush again" in message and valkey.url in message
            assert server.call("/cache")["tokens"] == 0 and not disk.items(".mark")
            valkey.start()
            assert len(remote.items()) == 5
            wait_for(lambda: send(server, [5]) and figures(server, remote)["up"])
            assert cold.hit(server, PROMPT) == 0


def test_passwords_users_and_databases(start, cold, tmp_path):
    with Valkey("s3cret@/%") as valkey:
        valkey.ask("ACL", "SETUSER", "ann", "on", ">s3cret-of-ann", "~reprise:*", "+@all")
        (tmp_path / "password").write_text("s3cret-of-ann\n")
        host = f"127.0.0.1:{valkey.port}"
        variable = {"REPRISE_CACHE_PASSWORD": valkey.password}
        for flags, env, want, warning in [
            ([f"redis://:s3cret@/%25@{host}/3"], {}, 0, None),
            ([f"valkey://ann:s3cret-of-ann@{host}/3"], {}, 5, None),
            ([f"valkey://{host}/3"], variable, 5, None),
            (
                [f"valkey://ann@{host}/3", "--cache-password-file", tmp_path / "password"],
                variable,
                5,
                None,
            ),
            (
                [f"valkey://:s3cret-wrong@{host}/3"],
                {},
                0,
                "does not accept the user or the password",
            ),
            ([f"valkey://{host}/3"], {}, 0, "Use --cache-password-file"),
            ([f"valkey://{host}/99"], variable, 0, "DB index is out of range"),
        ]:
            with start("--cache-url", *flags, env=env) as server:
                assert cold.hit(server, PROMPT) == want * PAGE
                assert settled(server, Remote(valkey))["up"] == (not warning)
                assert "s3cret" not in server.log() and (warning or "") in server.log()
        assert (valkey.ask("DBSIZE"), valkey.ask("DBSIZE", database=3)) == (0, 6)


@pytest.mark.parametrize(
    ("flags", "status", "words"),
    [
        (["--cache-url", "http://:s3cret@localhost"], 2, "valkey:// or redis://"),
        (["--cache-url", "rediss://:s3cret@localhost"], 2, "TLS"),
        (["--cache-url", "valkey://ann:s3cret"], 2, "the port"),
        (["--cache-dir-size", "1G"], 2, "add --cache-dir"),
        (["--cache-password-file", "x"], 2, "add --cache-url"),
        (["--cache-dir", __file__], 1, "--cache-dir: cannot make the folder"),
    ],
)
def test_a_bad_flag_is_named_before_any_model_is_sought(flags, status, words):
    done = reprise("serve", *flags, env={"HF_HUB_OFFLINE": "1"})
    assert done.returncode == status
    assert words in done.stderr and "s3cret" not in done.stderr
