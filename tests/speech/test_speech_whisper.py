"""Speech from espeak-ng through the real whisper-tiny, and against transformers."""

import io
import json
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
import soundfile
from safetensors.numpy import load_file, save_file

from server import wire
from support.ffmpeg import convert
from support.media_models import SPEECH_MODEL
from support.models import download
from support.program import Server, unavailable

pytestmark = [pytest.mark.model, pytest.mark.filterwarnings("ignore:deprecated")]

SENTENCE = "Hello, how are you today? I would like a cup of coffee."
ANIMALS = ["elephant", "monkey", "tiger", "rabbit", "chicken", "spider", "monkey", "tiger"]


@pytest.fixture(scope="module")
def audio(tiny_model):
    flags = ["--speech-model", download(SPEECH_MODEL), "--weight-format", "f16", "--threads", 1]
    with Server(tiny_model, *flags) as server:
        yield wire.client(server).audio


def say(text, voice="en-us"):
    """A WAV file at 22,050 Hz that states no length."""
    if not shutil.which("espeak-ng"):
        unavailable("espeak-ng is needed")
    return subprocess.check_output(["espeak-ng", "-v", voice, "-s", "140", "--stdout", text])


def samples_of(wav):
    """At 16 kHz, and with exact 16-bit values, so that both sides hear the same."""
    given = np.frombuffer(wav[44:], "<i2")
    count = len(given) * 16000 // 22050
    return np.round(np.fft.irfft(np.fft.rfft(given), count) * 0.5).astype(np.int16)


def encode(samples, form="WAV"):
    file = io.BytesIO()
    soundfile.write(file, samples, 16000, format=form)
    return file.getvalue()


def words(text):
    return re.findall(r"\w+", text.lower())


def test_a_spoken_sentence_comes_back_with_default_settings(tiny_model):
    with Server(tiny_model, "--speech-model", download(SPEECH_MODEL), "--threads", 1) as server:
        create = wire.client(server).audio.transcriptions.create
        assert words(create(model="whisper-1", file=say(SENTENCE)).text) == words(SENTENCE)


@pytest.mark.parametrize(("extension", "live"), [("m4a", False), ("webm", True)])
def test_what_phones_and_browsers_record_is_transcribed(audio, extension, live):
    file = convert(say(SENTENCE), extension, live=live)
    assert words(audio.transcriptions.create(model="", file=file).text) == words(SENTENCE)


def test_the_text_equals_that_of_transformers(audio, transformers):
    folder = download(SPEECH_MODEL)
    model = transformers.WhisperForConditionalGeneration.from_pretrained(folder)
    processor = transformers.WhisperProcessor.from_pretrained(folder)

    def theirs(samples, **options):
        inputs = processor(samples / 2**15, sampling_rate=16000, return_tensors="pt")
        tokens = model.generate(inputs.input_features, **options)[0]
        return processor.decode(tokens, skip_special_tokens=True).strip()

    def ours(route, samples, **fields):
        return route.create(model="", file=encode(samples), **fields)

    # In these, no token is nearly tied with another.
    english, hint = samples_of(say(SENTENCE)), "in a small cafe"
    german = samples_of(say("Guten Morgen. Ich habe heute keine Zeit, aber vielen Dank.", "de"))
    plain = ours(audio.transcriptions, english).text
    assert plain == theirs(english)
    hinted = theirs(english, prompt_ids=processor.get_prompt_ids(hint, return_tensors="pt"))
    assert ours(audio.transcriptions, english, prompt=hint).text == hinted != plain
    assert ours(audio.translations, german).text == theirs(german, task="translate")
    timed = ours(audio.transcriptions, german, response_format="verbose_json")
    assert (timed.language, timed.text) == ("de", theirs(german, return_timestamps=True))


def test_a_long_recording_loses_and_repeats_nothing(audio):
    lines = [f"This morning I went to the park, and there I saw a big {name}." for name in ANIMALS]
    parts = [np.pad(samples_of(say(line)), (0, 3000)) for line in lines]
    lead = np.zeros(40 * 16000, np.int16)
    starts = np.cumsum([len(lead), *map(len, parts)]) / 16000
    assert starts[-1] - starts[0] > 33
    file = encode(np.concatenate([lead, *parts, lead]), "FLAC")
    reply = audio.transcriptions.create(model="", file=file, response_format="verbose_json")
    assert [word for word in words(reply.text) if word in ANIMALS] == ANIMALS
    assert words(reply.text).count("morning") == len(ANIMALS)
    ends = [s.end for s in reply.segments for word in words(s.text) if word in ANIMALS]
    assert all(starts[1:] - 1.5 < ends) and abs(ends[-1] - starts[-1]) < 1.5
    assert abs(reply.segments[0].start - starts[0]) < 1.5


def test_speech_with_more_tokens_than_positions_loses_nothing(tiny_model, tmp_path):
    """Hindi or Tamil can fill all of Whisper's 448 positions. English fills the first 64."""
    source, name = Path(download(SPEECH_MODEL)), "model.decoder.embed_positions.weight"
    for path in source.glob("*.json"):
        shutil.copyfile(path, tmp_path / path.name)
    config = json.loads((source / "config.json").read_text())
    (tmp_path / "config.json").write_text(json.dumps(config | {"max_target_positions": 64}))
    tensors = load_file(source / "model.safetensors")
    save_file(tensors | {name: tensors[name][:64]}, tmp_path / "model.safetensors")
    animals = ANIMALS[:6]
    lines = [f"This morning I went to the park, and there I saw a big {name}." for name in animals]
    samples = np.concatenate([np.pad(samples_of(say(line)), (0, 3000)) for line in lines])
    assert len(samples) < 30 * 16000
    with Server(tiny_model, "--speech-model", tmp_path, "--threads", 1) as server:
        text = wire.client(server).audio.transcriptions.create(model="", file=encode(samples)).text
    assert [word for word in words(text) if word in ANIMALS] == animals


def test_noise_has_no_words(audio):
    hiss = np.random.default_rng(0).standard_normal(48000)
    click = hiss * 3e-4 + (abs(np.arange(48000) - 30000) < 100) * hiss * 0.2
    swell = hiss * 0.05 * (1.2 + np.sin(np.arange(48000) / 9000))
    for samples in (hiss * 1e-3, swell, click):
        assert audio.transcriptions.create(model="", file=encode(samples)).text == ""
