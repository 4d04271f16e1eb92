"""The man page and the completions, against the program's own help."""

import os
import re
import shlex
import shutil

import pytest
from cli.terminal import Terminal

from support.program import BUILD, output, reprise, run, unavailable

MANUAL = BUILD / "manual"

# What is typed before the tab key, and what it becomes.
COMPLETED = [
    ("ser", "serve"),
    ("bench lo", "bench long-context"),
    ("serve --api-key-f", "serve --api-key-file"),
    ("--api-key-f", "--api-key-file"),
    ("bench long-context --que", "bench long-context --question"),
    ("bench --que", "bench --que"),
    ("serve --temp", "serve --temp"),
    ("run --stats --temp", "run --stats --temperature"),
    ("serve --reuse sh", "serve --reuse shift"),
    ("serve --reuse=sh", "serve --reuse=shift"),
    ("serve --isa ne", "serve --isa neon"),
    ("eval --tests shift,ev", "eval --tests shift,eviction"),
    ("run -f no", "run -f notes.txt"),
    ("run --system no", "run --system no"),
    ("pull --model_repository_path n", "pull --model_repository_path near"),
]


def need(program):
    if not shutil.which(program):
        unavailable(f"{program} is needed")
    return program


@pytest.fixture(scope="module")
def flags():
    """For each command, every spelling of a long flag that its help gives."""
    found = {}
    for command in re.findall(r"^  (\S.*?)  ", reprise("--help").stdout, re.M):
        text = reprise(*command.split(), "--help").stdout
        found[command] = set(re.findall(r"^  (?:-\w, | {4})(--[\w-]+)", text, re.M))
        for aliases in re.findall(r"\bAlso((?:,?\s+--[\w-]+)+)", text):
            found[command] |= set(aliases.replace(",", "").split())
    assert {"--model", "--source_model", "--port"} <= found["serve"]
    return found


@pytest.fixture
def at_home(tmp_path):
    """The options that run a shell in a folder with one file and one folder, and no terminal."""
    (tmp_path / "notes.txt").touch()
    (tmp_path / "near").mkdir()
    env = {"PATH": os.environ["PATH"], "HOME": str(tmp_path), "TERM": "dumb"}
    return {"cwd": tmp_path, "env": env, "start_new_session": True}


def test_the_man_page_renders_cleanly_and_has_every_flag(flags):
    done = run(need("groff"), "-man", "-ww", "-Tascii", "-P-cbou", MANUAL / "reprise.1")
    assert done.stderr == b""
    page = done.stdout.decode()
    assert reprise("--version").stdout.strip() in page
    assert not re.search(r"@\w+@|`", page)
    for command, names in flags.items():
        assert f"reprise {command} [FLAGS]" in page
        assert names <= set(re.findall(r"--[\w-]+", page))


def type_into_bash(lines, at_home):
    """What a function called reprise prints when an interactive bash reads these keys."""
    source = shlex.quote(str(MANUAL / "reprise.bash"))
    keys = "\n".join([f"source {source}", 'reprise() { echo "$*"; }', *lines, ""])
    return output("bash", "--norc", "-i", input=keys.encode(), **at_home).splitlines()


def test_bash_completes(at_home):
    lines = type_into_bash([f"reprise {typed}\t" for typed, _ in COMPLETED], at_home)
    assert [line.rstrip("/") for line in lines] == [whole for _, whole in COMPLETED]


def test_bash_offers_each_command_its_own_flags(flags, at_home):
    insert_all = "\x1b*"
    lines = type_into_bash([f"reprise {command} --{insert_all}" for command in flags], at_home)
    for (command, names), line in zip(flags.items(), lines, strict=True):
        assert set(line.removeprefix(command).split()) == names


def test_fish_completes(at_home):
    script = "source $argv[1]; for line in $argv[2..-1]; echo (complete -C $line | cut -f1); end"
    lines = [f"reprise {typed}" for typed, _ in COMPLETED]
    fish = [need("fish"), "--no-config", "-c", script, MANUAL / "reprise.fish"]
    done = run(*fish, *lines, **at_home)
    assert done.stderr == b""
    for (typed, whole), line in zip(COMPLETED, done.stdout.decode().splitlines(), strict=True):
        assert line.rstrip("/") == ("" if typed == whole else whole.split()[-1])


def test_zsh_completes(at_home):
    home = at_home["cwd"]
    shutil.copy(MANUAL / "reprise.zsh", home / "_reprise")
    (home / ".zshrc").write_text(
        "cd; fpath=(~ $fpath); autoload compinit; compinit -u -D\n"
        "PS1='ready>'; reprise() { echo \"ran:$*:\"; }\n"
    )
    env = {"HOME": str(home), "ZDOTDIR": str(home)}
    with Terminal("--no-globalrcs", "-i", program=need("zsh"), env=env) as zsh:
        for typed, whole in COMPLETED:
            zsh.expect("ready>")
            zsh.type(f"reprise {typed}\t\n")
            assert zsh.expect("ran:.*:").endswith(f"ran:{whole}:")
