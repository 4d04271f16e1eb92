"""Tiny random checkpoints of SmolVLM, Qwen2-Audio and Whisper, and media for them."""

import base64
import io
import json
import wave

import numpy as np

from support.models import (
    TEMPLATE,
    TINY_CONFIG,
    random_tensors,
    random_values,
    tiny_tokenizer,
    write_safetensors,
)

VISION_MODEL = "HuggingFaceTB/SmolVLM-256M-Instruct"
SPEECH_MODEL = "openai/whisper-tiny"

# A tile is 16 tokens, and a picture has up to 2 by 2 tiles and the whole.
VISION = {
    "hidden_size": 96,
    "intermediate_size": 200,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "image_size": 64,
    "patch_size": 8,
}
SOUND = {
    "d_model": 64,
    "encoder_ffn_dim": 96,
    "encoder_layers": 2,
    "encoder_attention_heads": 1,
    "num_mel_bins": 80,
}
PICTURE_TOKENS = ["<image>", "<fake_token_around_image>", "<global-img>", "<end_of_utterance>"] + [
    f"<row_{row}_col_{column}>" for row in range(1, 7) for column in range(1, 7)
]
SOUND_TOKENS = ["<|AUDIO|>", "<|audio_bos|>", "<|audio_eos|>"]
WHISPER_TOKENS = [
    f"<|{name}|>"
    for name in (
        *("endoftext", "startoftranscript", "en", "de", "translate", "transcribe"),
        *("startoflm", "startofprev", "nocaptions", "notimestamps"),
    )
]


def parts_template(turn, placeholder):
    content = (
        "{% if m.content is string %}{{ m.content }}{% else %}{% for part in m.content %}"
        "{% if part.type == 'text' %}{{ part.text }}{% else %}PLACEHOLDER{% endif %}"
        "{% endfor %}{% endif %}"
    )
    return turn.replace("CONTENT", content.replace("PLACEHOLDER", placeholder))


PICTURE_TEMPLATE = parts_template(
    "<|im_start|>{% for m in messages %}{{ m.role | capitalize }}: CONTENT<end_of_utterance>\n"
    "{% endfor %}{% if add_generation_prompt %}Assistant:{% endif %}",
    "<image>",
)
SOUND_TEMPLATE = parts_template(
    "{% for m in messages %}<|im_start|>{{ m.role }}\nCONTENT<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}",
    "<|audio_bos|><|AUDIO|><|audio_eos|>",
)


