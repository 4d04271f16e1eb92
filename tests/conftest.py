"""Fixtures for all Python tests. A test that uses a real model or torch is marked `model`."""

import pytest

from support import peer_files
from support.hybrid_models import write_tiny_hybrid
from support.media_models import SPEECH_MODEL, VISION_MODEL
from support.models import SMALL_MODEL, download, write_tiny_model
from support.program import Server, unavailable

# `./dev clients` installs what the first need, and `./dev weights` downloads gigabytes.
collect_ignore = ["clients", "weights"]

SLOW_FIXTURES = {"small_model", "transformers", "peer_models", "vision_model", "speech_model"}


def pytest_collection_modifyitems(items):
    for item in items:
        if SLOW_FIXTURES & set(item.fixturenames):
            item.add_marker("model")


@pytest.fixture(scope="session", autouse=True)
def private_pack_folder(tmp_path_factory):
    """Keeps the tests' packed weights out of the user's cache, but not the hub's downloads."""
    from huggingface_hub import constants

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HF_HOME", constants.HF_HOME)
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def small_model():
    """The folder of SmolLM2-135M-Instruct."""
    return download(SMALL_MODEL)


@pytest.fixture(scope="session")
def vision_model():
    """The folder of SmolVLM-256M-Instruct."""
    return download(VISION_MODEL)


@pytest.fixture(scope="session")
def speech_model():
    """The folder of whisper-tiny."""
    return download(SPEECH_MODEL)


@pytest.fixture(scope="session")
def peer_models():
    """The folder of llama.cpp's real vocabularies and chat templates."""
    return peer_files.fetch()


@pytest.fixture(scope="session")
def transformers():
    """The transformers package, with torch."""
    try:
        import torch  # noqa: F401
        import transformers
    except ImportError as error:
        unavailable(f"torch and transformers are needed: {error}")
    return transformers


@pytest.fixture(scope="session")
def tiny_model(tmp_path_factory):
    """The folder of a small random Llama. Copy it before changing it."""
    return write_tiny_model(tmp_path_factory.mktemp("tiny"))


@pytest.fixture(scope="session")
def hybrid_model(tmp_path_factory):
    """The folder of a small random Qwen3.5, whose recurrent layers have a long memory."""
    return write_tiny_hybrid(tmp_path_factory.mktemp("hybrid"), "qwen3.5")


@pytest.fixture(scope="session")
def tiny_server(tiny_model):
    """A server with default settings, whose cache other tests have used."""
    with Server(tiny_model) as server:
        yield server


@pytest.fixture(scope="session")
def grouped_model(tmp_path_factory):
    """A tiny model with three query heads to each of two KV heads, as real ones have."""
    folder = tmp_path_factory.mktemp("grouped")
    return write_tiny_model(folder, num_attention_heads=6, num_key_value_heads=2, head_dim=64)
