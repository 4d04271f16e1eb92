"""Naming a model, and the cache that reprise shares with huggingface_hub."""

import fcntl
import filecmp
import json
import shutil
from pathlib import Path

import pytest
from hub.mock_hub import INDEX, NAME, NEEDED, WEIGHTS, Hub, contents, etag

from support.models import SMALL_MODEL
from support.program import reprise

OFFLINE = {"HF_HUB_OFFLINE": "True"}
TOOL_TEMPLATE = "additional_chat_templates/tool_use.jinja"


@pytest.fixture
def hub(tmp_path):
    with Hub(tmp_path) as hub:
        yield hub


def add_index(hub, *shards):
    names = {f"tensor.{i}": shard for i, shard in enumerate(shards)}
    hub.files[INDEX] = json.dumps({"weight_map": names}).encode()


def test_only_the_needed_files_arrive_and_then_no_network_is_used(hub):
    folder = hub.resolve()
    assert folder == hub.root / "snapshots" / hub.commit
    assert contents(folder) == NEEDED
    for name, content in NEEDED.items():
        assert (folder / name).readlink() == Path("../../blobs", etag(name, content))
    assert len(list((hub.root / "blobs").iterdir())) == len(NEEDED)
    hub.requests.clear()
    assert hub.resolve() == hub.resolve("--refresh", env=OFFLINE) == folder
    assert hub.requests == []


def test_a_model_that_sees_gets_its_settings_for_pictures(hub):
    config = {"config.json": b'{"model_type": "idefics3"}'}
    extra = {"preprocessor_config.json": b"{ }", "processor_config.json": b"{}"}
    extra["chat_template.json"] = b'{"chat_template": ""}'
    hub.files |= config | extra | {"onnx/vision_encoder.onnx": b"onnx"}
    folder = hub.resolve()
    assert contents(folder) == NEEDED | config | extra
    for name in ["preprocessor_config.json", "processor_config.json"]:
        (folder / name).unlink()
    assert "lacks preprocessor_config.json" in hub.refusal(env=OFFLINE)
    assert contents(hub.resolve()) == NEEDED | config | extra


def test_a_model_that_was_cached_without_its_processors_settings_still_starts(hub):
    config = {"config.json": b'{"model_type": "gemma4"}'}
    extra = {"processor_config.json": b"{}"}
    hub.files |= config | extra
    folder = hub.resolve()
    assert contents(folder) == NEEDED | config | extra
    (folder / "processor_config.json").unlink()
    assert hub.resolve(env=OFFLINE) == folder
    assert contents(hub.resolve("--refresh")) == NEEDED | config | extra


def test_only_the_shards_in_the_index_arrive(hub):
    shards = {"part one.safetensors": b"1111", "part#2.safetensors": b"2222"}
    hub.files |= shards
    del hub.files[WEIGHTS]
    add_index(hub, *shards, *shards)
    folder = hub.resolve()
    assert {path.name: path.read_bytes() for path in folder.glob("*.safetensors")} == shards
    (folder / "part#2.safetensors").unlink()
    assert "lacks part#2.safetensors" in hub.refusal(env=OFFLINE)


@pytest.mark.parametrize("index", [b'{"weight_map": {"a": "gone.safetensors"}}', b"{"])
def test_a_single_file_wins_over_a_stale_index(hub, index):
    hub.files[INDEX] = index
    folder = hub.resolve()
    assert contents(folder) == NEEDED
    (folder / INDEX).write_bytes(index)  # as `hf download` would leave it
    assert hub.resolve(env=OFFLINE) == hub.resolve("--refresh") == folder


def test_the_template_for_tools_arrives_also_for_a_model_that_was_cached_without_it(hub):
    hub.files[TOOL_TEMPLATE] = b"{{ tools }}"
    template = hub.resolve() / TOOL_TEMPLATE
    assert template.read_bytes() == b"{{ tools }}"
    template.resolve().unlink()
    shutil.rmtree(template.parent)
    assert hub.resolve(env=OFFLINE) == hub.resolve("--refresh")
    assert template.read_bytes() == b"{{ tools }}"


