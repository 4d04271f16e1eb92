"""An OpenCL device gives the CPU's bits, whatever the cache, the batch and the model."""

import os
import re
from pathlib import Path

import numpy as np
import pytest
from tier.places import PAGE, Disk, settled

from engine import (
    test_gemma4_contract,
    test_hybrid_contract,
    test_media,
    test_picture_contract,
    test_windows,
)
from engine.test_contract import (
    REAL_SHORT_HASH,
    TINY_FINGERPRINT,
    TINY_HASHES,
    hashes_cold_and_cached,
    hashes_over_cache_states,
    long_prompt,
)
from engine.test_draft_model import NO_LOOKUP, OFF, complete, with_mtp  # noqa: F401
from engine.test_family_contract import HASHES
from support.gemma4_models import FULL, write_tiny_gemma4, write_tiny_gpt_oss
from support.generate import (
    LOOPING,
    REPETITIVE,
    SEEDED,
    digest,
    flush,
    generate,
    generate_all,
    metrics,
    random_ids,
)
from support.gguf_files import write
from support.gguf_models import tiny_gguf
from support.hybrid_models import write_tiny_hybrid
from support.media_models import write_tiny_smolvlm
from support.models import FAMILIES, GEMMA, write_tiny_model
from support.program import BUILD, Server, driver, run, unavailable
from support.qwen4_models import write_tiny_qwen4
from support.vision_models import write_seeing_model

OCLGRIND = Path("/usr/lib/oclgrind/liboclgrind-rt-icd.so")


def batch(server, length=1090):
    """Prompts that share pages, whose decodes and prefills meet in the same steps."""
    shared = random_ids(length, 1)
    parts = [(length, 1), (length - 1, 30), (length - 60, 100), (70, 3), (0, 1)]
    prompts = [shared[:cut] + random_ids(own, cut) for cut, own in parts]
    flush(server)
    return digest(*generate_all(server, prompts, 12, SEEDED))


def edits(server):
    """Shifted reuse, prompt lookup and token eviction, each of which must have happened."""
    prompt, shift = random_ids(520, 4), {"reuse": "shift"}
    results = [generate(server, prompt, 2, SEEDED, **shift)]
    results.append(generate(server, prompt[:9] + prompt[150:] + [7], 4, SEEDED, **shift))
    results.append(generate(server, random_ids(70, 5) + prompt[30:], 4, SEEDED, **shift))
    results.append(generate(server, prompt[:60], 60, REPETITIVE))
    results += generate_all(server, [prompt, prompt[:400] + [5]], 40, REPETITIVE, kv_budget=256)
    counts = metrics(server)
    assert counts['prompt_tokens_total{source="shifted"}'] > 600
    assert counts["draft_tokens_accepted_total"] > 0 and counts["evicted_tokens_total"] > 0
    return digest(*results)


def has_own_fingerprint(server):
    """Only a device that was asked for may; PoCL must not."""
    return "REPRISE_TEST_DEVICE" in os.environ and "does not round as IEEE 754" in server.log()


def on_both(work, model, device, *flags):
    results = []
    for where in (), device:
        with Server(model, "--allow-shift", *flags, *where) as server:
            results.append(work(server))
    return results


@pytest.mark.parametrize("program", ["operations", "recurrence", "streams", "indexer"])
def test_each_operation(device, program):
    run(BUILD / "tests" / f"test_{program}", device[1])


@pytest.mark.long
@pytest.mark.parametrize("weights", ["int8", "int4"])
def test_any_cache_state(grouped_model, device, weights):
    with Server(grouped_model, "--weight-format", weights, *device) as server:
        assert hashes_over_cache_states(server) == {TINY_HASHES[weights, "u8"]}


@pytest.mark.parametrize("chunk", [3, 65, 4096])
def test_any_chunk_size(grouped_model, device, chunk):
    with Server(grouped_model) as server:
        prompt = long_prompt(server)
    with Server(grouped_model, "--max-batch-tokens", chunk, *device) as server:
        assert hashes_cold_and_cached(server, prompt) == {TINY_HASHES["int8", "u8"]}
        fingerprint = server.call("/v1/models")["data"][0]["system_fingerprint"]
        assert (fingerprint != TINY_FINGERPRINT) == has_own_fingerprint(server)


