"""Pictures and recordings in `reprise run` and `reprise chat` give what they give in the server."""

import fcntl
import re
import shlex
import signal
import subprocess
import termios
import time
from pathlib import Path

import pytest

from support import media_models
from support.media_models import image_part, noise_png, noise_wav, sound_part
from support.program import PROGRAM, Server

GREEDY = ["--temperature=0", "--max-tokens=8", "--stats", "--threads=1"]
FILES = {"a.png": noise_png(1), "b.png": noise_png(2), "c.wav": noise_wav(3)}
A, B, C = image_part(FILES["a.png"]), image_part(FILES["b.png"]), sound_part(FILES["c.wav"])


@pytest.fixture(scope="module")
def both_senses(tmp_path_factory):
    """The flags for a model that sees, and has recordings transcribed."""
    folder = tmp_path_factory.mktemp("senses")
    model = media_models.write_tiny_smolvlm(folder / "sight")
    return [model, "--speech-model", media_models.write_tiny_whisper(folder / "speech", seed=2)]


@pytest.fixture(scope="module")
def server(both_senses):
    with Server(*both_senses, "--threads=1") as server:
        yield server


@pytest.fixture
def program(tmp_path):
    """Runs among FILES. Returns what was printed, and the log."""
    for name, content in FILES.items():
        (tmp_path / name).write_bytes(content)

    def program(command, model, *arguments, input=b"", status=0):
        words = ["env", f"HOME={tmp_path}", PROGRAM, command, "-m", *model, *GREEDY, *arguments]
        done = subprocess.run(words, input=input, capture_output=True, cwd=tmp_path, timeout=300)
        assert done.returncode == status, done.stderr
        return done.stdout.decode(), done.stderr.decode()

    return program


def reply(server, messages):
    request = {"messages": messages, "temperature": 0, "max_tokens": 8}
    return server.call("/v1/chat/completions", request)["choices"][0]["message"]


def as_printed(message):
    return message["content"].removesuffix("\n") + "\n"


def served(server, *contents):
    """The printed reply to each content in turn."""
    messages = []
    for content in contents:
        messages.append({"role": "user", "content": content})
        messages.append(reply(server, messages))
    return [as_printed(message) for message in messages[1::2]]


def text(words):
    return {"type": "text", "text": words}


def test_run_keeps_the_order_of_its_media(program, both_senses, server):
    flags = ["--image", "b.png", "--audio", "c.wav", "--image", "a.png"]
    printed = program("run", both_senses, *flags, "Well?", input=b"A fact.")[0]
    assert [printed] == served(server, [B, C, A, text("A fact.\n\nWell?")])
    assert [printed] != served(server, [A, C, B, text("A fact.\n\nWell?")])


def test_run_takes_either_half_from_a_pipe(program, both_senses, server):
    low = image_part(FILES["a.png"], "low")
    flags = ["--image-detail=low", "--image"]
    printed = program("run", both_senses, *flags, "-", "Well?", input=FILES["a.png"])[0]
    assert [printed] == served(server, [low, text("Well?")]) != served(server, [A, text("Well?")])
    assert program("run", both_senses, *flags, "a.png", input=b"Well?\n")[0] == printed
    assert [program("run", both_senses, "--audio", "c.wav")[0]] == served(server, [C])


def test_run_names_the_file_that_is_at_fault(program, tiny_model, tmp_path):
    (tmp_path / "cut.png").write_bytes(FILES["a.png"][:-20])
    for model, flag, words in [
        (tmp_path / "never opened", "--image=cut.png", "cut.png: the PNG file is truncated"),
        (tiny_model, "--image=absent", "cannot open absent"),
        (tiny_model, "--image=a.png", "a.png is a picture, but this model cannot see. Use one"),
        (tiny_model, "--audio=c.wav", "cannot hear. Have it transcribed with --speech-model"),
    ]:
        assert words in program("run", [model], flag, "Well?", status=1)[1]


def test_chat_attaches_to_the_next_message_and_loses_nothing(
    program, both_senses, server, tmp_path
):
    (tmp_path / "notes").write_text("Notes.")
    (tmp_path / "layers.psd").write_bytes(b"8BPS")
    lines = ["/image b.png", "", "/file notes", "/image layers.psd", "/image absent", "/image -"]
    lines += ["One", "/audio c.wav", "", "Three", "/image a.png", "/clear", "Four"]
    script = "\n".join(lines).encode()
    printed, log = program("chat", both_senses, "--image=a.png", input=script, status=1)
    want = served(server, [A, B, text("Notes.\n\nOne")], [C], "Three") + served(server, "Four")
    assert printed == "".join(want)
    for words in ["b.png (100 x 70) goes", "c.wav (1.0 s) goes", "a Photoshop", "absent: No such"]:
        assert words in log


