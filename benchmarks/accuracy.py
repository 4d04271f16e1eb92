"""How far each setting's next-token distributions are from those of transformers in float32.

    accuracy.py MODEL_FOLDER [--gguf FILE]... [--formats WEIGHTS/KV...] [--tokens N] [--passages N]

It reads evenly spaced passages of the book in data/. `--gguf` adds that file on the same tokens,
in reprise and, through the llama-cpp-python package, in llama.cpp. Run `./dev test` once before,
for the logits driver.
"""

import argparse
import os
import subprocess
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import torch
from tokenizers import Tokenizer
from transformers import AutoModelForCausalLM

ROOT = Path(__file__).resolve().parents[1]
DRIVER = Path(os.environ.get("REPRISE_BUILD", ROOT / "build-test")) / "tests" / "driver_logits"
FORMATS = ["int8/u8", "int8/f16", "f16/u8", "f16/f16", "int4/u8"]

Logits = Callable[[list[int]], torch.Tensor]


def passages(folder: Path, length: int, count: int) -> list[list[int]]:
    text = (ROOT / "data" / "don-quixote.txt").read_text(encoding="utf-8")
    ids = Tokenizer.from_file(str(folder / "tokenizer.json")).encode(text).ids
    return [ids[i * (len(ids) // count) :][:length] for i in range(count)]


def transformers_logits(folder: Path) -> Logits:
    model = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)

    def logits(ids: list[int]) -> torch.Tensor:
        with torch.no_grad():
            result: torch.Tensor = model(torch.tensor([ids])).logits[0]
        return result

    return logits


def reprise_logits(model: Path, weights: str, kv: str, ids: list[int]) -> torch.Tensor:
    tokens = np.array(ids, np.int32).tobytes()
    done = subprocess.run(
        [DRIVER, model, weights, kv], input=tokens, stdout=subprocess.PIPE, check=True
    )
    return torch.tensor(np.frombuffer(done.stdout, np.float32).reshape(len(ids), -1))


def llama_cpp_logits(gguf: Path, ids: list[int]) -> torch.Tensor:
    from llama_cpp import Llama

    model = Llama(str(gguf), n_ctx=len(ids), logits_all=True, verbose=False)
    model.eval(ids)
    return torch.tensor(model.scores[: len(ids)])


def divergence(want: torch.Tensor, got: torch.Tensor) -> float:
    """The mean KL divergence, in nats, of two sets of logits."""
    total = 0.0
    for want_rows, got_rows in zip(torch.split(want, 256), torch.split(got, 256), strict=True):
        p, q = want_rows.double().log_softmax(-1), got_rows.double().log_softmax(-1)
        total += float((p.exp() * (p - q)).sum())
    return total / len(want)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--gguf", type=Path, action="append", default=[])
    parser.add_argument("--formats", nargs="*", choices=FORMATS, default=FORMATS)
    parser.add_argument("--tokens", type=int, default=1024)
    parser.add_argument("--passages", type=int, default=4)
    arguments = parser.parse_args()

    subjects: dict[str, Logits] = {
        f"{weights} weights, {kv} KV": partial(reprise_logits, arguments.folder, weights, kv)
        for weights, kv in (pair.split("/") for pair in arguments.formats)
    }
    for gguf in arguments.gguf:
        subjects[f"reprise, {gguf.name}"] = partial(reprise_logits, gguf, "auto", "u8")
        subjects[f"llama.cpp, {gguf.name}"] = partial(llama_cpp_logits, gguf)
    reference = transformers_logits(arguments.folder)
    results: dict[str, list[tuple[float, float]]] = {name: [] for name in subjects}
    for ids in passages(arguments.folder, arguments.tokens, arguments.passages):
        want = reference(ids)
        for name, logits in subjects.items():
            got = logits(ids)
            same = float((want.argmax(-1) == got.argmax(-1)).double().mean())
            results[name].append((divergence(want, got), same))

    print(f"{'':40} KL, 0.001 nats  same top token  KL of each passage")
    for name, rows in results.items():
        kl, same = np.mean(rows, axis=0)
        each = " ".join(f"{1000 * row[0]:.2f}" for row in rows)
        print(f"{name:40} {1000 * kl:14.3f} {same:15.1%}  {each}")


if __name__ == "__main__":
    main()
