"""A GGUF model computes what its safetensors do, in the formats that its types call for."""

import json
import re

import numpy as np
import pytest

from model.test_against_transformers import divergence, ours
from support.generate import generate, random_ids
from support.gguf_files import Tensor, as_floats, random_blocks, write
from support.gguf_models import tiny_gguf, write_parts
from support.models import FAMILIES, GEMMA, LLAMA3_ROPE, YARN_ROPE, book, write_tiny_model
from support.program import Server, reprise

# No key has Gemma's scalar: it follows from the sizes, and in 62 layers from other sizes.
GEMMAS = {
    "gemma3": GEMMA | {"query_pre_attn_scalar": 48},
    "gemma3-27b": GEMMA
    | {"num_hidden_layers": 62, "hidden_size": 32, "intermediate_size": 32}
    | {"query_pre_attn_scalar": 16, "sliding_window_pattern": 6, "rope_local_base_freq": 1e4},
}
VARIANTS = FAMILIES | GEMMAS
VARIANTS |= {
    "llama": {"num_attention_heads": 4, "num_key_value_heads": 2},
    "biases": {"attention_bias": True, "mlp_bias": True},
    "smollm3-listed": FAMILIES["smollm3"] | {"no_rope_layers": [False, True, False, True]},
    "tied": {"tie_word_embeddings": True},
    "yarn": {"model_type": "qwen2", "rope_scaling": YARN_ROPE},
}
IDS = random_ids(90, 1)
WIDE = {"hidden_size": 256, "intermediate_size": 256}


@pytest.mark.parametrize("variant", VARIANTS)
def test_each_family_has_the_logits_of_its_folder(tmp_path, variant):
    folder = write_tiny_model(tmp_path / "folder", **VARIANTS[variant])
    metadata, tensors = tiny_gguf("BF16", **VARIANTS[variant])
    if variant == "gemma3-27b":  # as in published files, which leave these to the reader
        del metadata["gemma3.attention.sliding_window_pattern"]
        del metadata["gemma3.rope.freq_base_swa"]
    if variant == "yarn":  # as DeepSeek-R1-0528-Qwen3-8B's `attn_factor` is converted
        metadata["qwen2.rope.scaling.yarn_attn_factor"] = 0.878
    if variant == "gemma3":
        metadata["gemma3.attention.sliding_window_pattern"] = [True, False, True]
    path = write(tmp_path / "m.gguf", metadata | {"general.alignment": 256}, tensors, version=2)
    assert np.array_equal(ours(path, "auto", "u8", IDS), ours(folder, "int8", "u8", IDS))


@pytest.mark.parametrize("kind", ["BF16", "Q4_0"])
def test_fused_queries_keys_and_values_give_the_same_logits(tmp_path, kind):
    metadata, tensors = tiny_gguf(kind, **VARIANTS["biases"])
    want = ours(write(tmp_path / "a.gguf", metadata, tensors), "auto", "u8", IDS)
    for ending in "weight", "bias":
        parts = [tensors.pop(f"blk.0.attn_{part}.{ending}") for part in "qkv"]
        rows = np.concatenate([part.data for part in parts])
        tensors[f"blk.0.attn_qkv.{ending}"] = Tensor(rows, parts[0].kind)
    fused = write(tmp_path / "b.gguf", metadata, tensors)
    assert np.array_equal(ours(fused, "auto", "u8", IDS), want)


def test_stacked_experts_keep_their_four_bit_codes(tmp_path):
    metadata, tensors = tiny_gguf("Q4_0", **FAMILIES["qwen3-moe"])
    path = write(tmp_path / "codes.gguf", metadata, tensors)
    floats = write(tmp_path / "floats.gguf", metadata, as_floats(tensors))
    want, kept = ours(floats, "f16", "f16", IDS), ours(path, "auto", "f16", IDS)
    assert np.array_equal(ours(path, "f16", "f16", IDS), want)
    assert np.array_equal(ours(path, "int4", "f16", IDS), kept)
    assert divergence(want, kept) < min(0.002, divergence(want, ours(floats, "int4", "f16", IDS)))