@pytest.mark.parametrize("work", [batch, edits])
def test_batches_shifts_drafts_and_eviction(grouped_model, device, work):
    cpu, other = on_both(work, grouped_model, device)
    assert other == cpu


@pytest.mark.long
@pytest.mark.parametrize("family", HASHES)
def test_each_family(tmp_path, device, family):
    def work(server):
        assert hashes_cold_and_cached(server, long_prompt(server)) == {HASHES[family]}
        return batch(server), edits(server)

    cpu, other = on_both(work, write_tiny_model(tmp_path, **FAMILIES[family]), device)
    assert other == cpu


@pytest.mark.long
@pytest.mark.parametrize("name", ["e4b", "26b", "gpt-oss"])
def test_gemma_4_and_gpt_oss(tmp_path, device, name):
    """E4B has heads of 512, and layers that read an earlier one's KV for only some of the rows."""
    model = test_gemma4_contract.write_model(tmp_path, name)
    cpu, other = on_both(lambda server: batch(server, 140), model, device)
    assert other == cpu


def forks_and_drafts(server, length=150):
    """A hybrid model saves its state inside a chunk, resumes from it, and replays drafts."""
    prompt, cut = random_ids(length, 1), length * 2 // 3
    results = [generate(server, prompt, 30, REPETITIVE)]
    results.append(generate(server, [*prompt[:cut], 2, 7], 1))
    results += generate_all(server, [[*prompt[:cut], 3], prompt], 30, REPETITIVE)
    assert [result.cached for result in results[2:]] == [cut, length - 1]
    assert metrics(server)["draft_tokens_accepted_total"] > 0
    return digest(*results)


@pytest.mark.long
@pytest.mark.parametrize(
    ("name", "weights", "changes"),
    [
        ("qwen3.5-moe", "int4", {"linear_key_head_dim": 128}),
        ("granite4", "int8", {}),
        ("nemotron-moe", "int8", {}),
        ("lfm2-moe", "int8", {}),
    ],
    ids=["delta", "mamba", "squared-relu", "convolution"],
)
def test_each_kind_of_hybrid(tmp_path, device, name, weights, changes):
    model = write_tiny_hybrid(tmp_path, name, **changes)
    cpu, other = on_both(forks_and_drafts, model, device, "--weight-format", weights)
    assert other == cpu


@pytest.mark.long
def test_an_mtp_head_drafts_on_the_device(with_mtp, device):  # noqa: F811
    with Server(with_mtp) as server:
        want, _, _ = complete(server, temperature=0, max_tokens=40, **OFF)
    with Server(with_mtp, *device) as server:
        got, _, timings = complete(server, temperature=0, max_tokens=40, **NO_LOOKUP)
    assert got == want and timings["draft_n_accepted"] > 0


@pytest.mark.long
def test_qwen4_past_the_length_at_which_attention_turns_sparse(tmp_path, device):
    """Its first layer attends, so that a wrong choice of blocks spreads."""
    layers = ["full_attention", "linear_attention", "full_attention"]
    model = write_tiny_qwen4(tmp_path, "flash-next", layer_types=layers)
    cpu, other = on_both(lambda server: forks_and_drafts(server, 1100), model, device)
    assert other == cpu


@pytest.mark.parametrize("writer", ["cpu", "device"])
def test_a_checkpoint_passes_between_the_cpu_and_the_device(hybrid_model, device, tmp_path, writer):
    results, passed = [], 5 * PAGE
    for where in ((), device) if writer == "cpu" else (device, ()):
        with Server(hybrid_model, "--cache-dir", tmp_path, *where) as server:
            results.append(test_hybrid_contract.pinned(server, test_hybrid_contract.PROMPT))
            passed = 0 if has_own_fingerprint(server) else passed
    assert results == [(test_hybrid_contract.HASH, 0), (test_hybrid_contract.HASH, passed)]


@pytest.mark.long
@pytest.mark.parametrize("weights", ["int8", "int4"])
def test_odd_sizes_with_biases_and_the_largest_head(tmp_path, device, weights):
    """The inner rows are longer than what a product's work group takes at once."""
    shape = {"hidden_size": 200, "intermediate_size": 2200, "head_dim": 256, "vocab_size": 530}
    heads = {"num_attention_heads": 9, "attention_bias": True, "mlp_bias": True}
    model = write_tiny_model(tmp_path, **shape, **heads)
    cpu, other = on_both(lambda s: batch(s, 140), model, device, "--weight-format", weights)
    assert other == cpu


