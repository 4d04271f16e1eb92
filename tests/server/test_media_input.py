"""Pictures and recordings in the three dialects, and what is refused."""

import base64
import json

import anthropic
import openai
import pytest
from server.dialects import MESSAGES, RESPONSES, anthropic_client, fresh
from server.talk import Tenant, message
from server.wire import (
    CHAT,
    TEXT,
    Connection,
    cached,
    client,
    encode,
    long_prefill,
    metrics,
    refusal,
    user,
    wait_for,
    wait_for_metric,
)

from support.media_models import (
    image_part,
    noise_png,
    noise_wav,
    pixelless_jpeg,
    sound_part,
    write_tiny_qwen2_audio,
    write_tiny_smolvlm,
    write_tiny_whisper,
)
from support.program import Server

CONTEXT = 512
FIRST, SECOND, SOUND = noise_png(1), noise_png(2), noise_wav(1)
TRUNCATED = pixelless_jpeg()
CALL = {"id": "c", "type": "function", "function": {"name": "look", "arguments": "{}"}}


@pytest.fixture(scope="module")
def seeing(tmp_path_factory):
    model = write_tiny_smolvlm(tmp_path_factory.mktemp("seeing"), max_position_embeddings=CONTEXT)
    with Server(model, "-t", 1) as server:
        yield server


@pytest.fixture(scope="module")
def hearing(tmp_path_factory):
    with Server(write_tiny_qwen2_audio(tmp_path_factory.mktemp("hearing")), "-t", 1) as server:
        yield server


def text(words, kind="text"):
    return {"type": kind, "text": words}


