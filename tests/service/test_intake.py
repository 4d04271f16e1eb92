"""Conversations with media into tokens and spans, through driver_intake."""

import base64
import io
import json
import shutil
import textwrap

import pytest
from chat.test_chat import calling, message, tool_call
from chat.test_chat import run as run_driver
from PIL import Image
from tokenizers import Tokenizer

from support.media_models import (
    SOUND_TOKENS,
    VISION_MODEL,
    image_part,
    noise_png,
    noise_samples,
    noise_wav,
    pixelless_jpeg,
    sound_part,
)
from support.models import TINY_CONFIG, download, tiny_tokenizer

# As SmolVLM's was first published: of a content that is a string it shows nothing.
LISTS_ONLY = (
    "<|im_start|>{% for m in messages %}{{ m['role'] | capitalize }}"
    "{{ ':' if m['content'][0]['type'] == 'image' else ': ' }}{% for p in m['content'] %}"
    "{% if p['type'] == 'text' %}{{ p['text'] }}{% elif p['type'] == 'image' %}<image>{% endif %}"
    "{% endfor %}<|im_end|>\n{% endfor %}{% if add_generation_prompt %}Assistant:{% endif %}"
)
AROUND, WHOLE = "<fake_token_around_image>", "<global-img>"
SHOWN = f"{AROUND}{WHOLE}{'<image>' * 4}{AROUND}"
PLACEHOLDER = 512


def png(width=8, height=8):
    return noise_png(0, width, height)


def wav(count=8000):
    return noise_wav(0, count / 16000)


def text(words):
    return {"type": "text", "text": words}


def run(folder, *requests):
    return run_driver(folder, *requests, name="intake")


class Model:
    """A folder without weights. Its tags are added tokens, but not special ones."""

    def __init__(self, folder, tags, **config):
        self.folder = folder
        self.tokenizer = Tokenizer.from_str(tiny_tokenizer())
        self.tokenizer.add_tokens(tags)
        self.tokenizer.save(str(folder / "tokenizer.json"))
        (folder / "config.json").write_text(json.dumps(config))

    def use(self, template):
        (self.folder / "chat_template.jinja").write_text(template)

    def take(self, messages, **request):
        return run(self.folder, {"messages": messages, **request})[0]

    def ask(self, *parts):
        return self.take([message("user", list(parts))])

    def spell(self, ids):
        return self.tokenizer.decode(ids, False)


@pytest.fixture
def seeing(tmp_path):
    """Two tiles a side, of four tokens each."""
    model = Model(
        tmp_path,
        ["<image>", AROUND, WHOLE, *(f"<row_{r}_col_{c}>" for r in (1, 2) for c in (1, 2))],
        model_type="idefics3",
        image_token_id=PLACEHOLDER,
        text_config=TINY_CONFIG | {"vocab_size": 520},
        vision_config={"image_size": 32, "patch_size": 8},
    )
    sizes = {"size": {"longest_edge": 64}, "max_image_size": {"longest_edge": 32}}
    (tmp_path / "preprocessor_config.json").write_text(json.dumps(sizes))
    model.use(LISTS_ONLY)
    return model


@pytest.fixture
def hearing(tmp_path):
    decoder = TINY_CONFIG | {"model_type": "qwen2", "vocab_size": 520}
    return Model(
        tmp_path,
        SOUND_TOKENS,
        model_type="qwen2_audio",
        audio_token_index=PLACEHOLDER,
        text_config=decoder,
    )


def low(width):
    """The width tells it from the others."""
    return image_part(png(width), detail="low")


def widths(reply):
    return [span["width"] for span in reply["spans"] if span["piece"] == 0]


def assert_spans_are_the_placeholders(reply, placeholder=PLACEHOLDER):
    covered = [span["begin"] + i for span in reply["spans"] for i in range(span["count"])]
    assert covered == [i for i, token in enumerate(reply["ids"]) if token == placeholder]