def test_paths_as_people_type_and_terminals_drop_them(program, both_senses, tmp_path):
    name = 'it\'s a "cat".png'
    (tmp_path / name).write_bytes(FILES["a.png"])
    quoted, escaped = name.replace('"', '\\"'), re.sub("[ '\"]", r"\\\g<0>", name)
    paths = [name, f"~/{name}", f"{shlex.quote(f'{tmp_path}/{name}')} ", f'"~/{quoted}"', escaped]
    lines = "".join(f"/image {path}\n" for path in paths)
    log = program("chat", both_senses, input=lines.encode())[1]
    assert log.count(f"{name} (100 x 70) goes") == len(paths), log


def test_a_model_that_hears_refuses_the_rest_at_once(program, tmp_path):
    model = media_models.write_tiny_qwen2_audio(tmp_path / "hearing")
    (tmp_path / "click.wav").write_bytes(noise_wav(1, 0.01))
    lines = b"/audio c.wav\n/image a.png\n/audio click.wav\nWell?\n"
    printed, log = program("chat", [model], input=lines, status=1)
    assert "a.png is a picture, but this model cannot see" in log
    assert "click.wav lasts 10 ms, but the model needs at least 100 ms" in log
    with Server(model, "--threads=1") as server:
        assert [printed] == served(server, [C, text("Well?")])


def test_pruning_keeps_the_media_of_the_turns_that_stay(program, both_senses, server, tmp_path):
    pictures = [noise_png(seed) for seed in range(8)]
    for i, picture in enumerate(pictures):
        (tmp_path / f"{i}.png").write_bytes(picture)
    lines = "".join(f"/image {i}.png\nAnd {i}?\n" for i in range(len(pictures)))
    printed, log = program("chat", both_senses, "-c", "512", input=lines.encode())
    turns = re.findall(r"computed in \S+ s; (?:(\d+) messages pruned)?", log)
    assert len(turns) == len(pictures) and any(turns)
    kept, want = [], ""
    for i, (picture, n_pruned) in enumerate(zip(pictures, turns, strict=True)):
        kept = kept[int(n_pruned or 0) :]
        assert i == 0 or kept
        kept.append({"role": "user", "content": [image_part(picture), text(f"And {i}?")]})
        kept.append(reply(server, kept))
        want += as_printed(kept[-1])
    assert printed == want
    gone = re.findall(r"(\d).png was dropped with its message", log)
    assert gone == [str(i) for i in range(len(pictures) - len(kept) // 2)]


def test_pictures_that_cannot_fit_do_not_block_the_chat(program, both_senses, server):
    lines = b"/image a.png\nOne\nTwo\n"
    printed, log = program("chat", both_senses, "-c", "64", input=lines, status=1)
    assert "nor were its files. With --image-detail low" in log
    assert [printed] == served(server, "Two")


def await_work(process):
    """Until it has read all of its input, and computed for a little since."""

    def ticks():
        return int(Path(f"/proc/{process.pid}/stat").read_text().split()[13])

    deadline, start = time.monotonic() + 120, ticks()
    while any(fcntl.ioctl(process.stdin, termios.FIONREAD, bytes(4))) or ticks() < start + 20:
        assert time.monotonic() < deadline
        time.sleep(0.01)


@pytest.mark.parametrize("command", ["/image", "/audio"])
def test_ctrl_c_stops_slow_work_and_the_file_stays_attached(command, tmp_path):
    """Either file would take about a minute."""
    sizes = {"image_size": 512, "num_hidden_layers": 32}
    edge = {"size": {"longest_edge": 6 * 512}}
    model = media_models.write_tiny_smolvlm(tmp_path / "sight", 0, sizes, edge, scale_factor=8)
    speech = media_models.write_tiny_whisper(tmp_path / "speech", encoder_layers=200)
    file = tmp_path / "file"
    file.write_bytes(FILES["a.png"] if command == "/image" else noise_wav(1, 300))
    words = [PROGRAM, "chat", "-m", model, "--speech-model", speech, *GREEDY]
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen(words, bufsize=0, **pipes) as chat:
        try:
            chat.stdin.write(f"{command} {file}\n".encode())
            assert any(b"next message" in line for line in chat.stderr)
            for _ in range(2):
                chat.stdin.write(b"Well?\n")
                await_work(chat)
                chat.send_signal(signal.SIGINT)
                assert chat.stderr.readline() == b"[stopped; the message was not added]\n"
            assert b"generated" in chat.communicate(b"/clear\nHello\n", timeout=300)[1]
            assert chat.returncode == 0
        finally:
            chat.kill()