def as_ollama_converts(has_vision):
    """Gemma 3 with the keys of gemma3:4b or gemma3:1b, and the changes that make its folder."""
    changes = GEMMAS["gemma3"] | {"rms_norm_eps": 1e-6}
    changes |= {"rope_local_base_freq": 1e4} if has_vision else {"rope_theta": 5e5}
    if not has_vision:
        del changes["rope_scaling"]
    metadata, tensors = tiny_gguf("BF16", **changes)
    metadata = {key: value for key, value in metadata.items() if ".rope." not in key}
    metadata |= {"tokenizer.chat_template": None, "tokenizer.ggml.add_padding_token": False}
    metadata["tokenizer.ggml.tokens"].append("<image_soft_token>")
    metadata["tokenizer.ggml.token_type"].append(3)
    if has_vision:
        metadata["gemma3.attention.layer_norm_rms_epsilon"] = None
        metadata["gemma3.vision.block_count"] = 1
        tensors["v.patch_embedding.weight"] = Tensor(np.ones((2, 3, 2, 2), np.float32))
        tensors["mm.mm_soft_emb_norm.weight"] = Tensor(np.ones(8, np.float32))
    else:
        metadata["gemma3.rope.global.freq_base"] = 5e5
        metadata["gemma3.rope.local.freq_base"] = 100.0
        metadata["gemma3.final_logit_softcapping"] = 30.0
    return metadata, tensors, changes


@pytest.mark.parametrize("has_vision", [False, True])
def test_ollamas_gemma_has_the_logits_of_its_folder(tmp_path, has_vision):
    metadata, tensors, changes = as_ollama_converts(has_vision)
    folder = write_tiny_model(tmp_path / "folder", **changes)
    path = write(tmp_path / "sha256-0123", metadata, tensors)
    assert np.array_equal(ours(path, "auto", "u8", IDS), ours(folder, "int8", "u8", IDS))


def test_ollamas_gemma_chats_without_a_template(tmp_path):
    turns = [("system", "S"), ("user", " a "), ("assistant", "b"), ("user", "c")]
    chat = {"messages": [{"role": role, "content": text} for role, text in turns], "max_tokens": 2}
    want = (
        "<|im_start|><start_of_turn>user\nS\n\na<end_of_turn>\n<start_of_turn>model\nb"
        "<end_of_turn>\n<start_of_turn>user\nc<end_of_turn>\n<start_of_turn>model\n"
    )
    with Server(write(tmp_path / "sha256-0123", *as_ollama_converts(True)[:2]), "-t", 1) as server:
        tokens = server.call("/tokenize", {"messages": chat["messages"]})["tokens"]
        assert tokens == server.call("/tokenize", {"prompt": want})["tokens"]
        assert server.call("/v1/chat/completions", chat)["usage"]["prompt_tokens"] == len(tokens)
        assert server.request("/v1/completions", {"prompt": "<image_soft_token>"})[0] == 400
        assert "image encoder is left aside" in server.log()


def test_qwen_1m_gets_the_length_that_it_was_trained_for(tmp_path):
    model = tiny_gguf(model_type="qwen2", max_position_embeddings=1010000)
    with Server(write(tmp_path / "m.gguf", *model), "-t", 1) as server:
        assert re.search("262144 tokens.* 1010000 .*dual chunk attention", server.log())


def test_the_stored_divisors_of_rope_are_applied(tmp_path):
    folder = write_tiny_model(tmp_path / "folder", rope_scaling=LLAMA3_ROPE)
    metadata, tensors = tiny_gguf(rope_scaling=LLAMA3_ROPE)
    want = ours(folder, "f16", "f16", IDS)
    scaled = ours(write(tmp_path / "a.gguf", metadata, tensors), "f16", "f16", IDS)
    del tensors["rope_freqs.weight"]
    plain = ours(write(tmp_path / "b.gguf", metadata, tensors), "f16", "f16", IDS)
    assert divergence(want, scaled) < 1e-6 and divergence(want, plain) > 1e-2


