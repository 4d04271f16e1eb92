"""Packed weights are a cache: made once, and made again whenever they might be wrong."""

import hashlib
import os
import resource
import shutil
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from support.models import TINY_CONFIG, random_tensors, write_safetensors, write_tiny_model
from support.program import DATA, reprise

TRAILER = 88
SMALLEST = {"hidden_size": 2, "intermediate_size": 2, "num_hidden_layers": 1, "head_dim": 2}


def run(folder, cache, *flags, **options):
    arguments = "run", "-m", folder, "--temperature", 0, "--max-tokens", 20, *flags, "hello"
    done = reprise(*arguments, env={"XDG_CACHE_HOME": str(cache)}, **options)
    assert done.returncode == 0, done.stderr
    return done


def pack_in(cache):
    assert not list(cache.glob("reprise/*.partial"))
    (path,) = cache.glob("reprise/*.pack")
    return path


def test_a_second_start_maps_the_same_file(tiny_model, tmp_path):
    first = run(tiny_model, tmp_path).stdout
    before = pack_in(tmp_path).stat()
    assert run(tiny_model, tmp_path, "--kv-cache-precision", "u8", "--threads", 1).stdout == first
    after = pack_in(tmp_path).stat()
    assert (after.st_ino, after.st_mtime_ns) == (before.st_ino, before.st_mtime_ns)


def test_new_weights_of_the_same_size_and_date_replace_the_pack(tiny_model, tmp_path):
    folder = shutil.copytree(tiny_model, tmp_path / "model")
    old = run(folder, tmp_path).stdout
    path = folder / "model.safetensors"
    before = path.stat()
    write_safetensors(path, random_tensors(TINY_CONFIG, seed=1))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    new = run(folder, tmp_path).stdout
    assert new != old
    assert new == run(write_tiny_model(tmp_path / "fresh", seed=1), tmp_path / "other").stdout
    pack_in(tmp_path)


DAMAGE = {
    "empty": lambda data: b"",
    "cut": lambda data: data[: len(data) // 2],
    "longer": lambda data: bytes(64) + data,
    "zeros": lambda data: bytes(len(data)),
    "another-version": lambda data: bytes(len(data) - TRAILER) + data[-88:-80] + b"\3" + data[-79:],
    "another-model": lambda data: (DATA / "pack-v2.bin").read_bytes(),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_pack_that_does_not_fit_is_made_again(tiny_model, tmp_path, damage):
    want = run(tiny_model, tmp_path).stdout
    good = pack_in(tmp_path).read_bytes()
    pack_in(tmp_path).write_bytes(DAMAGE[damage](good))
    assert run(tiny_model, tmp_path).stdout == want
    assert pack_in(tmp_path).read_bytes() == good


def test_version_2_has_the_layout_of_the_stored_file(tmp_path):
    """If this fails, raise PACK_VERSION. The key differs, since it holds the files' inodes, and
    with it the checksum."""
    run(write_tiny_model(tmp_path / "model", **SMALLEST), tmp_path)
    stored, made = (DATA / "pack-v2.bin").read_bytes(), pack_in(tmp_path).read_bytes()
    assert stored[-TRAILER:-72] == b"reprisew\2" + bytes(7)
    assert stored[-40:-8] == hashlib.sha256(stored[:-TRAILER]).digest()
    assert (made[:-72], made[-40:-8]) == (stored[:-72], stored[-40:-8])


def test_version_1_is_made_again_with_the_same_hash_of_the_weights(tmp_path):
    """It has no checksum. The hash is part of the fingerprint, which names the stored pages."""
    model, old = write_tiny_model(tmp_path / "model", **SMALLEST), DATA / "pack-v1.bin"
    want = run(model, tmp_path).stdout
    good, stored = pack_in(tmp_path).read_bytes(), old.read_bytes()
    assert (good[:-TRAILER], good[-40:-8]) == (stored[:-80], stored[-32:])
    pack_in(tmp_path).write_bytes(stored[:-64] + good[-72:-8])  # with the key that fits
    assert run(model, tmp_path).stdout == want
    assert pack_in(tmp_path).read_bytes() == good


def test_with_no_room_on_disk_the_weights_stay_in_memory(tiny_model, tmp_path):
    want = run(tiny_model, tmp_path / "usual").stdout

    def limit_files():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (10000, 10000))

    (tmp_path / "a file").touch()
    for done in (
        run(tiny_model, tmp_path / "full", preexec_fn=limit_files),
        run(tiny_model, tmp_path / "a file"),
    ):
        assert done.stdout == want
        assert "packed in memory" in done.stderr
    assert not list(tmp_path.glob("full/reprise/*.pa*"))


def test_several_first_starts_at_once(tiny_model, tmp_path):
    with ThreadPoolExecutor(4) as threads:
        runs = list(threads.map(lambda _: run(tiny_model, tmp_path), range(4)))
    assert len({(done.stdout, done.stderr) for done in runs}) == 1
    pack_in(tmp_path)
