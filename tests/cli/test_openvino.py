"""What a user of OpenVINO Model Server brings: its command lines, its routes and its folders."""

import re
import shutil

import pytest
from hub.mock_hub import WEIGHTS, Hub

from support.program import ROOT, Server, reprise

OFFLINE = {"HF_HUB_OFFLINE": "1"}


@pytest.fixture
def repository(tiny_model, tmp_path):
    """It holds owner/tiny, and owner/exported as OpenVINO IR."""
    for name in ("tiny", "exported"):
        folder = shutil.copytree(tiny_model, tmp_path / "models" / "owner" / name)
    (folder / WEIGHTS).rename(folder / "openvino_model.bin")
    (folder / "openvino_model.xml").write_text("<net/>")
    return tmp_path / "models"


def test_the_long_context_guides_command_serves(repository):
    line = f"""--rest_port 8000 --source_model owner/tiny --model_repository_path {repository}
        --task text_generation --enable_prefix_caching true --kv_cache_precision u8
        --target_device CPU --rest_workers 2 --rest_port 0"""
    with Server(None, *line.split(), env=OFFLINE) as server:
        assert "--rest_workers has no effect" in server.log()
        assert [server.request(f"/v2/health/{x}")[0] for x in ("live", "ready")] == [200, 200]
        assert server.call("/v3/models")["data"][0]["id"] == "owner/tiny"
        request = {"model": "owner/tiny", "max_tokens": 2, "ignore_eos": True}
        assert server.call("/v3/completions", request | {"prompt": "A lance"})["choices"]
        request["messages"] = [{"role": "user", "content": "Who is Rocinante?"}]
        _, usage = (server.call("/v3/chat/completions", request)["usage"] for _ in range(2))
        assert usage["prompt_tokens_details"]["cached_tokens"] == usage["prompt_tokens"] - 1


def test_pull_packs_what_the_first_start_needs(repository, tmp_path):
    env = OFFLINE | {"XDG_CACHE_HOME": str(tmp_path / "cache")}
    model = ["--source_model", "owner/tiny", "--model_repository_path", repository]

    def packed():
        return {path: path.stat().st_mtime_ns for path in (tmp_path / "cache").rglob("*")}

    usual = ["--model_name", "tiny", "--target_device", "CPU", "--task", "text_generation"]
    assert reprise("--pull", *model, *usual, env=env).returncode == 0 and not packed()
    result = reprise("pull", *model, "--weight-format", "int8,fp16", env=env)
    assert (result.returncode, result.stdout) == (0, f"{repository}/owner/tiny\n")
    before = packed()
    for name in ("int8", "f16"):
        flags = ["--weight-format", name, "--kv_cache_precision", "f16", "-n", 1]
        assert reprise("run", *model, *flags, "hi", env=env).returncode == 0
    assert before and packed() == before


def test_pull_fails_if_it_cannot_keep_what_it_packed(tiny_model, tmp_path):
    (tmp_path / "file").touch()
    env = OFFLINE | {"XDG_CACHE_HOME": str(tmp_path / "file")}
    result = reprise("pull", tiny_model, "--weight-format", "int8", env=env)
    assert (result.returncode, result.stdout) == (1, "")
    assert "the packed weights were not kept" in result.stderr


@pytest.mark.parametrize("command", [[], ["pull"]])
def test_an_export_is_refused_by_name(repository, command):
    result = reprise(*command, "--model_path", repository / "owner" / "exported")
    assert result.returncode == 1
    assert "OpenVINO IR is not read" in result.stderr and "`reprise pull " in result.stderr


def test_an_export_in_the_repository_gives_way_to_the_hubs_model(repository):
    flags = ["--source_model", "owner/exported", "--model_repository_path", repository]
    result = reprise(*flags, env=OFFLINE)
    assert result.returncode == 1
    assert "holds OpenVINO IR" in result.stderr and "unset HF_HUB_OFFLINE" in result.stderr


def test_an_export_on_the_hub_is_refused_by_name(tmp_path):
    with Hub(tmp_path) as hub:
        hub.files["openvino_model.xml"] = hub.files.pop(WEIGHTS)
        assert "OpenVINO IR is not read" in hub.refusal()


def test_the_manual_names_every_foreign_flag():
    names = re.findall(r'{"(\w+)", [A-Z]', (ROOT / "src/cli/openvino.c").read_text())
    manual = (ROOT / "docs" / "serving.md").read_text()
    assert names and [name for name in names if f"`--{name}`" not in manual] == []
