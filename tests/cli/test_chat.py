"""`reprise chat`, from a pipe and on a terminal."""

import itertools
import re
import subprocess

from cli.terminal import CTRL_C, CTRL_D, LEFT, UP, Terminal

from support.models import book
from support.program import BOOK, PROGRAM

GREEDY = ["--temperature=0", "--max-tokens=12"]
STATS = r"\[(\d+) reused, (\d+) computed .*?\]"


def chat(model, lines, *flags, status=0):
    command = [PROGRAM, "chat", "-m", model, *GREEDY, "--stats", *flags]
    result = subprocess.run(command, input=lines.encode(), capture_output=True, timeout=120)
    assert result.returncode == status, result.stderr
    return result.stdout.decode(), result.stderr.decode()


def reply_to(server, contents):
    """The user's and the assistant's take turns. Returns the reply, and the prompt's length."""
    roles = itertools.cycle(["user", "assistant"])
    messages = [{"role": next(roles), "content": content} for content in contents]
    request = {"messages": messages, "temperature": 0, "max_tokens": 12}
    reply = server.call("/v1/chat/completions", request)
    return reply["choices"][0]["message"]["content"], reply["usage"]["prompt_tokens"]


def as_printed(content):
    return content if content.endswith("\n") else content + "\n"


def served(server, *texts):
    """Returns the replies as they are printed, and the last prompt's length."""
    contents = []
    for text in texts:
        content, n_prompt = reply_to(server, [*contents, text])
        contents += [text, content]
    return "".join(map(as_printed, contents[1::2])), n_prompt


def counts(log):
    return [(int(reused), int(computed)) for reused, computed in re.findall(STATS, log)]


def test_turns_build_on_each_other_and_on_the_cache(tiny_model, tiny_server):
    printed, log = chat(tiny_model, "Hello\r\n\n  \nTwo \\\nlines\n/etc/hosts, with no newline")
    want, n_prompt = served(tiny_server, "Hello", "Two \nlines", "/etc/hosts, with no newline")
    assert printed == want
    first, second, third = counts(log)
    assert first[0] == 0 and second[0] >= sum(first) and third[0] >= sum(second)
    assert sum(third) == n_prompt


def test_commands(tiny_model, tiny_server, tmp_path):
    first, second = tmp_path / "first", tmp_path / "my notes"
    first.write_text("One.\n")
    second.write_text("Two.\n")
    lines = ["A", "/clear", "/help", "/flie", "/file", f"/file {tmp_path}/absent"]
    lines += [f"/file {second} ", "B", "C", "/exit", "never sent"]
    printed, log = chat(tiny_model, "\n".join(lines), "-f", first, status=1)
    assert printed == served(tiny_server, "One.\n\nA")[0] + served(tiny_server, "Two.\n\nB", "C")[0]
    for words in ["/clear  ", "unknown command /flie", "/file needs a PATH", "absent: No such"]:
        assert words in log
    assert "3 of the chat's messages and commands failed" in log


def test_the_chat_outlives_an_overflow(tiny_model, tiny_server, tmp_path):
    (tmp_path / "long").write_text(book()[:5000])
    printed, log = chat(tiny_model, f"A\n/file {tmp_path}/long\nWho?\nB\n", "-c", "256", status=1)
    assert printed == served(tiny_server, "A", "B")[0]
    assert re.search("length is 256 tokens.* not added, nor were its files.\n", log)


def test_a_chat_goes_on_past_the_context(tiny_model):
    lines = "\n".join(f"Question {i}" for i in range(60))
    log = chat(tiny_model, lines, "-c", "512", "--system", "Be brief.")[1]
    turns = counts(log)
    assert len(turns) == 60 and max(map(sum, turns)) <= 512 - 12
    dropped = re.findall(r"The (\d+) oldest messages were dropped", log)
    assert dropped == re.findall(r"; (\d+) messages pruned;", log)
    # Each cut takes a few turns, which are then forgotten; between cuts every turn is a hit.
    assert 5 < len(dropped) < 25 and all(4 <= int(count) <= 10 for count in dropped)
    misses = sum(after[0] < sum(before) for before, after in itertools.pairwise(turns))
    assert misses == len(dropped)


