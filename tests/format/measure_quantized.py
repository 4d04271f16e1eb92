"""What running a quantized checkpoint costs, beside what its quantization has cost already.

    PYTHONPATH=tests:benchmarks python tests/format/measure_quantized.py MODEL_FOLDER

It quantizes a BF16 model by rounding to the nearest code, in each of several layouts."""

import json
import sys
import tempfile
from pathlib import Path

import numpy as np
import torch
from accuracy import divergence, passages, reprise_logits
from safetensors.torch import load_file
from transformers import AutoModelForCausalLM

from support.quantized_models import quantize, write_quantized

SOURCE = Path(sys.argv[1])
CONFIG = json.loads((SOURCE / "config.json").read_text())
TEXTS = passages(SOURCE, 512, 2)
TENSORS = {k: v.float().numpy() for k, v in load_file(SOURCE / "model.safetensors").items()}
MODEL = AutoModelForCausalLM.from_pretrained(SOURCE, dtype=torch.float32)


def logits_of(tensors):
    MODEL.load_state_dict({k: torch.tensor(v) for k, v in tensors.items()}, strict=False)
    with torch.no_grad():
        return torch.cat([MODEL(torch.tensor([ids])).logits[0] for ids in TEXTS])


original = logits_of(TENSORS)
print(
    "KL in 0.001 nats: dequantized from original, reprise from original, reprise from dequantized"
)
for method in sys.argv[2:] or ["fp8", "awq", "act-order", "packed", "nvfp4"]:
    saved, meant = quantize(TENSORS, method)
    saved["model.embed_tokens.weight"] = saved["model.embed_tokens.weight"].astype(np.float16)
    with tempfile.TemporaryDirectory() as name:
        folder = write_quantized(Path(name), CONFIG, saved, method)
        ours = torch.cat([reprise_logits(folder, "auto", "u8", ids) for ids in TEXTS])
    exact = logits_of(meant)
    pairs = (original, exact), (original, ours), (exact, ours)
    print(f"{method:10}", *(f"{1000 * divergence(*pair):8.1f}" for pair in pairs), flush=True)