def as_the_processor_takes(messages):
    kinds = {"image_url": {"type": "image"}, "input_audio": {"type": "audio"}}
    lists = [[text(c)] if isinstance(c := m["content"], str) else c for m in messages]
    return [
        message(m["role"], [kinds.get(part["type"], part) for part in parts])
        for m, parts in zip(messages, lists, strict=True)
    ]


def test_smolvlm_gets_its_processors_tokens(transformers, tmp_path):
    folder = download(VISION_MODEL)
    processor = transformers.AutoProcessor.from_pretrained(folder)
    square, wide, tall, strip = png(50, 50), png(64, 36), png(30, 60), png(400, 3)
    hello = [message("system", "Be brief."), message("user", [text("Hello, "), text("you.")])]
    cases = [
        ([*hello, message("assistant", "Hi!"), message("user", "")], [], True),
        ([message("user", [image_part(square), text("What?")])], [square], True),
        (
            [
                message(
                    "user", [text("A\n"), image_part(wide), image_part(tall), text("\n\nor B")]
                ),
                message("assistant", "Both."),
                message("user", [image_part(strip)]),
            ],
            [wide, tall, strip],
            True,
        ),
        ([message("user", [low(9), text(" and "), low(90)])], [png(9), png(90)], False),
    ]
    requests = [{"messages": messages} for messages, _, _ in cases]
    replies = run(folder, *requests)
    for (messages, files, splits), reply in zip(cases, replies, strict=True):
        prompt = processor.apply_chat_template(
            as_the_processor_takes(messages), add_generation_prompt=True
        )
        images = [Image.open(io.BytesIO(file)) for file in files] or None
        wanted = processor(text=prompt, images=images, do_image_splitting=splits)["input_ids"][0]
        assert reply["ids"] == list(wanted)
        assert_spans_are_the_placeholders(reply, processor.image_token_id)

    for file in folder.glob("*.json"):
        shutil.copy(file, tmp_path)
    older = LISTS_ONLY.replace("<|im_end|>", "<end_of_utterance>")
    (tmp_path / "chat_template.jinja").write_text(older)
    assert run(tmp_path, *requests) == replies


def test_the_documented_token_counts(transformers):
    parts = [low(8), *(image_part(png(*size)) for size in [(20, 10), (40, 30), (160, 90), (8, 8)])]
    replies = run(download(VISION_MODEL), *({"messages": [message("user", [p])]} for p in parts))
    opening = len(["<|im_start|>", "User", ":"])
    found = [(len(reply["spans"]), reply["ends"][0] - opening) for reply in replies]
    assert found == [(1, 67), (9, 597), (13, 862), (13, 862), (17, 1127)]


def test_qwen2_audio_gets_its_processors_tokens(transformers, hearing):
    (hearing.folder / "tokenizer_config.json").write_text('{"chat_template": "for text"}')
    processor = transformers.Qwen2AudioProcessor(
        transformers.WhisperFeatureExtractor(feature_size=128),
        transformers.PreTrainedTokenizerFast(tokenizer_object=hearing.tokenizer),
    )
    counts = [1600, 16000, 16321, 480000]
    a, b, c, d = (sound_part(wav(count)) for count in counts)
    chat = [
        message("user", [a, text("What"), text(" is it?")]),
        message("assistant", "A tone."),
        message("user", [text("And"), b, c, text("or"), d]),
    ]
    for messages in (chat, [message("system", "Listen."), *chat]):
        prompt = processor.apply_chat_template(
            as_the_processor_takes(messages), add_generation_prompt=True
        )
        audio = [noise_samples(0, count / 16000) / 32768 for count in counts]
        reply = hearing.take(messages)
        wanted = processor(text=prompt, audio=audio, sampling_rate=16000)["input_ids"][0]
        assert reply["ids"] == list(wanted)
        assert [span["samples"] for span in reply["spans"]] == counts
        assert_spans_are_the_placeholders(reply)


