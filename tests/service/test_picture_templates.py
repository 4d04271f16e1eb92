"""Pictures through the published chat templates of Gemma 4 and Qwen3.5, and Gemma 3's markup."""

import pytest
from chat.test_chat import calling, message, tool_call
from PIL import Image
from service.test_intake import assert_spans_are_the_placeholders, run, text, widths
from tokenizers import Tokenizer

from model.test_pictures import CROPS
from support.media_models import image_part, noise_png
from support.vision_models import write_seeing_model

FAMILIES = {
    "26b": ("google-gemma-4-31B-it", "<|image>", "<|image|>", "<image|>"),
    "qwen3.5": ("Qwen3.5-4B", "<|vision_start|>", "<|image_pad|>", "<|vision_end|>"),
}


def picture(width):
    """The width tells it from the others."""
    return image_part(noise_png(0, width, 20), "low")


@pytest.mark.parametrize("name", FAMILIES)
def test_a_picture_may_stand_in_a_message_of_any_role(peer_models, tmp_path, name):
    """The templates themselves drop a tool's picture, or refuse one in the system message."""
    template, opening, placeholder, closing = FAMILIES[name]
    folder = write_seeing_model(tmp_path, name)
    source = (peer_models / "templates" / f"{template}.jinja").read_text()
    (folder / "chat_template.jinja").write_text(source)
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    messages = [
        message("system", [text("Our logo:"), picture(21)]),
        message("user", [text(f"{placeholder} is text. Find"), picture(22), picture(23)]),
        calling(tool_call("{}")) | {"content": "I will look."},
        message("tool", [text("Found:"), picture(24)], tool_call_id="c1"),
        message("assistant", [picture(25), text("There.")]),
        message("user", [picture(26)]),
    ]
    (reply,) = run(folder, {"messages": messages})
    assert widths(reply) == [21, 22, 23, 24, 25, 26]
    assert_spans_are_the_placeholders(reply, tokenizer.token_to_id(placeholder))
    for span in reply["spans"]:
        around = reply["ids"][span["begin"] - 1], reply["ids"][span["begin"] + span["count"]]
        assert tuple(map(tokenizer.id_to_token, around)) == (opening, closing)
    assert f"Found:{opening}" in tokenizer.decode(reply["ids"], False)


def test_gemma_3_gets_its_processors_tokens(transformers, tmp_path):
    folder = write_seeing_model(tmp_path, "gemma3")
    names = {"boi_token": "<start_of_image>", "eoi_token": "<end_of_image>"}
    tokenizer = transformers.PreTrainedTokenizerFast.from_pretrained(
        folder, extra_special_tokens=names | {"image_token": "<image_soft_token>"}
    )
    pictures = transformers.Gemma3ImageProcessorPil.from_pretrained(folder)
    processor = transformers.Gemma3Processor(pictures, tokenizer, image_seq_length=81)
    prompt = "<|im_start|>user\n<start_of_image>Well?<|im_end|>\n<|im_start|>assistant\n"
    for detail, options in {"auto": {}, "high": CROPS}.items():
        want = processor(Image.new("RGB", (900, 300)), prompt, **options)["input_ids"][0]
        parts = [image_part(noise_png(0, 900, 300), detail), text("Well?")]
        assert run(folder, {"messages": [message("user", parts)]})[0]["ids"] == want
