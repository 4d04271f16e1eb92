"""Model folders as users bring them: the same model gives the same bits, a broken one a message."""

import json
import shutil
import struct

import numpy as np
import pytest

from support.generate import generate, random_ids
from support.models import (
    TEMPLATE,
    TINY_CONFIG,
    random_tensors,
    write_safetensors,
    write_tiny_model,
)
from support.program import Server, reprise

CHAT = {"messages": [{"role": "user", "content": "In a village of La Mancha"}]}


@pytest.fixture
def folder(tiny_model, tmp_path):
    return shutil.copytree(tiny_model, tmp_path / "my model")


def edit_json(path, change):
    data = json.loads(path.read_text())
    change(data)
    path.write_text(json.dumps(data))


def behaviour(folder, env=None):
    with Server(folder, env=env) as server:
        return (
            server.call("/v1/models")["data"][0]["system_fingerprint"],
            server.call("/tokenize", CHAT)["tokens"],
            generate(server, random_ids(70, 1), 5).bits,
        )


@pytest.fixture(scope="module")
def usual(tiny_model):
    return behaviour(tiny_model)


def merges_as_strings(folder):
    def join(data):
        assert isinstance(data["model"]["merges"][0], list)
        data["model"]["merges"] = [" ".join(pair) for pair in data["model"]["merges"]]

    edit_json(folder / "tokenizer.json", join)


def rope_parameters(folder):
    def move(config):
        config["rope_parameters"] = {"rope_type": "default", "rope_theta": config.pop("rope_theta")}

    edit_json(folder / "config.json", move)


def template_in_its_own_file(folder):
    edit_json(folder / "tokenizer_config.json", lambda data: data.pop("chat_template"))
    (folder / "chat_template.jinja").write_text(TEMPLATE)


