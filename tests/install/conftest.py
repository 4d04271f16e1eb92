"""reprise, installed under scratch folders in each way that the manual gives."""

import os
import shutil

import pytest

from support.program import BUILD, ROOT, run, skip_if_sanitized, unavailable


@pytest.fixture(scope="session")
def packages(tmp_path_factory):
    """The folder of the .deb and the tarball, made of the build under test."""
    skip_if_sanitized("a sanitized library links only into a sanitized program")
    if not shutil.which("dpkg-shlibdeps"):
        unavailable("dpkg-dev is needed")
    folder = tmp_path_factory.mktemp("packages")
    run(ROOT / "scripts" / "package.sh", BUILD, folder)
    return folder


@pytest.fixture(scope="session")
def deb(packages):
    (path,) = packages.glob("reprise_*.deb")
    return path


@pytest.fixture(scope="session")
def from_deb(deb, tmp_path_factory):
    root = tmp_path_factory.mktemp("root")
    run("dpkg-deb", "--extract", deb, root)
    return root / "usr"


@pytest.fixture(scope="session")
def from_tarball(packages, tmp_path_factory):
    prefix = tmp_path_factory.mktemp("tarball")
    run("tar", "-xf", *packages.glob("reprise-*.tar.gz"), "--strip-components=1", "-C", prefix)
    return prefix


@pytest.fixture(scope="session")
def from_build(tmp_path_factory):
    skip_if_sanitized("a sanitized library links only into a sanitized program")
    prefix = tmp_path_factory.mktemp("installed")
    run("cmake", "--install", BUILD, "--prefix", prefix)
    return prefix


@pytest.fixture(scope="session")
def from_clone(tmp_path_factory):
    """Built from a clone of what git would commit here. The clone is gone when this returns."""
    skip_if_sanitized("it makes a build of its own")
    folder = tmp_path_factory.mktemp("clone")
    origin, clone, prefix = folder / "origin", folder / "clone", folder / "prefix"
    env = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
    env |= {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
    run("git", "init", "--bare", origin, env=env)
    git = ["git", f"--git-dir={origin}", f"--work-tree={ROOT}"]
    run(*git, "add", "--all", cwd=ROOT, env=env)
    run(*git, "-c", "user.name=test", "-c", "user.email=", "commit", "-m", "All", env=env)
    run("git", "clone", origin.as_uri(), clone, env=env)
    run("./dev", "build", cwd=clone, timeout=1800)
    run("cmake", "--install", "build", "--prefix", prefix, cwd=clone)
    shutil.rmtree(clone)
    return prefix