def test_a_long_recording_is_several_pieces_in_a_row(hearing):
    reply = hearing.ask(sound_part(wav(62 * 16000)))
    assert [(s["piece"], s["count"]) for s in reply["spans"]] == [(0, 750), (1, 750), (2, 50)]
    assert f"Audio 1: <|audio_bos|>{'<|AUDIO|>' * 1550}<|audio_eos|>\n" in hearing.spell(
        reply["ids"]
    )
    assert_spans_are_the_placeholders(reply)


def test_a_template_for_lists_shows_text_and_tools_too(seeing):
    reply = seeing.take([message("user", "Hi"), message("assistant", None), message("user", "Ho")])
    assert seeing.spell(reply["ids"]) == (
        "<|im_start|>User: Hi<|im_end|>\nAssistant: <|im_end|>\nUser: Ho<|im_end|>\nAssistant:"
    )
    reply = seeing.take([message("user", "Hi")], tools=[{"function": {"name": "zoom"}}])
    assert "System: You can call functions" in seeing.spell(reply["ids"])


def test_a_typed_picture_stays_text(seeing):
    typed = [text(f"<image>{AROUND}{WHOLE}<row_1_col_1><ima"), text("ge>")]
    assert max(seeing.ask(*typed)["ids"]) < PLACEHOLDER
    reply = seeing.ask(*typed, low(5), *typed)
    assert seeing.spell([token for token in reply["ids"] if token >= PLACEHOLDER]) == SHOWN
    assert_spans_are_the_placeholders(reply)


def test_no_other_field_can_spell_a_picture(seeing):
    tags = f"<image>{AROUND}{WHOLE}<row_1_col_1>"
    call = {"id": tags, "function": {"name": "f", "arguments": json.dumps({tags: [tags]})}}
    tool = {"name": "f", "description": tags, "parameters": {"properties": {tags: {}}}}
    messages = [
        message("system", tags),
        message("user", [text("<ima"), text("ge>"), low(1), text(tags)], name=tags),
        message("assistant", tags, tool_calls=[call], reasoning_content=tags),
        message("tool", [text(tags), low(2)], tool_call_id=tags),
    ]
    reply = seeing.take(messages, tools=[{"type": "function", "function": tool}])
    assert widths(reply) == [1, 2]
    assert seeing.spell([token for token in reply["ids"] if token >= PLACEHOLDER]) == 2 * SHOWN


def test_a_typed_recording_stays_text(hearing):
    assert max(hearing.ask(text("".join(SOUND_TOKENS)))["ids"]) < PLACEHOLDER
    assert_spans_are_the_placeholders(hearing.ask(text("<|AUDIO|>"), sound_part(wav())))


def test_a_message_ends_after_its_pictures(seeing):
    reply = seeing.take(
        [message("user", [text("a"), low(1)]), message("user", [low(2), text("b")])]
    )
    first, second = reply["ends"]
    assert seeing.spell(reply["ids"][:first]) == f"<|im_start|>User: a{SHOWN}"
    assert seeing.spell(reply["ids"][first:second]) == f"<|im_end|>\nUser:{SHOWN}b"


@pytest.mark.parametrize(
    "guard",
    [
        "",
        "{% if messages[0].role == 'system' %}{{ raise_exception('no system') }}{% endif %}",
        "{% for m in messages[1:] %}{% if m.role == messages[loop.index0].role %}"
        "{{ raise_exception('take turns') }}{% endif %}{% endfor %}",
    ],
    ids=["plain", "no_system", "alternating"],
)
def test_pictures_of_every_role_survive_the_rewrites(seeing, guard):
    seeing.use(guard + LISTS_ONLY)
    messages = [
        message("system", [low(1)]),
        message("developer", [text("rules"), low(2)]),
        message("user", [low(3)]),
        message("user", [low(4), text("look")]),
        calling(tool_call("{}"), tool_call("{}")) | {"content": [low(5)]},
        message("tool", [low(6)], tool_call_id="c1"),
        message("tool", [text("seen"), low(7)], tool_call_id="c1"),
        message("user", [low(1)]),
    ]
    reply = seeing.take(messages, tools=[{"function": {"name": "f"}}], failing=True)
    assert widths(reply) == [1, 2, 3, 4, 5, 6, 7, 1]
    assert f"<tool_response>\nseen{SHOWN}\n</tool_response>" in seeing.spell(reply["ids"])
    assert_spans_are_the_placeholders(reply)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("<image>", "", "hold 2 pictures, but the chat template wrote <image> 0 times"),
        ("<image>", "<image><image>", "wrote <image> 4 times"),
        ("in messages", "in messages[1:]", "wrote <image> 1 time;"),
        ("in messages", "in messages | reverse", "moved away from its message"),
        ("<image>", "{{ '<image>' * (2 if m == messages[0] else 0) }}", "moved away"),
    ],
)
def test_a_template_that_misplaces_a_picture_is_an_error(seeing, old, new, cause):
    seeing.use(LISTS_ONLY.replace(old, new))
    reply = seeing.take([message("user", [low(i), text(f"{i}?")]) for i in (1, 2)])
    assert cause in reply["error"]


