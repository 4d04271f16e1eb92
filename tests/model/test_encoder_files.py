"""Folders of models that see or hear, with something wrong in them."""

import json

import numpy as np
import pytest

from support.media_models import write_tiny_smolvlm, write_tiny_whisper
from support.models import write_safetensors
from support.program import Server, reprise


def refusal(*arguments):
    done = reprise("run", *arguments, "Hello")
    assert done.returncode == 1, done.stderr
    return done.stderr


def change(path, edit):
    content = json.loads(path.read_text())
    edit(content)
    path.write_text(json.dumps(content))


@pytest.mark.parametrize(
    ("pictures", "words"),
    [
        ({"max_image_size": {"longest_edge": 32}}, "must be the encoder's 'image_size' (64)"),
        ({"size": {"height": 64, "width": 64}}, "'size' must give a 'longest_edge'"),
        ({"size": {"longest_edge": 640}}, "more than 6 tiles a side"),
        ({"resample": 3}, "'resample' 1 (Lanczos)"),
        ({"image_std": [1, 0, 1]}, "'image_std' must be three numbers"),
    ],
)
def test_settings_that_cannot_be_honoured(tmp_path, pictures, words):
    message = refusal("-m", write_tiny_smolvlm(tmp_path, pictures=pictures))
    assert "preprocessor_config.json" in message and words in message


def test_the_settings_are_needed_and_may_stand_in_the_processors_file(tmp_path):
    def fingerprint():
        with Server(tmp_path) as server:
            return server.call("/v1/models")["data"][0]["system_fingerprint"]

    path = write_tiny_smolvlm(tmp_path) / "preprocessor_config.json"
    before, settings = fingerprint(), json.loads(path.read_text())
    path.unlink()
    assert "preprocessor_config.json" in refusal("-m", tmp_path)
    for more, same in [({}, True), ({"image_mean": 0.4}, False)]:
        (tmp_path / "processor_config.json").write_text(
            json.dumps({"image_processor": settings | more})
        )
        assert (fingerprint() == before) == same


@pytest.mark.parametrize(
    ("vision", "words"),
    [
        ({"num_hidden_layers": 3}, "encoder.layers.2.layer_norm1.weight is missing"),
        ({"num_hidden_layers": 1}, "encoder.layers.1.layer_norm1.bias has no place"),
        ({"intermediate_size": 64}, "mlp.fc1.weight has the shape [200, 96]"),
        ({"image_size": 56}, "gives 7 patches a side"),
        ({"hidden_act": "relu"}, "vision_config: the activation 'relu'"),
        ({"hidden_size": 97}, "vision_config: 'hidden_size' (97) must be a multiple"),
    ],
)
def test_settings_and_tensors_that_do_not_fit_the_encoder(tmp_path, vision, words):
    path = write_tiny_smolvlm(tmp_path) / "config.json"
    change(path, lambda config: config["vision_config"].update(vision))
    assert words in refusal("-m", tmp_path)


def test_a_placeholder_must_be_a_token(tmp_path):
    change(write_tiny_smolvlm(tmp_path) / "config.json", lambda c: c.pop("image_token_id"))
    assert "'image_token_id' (128257) lies outside" in refusal("-m", tmp_path)


def test_a_speech_model_must_be_a_whole_whisper(tiny_model, tmp_path):
    assert "must be Whisper" in refusal("-m", tiny_model, "--speech-model", tiny_model)
    whisper = write_tiny_whisper(tmp_path)
    assert "give it as the speech model" in refusal("-m", whisper)
    write_safetensors(whisper / "model.safetensors", {"stray": np.ones(2)})
    assert "embed_positions.weight is missing" in refusal(
        "-m", tiny_model, "--speech-model", whisper
    )