class Tensors(dict):
    def __init__(self, seed):
        self.random = random_values(seed + 1000)

    def linear(self, name, *shape, bias=True, gain=1.0):
        self[f"{name}.weight"] = self.random(shape, gain / np.prod(shape[1:]) ** 0.5)
        if bias:
            self[f"{name}.bias"] = self.random(shape[:1], 0.25)

    def norm(self, name, size):
        self[f"{name}.weight"] = 1 + self.random((size,), 0.29)
        self[f"{name}.bias"] = self.random((size,), 0.25)

    def attention(self, name, size, key_bias=False):
        self.linear(f"{name}.q_proj", size, size, gain=1.5)
        self.linear(f"{name}.k_proj", size, size, gain=1.5, bias=key_bias)
        self.linear(f"{name}.v_proj", size, size)
        self.linear(f"{name}.out_proj", size, size)

    def siglip(self, tower, vision):
        size, inner, patch = (
            vision["hidden_size"],
            vision["intermediate_size"],
            vision["patch_size"],
        )
        self.linear(f"{tower}.embeddings.patch_embedding", size, 3, patch, patch)
        positions = self.random(((vision["image_size"] // patch) ** 2, size), 0.25)
        self[f"{tower}.embeddings.position_embedding.weight"] = positions
        for layer in (f"{tower}.encoder.layers.{i}" for i in range(vision["num_hidden_layers"])):
            self.norm(f"{layer}.layer_norm1", size)
            self.attention(f"{layer}.self_attn", size, key_bias=True)
            self.norm(f"{layer}.layer_norm2", size)
            self.linear(f"{layer}.mlp.fc1", inner, size)
            self.linear(f"{layer}.mlp.fc2", size, inner)
        self.norm(f"{tower}.post_layernorm", size)

    def whisper_stack(self, prefix, n_layers, size, inner, n_positions, attentions):
        self[f"{prefix}.embed_positions.weight"] = self.random((n_positions, size), 0.25)
        self.norm(f"{prefix}.layer_norm", size)
        for layer in (f"{prefix}.layers.{index}" for index in range(n_layers)):
            for name in attentions:
                self.norm(f"{layer}.{name}_layer_norm", size)
                self.attention(f"{layer}.{name}", size)
            self.norm(f"{layer}.final_layer_norm", size)
            self.linear(f"{layer}.fc1", inner, size)
            self.linear(f"{layer}.fc2", size, inner)

    def sound_encoder(self, prefix, sound):
        size, inner = sound["d_model"], sound["encoder_ffn_dim"]
        self.linear(f"{prefix}.conv1", size, sound["num_mel_bins"], 3, gain=2.0)
        self.linear(f"{prefix}.conv2", size, size, 3, gain=2.0)
        self.whisper_stack(prefix, sound["encoder_layers"], size, inner, 1500, ["self_attn"])

    def decoder(self, text, seed, body, head):
        for name, values in random_tensors(text, seed).items():
            self[name.replace("model.", body).replace("lm_head.", head)] = values


def write_folder(folder, tensors, tokenizer, **files):
    folder.mkdir(parents=True, exist_ok=True)
    write_safetensors(folder / "model.safetensors", tensors)
    tokenizer.save(str(folder / "tokenizer.json"))
    for name, content in files.items():
        (folder / f"{name}.json").write_text(json.dumps(content))
    return folder


def tokenizer_with(control_tokens, text=None):
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_str(text or tiny_tokenizer())
    tokenizer.add_special_tokens(control_tokens)
    return tokenizer


def text_config(tokenizer, changes):
    return TINY_CONFIG | {"vocab_size": tokenizer.get_vocab_size()} | changes


def write_tiny_smolvlm(folder, seed=0, vision=None, pictures=None, scale_factor=2, **changes):
    """`vision`, `pictures` and `changes` alter the encoder, the processor and the text model."""
    tokenizer, vision = tokenizer_with(PICTURE_TOKENS), VISION | (vision or {})
    text, tensors = text_config(tokenizer, changes), Tensors(seed)
    size, side, patch = vision["hidden_size"], vision["image_size"], vision["patch_size"]
    tensors.decoder(text, seed, "model.text_model.", "lm_head.")
    tensors.siglip("model.vision_model", vision)
    connector = "model.connector.modality_projection.proj"
    tensors.linear(connector, text["hidden_size"], size * scale_factor**2, bias=False, gain=0.5)
    return write_folder(
        folder,
        tensors,
        tokenizer,
        config={
            "model_type": "idefics3",
            "text_config": text,
            "vision_config": vision,
            "scale_factor": scale_factor,
            "image_token_id": tokenizer.token_to_id("<image>"),
            "pad_token_id": 0,
            "tie_word_embeddings": False,
        },
        preprocessor_config={
            "image_processor_type": "Idefics3ImageProcessor",
            "size": {"longest_edge": 2 * side},
            "max_image_size": {"longest_edge": side},
        }
        | (pictures or {}),
        processor_config={"image_seq_len": (side // patch // scale_factor) ** 2},
        chat_template={"chat_template": PICTURE_TEMPLATE},
        tokenizer_config={"bos_token": "<|im_start|>", "eos_token": "<end_of_utterance>"},
    )


def write_tiny_qwen2_audio(folder, seed=0, sound=None, template=None, **changes):
    """Like the real one, it has only a template for text unless it is given another."""
    tokenizer, sound = tokenizer_with(SOUND_TOKENS), SOUND | {"num_mel_bins": 128} | (sound or {})
    text, tensors = text_config(tokenizer, {"model_type": "qwen2"} | changes), Tensors(seed)
    tensors.decoder(text, seed, "language_model.model.", "language_model.lm_head.")
    tensors.sound_encoder("audio_tower", sound)
    tensors.linear("multi_modal_projector.linear", text["hidden_size"], sound["d_model"], gain=0.5)
    return write_folder(
        folder,
        tensors,
        tokenizer,
        config={
            "model_type": "qwen2_audio",
            "text_config": text,
            "audio_config": sound,
            "audio_token_index": tokenizer.token_to_id("<|AUDIO|>"),
        },
        tokenizer_config={"eos_token": "<|im_end|>", "chat_template": TEMPLATE},
        **({"chat_template": {"chat_template": template}} if template else {}),
    )


def write_tiny_whisper(folder, seed=0, **changes):
    """Its tokens come in the real order: text, control tokens, then timestamps.

    With most seeds it answers a short clip with timestamps alone; with 2 it has words."""
    tokenizer = tokenizer_with(WHISPER_TOKENS, tiny_tokenizer().replace("endoftext", "unused"))
    tokenizer.add_tokens([f"<|{step * 0.02:.2f}|>" for step in range(1501)])
    ids = {name[2:-2]: tokenizer.token_to_id(name) for name in WHISPER_TOKENS}
    ends = dict.fromkeys(["bos_token_id", "eos_token_id", "pad_token_id"], ids["endoftext"]) | {
        "decoder_start_token_id": ids["startoftranscript"],
        "begin_suppress_tokens": [ids["endoftext"]],
        "suppress_tokens": [0, 1, 2, *range(ids["startoftranscript"], ids["notimestamps"])],
    }
    decoder = {"decoder_layers": 2, "decoder_attention_heads": 1, "decoder_ffn_dim": 80}
    sizes = {"vocab_size": tokenizer.get_vocab_size(), "max_target_positions": 48}
    config = {"model_type": "whisper"} | SOUND | decoder | sizes | ends | changes
    size, tensors = config["d_model"], Tensors(seed)
    tensors.sound_encoder("model.encoder", config)
    tensors["model.decoder.embed_tokens.weight"] = tensors.random((sizes["vocab_size"], size), 0.25)
    tensors.whisper_stack(
        "model.decoder",
        *(config["decoder_layers"], size, config["decoder_ffn_dim"]),
        *(config["max_target_positions"], ["self_attn", "encoder_attn"]),
    )
    generation = ends | {
        "is_multilingual": True,
        "lang_to_id": {"<|en|>": ids["en"], "<|de|>": ids["de"]},
        "task_to_id": {task: ids[task] for task in ("translate", "transcribe")},
        "no_timestamps_token_id": ids["notimestamps"],
        "prev_sot_token_id": ids["startofprev"],
        "max_initial_timestamp_index": 50,
        "max_length": config["max_target_positions"],
    }
    return write_folder(folder, tensors, tokenizer, config=config, generation_config=generation)


def noise_png(seed, width=100, height=70):
    """Coloured blocks, the same on every system."""
    from PIL import Image

    colours = (np.random.PCG64(seed).random_raw(48) % 256).astype(np.uint8).reshape(4, 4, 3)
    pixels = colours[np.arange(height) * 4 // height][:, np.arange(width) * 4 // width]
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, "PNG")
    return file.getvalue()


def pixelless_jpeg(width=100, height=70):
    """Its header is whole, so only decoding finds that it is truncated."""
    from PIL import Image

    file = io.BytesIO()
    Image.new("L", (8, 8)).save(file, "JPEG")
    size = height.to_bytes(2, "big") + width.to_bytes(2, "big")
    return file.getvalue().replace(b"\x0b\x08\0\x08\0\x08", b"\x0b\x08" + size)[:-3]


def noise_samples(seed, seconds=1.0):
    """16-bit noise at 16 kHz whose loudness changes, the same on every system."""
    count, bits = round(16000 * seconds), np.random.PCG64(seed)
    loudness = np.repeat(bits.random_raw(count // 800 + 1) % 8, 800)[:count].astype(np.int64)
    return (((bits.random_raw(count) % 16384).astype(np.int64) - 8192) >> loudness).astype("<i2")


def wav_of(samples):
    file = io.BytesIO()
    with wave.open(file, "wb") as out:
        out.setparams((1, 2, 16000, 0, "NONE", ""))
        out.writeframes(samples.tobytes())
    return file.getvalue()


def noise_wav(seed, seconds=1.0):
    return wav_of(noise_samples(seed, seconds))


def image_part(data, detail=None):
    url = {"url": "data:image/png;base64," + base64.b64encode(data).decode()}
    return {"type": "image_url", "image_url": url | ({"detail": detail} if detail else {})}


def sound_part(data):
    sound = {"data": base64.b64encode(data).decode(), "format": "wav"}
    return {"type": "input_audio", "input_audio": sound}
