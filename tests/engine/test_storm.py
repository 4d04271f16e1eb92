import json
import subprocess

import pytest

from support.hybrid_models import write_tiny_hybrid
from support.media_models import noise_png, write_tiny_smolvlm
from support.models import FAMILIES, write_tiny_model
from support.program import driver


def storm(model, seed, *paths, rounds=250):
    command = [driver("storm"), model, str(seed), str(rounds), *paths]
    done = subprocess.run(command, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stderr
    counts = json.loads(done.stdout)
    assert counts.pop("left") == 0
    return counts


@pytest.mark.parametrize("seed", [1, 2])
def test_after_a_storm_every_page_is_accounted_for(tiny_model, seed):
    counts = storm(tiny_model, seed)
    assert all(count > 0 for count in counts.values()), counts


def test_a_storm_over_a_small_disk_tier(tiny_model, tmp_path):
    counts = storm(tiny_model, 3, tmp_path, rounds=100)
    assert all(counts[name] > 0 for name in ("checked", "failed", "preemptions", "read_pages"))


def test_a_storm_on_a_recurrent_model(hybrid_model, tmp_path):
    counts = storm(hybrid_model, 4, tmp_path, rounds=100)
    assert all(count > 0 for count in counts.values()), counts


def test_a_storm_of_pictures_leaves_nothing_behind(tmp_path):
    pictures = [tmp_path / f"{index}.png" for index in range(8)]
    for index, path in enumerate(pictures):
        path.write_bytes(noise_png(index, 100, 30 + 10 * index))
    counts = storm(write_tiny_smolvlm(tmp_path / "model"), 1, *pictures)
    assert all(counts[name] > 0 for name in ("checked", "cancelled", "failed", "encoded_pieces"))


@pytest.mark.parametrize("window", [70, 250])
def test_a_storm_on_a_model_with_windows(tmp_path, window):
    """The larger window reaches over the holes that token eviction leaves."""
    layers = {"num_hidden_layers": 4, "sliding_window_pattern": 4, "sliding_window": window}
    model = write_tiny_model(tmp_path / "model", **FAMILIES["gemma3"] | layers)
    (tmp_path / "pages").mkdir()
    counts = storm(model, window, tmp_path / "pages", f"--window={window}", rounds=100)
    assert all(counts[name] > 0 for name in ("checked", "gap_tokens", "shifted_tokens")), counts


def test_a_storm_on_a_model_with_windows_and_recurrence(tmp_path):
    heads = {"num_attention_heads": 4, "num_key_value_heads": 4}
    model = write_tiny_hybrid(tmp_path / "model", "lfm2", **heads)
    (tmp_path / "pages").mkdir()
    counts = storm(model, 5, tmp_path / "pages", "--window=70", rounds=100)
    assert all(counts[name] > 0 for name in ("checked", "gap_tokens", "read_pages")), counts
