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


@pytest.mark.parametrize("is_recurrent", [False, True])
def test_a_storm_on_a_model_with_windows(tmp_path, is_recurrent):
    """The window reaches over the holes that token eviction leaves."""
    folder, pages = tmp_path / "model", tmp_path / "pages"
    if is_recurrent:
        write_tiny_hybrid(folder, "lfm2", num_attention_heads=4, num_key_value_heads=4)
    else:
        sizes = {"num_hidden_layers": 4, "hidden_size": 64, "intermediate_size": 64}
        write_tiny_model(folder, **FAMILIES["gemma3"] | sizes | {"sliding_window_pattern": 4})
    pages.mkdir()
    counts = storm(folder, 5, pages, "--window=250", rounds=80)
    assert all(counts[name] > 0 for name in ("checked", "prefix_tokens", "evicted_pages")), counts
