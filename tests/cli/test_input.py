"""Files and arguments as people save and type them: each gives the clean result, or an error that
names the cause."""

import codecs
import gzip
import io
import json
import os
import shutil
import socket
import subprocess
import zipfile

import pytest
from cli.test_run import GREEDY, as_flags, run, served

from support.media_models import noise_png, noise_wav
from support.models import TEMPLATE
from support.program import PROGRAM, reprise

FLAGS = [*as_flags(GREEDY), "-t1"]
TEXT = "The fee is €120.\nJosé pays it."
MARKED = {
    "utf-8": codecs.BOM_UTF8,
    "utf-16-le": codecs.BOM_UTF16_LE,
    "utf-16-be": codecs.BOM_UTF16_BE,
    "utf-32-le": codecs.BOM_UTF32_LE,
    "utf-32-be": codecs.BOM_UTF32_BE,
}
SCHEMA = {
    "type": "object",
    "properties": {"fee": {"const": "€120, which José pays"}},
    "required": ["fee"],
    "additionalProperties": False,
}


def saved(text, encoding, line_end="\r\n"):
    """As Windows saves it."""
    return MARKED.get(encoding, b"") + text.replace("\n", line_end).encode(encoding)


def refusal(*arguments, status=1, **options):
    """It comes before a model is looked for."""
    result = reprise(*arguments, env={"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": os.devnull}, **options)
    assert (result.returncode, result.stdout) == (status, ""), result.stderr
    return result.stderr


@pytest.fixture(scope="module")
def clean(tiny_server):
    return served(tiny_server, f"{TEXT}\n\nWho?")


@pytest.mark.parametrize(
    ("encoding", "line_end"), [*((name, "\r\n") for name in MARKED), ("utf8", "\r")]
)
def test_a_saved_document_gives_the_clean_result(tiny_model, clean, tmp_path, encoding, line_end):
    file = tmp_path / "note"
    file.write_bytes(saved(TEXT + "\n", encoding, line_end))
    assert run(tiny_model, *FLAGS, "-f", file, "Who?") == (clean, "")
    assert run(tiny_model, *FLAGS, "Who?", input=file.read_bytes()) == (clean, "")
    script = saved(f"/file {file}\n\nWho?\n", encoding, line_end)
    chat = subprocess.check_output([PROGRAM, "chat", "-m", tiny_model, *FLAGS], input=script)
    assert chat.decode() == clean


@pytest.mark.parametrize("encoding", ["cp1252", "UTF-16BE"])
def test_another_encoding_must_be_named(tiny_model, clean, tmp_path, encoding):
    file = tmp_path / "note"
    file.write_bytes(saved(TEXT, encoding))
    for command in ["run", "chat", "eval", "bench"]:
        log = refusal(command, "-f", file)
        assert f"{file}: line 1 " in log and "--encoding" in log
    flags = [*FLAGS, "--encoding", encoding]
    assert run(tiny_model, *flags, "-f", file, "Who?") == (clean, "")
    assert run(tiny_model, *flags, "Who?", input=file.read_bytes()) == (clean, "")
    assert run(tiny_model, *flags, "Who?", input=saved(TEXT, "utf-8")) == (clean, "")
    chat = reprise("chat", "-m", tiny_model, *flags, input=f"/file {file}\nWho?")
    assert chat.stdout == clean.replace("\r", "\n")


def test_an_unknown_encoding_is_a_mistake():
    assert "no encoding named 'ansi'" in refusal("run", "--encoding", "ansi", "Hi", status=2)


def test_typed_text_is_never_repaired(tiny_model, tiny_server):
    assert "the prompt: line 1 is not valid UTF-8" in refusal("run", os.fsdecode(b"caf\xe9"))
    command = [PROGRAM, "chat", "-m", tiny_model, *FLAGS]
    chat = subprocess.run(command, input=b"caf\xe9\nHi\n", capture_output=True)
    assert b"not valid UTF-8" in chat.stderr and chat.stdout.decode() == served(tiny_server, "Hi")


def test_a_models_files_may_be_utf16(tiny_model, clean, tmp_path):
    model = shutil.copytree(tiny_model, tmp_path / "model")
    (model / "chat_template.jinja").write_text(TEMPLATE)
    (model / "generation_config.json").write_text('{"temperature": 0.5}')
    for file in [*model.glob("*.json"), *model.glob("*.jinja")]:
        file.write_bytes(saved(file.read_text(encoding="utf-8"), "utf-16-le"))
    assert run(model, *FLAGS, "Who?", input=TEXT.encode()) == (clean, "")
    for name in ["chat_template.jinja", "tokenizer.json", "config.json"]:
        (model / name).write_bytes(saved('{\n"é": 1}', "cp1252"))
        log = refusal("run", "-m", model, "Hi")
        assert name in log and "line 2 is not valid UTF-8" in log


