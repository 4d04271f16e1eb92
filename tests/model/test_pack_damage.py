"""No reply rests on packed weights that are damaged, before a start or while they are in use."""

import fcntl
import os
import shutil
import subprocess
from pathlib import Path

import pytest
from server.wire import wait_for
from speech.test_speech_api import FORM, PATH, SHORT, form

from model.test_pack import TRAILER, pack_in, run
from support.generate import generate, random_ids
from support.gguf_files import write
from support.gguf_models import tiny_gguf
from support.media_chat import user
from support.media_models import image_part, noise_png, write_tiny_smolvlm, write_tiny_whisper
from support.models import write_tiny_model
from support.program import PROGRAM, Server

PROMPT = random_ids(200, 1)
BLOCK = 2 << 20


def flip(path, at=None):
    """Flips one bit in place, and leaves the file's size and times as they were."""
    before = path.stat()
    at = before.st_size // 2 if at is None else at % before.st_size
    with open(path, "r+b") as file:
        byte = os.pread(file.fileno(), 1, at)[0]
        os.pwrite(file.fileno(), bytes([byte ^ 64]), at)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def truncate(path):
    os.truncate(path, 100)


def in_cache(folder):
    return {"XDG_CACHE_HOME": str(folder)}


def test_a_flipped_bit_is_found_wherever_it_is(tmp_path):
    model = write_tiny_model(tmp_path / "model", intermediate_size=8192)
    want = run(model, tmp_path).stdout
    pack = pack_in(tmp_path)
    good = pack.read_bytes()
    assert len(good) > BLOCK
    for at in 0, BLOCK - 1, BLOCK, -TRAILER - 1, -20, -1:  # the last two are in the hashes
        flip(pack, at)
        done = run(model, tmp_path)
        assert done.stdout == want and f"{pack} is damaged" in done.stderr
        assert pack.read_bytes() == good
    assert "damaged" not in run(model, tmp_path).stderr


@pytest.fixture(scope="module")
def four_packs(tmp_path_factory):
    """The flags of a decoder with a picture encoder, and of Whisper with its own encoder."""
    folder = tmp_path_factory.mktemp("models")
    whisper = write_tiny_whisper(folder / "whisper", encoder_layers=1)
    return write_tiny_smolvlm(folder / "smolvlm"), "--speech-model", whisper


def test_encoders_and_whisper_are_packed_again_too(four_packs, tmp_path):
    with Server(*four_packs, env=in_cache(tmp_path)):
        good = {path: path.read_bytes() for path in tmp_path.rglob("*.pack")}
    for path in good:
        flip(path)
    with Server(*four_packs, env=in_cache(tmp_path)) as server:
        assert server.log().count("is damaged") == len(good) == 4
    assert {path: path.read_bytes() for path in good} == good


@pytest.mark.parametrize("damage", [flip, truncate])
def test_damage_under_a_server_gives_no_answer_and_stores_no_page(tiny_model, tmp_path, damage):
    flags = tiny_model, "--cache-dir", tmp_path / "pages"
    with Server(*flags, env=in_cache(tmp_path)) as server:
        want = generate(server, PROMPT, 6, reuse="off")
        pack = pack_in(tmp_path)
        damage(pack)
        for path, body in ("/v1/completions", {"prompt": PROMPT}), ("/health", None):
            status, reply = server.request(path, body)
            assert status == 500 and pack.name.encode() in reply
        assert server.log().count(str(pack)) == 1
    with Server(*flags, env=in_cache(tmp_path)) as server:
        assert generate(server, PROMPT, 6) == want


@pytest.mark.parametrize("damage", [flip, truncate])
def test_each_pack_is_watched_under_a_server(four_packs, tmp_path, damage):
    chat = {"messages": [user(image_part(noise_png(1)), "What?")], "max_tokens": 2}
    for index in range(4):
        with Server(*four_packs, env=in_cache(tmp_path)) as server:
            pack = sorted(tmp_path.rglob("*.pack"))[index]
            damage(pack)
            if "/whisper/" in pack.with_suffix(".lock").read_text():
                status, reply = server.request(PATH, form(file=SHORT), FORM)
            else:
                status, reply = server.request("/v1/chat/completions", chat)
            assert status == 500 and pack.name.encode() in reply
            status, reply = server.request("/health")
            assert status == 500 and pack.name.encode() in reply


def test_a_pack_may_be_touched_or_removed_under_a_server(tiny_model, tmp_path):
    with Server(tiny_model, "--reuse", "off", env=in_cache(tmp_path)) as server:
        want = generate(server, PROMPT, 6)
        for change in Path.touch, Path.unlink:
            change(pack_in(tmp_path))
            assert generate(server, PROMPT, 6) == want


@pytest.mark.parametrize("name", ["model.safetensors", "a model.gguf"])
def test_a_file_that_is_truncated_while_it_is_read_is_named(tiny_model, tmp_path, name):
    """The program has mapped the checkpoint by the time it waits for its turn to pack it."""
    if name.endswith(".gguf"):
        model = checkpoint = write(tmp_path / name, *tiny_gguf())
    else:
        model = shutil.copytree(tiny_model, tmp_path / "model")
        checkpoint = model / name
    run(model, tmp_path)
    lock = pack_in(tmp_path).with_suffix(".lock")
    pack_in(tmp_path).unlink()
    with open(lock) as held:
        fcntl.flock(held, fcntl.LOCK_EX)
        process = subprocess.Popen(
            [PROGRAM, "run", "-m", model, "Hello"],
            env=os.environ | in_cache(tmp_path),
            stdin=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            text=True,
        )
        files = Path(f"/proc/{process.pid}/fd")
        wait_for(lambda: str(lock) in map(os.path.realpath, files.iterdir()))
        os.truncate(checkpoint, checkpoint.stat().st_size // 2)
    log = process.communicate(timeout=120)[1]
    assert process.returncode == 1
    assert f"error: {checkpoint} was truncated while in use" in log
