"""Encoders in the mmproj files of llama.cpp's converter, and encoders that cannot be used."""

import json
import shutil

import numpy as np
import pytest

from model.test_encoder_files import change, refusal
from model.test_encoders import error, run
from model.test_media_answers import F16, likeliest
from model.test_sound_encoders import why_deaf
from support import gguf_files, program
from support.converter import convert
from support.media_chat import ask, user
from support.media_models import image_part, noise_png, noise_wav, sound_part
from support.models import book
from support.program import Server
from support.sound_models import write_hearing_gemma4
from support.vision_models import write_seeing_model

NAMES = ["gemma3", "e2b", "12b", "26b", "qwen3.5"]
HEARING = ["e2b", "12b"]
PICTURE, SOUND = noise_png(1), noise_wav(3, 2.34)
CHAT = [user("See ", image_part(PICTURE, "low"), " here.")]


@pytest.fixture(scope="module")
def models(transformers, tmp_path_factory):
    """For each name its folder, and its GGUF file with an mmproj file beside it."""
    writers = dict.fromkeys(NAMES, write_seeing_model) | dict.fromkeys(
        HEARING, write_hearing_gemma4
    )
    folders = {name: write(tmp_path_factory.mktemp("m"), name) for name, write in writers.items()}
    files = {name: tmp_path_factory.mktemp("gguf") / "tiny-BF16.gguf" for name in NAMES}
    convert(
        [folders[name], "--outtype", "bf16", *output]
        for name, path in files.items()
        for output in (["--outfile", path], ["--mmproj", "--outfile", mmproj_of(path)])
    )
    return {name: (folders[name], files[name]) for name in NAMES}


def mmproj_of(path):
    return path.with_name("mmproj-BF16.gguf")


def modalities(server):
    return server.call("/v1/models")["data"][0]["input_modalities"]


@pytest.mark.parametrize("name", NAMES)
def test_a_gguf_sees_and_hears_what_its_folder_does(models, tmp_path, name):
    hears = name in HEARING
    for data in [PICTURE] + [SOUND] * hears:
        assert error(*(run(tmp_path, model, "f16", data, "low") for model in models[name])) < 0.001
    answers = []
    for model in models[name]:
        with Server(model, *F16) as server:
            answers.append(ask(server, CHAT + [user(sound_part(SOUND))] * hears, max_tokens=2))
    assert answers[0].prompt_tokens == answers[1].prompt_tokens
    assert np.abs(likeliest(answers[0]) - likeliest(answers[1])).max() < 0.02


def test_sound_in_an_mmproj_file_that_is_old_faulty_or_missing(models, tmp_path):
    """The first files state a wrong epsilon."""
    model, own = models["e2b"][1], tmp_path / "gemma.gguf"
    shutil.copy(model, own)
    assert "cannot hear, as it has no mmproj file" in why_deaf(own)[0]
    metadata, tensors = gguf_files.read(mmproj_of(model))
    wrong = {"clip.audio.attention.layer_norm_epsilon": np.float32(0.1)}
    gguf_files.write(mmproj_of(own), metadata | wrong, tensors)
    assert np.array_equal(*(run(tmp_path, each, "int8", SOUND, "auto") for each in (model, own)))
    del tensors["a.blk.0.conv_dw.weight"]
    gguf_files.write(mmproj_of(own), metadata, tensors)
    assert "the tensor a.blk.0.conv_dw.weight is missing" in why_deaf(own)[1]


def test_the_library(models):
    program.run(program.driver("api_mmproj"), models["qwen3.5"][1].parent)


def test_the_first_files_of_gemma_3(models, tmp_path):
    """Two tensors of each layer have each other's names, and the vocabulary has no placeholder."""
    model, own = models["gemma3"][1], tmp_path / "gemma.gguf"
    own.write_bytes(model.read_bytes().replace(b"<image_soft_token>", b"<some_other_token>"))
    metadata, tensors = gguf_files.read(mmproj_of(model))
    swap = {"ffn_up": "ffn_down", "ffn_down": "ffn_up"}
    renamed = {".".join(swap.get(w, w) for w in n.split(".")): t for n, t in tensors.items()}
    gguf_files.write(tmp_path / "mmproj-model-f16.gguf", metadata, renamed)
    with Server(model) as first, Server(own) as second:
        assert ask(first, CHAT).bits == ask(second, CHAT).bits


def test_an_mmproj_file_that_is_missing_foreign_or_named(models, tmp_path):
    folder, model = models["gemma3"]
    own, foreign = shutil.copy(model, tmp_path), mmproj_of(models["qwen3.5"][1])
    (tmp_path / "a.png").write_bytes(PICTURE)
    picture = "--image", tmp_path / "a.png"
    assert "cannot see, as it has no mmproj file" in refusal("-m", own, *picture)
    shutil.copy(foreign, tmp_path)
    said = refusal("-m", own, *picture)
    assert "left aside" in said and "'qwen3vl_merger', which reprise does not run with" in said
    with Server(own, "--mmproj", mmproj_of(model)) as server:
        assert modalities(server) == ["text", "image"]
    assert "'qwen3vl_merger'" in refusal("-m", own, "--mmproj", foreign)
    assert "it is no mmproj file" in refusal("-m", own, "--mmproj", model)
    assert "only with a GGUF model" in refusal("-m", folder, "--mmproj", mmproj_of(model))
    assert "loaded for text only" in refusal("-m", model, "--no-mmproj", *picture)
    metadata, tensors = gguf_files.read(mmproj_of(model))
    gguf_files.write(
        tmp_path / "wide.gguf", metadata | {"clip.vision.projection_dim": 256}, tensors
    )
    assert "for a model of width 256" in refusal("-m", own, "--mmproj", tmp_path / "wide.gguf")


def test_text_keeps_its_stored_pages_whatever_becomes_of_the_encoder(tmp_path):
    """A picture's pages belong to the encoder that made them."""
    text = {"role": "system", "content": book()[:600]}

    def hit(folder, *flags, chat=(text, *CHAT)):
        with Server(folder, "--cache-dir", tmp_path / "pages", *flags) as server:
            cache = ask(server, chat).cache
            return cache["prefix_tokens"], modalities(server), server.log()

    folder = write_seeing_model(tmp_path / "first", "gemma3")
    assert hit(folder, "--no-mmproj", chat=[text, user("Hello")])[:2] == (0, ["text"])
    n_text = hit(folder)[0]
    assert 0 < n_text < hit(folder)[0]
    other = write_seeing_model(tmp_path / "other", "gemma3", seed=1)
    assert hit(other)[0] == n_text

    (folder / "preprocessor_config.json").unlink()  # which earlier releases did not download
    assert hit(folder)[0] > n_text
    (folder / "preprocessor_config.json").write_text(json.dumps({"resample": 0}))
    change(other / "config.json", lambda config: config["vision_config"].update(hidden_size=64))
    for model, cause in (folder, "'resample' 1"), (other, "has the shape [324, 72]"):
        count, kinds, log = hit(model, chat=[text, user("Hello")])
        assert (count, kinds) == (n_text, ["text"]) and "left aside" in log and cause in log
