"""The pictures of Gemma 3, Gemma 4 and Qwen3.5 beside transformers: pixels, rows and logits."""

import io
import json

import numpy as np
import pytest
from PIL import Image

from model.test_encoders import error, run
from model.test_media_answers import F16, greedy, likeliest
from support.media_chat import ask, user
from support.media_models import image_part
from support.program import Server
from support.vision_models import write_seeing_model

# What each detail stands for, in the options of the family's processor.
CROPS = {"do_pan_and_scan": True, "pan_and_scan_min_crop_size": 256}
CROPS |= {"pan_and_scan_max_num_crops": 4, "pan_and_scan_min_ratio_to_activate": 1.2}
DETAILS = {
    "gemma3": {"low": {}, "auto": {}, "high": CROPS},
    "gemma4": {"low": {"max_soft_tokens": 70}, "auto": {}, "high": {"max_soft_tokens": 1120}},
    "qwen3_5": {
        detail: {"size": {"shortest_edge": 65536, "longest_edge": tokens * 32 * 32}}
        for detail, tokens in {"low": 256, "auto": 2048, "high": 4096}.items()
    },
}


def photo(width, height):
    """Slopes of colour with some noise, so that every filter and every shift shows."""
    y, x = np.mgrid[:height, :width]
    slopes = np.stack([x * 200 // width, y * 200 // height, (x // 37 + y // 23) % 3 * 90], -1)
    noise = np.random.default_rng(width).integers(0, 56, slopes.shape)
    file = io.BytesIO()
    Image.fromarray((slopes + noise).astype(np.uint8)).save(file, "PNG", compress_level=0)
    return file.getvalue()


class Reference:
    """A model in transformers. Without torchvision it has only its processors for PIL."""

    def __init__(self, transformers, folder):
        self.transformers, self.folder = transformers, folder
        self.config = json.loads((folder / "config.json").read_text())
        self.family = self.config["model_type"].removesuffix("_moe").removesuffix("_unified")

    def process(self, pictures, detail, **options):
        kinds = {"gemma3": "Gemma3", "gemma4": "Gemma4", "qwen3_5": "Qwen2VL"}
        kind = getattr(self.transformers, f"{kinds[self.family]}ImageProcessorPil")
        if self.config["model_type"] == "gemma4_unified":  # its own joins the squares afterwards
            options |= {"patch_size": 12, "pooling_kernel_size": 1}
        self.processor = kind.from_pretrained(self.folder, **options | DETAILS[self.family][detail])
        images = [Image.open(io.BytesIO(data)) for data in pictures]
        return dict(self.processor(images, return_tensors="pt"))

    def pixels(self, data, detail):
        """The resized picture, [height][width][3], or Gemma 3's several."""
        out = self.process([data], detail, do_normalize=False, do_rescale=False)
        values = out["pixel_values"].numpy()
        if self.family == "gemma3":
            return values.transpose(0, 2, 3, 1)
        if self.family == "qwen3_5":
            _, lines, columns = out["image_grid_thw"][0].tolist()
            patches = values.reshape(lines // 2, columns // 2, 2, 2, 3, 2, 16, 16)[..., 0, :, :]
            return patches.transpose(0, 2, 5, 1, 3, 6, 4)
        columns, lines = (out["image_position_ids"][0].amax(0) + 1).tolist()
        patches = values[0, : lines * columns].reshape(
            lines, columns, self.processor.patch_size, -1
        )
        return patches.transpose(0, 2, 1, 3)

    def markup(self, out, index):
        if self.family == "gemma3":
            piece = f"\n\n<start_of_image>{'<image_soft_token>' * 81}<end_of_image>\n\n"
            crops = " ".join([piece] * int(out["num_crops"][index]))
            more = " and here are some crops to help you see better "
            return f"Here is the original image {piece}{more}{crops}" if crops else piece
        if self.family == "gemma4":
            return f"<|image>{'<|image|>' * int(out['num_soft_tokens_per_image'][index])}<image|>"
        count = int(out["image_grid_thw"][index].prod()) // 4
        return f"<|vision_start|>{'<|image_pad|>' * count}<|vision_end|>"

    def inputs(self, pictures, detail):
        """For the message that `chat` makes."""
        import torch
        from tokenizers import Tokenizer

        out = self.process(pictures, detail)
        first, second = (self.markup(out, index) for index in range(2))
        text = f"<|im_start|>user\nSee {first} and{second}?<|im_end|>\n<|im_start|>assistant\n"
        ids = torch.tensor(
            [Tokenizer.from_file(str(self.folder / "tokenizer.json")).encode(text).ids]
        )
        placeholder = self.config.get("image_token_id") or self.config["image_token_index"]
        kinds = "token_type_ids" if self.family == "gemma3" else "mm_token_type_ids"
        out = {key: value for key, value in out.items() if not key.startswith("num_")}
        return out | {"input_ids": ids, kinds: (ids == placeholder).long()}

    def load(self):
        kind = getattr(self.transformers, self.config["architectures"][0])
        model, report = kind.from_pretrained(self.folder, dtype="float32", output_loading_info=True)
        assert not report["missing_keys"] and not report["unexpected_keys"]
        if self.config["model_type"] == "gemma4_unified":
            # With any other cache, pictures see ahead in the full layers too. Google's code,
            # llama.cpp and vLLM keep those causal.
            model.generation_config.cache_implementation = "static"
        return model


def chat(pictures, detail):
    first, second = (image_part(data, detail) for data in pictures)
    return [user("See ", first, " and", second, "?")]


@pytest.mark.parametrize(
    ("name", "cases"),
    [
        ("gemma3", [(31, 200, "low"), (833, 270, "high"), (260, 700, "high"), (500, 255, "high")]),
        ("26b", [(640, 480, "auto"), (5, 7, "low"), (900, 7, "low"), (4, 410, "high")]),
        ("12b", [(333, 777, "auto")]),
        ("qwen3.5", [(336, 400, "auto"), (30, 17, "auto"), (700, 900, "low"), (1500, 9, "high")]),
    ],
)
def test_the_pixels(transformers, tmp_path, name, cases):
    reference = Reference(transformers, write_seeing_model(tmp_path / "model", name))
    for width, height, detail in cases:
        data = photo(width, height)
        got = run(tmp_path, reference.folder, "input", data, detail).view(np.uint8)
        assert np.array_equal(got, reference.pixels(data, detail).ravel()), (width, height, detail)


@pytest.mark.parametrize(
    ("name", "detail", "size"),
    [
        ("gemma3", "high", (520, 260)),
        ("e2b", "low", (90, 160)),
        ("12b", "auto", (90, 160)),
        ("26b", "low", (160, 90)),
        ("qwen3.5", "auto", (730, 570)),  # in several slices
        ("qwen3.5-moe", "auto", (200, 360)),
    ],
)
def test_the_rows_and_the_logits(transformers, tmp_path, name, detail, size):
    import torch

    reference = Reference(transformers, write_seeing_model(tmp_path / "model", name))
    pictures = [photo(*size), photo(150, 100)]
    model, inputs = reference.load(), reference.inputs(pictures, detail)
    seen = {key: value for key, value in inputs.items() if key.startswith(("pixel", "image"))}
    with torch.no_grad():
        rows = torch.cat(
            [each.reshape(-1, 128) for each in model.model.get_image_features(**seen).pooler_output]
        )
    for weights, most in {"f16": 0.002, "int8": 0.05}.items():
        got = run(tmp_path, reference.folder, weights, pictures[0], detail).reshape(-1, 128)
        assert error(rows[: len(got)].numpy(), got) < most
    _, want = greedy(model, inputs, 4)
    with Server(reference.folder, *F16) as server:
        answer = ask(server, chat(pictures, detail), max_tokens=len(want))
    assert answer.prompt_tokens == inputs["input_ids"].shape[1]
    assert np.abs(likeliest(answer) - want).max() < 0.02
