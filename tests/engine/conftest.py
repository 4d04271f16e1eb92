import pytest

from support.models import write_tiny_model


@pytest.fixture(scope="session")
def grouped_model(tmp_path_factory):
    """A tiny model with three query heads to each of two KV heads, as real ones have."""
    folder = tmp_path_factory.mktemp("grouped")
    return write_tiny_model(folder, num_attention_heads=6, num_key_value_heads=2, head_dim=64)
