"""The engines and contexts of one model share its weights, and read no file again."""

import numpy as np

from support.models import write_tiny_model
from support.program import driver, run


def logits_alone(model):
    """What driver_api_sharing.c must print."""
    tokens = (5 + 7 * np.arange(70)).astype("<i4").tobytes()
    return run(driver("api_logits"), model, "auto", "u8", input=tokens).stdout[-512 * 4 :]


def test_with_no_pack_folder_and_the_files_gone(tmp_path):
    model = write_tiny_model(tmp_path / "model")
    assert run(driver("api_sharing"), model, "cpu").stdout == logits_alone(model)
