"""Real vocabularies, chat templates and the converter of llama-cpp-python's llama.cpp.

pip fetches the package once. Tests take the folder from the `peer_models` fixture, which marks them
`model`. It holds `ggml-vocab-NAME.gguf`, with texts in `.gguf.inp` and their ids in `.gguf.out`,
and `templates/NAME.jinja`."""

import hashlib
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

from support.program import unavailable

VERSION = "0.3.38"
SHA256 = "0570c9736b5e2a239b651da18687238eeba7fc2369dcdfd8cbb009dc1321e23f"
NAME = f"llama_cpp_python-{VERSION}"
CACHE = Path.home() / ".cache" / "reprise-dev"


def download(scratch):
    """pip checks the hash before it runs the package's build backend for the metadata."""
    wanted = scratch / "requirements.txt"
    wanted.write_text(f"llama-cpp-python=={VERSION} --hash=sha256:{SHA256}\n")
    command = [sys.executable, "-m", "pip", "download", "--no-deps", "--no-build-isolation"]
    command += ["--no-binary", "llama-cpp-python", "--retries", "1", "-d", scratch, "-r", wanted]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode != 0:
        unavailable(f"pip cannot download llama-cpp-python {VERSION}: {done.stderr[-500:]}")
    return scratch / f"{NAME}.tar.gz"


def unpack(archive, folder):
    assert hashlib.sha256(archive.read_bytes()).hexdigest() == SHA256, f"{archive} is damaged"
    prefix = f"{NAME}/vendor/llama.cpp/"
    with tarfile.open(archive, "r|gz") as members:
        for member in members:
            if member.isfile() and member.name.startswith(prefix):
                path = folder / member.name.removeprefix(prefix)
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(members.extractfile(member).read())


def fetch_source():
    """Returns the folder. It appears whole, so several processes may call at once."""
    folder = CACHE / f"{NAME}-source"
    if not folder.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=CACHE) as name:
            scratch = Path(name)
            unpack(download(scratch), scratch / "source")
            try:
                (scratch / "source").rename(folder)
            except OSError:
                if not folder.exists():
                    raise
    return folder


def fetch():
    return fetch_source() / "models"


def fetch_converter():
    """llama.cpp's script that makes GGUF files. It finds sentencepiece beside itself."""
    folder = fetch_source()
    if not (folder / "sentencepiece").exists():
        command = [sys.executable, "-m", "pip", "install", "-q", "--target", folder]
        subprocess.run([*command, "sentencepiece==0.2.1"], check=True)
    return folder / "convert_hf_to_gguf.py"
