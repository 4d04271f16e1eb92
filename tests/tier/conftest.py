"""The two tiers behind one face, so that a test can run on each."""

import pytest
from tier.places import Cold, Disk, Remote

from support.program import Server
from support.valkey import Valkey


@pytest.fixture(scope="session")
def shared_valkey():
    with Valkey() as server:
        yield server


@pytest.fixture
def disk(tmp_path):
    return Disk(tmp_path / "pages")


@pytest.fixture
def remote(shared_valkey):
    shared_valkey.ask("FLUSHALL")
    return Remote(shared_valkey)


@pytest.fixture(params=["disk", "remote"])
def place(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(scope="session")
def cold(tiny_model):
    with Server(tiny_model, "-t", 1, "--reuse", "off") as server:
        yield Cold(server)


@pytest.fixture
def start(tiny_model, cold):
    """Its servers find the weights packed, by the cold one."""

    def start(*flags, model=tiny_model, **options):
        return Server(model, "-t", 1, *flags, **options)

    return start
