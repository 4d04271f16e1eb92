"""The n-gram table stays in its file, and yet no reply rests on a table that has changed."""

import os

import numpy as np

from model.test_pack import pack_in
from model.test_pack_damage import in_cache
from support.generate import generate, random_ids
from support.models import changed, write_folder
from support.program import Server
from support.qwen4_models import FLASH_NEXT, NGRAMS, qwen4_tensors, write_tiny_qwen4

PROMPT = random_ids(100, 1)
CONFIG = changed(FLASH_NEXT, {})
LAST_SHARD = f"{NGRAMS}.ngram_embedding.shard_2.weight"


def fingerprint(server):
    return server.call("/v1/models")["data"][0]["system_fingerprint"]


def bytes_resident(server, path):
    total, is_inside = 0, False
    with open(f"/proc/{server.process.pid}/smaps") as lines:
        for first, *rest in map(str.split, lines):
            if not first.endswith(":"):
                is_inside = rest[-1] == str(path)
            elif is_inside and first == "Rss:":
                total += int(rest[0]) << 10
    return total


def test_a_large_table_is_neither_packed_nor_kept_in_memory_nor_read_again(tmp_path):
    """It has 32 MiB. Its digest is in the pack, which the second start leaves alone."""
    tensors = qwen4_tensors(CONFIG)
    tensors[LAST_SHARD] = np.concatenate([tensors[LAST_SHARD], np.ones((1 << 19, 32), np.float32)])
    folder = write_folder(tmp_path / "model", CONFIG, tensors)
    packs = []
    for _ in range(2):
        with Server(folder, env=in_cache(tmp_path)) as server:
            assert bytes_resident(server, folder / "model.safetensors") < 8 << 20
        packs.append(pack_in(tmp_path).stat())
    assert packs[0].st_size < 8 << 20 and packs[0].st_mtime_ns == packs[1].st_mtime_ns


def test_each_value_and_constant_counts_in_the_fingerprint(tmp_path):
    fingerprints = []
    for name in None, LAST_SHARD, f"{NGRAMS}.layer_multipliers", None:
        tensors = qwen4_tensors(CONFIG)
        if name:
            tensors[name].flat[-1] += 2
        with Server(write_folder(tmp_path, CONFIG, tensors)) as server:
            fingerprints.append(fingerprint(server))
    assert len(set(fingerprints)) == 3 and fingerprints[0] == fingerprints[-1]


def test_its_file_may_be_moved_or_removed_under_a_server(tmp_path):
    folder = write_tiny_qwen4(tmp_path, "flash-next")
    with Server(folder, "--reuse", "off") as server:
        want = generate(server, PROMPT, 4)
        moved = (folder / "model.safetensors").rename(folder / "moved")
        assert generate(server, PROMPT, 4) == want
        moved.unlink()
        assert generate(server, PROMPT, 4) == want


def test_a_write_to_its_file_ends_all_answers(tmp_path):
    for change in "overwrite", "truncate":
        path = write_tiny_qwen4(tmp_path / change, "flash-next") / "model.safetensors"
        os.utime(path, (0, 0))  # so that a write shows on a coarse clock too
        with Server(path.parent) as server:
            generate(server, PROMPT, 4)
            with open(path, "r+b") as file:
                file.truncate(100) if change == "truncate" else file.write(b"\0")
            for route, body in ("/v1/completions", {"prompt": PROMPT}), ("/health", None):
                status, reply = server.request(route, body)
                assert status == 500 and b"embedding tables was changed" in reply
            assert server.log().count(f"{path} was changed") == 1