@pytest.mark.long
def test_pictures_from_the_cpus_encoder(tmp_path, device):
    with Server(write_tiny_smolvlm(tmp_path), *device) as server:
        answer = test_media.ask(server, test_media.pinned_chat("sight"))
    assert answer.bits == test_media.HASHES["sight"]


@pytest.mark.long
@pytest.mark.parametrize("name", test_picture_contract.SPECIAL)
def test_pictures_that_change_how_the_decoder_attends(tmp_path, device, name):
    with Server(write_seeing_model(tmp_path, name), *device) as server:
        answer = test_media.ask(server, test_picture_contract.chat_with(1))
    assert answer.bits == test_picture_contract.HASHES[name]


@pytest.mark.long
def test_the_library_with_a_gguf_file(tmp_path, device):
    path = write(tmp_path / "m.gguf", *tiny_gguf("Q4_0"))
    tokens = np.array(random_ids(300, 1), "<i4").tobytes()
    want = run(driver("api_logits"), path, "auto", "u8", input=tokens).stdout
    assert run(driver("api_logits"), path, "auto", "u8", device[1], input=tokens).stdout == want


def test_window_pages_that_are_dropped_and_stored(tmp_path, device):
    """The prompts are longer than the cache would hold in whole pages."""
    model = write_tiny_model(tmp_path / "model", **test_windows.MODELS["gemma3"])
    disk = Disk(tmp_path / "pages")
    prompt, results = random_ids(9 * PAGE + 10, 1), []
    for where in device, ():
        with Server(model, *test_windows.small_cache(8), *disk.flags, *where) as server:
            first = generate(server, prompt, 4, SEEDED)
            settled(server, disk)
            evicting = generate(server, [*prompt[:300], 1], 4, SEEDED, kv_budget=256)
            results.append(digest(first, evicting))
            if has_own_fingerprint(server):
                return
    assert first.cached == 9 * PAGE and results[0] == results[1]


@pytest.mark.parametrize("writer", ["cpu", "device"])
def test_stored_pages_pass_between_the_cpu_and_the_device(grouped_model, device, tmp_path, writer):
    prompt, results, passed = random_ids(5 * PAGE + 10, 1), [], 5 * PAGE
    for where in ((), device) if writer == "cpu" else (device, ()):
        with Server(grouped_model, "--cache-dir", tmp_path, *where) as server:
            results.append(generate(server, prompt, 8, SEEDED))
            passed = 0 if has_own_fingerprint(server) else passed
    assert [result.cached for result in results] == [0, passed]
    assert results[0].bits == results[1].bits


def test_a_real_model_cold_cached_and_batched(small_model, device):
    prompt = random_ids(130, 3)
    with Server(small_model, *device) as server:
        cold = generate(server, prompt, 8, SEEDED)
        cached = generate(server, prompt, 8, SEEDED)
        batched, _ = generate_all(server, [prompt, prompt[:70] + [9] * 5], 8, SEEDED)
    assert (cold.cached, cached.cached) == (0, 129)
    assert {digest(cold), digest(cached), digest(batched)} == {REAL_SHORT_HASH}


def simulate(work, model, weights):
    """Oclgrind is slow, so very small models take a short way through every kernel."""
    if not OCLGRIND.exists():
        unavailable("Oclgrind is not installed")
    flags = "--allow-shift", "--weight-format", weights, "--cache-size", "4M"
    checks = {"OCLGRIND_DATA_RACES": "1", "OCLGRIND_UNIFORM_WRITES": "1", "OCLGRIND_CHECK_API": "1"}
    env = checks | {"OCL_ICD_VENDORS": str(OCLGRIND), "OCLGRIND_LOG": str(model / "log")}
    with Server(model, *flags) as server:
        want = work(server)
    with Server(model, *flags, "--device", "opencl:0", env=env) as server:
        assert work(server) == want
        assert "Oclgrind Simulator" in server.log()
        assert not re.search("OpenCL runtime error|FATAL", server.log())
    assert (model / "log").read_text() == ""