def block(file):
    data = base64.b64encode(file).decode()
    return {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": data}}


def input_image(file, **more):
    return {"type": "input_image", "image_url": image_part(file)["image_url"]["url"], **more}


def as_chat(asked, shown):
    return [
        message("user", [text("Is"), image_part(asked)]),
        message("assistant", None, tool_calls=[CALL]),
        message("tool", [image_part(shown), text("it?")], tool_call_id="c"),
    ]


def as_messages(asked, shown):
    result = {"type": "tool_result", "tool_use_id": "c", "content": [block(shown), text("it?")]}
    return [
        message("user", [text("Is"), block(asked)]),
        message("assistant", [{"type": "tool_use", "id": "c", "name": "look", "input": {}}]),
        message("user", [result]),
    ]


def as_input(asked, shown):
    output = [input_image(shown), text("it?", "input_text")]
    return [
        message("user", [text("Is", "input_text"), input_image(asked, detail="auto")]),
        {"type": "function_call", "call_id": "c", "name": "look", "arguments": "{}"},
        {"type": "function_call_output", "call_id": "c", "output": output},
    ]


def test_the_three_clients_send_the_same_prompt(seeing):
    extra = {"model": "any", "extra_body": fresh()}
    chat = client(seeing).chat.completions.create(
        messages=as_chat(FIRST, SECOND), max_tokens=6, **extra
    )
    count, said = chat.usage.prompt_tokens, chat.choices[0].message.content
    assert said and count > 2 * 5 * 16

    response = client(seeing).responses.create(
        input=as_input(FIRST, SECOND), max_output_tokens=6, **extra
    )
    assert response.output_text == said
    assert response.usage.input_tokens_details.cached_tokens == count - 1

    ask = anthropic_client(seeing).messages.create
    reply = ask(messages=as_messages(FIRST, SECOND), max_tokens=6, **extra)
    assert (reply.content[0].text, reply.usage.cache_read_input_tokens) == (said, count - 1)
    other = ask(messages=as_messages(FIRST, FIRST), max_tokens=1, **extra)
    assert 5 * 16 < other.usage.cache_read_input_tokens < count - 5 * 16
    assert other.cache["miss"]["message"] == 2


def test_tokens_are_counted_without_encoding(seeing):
    files = noise_png(3), noise_png(4, 30, 90)
    before = metrics(seeing)["encoded_pieces_total"]
    counts = [
        seeing.call("/tokenize", {"messages": as_chat(*files)})["count"],
        seeing.call(f"{RESPONSES}/input_tokens", {"input": as_input(*files)})["input_tokens"],
        anthropic_client(seeing)
        .messages.count_tokens(model="any", messages=as_messages(*files))
        .input_tokens,
    ]
    assert metrics(seeing)["encoded_pieces_total"] == before
    assert counts == [Tenant(seeing).send(as_chat(*files))["usage"]["prompt_tokens"]] * 3
    after = metrics(seeing)
    assert after["encoded_pieces_total"] == before + 5 + 3
    assert 0 < after["media_used_bytes"] <= after["media_limit_bytes"]


def test_low_detail_in_responses(seeing):
    body = {"input": user([input_image(FIRST, detail="low")])}
    low = seeing.call(f"{RESPONSES}/input_tokens", body)["input_tokens"]
    assert low == len(Tenant(seeing).tokens(user([image_part(FIRST, "low")])))
    assert low < len(Tenant(seeing).tokens(user([image_part(FIRST)]))) - 4 * 16


def test_a_file_is_noted_once_for_each_tenant_and_never_with_reuse_off(seeing):
    def grows(tenant, **fields):
        before = metrics(seeing)["media_used_bytes"]
        tenant.tokens(user([image_part(FIRST)]), **fields)
        return metrics(seeing)["media_used_bytes"] > before

    one, other = Tenant(seeing), Tenant(seeing)
    assert not grows(one, reuse="off")
    assert [grows(one), grows(one), grows(other)] == [True, False, True]


def test_a_recording_in_chat_and_responses(hearing):
    extra = {"model": "any", "extra_body": fresh()}
    chat = client(hearing).chat.completions.create(
        messages=user([sound_part(SOUND), text("What?")]), max_tokens=4, **extra
    )
    as_url = {"type": "input_audio", "audio_url": image_part(SOUND)["image_url"]["url"]}
    for part in (sound_part(SOUND), as_url, input_image(SOUND)):
        response = client(hearing).responses.create(
            input=user([part, text("What?", "input_text")]), max_output_tokens=4, **extra
        )
        assert response.output_text == chat.choices[0].message.content
        assert response.usage.input_tokens_details.cached_tokens == chat.usage.prompt_tokens - 1


def test_a_reply_has_no_space_before_it_and_comes_back_as_a_hit(seeing):
    (word,) = encode(" the")
    tenant, asked = Tenant(seeing, logit_bias={word: 100}), user([image_part(FIRST, "low")])
    first = tenant.send(asked)
    reply = first["choices"][0]["message"]
    assert reply["content"] == "the the the"
    second = tenant.send([*asked, reply, *user("More.")])
    assert cached(second) >= first["usage"]["total_tokens"] - 1

    started = [message("user", [block(FIRST)]), message("assistant", "the")]
    whole = [*started[:1], message("assistant", "the the"), *user("More.")]
    body = {"max_tokens": 1, **fresh()}
    seeing.call(MESSAGES, body | {"messages": whole})
    assert seeing.call(MESSAGES, body | {"messages": started})["cache"]["computed_tokens"] == 1


def test_models_says_what_is_taken(seeing, hearing, tiny_server):
    found = [s.call("/v1/models/any")["input_modalities"] for s in (seeing, hearing, tiny_server)]
    assert found == [["text", "image"], ["text", "audio"], ["text"]]


def test_a_bad_file_is_named_as_its_client_knows_it(seeing):
    cause = "' cannot be used: the JPEG file is truncated"
    error = refusal(seeing, CHAT, {"messages": as_chat(FIRST, TRUNCATED)})
    assert error["param"] == "messages[2].content[0]" and cause in error["message"]
    with pytest.raises(openai.BadRequestError, match=cause) as caught:
        client(seeing).responses.create(instructions="Go.", input=as_input(FIRST, TRUNCATED))
    assert caught.value.param == "input[2].output[0]"
    with pytest.raises(anthropic.BadRequestError) as caught:
        anthropic_client(seeing).messages.create(
            model="any", max_tokens=1, system="Go.", messages=as_messages(FIRST, TRUNCATED)
        )
    assert "'messages[2].content[0].content[0]" + cause in caught.value.body["error"]["message"]


@pytest.mark.parametrize(
    ("path", "part", "start"),
    [
        (RESPONSES, input_image(FIRST, detail=3), ".detail' must be low"),
        (RESPONSES, {"type": "input_image", "file_id": "f"}, ".file_id' is not supported"),
        (RESPONSES, {"type": "input_image", "image_url": "http://a.invalid"}, "' names a file"),
        (RESPONSES, {"type": "input_audio", "input_audio": {}}, ".input_audio.data' is required"),
        (RESPONSES, sound_part(SOUND), "' is a recording, but this model cannot hear"),
        (MESSAGES, {"type": "image"}, ".source' is required"),
        (MESSAGES, {"type": "image", "source": {"type": "file"}}, ".source' has the type 'file'"),
        (MESSAGES, {"type": "image", "source": {"type": "url", "url": "a.png"}}, "' names a file"),
        (MESSAGES, block(b""), "' holds an empty file"),
    ],
)
def test_a_bad_part_of_another_dialect(seeing, path, part, start):
    key = "input" if path == RESPONSES else "messages"
    body = {key: user([text("a"), part]), "instructions": "Go.", "system": "Go."}
    assert refusal(seeing, path, body)["message"].startswith(f"'{key}[0].content[1]{start}")


def test_a_prefill_is_only_text(seeing):
    body = {"messages": [*user("Draw."), message("assistant", [block(FIRST)])]}
    assert "can only be text" in refusal(seeing, MESSAGES, body)["message"]


def test_a_text_model_tells_the_way_out(tiny_server):
    messages = [*user("Read it."), *as_messages(FIRST, TRUNCATED)[1:]]
    said = refusal(tiny_server, MESSAGES, {"messages": messages})["message"]
    assert said.startswith(
        "'messages[2].content[0].content[0]' is a picture, but this model cannot"
    )
    assert "rewind to before it or start a new chat" in said
    said = refusal(tiny_server, CHAT, {"messages": user([sound_part(SOUND)])})["message"]
    assert "--speech-model" in said


def test_an_overflow_is_found_before_the_files_are_decoded(seeing):
    """The truncated file would be named if it were reached."""
    many = [TRUNCATED] * 6
    error = refusal(seeing, CHAT, {"messages": user([image_part(file) for file in many])})
    assert error["code"] == "context_length_exceeded" and "at least" in error["message"]
    error = refusal(seeing, MESSAGES, {"messages": user([block(file) for file in many])})
    assert error["message"].endswith(f"tokens > {CONTEXT} maximum")
    assert seeing.call("/tokenize", {"messages": user([image_part(FIRST)] * 20)})["count"] > CONTEXT


def test_an_upright_picture_that_just_fits_is_taken(seeing):
    tenant, tall = Tenant(seeing, max_tokens=0), image_part(noise_png(5, 30, 90))
    room = CONTEXT - len(Tenant(seeing).tokens(user([tall])))
    assert tenant.send(user([tall, "~" * room]))["usage"]["prompt_tokens"] == CONTEXT


def test_decoding_ends_once_the_recordings_overflow(tmp_path):
    """They are decoded from the last, and the first is truncated."""
    model = write_tiny_qwen2_audio(tmp_path, max_position_embeddings=CONTEXT)
    parts = [sound_part(file) for file in (SOUND[:30], noise_wav(1, 12), noise_wav(2, 12))]
    with Server(model, "-t", 1) as server:
        assert refusal(server, CHAT, {"messages": user(parts)})["code"] == "context_length_exceeded"
        assert "truncated" in refusal(server, CHAT, {"messages": user(parts[:2])})["message"]


def test_a_bad_schema_is_found_before_the_files_are_decoded(seeing):
    tool = {"name": "f", "strict": True, "parameters": {"$ref": "#/nowhere"}}
    body = {"messages": user([image_part(TRUNCATED)]), "tools": [{"function": tool}]}
    assert "tools[0]" in refusal(seeing, CHAT, body)["message"]


def test_a_full_queue_is_found_before_the_files_are_decoded(tmp_path):
    model = write_tiny_smolvlm(tmp_path, max_position_embeddings=400_000)
    body = {"messages": user([image_part(TRUNCATED)])}
    server = Server(model, "-t", 1, "--cache-size", "1G", "--max-seqs", 1)
    with server, Connection(server) as running, Connection(server) as queued:
        running.post(TEXT, long_prefill())
        wait_for_metric(server, "requests_running", 1)
        queued.post(TEXT, {"prompt": ["a"] * 256, "max_tokens": 1})
        wait_for_metric(server, "requests_waiting", 256)
        with Connection(server).post(CHAT, body) as late:
            assert late.response().status == 429
        assert metrics(server)['requests_total{outcome="refused"}'] == 1
        assert server.call("/tokenize", {"messages": user([image_part(FIRST)])})["count"] > 0


# With a speech model.


@pytest.fixture(scope="module")
def transcribing(tiny_model, tmp_path_factory):
    whisper = write_tiny_whisper(tmp_path_factory.mktemp("whisper"), encoder_layers=1)
    with Server(tiny_model, "-t", 1, "--speech-model", whisper) as server:
        yield server


def test_a_recording_becomes_its_transcript(transcribing):
    file = noise_wav(2, 40)
    tenant, before = Tenant(transcribing), metrics(transcribing)["transcripts_total"]
    spoken = tenant.tokens(user([text("Hear:"), sound_part(file), image_part(file)]))
    assert tenant.tokens(user(["Hear:", sound_part(file), sound_part(file)])) == spoken
    assert metrics(transcribing)["transcripts_total"] == before + 1
    words = client(transcribing).audio.transcriptions.create(model="any", file=file).text
    assert words and spoken == tenant.tokens(user(f"Hear:\n{words}\n{words}"))
    assert transcribing.call("/v1/models/any")["input_modalities"] == ["text", "audio"]


def test_silence_adds_no_text(transcribing):
    tenant, silence = Tenant(transcribing), sound_part(SOUND[:44] + bytes(len(SOUND) - 44))
    assert tenant.tokens(user(["a", silence, "b"])) == tenant.tokens(user("a\nb"))
    assert tenant.send(user([silence]))["usage"]["prompt_tokens"] == len(tenant.tokens(user("")))


def test_nothing_is_transcribed_for_a_request_that_fails(transcribing):
    before = metrics(transcribing)["transcripts_total"]
    for part, cause in [(sound_part(SOUND[:30]), "truncated"), (text("x" * 9000), "too long")]:
        body = {"messages": user([sound_part(noise_wav(2)), part]), **fresh()}
        assert cause in refusal(transcribing, CHAT, body)["message"]
    assert metrics(transcribing)["transcripts_total"] == before


def begin_long_transcripts(server, connection):
    """Returns once the first of them, a short one, is made."""
    parts = [sound_part(noise_wav(3)), sound_part(noise_wav(4, 600))]
    before = metrics(server)["transcripts_total"]
    connection.post(CHAT, {"messages": user(parts), **fresh()})
    wait_for(lambda: metrics(server)["transcripts_total"] > before)
    return before + 1


@pytest.mark.long
def test_transcribing_stops_for_a_client_that_leaves_and_for_a_shutdown(tiny_model, tmp_path):
    slow = write_tiny_whisper(tmp_path, encoder_layers=12)
    with Server(tiny_model, "-t", 1, "--speech-model", slow) as server:
        with Connection(server) as connection:
            made = begin_long_transcripts(server, connection)
        wait_for(lambda: " 499 " in server.log())
        assert metrics(server)["transcripts_total"] == made
        with Connection(server) as connection:
            begin_long_transcripts(server, connection)
            server.process.terminate()
            assert json.loads(connection.response().read())["error"]["code"] == "shutting_down"
        server.process.wait(60)