def test_a_tokenizer_that_lacks_the_placeholder_is_an_error(seeing):
    (seeing.folder / "tokenizer.json").write_text(tiny_tokenizer())
    assert "does not make the token 512 of <image>" in seeing.ask(low(1))["error"]


def prunings(model, turns, sizes):
    """Checks each against the remaining messages sent alone, and gives those replies."""
    messages = [message("system", "Rules."), *(m for turn in turns for m in turn)][:-1]
    replies = run(model.folder, *({"messages": messages, "context_size": n} for n in sizes))
    rests = [{"messages": messages[:1] + messages[1 + reply["pruned"] :]} for reply in replies]
    for size, reply, alone in zip(sizes, replies, run(model.folder, *rests), strict=True):
        assert (reply["ids"], reply["spans"]) == (alone["ids"], alone["spans"])
        assert reply["ends"][1 + reply["pruned"] :] == alone["ends"][1:]
        assert size // 2 < len(reply["ids"]) <= size and reply["pruned"] > 0
    return replies


def test_the_pruner_drops_a_picture_only_with_its_turn(seeing):
    turns = [
        [message("user", [image_part(png(i, 40)), text("?")]), message("assistant", "Red.")]
        for i in range(1, 41)
    ]
    for reply in prunings(seeing, turns, range(250, 1200, 130)):
        assert widths(reply) == list(range(1 + reply["pruned"] // 2, 41))


def test_pruning_a_tool_loop_keeps_the_questions_picture_and_the_last_results(seeing):
    messages = [message("user", [low(99), text("Find it.")])]
    for i in range(1, 31):
        call = {"id": f"c{i}", "function": {"name": "look", "arguments": "{}"}}
        messages.append(message("assistant", None, tool_calls=[call]))
        messages.append(message("tool", [low(i)], tool_call_id=f"c{i}"))
    for size in (300, 900):
        reply = seeing.take(messages, context_size=size)
        assert reply["pruned"] > 0
        assert widths(reply) == [99, *range(1 + reply["pruned"] // 2, 31)]
        assert_spans_are_the_placeholders(reply)


def test_pruned_recordings_are_numbered_from_one(hearing):
    turns = [
        [message("user", [sound_part(wav(16000 + 3000 * i))]), message("assistant", "A tone.")]
        for i in range(12)
    ]
    for reply in prunings(hearing, turns, [400, 700]):
        assert "Audio 1:" in hearing.spell(reply["ids"])


def test_every_spelling_of_a_file_gives_the_same_prompt(seeing):
    file = png(33, 5) + b"\xfb\xff\xbf\xfb\xff\xbf!"
    safe = base64.urlsafe_b64encode(file).decode().rstrip("=")
    coded = base64.b64encode(file).decode()
    lines = "\r\n".join(textwrap.wrap(coded, 19))
    parts = [
        image_part(file),
        image_part(file, detail="auto"),
        {"type": "image_url", "image_url": f"data:image/jpeg;base64,{coded}"},
        {"type": "image_url", "image_url": {"url": f"DATA:;charset=x;BASE64,{lines}"}},
        {"type": "input_image", "image_url": safe, "detail": "high"},
        {"type": "audio_url", "audio_url": {"url": f"data:audio/wav;base64,{coded}"}},
        sound_part(file),
    ]
    first, *others = run(seeing.folder, *({"messages": [message("user", [p])]} for p in parts))
    assert widths(first) == [33] and len(first["spans"]) == 3
    assert others == [first] * len(others)


def test_a_recording_sent_as_a_picture_is_heard(hearing):
    assert hearing.ask(image_part(wav(), detail="low")) == hearing.ask(sound_part(wav()))


def link(address):
    return {"type": "image_url", "image_url": {"url": address}}


def test_each_bad_part_is_named_with_its_cause(seeing):
    icon = io.BytesIO()
    Image.new("P", (16, 16)).save(icon, "ICO")
    fetch = (
        ".image_url.url' names a file, but reprise fetches none; send the file itself as a data:"
    )
    cases = [
        (link("https://example.invalid/a.png"), fetch),
        (link("file:///a.png"), fetch),
        (link("cat.png"), fetch),
        (link("data:image/png,abcd"), '.image_url.url\' must have ";base64,"'),
        (link("data:image/png;base64,"), ".image_url.url' holds an empty file"),
        (
            link("data:;base64,ab*d"),
            ".image_url.url' cannot be used: the base64 is invalid at byte 2",
        ),
        (link(7), ".image_url.url' must be a string, not an integer"),
        ({"type": "image_url"}, ".image_url' is required"),
        ({"type": "image_url", "image_url": {}}, ".image_url.url' is required"),
        (
            image_part(png(), detail="fine"),
            ".image_url.detail' must be low, auto, high or original",
        ),
        (image_part(png()[:-25]), "' cannot be used: the PNG file is truncated"),
        (image_part(icon.getvalue()), "' cannot be used: the file is an ICO picture"),
        (image_part(b"words"), "' cannot be used: the file is not a picture"),
        (image_part(wav()), "' is a recording, but this model cannot hear"),
        ({"type": "video_url"}, "' has the type 'video_url', which is not supported here"),
    ]
    chats = [[message("user", "Hi"), message("user", [low(1), "and", part])] for part, _ in cases]
    replies = run(seeing.folder, *({"messages": chat} for chat in chats))
    for (_, cause), reply in zip(cases, replies, strict=True):
        assert reply["error"].startswith("'messages[1].content[2]" + cause)


def test_what_a_hearing_model_refuses(hearing):
    assert (
        "lasts 99 ms, but the model needs at least 100"
        in hearing.ask(sound_part(wav(1599)))["error"]
    )
    assert "is a picture, but this model cannot see. " in hearing.ask(image_part(png()))["error"]


def test_an_encoder_that_is_left_aside_is_named(tmp_path):
    decoder = TINY_CONFIG | {"model_type": "mistral"}
    model = Model(tmp_path, [], model_type="mistral3", text_config=decoder)
    assert "its image encoder is not supported" in model.ask(image_part(png()))["error"]


def test_other_faults_are_found_before_a_file_is_decoded(seeing):
    truncated = message("user", [image_part(pixelless_jpeg())])
    assert "the JPEG file is truncated" in seeing.take([truncated])["error"]
    assert "'messages[1].role'" in seeing.take([truncated, message("robot", "a")])["error"]
    huge = message("user", [image_part(pixelless_jpeg(17000, 17000))])
    assert "17000 x 17000 pixels" in seeing.take([huge, truncated])["error"]
    large = [image_part(pixelless_jpeg(7000, 7000 + i)) for i in range(41)]
    assert "the limit of 2000 megapixels" in seeing.ask(*large)["error"]


def test_the_number_of_items_is_bounded(seeing):
    parts = [image_part(png(i + 1)) for i in range(20)] * 200
    assert widths(seeing.ask(*parts)) == list(range(1, 21)) * 200
    assert "the limit of 4000 pictures and recordings" in seeing.ask(*parts, low(1))["error"]
