"""Small files, and the parts of a message that hold them."""

import base64
import io
import wave

import numpy as np
from PIL import Image


def png(width=8, height=8, colour="red"):
    file = io.BytesIO()
    Image.new("RGB", (width, height), colour).save(file, "PNG")
    return file.getvalue()


def samples(count, step=0.1):
    return (8000 * np.sin(step * np.arange(count))).astype("<i2")


def wav(count=8000, step=0.1):
    file = io.BytesIO()
    with wave.open(file, "wb") as writer:
        writer.setparams((1, 2, 16000, count, "NONE", ""))
        writer.writeframes(samples(count, step).tobytes())
    return file.getvalue()


def coded(file):
    return base64.b64encode(file).decode()


def url(file, kind="image/png"):
    return f"data:{kind};base64,{coded(file)}"


def text(words):
    return {"type": "text", "text": words}


def picture(file=None, **more):
    return {"type": "image_url", "image_url": {"url": url(file or png()), **more}}


def recording(file=None):
    return {"type": "input_audio", "input_audio": {"data": coded(file or wav()), "format": "wav"}}
