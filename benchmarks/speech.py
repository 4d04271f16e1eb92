"""The time to transcribe a recording, new and repeated, beside transformers, in turns.

    speech.py WHISPER_FOLDER CHAT_MODEL [--threads N] [-- FLAGS OF THE SERVER]

It starts build/reprise on loopback, and needs espeak-ng. Both sides begin with a WAV file's bytes
and decode greedily. transformers runs in float32 with its fused attention.
"""

import argparse
import io
import json
import subprocess
import time
import urllib.request
import wave
from typing import Any

import numpy as np
import torch
import transformers
from serving import Client, serve

RATE = 16000
TEXT = (
    "The weather is fine today, and we will walk to the river. Please bring a bottle of water and"
    " something to eat. We should be home again before it gets dark. If it starts to rain, we can"
    " wait in the old house by the bridge, or take the train back to the city."
)


def recording() -> bytes:
    """At Whisper's rate, since transformers does not resample."""
    spoken = subprocess.check_output(["espeak-ng", "-s", "140", "--stdout", TEXT])
    with wave.open(io.BytesIO(spoken)) as source:
        samples = np.frombuffer(source.readframes(source.getnframes()), np.int16)
        length = len(samples) * RATE // source.getframerate()
    spectrum = np.fft.rfft(samples)[: length // 2 + 1]
    resampled = np.fft.irfft(spectrum, length) * (0.8 * length / len(samples))
    file = io.BytesIO()
    with wave.open(file, "wb") as target:
        target.setparams((1, 2, RATE, length, "NONE", ""))
        target.writeframes(resampled.astype(np.int16).tobytes())
    return file.getvalue()


def ours(server: Client, data: bytes, salt: str) -> tuple[float, str]:
    boundary = "between-the-fields-of-this-form"
    fields = {"file": data, "language": b"en", "cache_salt": salt.encode()}
    body = b"".join(
        f'--{boundary}\r\nContent-Disposition: form-data; name="{name}"\r\n\r\n'.encode()
        + value
        + b"\r\n"
        for name, value in fields.items()
    )
    request = urllib.request.Request(
        server.url + "/v1/audio/transcriptions",
        body + f"--{boundary}--\r\n".encode(),
        {"Content-Type": f"multipart/form-data; boundary={boundary}"},
    )
    start = time.perf_counter()
    with server.opener.open(request) as reply:
        text = json.load(reply)["text"]
    return time.perf_counter() - start, text


def theirs(processor: Any, model: Any, data: bytes) -> tuple[float, str]:
    start = time.perf_counter()
    with wave.open(io.BytesIO(data)) as source:
        samples = np.frombuffer(source.readframes(source.getnframes()), np.int16) / 32768
    inputs = processor(samples, sampling_rate=RATE, return_tensors="pt")
    with torch.inference_mode():
        ids = model.generate(**inputs, language="en", do_sample=False)
    text = processor.batch_decode(ids, skip_special_tokens=True)[0]
    return time.perf_counter() - start, text


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("whisper")
    parser.add_argument("model", help="any chat model; it stays idle")
    parser.add_argument("flags", nargs="*")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--repeats", type=int, default=5, help="the fastest counts")
    arguments = parser.parse_intermixed_args()
    torch.set_num_threads(arguments.threads)
    auto: Any = transformers
    auto.logging.set_verbosity_error()
    processor = auto.AutoProcessor.from_pretrained(arguments.whisper)
    model = auto.AutoModelForSpeechSeq2Seq.from_pretrained(
        arguments.whisper, dtype=torch.float32, attn_implementation="sdpa"
    )
    data, rounds = recording(), []
    flags = ["--speech-model", arguments.whisper, "-t", str(arguments.threads), *arguments.flags]
    with serve(arguments.model, flags) as server:
        for index in range(arguments.repeats):
            runs = [theirs(processor, model, data)]
            time.sleep(0.5)  # until torch's threads have stopped spinning
            runs += [ours(server, data, f"round-{index}") for _ in range(2)]
            rounds.append([seconds for seconds, _ in runs])
    peer, new, again = np.min(rounds, axis=0)
    print(f"transformers: {runs[0][1].strip()}\nreprise:      {runs[1][1].strip()}")
    print(
        f"{len(data) / 2 / RATE:.1f} s of speech: transformers {peer:.2f} s, new {new:.2f} s"
        f" ({peer / new:.1f} times as fast), again {1000 * again:.0f} ms"
    )


if __name__ == "__main__":
    main()
