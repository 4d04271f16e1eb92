"""What a draft model and an MTP head compute. No reply shows that, since they change no bit.
The MTP head's test is in test_hybrids.py, which has its GGUF files."""

import subprocess

import numpy as np
import pytest

from model.test_against_transformers import log_softmax, ours
from support.generate import random_ids
from support.hybrid_models import HYBRIDS, hybrid_tensors
from support.models import GEMMA, write_folder, write_tiny_model
from support.program import driver

IDS = random_ids(1600, 1)
# Guesses that are kept and dropped, across a page's end, and a gap of several passes.
LENGTHS = [58, 59, 61, 62, 63, 66, 67, 70, 127, 128, 130, 450, 451]


def guessed(model, draft, form, lengths, ids=IDS):
    """[length][the first or the second pass][token]"""
    command = [driver("draft"), model, draft, form, *map(str, lengths)]
    done = subprocess.run(command, input=np.int32(ids).tobytes(), capture_output=True)
    assert done.returncode == 0, done.stderr
    return np.frombuffer(done.stdout, np.float32).reshape(len(lengths), 2, -1)


@pytest.mark.parametrize("kind", ["plain", "windows", "hybrid", "coded"])
def test_a_draft_model_gives_its_own_logits(kind, tiny_model, hybrid_model, tmp_path):
    draft = {"plain": tiny_model, "coded": tiny_model, "hybrid": hybrid_model}.get(kind)
    draft = draft or write_tiny_model(tmp_path, **GEMMA)
    form = "int4" if kind == "coded" else "int8"
    want = ours(draft, form, "u8", IDS[:460])
    got = guessed(tiny_model, draft, form, LENGTHS)
    assert np.array_equal(log_softmax(got), [want[length - 1 : length + 1] for length in LENGTHS])


def test_it_starts_from_the_first_and_the_last_tokens_and_again_when_it_is_full(tiny_model):
    lengths = [600, 1100, 1590, 1594]
    got = guessed(tiny_model, tiny_model, "int8", lengths)
    for row, start in (0, 88), (2, 88), (3, 1594 - 512):
        want = ours(tiny_model, "int8", "u8", IDS[:1] + IDS[start : lengths[row] + 1])
        assert np.array_equal(log_softmax(got[row]), want[-2:])


def test_it_starts_after_media_and_knows_only_its_own_vocabulary(tiny_model, tmp_path):
    target = write_tiny_model(tmp_path, vocab_size=600)
    ids = [5, -7, -8, *IDS[:200], 599, 6, 7, 8, 9]
    got = guessed(target, tiny_model, "int8", [205], ids)[0]
    want = ours(tiny_model, "int8", "u8", [5, *IDS[:200], 0, 6, 7])
    assert np.array_equal(log_softmax(got[:, :512]), want[-2:])
    assert np.all(got[:, 512:] == -np.inf)


def test_parts_of_the_head_that_the_text_does_not_use_are_left_out(tiny_model):
    ids = [200 + token % 50 for token in IDS[:200]] + [500, 200, 200, 200, 200]
    got = guessed(tiny_model, tiny_model, "int8", [202], ids)[0, 0]
    want = ours(tiny_model, "int8", "u8", ids[:202])[-1]
    used = np.isin(np.arange(512) // 64, [0, 3])
    assert np.allclose(log_softmax(got), log_softmax(np.where(used, want, -np.inf)), atol=1e-5)


def mtp_reference(transformers, name, folder, scratch):
    """transformers has no MTP head, so its layer runs as a model of its own."""
    import torch

    config = HYBRIDS[name]
    tensors = hybrid_tensors(config)
    layer = {n.replace("mtp.", "model."): t for n, t in tensors.items() if n.startswith("mtp.")}
    ends = {n: tensors[n] for n in ("model.embed_tokens.weight", "lm_head.weight")}
    own = {n: t for n, t in layer.items() if "fc" not in n}
    alone = config | {"num_hidden_layers": 1, "layer_types": ["full_attention"]}
    model, head = (
        transformers.AutoModelForCausalLM.from_pretrained(path, dtype=torch.float32)
        for path in (folder, write_folder(scratch, alone, own | ends, "F32"))
    )

    def norm(x, role):
        gain = 1 + torch.tensor(tensors[f"mtp.pre_fc_norm_{role}.weight"], dtype=torch.float32)
        return torch.nn.functional.rms_norm(x, gain.shape, gain, config["rms_norm_eps"])

    def step(ids, hidden):
        embedded = model.model.embed_tokens(torch.tensor([ids]))
        joined = torch.cat([norm(embedded, "embedding"), norm(hidden, "hidden")], -1)
        join = torch.tensor(tensors["mtp.fc.weight"], dtype=torch.float32)
        return head.model(inputs_embeds=joined @ join.T).last_hidden_state[:, -1:]

    with torch.no_grad():
        hidden = model.model(torch.tensor([IDS[: max(LENGTHS)]])).last_hidden_state
        rows = []
        for length in LENGTHS:
            first = step(IDS[1:length], hidden[:, : length - 1])
            second = step(IDS[1 : length + 1], torch.cat([hidden[:, : length - 1], first], 1))
            rows += [head.lm_head(first)[0, 0].numpy(), head.lm_head(second)[0, 0].numpy()]
    return log_softmax(np.array(rows))