def test_huggingface_hub_finds_what_we_cached(hub):
    from huggingface_hub import scan_cache_dir, snapshot_download, try_to_load_from_cache
    from huggingface_hub.file_download import _CACHED_NO_EXIST

    folder, cache = hub.resolve(), hub.root.parent
    assert snapshot_download(NAME, cache_dir=cache, local_files_only=True) == str(folder)
    assert try_to_load_from_cache(NAME, WEIGHTS, cache) == str(folder / WEIGHTS)
    assert try_to_load_from_cache(NAME, TOOL_TEMPLATE, cache) is _CACHED_NO_EXIST
    scan = scan_cache_dir(cache)
    assert not scan.warnings
    assert scan.size_on_disk == sum(map(len, NEEDED.values()))


def test_what_huggingface_hub_cached_needs_no_network(hub, monkeypatch):
    from huggingface_hub import constants, snapshot_download

    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    hub.mirror = True
    options = {"endpoint": hub.url, "cache_dir": hub.root.parent, "token": False}
    snapshot_download(NAME, ignore_patterns=["chat_template.jinja"], **options)
    assert "lacks chat_template.jinja" in hub.refusal(env=OFFLINE)
    folder = snapshot_download(NAME, **options)
    hub.requests.clear()
    assert hub.resolve() == Path(folder)
    shutil.rmtree(hub.root / "trees", ignore_errors=True)  # older releases keep no listing
    assert hub.resolve() == Path(folder)
    assert hub.requests == []
    hub.resolve("--refresh")
    assert {request.method for request in hub.requests} == {"HEAD"}


def test_a_cache_that_was_copied_without_links_works(hub):
    folder = hub.resolve()
    for name, content in NEEDED.items():
        (folder / name).unlink()
        (folder / name).write_bytes(content)
    shutil.rmtree(hub.root / "blobs")
    assert hub.resolve("--refresh") == hub.resolve(env=OFFLINE) == folder
    assert len(hub.downloads(WEIGHTS)) == 1


def test_a_refresh_gets_the_new_commit_and_keeps_unchanged_blobs(hub):
    old = hub.resolve()
    hub.commit, hub.files["config.json"] = "d" * 40, b"{}"
    assert hub.resolve() == old
    new = hub.resolve("--refresh")
    assert new.name == hub.commit and (new / "config.json").read_bytes() == b"{}"
    assert hub.resolve() == new and contents(old) == NEEDED
    assert len(hub.downloads(WEIGHTS)) == 1


def test_a_refresh_that_fails_leaves_the_old_commit_in_use(hub):
    old = hub.resolve()
    hub.commit = "d" * 40
    del hub.files[WEIGHTS]
    assert "has no model.safetensors" in hub.refusal("--refresh")
    assert hub.resolve() == old


def test_a_refresh_with_no_network_keeps_the_cached_copy(hub):
    folder = hub.resolve()
    hub.route_faults["config.json"] = [lambda handler: handler.reply(503, {"Retry-After": 0})] * 6
    assert hub.resolve("--refresh") == folder
    assert "using the cached copy" in hub.stderr


def test_damaged_and_deleted_blobs_are_replaced(hub):
    folder = hub.resolve()
    (folder / WEIGHTS).write_bytes(bytes(len(NEEDED[WEIGHTS])))
    assert contents(hub.resolve("--refresh")) == NEEDED
    (folder / "chat_template.jinja").resolve().unlink()
    assert contents(hub.resolve()) == NEEDED


@pytest.mark.parametrize("file", NEEDED)
def test_an_interrupted_pull_is_not_a_model(hub, file):
    (hub.root / "refs").mkdir(parents=True)
    (hub.root / "refs/main").write_text(hub.commit)  # huggingface_hub writes this first
    hub.body_faults[file] = [{"status": 400}]
    assert f"HTTP 400 for {file}" in hub.refusal()
    assert "unset HF_HUB_OFFLINE" in hub.refusal(env=OFFLINE)
    assert contents(hub.resolve()) == NEEDED