def test_documents_outlast_their_turns(tiny_model, tiny_server, tmp_path):
    texts = [book()[5000:5200].strip(), book()[6000:6100].strip()]
    for name, text in zip("ab", texts, strict=True):
        (tmp_path / name).write_text(text)
    questions = [f"Question {i}" for i in range(24)]
    lines = "\n".join([*questions[:2], f"/file {tmp_path}/b", *questions[2:]])
    printed, log = chat(tiny_model, lines, "-c", "600", "-f", tmp_path / "a")
    cuts = re.findall(r"computed in \S+ s; (?:(\d+) messages pruned)?", log)
    # Each cut frees a quarter of the context besides the documents, and so lasts for some turns.
    assert sum(map(bool, cuts)) > 2 and all(int(count) >= 4 for count in cuts if count)
    assert "warning" not in log

    history, first, want = [], 0, ""
    for index, (question, n_pruned) in enumerate(zip(questions, cuts, strict=True)):
        first += int(n_pruned or 0)
        history.append(question)
        contents = history[first:]
        for text, at in [(texts[1], 4), (texts[0], 0)][index < 2 :]:
            at = max(at - first, 0)
            contents[at] = f"{text}\n\n{contents[at]}"
        history.append(reply_to(tiny_server, contents)[0])
        want += as_printed(history[-1])
    assert printed == want
    # Every turn finds the first document in the cache, and between cuts all else too.
    turns = counts(log)
    assert all(reused > turns[0][1] - 30 for reused, _ in turns[1:])
    misses = [after[0] < sum(before) for before, after in itertools.pairwise(turns)]
    assert misses == list(map(bool, cuts[1:]))


def test_a_document_that_must_go_is_named(tiny_model, tiny_server, tmp_path):
    texts = {name: book()[at:][:700].strip() for name, at in [("old", 5000), ("new", 7000)]}
    for name, text in texts.items():
        (tmp_path / name).write_text(text)
    lines = f"A\n/file {tmp_path}/new\nB\nC"
    printed, log = chat(tiny_model, lines, "-c", "600", "-f", tmp_path / "old")
    assert re.findall(r"warning: \S+/(\w+) no longer fits the context", log) == ["old"]
    assert printed.endswith(served(tiny_server, texts["new"] + "\n\nB", "C")[0])


def test_with_shifting_a_cut_computes_little(tiny_model):
    lines = "\n".join(f"Question {i}" for i in range(16))
    log = chat(tiny_model, lines, "-c", "512", "--cache-reuse", "8")[1]
    cuts = re.findall(r"\[(\d+) reused \((\d+) shifted\), (\d+) computed .* pruned;", log)
    assert len(cuts) == log.count("were dropped") > 0
    assert all(int(reused) > int(shifted) > 2 * int(computed) for reused, shifted, computed in cuts)


def test_with_overflow_error_no_turn_is_dropped(tiny_model):
    log = chat(tiny_model, "Again\n" * 8, "-c", "128", "--overflow=error", status=1)[1]
    assert "not added. /clear starts" in log and "dropped" not in log


def test_editing_and_history(tiny_model, tiny_server):
    with Terminal("chat", "-m", tiny_model, *GREEDY, env={"LC_ALL": "C"}) as terminal:

        def prompt_length(keys):
            terminal.await_editor()
            terminal.type(keys + "\r")
            return sum(counts(terminal.expect(r"\x1b\[2m" + STATS + r"\x1b\[0m"))[0])

        assert prompt_length(f"añ{LEFT}漢") == served(tiny_server, "a漢ñ")[1]
        terminal.await_editor()
        terminal.type("dropped")
        terminal.expect("dropped")
        terminal.expect("\n", repeat=CTRL_C)
        terminal.expect("> .*kept", repeat="\x15kept")
        terminal.type("\x15/help\r")
        terminal.expect("looks like a command")
        assert prompt_length(UP + UP) == served(tiny_server, "a漢ñ", "a漢ñ")[1]
        terminal.await_editor()
        terminal.type(CTRL_D)
        assert terminal.finish()[0] == 0


def test_ctrl_c_stops_the_reply_and_keeps_the_conversation(tiny_model):
    flags = ["--ignore-eos", "--seed", 1, "-c", 100_000, "--cache-size", "128M", "--overflow=error"]
    with Terminal("chat", "-m", tiny_model, *flags) as terminal:
        terminal.await_editor()
        terminal.type("Go\r")
        terminal.expect("(?s)Go.{200}")
        terminal.type(CTRL_C)
        terminal.expect(r"\[stopped\]")
        terminal.await_editor()
        # Only an overflow that has earlier turns to drop mentions /clear.
        terminal.type(f"/file {BOOK}\r")
        terminal.expect("next message")
        terminal.await_editor()
        terminal.type("More\r")
        terminal.expect("too long.*/clear starts")
        terminal.await_editor()
        terminal.type("/exit\r")
        assert terminal.finish()[0] == 0
