"""Gemma 4's sound encoders beside transformers. test_mmproj.py has them from GGUF."""

import json

import numpy as np
import pytest
from tokenizers import Tokenizer

from model.test_encoders import error, run
from model.test_media_answers import F16, greedy, likeliest
from support.media_chat import ask, user
from support.media_models import noise_samples, noise_wav, sound_part, wav_of
from support.program import Server
from support.sound_models import write_hearing_gemma4

WINDOW = 30 * 16000
CHAT = "/v1/chat/completions"
VARIANTS = {
    "e2b": {},
    "12b": {"size": "12b"},
    "12b-odd": {"size": "12b", "audio_embed_dim": 100, "rms_norm_eps": 0.01},
    "odd-sizes": {"hidden_size": 42, "output_proj_dims": 200, "conv_kernel_size": 3}
    | {"subsampling_conv_channels": [20, 3], "extractor": {"feature_size": 19}}
    | {"attention_chunk_size": 4, "attention_context_left": 8, "use_clipped_linears": False},
    "limits": {"attention_logit_cap": 1.5, "gradient_clipping": 0.75, "rms_norm_eps": 0.05}
    | {"attention_chunk_size": 9, "attention_context_left": 4, "residual_weight": 0.25},
}


def load(transformers, folder):
    config = json.loads((folder / "config.json").read_text())
    settings = json.loads((folder / "processor_config.json").read_text())["feature_extractor"]
    kind = getattr(transformers, config["architectures"][0])
    model, report = kind.from_pretrained(folder, dtype="float32", output_loading_info=True)
    assert not report["missing_keys"] and not report["unexpected_keys"]
    extractor = getattr(transformers, settings["feature_extractor_type"]).from_dict(settings)
    return model, lambda *sounds: dict(
        extractor([np.float32(sound / 32768) for sound in sounds], return_tensors="pt")
    )


def heard(model, inputs):
    import torch

    with torch.no_grad():
        out = model.model.get_audio_features(**inputs, return_dict=True)
    return out.pooler_output[out.attention_mask].numpy()


@pytest.mark.parametrize("variant", VARIANTS)
def test_the_rows(transformers, tmp_path, variant):
    """The lengths leave each remainder of frames, and the last takes two slices of rows."""
    folder = write_hearing_gemma4(tmp_path / "model", **VARIANTS[variant])
    model, features = load(transformers, folder)
    for seconds in 0.1, 0.1001, 0.12, 0.13, 10.5:
        want = heard(model, features(noise_samples(1, seconds)))
        assert error(want, run(tmp_path, folder, "f16", noise_wav(1, seconds), "auto")) < 0.001
    assert error(want, run(tmp_path, folder, "int8", noise_wav(1, seconds), "auto")) < 0.06


@pytest.mark.parametrize("size", ["e2b", "12b"])
def test_a_long_recording_is_its_windows_one_after_another(tmp_path, size):
    folder = write_hearing_gemma4(tmp_path / "model", size, num_hidden_layers=1)
    samples = noise_samples(2, 30.5)
    whole, first, rest = (
        run(tmp_path, folder, "int8", wav_of(part), "auto").reshape(-1, 128)
        for part in (samples, samples[:WINDOW], samples[WINDOW:])
    )
    assert (len(first), len(rest)) == (750, 13)
    assert np.array_equal(whole, np.concatenate([first, rest]))


@pytest.mark.parametrize("size", ["e2b", "12b"])
def test_the_logits(transformers, tmp_path, size):
    import torch

    folder = write_hearing_gemma4(tmp_path, size)
    model, features = load(transformers, folder)
    sounds = [noise_samples(1, 4.21), noise_samples(2, 1)]
    first, second = (
        f"<|audio>{'<|audio|>' * len(heard(model, features(sound)))}<audio|>" for sound in sounds
    )
    text = f"<|im_start|>user\nHear {first} and{second}<|im_end|>\n<|im_start|>assistant\n"
    ids = Tokenizer.from_file(str(folder / "tokenizer.json")).encode(text).ids
    _, want = greedy(model, features(*sounds) | {"input_ids": torch.tensor([ids])}, 4)
    first, second = (sound_part(wav_of(sound)) for sound in sounds)
    with Server(folder, *F16) as server:
        answer = ask(server, [user("Hear ", first, " and", second)], max_tokens=len(want))
        typed = ask(server, [user("<|audio><|audio|><audio|>", second)])
        assert server.call("/v1/models")["data"][0]["input_modalities"] == [
            "text",
            "image",
            "audio",
        ]
    assert answer.prompt_tokens == len(ids) and typed.prompt_tokens > 25 + 30
    assert np.abs(likeliest(answer) - want).max() < 0.02


def why_deaf(model):
    with Server(model, "-t", 1) as server:
        status, reply = server.request(CHAT, {"messages": [user(sound_part(noise_wav(1)))]})
        assert status == 400 and len(ask(server, [user("Hello")]).logprobs) == 6
        return reply.decode(), server.log()


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        (
            {"attention_context_right": 2},
            "audio_config: 'attention_context_right' is not supported",
        ),
        ({"extractor": {"preemphasis": 0.97}}, "processor_config.json: 'preemphasis' is not supp"),
        ({"extractor": {"per_bin_mean": [0.5]}}, "'per_bin_mean' is not supported"),
        ({"extractor": {"feature_size": 80}}, "input_proj_linear.weight has the shape [64, 128]"),
    ],
)
def test_an_encoder_that_cannot_run_is_left_aside_by_name(tmp_path, changes, words):
    reply, log = why_deaf(write_hearing_gemma4(tmp_path, **changes))
    assert "cannot hear, as its sound encoder cannot be used" in reply and words in log
