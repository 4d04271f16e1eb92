"""/v1/audio/transcriptions on a tiny random Whisper: forms, sharing, and work that is cut short."""

import json
import re
import subprocess
import uuid
from concurrent.futures import ThreadPoolExecutor

import openai
import pytest

from server import wire
from support.media_models import noise_png, noise_wav, write_tiny_whisper
from support.program import Server, driver, reprise

pytestmark = pytest.mark.filterwarnings("ignore:deprecated")  # openai, of translations

PATH = "/v1/audio/transcriptions"
FORM = {"Content-Type": "multipart/form-data; boundary=-B-"}
SHORT, LONG = noise_wav(1, 2.5), noise_wav(2, 40)
KEY = {"Authorization": "Bearer one"}


@pytest.fixture(scope="module")
def whisper(tmp_path_factory):
    return write_tiny_whisper(tmp_path_factory.mktemp("whisper"), seed=2, encoder_layers=1)


@pytest.fixture(scope="module")
def server(tiny_model, whisper):
    keys = ["--api-key", "one", "--api-key", "two"]
    with Server(tiny_model, "--speech-model", whisper, "--threads", 2, *keys) as server:
        yield server


def transcribe(server, file=SHORT, key="one", salt="", root="/v1", **fields):
    audio = wire.client(server, key, root).audio
    return audio.transcriptions.create(
        model="whisper-1", file=("a.wav", file), extra_body={"cache_salt": salt}, **fields
    )


def verbose(server, file=SHORT, **fields):
    return transcribe(server, file, response_format="verbose_json", **fields)


def form(*pairs, **fields):
    body = b""
    for name, value in [*pairs, *fields.items()]:
        body += f'---B-\r\nContent-Disposition: form-data; name="{name}"\r\n\r\n'.encode()
        body += (value if isinstance(value, bytes) else value.encode()) + b"\r\n"
    return body + b"---B---\r\n"


def n_transcribed(server):
    return wire.metrics(server, KEY)["transcripts_total"]


def test_the_formats_tell_the_same(server):
    reply = verbose(server, LONG)
    assert reply.text and reply.duration == 40 and reply.language in ("en", "de")
    assert "".join(segment.text for segment in reply.segments) == reply.text
    times = [time for segment in reply.segments for time in (segment.start, segment.end)]
    assert times == sorted(times) and times[0] >= 0 and times[-1] <= 40
    plain = transcribe(server, LONG, root="/v3")
    assert (plain.text, plain.usage.seconds) == (reply.text, 40)
    assert transcribe(server, LONG, response_format="text") == reply.text + "\n"

    def span(segment, point):
        ends = [divmod(round(1000 * time), 1000) for time in (segment.start, segment.end)]
        return " --> ".join(f"00:00:{whole:02}{point}{part:03}" for whole, part in ends)

    *cues, rest = transcribe(server, LONG, response_format="srt").split("\n\n")
    assert [cue.split("\n")[:-1] for cue in cues] + [rest] == [
        *([str(segment.id + 1), span(segment, ",")] for segment in reply.segments),
        "",
    ]
    title, *cues, rest = transcribe(server, LONG, response_format="vtt").split("\n\n")
    assert title == "WEBVTT"
    assert [cue.split("\n")[:-1] for cue in cues] == [[span(s, ".")] for s in reply.segments]


def test_a_stream_gives_the_same_text_fresh_and_cached(server):
    salt, want = str(uuid.uuid4()), transcribe(server, LONG).text
    for _ in range(2):
        *deltas, done = transcribe(server, LONG, salt=salt, stream=True)
        assert {event.type for event in deltas} == {"transcript.text.delta"}
        assert done.type == "transcript.text.done"
        assert "".join(event.delta for event in deltas) == done.text == want


