"""What is particular to the families: shifts, wrapped checkpoints, and a length we cannot honour.
Their plain logits are checked in test_against_transformers.py."""

import json
import re

import numpy as np
import pytest
from tokenizers import Tokenizer

from model.test_against_transformers import largest_error, log_softmax, ours, theirs
from model.test_rope import drop, feed, run
from support.generate import generate, random_ids
from support.models import (
    FAMILIES,
    GEMMA,
    LONG_ROPE,
    MINISTRAL_ROPE,
    random_tensors,
    tiny_tokenizer,
    write_safetensors,
    write_tiny_model,
)
from support.program import Server

ONE_LAYER = FAMILIES | {"gemma3-full": GEMMA | {"sliding_window_pattern": 1}}
ONE_LAYER["smollm3"] = FAMILIES["smollm3"] | {"no_rope_layer_interval": 1}


@pytest.mark.parametrize("family", ONE_LAYER)
def test_a_shifted_sequence_goes_on_like_a_cold_one(transformers, tmp_path, family):
    """With one layer a shift loses nothing. The cut lies within the windows."""
    folder = write_tiny_model(tmp_path, **ONE_LAYER[family] | {"num_hidden_layers": 1})
    ids = random_ids(330, 1)
    shifted = run(folder, feed(ids[:300]) + drop(100, 190) + feed(ids[300:]))[-30:]
    want = theirs(transformers, folder, ids[:100] + ids[290:])[-30:]
    assert largest_error(want, log_softmax(shifted)) < 0.02


@pytest.mark.parametrize(
    ("body", "head", "vision"),
    [
        ("language_model.model.", "language_model.lm_head.", ""),
        ("model.language_model.", "lm_head.", "model."),
    ],
)
@pytest.mark.parametrize(
    ("wrapper", "family"),
    [("gemma3", "gemma3"), ("mistral3", "mistral"), ("mistral3", "ministral3")],
)
def test_the_text_model_beside_an_image_encoder_runs(tmp_path, wrapper, family, body, head, vision):
    plain, wrapped = (write_tiny_model(tmp_path / name, **FAMILIES[family]) for name in "ab")
    config = json.loads((plain / "config.json").read_text())
    outer = {"model_type": wrapper, "text_config": config, "vision_config": {}}
    (wrapped / "config.json").write_text(json.dumps(outer))
    tensors = {
        re.sub(r"^lm_head\.", head, re.sub(r"^model\.", body, name)): values
        for name, values in random_tensors(config).items()
    }
    for name in ["vision_tower.patch_embedding.weight", "multi_modal_projector.weight"]:
        tensors[vision + name] = np.ones((4, 3, 2, 2))
    write_safetensors(wrapped / "model.safetensors", tensors)
    ids = random_ids(80, 1)
    assert (ours(wrapped, "int8", "u8", ids) == ours(plain, "int8", "u8", ids)).all()


@pytest.mark.parametrize(
    ("family", "change"),
    [
        ("smollm3", {"no_rope_layer_interval": 2}),
        ("granite", {"embedding_multiplier": 1.0}),
        ("granite", {"attention_multiplier": 0.125}),
        ("granite", {"residual_multiplier": 1.0}),
        ("granite", {"logits_scaling": 1.0}),
        ("phi3", {"rope_scaling": LONG_ROPE | {"attention_factor": 1.0}}),
        ("phi3", {"rope_scaling": LONG_ROPE | {"long_factor": [1] * 24, "factor": 2.0}}),
        ("phi3", {"partial_rotary_factor": 0.5, "rope_scaling": None}),
        ("qwen3-moe", {"num_experts_per_tok": 1}),
        ("ministral3", {"rope_scaling": MINISTRAL_ROPE | {"llama_4_scaling_beta": 0.0}}),
    ],
)
def test_a_setting_moves_the_logits_and_the_fingerprint(tmp_path, family, change):
    """Only config.json changes, so a pack from the first start must not be taken for the second."""
    folder, results = write_tiny_model(tmp_path, **FAMILIES[family]), []
    config = json.loads((folder / "config.json").read_text())
    for settings in config, config | change:
        (folder / "config.json").write_text(json.dumps(settings))
        with Server(folder, "-t", 1) as server:
            fingerprint = server.call("/v1/models")["data"][0]["system_fingerprint"]
            results.append((fingerprint, generate(server, random_ids(200, 1), 4)))
    (first, before), (second, after) = results
    assert first != second
    assert np.abs(np.array(before.logprobs) - np.array(after.logprobs)).max() > 0.05
    (folder / "model.safetensors").touch()  # which has it packed again
    with Server(folder, "-t", 1) as server:
        assert generate(server, random_ids(200, 1), 4) == after


def test_a_token_beyond_the_models_vocabulary_is_text_in_a_chat_and_else_refused(tmp_path):
    """Gemma 3 1B has no row for its tokenizer's last token."""
    folder = write_tiny_model(tmp_path)
    tokenizer = Tokenizer.from_str(tiny_tokenizer())
    tokenizer.add_special_tokens(["<image_soft_token>"])
    tokenizer.save(str(folder / "tokenizer.json"))
    messages = [{"role": "user", "content": "<image_soft_token>"}]
    with Server(folder, "-t", 1) as server:
        reply = server.call("/v1/chat/completions", {"messages": messages, "max_tokens": 1})
        assert reply["usage"]["completion_tokens"] == 1
        status, refusal = server.request("/v1/completions", {"prompt": "<image_soft_token>"})
        assert status == 400 and b"512" in refusal


def test_qwen_for_a_million_tokens_keeps_to_its_trained_length(tmp_path):
    chunks = {"chunk_size": 262144, "local_size": 8192, "original_max_position_embeddings": 262144}
    folder = write_tiny_model(
        tmp_path,
        model_type="qwen2",
        max_position_embeddings=1010000,
        rope_theta=1e7,
        sliding_window=32768,
        use_sliding_window=False,
        max_window_layers=28,
        dual_chunk_attention_config=chunks,
    )
    with Server(folder, "--cache-size", "1G") as server:
        assert server.call("/v1/models")["data"][0]["max_model_len"] == 262144
        assert re.search("262144 tokens.* 1010000 .*dual chunk attention", server.log())
