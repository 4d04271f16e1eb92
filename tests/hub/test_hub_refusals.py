"""A model that cannot run is refused before its weights are downloaded, and any other arrives."""

import json
import shutil

import numpy as np
import pytest
from hub.mock_hub import INDEX, LARGE, NAME, WEIGHTS, Hub, contents

from support.gemma4_models import write_tiny_gpt_oss
from support.gguf_files import encode, random_blocks
from support.gguf_models import tiny_gguf, write_parts
from support.hybrid_models import write_tiny_hybrid
from support.media_models import write_tiny_smolvlm, write_tiny_whisper
from support.models import LLAMA3_ROPE, TINY_CONFIG, random_tensors, write_safetensors
from support.program import reprise
from support.sound_models import write_hearing_gemma4

METADATA, TENSORS = tiny_gguf()
FOREIGN = {"blk.1.attn_q.weight": random_blocks("TQ2_0", 2, 256)}
FIRST_RANGE = "bytes=0-65535"
TAGGED = f"{NAME}:Q4_K_M"
FILE = "m-Q4_K_M.gguf"


@pytest.fixture
def hub(tmp_path, tiny_model):
    with Hub(tmp_path) as hub:
        hub.files = contents(tiny_model)
        yield hub


def command(hub, *arguments):
    env = {"HF_ENDPOINT": hub.url, "HF_HUB_CACHE": str(hub.root.parent), "no_proxy": "127.0.0.1"}
    return reprise(*arguments, env=env | {"HF_HUB_OFFLINE": "0", "HF_TOKEN": "token"})


def refusal(hub, *arguments):
    """Also checks that no weights were asked for but by a bounded range, and that none are kept."""
    result = command(hub, *arguments)
    assert (result.returncode, result.stdout) == (1, ""), result.stderr
    for file in hub.files:
        assert not file.endswith(LARGE) or None not in hub.downloads(file)
    assert all(blob.stat().st_size < 300_000 for blob in hub.root.glob("blobs/*"))
    assert str(hub.root) not in result.stderr and not (hub.root / "refs").exists()
    return result.stderr


def change(hub, file, **fields):
    hub.files[file] = json.dumps(json.loads(hub.files[file]) | fields).encode()


def shard(hub, tensors):
    del hub.files[WEIGHTS]
    names = {name: f"{index % 3}.safetensors" for index, name in enumerate(tensors)}
    for file in set(names.values()):
        write_safetensors(hub.home / file, {n: tensors[n] for n in names if names[n] == file})
        hub.files[file] = (hub.home / file).read_bytes()
    hub.files[INDEX] = json.dumps({"weight_map": names}).encode()


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"model_type": "gpt2"}, "the architecture 'gpt2' is not supported"),
        ({"model_type": "x" * 40}, "qwen2_audio; models to try"),  # the whole list
        ({"model_type": "nemotron_h", "hybrid_override_pattern": "ME", "n_group": 8}, "'n_group'"),
        ({"model_type": None}, "'model_type' is missing"),
        ({"quantization_config": {"quant_method": "bitsandbytes"}}, "quant_method 'bitsandbytes'"),
        ({"rope_scaling": {"rope_type": "longrope"}}, "longrope"),
    ],
)
def test_the_config_is_enough_to_refuse(hub, fields, words):
    change(hub, "config.json", **fields)
    for arguments in ["pull", NAME], ["run", "-m", NAME, "Hi"]:
        message = refusal(hub, *arguments)
        assert words in message and "models to try: ibm-granite/" in message
    assert [file for file in hub.files if hub.downloads(file)] == ["config.json"]


def test_so_is_the_tokenizer(hub):
    change(hub, "tokenizer.json", model={"type": "Unigram"})
    assert "tokenizer.json: the model 'Unigram' is not supported" in refusal(hub, "pull", NAME)
    assert hub.downloads(WEIGHTS) == []


