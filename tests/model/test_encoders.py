"""The encoders' outputs, and Whisper's logits, beside those of transformers in float32."""

import io
import subprocess

import numpy as np
import pytest
from PIL import Image

from model.test_against_transformers import divergence, largest_error, log_softmax
from support.media_models import (
    noise_png,
    noise_samples,
    noise_wav,
    write_tiny_qwen2_audio,
    write_tiny_smolvlm,
    write_tiny_whisper,
)
from support.program import driver
from support.scenes import drawing, samples_of, spoken

PICTURES = {
    "plain": {},
    "odd-sizes": {
        "vision": {"hidden_size": 72, "num_attention_heads": 1, "patch_size": 7, "image_size": 63},
        "scale_factor": 3,
        "hidden_size": 100,
    },
    "levels": {
        "vision": {"layer_norm_eps": 0.3},
        "pictures": {"image_mean": [0.2, 0.5, 0.7], "image_std": [0.3, 0.4, 0.9]},
    },
    "unsplit": {"pictures": {"do_image_splitting": False}},
}


def run(tmp_path, model, weights, data, how, ids=()):
    (tmp_path / "file").write_bytes(data)
    command = [driver("encoder"), model, weights, tmp_path / "file", how]
    done = subprocess.run(command, input=np.array(ids, np.int32).tobytes(), capture_output=True)
    assert done.returncode == 0, done.stderr
    return np.frombuffer(done.stdout, np.float32)


def error(want, got):
    """The length of the difference, as a share of the length."""
    return np.linalg.norm(got.reshape(want.shape) - want) / np.linalg.norm(want)


def seen(transformers, folder, data, **options):
    import torch

    processor = transformers.Idefics3ImageProcessorPil.from_pretrained(folder)
    model = transformers.Idefics3ForConditionalGeneration.from_pretrained(
        folder, dtype=torch.float32
    )
    inputs = processor([[Image.open(io.BytesIO(data))]], return_tensors="pt", **options)
    with torch.no_grad():
        return model.get_image_features(**inputs).pooler_output[0].numpy()


@pytest.mark.parametrize("variant", PICTURES)
def test_a_tiny_image_encoder(transformers, tmp_path, variant):
    folder, data = write_tiny_smolvlm(tmp_path / "model", **PICTURES[variant]), noise_png(1)
    want = seen(transformers, folder, data)
    assert len(want) == {"unsplit": 16, "odd-sizes": 45}.get(variant, 80)
    assert error(want, run(tmp_path, folder, "f16", data, "auto")) < 0.001
    assert error(want, run(tmp_path, folder, "int8", data, "auto")) < 0.04


def test_the_real_image_encoder(transformers, vision_model, tmp_path):
    data = drawing("red", "circle")
    want = seen(transformers, vision_model, data, do_image_splitting=False)
    errors = [error(want, run(tmp_path, vision_model, w, data, "low")) for w in ("f16", "int8")]
    print(f"f16: error {errors[0]:.2g}\nint8: error {errors[1]:.2g}")
    assert errors[0] < 0.001 and errors[1] < 0.05


def features(transformers, samples, n_mels):
    extractor = transformers.WhisperFeatureExtractor(feature_size=n_mels)
    return extractor(samples, sampling_rate=16000, return_attention_mask=True, return_tensors="pt")


def check_whisper(transformers, tmp_path, host, folder, data, ids, bounds):
    import torch

    model = transformers.WhisperForConditionalGeneration.from_pretrained(
        folder, dtype=torch.float32
    )
    frames = features(transformers, samples_of(data), model.config.num_mel_bins).input_features
    with torch.no_grad():
        result = model(frames, decoder_input_ids=torch.tensor([ids]))
    heard, want = (
        result.encoder_last_hidden_state.numpy(),
        log_softmax(result.logits[0, 2:].numpy()),
    )
    for weights, (most_error, most_divergence) in bounds.items():
        out = run(tmp_path, host, weights, data, folder, ids)
        got = log_softmax(out[heard.size :].reshape(want.shape))
        off, apart = error(heard, out[: heard.size]), divergence(want, got)
        print(f"{weights}: error {off:.2g}, KL divergence {apart:.2g}")
        assert off < most_error and apart < most_divergence
        assert weights == "int8" or largest_error(want, got) < 0.03


@pytest.mark.parametrize(
    "changes",
    [{}, {"d_model": 100, "num_mel_bins": 128, "max_target_positions": 300}],
    ids=["plain", "odd-sizes"],
)
def test_a_tiny_whisper(transformers, tiny_model, tmp_path, changes):
    folder = write_tiny_whisper(tmp_path / "model", **changes)
    ids = list(range(500, 500 + changes.get("max_target_positions", 48)))
    bounds = {"f16": (0.001, 1e-5), "int8": (0.04, 0.01)}
    check_whisper(transformers, tmp_path, tiny_model, folder, noise_wav(1, 29.5), ids, bounds)


def test_the_real_whisper(transformers, tiny_model, speech_model, tmp_path):
    from tokenizers import Tokenizer

    sentence = " The weather is fine today, and we will walk to the river."
    start = "<|startoftranscript|><|en|><|transcribe|><|notimestamps|>"
    tokenizer = Tokenizer.from_file(str(speech_model / "tokenizer.json"))
    ids = tokenizer.encode(start + sentence, add_special_tokens=False).ids
    bounds = {"f16": (0.003, 1e-5), "int8": (0.1, 0.005)}
    check_whisper(transformers, tmp_path, tiny_model, speech_model, spoken(sentence), ids, bounds)


@pytest.mark.parametrize("seconds", [0.1, 0.1101, 0.125, 2.34, 30])
def test_a_tiny_qwen2_audio_encoder(transformers, tmp_path, seconds):
    """Its rows take the place of the placeholders' in the text model's first hidden states."""
    import torch

    folder = write_tiny_qwen2_audio(tmp_path / "model")
    model = transformers.Qwen2AudioForConditionalGeneration.from_pretrained(
        folder, dtype=torch.float32
    )
    got = run(tmp_path, folder, "f16", noise_wav(2, seconds), "auto").reshape(-1, 128)
    inputs = features(transformers, noise_samples(2, seconds) / 32768, 128)
    ids = torch.tensor([[model.config.audio_token_index] * len(got)])
    with torch.no_grad():
        result = model(
            ids,
            inputs.input_features,
            attention_mask=torch.ones_like(ids),
            feature_attention_mask=inputs.attention_mask,
            output_hidden_states=True,
        )
    assert error(result.hidden_states[0].numpy(), got) < 0.001


def test_checkpoints_that_transformers_has_saved_again(transformers, tmp_path):
    for write, kind, data in [
        (write_tiny_qwen2_audio, transformers.Qwen2AudioForConditionalGeneration, noise_wav(1)),
        (write_tiny_smolvlm, transformers.Idefics3ForConditionalGeneration, noise_png(1)),
    ]:
        for original_format in (True, False):
            folder = write(tmp_path / f"{write.__name__}-{original_format}")
            want = run(tmp_path, folder, "int8", data, "auto")
            model = kind.from_pretrained(folder, dtype="bfloat16")
            (folder / "model.safetensors").unlink()
            model.save_pretrained(folder, save_original_format=original_format)
            assert np.array_equal(run(tmp_path, folder, "int8", data, "auto"), want)
