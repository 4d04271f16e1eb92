"""The Arm build gives the bits of x86. Only `./dev arm` runs this file."""

import shlex
import subprocess

import pytest

from engine import test_seeing_and_hearing as hearing
from engine.test_contract import TINY_FINGERPRINT, TINY_HASHES, answer, format_flags, long_prompt
from engine.test_family_contract import SHORT_GEMMA_HASH, short_hash
from engine.test_hybrid_contract import HASH, PROMPT, pinned
from engine.test_media import HASHES, SENSES, pinned_chat
from support.media_chat import ask
from support.models import GEMMA, write_tiny_model
from support.program import BUILD, PROGRAM, Server
from support.sound_models import write_hearing_gemma4

CPUS = {"neon": "neoverse-n1", "scalar": "cortex-a72"}  # with sdot, and without


def emulated(folder, isa):
    program = folder / "reprise"
    words = shlex.join(["qemu-aarch64", "-cpu", CPUS[isa], str(PROGRAM)])
    program.write_text(f'#!/bin/sh\nexec {words} "$@"\n')
    program.chmod(0o755)
    return program


def test_the_kernels_give_the_bits_of_the_reference():
    command = ["qemu-aarch64", "-cpu", CPUS["neon"], BUILD / "tests" / "test_bits", "neon"]
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    assert done.returncode == 0 and "PASSED" in done.stdout, done.stdout
    assert "SKIPPED" not in done.stdout


@pytest.mark.parametrize(
    ("isa", "weights", "kv"),
    [
        ("neon", "f16", "f16"),
        ("neon", "int8", "u8"),
        ("neon", "int4", "u8"),
        ("scalar", "int8", "u8"),
    ],
)
def test_the_program_picks_its_kernels_and_gives_the_pinned_hash(
    grouped_model, tmp_path, isa, weights, kv
):
    program = emulated(tmp_path, isa)
    flags = *format_flags((weights, kv)), "--threads", 1
    env = {"XDG_CACHE_HOME": str(tmp_path)}  # so that it packs the weights itself
    with Server(grouped_model, *flags, env=env, program=program) as server:
        assert isa in server.log()
        prompt = long_prompt(server, "exact")  # computed once, since qemu is slow
        assert answer(server, prompt, len(prompt) - 1) == TINY_HASHES[weights, kv]
        if weights == "int8":
            assert server.call("/v1/models")["data"][0]["system_fingerprint"] == TINY_FINGERPRINT


def test_windows_and_gelu_give_the_pinned_hash(tmp_path):
    model = write_tiny_model(tmp_path / "gemma", **GEMMA)
    with Server(model, "--threads", 1, program=emulated(tmp_path, "neon")) as server:
        assert short_hash(server) == SHORT_GEMMA_HASH


def test_recurrent_layers_give_the_pinned_hash(hybrid_model, tmp_path):
    with Server(hybrid_model, "--threads", 1, program=emulated(tmp_path, "neon")) as server:
        assert pinned(server, PROMPT) == (HASH, 0)


@pytest.mark.parametrize("sense", SENSES)
def test_pictures_and_sound_give_the_pinned_hash(tmp_path, sense):
    model = SENSES[sense][0](tmp_path / sense)
    with Server(model, "--threads", 1, program=emulated(tmp_path, "neon")) as server:
        assert ask(server, pinned_chat(sense)).bits == HASHES[sense]


def test_gemma_4s_conformer_gives_the_pinned_hash(tmp_path):
    model = write_hearing_gemma4(tmp_path / "model")
    with Server(model, "--threads", 1, program=emulated(tmp_path, "neon")) as server:
        assert ask(server, hearing.PINNED).bits == hearing.HASHES["e2b"]
