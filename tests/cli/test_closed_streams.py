"""No file that the program opens takes the number of a standard stream that was closed."""

import os

from support.program import PROGRAM, Server, reprise


def test_closed_streams_keep_their_numbers(tiny_model):
    command = "-c", 'exec "$@" <&- >&-', "sh", PROGRAM, "serve", "-m", tiny_model, "--port", 0
    with Server(None, *command, program="sh") as server:
        for fd in 0, 1:
            assert os.readlink(f"/proc/{server.process.pid}/fd/{fd}") == "/dev/null"


def test_a_reply_that_cannot_be_written_is_still_an_error(tiny_model):
    done = reprise("run", "-m", tiny_model, "-n", 3, "Hello", preexec_fn=lambda: os.close(1))
    assert done.returncode == 1 and "standard output" in done.stderr
