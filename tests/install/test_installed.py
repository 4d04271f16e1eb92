"""What a user has after installing: a program that serves, and a library to build against."""

import os
import re
import shutil

import pytest

from support.program import BUILD, ROOT, Server, output, reprise, run

FROM_CLONE = pytest.param("from_clone", marks=pytest.mark.clone)

PROJECT = """
cmake_minimum_required(VERSION 3.16)
project(user C)
find_package(reprise 99 QUIET)
if(reprise_FOUND)
    message(FATAL_ERROR "any version is taken")
endif()
find_package(reprise 0.1 REQUIRED)
foreach(kind reprise static)
    add_executable(with_${kind} generate.c)
    target_link_libraries(with_${kind} reprise::${kind})
endforeach()
"""


@pytest.fixture(params=["from_deb", "from_tarball", "from_build", FROM_CLONE])
def prefix(request):
    return request.getfixturevalue(request.param)


def assert_generates(program, model):
    hits = re.findall(r"\[(\d+) of \d+ prompt tokens from the cache\]", output(program, model))
    assert int(hits[0]) == 0 and int(hits[1]) > 40


def test_it_serves_a_chat_with_the_same_bits(prefix, tiny_model, tiny_server):
    chat = {"messages": [{"role": "user", "content": "Hello"}], "max_tokens": 8, "seed": 1}
    chat |= {"logprobs": True, "ignore_eos": True}
    with Server(tiny_model, "-t", 1, program=prefix / "bin" / "reprise") as server:
        reply = server.call("/v1/chat/completions", chat)
    assert len(reply["choices"][0]["logprobs"]["content"]) == 8
    assert reply["choices"] == tiny_server.call("/v1/chat/completions", chat)["choices"]


def test_c_builds_with_pkg_config_and_no_other_package(prefix, tiny_model, tmp_path):
    folder = next(prefix.rglob("reprise.pc")).parent
    env = os.environ | {"PKG_CONFIG_LIBDIR": str(folder), "PKG_CONFIG_PATH": ""}
    flags = output("pkg-config", "--cflags", "--libs", "reprise", env=env).split()
    source = prefix / "share/doc/reprise/examples/generate.c"
    run("cc", source, *flags, f"-Wl,-rpath,{folder.parent}", cwd=tmp_path)
    assert_generates(tmp_path / "a.out", tiny_model)


def test_c_builds_with_find_package(prefix, tiny_model, tmp_path):
    shutil.copy(prefix / "share/doc/reprise/examples/generate.c", tmp_path)
    (tmp_path / "CMakeLists.txt").write_text(PROJECT)
    run("cmake", "-B", "build", f"-DCMAKE_PREFIX_PATH={prefix}", cwd=tmp_path)
    run("cmake", "--build", "build", cwd=tmp_path)
    for name, is_shared in [("with_reprise", True), ("with_static", False)]:
        program = tmp_path / "build" / name
        assert (f"{prefix}/lib" in output("ldd", program)) == is_shared
        assert_generates(program, tiny_model)


def test_the_deb_names_its_version_needs_and_settings(deb, from_deb):
    assert reprise("--version").stdout == "reprise " + output("dpkg-deb", "-f", deb, "Version")
    depends = output("dpkg-deb", "-f", deb, "Depends")
    assert "libmicrohttpd" in depends and "ca-certificates" in depends
    loaded = output("dpkg-deb", "-f", deb, "Recommends")
    for library in ["libavformat", "libheif", "libtiff"]:
        assert library in loaded and library not in depends
    assert output("dpkg-deb", "-I", deb, "conffiles") == "/etc/default/reprise\n"
    assert "\nREPRISE_FLAGS=" in (from_deb.parent / "etc/default/reprise").read_text()
    assert ".symtab" not in output("readelf", "-S", from_deb / "bin/reprise")
    assert (from_deb / "share/doc/reprise/copyright").read_text() == (ROOT / "LICENSE").read_text()
    assert {line.split()[1] for line in output("dpkg-deb", "-c", deb).splitlines()} == {"root/root"}


def test_packaging_keeps_the_list_that_removes_an_installation(packages, tmp_path):
    prefix = tmp_path / "prefix"
    run("cmake", "--install", BUILD, "--prefix", prefix)
    run(ROOT / "scripts" / "package.sh", BUILD, tmp_path / "packages")
    listed = (BUILD / "install_manifest.txt").read_text().splitlines()
    assert set(listed) == {str(path) for path in prefix.rglob("*") if not path.is_dir()}


def test_the_unit_starts_the_program_where_it_is_installed(from_deb, from_tarball):
    for prefix, place in [(from_deb, "/usr"), (from_tarball, "/usr/local")]:
        unit = (prefix / "lib/systemd/system/reprise.service").read_text()
        assert f'\nExecStart="{place}/bin/reprise" serve $REPRISE_FLAGS\n' in unit


def test_systemd_accepts_the_unit(from_build):
    if not shutil.which("systemd-analyze"):
        pytest.skip("systemd is not installed")
    unit = from_build / "lib/systemd/system/reprise.service"
    done = run("systemd-analyze", "verify", "--man=no", unit)
    assert b"reprise" not in done.stdout + done.stderr