def test_a_type_in_the_last_shard_is_found_before_the_first_comes(hub):
    shard(hub, random_tensors(TINY_CONFIG))
    hub.files["2.safetensors"] = hub.files["2.safetensors"].replace(b'"BF16"', b'"I16" ', 1)
    message = refusal(hub, "pull", NAME)
    assert "2.safetensors: tensor" in message and "I16" in message and "models to try" in message
    assert hub.downloads("0.safetensors") == [FIRST_RANGE]


def test_tensors_that_do_not_make_the_model_are_refused(hub):
    tensors = random_tensors(TINY_CONFIG)
    shard(hub, tensors | {"score.weight": tensors["model.norm.weight"]})
    assert "score.weight has no place in the llama model" in refusal(hub, "pull", NAME)
    del hub.files["2.safetensors"]
    assert "has no 2.safetensors" in refusal(hub, "pull", NAME)


def test_a_hybrid_arrives_with_its_image_encoder_and_its_drafting_layer(hub):
    hub.files = contents(write_tiny_hybrid(hub.home / "qwen", "qwen3.5-moe", has_vision=True))
    assert command(hub, "pull", NAME).returncode == 0
    assert hub.downloads(WEIGHTS) == [FIRST_RANGE, None]


def test_a_commit_that_cannot_run_leaves_the_older_one_in_use(hub):
    old = hub.resolve("--chat")
    hub.commit = "d" * 40
    change(hub, "config.json", num_hidden_layers=3)
    assert "model.layers.2.input_layernorm.weight is missing" in hub.refusal("--chat", "--refresh")
    assert hub.resolve("--chat") == old


def test_pull_refuses_what_is_already_here_too(hub):
    hub.files[WEIGHTS] = hub.files[WEIGHTS].replace(b'"BF16"', b'"I16" ', 1)
    for model in NAME, hub.resolve():
        result = command(hub, "pull", model)
        assert result.returncode == 1 and "has the type I16" in result.stderr


def test_a_speech_model_must_be_whisper(hub, tiny_model):
    flags = ["-m", tiny_model, "--speech-model"]
    for arguments in ["pull", *flags, NAME], ["run", "Hi", *flags, NAME]:
        message = refusal(hub, *arguments)
        assert "'llama' cannot transcribe" in message and "to try: openai/whisper" in message
    assert "not read from GGUF" in refusal(hub, "pull", *flags, TAGGED)
    hub.files, hub.commit = contents(write_tiny_whisper(hub.home / "whisper")), "d" * 40
    assert "Whisper only transcribes" in refusal(hub, "run", "-m", NAME, "Hi")
    for arguments in [NAME], [*flags, NAME]:
        assert command(hub, "pull", *arguments).returncode == 0


def test_models_that_run_arrive_and_their_headers_are_asked_for_once(hub):
    hub.files = contents(write_tiny_smolvlm(hub.home / "sees"))
    for _ in range(2):
        assert command(hub, "pull", NAME).returncode == 0
    assert hub.downloads(WEIGHTS) == [FIRST_RANGE, None]


@pytest.mark.parametrize(
    ("write", "form"),
    [(write_hearing_gemma4, "e2b"), (write_hearing_gemma4, "12b"), (write_tiny_gpt_oss, True)],
)
def test_gemma_4_arrives_with_its_processors_settings_and_gpt_oss_in_mxfp4(hub, write, form):
    hub.files = contents(write(hub.home / "source", form))
    assert contents(hub.resolve("--chat")) == hub.files
    assert hub.downloads(WEIGHTS)[0] == FIRST_RANGE and command(hub, "pull", NAME).returncode == 0


def test_a_cached_gguf_is_not_taken_for_the_repositorys_safetensors(hub):
    hub.files[FILE] = encode(METADATA | {"general.architecture": "foreign"}, TENSORS)
    hub.resolve(model=TAGGED)
    assert (hub.resolve("--chat") / WEIGHTS).exists()


def test_a_gguf_repository_with_an_empty_config_still_lists_its_tags(hub):
    hub.files = {"config.json": b"{}", FILE: b""}
    assert refusal(hub, "pull", NAME).endswith("one of these tags: Q4_K_M\n")


