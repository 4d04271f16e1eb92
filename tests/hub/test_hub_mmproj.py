"""A GGUF model's mmproj file comes with it. tests/format/test_mmproj.c has the order of names."""

import shutil

import pytest
from hub.mock_hub import NAME, Hub

from support.gguf_files import encode
from support.gguf_models import tiny_gguf
from support.models import GEMMA

OFFLINE = {"HF_HUB_OFFLINE": "1"}
FILE, TAGGED = "model-Q4_K_M.gguf", f"{NAME}:Q4_K_M"
SEEING, BLIND = encode(*tiny_gguf(**GEMMA)), encode(*tiny_gguf())


def mmproj(name="", kind="gemma3", width=128):
    keys = {"general.architecture": "clip", "general.name": name, "clip.has_vision_encoder": True}
    return encode(keys | {"clip.projector_type": kind, "clip.vision.projection_dim": width})


@pytest.fixture
def hub(tmp_path):
    with Hub(tmp_path) as hub:
        names = [f"mmproj-{precision}.gguf" for precision in ("F32", "BF16", "F16")]
        hub.files = {FILE: SEEING} | {name: mmproj(name) for name in names}
        yield hub


def fetched(hub, *flags, **options):
    """The files that then lie beside the model."""
    model = hub.resolve("--chat", *flags, model=TAGGED, **options)
    (snapshot,) = (folder for folder in model.parents if folder.parent.name == "snapshots")
    files = {str(path.relative_to(snapshot)): path for path in snapshot.rglob("*.gguf")}
    assert all(path.read_bytes() == hub.files[name] for name, path in files.items())
    return [name for name, path in files.items() if path != model]


@pytest.mark.parametrize("folder", ["", "Q4_K_M/"])
def test_one_precision_arrives_and_a_second_start_asks_for_nothing(hub, folder):
    hub.files[folder + FILE] = hub.files.pop(FILE)
    assert fetched(hub) == ["mmproj-BF16.gguf"]
    hub.requests.clear()
    assert fetched(hub) == ["mmproj-BF16.gguf"] and hub.requests == []


def test_a_file_that_does_not_fit_costs_only_its_header(hub):
    hub.files["mmproj-BF16.gguf"] = mmproj(width=256)
    assert fetched(hub) == ["mmproj-F16.gguf"]
    assert None not in hub.downloads("mmproj-BF16.gguf")
    hub.commit, hub.files = "d" * 40, {FILE: SEEING, "mmproj-F16.gguf": mmproj(kind="new")}
    assert fetched(hub, "--refresh") == []
    assert (
        "will take only text: mmproj-F16.gguf: its image encoder is of the type 'new'" in hub.stderr
    )


def test_a_family_whose_encoder_does_not_run_gets_none(hub):
    hub.files[FILE] = BLIND
    assert fetched(hub) == fetched(hub, "--refresh") == []
    assert not any("mmproj" in request.file for request in hub.requests)


def test_a_model_that_came_without_one_starts_and_pull_adds_it_or_mends_it(hub):
    everything, hub.files = hub.files, {FILE: SEEING}
    assert fetched(hub) == []
    hub.files = everything
    assert fetched(hub, env=OFFLINE) == fetched(hub) == []
    assert fetched(hub, "--refresh") == ["mmproj-BF16.gguf"]
    (path,) = hub.root.glob("snapshots/*/mmproj-BF16.gguf")
    path.resolve().chmod(0o600)
    path.write_bytes(mmproj("mmproj-BF16.gguf", width=256))
    assert fetched(hub, "--refresh") == ["mmproj-BF16.gguf"]
    assert hub.downloads(FILE).count(None) == 1


@pytest.mark.parametrize("broken", [FILE, "mmproj-BF16.gguf"])
def test_a_download_that_failed_is_finished_by_the_next_start(hub, broken):
    hub.body_faults[broken] = [{}, {"status": 400}]  # after the header
    assert "HTTP 400" in hub.refusal("--chat", model=TAGGED)
    assert fetched(hub) == ["mmproj-BF16.gguf"]


def test_a_mirror_without_lists_is_asked_for_the_usual_names(hub):
    hub.mirror, hub.list_status = True, 403
    hub.files = {FILE: SEEING, "mmproj-model-Q8_0.gguf": mmproj()}
    assert fetched(hub) == ["mmproj-model-Q8_0.gguf"]


@pytest.mark.long
def test_an_allocation_that_fails_never_leaves_the_model_without_it(hub):
    hub.mirror = True
    statuses = []
    while statuses[-5:] != [0] * 5:
        shutil.rmtree(hub.root, ignore_errors=True)
        process = hub.start("--chat", "--fail-after", len(statuses), model=TAGGED)
        message = process.communicate(timeout=60)[1]
        statuses.append(process.returncode)
        assert process.returncode == 0 or message.endswith(": out of memory\n"), message
        assert process.returncode != 0 or any(hub.root.glob("snapshots/*/mmproj-BF16.gguf"))
