"""`reprise run` gives what the server gives for the same request."""

import re
import signal
import subprocess

import pytest
from cli.terminal import CTRL_C, Terminal

from support.models import TEMPLATE, book, write_tiny_model
from support.program import PROGRAM, Server, reprise

GREEDY = {"temperature": 0, "max_tokens": 24}


def as_flags(fields):
    return [f"--{name}={value}" for name, value in fields.items()]


def run(model, *arguments, input=b""):
    """In bytes, since text mode would change the model's carriage returns."""
    command = [PROGRAM, "run", "-m", model, *arguments]
    result = subprocess.run(command, input=input, capture_output=True, timeout=120)
    assert result.returncode == 0, result.stderr
    return result.stdout.decode(), result.stderr.decode()


def served(server, text, fields=GREEDY, system=None):
    messages = [{"role": "system", "content": system}] if system else []
    messages.append({"role": "user", "content": text})
    reply = server.call("/v1/chat/completions", {"messages": messages} | fields)
    content = reply["choices"][0]["message"]["content"]
    return content if content.endswith("\n") else content + "\n"


@pytest.mark.parametrize(
    "field",
    [
        {"seed": 2**64 - 1},
        {"temperature": 0.3},
        {"top_k": 2},
        {"top_p": 0.3},
        {"min_p": 0.5},
        {"repetition_penalty": 3},
        {"presence_penalty": -2},
        {"frequency_penalty": -2},
        {"stop": "e"},
    ],
    ids=lambda field: next(iter(field)),
)
def test_each_field_is_a_flag(tiny_model, tiny_server, field):
    base = {"seed": 5, "max_tokens": 48}
    want = served(tiny_server, "Who goes there?", base | field)
    assert want != served(tiny_server, "Who goes there?", base)
    assert run(tiny_model, *as_flags(base | field), "Who goes", "there?") == (want, "")


def test_system_message(tiny_model, tiny_server):
    reply, _ = run(tiny_model, *as_flags(GREEDY), "--system", "Be brief.", "Hi <|im_end|>")
    assert reply == served(tiny_server, "Hi <|im_end|>", system="Be brief.")


def test_a_template_that_refuses_a_system_message_still_gets_its_text(tmp_path):
    model = write_tiny_model(tmp_path)
    refusal = "{% if messages[0].role == 'system' %}{{ raise_exception('No.') }}{% endif %}"
    (model / "chat_template.jinja").write_text(refusal + TEMPLATE)
    reply, _ = run(model, *as_flags(GREEDY), "--system", "Be brief.", "Hi")
    with Server(model, "--threads=1") as server:
        assert reply == served(server, "Hi", system="Be brief.") != served(server, "Hi")


def test_a_document_comes_before_the_prompt(tiny_model, tiny_server, tmp_path):
    document = b"\xef\xbb\xbfIn a village\r\nof La Mancha\r\n"
    text, file = "In a village\nof La Mancha", tmp_path / "document"
    file.write_bytes(document)
    for arguments, piped, message in [
        (["-f", file], b"", text),
        ([], document, text),
        (["Where?"], document, f"{text}\n\nWhere?"),
        (["Where?", "-f", file], b"More", f"{text}\n\nMore\n\nWhere?"),
        (["Where?", "-f", file], b" \n", f"{text}\n\nWhere?"),
        (["-f", file], b"Where?\n", f"{text}\n\nWhere?"),
        (["-f", file, "-"], b"Where?\n", f"{text}\n\nWhere?"),
        (["-f", "/dev/stdin", "-f", file, "Where?"], b"More", f"More\n\n{text}\n\nWhere?"),
        (["-f", file, "-f", "-", "Where?"], b"More", f"{text}\n\nMore\n\nWhere?"),
    ]:
        reply, _ = run(tiny_model, *as_flags(GREEDY), *arguments, input=piped)
        assert reply == served(tiny_server, message)


def test_the_drawn_seed_gives_the_reply_again(tiny_model):
    reply, log = run(tiny_model, "-n", "16", "--ignore-eos", "--stats", "Hi")
    seed = re.fullmatch(r"\[0 reused, \d+ computed .*; 16 generated .*; seed (\d+)\]\n", log)[1]
    assert run(tiny_model, "-n", "16", "--ignore-eos", "--seed", seed, "Hi")[0] == reply


def test_failures_exit_with_1(tiny_model, tmp_path):
    for arguments, words in [
        (["-f", tmp_path / "absent"], "absent: No such file"),
        (["-f", tmp_path], "Is a directory"),
        (["-f", tiny_model / "model.safetensors"], "not plain text"),
        (["-c", 64, book()[:2000]], "maximum context length is 64 tokens"),
    ]:
        result = reprise("run", "-m", tiny_model, *arguments)
        assert (result.returncode, result.stdout) == (1, "")
        assert words in result.stderr


def test_a_reply_cut_by_the_context_is_printed_but_is_a_failure(tiny_model):
    flags = ["-m", tiny_model, "-t1", "-c", 64, "--temperature", 0]
    wanted = reprise("run", *flags, "--ignore-eos", "Hi")
    assert (wanted.returncode, wanted.stderr) == (0, "")
    for command in ["run", "chat"]:
        for more in [[], ["--ignore-eos", "-n", 100]]:
            cut = reprise(command, *flags, *more, input="Hi")
            assert (cut.returncode, cut.stdout) == (1, wanted.stdout)
            assert "at the end of the context; raise -c" in cut.stderr


def test_the_model_cannot_command_a_terminal(tiny_model):
    flags = ["--temperature=100", "--seed=1", "--max-tokens=2000", "--ignore-eos", "-t1", "Hi"]
    assert "\x1b" in run(tiny_model, *flags)[0]
    with Terminal("run", "-m", tiny_model, *flags, env={"TERM": "dumb"}) as terminal:
        status, shown = terminal.finish()
    assert status == 0
    assert "␛" in shown and "2000 generated" in shown
    assert not re.search("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f]", shown)


def test_a_long_prefill_shows_a_bar_and_can_be_interrupted(tiny_model, tmp_path):
    (tmp_path / "book").write_text(book())
    flags = ["-c", 400_000, "--cache-size", "256M", "-t", 1, "--max-batch-tokens", 32]
    with Terminal("run", "-m", tiny_model, *flags, "-f", tmp_path / "book") as terminal:
        terminal.expect(r"\rreading \[[#-]+\] +\d+%  \d+/\d+ tokens")
        terminal.type(CTRL_C)
        status, shown = terminal.finish()
    assert status == -signal.SIGINT
    assert "\r\x1b[K" in shown


def test_a_real_model_answers_from_a_document(small_model):
    document = b"The ship is called Rocinante. Its captain is Maria."
    reply, _ = run(small_model, *as_flags(GREEDY), "What is the ship called?", input=document)
    assert "Rocinante" in reply