@pytest.mark.parametrize(
    ("metadata", "words"),
    [
        ({"general.architecture": "mamba"}, "the architecture 'mamba' is not supported"),
        ({"llama.expert_count": 8}, "'llama.expert_count' is not supported"),
        ({"general.type": "imatrix"}, "'general.type' is 'imatrix'"),
        ({"tokenizer.ggml.pre": "bloom"}, "'bloom', which is not supported"),
        ({"llama.block_count": 1}, "has no place in the llama model"),
    ],
)
def test_a_ggufs_header_is_enough_to_refuse(hub, metadata, words):
    hub.files = {FILE: encode(METADATA | metadata, TENSORS)}
    message = refusal(hub, "pull", TAGGED)
    assert words in message and message.endswith("-GGUF:Q4_K_M\n")
    assert hub.downloads(FILE) == [FIRST_RANGE]


def test_a_foreign_type_in_the_last_part_gets_the_tags_that_may_run(hub):
    parts = write_parts(hub.home, METADATA, TENSORS | FOREIGN, 3)
    hub.files = {f"Q2_K/{path.name}".replace("tiny", "m-Q2_K"): path.read_bytes() for path in parts}
    hub.files |= dict.fromkeys(["m-IQ3_M.gguf", FILE, "m-bf16.gguf", "mtp-m-Q8_0.gguf"], b"")
    message = refusal(hub, "run", "-m", f"{NAME}:Q2_K", "Hi")
    assert "unsupported type TQ2_0" in message and message.endswith("other tags: Q4_K_M, bf16\n")


def with_long_header(tensors):
    return encode(METADATA | {"filler": np.zeros(200_000, np.uint8)}, tensors)


def test_a_long_header_comes_in_ranges_that_double_and_survive_a_cut(hub):
    hub.files = {FILE: with_long_header(TENSORS | FOREIGN)}
    hub.body_faults[FILE] = [{}, {"cut": 1000}, {"status": 503}]
    assert "TQ2_0" in refusal(hub, "pull", TAGGED)
    ranges = ["0-65535", "65536-131071", "66536-131071", "66536-131071", "131072-262143"]
    assert hub.downloads(FILE) == [f"bytes={text}" for text in ranges]


def test_a_server_that_ignores_ranges_is_left_after_the_header(hub):
    """The body never ends, so only a client that hangs up can refuse the model."""

    def stall(handler):
        handler.reply(200, body=hub.files[FILE], cut=600_000)
        handler.rfile.read(1)

    hub.files = {FILE: with_long_header(TENSORS | FOREIGN)}
    hub.body_faults[FILE] = [stall]
    assert "TQ2_0" in refusal(hub, "pull", TAGGED)
    assert hub.downloads(FILE) == [FIRST_RANGE]


@pytest.mark.parametrize(
    "fault",
    [
        {},
        {"status": 416, "body": b""},
        {"headers": {"Content-Range": "bytes 4-"}},
        {"body": b"<html>Please sign in</html>"},
    ],
)
def test_a_sound_gguf_arrives_whatever_became_of_its_header(hub, fault):
    metadata, tensors = tiny_gguf(rope_scaling=LLAMA3_ROPE, attention_bias=True)
    hub.files = {FILE: encode(metadata, tensors)}
    hub.obeys_ranges = bool(fault)
    hub.body_faults[FILE] = [fault]
    assert hub.resolve("--chat", model=TAGGED).read_bytes() == hub.files[FILE]


@pytest.mark.parametrize("model", [NAME, TAGGED])
def test_an_allocation_may_fail_at_any_stage(hub, model):
    hub.mirror = True
    hub.files[FILE] = encode(METADATA, TENSORS)
    statuses = []
    while statuses[-10:] != [0] * 10:  # the preview gets over a few failures, by giving no verdict
        shutil.rmtree(hub.root, ignore_errors=True)
        process = hub.start("--chat", "--fail-after", len(statuses), model=model)
        message = process.communicate(timeout=60)[1]
        statuses.append(process.returncode)
        assert process.returncode == 0 or message.endswith(": out of memory\n"), message
    assert statuses.count(1) > 25