def shift_a_pair(server):
    prompt = random_ids(70, 1)
    pair = generate_all(server, [prompt, prompt[:3] + [5]], 2, reuse="shift")
    moved = generate(server, prompt[5:] + [6], 1, reuse="shift", n_cache_reuse=8)
    assert moved.cached >= 8
    return digest(*pair, moved)


def evict_past_a_segment(server):
    result = generate(server, random_ids(1087, 1), 3, kv_budget=1088)
    assert metrics(server)["evicted_tokens_total"] > 0
    return digest(result)


FEW_EXPERTS = FAMILIES["qwen3-moe"] | {
    "num_local_experts": 3,
    "num_experts_per_tok": 2,
    "moe_intermediate_size": 8,
}


def prefill_and_decode(server):
    return digest(generate(server, random_ids(9, 1), 2))


@pytest.mark.long
@pytest.mark.parametrize(
    ("work", "weights", "changes"),
    [
        (shift_a_pair, "int8", GEMMA | {"num_hidden_layers": 2}),
        (evict_past_a_segment, "int8", {"num_hidden_layers": 1, "num_attention_heads": 1}),
        # Both products fill their local memory more than once.
        (prefill_and_decode, "int8", {"num_hidden_layers": 2, "intermediate_size": 2200}),
        # The prefill's rows go in large tiles, and the decode's in small ones.
        (prefill_and_decode, "int4", FEW_EXPERTS),
    ],
    ids=["shift", "evict", "wide", "experts"],
)
def test_oclgrind_finds_no_race_or_bad_access(tmp_path, work, weights, changes):
    small = {"hidden_size": 40, "intermediate_size": 72, "head_dim": 16}
    simulate(work, write_tiny_model(tmp_path, **small | changes), weights)


@pytest.mark.long
@pytest.mark.parametrize("family", ["gemma4", "gpt-oss"])
def test_oclgrind_finds_none_in_gemma_4_or_gpt_oss(tmp_path, family):
    """Oclgrind has the 32 KiB of local memory that OpenCL promises, which heads of 512 must fit."""
    sizes = {"hidden_size": 64, "intermediate_size": 32, "head_dim": 16}
    sizes |= {"num_attention_heads": 1, "num_key_value_heads": 1}
    if family == "gemma4":
        sizes |= {"num_hidden_layers": 2, "layer_types": [FULL, FULL]}
        sizes |= {"num_kv_shared_layers": 1, "global_head_dim": 512}
        model = write_tiny_gemma4(tmp_path, "e4b", **sizes)
    else:
        sizes |= {"num_hidden_layers": 1, "layer_types": [FULL]}
        sizes |= {"num_local_experts": 3, "num_experts_per_tok": 2}
        model = write_tiny_gpt_oss(tmp_path, is_mxfp4=True, **sizes)
    simulate(lambda server: digest(generate(server, [5, 6, 7], 1)), model, "auto")


def accept_drafts(server):
    result = generate(server, [5, 100, 100, 100, 100, 100], 4, LOOPING)
    assert metrics(server)["draft_tokens_accepted_total"] > 0
    return digest(result)


@pytest.mark.long
def test_oclgrind_finds_none_in_a_hybrid_model(tmp_path):
    """Qwen4 takes every kernel that hybrid models add. This one is sparse from its 6th token."""
    sizes = {"hidden_size": 64, "num_hidden_layers": 2, "hc_count": 2, "hc_lowrank": 8}
    sizes |= {"layer_types": ["full_attention", "linear_attention"]}
    sizes |= {"num_attention_heads": 1, "num_key_value_heads": 1, "indexer_n_heads": 1}
    sizes |= {"indexer_budget": 4, "indexer_compress_ratio": 2}
    sizes |= {"linear_num_key_heads": 1, "linear_num_value_heads": 1, "linear_value_head_dim": 16}
    sizes |= {"num_experts": 2, "num_experts_per_tok": 1, "moe_intermediate_size": 8}
    sizes |= {"shared_expert_intermediate_size": 8, "ple_embed_dim": 64}
    simulate(accept_drafts, write_tiny_qwen4(tmp_path, "moe", **sizes), "int8")
