"""Runs the program on a pseudo-terminal, as a person would."""

import contextlib
import fcntl
import os
import pty
import re
import select
import subprocess
import termios
import time

from support.program import PROGRAM

CTRL_C, CTRL_D, UP, LEFT = "\x03", "\x04", "\x1b[A", "\x1b[D"


class Terminal:
    def __init__(self, *arguments, env=None, program=PROGRAM):
        self._fd, theirs = pty.openpty()
        termios.tcsetwinsize(theirs, (24, 100))
        self.process = subprocess.Popen(
            [program, *map(str, arguments)],
            stdin=theirs,
            stdout=theirs,
            stderr=theirs,
            env=os.environ | {"TERM": "xterm", "NO_COLOR": "", "EDITRC": os.devnull} | (env or {}),
            start_new_session=True,
            preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
        )
        os.close(theirs)
        self._unread = b""

    def __enter__(self):
        return self

    def __exit__(self, kind, value, traceback):
        self.process.kill()
        self.process.wait()
        os.close(self._fd)

    def type(self, text):
        os.write(self._fd, text.encode())

    def _read(self, seconds):
        """Returns False at the end of the output."""
        if not select.select([self._fd], [], [], seconds)[0]:
            return True
        data = b""
        with contextlib.suppress(OSError):  # Linux's way to say that the other side is closed
            data = os.read(self._fd, 1 << 16)
        self._unread += data
        return bool(data)

    def expect(self, pattern, repeat=""):
        """Returns the output up to the end of the next match. Types `repeat` while it waits."""
        deadline = time.monotonic() + 120
        while not (found := re.search(pattern.encode(), self._unread)):
            self.type(repeat)
            assert self._read(0.25) and time.monotonic() < deadline, self._unread[-2000:]
        text, self._unread = self._unread[: found.end()], self._unread[found.end() :]
        return text.decode(errors="replace")

    def await_editor(self):
        """Waits for a prompt, and until the line editor has taken the keys over."""
        self.expect("> ")
        deadline = time.monotonic() + 120
        while termios.tcgetattr(self._fd)[3] & termios.ICANON:
            assert time.monotonic() < deadline
            time.sleep(0.002)

    def finish(self):
        """Returns the exit status and the rest of the output."""
        deadline = time.monotonic() + 120
        while self._read(0.25):
            assert time.monotonic() < deadline, self._unread[-2000:]
        return self.process.wait(120), self._unread.decode(errors="replace")