def test_parts_are_found_from_any_of_them_or_from_their_folder(tmp_path, tiny_model):
    paths = write_parts(tmp_path, *tiny_gguf(), 3)
    for stray in "mmproj-f16.gguf", "._tiny.gguf", "config.json":
        (tmp_path / stray).write_text("stray")
    want = ours(tiny_model, "int8", "u8", IDS[:5])
    for model in paths[0], paths[2], tmp_path:
        assert np.array_equal(ours(model, "auto", "u8", IDS[:5]), want)


def test_a_folders_model_is_told_from_its_companions(tmp_path):
    metadata, tensors = tiny_gguf()
    for name in "imatrix", "m.imatrix", "mtp-m-Q8_0", "eagle3-m", "dflash-m", "dspark-m":
        (tmp_path / f"{name}.gguf").write_text("stray")
    last_layer = {name: tensor for name, tensor in tensors.items() if "blk.0." not in name}
    write(tmp_path / "m-Q8_0-MTP.gguf", metadata, last_layer)
    write(tmp_path / "m-Q8_0.imatrix.gguf", {"general.type": "imatrix"})
    write(tmp_path / "m-eagle3-F16.gguf", metadata | {"general.architecture": "eagle3"}, tensors)
    assert "only accompanies a model" in reprise("pull", tmp_path).stderr
    model = write(tmp_path / "m-MTP-imatrix-Q4_K_M.gguf", metadata, tensors)
    assert np.array_equal(*(ours(path, "auto", "u8", IDS[:5]) for path in (model, tmp_path)))
    write(tmp_path / "m-Q4_K_M.gguf", metadata, tensors)
    assert "several GGUF models" in reprise("pull", tmp_path).stderr


def like_q4_k_m():
    metadata, tensors = tiny_gguf("Q8_0", **WIDE)
    for seed, (name, tensor) in enumerate(list(tensors.items())):
        if len(tensor.shape) == 2 and name != "token_embd.weight":
            finer = re.match(r"output|blk\.1\.(attn_v|ffn_down)", name)
            tensors[name] = random_blocks("Q6_K" if finer else "Q4_K", *tensor.shape, seed)
    return metadata, tensors


@pytest.mark.parametrize("kind", ["Q4_0", "Q4_1", "Q4_K"])
def test_four_bit_codes_are_not_rounded_again(tmp_path, kind):
    """Fitting the same values afresh loses far more. 96 inputs need padding."""
    model = like_q4_k_m() if kind == "Q4_K" else tiny_gguf(kind, intermediate_size=96)
    path = write(tmp_path / "codes.gguf", *model)
    floats = write(tmp_path / "floats.gguf", model[0], as_floats(model[1]))
    want, kept = ours(floats, "f16", "f16", IDS), ours(path, "auto", "f16", IDS)
    assert divergence(want, kept) < 0.006
    if kind != "Q4_1":  # whose grid spans each group exactly, so that a fit finds it again
        assert divergence(want, kept) < divergence(want, ours(floats, "int4", "f16", IDS)) / 3
    assert np.array_equal(kept, ours(path, "int4", "f16", IDS)) == (kind != "Q4_K")  # its table
    assert np.array_equal(ours(path, "f16", "f16", IDS), want)
    assert divergence(want, ours(path, "int8", "f16", IDS)) < 0.006