def shards_and_a_stray_file(folder):
    tensors = random_tensors(TINY_CONFIG)
    shard = {name: f"model-0000{1 + i % 2}-of-00002.safetensors" for i, name in enumerate(tensors)}
    for file in set(shard.values()):
        write_safetensors(folder / file, {n: t for n, t in tensors.items() if shard[n] == file})
    (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": shard}))
    (folder / "model.safetensors").unlink()
    write_safetensors(folder / "consolidated.safetensors", random_tensors(TINY_CONFIG, seed=9))


def a_stale_index_and_its_shard(folder):
    tensors = random_tensors(TINY_CONFIG, seed=9)
    write_safetensors(folder / "old.safetensors", tensors)
    index = {"weight_map": dict.fromkeys(tensors, "old.safetensors")}
    (folder / "model.safetensors.index.json").write_text(json.dumps(index))


def saved_on_windows(folder):
    template_in_its_own_file(folder)
    for path in [*folder.glob("*.json"), folder / "chat_template.jinja"]:
        text = path.read_text()
        if path.suffix == ".json":
            text = json.dumps(json.loads(text), indent=2, ensure_ascii=False)
        path.write_bytes(b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode())


def with_stored_rope_frequencies(folder):
    extra = {"model.layers.0.self_attn.rotary_emb.inv_freq": np.ones(32)}
    write_safetensors(folder / "model.safetensors", random_tensors(TINY_CONFIG) | extra)


@pytest.mark.parametrize(
    "rewrite",
    [
        merges_as_strings,
        rope_parameters,
        template_in_its_own_file,
        shards_and_a_stray_file,
        a_stale_index_and_its_shard,
        saved_on_windows,
        with_stored_rope_frequencies,
    ],
)
def test_another_spelling_gives_the_same_bits(folder, usual, rewrite):
    rewrite(folder)
    assert behaviour(folder) == usual


def test_spaces_a_final_slash_and_a_tilde(folder, usual):
    assert behaviour("~/my model/", env={"HOME": str(folder.parent)}) == usual


@pytest.mark.parametrize("dtype", ["F16", "F32"])
def test_equal_values_in_another_type_give_the_same_bits(tmp_path, usual, dtype):
    assert behaviour(write_tiny_model(tmp_path, dtype))[1:] == usual[1:]


def test_tied_embeddings_are_the_head(tmp_path):
    tensors = random_tensors(TINY_CONFIG)
    tensors["lm_head.weight"] = tensors["model.embed_tokens.weight"]
    untied = write_tiny_model(tmp_path / "untied")
    write_safetensors(untied / "model.safetensors", tensors)
    want = behaviour(untied)
    for dropped in ("lm_head.weight", "model.embed_tokens.weight", None):
        tied = write_tiny_model(tmp_path / f"without {dropped}", tie_word_embeddings=True)
        write_safetensors(
            tied / "model.safetensors", {n: t for n, t in tensors.items() if n != dropped}
        )
        assert behaviour(tied) == want


def test_bos_from_both_the_template_and_the_tokenizer_comes_once(folder, usual):
    bos = "<|endoftext|>"
    names = {"bos_token": bos, "chat_template": "{{ bos_token }}" + TEMPLATE}
    edit_json(folder / "tokenizer_config.json", lambda data: data.update(names))
    single = [{"SpecialToken": {"id": bos, "type_id": 0}}, {"Sequence": {"id": "A", "type_id": 0}}]
    processor = {
        "type": "TemplateProcessing",
        "single": single,
        "pair": single,
        "special_tokens": {bos: {"id": bos, "ids": [0], "tokens": [bos]}},
    }
    edit_json(folder / "tokenizer.json", lambda data: data.update(post_processor=processor))
    assert behaviour(folder)[1] == [0, *usual[1]]


def test_an_end_id_from_any_file_stops_the_reply(folder):
    edit_json(folder / "config.json", lambda config: config.update(eos_token_id=100))
    (folder / "generation_config.json").write_text('{"eos_token_id": [101, 102]}')
    with Server(folder) as server:
        for token in (2, 100, 101, 102, 103):  # 2 is the tokenizer configuration's
            body = CHAT | {"logit_bias": {token: 100}, "max_tokens": 3}
            reason = server.call("/v1/chat/completions", body)["choices"][0]["finish_reason"]
            assert reason == ("length" if token == 103 else "stop")


def test_the_fingerprint_follows_all_that_changes_the_bits(tiny_model, tmp_path):
    runs = [
        (tiny_model,),
        (tiny_model, "--weight-format", "f16"),
        (tiny_model, "--kv-cache-precision", "f16"),
        (write_tiny_model(tmp_path / "weights", seed=1),),
        (write_tiny_model(tmp_path / "rope", rope_theta=10001.0),),
        (write_tiny_model(tmp_path / "norm", rms_norm_eps=1e-6),),
    ]
    fingerprints = set()
    for arguments in runs:
        with Server(*arguments) as server:
            fingerprints.add(server.call("/v1/models")["data"][0]["system_fingerprint"])
    assert len(fingerprints) == len(runs)


def set_config(**changes):
    return lambda folder: edit_json(folder / "config.json", lambda config: config.update(changes))


def set_tensor(name, values, dtype="BF16"):
    def rewrite(folder):
        tensors = {
            n: t for n, t in (random_tensors(TINY_CONFIG) | {name: values}).items() if t is not None
        }
        write_safetensors(folder / "model.safetensors", tensors, dtype)

    return rewrite


def truncate(folder):
    path = folder / "model.safetensors"
    path.write_bytes(path.read_bytes()[:-1000])


def offsets_past_the_end(folder):
    entry = {"dtype": "BF16", "shape": [128], "data_offsets": [1 << 40, (1 << 40) + 256]}
    header = json.dumps({"model.norm.weight": entry}).encode()
    (folder / "model.safetensors").write_bytes(struct.pack("<Q", len(header)) + header + bytes(256))


def lfs_pointer(folder):
    text = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize 12345\n"
    (folder / "model.safetensors").write_text(text)


def no_merges(folder):
    edit_json(folder / "tokenizer.json", lambda data: data["model"].pop("merges"))


UP = "model.layers.1.mlp.up_proj.weight"
FAULTS = {
    "truncated": (truncate, ["model.safetensors", "again"]),
    "offsets": (offsets_past_the_end, ["model.safetensors"]),
    "lfs": (lfs_pointer, ["model.safetensors", "Git LFS"]),
    "no-weights": (lambda folder: (folder / "model.safetensors").unlink(), ["model.safetensors"]),
    "no-merges": (no_merges, ["tokenizer.json", "merges"]),
    "missing-tensor": (set_tensor(UP, None), [UP, "missing"]),
    "wrong-shape": (set_tensor(UP, np.ones((320, 64))), [UP, "[320, 64]", "[320, 128]"]),
    "unknown-tensor": (
        set_tensor("model.layers.0.self_attn.q_norm.weight", np.ones(64)),
        ["q_norm"],
    ),
    "nan-weight": (set_tensor("lm_head.weight", np.full((512, 128), np.nan)), ["lm_head", "NaN"]),
    "nan-gain": (set_tensor("model.norm.weight", np.full(128, np.nan)), ["model.norm", "NaN"]),
    "huge-embedding": (
        set_tensor("model.embed_tokens.weight", np.full((512, 128), 1e6), "F32"),
        ["embed_tokens", "too large"],
    ),
    "fewer-layers": (set_config(num_hidden_layers=1), ["model.layers.1."]),
    "more-layers": (set_config(num_hidden_layers=500), ["model.layers.2.", "missing"]),
    "architecture": (set_config(model_type="mamba"), ["mamba", "llama"]),
    "activation": (set_config(hidden_act="relu"), ["relu"]),
    "head-size": (set_config(head_dim=514), ["514"]),
    "rope-type": (set_config(rope_scaling={"rope_type": "longrope"}), ["longrope"]),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_is_named_though_an_older_pack_exists(folder, fault):
    assert reprise("run", "-m", folder, "--max-tokens", 1, "hello").returncode == 0
    rewrite, words = FAULTS[fault]
    rewrite(folder)
    done = reprise("run", "-m", folder, "--max-tokens", 1, "hello")
    assert (done.returncode, done.stdout) == (1, "")
    assert all(word in done.stderr for word in words), done.stderr