def test_two_pulls_wait_for_a_lock_and_share_one_download(hub):
    locks = hub.root.parent / ".locks" / hub.root.name
    locks.mkdir(parents=True)
    path = locks / f"{etag(WEIGHTS, NEEDED[WEIGHTS])}.lock"
    with path.open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        processes = [hub.start(), hub.start()]
        for process in processes:
            assert any(WEIGHTS in line and "waiting" in line for line in process.stderr)
        path.unlink()  # as Python's filelock may
    for process in processes:
        assert contents(Path(process.communicate(timeout=60)[0].strip())) == NEEDED
    assert hub.downloads(WEIGHTS) == [None]


def test_the_most_specific_setting_places_the_cache(hub):
    env = {"HF_HUB_CACHE": ""}
    for name, value, cache in [
        ("XDG_CACHE_HOME", str(hub.home / "x d g"), "x d g/huggingface/hub"),
        ("HF_HOME", "~/home/", "home/hub"),
        ("HF_HUB_CACHE", "cache", "cache"),
    ]:
        env[name] = value
        assert hub.resolve(env=env).parents[2] == hub.home / cache
    assert hub.resolve("--cache", "~/flag", env=env).parents[2] == hub.home / "flag"


def test_a_folder_is_used_as_it_is(hub):
    (hub.home / "my model").mkdir()
    (hub.home / NAME).mkdir(parents=True)
    for spelling in "my model", "./my model//", "~/my model/", hub.home / "my model":
        assert hub.resolve(model=spelling) == hub.home / "my model"
    assert hub.resolve(model="~") == hub.home
    assert hub.resolve("--refresh") == hub.home / NAME
    assert hub.requests == []


def test_what_is_neither_folder_nor_name_is_refused_without_the_network(hub):
    for name in (
        "gone",
        "./gone",
        "~/gone",
        "a/b/c",
        "../x",
        "a/..",
        "a--b/c",
        "a/b?c",
        "a/",
        "a/b:",
        "a/b:../c",
    ):
        message = hub.refusal(model=name)
        assert "cannot open the folder" in message and "owner/name" in message
    (hub.home / WEIGHTS).touch()
    assert "cannot open models/gone.gguf" in hub.refusal(model="models/gone.gguf")
    assert "is a file; name a folder" in hub.refusal(model=WEIGHTS)
    assert "empty" in hub.refusal(model="")
    assert "too long" in hub.refusal(model="x" * 5000)
    assert "no whole copy" in hub.refusal(env=OFFLINE)
    assert hub.requests == []


def test_names_from_the_hub_stay_in_the_cache(hub):
    hub.headers = {"X-Repo-Commit": "../" * 13 + "x"}
    assert "names no commit" in hub.refusal()
    hub.headers = {"X-Linked-Etag": '"../../../../../escaped"'}
    assert contents(hub.resolve()) == NEEDED
    hub.headers = {}
    hub.commit = "d" * 40
    del hub.files[WEIGHTS]
    add_index(hub, "../../../../../../escaped")
    assert "must be a file beside the index" in hub.refusal("--refresh")
    assert not list(hub.home.rglob("escaped*"))


def test_any_allocation_may_fail(hub):
    hub.mirror = True
    hub.files["shard.safetensors"] = hub.files.pop(WEIGHTS)
    add_index(hub, "shard.safetensors")
    for count in range(200):
        process = hub.start("--fail-after", count, env={"HF_TOKEN": "token"})
        message = process.communicate(timeout=60)[1]
        if process.returncode == 0:
            break
        assert process.returncode == 1 and message.endswith(": out of memory\n"), message
    assert 10 < count < 199
    assert (hub.resolve(env=OFFLINE) / "shard.safetensors").read_bytes() == NEEDED[WEIGHTS]


def test_a_real_model_arrives_as_huggingface_hub_has_it(small_model, tmp_path):
    result = reprise("pull", SMALL_MODEL, env={"HF_HUB_CACHE": str(tmp_path)}, timeout=900)
    assert result.returncode == 0, result.stderr
    folder = Path(result.stdout.strip())
    assert folder.is_relative_to(tmp_path)
    for name in "config.json", "tokenizer.json", "tokenizer_config.json", WEIGHTS:
        assert filecmp.cmp(folder / name, small_model / name, shallow=False)
    shutil.rmtree(tmp_path)