def archive(name, content=""):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as opened:
        opened.writestr(name, content)
    return file.getvalue()


NOT_TEXT = {
    "a PDF document, not plain text; get its text with `pdftotext": b"%PDF-1.4\n1 0 obj\n",
    "an RTF document": rb"{\rtf1\ansi Hello}",
    "(DOCX), not plain text; get its text with `pandoc": archive("word/document.xml"),
    "(XLSX)": archive("xl/workbook.xml"),
    "(ODT)": archive("mimetype", "application/vnd.oasis.opendocument.text"),
    "a ZIP archive": archive("note.txt"),
    "(DOC, XLS or PPT)": bytes.fromhex("d0cf11e0a1b11ae100"),
    "a gzip archive": gzip.compress(b"Hello"),
    "a picture, not plain text; send it with --image": noise_png(0),
    "a recording, not plain text; send it with --audio": noise_wav(0),
    "has page breaks but no text": b"\f\n\f",
    "is empty": b"",
    "is empty,": saved(" \n\t\n", "utf-16-le"),
}


@pytest.mark.parametrize("words", NOT_TEXT)
def test_what_has_no_text_is_named_for_what_it_is(tmp_path, words):
    file = tmp_path / "file"
    file.write_bytes(NOT_TEXT[words])
    assert words in refusal("run", "-f", file, "--encoding", "latin1", "Summarize.")
    with file.open("rb") as piped:
        assert words in refusal("run", "-f", "-", "Summarize.", stdin=piped)
    for command in ["chat", "eval", "bench"]:
        assert words in refusal(command, "-f", __file__, "-f", file)


def test_the_text_of_a_scanned_pdf_is_not_summarized():
    assert "standard input has page breaks but no text" in refusal("run", "Summarize.", input="\f")


def test_text_that_starts_like_a_picture_is_text(tiny_model, tiny_server):
    for text in ["BMW", "GIF89a is a format"]:
        assert run(tiny_model, *FLAGS, input=text.encode())[0] == served(tiny_server, text)


