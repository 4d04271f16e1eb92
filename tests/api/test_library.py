"""libreprise: its C tests on the tiny model, its examples, and the files that are installed."""

import os
import re

import numpy as np
import pytest

from support.generate import random_ids
from support.gguf_files import write
from support.gguf_models import tiny_gguf
from support.media_models import noise_png, noise_wav, write_tiny_smolvlm, write_tiny_whisper
from support.program import BUILD, PROGRAM, ROOT, driver, output, run, skip_if_sanitized

HEADER = ROOT / "include" / "reprise.h"


@pytest.fixture(scope="module")
def media_model(tmp_path_factory):
    folder = write_tiny_smolvlm(tmp_path_factory.mktemp("media"))
    write_tiny_whisper(folder / "speech", seed=2)
    for name, content in {
        "a.png": noise_png(1),
        "b.png": noise_png(2),
        "c.wav": noise_wav(3),
    }.items():
        (folder / name).write_bytes(content)
    return folder


@pytest.mark.parametrize("part", ["context", "generate", "faults", "media"])
def test_the_calls(tiny_model, media_model, part):
    done = run(driver(f"api_{part}"), media_model if part == "media" else tiny_model)
    lines = (done.stdout + done.stderr).splitlines()
    assert lines[-1].startswith(b"[  PASSED  ]")
    assert all(line.startswith(b"[") for line in lines), "only cmocka may print"


def test_the_calls_on_a_recurrent_model(hybrid_model):
    run(driver("api_recurrent"), hybrid_model)


@pytest.mark.parametrize("formats", [("int8", "u8"), ("f16", "f16"), ("int4", "u8")])
def test_logits_are_the_models_own_bit_for_bit(tiny_model, formats):
    tokens = np.array(random_ids(300, 1), "<i4").tobytes()
    want = run(driver("logits"), tiny_model, *formats, input=tokens).stdout
    assert len(want) == 300 * 512 * 4
    assert run(driver("api_logits"), tiny_model, *formats, input=tokens).stdout == want


def test_a_gguf_file_keeps_its_four_bits_by_default(tmp_path):
    path = write(tmp_path / "m.gguf", *tiny_gguf("Q4_0"))
    tokens = np.array(random_ids(9, 1), "<i4").tobytes()
    want = run(driver("logits"), path, "int4", "u8", input=tokens).stdout
    assert run(driver("api_logits"), path, "auto", "u8", input=tokens).stdout == want
    assert run(driver("api_logits"), path, "int8", "u8", input=tokens).stdout != want


def test_the_example_that_generates(tiny_model):
    text = output(BUILD / "example_generate", tiny_model)
    first, second = map(int, re.findall(r"\[(\d+) of \d+ prompt tokens from the cache\]", text))
    assert first == 0 and second > 40


@pytest.mark.parametrize(("file", "flag"), [("a.png", "--image"), ("c.wav", "--audio")])
def test_the_example_with_media_has_the_programs_prompt(media_model, file, flag):
    file, speech = media_model / file, media_model / "speech"
    count = re.search(r"\[(\d+) prompt", output(BUILD / "example_media", media_model, file, speech))
    flags = ["-m", media_model, "--speech-model", speech, flag, file, "--image-detail=low"]
    log = run(PROGRAM, "run", *flags, "-n1", "--stats", "What is this?").stderr.decode()
    assert f"0 reused, {count[1]} computed" in log


def test_the_example_that_shifts(tiny_model):
    text = output(BUILD / "example_context_shift", tiny_model)
    assert text.startswith("Once upon a time")
    assert text.endswith("[200 tokens in a context of 96, with 3 shifts]\n")


def test_the_shared_library_exports_the_header_and_nothing_else():
    table = output("nm", "-D", "--defined-only", BUILD / "libreprise.so")
    declared = set(re.findall(r"^(?!typedef)\w.*?\b(reprise_\w+)\(", HEADER.read_text(), re.M))
    assert {line.split()[-1] for line in table.splitlines()} == declared


def test_the_shared_library_needs_nothing_of_the_programs():
    table = output("objdump", "-p", BUILD / "libreprise.so")
    assert re.search(r"SONAME\s+libreprise\.so\.0\n", table)
    assert not re.search(r"NEEDED\s+lib(microhttpd|curl|edit|hiredis)", table)
    used = set(re.findall(r" U (\w+)", output("nm", "-D", BUILD / "libreprise.so")))
    assert "calloc" in used
    assert not used & {"abort", "exit", "_exit", "__assert_fail", "getenv", "stdout", "stderr"}


def test_cpp_builds_against_what_is_installed(tmp_path):
    skip_if_sanitized("a sanitized library links only into a sanitized program")
    run("cmake", "--install", BUILD, "--prefix", tmp_path, "--component", "library")
    folder = next(tmp_path.rglob("reprise.pc")).parent
    env = os.environ | {"PKG_CONFIG_PATH": f"{folder}:{os.environ.get('PKG_CONFIG_PATH', '')}"}
    flags = output("pkg-config", "--cflags", "--libs", "--static", "reprise", env=env).split()
    for shared in folder.parent.glob("libreprise.so*"):
        shared.unlink()
    (tmp_path / "main.cc").write_text(
        "#include <reprise.h>\n"
        'int main() { reprise_model *m; return reprise_model_load("x", nullptr, &m) != 3; }\n'
    )
    warnings = ["-Wall", "-Wextra", "-Wpedantic", "-Werror"]
    run("c++", "-std=c++11", *warnings, "main.cc", *flags, cwd=tmp_path)
    run(tmp_path / "a.out", cwd=tmp_path)
