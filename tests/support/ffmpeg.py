"""Recordings in the formats that soundfile cannot write, made with the ffmpeg program."""

import shutil
import subprocess
import tempfile
from pathlib import Path

from support.program import unavailable


def convert(file, extension, options="", before="", live=False):
    """`before` are options for the input, or another input that comes first. A `live` file is
    written to a pipe, so that it cannot state its length."""
    if not shutil.which("ffmpeg"):
        unavailable("ffmpeg is needed")
    with tempfile.TemporaryDirectory() as folder:
        source, target = Path(folder, "source"), Path(folder, f"target.{extension}")
        source.write_bytes(file)
        command = ["ffmpeg", "-nostdin", "-v", "error", *before.split(), "-i", source]
        command += ["-fflags", "+bitexact", *options.split()]
        if live:
            return subprocess.check_output([*command, "-f", extension, "-"])
        subprocess.check_call([*command, target])
        return target.read_bytes()
