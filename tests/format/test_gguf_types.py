"""Each type of tensor decodes to what the `gguf` package makes of it."""

import subprocess

import numpy as np
import pytest
from gguf import GGMLQuantizationType, dequantize, quantize

from support.gguf_files import Tensor, random_blocks, write
from support.program import driver

QUANTIZED = ["Q8_0", "Q4_0", "Q4_1", "Q5_0", "Q5_1", "IQ4_NL", "IQ4_XS"]
QUANTIZED += [f"Q{bits}_K" for bits in range(2, 7)] + ["NVFP4"]
CODEBOOKS = ["IQ3_XXS", "IQ3_S", "IQ2_XXS", "IQ2_XS", "IQ2_S", "IQ1_S", "IQ1_M"]


def read_tensor(path, name, chunk):
    output = subprocess.check_output([driver("tensor"), path, name, str(chunk)])
    return np.frombuffer(output, np.float32)


@pytest.mark.parametrize("kind", ["F32", "F16", "BF16", "MXFP4", *QUANTIZED])
def test_a_tensor_has_the_values_of_the_reference(tmp_path, kind):
    if kind in QUANTIZED:
        tensor = random_blocks(kind, 9, 512)
    else:
        values = np.random.default_rng(0).normal(size=(9, 512)).astype(np.float32)
        tensor = Tensor(quantize(values, GGMLQuantizationType[kind]), kind)
    odd = Tensor(np.zeros(1, np.float16), "F16")
    path = write(tmp_path / "t.gguf", {"general.alignment": 2}, {"odd": odd, "t": tensor})
    want = dequantize(tensor.data, GGMLQuantizationType[kind]).ravel()
    for chunk in 512, 301, 1:
        assert np.array_equal(read_tensor(path, "t", chunk), want)


@pytest.mark.parametrize("kind", CODEBOOKS)
def test_every_entry_of_a_codebook(tmp_path, kind):
    """The largest codebook has 2,048 entries, and each of those is drawn 32 times on average."""
    tensor = random_blocks(kind, 2048, 256)
    want = dequantize(tensor.data, GGMLQuantizationType[kind]).ravel()
    assert np.array_equal(read_tensor(write(tmp_path / "t.gguf", {}, {"t": tensor}), "t", 64), want)
