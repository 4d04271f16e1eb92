"""A real Valkey or Redis server on loopback."""

import shutil
import signal
import socket
import subprocess
import tempfile
import time

from support.program import unavailable


class Valkey:
    """Keeps nothing on disk. It can be killed and started again on the same port."""

    def __init__(self, password=None):
        self.program = shutil.which("valkey-server") or shutil.which("redis-server")
        if not self.program:
            unavailable("valkey-server or redis-server is needed")
        self.password = password
        self.folder = tempfile.TemporaryDirectory()
        # Bound but not listening, this keeps the port ours while the server is away.
        self.holder = socket.socket()
        self.holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        self.holder.bind(("127.0.0.1", 0))
        self.port = self.holder.getsockname()[1]
        self.url = f"valkey://127.0.0.1:{self.port}"
        self.start()

    def __enter__(self):
        return self

    def __exit__(self, *details):
        self.kill()
        self.holder.close()
        self.folder.cleanup()

    def start(self):
        flags = ["--bind", "127.0.0.1", "--port", str(self.port), "--save", ""]
        flags += ["--dir", self.folder.name, "--requirepass", self.password or ""]
        self.process = subprocess.Popen([self.program, *flags], stdout=subprocess.DEVNULL)
        deadline = time.monotonic() + 120
        while True:
            try:
                return self.ask("PING")
            except ConnectionRefusedError:
                assert self.process.poll() is None and time.monotonic() < deadline
                time.sleep(0.005)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def freeze(self):
        self.process.send_signal(signal.SIGSTOP)

    def thaw(self):
        self.process.send_signal(signal.SIGCONT)

    def ask(self, *words, database=0):
        login = [("AUTH", self.password)] if self.password else []
        with (
            socket.create_connection(("127.0.0.1", self.port)) as link,
            link.makefile("rb") as file,
        ):
            for command in [*login, ("SELECT", database), words]:
                parts = [
                    word if isinstance(word, bytes) else str(word).encode() for word in command
                ]
                link.sendall(b"*%d\r\n" % len(parts))
                link.sendall(b"".join(b"$%d\r\n%s\r\n" % (len(part), part) for part in parts))
                reply = read_reply(file)
            return reply


def read_reply(file):
    kind, line = file.read(1), file.readline()[:-2]
    assert kind != b"-", line
    if kind == b"*":
        return [read_reply(file) for _ in range(int(line))]
    if kind == b"$":
        return None if int(line) < 0 else file.read(int(line) + 2)[:-2]
    return int(line) if kind == b":" else line