def test_a_repeat_is_transcribed_once_for_each_tenant(server):
    file, before = noise_wav(3), n_transcribed(server)
    with ThreadPoolExecutor(4) as pool:
        texts = set(pool.map(lambda _: transcribe(server, file).text, range(4)))
    texts.add(transcribe(server, file + b"LIST\0\0\0\0").text)  # another file with these samples
    assert n_transcribed(server) == before + 1
    wire.wait_for(lambda: re.search(r"200 in .*: sound 1.0 s \(computed 0 windows\)", server.log()))
    texts |= {transcribe(server, file, key="two").text, transcribe(server, file, salt="x").text}
    transcribe(server, file, key="one;cache_salt=x")
    assert n_transcribed(server) == before + 3
    server.call("/flush_cache", {}, KEY)
    texts |= {transcribe(server, file).text, transcribe(server, file, key="two").text}
    assert n_transcribed(server) == before + 4
    transcribe(server, file, key="one;cache_salt=y")
    assert n_transcribed(server) == before + 5
    assert len(texts) == 1 and "" not in texts


def test_callers_in_a_fixed_order(tiny_model, whisper, tmp_path):
    files = {tmp_path / "short.wav": SHORT, tmp_path / "long.wav": LONG}
    for path, data in files.items():
        path.write_bytes(data)
    subprocess.run([driver("speech"), tiny_model, whisper, *files], check=True, timeout=600)


def test_each_option_counts(server):
    options = [{"language": "en"}, {"language": "de"}, {"prompt": "Sancho"}, {"temperature": 0.9}]
    replies = [verbose(server, **({"language": "en"} | option)) for option in options]
    translations = wire.client(server, "one").audio.translations
    replies.append(translations.create(model="", file=SHORT, response_format="verbose_json"))
    assert len({reply.segments[0].avg_logprob for reply in replies}) == len(replies)
    assert verbose(server, language="DE-at") == replies[1]
    assert verbose(server, language="en", temperature=0.9, salt="again") == replies[3]
    assert verbose(server, prompt="<|endoftext|> a long prompt" * 500).duration == 2.5


def test_threads_and_other_requests_change_nothing(server, tiny_model, whisper):
    files = [LONG, SHORT, noise_wav(4)]
    want = [verbose(server, file) for file in files]
    chat = wire.chat(max_tokens=100, ignore_eos=True, logprobs=True, reuse="off")
    answer = server.call(wire.CHAT, chat, KEY)["choices"]
    flags = ["--speech-model", whisper, "--threads", 1, "--reuse", "off"]
    with Server(tiny_model, *flags) as other, ThreadPoolExecutor(4) as pool:
        replies = [pool.submit(verbose, other, file) for file in files]
        while True:
            assert other.call(wire.CHAT, chat)["choices"] == answer
            if all(reply.done() for reply in replies):
                break
        assert [reply.result() for reply in replies] == want
        transcribe(other)
        transcribe(other)
        assert wire.metrics(other)["transcripts_total"] == 5  # nothing is kept


def test_silence_has_no_words(server):
    silence = LONG[:44] + bytes(len(LONG) - 44)
    assert transcribe(server, silence).text == ""
    assert verbose(server, silence).segments == []
    assert transcribe(server, silence, response_format="srt") == ""


