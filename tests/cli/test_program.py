"""What all commands share, `pull`, and the manual page."""

import json
import re
import shutil
import subprocess

import pytest

from support import media_models
from support.program import PROGRAM, ROOT, reprise

COMMANDS = ["serve", "chat", "run", "pull", "bench", "bench long-context", "eval"]
COMMANDS += ["cache", "cache clear", "devices"]


def flags_in(text):
    return set(re.findall(r"(?<![\w-])(--[a-z][\w-]*|-[a-z]\b)", text))


def test_version():
    result = reprise("--version")
    assert result.returncode == 0
    assert re.fullmatch(r"reprise \d+\.\d+\.\d+\n", result.stdout)


def test_the_manual_names_every_command_and_flag():
    manual = (ROOT / "docs" / "cli.md").read_text()
    assert re.findall(r"^  (\S.*?)  ", reprise("--help").stdout, re.M) == COMMANDS
    known = set()
    for command in COMMANDS:
        result = reprise(*command.split(), "--help")
        assert result.returncode == 0
        assert result.stdout.startswith(f"Usage: reprise {command}")
        assert f"\n## {command}\n" in manual
        known |= flags_in(result.stdout)
    in_tables = "\n".join(line for line in manual.splitlines() if line.startswith("| `-"))
    assert flags_in(in_tables) == known


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ([], "Usage: reprise COMMAND"),
        (["serve", "--prot", "1"], "unknown flag --prot"),
        (["serve", "--cors-origins", "example.org"], "--cors-origins: 'example.org'"),
        (["chat", "--reuse", "blend"], "use exact, shift or off"),
        (["run"], "there is no prompt"),
        (["run", "hi", "--stop", "\udcff"], "--stop"),
        (["bench", "--url", "localhost:1"], "--url: 'localhost:1'"),
        (["bench", "long-context", "--no-load", "them=5"], "no target is called 'them'"),
        (["bench", "long-context", "--no-load", "reprise=5k"], "'5k' is not a number"),
    ],
)
def test_a_mistake_exits_with_2_before_any_model_is_sought(arguments, words):
    result = reprise(*arguments, env={"HF_HUB_OFFLINE": "1"})
    assert (result.returncode, result.stdout) == (2, "")
    assert words in result.stderr


def test_a_foreign_architecture_is_named_before_its_tokenizer(tiny_model, tmp_path):
    folder = shutil.copytree(tiny_model, tmp_path / "model")
    (folder / "config.json").write_text(json.dumps({"model_type": "mamba"}))
    (folder / "tokenizer.json").unlink()
    result = reprise("run", "-m", folder, "hi")
    assert result.returncode == 1
    assert "mamba" in result.stderr


def test_packed_weights_go_to_the_users_cache(tiny_model, tmp_path):
    for env, folder in [
        ({"XDG_CACHE_HOME": str(tmp_path / "xdg")}, tmp_path / "xdg"),
        ({"XDG_CACHE_HOME": "", "HOME": str(tmp_path)}, tmp_path / ".cache"),
    ]:
        assert reprise("run", "-m", tiny_model, "-n", 1, "hi", env=env).returncode == 0
        assert any(path.is_file() for path in (folder / "reprise").rglob("*"))


def test_pull_prints_each_folder_until_one_fails(tiny_model, tmp_path):
    result = reprise("pull", "-m", tiny_model, tiny_model)
    assert (result.returncode, result.stdout) == (0, f"{tiny_model}\n" * 2)
    flags = ["--model_repository_path", tmp_path]
    result = reprise("pull", *flags, tiny_model, "some/model", env={"HF_HUB_OFFLINE": "1"})
    assert (result.returncode, result.stdout) == (1, f"{tiny_model}\n")
    assert "some/model" in result.stderr


@pytest.mark.parametrize("weights", ["auto", "int4"])
def test_pull_packs_a_speech_model_too(tiny_model, tmp_path, weights):
    speech = media_models.write_tiny_whisper(tmp_path / "speech")
    env = {"XDG_CACHE_HOME": str(tmp_path / "cache"), "HF_HUB_OFFLINE": "1"}
    flags = ["-m", tiny_model, "--speech-model", speech, "--weight-format", weights]

    def packed():
        return {path: path.stat().st_mtime_ns for path in (tmp_path / "cache").rglob("*.pack")}

    assert reprise("pull", *flags, env=env).stdout == f"{tiny_model}\n{speech}\n"
    before = packed()
    assert reprise("run", *flags, "-n", 1, "hi", env=env).returncode == 0
    assert len(before) == 3 and packed() == before

    missing = reprise("pull", tiny_model, "--speech-model", "some/whisper", env=env)
    assert (missing.returncode, missing.stdout) == (1, "")
    assert "--speech-model: " in missing.stderr


def test_output_that_cannot_be_written_is_a_failure():
    with open(PROGRAM, "rb") as read_only:
        result = subprocess.run([PROGRAM, "--help"], stdout=read_only, stderr=subprocess.PIPE)
    assert result.returncode == 1
    assert b"cannot write to standard output" in result.stderr