@pytest.fixture
def ask(tiny_model, tmp_path):
    """Starts a `run` on a file, with the given standard input."""
    (tmp_path / "note").write_text("The fee is €120.", encoding="utf-8")
    command = [PROGRAM, "run", "-m", tiny_model, *FLAGS, "-f", tmp_path / "note", "Who?"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return lambda stdin: subprocess.Popen(command, stdin=stdin, **pipes)


def test_a_slow_pipe_is_waited_for_and_a_silent_socket_is_not(ask, tiny_server):
    (silent, silent_end), (talking, talking_end) = socket.socketpair(), socket.socketpair()
    pipe_end, pipe = os.pipe()
    os.set_blocking(pipe_end, False)
    with silent, silent_end, talking, talking_end:
        talking.sendall(b"A fact.")
        talking.shutdown(socket.SHUT_WR)
        slow, alone, told = ask(pipe_end), ask(silent_end), ask(talking_end)
        assert b"Waiting for standard input" in slow.stderr.readline()
        os.write(pipe, b"A fact.")
        os.close(pipe)
        os.close(pipe_end)
        for process in [slow, told]:
            reply = process.communicate(timeout=120)[0].decode()
            assert reply == served(tiny_server, "The fee is €120.\n\nA fact.\n\nWho?")
        reply, log = alone.communicate(timeout=120)
    assert reply.decode() == served(tiny_server, "The fee is €120.\n\nWho?")
    assert b"sent nothing" in log


def test_a_redirected_file_is_read_unless_a_loop_is_reading_it(ask, tiny_server, tmp_path):
    (tmp_path / "list").write_text("One\nTwo\n")
    for offset, middle, end in [(0, "One\nTwo\n\n", 8), (4, "", 4)]:
        with (tmp_path / "list").open("rb", buffering=0) as file:
            file.seek(offset)
            reply = ask(file).communicate(timeout=120)[0].decode()
            assert file.tell() == end
        assert reply == served(tiny_server, f"The fee is €120.\n\n{middle}Who?")


def test_a_piped_password_never_reaches_the_model(tiny_model, tiny_server, tmp_path):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        flags = [f"--cache-url=valkey://127.0.0.1:{closed.getsockname()[1]}"]
        reply = run(tiny_model, *FLAGS, *flags, "--cache-password-file=-", "Hi", input=b"sesame")[0]
    assert reply == served(tiny_server, "Hi")


@pytest.mark.parametrize(
    "words",
    [
        ["HuggingFaceTB/SmolLM2-135M-Instruct", "Hi"],
        ["Qwen/Qwen2.5-0.5B-Instruct", "why", "is", "it", "so"],
        ["owner/name"],
        ["hf.co/owner/name:Q4_K_M", "Hi"],
        ["./model", "Hi"],
        ["~/model.GGUF", "Hi"],
        ["qwen2.5:7b", "Hi"],
        ["mistral", "Hi"],
        ["gemma"],
    ],
)
def test_a_model_in_place_of_the_prompt_is_a_mistake(tiny_model, tmp_path, words):
    (tmp_path / "model").symlink_to(tiny_model)
    log = refusal("run", *words, status=2, cwd=tmp_path)
    assert f"'{words[0]}' looks like a model; name it with -m" in log
    for command in ["chat", "serve"]:
        assert "name a model with -m" in refusal(command, words[0], status=2)


def test_a_file_in_place_of_the_prompt_is_a_mistake(tmp_path):
    (tmp_path / "note.txt").write_text(TEXT, encoding="utf-8")
    (tmp_path / "a.txt").write_text(TEXT, encoding="utf-8")
    (tmp_path / "a.png").write_bytes(noise_png(1))
    for words in [
        ["note.txt", "Summarize."],
        ["Summarize", "this:", "note.txt"],
        ["-f", "a.txt", "note.txt", "Compare them."],  # as the shell expands -f *.txt
        ["Compare them.", "-f", "a.txt", "note.txt"],
        ["--image", "a.png", "note.txt"],
    ]:
        assert "'note.txt' is a file" in refusal("run", *words, status=2, cwd=tmp_path)


def test_prompts_that_only_look_like_those_are_prompts(tmp_path):
    """Each gets as far as looking for the default model."""
    (tmp_path / "note.txt").write_text(TEXT, encoding="utf-8")
    for words in [
        ["TCP/IP", "in", "brief"],
        ["1/2", "squared"],
        ["and/or: what does it mean?"],
        ["llama", "facts"],
        ["Gemma", "is", "whose", "name?"],
        ["Should I rename note.txt"],
        ["-f", "note.txt", "Summarize", "note.txt"],
        ["--", "owner/name", "note.txt"],
    ]:
        assert "granite-3.3-2b-instruct" in refusal("run", *words, cwd=tmp_path)
    assert "granite-3.3-2b" in refusal("run", "Explain", "note.txt", input="A diff", cwd=tmp_path)


@pytest.mark.parametrize(
    "file",
    [
        saved(json.dumps(SCHEMA, indent=1, ensure_ascii=False), "utf-16-le"),
        json.dumps({"name": "fee", "strict": True, "schema": SCHEMA}).encode(),
        json.dumps(
            {"type": "json_schema", "json_schema": {"name": "f", "schema": SCHEMA}}
        ).encode(),
    ],
    ids=["utf-16", "json_schema", "response_format"],
)
def test_a_schema_is_enforced_however_it_was_saved(tiny_model, tmp_path, file):
    (tmp_path / "schema").write_bytes(file)
    for path, piped in [(tmp_path / "schema", b""), ("-", file)]:
        reply, _ = run(tiny_model, "-t1", "--json-schema", path, "Hi", input=piped)
        assert json.loads(reply) == {"fee": "€120, which José pays"}


def test_what_is_no_schema_is_refused(tmp_path):
    for file, words in [
        (b'{"name": "Ann", "age": 3}', "example"),
        (b'{"title": "Dune", "description": "A novel"}', "example"),
        (b"\r\n", "schema is empty"),
        (saved('{"const": "€"}', "cp1252"), "not valid UTF-8; save the file as UTF-8"),
    ]:
        (tmp_path / "schema").write_bytes(file)
        assert words in refusal("run", "--json-schema", tmp_path / "schema", "Hi")


def test_json_that_was_cut_is_a_failure(tiny_model, tmp_path):
    for schema, flags, words in [
        (SCHEMA, ["-n", 5], "after 5 tokens at the limit that -n"),
        ({"const": "long " * 100}, ["-c", 64], "the end of the context; raise -c"),
        ({"const": 123456789}, ["-n", 3, "--temperature", 0], "the limit that -n"),
    ]:
        (tmp_path / "schema").write_text(json.dumps(schema))
        done = reprise("run", "-m", tiny_model, "--json-schema", tmp_path / "schema", *flags, "Hi")
        assert done.returncode == 1
        assert "the JSON is incomplete" in done.stderr and words in done.stderr


@pytest.mark.parametrize("redirection", [">/dev/full", ">&-"])
def test_a_reply_that_cannot_be_written_is_a_failure(tiny_model, redirection):
    command = ["sh", "-c", f'"$@" {redirection}', "sh", PROGRAM, "run", "-m", tiny_model, *FLAGS]
    done = subprocess.run(command, input=b"Hi", stderr=subprocess.PIPE, timeout=120)
    assert done.returncode == 1 and b"cannot write to standard output" in done.stderr
