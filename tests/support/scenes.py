"""Pictures and speech whose content a real model can tell."""

import io
import shutil
import subprocess
import wave

import numpy as np
from PIL import Image, ImageDraw

from support.program import unavailable


def drawing(colour, shape, size=(400, 400)):
    """A PNG of one shape on white."""
    picture = Image.new("RGB", size, "white")
    pen, radius = ImageDraw.Draw(picture), min(size) * 0.3
    x, y = size[0] / 2, size[1] / 2
    if shape == "triangle":
        pen.polygon([(x, y - radius), (x + radius, y + radius), (x - radius, y + radius)], colour)
    else:
        draw = {"circle": pen.ellipse, "square": pen.rectangle}[shape]
        draw((x - radius, y - radius, x + radius, y + radius), colour)
    file = io.BytesIO()
    picture.save(file, "PNG")
    return file.getvalue()


def samples_of(data):
    """Of a WAV file with one 16-bit channel."""
    with wave.open(io.BytesIO(data)) as file:
        return np.frombuffer(file.readframes(file.getnframes()), "<i2") / 32768


def spoken(text):
    """A WAV file at 16 kHz, so that transformers and reprise hear the same samples."""
    if not shutil.which("espeak-ng"):
        unavailable("espeak-ng is needed")
    command = ["espeak-ng", "--stdout", "-v", "en-us", "-s", "150", text]
    samples = samples_of(subprocess.run(command, capture_output=True, check=True).stdout)
    count = len(samples) * 16000 // 22050
    resampled = np.fft.irfft(np.fft.rfft(samples), count) * count / len(samples)
    file = io.BytesIO()
    with wave.open(file, "wb") as out:
        out.setparams((1, 2, 16000, 0, "NONE", ""))
        out.writeframes((np.clip(resampled, -1, 1) * 32767).astype("<i2").tobytes())
    return file.getvalue()
