"""`reprise cache` lists and clears what is stored, and touches nothing else."""

import fcntl
import os
import shutil

import pytest
from server.wire import ids
from tier.places import PAGE, send

from support.program import reprise


@pytest.fixture
def cache(tmp_path):
    def cache(*arguments, status=0):
        done = reprise("cache", *arguments, env={"XDG_CACHE_HOME": str(tmp_path)})
        assert done.returncode == status, done.stderr
        return done.stderr if status else done.stdout

    return cache


def test_pages_are_counted_and_cleared(start, disk, remote, cache, tmp_path):
    flags = *disk.flags, *remote.flags
    with start(*flags) as server:
        send(server, ids(3 * PAGE, 1))
    strangers = {"notes.txt", "abc.page", "0" * 64 + ".page.bak", "F" * 64 + ".mark"}
    for name in strangers:
        disk.put(name, b"mine")
        remote.put(name, b"mine")
    (disk.folder / ("1" * 64 + ".page")).symlink_to("notes.txt")
    listed = cache(*flags)
    assert f"3 pages in {disk.folder}: " in listed and f"3 pages in {remote.server.url}: " in listed
    assert "pages" not in cache("clear", "--only", "weights", *flags).split()
    assert cache("clear", "--only", "pages", *flags).count(" removed\n") == 2
    assert disk.items("").keys() == strangers | {"1" * 64 + ".page"}
    assert remote.items("").keys() == strangers
    assert cache(*flags).count("0 pages in") == 2

    assert "there is no folder" in cache("--cache-dir", tmp_path / "typo", status=1)
    assert "--cache-dir or --cache-url" in cache("clear", "--only", "pages", status=2)
    assert "`cache clear`" in cache("purge", status=2)


def test_stale_packs_are_told_from_the_others(tiny_model, cache, tmp_path):
    folder = tmp_path / "reprise"
    assert cache() == f"Packed weights in {folder}: 0 B\n"
    packs = {}
    for name in "kept", "gone", "changed", "older", "unfinished", "busy":
        model = shutil.copytree(tiny_model, tmp_path / name)
        reprise("pull", model, "--weight-format", "int8", env={"XDG_CACHE_HOME": str(tmp_path)})
        (packs[name],) = set(folder.glob("*.pack")) - set(packs.values())
    shutil.rmtree(tmp_path / "gone")
    os.utime(packs["changed"], (1, 1))
    note = packs["older"].with_suffix(".lock")
    note.write_text("0" + note.read_text()[1:])
    for name in "unfinished", "busy":
        shutil.copy(packs[name], packs[name].with_suffix(".partial"))
    packs["unfinished"].unlink()
    (folder / "mine.pack").write_text("mine")

    with open(packs["busy"].with_suffix(".lock")) as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        listed = cache()
        for name, remark in [
            ("kept", ""),
            ("gone", " (stale: the model is gone)"),
            ("changed", " (stale: the model has changed)"),
            ("older", " (stale: from another version of reprise)"),
            ("unfinished", " (stale: unfinished)"),
            ("busy", " (being made)"),
        ]:
            assert f"int8  {tmp_path / name}/model.safetensors{remark}\n" in listed
        cache("clear", "--only", "stale")
        assert {path.stem for path in folder.iterdir()} == {
            "mine",
            packs["kept"].stem,
            packs["busy"].stem,
        }
        cache("clear")
        assert {path.stem for path in folder.iterdir()} == {"mine", packs["busy"].stem}
    cache("clear")
    assert [path.name for path in folder.iterdir()] == ["mine.pack"]