@pytest.mark.parametrize(
    ("body", "words"),
    [
        (form(model="whisper-1"), "'file' is missing"),
        (form(file=b""), "'file' is missing or empty"),
        (form(("file", SHORT), file=SHORT), "only once"),
        (form(file=SHORT[:5000]), "WAV file: it is truncated"),
        (form(file=noise_png(0)), "a picture, and not WAV, FLAC, MP3, Ogg"),
        (form(file=SHORT)[:-9], "the form is truncated"),
        (b'{"file": "a.wav"}', "lacks the boundary"),
        (form(file=SHORT, language="xx"), "'language' is \"xx\""),
        (form(file=SHORT, prompt=b"\xff"), "'prompt' must be text"),
        (form(file=SHORT, temperature="nan"), "'temperature' must be"),
        (form(file=SHORT, temperature="0.5x"), "'temperature' must be"),
        (form(file=SHORT, response_format="diarized_json"), "'response_format' must be"),
        (form(file=SHORT, response_format="srt", stream="true"), "'stream' needs"),
        (form(file=SHORT, stream="maybe"), "'stream' must be"),
        (form(("timestamp_granularities[]", "word"), file=SHORT), 'only be "segment"'),
        (form(("include[]", "logprobs"), file=SHORT), "'include' is not supported"),
        (form(("chunking_strategy[type]", "server_vad"), file=SHORT), 'only be "auto"'),
        (form(*[("x", "")] * 256, file=SHORT), "more than 256 fields"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_form_is_refused(server, body, words):
    assert words in wire.refusal(server, PATH, body, headers=FORM | KEY)["message"]


def test_a_form_may_be_spelled_in_other_ways(server):
    body = form(("timestamp_granularities[]", "segment"), file=SHORT, language="", vad="true")
    body = b"a preamble\r\n" + body.replace(
        b'Content-Disposition: form-data; name="file"',
        b'X: y\r\ncontent-disposition:form-data;filename="a\\";name=b" ; NAME=file',
    )
    headers = {"Content-Type": 'Multipart/Form-Data; charset=utf-8; boundary="-B-"'} | KEY
    assert server.call(PATH, body, headers)["text"] == transcribe(server).text


def test_other_refusals(server, tiny_server):
    assert "multipart/form-data" in wire.refusal(server, PATH, {}, headers=KEY)["message"]
    with pytest.raises(openai.AuthenticationError):
        transcribe(server, key="three")
    with pytest.raises(openai.BadRequestError, match="--speech-model"):
        transcribe(tiny_server)


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"no_timestamps_token_id": None}, "generation_config.json: 'no_timestamps_token_id'"),
        ({"suppress_tokens": [10**6]}, "'suppress_tokens' must give token ids"),
        ({"lang_to_id": {"en": 5}}, "'lang_to_id' cannot hold 'en'"),
    ],
)
def test_a_faulty_speech_model_stops_the_start(tiny_model, tmp_path, changes, words):
    path = write_tiny_whisper(tmp_path) / "generation_config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))
    result = reprise("run", "-m", tiny_model, "--speech-model", tmp_path, "Hello")
    assert result.returncode == 1 and "--speech-model" in result.stderr and words in result.stderr


def test_a_loop_is_cut_short(tiny_model, tmp_path):
    """This model has two words, no end, and 44 positions to fill."""
    path = write_tiny_whisper(tmp_path, encoder_layers=1) / "generation_config.json"
    size = json.loads((tmp_path / "config.json").read_text())["vocab_size"]
    others = sorted(set(range(size)) - set(wire.letters("ab")))
    path.write_text(json.dumps(json.loads(path.read_text()) | {"suppress_tokens": others}))
    with Server(tiny_model, "--speech-model", tmp_path, "--threads", 1) as server:
        text = transcribe(server).text
    assert set(text) == {"a", "b"} and len(text) < 20


def test_a_model_for_english_alone(tiny_model, tmp_path):
    path = write_tiny_whisper(tmp_path, num_mel_bins=128) / "generation_config.json"
    config = json.loads(path.read_text()) | {"is_multilingual": False}
    path.write_text(json.dumps(config | {"lang_to_id": None, "task_to_id": None}))
    with Server(tiny_model, "--speech-model", tmp_path, "--threads", 1) as server:
        reply = verbose(server)
        assert reply.text and reply.language == "en" and verbose(server, language="en") == reply
        with pytest.raises(openai.BadRequestError, match='knows only "en"'):
            transcribe(server, language="de")
        with pytest.raises(openai.BadRequestError, match="cannot translate"):
            wire.client(server).audio.translations.create(model="", file=SHORT)


@pytest.mark.long
def test_work_stops_when_the_client_leaves_and_at_sigterm(tiny_model, tmp_path):
    slow = write_tiny_whisper(tmp_path, encoder_layers=24)
    body = form(file=noise_wav(5, 1500), stream="true")
    request = wire.head(PATH, FORM | {"Content-Length": len(body)}) + body
    with Server(tiny_model, "--speech-model", slow, "--threads", 1) as server:
        with wire.Connection(server) as connection:
            assert "delta" in next(wire.events(connection.send(request).response()))
            assert server.call(wire.CHAT, wire.chat())["choices"]
        wire.wait_for(lambda: "transcriptions 499" in server.log())
        assert wire.metrics(server)["transcripts_total"] == 0

        with wire.Connection(server) as connection:
            events = wire.events(connection.send(request).response())
            assert "delta" in next(events)
            server.process.terminate()
            assert list(events)[-1]["error"]["code"] == "shutting_down"
        server.process.wait(wire.PATIENCE)