@pytest.mark.parametrize(("kind", "name"), [("Q8_0", "int8"), ("Q4_0", "int4"), ("Q4_K", "mixed")])
def test_reports_and_packs_name_the_format_in_use(tmp_path, kind, name):
    path = write(tmp_path / "m.gguf", *(like_q4_k_m() if kind == "Q4_K" else tiny_gguf(kind)))
    env = {"XDG_CACHE_HOME": str(tmp_path), "HOME": str(tmp_path)}
    assert reprise("pull", "~/m.gguf", "--weight-format", "auto", env=env).stdout == f"{path}\n"
    assert [pack.stem[33:] for pack in tmp_path.glob("reprise/*.pack")] == [name]
    with Server(path, "-t", 1, env=env) as server:
        assert f"{name} weights" in server.log()
        fingerprint = server.call("/v1/models")["data"][0]["system_fingerprint"]
    flags = ["--tests", "formats", "--depth", 128, "--tokens", 2, "--samples", 1, "--json"]
    flags += ["--kv-cache-precision", "u8,f16", "-t", 1]
    report = json.loads(reprise("eval", "-m", path, *flags, input=book()[:3000], env=env).stdout)
    rows = [row for row in report["results"] if row["kv_format"] == "u8"]
    formats = [row["weight_format"] for row in rows]
    assert formats == list(dict.fromkeys([name, "int8", "int4", "f16"]))
    assert [row["fingerprint"] == fingerprint for row in rows] == [f == name for f in formats]


def test_the_tokenizer_templates_and_defaults_come_from_the_metadata(tmp_path, tiny_server):
    metadata, tensors = tiny_gguf("BF16")
    metadata["tokenizer.chat_template.tool_use"] = "{{ raise_exception(bos_token + eos_token) }}"
    metadata["general.sampling.top_k"] = 1
    chat = {"messages": [{"role": "user", "content": book()[:200]}], "max_tokens": 8}
    tool = {"type": "function", "function": {"name": "f"}}
    with Server(write(tmp_path / "m.gguf", metadata, tensors), "-t", 1) as server:
        got = server.call("/v1/chat/completions", chat)
        assert generate(server, IDS, 4).bits == generate(tiny_server, IDS, 4).bits
        with_tools = server.request("/v1/chat/completions", chat | {"tools": [tool]})[1]
    want = tiny_server.call("/v1/chat/completions", chat | {"top_k": 1})
    assert got["choices"] == want["choices"]
    assert got["usage"]["prompt_tokens"] == want["usage"]["prompt_tokens"]
    assert got["system_fingerprint"] == want["system_fingerprint"]
    assert b"<|im_start|><|im_end|>" in with_tools


@pytest.mark.parametrize(
    "texts",
    [
        {505: "<|eot_id|>", 506: "<end_of_turn>", 507: "</s>", 508: "<eos>", 509: "<other>"},
        {505: "<|end|>", 506: "<|tool_response>", 507: "<tool_call|>", 508: "<turn|>", 509: "<a>"},
        {505: "<|return|>", 506: "<|call|>", 507: "<|end|>", 508: "<eos>", 509: "<|channel|>"},
    ],
    ids=["usual", "gemma4", "gpt-oss"],
)
def test_a_turn_ends_on_stated_tokens_and_on_those_known_by_their_text(tmp_path, texts):
    metadata, tensors = tiny_gguf()
    del metadata["tokenizer.ggml.merges"][-7:]
    for token, text in texts.items():
        metadata["tokenizer.ggml.tokens"][token] = text
        metadata["tokenizer.ggml.token_type"][token] = 4 if token in (506, 507) else 3
    metadata |= {"tokenizer.ggml.eot_token_id": 510, "tokenizer.ggml.eom_token_id": 511}
    with Server(write(tmp_path / "m.gguf", metadata, tensors), "-t", 1) as server:
        for token in 0, 1, 2, *range(505, 512):
            body = {"prompt": [5], "max_tokens": 2, "logit_bias": {token: 100}, "temperature": 0}
            reason = server.call("/v1/completions", body)["choices"][0]["finish_reason"]
            assert reason == ("length" if token in (1, 507, 509) else "stop"), token
