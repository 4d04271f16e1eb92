"""Checks that each folder of src/ includes only the folders below it, and keeps to its role."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

# Every folder may also include itself and base.
LAYERS: dict[str, set[str]] = {
    "base": set(),
    "kernel": set(),
    "format": {"kernel"},
    "arch": {"format", "kernel"},
    "backend": {"kernel"},
    "tokenizer": {"format"},
    "jinja": set(),
    "media": {"arch"},
    "kv": {"backend"},
    "tier": set(),
    "cache": {"kv"},
    "model": {"arch", "backend", "format", "kv", "media"},
    "sample": {"tokenizer", "kernel"},
    "grammar": {"sample", "tokenizer"},
    "engine": {"arch", "kv", "tier", "cache", "model", "sample", "grammar", "media"},
    "chat": {"arch", "tokenizer", "jinja", "format", "media"},
    "speech": {"engine", "model", "sample", "media", "tokenizer"},
    "service": {"speech", "engine", "chat", "model", "media", "backend"},
}
LAYERS["api"] = set(LAYERS) | {"reprise.h"}
LAYERS["server"] = {
    "engine",
    "chat",
    "tokenizer",
    "sample",
    "grammar",
    "speech",
    "media",
    "service",
}
LAYERS["terminal"] = set()
LAYERS["hub"] = {"terminal", "format", "arch", "tokenizer", "model", "speech"}
LAYERS["cli"] = set(LAYERS)
LAYERS["tools"] = set(LAYERS)
LAYERS["main.c"] = set(LAYERS)

PROGRAM = ("terminal/", "hub/", "cli/", "tools/", "main.c")

# A pattern, the folders or files in which it may stand, and why.
RESERVED: list[tuple[str, tuple[str, ...], str]] = [
    (r"\b(_?exit|abort|getenv|printf|puts)\(|\bstd(err|out)\b", PROGRAM, "is only for the program"),
    (r"\b(malloc|calloc|realloc|strdup)\(", ("base/alloc.c",), "allocate through base/alloc.h"),
    (
        r"(?<![\w.>])(exp|exp2|log|log2|pow|sin|cos|tanh)f?\(",
        (*PROGRAM, "jinja/"),
        "libm differs between systems; use base/math.h",
    ),
]


def blank_out(found: re.Match[str]) -> str:
    return "\n" * found[0].count("\n")


def faults(name: str, text: str) -> Iterator[str]:
    """What is wrong with one file, whose name is relative to src/."""
    layer = name.split("/")[0]
    if layer not in LAYERS:
        yield f"{name}: {layer}/ is not in the table of layers"
        return
    for number, line in enumerate(text.splitlines(), 1):
        if not (found := re.match(r'\s*#\s*include\s+"([^"]+)"', line)):
            continue
        if found[1].split("/")[0] not in LAYERS[layer] | {layer, "base"}:
            yield f"{name}:{number}: may not include {found[1]}"

    code = re.sub(r"""/\*.*?\*/|"(\\.|[^"\\\n])*"|'(\\.|[^'\\\n])*'""", blank_out, text, flags=re.S)
    for number, line in enumerate(code.splitlines(), 1):
        for pattern, places, reason in RESERVED:
            if not name.startswith(places) and (found := re.search(pattern, line)):
                yield f"{name}:{number}: {found[0]} {reason}"


def main(source: Path) -> int:
    found = [
        fault
        for path in sorted(source.rglob("*.[ch]"))
        for fault in faults(path.relative_to(source).as_posix(), path.read_text(encoding="utf-8"))
    ]
    for fault in found:
        print(fault)
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1] if sys.argv[1:] else "src")))
